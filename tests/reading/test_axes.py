"""One key as the axis of another."""

import math

import numpy as np
import pytest

import aiotb
from aiotb.reading.series import step_at


def launch(path, first_step, places, value, **options):
    """The steps count calls, as under wandb, so they go on from one launch to the next."""
    with aiotb.SyncLogger(path, **options) as logger:
        logger.define("loss", x="update")
        for step, place in enumerate(places, first_step):
            logger.scalars({"loss": value, "update": place}, step)


def drawn(path, *launches):
    for number, places in enumerate(launches):
        launch(path, 100 * number, places, value=number)
    series = aiotb.read(path).scalars("loss")
    return list(zip(series.x.tolist(), series.values.tolist(), strict=True))


def test_each_call_has_its_own_place_whatever_else_is_at_that_step(tmp_path):
    launch(tmp_path, 0, [10, 20], value=1)
    launch(tmp_path, 0, [7, 8], value=2, mode="append")
    series = aiotb.read(tmp_path).scalars("loss")
    assert sorted(zip(series.x, series.values, strict=True)) == [(7, 2), (8, 2), (10, 1), (20, 1)]


@pytest.mark.parametrize("name", ["step", "time"])
def test_a_definition_means_the_key_of_that_name_if_one_is_logged(tmp_path, name):
    with aiotb.SyncLogger(tmp_path) as logger:
        logger.define("loss", x=name)
        logger.scalars({"loss": 1, "other": 1}, 3)
        assert logger.read().scalars("loss").x[0] < 1000
        logger.scalar(name, 1000, 3)
    run = aiotb.read(tmp_path)
    assert run.scalars("loss").x.tolist() == run.scalars("loss", x=name).x.tolist() == [1000]
    assert run.scalars("other", x=name).x[0] < 1000


@pytest.mark.parametrize(
    ("launches", "curve"),
    [
        ([[1, 2, 3], [2, 3]], [(1, 0), (2, 1), (3, 1)]),
        ([[1, 2], [2, 3]], [(1, 0), (2, 1), (3, 1)]),
        ([[1, 2, 3, 4], [4, 5], [2, 3]], [(1, 0), (2, 2), (3, 2)]),
        ([[1, 2, 3], [1, 2]], [(1, 1), (2, 1)]),
        ([[1, 2], [3, 4]], [(1, 0), (2, 0), (3, 1), (4, 1)]),
        ([[1, 2, 2], [2, 3]], [(1, 0), (2, 0), (2, 0), (2, 1), (3, 1)]),
        ([[1, 3, 2], [1, 2]], [(1, 0), (3, 0), (2, 0), (1, 1), (2, 1)]),
        ([[3], [1], [3]], [(1, 1), (3, 2)]),
        ([[1, 2, 3], [1], [3, 4]], [(2, 0), (1, 1), (3, 2), (4, 2)]),
    ],
    ids=[
        *("from a checkpoint", "over the last place", "twice", "from the start", "onwards"),
        *("within an epoch", "along no progress", "evaluations", "after an evaluation"),
    ],
)
def test_resuming(tmp_path, launches, curve):
    assert drawn(tmp_path, *launches) == curve
    run, logged = aiotb.read(tmp_path), sum(map(len, launches))
    assert run.scalars("loss").superseded == logged - len(curve)
    assert run.scalars("loss", x="step").values.tolist() == [value for _, value in curve]
    assert len(aiotb.read(tmp_path, raw=True).scalars("loss")) == logged


def test_an_appender_supersedes_nothing(tmp_path):
    launch(tmp_path, 0, [1, 2, 3], value=0)
    launch(tmp_path, 10, [1, 2], value=1, mode="append")
    assert len(aiotb.read(tmp_path).scalars("loss")) == 5


def test_a_launch_that_went_back_has_no_place_until_it_logs_the_axis(tmp_path):
    launch(tmp_path, 0, [1, 2, 3], value=0)
    with aiotb.SyncLogger(tmp_path) as logger:
        logger.scalar("loss", 1, 10)
        logger.scalars({"loss": 1, "update": 2}, 11)
        logger.scalars({"loss": 1, "update": 3}, 12)
    np.testing.assert_array_equal(aiotb.read(tmp_path).scalars("loss").x, [1, math.nan, 2, 3])


def test_a_key_keeps_the_checkpoints_place_that_only_another_key_logs_again(tmp_path):
    launch(tmp_path, 0, [1, 2, 3], value=0)
    with aiotb.SyncLogger(tmp_path) as logger:
        logger.scalars({"accuracy": 1, "update": 2}, 10)
        logger.scalars({"loss": 1, "update": 3}, 11)
    series = aiotb.read(tmp_path).scalars("loss")
    assert (series.x.tolist(), series.values.tolist()) == ([1, 2, 3], [0, 0, 1])


@pytest.mark.parametrize(("own_axis", "steps"), [(None, [0, 1]), ("update", [0, 70])])
def test_an_axis_that_is_its_own_names_the_steps(tmp_path, own_axis, steps):
    with aiotb.SyncLogger(tmp_path) as logger:
        logger.define("loss", x="update")
        logger.define("update", x=own_axis)
        logger.scalar("loss", 1, 0)
        logger.scalars({"loss": 0, "update": 70}, 1)
    series = aiotb.read(tmp_path).scalars("loss")
    assert [step_at(series, position) for position in (0, -1)] == steps
    assert series.best().step == steps[-1]


def test_calls_that_share_a_wall_time_are_told_apart_by_their_steps(tmp_path):
    with aiotb.SyncLogger(tmp_path) as logger:
        logger.scalars({"tokens": 300, "score": 1}, 3, wall_time=10.0)
        logger.scalars({"tokens": 1}, 3, wall_time=11.0)
        logger.scalars({"tokens": 2}, 4, wall_time=10.0)
    assert aiotb.read(tmp_path).scalars("score", x="tokens").x.tolist() == [300]
