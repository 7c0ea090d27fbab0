"""HTML for notebooks and reports. Users' text is escaped, and stays text."""

from collections.abc import Iterable, Sequence
from html import escape

import numpy as np

from aiotb.format.escapes import printable, printable_lines
from aiotb.format.points import Array
from aiotb.render.thinning import extremes, fractions, left_out
from aiotb.render.wording import shortened

_LONGEST_CELL = 200  # characters


class Markup(str):
    """HTML of our own making, which is not escaped again."""


def tag(name: str, *children: str, **attributes: str | None) -> Markup:
    """An element. `class_` and `data_line` stand for "class" and "data-line"."""
    settings = "".join(
        f' {key.rstrip("_").replace("_", "-")}="{escape(printable(value))}"'
        for key, value in attributes.items()
        if value is not None
    )
    inner = (c if isinstance(c, Markup) else escape(printable_lines(c)) for c in children)
    return Markup(f"<{name}{settings}>{''.join(inner)}</{name}>")


def table(caption: str, headings: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    head, body = tag("thead", _row("th", headings)), tag("tbody", *(_row("td", r) for r in rows))
    grid = tag("table", head, body, style="white-space: nowrap")
    # The classes keep Jupyter from typesetting a name between two dollar signs as a formula.
    classes = "tex2jax_ignore mathjax_ignore"
    return str(tag("div", tag("p", _cut(caption, 1000)), grid, class_=classes))


def curve(x: Array, values: Array, width: int, height: int) -> Markup:
    """An SVG of that many pixels. A red tick on its top edge marks a value that is not finite."""
    shapes = []
    if len(x):
        across = 2 + (width - 4) * fractions(x, x.min(), x.max())
        kept = extremes(x, values, width // 2)
        if len(kept):
            kept = np.append(kept, kept[-1])  # so that a single point is drawn too
            shown = values[kept]
            down = 2 + (height - 4) * (1 - fractions(shown, shown.min(), shown.max()))
            points = " ".join(map("{:.1f},{:.1f}".format, across[kept], down))
            shapes.append(f'<polyline points="{points}" stroke="#1f77b4"/>')
        ticks = "".join(f"M{place:.1f} 0v5" for place in across[left_out(x, values, width // 8)])
        if ticks:
            shapes.append(f'<path d="{ticks}" stroke="#d62728"/>')
    look = 'fill="none" stroke-width="1.5" stroke-linecap="round" stroke-linejoin="round"'
    return Markup(f'<svg width="{width}" height="{height}" {look}>{"".join(shapes)}</svg>')


def _row(kind: str, cells: Sequence[str]) -> Markup:
    return tag("tr", *(tag(kind, _cut(cell, _LONGEST_CELL)) for cell in cells))


def _cut(text: str, longest: int) -> str:
    return text if isinstance(text, Markup) else shortened(printable(text), longest)
