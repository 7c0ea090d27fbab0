import math

import numpy as np
import pytest

import aiotb
from tests.support import foreign
from tests.support.buckets import Bucket
from tests.support.runs import log


def make(path, values=(1,), name="loss", **options):
    with aiotb.SyncLogger(path, **options) as logger:
        log(logger, name, enumerate(values))


@pytest.fixture
def sweep(tmp_path):
    for name in ("a/seed10", "a/seed2", "a/other", "b/deep/seed1"):
        make(tmp_path / name)
    return tmp_path


@pytest.mark.parametrize(
    ("where", "names"),
    [
        ([""], ["a/other", "a/seed2", "a/seed10", "b/deep/seed1"]),
        (["a/seed2"], ["seed2"]),
        (["a/seed*"], ["seed2", "seed10"]),
        (["*/seed?"], ["a/seed2"]),
        (["**/seed1*"], ["a/seed10", "b/deep/seed1"]),
        (["b/**"], ["deep/seed1"]),
        (["a/seed2", "a/other", "a/seed2"], ["other", "seed2"]),
        (["a/other", "b"], ["a/other", "b/deep/seed1"]),
    ],
)
def test_folders_and_globs_name_their_runs(sweep, where, names):
    runs = aiotb.read_runs([sweep / place for place in where])
    assert list(runs) == names
    assert all(run.scalars("loss").values.tolist() == [1] for run in runs.values())


def test_a_folder_that_looks_like_a_glob_is_a_folder(tmp_path):
    make(tmp_path / "lr=[1]" / "x")
    make(tmp_path / "lr=1" / "y")
    assert list(aiotb.read_runs(tmp_path / "lr=[1]")) == ["x"]


@pytest.mark.parametrize("place", ["missing", "a/nothing*", "missing/*"])
def test_a_place_without_runs_is_named(sweep, place):
    with pytest.raises(FileNotFoundError, match="there is no run at"):
        aiotb.read_runs([sweep / "a", sweep / place])


def test_ranks_and_layouts_stay_within_their_run(tmp_path):
    for rank in range(2):
        make(tmp_path / "ranked", [rank], rank=rank, world_size=2)
    make(tmp_path / "flat", layout="run")
    make(tmp_path / "flat" / "inner", name="Loss")
    runs = aiotb.read_runs(tmp_path)
    assert list(runs) == ["flat", "flat/inner", "ranked"]
    assert runs["flat"].keys() == [("loss", None)]
    assert runs["ranked"].scalars("loss").values.tolist() == [0.5]


def test_other_producers_runs_are_told_from_their_splits(tmp_path):
    for folder in ("keras/train", "keras/validation", "torch", "torch/loss_a", "pl/v0", "pl/v1"):
        foreign.write(tmp_path / folder, [foreign.scalar("x", 0, 1)])
    (tmp_path / "burn/train/epoch-1").mkdir(parents=True)
    (tmp_path / "burn/train/epoch-1/x.log").write_text("0.5,1\n")
    (tmp_path / "console.log").write_text("starting\n")
    found = {name: run.keys() for name, run in aiotb.read_runs(tmp_path).items()}
    assert found == {
        "burn": [("x", "train")],
        "keras": [("x", "train"), ("x", "validation")],
        "pl/v0": [("x", None)],
        "pl/v1": [("x", None)],
        "torch": [("x", None), ("x", "loss_a")],
    }


@pytest.mark.parametrize(("end", "values"), [("0.3,", []), ("1.3e-", []), ("0.3,32", [0.3])])
def test_an_unfinished_last_line_of_a_text_log_is_no_fault(tmp_path, end, values):
    (tmp_path / "train/epoch-1").mkdir(parents=True)
    (tmp_path / "train/epoch-1/x.log").write_text(f"0.5,32\n{end}")
    (run,) = aiotb.read_runs(tmp_path).values()
    assert run.scalars("x", "train").values.tolist() == [0.5, *values]


def test_a_folder_named_like_a_split_does_not_swallow_its_neighbours(tmp_path):
    for folder in ("sweep/test", "sweep/big"):
        foreign.write(tmp_path / folder, [foreign.scalar("x", 0, 1)])
    assert list(aiotb.read_runs(tmp_path)) == ["sweep", "sweep/big"]
    foreign.write(tmp_path / "sweep", [])
    assert list(aiotb.read_runs(f"{tmp_path}/sweep/*/")) == ["big", "test"]


def test_real_logs_are_one_run_each(field_files):
    producers = sorted(path.name for path in field_files.iterdir() if path.is_dir())
    assert sorted(name.partition("/")[0] for name in aiotb.read_runs(field_files)) == producers


def test_a_bucket_is_listed_once_and_takes_globs():
    bucket = Bucket()
    url = bucket.url.replace("://", "://user:secret@")
    for name, value in {"seed1": 1, "seed2": 2, "other": 3}.items():
        make(f"{url}/runs/{name}", [value])
    bucket.requests.clear()
    assert aiotb.read_runs(f"{url}/runs").best("loss", higher_is_better=True) == ("other", 0, 3)
    assert bucket.requests["list"] == 1
    runs = aiotb.read_runs(f"{url}/runs/seed*")
    assert runs.spread("loss").mean.tolist() == [1.5]
    assert "secret" not in runs["seed1"].path


def test_best_follows_the_direction_and_skips_nan(tmp_path):
    make(tmp_path / "dips", [3, 0.5, 4])
    make(tmp_path / "steady", [2, 1, 1])
    make(tmp_path / "diverged", [math.nan])
    make(tmp_path / "unrelated", [math.nan], name="accuracy")
    runs = aiotb.read_runs(tmp_path)
    assert runs.best("loss") == ("dips", 1, 0.5)
    assert runs.best("loss", last=True) == ("steady", 2, 1)
    assert runs.best("loss", higher_is_better=True) == ("dips", 2, 4)
    assert runs.best("accuracy") is None
    assert list(runs.scalars("accuracy")) == ["unrelated"]
    with pytest.raises(KeyError, match="none of the 4 runs has 'los'"):
        runs.best("los")


def test_spread_counts_each_seed_once_for_as_long_as_it_lasts(tmp_path):
    make(tmp_path / "0", [1e9 + 1, 2, 3])
    make(tmp_path / "1", [1e9 + 2, math.nan])
    with aiotb.SyncLogger(tmp_path / "2") as logger:
        log(logger, "loss", [(0, 1e9 + 3), (1, 3), (1, 5)])
    steps, mean, std, n = aiotb.read_runs(tmp_path).spread("loss")
    assert (steps.tolist(), mean.tolist(), n.tolist()) == ([0, 1, 2], [1e9 + 2, 3, 3], [3, 2, 1])
    np.testing.assert_allclose(std, [1, math.sqrt(2), math.nan])


def test_only_hparams_that_differ_are_listed(tmp_path):
    shared = {"clip": math.nan, "sizes": [1, 2]}
    make(tmp_path / "a", hparams=shared | {"model": {"depth": 2, "act": "relu"}, "note": None})
    make(tmp_path / "b", hparams=shared | {"model": {"depth": 4, "act": "relu"}})
    assert aiotb.read_runs(tmp_path).differing_hparams() == {
        "a": {"model/depth": 2, "note": None},
        "b": {"model/depth": 4},
    }


def test_frames_carry_the_run(tmp_path):
    make(tmp_path / "a", [1, 2])
    make(tmp_path / "b", [3], name="lr")
    runs = aiotb.read_runs(tmp_path)
    long = runs.to_pandas()[["run", "name", "step", "value"]]
    assert long.to_numpy().tolist() == [["a", "loss", 0, 1], ["a", "loss", 1, 2], ["b", "lr", 0, 3]]
    wide = runs.to_pandas(wide=True).fillna(-1)
    assert wide.index.tolist() == [("a", 0), ("a", 1), ("b", 0)]
    assert wide.to_dict("list") == {"loss": [1, 2, -1], "lr": [-1, -1, 3]}
