"""The rows of a leaderboard: a run's, a group's mean over its seeds, and how two groups differ."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np

from aiotb.format.media.extras import require
from aiotb.format.points import Key
from aiotb.queries.grouping import Group, Profile
from aiotb.queries.readings import Course, Entry, Reading, mean
from aiotb.reading.direction import Direction
from aiotb.render.wording import tally

Mark: TypeAlias = Literal["one seed", "short", "diverged", "empty"] | None

_CONFIDENCE = 0.95
_NEAR_THE_END = 0.1  # as a share of the way: a run that stops before that is short in any case


class Column(NamedTuple):
    title: str
    """The key's name, followed by its split if the table has several splits of that name."""
    key: Key
    direction: Direction


class Difference(NamedTuple):
    """A group's mean less the baseline's, and Welch's interval, which takes two seeds in each."""

    difference: float
    low: float | None
    high: float | None

    def verdict(self, direction: Direction) -> str:
        if self.low is None or self.high is None:
            return "one seed"
        if not (self.low > 0 or self.high < 0):
            return "within noise"
        return "better" if (self.low > 0) == direction.higher_is_better else "worse"


@dataclass(frozen=True)
class Row:
    """One run, or one group of runs. What a row has for each key is by its column's title."""

    name: str
    status: str
    step: int | None
    """The step of the best point if that was asked for, or else the last of any of the keys."""
    place: float | None
    """Where on the leaderboard's axis the ranked value was logged."""
    hparams: dict[str, Any]
    """Those that differ among the runs or, for a group, those that it was formed by."""
    metrics: dict[str, float | None]
    """None where the run has no point. For a group, the mean of the seeds that count."""
    mark: Mark = None
    """A row that is short, diverged or empty comes last, in that order."""
    profile: Profile | None = None
    """A run's labels, note and so on."""
    wall_time: float | None = None
    """When a run last logged one of the keys."""
    members: tuple["Row", ...] = ()
    """A group's runs. Its mean leaves out those that have a mark."""
    std: dict[str, float | None] = field(default_factory=dict)
    count: dict[str, int] = field(default_factory=dict)
    versus_baseline: dict[str, Difference] | None = None
    is_baseline: bool = False


def run_row(
    profile: Profile, hparams: dict[str, Any], entry: Entry, columns: Sequence[Column], best: bool
) -> Row:
    own = {each.title: entry.readings.get(each.key, Reading()) for each in columns}
    ranked = entry.readings.get(entry.basis.key, Reading()) if entry.basis.key else Reading()
    last_step = max((each.step for each in own.values() if each.step is not None), default=None)
    times = (each.wall_time for each in own.values() if math.isfinite(each.wall_time))
    return Row(
        profile.name,
        profile.status,
        step=ranked.step if best else last_step,
        place=entry.place,
        hparams=hparams,
        metrics={title: each.value for title, each in own.items()},
        mark=_mark(entry, ranked),
        profile=profile,
        wall_time=max(times, default=None),
    )


def _mark(entry: Entry, ranked: Reading) -> Mark:
    """A run whose loss is NaN has diverged, however good its last score was."""
    if entry.has_diverged:
        return "diverged"
    if entry.is_short and ranked.has_points:
        return "short"
    return "empty" if ranked.value is None else None


def falls_short(course: Course, goal: float) -> bool:
    """Whether a run lacks more of the way than seeds that log at steps of their own do."""
    lacking = goal - course.end
    return lacking > 0 and (lacking >= course.interval or lacking > _NEAR_THE_END * abs(goal))


def stragglers(seeds: Mapping[str, tuple[str, Course]]) -> tuple[list[str], float | None]:
    """The seeds, each given as its status and its course, that stand short of the others.

    If all but those are still running, the second result is the place where they have all been.
    """
    finished = [course.end for status, course in seeds.values() if status == "finished"]
    goal = max(finished or (course.end for _, course in seeds.values()), default=0)

    def is_short(status: str, course: Course) -> bool:
        if status == "unknown":  # other tools record no ending, so it may well have finished
            return falls_short(course, goal)
        return status != "finished" and course.end < goal

    short = [name for name, seed in seeds.items() if is_short(*seed)]
    ended = [name for name, (status, _) in seeds.items() if status != "running"]
    if len(ended) < len(seeds) and set(ended) <= set(short):
        return ended, min(course.end for status, course in seeds.values() if status == "running")
    return short, None


def group_row(group: Group, members: Sequence[Row], best: bool) -> Row:
    """A group's mean over its unmarked seeds. If there is none, it shows what the others have."""
    marks: tuple[Mark, ...] = None, "short", "diverged", "empty"
    mark = next(each for each in marks if any(row.mark == each for row in members))
    seeds = [row for row in members if row.mark == mark]
    metrics: dict[str, float | None] = {}
    std: dict[str, float | None] = {}
    count = {}
    for title in members[0].metrics:
        values = [value for row in seeds if (value := row.metrics[title]) is not None]
        finite = [] if mark == "diverged" else list(filter(math.isfinite, values))
        metrics[title] = mean(finite) if finite else math.nan if values else None
        std[title] = _deviation(finite) if len(finite) > 1 else None
        count[title] = len(finite)

    def typical(places: Sequence[Any]) -> Any:
        """The furthest or, since the seeds' best points lie anywhere, the middle one."""
        known = sorted(place for place in places if place is not None)
        return known[len(known) // 2 if best else -1] if known else None

    statuses = [row.status for row in members]
    return Row(
        group.name,
        status=statuses[0] if len(set(statuses)) == 1 else tally(statuses),
        step=typical([row.step for row in seeds]),
        place=typical([row.place for row in seeds]),
        hparams=group.hparams,
        metrics=metrics,
        mark=mark or ("one seed" if len(seeds) == 1 < len(members) else None),
        wall_time=max((row.wall_time for row in members if row.wall_time), default=None),
        members=tuple(members),
        std=std,
        count=count,
    )


def _deviation(values: Sequence[float]) -> float:
    """The sample deviation, which is exactly 0 for equal values."""
    with np.errstate(all="ignore"):
        return float(np.std(np.subtract(values, values[0]), ddof=1))


def against(baseline: Row, row: Row) -> Row:
    """The row, with its difference from the baseline in each column where both have a mean."""
    if row is baseline:
        return replace(row, is_baseline=True)
    is_comparable = row.mark in (None, "one seed")
    titles = [title for title in row.metrics if row.count[title] and baseline.count[title]]
    differences = {title: _difference(row, baseline, title) for title in titles if is_comparable}
    return replace(row, versus_baseline=differences)


def _difference(row: Row, baseline: Row, title: str) -> Difference:
    difference = (row.metrics[title] or 0.0) - (baseline.metrics[title] or 0.0)
    counts = np.array([row.count[title], baseline.count[title]])
    if counts.min() < 2:
        return Difference(difference, None, None)
    errors = np.array([row.std[title], baseline.std[title]]) / np.sqrt(counts)
    error = math.hypot(*errors)
    if not 0 < error < math.inf:
        return Difference(difference, difference - error, difference + error)
    freedom = 1 / np.sum((errors / error) ** 4 / (counts - 1))  # Welch and Satterthwaite's
    special = require("scipy.special", extra="scipy", by="a baseline")
    margin = float(special.stdtrit(freedom, (1 + _CONFIDENCE) / 2)) * error
    return Difference(difference, difference - margin, difference + margin)
