"""The tab named "aiotb". `static/` is its page, and the modules here answer that page.

They parse a query, ask `queries/`, and shape the answer as `answers.d.ts` describes it. They need
only a `Sweep`, and the page uses only relative addresses, so any TensorBoard can hold the tab.
"""

from collections.abc import Callable
from functools import partial
from importlib import resources
from typing import TypeAlias

from aiotb.board import stock
from aiotb.board.sweep import Sweep
from aiotb.board.tab import charts, details, samples, table
from aiotb.board.tab.asking import UNANSWERABLE, sentence
from aiotb.board.web import Query, route, static_file

Answerer: TypeAlias = Callable[[Sweep, Query], object]

_ANSWERERS: dict[str, Answerer] = {
    "/runs": table.runs,
    "/differences": table.differences,
    "/keys": charts.keys,
    "/chart": charts.chart,
    "/chart.csv": charts.points,
    "/run": details.run,
    "/timers": details.timers,
    "/console": details.console,
    "/samples": samples.rows,
    "/samples.file": samples.file,
    "/sample": samples.row,
    "/picture": samples.picture,
}


def tab_for(sweep: Sweep, report: Answerer) -> stock.Tab:
    """`report` answers the button of that name. Reports are built on the modules here."""
    answerers = _ANSWERERS | {"/report": report}
    page = resources.files(__package__) / "static"
    routes = {f"/{file.name}": static_file(file) for file in page.iterdir() if file.is_file()}
    routes["/plotly.js"] = static_file(charts.chart_library(), cached=True)
    routes |= {path: route(partial(_answer, each, sweep)) for path, each in answerers.items()}
    return stock.Tab("aiotb", routes, lambda: True)


def _answer(answerer: Answerer, sweep: Sweep, query: Query) -> object:
    """A view may name a run that is gone. That is no fault of the page, which shows the reason."""
    try:
        return answerer(sweep, query)
    except UNANSWERABLE as error:
        return {"problem": sentence(error)}
