"""What a figure is to show, as plain data. `figures.py` draws it."""

from collections.abc import Sequence
from typing import NamedTuple

from aiotb.format.points import Array


class Line(NamedTuple):
    label: str
    """The run or the group of runs. Each label has one colour in all of a figure's charts."""
    split: str | None
    x: Array
    values: Array
    deviations: Array | None = None
    """If given, a band is drawn this far above and below the values."""
    nan_places: Array | None = None
    """Where one of a band's runs had NaN, which its mean leaves out."""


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
