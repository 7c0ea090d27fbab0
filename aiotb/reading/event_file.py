"""An event file as it was when its run was listed, read only as far as need be.

The first question about a file costs one pass over it, which gathers its notes for good. Points are
held only where that pays: all those of a small file, and of a large one just the keys that were
asked for. A file that has a single key hands its points over, and holds none.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property, partial
from itertools import islice
from posixpath import basename, dirname
from urllib.parse import unquote

from aiotb.attempts.accounts import Account
from aiotb.format import events
from aiotb.format.framing import MAX_RECORD_SIZE, read_record
from aiotb.format.points import Key, Kind, Points
from aiotb.format.schema import Event, Message
from aiotb.reading.contents import Contents, Declared, Keep, Label
from aiotb.storage import Store, naming

_SMALL_FILE = 1 << 23  # all of its points are kept from the first pass
_MORE_KEYS_EACH_PASS = 4  # times as many as in the pass before


class EventFile:
    def __init__(self, store: Store, path: str, size: int) -> None:
        self.store, self.path, self.size = store, path, size
        self.name = basename(store.describe(path))
        self.directory = dirname(path)
        self.hinted_rank, self.home = naming.hinted(self.name)
        self._contents: Contents | None = None
        self._points: dict[Label, Points] = {}
        self._passes = 0

    @property
    def contents(self) -> Contents:
        if self._contents is None:
            self._scan(lambda label: False)
        assert self._contents is not None
        return self._contents

    @property
    def rank(self) -> int:
        header = self.contents.header
        return self.hinted_rank if header is None else int(header.rank)

    @property
    def stores_keys(self) -> bool:
        """Whether a native logger wrote it. Such files state their keys and their restarts."""
        header = self.contents.header
        return self.home is not None if header is None else not header.verbatim

    @cached_property
    def account(self) -> Account:
        contents, header = self.contents, self.contents.header
        account = Account(
            self.name,
            contents.supersessions,
            place=(self.hinted_rank, self.home),
            description=self.store.describe(self.path),
            directory=self.directory,
            rank=self.rank,
            attempt=self.path,
            opened=contents.opened or 0,
            is_guest=naming.is_by_guest(self.name),
            stores_keys=self.stores_keys,
            purges=contents.purges,
        )
        if header is None:
            return account
        return account._replace(
            world_size=header.world_size,
            job=header.job if header.format_version > 1 else None,
            attempt=header.attempt,
            reopenings=header.reopenings,
            follows={extent.file: extent.size for extent in header.follows},
        )

    @cached_property
    def labels(self) -> dict[tuple[Key, Kind], Label]:
        """Where each key of the file is stored. A reduction may be there before its points."""
        declared = self.contents.declared
        found = {
            (self.declaration(tag).key, kind): (tag, kind) for tag, kind in self.contents.labels
        }
        for tag, (key, source) in declared.items():
            if key != source:
                found[key, "scalar"] = tag, "scalar"
        return found

    def declaration(self, tag: str) -> Declared:
        if tag in self.contents.declared:
            return self.contents.declared[tag]
        key = Key(tag, self.directory or None)
        if self.home is not None:  # ours, with the declaration damaged
            # The file's name can confirm a guess.
            guesses = Key(tag), Key(tag, unquote(basename(self.directory)))
            key = next((guess for guess in guesses if self.home in naming.homes(guess)), key)
        return Declared(key, key)

    def preload(self) -> None:
        """Prepare for a caller who will ask for every key, so that one pass serves them all."""
        if self._contents is None:
            self._scan(lambda label: self.size < _SMALL_FILE)

    def load(self) -> None:
        """Hold every point, however large the file is, until `unload`."""
        if self._contents is None or len(self._points) < len(self._contents.labels):
            self._scan(lambda label: True)

    def unload(self) -> None:
        """Free the points that are held. They are read again if they are asked for."""
        self._points.clear()

    def read_unless_reduced(self, key: Key) -> None:
        """Make the first pass as `points` would, but hold no contributions of a reduced key."""
        if self._contents is not None:
            return
        contents, tags = Contents(self.store, self.path), _possible_tags(key)

        def keep(label: Label) -> bool:
            definition = contents.definitions.get(key.name)
            is_wanted = self.size < _SMALL_FILE or label[0] in tags
            return is_wanted and not (definition and definition.reduce)

        self._scan(keep, contents)

    def blocks(self, key: Key, kind: Kind) -> Iterator[Points]:
        """A key's points, read afresh one block at a time."""
        label = self.labels[key, kind]
        for found in Contents(self.store, self.path).scan(self.size, label.__eq__):
            yield from found.values()

    def points(self, key: Key, kind: Kind) -> Points | None:
        if self._contents is None:
            tags = _possible_tags(key)
            self._scan(lambda label: self.size < _SMALL_FILE or label[0] in tags)
        if (label := self.labels.get((key, kind))) is None:
            return None
        if label not in self._points:
            # A caller who keeps coming back is walking the keys: fetch more of them each time.
            missing = (other for other in self.contents.labels if other not in self._points)
            ahead = None if self.size < _SMALL_FILE else _MORE_KEYS_EACH_PASS**self._passes - 1
            self._scan({label, *islice(missing, ahead)}.__contains__)
            self._passes += 1
        if len(self.contents.labels) == 1:  # reading it again costs no more than this call did
            return self._points.pop(label, None)
        return self._points.get(label)

    def value_at(self, offset: int, tag: str) -> Message:
        event = Event.FromString(read_record(partial(self.store.read, self.path), offset))
        return next(value for value in events.values_of(event) if value.tag == tag)

    def damage_reports(self) -> list[str]:
        damage, where = self.contents.damage, self.store.describe(self.path)
        if self.size and self.contents.opened is None:
            start = self.store.read(self.path, 0, min(self.size, 64))
            if b"git-lfs" in start:
                return [f"{where} is a Git LFS pointer, not an event file: run `git lfs pull`"]
            if damage or int.from_bytes(start[:8], "little") > MAX_RECORD_SIZE:
                return [f"{where} is not an event file: no record in it is intact"]
        return [f"{where} is damaged at offset {at}: {damage[at]}" for at in sorted(damage)]

    def _scan(self, keep: Keep, contents: Contents | None = None) -> None:
        contents, parts = contents or Contents(self.store, self.path), defaultdict(list)
        for found in contents.scan(self.size, keep):
            for label, points in found.items():
                parts[label].append(points)
        while parts:
            label, pieces = parts.popitem()
            self._points[label] = Points.joined(pieces)
        self._contents = contents


def are_large(files: Sequence[EventFile]) -> bool:
    """Whether the files are worth a second pass, to save holding their points."""
    return sum(file.size for file in files) > 8 * _SMALL_FILE


def _possible_tags(key: Key) -> tuple[str, str]:
    return key.name, naming.place(key, "run")[1]
