"""The new run. It is laid out by the logger's own directories, so it can be resumed like any."""

import math
import os
from collections.abc import Iterable
from time import time
from typing import Any

import numpy as np

from aiotb.format import events, hparams
from aiotb.format.points import (
    NO_EPOCH,
    SLOT,
    Array,
    Definition,
    Key,
    Role,
    reduced_names,
    run_slices,
)
from aiotb.format.scalar_encoder import ScalarEncoder
from aiotb.format.schema import Event, Message
from aiotb.pipeline.shared.setup import KeyTable, Setup
from aiotb.reading.series import Series, by_step
from aiotb.settings.options import Options
from aiotb.storage import naming
from aiotb.storage.store import Store
from aiotb.writing.directories import Directories, Directory

_POINTS_AT_ONCE = 1 << 16
_MOST_UNWRITTEN = 1 << 25  # bytes; in a bucket, each write makes an object


class Copy:
    """Each key's records must be given in one call for each rank, ordered by step."""

    def __init__(self, store: Store, layout: naming.Layout, world_size: int) -> None:
        self.store, self.points = store, 0
        self.began, self.ended = math.inf, -math.inf  # the times of its first and last scalars
        self.defined: set[str] = set()
        self._options = Options(layout=layout, world_size=world_size)
        self.attempt, self._opened = os.urandom(8).hex(), time()
        self._ranks: dict[int, Directories] = {}
        self._pending: dict[Any, None] = {}
        self._unwritten = 0
        self._encoder = ScalarEncoder()

    def place(self, key: Key) -> tuple[str, str]:
        return naming.place(key, self._options.layout)

    def add_scalars(self, series: Series, rank: int, reduced: bool, description: str) -> None:
        """The contributions to a reduced key are hidden, and TensorBoard is given their result."""
        key, definition = series.key, series.definition
        directory = self._declared(key, rank, definition)
        self.points += len(series)
        if not reduced:
            self._add_points(directory, key, series, Role.SHOWN, description)
            return
        self._add_points(directory, key, series, Role.PART, "")
        reductions = reduced_names(definition) if definition else {}
        for name, reduction in (reductions or {key.name: "mean"}).items():
            if (shown := Key(name, key.split)) != key:
                directory = self._declared(shown, rank, definition, reduces=key.name)
            self._add_points(
                directory, shown, by_step(series, reduction), Role.DISPLAY, description
            )

    def add_values(self, key: Key, rank: int, values: Iterable[tuple[int, float, Message]]) -> None:
        """Records of other kinds, each as its step, wall time and `Summary.Value`."""
        directory, tag = self._declared(key, rank), self.place(key)[1]
        for step, wall_time, value in values:
            value.tag = tag
            event = Event(summary={"value": [value]})
            self._add(directory, events.placed(event, step, self._finite(wall_time)))
            self.points += 1

    def add_event(self, event: Message, rank: int, split: str | None) -> None:
        event.wall_time = self._finite(event.wall_time)
        self._add(self._directory(rank, self.place(Key("", split))[0]), events.record(event))

    def add_definition(self, definition: Definition, directory: Directory | None = None) -> None:
        self.defined.add(definition.name)
        (directory or self._directory(0, "")).define(definition)

    def add_hparams(self, values: dict[str, Any]) -> None:
        self._add(self._directory(0, ""), hparams.typed_record(self._opened, values))

    def finish(self) -> None:
        if not self._ranks:
            self._directory(0, "").add(b"")  # an empty run is still a run
        self._write()

    def _add_points(
        self, directory: Directory, key: Key, series: Series, role: Role, description: str
    ) -> None:
        tag = self.place(key)[1]
        template = self._encoder.template(tag, role)
        for start in range(0, len(series), _POINTS_AT_ONCE):
            piece = slice(start, start + _POINTS_AT_ONCE)
            slots = self._slots(series, piece)
            templates = np.full(len(slots), template)
            if description and not start:
                templates[0] = self._encoder.template(tag, role, description)
            data, offsets = self._encoder.encode(templates, slots)
            for run in run_slices(epochs := series.epochs[piece]):
                if (epoch := int(epochs[run.start])) != directory.epochs.get(None, NO_EPOCH):
                    directory.mark_epochs({None: epoch})
                self._add(directory, data[offsets[run.start] : offsets[run.stop]])

    def _slots(self, series: Series, piece: slice) -> Array:
        times = series.wall_times[piece]
        slots = np.zeros(len(times), SLOT)
        slots["step"], slots["value"] = series.steps[piece], series.values[piece]
        slots["wall_time"] = np.where(np.isfinite(times), times, self._opened)
        self.began = min(self.began, float(slots["wall_time"].min()))
        self.ended = max(self.ended, float(slots["wall_time"].max()))
        slots["count"] = series.counts[piece]
        return slots

    def _finite(self, wall_time: float) -> float:
        """At any other, TensorBoard stops reading the file."""
        return wall_time if math.isfinite(wall_time) else self._opened

    def _declared(
        self, key: Key, rank: int, definition: Definition | None = None, reduces: str = ""
    ) -> Directory:
        name, tag = self.place(key)
        directory = self._directory(rank, name)
        directory.declare(key, tag, reduces)
        if definition:
            self.add_definition(definition, directory)
        return directory

    def _directory(self, rank: int, name: str) -> Directory:
        if rank not in self._ranks:
            options = self._options._replace(rank=rank)
            setup = Setup(self.store, options, KeyTable(), {}, self.attempt, self._opened)
            self._ranks[rank] = Directories(setup, self._pending)
        return self._ranks[rank].of(name)

    def _add(self, directory: Directory, data: bytes | memoryview) -> None:
        directory.add(data)
        self._unwritten += len(data)
        if self._unwritten > _MOST_UNWRITTEN:
            self._write()

    def _write(self) -> None:
        for directory in self._pending:
            directory.write()
            directory.release()
        self._pending.clear()
        self._unwritten = 0
