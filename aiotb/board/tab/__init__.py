"""The tab named "aiotb". `static/` is its page, and the modules here answer that page.

They parse a query, ask `queries/`, and shape the answer as `answers.d.ts` describes it. They need
only a `Sweep`, and the page uses only relative addresses, so any TensorBoard can hold the tab.
"""

from collections.abc import Callable
from functools import partial
from importlib import resources
from importlib.util import find_spec
from pathlib import Path

from aiotb.board import stock
from aiotb.board.sweep import Sweep
from aiotb.board.tab import charts, details, samples, table
from aiotb.board.tab.asking import UNANSWERABLE, sentence
from aiotb.board.web import Query, route, static_file

_ANSWERERS = {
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


def tab_for(sweep: Sweep) -> stock.Tab:
    page = resources.files(__package__) / "static"
    routes = {f"/{file.name}": static_file(file) for file in page.iterdir() if file.is_file()}
    routes["/plotly.js"] = static_file(_chart_library(), cached=True)
    routes |= {path: route(partial(_answer, each, sweep)) for path, each in _ANSWERERS.items()}
    return stock.Tab("aiotb", routes, lambda: True)


def _answer(answerer: Callable[[Sweep, Query], object], sweep: Sweep, query: Query) -> object:
    """A view may name a run that is gone. That is no fault of the page, which shows the reason."""
    try:
        return answerer(sweep, query)
    except UNANSWERABLE as error:
        return {"problem": sentence(error)}


def _chart_library() -> Path:
    """The script that the plotly package ships. Its Python is not needed, and is not imported."""
    package = find_spec("plotly")
    assert package is not None
    return Path(package.origin or "").parent / "package_data" / "plotly.min.js"
