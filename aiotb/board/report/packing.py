"""All that a report's page needs, inside its one file."""

import base64
import gzip
import json
import re
from functools import cache
from html import escape
from importlib import resources
from typing import Any

from aiotb.board.tab.charts import chart_library
from aiotb.format.escapes import encodable, printable

_IMPORT = re.compile(r'"\.[\w./]*/([\w-]+\.js)";')
_POLICY = (
    "default-src 'none'; script-src 'unsafe-inline' 'unsafe-eval' data:;"
    "style-src 'unsafe-inline'; img-src data: blob:"
)
_PAGE = """<!DOCTYPE html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="{policy}">
<title>{title}</title>
<link rel="icon" href="data:,">
<style>{styles}</style>
</head>
<body class="report">
{body}
<script type="application/json" id="drawn">{drawn}</script>
<script type="importmap">{modules}</script>
<script type="module">import "report.js";</script>
</body>
</html>
"""


def page(title: str, body: str, drawn: dict[str, Any]) -> bytes:
    """`drawn` is what `report.js` reads. The policy forbids the page to ask for anything."""
    drawn = drawn | {"library": _library()}
    text = _PAGE.format(
        policy=_POLICY,
        title=escape(printable(title)),
        styles=_source("style.css") + _source("report.css"),
        body=body,
        drawn=json.dumps(drawn, allow_nan=False).replace("<", "\\u003c"),
        modules=json.dumps({"imports": _modules("report.js")}),
    )
    return encodable(text).encode()


def packed_chart(answer: dict[str, Any]) -> str:
    for curve in answer["curves"]:
        for each in (curve, *curve["seeds"]):
            _shorten(each)
    return _packed(json.dumps(answer, separators=(",", ":")).encode())


def _shorten(curve: dict[str, Any]) -> None:
    """Where there is no room for all points, half the digits make room for twice as many."""
    for field in ("y", "raw", "deviations") if curve["isThinned"] else ():
        curve[field] = curve[field] and [
            float(f"{value:.7g}") if isinstance(value, float) and abs(value) < 1e5 else value
            for value in curve[field]
        ]


@cache
def _library() -> str:
    return _packed(chart_library().read_bytes())


def _packed(data: bytes) -> str:
    return base64.b64encode(gzip.compress(data, 6, mtime=0)).decode()


def _modules(name: str) -> dict[str, str]:
    """A module and all that it imports, as data URLs. Those have no folder to be relative to."""
    source = _source(name)
    found: dict[str, str] = {}
    for imported in _IMPORT.findall(source):
        found |= _modules(imported)
    encoded = base64.b64encode(_IMPORT.sub(r'"\1";', source).encode()).decode()
    return found | {name: f"data:text/javascript;base64,{encoded}"}


def _source(name: str) -> str:
    folder = "report" if name.startswith("report.") else "tab/static"
    return (resources.files("aiotb.board") / folder / name).read_text(encoding="utf-8")
