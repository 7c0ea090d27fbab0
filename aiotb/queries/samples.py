"""Tables of samples, such as prompts and completions: searched, sorted and set side by side.

A run's table is read one step at a time, since all of its steps may not fit in memory.
"""

import json
import math
import re
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from contextlib import suppress
from difflib import get_close_matches
from functools import lru_cache
from itertools import takewhile, zip_longest
from typing import Any, NamedTuple, TypeAlias

from aiotb.format.media.tables import Cell, Row, columns_of, decode_table, is_image
from aiotb.format.points import Key
from aiotb.queries.conditions import rows_meeting
from aiotb.queries.searching import terms_of
from aiotb.reading.opened import OpenRun
from aiotb.render.sheets import Rows, Sheet
from aiotb.render.wording import label

_PROMPT = re.compile(r"prompt|question|query|problem|instruction|input", re.IGNORECASE)
_PICTURE = re.compile(
    r"media/[\w-]+\.(png|jpe?g|gif|webp)|data:image/(png|jpeg|gif|webp);base64,\S+"
)


class Sample(NamedTuple):
    """One row, and where it is found again."""

    run: str
    step: int
    position: int
    cells: Row


Match: TypeAlias = tuple[Sample | None, ...]
"""The samples that stand side by side: one of each run, or None where a run has none."""


class Column(NamedTuple):
    name: str
    side: int | None
    """Whose it is, as a position in a `Match`. None if the runs share it."""

    def sample(self, match: Match) -> Sample | None:
        return next(filter(None, match)) if self.side is None else match[self.side]

    def cell(self, match: Match) -> Cell:
        sample = self.sample(match)
        return sample.cells.get(self.name) if sample else None


class Table:
    """One key's tables in one run. The rows that several ranks log at a step follow each other."""

    def __init__(self, name: str, run: OpenRun, key: Key) -> None:
        found = run.find_placed(key, "table")
        if found is None or not found.parts:
            raise KeyError(f"{name} has no table {label(key)}")
        self.name = name
        self._stubs = {stubs[0].step: stubs for stubs in found.stubs_by_step()}
        self.steps = list(self._stubs)

    def step_at(self, wanted: int | None) -> int:
        """The last step that is not above the wanted one, or else the first."""
        reached = [step for step in self.steps if wanted is None or step <= wanted]
        return reached[-1] if reached else self.steps[0]

    def at(self, step: int) -> list[Sample]:
        rows = [row for stub in self._stubs.get(step, ()) for row in decode_table(stub.value())]
        return [Sample(self.name, step, position, row) for position, row in enumerate(rows)]

    def answers_to(self, prompt: str, cell: Cell) -> Iterator[Sample]:
        """The rows of every step that have this cell in that column. No record is read twice."""
        text = repr(cell)  # by which a NaN equals itself
        searched = _searched_for(prompt, text)
        for step, stubs in self._stubs.items():
            start = 0
            for stub in stubs:
                identity = stub.file.where, stub.offset, stub.wall_time
                if identity not in searched:
                    rows = decode_table(stub.value())
                    found = {n: row for n, row in enumerate(rows) if repr(row.get(prompt)) == text}
                    searched[identity] = len(rows), found
                count, found = searched[identity]
                yield from (Sample(self.name, step, start + at, row) for at, row in found.items())
                start += count

    def sample(self, step: int, position: int) -> Sample:
        samples = self.at(step)
        if not 0 <= position < len(samples):
            raise KeyError(f"{self.name} has no such row at step {step}")
        return samples[position]


@lru_cache(maxsize=4)
def _searched_for(prompt: str, text: str) -> dict[Hashable, tuple[int, dict[int, Row]]]:
    """Each record's number of rows, and the answers among them, for the prompts followed last.

    A record never changes, so this holds while its run grows and is opened anew.
    """
    return {}


class Samples(NamedTuple):
    columns: list[Column]
    matches: list[Match]

    def found(self, typed: str) -> "Samples":
        """The matches in which one sample meets every condition and holds every word.

        What looks like a condition but names nothing like a column, such as "x=5", is a word.
        """
        names = {column.name for column in self.columns}
        terms = terms_of(typed, lambda name: bool(get_close_matches(name, names, cutoff=0.75)))
        owned = [
            (at, each.cells) for at, match in enumerate(self.matches) for each in match if each
        ]
        meeting = (owned[at] for at in rows_meeting([row for _, row in owned], terms.conditions))
        kept = {at for at, row in meeting if not terms.words or terms.are_in(_text_of(row))}
        return self._replace(matches=[self.matches[at] for at in sorted(kept)])

    def ordered_by(self, column: Column, descending: bool) -> "Samples":
        """Either way, numbers come first, then texts, and last NaN and empty cells."""
        kinds: list[list[tuple[Any, Match]]] = [[], [], []]
        for match in self.matches:
            cell = column.cell(match)
            if cell is None or (isinstance(cell, float) and math.isnan(cell)):
                kinds[2].append((0, match))
            elif isinstance(cell, int | float):
                kinds[0].append((cell, match))
            else:
                kinds[1].append((str(cell).casefold(), match))
        for kind in kinds:
            kind.sort(key=lambda pair: pair[0], reverse=descending)
        return self._replace(matches=[match for kind in kinds for _, match in kind])

    def sheet(self, runs: Sequence[str]) -> Sheet:
        """With several runs, a title says whose its column is."""
        columns = {
            name if side is None or len(runs) == 1 else f"{name} ({runs[side]})": Column(name, side)
            for name, side in self.columns
        }
        cells = {title: [*map(column.cell, self.matches)] for title, column in columns.items()}
        return Sheet(lambda: dict.fromkeys(cells, "string"), [Rows(len(self.matches), cells)])


def prompt_column(samples: Sequence[Sample], chosen: str | None = None) -> str | None:
    """The column that says which rows answer the same thing: the chosen one, or else a guess."""
    names = columns_of(sample.cells for sample in samples)
    if chosen in names:
        return chosen
    texts = [name for name in names if any(isinstance(s.cells.get(name), str) for s in samples)]
    return next(iter([*filter(_PROMPT.search, texts), *texts, *names]), None)


def side_by_side(sides: Sequence[Sequence[Sample]], prompt: str | None) -> Samples:
    """One run's samples as they are, or several runs' matched by their prompts."""
    if len(sides) == 1:
        return Samples(_columns(sides, []), [(sample,) for sample in sides[0]])
    matches = list(_matched(sides, prompt))
    return Samples(_columns(sides, _shared(matches, prompt) if prompt else []), matches)


def _shared(matches: Sequence[Match], prompt: str) -> list[str]:
    """The prompt's column, and those before it in which the runs agree, such as an id."""
    rows = [[sample.cells for sample in match if sample] for match in matches]
    before = takewhile(prompt.__ne__, columns_of(row for own in rows for row in own))
    alike = (n for n in before if all(row.get(n) == own[0].get(n) for own in rows for row in own))
    return [prompt, *alike] if any(len(own) > 1 for own in rows) else [prompt]


def across_steps(tables: Sequence[Table], prompt: str, text: Cell) -> Samples:
    """Every answer to one prompt. A first column has the step."""
    sides = [list(table.answers_to(prompt, text)) for table in tables]
    title = "step" if all("step" not in s.cells for side in sides for s in side) else "logged at"
    sides = [[s._replace(cells={title: s.step, **s.cells}) for s in side] for side in sides]
    matches = sorted(_matched(sides, title), key=lambda match: next(filter(None, match)).step)
    return Samples(_columns(sides, [title, prompt]), matches)


def _columns(sides: Sequence[Sequence[Sample]], shared: Sequence[str]) -> list[Column]:
    names = [columns_of(sample.cells for sample in side) for side in sides]
    own = [Column(name, side) for side, its in enumerate(names) for name in its]
    return [Column(name, None) for name in shared] + [
        each for each in own if each.name not in shared
    ]


def _matched(sides: Sequence[Sequence[Sample]], column: str | None) -> Iterator[Match]:
    """Of several answers to one prompt, each run's first stand together, and so on."""
    alike: dict[str, list[list[Sample]]] = defaultdict(lambda: [[] for _ in sides])
    for side, samples in enumerate(sides):
        for sample in samples:
            alike[repr(sample.cells.get(column or ""))][side].append(sample)
    for answers in alike.values():
        yield from zip_longest(*answers)


def _text_of(row: Row) -> str:
    """An image's data holds nearly every short word."""
    return "\n".join(str(cell) for cell in row.values() if cell is not None and not is_image(cell))


def pictures_in(cell: Cell) -> list[str]:
    """A cell may be a file in the run's `media`, a data URL, or a JSON list of those."""
    items: Iterable[object] = [cell]
    if isinstance(cell, str) and cell.startswith(('["media/', '["data:image/')):
        with suppress(ValueError, RecursionError):
            items = json.loads(cell)
    pictures = [item for item in items if isinstance(item, str) and _PICTURE.fullmatch(item)]
    return pictures if pictures == items else []
