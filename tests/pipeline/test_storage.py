"""Disks that fill up, vanish, crawl or hang."""

import errno
import os
import shutil
import threading
import time
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import aiotb
from aiotb.storage import local
from tests.support.board import eventually
from tests.support.processes import own_threads, run_python
from tests.support.runs import curve, event_files, line, log, shown


@pytest.mark.parametrize("room", [0, 1, 30, 150, 1000])
def test_a_full_disk_is_reported_and_costs_nothing_once_it_clears(tmp_path, disk, caplog, room):
    with aiotb.SyncLogger(tmp_path, flush_interval=3600) as logger:
        disk.room = room
        log(logger, "x", line(0, 50))
        for _ in range(2):
            with pytest.raises(aiotb.WriteError, match="No space left") as raised:
                logger.flush()
        assert raised.value.__cause__.errno == raised.value.errno == errno.ENOSPC
        run = aiotb.read(tmp_path)
        stored = len(run.scalars("x")) if run.keys() else 0
        assert raised.value.unwritten == 50 - stored == 50 - logger.stats().written
        log(logger, "x", line(50, 60))
        disk.room = None
        eventually(lambda: logger.stats().written, 60)  # unasked
    assert shown(tmp_path) == {("x", "x"): line(0, 60)}
    assert len(event_files(tmp_path)) == len(caplog.messages) == 1
    assert logger.stats().write_errors >= 3


def test_one_failed_write_is_retried_and_shows_only_in_the_counters(tmp_path, monkeypatch):
    append, failures = local._LocalFile.append, [OSError(errno.EIO, "I/O error")]

    def fail_once(file, data):
        if failures:
            raise failures.pop()
        return append(file, data)

    with aiotb.SyncLogger(tmp_path) as logger:
        monkeypatch.setattr(local._LocalFile, "append", fail_once)
        logger.scalar("x", 0.5, 0)
        logger.flush()
    assert logger.stats() == aiotb.Stats(accepted=1, written=1, write_errors=1)


def log_until_refused(logger, name):
    step = 0
    with pytest.raises(aiotb.WriteError) as raised:  # noqa: PT012
        while True:
            logger.scalar(name, 0, step)
            step += 1
    return step, raised.value.__cause__


@pytest.mark.parametrize("fault", [OSError(errno.EDQUOT, "quota"), ZeroDivisionError("a bug")])
def test_a_failure_wakes_every_waiter_and_closing_counts_the_loss(tmp_path, disk, fault):
    logger = aiotb.SyncLogger(tmp_path, capacity=10)
    disk.stall(logger)
    with ThreadPoolExecutor(4) as pool:
        producers = [pool.submit(log_until_refused, logger, name) for name in "abcd"]
        eventually(lambda: len(logger._session.writer.channel._queue), 4)
        disk.bug = fault
        disk.resume()
    accepted, causes = zip(*(producer.result() for producer in producers), strict=True)
    assert causes == (fault,) * 4
    assert sum(accepted) <= 40
    for call in (logger.flush, logger.checkpoint, logger.close):
        with pytest.raises(aiotb.WriteError) as raised:
            call()
        assert raised.value.unwritten == 1 + sum(accepted)
    logger.close()
    assert logger.stats().dropped == 1 + sum(accepted)


def test_with_warn_training_goes_on_and_the_loss_is_counted(tmp_path, disk, caplog):
    with aiotb.SyncLogger(tmp_path, capacity=10, on_error="warn") as logger:
        disk.room = 0
        log(logger, "x", line(0, 1000))
        logger.flush()
        with pytest.raises(aiotb.WriteError):
            logger.checkpoint()
    assert (logger.stats().written, logger.stats().dropped) == (0, 1000)
    assert "unwritten points" in caplog.text


def test_a_long_series_fills_the_whole_channel_before_a_failure_refuses_it(tmp_path, disk):
    with aiotb.SyncLogger(tmp_path, capacity=30) as logger:
        disk.room = 0
        logger.series("backlog", np.zeros(30), range(30))  # more than this is not taken
        with pytest.raises(aiotb.WriteError):
            logger.flush()
        with pytest.raises(aiotb.WriteError, match="unwritten points: 60"):
            logger.series("x", np.arange(100) + 0.5, range(100))
        disk.room = None
        eventually(lambda: logger.stats().written, 60)
    assert curve(tmp_path, "x") == line(0, 30)


def test_with_warn_a_directory_that_appears_later_gets_everything(tmp_path):
    (obstacle := tmp_path / "run").touch()
    with aiotb.SyncLogger(obstacle, on_error="warn") as logger:
        log(logger, "x", line(0, 5))
        obstacle.unlink()
    assert curve(obstacle, "x") == line(0, 5)


@pytest.mark.parametrize("front", [aiotb.SyncLogger, aiotb.SummaryWriter])
def test_a_directory_that_cannot_be_written_fails_on_entry(front):
    with pytest.raises(aiotb.WriteError, match="/proc/self"), front("/proc/self"):
        pytest.fail("entered")


def test_one_key_that_cannot_be_written_does_not_take_the_others_with_it(tmp_path):
    (tmp_path / "blocked").symlink_to("blocked")  # a loop, which no path leads through
    logger = aiotb.SyncLogger(tmp_path)
    logger.scalars({"blocked": 1, "fine": 0.5}, 0)
    with pytest.raises(aiotb.WriteError, match="blocked"):
        logger.flush()
    logger.scalar("fine", 1.5, 1)
    with pytest.raises(aiotb.WriteError, match="unwritten points: 1"):
        logger.close()
    assert curve(tmp_path, "fine") == line(0, 2)


@pytest.mark.parametrize("held", [0, 256])
@pytest.mark.parametrize("deleted", [".", "x"])
def test_a_deleted_directory_is_made_again(tmp_path, monkeypatch, caplog, held, deleted):
    monkeypatch.setattr(local, "_MOST_HELD", held)
    with aiotb.SyncLogger(run := tmp_path / "run") as logger:
        logger.define("x", unit="m")
        logger.epoch(3)
        logger.scalar("x", 0.5, 0, split="train")
        logger.flush()
        shutil.rmtree(run / deleted)
        logger.scalar("x", 1.5, 1, split="train")
    series = aiotb.read(run).scalars("x", "train")
    assert (series.steps.tolist(), series.epochs.tolist(), series.definition.unit) == (
        [1],
        [3],
        "m",
    )
    assert ["deleted" in message for message in caplog.messages] == [True]


def test_a_durable_flush_syncs_files_and_directories(tmp_path, monkeypatch):
    synced, fsync = set(), os.fsync
    monkeypatch.setattr(os, "fsync", lambda fd: (synced.add(os.fstat(fd).st_ino), fsync(fd)))
    with aiotb.SyncLogger(tmp_path / "run") as logger:
        logger.scalar("loss", 0, 0, split="train")
        logger.flush()
        assert not synced
        logger.flush(durable=True)
    paths = [tmp_path, *tmp_path.rglob("*")]
    assert len(paths) == 7
    assert synced >= {Path(path).stat().st_ino for path in paths}


def test_slow_writes_overlap(tmp_path, monkeypatch):
    append, under_way, eight_at_once = local._LocalFile.append, [], threading.Event()

    def slowly(file, data):
        if threading.current_thread().name == "aiotb-writer":
            time.sleep(0.05)
        else:
            under_way.append(file)
            if len(under_way) >= 8:
                eight_at_once.set()
            assert eight_at_once.wait(60)
        return append(file, data)

    monkeypatch.setattr(local._LocalFile, "append", slowly)
    threads = own_threads()
    with aiotb.SyncLogger(tmp_path) as logger:
        logger.scalars({f"key{n}": n for n in range(40)}, 0)
    assert eight_at_once.is_set()
    assert len(shown(tmp_path)) == 40
    assert own_threads() <= threads


def test_loggers_share_one_allowance_of_workers_and_go_on_without_any(tmp_path, monkeypatch):
    append, stuck, is_free = local._LocalFile.append, [], threading.Event()

    def slowly(file, data):
        if threading.current_thread().name == "aiotb-worker":
            stuck.append(file)
            assert is_free.wait(60)
        elif "key" in file.path:
            time.sleep(0.03)
        return append(file, data)

    monkeypatch.setattr(local._LocalFile, "append", slowly)
    *greedy, last = (aiotb.SyncLogger(tmp_path / name) for name in "abc")
    try:
        for logger in greedy:
            logger.scalars({f"key{n}": n for n in range(60)}, 0)
        eventually(lambda: len(stuck), 32)
        last.scalars({f"key{n}": n for n in range(6)}, 0)
        last.close()
        assert (len(stuck), len(shown(tmp_path / "c"))) == (32, 6)
    finally:
        is_free.set()
    for logger in greedy:
        logger.close()
        assert logger.stats().written == 60


def test_a_write_that_never_returns_is_reported_to_those_who_wait(tmp_path, disk):
    logger = aiotb.SyncLogger(tmp_path, capacity=1, close_timeout=0.1)
    disk.stall(logger)
    logger.scalar("x", 0, 0)
    for call in (lambda: logger.scalar("x", 0, 1), logger.flush, logger.close):
        with pytest.raises(aiotb.WriteError, match="unwritten points: 2") as raised:
            call()
        assert isinstance(raised.value.__cause__, TimeoutError)


def test_a_write_that_never_returns_does_not_hold_the_process(tmp_path):
    done = run_python(
        tmp_path,
        """
        import threading
        logger = aiotb.SyncLogger("run", close_timeout=0.2)
        os.write = lambda *_: threading.Event().wait()
        logger.scalar("x", 0, 0)
        """,
    )
    assert "close_timeout=0.2 s; unwritten points: 1" in done.stderr


def test_a_real_size_limit_tears_no_record(tmp_path):
    run_python(
        tmp_path,
        """
        import resource
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        with aiotb.SyncLogger("run") as logger:
            before = resource.getrlimit(resource.RLIMIT_FSIZE)
            resource.setrlimit(resource.RLIMIT_FSIZE, (1001, before[1]))
            logger.series("x", [step + 0.5 for step in range(100)], range(100))
            try:
                logger.flush()
            except aiotb.WriteError:
                resource.setrlimit(resource.RLIMIT_FSIZE, before)
            else:
                sys.exit("the limit had no effect")
        """,
    )
    assert shown(tmp_path / "run") == {("x", "x"): line(0, 100)}


@pytest.mark.parametrize("held", [0, 256])
def test_an_error_at_closing_a_file_duplicates_nothing(tmp_path, monkeypatch, held):
    close = os.close

    def close_and_fail(descriptor):
        is_ours = "tfevents" in os.readlink(f"/proc/self/fd/{descriptor}")
        close(descriptor)
        if is_ours:
            raise OSError(errno.EDQUOT, "quota")

    monkeypatch.setattr(local, "_MOST_HELD", held)
    monkeypatch.setattr(os, "close", close_and_fail)
    with aiotb.SyncLogger(tmp_path) as logger:
        for step, value in line(0, 3):
            logger.scalar("x", value, step)
            logger.flush()
    assert shown(tmp_path) == {("x", "x"): line(0, 3)}


def test_points_that_wait_for_one_file_do_not_hold_their_whole_batches(tmp_path):
    (obstacle := tmp_path / "blocked").symlink_to("blocked")
    with aiotb.SyncLogger(tmp_path, on_error="warn") as logger:
        logger.series("fine", [0], [-1])
        logger.flush()
        tracemalloc.start()
        for start in range(0, 500_000, 50_000):
            logger.scalar("blocked", 0, start)
            logger.series("fine", np.zeros(50_000), np.arange(start, start + 50_000))
            logger.flush()
        held = tracemalloc.get_traced_memory()[0]
        tracemalloc.stop()
        obstacle.unlink()
        logger.flush()
    assert held < 8 << 20
    assert len(curve(tmp_path, "blocked")) == 10


def test_a_directory_that_cannot_be_synced_does_not_fail_a_durable_flush(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with aiotb.SyncLogger("/proc/self/cwd/run") as logger:
        logger.scalar("x", 0.5, 0)
        logger.flush(durable=True)
    assert logger.stats().write_errors == 0


def test_a_loss_behind_an_exit_that_nobody_reads_is_logged(tmp_path, disk, caplog):
    with pytest.raises(SystemExit), aiotb.SyncLogger(tmp_path, close_timeout=0) as logger:  # noqa: PT012
        disk.stall(logger)
        raise SystemExit
    assert "unwritten points: 1" in caplog.text
