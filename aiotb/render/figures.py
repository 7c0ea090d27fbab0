"""Charts as a matplotlib figure that can go into a paper as it is.

There is one legend, outside the charts, so it covers no data. Colours tell runs apart and dashes
their splits. Users' names are drawn as they are, never as math text. pyplot is not involved, so no
window opens and no global state changes. Import this module only when a figure is wanted.
"""

import io
import math
import textwrap
from collections.abc import Iterable, Sequence
from itertools import cycle
from typing import Any, TypeAlias

import numpy as np

from aiotb.format.escapes import printable
from aiotb.format.media.extras import require
from aiotb.format.points import Array, Key
from aiotb.render.lines import COLUMNS, Chart, Line, Quantity
from aiotb.render.thinning import left_out
from aiotb.render.wording import apart, counted, label, shortened

require("matplotlib", extra="matplotlib", by="plot")

import matplotlib  # noqa: E402
from matplotlib.axes import Axes  # noqa: E402
from matplotlib.figure import Figure  # noqa: E402
from matplotlib.lines import Line2D  # noqa: E402
from matplotlib.ticker import EngFormatter, LogFormatter  # noqa: E402

Range: TypeAlias = tuple[float, float]  # an infinity leaves that end to the data

_WHOLE = -math.inf, math.inf
_CHART_WIDTH, _CHART_HEIGHT = 3.8, 2.7  # inches: about one column of a paper
_LEGEND_ROW, _LEGEND_LETTER, _LEGEND_HANDLE = 0.18, 0.068, 0.5  # inches
_LONGEST_TEXT = 56
_LARGEST = 1e200  # matplotlib's margins and ticks overflow well before a float64 does
_TIME_UNITS = ("d", 86_400), ("h", 3600), ("min", 60)

_COLOURS = [f"C{n}" for n in range(10)]
_COLOURS += [
    "navy",
    "gold",
    "lime",
    "magenta",
    "black",
    "teal",
    "salmon",
    "indigo",
    "tan",
    "maroon",
]
_OTHERS = "0.8"  # the grey of the runs for which no colour is left
_DASHES: tuple[Any, ...] = "-", "--", ":", "-."
_VERBATIM: dict[str, Any] = {"parse_math": False, "usetex": False}
_STYLE: dict[Any, Any] = {
    "font.size": 9,
    "axes.titlesize": 9.5,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "grid.alpha": 0.25,
}


class _PaperFigure(Figure):
    def savefig(self, *arguments: Any, **options: Any) -> None:
        """Fonts are embedded as TrueType, since publishers refuse matplotlib's default, Type 3."""
        with matplotlib.rc_context({"pdf.fonttype": 42, "ps.fonttype": 42}):
            super().savefig(*arguments, **options)

    def _repr_png_(self) -> bytes:
        """A notebook shows a figure by itself only after pyplot has been used."""
        picture = io.BytesIO()
        self.savefig(picture, format="png", dpi=120)
        return picture.getvalue()


class _Styles:
    """The colour and the dash of each line. With only one label, colours tell the splits."""

    def __init__(self, lines: Sequence[Line]) -> None:
        self._labels = list(dict.fromkeys(line.label for line in lines))
        self._splits = sorted({line.split or "" for line in lines})
        self._by_label = len(self._labels) > 1
        coloured = self._labels if self._by_label else self._splits
        self._colours = dict(zip(coloured, _COLOURS, strict=False))
        self._seeds = _numbers_of_seeds(lines)
        self._uncoloured = len(coloured) - len(self._colours)
        named = list(filter(None, self._splits)) if self._by_label else []
        self._dashes = dict(zip(named, cycle(_DASHES)))

    def of(self, line: Line) -> dict[str, Any]:
        coloured_by = line.label if self._by_label else line.split or ""
        colour = self._colours.get(coloured_by, _OTHERS)
        dash = self._dashes.get(line.split or "", "-")
        return {"color": colour, "linestyle": dash, "zorder": 1.9 if colour == _OTHERS else 2}

    def legend(self) -> list[tuple[str, Line2D]]:
        names = apart([printable(name) for name in self._colours], _LONGEST_TEXT)
        entries = [
            (self._with_seeds(text, name) if self._by_label else text, Line2D([], [], color=colour))
            for text, (name, colour) in zip(names, self._colours.items(), strict=True)
        ]
        if self._uncoloured:
            entries.append((f"{self._uncoloured} others", Line2D([], [], color=_OTHERS)))
        for split, dash in self._dashes.items():
            entries.append((_text(split), Line2D([], [], color="0.3", linestyle=dash)))
        if not self._by_label:
            (shared,) = self._labels
            entries.append((self._with_seeds(_text(shared), shared), Line2D([], [], ls="")))
        return [(text, handle) for text, handle in entries if text]

    def _with_seeds(self, text: str, label: str) -> str:
        return " · ".join(filter(None, [text, self._seeds.get(label)]))


def _numbers_of_seeds(lines: Sequence[Line]) -> dict[str, str]:
    """For each label in a figure of bands, how many seeds it holds, such as "2 to 3 seeds"."""
    if all(line.counts is None for line in lines):
        return {}
    counts: dict[str, set[int]] = {}
    for line in lines:
        held = [1] if line.counts is None else line.counts.tolist()
        counts.setdefault(line.label, set()).update(held)
    return {
        name: f"{min(own)} to " * (len(own) > 1) + counted(max(own), "seed")
        for name, every in counts.items()
        if (own := every - {0})
    }


def figure(
    charts: Sequence[Chart], *, log: bool = False, x_range: Range = _WHOLE, y_range: Range = _WHOLE
) -> Figure:
    """The charts in a grid, above their legend."""
    if log and any(-math.inf < end <= 0 for end in y_range):
        raise ValueError("the range of a logarithmic axis must lie above 0")
    columns = len(charts) if len(charts) <= 3 else math.ceil(math.sqrt(len(charts)))
    rows = math.ceil(len(charts) / columns)
    if all(len({line.split for line in chart.lines}) == 1 for chart in charts):
        charts = [*map(_with_split_in_name, charts)]
    styles = _Styles([line for chart in charts for line in chart.lines])
    with matplotlib.rc_context(_STYLE):
        size = _CHART_WIDTH * columns, _CHART_HEIGHT * rows
        drawn = _PaperFigure(size, dpi=200, layout="constrained")
        for position, chart in enumerate(charts, 1):
            chart, scale = _in_handy_units(chart)
            axes = drawn.add_subplot(rows, columns, position)
            if log:
                _make_logarithmic(axes)
            for line in chart.lines:
                _draw(axes, line, styles.of(line), log)
            axes.set_xlim(*(end / scale if math.isfinite(end) else None for end in x_range))
            axes.set_ylim(*(end if math.isfinite(end) else None for end in y_range))
            _label(axes, chart, is_alone=len(charts) == 1)
        _add_legend(drawn, styles.legend())
    return drawn


def _with_split_in_name(chart: Chart) -> Chart:
    """A chart of one split says so itself, and needs no entry in the legend."""
    name = label(Key(chart.y.name, chart.lines[0].split))
    lines = [line._replace(split=None) for line in chart.lines]
    return Chart(chart.x, chart.y._replace(name=name), lines)


def _in_handy_units(chart: Chart) -> tuple[Chart, int]:
    """An axis of seconds in the largest unit of which it spans three, and that unit's length."""
    if chart.x.unit == "s":
        longest = _farthest(line.x for line in chart.lines)
        for unit, seconds in _TIME_UNITS:
            if longest >= 3 * seconds:
                lines = [
                    line._replace(
                        x=line.x / seconds,
                        marks=[mark._replace(x=mark.x / seconds) for mark in line.marks],
                    )
                    for line in chart.lines
                ]
                return Chart(Quantity(chart.x.name, unit), chart.y, lines), seconds
    return chart, 1


def _farthest(axes: Iterable[Array]) -> float:
    return max(float(np.abs(x[np.isfinite(x)], dtype=float).max(initial=0)) for x in axes)


def _draw(axes: Axes, line: Line, style: dict[str, Any], log: bool) -> None:
    """What the axis has no place for is marked on its edge, or the curve would look healthy."""
    x, colour = line.x, style["color"]

    def trace(values: Array, **look: Any) -> None:
        kept = np.isfinite(values)
        marker = "o" if kept.sum() == 1 else None
        axes.plot(x[kept], values[kept], marker=marker, markersize=4, **look)

    logged = line.values if line.raw is None else line.raw
    hidden = left_out(x, np.where(np.isfinite(logged), _placed(logged, log), 1), COLUMNS)
    marks = [(mark.x, mark.value) for mark in line.marks if mark.kind == "gap"]
    if marks := [*marks, *zip(x[hidden], logged[hidden], strict=True)]:
        places, values = np.array(sorted(marks)).T
        edges = axes.get_xaxis_transform()
        axes.plot(places, ~(values < 1), "x", color=colour, ms=4, transform=edges, clip_on=False)
    middle = _placed(line.values, log)
    if line.deviations is not None:
        deviations = _placed(line.deviations, log=False)
        low, high = middle - deviations, middle + deviations
        axes.fill_between(x, low, high, color=colour, alpha=0.2, lw=0)
    elif line.raw is not None:
        trace(_placed(line.raw, log), color=colour, alpha=0.2, linewidth=0.6, zorder=1.8)
    trace(middle, linewidth=1.2, label=line.label or line.split, **style)


def _placed(values: Array, log: bool) -> Array:
    """The values, with NaN for those that an axis cannot hold."""
    lowest = 1 / _LARGEST if log else -_LARGEST
    return np.where((values >= lowest) & (values <= _LARGEST), values, np.nan)


def _make_logarithmic(axes: Axes) -> None:
    axes.set_yscale("log")
    axes.yaxis.set_major_formatter("{x:g}")
    axes.yaxis.set_minor_formatter(LogFormatter(labelOnlyBase=False))


def _label(axes: Axes, chart: Chart, is_alone: bool) -> None:
    """A chart that stands alone has no title, since a paper gives it a caption."""
    axes.set_xlabel(_text(str(chart.x)), **_VERBATIM)
    if is_alone:
        axes.set_ylabel(textwrap.fill(_text(str(chart.y)), 34), **_VERBATIM)
    else:
        axes.set_title(_text(chart.y.name, 48), **_VERBATIM)
        axes.set_ylabel(_text(chart.y.unit or ""), **_VERBATIM)
    axes.locator_params("x", nbins=6, integer=chart.x.name == "step", min_n_ticks=1)
    if 10_000 <= _farthest(line.x for line in chart.lines) < 1e15:
        axes.xaxis.set_major_formatter(EngFormatter(sep=""))


def _add_legend(drawn: Figure, entries: Sequence[tuple[str, Line2D]]) -> None:
    """The figure grows by the legend's size, so that the charts keep theirs."""
    if not entries:
        return
    labels, handles = zip(*entries, strict=True)
    width, height = drawn.get_size_inches()
    entry_width = _LEGEND_HANDLE + _LEGEND_LETTER * max(map(len, labels))
    rows = math.ceil(len(labels) / max(1, width // entry_width))
    drawn.set_size_inches(max(width, entry_width), height + _LEGEND_ROW * (rows + 0.5))
    legend = drawn.legend(
        handles,
        [" "] * len(labels),
        loc="outside lower center",
        ncols=math.ceil(len(labels) / rows),
        frameon=False,
        fontsize=8,
        columnspacing=1.2,
    )
    # Given at once, a label that starts with "_" would be hidden by some versions.
    for placeholder, text in zip(legend.get_texts(), labels, strict=True):
        placeholder.set(text=text, **_VERBATIM)


def _text(name: str, longest: int = _LONGEST_TEXT) -> str:
    return shortened(printable(name), longest)
