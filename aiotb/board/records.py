"""A run's histograms, texts, images and other records, in the terms of TensorBoard's tabs."""

from functools import partial
from typing import NamedTuple, TypeAlias, TypeVar, get_args

import numpy as np

from aiotb.board import stock
from aiotb.board.snapshot import Snapshot
from aiotb.format.points import Array, Key, Kind
from aiotb.reading.stored import Stub

T = TypeVar("T")
Blob: TypeAlias = tuple[Stub, int]
"""A record, and the position in it of an image or a sound."""

_KINDS: list[Kind] = [kind for kind in get_args(Kind) if kind != "scalar"]
_KINDS_OF_PLUGIN: dict[str, list[Kind]] = {
    "histograms": ["histogram"],
    "images": ["image"],
    "text": ["text", "table"],
}
_MEASURED = 8  # of a key's steps, to learn how many images or sounds a step has
_MOST_EDGES = 2000  # of a merged histogram


class Records(NamedTuple):
    """Those of one key and kind."""

    snapshot: Snapshot
    key: Key
    kind: Kind

    @property
    def metadata(self) -> stock.Metadata:
        def work_out() -> stock.Metadata:
            return stock.metadata_of(self.snapshot.first_value(self.key, self.kind))

        return self.snapshot.run.remembered(("metadata", self.key, self.kind), work_out)

    def by_step(self) -> list[list[Stub]]:
        """Those that survive the run's restarts."""
        stored = self.snapshot.run.find(self.key, self.kind)
        return stored.stubs_by_step() if stored else []

    def stubs(self) -> list[Stub]:
        return [stub for stubs in self.by_step() for stub in stubs]

    def arrays(self, stubs: list[Stub]) -> list[Array]:
        first = self.snapshot.first_value(self.key, self.kind)
        return [stock.array_of(first, stub.value()) for stub in stubs]

    def merged(self, stubs: list[Stub]) -> Array:
        """One step's histograms as one: a row of two edges and a count for each bucket.

        Where their edges differ, a bucket's values are taken to lie evenly within it.
        """
        arrays = self.arrays(stubs)
        filled = [array.astype(np.float64) for array in arrays if len(array)]
        if len(filled) < 2:
            return (filled or arrays)[0]
        curves = []  # how many values lie below each edge
        for lefts, rights, counts in map(np.transpose, filled):
            lefts = np.minimum(lefts, np.nextafter(rights, -np.inf))  # a constant has no width
            places = np.maximum.accumulate(np.c_[lefts, rights].ravel())
            curves.append((places, np.r_[0, counts.cumsum()].repeat(2)[1:-1]))
        every = np.unique(np.concatenate([places for places, _ in curves]))
        edges = spread(every.tolist(), _MOST_EDGES)
        below = np.sum([np.interp(edges, *curve, left=0) for curve in curves], axis=0)
        return np.column_stack([edges[:-1], edges[1:], np.diff(np.r_[0, below[1:]])])

    def blobs(self, stubs: list[Stub]) -> list[Blob]:
        """One step's images or sounds: those of each rank's last record, as one record's."""
        latest = list({stub.file.path: stub for stub in stubs}.values())
        heading = 2 if self.kind == "image" else 0  # the width and the height
        return [
            (stub, position)
            for stub, array in zip(latest, self.arrays(latest), strict=True)
            for position in range(0 if stub is latest[0] else heading, len(array))
        ]

    def most_blobs(self) -> int:
        def work_out() -> int:
            steps = self.by_step()
            measured = [*spread(steps, _MEASURED), *sorted(steps, key=len)[-1:]]
            return max((len(self.blobs(stubs)) for stubs in measured), default=0)

        return self.snapshot.run.remembered(("blobs", self.key, self.kind), work_out)


def plugins_of(snapshot: Snapshot) -> set[str]:
    """The names of the tabs that have something to show of a run."""
    return snapshot.run.remembered("plugins", partial(_plugins_of, snapshot))


def _plugins_of(snapshot: Snapshot) -> set[str]:
    every = (Records(snapshot, key, kind) for kind in _KINDS for key in snapshot.keys(kind))
    held = {
        "scalars": snapshot.keys("scalar"),
        "hparams": snapshot.hparams,
        stock.GRAPH_PLUGIN: snapshot.graphs,
    }
    names = {records.metadata.plugin_data.plugin_name for records in every}
    return names | {name for name, found in held.items() if found}


def records_for(snapshot: Snapshot, plugin: str) -> list[Records]:
    kinds = _KINDS_OF_PLUGIN.get(plugin, ["other"])
    every = (Records(snapshot, key, kind) for kind in kinds for key in snapshot.keys(kind))
    return [records for records in every if records.metadata.plugin_data.plugin_name == plugin]


def spread(items: list[T], most: int) -> list[T]:
    """At most so many items, evenly spaced. The last is among them, and so is the first of two."""
    if len(items) <= most:
        return items
    positions = np.linspace(len(items) - 1, 0, most).round().astype(int)
    return [items[position] for position in positions[::-1]]
