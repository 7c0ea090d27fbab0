"""Timers' spans and the monitor's stalls in the Trace Event format, which Perfetto opens.

Each rank of each run is a process there, and each task or thread is one of its threads. Times are
microseconds since 1970.
"""

import json
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator, Mapping
from itertools import count
from typing import Any, BinaryIO, NamedTuple

from aiotb.attempts.spans import Timeline, timelines
from aiotb.format.points import Key
from aiotb.queries.monitored import stalls
from aiotb.reading.listing import matches
from aiotb.reading.opened import OpenRun

_TraceEvent = dict[str, Any]

_CLOCKS_MAY_DIFFER = 20_000  # microseconds; a thread can be suspended between reading the two


class _Span(NamedTuple):
    start: int
    end: int
    key: Key
    step: int


def write(file: BinaryIO, runs: Mapping[str, OpenRun], patterns: list[str] | None) -> None:
    file.write(b'{"displayTimeUnit": "ms", "traceEvents": [')
    for position, event in enumerate(_events(runs, patterns)):
        file.write((b",\n" if position else b"\n") + json.dumps(event).encode())
    file.write(b"\n]}\n")


def _events(runs: Mapping[str, OpenRun], patterns: list[str] | None) -> Iterator[_TraceEvent]:
    numbers = count(1)  # Perfetto wants processes and threads to have small, distinct numbers
    for name, run in runs.items():
        all_timelines, all_stalls = list(timelines(run.store, run.sizes)), stalls(run)
        ranks = sorted({each.rank for each in all_stalls} | {each.rank for each in all_timelines})
        for rank in (each for each in ranks if run.rank in (None, each)):
            process = next(numbers)
            title = f"{name}, rank {rank}" if ranks != [0] else name
            yield {"ph": "M", "name": "process_name", "pid": process, "args": {"name": title}}
            own = [timeline for timeline in all_timelines if timeline.rank == rank]
            yield from _spans(own, patterns, process, numbers)
            for stall in (each for each in all_stalls if each.rank == rank):
                mark = {"ph": "i", "s": "p", "name": "stall", "ts": _microseconds(stall.wall_time)}
                yield mark | {"pid": process, "tid": process, "args": {"stacks": stall.text}}


def _spans(
    own: list[Timeline], patterns: list[str] | None, process: int, numbers: Iterator[int]
) -> Iterator[_TraceEvent]:
    lane_names = {lane: name for timeline in own for lane, name in timeline.lane_names.items()}
    lanes: dict[int, list[_Span]] = defaultdict(list)
    for key, *columns in (spans for timeline in own for spans in timeline.spans):
        if patterns and not any(matches(key.name, pattern) for pattern in patterns):
            continue
        for lane, step, end, seconds in zip(*(each.tolist() for each in columns), strict=True):
            lanes[lane].append(_Span(_microseconds(end - seconds), _microseconds(end), key, step))
    for lane, spans in lanes.items():
        left = sorted(spans, key=lambda span: (span.end, -span.start))
        while left:
            nested, left = _nested(left)
            thread = {"pid": process, "tid": next(numbers)}
            title = {"name": "thread_name", "args": {"name": lane_names.get(lane, "unnamed")}}
            yield {"ph": "M", **thread, **title}
            for start, end, key, step in nested:
                about = {"step": step} | ({"split": key.split} if key.split else {})
                times = {"ts": start, "dur": end - start}
                yield {
                    "ph": "X",
                    "name": key.name.removeprefix("time/"),
                    **thread,
                    **times,
                    "args": about,
                }


def _nested(spans: list[_Span]) -> tuple[list[_Span], list[_Span]]:
    """Split a lane's spans, sorted by their ends, into those that nest and those that cross them.

    The format wants one thread's spans to nest. A span's end and its length come from two clocks,
    so its start can be a little off, and is moved. What really crosses needs another thread.
    """
    nested: list[_Span] = []
    crossing: list[_Span] = []
    outermost: list[_Span] = []
    for span in spans:
        at = bisect_right(outermost, span.start, key=lambda each: each.end)
        start = span.start
        if at < len(outermost) and outermost[at].start < start:
            crossed = outermost[at]
            is_inside = start - crossed.start <= crossed.end - start
            start, at = (crossed.start, at) if is_inside else (crossed.end, at + 1)
        if abs(start - span.start) > _CLOCKS_MAY_DIFFER:
            crossing.append(span)
        else:
            nested.append(span._replace(start=start))
            outermost[at:] = nested[-1:]
    return sorted(nested, key=lambda span: (span.start, -span.end)), crossing


def _microseconds(seconds: float) -> int:
    return round(seconds * 1e6)
