"""Ranks are threads here, over a collective that pairs calls by their order, as real ones do."""

import math
import pickle
import threading
from concurrent.futures import ThreadPoolExecutor

import anyio
import pytest

import aiotb
from aiotb.training import (
    EarlyStopping,
    Gather,
    MemoryRun,
    Reporter,
    every_seconds,
    every_steps,
    min_loss,
)
from aiotb.training.presets.opennmt import ReportManager, Statistics
from tests.support.runs import curve


def gathers(*timeouts):
    barrier, slots = threading.Barrier(len(timeouts)), [None] * len(timeouts)

    def of(rank):
        def all_gather(own):
            slots[rank] = pickle.dumps(own)
            barrier.wait()
            everyones = [*map(pickle.loads, slots)]
            barrier.wait()
            return everyones

        return Gather(all_gather, rank=rank, timeout=timeouts[rank])

    return [*map(of, range(len(timeouts)))]


def on_ranks(work, each):
    def closing(gather):
        with gather:
            return work(gather)

    with ThreadPoolExecutor(len(each)) as pool:
        return [*pool.map(closing, each)]


def test_rank_zero_writes_one_true_curve_and_all_ranks_stop_together(tmp_path, console):
    def work(gather):
        stop, derive = EarlyStopping("loss", patience=1), {"ppl": lambda w: w.perplexity("loss")}
        with (
            aiotb.SyncLogger(tmp_path, rank=gather.rank) as logger,
            Reporter(logger, every=1, stop=stop, derive=derive, gather=gather) as reporter,
        ):
            for losses in (4, 0, 9), (0, 4, 9):  # rank 0 improves, but the whole does not
                count = [1, 3, 0][gather.rank]
                reporter.update({"loss": losses[gather.rank]}, count)
                reporter.validate({"loss": losses[gather.rank]}, count)
        return reporter.should_stop

    assert on_ranks(work, gathers(60, 60, 60)) == [True] * 3
    assert curve(tmp_path, "loss", "train") == [(1, 1), (2, 3)]
    assert curve(tmp_path, "ppl", "valid") == [(1, math.exp(1)), (2, math.exp(3))]
    assert not list(tmp_path.glob("rank-*/**/*tfevents*"))
    assert (len(console()), console("WARNING")) == (4, [])


@pytest.mark.parametrize("skipper", [0, 1])
def test_a_skipped_report_is_never_paired_with_another_step(tmp_path, console, skipper):
    def work(gather):
        with aiotb.SyncLogger(tmp_path, rank=gather.rank) as logger:
            reporter = Reporter(logger, every=1, gather=gather)
            for step in range(1, 6):
                if gather.rank != skipper or step not in (2, 3):
                    reporter.update({"x": 10 * step + 2 * gather.rank}, step=step)

    on_ranks(work, gathers(60, 60))
    local = [(2, 20), (3, 30)] * skipper
    assert curve(tmp_path, "x", "train") == [(1, 11), *local, (4, 41), (5, 51)]
    assert "could not gather step 2" in "".join(console("WARNING"))
    assert len(console("WARNING")) == 1


def test_a_rank_does_not_make_up_alone_for_a_report_that_it_skipped(tmp_path):
    def work(gather):
        with aiotb.SyncLogger(tmp_path, rank=gather.rank) as logger:
            reporter = Reporter(logger, every=2, gather=gather)
            for step in [1, 3, 4] if gather.rank else [1, 2, 3, 4]:
                reporter.update({"x": gather.rank}, step=step)

    on_ranks(work, gathers(60, 60))
    assert curve(tmp_path, "x", "train") == [(2, 0), (4, 0.6)]


def test_a_validation_that_was_not_gathered_is_no_improvement():
    replies = iter([lambda own: [own]] * 2)
    with (
        Gather(lambda own: next(replies)(own), rank=0, timeout=60) as gather,
        aiotb.SyncLogger(MemoryRun()) as logger,
    ):
        stop, verdicts = EarlyStopping("loss", patience=1), []
        reporter = Reporter(logger, stop=stop, gather=gather)
        for _ in range(2):
            reporter.update({})
            reporter.validate({"loss": 1})
            verdicts.append(stop.improved)
    assert verdicts == [True, False]


def test_a_rank_that_comes_too_late_does_not_act_on_what_the_others_never_saw(tmp_path):
    gave_up = threading.Event()

    def work(gather):
        with aiotb.SyncLogger(tmp_path, rank=gather.rank) as logger:
            stop = EarlyStopping("loss", patience=1)
            if gather.rank:
                gave_up.wait()
            Reporter(logger, stop=stop, gather=gather).validate({"loss": gather.rank})
            gave_up.set()
        return stop.best

    assert on_ranks(work, gathers(0.01, 60)) == [None, None]
    assert curve(tmp_path, "loss", "valid") == [(0, 0)]


@pytest.mark.parametrize("fate", ["silent", "closed", "failed"])
def test_training_goes_on_without_a_rank(console, fate):
    def failing(own):
        raise RuntimeError("connection reset")

    # Waiting out each of these reports would take longer than a test may.
    run, steps, others = MemoryRun(), range(1, 4000), []
    if fate == "failed":
        gather = Gather(failing, rank=0, timeout=60)
    else:
        gather, *others = gathers(0.1 if fate == "silent" else 60, 0.01)
    if fate == "closed":
        others[0].close()
    with gather, aiotb.SyncLogger(run) as logger:
        reporter = Reporter(logger, every=1, gather=gather)
        for step in steps:
            reporter.update({"x": step})
        for other in others:
            other.close()
    assert curve(run, "x", "train") == [(step, step) for step in steps]
    causes = {"silent": "came too late", "closed": "rank 1 has left", "failed": "connection reset"}
    assert [causes[fate] in line for line in console("WARNING")] == [True]


@pytest.mark.anyio
@pytest.mark.parametrize("anyio_backend", ["asyncio", "trio"], indirect=True)
async def test_waiting_for_a_rank_leaves_the_loop_free(tmp_path):
    async def work(gather):
        async with (
            aiotb.Logger(tmp_path, rank=gather.rank) as logger,
            Reporter(logger, every=2, gather=gather) as reporter,
        ):
            for step in 1, 2, 3:
                await reporter.update({"x": step + 2 * gather.rank})
                await reporter.validate({"x": gather.rank})

    both = gathers(60, 60)
    async with anyio.create_task_group() as ranks:  # on one loop, so blocking would starve a rank
        for gather in both:
            ranks.start_soon(work, gather)
    on_ranks(Gather.close, both)
    assert curve(tmp_path, "x", "train") == [(2, 2.5), (3, 4)]
    assert curve(tmp_path, "x", "valid") == [(1, 0.5), (2, 0.5), (3, 0.5)]


def test_triggers_that_ranks_may_disagree_on_are_refused():
    with Gather(lambda own: [own], rank=0) as gather, aiotb.SyncLogger(MemoryRun()) as logger:
        with pytest.raises(ValueError, match="not read a clock or a value"):
            Reporter(logger, every=every_steps(2) | every_seconds(1), gather=gather)
        reporter = Reporter(logger, every=1, gather=gather)
        with pytest.raises(ValueError, match="not read a clock or a value"):
            reporter.set_trigger("loss", min_loss(1))
        gather.close()
        with pytest.raises(aiotb.ClosedError, match="gather is closed"):
            reporter.update({"loss": 1})


def test_worked_example_o2(tmp_path, console):
    def work(gather):
        sums = [(200, 100, 40, 120, {"bleu": 1}), (300, 300, 260, 80, {"bleu": 5})][gather.rank]
        now = [0]
        with ReportManager(aiotb.SyncLogger, tmp_path, start_time=0, gather=gather) as manager:
            stats = Statistics(*sums, clock=lambda: now[0])
            now[0] = 2 + 5 * gather.rank
            return manager.report_training(50, 1000, 0.001, None, stats).words

    assert on_ranks(work, gathers(60, 60)) == [0, 0]
    (run,) = tmp_path.iterdir()
    expected = {"xent": 1.25, "ppl": 3.490343, "accuracy": 75, "tgtper": 200, "bleu": 4}
    for name, value in expected.items():
        assert curve(run, name, "progress") == [(50, pytest.approx(value))]
    assert ["100/200 tok/s" in line for line in console()] == [True]
