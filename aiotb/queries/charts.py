"""One chart: a name's curves in the chosen runs, smoothed, cut to a range and thinned to fit.

Figures, the board and reports all ask here. Smoothing covers every logged point and comes first, so
neither the range nor the thinning changes a value. Seeds are smoothed before their band is taken.
"""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from aiotb.format.points import STALLS, Array, Key
from aiotb.queries.bands import Bins, band, on_one_axis
from aiotb.queries.keys import has_axis
from aiotb.reading.opened import OpenRun
from aiotb.reading.series import Series, axis_of, measured, quantity_of
from aiotb.render.lines import COLUMNS, MOST_MARKS, Chart, Line, Mark, Quantity, line_of, smoothed
from aiotb.render.thinning import thinned

Groups: TypeAlias = Mapping[str, Mapping[str, OpenRun]]
"""Each line's label, and its runs by name. Several runs are drawn as their mean, with a band."""

_MEMORY = 40  # after this many times 1 / (1 - weight) points, an average has forgotten its start
_SAMPLE = 2000  # values of a curve, from which its outliers are judged


class View(NamedTuple):
    """How a chart is to be drawn."""

    x: str | None = None
    """The axis: "step", "time" or a key. None is the one that the name was defined with."""
    split: str | None = None
    """A name that lacks this split is drawn in all of its splits."""
    smooth: float = 0.0
    x_range: tuple[float, float] = (-math.inf, math.inf)
    columns: int = COLUMNS
    """How finely the chart is drawn. A longer curve is thinned to each column's extremes."""
    bins: Bins = "auto"


class _Curve(NamedTuple):
    """The part of one run's series that is in view."""

    line: Line
    x: Array
    values: Array
    counts: Array


def chart(groups: Groups, name: str, view: View) -> Chart:
    """A line for each group and split that has the name. To draw one rank, pass views of it."""
    keys = {
        (label, run_name): [key for key in run.keys("scalar", [name]) if key.name == name]
        for label, runs in groups.items()
        for run_name, run in runs.items()
    }
    chosen = Key(name, view.split)
    if view.split is not None and any(chosen in own for own in keys.values()):
        keys = {owner: [chosen] if chosen in own else [] for owner, own in keys.items()}
    owners, found, without_axis = [], [], []
    for (label, run_name), own in keys.items():
        run = groups[label][run_name]
        if own and not has_axis(run, view.x):
            without_axis.append(run_name)
            continue
        owners += [(label, run_name)] * len(own)
        found += [measured(run.scalars(*key, x=view.x)) for key in own]
    if not found:
        return Chart(Quantity(view.x or "step"), Quantity(name), [], without_axis)

    every = on_one_axis(found)
    together: dict[tuple[str, str | None], list[_Curve]] = defaultdict(list)
    for (label, run_name), series in zip(owners, every, strict=True):
        curve = _in_view(run_name, groups[label][run_name], series, view)
        together[label, series.key.split].append(curve)
    lines = [
        (_as_band(curves, view) if len(groups[label]) > 1 else curves[0].line)._replace(label=label)
        for (label, _), curves in sorted(together.items(), key=lambda pair: pair[0][1] or "")
    ]
    quantities = [quantity_of(series) for series in every]
    quantity = next((each for each in quantities if each.unit), quantities[0])
    usual = _usual_range([curve.values for curves in together.values() for curve in curves])
    return Chart(axis_of(every[0]), quantity, lines, without_axis, usual)


def _in_view(run_name: str, run: OpenRun, series: Series, view: View) -> _Curve:
    x, (low, high) = series.x, view.x_range
    # A point is needed if it is in the range, or if a line from it enters the range.
    below, above = x < low, x > high
    crossing = ~(below[:-1] & below[1:]) & ~(above[:-1] & above[1:])
    needed = ~below & ~above
    needed[:-1] |= crossing
    needed[1:] |= crossing
    needed &= np.isfinite(x)
    first, stop = (needed.argmax(), len(x) - needed[::-1].argmax()) if needed.any() else (0, 0)
    chosen = slice(None) if needed[first:stop].all() else needed[first:stop]
    places, steps, raw, counts = (
        column[first:stop][chosen] for column in (x, series.steps, series.values, series.counts)
    )
    values = raw
    if view.smooth:
        start = max(0, first - int(_MEMORY / max(1 - view.smooth, 1e-12)))
        values = smoothed(series.values[start:stop], view.smooth)[first - start :][chosen]
    line = line_of(run_name, series.key.split, places, steps, raw, values, view.columns)
    marks = [mark for mark in _happenings(run_name, run, series, x) if low <= mark.x <= high]
    return _Curve(line._replace(marks=[*line.marks, *marks]), places, values, counts)


def _happenings(run_name: str, run: OpenRun, series: Series, x: Array) -> list[Mark]:
    """Each restart and stall, at the first point that was logged after it."""
    stalls = run.records(STALLS, "text") if run.keys("text", [STALLS.name]) else []
    times: dict[Literal["restart", "stall"], list[float]] = {
        "restart": run.restart_times,
        "stall": sorted(record.wall_time for record in stalls),
    }
    if not (len(series) and any(times.values())):
        return []
    clock = np.fmax.accumulate(series.wall_times)
    return [
        Mark(kind, run_name, x.item(at), series.steps.item(at))
        for kind, own in times.items()
        for at in np.unique(clock.searchsorted(own[-MOST_MARKS:]).clip(max=len(series) - 1))
    ]


def _as_band(curves: Sequence[_Curve], view: View) -> Line:
    places, mean, std, n = band([curve[1:] for curve in curves], view.bins)
    kept = thinned(places, mean, view.columns)
    if len(kept) < len(places):  # where a seed joins or leaves must not be lost
        changes = np.diff(n).nonzero()[0][: view.columns]
        kept = np.union1d(kept, np.r_[changes, changes + 1])
    seeds = [curve.line for curve in curves]
    marks = [mark for seed in seeds for mark in seed.marks]  # a mean must not hide a seed's NaN
    return Line(
        "",
        seeds[0].split,
        places[kept],
        mean[kept],
        marks=sorted(marks, key=lambda mark: mark.kind != "gap")[: 3 * MOST_MARKS],
        is_thinned=len(kept) < len(places),
        deviations=std[kept],
        counts=n[kept],
        seeds=seeds,
    )


def _usual_range(curves: Sequence[Array]) -> tuple[float, float] | None:
    """The range of the values that lie near the middle nine tenths of their own curve.

    Each curve is judged by itself, so that a run is not left out for being better than the others.
    """
    usual, has_outliers = [], False
    for values in curves:
        finite = values[np.isfinite(values)] / 4  # so that no difference overflows
        if len(finite):
            sample = finite[:: 1 + len(finite) // _SAMPLE]
            low, high = np.quantile(sample, [0.05, 0.95], method="nearest")
            near = finite[(low - (high - low) / 2 <= finite) & (finite <= high + (high - low) / 2)]
            usual += [4 * float(near.min()), 4 * float(near.max())]
            has_outliers |= len(near) < len(finite)
    return (min(usual), max(usual)) if has_outliers else None
