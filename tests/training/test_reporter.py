import asyncio
import dataclasses
import json
import math
import pickle
import re
from pathlib import Path

import anyio
import numpy as np
import pytest

import aiotb
from aiotb.training import (
    EarlyStopping,
    MemoryRun,
    Position,
    Reporter,
    Window,
    every_epoch,
    every_seconds,
    every_steps,
    first_steps,
    geometric,
    run_directory,
)
from tests.support.fronts import Clock, done, entered
from tests.support.runs import curve, shown

pytestmark = pytest.mark.anyio
on_every_loop = pytest.mark.parametrize("anyio_backend", ["asyncio", "trio"], indirect=True)


@on_every_loop
async def test_windows_are_weighted_and_the_last_partial_one_is_reported(opener, tmp_path, console):
    async with entered(opener(tmp_path)) as logger, entered(Reporter(logger, every=2)) as reporter:
        for loss, count in (4, 1), (0, 3), (5, 0), (5, 0), (7, 2):
            await done(reporter.update({"loss": loss}, count))
    assert shown(tmp_path) == {("loss/train", "loss"): [(2, 1), (5, 7)]}
    assert aiotb.read(tmp_path).scalars("loss", "train").counts.tolist() == [4, 2]
    assert console() == ["epoch 1  step 2  train  loss 1", "epoch 1  step 5  train  loss 7"]


@on_every_loop
async def test_the_common_loop_stops_early(opener, tmp_path):
    stop = EarlyStopping("loss", patience=2)
    async with entered(opener(tmp_path)) as logger:
        reporter = Reporter(logger, every=2, stop=stop)
        for loss in 0.75, 0.4, 2, 0.4, 0.1:
            for batch in range(3):
                await done(reporter.update({"loss": loss + batch}))
            await done(reporter.end_epoch())
            await done(reporter.validate({"loss": loss}))
            if reporter.should_stop:
                break
    run = aiotb.read(tmp_path)
    assert stop.best == run.scalars("loss", "valid").best() == (6, 0.4, 2)
    means = run.scalars("loss", "train").by_epoch()
    assert means.epochs.tolist() == [1, 2, 3, 4]
    assert means.values == pytest.approx([1.75, 1.4, 3, 1.4])


def test_stopping_follows_the_defined_direction_and_only_its_own_split(console):
    with aiotb.SyncLogger(MemoryRun()) as logger:
        logger.define("regret", higher_is_better=False)
        reporter = Reporter(logger, stop=(stop := EarlyStopping("regret", patience=1)))
        for step, regret in enumerate([3, 2]):
            reporter.validate({"regret": regret}, at=Position(step))
            reporter.validate({"regret": 9}, split="test", at=Position(step))
        reporter.validate({"other": 1}, at=Position(2))
        assert (reporter.should_stop, stop.best.value) == (False, 2)
        for step, regret in (3, 5), (4, 0):
            reporter.validate({"regret": regret}, at=Position(step))
            assert reporter.should_stop
    assert re.match("Early stopping finds no 'regret'.* step 2", *console("WARNING"))


def test_a_costly_value_is_computed_only_when_its_own_trigger_fires():
    run, computed = MemoryRun(), []

    def norm():
        computed.append(reporter.position.step)
        return len(computed)

    with aiotb.SyncLogger(run) as logger, Reporter(logger, every=4) as reporter:
        reporter.set_trigger("norm", trigger := every_steps(5) | every_epoch(2))
        reporter.set_trigger("reward", 2)
        assert reporter.get_trigger("norm") is trigger
        assert reporter.get_trigger("loss") is reporter.get_trigger("lr")
        for step in range(1, 8):
            reporter.update({"loss": step, "reward": step, "norm": norm, "lr": lambda s=step: s})
            if step in (3, 6):
                reporter.end_epoch()
    assert computed == [5, 6]
    assert curve(run, "norm", "train") == [(5, 1), (6, 2)]
    assert curve(run, "loss", "train") == [(3, 2), (4, 4), (6, 5.5), (7, 7)]
    assert curve(run, "lr", "train") == [(3, 3), (4, 4), (6, 6), (7, 7)]
    assert curve(run, "reward", "train") == [(2, 1.5), (3, 3), (4, 4), (6, 5.5), (7, 7)]


def test_a_clock_trigger_is_timed_for_each_name_that_shares_it():
    run, clock, ten_seconds = MemoryRun(), Clock(), every_seconds(10)
    with aiotb.SyncLogger(run) as logger:
        reporter = Reporter(logger, every=ten_seconds, clock=clock)
        reporter.set_trigger("even", ten_seconds & every_steps(2))
        for step in range(1, 10):
            clock.now += 4
            reporter.update({"any": step, "even": step})
    assert [step for step, _ in curve(run, "any", "train")] == [3, 6, 9]
    assert [step for step, _ in curve(run, "even", "train")] == [4, 8]


def test_values_are_derived_from_each_window_that_has_their_inputs(console):
    run, clock = MemoryRun(), Clock()
    derive = {
        "ppl": lambda window: window.perplexity("xent"),
        "speed": lambda window: window.throughput("hit"),
        "typo": lambda window: window["xnet"],
    }
    with (
        aiotb.SyncLogger(run) as logger,
        Reporter(logger, every=2, derive=derive, clock=clock) as reporter,
    ):
        for xent, hits, words in (200, 40, 100), (300, 260, 300):
            clock.now += 1
            reporter.update({"xent": xent, "hit": hits}, words, summed=True)
        validation = Window()
        validation.add({"xent": 0}, 7)
        reporter.validate(validation)
        reporter.validate({"hit": 1}, split="untimed")
    assert curve(run, "ppl", "train") == [(2, math.exp(1.25))]
    assert curve(run, "hit", "train") == [(2, 0.75)]
    assert curve(run, "speed", "train") == [(2, 200)]
    assert curve(run, "ppl", "valid") == [(2, 1)]
    assert [split for name, split in aiotb.read(run).keys() if name == "speed"] == ["train"]
    assert re.match(r"\['typo'\] could never be derived", *console("WARNING"))


def test_it_resumes_from_a_position_and_takes_the_callers_steps():
    run, start = MemoryRun(), Position(step=8, epoch=2, batch=4, ends_epoch=True)
    with aiotb.SyncLogger(run) as logger, Reporter(logger, every=1, start=start) as reporter:
        reporter.update({"loss": 1})
        reporter.update({"loss": 2}, step=20)
        reporter.validate({"accuracy": 0.5, "loss": 3})
    assert curve(run, "loss", "train") == [(9, 1), (20, 2)]
    at = reporter.position
    assert (at.step, at.epoch, at.batch, at.loss, at.score, start.step) == (20, 3, 2, 2, 0.5, 8)


@pytest.mark.parametrize(
    ("every", "steps", "reported"),
    [
        (10, range(3, 40, 4), [11, 23, 31]),
        (2, [1, 1, 2, 2, 3, 3, 4, 4], [2, 4]),
        (1, [0, 1, 2], [0, 1, 2]),
        (2, [0, 1, 2], [2]),
        (first_steps(2), [1, 1, 2, 2, 3], [1, 2]),
        (geometric(), [2, 4, 6, 8, 8, 10], [2, 4, 8]),
    ],
)
def test_the_callers_steps_may_jump_repeat_or_count_from_zero(every, steps, reported):
    with aiotb.SyncLogger(run := MemoryRun()) as logger:
        reporter = Reporter(logger, every=every)
        for step in steps:
            reporter.update({"loss": 1}, step=step)
    assert [step for step, _ in curve(run, "loss", "train")] == reported


def test_a_resumed_run_is_the_run_that_was_never_cut_short(tmp_path):
    def train(path, saved=None, crash_at=None):
        position, stop, rewind_to = Position(), EarlyStopping("loss", patience=2), None
        if saved:
            position, stop = Position(**json.loads(saved[0])), pickle.loads(saved[1])
            rewind_to = saved[2]
        with (
            aiotb.SyncLogger(path, rewind_to=rewind_to) as logger,
            Reporter(logger, every=4, stop=stop, start=position) as reporter,
        ):
            while not reporter.should_stop:
                for _ in range(6):
                    reporter.update({"loss": reporter.position.step})
                    if reporter.position.step == crash_at:
                        return saved
                reporter.end_epoch()
                reporter.validate({"loss": abs(reporter.position.epoch - 2)})
                position = json.dumps(dataclasses.asdict(reporter.position))
                saved = position, pickle.dumps(stop), logger.checkpoint()
        return saved

    whole, cut = tmp_path / "whole", tmp_path / "cut"
    train(whole)
    train(cut, train(cut, train(cut, crash_at=19)))  # the last finds that it had stopped
    for split in "train", "valid":
        assert curve(cut, "loss", split) == curve(whole, "loss", split)
        assert aiotb.read(cut).scalars("loss", split).by_epoch().epochs.tolist() == [1, 2, 3, 4]


def test_a_validation_before_training_is_no_part_of_the_first_epoch():
    with aiotb.SyncLogger(run := MemoryRun()) as logger, Reporter(logger) as reporter:
        reporter.validate({"loss": 9})
        reporter.update({"loss": 1})
        reporter.validate({"loss": 1})
    means = aiotb.read(run).scalars("loss", "valid").by_epoch()
    assert (means.epochs.tolist(), means.values.tolist()) == ([0, 1], [9, 1])


@pytest.mark.parametrize(("values", "count"), [({"loss": math.nan}, 1), ({"loss": 0}, 0), ({}, 1)])
def test_a_validation_with_no_result_is_no_improvement(values, count):
    with aiotb.SyncLogger(MemoryRun()) as logger:
        reporter = Reporter(logger, stop=(stop := EarlyStopping("loss", patience=5)))
        reporter.validate({"loss": 1}, at=Position(1))
        assert stop.improved
        reporter.validate(values, count, at=Position(2))
        assert (stop.improved, stop.best.step) == (False, 1)


@pytest.mark.parametrize(("split", "validations"), [("train", 0), ("val", 1), ("val", 3)])
def test_stopping_on_a_split_that_is_never_validated_says_so_once(console, split, validations):
    stop = EarlyStopping("loss", split, patience=1)
    with aiotb.SyncLogger(MemoryRun()) as logger, Reporter(logger, stop=stop) as reporter:
        reporter.update({"loss": 1})
        for step in range(validations):
            reporter.validate({"loss": 1}, at=Position(step))
        assert len(console("WARNING")) == (validations > 1)
    (warning,) = console("WARNING")
    assert f"waits for 'loss' (split '{split}')" in warning


def test_a_trigger_set_within_a_window_takes_over_its_values():
    with aiotb.SyncLogger(run := MemoryRun()) as logger, Reporter(logger) as reporter:
        reporter.update({"loss": 1, "norm": lambda: 7})
        for name in "loss", "norm":
            reporter.set_trigger(name, 2)
        reporter.update({"loss": 3})
        reporter.update({})
    assert curve(run, "loss", "train") == [(2, 2)]
    assert curve(run, "norm", "train") == [(2, 7)]


def test_a_clock_trigger_refuses_a_position_that_times_nothing():
    with aiotb.SyncLogger(MemoryRun()) as logger:
        (reporter := Reporter(logger)).update({"loss": 1})
        with pytest.raises(ValueError, match="read a clock"):
            every_seconds(3600)(reporter.position)


async def test_input_is_taken_at_the_call_and_a_late_validation_keeps_its_place(tmp_path):
    async with aiotb.Logger(tmp_path) as logger, Reporter(logger, every=1) as reporter:
        loss = np.array(1.0)
        waiting = reporter.update({"loss": loss})
        loss[...] = 2
        await waiting
        await reporter.end_epoch()
        evaluated = reporter.position
        await reporter.update({"loss": loss})
        await reporter.validate({"loss": 5}, at=evaluated)
    assert curve(tmp_path, "loss", "train") == [(1, 1), (2, 2)]
    assert aiotb.read(tmp_path).scalars("loss", "valid").best() == (1, 5, 1)


@on_every_loop
async def test_a_cancelled_loop_loses_nothing(tmp_path):
    with anyio.CancelScope() as scope:
        async with aiotb.Logger(tmp_path) as logger, Reporter(logger, every=2) as reporter:
            await reporter.update({"loss": 1})
            with anyio.CancelScope() as inner:
                inner.cancel()
                await reporter.update({"loss": 2})
            assert inner.cancelled_caught
            await reporter.update({"loss": 3})
            scope.cancel()
            await anyio.sleep_forever()
    assert curve(tmp_path, "loss", "train") == [(2, 1.5), (3, 3)]


async def test_a_report_cancelled_halfway_is_finished_exactly_once(tmp_path):
    values = {f"value{index}": index for index in range(20)}
    async with aiotb.Logger(tmp_path, capacity=1, layout="run") as logger:
        reporter = Reporter(logger, every=1)
        task = asyncio.create_task(reporter.update(values))
        while logger.stats().accepted < 2:
            await asyncio.sleep(0)
        task.cancel()
        await asyncio.wait([task])
        assert task.cancelled()
        await reporter.close()
    assert shown(tmp_path) == {(".", f"train/{name}"): [(1, x)] for name, x in values.items()}


@on_every_loop
async def test_quiet_updates_let_other_tasks_run():
    async with aiotb.Logger(MemoryRun()) as logger, anyio.create_task_group() as tasks:
        reporter, seen = Reporter(logger, every=10**9), []

        async def look():
            seen.append(reporter.position.step)

        tasks.start_soon(look)
        while not seen:
            await reporter.update({"loss": 1})
        assert logger.stats().accepted == 0


async def test_cancellations_that_arrive_while_leaving_wait_for_the_last_report(tmp_path):
    values = {f"value{index}": index for index in range(20)}

    async def train():
        async with reporter:
            await reporter.update(values)
            asyncio.current_task().cancel()

    async with aiotb.Logger(tmp_path, capacity=1, layout="run") as logger:
        reporter, task = Reporter(logger), asyncio.create_task(train())
        while not (task.done() or logger.stats().accepted):
            await asyncio.sleep(0)
        task.cancel()
        await asyncio.wait([task])
        assert task.cancelled()
    assert shown(tmp_path) == {(".", f"train/{name}"): [(1, x)] for name, x in values.items()}


@on_every_loop
async def test_a_generator_that_is_closed_reports_its_last_window(tmp_path):
    async def steps():
        async with aiotb.Logger(tmp_path) as logger, Reporter(logger) as reporter:
            await reporter.update({"loss": 1})
            yield

    await anext(training := steps())
    await training.aclose()
    assert curve(tmp_path, "loss", "train") == [(1, 1)]


@pytest.mark.parametrize(
    ("faulty", "derive", "kind"),
    [
        ({"norm": lambda: 1 / 0}, {}, ZeroDivisionError),
        ({"norm": lambda: None}, {}, TypeError),
        ({"x" * 5000: 1}, {}, ValueError),
        ({"hits": 0}, {"precision": lambda window: 1 / window["hits"]}, ZeroDivisionError),
    ],
)
async def test_one_failing_value_costs_no_other(opener, tmp_path, faulty, derive, kind):
    values = faulty | {"loss": 1, "lr": lambda: 2}
    async with entered(opener(tmp_path)) as logger:
        reporter = Reporter(logger, every=first_steps(1), derive=derive)
        with pytest.raises(kind):
            await done(reporter.update(values))
        await done(reporter.update(values))
        with pytest.raises(kind):
            async with entered(reporter):
                pass
    assert curve(tmp_path, "loss", "train") == [(1, 1), (2, 1)]
    assert curve(tmp_path, "lr", "train") == [(1, 2), (2, 2)]


def test_a_failing_last_report_does_not_hide_the_callers_exception():
    logger = aiotb.SyncLogger(MemoryRun())
    reporter = Reporter(logger)
    reporter.update({"loss": 1})
    logger.close()
    with pytest.raises(ZeroDivisionError) as caught, reporter:
        _ = 1 / 0
    assert "is closed" in caught.value.__notes__[0]


async def test_mistakes_are_named_and_count_no_step():
    async with aiotb.Logger(MemoryRun()) as logger:
        reporter = Reporter(logger)
        with pytest.raises(TypeError, match=r"'loss'.*real number"):
            reporter.update({"fine": 1, "loss": None})
        assert reporter.position == Position()
        with pytest.raises(TypeError, match="use `async with`"), reporter:
            pass
        with pytest.raises(TypeError, match="call it if it makes one"):
            Reporter(logger, every=every_epoch)
        with pytest.raises(TypeError, match="at must be a Position"):
            reporter.validate({"loss": 1}, at=0)
        with pytest.raises(TypeError, match="start must be a Position"):
            Reporter(logger, start={"step": 5})
        with pytest.raises(TypeError, match="True or False, not 'min'"):
            EarlyStopping("loss", patience=1, higher_is_better="min")
        with pytest.raises(TypeError, match="a Logger or a SyncLogger"):
            Reporter("runs/one")


def test_a_name_cannot_steer_the_terminal(console):
    with aiotb.SyncLogger(MemoryRun()) as logger:
        Reporter(logger, every=1).update({"%s\x1b[2J\n": 1})
    assert console() == [r"epoch 1  step 1  train  %s\x1b[2J\n 1"]


def test_run_directories_sort_by_age_and_are_not_made(tmp_path):
    paths = [run_directory(tmp_path) for _ in range(50)]
    assert paths == sorted(paths)
    assert Path(paths[0]).parent == tmp_path
    assert not any(tmp_path.iterdir())
    assert re.fullmatch(r"s3://b/\d{4}-\d\d-\d\d_\d\d-\d\d-\d\d\.\d{6}", run_directory("s3://b/"))
