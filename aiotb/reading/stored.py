"""From all that is stored under one key to its curve.

As a rule the key's points are loaded, judged by the run's restarts, and then reduced. But ten
million contributions would take a gigabyte to hold and sort, though their curve may have only a
thousand steps. So for a reduced key in large files, a first pass reads the notes alone, and a
second sums up each block's surviving contributions and forgets them.
"""

from collections import defaultdict
from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import compress, groupby
from typing import Any, NamedTuple

import numpy as np

from aiotb.attempts.restarts import KeyRestarts, Restarts, Survivors
from aiotb.errors import RestartWarning
from aiotb.format.points import (
    Array,
    Definition,
    Key,
    Kind,
    Points,
    Reduction,
    Role,
    is_ascending,
    is_monitored,
    joined,
    reduced_names,
)
from aiotb.format.schema import Message
from aiotb.format.totals import Totals
from aiotb.messages import warn
from aiotb.reading.event_file import EventFile, are_large, report_damage
from aiotb.reading.listing import Listing
from aiotb.reading.series import ARRAYS, Series, by_step, highest_by_group, source_name

# NumPy is several times slower to compare with an enum.
_LATE, _PART, _DISPLAY = int(Role.LATE), int(Role.PART), int(Role.DISPLAY)


class Part(NamedTuple):
    """A key's points in one file."""

    file: EventFile
    points: Points


class Stub(NamedTuple):
    """A record that is no scalar, and where it lies. Its value has not been read."""

    step: int
    wall_time: float
    file: EventFile
    offset: int
    tag: str

    def value(self) -> Message:
        return self.file.value_at(self.offset, self.tag)


class Stored(NamedTuple):
    key: Key
    kind: Kind
    source: Key  # the key of the points; for "reward/max" that is "reward"
    parts: Sequence[Part]
    files: Sequence[EventFile]  # all that were consulted, in reading order
    superseded: int = 0
    inferred: Sequence[str] = ()
    set_aside: Container[str] = ()  # the paths of the files of earlier experiments

    @property
    def definition(self) -> Definition | None:
        found = (file.contents.definitions.get(self.source.name) for file in reversed(self.files))
        return next(filter(None, found), None)

    def survivors(self, restarts: Restarts | None = None) -> Survivors:
        """Judge the points by the restarts that the files state, or by others in their place."""
        restarts = restarts or Restarts([file.notes for file in self.files], self.set_aside)
        parts = [(file.notes, points) for file, points in self.parts]
        return restarts.survivors(self.source, parts)

    def surviving(self) -> "Stored":
        return self.only(self.survivors())

    def only(self, survivors: Survivors) -> "Stored":
        parts = [
            part if mask.all() else Part(part.file, part.points.take(_without_copy(mask)))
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
        pieces = [part.points for part in parts] or [Points.blank()]
        marks = [file.contents.epochs(self.key.split, found.offsets) for file, found in parts]
        names = [name for name in ARRAYS if name != "epochs"]
        columns = {name: joined([getattr(each, name) for each in pieces]) for name in names}
        columns["epochs"] = joined(marks or [np.empty(0, np.int64)])
        roles = joined([each.roles for each in pieces])
        series = Series(
            self.key,
            **(columns if raw else _sorted(columns)),
            definition=self.definition,
            ranks=tuple(sorted({part.file.rank for part in parts})),
            late=int(np.count_nonzero(roles == _LATE)),
            superseded=self.superseded,
        )
        if not raw and is_monitored(self.key):  # the rank that is worst off decides a job's fate
            reduction = reduction or "max"
        elif not raw and (len(series.ranks) > 1 or (roles == _PART).any()):
            reduction = reduction or "mean"
        return by_step(series, reduction) if reduction else series

    def values(
        self, *, raw: bool = False, start: int | None = None
    ) -> Iterator[tuple[int, float, Message]]:
        """The step, wall time and `Summary.Value` of each record, from the step `start` on.

        Each value is read when its turn comes, since a key's tables may not fit in memory.
        """
        stubs = self.stubs()
        for stub in stubs if raw else sorted(stubs, key=lambda stub: stub.step):
            if start is None or stub.step >= start:
                yield stub.step, stub.wall_time, stub.value()

    def stubs(self) -> list[Stub]:
        """Its records, file by file."""
        return [
            Stub(step, wall_time, file, offset, file.labels[self.key, self.kind][0])
            for file, points in self.parts
            for step, wall_time, offset in zip(
                points.steps.tolist(),
                points.wall_times.tolist(),
                points.offsets.tolist(),
                strict=True,
            )
        ]

    def stubs_by_step(self) -> list[list[Stub]]:
        """The records of each step, in the order of their ranks."""
        stubs = sorted(self.stubs(), key=lambda stub: (stub.step, stub.file.rank))
        return [list(own) for _, own in groupby(stubs, lambda stub: stub.step)]


class Scope(NamedTuple):
    """The event files of a run, as one rank's view of it reads them."""

    listing: Listing
    rank: int | None  # None for all ranks
    set_aside: Container[str]  # the paths of the files of earlier experiments

    def stored(self, key: Key, kind: Kind, *, anywhere: bool = False) -> Stored:
        stored = load(key, kind, lambda key: self._files(key, anywhere))
        return stored._replace(set_aside=self.set_aside)

    def find(self, key: Key, kind: Kind, *, raw: bool) -> Stored | None:
        """The rank's own points, or None. It warns of damage and of the restarts that it infers."""
        found = self.stored(key, kind)
        if not found.parts and not _any_holds(found.files, key, kind):
            # A renamed file no longer says what it holds, so the whole run is the last resort.
            found = self.stored(key, kind, anywhere=True)
        report_damage(found.files)
        is_own = [self._is_own(part.file) for part in found.parts]
        if not any(is_own) and not _any_holds(filter(self._is_own, found.files), key, kind):
            return None
        own = found._replace(parts=[*compress(found.parts, is_own)])
        if raw:
            return own
        masks, inferred = found.survivors()  # rank 0's points may restart another rank's too
        for message in inferred:
            warn(message, RestartWarning)
        return own.only(Survivors([*compress(masks, is_own)], inferred))

    def reduced_block_by_block(self, key: Key) -> Series | None:
        """The key's curve, or None unless it is large and every attempt has reduced it alike."""
        series = self._reduced(key, key)
        if series is None and (source := _source_of(key)):
            series = self._reduced(key, source)
        if series is not None:
            report_damage(self._files(key))
        return series

    def _reduced(self, key: Key, source: Key) -> Series | None:
        files = self._files(source)
        if not (are_large(files) and all(file.home for file in files)):
            return None
        for file in files:
            file.read_unless_reduced(source)
        holders = [file for file in files if (source, "scalar") in file.labels]
        definitions = [file.contents.definitions.get(source.name) for file in holders]
        reduction = _common_reduction(key, definitions)
        if reduction is None:
            return None
        of_key = KeyRestarts(Restarts([file.notes for file in files], self.set_aside), source)
        sums = _Sums()
        for file in filter(self._is_own, holders):
            sums.add_file(file, source, of_key)
        if not sums.totals:
            return None
        totals = sums.totals[0].merged(*sums.totals[1:])
        blocks_steps = np.concatenate([block.steps for block in sums.totals])
        epochs = highest_by_group(np.concatenate(sums.epochs), blocks_steps, totals.steps)
        columns = totals.steps, totals.reduced(reduction), totals.wall_times, totals.counts, epochs
        ranks = tuple(sorted(sums.ranks))
        return Series(key, *columns, definitions[-1], ranks, sums.late, sums.superseded)

    def _files(self, key: Key, anywhere: bool = False) -> Sequence[EventFile]:
        """The rank's own, and those of rank 0, whose notes supersede the ranks that are gone."""
        files = self.listing.files if anywhere else self.listing.candidates(key)
        if self.rank is None:
            return files
        return [file for file in files if file.hinted_rank in (0, self.rank)]

    def _is_own(self, file: EventFile) -> bool:
        return self.rank in (None, file.rank)


def load(key: Key, kind: Kind, files_of: Callable[[Key], Sequence[EventFile]]) -> Stored:
    """What is stored under a key or, for a further reduction, under the key that it reduces."""
    stored = _load(key, kind, files_of(key))
    if not stored.parts and kind == "scalar" and (source := _source_of(key)):
        reduced = _load(source, kind, files_of(source))._replace(key=key)
        if any(map(reduced.reduction_in, reduced.files)):
            return reduced
    return stored


def _source_of(key: Key) -> Key | None:
    name = source_name(key.name)
    return None if name is None else Key(name, key.split)


def _any_holds(files: Iterable[EventFile], key: Key, kind: Kind) -> bool:
    return any((key, kind) in file.labels for file in files)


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


def _without_copy(mask: Array) -> Array | slice:
    """A restart mostly cuts off a file's last points, and a slice of the rest costs no memory."""
    count = int(np.count_nonzero(mask))
    return slice(count) if mask[:count].all() else mask


def _sorted(columns: dict[str, Any]) -> dict[str, Any]:
    if is_ascending(columns["steps"]):
        return columns
    order = columns["steps"].argsort(kind="stable")
    return {name: column[order] for name, column in columns.items()}


def _common_reduction(key: Key, definitions: Sequence[Definition | None]) -> Reduction | None:
    """The reduction that the key stands for, if all the definitions agree on one."""
    reductions = {reduced_names(each).get(key.name) if each else None for each in definitions}
    return reductions.pop() if len(reductions) == 1 else None


class _Sums:
    """All that is kept of a key's surviving contributions."""

    def __init__(self) -> None:
        self.totals: list[Totals] = []  # one for each block
        self.epochs: list[Array] = []  # the highest at each step of those
        self.ranks: set[int] = set()
        self.late = self.superseded = 0

    def add_file(self, file: EventFile, source: Key, of_key: KeyRestarts) -> None:
        for block in file.blocks(source, "scalar"):
            is_logged = block.roles != Role.DISPLAY
            survives = is_logged & of_key.mask(file.notes, block)
            points = block.take(survives)
            self.superseded += int(np.count_nonzero(is_logged)) - points.size
            if not points.size:
                continue
            totals = Totals.of(points.steps, points.values, points.counts, points.wall_times)
            epochs = file.contents.epochs(source.split, points.offsets)
            self.totals.append(totals)
            self.epochs.append(highest_by_group(epochs, points.steps, totals.steps))
            self.ranks.add(file.rank)
            self.late += int(np.count_nonzero(points.roles == Role.LATE))
