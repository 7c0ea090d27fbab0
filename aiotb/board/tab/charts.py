"""Which charts there are, and the points of one."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from importlib.util import find_spec
from itertools import chain
from pathlib import Path
from typing import Any

from werkzeug import Response

from aiotb.board.snapshot import Snapshot
from aiotb.board.sweep import Sweep, answers
from aiotb.board.tab.asking import download, held_by, ranks_of
from aiotb.board.web import BadQueryError, Query, for_json, texts_in
from aiotb.format.points import Array, Key
from aiotb.queries import charts, export
from aiotb.queries.searching import names_found
from aiotb.reading.direction import direction
from aiotb.reading.opened import OpenRun
from aiotb.render.lines import Chart, Line
from aiotb.render.wording import counted, natural

_MOST_LINES, _MOST_NAMES = 200, 12


def keys(sweep: Sweep, query: Query) -> dict[str, Any]:
    """Every key, and in sections the names that `search` finds."""
    with sweep.reading() as snapshots:
        held = held_by(snapshots.values())
        ranks = {rank for each in snapshots.values() for rank in ranks_of(each.run)}
    names = dict.fromkeys(key.name for key in held.scalars)
    found = set(names_found(names, query.optional("search", str) or ""))
    sections = (
        {"title": title, "names": [name for name in members if name in found]}
        for title, members in _sections(list(names)).items()
    )
    return {
        "keys": held.scalars,
        "tables": held.tables,
        "sections": [section for section in sections if section["names"]],
        "ranks": sorted(ranks),
        "isComplete": held.is_complete,
    }


def _sections(names: Sequence[str]) -> dict[str, list[str]]:
    """Names that share their first level get a section. The others share one with no title."""
    levels = defaultdict(list)
    for name in names:
        levels[name.partition("/")[0] if "/" in name else ""].append(name)
    sections: dict[str, list[str]] = defaultdict(list)
    for level, members in levels.items():
        sections[level if len(members) > 1 else ""] += members
    return sections


def chart(sweep: Sweep, query: Query) -> dict[str, Any]:
    """The curves of `names`, on the first one's axis. A line of several runs has a band."""
    names, zoomed_axis = _names(query), query.optional("axis", str)
    low = query.between("from", -math.inf, math.inf, -math.inf)
    high = query.between("to", -math.inf, math.inf, math.inf)
    view = charts.View(
        x=query.optional("x", str),
        smooth=query.between("smoothing", 0.0, 0.99999, 0.0),
        x_range=(min(low, high), max(low, high)),
        columns=query.between("columns", 1, 4000, 400),
    )
    with sweep.reading(filter(None, [*names, view.x])) as snapshots:
        groups = _groups(sweep, snapshots, query)
        return answer(groups, names, view, bool(query.optional("seeds", bool)), zoomed_axis)


def answer(
    groups: charts.Groups,
    names: Sequence[str],
    view: charts.View,
    with_seeds: bool,
    zoomed_axis: str | None = None,
) -> dict[str, Any]:
    """A `ChartAnswer`: all that `static/card.js` needs to draw these names in one chart."""
    made = {}
    for name in names:
        one = charts.chart(groups, name, view)
        if one.lines and zoomed_axis not in (None, one.x.name):  # the range is another axis's
            view = view._replace(x_range=(-math.inf, math.inf))
            one, zoomed_axis = charts.chart(groups, name, view), None
        if one.lines:
            view = view._replace(x=one.x.name)
        made[name] = one
    arrow = _arrow(groups, names[0]) if len(names) == 1 else ""
    return _as_json(made, view.smooth, with_seeds) | {"arrow": arrow}


def chart_library() -> Path:
    """The script that the plotly package ships. Its Python is not needed, and is not imported."""
    package = find_spec("plotly")
    assert package is not None
    return Path(package.origin or "").parent / "package_data" / "plotly.min.js"


def points(sweep: Sweep, query: Query) -> Response:
    """Every logged point of a chart's runs, as `aiotb export` writes them."""
    names, x = _names(query), query.optional("x", str)
    with sweep.reading(names) as snapshots:
        runs = [pair for own in _groups(sweep, snapshots, query).values() for pair in own.items()]
        parts = [export.points([(name, run)], {name: _keys(run, names)}, x) for name, run in runs]
        rows = chain.from_iterable(part.rows for part in parts)
        return download(export.points([], {})._replace(rows=rows), "csv")


def _as_json(by_name: Mapping[str, Chart], smoothing: float, with_seeds: bool) -> dict[str, Any]:
    every = list(by_name.values())
    drawn = [each for each in every if each.lines] or every
    axis, units = drawn[0].x, {each.y.unit for each in drawn}
    usual = [end for each in drawn for end in each.usual_range or _extent(each)]
    lacking = {run for each in every for run in each.without_axis}
    return {
        "axis": axis.name,
        "axisTitle": str(axis),
        "unit": units.pop() if len(units) == 1 else None,
        "smoothing": smoothing,
        "curves": [
            _curve(name, line, with_seeds)
            for name, each in by_name.items()
            for line in sorted(each.lines, key=_split_order)
        ],
        "usualRange": [min(usual), max(usual)] if usual else None,
        "notes": [f"{counted(len(lacking), 'run')} without {axis.name}"] if lacking else [],
    }


def _split_order(line: Line) -> tuple[Any, ...]:
    """The first split gets the solid line, and training has the most points."""
    return not (line.split or "train").startswith("train"), natural(line.split or "")


def _extent(one: Chart) -> list[float]:
    arrays = (line.values if line.raw is None else line.raw for line in one.lines)
    finite = [value for array in arrays for value in array.tolist() if math.isfinite(value)]
    return [min(finite), max(finite)] if finite else []


def _curve(name: str, line: Line, with_seeds: bool) -> dict[str, Any]:
    return {
        "line": line.label,
        "key": [name, line.split],
        "x": line.x.tolist(),
        "y": _values(line.values),
        "raw": _values(line.raw),
        "deviations": _values(line.deviations),
        "counts": _values(line.counts),
        "seeds": [_curve(name, seed, False) for seed in line.seeds if with_seeds],
        "marks": [
            {"kind": mark.kind, "run": mark.run, "x": mark.x, "value": for_json(mark.value)}
            for mark in line.marks
            if math.isfinite(mark.x)
        ],
        "isThinned": line.is_thinned,
    }


def _values(array: Array | None) -> list[Any] | None:
    if array is None:
        return None
    return [value if math.isfinite(value) else for_json(value) for value in array.tolist()]


def _names(query: Query) -> list[str]:
    names = list(dict.fromkeys(texts_in(query.required("names", list), "names")))
    if not 1 <= len(names) <= _MOST_NAMES:
        raise ValueError(f"a chart holds from 1 to {_MOST_NAMES} keys, not {len(names)}")
    return names


def _groups(sweep: Sweep, snapshots: Mapping[str, Snapshot], query: Query) -> charts.Groups:
    """The runs of each of `lines`. One that is gone, or cannot be read, leaves the others."""
    lines, names = query.required("lines", list), _names(query)
    if len(lines) > _MOST_LINES:
        raise BadQueryError(f"lines may hold {_MOST_LINES} lines, not {len(lines)}")

    def opened(snapshot: Snapshot) -> OpenRun:
        for name in names:
            sweep.read_ahead(snapshot, name)
            snapshot.scalar_keys(name)
        return snapshot.run

    groups = {}
    for line in lines:
        match line:
            case {"name": str(label), "runs": runs} if isinstance(line.get("rank"), int | None):
                left = [snapshots[run] for run in texts_in(runs, "runs") if run in snapshots]
                rank = line.get("rank")
                groups[label] = {
                    each.name: run.of_rank(rank) for each, run in answers(left, opened)
                }
            case _:
                raise BadQueryError(f"a line must have a name and runs, not {line!r:.80}")
    return groups


def _keys(run: OpenRun, names: Sequence[str]) -> list[Key]:
    return [key for key in run.keys("scalar", names) if key.name in names]


def _arrow(groups: charts.Groups, name: str) -> str:
    """Which way is better, where that is known."""
    runs = (run for own in groups.values() for run in own.values())
    found = (run.scalars(*key).definition for run in runs for key in _keys(run, [name]))
    better = direction(name, [next(found, None)])
    return "" if better.is_assumed else better.arrow
