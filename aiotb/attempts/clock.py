"""The "time" axis: the seconds for which a run had been running."""

import contextlib
import math
from bisect import bisect
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from aiotb.attempts.journals import HEARTBEAT_INTERVAL, Journal, events_in
from aiotb.format.points import Array
from aiotb.storage import Store

_TAIL = 1 << 12  # bytes


class Clock(NamedTuple):
    """The stretches of wall time in which a run was running, in order. The last has no end."""

    starts: Sequence[float]
    ends: Sequence[float] = (math.inf,)

    def running_times(self, wall_times: Array) -> Array:
        """The gaps between stretches are left out, and a time within one is that of its start."""
        starts, lengths = np.array(self.starts), np.subtract(self.ends, self.starts)
        earlier = np.r_[0, lengths[:-1].cumsum()]
        which = (starts.searchsorted(wall_times, side="right") - 1).clip(min=0)
        return np.asarray(earlier[which] + (wall_times - starts[which]).clip(0, lengths[which]))

    def covers(self, wall_times: Array) -> bool:
        """A point may be a little older than its journal, which another thread begins."""
        return not (wall_times < self.starts[0] - HEARTBEAT_INTERVAL).any()


def restart_times(journals: Sequence[Journal]) -> list[float]:
    """When each launch but the first began. The lowest rank speaks for the others."""
    rank = min((journal.rank for journal in journals), default=0)
    return sorted(_start(journal) for journal in journals if journal.rank == rank)[1:]


def clock_of(journals: Sequence[Journal], last_writes: Callable[[], Array]) -> Clock | None:
    """The clock of a run's attempts, or None if it has none. Ranks that overlap count once.

    `last_writes` gives the time of each event file's last record. It is asked only about an attempt
    that was killed, since that one worked on for a while after its last heartbeat.
    """
    restarts = [*restart_times(journals), math.inf]
    starts: list[float] = []
    ends: list[float] = []
    for journal in sorted(journals, key=_start):
        start = _start(journal)
        end = max(start, _end(journal, restarts[bisect(restarts, start)], last_writes))
        if starts and start <= ends[-1]:
            ends[-1] = max(ends[-1], end)
        else:
            starts.append(start)
            ends.append(end)
    return Clock(starts, [*ends[:-1], math.inf]) if starts else None


def _start(journal: Journal) -> float:
    return float(journal.beginning.wall_time)


def _end(journal: Journal, next_launch: float, last_writes: Callable[[], Array]) -> float:
    if (ending := journal.ending()) is not None:
        return float(ending.wall_time)
    if next_launch == math.inf:
        return math.inf
    heartbeat, writes = journal.last_heartbeat(), last_writes()
    is_its_own = writes < min(next_launch, heartbeat + 2 * HEARTBEAT_INTERVAL)
    return float(writes[is_its_own].max(initial=heartbeat))


def last_write(store: Store, path: str, size: int) -> float:
    """The wall time of an event file's last record, or NaN if that is no small one."""
    with contextlib.suppress(FileNotFoundError):  # deleted since it was listed
        for event in events_in(store.read(path, max(0, size - _TAIL), size), backwards=True):
            return float(event.wall_time)
    return math.nan
