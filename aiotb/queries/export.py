"""Runs' points and tables as sheets. Only one run's curves, or one table, are held at a time."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import groupby
from typing import Any, TypeAlias

import numpy as np

from aiotb.format.media.tables import Cell, decode_table
from aiotb.format.points import Key
from aiotb.queries.frames import COLUMNS, aligned
from aiotb.queries.keys import has_axis, meant_in
from aiotb.reading.opened import OpenRun
from aiotb.reading.series import OWN_AXES, Series, is_further_reduction
from aiotb.render.sheets import Rows, Sheet
from aiotb.render.wording import label, natural

Keys: TypeAlias = Mapping[str, Sequence[Key]]  # by run
Runs: TypeAlias = Iterable[tuple[str, OpenRun]]

_all_empty: Callable[[int], Any] = np.ma.masked_all  # some versions of NumPy leave it untyped
_CELLS_AT_ONCE = 1 << 19
_OF_A_KEY = {"run": "string", "name": "string", "split": "string"}
_OF_A_POINT = {**_OF_A_KEY, "rank": "i8", **COLUMNS, "x_name": "string", "x": "f8"}
_OF_A_ROW = {**_OF_A_KEY, "step": "i8"}


def points(runs: Runs, keys: Keys, x: str | None = None) -> Sheet:
    """A row for each point, with its place on the axis. A curve that was merged has no rank."""

    def rows() -> Iterator[Rows]:
        for name, run in runs:
            for series in _curves(run, keys[name], x):
                rank = series.ranks[0] if len(series.ranks) == 1 else None
                labels = dict(zip(_OF_A_POINT, (name, *series.key, rank), strict=False))
                arrays = {title: getattr(series, f"{title}s") for title in COLUMNS}
                is_along = x in (None, series.x_name)
                axis = {"x_name": x or series.x_name, "x": series.x if is_along else None}
                yield from _pieces(len(series), labels | arrays | axis)

    return Sheet(lambda: _OF_A_POINT, rows())


def _curves(run: OpenRun, keys: Sequence[Key], x: str | None) -> Iterator[Series]:
    """A raw run gives what is stored: each rank by itself, and no further reductions."""
    x = x if has_axis(run, x) else "step"
    for key in keys:
        series = run.scalars(*key, x=x)
        if run.raw and is_further_reduction(series):
            continue
        if run.raw and len(series.ranks) > 1:
            yield from (run.of_rank(rank).scalars(*key, x=x) for rank in series.ranks)
        else:
            yield series


def _pieces(size: int, columns: Mapping[str, Any]) -> Iterator[Rows]:
    most = 1 + _CELLS_AT_ONCE // len(columns)
    for start in range(0, size, most):
        piece = {
            title: column[start : start + most] if isinstance(column, np.ndarray) else column
            for title, column in columns.items()
        }
        yield Rows(min(most, size - start), piece)


def missing_axis(runs: Mapping[str, OpenRun], keys: Keys) -> str | None:
    """The one axis that the first run's keys were defined with, unless it is among those keys."""
    name, own = next(((name, own) for name, own in keys.items() if own), ("", ()))
    axes = {runs[name].scalars(*key).x_name for key in own} - {"step", *(key.name for key in own)}
    return axes.pop() if len(axes) == 1 else None


def wide(runs: Runs, keys: Keys, x: str | None = None) -> Sheet:
    """A row for each step of each run, and a column for each key. An axis `x` is a column too."""
    axis = [] if x in (None, "step") else [str(x)]
    own_titles = ["run", "step", *axis]
    found = {key for own in keys.values() for key in own if label(key) != x or x in OWN_AXES}
    every = sorted(found, key=lambda key: natural(label(key)))
    titles = {key: f"key/{label(key)}" if label(key) in own_titles else label(key) for key in every}

    def rows() -> Iterator[Rows]:
        for name, run in runs:
            curves = list(_curves(run, keys[name], x))
            steps, places = aligned(curves)
            placed = list(zip(curves, places, strict=True))
            filled = [(titles[s.key], at, s.values) for s, at in placed if s.key in titles]
            if axis and has_axis(run, x):
                filled += [(axis[0], at, series.x) for series, at in placed]
            most = 1 + _CELLS_AT_ONCE // (1 + len(curves))
            for start in range(0, len(steps), most):
                own = steps[start : start + most]
                columns = {title: _all_empty(len(own)) for title, _, _ in filled}
                for title, at, values in filled:
                    part = slice(*at.searchsorted([start, start + most]))
                    columns[title][at[part] - start] = values[part]
                yield Rows(len(own), {"run": name, "step": own, **columns})

    types = {"run": "string", "step": "i8", **dict.fromkeys([*axis, *titles.values()], "f8")}
    return Sheet(lambda: types, rows())


def tables(runs: Mapping[str, OpenRun], patterns: Sequence[str] | None) -> Sheet:
    """A row for each row of each table, led by its run, key and step.

    A file that names its columns first has the tables read twice.
    """

    def rows() -> Iterator[Rows]:
        for name, run in runs.items():
            for key in meant_in(run, patterns, "table"):
                found = run.find_placed(key, "table")
                for step, _, value in found.values(raw=run.raw) if found else ():
                    labels = dict(zip(_OF_A_ROW, (name, *key, step), strict=True))
                    for titles, alike in groupby(decode_table(value), key=tuple):
                        own = list(alike)
                        cells = {_apart(title): [row[title] for row in own] for title in titles}
                        yield Rows(len(own), labels | cells)

    def types() -> dict[str, str]:
        found: dict[str, set[str]] = defaultdict(set)
        for _, columns in rows():
            for title, cells in columns.items():
                if title not in _OF_A_ROW:
                    found[title].update(_type_of(cell) for cell in cells if cell is not None)
        return _OF_A_ROW | {title: _common_type(own) for title, own in found.items()}

    return Sheet(types, rows())


def _apart(title: str) -> str:
    """A table may have a column of its own that is named like one of the labels."""
    return f"cell/{title}" if title in _OF_A_ROW else title


def _type_of(cell: Cell) -> str:
    """An integer is "small" if a float can hold it too."""
    if type(cell) is int:
        return "small" if abs(cell) <= 2**53 else "i8" if abs(cell) < 2**63 else "string"
    return "bool" if type(cell) is bool else "f8" if type(cell) is float else "string"


def _common_type(types: set[str]) -> str:
    """A column of Parquet has one type, so one of mixed cells becomes texts."""
    for fitting, name in ({"small", "i8"}, "i8"), ({"small", "f8"}, "f8"), ({"bool"}, "bool"):
        if types <= fitting:
            return name
    return "string"
