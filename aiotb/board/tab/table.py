"""The table of runs. Its numbers are the leaderboard's; the page sorts and filters the rows."""

import time
from functools import partial
from typing import Any, NamedTuple

from aiotb.board.snapshot import Snapshot
from aiotb.board.sweep import Sweep, answers, survey
from aiotb.board.tab.asking import key_from, those_left
from aiotb.board.web import BadQueryError, Query, for_json
from aiotb.format.points import Key, Kind
from aiotb.queries import grouping
from aiotb.queries.keys import interest
from aiotb.queries.readings import Reading, Request, entry_of
from aiotb.queries.rows import Row, group_row
from aiotb.reading.direction import direction

_SURVEY_SECONDS = 0.5
_MOST_METRICS, _DEFAULT_METRICS = 50, 3
_MANY_RUNS = 100  # each metric costs a file of each run, so beyond this the table starts with one
_MOST_LAST = 10**9
_LISTED_KINDS: tuple[Kind, ...] = ("scalar", "table")


class _Cell(NamedTuple):
    reading: Reading
    wall_time: float | None  # of the last point


def runs(sweep: Sweep, query: Query) -> dict[str, Any]:
    """Every run's row, and the keys that the page can offer."""
    metrics, last = _metrics(query), query.between("last", 1, _MOST_LAST, 1)
    with sweep.reading(key.name for key in metrics or ()) as snapshots:
        held, is_complete = survey(snapshots.values(), _keys_held, _SURVEY_SECONDS)
        scalars = sorted((key for key, kind in held if kind == "scalar"), key=interest)
        tables = sorted((key for key, kind in held if kind == "table"), key=interest)
        if metrics is None:
            metrics = scalars[: 1 if len(snapshots) > _MANY_RUNS else _DEFAULT_METRICS]
        rows = dict(answers(snapshots.values(), partial(_row, metrics, last)))
        cells = {each: [_cell(each, key, last) for key in metrics] for each in rows}
        hparams = grouping.differing({row.name: row.hparams for row in rows.values()})
        return {
            "location": sweep.location,
            "version": sweep.version,
            "keys": scalars,
            "tables": tables,
            "hasAllKeys": is_complete,
            "metrics": [
                _column(key, [own[position].reading for own in cells.values()])
                for position, key in enumerate(metrics)
            ],
            "rows": [
                {
                    "name": row.name,
                    "status": row.status,
                    "step": row.step,
                    "age": _age(cells[snapshot]),
                    "hparams": for_json(hparams[row.name]),
                    "metrics": for_json(list(row.metrics.values())),
                }
                for snapshot, row in rows.items()
            ],
            "unreadable": [name for name, each in snapshots.items() if each not in rows],
        }


def groups(sweep: Sweep, query: Query) -> list[dict[str, Any]]:
    """The named runs in groups of equal hparams, with each metric's mean and deviation."""
    metrics, last = _metrics(query) or [], query.between("last", 1, _MOST_LAST, 1)
    names, by = query.texts("runs"), query.texts("by")
    if not by:
        raise BadQueryError("by must name at least one hparam")
    with sweep.reading(key.name for key in metrics) as snapshots:
        found = answers(those_left(snapshots, names), partial(_row, metrics, last))
        rows = {row.name: row for _, row in found}
    # After a filter, none of the runs may have one of the hparams. They then share None.
    profiles = [
        grouping.Profile(name, row.status, dict.fromkeys(by) | row.hparams)
        for name, row in rows.items()
    ]
    grouped = [
        group_row(group, [rows[name] for name in group.runs], best=False)
        for group in grouping.grouped(profiles, group_by=by).groups
    ]
    return [
        {
            "name": group.name,
            "runs": [member.name for member in group.members],
            "metrics": for_json(list(group.metrics.values())),
            "deviations": for_json(list(group.std.values())),
        }
        for group in grouped
    ]


def _metrics(query: Query) -> list[Key] | None:
    pairs = query.optional("metrics", list)
    if pairs is None:
        return None
    if len(pairs) > _MOST_METRICS:
        raise BadQueryError(f"metrics may hold {_MOST_METRICS} keys, not {len(pairs)}")
    return list(dict.fromkeys(key_from(pair, "metrics") for pair in pairs))


def _keys_held(snapshot: Snapshot) -> set[tuple[Key, Kind]]:
    return {(key, kind) for kind in _LISTED_KINDS for key in snapshot.keys(kind)}


def _row(metrics: list[Key], last: int, snapshot: Snapshot) -> Row:
    readings = {str(key): _cell(snapshot, key, last).reading for key in metrics}
    step = max((each.step for each in readings.values() if each.step is not None), default=None)
    values = {title: each.value for title, each in readings.items()}
    return Row(
        snapshot.name, snapshot.status, step, step, grouping.hparams_of(snapshot.run), values
    )


def _cell(snapshot: Snapshot, key: Key, last: int) -> _Cell:
    def work_out() -> _Cell:
        reading = entry_of(snapshot.run, Request((key,), last=last)).readings.get(key, Reading())
        return _Cell(reading, reading.wall_time)

    return snapshot.remembered(("cell", key, last), work_out)


def _age(cells: list[_Cell]) -> float | None:
    """Seconds since the last point. Some metric files have no times."""
    times = [cell.wall_time for cell in cells if cell.wall_time and 0 < cell.wall_time < 1e12]
    return time.time() - max(times) if times else None


def _column(key: Key, readings: list[Reading]) -> dict[str, Any]:
    better = direction(key.name, (each.definition for each in readings))
    return {"key": key, "higherIsBetter": better.higher_is_better, "direction": str(better)}
