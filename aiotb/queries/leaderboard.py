"""A row for each run, or for each group of runs, best first.

`aiotb compare`, `Runs.summary` and the board all show this one table. It reads only the files of
the keys that are asked for, and those that hold each run's hparams and status.
"""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np

from aiotb.format.points import Definition, Key, is_monitored, reduced_names
from aiotb.queries import grouping
from aiotb.queries.patterns import RUNS_FOR_ADVICE, insist_on_keys, interest
from aiotb.reading.direction import Direction, direction
from aiotb.reading.listing import matches
from aiotb.reading.opened import OpenRun
from aiotb.reading.series import Series
from aiotb.render.wording import label, natural, settings, tally

Mark: TypeAlias = Literal["diverged", "empty"] | None

_MARKS = None, "diverged", "empty"  # in the order of the table


class Column(NamedTuple):
    title: str
    """The key's name, followed by its split if the table has several splits of that name."""
    key: Key
    direction: Direction


@dataclass(frozen=True)
class Row:
    """One run, or one group of runs. `metrics`, `std` and `count` are by column title."""

    name: str
    status: str
    step: int | None
    """The last step of any of the table's keys."""
    hparams: dict[str, Any]
    """Those that differ among the runs or, for a group, those that it was grouped by."""
    metrics: dict[str, float | None]
    """None where the run has no point. For a group, the mean of its runs' finite values."""
    mark: Mark = None
    """Set if the ranked value or a loss is not finite, or if the ranked value is missing."""
    members: tuple["Row", ...] = ()
    std: dict[str, float | None] = field(default_factory=dict)
    count: dict[str, int] = field(default_factory=dict)


class Leaderboard(NamedTuple):
    columns: list[Column]
    rows: list[Row]
    sorted_by: Column | None
    """None if there is no column, or if the first name has several splits and none was chosen."""

    def hparam_titles(self) -> dict[str, str]:
        """The title of each hparam: its name, or "hparams/<name>" if another column has that."""
        taken = {"name", "run", "status", "step", "mark", *(each.title for each in self.columns)}
        names = dict.fromkeys(name for row in self.rows for name in row.hparams)
        return {name: f"hparams/{name}" if name in taken else name for name in names}


class SeveralSplitsError(ValueError):
    """A bare name was given where one key is needed. The caller adds how to choose a split."""


class Reading(NamedTuple):
    """All that the table keeps of one curve."""

    value: float | None
    step: int | None
    definition: Definition | None


class _Entrant(NamedTuple):
    """All that the table keeps of one run. The `Run` itself would hold on to its points."""

    name: str
    status: str
    hparams: dict[str, Any]
    readings: dict[Key, Reading]


def leaderboard(
    runs: Iterable[tuple[str, OpenRun]],
    keys: Sequence[str] | None = None,
    *,
    last: int = 1,
    sort: str | None = None,
    split: str | None = None,
    group_by: Sequence[str] = (),
    higher_is_better: bool | None = None,
) -> Leaderboard:
    """The mean of each key's `last` points in each of the named runs, which are iterated once.

    `keys` holds names, groups or globs. The rows are sorted by `sort`, or else by the first column,
    and `higher_is_better` overrules that column's direction.
    """
    if not isinstance(last, int | np.integer) or last < 1:
        raise ValueError(f"last must be a whole number of points, at least 1, not {last!r}")
    asked_for = [*(keys or ()), sort] if sort else list(keys or ())
    patterns = asked_for if keys else []  # without `keys`, every key is read
    entrants: list[_Entrant] = []
    samples: list[OpenRun] = []
    for name, run in runs:
        entrants.append(_entrant(name, run, patterns, last))
        if len(samples) < RUNS_FOR_ADVICE:
            samples.append(run)
    if not entrants:
        return Leaderboard([], [], None)

    found = {key for entrant in entrants for key in entrant.readings}
    insist_on_keys(asked_for, found, samples)
    names = _names(entrants, keys, sort)
    columns = _columns(names, found, split, [entrant.readings for entrant in entrants])
    sorted_by = _sort_column(columns, sort)
    if sorted_by and higher_is_better is not None:
        position = columns.index(sorted_by)
        asked = direction(sorted_by.key.name, (), higher_is_better)
        sorted_by = sorted_by._replace(direction=asked)
        columns[position] = sorted_by

    hparams = {entrant.name: entrant.hparams for entrant in entrants}
    differing = grouping.differing(hparams)
    rows = [_row(entrant, differing[entrant.name], columns) for entrant in entrants]
    table = _ranked(rows, sorted_by)
    if group_by:
        table = _ranked(_group_rows(table, hparams, group_by), sorted_by)
    return Leaderboard(columns, table, sorted_by)


def _entrant(name: str, run: OpenRun, patterns: Sequence[str], last: int) -> _Entrant:
    for file in run.listing.matching(patterns):
        file.preload()
    keys = run.keys("scalar", patterns)
    readings = {key: reading(run.scalars(*key, x="step"), last) for key in keys}
    return _Entrant(name, run.status, run.hparams, readings)


def reading(series: Series, last: int) -> Reading:
    """The mean of the curve's `last` points, and its last step."""
    if not len(series):
        return Reading(None, None, series.definition)
    values, definition = series.values, series.definition
    if definition and reduced_names(definition).get(series.key.name) == "std":
        values = values[series.counts > 1]  # the NaN of a single value is no sign of divergence
    value = _mean(values[-last:]) if len(values) else None
    return Reading(value, int(series.steps[-1]), definition)


def _mean(values: Any) -> float:
    """The mean of equal values is that value to the bit."""
    if np.min(values) == np.max(values):
        return float(values[0])
    with np.errstate(all="ignore"):
        return float(np.mean(values))


def _names(
    entrants: Sequence[_Entrant], patterns: Sequence[str] | None, sort: str | None
) -> list[str]:
    """The columns' names, in order."""
    known = {key.name for entrant in entrants for key in entrant.readings}
    if patterns:
        names = [name for pattern in patterns for name in _meant_by(pattern, known)]
    else:
        names = _default_names(entrants)
    if sort:
        names += _meant_by(sort, known)
    return list(dict.fromkeys(names))


def _default_names(entrants: Sequence[_Entrant]) -> list[str]:
    """All names but the monitor's. The first ranks the runs, so those with no points come last."""
    names, with_points = set(), set()
    for entrant in entrants:
        for key, (_, last_step, _) in entrant.readings.items():
            if not is_monitored(key):
                names.add(key.name)
            if last_step is not None:
                with_points.add(key.name)
    return sorted(names, key=lambda name: (name not in with_points, interest(name)))


def _meant_by(pattern: str, names: set[str]) -> list[str]:
    """The names that match. A pattern that is a whole name means that name alone."""
    if pattern in names:
        return [pattern]
    return sorted((name for name in names if matches(name, pattern)), key=natural)


def _columns(
    names: Sequence[str],
    found: set[Key],
    split: str | None,
    readings: Iterable[Mapping[Key, Reading]],
) -> list[Column]:
    """A column for each split of each name. `split` chooses among those of a name that has it."""
    splits: dict[str, list[Key]] = {name: [] for name in names}
    for key in sorted(found, key=lambda key: natural(key.split or "")):
        splits.get(key.name, []).append(key)
    if split is not None and not any(Key(name, split) in found for name in names):
        raise ValueError(f"none of these keys has the split {split!r}")
    columns = []
    for name, keys in splits.items():
        if split is not None and Key(name, split) in found:
            keys = [Key(name, split)]
        for key in keys:
            definitions = (own[key].definition for own in readings if key in own)
            title = label(key) if len(keys) > 1 else name
            columns.append(Column(title, key, direction(name, definitions)))
    return columns


def _sort_column(columns: Sequence[Column], sort: str | None) -> Column | None:
    if not columns:
        return None
    names = _meant_by(sort, {each.key.name for each in columns}) if sort else [columns[0].key.name]
    if len(names) > 1:
        raise ValueError(f"{sort!r} matches {len(names)} keys: sort by one, such as {names[0]!r}")
    candidates = [column for column in columns if column.key.name == names[0]]
    if len(candidates) == 1 or candidates[0].key.split is None:
        return candidates[0]
    if sort:
        raise several_splits([column.key for column in candidates])
    return None


def several_splits(keys: Sequence[Key]) -> SeveralSplitsError:
    splits = ", ".join(repr(key.split) for key in keys)
    return SeveralSplitsError(f"{keys[0].name!r} has the splits {splits}")


def _row(entrant: _Entrant, hparams: dict[str, Any], columns: Sequence[Column]) -> Row:
    name, status, _, readings = entrant
    own = {each.title: readings.get(each.key, Reading(None, None, None)) for each in columns}
    step = max((each.step for each in own.values() if each.step is not None), default=None)
    metrics = {title: each.value for title, each in own.items()}
    return Row(name, status, step, hparams, metrics)


def _group_rows(
    rows: Iterable[Row], hparams: Mapping[str, grouping.Hparams], group_by: Sequence[str]
) -> list[Row]:
    by_name = {row.name: row for row in rows}
    grouped = []
    for values, names in grouping.groups(hparams, group_by).items():
        shared = dict(zip(group_by, values, strict=True))
        grouped.append(group_row(shared, [by_name[name] for name in names]))
    return grouped


def group_row(hparams: dict[str, Any], members: Sequence[Row]) -> Row:
    """The row of a group that shares these hparams. Its means leave out NaN and infinities."""
    metrics: dict[str, float | None] = {}
    std: dict[str, float | None] = {}
    count = {}
    for title in members[0].metrics:
        cells = (row.metrics[title] for row in members)
        values = [value for value in cells if value is not None]
        finite = list(filter(math.isfinite, values))
        metrics[title] = _mean(finite or values) if values else None
        with np.errstate(all="ignore"):
            std[title] = float(np.std(finite, ddof=1)) if len(finite) > 1 else None
        count[title] = len(finite)
    statuses = [row.status for row in members]
    return Row(
        name=settings(hparams),
        status=statuses[0] if len(set(statuses)) == 1 else tally(statuses),
        step=max((row.step for row in members if row.step is not None), default=None),
        hparams=hparams,
        metrics=metrics,
        members=tuple(members),
        std=std,
        count=count,
    )


def _ranked(rows: Iterable[Row], column: Column | None) -> list[Row]:
    """The rows best first, then the diverged ones, then the empty ones. Ties keep their order."""

    def rank(row: Row) -> tuple[int, float]:
        value = row.metrics[column.title] if column else None
        if column is None or value is None or not math.isfinite(value):
            return _MARKS.index(row.mark), math.inf
        return _MARKS.index(row.mark), -value if column.direction.higher_is_better else value

    return sorted((replace(row, mark=_mark(row, column)) for row in rows), key=rank)


def _mark(row: Row, column: Column | None) -> Mark:
    """A run whose loss is NaN has diverged, however good its last score was."""
    judged = [column.title] if column else list(row.metrics)
    if all(row.metrics[title] is None for title in judged):
        return "empty"
    judged += [title for title in row.metrics if "loss" in title.rpartition("/")[2].lower()]
    is_finite = all(math.isfinite(row.metrics[title] or 0.0) for title in judged)
    return None if is_finite else "diverged"
