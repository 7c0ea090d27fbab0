"""One key across several runs: its mean and deviation along an axis.

Seeds seldom log at the same steps. A mean of whichever runs logged at each step then jumps from one
run's curve to another's. Bins mend that: each run gives one value for every bin that it spans.
"""

from collections.abc import Iterable, Sequence
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from aiotb.format.points import Array
from aiotb.format.totals import Totals
from aiotb.pickles import public
from aiotb.reading.series import Series, along

Bins: TypeAlias = int | Literal["auto"] | None

_MOST_BINS, _MOST_AUTOMATIC_BINS = 1_000_000, 200


@public
class Spread(NamedTuple):
    """One key across runs, at each place on the axis that any of them logged, or in each bin."""

    steps: NDArray[Any]
    """The places on the axis. With bins, these are the bins' centres."""
    mean: NDArray[np.float64]
    std: NDArray[np.float64]
    """The sample standard deviation; NaN where there are fewer than two runs."""
    n: NDArray[np.int64]
    """How many runs have a value there that is not NaN."""


class Curve(NamedTuple):
    """One run's values, and the place of each on the axis."""

    places: Array
    values: Array


def curve_of(series: Series) -> Curve:
    """The series along its axis. Points in one place are averaged by their counts."""
    return _distinct(series.x, series.values, series.counts)


def on_one_axis(curves: Sequence[Series]) -> Sequence[Series]:
    """The curves as they are, or along their steps if their axes differ or were never logged."""
    names = {series.x_name for series in curves}
    is_unlogged = names != {"time"} and any(len(s) and np.isnan(s.x).all() for s in curves)
    if len(names) > 1 or is_unlogged:
        return [along(series, "step") for series in curves]
    return curves


def band(curves: Iterable[tuple[Array, Array]], bins: Bins = None) -> Spread:
    """The mean and deviation of several runs' curves, in which each run counts once.

    With `bins="auto"`, bins are used only if the runs logged at different places.
    """
    is_count = isinstance(bins, int | np.integer) and 1 <= bins <= _MOST_BINS
    if not (is_count or bins in (None, "auto")):
        raise ValueError(f"bins must be 'auto' or a whole number from 1 to 1,000,000, not {bins!r}")
    runs = [_distinct(x, values, np.ones(len(x))) for x, values in curves]
    places = np.unique(np.concatenate([np.empty(0, np.int64), *(run.places for run in runs)]))
    runs = [run for run in runs if len(run.places)]
    if bins == "auto":
        bins = _automatic_bins(runs, places)
    if bins and len(places) > 1:
        edges = np.linspace(float(places[0]), float(places[-1]), bins + 1)
        places = edges[:-1] / 2 + edges[1:] / 2
        runs = [_binned(run, edges, places) for run in runs]
    return _across(runs, places)


def _distinct(places: Array, values: Array, counts: Array) -> Curve:
    """A curve whose places are finite, distinct and ascending, as the functions below need."""
    placed = np.isfinite(places)
    counts = counts[placed]
    totals = Totals.of(places[placed], values[placed], counts, wall_times=np.zeros(len(counts)))
    return Curve(totals.steps, totals.reduced("mean"))


def _automatic_bins(curves: Sequence[Curve], places: Array) -> int | None:
    """How many bins suit the curves. None if none skips a place between its first and its last."""
    spans = (places.searchsorted(curve.places[[0, -1]]) for curve in curves)
    lengths = [len(curve.places) for curve in curves]
    if [last - first + 1 for first, last in spans] == lengths:
        return None
    return int(np.clip(np.median(lengths), 2, _MOST_AUTOMATIC_BINS))


def _binned(curve: Curve, edges: Array, centres: Array) -> Curve:
    """The curve's mean in each bin from its first to its last. Empty bins are interpolated."""
    which = edges[1:-1].searchsorted(curve.places, side="right")
    centres = centres[which[0] : which[-1] + 1]
    which -= which[0]
    known = ~np.isnan(curve.values)
    with np.errstate(all="ignore"):
        sums = np.bincount(which[known], curve.values[known], len(centres))
        means = sums / np.bincount(which[known], minlength=len(centres))
    is_empty = np.bincount(which) == 0
    means[is_empty] = np.interp(centres[is_empty], curve.places, curve.values)
    return Curve(centres, means)


def _across(curves: Sequence[Curve], places: Array) -> Spread:
    which = places.searchsorted(np.concatenate([places[:0], *(curve.places for curve in curves)]))
    values = np.concatenate([np.empty(0), *(curve.values for curve in curves)])
    known = ~np.isnan(values)
    which, values = which[known], values[known]
    n = np.bincount(which, minlength=len(places))
    with np.errstate(all="ignore"):
        mean = np.bincount(which, values, len(places)) / n
        squares = np.bincount(which, (values - mean[which]) ** 2, len(places))
        return Spread(places, mean, np.sqrt(squares / np.where(n > 1, n - 1, np.nan)), n)
