import math

import numpy as np
import pytest

import aiotb
from tests.support.runs import curve, event_files, shown


def test_an_exact_name_wins_and_then_the_longest_prefix(tmp_path):
    expected = {"r/a": 4, "r/code/a/b": 3, "r/code/exact": 1, "r*": 3, "r": 3}
    with aiotb.SyncLogger(tmp_path) as logger:
        logger.define("r/code/exact", reduce="min")
        logger.define("r/code/*", reduce="max")
        logger.define("r/*", reduce="sum")
        for value in (1, 3):
            logger.scalars(dict.fromkeys(expected, value), 0)
    assert {name: curve(tmp_path, name)[-1][1] for name in expected} == expected
    assert aiotb.read(tmp_path).definitions["r/*"].reduce == ("sum",)
    assert tmp_path not in [path.parent for path in event_files(tmp_path)]  # no further run


def test_a_group_may_describe_what_is_logged_but_not_reduce_it(tmp_path):
    with aiotb.SyncLogger(tmp_path) as logger:
        logger.scalars({"r/a": 1, "tokens": 250}, 0)
        logger.flush()
        with pytest.raises(ValueError, match="'r/a' is already logged"):
            logger.define("r/*", reduce="mean")
        logger.define("r/*", unit="points", x="tokens")
    series = aiotb.read(tmp_path).scalars("r/a")
    assert (series.definition.unit, series.definition.x) == ("points", "tokens")
    assert series.x.tolist() == [250]


def test_the_deviation_is_exact_across_batches_and_far_from_zero(tmp_path, caplog):
    values, counts = 1e9 + np.arange(12.0) ** 2, np.arange(1, 13)
    with aiotb.SyncLogger(tmp_path, layout="run") as logger:
        logger.define("r", reduce=("mean", "std"))
        for part in np.split(np.arange(12), 4):
            logger.series("r", values[part], [0] * 3, count=counts[part])
            logger.flush()
        logger.scalar("r", 1, 1)
    expected = np.std(values.repeat(counts), ddof=1)
    for (_, many), (_, one) in (curve(tmp_path, "r/std"), shown(tmp_path)[".", "r/std"]):
        assert many == pytest.approx(expected, rel=1e-6)
        assert math.isnan(one)
    assert not caplog.records


@pytest.mark.parametrize("layout", ["key", "split", "run"])
@pytest.mark.parametrize(("in_bucket", "rank"), [(False, 0), (False, 1), (True, 0)])
def test_definitions_hold_for_the_new_keys_of_later_attempts(tmp_path, layout, in_bucket, rank):
    path = f"memory://{tmp_path}" if in_bucket else tmp_path
    options = {"layout": layout, "rank": rank, "world_size": rank + 1}
    with aiotb.SyncLogger(path, **options) as logger:
        logger.define("r/*", reduce="sum")
        logger.define("about/*", unit="points")
        logger.define("exact", reduce="sum")
        for step in range(300):  # enough for an index to be written
            logger.scalars({"r/a": 1, "r/b": 1, "about/a": 1, "exact": 1}, step, split="train")
    for name, split, mode in [
        ("r/c", "train", "resume"),
        ("r/d/e", "train", "resume"),
        ("exact", "eval", "append"),
        ("r/a", "eval", "append"),
    ]:
        with aiotb.SyncLogger(path, mode=mode, **options) as logger:
            logger.series(name, [1, 2], [0, 0], split=split)
            logger.scalar("about/b", 1, 0, split="train")
        assert aiotb.read(path).scalars(name, split).values.tolist() == [3]
    assert aiotb.read(path).scalars("about/b", "train").definition.unit == "points"


@pytest.mark.parametrize("defined", ["time/a", "time/*"])
def test_a_timer_is_reduced_as_in_earlier_attempts_until_it_is_defined_anew(tmp_path, defined):
    for step, reduce in enumerate(["count", None, None, "max"]):
        with aiotb.SyncLogger(tmp_path) as logger:
            if reduce:
                logger.define(defined, reduce=reduce)
            for _ in range(2):
                with logger.timer("a", step):
                    pass
    assert curve(tmp_path, "time/a")[:3] == [(0, 2), (1, 2), (2, 2)]
    assert aiotb.read(tmp_path).definitions["time/a"].reduce == ("max",)


def test_an_axis_follows_its_key_when_that_is_renamed(tmp_path):
    with aiotb.SyncLogger(tmp_path / "old") as logger:
        logger.define("loss", x="seen/tok")
        logger.scalars({"loss": 1, "seen/tok": 250}, 0)
    aiotb.rewrite(tmp_path / "old", tmp_path / "new", rename={"seen": "data"})
    assert aiotb.read(tmp_path / "new").scalars("loss").x.tolist() == [250]
