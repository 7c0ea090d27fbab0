import sys

import numpy as np
import pytest

import aiotb
from tests.support.runs import log


def test_long_has_every_point_exactly(tmp_path):
    with aiotb.SyncLogger(tmp_path) as logger:
        logger.scalar("lr", 0.1, 2**62 + 1, wall_time=5)
        logger.epoch(3)
        logger.scalar("loss", 16777217, 1, split="val", count=7, wall_time=6)
    frame = aiotb.read(tmp_path).to_pandas()
    assert list(frame) == ["name", "split", "step", "value", "wall_time", "count", "epoch"]
    assert frame.iloc[0].tolist() == ["loss", "val", 1, 16777217, 6, 7, 3]
    assert frame["step"].tolist() == [1, 2**62 + 1]
    assert frame["split"].isna().tolist() == [False, True]


@pytest.mark.parametrize("raw", [False, True])
def test_wide_gives_a_repeated_step_a_row_for_each_value(tmp_path, raw):
    with aiotb.SyncLogger(tmp_path) as logger:
        log(logger, "a", [(1, 10), (1, 11), (3, 30)])
        log(logger, "b", [(1, 1), (2, 2)])
        logger.flush()
        logger.scalar("a", 12, 1)
    frame = aiotb.read(tmp_path, raw=raw).to_pandas(wide=True).fillna(-1)
    assert (frame.index.name, frame.index.tolist()) == ("step", [1, 1, 1, 2, 3])
    assert frame.to_dict("list") == {"a": [10, 11, 12, -1, 30], "b": [1, -1, -1, 2, -1]}


def test_wide_keeps_splits_and_lookalike_names_apart(tmp_path):
    with aiotb.SyncLogger(tmp_path) as logger:
        logger.scalar("loss", 1, 0, split="train")
        logger.scalar("loss", 2, 0, split="val")
        logger.scalar("train/loss", 3, 0)
    frame = aiotb.read(tmp_path).to_pandas(wide=True)
    assert frame["loss"].to_dict("list") == {"train": [1], "val": [2]}
    assert frame["train/loss"].tolist() == [3]


@pytest.mark.parametrize("wide", [False, True])
def test_a_run_without_scalars_gives_an_empty_frame(tmp_path, wide):
    frame = aiotb.read(tmp_path).to_pandas(wide=wide)
    assert frame.empty
    assert frame.reset_index()["step"].dtype == np.int64


def test_a_missing_pandas_names_the_extra(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "pandas", None)
    with pytest.raises(ImportError, match=r"to_pandas needs .*aiotb\[pandas\]"):
        aiotb.read(tmp_path).to_pandas()
