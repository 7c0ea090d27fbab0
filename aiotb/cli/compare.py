"""`aiotb compare`."""

import re
from collections.abc import Iterator, Sequence

from rich.text import Text

from aiotb.cli import flags, terminal
from aiotb.queries.cells import Cells, cells_of
from aiotb.queries.keys import SeveralSplitsError
from aiotb.queries.leaderboard import Leaderboard, Question, leaderboard
from aiotb.render.tables import GAP, Column, laid_out, plain, styled
from aiotb.render.wording import shortened, some, tally

_FEWEST_ROWS, _LAST_ROWS = 15, 3
_OTHER_LINES = 8  # of the screen, for the headings, the notes and the prompt
_WIDEST_HEADING = 15  # characters


def compare(
    paths: flags.Paths,
    key: flags.Patterns = None,
    where: flags.Where = None,
    last: flags.Last = 1,
    best: flags.Best = False,
    at: flags.At = None,
    over: flags.Over = None,
    group_by: flags.GroupBy = None,
    baseline: flags.Baseline = None,
    sort: flags.Sort = None,
    split: flags.Split = None,
    higher_is_better: flags.HigherIsBetter = None,
    everything: flags.Everything = False,
    as_json: flags.AsJson = False,
) -> None:
    """Rank runs, or groups of seeds, by their last values, their best, or at an equal budget."""
    question = Question(
        keys=key or (),
        last=last,
        best=best,
        at=at,
        over=flags.names(over),
        group_by=flags.names(group_by),
        baseline=baseline or (),
        sort=sort,
        split=split,
        higher_is_better=higher_is_better,
    )
    try:
        board = leaderboard(flags.runs_at(paths, where), question, terminal.survey)
    except SeveralSplitsError as error:
        raise ValueError(f"{error}: choose one with --split") from None
    if as_json:
        terminal.print_json(board.as_json())
        return
    screen = terminal.console()
    size = None if everything else (screen.width, max(_FEWEST_ROWS, screen.height - _OTHER_LINES))
    lines, notes = _table(board, size, keys_were_chosen=bool(key))
    screen.print(Text("\n").join(lines), soft_wrap=True)
    for note in [*board.notes, *notes]:
        screen.print(plain(note, "dim"))


def _table(
    board: Leaderboard, size: tuple[int, int] | None, keys_were_chosen: bool
) -> tuple[list[Text], list[str]]:
    """The lines, and notes on them. Within a size, a long table keeps its best and last rows."""
    rows, skipped = board.rows, []
    if size and len(rows) > size[1]:
        first = size[1] - _LAST_ROWS - 1  # one line tells of the skipped rows
        rows, skipped = [*rows[:first], *rows[-_LAST_ROWS:]], rows[first:-_LAST_ROWS]
    cells = cells_of(board, rows, longest_name=max(24, size[0] * 2 // 5) if size else 1000)
    shown = _fitting(board, cells, size[0], keys_were_chosen) if size else cells
    lines = laid_out([_column(each) for each in shown])
    if skipped:
        marks = tally(row.mark for row in skipped if row.mark)
        aside = f" ({marks})" if marks else ""
        lines.insert(-_LAST_ROWS, Text(f"… {len(skipped):,} more{aside}: --all shows them", "dim"))
    return lines, list(_notes(board, cells, shown))


def _notes(board: Leaderboard, cells: Sequence[Cells], shown: Sequence[Cells]) -> Iterator[str]:
    side_keys = [each.column for each in shown if each.column and each.column != board.ranked]
    if any(column.direction.is_assumed for column in side_keys):
        yield "↑? means that higher is only assumed to be better."
    left_out = [each for each in cells if each not in shown and each.kind != "versus"]
    titles = [shortened(each.column.title if each.column else each.title, 18) for each in left_out]
    if titles:
        yield f"No room for {some(titles, 2)}: use --key or --all."


def _fitting(
    board: Leaderboard, cells: Sequence[Cells], width: int, keys_were_chosen: bool
) -> list[Cells]:
    """The columns that fit. They get room in the order in which they matter.

    Keys that nobody asked for come last, but for one.
    """
    is_grouped = bool(board.rows[0].members)
    status_matters = not is_grouped and any(row.status != "finished" for row in board.rows)
    side_keys = [each for each in cells if each.kind == "key" and each.column != board.ranked]
    wanted_keys = side_keys if keys_were_chosen else side_keys[:1]

    def need(each: Cells) -> int:
        if each.kind == "name" or (each.column and each.column == board.ranked):
            return 0
        if each.kind == "mark" or (each.kind == "hparam" and is_grouped):
            return 1 if each.kind == "mark" else 2
        if each.kind in ("runs", "place") or (each.kind == "status" and status_matters):
            return 3
        if each in wanted_keys:
            return 4
        return ["hparam", "label", "status", "key", "versus"].index(each.kind) + 5

    kept: list[Cells] = []
    used = -GAP
    for each in sorted(cells, key=need):
        needed = _column(each).width + GAP
        lacks_its_key = each.kind == "versus" and all(k.column != each.column for k in kept)
        if need(each) == 0 or (used + needed <= width and not lacks_its_key):
            kept.append(each)
            used += needed
    return [each for each in cells if each in kept]


def _column(cells: Cells) -> Column:
    style = "yellow" if cells.kind == "mark" else ""
    texts = [styled(text) if cells.kind == "status" else plain(text, style) for text in cells.texts]
    return Column(_heading(cells.title), texts, cells.is_numeric)


def _heading(title: str) -> list[Text]:
    """A long title takes two lines, broken after a slash or an underscore near its middle."""
    title = shortened(title, 48)
    breaks = [match.end() for match in re.finditer(r"[/_]| (?=\()", title)]
    if len(title) <= _WIDEST_HEADING or not breaks:
        return [plain(title)]
    middle = min(breaks, key=lambda place: abs(2 * place - len(title)))
    return [plain(title[:middle].rstrip()), plain(title[middle:])]
