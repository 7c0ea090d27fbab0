"""What the board asks of one run, beyond its curves. The answers last while its files do."""

from functools import cached_property, partial
from posixpath import dirname
from typing import Any

from aiotb.format.framing import read_record
from aiotb.format.points import Definition, Key, Kind
from aiotb.format.schema import Event, Message
from aiotb.reading.listing import naming_the_keys
from aiotb.reading.opened import OpenRun
from aiotb.reading.stored import Stub


class Snapshot:
    def __init__(self, name: str, run: OpenRun) -> None:
        self.name, self.run = name, run
        self._status: str | None = None

    def name_with(self, split: str | None) -> str:
        """The run that TensorBoard's tabs show a split as."""
        return self.name if split is None else f"{self.name}/{split}"

    @property
    def status(self) -> str:
        """Only that of a running process can change while its files do not."""
        if self._status in (None, "running"):
            self._status = self.run.status
        return str(self._status)

    @cached_property
    def hparams(self) -> dict[str, Any]:
        return self.run.hparams

    @cached_property
    def directories(self) -> frozenset[str]:
        """Runs with the same directories probably hold the same keys."""
        return frozenset(map(dirname, self.run.sizes))

    @cached_property
    def splits(self) -> list[str | None]:
        """Those of its keys, with None first if it is among them. Few bytes are read for this."""
        files = naming_the_keys(self.run.listing.files)
        splits = {split for file in files for split in file.splits}
        splits.update(key.split for key in self.run.keys_in([], "scalar"))
        return sorted(splits, key=lambda split: split or "")

    def keys(self, kind: Kind) -> list[Key]:
        return self.run.remembered(kind, lambda: self.run.keys(kind))

    @cached_property
    def definitions(self) -> dict[str, Definition]:
        return self.run.definitions

    def scalar_keys(self, name: str) -> list[Key]:
        """The keys of one name, found without opening the files of other names."""

        def find() -> list[Key]:
            return [key for key in self.run.keys("scalar", [name]) if key.name == name]

        return self.run.remembered(("named", name), find)

    def first_value(self, key: Key, kind: Kind) -> Message:
        """The key's first `Summary.Value`, superseded or not. Some producers describe no other."""
        file = next(file for file in self.run.listing.files if (key, kind) in file.labels)
        points = file.points(key, kind)
        assert points is not None
        return file.value_at(int(points.offsets[0]), file.labels[key, kind][0])

    @cached_property
    def graphs(self) -> dict[str | None, Stub]:
        """The last model graph of each split."""
        return {
            None if file.home else file.declaration("").key.split: Stub(0, 0, file, offset, "")
            for file in naming_the_keys(self.run.listing.files)
            if (offset := file.contents.graph) is not None
        }

    def graph(self, stub: Stub) -> bytes:
        record = read_record(partial(self.run.store.read, stub.file.path), stub.offset)
        return bytes(Event.FromString(record).graph_def)
