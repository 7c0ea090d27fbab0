"""Reading where runs are really kept: slow disks, buckets, long curves, and wandb's folders."""

import contextlib
import io
import os
import sys
import time
from pathlib import Path

import numpy as np

import aiotb
from aiotb.cli import main
from aiotb.reading.live import LiveRuns
from benchmarks.board import server
from benchmarks.harness import isolated, medians, names, peak_mib, print_table
from benchmarks.sweeps import write_sweep
from tests.support.apart import QUIET_WANDB, installed_apart
from tests.support.buckets import Bucket
from tests.support.loopback import run_on_loopback

KEYS = names(85)
LATENCY = 0.002  # seconds, for each opening of a file or a directory
SLOW_FOLDER = "AIOTB_BENCHMARK_SLOW_FOLDER"
WANDB = """
import sys, time, wandb

rows, keys = int(sys.argv[1]), sys.argv[2:]
run = wandb.init()
began = time.perf_counter()
for step in range(rows):
    run.log(dict.fromkeys(keys, 1 / (step + 3)))
run.finish()
open("seconds", "w").write(str(time.perf_counter() - began))
"""


def slow_down(folder):
    def wait(event, arguments):
        if event in ("open", "os.scandir", "os.listdir") and str(arguments[0]).startswith(folder):
            time.sleep(LATENCY)

    sys.addaudithook(wait)


def quietly(*arguments):
    with contextlib.redirect_stdout(io.StringIO()):
        assert main(list(arguments)) == 0


def leaderboard_seconds(_, folder, is_slow):
    """The process's start and its imports are not timed."""
    quietly("compare", f"{folder}/run-0")
    if is_slow:
        slow_down(folder)
    began = time.perf_counter()
    quietly("compare", folder, "--key", KEYS[0])
    return [time.perf_counter() - began]


def slow_leaderboard(scratch, runs):
    write_sweep(scratch, runs, KEYS, 1)
    (fast,), (slow,) = medians(leaderboard_seconds, [(scratch, False), (scratch, True)], 3).values()
    return fast, slow


def slow_board(scratch, runs):
    """Seconds until the board shows a run's first new point, and then its next."""
    write_sweep(scratch, runs, KEYS, 1)
    os.environ[SLOW_FOLDER] = scratch
    route, seconds = f"plugin/scalars/scalars?run=run-0&tag={KEYS[0]}", []
    command = "benchmarks.large", "board", scratch
    with aiotb.SyncLogger(f"{scratch}/run-0") as logger, server(*command) as (ask, _):
        ask(route)
        for step in (1, 2):
            logger.scalar(KEYS[0], 1, step)
            began = time.perf_counter()
            ask(route, until=lambda points, step=step: points[-1][1] == step)
            seconds.append(time.perf_counter() - began)
    return seconds


def bytes_read():
    return int(Path("/proc/self/io").read_text().split()[1])


def share_read_again(scratch, runs, steps):
    """Of a sweep whose points are a fifth larger than the cache, in each round of its runs."""
    for run in range(runs):
        with aiotb.SyncLogger(f"{scratch}/{run}") as logger:
            logger.series("loss", np.ones(steps), np.arange(steps))
    sweep, rounds = LiveRuns([scratch], cache_bytes=int(runs * steps * 41 / 1.2)), []
    for _ in range(5):
        before = bytes_read()
        for run in sweep.look().values():
            run.scalars("loss")
        rounds.append(bytes_read() - before)
    return np.mean(rounds[1:]) / rounds[0]


def command_mib(_, *arguments):
    quietly(*arguments)
    return peak_mib()


def long_curve(scratch, points):
    with aiotb.SyncLogger(scratch) as logger:
        logger.series("loss", np.random.default_rng(0).random(points), np.arange(points))
    return [isolated(command_mib, command, scratch) for command in ("compare", "show", "check")]


def requests_for_keys(_, flushes):
    """For each directory of a run in a bucket."""
    bucket, keys = Bucket(), KEYS[:20]
    with aiotb.SyncLogger(f"{bucket.url}/run") as logger:
        for step in range(flushes):
            logger.scalars(dict.fromkeys(keys, 1), step)
            logger.flush()
    bucket.requests.clear()
    assert len(aiotb.read(f"{bucket.url}/run").keys()) == len(keys)
    return bucket.requests["get"] / len(keys)


def idle_share(scratch, runs, seconds):
    """Of one core, for looking every second at a sweep that does not change."""
    write_sweep(scratch, runs, KEYS, 1)
    sweep = LiveRuns([scratch])
    sweep.look()
    began, worked = time.perf_counter(), time.process_time()
    while time.perf_counter() - began < seconds:
        time.sleep(1)
        assert {run.status for run in sweep.look().values()} == {"finished"}
    return (time.process_time() - worked) / (time.perf_counter() - began)


def wandb_seconds(scratch, points):
    """For the real wandb to write so many points, ten to a call, and for aiotb to read them."""
    keys, settings = KEYS[:10], QUIET_WANDB | {"PYTHONPATH": str(installed_apart("wandb"))}
    run_on_loopback(scratch, WANDB, points // len(keys), *keys, env=settings)
    began = time.perf_counter()
    run = aiotb.read(f"{scratch}/wandb")
    assert sum(len(run.scalars(*key)) for key in run.keys()) == points
    return float(Path(scratch, "seconds").read_text()), time.perf_counter() - began


def csv_seconds(scratch, columns):
    path = Path(scratch, "metrics.csv")
    path.write_text(f"step,{','.join(names(columns))}\n1{',1' * columns}\n")
    aiotb.read(path).keys()  # the imports are not timed
    began = time.process_time()
    run = aiotb.read(path)
    assert sum(len(run.scalars(*key)) for key in run.keys()) == columns
    return time.process_time() - began


def report(scale=1.0):
    def so_many(count):
        return max(2, int(count * scale))

    figure = "{:.3g}".format
    runs, points = so_many(100), so_many(10**7)
    fast, slow = isolated(slow_leaderboard, runs)
    first, second = isolated(slow_board, so_many(40))
    wrote, read = isolated(wandb_seconds, so_many(10**5) * 10)
    rows = {
        f"One key's leaderboard of {runs} runs of 85 keys, s: fast disk, 2 ms a call": (fast, slow),
        f"Until the board shows a point among {so_many(40)} such runs, s: first, next": (
            first,
            second,
        ),
        "Share of a sweep that is read again, once it outgrows the cache": [
            isolated(share_read_again, 12, so_many(100_000))
        ],
        f"`compare`, `show` and `check` on {points:,} points, MiB": isolated(long_curve, points),
        "Requests for each directory, to find an hour's keys in a bucket": [
            isolated(requests_for_keys, so_many(120))
        ],
        f"Share of a core that {runs} idle runs cost `watch`": [
            isolated(idle_share, runs, so_many(20))
        ],
        f"Time to read {so_many(500) * 10:,} columns of CSV, against a tenth of them": [
            isolated(csv_seconds, so_many(500) * 10) / isolated(csv_seconds, so_many(500))
        ],
        f"{so_many(10**5) * 10:,} points, s: wandb writes them, aiotb reads them": (wrote, read),
    }
    cells = [(title, ", ".join(map(figure, figures))) for title, figures in rows.items()]
    print_table("Large runs and slow storage", ("Figure", "Measured"), cells)


if __name__ == "__main__":  # the command, on a slow disk
    slow_down(os.environ[SLOW_FOLDER])
    sys.exit(main())
