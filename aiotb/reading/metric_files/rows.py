"""Which format a text is in. Its first line that is an object or a header decides."""

from collections.abc import Iterator, Sequence
from typing import TextIO

from aiotb.reading.metric_files import csv_rows, json_rows
from aiotb.reading.metric_files.text import Fault, Lines, Row, no_step, trimmed, why_unreadable


def rows(
    text: TextIO, step_columns: Sequence[str], *, live: bool, by_tool: bool
) -> Iterator[Row | Fault]:
    """The rows of CSV, JSON Lines or a JSON document, and the faults between them.

    Lines above a CSV header are a title, but lines above JSON are faults, so a verdict on them must
    wait. `live` text cannot wait: there they are faults at once.
    """
    lines = Lines(text)
    above: list[Row | Fault] = []
    unfit_header: Fault | None = None
    for line in lines:
        start = trimmed(line)
        if json_rows.begins_document(start):
            yield from json_rows.of_document(lines)
            continue
        if start.startswith("{"):
            yield from above
            yield from json_rows.of_line(lines.number, line)
            for later in lines:
                yield from json_rows.of_line(lines.number, later)
            return
        header = csv_rows.header_in(line, step_columns)
        if header is not None:
            yield from csv_rows.below(header, lines, live=live, by_tool=by_tool)
            return
        if unfit_header is None and _has_columns(line):
            unfit_header = Fault(lines.number, f"as a header of CSV, {no_step(step_columns)}")
            if live:
                yield unfit_header
                continue
        above += json_rows.of_line(lines.number, line)
        if live:
            yield from above
            above.clear()
    yield from above if live or unfit_header is None else [unfit_header]


def _has_columns(line: str) -> bool:
    cells = (csv_rows.split(line, delimiter) for delimiter in csv_rows.DELIMITERS)
    return not why_unreadable(line) and any(len([*filter(None, each)]) > 1 for each in cells)
