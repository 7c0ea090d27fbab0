"""What a run's monitor saw: its stalls, and what its processes printed. All of it is masked."""

import contextlib
import heapq
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from aiotb.format.escapes import printable
from aiotb.format.media import decode_text
from aiotb.format.monitored import CONSOLE_PATH, Cause, Printed, Stall, printed_in, stall_in
from aiotb.format.points import STALLS
from aiotb.format.secrets import masked
from aiotb.reading.opened import OpenRun
from aiotb.storage import Store

__all__ = ["ConsoleReader", "Line", "Stall", "console", "console_ranks", "stalls"]


class Line(NamedTuple):
    """A line that a rank printed, with its control characters spelled out."""

    wall_time: float
    rank: int
    text: str


def stalls(run: OpenRun) -> list[Stall]:
    """Each stall once, in the order in which they were told, with its whole length if it ended."""
    found: list[Stall] = []
    lasting: dict[tuple[int, Cause], int] = {}  # positions in `found`, by rank and kind
    for stall in _told(run.of_rank(None)):
        position = lasting.pop((stall.rank, stall.kind), None)
        if stall.is_over and not stall.stack and position is not None:
            found[position] = found[position]._replace(seconds=stall.seconds, is_over=True)
            continue
        if not stall.is_over:
            lasting[stall.rank, stall.kind] = len(found)
        found.append(stall._replace(stack=masked(stall.stack)))
    return [stall for stall in found if run.rank in (None, stall.rank)]


def _told(run: OpenRun) -> Iterator[Stall]:
    # To find a key that is absent, the reader would open every file of the run.
    has_any = any((STALLS, "text") in file.labels for file in run.listing.candidates(STALLS))
    stored = run.find(STALLS, "text") if has_any else None
    if stored is None:
        return
    texts = [
        (wall_time, part.file.rank, decode_text(value))
        for part in stored.parts
        for _, wall_time, value in stored._replace(parts=[part]).values()
    ]
    for wall_time, rank, text in sorted(texts, key=lambda each: each[0]):
        yield stall_in(text, rank, wall_time)


def console(run: OpenRun) -> list[Line]:
    """The lines that were kept, of all attempts, by time. A line says where some are left out."""
    return ConsoleReader(run.store, run.rank).new_lines(run.sizes)


def console_ranks(sizes: dict[str, int]) -> set[int]:
    """The ranks that have kept a console, by a listing of the run."""
    return {int(found["rank"]) for found in map(CONSOLE_PATH.fullmatch, sizes) if found}


class ConsoleReader:
    """Reads the console of one rank or of all, as it grows."""

    def __init__(self, store: Store, rank: int | None) -> None:
        self._store, self._rank = store, rank
        self._sizes: dict[tuple[str, int], dict[str, int]] = {}  # by writer and rank
        self._next_numbers: dict[tuple[str, int], int] = defaultdict(int)

    def new_lines(self, sizes: dict[str, int]) -> list[Line]:
        """The lines that no earlier call gave. `sizes` is a listing of the run."""
        listed: dict[tuple[str, int], dict[str, int]] = defaultdict(dict)
        for path, size in sizes.items():
            found = CONSOLE_PATH.fullmatch(path)
            if found and self._rank in (None, int(found["rank"])):
                listed[found["writer"], int(found["rank"])][path] = size
        changed = [source for source in listed if listed[source] != self._sizes.get(source)]
        stored = {source: self._read(listed[source]) for source in changed}
        self._sizes = listed
        new = [self._new_among(lines, source) for source, lines in stored.items()]
        return list(heapq.merge(*new, key=lambda line: line.wall_time))

    def _read(self, paths: Iterable[str]) -> list[Printed]:
        lines: list[Printed] = []
        for path in paths:
            with contextlib.suppress(FileNotFoundError):  # deleted since it was listed
                lines += printed_in(self._store.read(path))
        return sorted(lines)

    def _new_among(self, lines: list[Printed], source: tuple[str, int]) -> Iterator[Line]:
        _, rank = source
        for number, wall_time, text in lines:
            missing = number - self._next_numbers[source]
            if missing > 0:
                yield Line(wall_time, rank, f"[... {missing:,} lines are left out ...]")
            if missing >= 0:
                self._next_numbers[source] = number + 1
                yield Line(wall_time, rank, printable(text.expandtabs()))
