"""The language of conditions, for runs and for a table's rows."""

import contextlib
import math
from pathlib import Path

import numpy as np
import pytest

import aiotb
from aiotb.queries.conditions import rows_meeting

HPARAMS = {
    "a": {"lr": 0.1, "seed": 2**53, "optimizer": {"decay": None}, "sizes": [8, 0.5], "amp": True},
    "b": {"lr": float(np.float32(0.1)), "seed": 2**53 + 1, "optimizer": {"decay": 0}, "tag": "7"},
    "c": {"lr": 1 / 3, "seed": 8.0, "model": {"name": "x"}, "data": Path("/d"), "tag": "k=v, j=w"},
    "d": {"lr": math.nan, "encoder": {"depth": 1}, "decoder": {"depth": 2}, "status": "mine"},
}


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("runs")
    for step, (name, hparams) in enumerate(HPARAMS.items()):
        logger = aiotb.SyncLogger(folder / name, hparams=hparams)
        with contextlib.suppress(MemoryError), logger:
            logger.scalars({"reward": step, "reward/std": 9, "lr": 5}, 10 * step)
            logger.scalar("accuracy", step / 4, 0, split="val")
            for split in ("train", "val"):
                logger.scalar("loss", step, 0, split=split)
            if name == "d":
                raise MemoryError
    aiotb.label(folder / "a", add=["good", "paper"])
    return aiotb.read_runs(folder)


KEPT = {
    "lr=0.1": "ab",
    " lr == 1e-1 ": "ab",
    "lr<=0.1": "ab",
    "lr>0.1": "c",
    "lr<0.1": "",
    "lr=0.3333333": "c",
    "lr=0.3333": "",
    "lr=nan": "d",
    "lr!=0.1": "cd",
    f"seed={2**53 + 1}": "b",
    f"seed>{2**53}": "b",
    "seed=8": "c",
    f"seed<{'9' * 400}": "abc",
    "decay=None": "a",
    "optimizer.decay=null": "a",
    "optimizer/decay!=None": "bcd",
    "decay=0": "b",
    "amp=true": "a",
    "sizes=[8, 0.5]": "a",
    "sizes=8,5e-1": "a",
    "tag=7": "b",
    "tag='k=v, j=w'": "c",
    "data=/d": "c",
    "status=failed": "d",
    "hparams/status=mine": "d",
    "name=b": "b",
    "name!=[ab]": "cd",
    "model/name=x": "c",
    "label=paper": "a",
    "label!=good": "bcd",
    "group=None": "abcd",
    "step>=20": "cd",
    "reward>1": "cd",
    "accuracy<0.5": "ab",
    "loss (val)=3": "d",
}


@pytest.mark.parametrize("condition", KEPT, ids=lambda text: text[:24])
def test_which_runs_are_kept(runs, condition):
    assert "".join(runs.where(condition)) == KEPT[condition]


def test_texts_functions_and_keywords_go_together(runs):
    assert list(runs.where("reward<3", lambda run: "tag" in run.hparams, lr=0.1)) == ["b"]
    assert list(runs.where(decay=None, sizes=(8, 0.5), amp=True)) == ["a"]
    assert list(runs.where(seed=np.int64(8), data=Path("/d"))) == ["c"]


@pytest.mark.parametrize(
    ("condition", "error", "message"),
    [
        ("sede=1", KeyError, "no run has the hparam 'sede'; did you mean 'seed'"),
        ("rewrd>1", KeyError, "no run has the key 'rewrd'; did you mean 'reward'"),
        ("depth=1", KeyError, "may mean 'decoder/depth', 'encoder/depth'"),
        ("loss<1", KeyError, r"has the splits 'train', 'val': .* 'loss \(val\)'"),
        ("lr", ValueError, "such as lr=0.1"),
        ("=1", ValueError, "such as lr=0.1"),
        ("lr=>1", ValueError, "such as lr=0.1"),
        ("lr<>1", ValueError, "such as lr=0.1"),
        ("lr<low", ValueError, "needs a number"),
        ("reward=high", ValueError, "needs a number"),
        ("status=done", ValueError, "a status is one of"),
        ("lr=0.1,seed=1", ValueError, "several conditions"),
        ("lr!=0.1 and seed>1", ValueError, "several conditions"),
    ],
)
def test_a_slip_is_never_an_empty_result(runs, condition, error, message):
    with pytest.raises(error, match=message):
        runs.where(condition)


def test_the_rows_of_a_table():
    rows = [{"reward": -1, "text": "a"}, {"reward": 0.5}, {"reward": None, "text": "b"}, {}]
    assert rows_meeting(rows, ["reward<0"]) == [0]
    assert rows_meeting(rows, ["reward!=None", "text!=a"]) == [1, 3]
    with pytest.raises(KeyError, match="did you mean 'reward'"):
        rows_meeting(rows, ["rewrd<0"])
