"""Which rank is named, and what is said of it. The processes are stood in for by their journals."""

import math
import re
import time

import pytest

import aiotb
from aiotb.attempts import journals, processes, stacks
from aiotb.format import events
from aiotb.format.monitored import Stall
from aiotb.queries.verdict import launches, stall_line, verdict
from aiotb.reading.opened import open_run

FRAMES = (
    '  File "/home/me/train.py", line 9, in <module>\n'
    '  File "/home/me/model.py", line 88, in fused_loss\n'
    '  File "/env/lib/python3.12/site-packages/torch/ops.py", line 1, in __call__\n'
)


def raised(message):
    return {"status": "failed", "error": f"Traceback (most recent call last):\n{FRAMES}{message}\n"}


def died(name, frames=FRAMES):
    return {"status": "killed", "signal": name, "error": stacks.at_signal(name, {"Stack": frames})}


SIGKILL, FINISHED = None, {"status": "finished"}
LOST = raised("RuntimeError: [gloo/transport/tcp/pair.cc:534] Connection closed by peer")
TIMED_OUT = raised("torch.distributed.DistBackendError: Watchdog caught collective timeout")


def job(folder, endings, launch=0):
    """The journals of one launch, whose ranks end in their order."""
    (folder / journals.FOLDER).mkdir(parents=True, exist_ok=True)
    gone = processes.own_identity()._replace(birth="another")._asdict()
    for rank, ending in enumerate(endings):
        who = gone | {"host": f"node{rank // 8}", "rank": rank, "world_size": len(endings)}
        notes = events.note(1e9 + 1000 * launch, beginning=who)
        notes += events.note(1e9 + 1000 * launch + 1 + rank, ending=ending) if ending else b""
        name = journals.name_of(1000 * launch + rank + 1, f"a{launch}x{rank}", rank, len(endings))
        (folder / journals.path_of(name)).write_bytes(notes)


@pytest.mark.parametrize(
    ("endings", "rank", "words"),
    [
        ([LOST, died("SIGSEGV")], 1, "died of SIGSEGV in fused_loss (model.py:88)"),
        ([died("SIGTERM"), LOST, raised("ValueError: NaN")], 2, "raised ValueError: NaN"),
        ([LOST, died("SIGTERM"), SIGKILL], 2, "was killed, with no signal recorded"),
        ([TIMED_OUT, died("SIGTERM")], 1, "died of SIGTERM"),
        ([died("SIGABRT", ""), raised("MemoryError")], 1, "raised MemoryError"),
        ([died("SIGABRT", ""), SIGKILL], 1, "was killed"),
        ([FINISHED, LOST, LOST], 1, "raised RuntimeError"),
        ([LOST, raised("KeyError: 'timeout'")], 1, "raised KeyError"),
        ([raised("OSError: first"), raised("OSError: second")], 0, "raised OSError: first"),
    ],
)
def test_the_rank_that_went_wrong_first_is_named(tmp_path, endings, rank, words):
    job(tmp_path, endings)
    assert f"rank {rank} {words}" in verdict(open_run(tmp_path)).headline
    assert aiotb.read(tmp_path).error.startswith(f"Rank {rank}, on node0:\n")
    assert launches(open_run(tmp_path))[0].attempts[0].rank == rank


def test_the_verdict_on_256_ranks_is_two_lines(tmp_path):
    job(tmp_path, [LOST] * 100 + [died("SIGBUS")] + [died("SIGTERM")] * 155)
    told = verdict(open_run(tmp_path))
    assert told.headline == "failed, rank 100 died of SIGBUS in fused_loss (model.py:88), on node12"
    assert told.details == [
        "155 other ranks died of SIGTERM; 100 other ranks lost a connection or timed out."
    ]
    assert "Connection closed" in verdict(open_run(tmp_path).of_rank(3)).headline
    assert verdict(open_run(tmp_path).of_rank(3)).details == []


@pytest.mark.parametrize(
    ("endings", "words"),
    [
        ([died("SIGTERM")] * 2, "both ranks died of SIGTERM, first rank 0"),
        ([died("SIGTERM")] * 9, "all 9 ranks died of SIGTERM, first rank 0"),
        ([SIGKILL] * 3, "all 3 ranks were killed, with no signal recorded, among them rank 0"),
    ],
)
def test_what_befell_every_rank_is_not_put_down_to_one(tmp_path, endings, words):
    job(tmp_path, endings)
    told = verdict(open_run(tmp_path))
    assert (words in told.headline, told.details) == (True, [])
    assert launches(open_run(tmp_path))[0].cause == words


def test_an_idle_event_loop_is_not_the_place_where_a_program_waits(tmp_path):
    def frames(*calls):
        return "".join(f'  File "{file}", line 1, in {name}\n' for file, name in calls)

    library = "/env/lib/python3.12/asyncio/base_events.py"
    idle = frames(("train.py", "<module>"), (library, "_run_once"), (library, "select"))
    owners = {
        "Thread MainThread": idle,
        "Task Task-9 and 7 more": frames(("train.py", "act")),
        "Task Task-1": frames(("train.py", "ask"), (library, "wait")),
    }
    stack = "\n".join(f"{owner}:\n{text}" for owner, text in owners.items())
    line = stall_line(Stall("silent", 0, 5, 0, 30, stack=stack))
    assert line.endswith("Its tasks waited in ask (train.py:1), act (train.py:1).")
    job(tmp_path, [died("SIGTERM", idle)])
    assert "by SIGTERM in an idle event loop" in verdict(open_run(tmp_path)).headline


def test_ranks_that_never_opened_the_run_are_counted(tmp_path):
    job(tmp_path, [died("SIGTERM")] * 4)
    for journal in sorted((tmp_path / journals.FOLDER).iterdir())[2:]:
        journal.unlink()
    assert verdict(open_run(tmp_path)).details == [
        "1 other rank died of SIGTERM; 2 other ranks recorded nothing."
    ]


@pytest.mark.parametrize(("since", "who"), [([5, 3, 9], ", first on rank 1"), ([3, 3, 3], "")])
def test_divergence_is_told_with_the_rank_that_began_it(tmp_path, since, who):
    for rank, step in enumerate(since):
        with aiotb.SyncLogger(tmp_path, rank=rank, world_size=3) as logger:
            logger.series("loss", [1 if n < step else math.inf for n in range(6)], range(6))
            logger.scalar("bonus", math.nan, 0)
    assert verdict(open_run(tmp_path)).details == [
        f"It has diverged: the last value is infinite in loss{who}."
    ]


def test_a_launch_keeps_its_ranks_together(tmp_path):
    job(tmp_path, [FINISHED, died("SIGTERM"), raised("OSError"), FINISHED])
    job(tmp_path, [FINISHED, FINISHED], launch=1)
    found = [
        (each.status, [a.rank for a in each.attempts]) for each in launches(open_run(tmp_path))
    ]
    assert found == [("failed", [2, 1, 0, 3]), ("finished", [0, 1])]
    assert verdict(open_run(tmp_path))[:4] == ("finished", "finished", [], None)


def test_a_secret_in_an_old_error_is_not_told(tmp_path):
    job(tmp_path, [raised("OSError: 401 for https://me:made-up@example.invalid/data")])
    told = verdict(open_run(tmp_path))
    assert "401" in told.headline
    assert "made-up" not in str(told)


@pytest.mark.filterwarnings("ignore:.*restarts")
@pytest.mark.parametrize("front", [aiotb.SyncLogger, aiotb.SummaryWriter])
def test_a_rank_that_fell_silent_is_named_while_the_others_log_on(tmp_path, monkeypatch, front):
    monkeypatch.setenv("WORLD_SIZE", "3")
    loggers, now = [], time.time() + 1
    for rank, steps in enumerate([60, 4, 1]):  # one point is no habit of logging
        monkeypatch.setenv("RANK", str(rank))
        loggers.append(logger := front(tmp_path))
        for step in range(steps):
            if front is aiotb.SummaryWriter:
                logger.add_scalar("loss", 1, step, walltime=now + step)
            else:
                logger.scalar("loss", 1, step, wall_time=now + step)
        logger.flush()
    (sentence,) = verdict(open_run(tmp_path)).details
    assert re.fullmatch(r"Nothing came from rank 1, on .*, after step 3, .* for 56s\.", sentence)
    for logger in loggers:
        logger.close()
    assert verdict(open_run(tmp_path)).details == []


@pytest.mark.parametrize(("seconds", "named"), [([1, 1, 10, 1], [2]), ([1, 1.1, 0.9, 1.2], [])])
def test_a_timers_slowest_rank_is_named_if_it_is_well_above_the_others(tmp_path, seconds, named):
    for rank, own in enumerate(seconds):
        with aiotb.SyncLogger(tmp_path, rank=rank, world_size=4) as logger:
            logger.define("time/forward", unit="s", reduce=("mean", "max"))
            logger.series("time/forward", [own] * 3, range(3))
            logger.series("time/fps", [own] * 3, range(3))  # no timer
    assert verdict(open_run(tmp_path)).details == [
        f"In time/forward, rank {rank} is the slowest: 10 s a step, against 1 s on the others."
        for rank in named
    ]


@pytest.mark.parametrize(("early", "lines"), [(1, 0), (5, 1)])
def test_timers_are_compared_at_shared_steps_and_a_rank_is_named_once(tmp_path, early, lines):
    for rank, seconds in enumerate([[early] * 3 + [9] * 30, [1] * 3]):
        with aiotb.SyncLogger(tmp_path, rank=rank, world_size=2) as logger:
            for name in ("time/forward", "time/backward", "time/data"):
                logger.define(name, unit="s")
                logger.series(name, seconds, range(len(seconds)))
    details = verdict(open_run(tmp_path)).details
    assert ["5 s a step, against 1 s" in each for each in details] == [True] * lines


def test_a_birth_that_psutil_gives_does_not_move_with_the_clock(monkeypatch):
    psutil = pytest.importorskip("psutil")
    monkeypatch.setattr(processes.sys, "platform", "darwin")
    own = processes.own_identity()
    monkeypatch.setattr(psutil, "boot_time", lambda: 5.0)
    monkeypatch.setattr("psutil._psplatform.boot_time", lambda: 5.0)
    assert processes.is_alive(own) is True
    assert processes.is_alive(own._replace(birth="by another psutil")) is None
