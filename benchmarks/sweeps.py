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
    """Seconds for each reader to name the best run, and how many files aiotb opened for it.

    tbparse takes minutes, so it reads a tenth of the runs, and its time is multiplied by ten.
    """
    import pandas  # noqa: F401 (imports are not timed)
    import tbparse  # noqa: F401

    sweep, tenth = f"{scratch}/all", f"{scratch}/tenth"
    write_sweep(sweep, runs, KEYS, STEPS, layout)
    write_sweep(tenth, runs // 10, KEYS, STEPS, layout)
    winner = winner_by_aiotb(tenth)
    start = time.perf_counter()
    assert winner_by_tbparse(tenth) == winner
    seconds = [10 * (time.perf_counter() - start)]
    for question in ({}, *OTHER_QUESTIONS.values()):
        start = time.perf_counter()
        winner_by_aiotb(sweep, **question)
        seconds.append(time.perf_counter() - start)

    opened = set()
    sys.addaudithook(lambda event, details: event == "open" and opened.add(str(details[0])))
    winner_by_aiotb(sweep)
    return *seconds, sum(path.startswith(scratch) for path in opened)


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
        theirs, ours, *others, files = isolated(leaderboard_costs, runs, layout)
        figures = f"{ours:.3g}", f"{theirs:.3g}", f"{theirs / ours:.3g}", f"{files / runs:.3g}"
        rows.append((f"`{layout}`", *figures, *(f"{seconds:.3g}" for seconds in others)))
    title = f"The leaderboard of one key: {runs:,} runs of {len(KEYS)} keys and {STEPS} steps"
    header = "Layout", "aiotb, s", "tbparse, s", "Times faster", "Files opened a run"
    header += tuple(f"With {flag}, s" for flag in OTHER_QUESTIONS)
    print_table(title, header, rows)
    peak = f"{isolated(watch_cost, runs):.0f}"
    print_table("`aiotb watch`", ("Curves of 2,000 points", "Peak MiB"), [(f"{runs:,}", peak)])
