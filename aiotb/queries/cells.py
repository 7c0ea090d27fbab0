"""A leaderboard as columns of text, the same in a terminal, in a notebook and in a report."""

import math
from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

from aiotb.queries.leaderboard import Leaderboard
from aiotb.queries.rows import Column, Difference, Row
from aiotb.render.wording import apart, number, place, setting, tally

_LONGEST_VALUE, _LONGEST_NOTE, _LONGEST_TITLE = 20, 30, 44  # characters


class Cells(NamedTuple):
    """One column: its title, and a text for each row."""

    kind: Literal["name", "runs", "status", "place", "hparam", "label", "key", "versus", "mark"]
    title: str
    texts: list[str]
    column: Column | None = None
    """That of a key, or of a key's difference from the baseline."""

    @property
    def is_numeric(self) -> bool:
        return self.kind in ("runs", "place", "key", "versus")


def cells_of(board: Leaderboard, rows: Sequence[Row], longest_name: int | None = 60) -> list[Cells]:
    """The columns for some of the leaderboard's rows. A column that says nothing is left out.

    Long texts are cut to the parts that differ, unless `longest_name` is None.
    """

    def short(texts: Sequence[str], longest: int) -> list[str]:
        return apart(texts, longest) if longest_name else list(texts)

    names = board.hparam_titles()
    hparams = [
        Cells("hparam", title, short([_setting(row, name) for row in rows], _LONGEST_VALUE))
        for name, title in zip(names, short([*names.values()], _LONGEST_TITLE), strict=True)
    ]
    state = list(_state(board, rows))
    if any(row.members for row in rows):
        about = [*hparams, Cells("runs", "runs", [str(len(row.members)) for row in rows]), *state]
    else:
        runs = Cells("name", "run", short([row.name for row in rows], longest_name or 0))
        labelling = _labelling(rows).items()
        labels = [Cells("label", title, short(texts, _LONGEST_NOTE)) for title, texts in labelling]
        about = [runs, *state, *hparams, *labels]
    titles = short([column.title for column in board.columns], _LONGEST_TITLE)
    keys = [
        cells
        for column, title in zip(board.columns, titles, strict=True)
        for cells in _of_key(board, rows, column, title)
    ]
    marks = Cells("mark", "", [_remark(board, row) for row in rows])
    return [*about, *keys, marks] if any(marks.texts) else [*about, *keys]


def _setting(row: Row, name: str) -> str:
    """A run that lacks the hparam has a dash, and an empty text is seen as one."""
    return (setting(row.hparams[name]) or '""') if name in row.hparams else "-"


def _state(board: Leaderboard, rows: Sequence[Row]) -> Iterator[Cells]:
    if any(row.status != "unknown" for row in board.rows):
        yield Cells("status", "status", [row.status for row in rows])
    places = (row.step if row.place is None and board.axis == "step" else row.place for row in rows)
    yield Cells("place", board.axis, [*map(place, places)])


def _labelling(rows: Sequence[Row]) -> dict[str, list[str]]:
    profiles = [row.profile for row in rows if row.profile]
    columns = {
        "group": [each.group or "" for each in profiles],
        "job_type": [each.job_type or "" for each in profiles],
        "labels": [", ".join(each.labels) for each in profiles],
        "note": [" ".join((each.note or "").split()) for each in profiles],
    }
    return {title: texts for title, texts in columns.items() if any(texts)}


def _of_key(board: Leaderboard, rows: Sequence[Row], column: Column, title: str) -> Iterator[Cells]:
    values = [_value(row, column.title) for row in rows]
    yield Cells("key", f"{title} {column.direction.arrow}", values, column)
    if any(row.is_baseline for row in board.rows):
        differences = [(row.versus_baseline or {}).get(column.title) for row in rows]
        yield Cells("versus", "difference", [*map(_difference, differences)], column)


def _value(row: Row, title: str) -> str:
    value, std = row.metrics[title], row.std.get(title)
    if value is None:
        return "-"
    text = number(value) if std is None else f"{number(value)} ± {number(float(f'{std:.2g}'))}"
    if row.members and 0 < row.count[title] < len(row.members):
        text += f" (n={row.count[title]})"
    return text


def _difference(versus: Difference | None) -> str:
    """The difference and its interval, to the second digit of the interval's half."""
    if versus is None:
        return ""
    difference, low, high = versus
    if low is None or high is None or not 0 < high - low < math.inf:
        return f"{difference:+.4g}"
    decimals = 1 - math.floor(math.log10(high - low) - math.log10(2))
    difference, low, high = (round(each, decimals) for each in (difference, low, high))
    return f"{difference:+g} [{low:g}, {high:g}]"


def _remark(board: Leaderboard, row: Row) -> str:
    """The row's mark, how it stands to the baseline, and the seeds that its mean leaves out."""
    left_out = [run.mark for run in row.members if run.mark]
    if set(left_out) == {row.mark}:
        left_out = []
    words = dict.fromkeys([board.verdict(row), row.mark, tally(left_out)])
    return ", ".join(filter(None, words))
