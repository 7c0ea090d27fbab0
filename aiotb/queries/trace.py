"""Timers' spans and the monitor's stalls in the Trace Event format, which Perfetto opens.

Each rank of each run is a process there, and each task or thread is one of its threads. Times are
microseconds since 1970.
"""

import json
from collections.abc import Iterator, Mapping
from itertools import count
from typing import Any, BinaryIO

from aiotb.format.media import decode_text
from aiotb.format.points import STALLS
from aiotb.reading.listing import matches
from aiotb.reading.opened import OpenRun
from aiotb.reading.spans import Timeline, timelines

_TraceEvent = dict[str, Any]


def write(file: BinaryIO, runs: Mapping[str, OpenRun], patterns: list[str] | None) -> None:
    file.write(b'{"displayTimeUnit": "ms", "traceEvents": [')
    for position, event in enumerate(_events(runs, patterns)):
        file.write((b",\n" if position else b"\n") + json.dumps(event).encode())
    file.write(b"\n]}\n")


def _events(runs: Mapping[str, OpenRun], patterns: list[str] | None) -> Iterator[_TraceEvent]:
    numbers = count(1)  # Perfetto wants processes and threads to have small, distinct numbers
    for name, run in runs.items():
        all_timelines, stalls = list(timelines(run)), _stalls_by_rank(run)
        ranks = sorted({*stalls, *(timeline.rank for timeline in all_timelines)})
        for rank in ranks:
            process = next(numbers)
            title = f"{name}, rank {rank}" if ranks != [0] else name
            yield {"ph": "M", "name": "process_name", "pid": process, "args": {"name": title}}
            own = [timeline for timeline in all_timelines if timeline.rank == rank]
            yield from _spans(own, patterns, process, numbers)
            for wall_time, text in stalls.get(rank, ()):
                mark = {"ph": "i", "s": "p", "name": "stall", "ts": _microseconds(wall_time)}
                yield mark | {"pid": process, "tid": process, "args": {"stacks": text}}


def _spans(
    own: list[Timeline], patterns: list[str] | None, process: int, numbers: Iterator[int]
) -> Iterator[_TraceEvent]:
    lane_names = {lane: name for timeline in own for lane, name in timeline.lane_names.items()}
    threads: dict[int, int] = {}  # by lane
    for key, *columns in (spans for timeline in own for spans in timeline.spans):
        if patterns and not any(matches(key.name, pattern) for pattern in patterns):
            continue
        for lane, step, end, seconds in zip(*(each.tolist() for each in columns), strict=True):
            if lane not in threads:
                threads[lane] = next(numbers)
                title = {"name": "thread_name", "args": {"name": lane_names.get(lane, "unnamed")}}
                yield {"ph": "M", "pid": process, "tid": threads[lane], **title}
            yield {
                "ph": "X",
                "name": key.name.removeprefix("time/"),
                "pid": process,
                "tid": threads[lane],
                "ts": _microseconds(end - seconds),
                "dur": _microseconds(end) - _microseconds(end - seconds),
                "args": {"step": step} | ({"split": key.split} if key.split else {}),
            }


def _stalls_by_rank(run: OpenRun) -> dict[int, list[tuple[float, str]]]:
    found = run.find(STALLS, "text")
    stalls: dict[int, list[tuple[float, str]]] = {}
    if found is None:
        return stalls
    for part in found.parts:
        values = found._replace(parts=[part]).values()
        stalls.setdefault(part.file.rank, []).extend((at, decode_text(v)) for _, at, v in values)
    return stalls


def _microseconds(seconds: float) -> int:
    return round(seconds * 1e6)
