"""What TensorBoard's Text tab shows of one key, soon and in a size that its page can draw.

TensorBoard's Markdown takes seconds for one table of completions, and the tab asks for 100 steps of
each run at once. So tables go straight to HTML, and the steps share an allowance of characters: the
latest come whole, and once it is spent the earlier ones are cut, with a note that says so.
"""

from collections.abc import Iterable
from functools import partial
from typing import Any

import numpy as np

from aiotb.board import stock
from aiotb.board.records import Records, records_for, spread
from aiotb.board.snapshot import Snapshot
from aiotb.board.sweep import Sweep, answers
from aiotb.board.web import Query
from aiotb.format.media.tables import Cell, Row, as_text, columns_of, decode_table
from aiotb.format.points import Array, is_monitored
from aiotb.format.secrets import masked
from aiotb.reading.stored import Stub
from aiotb.render.html import Markup, tag
from aiotb.render.wording import shortened

_MOST_STEPS = 100
_MARKDOWN_CHARACTERS, _TABLE_CHARACTERS = 100_000, 500_000  # for all the steps
_FEWEST_CHARACTERS = 1000  # of any one step
_LONGEST_CELL, _SIZE_OF_A_CELL = 2000, 20


def texts(sweep: Sweep, query: Query) -> list[dict[str, Any]]:
    run, name = query.required("run", str), query.required("tag", str)
    is_markdown = query.optional("markdown", str) != "false"
    with sweep.reading() as snapshots:
        owners = (each for each in snapshots.values() if run.startswith(each.name))
        found = [
            (records, stub)
            for owner, every in answers(owners, lambda each: records_for(each, "text"))
            for records in every
            if (owner.name_with(records.key.split), records.key.name) == (run, name)
            for stub in records.stubs()
        ]
    found.sort(key=lambda pair: pair[1].step)

    shown, spent = [], 0
    for records, stub in reversed(spread(found, _MOST_STEPS)):
        draw = partial(_html, sweep, records, stub, spent, is_markdown)
        for _, html in answers([records.snapshot], draw):
            spent += len(html)
            shown.append({"wall_time": stub.wall_time, "step": stub.step, "text": html})
    return shown[::-1]


def _html(
    sweep: Sweep, records: Records, stub: Stub, spent: int, is_markdown: bool, _: Snapshot
) -> str:
    """Other requests wait only while the record is read."""
    if records.kind == "table":
        with sweep.reading():
            value = stub.value()
        room = min(_TABLE_CHARACTERS // 4, _TABLE_CHARACTERS - spent)
        return _table(decode_table(value), max(_FEWEST_CHARACTERS, room))
    with sweep.reading():
        (array,) = records.arrays([stub])
    room = max(_FEWEST_CHARACTERS, _MARKDOWN_CHARACTERS - spent)
    return _text(array, room, is_markdown, is_ours=is_monitored(records.key))


def _table(rows: list[Row], room: int) -> str:
    longest = max(min(room, _LONGEST_CELL), room // max(1, len(rows)))

    def line(kind: str, cells: Iterable[Cell]) -> Markup:
        texts = (shortened(as_text(cell), longest) for cell in cells)
        return tag("tr", *(tag(kind, text, style=_wrapping(text)) for text in texts))

    columns = columns_of(rows)[: room // _SIZE_OF_A_CELL]
    lines, size = [], 0
    for row in rows:
        if size > room:
            break
        lines.append(line("td", map(row.get, columns)))
        size += len(lines[-1])
    html = tag("table", line("th", columns), *lines)
    note = _note(f"{len(lines):,} of {len(rows):,} rows. Samples, in the aiotb tab, has all.")
    return html if len(lines) == len(rows) else html + note


def _wrapping(text: str) -> str:
    """Beside a long text, the tab would break a number after each digit."""
    return f"white-space: {'pre' if len(text) <= _SIZE_OF_A_CELL else 'pre-wrap'}"


def _text(array: Array, room: int, is_markdown: bool, is_ours: bool) -> str:
    """What a program logs is its own business, but an older monitor's stacks may hold secrets."""
    whole = [each.decode(errors="replace") for each in array.flat]
    whole = masked(whole) if is_ours else whole
    cut = []
    for text in whole:
        cut.append(text[: max(0, room)])
        room -= len(text)
    html = stock.text_html(np.array(cut, object).reshape(array.shape), is_markdown)
    return html if room >= 0 else html + _note("Shortened. aiotb.read has the whole text.")


def _note(text: str) -> str:
    return tag("p", tag("em", f"… {text}"))
