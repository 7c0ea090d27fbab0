"""CSV as rows, however a spreadsheet or a person has saved it."""

import contextlib
import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from typing import Any, NamedTuple

from aiotb.reading.metric_files import text
from aiotb.reading.metric_files.text import Fault, Lines, Row, folded, trimmed

_DELIMITERS = ",;\t|"
_TEXT_COLUMNS = {"split", "name", "run", "x_name"}
_OWN_COLUMNS = _TEXT_COLUMNS | {"value", "count", "wall_time", "rank"}  # as `aiotb export` has them
# The index of a DataFrame that was saved and read again, and Ray's ids, only look like numbers.
_UNREAD = re.compile(r"Unnamed: \d+|trial_id|node_ip")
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
    step_at: int | None  # the place of the step's column, if it has one


def header_in(line: str, step_columns: Sequence[str]) -> Header | None:
    """The line as a header, if it has several names. NumPy puts "# " before them."""
    found = []
    for delimiter in _DELIMITERS:
        names = _split([line.lstrip("\ufeff").removeprefix("# ")], delimiter)
        if sum(any(map(str.isalpha, name)) for name in names) > 1:
            step = text.step_column(names, step_columns)
            found.append(Header(delimiter, names, step and names.index(step[1])))
    return max(found, key=lambda each: (each.step_at is not None, len(each.names)), default=None)


def below(
    header: Header, lines: Lines, step_columns: Sequence[str], *, live: bool, by_tool: bool
) -> Iterator[Row | Fault]:
    """The rows below the header, which is the latest of the lines, and below any further one."""
    current: Header | None = header
    while current is not None:
        table = _Table(current, lines, step_columns)
        yield from table.rows(live=live, by_tool=by_tool)
        current = table.next_header


class _Table:
    """A header, and the rows from there to the next header."""

    def __init__(self, header: Header, lines: Lines, step_columns: Sequence[str]) -> None:
        self._header, self._lines, self._step_columns = header, lines, step_columns
        self.next_header: Header | None = None

    def rows(self, *, live: bool, by_tool: bool) -> Iterator[Row | Fault]:
        top, rows = self._lines.number, self._cells()
        try:
            names = self._column_names(by_tool)
        except ValueError as error:
            yield Fault(top, f"{error}, so no row below it is read")
            for _ in rows:
                pass
            return
        sample = list(islice(rows, 1 if live else _SAMPLE))
        mark = _decimal_mark(cell for _, row in sample if isinstance(row, list) for cell in row)
        for number, cells in chain(sample, rows):
            if isinstance(cells, str):
                yield Fault(number, cells)
                continue
            mark = mark or _decimal_mark(cells)
            try:
                yield Row(number, _fields(names, cells, mark), header=top)
            except ValueError as error:
                yield Fault(number, str(error))

    def _column_names(self, by_tool: bool) -> list[str]:
        """The names to read the columns by. A column that is not to be read gets ""."""
        (_, names, step_at), line = self._header, self._lines.latest
        reason = text.why_unreadable(line)
        if reason is not None or step_at is None:
            raise ValueError(reason or text.no_step(self._step_columns))
        names = ["" if _UNREAD.fullmatch(n) else _GUARDED_FORMULA.sub("", n) for n in names]
        # The tools write their step in small letters, so any other case is somebody's later doing.
        if line.isupper() or (by_tool and not names[step_at].islower()):
            names = [name.lower() for name in names]
        names = [folded(name) if folded(name) in _OWN_COLUMNS else name for name in names]
        text.distinct((name, None) for name in names if name)  # it raises if a name is repeated
        return names

    def _cells(self) -> Iterator[tuple[int, list[str] | str]]:
        """Each row's cells, or why it has none. Comments and rows with no digit are passed over."""
        (delimiter, names, _), lines, width = self._header, self._lines, len(self._header.names)
        for line in lines:
            number, cells = lines.number, _split([line], delimiter)
            if not self._has_step(cells) and (header := self._further_header(line)):
                self.next_header = header
                return
            if line.startswith("#"):
                continue
            if _leaves_a_quote_open(line, delimiter):
                cells = _split(self._up_to_the_closing_quote(line), delimiter)
            if not cells and line.strip():
                yield number, "a quote is not closed, or a cell is too long"
            elif not any(map(_DIGIT.search, cells)):
                continue
            elif any(cells[width:]):
                yield number, f"it has {len(cells)} cells, and the header has {width}"
            elif any(names[len(cells) :]) and not lines.latest.endswith("\n"):
                yield number, f"it breaks off after {len(cells)} of its {width} cells"
            else:
                yield number, cells

    def _has_step(self, cells: list[str]) -> bool:
        at = self._header.step_at
        return at is not None and at < len(cells) and cells[at][:1].isdigit()

    def _further_header(self, line: str) -> Header | None:
        """It has no number, and names a step or a column of ours, which a row of units does not."""
        header = header_in(line, self._step_columns)
        if header is None or any(map(_NUMBERS["."].fullmatch, header.names)):
            return None
        is_akin = any({*header.names} & {*self._header.names}) and not line.startswith("#")
        return header if header.step_at is not None or is_akin else None

    def _up_to_the_closing_quote(self, first: str) -> list[str]:
        """The lines of a row whose text has line ends. It has none if the quote is never closed.

        The search gives up at a line that is a row by itself, and then leaves all lines unread.
        """
        (delimiter, names, _), later = self._header, []
        closing = re.compile(rf'(?:[^"]|"")*+"\s*?(?:[{delimiter}]|\Z)')
        for line in self._lines:
            later.append(line)
            closes, cells = closing.match(line), _split([line], delimiter)
            if closes and not _leaves_a_quote_open(f'"{line}', delimiter):
                return [first, *later]
            is_row = len(cells) == len(names) and self._has_step(cells)
            if not closes and (is_row or '"' in line.replace('""', "")):
                break
        self._lines.put_back(later)
        return []


def _split(lines: list[str], delimiter: str) -> list[str]:
    """The cells of the row that the lines begin with. There are none if it is not CSV."""
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    try:
        return [trimmed(cell) for cell in next(reader, [])]
    except csv.Error:
        return []


def _leaves_a_quote_open(line: str, delimiter: str) -> bool:
    """Whether the row would take in a further line."""
    return '"' in line and _split([line, "more"], delimiter) != _split([line], delimiter)


def _fields(names: list[str], cells: list[str], mark: str | None) -> dict[str, Any]:
    fields: dict[str, Any] = dict.fromkeys(filter(None, names))
    for name, cell in zip(names, cells, strict=False):
        if cell and name in _TEXT_COLUMNS:
            fields[name] = _GUARDED_FORMULA.sub("", cell)
        elif name and cell not in ("", "NA"):  # Keras writes NA in an epoch with no validation
            fields[name] = _value(cell, mark)
    return fields


def _decimal_mark(cells: Iterable[str]) -> str | None:
    """The mark that most cells call for. None if all of them, like 1,234, would do with either."""
    votes: Counter[str] = Counter()
    for cell in cells:
        fitting = [mark for mark, number in _NUMBERS.items() if number.fullmatch(cell)]
        if len(fitting) == 1:
            votes.update(fitting)
    return max(_NUMBERS, key=votes.__getitem__) if votes else None


def _value(cell: str, mark: str | None) -> float | str:
    """A float for the usual fraction, which is quick. Other numbers get a point, and no groups."""
    if mark == "." and "." in cell:
        with contextlib.suppress(ValueError):
            value = float(cell)
            if not value.is_integer() and abs(value) < 2**53:
                return value
    if not _NUMBERS[mark or "."].fullmatch(cell):
        return cell
    if mark is None and "," in cell and _NUMBERS[","].fullmatch(cell):
        raise ValueError(
            f"{cell!r} may mean {_value(cell, '.')} or {_value(cell, ',')}: save the file with "
            "decimal points, and with no separator between thousands"
        )
    return re.sub(_GROUP_MARKS[mark or "."], "", cell).replace(",", ".")
