"""The few figures that a table keeps of a run's curves, so that it need not hold their points.

This is the one place that says what a curve's last and best values are, where a run stood at a
given place, and whether it has diverged.
"""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from aiotb.format.points import Array, Definition, Key, is_monitored, reduced_names
from aiotb.queries.keys import Pattern, interest, meant_by, sought
from aiotb.reading.direction import LOSS_GLOBS, Direction, direction, is_loss
from aiotb.reading.opened import OpenRun
from aiotb.reading.series import Point, Series, is_further_reduction, measured, part_of, places_of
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

    @staticmethod
    def at(series: Series, higher_is_better: bool | None = None, trend_width: int = 0) -> "Glance":
        series = measured(series)
        way = direction(series.key.name, [series.definition], higher_is_better)
        best, places = series.best(way.higher_is_better), places_of(series)
        has_axis = places is not series.steps and len(series) > 0 and math.isfinite(places[-1])
        places = places if has_axis else series.steps
        return Glance(
            last=float(series.values[-1]) if len(series) else None,
            step=int(series.steps[-1]) if len(series) else None,
            best=best,
            direction=way,
            points=len(series),
            wall_time=float(np.fmax.reduce(series.wall_times, initial=-math.inf)),
            trend=sparkline(series.values, trend_width) if trend_width else "",
            ranks=series.ranks,
            superseded=0 if is_further_reduction(series) else series.superseded,
            axis=series.x_name if has_axis else "step",
            place=_exact(places[-1]) if len(series) else None,
            best_place=best and _exact(places[(series.values == best.value).argmax()]),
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
    """Whether none of the curves that were read goes on beyond the ranked key's last step."""


def diverged_keys(run: OpenRun, ranked: Key | None) -> list[Key]:
    """The keys by which a run has diverged: its losses and the ranked key, if they end badly."""
    judged = dict.fromkeys(_losses(run))
    if ranked and ranked in run.keys("scalar", [ranked.name]):
        judged[ranked] = None
    return [key for key in judged if _has_diverged(_curve(run, key), is_ranked=key == ranked)]


def _losses(run: OpenRun) -> list[Key]:
    return [key for key in _keys(run, LOSS_GLOBS) if is_loss(key.name) and not is_monitored(key)]


def _has_diverged(series: Series, is_ranked: bool = False) -> bool:
    """Whether the curve ends in NaN or infinity. "loss/max" only repeats what "loss" says."""
    counts = is_ranked or not is_further_reduction(series)
    return counts and len(series) > 0 and not math.isfinite(series.values[-1])


def last_readings(run: OpenRun, patterns: Sequence[Pattern]) -> dict[Key, Reading]:
    """The last point of each key that the patterns mean in this run."""
    curves = (_curve(run, key) for key in (_meant_in(run, patterns) if patterns else ()))
    return {series.key: _reading(series, series, last=1) for series in curves}


def entry_of(run: OpenRun, request: Request) -> Entry:
    """Read the ranked key, and then the others and the losses as they stood at the same place."""
    run, place = run.of_rank(request.rank), request.place
    asked = [*request.patterns, request.sort] if request.sort else request.patterns
    shown = dict.fromkeys(_meant_in(run, asked if request.patterns else ()))
    entry, last_step = _ranked_entry(run, list(shown), request)
    readings, axis, losses = entry.readings, entry.basis.axis, dict.fromkeys(_losses(run))
    best_step = next((each.step for each in readings.values() if request.best), None)

    has_diverged, goes_on, furthest = entry.has_diverged, False, -math.inf
    for key in [key for key in shown | losses if key not in readings]:
        whole = series = _curve(run, key, None if place is None else axis)
        goes_on |= len(whole) > 0 and bool(whole.steps[-1] > last_step)
        if place is not None:
            series = _up_to(whole, axis, place)
            furthest = max(furthest, _last_place(whole) or -math.inf)
        if best_step is not None:
            series = part_of(series, slice(series.steps.searchsorted(best_step, "right")))
        if key in shown:
            readings[key] = _reading(series, whole, request.last)
        has_diverged |= key in losses and _has_diverged(series)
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


def _ranked_entry(run: OpenRun, keys: Sequence[Key], request: Request) -> tuple[Entry, int]:
    """The entry of the ranked key alone, and its last step.

    If the request names no key, it is the likeliest that has points.
    """
    key, axis, higher_is_better = request.basis
    possible = candidates(keys, request) if key is None else [key] if key in keys else []
    curves = (_curve(run, each, axis) for each in possible)
    whole = next((series for series in curves if len(series)), None)
    if whole is None:
        return Entry(request.basis, {}), -1

    axis = axis or whole.x_name
    higher_is_better = direction(whole.key.name, [whole.definition], higher_is_better)[0]
    series = whole if request.place is None else _up_to(whole, axis, request.place)
    if request.best:
        series = _up_to_best(series, request.last, higher_is_better)
    reading = _reading(series, whole, request.last)
    course = _course(whole) if whole.x_name == axis else None
    entry = Entry(
        Basis(whole.key, axis, higher_is_better),
        {whole.key: reading},
        place=_last_place(series) if course else None,
        course=course,
        has_diverged=reading.value is not None and not math.isfinite(reading.value),
    )
    return entry, int(whole.steps[-1])


def _keys(run: OpenRun, names: Sequence[str]) -> list[Key]:
    for file in run.listing.matching(names):
        file.preload()
    return run.keys("scalar", names)


def _meant_in(run: OpenRun, patterns: Sequence[Pattern]) -> list[Key]:
    keys = _keys(run, sought(patterns))
    meant = (key for pattern in patterns for key in meant_by(pattern, keys))
    return list(dict.fromkeys(meant)) if patterns else keys


def _curve(run: OpenRun, key: Key, axis: str | None = None) -> Series:
    """The curve along that axis, or else along its own. It is by step if that has no places."""
    series = run.scalars(*key)
    if axis not in (None, series.x_name) and (axis in ("step", "time") or _is_logged(run, axis)):
        series = run.scalars(*key, x=axis)
    if series.x_name != "step" and _last_place(series) is None:
        series = run.scalars(*key, x="step")
    if series.definition and reduced_names(series.definition).get(key.name) == "std":
        return part_of(series, series.counts > 1)  # one value's deviation is NaN, which is no fault
    return series


def _is_logged(run: OpenRun, name: Any) -> bool:
    return any(key.name == name for key in run.of_rank(None).keys("scalar", [name]))


def _last_place(series: Series) -> float | None:
    place = series.x[-1].item() if len(series) else math.nan
    return place if math.isfinite(place) else None


def _course(series: Series) -> Course | None:
    end = _last_place(series)
    recent = series.x[-_POINTS_FOR_INTERVAL:]
    stretches = np.diff(recent) if len(recent) > 1 else recent
    return None if end is None else Course(end, float(np.fmax.reduce(stretches, initial=0)))


def _has_reached(place: float, course: Course | None, furthest: float) -> bool:
    """Whether a run got to a place, if its other keys went as far as `furthest`.

    A run goes on after its last evaluation. But a key that lies more than an interval beyond the
    ranked one may count other steps, batches and not epochs, and so proves nothing.
    """
    if course is None:
        return False
    is_credible = course.end < furthest <= course.end + course.interval
    return place <= _at_most(furthest if is_credible else course.end)


def _at_most(place: float) -> float:
    return place if isinstance(place, int | np.integer) else place + abs(place) * _AXIS_TOLERANCE


def _up_to(series: Series, axis: str | None, place: float) -> Series:
    """The points before the first that lies beyond a place. There are none without the axis."""
    if series.x_name != axis:
        return part_of(series, slice(0))
    x = series.x
    beyond = x > (_at_most(float(place)) if x.dtype.kind == "f" else place)
    return part_of(series, slice(beyond.argmax())) if beyond.any() else series


def _up_to_best(series: Series, last: int, higher_is_better: bool) -> Series:
    """The points up to the end of the best `last` in a row: the earliest of equals, and finite."""
    if len(series) <= last:
        return series
    scores = series.values if last == 1 else _moving_sums(series.values, last)
    is_finite = np.isfinite(scores)
    if not is_finite.any():
        return series
    extreme, worst = (np.max, -np.inf) if higher_is_better else (np.min, np.inf)
    first = (scores == extreme(scores, where=is_finite, initial=worst)).argmax()
    return part_of(series, slice(first + last))


def _moving_sums(values: Array, size: int) -> Array:
    """The sum of each `size` values in a row, or NaN if one of them is not finite."""
    is_finite = np.isfinite(values)
    with np.errstate(all="ignore"):
        totals, faults = (
            np.r_[0, each.cumsum()] for each in (np.where(is_finite, values, 0), ~is_finite)
        )
        return np.where(faults[size:] > faults[:-size], np.nan, totals[size:] - totals[:-size])


def _reading(series: Series, whole: Series, last: int) -> Reading:
    """The mean of the `last` points of `series`, which is the beginning of the curve `whole`."""
    newest = float(whole.wall_times[-1]) if len(whole) else math.nan
    if not len(series):
        return Reading(None, None, whole.definition, len(whole) > 0, newest)
    return Reading(
        mean(series.values[-last:]), int(series.steps[-1]), whole.definition, True, newest
    )


def mean(values: Any) -> float:
    """The mean of equal values is that value to the bit."""
    if len(values) == 1 or np.min(values) == np.max(values):
        return float(values[0])
    with np.errstate(all="ignore"):
        return float(np.mean(values))
