"""The blocking front, among threads and finalizers."""

import gc
import logging
import os
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import aiotb
from aiotb.format.draft import Draft
from aiotb.format.schema import Event
from aiotb.pipeline.shared.lockless import Alarm
from aiotb.writing.recording import Recording
from tests.support.board import eventually
from tests.support.processes import own_threads
from tests.support.runs import curve, line, log, shown


@pytest.fixture
def _restless_interpreter():
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    yield
    sys.setswitchinterval(interval)


@pytest.mark.usefixtures("_restless_interpreter")
def test_many_threads_share_a_small_channel(tmp_path):
    with aiotb.SyncLogger(tmp_path, capacity=32) as logger, ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda n: log(logger, f"thread{n}", line(0, 500)), range(8)))
    assert list(shown(tmp_path).values()) == [line(0, 500)] * 8


@pytest.mark.usefixtures("_restless_interpreter")
def test_in_a_race_with_closing_exactly_the_calls_that_returned_are_written(tmp_path):
    def log_until_closed(logger, name, running):
        step = 0
        try:
            while True:
                logger.scalar(name, step + 0.5, step)
                step += 1
                if step == 20:
                    running.wait()
        except aiotb.ClosedError:
            return step

    with ThreadPoolExecutor(3) as pool:
        for race in range(30):
            logger, running = aiotb.SyncLogger(tmp_path / str(race)), threading.Barrier(4)
            returned = {
                name: pool.submit(log_until_closed, logger, name, running) for name in "abc"
            }
            running.wait()
            logger.close()
            for name, calls in returned.items():
                assert curve(logger.path, name) == line(0, calls.result())
            assert logger.stats().accepted == logger.stats().written


@pytest.mark.usefixtures("_restless_interpreter")
def test_no_point_is_left_behind_when_the_writer_falls_asleep(tmp_path):
    with aiotb.SyncLogger(tmp_path, flush_interval=0) as logger:
        for step in range(500):
            logger.scalar("x", 0, step)
            while logger.stats().written <= step:
                pass
    assert logger.stats().written == 500


def test_an_idle_writer_sleeps_until_its_heartbeat(tmp_path, monkeypatch):
    wait, timeouts = Alarm.wait, []
    with aiotb.SyncLogger(tmp_path, flush_interval=0.01) as logger:
        alarm = logger._session.writer.link.alarm
        monkeypatch.setattr(alarm, "wait", lambda left: timeouts.append(left) or wait(alarm, left))
        logger.scalar("x", 0, 0)
        eventually(lambda: logger.stats().written == 1 and timeouts[-1:] > [10])


def test_dropping_is_counted_row_by_row(tmp_path, disk, caplog):
    with aiotb.SyncLogger(tmp_path, capacity=5, on_full="drop") as logger:
        disk.stall(logger)
        log(logger, "x", line(0, 4))
        logger.scalars({"y": 1, "z": 1}, 0)
        log(logger, "x", line(4, 7))
        logger.scalar_nowait("x", 0, 7)
        disk.resume()
    assert logger.stats() == aiotb.Stats(accepted=6, written=6, dropped=5)
    assert curve(tmp_path, "x") == line(0, 5)
    assert "5 points" in caplog.text


def test_large_records_fill_the_channel_by_their_bytes(tmp_path, disk):
    with aiotb.SyncLogger(tmp_path, on_full="drop") as logger:
        disk.stall(logger)
        for step in range(10):
            logger.histogram("weights", np.zeros(1_300_000), step)
        disk.resume()
    assert (logger.stats().accepted, logger.stats().dropped) == (4, 7)


def test_a_batch_is_one_write_for_each_file(tmp_path, disk):
    with aiotb.SyncLogger(tmp_path, flush_interval=3600) as logger:
        for name in "ab":
            log(logger, name, line(0, 10_000))
    assert len(disk.writes) == 2 + 2  # and the journal's beginning and ending


def test_a_finalizer_may_log_flush_and_close_on_the_writers_own_thread(tmp_path, monkeypatch):
    route, done = Recording.add, threading.Event()

    def route_with_finalizer(self, batch):
        if len(batch.slots) and not done.is_set():
            log(logger, "finalizer", line(0, 10))
            logger.flush()
            logger.close()
            done.set()
        route(self, batch)

    monkeypatch.setattr(Recording, "add", route_with_finalizer)
    logger = aiotb.SyncLogger(tmp_path, capacity=2)
    logger.scalar("x", 0, 0)
    assert done.wait(60)
    logger.close()
    assert curve(tmp_path, "finalizer") == line(0, 10)


def test_a_record_that_cannot_be_encoded_is_reported_and_costs_no_other(tmp_path):
    def broken(tag):
        raise RuntimeError("no such codec")

    logger = aiotb.SyncLogger(tmp_path)
    logger._record("bad", "text", lambda: Draft(1, broken), 0, None, None)
    logger._record("good", "text", lambda: Draft(1, lambda tag: Event()), 0, None, None)
    with pytest.raises(aiotb.WriteError, match="no such codec; unwritten points: 1"):
        logger.flush()
    logger.scalar("x", 0.5, 0)
    logger.flush()
    with pytest.raises(aiotb.WriteError):
        logger.close()
    assert logger.stats() == aiotb.Stats(accepted=3, written=2, dropped=1)


def resources():
    gc.collect()
    return own_threads(), len(os.listdir("/dev/fd"))


@pytest.mark.parametrize("front", [aiotb.SyncLogger, aiotb.SummaryWriter])
@pytest.mark.parametrize("closed", [True, False])
@pytest.mark.slow
def test_nothing_outlives_a_logger_that_is_closed_or_collected(tmp_path, front, closed):
    before = resources()
    for step in range(5):
        logger = front(tmp_path)
        (getattr(logger, "scalar", None) or logger.add_scalar)("x", step + 0.5, step)
        if closed:
            logger.close()
        del logger
        eventually(lambda: all(now <= then for now, then in zip(resources(), before, strict=True)))
    assert curve(tmp_path, "x") == line(0, 5)


def test_summary_writer_reopens_after_close_and_keeps_call_order(tmp_path):
    writer = aiotb.SummaryWriter(tmp_path)
    for tag, step in [("b", 5), ("a", 3), ("b", 1)]:
        writer.add_scalar(tag, step, step)
    writer.close()
    writer.add_scalar("b", 2, 2)
    writer.add_scalars("m/n", {"one": 1, "../out": 2}, 4)
    writer.close()
    assert shown(tmp_path) == {
        (".", "b"): [(5, 5), (1, 1), (2, 2)],
        (".", "a"): [(3, 3)],
        ("m_n_one", "m/n"): [(4, 1)],
        ("m_n_../out", "m/n"): [(4, 2)],
    }
    assert curve(tmp_path, "b") == [(1, 1), (2, 2), (5, 5)]


def test_a_handler_that_forwards_messages_to_the_logger_costs_no_point(tmp_path):
    class Forwarding(logging.Handler):
        def emit(self, record):
            logger.text("console", record.getMessage(), 0)

    logging.getLogger("aiotb").addHandler(handler := Forwarding())
    try:
        with aiotb.SyncLogger(tmp_path, flush_interval=3600) as logger:
            logger.series("x", [1, np.nan], [0, 1])
    finally:
        logging.getLogger("aiotb").removeHandler(handler)
    assert len(curve(tmp_path, "x")) == 2


def test_a_definition_takes_no_room(tmp_path):
    with aiotb.SyncLogger(tmp_path, capacity=100, on_full="drop", flush_interval=3600) as logger:
        logger.define("x", higher_is_better=np.array(True))
        logger.series("x", range(100), range(100))
    assert len(curve(tmp_path, "x")) == 100


@pytest.mark.usefixtures("_restless_interpreter")
def test_the_counters_are_exact_while_many_threads_log_define_and_drop(tmp_path):
    def work(name):
        for step in range(300):
            logger.define(name, unit=f"unit {step}")
            logger.scalars({name: 0.5, f"{name}-too": 0.5}, step)

    with (
        aiotb.SyncLogger(tmp_path, capacity=8, on_full="drop") as logger,
        ThreadPoolExecutor(8) as pool,
    ):
        list(pool.map(work, "abcdefgh"))
    stats, run = logger.stats(), aiotb.read(tmp_path)
    assert stats.accepted + stats.dropped == 8 * 300 * 2
    assert stats.accepted == stats.written == sum(len(run.scalars(*key)) for key in run.keys())


def test_a_flush_at_every_step_keeps_the_order_of_ordinary_and_extreme_points(tmp_path):
    logged = [(0, 0.5), (1, 1e300), (2, 2.5), (2**40, 3.5), (2**40 + 1, 4.5)]
    with aiotb.SummaryWriter(tmp_path) as writer:
        for step, value in logged:
            writer.add_scalar("before", 0.5, step)
            writer.add_scalar("x", value, step)
            writer.flush()
    assert curve(tmp_path, "x", raw=True) == logged
    assert len(curve(tmp_path, "before")) == 5
