"""What a writer must know of the files that a directory already holds, read from their tails."""

from collections.abc import Sequence
from typing import NamedTuple

from aiotb.format.points import LOWEST_STEP, Definition, Role
from aiotb.reading.contents import Contents, Index
from aiotb.reading.event_file import EventFile

_FIRST_WINDOW = 1 << 14


class Tail(NamedTuple):
    """What a file's last index says, brought up to date with the records that follow it."""

    highest: dict[str, int]  # steps, by tag
    definitions: dict[str, Definition]
    last_index: Index | None
    unindexed: int  # bytes


def shown_tags(files: Sequence[EventFile]) -> list[str]:
    """Those of which TensorBoard has been given a value. Reads the files whole."""
    return sorted({tag for file in files for tag in file.contents.shown_tags()})


def tail_of(file: EventFile) -> Tail:
    """Read ever more of the file's end, until that has an index in it or is the whole file."""
    window = _FIRST_WINDOW
    while True:
        tail = _tail_from(max(0, file.size - window), file)
        if tail.last_index or window >= file.size:
            return tail
        window *= 8


def raise_steps(highest: dict[str, int], others: dict[str, int]) -> None:
    for tag, step in others.items():
        highest[tag] = max(step, highest.get(tag, LOWEST_STEP))


def _tail_from(start: int, file: EventFile) -> Tail:
    contents = Contents(file.store, file.path, start)
    highest: dict[str, int] = {}
    for found in contents.scan(file.size, lambda label: True):
        for (tag, _), points in found.items():
            counted = points.roles != Role.LATE
            if contents.index:
                counted &= points.offsets > contents.index.offset
            if counted.any():
                raise_steps(highest, {tag: int(points.steps[counted].max())})
    index = contents.index
    if index is None:
        return Tail(highest, contents.definitions, None, file.size)
    definitions = index.definitions | contents.definitions
    return Tail(index.highest | highest, definitions, index, file.size - index.end)
