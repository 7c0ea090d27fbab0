"""The modes, rewinding to a step, clocks that differ, and what an attempt costs."""

import copy
import itertools
import json
import time

import numpy as np
import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import aiotb
from aiotb.format.totals import Totals
from aiotb.pipeline import launch
from aiotb.reading import event_file
from aiotb.settings.options import Options
from aiotb.storage.local import LocalStore
from aiotb.writing.ordered import OrderedRecording
from aiotb.writing.steps import OpenSteps
from tests.support.buckets import Bucket
from tests.support.runs import curve, event_files, line, log, shown

layouts = pytest.mark.parametrize("layout", ["key", "split", "run"])


def attempt(path, points, name="x", **options):
    with aiotb.SyncLogger(path, **options) as logger:
        log(logger, name, points)


def as_the_default_loader_draws(points):
    drawn = []
    for step, value in points:
        drawn = [*(point for point in drawn if point[0] < step), (step, value)]
    return drawn


def as_the_python_loader_draws(directory, tag):
    return [(e.step, e.value) for e in EventAccumulator(str(directory)).Reload().Scalars(tag)]


@pytest.fixture
def set_clock(monkeypatch):
    def set_clock(ahead):
        modules = (
            "pipeline.launch",
            "pipeline.caller.session",
            "pipeline.caller.packing",
            "loggers.blocking",
        )
        for module in (*modules, "writing.directories"):
            monkeypatch.setattr(f"aiotb.{module}.time", lambda: time.time() + ahead)

    return set_clock


@layouts
def test_appenders_add_in_any_order_and_leave_the_rest_alone(tmp_path, caplog, layout):
    with aiotb.SyncLogger(tmp_path, layout=layout, hparams={"lr": 0.1}):
        for step in (2, 4, 1, 3):
            attempt(tmp_path, line(step, step + 1), layout=layout, mode="append", hparams={"n": 1})
    (points,) = shown(tmp_path).values()
    assert curve(tmp_path, "x") == as_the_default_loader_draws(points) == line(1, 5)
    assert (aiotb.read(tmp_path).hparams, caplog.messages) == ({"lr": 0.1}, [])


def test_a_resume_spares_what_a_live_appender_logs_afterwards(tmp_path):
    with aiotb.SyncLogger(tmp_path, mode="append") as appender:
        for step in range(1, 5):
            appender.scalar("x", -1, 10 * step)
            attempt(tmp_path, line(step, step + 1))
        appender.scalar("x", 7, 50)
    assert curve(tmp_path, "x") == [*line(1, 5), (50, 7)]


@pytest.mark.parametrize("ranks", [(0, 1), (1, 0)])
def test_a_new_run_admits_its_own_ranks_and_refuses_the_next_job(tmp_path, ranks):
    (tmp_path / "launcher.log").write_text("starting")
    for rank in ranks:
        attempt(tmp_path, line(0, 2), mode="new", rank=rank, world_size=2)
    before = sorted(tmp_path.rglob("*"))
    for options in ({}, {"rank": 1, "world_size": 2}, {"rank": 2, "world_size": 3}):
        with pytest.raises(FileExistsError, match="holds a run already"):
            aiotb.SyncLogger(tmp_path, mode="new", on_error="warn", **options)
    assert sorted(tmp_path.rglob("*")) == before


def test_one_warning_names_the_hparams_that_changed(tmp_path, caplog):
    same = {"seed": 1, "clip": float("nan")}
    for hparams in ({"opt": {"lr": 1}}, None, {"opt": {"lr": 1}}, {"opt": {"lr": 2}, "new": 0}):
        aiotb.SyncLogger(tmp_path, hparams=hparams and same | hparams).close()
    (message,) = caplog.messages
    assert "hparams: opt/lr was 1 and is 2; new was not set and is 0. " in message


@layouts
def test_rewinding_to_a_step_restores_the_epoch_and_is_the_only_cut(tmp_path, layout):
    with aiotb.SyncLogger(tmp_path, layout=layout) as logger:
        for step, value in line(0, 9):
            logger.epoch(step // 3)
            logger.scalar("x", value, step)
        log(logger, "eval", [(0, 1), (4, 2), (8, 3)])
    with aiotb.SyncLogger(tmp_path, layout=layout, rewind_to=5) as logger:
        log(logger, "eval", [(0, 9), (6, 4)])
        log(logger, "x", line(6, 7))
    assert curve(tmp_path, "eval") == [(0, 9), (4, 2), (6, 4)]
    assert aiotb.read(tmp_path).scalars("x").epochs.tolist() == [0, 0, 0, 1, 1, 1, 1]


def test_a_position_restores_an_epoch_that_had_no_point_yet(tmp_path):
    with aiotb.SyncLogger(tmp_path) as logger:
        logger.scalar("x", 0, 0)
        logger.epoch(3)
        position = logger.checkpoint()
    attempt(tmp_path, line(1, 2), rewind_to=position)
    assert aiotb.read(tmp_path).scalars("x").epochs.tolist() == [-1, 3]


@pytest.mark.parametrize("in_bucket", [False, True])
@pytest.mark.parametrize("taken_by_copy", [False, True])
def test_a_position_is_exact_for_copies_too(tmp_path, in_bucket, taken_by_copy):
    path = Bucket().url if in_bucket else tmp_path
    with aiotb.SyncLogger(path) as logger, copy.deepcopy(logger) as other:
        positions = []
        for step in range(3):
            for writer, name in ((logger, "x"), (other, "y"))[: 2 if step != 1 else 1]:
                log(writer, name, line(step, step + 1))
                writer.flush()
            positions.append((other if taken_by_copy else logger).checkpoint())
    aiotb.SyncLogger(path, rewind_to=positions[1]).close()
    assert (curve(path, "x"), curve(path, "y")) == (line(0, 2), line(0, 1))


@pytest.mark.parametrize("damage", [{"sizes": {"a": "1"}}, {"newest": []}, {"previous": "../x"}])
def test_a_checkpoint_that_makes_no_sense_changes_nothing(tmp_path, damage):
    with aiotb.SyncLogger(tmp_path) as logger:
        logger.scalar("x", 0, 0)
        position = logger.checkpoint()
    (file,) = tmp_path.glob(".checkpoints/*")
    file.write_text(json.dumps(json.loads(file.read_text()) | damage))
    before = sorted(tmp_path.rglob("*"))
    with pytest.raises(ValueError, match="is damaged"):
        aiotb.SyncLogger(tmp_path, rewind_to=position)
    assert sorted(tmp_path.rglob("*")) == before


def test_a_position_with_another_rank_put_into_it_changes_nothing(tmp_path):
    with aiotb.SyncLogger(tmp_path) as logger:
        position = logger.checkpoint()
        logger.scalar("x", 0, 0)
    with pytest.raises(ValueError, match="rank 0 took that checkpoint, not rank 1"):
        aiotb.SyncLogger(tmp_path, rewind_to=position | {"rank": 1})
    assert curve(tmp_path, "x") == [(0, 0)]


def test_a_first_call_of_series_cuts_at_its_lowest_step(tmp_path):
    attempt(tmp_path, line(0, 9))
    with aiotb.SyncLogger(tmp_path) as logger:
        logger.series("x", [1, 1], [6, 2])
    assert curve(tmp_path, "x") == [*line(0, 2), (2, 1), (6, 1)]


def test_a_cut_still_reaches_back_when_an_attempt_between_is_deleted(tmp_path):
    for points in (line(0, 5), line(5, 6), line(6, 7), line(7, 8), line(2, 3, 0.25)):
        attempt(tmp_path, points)
    for file in event_files(tmp_path)[1:3]:
        file.unlink()
    assert curve(tmp_path, "x") == line(0, 2) + line(2, 3, 0.25)


def test_a_second_logger_follows_what_the_first_has_only_accepted(tmp_path):
    with aiotb.SyncLogger(tmp_path, flush_interval=3600) as first:
        log(first, "x", line(0, 9))
        attempt(tmp_path, line(0, 2, 0.25))
    assert curve(tmp_path, "x") == line(0, 2, 0.25)


def test_a_copy_that_writes_before_its_original_opens_is_not_earlier(tmp_path):
    setup = launch.new_setup(tmp_path, Options(mode="new", world_size=1))
    as_copy = OrderedRecording(setup._replace(is_copy=True), print, print)
    directory = as_copy.attempt.directories.of("x")
    directory.add(b"")
    directory.write()
    directory.release()
    assert OrderedRecording(setup, print, print).attempt.resumer is None


@pytest.mark.parametrize("ahead", [-60, 60])
def test_a_rank_whose_clock_differs_keeps_its_points_over_rewinds(tmp_path, set_clock, ahead):
    position = None
    for steps in (line(0, 3), line(3, 6), []):
        for rank in (1, 0):
            set_clock(ahead * rank)
            with aiotb.SyncLogger(tmp_path, rank=rank, world_size=2, rewind_to=position) as logger:
                for step, value in steps:
                    log(logger, "x", [(step, value)])
                    log(logger, f"only{rank}", [(step, value)])
                taken = logger.checkpoint()
        position = taken
    assert curve(tmp_path, "x", rank=1) == curve(tmp_path, "only1") == line(0, 6)


@pytest.mark.filterwarnings("ignore:.*restarts")
def test_a_summary_writer_restarts_whatever_the_clock_says(tmp_path, set_clock):
    for ahead, points in ((0, line(0, 6)), (-60, line(3, 5, 0.25))):
        set_clock(ahead)
        with aiotb.SummaryWriter(tmp_path) as writer:
            for step, value in points:
                writer.add_scalar("x", value, step)
    assert curve(tmp_path, "x") == line(0, 3) + line(3, 5, 0.25)


@pytest.mark.filterwarnings("ignore:.*restarts")
@pytest.mark.parametrize(
    ("first", "again", "steps"),
    [
        ([0, 1, 2], 1, [0, 1]),
        ([0, 1, 2], 2, [0, 1, 2, 2]),
        ([0, 2, 3, 1], 2, [0, 1, 2]),
        ([0, 2, 3, 1], 3, [0, 1, 2, 3, 3]),
        ([0, 3, 1], 2, [0, 1, 2, 3]),
    ],
)
def test_a_closed_summary_writer_restarts_only_below_its_highest(tmp_path, first, again, steps):
    writer = aiotb.SummaryWriter(tmp_path)
    for part in (first, [again]):
        for step in part:
            writer.add_scalar("x", 0, step)
        writer.close()
    assert [step for step, _ in curve(tmp_path, "x")] == steps


@layouts
def test_a_straggler_is_corrected_in_tensorboard(tmp_path, layout):
    right = [(0, 1), (1, 2), (2, 1), (3, 1)]
    with aiotb.SyncLogger(tmp_path, layout=layout) as logger:
        logger.define("x", reduce="mean")
        logger.scalar("other", 0, 9)
        for step, value in [(0, 1), (1, 1), (2, 1), (3, 1), (1, 3)]:
            logger.scalar("x", value, step)
            logger.flush()
        if layout == "key":
            assert as_the_python_loader_draws(tmp_path / "x", "x") == right[:3]
    drawn = {tag: as_the_default_loader_draws(its) for (_, tag), its in shown(tmp_path).items()}
    assert drawn == {"x": right, "other": [(9, 0)]}


def test_the_python_loader_shows_a_rewound_reduction_once(tmp_path):
    position = None
    for points in (line(0, 4), line(4, 8)):
        with aiotb.SyncLogger(tmp_path, layout="run", rewind_to=position) as logger:
            logger.define("x", reduce="mean", lag=2)
            log(logger, "x", points)
            log(logger, "y", points)
            position = logger.checkpoint()
    assert as_the_python_loader_draws(tmp_path, "x") == line(0, 8)


@layouts
def test_a_definition_holds_across_attempts(tmp_path, layout):
    with aiotb.SyncLogger(tmp_path, layout=layout) as logger:
        logger.define("x", reduce=("sum", "max"))
    for step in range(4):
        attempt(tmp_path, [(step, 1), (step, 2)], layout=layout)
    drawn = {tag: points for (_, tag), points in shown(tmp_path).items()}
    assert curve(tmp_path, "x") == drawn["x"] == [(step, 3) for step in range(4)]
    assert curve(tmp_path, "x/max") == drawn["x/max"] == [(step, 2) for step in range(4)]


def test_a_mean_of_huge_values_does_not_overflow(tmp_path):
    with aiotb.SyncLogger(tmp_path) as logger:
        logger.define("x", reduce="mean")
        log(logger, "x", [(0, 1.5e308), (0, 0.5e308), (1, np.inf), (1, 1)], count=3)
    assert curve(tmp_path, "x") == [(0, pytest.approx(1e308)), (1, np.inf)]


def test_open_steps_close_once_each_with_all_their_contributions():
    random, open_steps = np.random.default_rng(0), OpenSteps(lag=50)
    batches = [start + random.integers(0, 40, random.integers(1, 30)) for start in range(200)]
    closed = [open_steps.add(Totals.of(each, *np.ones((3, len(each))))) for each in batches]
    closed = [totals for totals in (*closed, open_steps.close()) if totals is not None]
    steps, counts = np.unique(np.concatenate(batches), return_counts=True)
    assert np.concatenate([totals.steps for totals in closed]).tolist() == steps.tolist()
    assert np.concatenate([totals.sums for totals in closed]).tolist() == counts.tolist()


def test_reducing_block_by_block_gives_the_same_curve(tmp_path, monkeypatch):
    for first, rank in itertools.product((0, 30), (0, 1)):
        with aiotb.SyncLogger(tmp_path, rank=rank, world_size=2) as logger:
            logger.define("x", reduce=("mean", "max"))
            logger.epoch(first + rank)
            logger.series("x", np.arange(40_000) % 7, first + np.arange(40_000) // 1000)

    def described(name):
        series = aiotb.read(tmp_path).scalars(name)
        columns = series.steps, series.values, series.counts, series.epochs, series.wall_times
        return [each.tolist() for each in columns], series.ranks, series.superseded

    whole = [described(name) for name in ("x", "x/max")]
    monkeypatch.setattr(event_file, "_SMALL_FILE", 0)
    monkeypatch.setattr(event_file.EventFile, "points", None)
    assert [described(name) for name in ("x", "x/max")] == whole


def test_a_file_that_has_a_directorys_name_does_not_stop_the_run(tmp_path):
    (tmp_path / "checkpoint").write_text("a model's index")
    for name, points in itertools.product(("checkpoint/seconds", "checkpoint"), [line(0, 3)] * 2):
        attempt(tmp_path, points, name)
        assert curve(tmp_path, name) == line(0, 3)


def resumes(url, times):
    for step in range(times):
        attempt(url, line(step, step + 1))
        attempt(url, line(step, step + 1), mode="append")


def rewinds_to_one_position(url, times):
    with aiotb.SyncLogger(url) as logger:
        logger.scalar("x", 0, 0)
        position = logger.checkpoint()
    for _ in range(times):
        attempt(url, line(1, 2), rewind_to=position)


def checkpoints_of_new_names(url, times):
    with aiotb.SyncLogger(url, layout="run") as logger:
        for step in range(times):
            logger.scalars({f"request/{step}/{part}": 0 for part in range(5)}, step)
            logger.checkpoint()


@pytest.mark.parametrize("work", [resumes, rewinds_to_one_position, checkpoints_of_new_names])
def test_the_bytes_grow_no_faster_than_the_work(work):
    little, much = Bucket(), Bucket()
    work(little.url, 4)
    work(much.url, 16)
    assert much.uploaded < 4.5 * little.uploaded


def test_a_resume_reads_one_earlier_file_and_repeats_no_old_names(tmp_path, monkeypatch):
    with aiotb.SyncLogger(tmp_path / "wide", layout="run") as logger:
        logger.scalars({f"key{number}": 0 for number in range(1000)}, 0)
    for step in range(6):
        for run in ("wide", "narrow"):
            attempt(tmp_path / run, line(step, step + 1), layout="run")
    assert max(file.stat().st_size for file in event_files(tmp_path / "wide")[2:]) < 1000
    opened, read = set(), LocalStore.read
    monkeypatch.setattr(LocalStore, "read", lambda *a: opened.add(a[1]) or read(*a))
    attempt(tmp_path / "narrow", line(6, 7), layout="run")
    assert len([path for path in opened if "tfevents" in path]) == 1


def test_a_rewind_that_drops_nothing_copies_nothing(tmp_path):
    with aiotb.SyncLogger(tmp_path, layout="run") as logger:
        logger.define("baseline", reduce="mean")
        logger.scalar("baseline", 1, 0)
        log(logger, "x", line(0, 200))
        position = logger.checkpoint()
    before = shown(tmp_path)
    for target in (position, position, 199):
        aiotb.SyncLogger(tmp_path, layout="run", rewind_to=target).close()
    assert shown(tmp_path) == before
