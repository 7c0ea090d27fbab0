"""The few figures that a table keeps of a run's curves, so that it need not hold their points.

This is the one place that says what a curve's last and best values are, where a run stood at a
given place, and whether it has diverged.
"""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from aiotb.format.points import Array, Definition, Key, is_monitored
from aiotb.queries.keys import Pattern, has_axis, interest, meant_by, sought
from aiotb.reading.direction import LOSS_GLOBS, Direction, direction, is_loss
from aiotb.reading.opened import OpenRun
from aiotb.reading.series import (
    Point,
    Series,
    counts_calls,
    is_further_reduction,
    measured,
    places_of,
    step_at,
)
from aiotb.render.thinning import sparkline

_POINTS_FOR_INTERVAL = 100
_AXIS_TOLERANCE = 2.0**-24  # other tools store a count of tokens as a float32


class Glance(NamedTuple):
    """A curve's last and best point, and what else `show` says of it."""

    last: float | None
    step: int | None
    best: Point | None
    direction: Direction
    points: int
    wall_time: float
    trend: str
    ranks: tuple[int, ...]
    superseded: int
    axis: str
    """The key that the curve was defined along, or else "step"."""
    place: float | None
    """Of the last point, on that axis."""
    best_place: float | None
    counts_calls: bool
    """Whether that axis holds the program's own steps, as under wandb."""

    @staticmethod
    def at(series: Series, higher_is_better: bool | None = None, trend_width: int = 0) -> "Glance":
        series = measured(series)
        way = direction(series.key.name, [series.definition], higher_is_better)
        best, places = series.best(way.higher_is_better), places_of(series)
        is_placed = places is not series.steps and len(series) > 0 and math.isfinite(places[-1])
        places = places if is_placed else series.steps
        at_best = int((series.values == best.value).argmax()) if best else 0
        return Glance(
            last=float(series.values[-1]) if len(series) else None,
            step=step_at(series, -1) if len(series) else None,
            best=best and best._replace(step=step_at(series, at_best)),
            direction=way,
            points=len(series),
            wall_time=float(np.fmax.reduce(series.wall_times, initial=-math.inf)),
            trend=sparkline(series.values, trend_width) if trend_width else "",
            ranks=series.ranks,
            superseded=0 if is_further_reduction(series) else series.superseded,
            axis=series.x_name if is_placed else "step",
            place=_exact(places[-1]) if len(series) else None,
            best_place=best and _exact(places[at_best]),
            counts_calls=counts_calls(series),
        )


def furthest(glances: Mapping[Key, Glance]) -> Glance | None:
    """The curve that shows how far a run has come, on the axis of the key that would rank it.

    The monitor's keys have steps of their own, and go on while the program hangs.
    """
    logged = {key: each for key, each in glances.items() if each.points and not is_monitored(key)}
    if not logged:
        return None
    axis = logged[min(logged, key=interest)].axis
    ahead = max((g for g in logged.values() if g.axis == axis), key=lambda each: each.place or 0)
    return ahead._replace(wall_time=max(each.wall_time for each in logged.values()))


def _exact(place: Any) -> float | None:
    """A count is an integer, though an axis stores it as a float."""
    number: float = place.item()
    return None if not math.isfinite(number) else int(number) if number % 1 == 0 else number


class Reading(NamedTuple):
    """One curve at one place. The value and the step are None if it has no point up to there."""

    value: float | None = None
    step: int | None = None
    definition: Definition | None = None
    has_points: bool = False
    """Whether the curve has any, before that place or after it."""
    wall_time: float = math.nan
    """Of the whole curve's last point."""


class Basis(NamedTuple):
    """What runs are compared by. A part that is None is left to each run's own keys."""

    key: Key | None = None
    axis: str | None = None
    higher_is_better: bool | None = None


class Request(NamedTuple):
    """What to read of each run. The fields are those of a `Question`."""

    patterns: tuple[Pattern, ...] = ()
    sort: Pattern | None = None
    split: str | None = None
    rank: int | None = None
    last: int = 1
    best: bool = False
    basis: Basis = Basis()
    place: float | None = None
    """On the basis's axis. Later points are passed over."""


class Course(NamedTuple):
    """How far the ranked key has come along the axis."""

    end: float
    """The place of its last point."""
    interval: float
    """The longest stretch between two of its recent points."""
    is_exact: bool = True
    """False if the places are the values of a key, which may have been rounded."""


class Entry(NamedTuple):
    """A run's answer to a `Request`."""

    basis: Basis
    readings: dict[Key, Reading]
    place: float | None = None
    """Where on the axis the ranked value was logged."""
    course: Course | None = None
    """None if no point of the ranked key has a place on the axis."""
    is_short: bool = False
    """Whether the run did not get to the place that was asked for."""
    has_diverged: bool = False
    ends_with_ranked_key: bool = True
    """Whether no value was taken from beyond the ranked one's step."""


class _Curve(NamedTuple):
    """A series, and its points' places. What counts of it is given as a number of first points."""

    series: Series
    axis: str
    x: Array

    def count_up_to(self, place: float | None, axis: str | None) -> int:
        """How many points come before the first one beyond a place. None do on another axis."""
        if place is None or axis != self.axis:
            return len(self.x) if place is None else 0
        beyond = self.x > (_at_most(place) if self.x.dtype.kind == "f" else place)
        return int(beyond.argmax()) if beyond.any() else len(self.x)

    def place_after(self, count: int) -> float | None:
        """The place of the last of that many points."""
        return _exact(self.x[count - 1]) if count else None

    def course(self) -> Course | None:
        recent = self.x[-_POINTS_FOR_INTERVAL:]
        recent = recent[np.isfinite(recent)]
        if not len(recent):
            return None
        stretches = np.diff(recent) if len(recent) > 1 else recent
        end = _exact(recent[-1]) or 0
        return Course(end, float(stretches.max(initial=0)), is_exact=recent.dtype.kind == "i")

    def reading(self, count: int, last: int) -> Reading:
        series = self.series
        newest = float(series.wall_times[-1]) if len(series) else math.nan
        if not count:
            return Reading(None, None, series.definition, len(series) > 0, newest)
        value = mean(series.values[:count][-last:])
        return Reading(value, step_at(series, count - 1), series.definition, True, newest)


class _Moment(NamedTuple):
    """Where the ranked value was logged."""

    step: int
    axis: str | None = None
    """Set if the stored steps only count calls, so that the place tells the real step."""
    place: float | None = None

    def count_in(self, series: Series) -> int:
        """How many points another key had by then."""
        if self.place is not None and series.x_name == self.axis:
            return _Curve(series, series.x_name, series.x).count_up_to(self.place, self.axis)
        return int(series.steps.searchsorted(self.step, "right"))


def diverged_keys(run: OpenRun, ranked: Key | None) -> list[Key]:
    """The keys by which a run has diverged: its losses and the ranked key, if they end badly."""
    judged = dict.fromkeys(_losses(run))
    if ranked and ranked in run.keys("scalar", [ranked.name]):
        judged[ranked] = None
    curves = (measured(run.scalars(*key)) for key in judged)
    return [each.key for each in curves if _has_diverged(each, len(each), each.key == ranked)]


def _losses(run: OpenRun) -> list[Key]:
    return [key for key in _keys(run, LOSS_GLOBS) if is_loss(key.name) and not is_monitored(key)]


def _has_diverged(series: Series, count: int, is_ranked: bool = False) -> bool:
    """Whether that many points end in NaN or infinity. "loss/max" only repeats what "loss" says."""
    is_judged = is_ranked or not is_further_reduction(series)
    return is_judged and count > 0 and not math.isfinite(series.values[count - 1])


def last_readings(run: OpenRun, patterns: Sequence[Pattern]) -> dict[Key, Reading]:
    """The last point of each key that the patterns mean in this run."""
    curves = (_curve(run, key, "step") for key in (_meant_in(run, patterns) if patterns else ()))
    return {curve.series.key: curve.reading(len(curve.x), last=1) for curve in curves}


def entry_of(run: OpenRun, request: Request) -> Entry:
    """Read the ranked key, and then the others and the losses as they stood at the same place."""
    run, place = run.of_rank(request.rank), request.place
    asked = [*request.patterns, request.sort] if request.sort else request.patterns
    shown = dict.fromkeys(_meant_in(run, asked if request.patterns else ()))
    entry, moment = _ranked_entry(run, list(shown), request)
    readings, losses = entry.readings, dict.fromkeys(_losses(run))
    axis = "step" if place is None else entry.basis.axis

    has_diverged, goes_on, furthest = entry.has_diverged, False, -math.inf
    for key in [key for key in shown | losses if key not in readings]:
        curve = _curve(run, key, axis)
        series, count = curve.series, curve.count_up_to(place, axis)
        if moment and request.best:
            count = min(count, moment.count_in(series))
        elif moment and count:
            goes_on |= bool(series.steps[count - 1] > moment.step)
        if key in shown:
            readings[key] = curve.reading(count, request.last)
        has_diverged |= key in losses and _has_diverged(series, count)
        furthest = max(furthest, curve.place_after(len(series)) or -math.inf)
        del curve, series  # or its points would be held while the next key's are read
    return entry._replace(
        is_short=place is not None and not _has_reached(place, entry.course, furthest),
        has_diverged=has_diverged,
        ends_with_ranked_key=not goes_on,
    )


def candidates(keys: Iterable[Key], request: Request) -> list[Key]:
    """The keys that could rank the runs, the likeliest first."""
    keys = list(keys)
    if request.sort or request.patterns:
        keys = meant_by(request.sort or request.patterns[0], keys)
    else:
        keys = [key for key in keys if not is_monitored(key)]
    return sorted(in_split(keys, request.split), key=interest)


def in_split(keys: Sequence[Key], split: str | None) -> list[Key]:
    """Of each name that has this split, only that key. Other names keep all of theirs."""
    having = {key.name for key in keys if key.split == split} if split is not None else ()
    return [key for key in keys if key.split == split or key.name not in having]


def _ranked_entry(
    run: OpenRun, keys: Sequence[Key], request: Request
) -> tuple[Entry, _Moment | None]:
    """The entry of the ranked key alone, and where its value was logged.

    If the request names no key, it is the likeliest that has points.
    """
    key, axis, higher_is_better = request.basis
    possible = candidates(keys, request) if key is None else [key] if key in keys else []
    curves = (_curve(run, each, axis) for each in possible)
    curve = next((each for each in curves if len(each.series)), None)
    if curve is None:
        return Entry(request.basis, {}), None

    series, axis = curve.series, axis or curve.axis
    higher_is_better = direction(series.key.name, [series.definition], higher_is_better)[0]
    count = curve.count_up_to(request.place, axis)
    if request.best:
        count = _count_up_to_best(series.values[:count], request.last, higher_is_better)
    reading, is_placed = curve.reading(count, request.last), curve.axis == axis
    entry = Entry(
        Basis(series.key, axis, higher_is_better),
        {series.key: reading},
        place=curve.place_after(count) if is_placed else None,
        course=curve.course() if is_placed else None,
        has_diverged=reading.value is not None and not math.isfinite(reading.value),
    )
    if not count:
        return entry, None
    step = int(series.steps[count - 1])
    if request.best and counts_calls(series):
        return entry, _Moment(step, series.x_name, _exact(series.x[count - 1]))
    return entry, _Moment(step)


def _keys(run: OpenRun, names: Sequence[str]) -> list[Key]:
    for file in run.listing.matching(names):
        file.preload()
    return run.keys("scalar", names)


def _meant_in(run: OpenRun, patterns: Sequence[Pattern]) -> list[Key]:
    keys = _keys(run, sought(patterns))
    meant = (key for pattern in patterns for key in meant_by(pattern, keys))
    return list(dict.fromkeys(meant)) if patterns else keys


def _curve(run: OpenRun, key: Key, axis: str | None) -> _Curve:
    """The curve along that axis, or else along its own. It is by step if it has no place there."""
    series = measured(run.scalars(*key))
    axis = axis or series.x_name
    if axis == series.x_name or (axis == "step" and counts_calls(series)):
        x = series.x
    elif axis != "step" and has_axis(run, axis):
        x = measured(run.scalars(*key, x=axis)).x
    else:
        return _Curve(series, "step", series.steps)
    has_places = x is series.steps or np.isfinite(x).any()
    return _Curve(series, axis, x) if has_places else _Curve(series, "step", series.steps)


def _has_reached(place: float, course: Course | None, furthest: float) -> bool:
    """Whether a run got to a place, if its other keys went as far as `furthest`.

    A run goes on after its last evaluation. But a key that lies more than an interval beyond the
    ranked one may count other steps, batches and not epochs, and so proves nothing.
    """
    if course is None:
        return False
    is_credible = course.end < furthest <= course.end + course.interval
    reach = furthest if is_credible else course.end
    return place <= (reach if course.is_exact else _at_most(reach))


def _at_most(place: float) -> float:
    return place + abs(place) * _AXIS_TOLERANCE


def _count_up_to_best(values: Array, last: int, higher_is_better: bool) -> int:
    """How many values there are up to the end of the best `last` in a row.

    The best is finite, and the earliest among equals.
    """
    if len(values) <= last:
        return len(values)
    scores = values if last == 1 else _moving_sums(values, last)
    is_finite = np.isfinite(scores)
    if not is_finite.any():
        return len(values)
    extreme, worst = (np.max, -np.inf) if higher_is_better else (np.min, np.inf)
    return int((scores == extreme(scores, where=is_finite, initial=worst)).argmax()) + last


def _moving_sums(values: Array, size: int) -> Array:
    """The sum of each `size` values in a row, which is not finite if one of them is not.

    Each is added up afresh. A running total would let one huge value drown all the later ones.
    """
    return np.convolve(values, np.ones(size), "valid")


def mean(values: Any) -> float:
    """The mean of equal values is that value to the bit."""
    if len(values) == 1 or np.min(values) == np.max(values):
        return float(values[0])
    with np.errstate(all="ignore"):
        return float(np.mean(values))
