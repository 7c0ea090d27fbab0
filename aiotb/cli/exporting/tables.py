"""The runs' tables of samples as one long table, in three formats."""

import json
import math
from collections.abc import Mapping
from typing import Any, BinaryIO

from aiotb.cli.exporting.cells import csv_line, load_pyarrow, utf8
from aiotb.cli.terminal import printable_lines
from aiotb.format.media.tables import Cell, Row, columns_of
from aiotb.reading.opened import OpenRun

_LABELS = "run", "name", "split", "step"


def write(
    file: BinaryIO,
    runs: Mapping[str, OpenRun],
    patterns: list[str] | None,
    kind: str,
    to_screen: bool,
) -> None:
    """One row for each row of each table, led by its run, key and step."""
    rows = [row for name, run in runs.items() for row in _rows_of(name, run, patterns)]
    columns = columns_of(rows) or list(_LABELS)
    if kind == "jsonl":
        _json_lines(file, rows)
    elif kind == "csv":
        _csv(file, columns, rows, to_screen)
    else:
        _parquet(file, columns, rows)


def _rows_of(name: str, run: OpenRun, patterns: list[str] | None) -> list[Row]:
    rows: list[Row] = []
    for key in run.keys("table", patterns):
        for record in run.records(key, "table"):
            labels: Row = dict(zip(_LABELS, (name, *key, record.step), strict=True))
            for row in record.value:
                rows.append({**labels, **{_apart(title): cell for title, cell in row.items()}})
    return rows


def _apart(title: str) -> str:
    """A table may have a column of its own that is named like one of the labels."""
    return f"cell/{title}" if title in _LABELS else title


def _json_lines(file: BinaryIO, rows: list[Row]) -> None:
    for row in rows:
        cells = {title: _for_json(cell) for title, cell in row.items()}
        file.write(f"{json.dumps(cells)}\n".encode())


def _for_json(cell: Cell) -> Cell:
    """JSON has no NaN or Infinity, so those are strings."""
    return json.dumps(cell) if isinstance(cell, float) and not math.isfinite(cell) else cell


def _csv(file: BinaryIO, columns: list[str], rows: list[Row], to_screen: bool) -> None:
    lines = [csv_line(columns), *(csv_line(map(row.get, columns)) for row in rows)]
    for line in lines:
        file.write(utf8(printable_lines(line) if to_screen else line) + b"\n")


def _parquet(file: BinaryIO, columns: list[str], rows: list[Row]) -> None:
    pyarrow = load_pyarrow()
    arrays = {
        utf8(title).decode(): _array(pyarrow, [row.get(title) for row in rows]) for title in columns
    }
    pyarrow.parquet.write_table(pyarrow.table(arrays), file)


def _array(pyarrow: Any, cells: list[Cell]) -> Any:
    """A column of Parquet has one type, so one of mixed cells becomes texts."""
    try:
        return pyarrow.array(cells)
    except (TypeError, ValueError, OverflowError):
        texts = [None if cell is None else utf8(str(cell)).decode() for cell in cells]
        return pyarrow.array(texts)
