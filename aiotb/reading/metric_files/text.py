"""Numbered lines, and what the CSV and JSON parsers make of them."""

import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import Any, NamedTuple, TextIO

LONGEST_LINE = 1 << 20  # characters

_UNDECODED = re.compile("[\0\udc80-\udcff]")  # what errors="surrogateescape" and UTF-16 leave


class Row(NamedTuple):
    line: int
    fields: dict[str, Any]
    header: int = 0  # in CSV, the line of the header above it


class Fault(NamedTuple):
    """A line that cannot be used. The reason reads on from "line 7: "."""

    line: int
    reason: str
    is_remark: bool = False  # the line is used all the same, but not just as it was written


class Lines(Iterator[str]):
    """Each line with its end, as soon as it is whole. One that is too long is cut off."""

    def __init__(self, text: TextIO) -> None:
        self.number = 0
        self.latest = ""
        self._text = text
        self._put_back: list[str] = []  # the next line is the last

    def __next__(self) -> str:
        while is_too_long(self.latest):  # pass over the rest of a line that was cut off
            self.latest = self._text.readline(LONGEST_LINE + 1)
        line = self._put_back.pop() if self._put_back else self._text.readline(LONGEST_LINE + 1)
        if not line:
            raise StopIteration
        self.number, self.latest = self.number + 1, line
        return line

    def put_back(self, lines: list[str]) -> None:
        self._put_back += reversed(lines)
        self.number -= len(lines)

    def rest(self) -> str:
        """All the text from the start of the latest line on, with nothing cut off."""
        return self.latest + self._text.read()


def is_too_long(line: str) -> bool:
    return len(line) > LONGEST_LINE and not line.endswith("\n")


def trimmed(line: str) -> str:
    """Files that were joined have byte-order marks in their middle too."""
    return line.lstrip("\ufeff").strip()


def why_unreadable(line: str) -> str | None:
    if is_too_long(line):
        return f"it is longer than the limit of {LONGEST_LINE:,} characters"
    if _UNDECODED.search(line):
        return "it is not text in this encoding: `aiotb ingest --encoding` takes the right one"
    return None


def distinct(pairs: Iterable[tuple[str, Any]]) -> dict[str, Any]:
    """The pairs as a dict. `ValueError` if a name is given twice."""
    fields: dict[str, Any] = {}
    for name, value in pairs:
        if name in fields:
            raise ValueError(f"{name!r:.200} is given twice")
        fields[name] = value
    return fields


def folded(name: str) -> str:
    """The spelling under which "Global Step" and "global_step" are one name."""
    return name.strip().casefold().replace(" ", "_")


def step_column(names: Collection[str], wanted: Sequence[str]) -> tuple[int, str] | None:
    """The first wanted column that is present: its place in `wanted`, and its name in `names`."""
    spellings = {folded(name): name for name in names}
    for place, name in enumerate(wanted):
        if name in names:
            return place, name
        if folded(name) in spellings:
            return place, spellings[folded(name)]
    return None


def no_step(wanted: Sequence[str]) -> str:
    names = " or ".join(map(repr, wanted))
    return f"it has no {names}; if another field is the step, use `aiotb ingest --step-key`"
