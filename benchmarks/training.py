"""What the training layer and the Lightning adapter add to a step."""

import time

import aiotb
from aiotb.training import Reporter
from benchmarks import lightning_step
from benchmarks.harness import isolated, medians, opened, print_table, warm_up


def one_call(scratch, subject):
    warm_up(subject, scratch)
    calls, start = 10_000 if subject == "torch" else 300_000, time.perf_counter()
    if subject == "torch":
        with opened(subject, scratch) as log:
            for step in range(calls):
                log("loss", 0.5, step)
    else:
        with aiotb.SyncLogger(scratch) as logger, Reporter(logger, every=10**9) as reporter:
            for _ in range(calls):
                reporter.update({"loss": 0.5, "accuracy": 0.5}, count=32)
    return [(time.perf_counter() - start) / calls]


def lightning(scratch):
    return lightning_step.measure()


def report():
    (ours,), (torch,) = medians(one_call, [("aiotb",), ("torch",)]).values()
    row = f"{ours * 1e6:.2f}", f"{torch * 1e6:.0f}", f"{ours / torch:.3f}"
    header = "µs for an update of two values", "µs for torch's `add_scalar`", "Ratio"
    print_table("A reporter on which nothing fires", header, [row])
    rows, steps = [], isolated(lightning)
    (bare, _), (stock, in_stock) = steps["none"], steps["stock"]
    for logger, (total, inside) in steps.items():
        times = (f"{seconds * 1e6:z.0f}" for seconds in (total, total - bare, inside))
        shares = (total - bare) / (stock - bare), inside / in_stock
        rows.append((logger, *times, *(f"{share:z.2f}" for share in shares)))
    header = (
        "Logger",
        "µs a step",
        "Added",
        "In the logger",
        "Added, of stock's",
        "In it, of stock's",
    )
    print_table("A Lightning step", header, rows)
