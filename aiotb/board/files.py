"""Event files that are read when first needed, and from then on only where they have grown.

A file keeps the points of some of its labels. What it keeps of a label is always complete, up to
where the file has been read. The cache may make a file forget everything between any two calls,
and the file is then read again.

Callers hold the sweep's lock, except for `Cache.expect`. A pass that is begun ahead of need runs on
another thread, and shares nothing with its file until the file takes its result.
"""

import contextlib
from collections import OrderedDict, defaultdict, deque
from collections.abc import Collection, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import islice
from typing import NamedTuple

from google.protobuf.message import DecodeError

from aiotb.format import events
from aiotb.format.framing import OVERHEAD, read_record
from aiotb.format.points import Key, Kind, Points
from aiotb.format.schema import Event
from aiotb.reading.contents import Contents, Keep, Label
from aiotb.reading.event_file import EventFile
from aiotb.storage import Store

_FILE_BYTES, _LABEL_BYTES, _PIECE_BYTES = 4000, 700, 800  # Python's objects, beside the arrays
_HEAD_BYTES = 2048  # enough for a file's header and its first declaration
_MOST_EXPECTED = 12  # a screenful of charts
_BLOCK_POINTS = 1 << 16
_WORTH_A_THREAD = 1 << 20  # bytes; a pass over fewer seldom lets go of the interpreter


class Cache:
    """Bounds the bytes that files keep. The one that was used longest ago forgets first."""

    def __init__(self, bound: int) -> None:
        self.bound = bound
        self.held = 0
        self.expected: deque[str] = deque(maxlen=_MOST_EXPECTED)
        self.readers = ThreadPoolExecutor(2, "aiotb-reading")
        self._charges: OrderedDict[CachedFile, int] = OrderedDict()

    def expect(self, name: str) -> None:
        """Have the next passes over files keep this name, so that several charts share a pass."""
        if name not in tuple(self.expected):
            self.expected.append(name)

    def has_spare_room(self, size: int) -> bool:
        """Whether to keep points that nobody has asked for yet."""
        return self.held + size < self.bound // 4

    def charge(self, file: "CachedFile", size: int) -> None:
        """Note what a file now holds. That file stays, even if it alone is over the bound."""
        self.release(file)
        while self._charges and self.held + size > self.bound:
            next(iter(self._charges)).forget()
        self._charges[file] = size
        self.held += size

    def touch(self, file: "CachedFile") -> None:
        self._charges.move_to_end(file)

    def release(self, file: "CachedFile") -> None:
        self.held -= self._charges.pop(file, 0)


class _Pass(NamedTuple):
    """What reading a file up to `size` has found."""

    contents: Contents
    size: int
    points: dict[Label, Points]


class CachedFile(EventFile):
    """Its `size` is that of the latest listing."""

    def __init__(self, store: Store, path: str, size: int, cache: Cache) -> None:
        super().__init__(store, path, size)
        self._cache = cache
        self._kept: dict[Label, list[Points]] = {}
        self._seen = 0  # the size at the last pass
        self._misses = 0
        self._begun: Future[_Pass] | None = None
        self._first_key: Key | None = None

    @property
    def contents(self) -> Contents:
        return self._caught_up(())

    def grow(self, size: int) -> None:
        self.size = size
        self._drop_what_is_derived()

    def forget(self) -> None:
        self._cache.release(self)
        self._contents, self._kept, self._misses, self._begun = None, {}, 0, None
        self._drop_what_is_derived()

    def begin_reading(self) -> None:
        """Start the first pass on another thread, if the file is large and there is room."""
        is_unread = self._contents is None and self._begun is None
        if is_unread and _WORTH_A_THREAD <= self.size <= self._cache.bound // 16:
            contents = Contents(self.store, self.path)
            keep = self._worth_keeping(contents, ())
            self._begun = self._cache.readers.submit(_pass_over, contents, self.size, keep)
            self._cache.charge(self, self.size)

    def read_unless_reduced(self, key: Key) -> None:
        """Contributions are kept too, or each new one would cost a pass over all of them."""
        self._caught_up([key.name])

    def blocks(self, key: Key, kind: Kind) -> Iterator[Points]:
        points = self.points(key, kind) or Points.blank()
        for start in range(0, points.size, _BLOCK_POINTS):
            yield points.take(slice(start, start + _BLOCK_POINTS))

    def points(self, key: Key, kind: Kind) -> Points | None:
        contents = self._caught_up([key.name])
        label = self.labels.get((key, kind))
        if label is None or label not in contents.labels:
            return None
        if label not in self._kept:
            self._read_again_for(label)
        self._cache.touch(self)
        pieces = self._kept[label]
        pieces[:] = [Points.joined(pieces)]
        return pieces[0]

    def splits(self) -> set[str | None]:
        """The splits of its keys. Unless the layout mixes them, its name or its head tells."""
        if self.home is None:
            return {self.declaration("").key.split}
        if self._contents is not None or self.home.layout == "run":
            return {key.split for key, _ in self.labels}
        if self.home.layout == "key" and "/" not in self.directory:
            return {None} if self.directory else set()
        if self._first_key is None:
            self._first_key = _first_declared(self.store.read(self.path, 0, _HEAD_BYTES))
        keys = [self._first_key] if self._first_key else [key for key, _ in self.labels]
        return {key.split for key in keys}

    def _drop_what_is_derived(self) -> None:
        for name in ("account", "labels"):
            vars(self).pop(name, None)

    def _caught_up(self, names: Collection[str]) -> Contents:
        """The contents, with the new bytes read."""
        begun, self._begun = self._begun, None
        if begun is not None:
            self._take(begun.result())
        if self._contents is not None and self._seen == self.size:
            return self._contents
        contents = self._contents or Contents(self.store, self.path)
        try:
            self._take(_pass_over(contents, self.size, self._worth_keeping(contents, names)))
        except BaseException:
            self.forget()  # what is kept would have a gap
            raise
        return contents

    def _worth_keeping(self, contents: Contents, names: Collection[str]) -> Keep:
        """What is kept already stays so. A label that is new is kept if it is likely to serve."""
        kept, wanted = set(self._kept), {*names, *self._cache.expected}
        passed_over = contents.labels.keys() - kept
        has_one_key = self.home is not None and self.home.layout == "key"
        keeps_all = has_one_key or self._cache.has_spare_room(self.size - contents.scanned)

        def keep(label: Label) -> bool:
            tag, kind = label
            if label in passed_over:
                return False
            is_wanted = tag in wanted or tag.partition("/")[2] in wanted  # a split may come first
            return label in kept or keeps_all or is_wanted or kind != "scalar"

        return keep

    def _read_again_for(self, label: Label) -> None:
        """A caller who keeps coming back is walking the keys: fetch more of them each time."""
        self._misses += 1
        missing = [other for other in self.contents.labels if other not in self._kept]
        expected = set(self._cache.expected)
        wanted = {label, *islice(missing, 4**self._misses - 4)}
        wanted.update(other for other in missing if other[0] in expected)
        self._take(_pass_over(Contents(self.store, self.path), self.size, wanted.__contains__))

    def _take(self, found: _Pass) -> None:
        self._contents, self._seen = found.contents, found.size
        for label, points in found.points.items():
            self._kept.setdefault(label, []).append(points)
        pieces = [piece for pieces in self._kept.values() for piece in pieces]
        arrays = sum(column.nbytes for piece in pieces for column in piece)
        objects = _LABEL_BYTES * len(found.contents.labels) + _PIECE_BYTES * len(pieces)
        self._cache.charge(self, _FILE_BYTES + objects + arrays)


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


def _pass_over(contents: Contents, size: int, keep: Keep) -> _Pass:
    """Read on from where `contents` has stopped."""
    pieces: dict[Label, list[Points]] = defaultdict(list)
    for block in contents.scan(size, keep):
        for label, points in block.items():
            pieces[label].append(points)
    joined = {label: Points.joined(pieces.pop(label)) for label in list(pieces)}
    return _Pass(contents, size, joined)
