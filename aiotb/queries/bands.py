"""One key across several runs: its mean and deviation along an axis.

Seeds seldom log at the same steps, and a mean of whichever logged at each step jumps from one
seed's curve to another's. So each seed can be read at every place, on the straight line between its
own points. A seed is never carried past its ends or across a NaN. Seeds that lie on one line
therefore give that line, whatever their steps and lengths.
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

_MOST_BINS = 1_000_000
_PLENTY_OF_PLACES = 2000  # finer than a chart's pixels


@public
class Spread(NamedTuple):
    """One key across runs, at each place on the axis that any of them logged, or in each bin."""

    steps: NDArray[Any]
    """The places on the axis. With a number of bins, these are the bins' centres."""
    mean: NDArray[np.float64]
    std: NDArray[np.float64]
    """The sample standard deviation; NaN where there are fewer than two runs."""
    n: NDArray[np.int64]
    """How many runs have a finite value there."""


class _Seed(NamedTuple):
    """One run's values, at places that are finite, distinct and ascending."""

    places: Array
    values: Array


def on_one_axis(curves: Sequence[Series]) -> Sequence[Series]:
    """The curves as they are, or along their steps if their axes differ or were never logged."""
    names = {series.x_name for series in curves}
    is_unlogged = names != {"time"} and any(len(s) and np.isnan(s.x).all() for s in curves)
    if len(names) > 1 or is_unlogged:
        return [along(series, "step") for series in curves]
    return curves


def band(curves: Iterable[Sequence[Array]], bins: Bins = None) -> Spread:
    """The mean and deviation of several runs' curves, in which each run counts once.

    A curve is its places, its values and, if they have any, their counts. With no `bins`, a run
    counts only where it logged. With "auto" it is also read at the others' places. With a number,
    the axis is divided into that many equal parts, and each run is averaged in each.
    """
    is_count = isinstance(bins, int | np.integer) and 1 <= bins <= _MOST_BINS
    if not (is_count or bins in (None, "auto")):
        raise ValueError(f"bins must be 'auto' or a whole number from 1 to 1,000,000, not {bins!r}")
    seeds = [seed for curve in curves if len((seed := _seed(*curve)).places)]
    places = np.unique(np.concatenate([np.empty(0, np.int64), *(seed.places for seed in seeds)]))
    if bins is None or len(places) < 2:
        return _across(places, (_as_logged(seed, places) for seed in seeds))
    if bins == "auto":
        places = _common_places(seeds, places)
    else:
        edges = np.linspace(float(places[0]), float(places[-1]), bins + 1)
        places = edges[:-1] / 2 + edges[1:] / 2
        seeds = [_binned(seed, edges) for seed in seeds]
    return _across(places, (np.interp(places, *seed, np.nan, np.nan) for seed in seeds))


def _seed(places: Array, values: Array, counts: Array | None = None) -> _Seed:
    """Points in one place are averaged by their counts, and an infinity is taken for NaN."""
    if not (np.isfinite(places).all() and (places[1:] > places[:-1]).all()):
        placed = np.isfinite(places)
        counts = (np.ones(len(places)) if counts is None else counts)[placed]
        totals = Totals.of(places[placed], values[placed], counts, wall_times=np.zeros(len(counts)))
        places, values = totals.steps, totals.reduced("mean")
    return _Seed(places, np.where(np.isfinite(values), values, np.nan))


def _as_logged(seed: _Seed, places: Array) -> Array:
    values = np.full(len(places), np.nan)
    values[places.searchsorted(seed.places)] = seed.values
    return values


def _common_places(seeds: Sequence[_Seed], places: Array) -> Array:
    """The places that any seed logged, less the ragged ends, and not many more than one seed has.

    Seeds that log out of step also begin and end a little apart. The mean would jump there to the
    one seed that is left, so the band ends with the first that only just missed the last place.
    """
    first, last = places[0], places[-1]
    span = float(last) - float(first)
    for own, _ in seeds:
        if len(own) > 1:
            intervals = np.diff(own)
            slack = min(intervals.max(), 2 * np.median(intervals), span / 10)
            if own[0] - places[0] < slack:
                first = max(first, own[0])
            if places[-1] - own[-1] < slack:
                last = min(last, own[-1])
    kept: Array = places[(first <= places) & (places <= last)]
    most = max(_PLENTY_OF_PLACES, *(len(seed.places) for seed in seeds))
    if len(kept) > most:
        return kept.take(np.linspace(0, len(kept) - 1, most).round().astype(np.int64))
    return kept


def _binned(seed: _Seed, edges: Array) -> _Seed:
    """The seed's two ends and, for each bin, its mean value at the mean place of its points."""
    which = edges[1:-1].searchsorted(seed.places, side="right")
    is_known = ~np.isnan(seed.values)
    counted = is_known | (np.bincount(which, is_known) == 0)[which]  # a bin of NaN stays a gap
    means = [
        Totals.of(which[counted], each[counted], *np.ones((2, counted.sum()))).reduced("mean")
        for each in seed
    ]
    return _seed(*(np.r_[own[0], mean, own[-1]] for own, mean in zip(seed, means, strict=True)))


def _across(places: Array, seeds: Iterable[Array]) -> Spread:
    """Welford's sums, which give equal values their own mean and a deviation of exactly 0."""
    n, mean, squares = np.zeros(len(places), np.int64), *np.zeros((2, len(places)))
    with np.errstate(all="ignore"):
        for values in seeds:
            is_known = ~np.isnan(values)
            n += is_known
            distances = np.where(is_known, values - mean, 0)
            mean += distances / n.clip(min=1)
            squares += np.where(is_known, distances * (values - mean), 0)
        std = np.sqrt(squares / np.where(n > 1, n - 1, np.nan))
    return Spread(places, np.where(n > 0, mean, np.nan), std, n)
