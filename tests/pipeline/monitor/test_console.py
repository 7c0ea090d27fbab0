"""What a process prints: kept whole, masked and bounded, at no cost to the `print`."""

import io
import logging
import os
import signal
import subprocess
import sys
import threading
import uuid

import pytest

import aiotb
from aiotb.cli import main
from aiotb.pipeline.monitor import console
from aiotb.queries import monitored
from aiotb.reading.opened import open_run
from tests.support.board import eventually

KEEP = aiotb.Monitor(console=True)
COMMAND = [sys.executable, "-m", "aiotb"]


def kept(path):
    return [line.text for line in monitored.console(open_run(path))]


def test_the_terminal_gets_what_it_got_before(tmp_path, capsys):
    handler, streams = logging.StreamHandler(), (sys.stdout, sys.stderr)
    text = "1%\r50%\r100%\r\n\x1b[1mpassword=\x1b[0mmade-up\x07 é \nhalf a line"
    with aiotb.SyncLogger(tmp_path, monitor=KEEP):
        handler.emit(logging.makeLogRecord({"msg": "from a handler made earlier"}))
        assert sys.stdout.write(text) == len(text)
        with pytest.raises(TypeError):
            sys.stdout.write(b"bytes")
        held = sys.stdout.write
    held("after closing")
    assert capsys.readouterr() == (text + "after closing", "from a handler made earlier\n")
    assert kept(tmp_path) == [
        "from a handler made earlier",
        "100%",
        "password=*** é ",
        "half a line",
    ]
    assert (sys.stdout, sys.stderr) == streams
    assert "write" not in vars(sys.stdout)
    assert aiotb.check(tmp_path).ok


def test_a_flush_stores_what_has_been_printed():
    path = f"memory://{uuid.uuid4().hex}"
    with aiotb.SyncLogger(path, monitor=KEEP) as logger:
        for count in (1, 2, 3):
            print("last words")
            logger.flush()
            assert kept(path) == ["last words"] * count


def test_it_is_off_in_a_plain_monitor(tmp_path, capsys):
    with aiotb.SyncLogger(tmp_path, monitor=True):
        print("unheard")
    assert main(["logs", str(tmp_path)]) == 0
    assert "has kept no console" in capsys.readouterr().err


def test_control_characters_are_shown_as_text_and_a_private_key_is_not(tmp_path):
    with aiotb.SyncLogger(tmp_path, monitor=KEEP):
        print("a\x07\x1b]0;title\x07\x1bc\tb")
        print(
            "-----BEGIN RSA PRIVATE KEY-----", "madeUp+/", "abc=", "-----END RSA", "done", sep="\n"
        )
    assert kept(tmp_path)[0] == "a\\x07\\x1bc    b"
    assert kept(tmp_path)[2:] == ["***", "***", "-----END RSA", "done"]


def test_the_lines_of_threads_stay_whole(tmp_path):
    turn = threading.Barrier(2)

    def speak(name):
        for piece in (name, " is ", name, "\n"):
            sys.stdout.write(piece)
            turn.wait(30)

    with aiotb.SyncLogger(tmp_path, monitor=KEEP):
        other = threading.Thread(target=speak, args=["one"])
        other.start()
        speak("two")
        other.join()
    assert sorted(kept(tmp_path)) == ["one is one", "two is two"]


def test_a_bar_within_a_bar_leaves_no_trail(tmp_path):
    with aiotb.SyncLogger(tmp_path, monitor=KEEP):
        sys.stderr.write("\router 0%")
        for percent in range(100):
            sys.stderr.writelines(["\n", "\rinner", "\x1b[A", f"\router {percent + 1}%"])
        print("\ndone", "\rnext 1%", "\rnext 2%", sep="\n", file=sys.stderr)
    assert kept(tmp_path) == ["outer 0%", "outer 100%", "done", "next 1%", "next 2%"]


def test_a_stream_that_writes_to_another_is_heard_once(tmp_path, monkeypatch):
    class Tee:
        def write(self, text):
            return sys.__stdout__.write(text)

    monkeypatch.setattr(sys, "__stdout__", io.StringIO())
    monkeypatch.setattr(sys, "stdout", Tee())
    monkeypatch.setattr(sys, "stderr", None)
    with aiotb.SyncLogger(tmp_path, monitor=KEEP), aiotb.SyncLogger(tmp_path, monitor=KEEP):
        print("once")
    assert kept(tmp_path) == ["once"]


@pytest.mark.parametrize("in_bucket", [False, True])
def test_a_flood_keeps_its_head_and_its_tail(tmp_path, monkeypatch, in_bucket):
    monkeypatch.setattr(console, "_PART", 4096)
    path = f"memory://{uuid.uuid4().hex}" if in_bucket else tmp_path
    with aiotb.SyncLogger(path, monitor=KEEP):
        for number in range(20_000):
            print("line", number)
    lines = kept(path)
    assert (lines[:50], lines[-200:]) == (
        [f"line {number}" for number in range(50)],
        [f"line {number}" for number in range(19_800, 20_000)],
    )
    left_out = [int(line.split()[1].replace(",", "")) for line in lines if line.startswith("[")]
    assert sum(left_out) + len(lines) - len(left_out) == 20_000
    assert sum(size for name, size in open_run(path).sizes.items() if "console" in name) < 6 * 4096


def test_an_endless_line_keeps_both_ends_and_no_piece_of_a_secret(tmp_path):
    with aiotb.SyncLogger(tmp_path, monitor=KEEP):
        print("first", end="")
        for _ in range(2000):
            print(" https://me:made-up@host", end="")
        print(" the cause")
    (line,) = kept(tmp_path)
    assert line.startswith("first https://***@host")
    assert line.endswith("the cause")
    assert len(line) < 20_000
    assert "made" not in line
    assert "-up" not in line


def test_storage_that_hangs_and_fails_never_reaches_a_print(tmp_path, monkeypatch, caplog):
    save, is_stuck, may_fail = console._Files.save, threading.Event(), threading.Event()

    def stuck_once(files):
        monkeypatch.setattr(console._Files, "save", save)
        is_stuck.set()
        may_fail.wait(30)
        raise OSError("the disk is gone")

    monkeypatch.setattr(console._Files, "save", stuck_once)
    with aiotb.SyncLogger(tmp_path, monitor=KEEP):
        print("before")
        assert is_stuck.wait(30)
        print("meanwhile")
        may_fail.set()
    assert [line for line in kept(tmp_path) if "monitor" not in line] == ["before", "meanwhile"]
    assert caplog.text.count("met an error") == 1


def test_logs_gives_all_attempts_and_names_the_ranks(tmp_path, capsys):
    for attempt, rank in [(1, 0), (1, 1), (2, 0)]:
        with aiotb.SyncLogger(tmp_path / "a", rank=rank, world_size=2, monitor=KEEP) as logger:
            logger.scalar("loss", 1, attempt)
            print("attempt", attempt)
    aiotb.rewrite(tmp_path / "a", tmp_path / "copy")
    capsys.readouterr()
    for run in ("a", "copy"):
        main(["logs", str(tmp_path / run)])
        assert (
            capsys.readouterr().out
            == "[rank 0] attempt 1\n[rank 1] attempt 1\n[rank 0] attempt 2\n"
        )
    main(["logs", str(tmp_path / "a"), "--rank", "1"])
    assert capsys.readouterr().out == "attempt 1\n"


@pytest.mark.slow
@pytest.mark.skipif(os.name != "posix", reason="it sends signals")
def test_following_an_unedited_program_that_forks_and_is_killed(tmp_path):
    (tmp_path / "job.py").write_text(
        "import os, tensorboardX\n"
        "writer = tensorboardX.SummaryWriter('run')\n"
        "print('first')\n"
        "writer.close()\n"
        "writer.add_scalar('loss', 1, 0)\n"
        "if not os.fork():\n"
        "    print('child', flush=True), os._exit(0)\n"
        "print(input()), input()\n"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "cwd": tmp_path}
    with (
        subprocess.Popen([*COMMAND, "logs", "run", "--follow"], **pipes) as follower,
        subprocess.Popen([*COMMAND, "run", "--monitor", "job.py"], **pipes) as job,
    ):
        try:
            assert follower.stdout.readline() == "first\n"
            print("second", file=job.stdin, flush=True)
            assert follower.stdout.readline() == "second\n"
            eventually(lambda: ("system/rss_bytes", None) in aiotb.read(tmp_path / "run").keys())
        finally:
            job.kill()
            follower.send_signal(signal.SIGINT)
        assert follower.wait() == 0
    assert kept(tmp_path / "run") == ["first", "second"]
