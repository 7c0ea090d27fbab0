"""An event file as it was when its run was listed: its keys, its notes and its points.

Points are kept only where that pays: all those of a small file, and of a large one just the keys
that were asked for. `cache.py` does the keeping.
"""

import contextlib
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from posixpath import basename
from urllib.parse import unquote

from google.protobuf.message import DecodeError

from aiotb.attempts.notes import FileNotes
from aiotb.errors import DamageWarning
from aiotb.format import events
from aiotb.format.framing import MAX_RECORD_SIZE, OVERHEAD, read_record
from aiotb.format.points import Key, Kind, Points
from aiotb.format.schema import Event, Message
from aiotb.messages import warn
from aiotb.reading.cache import Cache, GrowingFile, Keep, Label
from aiotb.reading.contents import Contents, Declared
from aiotb.reading.source import Damage, Source
from aiotb.storage import Store, naming
from aiotb.storage.threads import cached_property

_SMALL_FILE = 1 << 23  # bytes; the first pass for any of its points keeps them all
_HEAD = 2048  # bytes, enough for a file's header and its first declaration
_BLOCK_POINTS = 1 << 16
_MOST_REPORTS = 10  # of damage, for one file in one call


class EventFile(GrowingFile[Contents]):
    def __init__(self, store: Store, path: str, size: int, cache: Cache | None = None) -> None:
        super().__init__(store, path, size, cache)
        self.directory, _, name = path.rpartition("/")
        self.name = name or basename(self.where)  # a store that is one file has no path in it
        self.hinted_rank, self.home = naming.hinted(self.name)

    def parser(self) -> Contents:
        return Contents(self.store, self.path)

    def is_worth_keeping(self, label: Label) -> bool:
        """A file with one key is opened for that key, and the place of a record costs little."""
        if not self.cache.is_live:
            return False
        (tag, kind), expected = label, tuple(self.cache.expected)
        has_one_key = self.home is not None and self.home.layout == "key"
        is_expected = tag in expected or tag.partition("/")[2] in expected  # a split may come first
        return has_one_key or is_expected or kind != "scalar"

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
    def notes(self) -> FileNotes:
        contents, header = self.contents, self.contents.header
        notes = FileNotes(
            self.name,
            contents.supersessions,
            place=(self.hinted_rank, self.home or naming.home_of_others(self.directory)),
            path=self.path,
            description=self.where,
            directory=self.directory,
            rank=self.rank,
            attempt=self.path,
            opened=contents.opened or 0,
            is_guest=naming.is_by_guest(self.name),
            stores_keys=self.stores_keys,
            purges=contents.purges,
        )
        if header is None:
            return notes
        return notes._replace(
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
            ((declared.get(tag) or self.declaration(tag)).key, kind): (tag, kind)
            for tag, kind in self.contents.labels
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

    @cached_property
    def splits(self) -> set[str | None]:
        """The splits of its keys. Unless the layout mixes them, its name or its head tells."""
        if self.home is None:
            return {self.directory or None}
        if self.home.layout == "key" and "/" not in self.directory:
            return {None} if self.directory else set()
        if self.is_unread and self.home.layout != "run":
            first = _first_declared(self.store.read(self.path, 0, _HEAD))
            if first is not None:
                return {first.split}
        return {key.split for key, _ in self.labels}

    def preload(self) -> None:
        """Prepare for a caller who will ask for every key, so that one pass serves them all."""
        self.read(lambda label: self._is_small)

    def read_unless_reduced(self, key: Key) -> None:
        """Make the first pass as `points` would, but keep no contributions of a reduced key.

        A live cache keeps them too, or each new one would cost a pass over all of them.
        """
        definitions, is_wanted = self.contents_so_far.definitions, self._wanted_for(key)

        def keep(label: Label) -> bool:
            is_reduced = key.name in definitions and definitions[key.name].reduce
            return is_wanted(label) and (self.cache.is_live or not is_reduced)

        self.read(keep)

    def points(self, key: Key, kind: Kind) -> Points | None:
        self.read(self._wanted_for(key))
        label = self.labels.get((key, kind))
        return label and self.points_of(label)

    def blocks(self, key: Key, kind: Kind) -> Iterator[Points]:
        """A key's points, one block at a time. Unless the cache is live, they are read afresh."""
        if self.cache.is_live:
            points = self.points(key, kind) or Points.blank()
            for start in range(0, points.size, _BLOCK_POINTS):
                yield points.take(slice(start, start + _BLOCK_POINTS))
        else:
            for found in self.parser().scan(self.size, self.labels[key, kind].__eq__):
                yield from found.values()

    def stream(self, keep: Keep) -> Iterator[dict[Label, Points]]:
        for block in super().stream(keep):
            for outdated in ("labels", "notes"):  # cached properties
                vars(self).pop(outdated, None)
            yield block

    def value_at(self, offset: int, tag: str) -> Message:
        event = Event.FromString(read_record(partial(self.store.read, self.path), offset))
        return next(value for value in events.values_of(event) if value.tag == tag)

    @property
    def damage(self) -> list[Damage]:
        contents, where = self.contents, self.where
        if self.size and contents.opened is None:
            start = self.store.read(self.path, 0, min(self.size, 64))
            if b"git-lfs" in start:
                return [
                    Damage(where, "is a Git LFS pointer, not an event file: run `git lfs pull`")
                ]
            if contents.damage or int.from_bytes(start[:8], "little") > MAX_RECORD_SIZE:
                return [Damage(where, "is not an event file: no record in it is intact")]
        return [Damage(where, reason, at) for at, reason in sorted(contents.damage.items())]

    @property
    def _is_small(self) -> bool:
        """A live cache goes by its spare room instead, since it holds a whole sweep."""
        return self.size < _SMALL_FILE and not self.cache.is_live

    def _wanted_for(self, key: Key) -> Keep:
        """The labels to keep for a key, before the file has said under which tag it lies."""
        tags = key.name, naming.place(key, "run")[1]
        return lambda label: self._is_small or label[0] in tags


def report_damage(files: Iterable[EventFile | Source]) -> None:
    for file in files:
        reports = [str(each) for each in file.damage]
        if len(reports) > _MOST_REPORTS:
            del reports[_MOST_REPORTS:]
            reports[-1] += ", and in more places that `aiotb check` lists"
        for report in reports:
            warn(report, DamageWarning)


def are_large(files: Sequence[EventFile]) -> bool:
    """Whether the files are worth a second pass, to save holding their points."""
    return sum(file.size for file in files) > 8 * _SMALL_FILE


def _first_declared(head: bytes) -> Key | None:
    """The first key that a file's head declares. This is asked of every file, so it is no pass."""
    offset = 0
    with contextlib.suppress(OSError, DecodeError):  # the head has ended, or is damaged
        while True:
            payload = read_record(lambda start, stop: head[start:stop], offset)
            note = Event.FromString(payload).note
            if note.HasField("declaration"):
                return events.key_of(note.declaration)
            offset += len(payload) + OVERHEAD
    return None
