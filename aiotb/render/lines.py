"""What a chart shows, as plain data. A figure, the board and a report each draw it their way."""

import math
from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np

from aiotb.format.points import Array
from aiotb.render.thinning import left_out, thinned

COLUMNS = 1000  # finer than a chart's pixels
MOST_MARKS = 100  # of each kind, on one line


class Mark(NamedTuple):
    """Something at one place on a line. A "gap" is a point whose value is NaN or infinite."""

    kind: Literal["gap", "restart", "stall"]
    run: str
    x: float
    step: int
    value: float = math.nan


class Line(NamedTuple):
    """One run's curve, or the mean of several runs. Its arrays have one length."""

    label: str
    """The run or the group of runs. Each label has one colour in all of a figure's charts."""
    split: str | None
    x: Array
    values: Array
    marks: Sequence[Mark] = ()
    is_thinned: bool = False
    steps: Array | None = None
    """Of one run: the step of each point."""
    raw: Array | None = None
    """Of one run that is smoothed: the values as they were logged."""
    deviations: Array | None = None
    """Of a band, which is drawn this far above and below the values."""
    counts: Array | None = None
    """Of a band: how many seeds it holds at each place."""
    seeds: Sequence["Line"] = ()
    """Of a band: the line of each seed, labelled with its run."""


class Quantity(NamedTuple):
    """What an axis measures."""

    name: str
    unit: str | None = None

    def __str__(self) -> str:
        return f"{self.name} ({self.unit})" if self.unit else self.name


class Chart(NamedTuple):
    x: Quantity
    y: Quantity
    lines: Sequence[Line]
    without_axis: Sequence[str] = ()
    """The runs that have the name, and are not drawn since they never logged the axis."""
    usual_range: tuple[float, float] | None = None
    """The lowest and highest value that is no outlier. It is None if there are no outliers."""


def line_of(
    label: str,
    split: str | None,
    x: Array,
    steps: Array,
    raw: Array,
    values: Array,
    columns: int = COLUMNS,
) -> Line:
    """One run's line, thinned for a chart this many columns wide. `values` is `raw`, smoothed."""
    kept = thinned(x, raw, columns)
    if is_smoothed := values is not raw:
        kept = np.union1d(kept, thinned(x, values, columns))
    gaps = left_out(x, raw, MOST_MARKS // 4)
    return Line(
        label,
        split,
        x[kept],
        values[kept],
        marks=[Mark("gap", label, x.item(at), steps.item(at), raw.item(at)) for at in gaps],
        is_thinned=len(kept) < len(x),
        steps=steps[kept],
        raw=raw[kept] if is_smoothed else None,
    )


def smoothed(values: Array, weight: float) -> Array:
    """The moving average of TensorBoard's slider. It passes over what is not finite."""
    if not 0 <= weight < 1:
        raise ValueError(f"smooth must be at least 0 and below 1, not {weight}")
    if not weight:
        return values
    finite, result = np.isfinite(values), values.copy()
    sums = values[finite] * (1 - weight)
    # Each sum covers the last `reach` points. Adding the sum from that far back doubles the reach.
    reach = 1
    while reach < len(sums) and weight**reach > 0:
        sums[reach:] += weight**reach * sums[:-reach]
        reach *= 2
    means = sums / (1 - weight ** np.arange(1, len(sums) + 1))
    # A chart's range follows its values, and would blow rounding errors up into spikes.
    is_level = np.isclose(means, values[finite], rtol=1e-10, atol=0)
    result[finite] = np.where(is_level, values[finite], means)
    return result
