"""`aiotb.label`: marking runs. `attempts/labels.py` says how the marks are stored."""

import os
from collections.abc import Iterable
from typing import Any

from aiotb.attempts.labels import Change, checked
from aiotb.reading.finding import Place
from aiotb.reading.opened import OpenRun, open_runs
from aiotb.storage import StorageOptions, is_upath, options_of, store_at


def label(
    where: Place | Iterable[Place],
    *,
    add: str | Iterable[str] = (),
    remove: str | Iterable[str] = (),
    note: str | None = None,
    storage_options: StorageOptions | None = None,
) -> None:
    """Give runs labels, take labels away, or set their note. `note=""` clears it.

    `where` is a run, a folder of runs, a glob, or several of those. The runs may be of any tool,
    and may still be running. Their hparams, status and points stay as they are.
    """
    is_one = isinstance(where, str | os.PathLike) or is_upath(where)
    places: Any = [where] if is_one else where
    change = checked(Change(_several(add), _several(remove), note))
    for run in runs_named(places, storage_options):
        run.change_labels(change)


def runs_named(places: Iterable[Place], options: StorageOptions | None = None) -> list[OpenRun]:
    """The runs at these places. A place that is a run stands for that run, and for none within."""
    named: dict[str, OpenRun] = {}
    for place in places:
        runs = {run.path: run for run in open_runs(place, storage_options=options).values()}
        path = store_at(place, options_of(place, options)).location
        named |= {path: runs[path]} if path in runs else runs
    return list(named.values())


def _several(labels: str | Iterable[str]) -> list[str]:
    if isinstance(labels, Iterable) and not isinstance(labels, str):
        return list(labels)
    return [labels]
