"""How the ranks of one run differ: how far each has come, and which is slow or has gone silent.

A curve that is merged over the ranks hides all of this.
"""

import math
from collections import defaultdict
from collections.abc import Iterator
from itertools import filterfalse
from statistics import median
from typing import NamedTuple, get_args

import numpy as np

from aiotb.format.points import Array, Key, Kind, Points, is_monitored
from aiotb.reading.opened import OpenRun

_TIMERS = "time/"
_WELL_ABOVE = 1.5  # times the median of the other ranks
_SHORTEST_DELAY = 0.002  # seconds; below this, ranks differ by chance
_SHORTEST_SILENCE = 2.0  # seconds
_PAUSES_IN_A_SILENCE = 5


class Activity(NamedTuple):
    """What one rank's program has logged. The monitor's keys go on while a program hangs."""

    step: int
    key: Key
    """A key that has reached that step."""
    wall_time: float
    """Of its last record of any kind."""
    longest_pause: float
    """Between two steps of its most regular key. Infinite if no key has two steps."""


class SlowRank(NamedTuple):
    rank: int
    seconds: float
    """Its mean time for a step."""
    others: float
    """The median of the other ranks' means."""


def activity_by_rank(run: OpenRun) -> dict[int, Activity]:
    """The activity of each rank that has logged anything."""
    found: dict[int, list[Activity]] = defaultdict(list)
    for kind in get_args(Kind):
        for key in filterfalse(is_monitored, run.keys(kind)):
            for rank, parts in _points_by_rank(run, key, kind).items():
                step = max(int(points.steps.max()) for points in parts)
                wall_time = max(float(points.wall_times.max()) for points in parts)
                found[rank].append(Activity(step, key, wall_time, _longest_pause(parts[-1])))
    return {
        rank: max(own, key=lambda each: each.step)._replace(
            wall_time=max(each.wall_time for each in own),
            longest_pause=min(each.longest_pause for each in own),
        )
        for rank, own in sorted(found.items())
    }


def fallen_silent(run: OpenRun, activities: dict[int, Activity]) -> list[int]:
    """The ranks that stopped logging long before another one did, the earliest first."""
    if not activities:
        return []
    latest = max(activities.values(), key=lambda each: each.wall_time)
    shortest = _SHORTEST_SILENCE + 2 * run.store.flush_interval  # for what is not yet written
    silent = [
        rank
        for rank, own in activities.items()
        if own.step < latest.step
        and latest.wall_time - own.wall_time
        > max(shortest, _PAUSES_IN_A_SILENCE * own.longest_pause)
    ]
    return sorted(silent, key=lambda rank: activities[rank].wall_time)


def timers(run: OpenRun) -> Iterator[Key]:
    """Other tools put counts below "time/", such as "time/fps", but define no key."""
    for key in run.keys("scalar", [f"{_TIMERS}*"]):
        stored = run.find(key, "scalar")
        if stored and stored.key == stored.source and stored.definition is not None:
            yield key


def slow_timers(run: OpenRun) -> dict[Key, SlowRank]:
    """The timers that have a slow rank, with the one that loses the most time first."""
    found = [(key, slow) for key in timers(run) if (slow := slowest_rank(run, key))]
    return dict(sorted(found, key=lambda pair: pair[1].others - pair[1].seconds))


def slowest_rank(run: OpenRun, key: Key, step: int | None = None) -> SlowRank | None:
    """The rank whose time is well above the others', at one step or over all, if there is one."""
    means = {}
    for rank in _points_by_rank(run, key, "scalar"):
        series = run.of_rank(rank).scalars(*key, x="step")
        seconds = series.values if step is None else series.values[series.steps == step]
        if np.isfinite(seconds).any():
            means[rank] = float(seconds[np.isfinite(seconds)].mean())
    if len(means) < 2:
        return None
    rank = max(means, key=means.__getitem__)
    slow = SlowRank(rank, means.pop(rank), median(means.values()))
    is_slow = slow.seconds > max(_WELL_ABOVE * slow.others, slow.others + _SHORTEST_DELAY)
    return slow if is_slow else None


def _points_by_rank(run: OpenRun, key: Key, kind: Kind) -> dict[int, list[Points]]:
    """A `SummaryWriter`'s files have no rank, but its journal knows the launcher's."""
    stored = run.find(key, kind)
    by_rank = defaultdict(list)
    shared = {each.path: each for row in run.journals for each in row if not each.has_own_file}
    for file, points in stored.parts if stored else ():
        by_rank[shared[file.path].rank if file.path in shared else file.rank].append(points)
    return by_rank


def _longest_pause(points: Points) -> float:
    pauses: Array = np.diff(points.wall_times)[np.diff(points.steps) != 0]
    return float(pauses.max()) if len(pauses) else math.inf
