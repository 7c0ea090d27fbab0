"""A sweep of many runs: the leaderboard beside tbparse, and the memory that `watch` takes."""

import contextlib
import io
import sys
import time

import numpy as np

import aiotb
from aiotb.cli import main
from benchmarks.harness import isolated, names, peak_mib, print_table

KEYS, STEPS = names(50), 100
OTHER_QUESTIONS = {"`--best`": {"best": True}, "`--at`": {"at": STEPS // 2}}


def write_sweep(folder, runs, keys, steps, layout="key"):
    random = np.random.default_rng(0)
    for run in range(runs):
        hparams = {"lr": 10.0 ** -(run % 4), "seed": run // 4}
        with aiotb.SyncLogger(f"{folder}/run-{run}", hparams=hparams, layout=layout) as logger:
            for step in range(steps):
                logger.scalars(dict(zip(keys, random.random(len(keys)), strict=True)), step)


def winner_by_aiotb(folder, **question):
    return aiotb.read_runs(folder).summary(KEYS[0], **question).index[0]


def winner_by_tbparse(folder):
    from tbparse import SummaryReader

    points = SummaryReader(folder, extra_columns={"dir_name"}, event_types={"scalars"}).scalars
    last = points[(points.tag == KEYS[0]) & (points.step == STEPS - 1)]
    return last.dir_name[last.value.idxmax()].partition("/")[0]


def leaderboard_costs(scratch, runs, layout):
    """How much faster than tbparse aiotb names the best run, its seconds, and the files it opens.

    tbparse takes minutes, so the two are compared on a tenth of the runs.
    """
    sweep, tenth = f"{scratch}/all", f"{scratch}/tenth"
    write_sweep(sweep, runs, KEYS, STEPS, layout)
    write_sweep(tenth, runs // 10, KEYS, STEPS, layout)
    taken, winners, seconds = [], set(), []
    for winner_by in (winner_by_aiotb, winner_by_tbparse):
        winner_by(f"{tenth}/run-0")  # imports are not timed
        start = time.perf_counter()
        winners.add(winner_by(tenth))
        taken.append(time.perf_counter() - start)
    assert len(winners) == 1, winners

    for question in ({}, *OTHER_QUESTIONS.values()):
        start = time.perf_counter()
        winner_by_aiotb(sweep, **question)
        seconds.append(time.perf_counter() - start)

    opened = set()
    sys.addaudithook(lambda event, details: event == "open" and opened.add(str(details[0])))
    winner_by_aiotb(sweep)
    return taken[1] / taken[0], *seconds, sum(path.startswith(scratch) for path in opened)


def watch_mib(scratch, folder):
    with contextlib.redirect_stdout(io.StringIO()):
        assert main(["watch", folder, "--once"]) == 0
    return peak_mib()


def watch_cost(scratch, runs):
    write_sweep(scratch, runs, KEYS[:1], 2000)
    return isolated(watch_mib, scratch)


def report(runs=1000):
    rows = []
    for layout in ("key", "split"):
        *figures, files = isolated(leaderboard_costs, runs, layout)
        rows.append((f"`{layout}`", *(f"{each:.3g}" for each in (*figures, files / runs))))
    title = f"The leaderboard of one key: {runs:,} runs of {len(KEYS)} keys and {STEPS} steps"
    others = (f"With {flag}" for flag in OTHER_QUESTIONS)
    header = "Layout", "Times faster than tbparse", "Seconds", *others, "Files opened a run"
    print_table(title, header, rows)
    peak = f"{isolated(watch_cost, runs):.0f}"
    print_table("`aiotb watch`", ("Curves of 2,000 points", "Peak MiB"), [(f"{runs:,}", peak)])
