"""Processes that end with no chance to close their loggers."""

import signal
import time

import pytest

import aiotb
from aiotb.pipeline.shared.lockless import Alarm
from aiotb.pipeline.writer import schedule
from tests.support.board import eventually
from tests.support.processes import run_python
from tests.support.runs import curve, line

QUIET_FORK = {"PYTHONWARNINGS": "ignore:This process"}


class SleepWatcher:
    """Lets a test move the writer's clock, and see how long each of its sleeps is meant to be."""

    def __init__(self, monkeypatch):
        self.sleeps, self.skipped = [], 0
        monkeypatch.setattr(schedule, "monotonic", lambda: time.monotonic() + self.skipped)
        wait = Alarm.wait

        def watched_wait(alarm, left):
            self.sleeps.append(None if left > 10 else left)  # None: idle until the next heartbeat
            return wait(alarm, left)

        monkeypatch.setattr(Alarm, "wait", watched_wait)

    def longest_sleep_of_a_point(self, logger, step, quiet_for):
        eventually(lambda: self.sleeps[-1:] == [None])
        self.skipped += quiet_for
        self.sleeps.clear()
        (getattr(logger, "add_scalar", None) or logger.scalar)("x", step + 0.5, step)
        eventually(lambda: self.sleeps[-1:] == [None])
        return max(filter(None, self.sleeps), default=0)


@pytest.mark.parametrize("front", [aiotb.SyncLogger, aiotb.SummaryWriter])
def test_a_point_after_a_quiet_spell_does_not_wait_for_the_interval(tmp_path, monkeypatch, front):
    watcher = SleepWatcher(monkeypatch)
    with front(tmp_path) as logger:
        for step in range(5):
            assert watcher.longest_sleep_of_a_point(logger, step, quiet_for=60) <= 0.01
            assert curve(tmp_path, "x") == line(0, step + 1)


def test_a_chosen_interval_holds_after_a_quiet_spell_too(tmp_path, monkeypatch):
    watcher = SleepWatcher(monkeypatch)
    with aiotb.SyncLogger(tmp_path, flush_interval=0.25) as logger:
        assert watcher.longest_sleep_of_a_point(logger, 0, quiet_for=60) > 0.01


def test_a_steady_stream_is_still_batched(tmp_path, monkeypatch):
    watcher = SleepWatcher(monkeypatch)
    with aiotb.SyncLogger(tmp_path) as logger:
        watcher.longest_sleep_of_a_point(logger, 0, quiet_for=60)
        monkeypatch.setattr(schedule, "monotonic", lambda: 0)  # no further spell can pass
        sleeps = [watcher.longest_sleep_of_a_point(logger, step, 0) for step in range(1, 5)]
    assert sleeps[-1] > 0.2


POOL = """
    import asyncio, multiprocessing

    def adopt(given):
        global logger
        logger = given

    async def log_on_a_loop(step):
        await logger.scalar("x", step + 0.5, step)

    def work(step):
        {call}

    if __name__ == "__main__":
        logger = aiotb.{front}({arguments})
        with multiprocessing.get_context("{method}").Pool(2, adopt, [logger]) as pool:
            pool.map(work, range(60))
"""


@pytest.mark.parametrize(
    ("method", "front", "call"),
    [
        ("fork", "SyncLogger", "logger.scalar('x', step + 0.5, step)"),
        ("spawn", "SyncLogger", "logger.scalars({'x': step + 0.5}, step)"),
        ("forkserver", "SyncLogger", "logger.series('x', [step + 0.5], [step])"),
        ("fork", "Logger", "logger.scalar_nowait('x', step + 0.5, step)"),
        ("fork", "Logger", "asyncio.run(log_on_a_loop(step))"),
        ("fork", "Logger", "import trio; trio.run(log_on_a_loop, step)"),
        ("fork", "SummaryWriter", "logger.add_scalar('x', step + 0.5, step)"),
    ],
)
def test_the_workers_of_a_pool_lose_nothing(tmp_path, method, front, call):
    source = POOL.format(method=method, front=front, call=call, arguments="'run'")
    done = run_python(tmp_path, source, env=QUIET_FORK)
    assert sorted(curve(tmp_path / "run", "x", raw=True)) == line(0, 60)
    assert "lose" not in done.stderr


TERMINATED = """
    import multiprocessing

    def work(has_logged):
        logger = aiotb.SyncLogger({arguments})
        for step in range(20):
            logger.scalar("x", step + 0.5, step)
        print(logger.stats().written, flush=True)
        has_logged.send(True)
        {then}

    context = multiprocessing.get_context("fork")
    ours, theirs = context.Pipe()
    worker = context.Process(target=work, args=[theirs], daemon=True)
    worker.start()
    ours.recv()
    worker.terminate()
    worker.join()
    print(worker.exitcode)
"""


def test_a_worker_that_is_stuck_in_c_can_be_terminated_and_has_lost_nothing(tmp_path):
    source = TERMINATED.format(arguments="'run'", then="sum(range(10**15))")
    assert run_python(tmp_path, source).stdout.split() == ["20", str(-signal.SIGTERM)]
    assert curve(tmp_path / "run", "x") == line(0, 20)


def test_a_worker_on_a_disk_writes_through_whatever_its_interval(tmp_path):
    source = TERMINATED.format(arguments="'run', flush_interval=3600", then="sum(range(10**15))")
    assert run_python(tmp_path, source).stdout.split() == ["20", str(-signal.SIGTERM)]
    assert curve(tmp_path / "run", "x") == line(0, 20)


def test_a_with_block_in_a_worker_keeps_batching(tmp_path):
    source = """
        import multiprocessing

        def train(name):
            with aiotb.SyncLogger(name, flush_interval=3600) as logger:
                logger.scalar("x", 0.5, 0)
                return logger.stats().written

        with multiprocessing.get_context("fork").Pool(1) as pool:
            print(pool.map(train, ["run"]))
    """
    assert run_python(tmp_path, source).stdout == "[0]\n"
    assert curve(tmp_path / "run", "x") == line(0, 1)
