"""Long tables of points, streamed in three formats. Every number survives each of them exactly."""

import json
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any, BinaryIO, NamedTuple

import numpy as np

from aiotb.cli.exporting.cells import csv_line, load_pyarrow, utf8
from aiotb.format.escapes import printable
from aiotb.format.points import Array
from aiotb.queries.frames import COLUMNS

FORMATS = "csv", "jsonl", "parquet"

_LABELS = "run", "name", "split", "rank"
_TITLES = *_LABELS, *COLUMNS


class Rows(NamedTuple):
    """Some points of one curve. A curve that was merged has no rank."""

    labels: tuple[str, str, str | None, int | None]
    columns: list[Array]


def writer(kind: str, to_screen: bool) -> Callable[[BinaryIO, Iterable[Rows]], None]:
    if kind == "parquet":
        return partial(_parquet, load_pyarrow())
    return partial(_csv, to_screen=to_screen) if kind == "csv" else _json_lines


def _csv(file: BinaryIO, batches: Iterable[Rows], to_screen: bool) -> None:
    file.write(f"{','.join(_TITLES)}\n".encode())
    for labels, columns in batches:
        start = csv_line(labels)
        start = printable(start) if to_screen else start
        rows = zip(*(map(repr, column.tolist()) for column in columns), strict=True)
        file.writelines(utf8(f"{start},{','.join(row)}\n") for row in rows)


def _json_lines(file: BinaryIO, batches: Iterable[Rows]) -> None:
    numbers = "".join(f', "{title}": %s' for title in COLUMNS) + "}\n"
    for labels, columns in batches:
        start = json.dumps(dict(zip(_LABELS, labels, strict=True))).removesuffix("}")
        rows = zip(*map(_json_numbers, columns), strict=True)
        file.writelines((start + numbers % row).encode() for row in rows)


def _json_numbers(column: Array) -> list[Any]:
    """JSON has no NaN or Infinity, so those are strings."""
    numbers: list[Any] = column.tolist()
    for at in (~np.isfinite(column)).nonzero()[0]:
        numbers[at] = f'"{json.dumps(numbers[at])}"'
    return numbers


def _parquet(pyarrow: Any, file: BinaryIO, batches: Iterable[Rows]) -> None:
    types = "string", "string", "string", "i8", *COLUMNS.values()
    schema = pyarrow.schema(zip(_TITLES, types, strict=True))
    with pyarrow.parquet.ParquetWriter(file, schema) as parquet:
        for labels, columns in batches:
            cells = (utf8(each).decode() if isinstance(each, str) else each for each in labels)
            repeated = [
                pyarrow.repeat(pyarrow.scalar(cell, kind), len(columns[0]))
                for cell, kind in zip(cells, schema.types, strict=False)
            ]
            parquet.write_batch(pyarrow.record_batch([*repeated, *columns], schema=schema))
