"""The cost of reading a point back, checksums verified."""

import time

import aiotb
from benchmarks.harness import isolated, names, opened, print_table

KEYS = names(10)


def with_aiotb(path):
    run = aiotb.read(path)
    return sum(len(run.scalars(key)) for key in KEYS)


def with_accumulator(path):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    events = EventAccumulator(path, size_guidance={"scalars": 0}).Reload()
    return sum(len(events.Scalars(key)) for key in KEYS)


def with_tbparse(path):
    from tbparse import SummaryReader

    return len(SummaryReader(path).scalars)


def costs(scratch):
    sizes = {"aiotb": 500_000, "tensorboardX": 60_000}
    for subject, points in sizes.items():
        with opened(subject, f"{scratch}/{subject}") as log:
            for step in range(points // 10):
                for key in KEYS:
                    log(key, 1 / (step + 3), step)

    def cost(read, subject):
        times = []
        for _ in range(3):
            start = time.perf_counter()
            assert read(f"{scratch}/{subject}") == sizes[subject]
            times.append(time.perf_counter() - start)
        return min(times) / sizes[subject]

    return {
        ("EventAccumulator", "tensorboardX"): cost(with_accumulator, "tensorboardX"),
        ("tbparse", "tensorboardX"): cost(with_tbparse, "tensorboardX"),
        ("`aiotb.read`", "tensorboardX"): cost(with_aiotb, "tensorboardX"),
        ("`aiotb.read`", "aiotb"): cost(with_aiotb, "aiotb"),
    }


def report():
    found = isolated(costs)
    peer = found["EventAccumulator", "tensorboardX"]
    rows = [
        (*case, f"{seconds * 1e6:.3g}", f"{peer / seconds:.3g}") for case, seconds in found.items()
    ]
    print_table("Reading", ("Reader", "Files of", "µs a point", "Times faster"), rows)
