"""A table of any length, streamed as CSV, JSON Lines or Parquet.

Every number survives each format exactly. Users' text stays text, and may not be valid Unicode.
"""

import csv
import io
import json
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from itertools import repeat
from typing import Any, BinaryIO, Literal, NamedTuple, TypeAlias

import numpy as np

from aiotb.format.escapes import encodable, printable_lines
from aiotb.format.media.extras import require
from aiotb.render.wording import for_json

Format: TypeAlias = Literal["csv", "jsonl", "parquet"]


class Rows(NamedTuple):
    """Some rows of a sheet, by column. A column is an array, a list, or one cell for every row.

    A cell is empty if its column is left out, or if it is None or masked.
    """

    size: int
    columns: Mapping[str, Any]


class Sheet(NamedTuple):
    types: Callable[[], Mapping[str, str]]
    """Gives each column's title and its type in Parquet. JSON Lines needs neither."""
    rows: Iterable[Rows]


def writer(format: Format, to_screen: bool = False) -> Callable[[BinaryIO, Sheet], None]:
    """The function that writes this format. A missing extra is told now, before any work."""
    if format == "parquet":
        require("pyarrow.parquet", extra="pandas", by="Parquet")
        return partial(_parquet, require("pyarrow", extra="pandas", by="Parquet"))
    return partial(_csv, to_screen=to_screen) if format == "csv" else _json_lines


def _csv(file: BinaryIO, sheet: Sheet, to_screen: bool) -> None:
    def spelled(cell: object) -> str:
        text = encodable(_csv_cell(cell))
        return printable_lines(text) if to_screen else text

    titles = list(sheet.types())
    file.write(f"{','.join(map(spelled, titles))}\n".encode())
    for size, columns in sheet.rows:
        texts = [_texts(columns.get(title), size, spelled) for title in titles]
        file.writelines(f"{','.join(row)}\n".encode() for row in zip(*texts, strict=True))


def _csv_cell(cell: object) -> str:
    """A spreadsheet runs a cell that begins like a formula, unless an apostrophe leads it."""
    if not (isinstance(cell, str) and cell):
        return "" if cell is None else str(cell)
    line = io.StringIO()
    is_formula = cell[0].isspace() or cell.startswith(("=", "+", "-", "@"))
    csv.writer(line).writerow([f"'{cell}" if is_formula else cell])
    return line.getvalue().removesuffix("\r\n")


def _json_lines(file: BinaryIO, sheet: Sheet) -> None:
    for size, columns in sheet.rows:
        fields = ", ".join(f"{json.dumps(title).replace('%', '%%')}: %s" for title in columns)
        texts = [_texts(column, size, _json_cell) for column in columns.values()]
        file.writelines(f"{{{fields % row}}}\n".encode() for row in zip(*texts, strict=True))


def _json_cell(cell: object) -> str:
    return json.dumps(for_json(cell))


def _texts(column: Any, size: int, spelled: Callable[[object], str]) -> Iterable[str]:
    if isinstance(column, np.ndarray):
        is_plain = not np.ma.is_masked(column) and np.isfinite(column).all()
        return map(repr if is_plain else spelled, column.tolist())
    return map(spelled, column) if isinstance(column, list) else repeat(spelled(column), size)


def _parquet(pyarrow: Any, file: BinaryIO, sheet: Sheet) -> None:
    def array(column: Any, size: int, type: str) -> Any:
        if isinstance(column, np.ndarray):
            return pyarrow.array(column).cast(type, safe=False)
        cells = column if isinstance(column, list) else [column]
        if type == "string":
            cells = [None if cell is None else encodable(str(cell)) for cell in cells]
        made = pyarrow.array(cells, type)
        return made if isinstance(column, list) else pyarrow.repeat(made[0], size)

    types = sheet.types()
    schema = pyarrow.schema([(encodable(title), type) for title, type in types.items()])
    with pyarrow.parquet.ParquetWriter(file, schema) as parquet:
        for size, columns in sheet.rows:
            arrays = [array(columns.get(title), size, type) for title, type in types.items()]
            parquet.write_batch(pyarrow.record_batch(arrays, schema=schema))
