"""How a run ended, tried on real processes where the ending is a process's."""

import asyncio
import contextlib
import os
import pickle
import shutil
import signal
import subprocess
import sys
import time

import anyio
import pytest

import aiotb
from aiotb.attempts import journals, processes
from aiotb.attempts import status as attempts
from aiotb.storage import local
from tests.support.board import eventually
from tests.support.buckets import Bucket
from tests.support.processes import run_python, script
from tests.support.runs import event_files

FRONTS = [aiotb.SyncLogger, aiotb.SummaryWriter]


def status(run):
    return aiotb.read(run).status


def end(logger, error=None):
    with contextlib.suppress(BaseException), logger:
        if error is not None:
            raise error


@pytest.mark.parametrize("front", FRONTS)
@pytest.mark.parametrize(
    ("error", "expected"),
    [
        (None, "finished"),
        (SystemExit(0), "finished"),
        (SystemExit(3), "failed"),
        (SystemExit(143), "interrupted"),
        (ValueError("loss is NaN"), "failed"),
        (KeyboardInterrupt(), "interrupted"),
        (BaseExceptionGroup("", [KeyboardInterrupt(), asyncio.CancelledError()]), "interrupted"),
        (BaseExceptionGroup("", [KeyboardInterrupt(), ExceptionGroup("", [OSError()])]), "failed"),
    ],
)
def test_the_exception_of_a_with_block_decides(tmp_path, front, error, expected):
    logger = front(tmp_path)
    assert status(tmp_path) == "running"
    end(logger, error)
    run = aiotb.read(tmp_path)
    assert (run.status, run.error is None) == (expected, expected == "finished")


@pytest.mark.anyio
async def test_a_cancellation_interrupts(tmp_path):
    with anyio.CancelScope() as scope:
        async with aiotb.Logger(tmp_path):
            scope.cancel()
            await anyio.sleep_forever()
    assert status(tmp_path) == "interrupted"


def test_closing_in_a_finally_clause_sees_the_exception_but_not_an_older_one(tmp_path):
    first = aiotb.SyncLogger(tmp_path)
    try:
        raise MemoryError("batch of 64")
    except MemoryError:
        first.close()
        aiotb.SyncLogger(tmp_path, hparams={"batch": 32}).close()
    failed, finished = aiotb.read(tmp_path).attempts
    assert "MemoryError: batch of 64" in failed.error
    assert 'raise MemoryError("batch of 64")' in failed.error
    assert (finished.status, finished.error, finished.hparams) == ("finished", None, {"batch": 32})
    assert failed.started <= failed.ended <= finished.started
    assert (failed.host, failed.rank, failed.command) == (os.uname().nodename, 0, None)


@pytest.mark.parametrize("front", FRONTS)
def test_a_huge_error_keeps_both_its_ends(tmp_path, front):
    end(front(tmp_path), ValueError("start \ud800" + "é" * 10**6 + " end"))
    error = aiotb.read(tmp_path).error
    assert "ValueError: start" in error
    assert error.endswith("é end\n")
    assert len(error) < 20_000


OUT_OF_MEMORY = """
    import resource
    held = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
    resource.setrlimit(resource.RLIMIT_AS, (held + 2**28,) * 2)
    batches = []
    while True:
        batches.append(bytearray(2**25))
"""


@pytest.mark.parametrize(
    ("ending", "exit_status", "expected", "error"),
    [
        ("    pass", 0, "finished", None),
        ("    1 / 0", 1, "failed", "ZeroDivisionError"),
        ("    os.kill(os.getpid(), signal.SIGTERM)", -signal.SIGTERM, "killed", "SIGTERM"),
        ("    os.kill(os.getpid(), signal.SIGKILL)", -signal.SIGKILL, "killed", None),
        pytest.param(
            *(OUT_OF_MEMORY, 1, "failed", "MemoryError"),
            marks=pytest.mark.skipif(sys.platform != "linux", reason="reads /proc"),
        ),
    ],
    ids=["plain", "exception", "sigterm", "sigkill", "memory"],
)
def test_loggers_that_nobody_closes(tmp_path, ending, exit_status, expected, error):
    opening = """
    logger = aiotb.SyncLogger("logger")
    writer = aiotb.SummaryWriter("writer")
    writer.add_scalar("loss", 1, 0)
    writer.flush()
"""
    run_python(tmp_path, opening + ending, status=exit_status)
    for name in ("logger", "writer"):
        run = aiotb.read(tmp_path / name)
        assert run.status == expected
        assert error in run.error if error else run.error is None
    assert len(os.listdir(tmp_path / "writer")) == 1


def test_a_handler_of_the_programs_own_interrupts_too(tmp_path):
    earlier = signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    try:
        with pytest.raises(SystemExit), aiotb.SyncLogger(tmp_path):
            signal.raise_signal(signal.SIGTERM)
    finally:
        signal.signal(signal.SIGTERM, earlier)
    assert status(tmp_path) == "interrupted"


def test_a_hung_process_runs_until_it_is_killed_and_then_the_run_reopens(tmp_path):
    job = script(tmp_path, 'log = aiotb.SyncLogger("run")\nprint(flush=True)\nsignal.pause()')
    with subprocess.Popen([sys.executable, job], cwd=tmp_path, stdout=subprocess.PIPE) as process:
        try:
            process.stdout.readline()
            run = aiotb.read(tmp_path / "run")
            assert run.status == "running"
        finally:
            process.kill()
        eventually(lambda: run.status, "killed", 30)  # while it is still a zombie
    aiotb.SyncLogger(tmp_path / "run").close()
    found = [(each.status, each.ended is None) for each in aiotb.read(tmp_path / "run").attempts]
    assert found == [("killed", True), ("finished", False)]


@pytest.mark.parametrize("size", [0, 5])
@pytest.mark.parametrize("world_size", [1, 2])
def test_an_attempt_that_was_killed_as_it_opened_does_not_pass_for_finished(
    tmp_path, size, world_size
):
    for error in (OSError("the first job"), None):
        for rank in range(world_size):
            logger = aiotb.SyncLogger(tmp_path / "run", rank=rank, world_size=world_size)
            logger.scalar("x", 1, 0)
            end(logger, error)
    os.truncate(max((tmp_path / "run/.attempts").iterdir()), size)
    aiotb.rewrite(tmp_path / "run", tmp_path / "copy")
    for run in map(aiotb.read, (tmp_path / "run", tmp_path / "copy")):
        assert (run.status, run.error) == ("unknown", None)
        assert len(run.attempts) == 2 * world_size - 1


def test_a_process_number_that_another_process_has_taken(tmp_path):
    """The job claims this test's number, so a live process has the number of a dead one."""
    source = f"""
        from aiotb.attempts import processes
        real = processes.own_identity()
        processes.own_identity = lambda: real._replace(pid={os.getpid()})
        log = aiotb.SyncLogger("run")
        os._exit(0)
    """
    run_python(tmp_path, source)
    assert status(tmp_path / "run") == "killed"


@pytest.mark.parametrize("front", FRONTS)
@pytest.mark.parametrize("in_bucket", [False, True])
def test_from_another_machine_the_heartbeat_tells(tmp_path, monkeypatch, front, in_bucket):
    path = Bucket().url if in_bucket else tmp_path
    monkeypatch.setattr(processes, "own_identity", lambda: processes.Identity("afar", 1, "1"))
    monkeypatch.setattr(journals, "HEARTBEAT_INTERVAL", 0.02)
    with front(path):
        started = aiotb.read(path).attempts[0].started
        monkeypatch.setattr(attempts, "time", lambda: started + 600.1)
        eventually(lambda: status(path), "running", 30)  # once a heartbeat has come
        monkeypatch.setattr(attempts, "time", lambda: time.time() + 601)
        assert status(path) == "killed"
    assert [each.status for each in aiotb.read(path).attempts] == ["finished"]


def test_a_bucket_that_lets_nothing_be_replaced(monkeypatch):
    from aiotb.storage.objects import ObjectStore

    bucket, put = Bucket(), ObjectStore.put

    def put_once(store, path, data):
        if f"{bucket.name}/{path}" in bucket.objects:
            raise PermissionError(path)
        put(store, path, data)

    monkeypatch.setattr(ObjectStore, "put", put_once)
    end(aiotb.SyncLogger(bucket.url, hparams={"lr": 1}), OSError())
    [attempt] = aiotb.read(bucket.url).attempts
    assert (attempt.status, attempt.hparams) == ("failed", {"lr": 1})


def test_the_worst_rank_of_the_latest_world_decides(tmp_path):
    for rank, error in enumerate([None, KeyboardInterrupt(), OSError("rank 2"), None]):
        end(aiotb.SyncLogger(tmp_path, rank=rank, world_size=4), error)
    assert "OSError: rank 2" in aiotb.read(tmp_path).error
    with aiotb.SyncLogger(tmp_path, rank=0, world_size=4):
        assert status(tmp_path) == "running"  # though rank 2 has yet to reopen
    for rank in (1, 0):
        end(aiotb.SyncLogger(tmp_path, rank=rank, world_size=2))
    assert status(tmp_path) == "finished"


def test_copies_and_appenders_have_no_say(tmp_path):
    with aiotb.SyncLogger(tmp_path) as logger:
        copy = pickle.loads(pickle.dumps(logger))
        copy.scalar("x", 1, 0)
        end(copy, OSError())
    end(aiotb.SyncLogger(tmp_path, mode="append"), OSError())
    assert [each.status for each in aiotb.read(tmp_path).attempts] == ["finished"]


def test_a_summary_writer_that_is_used_after_closing_has_a_say_again(tmp_path):
    writer = aiotb.SummaryWriter(tmp_path)
    writer.close()
    writer.add_scalar("x", 1, 0)
    end(writer, OSError())
    assert [each.status for each in aiotb.read(tmp_path).attempts] == ["finished", "failed"]


@pytest.mark.parametrize("in_bucket", [False, True])
def test_the_attempt_of_a_summary_writer_has_the_hparams_that_it_logged(tmp_path, in_bucket):
    path = Bucket().url if in_bucket else tmp_path / "run"
    with aiotb.SummaryWriter(path) as writer:
        writer.add_hparams({"batch": 64}, {"loss": 1})
    with aiotb.SummaryWriter(path) as writer:
        writer.add_scalar("loss", 1, 0)
    with aiotb.SummaryWriter(path) as writer:
        writer.add_hparams({"batch": 32}, {}, run_name=".")
    run = aiotb.read(path)
    assert [each.hparams for each in run.attempts] == [{"batch": 64}, {}, {"batch": 32}]
    assert run.hparams == run.attempts[-1].hparams
    aiotb.rewrite(path, tmp_path / "copy")
    assert aiotb.read(tmp_path / "copy").attempts == run.attempts


def test_attempts_are_ordered_by_no_clock(tmp_path, monkeypatch):
    end(aiotb.SyncLogger(tmp_path), OSError())
    monkeypatch.setattr("aiotb.pipeline.launch.time", lambda: 1e9)
    end(aiotb.SyncLogger(tmp_path))
    assert status(tmp_path) == "finished"


def test_a_run_without_a_journal_is_unknown(tmp_path):
    with aiotb.SyncLogger(tmp_path) as logger:
        logger.scalar("x", 1, 0)
    assert [path.parent.name for path in event_files(tmp_path)] == ["x"]  # no run for TensorBoard
    shutil.rmtree(tmp_path / ".attempts")
    run = aiotb.read(tmp_path)
    assert (run.status, run.error, run.attempts) == ("unknown", None, [])


@pytest.mark.parametrize("front", FRONTS)
def test_an_ending_does_not_bring_back_a_deleted_run(tmp_path, front):
    with front(tmp_path / "run"):
        shutil.rmtree(tmp_path / "run")
    assert os.listdir(tmp_path) == []


def test_a_writer_that_breaks_has_failed(tmp_path, monkeypatch):
    logger = aiotb.SyncLogger(tmp_path)
    monkeypatch.setattr("aiotb.writing.recording.Recording.add", lambda *_: 1 / 0)
    with pytest.raises(aiotb.WriteError):
        logger.close()
    assert "division by zero" in aiotb.read(tmp_path).error


def test_the_status_reads_only_the_ends_of_a_file(tmp_path, monkeypatch):
    with aiotb.SummaryWriter(tmp_path) as writer:
        for step in range(20_000):
            writer.add_scalar("x", 1.0, step)
    read, sizes = local.LocalStore.read, []
    monkeypatch.setattr(
        local.LocalStore, "read", lambda *given: sizes.append(len(read(*given))) or read(*given)
    )
    assert status(tmp_path) == "finished"
    assert sum(sizes) < 5000


@pytest.mark.parametrize("front", FRONTS)
def test_a_rewrite_keeps_the_attempts(tmp_path, front):
    for error in (None, OSError("disk")):
        logger = front(tmp_path / "old")
        (getattr(logger, "add_scalar", None) or logger.scalar)("x", 1, int(bool(error)))
        end(logger, error)
    aiotb.rewrite(tmp_path / "old", tmp_path / "new")
    assert aiotb.read(tmp_path / "new").attempts == aiotb.read(tmp_path / "old").attempts
    assert status(tmp_path / "new") == "failed"


@pytest.mark.parametrize("front", FRONTS)
def test_the_copy_of_a_running_attempt_does_not_claim_to_know_its_end(tmp_path, front):
    with front(tmp_path / "old") as logger:
        (getattr(logger, "add_scalar", None) or logger.scalar)("x", 1, 0)
        logger.flush()
        aiotb.rewrite(tmp_path / "old", tmp_path / "new")
        assert status(tmp_path / "old") == "running"
    (attempt,) = aiotb.read(tmp_path / "new").attempts
    assert (status(tmp_path / "new"), attempt.status, attempt.ended) == ("unknown", "unknown", None)
