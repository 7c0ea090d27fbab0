"""`aiotb compare`."""

import re
from collections.abc import Iterator, Sequence

from rich.text import Text

from aiotb.cli import flags, terminal
from aiotb.queries.cells import Cells, cells_of
from aiotb.queries.leaderboard import Leaderboard, Question, leaderboard
from aiotb.render.tables import GAP, Column, laid_out, plain, styled, width_of
from aiotb.render.wording import apart, some, tally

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
    """Rank runs, or groups of seeds, in a table.

    For the winner at an equal budget, try: aiotb compare runs --key reward --at common --over seed
    """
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
    board = leaderboard(flags.runs_at(paths, where), question, terminal.survey)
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
    cells = cells_of(board, rows, longest_name=max(24, size[0] * 2 // 5) if size else None)
    tables = _fitted(board, cells, size[0], keys_were_chosen) if size else [cells]
    lines = laid_out([*map(_column, tables[0])])
    if skipped:
        marks = tally(row.mark for row in skipped if row.mark)
        aside = f" ({marks})" if marks else ""
        lines.insert(-_LAST_ROWS, Text(f"… {len(skipped):,} more{aside}: --all shows them", "dim"))
    for legend in tables[1:]:
        lines += [Text(), *laid_out([*map(_column, legend)])]
    return lines, list(_notes(board, cells, [each for table in tables for each in table]))


def _notes(board: Leaderboard, cells: Sequence[Cells], shown: Sequence[Cells]) -> Iterator[str]:
    side_keys = [each.column for each in shown if each.column and each.column != board.ranked]
    for arrow, way in ("↑?", "higher"), ("↓?", "lower"):
        if any(column.direction.arrow == arrow for column in side_keys):
            yield f"{arrow} means that {way} is only assumed to be better."
    left_out = [each for each in cells if each not in shown and each.kind != "versus"]
    if titles := [each.column.title if each.column else each.title for each in left_out]:
        yield f"No room for {some(apart(titles, 18), 2)}: use --key or --all."


def _fitted(
    board: Leaderboard, cells: Sequence[Cells], width: int, keys_were_chosen: bool
) -> list[list[Cells]]:
    """The columns that fit: one table or, if the groups' hparams need it, a table and a legend."""

    def of_kind(*kinds: str) -> list[Cells]:
        return [each for kind in kinds for each in cells if each.kind == kind]

    is_grouped, hparams = bool(board.rows[0].members), of_kind("hparam")
    status_matters = not is_grouped and any(row.status != "finished" for row in board.rows)
    keys = [each for each in of_kind("key") if each.column != board.ranked]
    ranked = [each for each in of_kind("key", "versus") if each.column == board.ranked]
    # The columns get room in this order. Keys that nobody asked for come last, but for one.
    needed = [*of_kind("name"), *ranked, *of_kind("mark", "runs", "place")]
    wanted = of_kind("status") if status_matters else []
    wanted += keys if keys_were_chosen else keys[:1]
    rest = [*of_kind("label", "status"), *keys, *of_kind("versus")]

    telling = _telling_apart(hparams) if is_grouped else []
    if not telling or width_of([*map(_column, [*telling, *needed])]) <= width:
        return [_within(width, cells, [*telling, *needed, *wanted, *hparams, *rest])]
    numbers = Cells("name", "#", [str(at + 1) for at in range(len(hparams[0].texts))])
    return [
        _within(width, [numbers, *cells], [numbers, *needed, *wanted, *rest]),
        _within(width, [numbers, *cells], [numbers, *telling, *hparams]),
    ]


def _telling_apart(hparams: Sequence[Cells]) -> list[Cells]:
    """Enough of the columns for no two rows to look alike. Narrow ones are taken first."""
    telling: list[Cells] = []
    looks = 1
    for each in sorted(hparams, key=lambda each: _column(each).width):
        looks_with_it = len(set(zip(each.texts, *(other.texts for other in telling), strict=True)))
        if looks_with_it > looks:
            telling, looks = [*telling, each], looks_with_it
    return telling


def _within(width: int, cells: Sequence[Cells], by_need: Sequence[Cells]) -> list[Cells]:
    """Those of the columns that get room, in their own order.

    The first two always do, and so do the marks.
    """
    kept: list[Cells] = []
    used = -GAP
    for each in by_need:
        needed = _column(each).width + GAP
        lacks_its_key = each.kind == "versus" and all(own.column != each.column for own in kept)
        has_room = used + needed <= width or len(kept) < 2 or each.kind == "mark"
        if has_room and each not in kept and not lacks_its_key:
            kept.append(each)
            used += needed
    return [each for each in cells if each in kept]


def _column(cells: Cells) -> Column:
    style = "yellow" if cells.kind == "mark" else ""
    texts = [styled(text) if cells.kind == "status" else plain(text, style) for text in cells.texts]
    return Column(_heading(cells.title), texts, cells.is_numeric)


def _heading(title: str) -> list[Text]:
    """A long title takes two lines, broken after a slash or an underscore near its middle."""
    breaks = [match.end() for match in re.finditer(r"[/_]| (?=\()", title)]
    if len(title) > 2 * _WIDEST_HEADING and not breaks:
        breaks = [len(title) // 2]
    if len(title) <= _WIDEST_HEADING or not breaks:
        return [plain(title)]
    middle = min(breaks, key=lambda place: abs(2 * place - len(title)))
    return [plain(title[:middle].rstrip()), plain(title[middle:])]
