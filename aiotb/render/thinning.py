"""Fewer points for a small picture, without losing a spike."""

import numpy as np

from aiotb.format.points import Array, is_ascending

_BARS = "▁▂▃▄▅▆▇"  # a full block would run into the row above
_SPIKE = 0.25  # of the whole range


def thinned(x: Array, values: Array, columns: int) -> Array:
    """The positions of the points that a chart this many columns wide needs, ascending.

    They are at most six for each column. The curve's ends, each column's extremes and the first and
    last value in each column that is not finite are among them.
    """
    return np.union1d(extremes(x, values, columns), left_out(x, values, columns))


def extremes(x: Array, values: Array, columns: int) -> Array:
    """The positions of the first, lowest, highest and last finite point in each column."""
    finite = np.isfinite(values).nonzero()[0]
    if len(finite) <= 4 * columns:
        return finite
    x, values = x[finite].astype(np.float64), values[finite]
    if not (np.isfinite(x).all() and is_ascending(x)):
        x = finite  # an axis that goes back and forth is divided by the order of its points
    starts = np.unique(x.searchsorted(np.linspace(x[0], x[-1], columns, endpoint=False)))
    lengths = np.diff(starts, append=len(x))
    kept = [starts, starts + lengths - 1]
    for extreme in (np.minimum, np.maximum):
        reached = (values == extreme.reduceat(values, starts).repeat(lengths)).nonzero()[0]
        kept.append(reached[reached.searchsorted(starts)])
    return finite.take(np.unique(np.concatenate(kept)))


def left_out(x: Array, values: Array, columns: int) -> Array:
    """The positions of the first and last point in each column whose value is not finite."""
    return extremes(x, np.where(np.isfinite(values), np.nan, 0), columns)


def fair_sample(values: Array, most: int) -> Array:
    """The positions of about so many points, for somebody who will average them.

    Each of equal stretches gives one point, at random, since a fixed stride could keep time with an
    epoch. Added are the curve's ends, its extremes, and its first NaN and first infinity.
    """
    if len(values) <= most:
        return np.arange(len(values))
    bounds = np.linspace(0, len(values), most + 1).astype(int)
    even = np.random.default_rng(0).integers(bounds[:-1], bounds[1:])
    finite = np.isfinite(values)
    peaks = [np.where(finite, sign * values, -np.inf).argmax() for sign in (1, -1)]
    faults = np.isnan(values).argmax(), np.isinf(values).argmax()
    return np.union1d(even, [0, len(values) - 1, *peaks, *faults])


def fractions(values: Array, low: float, high: float) -> Array:
    """Where values lie between two bounds, from 0 to 1. Halving first avoids an overflow."""
    span = high / 2 - low / 2
    return (values / 2 - low / 2) / span if span else np.full(len(values), 0.5)


def sparkline(values: Array, width: int) -> str:
    """A bar for each stretch of points, or "!" for one with a value that is not finite."""
    if not len(values):
        return ""
    finite = values[np.isfinite(values)]
    cells = np.array_split(values, min(width, len(values)))
    low, high = finite.min(initial=np.inf), finite.max(initial=-np.inf)
    return "".join(
        _bar(fractions(cell, low, high)) if np.isfinite(cell).all() else "!" for cell in cells
    )


def _bar(heights: Array) -> str:
    """The median, unless the stretch holds a spike or an extreme of the whole curve."""
    lowest, height, highest = _order(heights)
    above, below = highest - height, height - lowest
    if highest == 1:
        height = 1.0
    elif lowest == 0 or (
        max(above, below) > _SPIKE and max(above, below) > 4 * _order(abs(heights - height))[1]
    ):
        height = highest if above > below else lowest
    return _BARS[round(height * (len(_BARS) - 1))]


def _order(values: Array) -> tuple[float, float, float]:
    """The lowest, the median and the highest. `np.median` is slow to start, and cells are many."""
    ordered, middle = np.sort(values), len(values) // 2
    return ordered.item(0), (ordered.item(middle) + ordered.item(~middle)) / 2, ordered.item(-1)
