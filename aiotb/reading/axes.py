"""One key as the axis of another: what a resume along that axis supersedes.

A trainer that resumes from a checkpoint goes back along its own axis, such as "train/global_step",
while the steps go on if they only count its calls to `log`. No file says so, since the writer knows
steps alone. So the reader sets those points aside, by the rule that holds for steps: a key's first
place in a launch cuts the earlier launches from that place on.

The rule errs on the side of keeping points:

- An axis that falls within a launch, as a learning rate does, is no progress and cuts nothing.
- Where several points share a place, as in an epoch, a launch that goes on there cuts nothing.
- A launch that stays at one place, as an evaluation of one checkpoint does, replaces that place.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from aiotb.format.points import NO_EPOCH, Array, Points, is_ascending, run_slices
from aiotb.reading.series import ARRAYS, Series, along, part_of
from aiotb.reading.stored import Part, Stored


class _Return(NamedTuple):
    """A launch's going back to a place that an earlier one had reached."""

    place: float
    goes_on: bool
    step: int  # of the launch's first point


def resumed_along(series: Series, axis: Series, restart_times: Sequence[float]) -> Series:
    """The series on this axis, less the points that its later launches went over again."""
    series = along(series, axis.key.name, axis)
    if not restart_times:
        return series
    places, launches = series.x, _by_launch(series, restart_times)
    returns = _returns(series.steps, places, launches, axis, _by_launch(axis, restart_times))
    if not returns:
        return series
    is_superseded = np.zeros(len(series), bool)
    cut = math.inf
    revisited: list[float] = []
    for launch, points in reversed(launches.items()):
        is_superseded[points] = (places[points] >= cut) | np.isin(places[points], revisited)
        if launch in returns and returns[launch].goes_on:
            cut = min(cut, returns[launch].place)
        elif launch in returns:
            revisited.append(returns[launch].place)
    superseded = series.superseded + int(np.count_nonzero(is_superseded))
    series = replace(part_of(series, ~is_superseded), superseded=superseded)
    # Until such a launch logs the axis, the earlier launch's last place is not its own.
    return along(series, axis.key.name, _unknown_from(axis, [at.step for at in returns.values()]))


def placed_along(found: Stored, axis: Series, restart_times: Sequence[float]) -> Stored:
    """Records with the axis's values as their steps, less those that a launch went over again."""
    points = Points.joined([part.points for part in found.parts])
    order = points.steps.argsort(kind="stable")
    times, ones = points.wall_times[order], np.ones(len(order), np.int64)
    numbered = Series(found.key, points.steps[order], order.astype(float), times, ones, ones)
    is_kept = np.isin(np.arange(len(order)), resumed_along(numbered, axis, restart_times).values)
    places = np.empty(len(order), np.int64)
    places[order] = np.nan_to_num(along(numbered, axis.key.name, axis).x, posinf=0, neginf=0)
    ends = np.cumsum([part.points.size for part in found.parts])[:-1]
    pieces = zip(found.parts, np.split(places, ends), np.split(is_kept, ends), strict=True)
    parts = [Part(file, own._replace(steps=at).take(mask)) for (file, own), at, mask in pieces]
    return found._replace(parts=[part for part in parts if part.points.size])


def _returns(
    steps: Array,
    places: Array,
    launches: dict[int, Array],
    axis: Series,
    axis_launches: dict[int, Array],
) -> dict[int, _Return]:
    """The launches that went back. There are none if the axis measures no progress."""
    returns = {}
    reached, has_one_at_each_place = -math.inf, False
    for launch, points in launches.items():
        if launch not in axis_launches:
            continue
        of_axis = axis_launches[launch]
        own = places[points[steps[points] >= axis.steps[of_axis[0]]]]
        own = own[~np.isnan(own)]
        if not is_ascending(own):
            return {}
        if not len(own):
            continue
        goes_on = bool(np.fmax.reduce(axis.values[of_axis]) > axis.values[of_axis[0]])
        if own[0] < reached or (own[0] == reached and has_one_at_each_place):
            returns[launch] = _Return(own[0], goes_on, steps[points[0]])
        if goes_on or own[-1] > reached:
            reached, has_one_at_each_place = own[-1], bool((own[1:] > own[:-1]).all())
    return returns


def _by_launch(series: Series, restart_times: Sequence[float]) -> dict[int, Array]:
    """The positions of the points of each launch that has any."""
    launches = np.searchsorted(restart_times, series.wall_times, side="right")
    order = launches.argsort(kind="stable")
    return {int(launches[order[run.start]]): order[run] for run in run_slices(launches[order])}


def _unknown_from(axis: Series, steps: Sequence[int]) -> Series:
    """The axis with NaN at these steps, before any value that it has there."""
    at = axis.steps.searchsorted(steps)
    blank: dict[str, Any] = dict(zip(ARRAYS, (steps, math.nan, math.nan, 1, NO_EPOCH), strict=True))
    columns: Any = {name: np.insert(getattr(axis, name), at, blank[name]) for name in ARRAYS}
    return replace(axis, **columns)
