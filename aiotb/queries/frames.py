"""Series and leaderboards as pandas DataFrames. pandas is imported when a frame is asked for."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from aiotb.format.media.extras import require
from aiotb.format.points import Array
from aiotb.queries.leaderboard import Leaderboard
from aiotb.reading.opened import OpenRun
from aiotb.reading.series import Series

if TYPE_CHECKING:
    from pandas import DataFrame

# The numeric columns of a long table. Each is the array of a series, in the singular.
COLUMNS = {"step": "i8", "value": "f8", "wall_time": "f8", "count": "i8", "epoch": "i8"}


def points_frame(runs: Mapping[str, OpenRun], *, wide: bool) -> "DataFrame":
    """A row for each point or, if `wide`, for each step, led by the name of its run."""
    pandas = require("pandas", extra="pandas", by="to_pandas")
    series = {name: [run.scalars(*key) for key in run.keys()] for name, run in runs.items()}
    frame: DataFrame = (_wide if wide else _long)(pandas, series)
    return frame


def leaderboard_frame(board: Leaderboard) -> "DataFrame":
    """The table of `aiotb compare`, indexed by name. What a row lacks is NaN, and None is None."""
    pandas, rows = require("pandas", extra="pandas", by="summary"), board.rows
    columns: dict[str, Any] = {"status": [row.status for row in rows]}
    columns["step"] = pandas.array([row.step for row in rows], "Int64")
    if board.axis != "step":
        columns[board.axis] = np.array([row.place for row in rows], float)
    index = pandas.Index([row.name for row in rows], name="run")
    for name, title in board.hparam_titles().items():
        values = [row.hparams.get(name, np.nan) for row in rows]
        has_none = any(value is None for value in values)
        columns[title] = pandas.Series(values, index, object if has_none else None)
    for name in ("group", "job_type", "labels", "note"):
        if any(values := [getattr(row.profile, name, None) for row in rows]):
            columns[name] = values
    has_baseline = any(row.is_baseline for row in rows)
    for title, _, _ in board.columns:
        columns[title] = np.array([row.metrics[title] for row in rows], float)
        if rows[0].members:
            columns[f"{title} std"] = np.array([row.std[title] for row in rows], float)
            columns[f"{title} count"] = [row.count[title] for row in rows]
        differences = [(row.versus_baseline or {}).get(title) for row in rows]
        for part in ("difference", "low", "high") if has_baseline else ():
            figures = [getattr(each, part, None) for each in differences]
            columns[f"{title} {part}"] = np.array(figures, float)
    if has_baseline:
        columns["verdict"] = [board.verdict(row) or "" for row in rows]
    if any(row.mark for row in rows):
        columns["mark"] = [row.mark or "" for row in rows]
    frame: DataFrame = pandas.DataFrame(columns, index)
    frame.attrs["ranked_by"] = board.ranked and f"{board.ranked.title}: {board.ranked.direction}"
    frame.attrs["notes"] = list(board.notes)
    return frame


def _long(pandas: Any, runs: Mapping[str, Sequence[Series]]) -> Any:
    series = [each for own in runs.values() for each in own]
    owners = np.repeat(np.arange(len(series)), [len(each) for each in series] or 0)
    labels = {
        "run": [name for name, own in runs.items() for _ in own],
        "name": [each.key.name for each in series],
        "split": [each.key.split for each in series],
    }
    columns = {title: pandas.Categorical(texts).take(owners) for title, texts in labels.items()}
    for title, dtype in COLUMNS.items():
        columns[title] = _joined([getattr(each, f"{title}s") for each in series], dtype)
    return pandas.DataFrame(columns, copy=False)


def _wide(pandas: Any, runs: Mapping[str, Sequence[Series]]) -> Any:
    keys = sorted({(s.key.name, s.key.split or "") for own in runs.values() for s in own})
    column_of = {key: column for column, key in enumerate(keys)}
    layouts = [aligned(own) for own in runs.values()]
    steps = [own for own, _ in layouts]
    sizes = [len(own) for own in steps]
    table, first = np.full((sum(sizes), len(keys)), np.nan), 0
    for own, (its_steps, places) in zip(runs.values(), layouts, strict=True):
        for each, rows in zip(own, places, strict=True):
            table[first + rows, column_of[each.key.name, each.key.split or ""]] = each.values
        first += len(its_steps)
    names = pandas.Categorical(list(runs)).repeat(sizes)
    index = pandas.MultiIndex.from_arrays([names, _joined(steps, "i8")], names=["run", "step"])
    if any(split for _, split in keys):
        columns = pandas.MultiIndex.from_tuples(keys, names=["name", "split"])
    else:
        columns = pandas.Index([name for name, _ in keys], name="name")
    return pandas.DataFrame(table, index, columns, copy=False)


def aligned(series: Sequence[Series]) -> tuple[Array, list[Array]]:
    """The step of each row of a wide table, and for each series the row of each of its points.

    Steps ascend, and each comes as many times as in the key that repeats it most.
    """
    counted = [np.unique(each.steps, return_counts=True) for each in series]
    steps, which = np.unique(_joined([own for own, _ in counted], "i8"), return_inverse=True)
    most = np.zeros(len(steps), np.int64)
    np.maximum.at(most, which, _joined([counts for _, counts in counted], "i8"))
    rows = steps.repeat(most)
    return rows, [rows.searchsorted(each.steps) + _earlier_repeats(each.steps) for each in series]


def _earlier_repeats(steps: Array) -> Array:
    """For each point, how many points before it have the same step."""
    order = steps.argsort(kind="stable")
    repeats, ascending = np.empty(len(steps), np.int64), steps[order]
    repeats[order] = np.arange(len(steps)) - ascending.searchsorted(ascending)
    return repeats


def _joined(arrays: Sequence[Array], dtype: str) -> Array:
    return np.concatenate([np.empty(0, dtype), *arrays])
