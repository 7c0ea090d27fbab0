"""A report: one HTML file with a leaderboard and charts, for somebody who has no board.

It is sent to others, so it is made of the runs and keys that were chosen and of nothing else: no
folder, command, console, or hparam that all runs share. Secrets are masked, in runs' names too.

- `sections` writes the tables and the verdicts, which need no script.
- `packing` puts the scripts, the styles and the points into the file.
- `report.js` draws the charts, with the modules of the board's tab.
- `button` answers the tab's button.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import PureWindowsPath
from posixpath import basename, commonpath
from typing import Any, NamedTuple

from aiotb.board.leaving import stop_if_unwanted
from aiotb.board.report import packing, sections
from aiotb.board.tab import charts
from aiotb.board.tab.asking import UNANSWERABLE, sentence
from aiotb.format.secrets import masked
from aiotb.queries.charts import Groups, View
from aiotb.queries.leaderboard import Leaderboard, Question, leaderboard
from aiotb.queries.surveys import Survey, in_turn
from aiotb.reading.opened import OpenRun
from aiotb.render.wording import apart, counted

_MOST_CHARTS, _MOST_KEYS = 48, 6
_MOST_BYTES = 9_000_000  # the points get what the scripts and the tables leave of this
_LEAST_ROOM = 1_000_000  # for the points, however long the tables are
_BYTES_OF_A_COLUMN = 26  # of a noisy curve; it is only the first guess
_SHORT_NAME, _LONGEST_NAME = 30, 120  # characters


class Plan(NamedTuple):
    """What a report is to show."""

    question: Question
    charts: Mapping[str, Mapping[str, Any]]
    """Each chart's name, in order, and its `ChartChoices` as the tab's `view.js` has them."""
    view: View
    band: bool = False
    """Whether runs that are in no groups are drawn as one mean."""
    everything: bool = False
    """Whether to go past the usual number of charts and columns."""


def report(runs: Mapping[str, OpenRun], plan: Plan, survey: Survey = in_turn) -> bytes:
    names = _masked_names(runs)
    runs = {names[name]: run for name, run in runs.items()}
    question = replace(plan.question, left_out={names[name] for name in plan.question.left_out})
    board = leaderboard(runs, question, survey)
    if len(board.columns) > _MOST_KEYS and not (question.keys or plan.everything):
        first = list(dict.fromkeys(filter(None, [board.ranked, *board.columns])))
        note = f"The table has {_MOST_KEYS} of {len(first):,} keys."
        board = board._replace(columns=first[:_MOST_KEYS], notes=[*board.notes, note])

    runs = {name: run.of_rank(question.rank) for name, run in runs.items()}
    groups = _groups(board, runs, plan.band)
    wanted = list(plan.charts.items())[: None if plan.everything else _MOST_CHARTS]
    title = _title([run.path for own in groups.values() for run in own.values()])
    body = sections.body(title, board, runs, question.rank, _on_charts(plan, len(wanted), groups))
    longest = _LONGEST_NAME if board.rows[0].members else _SHORT_NAME
    labels = zip(groups, apart(list(groups), longest, _LONGEST_NAME), strict=True)
    drawn = {
        "lines": [{"name": name, "label": label, "runs": []} for name, label in labels],
        "range": [end if math.isfinite(end) else None for end in plan.view.x_range],
    }
    room = max(_LEAST_ROOM, _MOST_BYTES - len(packing.page(title, body, drawn)))
    made = [_chart(groups, name, own, plan.view, room // len(wanted)) for name, own in wanted]
    return packing.page(title, body, drawn | {"charts": made})


def _on_charts(plan: Plan, count: int, groups: Groups) -> Iterator[str]:
    if not count:
        yield "There is no curve to draw."
    if count < len(plan.charts):
        yield f"The first {count} of {len(plan.charts):,} keys."
    if any(len(runs) > 1 for runs in groups.values()):
        yield "Each band is a mean, within one standard deviation."
    if plan.view.smooth:
        yield f"Smoothed by {plan.view.smooth:g}."


def _title(paths: Sequence[str]) -> str:
    """The name of the folder that holds them all."""
    shared = commonpath([f"/{PureWindowsPath(path).as_posix()}" for path in paths])
    return masked(basename(shared)) or "Runs"


def _masked_names(runs: Mapping[str, OpenRun]) -> dict[str, str]:
    """Hydra names a folder after the command's arguments. Names that were distinct stay so."""
    names: dict[str, str] = {}
    for position, name in enumerate(runs, 1):
        safe = masked(name)
        names[name] = safe if safe == name else f"{safe} #{position}"
    return names


def _groups(board: Leaderboard, runs: Mapping[str, OpenRun], band: bool) -> Groups:
    """A line for each of the leaderboard's rows, best first."""
    if band and not board.rows[0].members:
        return {counted(len(board.rows), "run"): {row.name: runs[row.name] for row in board.rows}}
    return {
        row.name: {run.name: runs[run.name] for run in row.members or [row]} for row in board.rows
    }


def _chart(
    groups: Groups, name: str, choices: Mapping[str, Any], view: View, budget: int
) -> dict[str, Any]:
    """A chart, as finely as its share of the file allows."""
    names = list(dict.fromkeys([name, *choices.get("also", ())]))
    chart = {"title": ", ".join(names), "choices": choices}
    columns = min(view.columns, 1 + budget // (_BYTES_OF_A_COLUMN * len(groups) * len(names)))
    try:
        while True:
            stop_if_unwanted()
            fine = view._replace(columns=columns)
            answer = charts.answer(groups, names, fine, bool(choices.get("seeds")))
            packed = packing.packed_chart(answer)
            if len(packed) <= budget or columns == 1:
                return chart | {"packed": packed}
            columns = max(1, int(0.9 * columns * budget / len(packed)))
    except UNANSWERABLE as error:
        return chart | {"problem": sentence(error)}
