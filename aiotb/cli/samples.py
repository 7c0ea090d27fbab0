"""Tables of samples and texts: which patterns ask for them, and how `show` prints them."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from rich.console import RenderableType
from rich.table import Table
from rich.text import Text

from aiotb.format.escapes import printable_lines
from aiotb.format.media import decode_table
from aiotb.format.media.tables import Cell, Row, columns_of
from aiotb.format.points import Key, Kind
from aiotb.reading.opened import OpenRun
from aiotb.render.tables import plain
from aiotb.render.wording import counted, label

_MOST_ROWS = 20


class Latest(NamedTuple):
    """A key's table or text at its highest step."""

    run: str
    key: Key
    step: int
    content: list[Row] | str


def split_patterns(
    runs: Mapping[str, OpenRun], patterns: list[str], kinds: Sequence[Kind] = ("table",)
) -> tuple[list[str], list[str]]:
    """The patterns that are for scalars, and those for `kinds`. A group may be in both.

    One that matches neither counts as for scalars, where it will be refused with a suggestion.
    """
    for_scalars, for_others = [], []
    for pattern in patterns:
        names_scalars = any(run.keys("scalar", [pattern]) for run in runs.values())
        names_others = any(run.keys(kind, [pattern]) for run in runs.values() for kind in kinds)
        if names_others:
            for_others.append(pattern)
        if names_scalars or not names_others:
            for_scalars.append(pattern)
    return for_scalars, for_others


def latest_tables(runs: Mapping[str, OpenRun], patterns: list[str]) -> Iterator[Latest]:
    for name, run in runs.items() if patterns else ():
        for key in run.keys("table", patterns):
            found = run.find(key, "table")
            if found and found.parts:
                step = max(int(part.points.steps.max()) for part in found.parts)
                tables = [decode_table(value) for *_, value in found.values(start=step)]
                rows = [row for table in tables for row in table]  # each rank may have one
                yield Latest(name, key, step, rows)


def latest_texts(
    runs: Mapping[str, OpenRun], patterns: list[str], everything: bool
) -> Iterator[Latest]:
    """Those at each key's highest step or, if `everything`, at all of its steps."""
    for name, run in runs.items() if patterns else ():
        for key in run.keys("text", patterns):
            texts = run.records(key, "text")
            for text in texts:
                if everything or text.step == texts[-1].step:
                    yield Latest(name, key, text.step, text.value)


def drawn(latest: Latest, everything: bool) -> Iterator[RenderableType]:
    yield plain(f"{latest.run}: {label(latest.key)} at step {latest.step}", "bold")
    if isinstance(latest.content, str):
        yield Text(printable_lines(latest.content))
        return
    rows = latest.content if everything else latest.content[:_MOST_ROWS]
    table, columns = Table(show_lines=True), columns_of(rows)
    for column in columns:
        table.add_column(plain(column), overflow="fold")
    for row in rows:
        table.add_row(*(_shown(row.get(column)) for column in columns))
    yield table
    if len(rows) < len(latest.content):
        yield Text(f"And {counted(len(latest.content) - len(rows), 'more row')}: use --all.", "dim")


def _shown(cell: Cell) -> Text:
    return Text("" if cell is None else printable_lines(str(cell)))
