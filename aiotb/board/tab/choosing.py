"""From the controls of the panel of runs to a `Question`, and to its leaderboard."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from aiotb.board.snapshot import Snapshot
from aiotb.board.sweep import Sweep
from aiotb.board.tab.asking import UNANSWERABLE, Held, Remembering, held_by, key_from, sentence
from aiotb.board.web import Query
from aiotb.format.points import Key, is_monitored
from aiotb.queries.leaderboard import Leaderboard, Question, leaderboard
from aiotb.queries.searching import runs_found
from aiotb.reading.opened import OpenRun
from aiotb.render.wording import label, some

_MOST_METRICS, _DEFAULT_METRICS = 50, 3
_SORTED_BY = {"age": "wall_time"}  # where a column's id is not what `ordered_by` calls it


class Choice(NamedTuple):
    board: Leaderboard
    """Every listed run is in it, in the page's order. A group's means are over its ticked runs."""
    ticked: set[str]
    """Of the listed runs."""
    metrics: list[Key]
    held: Held
    sort: str = "name"
    descending: bool = False
    refusal: str | None = None
    """Why the board is empty or, if only the baseline is at fault, why it has none."""


def question_of(query: Query) -> Question:
    """The flags of `compare` that a query holds, apart from its keys and its filter."""
    baseline = query.optional("baseline", str)
    return Question(
        last=query.between("last", 1, 10**9, 1),
        best=bool(query.optional("best", bool)),
        at=query.optional("at", str) or None,
        over=query.texts("over"),
        group_by=query.texts("group"),
        baseline=[baseline] if baseline else [],
        rank=query.optional("rank", int),
    )


def choice_of(
    sweep: Sweep, snapshots: Mapping[str, Snapshot], query: Query, survey: Remembering
) -> Choice:
    """Call this while `reading`. The runs in `only` are ticked, or else those not in `hide`."""
    asked = [key_from(pair, "metrics") for pair in query.optional("metrics", list) or []]
    only, hide = query.optional("only", list), query.texts("hide")
    sort = query.optional("sort", str) or ""
    choice = Choice(Leaderboard([], []), set(), asked, Held([], [], set(), False))
    try:
        if len(asked) > _MOST_METRICS:
            raise ValueError(f"the table holds up to {_MOST_METRICS} keys, not {len(asked)}")
        for key in asked:
            sweep.cache.expect(key.name)
        everything = {name: snapshot.run for name, snapshot in snapshots.items()}
        runs = runs_found(everything, query.optional("filter", str) or "", survey)
        held = held_by([snapshots[name] for name in runs or everything])
        ticked = runs.keys() - hide if only is None else runs.keys() & query.texts("only")
        choice = choice._replace(ticked=ticked, held=held)

        default = [key for key in held.scalars if not is_monitored(key)][:_DEFAULT_METRICS]
        ranked = _sorted_key(sort, [*asked, *default, *held.scalars])
        metrics = list(dict.fromkeys(filter(None, [*(asked or default), ranked])))
        choice = choice._replace(metrics=metrics)
        question = replace(question_of(query), keys=metrics, sort=ranked)
        question, notes = _within_reach(question, metrics, default, runs, survey)
        board, refusal = _board(runs, ticked, question, survey)
    except UNANSWERABLE as error:
        return choice._replace(refusal=sentence(error))
    choice = choice._replace(board=board._replace(notes=[*notes, *board.notes]), refusal=refusal)
    return _in_order(choice, sort, bool(query.optional("descending", bool)))


def _sorted_key(sort: str, keys: Sequence[Key]) -> Key | None:
    """Sorting by a key ranks by it, as `--sort` does. Its title may or may not name its split."""
    kind, _, title = sort.partition("/")
    named = [key for key in keys if label(key) == title] or [k for k in keys if k.name == title]
    return named[0] if named and kind in ("key", "versus") else None


def _within_reach(
    question: Question,
    metrics: Sequence[Key],
    default: Sequence[Key],
    runs: Mapping[str, OpenRun],
    survey: Remembering,
) -> tuple[Question, list[str]]:
    """The question without what these runs lack, and notes on that.

    `compare` would refuse it. Here a filter or a rank is chosen long after the keys, and the table
    is still needed to choose runs by.
    """
    names, rank = tuple(key.name for key in metrics), question.rank
    held = survey(runs, ("keys", names, rank), lambda run: run.of_rank(rank).keys("scalar", names))
    found = {key for own in held.values() for key in own}
    keys = [key for key in metrics if key in found]
    if keys == metrics or not runs:
        return question, []
    if not keys and rank is not None:
        question, notes = _within_reach(
            replace(question, rank=None), metrics, default, runs, survey
        )
        return question, [f"Rank {rank} has none of the keys, so this is of all ranks.", *notes]
    lacking = some([label(key) for key in metrics if key not in found])
    sort = question.sort if question.sort in keys else None
    note = f"No listed run has {lacking}{'' if rank is None else f' on rank {rank}'}."
    return replace(question, keys=keys or default, sort=sort), [note]


def _board(
    runs: Mapping[str, OpenRun], ticked: set[str], question: Question, survey: Remembering
) -> tuple[Leaderboard, str | None]:
    """An unticked run counts for nothing in its group, but stays listed there."""
    whole = leaderboard(runs, replace(question, baseline=()), survey)
    if not any(row.members for row in whole.rows) or not (
        question.baseline or runs.keys() - ticked
    ):
        return whole, None
    question, refusal = replace(question, left_out=runs.keys() - ticked), None
    try:
        board = leaderboard(runs, question, survey)
    except UNANSWERABLE as error:
        board, refusal = leaderboard(runs, replace(question, baseline=()), survey), sentence(error)

    groups = {row.name: row for row in whole.rows}
    rows = []
    for row in board.rows:
        counted = {run.name: run for run in row.members}
        members = tuple(counted.get(run.name, run) for run in groups.pop(row.name).members)
        rows.append(replace(row, members=members))
    for row in groups.values():  # those with no ticked run
        rows.append(replace(row, metrics=dict.fromkeys(row.metrics), std={}, mark=None))
    return board._replace(rows=rows), refusal


def _in_order(choice: Choice, sort: str, descending: bool) -> Choice:
    """Whichever way a key is sorted, the rows that the leaderboard puts last stay there."""
    board, (kind, _, title) = choice.board, sort.partition("/")
    if sort and kind not in ("key", "versus"):
        is_age = sort == "age"
        board = board.ordered_by(title or _SORTED_BY.get(sort, sort), descending != is_age)
        return choice._replace(board=board, sort=sort, descending=descending)
    if board.ranked is None:
        return choice
    ranked, higher_is_better = board.ranked.title, board.ranked.direction.higher_is_better
    descending = descending if title == ranked else higher_is_better
    if descending != higher_is_better:
        sound = sum(
            r.mark in (None, "one seed") and r.metrics[ranked] is not None for r in board.rows
        )
        board = board._replace(rows=board.rows[:sound][::-1] + board.rows[sound:])
    sort = sort if title == ranked else f"key/{ranked}"
    return choice._replace(board=board, sort=sort, descending=descending)
