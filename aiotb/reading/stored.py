"""From all that is stored under one key to its curve."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np

from aiotb.attempts.restarts import Restarts, Survivors
from aiotb.format.points import (
    Definition,
    Key,
    Kind,
    Points,
    Reduction,
    Role,
    is_ascending,
    reduced_names,
)
from aiotb.format.schema import Message
from aiotb.reading.event_file import EventFile
from aiotb.reading.series import ARRAYS, Series, by_step, source_name

_DISPLAY = int(Role.DISPLAY)  # NumPy is several times slower to compare with an enum


class Part(NamedTuple):
    """A key's points in one file."""

    file: EventFile
    points: Points


class Stored(NamedTuple):
    key: Key
    kind: Kind
    source: Key  # the key of the points; for "reward/max" that is "reward"
    parts: Sequence[Part]
    files: Sequence[EventFile]  # all that were consulted, in reading order
    superseded: int = 0
    inferred: Sequence[str] = ()

    @property
    def definition(self) -> Definition | None:
        found = (file.contents.definitions.get(self.source.name) for file in reversed(self.files))
        return next(filter(None, found), None)

    def survivors(self, restarts: Restarts | None = None) -> Survivors:
        """Judge the points by the restarts that the files state, or by others in their place."""
        restarts = restarts or Restarts([file.account for file in self.files])
        parts = [(file.account, points) for file, points in self.parts]
        return restarts.survivors(self.source, parts)

    def surviving(self) -> "Stored":
        return self.only(self.survivors())

    def only(self, survivors: Survivors) -> "Stored":
        parts = [
            part if mask.all() else Part(part.file, part.points.take(mask))
            for part, mask in zip(self.parts, survivors.masks, strict=True)
            if mask.any()
        ]
        superseded = sum(len(mask) - np.count_nonzero(mask) for mask in survivors.masks)
        return self._replace(parts=parts, superseded=int(superseded), inferred=survivors.inferred)

    def series(self, *, raw: bool = False) -> Series:
        # Each attempt's points are reduced as that attempt defined, and as TensorBoard shows them.
        groups: dict[Reduction | None, list[Part]] = defaultdict(list)
        for part in self.parts:
            reduction = None if raw and self.key == self.source else self.reduction_in(part.file)
            if reduction or self.key == self.source:
                groups[reduction].append(part)
        pieces = [self._series_of(parts, reduction, raw) for reduction, parts in groups.items()]
        if len(pieces) == 1:
            return pieces[0]
        whole = self._series_of([part for parts in groups.values() for part in parts], None, raw)
        columns = {
            name: np.concatenate([getattr(whole, name)[:0], *(getattr(p, name) for p in pieces)])
            for name in ARRAYS
        }
        return replace(whole, **_sorted(columns))

    def reduction_in(self, file: EventFile) -> Reduction | None:
        """How that file's attempt reduced the key, if it did."""
        definition = file.contents.definitions.get(self.source.name)
        return reduced_names(definition).get(self.key.name) if definition else None

    def _series_of(self, parts: list[Part], reduction: Reduction | None, raw: bool) -> Series:
        points = Points.joined([part.points for part in parts] or [Points.blank()])
        marks = [file.contents.epochs(self.key.split, found.offsets) for file, found in parts]
        columns = {name: getattr(points, name) for name in ARRAYS if name != "epochs"}
        if len(parts) == 1 and len(parts[0].file.contents.labels) > 1:
            columns = {name: each.copy() for name, each in columns.items()}  # the file keeps these
        columns["epochs"] = (
            marks[0] if len(marks) == 1 else np.concatenate([points.steps[:0], *marks])
        )
        series = Series(
            self.key,
            **(columns if raw else _sorted(columns)),
            definition=self.definition,
            ranks=tuple(sorted({part.file.rank for part in parts})),
            late=int(np.count_nonzero(points.roles == Role.LATE)),
            superseded=self.superseded,
        )
        if not raw and (len(series.ranks) > 1 or (points.roles == Role.PART).any()):
            reduction = reduction or "mean"
        return by_step(series, reduction) if reduction else series

    def values(
        self, *, raw: bool = False, start: int | None = None
    ) -> Iterator[tuple[int, float, Message]]:
        """The step, wall time and `Summary.Value` of each record, from the step `start` on.

        Each value is read when its turn comes, since a key's tables may not fit in memory.
        """
        found = [
            (step, wall_time, file, offset)
            for file, points in self.parts
            for step, wall_time, offset in zip(
                points.steps.tolist(),
                points.wall_times.tolist(),
                points.offsets.tolist(),
                strict=True,
            )
            if start is None or step >= start
        ]
        for step, wall_time, file, offset in found if raw else sorted(found, key=itemgetter(0)):
            yield step, wall_time, file.value_at(offset, file.labels[self.key, self.kind][0])


def load(key: Key, kind: Kind, candidates: Callable[[Key], Sequence[EventFile]]) -> Stored:
    """What is stored under a key or, for a further reduction, under the key that it reduces."""
    stored = _load(key, kind, candidates(key))
    name = source_name(key.name)
    if not stored.parts and name is not None and kind == "scalar":
        source = Key(name, key.split)
        reduced = _load(source, kind, candidates(source))
        reduced = reduced._replace(key=key)
        if any(map(reduced.reduction_in, reduced.files)):
            return reduced
    return stored


def _load(key: Key, kind: Kind, files: Sequence[EventFile]) -> Stored:
    parts = []
    for file in files:
        points = file.points(key, kind)
        if points is None:
            continue
        displayed = points.roles == _DISPLAY
        if np.count_nonzero(displayed):
            points = points.take(~displayed)
        if points.size:
            parts.append(Part(file, points))
    return Stored(key, kind, key, parts, files)


def _sorted(columns: dict[str, Any]) -> dict[str, Any]:
    if is_ascending(columns["steps"]):
        return columns
    order = columns["steps"].argsort(kind="stable")
    return {name: column[order] for name, column in columns.items()}
