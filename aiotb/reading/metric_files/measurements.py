"""From a row of named fields to a step and the values that were logged at it."""

import math
import re
from collections.abc import Hashable, Iterator, Sequence
from decimal import Decimal
from itertools import chain, islice
from typing import Any, NamedTuple, TextIO

from aiotb.format.points import LOWEST_STEP, Key
from aiotb.reading.metric_files import csv_rows, json_rows, text
from aiotb.reading.metric_files.text import Fault, Lines, Row, distinct, no_step
from aiotb.reading.series import OWN_AXES
from aiotb.settings import inputs
from aiotb.storage.store import METRIC_FILES

_STEP_COLUMNS = (
    *("step", "global_step", "iteration"),
    *("training_iteration", "current_steps", "time/total_timesteps"),  # Ray, LlamaFactory, SB3
    "epoch",
)
_OF_A_POINT = {"name", "value", "run", "rank", "epoch", "x_name", "x"}
_PHASES = "mode", "phase", "stage", "type"  # fields that tell rows of training from others
_NUMBER = re.compile(
    rf"[+-]?(\d++(\.\d*+)?|\.\d++)(e[+-]?\d++)?|{json_rows.NOT_FINITE}", re.IGNORECASE | re.ASCII
)


class Measurement(NamedTuple):
    """What one row says: the values of one step."""

    line: int
    header: int
    values: dict[Key, float]
    step: int
    epoch: float  # or 0
    weight: int
    wall_time: float | None
    origin: str  # the run and the rank that it came from
    kind: Hashable  # the same for all rows that have the same fields, origin and phase
    axis: tuple[str, float] | None  # an exported point's place on another key


def measurements(
    source: TextIO,
    file_name: str,
    step_key: str | None = None,
    *,
    live: bool = False,
    tells_all_text: bool = False,
) -> Iterator[Measurement | Fault]:
    """Each row of CSV or JSON as a measurement, or as the reason why it makes none.

    Each remark is made once. A field of nothing but text draws one only with `tells_all_text`.
    """
    name = file_name.lower()
    # Whether it is a known tool's own CSV file, whose conventions can be relied on.
    by_tool = name in METRIC_FILES and name.endswith(".csv")
    reader = _Reader(_STEP_COLUMNS if step_key is None else [step_key], by_tool, tells_all_text)
    for row in _rows(Lines(source), reader.step_columns, live=live, by_tool=by_tool):
        told = len(reader.remarks)
        try:
            yield row if isinstance(row, Fault) else reader.measurement(row)
        except (ValueError, TypeError, ArithmeticError) as error:
            yield Fault(row.line, json_rows.explained(error))
        for remark in islice(reader.remarks, told, None) if len(reader.remarks) > told else ():
            yield Fault(reader.remarks[remark], remark, is_remark=True)


def _rows(
    lines: Lines, step_columns: Sequence[str], *, live: bool, by_tool: bool
) -> Iterator[Row | Fault]:
    """The rows of CSV, JSON Lines or a JSON document. The first object or header decides which.

    Lines above a CSV header are a title, but lines above JSON are faults, so a verdict on them must
    wait. `live` text cannot wait: there they are faults at once.
    """
    above: list[Row | Fault] = []
    unfit_header: Fault | None = None
    for line in lines:
        start = text.trimmed(line)
        if json_rows.begins_document(start):
            yield from json_rows.of_document(lines)
            continue
        if start.startswith("{"):
            yield from above
            for each in chain([line], lines):
                yield from json_rows.of_line(lines.number, each)
            return
        header = csv_rows.header_in(line, step_columns)
        if header and header.step_at is not None:
            yield from csv_rows.below(header, lines, step_columns, live=live, by_tool=by_tool)
            return
        if header and unfit_header is None and not text.why_unreadable(line):
            unfit_header = Fault(lines.number, f"as a header of CSV, {no_step(step_columns)}")
            above.append(unfit_header)
        else:
            above += json_rows.of_line(lines.number, line)
        if live:
            yield from above
            above.clear()
    yield from above if live or unfit_header is None else [unfit_header]


class _Reader:
    """Makes a measurement of each row, and knows what the rows above it have settled."""

    def __init__(self, step_columns: Sequence[str], by_tool: bool, tells_all_text: bool) -> None:
        self.step_columns = step_columns
        self._by_tool, self._tells_all_text = by_tool, tells_all_text
        self._place: int | None = None  # in `step_columns`, of the one that the rows have used
        self._origins: dict[Key, str] = {}  # the first of each key
        self._first_text: dict[str, int] = {}  # for each field, where it is first no number
        self._numeric: set[str] = set()
        self.remarks: dict[str, int] = {}  # each with the first line that it applies to

    def measurement(self, row: Row) -> Measurement:
        fields, remarks = row.fields, list[str]()
        step = self._step(fields, remarks)
        run = fields.pop("run") if isinstance(fields.get("run"), str) else None
        split = fields.pop("split", None)
        split = None if split is None else inputs.name(split, "split")
        # In a tool's own table, "count" is a metric like any other.
        weight = None if self._by_tool else _integer(fields.pop("count", None), "count", 1)
        wall_time = _wall_time(fields.pop("wall_time", None))
        rank = axis = None
        if isinstance(fields.get("name"), str) and "value" in fields:  # a point of `export`'s
            rank, x = _number(fields.get("rank")), _number(fields.get("x"))
            if fields.get("x_name") not in (None, *OWN_AXES) and isinstance(x, float | Decimal):
                axis = str(fields["x_name"]), float(x)
            others = (each for each in fields.items() if each[0] not in _OF_A_POINT)
            fields = distinct([(fields["name"], fields["value"]), *others])
        numbers, left_out = _values(fields, remarks)
        values = {Key(name, split): value for name, value in numbers.items()}
        origin = repr((run, rank or 0))
        if run is not None and {self._origins.setdefault(key, origin) for key in values} - {origin}:
            remarks.append("points of several runs or ranks are mixed into one curve")
        for remark in remarks:
            self.remarks.setdefault(remark, row.line)
        self._remark_on_text(row.line, numbers, left_out)
        phase = tuple(str(fields[name]) for name in left_out if name in _PHASES)
        kind, epoch = (frozenset(values), origin, phase), numbers.get("epoch", 0)
        return Measurement(
            row.line, row.header, values, step, epoch, weight or 1, wall_time, origin, kind, axis
        )

    def _remark_on_text(self, line: int, numbers: dict[str, float], left_out: list[str]) -> None:
        self._numeric.update(numbers)
        for name in [*left_out, *(self._first_text.keys() & numbers.keys())]:
            first = self._first_text.setdefault(name, line)
            if self._tells_all_text or name in self._numeric:
                self.remarks[f"{name!r:.200} is left out where it is not a number"] = first

    def _step(self, fields: dict[str, Any], remarks: list[str]) -> int:
        """Take the step out of the fields. Rows may differ, but must all count in one unit."""
        wanted = self.step_columns
        found = (0, wanted[0]) if wanted[0] in fields else text.step_column(fields, wanted)
        if found is None or (self._place is not None and found[0] > self._place):
            raise ValueError(no_step(wanted if self._place is None else [wanted[self._place]]))
        place, name = found
        step = _integer(fields.pop(name), "step", LOWEST_STEP)
        if step is None:
            raise ValueError(no_step([name]))
        if self._place not in (None, place):
            remarks.append(f"the step is {name!r}, which the earlier lines lack")
        self._place = place
        return step


def _values(fields: dict[str, Any], remarks: list[str]) -> tuple[dict[str, float], list[str]]:
    if {*map(type, fields.values())} == {float}:  # the usual row of CSV
        return fields, []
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
    if left_out and not values:
        raise ValueError("it has no number to log")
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
