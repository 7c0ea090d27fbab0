"""Health, and being told of problems as they arise."""

import contextlib
import gc
import json
import math
import os
import queue
import shlex
import signal
import subprocess
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, HTTPServer
from importlib import import_module

import pytest

import aiotb
from aiotb.queries import health
from aiotb.queries.conditions import parsed
from aiotb.queries.following import Follower, News
from aiotb.reading import live
from aiotb.reading.opened import OpenRun
from aiotb.storage.local import LocalStore
from tests.support import manual
from tests.support.buckets import Bucket
from tests.support.runs import event_files

command = import_module("aiotb.cli.check")


def fail(path, message="out of memory", **options):
    with contextlib.suppress(MemoryError), aiotb.SyncLogger(path, **options) as logger:
        logger.scalar("loss", 1, 0)
        raise MemoryError(message)


def problems(path, **options):
    return {name: each.problems for name, each in aiotb.check(path, **options).runs.items()}


@pytest.fixture
def follow(monkeypatch):
    """Makes a function that gives the news of one more look."""
    monkeypatch.setattr(live._Pace, "is_due", lambda _: True)

    def follow(place, *where, stale=None):
        follower = Follower([place], parsed(where), stale)
        return lambda: [(each.run, each.problem, each.is_old) for each in follower.look()]

    return follow


def test_a_loss_or_the_ranked_key_diverges_and_a_side_metric_does_not(tmp_path):
    ends = {"overflow": (math.inf, 1, 1), "ranked": (1, math.nan, 1), "side": (1, 1, math.nan)}
    for name, values in ends.items():
        with aiotb.SyncLogger(tmp_path / name) as logger:
            logger.scalars(dict(zip(("loss", "eval/reward", "bonus"), values, strict=True)), 0)
    assert problems(tmp_path, health=True) == {
        "overflow": ["the last value is infinite in loss"],
        "ranked": ["the last value is NaN in eval/reward"],
        "side": [],
    }
    assert aiotb.check(tmp_path / "side").runs["side"].notes == ["bonus: 1 NaN value, at step 0"]


def test_each_rank_that_has_logged_is_judged(tmp_path, monkeypatch):
    later = time.time() + 700
    with contextlib.ExitStack() as stack:
        ranks = [aiotb.SyncLogger(tmp_path / "a", rank=n, world_size=4) for n in range(4)]
        for logger in ranks:
            stack.enter_context(logger)
        for rank, wall_time in {0: later, 1: None, 2: None}.items():
            ranks[rank].scalar("loss", 1, 0, wall_time=wall_time)
            ranks[rank].flush()
        ranks[2].close()
        monkeypatch.setattr(health, "time", lambda: later)
        assert problems(tmp_path, stale=600) == {
            "a": ["is running, but rank 1 has logged nothing for 11m"]
        }


def test_where_chooses_the_runs(cli):
    fail("runs/a", hparams={"lr": 1})
    aiotb.SyncLogger("runs/b", hparams={"lr": 2}).close()
    assert "a:" not in cli("check", "runs", "--health", "--where=lr=2").out
    assert "--follow" in cli("check", "runs", "--exec=true", status=2).err


@pytest.mark.parametrize("in_bucket", [False, True])
def test_a_problem_is_told_once_and_an_old_one_is_marked(tmp_path, follow, in_bucket):
    root = Bucket().url if in_bucket else tmp_path
    fail(f"{root}/old")
    look = follow(root)
    assert (look(), look()) == ([("old", "failed with MemoryError: out of memory", True)], [])
    fail(f"{root}/new")
    assert (look(), look()) == ([("new", "failed with MemoryError: out of memory", False)], [])


def test_a_folder_that_is_not_there_yet(tmp_path, follow):
    look = follow(tmp_path / "runs", "lr=1")
    assert look() == []
    aiotb.SyncLogger(tmp_path / "runs/plain").close()
    with pytest.warns(UserWarning, match="lr"):
        assert look() == []
    for lr in (1, 2):
        fail(tmp_path / f"runs/{lr}", hparams={"lr": lr})
    assert look() == [("1", "failed with MemoryError: out of memory", False)]


def test_a_problem_that_clears_and_comes_back_is_told_again(tmp_path, follow, monkeypatch):
    now = time.time()
    monkeypatch.setattr(health, "time", lambda: now)
    look = follow(tmp_path, stale=600)
    with aiotb.SyncLogger(tmp_path / "a") as logger:

        def after(seconds, loss=None):
            nonlocal now
            now += seconds
            if loss is not None:
                logger.scalar("loss", loss, int(now), wall_time=now)
                logger.flush()
            return [problem for _, problem, _ in look()]

        silent, nan = "is running, but has logged nothing for 11m", "the last value is NaN in loss"
        for _ in range(2):
            assert [after(1, 1), after(700), after(700)] == [[], [silent], []]
            assert [after(1, math.nan), after(1, math.inf)] == [[nan], []]


def test_a_failure_is_told_though_the_job_was_launched_again_before_the_next_look(tmp_path, follow):
    fail(tmp_path / "a", "first")
    aiotb.SyncLogger(tmp_path / "a").close()
    look = follow(tmp_path)
    assert look() == []
    fail(tmp_path / "a", "second")
    fail(tmp_path / "a", "third")
    assert [problem.split()[-1] for _, problem, _ in look()] == ["second", "third"]
    aiotb.SyncLogger(tmp_path / "a").close()
    assert look() == []


def test_the_ranks_of_one_job_fail_once(tmp_path, follow):
    look = follow(tmp_path)
    look()
    told = []
    for rank in range(3):
        fail(tmp_path / "a", rank=rank, world_size=3)
        told += look()
    assert told == [("a", "failed, rank 0 raised MemoryError: out of memory", False)]


def test_alerts_and_damage_are_problems(tmp_path, follow):
    look = follow(tmp_path)
    look()
    with aiotb.SyncLogger(tmp_path / "a") as logger:
        logger.scalar("loss", 1, 0)
        for step in range(2):
            logger.text("system/alerts", f"WARN: Low accuracy\n\nOnly {step}", step)
            logger.flush()
            assert look() == [("a", f"alert, WARN: Low accuracy: Only {step}", False)]
    with event_files(tmp_path / "a/loss")[0].open("ab") as file:
        file.write(b"\xff" * 50)
    ((_, problem, _),) = look()
    assert "is damaged at offset" in problem


def test_a_run_that_one_listing_misses_is_no_news(tmp_path, follow):
    fail(tmp_path / "runs/a")
    look = follow(tmp_path / "runs")
    look()
    (tmp_path / "runs").rename(tmp_path / "away")
    assert look() == []
    (tmp_path / "away").rename(tmp_path / "runs")
    assert look() == []


def test_runs_that_rest_are_not_read_and_those_that_grow_are_not_kept(
    tmp_path, follow, monkeypatch
):
    for name in "ab":
        fail(tmp_path / name)
    look = follow(tmp_path, stale=600)
    with aiotb.SyncLogger(tmp_path / "c") as logger:
        counts = []
        for step in range(12):
            logger.scalar("loss", 1, step)
            logger.flush()
            look()
            if step in (2, 11):
                gc.collect()
                counts.append(sum(isinstance(each, OpenRun) for each in gc.get_objects()))
    assert counts[1] <= counts[0]
    look()
    monkeypatch.setattr(LocalStore, "read", lambda *given: pytest.fail(f"read {given}"))
    assert look() == []


@pytest.mark.skipif(sys.platform == "win32", reason="needs a POSIX shell")
def test_a_command_that_fails_or_hangs_costs_one_warning(monkeypatch):
    monkeypatch.setattr(command, "_COMMAND_TIMEOUT", 0.5)
    said = queue.SimpleQueue()
    monkeypatch.setattr(command.terminal, "say", said.put)
    with contextlib.closing(command._Command("grep -q hangs && sleep 600; exit 3")) as tell:
        for name in ("hangs", "fails"):
            tell.start(News(name, name, "failed", "failed", is_old=False))
        warnings = sorted(said.get(timeout=60) for _ in range(2))
    assert warnings[1] == "warning: the command for hangs was stopped after 0.5 s"
    assert warnings[0].startswith("warning: the command for fails ")


@pytest.mark.slow
@pytest.mark.skipif(sys.platform == "win32", reason="needs a POSIX shell")
def test_a_webhook_gets_each_new_problem(tmp_path):
    posts = queue.SimpleQueue()

    class Chat(BaseHTTPRequestHandler):
        def do_POST(self):
            posts.put(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response(204)
            self.end_headers()

    fail(tmp_path / "runs/old")
    with HTTPServer(("127.0.0.1", 0), Chat) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        (advised,) = manual.blocks(manual.ROOT / "docs/what-went-wrong.md", "console")
        line = [sys.executable, "-m", *shlex.split(advised)[1:]]
        environment = {"WEBHOOK": f"http://127.0.0.1:{server.server_port}/", "no_proxy": "*"}
        with subprocess.Popen(
            line, cwd=tmp_path, env=os.environ | environment, stdout=subprocess.PIPE, text=True
        ) as follower:
            try:
                assert "old: failed" in follower.stdout.readline()
                fail(tmp_path / "runs/$(touch injected)", "<!channel> `touch injected`")
                told = posts.get(timeout=60)
                follower.send_signal(signal.SIGINT)
                assert follower.wait(60) == 0
            finally:
                follower.kill()
                server.shutdown()
    assert (told["run"], posts.empty()) == ("$(touch injected)", True)
    assert told["problem"] == "failed with MemoryError: <!channel> `touch injected`"
    assert "MemoryError: &lt;!channel&gt; `touch injected`, in fail (test_check.py:" in told["text"]
    assert not (tmp_path / "injected").exists()
