"""Text for a terminal: users' words made harmless, statuses in colour, and columns that line up."""

from collections.abc import Sequence
from typing import NamedTuple

from rich.text import Text

from aiotb.format.escapes import printable

GAP = 2

_STYLES = {"running": "green", "failed": "red", "killed": "red", "interrupted": "yellow"}


def plain(text: str, style: str = "") -> Text:
    return Text(printable(text), style)


def styled(status: str) -> Text:
    return Text(status, _STYLES.get(status, ""))


def status_line(name: str, status: str, words: str) -> Text:
    """A run's name, and words that begin with its status if that is known."""
    if status == "unknown":
        return plain(f"{name} {words.removeprefix(status)}".rstrip())
    return Text.assemble(plain(f"{name}: "), styled(status), plain(words.removeprefix(status)))


class Column(NamedTuple):
    heading: Sequence[Text]
    """One text for each line that the heading takes."""
    cells: Sequence[Text]
    is_numeric: bool = False

    @property
    def width(self) -> int:
        return max(text.cell_len for text in [*self.heading, *self.cells])


def width_of(columns: Sequence[Column]) -> int:
    return sum(column.width + GAP for column in columns) - GAP


def laid_out(columns: Sequence[Column]) -> list[Text]:
    """The headings, dim, and then a line for each row. Numbers are aligned on the right."""
    depth = max(len(column.heading) for column in columns)
    aligned = []
    for column in columns:
        width, above = column.width, [Text()] * (depth - len(column.heading))
        texts = [text.copy() for text in [*above, *column.heading, *column.cells]]
        for text in texts:
            text.align("right" if column.is_numeric else "left", width)
        aligned.append(texts)
    lines = [Text(" " * GAP).join(row) for row in zip(*aligned, strict=True)]
    for line in lines:
        line.rstrip()
    for line in lines[:depth]:
        line.stylize("dim")
    return lines
