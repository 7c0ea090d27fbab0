"""What a chart holds, and the time axis."""

import math
import time

import numpy as np
import pytest

import aiotb
from aiotb.attempts.clock import Clock
from aiotb.queries.charts import View, chart
from aiotb.reading.opened import open_runs
from aiotb.render.lines import smoothed
from tests.support import foreign


def line_of(folder, name, **view):
    (line,) = chart({"all": open_runs(folder)}, name, View(**view)).lines
    return line


def write(path, **curves):
    with aiotb.SyncLogger(path) as logger:
        for name, values in curves.items():
            logger.series(name, values, range(len(values)))


def test_a_range_changes_no_smoothed_value(tmp_path):
    values = np.random.default_rng(0).normal(size=20_000)
    write(tmp_path, loss=values)
    line = line_of(tmp_path, "loss", smooth=0.9, x_range=(15_000, 15_100))
    assert line.steps.tolist() == list(range(14_999, 15_102))
    assert line.raw.tolist() == values[14_999:15_102].tolist()
    np.testing.assert_allclose(line.values, smoothed(values, 0.9)[14_999:15_102])


def test_thinning_keeps_the_extremes_of_the_smoothed_curve(tmp_path):
    values = (np.random.default_rng(0).random(50_000) < 0.02) * 1.0
    write(tmp_path, success=values)
    line, average = line_of(tmp_path, "success", smooth=0.999, columns=50), smoothed(values, 0.999)
    assert line.is_thinned
    assert (line.values.min(), line.values.max()) == (average.min(), average.max())


def test_a_band_tells_its_seeds_and_their_gaps(tmp_path):
    write(tmp_path / "a", loss=[1, 2, 3, 4])
    write(tmp_path / "b", loss=[3, 4, math.inf])
    line = line_of(tmp_path, "loss")
    assert (line.values.tolist(), line.counts.tolist()) == ([2, 3, 3, 4], [2, 2, 1, 1])
    assert [seed.label for seed in line.seeds] == ["a", "b"]
    assert line.marks == [("gap", "b", 2, 2, math.inf)]


def test_outliers_are_judged_within_each_curve(tmp_path):
    write(tmp_path / "a", loss=[900, *np.linspace(1, 2, 99)])
    write(tmp_path / "b", loss=np.linspace(50, 60, 10))
    runs = open_runs(tmp_path)
    groups = {name: {name: run} for name, run in runs.items()}
    assert chart(groups, "loss", View()).usual_range == (1, 60)
    assert chart({"b": groups["b"]}, "loss", View()).usual_range is None


def test_a_restart_is_marked_at_its_first_point(tmp_path):
    write(tmp_path, loss=[3, 2])
    with aiotb.SyncLogger(tmp_path) as logger:
        logger.series("loss", [1, 0], [2, 3])
    assert [(mark.kind, mark.step) for mark in line_of(tmp_path, "loss").marks] == [("restart", 2)]


def test_a_clock_leaves_out_the_gaps():
    clock = Clock([100, 200], [110, math.inf])
    times = np.array([99, 105, 150, 201, 1000, math.nan])
    np.testing.assert_equal(clock.running_times(times), [0, 5, 10, 11, 810, math.nan])


@pytest.mark.parametrize("is_killed", [False, True])
def test_time_counts_superseded_work_and_not_the_wait_for_a_restart(tmp_path, is_killed):
    with aiotb.SyncLogger(tmp_path) as logger:
        logger.scalar("loss", 3, 0)
        logger.scalar("early", 1, 0)
        logger.flush()
        logger.scalar("loss", 2, 1)
        logger.flush()
        (journal,) = tmp_path.glob(".attempts/*.journal")
        without_ending = journal.read_bytes()
    if is_killed:
        journal.write_bytes(without_ending)
    with aiotb.SyncLogger(tmp_path) as logger:
        logger.scalar("loss", 1, 1)
        logger.scalar("late", 1, 1)
    run = aiotb.read(tmp_path)
    first, second = run.attempts
    stopped = first.ended or aiotb.read(tmp_path, raw=True).scalars("loss").wall_times[1]
    late = run.scalars("late", x="time")
    expected = stopped - first.started + late.wall_times[0] - second.started
    assert late.x[0] == pytest.approx(expected, abs=1e-6)
    early = run.scalars("early", x="time")
    assert early.x[0] == early.wall_times[0] - first.started


def test_an_appenders_point_lies_where_its_clock_puts_it(tmp_path):
    write(tmp_path, loss=[1])
    later = time.time() + 3600
    with aiotb.SyncLogger(tmp_path, mode="append") as logger:
        logger.scalar("accuracy", 1, 0, wall_time=later)
    run = aiotb.read(tmp_path)
    assert run.scalars("accuracy", x="time").x.tolist() == [later - run.attempts[0].started]


def test_another_tools_run_counts_from_its_first_point(tmp_path):
    events = [foreign.scalar("loss", 0, 1), foreign.scalar("accuracy", 5, 1)]
    events[0].wall_time, events[1].wall_time = 1000, 1030
    foreign.write(tmp_path, events)
    assert aiotb.read(tmp_path).scalars("accuracy", x="time").x.tolist() == [30]


def test_a_name_without_a_split_means_its_only_split(tmp_path):
    with aiotb.SyncLogger(tmp_path) as logger:
        logger.scalar("accuracy", 0.5, 0, split="val")
        logger.text("answer", "yes", 0, split="val")
        logger.scalar("loss", 1, 0, split="val")
        logger.scalar("loss", 2, 0, split="train")
    run = aiotb.read(tmp_path)
    assert run.scalars("accuracy").key == ("accuracy", "val")
    assert run.texts("answer")[0].value == "yes"
    with pytest.raises(KeyError, match=r"train.*val"):
        run.scalars("loss")


def test_the_deviation_of_a_single_value_is_no_gap(tmp_path):
    with aiotb.SyncLogger(tmp_path) as logger:
        logger.define("reward", reduce=("mean", "std"))
        logger.series("reward", [1, 3, 5, 2, math.nan], [0, 0, 1, 2, 2])
    line = line_of(tmp_path, "reward/std")
    assert (line.steps.tolist(), [mark.step for mark in line.marks]) == ([0, 2], [2])
