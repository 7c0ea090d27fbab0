"""Checkpoints, and going back to one.

A checkpoint is a small file in the run: how long each of the rank's files was, and how far each
key had come. That rank goes back by the lengths, which is exact. Any other goes back by the
steps or, for a key that only it logs, by the time.
"""

import json
from collections.abc import Iterable, Mapping
from time import time
from typing import NamedTuple

import numpy as np

from aiotb.format import events
from aiotb.format.points import HIGHEST_STEP, SLOT, Key, Kind, Role
from aiotb.format.scalar_encoder import ScalarEncoder
from aiotb.format.schema import Event
from aiotb.history import stored
from aiotb.history.contents import Extent, Supersession
from aiotb.history.event_file import EventFile
from aiotb.history.series import Series
from aiotb.pipeline.directories import Directories
from aiotb.pipeline.options import Checkpoint, log
from aiotb.pipeline.resume import supersession
from aiotb.storage import Store
from aiotb.storage.naming import Home


def save_checkpoint(
    store: Store, name: str, files: Iterable[EventFile], steps: Mapping[Key, int]
) -> None:
    content = {
        "sizes": {file.name: file.size for file in files},
        "steps": [(*key, step) for key, step in steps.items()],
    }
    store.put(_path(name), json.dumps(content).encode())


class _Curve(NamedTuple):
    """One key of one directory, as the rewind leaves it."""

    tag: str
    stored: stored.Stored
    series: Series
    cut: int | None
    changes_from: int | None  # the first step at which it is not as it was


class Rewind:
    """Takes one rank's directories back to a position."""

    def __init__(self, directories: Directories, position: Checkpoint) -> None:
        store, options, *_ = directories.setup
        self._store, self._position, self._directories = store, position, directories
        self._exact = position["id"] is not None and position["rank"] == options.rank
        sizes, self._steps = self._load_checkpoint()
        self._extents = {
            file.name: Extent(file.size, sizes.get(file.name, 0) if self._exact else None)
            for file in directories.inherited.files
        }

    def apply(self) -> None:
        superseded = 0
        for home, files in self._directories.inherited.by_home.items():
            labels = {found: label[0] for file in files for found, label in file.labels.items()}
            curves = [self._rewound(key, kind, tag) for (key, kind), tag in labels.items()]
            if curves:
                self._write(home, files, curves)
            superseded += sum(curve.changes_from is not None for curve in curves)
        if superseded:
            log.warning(
                "Rewinding %s supersedes the later points of %d keys. Nothing is deleted: "
                "aiotb.read(..., raw=True) shows them.",
                self._store.location,
                superseded,
            )

    def _load_checkpoint(self) -> tuple[dict[str, int], dict[Key, int]]:
        if (name := self._position["id"]) is None:
            return {}, {}
        try:
            content = json.loads(self._store.read(_path(name)))
        except FileNotFoundError:
            if not self._exact:  # the ranks may not share a disk
                return {}, {}
            raise ValueError(
                f"rewind_to is not a checkpoint of this run: there is no "
                f"{self._store.describe(_path(name))}"
            ) from None
        return content["sizes"], {Key(name, split): step for name, split, step in content["steps"]}

    def _rewound(self, key: Key, kind: Kind, tag: str) -> _Curve:
        found = stored.load(key, kind, self._directories.inherited.candidates)
        before = found.surviving().series()
        cut = None if self._exact else self._cut_by_position(found.source, before)
        cuts = {} if cut is None else {found.source: cut}
        surviving = found.surviving(Supersession(self._extents, cuts))
        after = surviving.series()
        return _Curve(tag, surviving, after, cut, _first_difference(before, after))

    def _cut_by_position(self, key: Key, series: Series) -> int | None:
        if key in self._steps:
            return self._steps[key] + 1 if self._steps[key] < HIGHEST_STEP else None
        later = series.steps[series.wall_times > self._position["time"]]
        return int(later[0]) if len(later) else None

    def _write(self, home: Home, files: list[EventFile], curves: list[_Curve]) -> None:
        extents = {file.name: self._extents[file.name] for file in files}
        changes = [curve.changes_from for curve in curves if curve.changes_from is not None]
        cuts = {curve.stored.source: curve.cut for curve in curves if curve.cut is not None}
        directory = self._directories.at(home)
        directory.add(supersession(extents, cuts))
        if not changes:
            return
        start, encoder = min(changes), ScalarEncoder()
        shown = self._directories.inherited_steps(home) or {}
        directory.add(events.purge(time(), start, shown))
        for curve in curves:
            key, source = curve.stored.key, curve.stored.source
            directory.declare(key, curve.tag, "" if key == source else source.name)
            directory.add(_written_again(curve, start, encoder))
        highest = {curve.tag: int(curve.series.steps[-1]) for curve in curves if len(curve.series)}
        self._directories.set_inherited_steps(home, highest)
        directory.index(highest)


def _written_again(curve: _Curve, start: int, encoder: ScalarEncoder) -> bytes | memoryview:
    """The survivors that the purge takes with it, for TensorBoard's eyes only."""
    if curve.stored.kind != "scalar":
        return b"".join(
            events.placed(Event(summary={"value": [value]}), step, wall_time, Role.DISPLAY)
            for step, wall_time, value in curve.stored.values(start=start)
        )
    series = curve.series
    first = int(series.steps.searchsorted(start))
    slots = np.ones(len(series) - first, SLOT)
    slots["step"], slots["value"] = series.steps[first:], series.values[first:]
    slots["wall_time"] = series.wall_times[first:]
    return encoder.encode(np.full(len(slots), encoder.template(curve.tag, Role.DISPLAY)), slots)[0]


def _first_difference(before: Series, after: Series) -> int | None:
    shared = min(len(before), len(after))
    differs = np.zeros(shared + 1, bool)
    differs[shared] = len(before) != len(after)
    for column in ("steps", "values", "wall_times"):
        old, new = (getattr(each, column)[:shared].view(np.int64) for each in (before, after))
        differs[:shared] |= old != new
    if not differs.any():
        return None
    at = differs.argmax()
    return min(int(each.steps[at]) for each in (before, after) if at < len(each))


def _path(name: str) -> str:
    return f".checkpoints/{name}.json"
