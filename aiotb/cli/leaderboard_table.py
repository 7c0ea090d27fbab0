"""The table of `aiotb compare`: a row for each run or group, fitted to the screen."""

import re

from rich.text import Text

from aiotb.cli.columns import GAP, Column, laid_out, width_of
from aiotb.cli.statuses import styled
from aiotb.cli.terminal import plain
from aiotb.queries.leaderboard import Leaderboard, Row
from aiotb.render.wording import number, setting, shortened, shortened_apart, tally

_LAST_ROWS = 3
_LONGEST_VALUE, _WIDEST_HEADING = 20, 15  # characters


class LeaderboardTable:
    """The leaderboard's columns as text. A long one keeps its best rows and its last few."""

    def __init__(self, ranking: Leaderboard, most_rows: int, width: int) -> None:
        rows = ranking.rows
        self._skipped: list[Row] = []
        if len(rows) > most_rows:
            best = most_rows - _LAST_ROWS - 1  # one line tells of the skipped rows
            self._skipped = rows[best:-_LAST_ROWS]
            rows = [*rows[:best], *rows[-_LAST_ROWS:]]
        self._is_grouped = bool(rows[0].members)
        self._sorted_by = ranking.sorted_by.title if ranking.sorted_by else None
        statuses = {row.status for row in ranking.rows}
        self._status_matters = statuses != {"finished"} and not self._is_grouped

        self._lead = _lead_column(rows, width)
        # `fit` may take columns out of these three dicts, which are by title.
        self._state = _state_columns(rows, with_status=statuses != {"unknown"})
        self._hparams = {
            title: Column(_heading(title), [_setting(row, name) for row in rows])
            for name, title in ranking.hparam_titles().items()
        }
        self._metrics = {
            title: _metric_column(rows, title, direction.arrow)
            for title, _, direction in ranking.columns
        }
        marks = [Text(_mark(row), "yellow") for row in rows]
        self._marks = [Column([Text()], marks)] if any(marks) else []

    def fit(self, width: int, keys_were_chosen: bool) -> list[str]:
        """Leave out the columns that matter least until the table fits. Return their titles."""
        optional = self._optional_columns(keys_were_chosen)
        used = width_of(self._columns())
        used -= sum(columns[title].width + GAP for columns, title in optional)
        left_out = []
        for columns, title in optional:
            needed = columns[title].width + GAP
            if used + needed <= width:
                used += needed
            else:
                left_out.append(title)
                del columns[title]
        return left_out

    def lines(self) -> list[Text]:
        lines = laid_out(self._columns())
        if self._skipped:
            marks = tally(row.mark for row in self._skipped if row.mark)
            aside = f" ({marks})" if marks else ""
            gap = f"… {len(self._skipped):,} more{aside}: --all shows them"
            lines.insert(-_LAST_ROWS, Text(gap, "dim"))
        return lines

    def _optional_columns(self, keys_were_chosen: bool) -> list[tuple[dict[str, Column], str]]:
        """The columns that may be left out, in the order in which they get room.

        Each is given as its dict and its title. Keys that nobody asked for come last, but for one.
        """
        metrics = [(self._metrics, title) for title in self._metrics if title != self._sorted_by]
        hparams = [] if self._is_grouped else [(self._hparams, title) for title in self._hparams]
        state_titles = ["step"] if self._status_matters else list(self._state)
        state = [(self._state, title) for title in state_titles]
        first = len(metrics) if keys_were_chosen else 1
        return [*metrics[:first], *state, *hparams, *metrics[first:]]

    def _columns(self) -> list[Column]:
        hparams, metrics = self._hparams.values(), self._metrics.values()
        if self._is_grouped:
            return [*hparams, self._lead, *self._state.values(), *metrics, *self._marks]
        return [self._lead, *self._state.values(), *hparams, *metrics, *self._marks]


def _lead_column(rows: list[Row], width: int) -> Column:
    """The runs' names, or the number of runs in each group."""
    if rows[0].members:
        sizes = [Text(str(len(row.members))) for row in rows]
        return Column([Text("runs")], sizes, is_numeric=True)
    names = shortened_apart([row.name for row in rows], max(24, width * 2 // 5))
    return Column([Text("run")], [plain(name) for name in names])


def _state_columns(rows: list[Row], with_status: bool) -> dict[str, Column]:
    columns = {}
    if with_status:
        columns["status"] = Column([Text("status")], [styled(row.status) for row in rows])
    steps = [Text("-" if row.step is None else str(row.step)) for row in rows]
    columns["step"] = Column([Text("step")], steps, is_numeric=True)
    return columns


def _metric_column(rows: list[Row], title: str, arrow: str) -> Column:
    values = [_value(row, title) for row in rows]
    return Column(_heading(f"{title} {arrow}"), values, is_numeric=True)


def _heading(title: str) -> list[Text]:
    """A long title takes two lines, broken after a slash or an underscore near its middle."""
    title = shortened(title, 48)
    breaks = [match.end() for match in re.finditer(r"[/_]| (?=\()", title)]
    if len(title) <= _WIDEST_HEADING or not breaks:
        return [plain(title)]
    middle = min(breaks, key=lambda place: abs(2 * place - len(title)))
    return [plain(title[:middle].rstrip()), plain(title[middle:])]


def _setting(row: Row, name: str) -> Text:
    text = setting(row.hparams[name]) if name in row.hparams else "-"
    return plain(shortened(text, _LONGEST_VALUE))


def _value(row: Row, title: str) -> Text:
    value, std = row.metrics[title], row.std.get(title)
    if value is None:
        return Text("-")
    text = number(value)
    if std is not None:
        rounded = float(f"{std:.2g}")
        text += f" ± {number(rounded)}"
    if row.members and 0 < row.count[title] < len(row.members):
        text += f" (n={row.count[title]})"
    return Text(text)


def _mark(row: Row) -> str:
    return row.mark or tally(member.mark for member in row.members if member.mark)
