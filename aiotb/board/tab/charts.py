"""One chart: a name's curves in the chosen runs, cut to the zoomed range and thinned to fit."""

import math
from collections import defaultdict
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from aiotb.board.snapshot import Snapshot
from aiotb.board.sweep import Sweep, answers
from aiotb.board.tab.asking import those_left
from aiotb.board.web import BadQueryError, Query, texts_in
from aiotb.format.points import Array
from aiotb.queries.bands import band
from aiotb.reading.series import Series
from aiotb.render.lines import smoothed
from aiotb.render.thinning import thinned

_MOST_LINES, _MOST_MARKS = 200, 100
_MEMORY = 40  # after this many times 1 / (1 - weight) points, an average has forgotten its start


class _Request(NamedTuple):
    name: str
    x: str | None  # None for the axis that the name was defined with
    smoothing: float
    columns: int
    zoomed_axis: str | None
    low: float
    high: float


class _Curve(NamedTuple):
    """The part of a series that is in view."""

    series: Series
    x: Array
    values: Array
    smoothed: Array
    marks: list[dict[str, Any]]


def chart(sweep: Sweep, query: Query) -> dict[str, Any]:
    """`lines` holds lists of runs. Several runs in one list are drawn as a mean with a band."""
    request = _Request(
        name=query.required("name", str),
        x=query.optional("x", str),
        smoothing=query.between("smoothing", 0.0, 0.99999, 0.0),
        columns=query.between("columns", 1, 4000, 400),
        zoomed_axis=query.optional("axis", str),
        low=query.between("from", -math.inf, math.inf, -math.inf),
        high=query.between("to", -math.inf, math.inf, math.inf),
    )
    lines = [texts_in(line, "each of lines") for line in query.required("lines", list)]
    if len(lines) > _MOST_LINES:
        raise BadQueryError(f"lines may hold {_MOST_LINES} lists of runs, not {len(lines)}")
    if request.low > request.high:
        raise BadQueryError(f"from must not be above to, but {request.low} is above {request.high}")

    drawn: list[dict[str, Any]] = []
    unit = None
    with sweep.reading(filter(None, [request.name, request.x])) as snapshots:
        every_run = those_left(snapshots, (name for line in lines for name in line))
        request = request._replace(x=request.x or _defined_axis(every_run, request.name))
        curves_of = partial(_curves, sweep, request)
        for position, line in enumerate(lines):
            by_split = defaultdict(list)
            for _, curves in answers(those_left(snapshots, line), curves_of):
                for curve in curves:
                    by_split[curve.series.key.split].append(curve)
                    unit = unit or (curve.series.definition and curve.series.definition.unit)
            for split, curves in by_split.items():
                draw = _as_band if len(curves) > 1 else _as_line
                marks = [mark for curve in curves for mark in curve.marks][:_MOST_MARKS]
                about = {"line": position, "split": split, "runs": len(curves), "marks": marks}
                drawn.append(about | draw(curves, request))
    return {"axis": request.x, "unit": unit, "curves": drawn}


def _defined_axis(snapshots: list[Snapshot], name: str) -> str:
    """That of the first run which has the name. One chart has one axis."""

    def axes(snapshot: Snapshot) -> list[str]:
        return [snapshot.run.scalars(*key).x_name for key in snapshot.scalar_keys(name)[:1]]

    return next((own[0] for _, own in answers(snapshots, axes) if own), "step")


def _curves(sweep: Sweep, request: _Request, snapshot: Snapshot) -> list[_Curve]:
    sweep.read_ahead(snapshot, request.name)
    if request.x not in ("step", "time") and not snapshot.scalar_keys(request.x or ""):
        return []
    every = (snapshot.run.scalars(*key, x=request.x) for key in snapshot.scalar_keys(request.name))
    longest_first = sorted(filter(len, every), key=len, reverse=True)
    curves = [_in_view(snapshot, series, request) for series in longest_first]
    return curves[:1] + [curve._replace(marks=[]) for curve in curves[1:]]  # once is enough


def _in_view(snapshot: Snapshot, series: Series, request: _Request) -> _Curve:
    x = series.x
    low, high = -math.inf, math.inf
    if request.zoomed_axis in (None, request.x):
        low, high = request.low, request.high
    # A point is needed if it is in the range, or if a line from it enters the range.
    below, above, placed = x < low, x > high, np.isfinite(x)
    crossing = ~(below[:-1] & below[1:]) & ~(above[:-1] & above[1:])
    needed = ~below & ~above
    needed[:-1] |= crossing
    needed[1:] |= crossing
    needed &= placed
    first, stop = int(needed.argmax()), len(needed) - int(needed[::-1].argmax())
    chosen = slice(None) if needed[first:stop].all() else needed[first:stop]

    start = max(0, first - int(_MEMORY / (1 - request.smoothing)))
    average = smoothed(series.values[start:stop], request.smoothing)[first - start :]
    marks = [mark for mark in _marks(snapshot, series, x) if low <= mark["x"] <= high]
    return _Curve(
        series, x[first:stop][chosen], series.values[first:stop][chosen], average[chosen], marks
    )


def _marks(snapshot: Snapshot, series: Series, x: Array) -> list[dict[str, Any]]:
    """Each restart and stall, at the first point that was logged after it."""
    happenings = [("restart", time) for time in snapshot.restarts]
    happenings += [("stall", stub.wall_time) for stub in snapshot.stalls[-_MOST_MARKS:]]
    if not happenings:
        return []
    clock = np.fmax.accumulate(series.wall_times)
    marks = []
    for kind, time in happenings:
        place = float(x[min(int(clock.searchsorted(time)), len(series) - 1)])
        if math.isfinite(place):
            marks.append({"kind": kind, "run": snapshot.name, "x": place})
    return marks


def _as_line(curves: list[_Curve], request: _Request) -> dict[str, Any]:
    (curve,) = curves
    kept = thinned(curve.x, curve.values, request.columns)
    return {
        "x": curve.x[kept].tolist(),
        "y": _with_gaps(curve.smoothed[kept]),
        "raw": _with_gaps(curve.values[kept]) if request.smoothing else None,
        "deviation": None,
        "notFinite": _not_finite(curves),
        "isThinned": len(kept) < len(curve.x),
    }


def _as_band(curves: list[_Curve], request: _Request) -> dict[str, Any]:
    spread = band([(curve.x, curve.smoothed) for curve in curves], "auto")
    kept = thinned(spread.steps, spread.mean, request.columns)
    return {
        "x": spread.steps[kept].tolist(),
        "y": _with_gaps(spread.mean[kept]),
        "raw": None,
        "deviation": _with_gaps(spread.std[kept]),
        "notFinite": _not_finite(curves),
        "isThinned": len(kept) < max(len(curve.x) for curve in curves),
    }


def _with_gaps(values: Array) -> list[float | None]:
    return [value if math.isfinite(value) else None for value in values.tolist()]


def _not_finite(curves: list[_Curve]) -> list[float]:
    """Where a run has NaN or an infinity. A mean passes over NaN, and must not hide it."""
    places = np.unique(np.concatenate([each.x[~np.isfinite(each.values)] for each in curves]))
    kept = thinned(places, np.zeros(len(places)), _MOST_MARKS // 4)
    return list(places[kept].tolist())
