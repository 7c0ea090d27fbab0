"""Tables of samples. Each is stored whole as JSON, for `read`, and as Markdown for TensorBoard.

Markdown is several times as large as its text and slow to make, and TensorBoard's page cannot draw
megabytes of it. So of a large table TensorBoard gets only the beginning, and a note that says so.
An image in a cell is stored as a data URL, which is made on the writer's thread.
"""

import base64
import json
import numbers
import re
import sys
from collections.abc import Iterable, Mapping
from functools import partial
from itertools import chain
from typing import Any, TypeAlias

import numpy as np

from aiotb.format.draft import Draft
from aiotb.format.escapes import printable
from aiotb.format.media.images import saved
from aiotb.format.media.tensors import DTYPE_CODES, event_of, plugin_value, shape_of
from aiotb.format.schema import Message

Cell: TypeAlias = str | int | float | bool | None
Row: TypeAlias = dict[str, Cell]

_MOST_CELLS, _MOST_CHARACTERS = 10**6, 1 << 25
_SHOWN_SIZE, _SIZE_OF_A_CELL = 1 << 17, 8  # characters that TensorBoard gets
_SHOWN_COLUMNS, _SHOWN_OF_A_CELL = 50, 2000  # of a table that is larger than that
_PNG_URL = "data:image/png;base64,"
_PLAIN_CELLS = frozenset({str, int, float, bool, type(None)})
_SPECIAL = re.compile(r"\r\n|[\x00-\x1f\x7f\ud800-\udfff&<>\\`*_{}\[\]()#+\-.!]|(?<![^ \n]) ")
_SPELLINGS = {
    "&": "&amp;",
    "<": "&lt;",
    ">": "&gt;",
    "\n": "<br>",
    "\r\n": "<br>",
    "\t": "&nbsp;" * 4,
    " ": "&nbsp;",  # only where a browser would swallow it
}


def table(given: Any) -> Draft:
    """A list of mappings, a mapping of columns or a DataFrame."""
    rows = [_row(row) for row in _rows_of(given)]
    columns = columns_of(rows)
    for name in columns:
        if not isinstance(name, str):
            raise TypeError(f"the column {name!r} must have a string for its name")
    cells = len(rows) * len(columns)
    characters = sum(map(len, chain.from_iterable(rows))) + _characters_in(rows)
    if cells > _MOST_CELLS or characters > _MOST_CHARACTERS:
        raise ValueError(
            f"a table may have {_MOST_CELLS:,} cells and {_MOST_CHARACTERS:,} characters, "
            f"not {cells:,} and {characters:,}"
        )
    return Draft(characters + 64 * cells, partial(_encode, rows, columns))


def decode_table(value: Message) -> list[Row]:
    """The rows of a `Summary.Value`."""
    rows = json.loads(value.rows)
    if not (isinstance(rows, list) and all(isinstance(row, dict) for row in rows)):
        raise ValueError(f"the record tagged {value.tag!r} holds no table")
    return rows


def columns_of(rows: Iterable[Row]) -> list[str]:
    """In the order in which they first appear. A row need not have them all."""
    return list(dict.fromkeys(chain.from_iterable(rows)))


def is_image(cell: Cell) -> bool:
    return isinstance(cell, str) and cell.startswith("data:image/")


def as_text(cell: Cell) -> str:
    """The cell for whatever cannot show an image."""
    return "" if cell is None else "(an image)" if is_image(cell) else str(cell)


def _rows_of(given: Any) -> Iterable[Any]:
    if hasattr(given, "columns") and hasattr(given, "to_dict"):  # pandas and polars
        names = list(given.columns)
        if len(set(names)) < len(names):
            raise ValueError(f"the column {max(names, key=names.count)!r} is there twice")
        given = {name: given[name].to_list() for name in names}
    if isinstance(given, Mapping):
        columns = {name: _column(name, cells) for name, cells in given.items()}
        lengths = {name: len(cells) for name, cells in columns.items()}
        if len(set(lengths.values())) > 1:
            raise ValueError(f"the columns differ in length: {lengths}")
        rows = zip(*columns.values(), strict=True)
        return [dict(zip(columns, row, strict=True)) for row in rows]
    if isinstance(given, str | bytes) or not isinstance(given, Iterable):
        raise TypeError(
            "a table is a list of mappings, a mapping of columns or a DataFrame, "
            f"not {type(given).__name__}"
        )
    return given


def _column(name: object, cells: Any) -> list[Any]:
    if hasattr(cells, "detach"):  # torch: one copy from the device, not one for each cell
        cells = cells.tolist()
    if isinstance(cells, str | bytes | Mapping) or not isinstance(cells, Iterable):
        raise TypeError(f"the column {name!r} must be a list of cells, not {type(cells).__name__}")
    return list(cells)


def _row(row: object) -> Row:
    if type(row) is dict and _PLAIN_CELLS.issuperset(map(type, row.values())):
        return row.copy()
    if not isinstance(row, Mapping):
        raise TypeError(f"each row must be a mapping of columns to cells, not {type(row).__name__}")
    return {name: _cell(name, cell) for name, cell in row.items()}


def _cell(column: str, cell: Any) -> Any:
    """A `Cell`, or a copy of a Pillow image."""
    is_time = isinstance(cell, np.datetime64 | np.timedelta64)  # whose item may be an integer
    is_boxed = getattr(cell, "shape", None) == () and hasattr(cell, "item") and not is_time
    value = cell.item() if is_boxed else cell
    if type(value) in _PLAIN_CELLS:
        return value
    if isinstance(value, str):
        return str.__str__(value)
    if isinstance(value, numbers.Real) and not is_time:
        return int(value) if isinstance(value, numbers.Integral) else float(value)
    if type(value).__name__ == "NAType":  # pandas' missing value
        return None
    if (pillow := sys.modules.get("PIL.Image")) and isinstance(value, pillow.Image):
        pillow.preinit()  # the PNG codec cannot be imported at exit
        has_alpha = "A" in value.getbands() or "transparency" in value.info
        return value.convert("RGBA" if has_alpha else "RGB")
    raise TypeError(
        f"the column {column!r} holds a {type(cell).__name__}; "
        "a cell must be a text, a number, a boolean, a Pillow image or None"
    )


def _characters_in(rows: Iterable[Row]) -> int:
    """A float is never long, and spelling it would cost more than the rest of the call."""
    cells: Iterable[Any] = chain.from_iterable(map(dict.values, rows))
    return sum(
        len(str(cell)) if type(cell) in _PLAIN_CELLS else 4 * cell.width * cell.height
        for cell in cells
        if type(cell) is not float
    )


def _stored(cell: Any) -> Any:
    if type(cell) in _PLAIN_CELLS:
        return cell
    return _PNG_URL + base64.b64encode(saved(cell, "PNG")).decode()


def _encode(rows: list[Row], columns: list[str], tag: str) -> Message:
    """TensorBoard draws a matrix of strings as a table, and each string as Markdown."""
    rows = [{name: _stored(cell) for name, cell in row.items()} for row in rows]
    names, *shown = _shown(rows, columns or [""])
    titles = [f"<strong>{_markdown(name)}</strong>" if name else "" for name in names]
    cells = [_markdown(cell) for row in shown for cell in row]
    matrix = {
        "dtype": DTYPE_CODES["string"],
        "tensor_shape": shape_of((1 + len(shown), len(names))),
        "string_val": [text.encode() for text in (*titles, *cells)],
    }
    value = plugin_value(tag, "text", matrix)
    as_json = json.dumps(rows, ensure_ascii=False, separators=(",", ":"))
    value.rows = as_json.encode(errors="backslashreplace")  # as JSON spells a lone surrogate
    return event_of(value)


def _shown(rows: list[Row], columns: list[str]) -> list[list[str]]:
    """The lines that TensorBoard gets, with the columns' names first."""
    whole = _lines_that_fit(rows, columns, longest=_SHOWN_SIZE + 1)
    if len(whole) > len(rows):
        return whole
    lines = _lines_that_fit(rows, columns[:_SHOWN_COLUMNS], longest=_SHOWN_OF_A_CELL)
    note = (
        f"… Shortened from {len(rows):,} rows of {len(columns):,} columns. "
        "To get all of it, run: aiotb export RUN --tables"
    )
    return [*lines, [note, *[""] * (len(lines[0]) - 1)]]


def _lines_that_fit(rows: list[Row], columns: list[str], longest: int) -> list[list[str]]:
    lines: list[list[str]] = []
    room = _SHOWN_SIZE
    titles: Row = {name: name for name in columns}
    for row in chain([titles], rows):
        line = [_cut(as_text(row.get(name)), longest) for name in columns]
        room -= sum(_SIZE_OF_A_CELL + len(cell) for cell in line)
        if room < 0:
            break
        lines.append(line)
    return lines


def _cut(text: str, longest: int) -> str:
    return f"{text[:longest]}…" if len(text) > longest else text


def _markdown(text: str) -> str:
    """Markdown that shows as the cell's own text."""
    return _SPECIAL.sub(_spelled, text)


def _spelled(match: re.Match[str]) -> str:
    return _SPELLINGS.get(match[0]) or "\\" + printable(match[0])
