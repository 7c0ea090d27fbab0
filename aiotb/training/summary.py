"""A run's epochs at a glance."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from aiotb.format.escapes import printable
from aiotb.format.points import Key
from aiotb.reading.series import Series

if TYPE_CHECKING:
    from aiotb.queries.runs import Run

_HEADINGS = ("Split", "Metric", "Min.", "Epoch", "Max.", "Epoch")


@dataclass(frozen=True)
class Summary:
    """The mean of each epoch, for each key. Printed, it is a table of their extremes.

    Of equal minima the table has the earliest, and of equal maxima the latest. NaN ranks highest.
    """

    means: Mapping[Key, Series]
    """Each has one point an epoch, and none is empty."""
    epochs: int
    """The highest epoch."""
    model: str | None = None
    """A text to print above the table."""

    def __str__(self) -> str:
        rows = [_HEADINGS, *(_row(key, series) for key, series in self.means.items())]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        rows.insert(1, tuple("-" * width for width in widths))
        table = (f"| {' | '.join(map(str.ljust, row, widths))} |" for row in rows)
        model = ["Model:", *map(printable, self.model.splitlines())] if self.model else []
        return "\n".join([*model, f"Total epochs: {self.epochs}", "", *table])


def summarize(run: "Run", names: Iterable[str] | None = None) -> Summary:
    """The epoch means of these names, or of all, in every split. Keys with none are left out."""
    if isinstance(names, str):
        raise TypeError(f"names must be a list of names, such as [{names!r}]")
    keys = run.keys()
    if names is not None:
        splits = {key.split for key in keys}
        keys = [Key(name, split) for name in names for split in splits]
    means = {}
    for key in sorted(keys, key=lambda key: key.split or ""):
        with suppress(KeyError):
            series = run.scalars(*key).by_epoch()
            if len(series):
                means[key] = series
    highest_epoch = max((int(series.epochs[-1]) for series in means.values()), default=0)
    return Summary(means, highest_epoch)


def _row(key: Key, means: Series) -> tuple[str, ...]:
    order = np.argsort(means.values, kind="stable")  # puts NaN last
    cells = [printable(key.split or ""), printable(key.name)]
    for extreme in order[0], order[-1]:
        value = means.values[extreme]
        cells += [
            f"{value:.3e}" if abs(value) < 0.01 else f"{value:.3f}",
            str(means.epochs[extreme]),
        ]
    return tuple(cells)
