"""How costs grow with the number of keys and of points."""

import subprocess
import sys
import time

import aiotb
from benchmarks.harness import isolated, medians, names, peak_mib, print_table, warm_up


def write(path, keys, points, **options):
    keys, start = names(keys), time.perf_counter()
    with aiotb.SyncLogger(path, **options) as logger:
        for step in range(points // len(keys)):
            for key in keys:
                logger.scalar(key, 0.5, step)
    return (time.perf_counter() - start) / points


def by_keys(scratch, keys):
    warm_up("aiotb", scratch)
    return [write(f"{scratch}/run", keys, 5_000_000, layout="run")]


def by_points(scratch, points):
    imported = peak_mib()  # so all that loads on first use counts as growth
    warm_up = f"{scratch}/warm-up"
    write(warm_up, 1, 1)
    writing, memory = write(f"{scratch}/run", 10, points), peak_mib() - imported
    start = time.perf_counter()
    with aiotb.SyncLogger(f"{scratch}/run") as logger:
        logger.scalars(dict.fromkeys(names(10), 0.5), points // 10 - 1)
    reopening = time.perf_counter() - start
    aiotb.read(warm_up).scalars(names(1)[0])
    start, run = time.perf_counter(), aiotb.read(f"{scratch}/run")
    assert sum(len(run.scalars(key)) for key in names(10)) == points
    return writing, memory, reopening, (time.perf_counter() - start) / points


def import_seconds(scratch, statement):
    timed = (
        f"import numpy, time; t = time.perf_counter(); {statement}; print(time.perf_counter() - t)"
    )
    return [float(subprocess.check_output([sys.executable, "-c", timed], cwd=scratch))]


def report():
    found = medians(by_keys, [(10**power,) for power in range(1, 5)], rounds=3)
    rows = [(f"{keys:,}", f"{seconds * 1e6:.2f}") for (keys,), (seconds,) in found.items()]
    print_table("Keys in one file, over 5 million points", ("Keys", "µs a scalar"), rows)
    rows = []
    for points in (10**6, 10**7, 10**8):
        writing, memory, reopening, reading = isolated(by_points, points)
        figures = (
            f"{writing * 1e6:.2f}",
            f"{memory:.0f}",
            f"{reopening * 1e3:.0f}",
            f"{reading * 1e6:.2f}",
        )
        rows.append((f"{points:,}", *figures))
    header = "Points", "µs to write one", "MiB above the import", "ms to reopen", "µs to read one"
    print_table("Points in a run of 10 keys", header, rows)
    statements = "import aiotb", "import aiotb; aiotb.SyncLogger('run').close()"
    found = medians(import_seconds, [(statement,) for statement in statements])
    rows = [
        (f"`{statement}`", f"{seconds * 1e3:.0f}") for (statement,), (seconds,) in found.items()
    ]
    print_table("Starting, after NumPy's own import", ("Program", "ms"), rows)
