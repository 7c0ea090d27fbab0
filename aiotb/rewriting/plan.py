"""What goes into one copy, key by key. Making a plan writes nothing."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import NamedTuple, get_args

import numpy as np

from aiotb.format.events import description_of
from aiotb.format.points import Definition, Key, Kind, Points, Role, reduced_names
from aiotb.format.schema import Message
from aiotb.messages import warn
from aiotb.reading.event_file import EventFile
from aiotb.reading.opened import OpenRun
from aiotb.reading.series import ARRAYS, Series, part_of
from aiotb.reading.stored import Stored
from aiotb.rewriting import leftovers
from aiotb.rewriting.copy import Copy
from aiotb.rewriting.edits import Edits
from aiotb.storage import Store, naming

_CHART_LAYOUT = "custom_scalars__config__"  # it has a step, but belongs to none


class _Origin(NamedTuple):
    run: OpenRun
    key: Key


class _Piece(NamedTuple):
    """What one file contributes to a key of the copy."""

    file: EventFile
    key: Key
    tag: str
    points: Points
    first_offset: int  # only a tag's first record need carry metadata, and it may be left out

    def metadata(self) -> Message:
        return self.file.value_at(self.first_offset, self.tag).metadata

    def series(self) -> Series:
        steps, values, wall_times, counts, _, offsets = self.points
        epochs = self.file.contents.epochs(self.key.split, offsets)
        return Series(self.key, steps, values, wall_times, counts, epochs)


class Plan:
    def __init__(
        self,
        runs: list[OpenRun],
        destination: Store,
        layout: naming.Layout | None,
        edits: Edits,
        merge: bool,
    ) -> None:
        self.superseded = 0
        self._edits, self._merge = edits, merge
        self._runs = runs
        self._files = [file for run in runs for file in run.listing.files]
        headers = [file.contents.header for file in self._files]
        world_size = max((header.world_size for header in headers if header), default=0)
        self.copy = Copy(destination, layout or _layout_of(self._files), world_size)
        self._definitions: dict[str, Definition] = {}  # by new name
        self._origins: dict[tuple[Key, Kind], list[_Origin]] = defaultdict(list)  # by new key
        self._find_origins()
        self._refuse_collisions()

    def tasks(self) -> list[Callable[[], None]]:
        """To be called in order."""
        left_out = {run: () if self._merge else run.experiments.set_aside for run in self._runs}
        files = [f for run in self._runs for f in run.listing.files if f.path not in left_out[run]]
        return [
            self.copy.store.prepare,
            *(partial(self._copy_leftovers, file) for file in files),
            *(partial(self._copy_key, *new, old) for new, old in self._origins.items()),
            self._copy_the_rest,
            partial(leftovers.copy_journals, left_out, self.copy, self._edits),
            partial(leftovers.copy_labels, self._runs, self.copy.store),
            self.copy.finish,
        ]

    def _find_origins(self) -> None:
        held = [
            (run, kind, key)
            for run in self._runs
            for kind in get_args(Kind)
            for key in run.keys_in(run.listing.files, kind)
        ]
        definitions = {run: run.definitions for run in self._runs}
        for own in definitions.values():
            edited = filter(None, map(self._edits.definition, own.values()))
            self._definitions.update((definition.name, definition) for definition in edited)
        for run, kind, key in held:
            owner = definitions[run].get(key.name.rpartition("/")[0])
            if kind == "scalar" and owner and key.name in reduced_names(owner):
                continue  # it is computed again from its contributions
            if (name := self._edits.name(key.name)) is not None:
                self._origins[Key(name, key.split), kind].append(_Origin(run, key))

    def _refuse_collisions(self) -> None:
        """Scalars that meet under one key are merged. Anything else would hide one of the two."""
        holders: dict[tuple[str, str], tuple[Key, Key, Kind]] = {}
        for (key, kind), origins in self._origins.items():
            definition = self._definitions.get(key.name) if kind == "scalar" else None
            for name in (definition and reduced_names(definition)) or [key.name]:
                place = self.copy.place(Key(name, key.split))
                other, its_origin, its_kind = holders.setdefault(place, (key, origins[0].key, kind))
                if other != key or (its_kind != kind and its_origin != origins[0].key):
                    raise ValueError(
                        f"the {kind} {origins[0].key} would be stored in the same place as the "
                        f"{its_kind} {its_origin}: rename or drop one, or choose another layout"
                    )

    def _copy_leftovers(self, file: EventFile) -> None:
        split = None if file.stores_keys else file.directory or None
        for event in leftovers.records(file):
            self.copy.add_event(event, file.rank, split)

    def _copy_key(self, key: Key, kind: Kind, origins: list[_Origin]) -> None:
        by_rank: dict[int, list[_Piece]] = defaultdict(list)
        from_text: dict[int, list[Series]] = defaultdict(list)
        for run, old in origins:
            if (found := run.find(old, kind)) is not None:
                for piece in self._pieces(found):
                    by_rank[piece.file.rank].append(piece)
            else:
                for series in self._text_series(run, old):
                    from_text[series.ranks[0]].append(series)
        for rank in sorted({*by_rank, *from_text}):
            if kind == "scalar":
                self._copy_scalars(key, rank, by_rank[rank], from_text[rank])
            else:
                self.copy.add_values(key, rank, _merged_values(by_rank[rank]))

    def _text_series(self, run: OpenRun, key: Key) -> Iterator[Series]:
        for rank in run.scalars(*key).ranks:
            if series := run.of_rank(rank).series_in_text(key, raw=self._merge):
                self.superseded += 0 if self._merge else series.superseded
                kept = self._edits.keeps(series.steps)
                yield part_of(series, kept)

    def _pieces(self, found: Stored) -> Iterator[_Piece]:
        first_offsets = {file: int(points.offsets[0]) for file, points in found.parts}
        found = found if self._merge else found.surviving()
        self.superseded += found.superseded
        for file, points in found.parts:
            if found.key.name != _CHART_LAYOUT:
                points = points.take(self._edits.keeps(points.steps))
            if points.size:
                tag, _ = file.labels[found.key, found.kind]
                yield _Piece(file, found.key, tag, points, first_offsets[file])

    def _copy_scalars(self, key: Key, rank: int, pieces: list[_Piece], more: list[Series]) -> None:
        definition = self._definitions.get(key.name)
        series = _merged_series(key, definition, [*(piece.series() for piece in pieces), *more])
        reduced = any((piece.points.roles == Role.PART).any() for piece in pieces)
        if definition:
            reduced, description = reduced or bool(definition.reduce), description_of(definition)
        else:
            description = pieces[0].metadata().summary_description if pieces else ""
        if len({_reductions(piece) for piece in pieces}) > 1:
            warn(
                f"{key} was not always logged with the same reduce=, and the copy applies its "
                "latest definition to all of its points",
                UserWarning,
            )
        self.copy.add_scalars(series, rank, reduced, description)

    def _copy_the_rest(self) -> None:
        """Of what a run has only once, the first source's is kept."""
        for name, definition in self._definitions.items():
            if name not in self.copy.defined:
                self.copy.add_definition(definition)
        if hparams := next(filter(None, (run.hparams for run in self._runs)), None):
            self.copy.add_hparams(hparams)
        for run in reversed(self._runs):
            for path, data in leftovers.side_files(run.store):
                self.copy.store.put(path, data)


def _reductions(piece: _Piece) -> tuple[str, ...]:
    definition = piece.file.contents.definitions.get(piece.key.name)
    return definition.reduce if definition else ()


def _layout_of(files: list[EventFile]) -> naming.Layout:
    """Other producers' directories are splits."""
    used = [file.home.layout for file in files if file.home]
    return next((layout for layout in naming.LAYOUTS if layout in used), "split")


def _merged_series(key: Key, definition: Definition | None, parts: Sequence[Series]) -> Series:
    columns = [np.concatenate([getattr(part, column) for part in parts]) for column in ARRAYS]
    order = columns[0].argsort(kind="stable")
    steps, values, wall_times, counts, epochs = (column[order] for column in columns)
    return Series(key, steps, values, wall_times, counts, epochs, definition)


def _merged_values(pieces: Sequence[_Piece]) -> Iterator[tuple[int, float, Message]]:
    """By step, and one at a time: they may be large."""
    metadata = [piece.metadata() for piece in pieces]
    places = sorted(
        (int(step), at, int(offset), float(wall_time))
        for at, (_, _, _, points, _) in enumerate(pieces)
        for step, offset, wall_time in zip(
            points.steps, points.offsets, points.wall_times, strict=True
        )
    )
    for step, at, offset, wall_time in places:
        value = pieces[at].file.value_at(offset, pieces[at].tag)
        if not value.HasField("metadata") and metadata[at].ByteSize():
            value.metadata.CopyFrom(metadata[at])
        yield step, wall_time, value
