"""One run at a time: its attempts, its stalls, its timers and its tables of samples."""

import contextlib
from collections.abc import Iterator
from typing import Any

import numpy as np

from aiotb.board.snapshot import Snapshot
from aiotb.board.sweep import Sweep
from aiotb.board.tab.asking import key_from, one_run
from aiotb.board.web import BadQueryError, Query, for_json
from aiotb.errors import Error
from aiotb.format import media
from aiotb.queries import grouping
from aiotb.reading.series import Series

_MOST_STALLS = 200
_TIMERS = "time/"


def run(sweep: Sweep, query: Query) -> dict[str, Any]:
    with _the_run(sweep, query) as snapshot:
        stalls = [
            {"time": stub.wall_time, "text": media.decode_text(snapshot.value(stub))}
            for stub in snapshot.stalls[-_MOST_STALLS:]
        ]
        attempts = [
            vars(attempt) | {"hparams": grouping.flat(attempt.hparams)}
            for attempt in snapshot.run.attempts
        ]
        return {
            "path": snapshot.run.path,
            "status": snapshot.status,
            "hparams": for_json(grouping.hparams_of(snapshot.run)),
            "attempts": for_json(attempts),
            "stalls": for_json(stalls),
            "stallCount": len(snapshot.stalls),
        }


def timers(sweep: Sweep, query: Query) -> dict[str, Any]:
    """Each timer's seconds at `step` or, without one, its mean over the steps that it measured."""
    step = query.optional("step", int)
    with _the_run(sweep, query) as snapshot:
        keys = [key for key in snapshot.keys("scalar") if key.name.startswith(_TIMERS)]
        every = [snapshot.run.scalars(*key) for key in keys]
    measured = [series for series in every if len(series) and _is_timer(series)]
    seconds = [{"key": series.key, "seconds": _seconds(series, step)} for series in measured]
    return {
        "timers": for_json(seconds),
        "first": min((int(series.steps[0]) for series in measured), default=None),
        "last": max((int(series.steps[-1]) for series in measured), default=None),
    }


def samples(sweep: Sweep, query: Query) -> dict[str, Any]:
    """A table's rows at the last step that is not above `step`, and the steps that it has."""
    key, wanted = key_from(query.required("key", list), "key"), query.optional("step", int)
    with _the_run(sweep, query) as snapshot:
        stubs = snapshot.stubs(key, "table")
        steps = list(dict.fromkeys(stub.step for stub in stubs))
        reached = [step for step in steps if wanted is None or step <= wanted] or steps[:1]
        shown = reached[-1] if reached else None
        tables = [media.decode_table(snapshot.value(stub)) for stub in stubs if stub.step == shown]
    rows = [row for table in tables for row in table]
    columns = list(dict.fromkeys(name for row in rows for name in row))
    cells = [[row.get(name) for name in columns] for row in rows]
    return {"steps": steps, "step": shown, "columns": columns, "rows": for_json(cells)}


@contextlib.contextmanager
def _the_run(sweep: Sweep, query: Query) -> Iterator[Snapshot]:
    name = query.required("run", str)
    with sweep.reading() as snapshots:
        try:
            yield one_run(snapshots, name)
        except (Error, OSError, ValueError) as error:
            raise BadQueryError(f"{name} could not be read: {error}") from error


def _is_timer(series: Series) -> bool:
    """Other tools put counts below "time/", such as stable-baselines3's "time/fps"."""
    return series.definition is not None


def _seconds(series: Series, step: int | None) -> float | None:
    values = series.values if step is None else series.values[series.steps == step]
    values = values[np.isfinite(values)]
    return float(values.mean()) if len(values) else None
