"""Numbers as spreadsheets write them: 1,234.5 in one country, and 1.234,5 in the next."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable

_GROUP_MARKS = {".": r"[,\s'\u2019]", ",": r"[.\s'\u2019]"}  # by decimal mark
_NUMBERS = {
    mark: re.compile(rf"[+-]?(\d+|[1-9]\d{{0,2}}({group}\d{{3}})+)([{mark}]\d*)?([eE][+-]?\d+)?")
    for mark, group in _GROUP_MARKS.items()
}


def decimal_mark(cells: Iterable[str]) -> str | None:
    """The mark that most cells call for. None if all of them, like 1,234, would do with either."""
    votes: Counter[str] = Counter()
    for cell in cells:
        fitting = [mark for mark, number in _NUMBERS.items() if number.fullmatch(cell)]
        if len(fitting) == 1:
            votes.update(fitting)
    return max(_NUMBERS, key=votes.__getitem__) if votes else None


def plain(cell: str, mark: str | None) -> str:
    """A number with a decimal point and no groups. Any other text comes back as it is."""
    number = unicodedata.normalize("NFKC", cell) if _is_full_width(cell) else cell
    if not _NUMBERS[mark or "."].fullmatch(number):
        return cell
    if mark is None and "," in number and _NUMBERS[","].fullmatch(number):
        readings = " or ".join(plain(cell, each) for each in _NUMBERS)
        raise ValueError(
            f"{cell!r} may mean {readings}: save the file with decimal points, "
            "and with no separator between thousands"
        )
    return re.sub(_GROUP_MARKS[mark or "."], "", number).replace(",", ".")


def _is_full_width(cell: str) -> bool:
    """Only such text is normalised, since 10\N{SUPERSCRIPT THREE} would become 103."""
    return not cell.isascii() and "F" in map(unicodedata.east_asian_width, cell)
