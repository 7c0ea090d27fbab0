"""The report of a view of the board: its ticked runs, its columns and its charts."""

from dataclasses import replace
from typing import Any

from werkzeug import Response

from aiotb.board.report import Plan, report
from aiotb.board.sweep import Sweep
from aiotb.board.tab.asking import Remembering
from aiotb.board.tab.choosing import choice_of, question_of
from aiotb.board.web import BadQueryError, Query, response, texts_in
from aiotb.queries.charts import View
from aiotb.queries.surveys import remembering


def answer(sweep: Sweep, query: Query) -> Response:
    view = View(x=query.optional("x", str), smooth=query.between("smoothing", 0.0, 0.99999, 0.0))
    charts = {name: _choices(query, name) for name in query.texts("names")}
    with sweep.reading() as snapshots:
        choice = choice_of(sweep, snapshots, query, Remembering(snapshots))
        board, asked = choice.board, question_of(query)
        listed = [run.name for row in board.rows for run in row.members or [row]]
        if choice.ticked.isdisjoint(listed):
            raise ValueError(choice.refusal or "no run is ticked")
        # An unticked run has its say in how groups are formed, as it has on the board.
        is_grouped = bool(board.rows[0].members)
        runs = {name: snapshots[name].run for name in listed if is_grouped or name in choice.ticked}
        question = replace(
            asked,
            keys=[column.key for column in board.columns],
            sort=board.ranked.key if board.ranked else None,
            baseline=asked.baseline if is_grouped and not choice.refusal else (),
            left_out=runs.keys() - choice.ticked,
        )
        return response(report(runs, Plan(question, charts, view), remembering), "text/html")


def _choices(query: Query, name: str) -> dict[str, Any]:
    own = (query.optional("charts", dict) or {}).get(name, {})
    if not isinstance(own, dict):
        raise BadQueryError(f"the choices of a chart must be an object, not {own!r:.80}")
    texts_in(own.get("also", []), "also")
    return {"log": bool(query.optional("log", bool))} | own
