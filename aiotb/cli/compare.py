"""`aiotb compare`."""

from collections.abc import Iterator, Sequence
from typing import Annotated, Any

import typer
from rich.text import Text

from aiotb.cli import selection, terminal
from aiotb.cli.leaderboard_table import LeaderboardTable
from aiotb.cli.terminal import plain
from aiotb.queries.leaderboard import Leaderboard, Row, SeveralSplitsError, leaderboard
from aiotb.render.wording import shortened, some

_FEWEST_ROWS = 15
_OTHER_LINES = 8  # of the screen, for the headings, the notes and the prompt


def compare(
    paths: selection.Paths,
    key: selection.Patterns = None,
    last: Annotated[
        int, typer.Option(min=1, metavar="N", help="Average each key's last N points.")
    ] = 1,
    sort: Annotated[
        str | None, typer.Option(metavar="NAME", help="The key to rank by; by default the first.")
    ] = None,
    split: selection.Split = None,
    where: selection.Conditions = None,
    group_by: selection.Groups = None,
    higher_is_better: selection.HigherIsBetter = None,
    everything: selection.Everything = False,
    as_json: selection.AsJson = False,
) -> None:
    """Rank runs, or groups of runs, by their last values."""
    runs = selection.runs_at(paths, where)
    try:
        with selection.one_by_one(runs, "Reading") as each:
            ranking = leaderboard(
                each,
                key,
                last=last,
                sort=sort,
                split=split,
                group_by=selection.hparam_names(group_by),
                higher_is_better=higher_is_better,
            )
    except SeveralSplitsError as error:
        raise ValueError(f"{error}: choose one with --split") from None
    if as_json:
        terminal.print_json([_as_json(row, ranking) for row in ranking.rows])
        return
    screen = terminal.console()
    most_rows = len(ranking.rows) if everything else max(_FEWEST_ROWS, screen.height - _OTHER_LINES)
    table = LeaderboardTable(ranking, most_rows, screen.width)
    left_out = [] if everything else table.fit(screen.width, keys_were_chosen=bool(key))
    screen.print(Text("\n").join(table.lines()), soft_wrap=True)
    for note in _notes(ranking, last, left_out):
        screen.print(plain(note, "dim"))


def _as_json(row: Row, ranking: Leaderboard) -> dict[str, Any]:
    fields = {name: getattr(row, name) for name in ("name", "status", "step", "hparams", "metrics")}
    if row.members:
        fields |= {"std": row.std, "count": row.count, "runs": [run.name for run in row.members]}
    directions = {column.title: column.direction.higher_is_better for column in ranking.columns}
    return fields | {"mark": row.mark, "higher_is_better": directions}


def _notes(ranking: Leaderboard, last: int, left_out: Sequence[str]) -> Iterator[str]:
    points = "last point" if last == 1 else f"mean of the last {last:,} points"
    if ranking.sorted_by:
        yield f"Ranked by {ranking.sorted_by.title}, {points}: {ranking.sorted_by.direction}."
    elif ranking.columns:
        yield f"Not ranked: {ranking.columns[0].key.name} has several splits. Choose with --split."
    if left_out:
        titles = [shortened(title, 18) for title in left_out]
        yield f"No room for {some(titles, 2)}: use --key or --all."
