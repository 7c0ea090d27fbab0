"""From a row of named fields to a step and the values that were logged at it."""

import math
import re
from collections.abc import Iterator, Sequence
from decimal import Decimal
from typing import Any, NamedTuple, TextIO

from aiotb.format.points import LOWEST_STEP
from aiotb.reading.metric_files import csv_rows, json_rows
from aiotb.reading.metric_files.text import (
    STEP_COLUMNS,
    Fault,
    Lines,
    Row,
    distinct,
    no_step,
    step_column,
    trimmed,
    why_unreadable,
)
from aiotb.settings import inputs
from aiotb.storage.store import METRIC_FILES

_NUMBER = re.compile(
    rf"[+-]?(\d++(\.\d*+)?|\.\d++)(e[+-]?\d++)?|{json_rows.NOT_FINITE}", re.IGNORECASE | re.ASCII
)


class Measurement(NamedTuple):
    """What one row says: the values of one step."""

    line: int
    values: dict[str, float]
    step: int
    split: str | None
    weight: int
    wall_time: float | None
    origin: str | None
    """The run and the rank that an exported point came from."""
    left_out: list[str]
    """The fields that hold something other than a number."""
    remarks: list[str]
    """What else is not taken as it was written."""


def measurements(
    text: TextIO, file_name: str, step_key: str | None = None, *, live: bool = False
) -> Iterator[Measurement | Fault]:
    """Each row of CSV or JSON as a measurement, or as the reason why it makes none."""
    name = file_name.lower()
    # Whether it is a known tool's own CSV file, whose conventions can be relied on.
    by_tool = name in METRIC_FILES and name.endswith(".csv")
    steps = _StepFinder(STEP_COLUMNS if step_key is None else [step_key])
    for row in _rows(text, steps.wanted, live=live, by_tool=by_tool):
        if isinstance(row, Fault):
            yield row
            continue
        try:
            yield _measurement(row, steps, by_tool)
        except (ValueError, TypeError) as error:
            yield Fault(row.line, str(error))
        except ArithmeticError:
            yield Fault(row.line, "a number's exponent is too large")


def _rows(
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


def not_a_number(name: str) -> str:
    return f"{name!r:.200} is left out where it is not a number"


class _StepFinder:
    """Rows of JSON may differ in their fields, and yet all must count their steps in one unit."""

    def __init__(self, wanted: Sequence[str]) -> None:
        self.wanted = wanted
        self._place: int | None = None  # in `wanted`, of the column that the rows so far have used

    def take(self, fields: dict[str, Any], remarks: list[str]) -> int:
        """Remove the step from the fields, and return it."""
        first_choice = self.wanted[0]
        found = (0, first_choice) if first_choice in fields else step_column(fields, self.wanted)
        if found is None or (self._place is not None and found[0] > self._place):
            expected = self.wanted if self._place is None else [self.wanted[self._place]]
            raise ValueError(no_step(expected))
        place, name = found
        step = _integer(fields.pop(name), "step", LOWEST_STEP)
        if step is None:
            raise ValueError(no_step([name]))
        if self._place not in (None, place):
            remarks.append(f"the step is {name!r}, which the earlier lines lack")
        self._place = place
        return step


def _measurement(row: Row, steps: _StepFinder, by_tool: bool) -> Measurement:
    fields, remarks = row.fields, list[str]()
    step = steps.take(fields, remarks)
    split = fields.pop("split", None)
    split = None if split is None else inputs.name(split, "split")
    # In a tool's own table, "count" is a metric like any other.
    count = None if by_tool else _integer(fields.pop("count", None), "count", 1)
    wall_time = _wall_time(fields.pop("wall_time", None))
    origin = None
    if isinstance(fields.get("name"), str) and "value" in fields:  # one point, as `export` gives it
        point = fields.pop("name"), fields.pop("value")
        run, rank = fields.pop("run", None), _number(fields.pop("rank", None))
        origin = repr((run, rank or 0))
        for derived in ("epoch", "x_name", "x"):
            fields.pop(derived, None)
        fields = distinct([point, *fields.items()])
    values, left_out = _values(fields, remarks)
    if left_out and not values:
        raise ValueError("it has no number to log")
    return Measurement(
        row.line, values, step, split, count or 1, wall_time, origin, left_out, remarks
    )


def _values(fields: dict[str, Any], remarks: list[str]) -> tuple[dict[str, float], list[str]]:
    values, left_out = {}, []
    for name, given in distinct(inputs.flattened(fields)).items():
        number = _number(given)
        if isinstance(number, float | bool):
            values[name] = float(number)
        elif isinstance(number, Decimal):
            values[name] = value = float(number)
            if math.isinf(value) and number.is_finite():
                raise ValueError(f"{name!r:.200} is too large for a float64")
            if abs(value) >= 2**53 and number.as_tuple().exponent == 0 and value != number:
                remarks.append(f"{name!r:.200} has integers that a float64 must round")
        elif number is not None:
            left_out.append(name)
    return values, left_out


def _number(given: Any) -> Any:
    """A string that spells a number is that number."""
    if isinstance(given, str) and _NUMBER.fullmatch(given.strip()):
        return Decimal(given.partition("(")[0].strip())
    return given


def _integer(given: Any, what: str, lowest: int) -> int | None:
    if isinstance(given, bool):
        raise ValueError(f"the {what} must be an integer, not {str(given).lower()}")
    return None if given is None else inputs.integer(_number(given), what, lowest)


def _wall_time(given: Any) -> float | None:
    """`export` writes NaN for a point that has no time."""
    number = _number(given)
    if number is None or (isinstance(number, Decimal) and number.is_nan()):
        return None
    return inputs.wall_time(number)
