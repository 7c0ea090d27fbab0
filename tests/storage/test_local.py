"""Runs on file systems: moved while open, on mounts with rules of their own, on other systems."""

import errno
import fcntl
import os
import pickle
import runpy
import sys
import threading

import pytest

import aiotb
from aiotb.storage import local, mounts, naming, store_at
from aiotb.storage.threads import overlapped
from aiotb.training import MemoryRun
from tests.support.runs import curve, event_files, line, log


@pytest.mark.parametrize("name_is_taken_again", [False, True])
def test_a_run_that_is_moved_while_open_stays_whole(tmp_path, caplog, name_is_taken_again):
    before, after = tmp_path / "before", tmp_path / "after"
    with aiotb.SyncLogger(before) as logger:
        log(logger, "loss", line(0, 2))
        logger.flush()
        before.rename(after)
        if name_is_taken_again:
            before.mkdir()
        log(logger, "loss", line(2, 4))
        log(logger, "accuracy", line(0, 2))
        position = logger.checkpoint()
        log(logger, "loss", line(4, 6))
    assert event_files(before) == []
    assert logger.path == str(after)
    assert caplog.messages == [f"{before} was moved to {after}; writing goes on there"]

    aiotb.SyncLogger(after, rewind_to=position).close()
    assert (curve(after, "loss"), curve(after, "accuracy")) == (line(0, 4), line(0, 2))


@pytest.mark.parametrize("key", ["loss", "new"])
def test_a_move_that_cannot_be_followed_warns_and_loses_nothing(tmp_path, monkeypatch, caplog, key):
    monkeypatch.setattr(local, "_MOST_HELD", 0)
    with aiotb.SyncLogger(tmp_path / "before") as logger:
        log(logger, "loss", line(0, 2))
        logger.flush()
        (tmp_path / "before").rename(tmp_path / "after")
        log(logger, key, line(2, 4))
    assert "deleted" in caplog.text
    assert curve(tmp_path / "after", "loss") + curve(tmp_path / "before", key) == line(0, 4)


def test_moving_one_keys_folder_does_not_move_the_run(tmp_path):
    with aiotb.SyncLogger(tmp_path / "run") as logger:
        log(logger, "loss", line(0, 2))
        logger.flush()
        (tmp_path / "run" / "loss").rename(tmp_path / "loss")
        log(logger, "new", line(0, 2))
    assert curve(tmp_path / "run", "new") == line(0, 2)


def test_a_steady_write_makes_two_system_calls(tmp_path):
    store = store_at(tmp_path)
    store.prepare()
    file = store.appender("file", exclusive=True)
    file.append(memoryview(b"first"))
    calls = []

    def note(frame, event, function):
        if event == "c_call" and function.__module__ == os.name:
            calls.append(function.__name__)

    sys.setprofile(note)
    file.append(memoryview(b"second"))
    sys.setprofile(None)
    file.release()
    assert calls == ["fstat", "write"]


@pytest.mark.parametrize("has_unnamed_files", [True, False])
def test_logging_needs_no_right_to_delete(tmp_path, monkeypatch, has_unnamed_files):
    def refuse(*_, **__):
        raise PermissionError(errno.EPERM, "Operation not permitted")

    with monkeypatch.context() as patch:
        patch.setattr(os, "unlink", refuse)
        if not has_unnamed_files:
            patch.setattr(os, "O_TMPFILE", os.O_DIRECTORY)
        with aiotb.SyncLogger(tmp_path) as logger:
            log(logger, "loss", line(0, 2))
            logger.checkpoint()
    assert curve(tmp_path, "loss") == line(0, 2)
    left = [path for path in tmp_path.iterdir() if path.is_file() and not path.stat().st_size]
    assert len(left) == (0 if has_unnamed_files else 1)


@pytest.mark.parametrize(
    ("path", "is_bucket"),
    [
        ("/gcs/run", True),
        ("/gcs", True),
        ("/mnt/my data/run", True),
        ("/gcs-notes/run", False),
        ("/gcs/scratch/run", False),
        ("/ssh/run", False),
        ("/covered/run", False),
    ],
)
def test_a_mounted_bucket_is_told_from_a_disk(tmp_path, monkeypatch, path, is_bucket):
    (tmp_path / "mounts").write_text(
        "/dev/sda1 / ext4 rw 0 0\n"
        "my-bucket /gcs fuse.gcsfuse rw 0 0\n"
        "tmpfs /gcs/scratch tmpfs rw 0 0\n"
        "mountpoint-s3 /mnt/my\\040data fuse rw 0 0\n"
        "me@host: /ssh fuse.sshfs rw 0 0\n"
        "mountpoint-s3 /covered fuse rw 0 0\n"
        "tmpfs /covered tmpfs rw 0 0\n"
    )
    monkeypatch.setattr(mounts, "_MOUNT_TABLE", tmp_path / "mounts")
    store = pickle.loads(pickle.dumps(store_at(path)))
    assert (store.appendable, store.flush_interval) == ((False, 30) if is_bucket else (True, 0.25))


@pytest.mark.parametrize("refusal", [None, errno.ENOTSUP])
def test_on_macos_a_durable_flush_asks_the_drive_too(tmp_path, monkeypatch, refusal):
    asked = set()

    def control(descriptor, command):
        asked.add((os.fstat(descriptor).st_ino, command))
        if refusal:
            raise OSError(refusal, "a network file system")

    with aiotb.SyncLogger(tmp_path) as logger, monkeypatch.context() as patch:
        logger.scalar("loss", 0.5, 0)
        logger.flush()
        patch.setattr(sys, "platform", "darwin")
        patch.setattr(fcntl, "F_FULLFSYNC", 51, raising=False)
        patch.setattr(fcntl, "fcntl", control)
        logger.flush(durable=True)
    assert asked >= {(file.stat().st_ino, 51) for file in event_files(tmp_path)} != set()


def test_on_windows_a_glob_is_no_invalid_path(tmp_path, monkeypatch):
    realpath = os.path.realpath

    def as_on_windows(path, *, strict=False):
        if strict and "*" in path:
            error = OSError(errno.EINVAL, "The filename syntax is incorrect")
            error.winerror = 123
            raise error
        return realpath(path, strict=strict)

    with aiotb.SyncLogger(tmp_path / "seed1") as logger:
        logger.scalar("loss", 0.5, 0)
    monkeypatch.setattr(os.path, "realpath", as_on_windows)
    assert list(aiotb.read_runs(tmp_path / "seed*")) == ["seed1"]


def test_on_windows_a_sub_run_keeps_its_last_space_or_dot(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(os, "name", "nt")
        sub_run = runpy.run_path(naming.__file__)["sub_run"]
    assert sub_run("loss_a /b./c d") == "loss_a%20/b%2E/c d"
    assert naming.sub_run("loss_a ") == "loss_a "


def test_a_run_in_memory_lists_its_folders_as_a_disk_does(tmp_path):
    for store in (store_at(tmp_path), store_at(MemoryRun())):
        for path in ("top", "rank-1/loss/a", "rank-1/b", "rank-10/c"):
            store.put(path, b"")
        assert sorted(store.names("")) == ["rank-1", "rank-10", "top"]
        assert sorted(store.names("rank-1")) == ["b", "loss"]
        assert store.names("absent") == []


@pytest.mark.skipif(sys.platform != "linux", reason="asks for a thread's cores")
def test_overlapped_calls_leave_the_callers_cores_alone():
    def cores_after_a_wait(_):
        threading.Event().wait(0.002)
        return os.sched_getaffinity(0)

    before = os.sched_getaffinity(0)
    assert all(cores <= before for cores in overlapped(cores_after_a_wait, range(20)))
    assert os.sched_getaffinity(0) == before
