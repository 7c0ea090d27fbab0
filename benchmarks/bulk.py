"""What it costs to write a large table, and to keep many loggers in one process."""

import json
import threading
import time
from pathlib import Path

import aiotb
from benchmarks.harness import medians, names, print_table, warm_up

TABLES = {
    "Code": lambda: [{"code": "    if (x[i] < 0) {\n" * 400, "n": n} for n in range(1000)],
    "Russian": lambda: [{"text": "ответ " * 730, "n": n} for n in range(1000)],
    "Numbers": lambda: [dict.fromkeys("abcdefgh", n / 7) for n in range(45_000)],
}
LOGGERS, STEPS = 200, 5


def table(scratch, kind):
    """Its megabytes as JSON and on the disk, and the CPU time, which mostly holds the GIL."""
    rows = TABLES[kind]()
    warm_up("aiotb", scratch)
    start = time.process_time()
    with aiotb.SyncLogger(f"{scratch}/run") as logger:
        logger.table("samples", rows, 0)
    seconds = time.process_time() - start
    stored = sum(file.stat().st_size for file in Path(scratch, "run").rglob("*tfevents*"))
    return len(json.dumps(rows, ensure_ascii=False).encode()) / 1e6, stored / 1e6, seconds


def most_threads(scratch):
    loggers = [aiotb.SyncLogger(f"{scratch}/{number}") for number in range(LOGGERS)]
    row, most = dict.fromkeys(names(20), 1.0), 0
    for step in range(STEPS):
        for logger in loggers:
            logger.scalars(row, step)
        while any(logger.stats().written < len(row) * (step + 1) for logger in loggers):
            time.sleep(0.01)
            most = max(most, threading.active_count())
    for logger in loggers:
        logger.close()
    return (most,)


def report():
    found = medians(table, [(kind,) for kind in TABLES], rounds=3)
    rows = [(kind, *(f"{each:.3g}" for each in figures)) for (kind,), figures in found.items()]
    print_table("A large table", ("Cells", "MB as JSON", "MB on disk", "CPU seconds"), rows)
    [[threads]] = medians(most_threads, [()], rounds=3).values()
    print_table("Many loggers in one process", ("Loggers", "Most threads"), [(LOGGERS, threads)])
