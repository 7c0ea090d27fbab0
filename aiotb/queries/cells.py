"""A leaderboard as columns of text, the same in a terminal, in a notebook and in a report."""

from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

from aiotb.queries.leaderboard import Leaderboard
from aiotb.queries.rows import Column, Difference, Row
from aiotb.render.wording import apart, number, place, setting, tally

_LONGEST_VALUE, _LONGEST_NOTE = 20, 30  # characters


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


def cells_of(board: Leaderboard, rows: Sequence[Row], longest_name: int = 60) -> list[Cells]:
    """The columns for some of the leaderboard's rows. A column that says nothing is left out."""
    hparams = [
        Cells("hparam", title, _settings(rows, name))
        for name, title in board.hparam_titles().items()
    ]
    state = list(_state(board, rows))
    if any(row.members for row in rows):
        about = [*hparams, Cells("runs", "runs", [str(len(row.members)) for row in rows]), *state]
    else:
        names = Cells("name", "run", apart([row.name for row in rows], longest_name))
        about = [names, *state, *hparams, *_labelling(rows)]
    keys = [cells for column in board.columns for cells in _of_key(board, rows, column)]
    marks = Cells("mark", "", [_remark(board, row) for row in rows])
    return [*about, *keys, marks] if any(marks.texts) else [*about, *keys]


def _settings(rows: Sequence[Row], name: str) -> list[str]:
    values = [setting(row.hparams[name]) for row in rows if name in row.hparams]
    short = iter(apart(values, _LONGEST_VALUE))
    return [next(short) if name in row.hparams else "-" for row in rows]


def _state(board: Leaderboard, rows: Sequence[Row]) -> Iterator[Cells]:
    if any(row.status != "unknown" for row in board.rows):
        yield Cells("status", "status", [row.status for row in rows])
    places = (row.step if row.place is None and board.axis == "step" else row.place for row in rows)
    yield Cells("place", board.axis, [*map(place, places)])


def _labelling(rows: Sequence[Row]) -> Iterator[Cells]:
    profiles = [row.profile for row in rows if row.profile]
    columns = {
        "group": [each.group or "" for each in profiles],
        "job_type": [each.job_type or "" for each in profiles],
        "labels": [", ".join(each.labels) for each in profiles],
        "note": [" ".join((each.note or "").split()) for each in profiles],
    }
    for title, texts in columns.items():
        if any(texts):
            yield Cells("label", title, apart(texts, _LONGEST_NOTE))


def _of_key(board: Leaderboard, rows: Sequence[Row], column: Column) -> Iterator[Cells]:
    title = column.title
    yield Cells(
        "key", f"{title} {column.direction.arrow}", [_value(r, title) for r in rows], column
    )
    if any(row.is_baseline for row in board.rows):
        differences = [(row.versus_baseline or {}).get(title) for row in rows]
        yield Cells("versus", "difference", [*map(_difference, differences)], column)


def _value(row: Row, title: str) -> str:
    value, std = row.metrics[title], row.std.get(title)
    if value is None:
        return "-"
    text = number(value) if std is None else f"{number(value)} ± {_rounded(std, 2)}"
    if row.members and 0 < row.count[title] < len(row.members):
        text += f" (n={row.count[title]})"
    return text


def _difference(versus: Difference | None) -> str:
    if versus is None:
        return ""
    difference, low, high = versus
    text = f"{'+' * (difference > 0)}{_rounded(difference, 3)}"
    return (
        text if low is None or high is None else f"{text} [{_rounded(low, 2)}, {_rounded(high, 2)}]"
    )


def _rounded(value: float, digits: int) -> str:
    return number(float(f"{value:.{digits}g}"))


def _remark(board: Leaderboard, row: Row) -> str:
    """The row's mark, how it stands to the baseline, and the seeds that its mean leaves out."""
    left_out = [run.mark for run in row.members if run.mark]
    if set(left_out) == {row.mark}:
        left_out = []
    words = dict.fromkeys([board.verdict(row), row.mark, tally(left_out)])
    return ", ".join(filter(None, words))
