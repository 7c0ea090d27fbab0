"""CSV as rows, however a spreadsheet or a person has saved it."""

import contextlib
import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from typing import Any, NamedTuple

from aiotb.reading.metric_files.text import (
    Fault,
    Lines,
    Row,
    distinct,
    folded,
    step_column,
    trimmed,
    why_unreadable,
)

DELIMITERS = ",;\t|"

_TEXT_COLUMNS = {"split", "name", "run"}
_OWN_COLUMNS = _TEXT_COLUMNS | {"value", "count", "wall_time", "rank"}  # as `aiotb export` has them
_UNNAMED = re.compile(r"Unnamed: \d+")  # the index of a DataFrame that was saved and read again
_GUARDED_FORMULA = re.compile(r"\A'(?=[=+\-@])")
_DIGIT = re.compile(r"\d")
_SAMPLE = 200  # rows that decide between a decimal point and a decimal comma
# Spreadsheets write 1,234.5 in one country, and 1.234,5 in the next.
_GROUP_MARKS = {".": r"[,\s'\u2019]", ",": r"[.\s'\u2019]"}  # by decimal mark
_NUMBERS = {
    mark: re.compile(rf"[+-]?(\d+|[1-9]\d{{0,2}}({group}\d{{3}})+)([{mark}]\d*)?([eE][+-]?\d+)?")
    for mark, group in _GROUP_MARKS.items()
}


class Header(NamedTuple):
    delimiter: str
    names: list[str]
    step: str


class _Cells(NamedTuple):
    line: int
    cells: list[str]


def header_in(line: str, step_columns: Sequence[str]) -> Header | None:
    """A line is the header if it names the step and something else, which a title does not."""
    found = []
    for delimiter in DELIMITERS:
        names = split(line, delimiter)
        step = step_column(names, step_columns)
        if step is not None and sum(any(map(str.isalpha, name)) for name in names) > 1:
            found.append(Header(delimiter, names, step[1]))
    return max(found, key=lambda header: len(header.names), default=None)


def split(line: str, delimiter: str) -> list[str]:
    """The cells of one line. NumPy puts "# " before a header."""
    line = line.lstrip("\ufeff").removeprefix("# ")
    try:
        return [cell.strip() for cell in next(_reader(iter([line]), delimiter), [])]
    except csv.Error:
        return []


def below(header: Header, lines: Lines, *, live: bool, by_tool: bool) -> Iterator[Row | Fault]:
    """The rows that follow the header, which is the latest of the lines."""
    try:
        names = _column_names(header, lines.latest, by_tool)
    except ValueError as error:
        yield Fault(lines.number, f"{error}, so no row is read")
        return
    rows = _cells(header, lines)
    sample = list(islice(rows, 1 if live else _SAMPLE))
    sampled = (cell for row in sample if isinstance(row, _Cells) for cell in row.cells)
    mark = _decimal_mark(sampled)
    for row in chain(sample, rows):
        if isinstance(row, Fault):
            yield row
            continue
        mark = mark or _decimal_mark(row.cells)
        try:
            yield Row(row.line, _fields(names, row.cells, mark))
        except ValueError as error:
            yield Fault(row.line, str(error))


def _column_names(header: Header, line: str, by_tool: bool) -> list[str]:
    """The names to read the columns by. A column with no name gets "", and is not read."""
    reason = why_unreadable(line)
    if reason is not None:
        raise ValueError(reason)
    names = ["" if _UNNAMED.fullmatch(name) else name for name in header.names]
    # The tools write their step in small letters, so any other case is somebody's later doing.
    if line.isupper() or (by_tool and not header.step.islower()):
        names = [name.lower() for name in names]
    names = [folded(name) if folded(name) in _OWN_COLUMNS else name for name in names]
    distinct((name, None) for name in names if name)  # it raises if a name is repeated
    return names


def _cells(header: Header, lines: Lines) -> Iterator[_Cells | Fault]:
    """Each row's cells. Comments, repeats of the header and rows with no digit are passed over."""
    reader, width = _reader(lines, header.delimiter), len(header.names)
    while True:
        number = lines.number + 1
        try:
            cells = [trimmed(cell) for cell in next(reader)]
        except StopIteration:
            return
        except csv.Error as error:
            yield Fault(number, f"it is not CSV ({error})")
            continue
        if not any(map(_DIGIT.search, cells)) or cells == header.names or cells[0][:1] == "#":
            continue
        if any(cells[width:]):
            yield Fault(number, f"it has {len(cells)} cells, and the header has {width}")
        elif any("\n" in cell and cell.count(header.delimiter) >= width for cell in cells):
            yield Fault(number, f"a quote is not closed until line {lines.number}")
        elif any(header.names[len(cells) :]) and not lines.latest.endswith("\n"):
            yield Fault(number, f"it breaks off after {len(cells)} of its {width} cells")
        else:
            yield _Cells(number, cells)


def _fields(names: list[str], cells: list[str], mark: str | None) -> dict[str, Any]:
    fields: dict[str, Any] = dict.fromkeys(filter(None, names))
    for name, cell in zip(names, cells, strict=False):
        if name and cell:
            is_text = name in _TEXT_COLUMNS
            fields[name] = _GUARDED_FORMULA.sub("", cell) if is_text else _value(cell, mark)
    return fields


def _value(cell: str, mark: str | None) -> float | str:
    """A float for the usual fraction, which is quick. `measurements` parses all else."""
    if mark == "." and "." in cell:
        with contextlib.suppress(ValueError):
            value = float(cell)
            if not value.is_integer() and abs(value) < 2**53:
                return value
    return _plain(cell, mark)


def _decimal_mark(cells: Iterable[str]) -> str | None:
    """The mark that most cells call for. None if all of them, like 1,234, would do with either."""
    votes: Counter[str] = Counter()
    for cell in cells:
        fitting = [mark for mark, number in _NUMBERS.items() if number.fullmatch(cell)]
        if len(fitting) == 1:
            votes.update(fitting)
    return max(_NUMBERS, key=votes.__getitem__) if votes else None


def _plain(cell: str, mark: str | None) -> str:
    """A number with a decimal point and no groups. Any other text comes back as it is."""
    if not _NUMBERS[mark or "."].fullmatch(cell):
        return cell
    if mark is None and "," in cell and _NUMBERS[","].fullmatch(cell):
        readings = " or ".join(_plain(cell, each) for each in _NUMBERS)
        raise ValueError(
            f"{cell!r} may mean {readings}: save the file with decimal points, "
            "and with no separator between thousands"
        )
    return re.sub(_GROUP_MARKS[mark or "."], "", cell).replace(",", ".")


def _reader(lines: Iterator[str], delimiter: str) -> Iterator[list[str]]:
    return csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
