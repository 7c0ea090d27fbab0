"""What a trainer feels: its slowest calls, its loop's lag, and the time that the writer takes."""

import asyncio
import contextlib
import time

import numpy as np

import aiotb
from benchmarks.harness import PEERS, medians, names, opened, print_table, warm_up

SECONDS = 3


def call_times(scratch, subject):
    warm_up(subject, scratch)
    keys, times, clock = names(10), [], time.perf_counter
    with opened(subject, f"{scratch}/run") as log:
        for step in range(2_000 if subject in PEERS else 100_000):
            for key in keys:
                start = clock()
                log(key, 0.5, step)
                times.append(clock() - start)
    return np.percentile(times, [50, 99.9])


def loop_lag(scratch, subject):
    """1,000 tasks each log every 100 ms, while a heartbeat asks to be woken every millisecond."""

    async def produce(log, name, delay):
        await asyncio.sleep(delay)
        for step in range(10 * SECONDS):
            if pending := log(name, 0.5, step):
                await pending
            await asyncio.sleep(0.1)

    async def main():
        async with contextlib.AsyncExitStack() as stack:
            if subject == "aiotb":
                logger = aiotb.Logger(f"{scratch}/run", layout="run")
                log = (await stack.enter_async_context(logger)).scalar
            else:
                log = stack.enter_context(opened(subject, f"{scratch}/run"))
            tasks = [produce(log, name, number / 10_000) for number, name in enumerate(names(1000))]
            producers, lags = asyncio.gather(*tasks), []
            await asyncio.sleep(0.2)  # starting the tasks is not the logger's doing
            while not producers.done():
                start = time.perf_counter()
                await asyncio.sleep(0.001)
                lags.append(time.perf_counter() - start - 0.001)
            return np.percentile(lags, [99, 100])

    warm_up(subject, scratch)
    return asyncio.run(main())


def share_taken(scratch, subject):
    """A pure-Python step that logs 20 scalars every 10 ms: the shares of its time that it loses.

    The step never waits of its own accord, so whenever it is off the CPU another thread has the
    GIL. That needs no second run to compare with, which would differ by more than is measured.
    """
    warm_up(subject, scratch)
    keys, clock, in_calls, held_up = names(20), time.perf_counter, 0.0, 0.0
    with opened(subject, f"{scratch}/run") as log:
        for step in range(50 + 100 * SECONDS):
            if step == 50:  # the directories are made by now
                began, in_calls, held_up = clock(), 0.0, 0.0
            start = clock()
            for key in keys:
                log(key, 0.5, step)
            cpu, logged = time.thread_time(), clock()
            while (now := clock()) < logged + 0.01:
                pass
            in_calls += logged - start
            held_up += now - logged - (time.thread_time() - cpu)
        total = clock() - began
    return in_calls / total, max(0, held_up / total)


def report():
    subjects = [(subject,) for subject in ("nothing", "aiotb", *PEERS)]
    calls, lags, shares = (
        medians(each, subjects, 3) for each in (call_times, loop_lag, share_taken)
    )
    header = [
        "Writer",
        "Median call, µs",
        "99.9th percentile, µs",
        "Loop lag: 99th, ms",
        "Worst, ms",
    ]
    header += ["Step's time in calls, %", "Waiting for the GIL, %"]
    rows = [
        [
            *case,
            *(f"{seconds * 1e6:.3g}" for seconds in calls[case]),
            *(f"{seconds * 1e3:.1f}" for seconds in lags[case]),
            *(f"{100 * share:.2f}" for share in shares[case]),
        ]
        for case in subjects
    ]
    print_table("What the trainer feels", header, rows)
