"""How the ranks of one run differ: how far each has come, and which is slow or has gone silent.

A curve that is merged over the ranks hides all of this.
"""

import math
from collections import defaultdict
from collections.abc import Collection, Iterator
from functools import reduce
from itertools import filterfalse
from statistics import median
from typing import NamedTuple, get_args

import numpy as np

from aiotb.format.points import Array, Key, Kind, Points, is_monitored
from aiotb.reading.opened import OpenRun
from aiotb.reading.stored import Stored

_TIMERS = "time/"
_WELL_ABOVE = 1.5  # times the median of the other ranks
_FAR_ABOVE, _FEW_STEPS = 3, 2  # what it takes if no more steps than that have been timed
_SHORTEST_DELAY = 0.002  # seconds; below this, ranks differ by chance
_SHORTEST_SILENCE = 2.0  # seconds
_PAUSES_IN_A_SILENCE = 5
_RECENT_POINTS = 10_000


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


def activity_by_rank(run: OpenRun, keys: Collection[Key] | None = None) -> dict[int, Activity]:
    """The activity of each rank that has logged anything, or any of these scalars.

    A point is a sign of life even if it is superseded, as those of ranks that share a folder
    through `SummaryWriter` are.
    """
    found: dict[int, list[Activity]] = defaultdict(list)
    kinds: tuple[Kind, ...] = get_args(Kind) if keys is None else ("scalar",)
    for kind in kinds:
        for key in filterfalse(is_monitored, run.keys(kind) if keys is None else keys):
            for rank, stored in by_rank(run, run.stored(key, kind)).items():
                points = max((p.points for p in stored.parts), key=lambda own: own.wall_times.max())
                step, wall_time = int(points.steps.max()), float(points.wall_times.max())
                found[rank].append(Activity(step, key, wall_time, _longest_pause(points)))
    began = {each.rank: each.beginning.wall_time for folder in run.journals for each in folder}
    return {rank: _in_all(own, began.get(rank, 0)) for rank, own in sorted(found.items())}


def _in_all(activities: list[Activity], began: float) -> Activity:
    """An earlier attempt may have come further than this one has."""
    return max(activities, key=lambda each: (each.wall_time >= began, each.step))._replace(
        wall_time=max(each.wall_time for each in activities),
        longest_pause=min(each.longest_pause for each in activities),
    )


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


def first_to_diverge(run: OpenRun, key: Key) -> int | None:
    """The rank whose curve stopped being finite for good before all the others', if one did."""
    since = {}
    for rank, stored in by_rank(run, run.find(key, "scalar")).items():
        series = stored.series()
        after_the_last_finite = np.flatnonzero(np.isfinite(series.values)).max(initial=-1) + 1
        since[rank] = min(series.steps[after_the_last_finite:][:1], default=math.inf)
    first, *others = sorted(since, key=since.__getitem__) or [0]
    return first if others and since[first] < since[others[0]] else None


def timers(run: OpenRun) -> Iterator[Key]:
    """Other tools put counts below "time/", such as "time/fps", but define no key."""
    for key in run.keys("scalar", [f"{_TIMERS}*"]):
        stored = run.find(key, "scalar")
        if stored and stored.key == stored.source and stored.definition is not None:
            yield key


def slow_timers(run: OpenRun, keys: Collection[Key] | None = None) -> dict[Key, SlowRank]:
    """The timers that have a slow rank, with the one that loses the most time first."""
    asked = (key for key in timers(run) if keys is None or key in keys)
    found = [(key, slow) for key in asked if (slow := slowest_rank(run, key))]
    return dict(sorted(found, key=lambda pair: pair[1].others - pair[1].seconds))


def slowest_rank(run: OpenRun, key: Key, step: int | None = None) -> SlowRank | None:
    """The rank whose time is well above the others', at one step or at those that all have timed.

    A step's work changes as training goes on, so times at different steps say nothing of the ranks.
    """
    timed = {}
    for rank, stored in by_rank(run, run.of_rank(None).find(key, "scalar")).items():
        series = stored.series()
        is_timed = np.isfinite(series.values) & (step is None or series.steps == step)
        if is_timed.any():
            timed[rank] = series.steps[is_timed], series.values[is_timed]
    if len(timed) < 2:
        return None
    shared = reduce(np.intersect1d, (steps for steps, _ in timed.values()))
    if not len(shared):
        return None
    means = {rank: float(own[np.isin(at, shared)].mean()) for rank, (at, own) in timed.items()}
    rank = max(means, key=means.__getitem__)
    slow = SlowRank(rank, means.pop(rank), median(means.values()))
    factor = _FAR_ABOVE if step is None and len(shared) <= _FEW_STEPS else _WELL_ABOVE
    is_slow = slow.seconds > max(factor * slow.others, slow.others + _SHORTEST_DELAY)
    return slow if is_slow else None


def by_rank(run: OpenRun, stored: Stored | None) -> dict[int, Stored]:
    """Each rank's points. A `SummaryWriter`'s files have no rank, but its journal has."""
    if stored is None:
        return {}
    ranks = run.remembered("ranks of attempts", lambda: _ranks_of_attempts(run))
    parts = defaultdict(list)
    for part in stored.parts:
        file = part.file
        rank = file.rank if file.stores_keys else ranks.get(file.notes.attempt, file.rank)
        parts[rank].append(part)
    return {rank: stored._replace(parts=own) for rank, own in parts.items()}


def _ranks_of_attempts(run: OpenRun) -> dict[str, int]:
    return {journal.attempt: journal.rank for folder in run.journals for journal in folder}


def _longest_pause(points: Points) -> float:
    steps, wall_times = points.steps[-_RECENT_POINTS:], points.wall_times[-_RECENT_POINTS:]
    pauses: Array = np.diff(wall_times)[np.diff(steps) != 0]
    return float(pauses.max()) if len(pauses) else math.inf
