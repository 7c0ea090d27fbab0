"""From all that is stored under one key to its curve."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, get_args

import numpy as np

from aiotb.format.points import Array, Definition, Key, Kind, Points, Reduction, Role, is_ascending
from aiotb.format.schema import Message
from aiotb.history.contents import Supersession
from aiotb.history.event_file import EventFile
from aiotb.history.restarts import Part, Survivors
from aiotb.history.series import Series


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

    def surviving(self, planned: Supersession | None = None) -> "Stored":
        survivors = Survivors(self.source, self.parts, self.files, planned)
        parts = [
            part if mask.all() else Part(part.file, part.points.take(mask))
            for part, mask in zip(self.parts, survivors.masks, strict=True)
            if mask.any()
        ]
        superseded = sum(len(mask) - np.count_nonzero(mask) for mask in survivors.masks)
        return self._replace(parts=parts, superseded=int(superseded), inferred=survivors.inferred)

    def series(self, *, raw: bool = False) -> Series:
        points = Points.joined([part.points for part in self.parts] or [Points.blank()])
        marks = [file.contents.epochs(self.key.split, found.offsets) for file, found in self.parts]
        epochs = marks[0] if len(marks) == 1 else np.concatenate([points.steps[:0], *marks])
        columns: list[Array] = [*points[:4], epochs]
        if not (raw or is_ascending(points.steps)):
            order = points.steps.argsort(kind="stable")
            columns = [column[order] for column in columns]
        elif len(self.parts) == 1 and len(self.parts[0].file.contents.labels) > 1:
            columns = [column.copy() for column in columns]  # the file keeps these for later calls
        steps, values, wall_times, counts, epochs = columns
        series = Series(
            key=self.key,
            steps=steps,
            values=values,
            wall_times=wall_times,
            counts=counts,
            epochs=epochs,
            definition=self.definition,
            ranks=tuple(sorted({part.file.rank for part in self.parts})),
            late=int(np.count_nonzero(points.roles == Role.LATE)),
            superseded=self.superseded,
        )
        if raw and self.key == self.source:
            return series
        reductions = series.definition._reduced_names() if series.definition else {}
        if reductions or len(series.ranks) > 1 or (points.roles == Role.PART).any():
            return series._by_step(reductions.get(self.key.name, "mean"))
        return series

    def values(
        self, *, raw: bool = False, start: int | None = None
    ) -> list[tuple[int, float, Message]]:
        """The step, wall time and `Summary.Value` of each record, from the step `start` on."""
        found = [
            (step, wall_time, file.value_at(offset, file.labels[self.key, self.kind][0]))
            for file, points in self.parts
            for step, wall_time, offset in zip(
                points.steps.tolist(),
                points.wall_times.tolist(),
                points.offsets.tolist(),
                strict=True,
            )
            if start is None or step >= start
        ]
        return found if raw else sorted(found, key=lambda record: record[0])


def load(key: Key, kind: Kind, candidates: Callable[[Key], Sequence[EventFile]]) -> Stored:
    """What is stored under a key or, for a further reduction, under the key that it reduces."""
    stored = _load(key, kind, candidates(key))
    name, _, last = key.name.rpartition("/")
    if name and last in get_args(Reduction) and kind == "scalar" and not stored.parts:
        source = Key(name, key.split)
        reduced = _load(source, kind, candidates(source))
        if reduced.definition and key.name in reduced.definition._reduced_names():
            return reduced._replace(key=key)
    return stored


def _load(key: Key, kind: Kind, files: Sequence[EventFile]) -> Stored:
    parts = []
    for file in files:
        points = file.points(key, kind)
        if points is not None and (displayed := points.roles == Role.DISPLAY).any():
            points = points.take(~displayed)
        if points is not None and points.size:
            parts.append(Part(file, points))
    return Stored(key, kind, key, parts, files)
