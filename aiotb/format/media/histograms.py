"""Distributions of values, for the histogram and distribution dashboards.

Values are counted into buckets, which a record lays out in one of two ways: ours or torch's.
"""

import itertools
import math
import operator
import sys
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np

from aiotb.format.draft import Draft
from aiotb.format.media.arrays import take, whole_number
from aiotb.format.media.tensors import decode_floats, event_of
from aiotb.format.points import Array
from aiotb.format.schema import Message, Summary
from aiotb.pickles import public

# Multiplied step by step, because a power would round differently from TensorFlow's edges.
_POSITIVE = np.array(list(itertools.accumulate([1e-12] + [1.1] * 773, operator.mul)))
STANDARD_EDGES = np.concatenate([-_POSITIVE[::-1], [0.0], _POSITIVE])


class Buckets(NamedTuple):
    """`counts[i]` values lie between `edges[i]` and `edges[i + 1]`."""

    edges: Array
    counts: Array

    def merged(self, width: int) -> "Buckets":
        """Joins every `width` neighbours."""
        starts = np.arange(0, len(self.counts), width)
        edges = np.append(self.edges[starts], self.edges[-1])
        return Buckets(edges, np.add.reduceat(self.counts, starts))

    def trimmed(self) -> "Buckets":
        """Drops the empty buckets at both ends."""
        filled = np.flatnonzero(self.counts)
        first, end = (filled[0], filled[-1] + 1) if filled.size else (0, 0)
        return Buckets(self.edges[first : end + 1], self.counts[first:end])


def compact_buckets(values: Array, bins: Any, max_bins: int | None) -> tuple[Array, Array]:
    """The upper limits and the counts of at most `max_bins` buckets.

    Each gap shrinks to one empty bucket. That one must stay, because TensorBoard draws a bucket
    from the limit before it.
    """
    buckets = _count(values, bins, on_edge="right").trimmed()
    if max_bins is not None and len(buckets.counts) > max_bins:
        buckets = buckets.merged(-(-len(buckets.counts) // max_bins))
    kept = buckets.counts > 0
    kept[:-1] |= kept[1:]
    return buckets.edges[1:][kept], buckets.counts[kept]


def torch_buckets(values: Array, bins: Any, max_bins: int | None) -> tuple[Array, Array]:
    """The upper limits and the counts that torch stores: gaps whole, and an empty bucket first."""
    buckets = _count(values, bins, on_edge="left")
    if max_bins is not None and len(buckets.counts) > max_bins:
        buckets = buckets.merged(len(buckets.counts) // max_bins)
    buckets = buckets.trimmed()
    return buckets.edges, np.append(0, buckets.counts)


def _count(values: Array, bins: Any, on_edge: Literal["left", "right"]) -> Buckets:
    """Counts finite values, by NumPy's rules unless `bins` is None, for the standard edges.

    There, `on_edge` says which of its two edges a bucket includes.
    """
    lowest, highest = values.min(), values.max()
    if bins is not None:
        try:
            counts, edges = np.histogram(values, bins)
        except (ValueError, IndexError, OverflowError, MemoryError):
            # `bins` was checked at the call: this range is too narrow or too wide to divide.
            counts, edges = np.array([values.size]), np.array([lowest, highest])
        return Buckets(edges, counts)
    below = [lowest] if lowest < STANDARD_EDGES[0] else []
    above = [highest] if highest > STANDARD_EDGES[-1] else []
    edges = np.concatenate([below, STANDARD_EDGES, above])
    ranks = np.searchsorted(np.sort(values), edges[1:-1], side=on_edge)
    return Buckets(edges, np.diff(ranks, prepend=0, append=values.size))


@public
@dataclass(frozen=True, eq=False)
class Histogram:
    """A stored distribution: `counts[i]` values lie between `edges[i]` and `edges[i + 1]`.

    TensorFlow 2 stores buckets alone, so in its histograms `sum` and `sum_squares` are NaN, and
    `min` and `max` are the outer edges.
    """

    edges: Array
    counts: Array
    min: float
    max: float
    count: float
    sum: float
    sum_squares: float


def histogram(
    values: Any,
    *,
    bins: Any = "tensorflow",
    max_bins: int | None = None,
    bucketing: Callable[[Array, Any, int | None], tuple[Array, Array]] = compact_buckets,
) -> Draft:
    """The distribution of an array of any shape. NaN and infinities are left out, with a warning.

    By default each bucket is a tenth wider than its neighbour towards zero, and a value counts
    under the first edge at or above it. Any other `bins` means what it does to `numpy.histogram`.
    """
    array = take(values, "a histogram's values").ravel()
    if not array.size:
        raise ValueError("a histogram needs at least one value")
    rule = _take_bins(bins)
    limit = None if max_bins is None else whole_number(max_bins, "max_bins", least=1)
    finite = np.isfinite(array)
    if not finite.all():
        warnings.warn("NaN and infinities are left out of a histogram", RuntimeWarning, 2)
        array = array[finite]

    def encode(tag: str) -> Message:
        if not array.size:
            return event_of(Summary.Value(tag=tag, histo={}))
        doubles = array.astype(np.float64, copy=False)
        with np.errstate(all="ignore"):  # the squares of huge values overflow
            limits, counts = bucketing(doubles, rule, limit)
            total, squares = doubles.sum(), np.square(doubles).sum()
        statistics = (doubles.min(), doubles.max(), doubles.size, total, squares)
        return _event(tag, statistics, limits, counts)

    return Draft(array.nbytes, encode)


def counted_histogram(statistics: tuple[Any, ...], limits: Any, counts: Any) -> Draft:
    """Buckets that the caller counted. `statistics` are min, max, count, sum and sum of squares."""
    numbers = [take(number, "a histogram's statistic") for number in statistics]
    if any(number.size != 1 for number in numbers):
        raise ValueError("min, max, num, sum and sum_squares must each be one number")
    limits, counts = take(limits, "bucket_limits"), take(counts, "bucket_counts")
    if limits.ndim != 1 or limits.shape != counts.shape:
        raise ValueError(
            "bucket_limits and bucket_counts must be flat and equally long, "
            f"not of shapes {limits.shape} and {counts.shape}"
        )
    taken = tuple(number.item() for number in numbers)
    return Draft(limits.nbytes + counts.nbytes, lambda tag: _event(tag, taken, limits, counts))


def decode_histogram(value: Message) -> Histogram:
    """The histogram in a `Summary.Value`, in the classic form or in TensorFlow 2's."""
    if value.HasField("histo"):
        stored = value.histo
        limits = np.array(stored.bucket_limit, np.float64)
        is_open = limits >= sys.float_info.max  # TensorFlow 1's last bucket has no end
        limits[is_open] = limits[~is_open].max(initial=stored.max)
        edges = np.append(limits.min(initial=stored.min), limits)
        counts = np.array(stored.bucket, np.float64)
        return Histogram(
            edges, counts, stored.min, stored.max, stored.num, stored.sum, stored.sum_squares
        )
    if [dim.size for dim in value.tensor.tensor_shape.dim][1:] != [3]:
        raise ValueError(f"the record tagged {value.tag!r} holds no histogram")
    lefts, rights, counts = decode_floats(value.tensor).reshape(-1, 3).T
    edges = np.append(lefts[:1] if counts.size else 0.0, rights)
    lowest, highest, count = float(edges[0]), float(edges[-1]), float(counts.sum())
    return Histogram(edges, counts, lowest, highest, count, math.nan, math.nan)


def _take_bins(bins: Any) -> Any:
    """`bins` as `numpy.histogram` takes it, or None for the standard edges."""
    if isinstance(bins, str):
        if bins == "tensorflow":
            return None
    elif (bins := take(bins, "bins")).ndim == 0:
        bins = whole_number(bins.item(), "bins", least=1)
    elif bins.size < 2 or np.isnan(bins).any():
        raise ValueError(f"bins must be at least two edges, none of them NaN, not {bins}")
    np.histogram_bin_edges([0.0, 1.0, 3.0], bins)  # rejects the rest, and loads what it needs
    return bins


def _event(tag: str, statistics: tuple[Any, ...], limits: Array, counts: Array) -> Message:
    names = ("min", "max", "num", "sum", "sum_squares")
    fields: dict[str, Any] = dict(zip(names, map(float, statistics), strict=True))
    fields["bucket_limit"] = limits.astype(np.float64).tolist()
    fields["bucket"] = counts.astype(np.float64).tolist()
    return event_of(Summary.Value(tag=tag, histo=fields))
