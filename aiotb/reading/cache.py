"""Files that may grow, and the bounded cache of what has been read of them.

A `GrowingFile` is a file at one listed size. What has been read of it lies in the cache, under its
path, so the same file in a later listing goes on from where this one stopped. That is of two kinds:

- Its *notes* are all that its parser gathers: which labels it has, its header, its hparams.
- Its *points* are kept only for some labels. What is kept of a label is always complete, up to
  where the file has been read.

The cache may drop either between any two calls, and the file is then read again. Any thread may
call, and the passes over one file take turns.
"""

import itertools
import threading
from abc import ABC, abstractmethod
from collections import OrderedDict, defaultdict, deque
from collections.abc import Callable, Iterator
from typing import Any, Generic, Protocol, TypeAlias, TypeVar

import numpy as np

from aiotb.format.points import Kind, Points, compacted
from aiotb.storage import Store
from aiotb.storage.threads import cached_property

Label: TypeAlias = tuple[str, Kind]  # a tag, and the kind of its values
Keep: TypeAlias = Callable[[Label], bool]

CACHE_BYTES = 1 << 29

_FILE_BYTES, _LABEL_BYTES, _PIECE_BYTES = 4000, 700, 800  # Python's objects, beside the arrays
_POINT_BYTES = sum(column.itemsize for column in Points.blank())
_MOST_EXPECTED = 12  # a screenful of charts
_MORE_LABELS_EACH_PASS = 4  # times as many as in the pass before
_MOST_LOOSE_POINTS = 1 << 19


class Parser(Protocol):
    """Makes one pass over a file of some format, and can go on with it when the file has grown."""

    labels: dict[Label, None]
    """Those that it has met, in order of appearance."""

    def scan(self, size: int, keep: Keep) -> Iterator[dict[Label, Points]]:
        """The points of each further block, up to `size`, under the labels that `keep` wants."""


P = TypeVar("P", bound=Parser)


class _Entry:
    """What has been read of one file."""

    def __init__(self, parser: Any) -> None:
        self.parser = parser
        self.size = 0  # how far the parser has been given the file
        self.points: dict[Label, list[Points]] = {}  # replaced whole, since the cache may empty it
        self.extra_passes = 0
        self.lock = threading.Lock()  # held during a pass
        self.note_bytes = self.point_bytes = 0
        self.last_use = 0


class Cache:
    """Holds what has been read of files, in about `bound` bytes.

    A cache is *live* if its files will be asked the same questions again after they have grown.
    It then also keeps points that were not asked for, while it has much room.
    """

    def __init__(self, bound: int = CACHE_BYTES, *, is_live: bool = False) -> None:
        self.bound, self.is_live = bound, is_live
        self.expected: deque[str] = deque(maxlen=_MOST_EXPECTED)
        self._entries: dict[str, _Entry] = {}  # the oldest first
        self._with_points: OrderedDict[_Entry, None] = OrderedDict()  # the last used last
        self._note_bytes = self._point_bytes = 0
        self._clock = itertools.count(1)
        self._lock = threading.Lock()

    @property
    def held(self) -> int:
        return self._note_bytes + self._point_bytes

    @property
    def has_points(self) -> bool:
        return bool(self._with_points)

    def expect(self, name: str) -> None:
        """Have the next passes over files keep this name, so that several charts share a pass."""
        if name not in tuple(self.expected):
            self.expected.append(name)

    def has_spare_room(self, size: int) -> bool:
        """Whether to keep points that nobody has asked for yet."""
        return self.is_live and self.held + size < self.bound // 4

    def get(self, where: str) -> _Entry | None:
        return self._entries.get(where)

    def add(self, where: str, parser: Parser) -> _Entry:
        with self._lock:
            return self._entries.setdefault(where, _Entry(parser))

    def forget(self, where: str) -> None:
        with self._lock:
            self._drop(where)

    def keep(self, where: str, entry: _Entry, points: dict[Label, list[Points]]) -> None:
        """Give an entry these points, and make room. It stays even if it alone is too large."""
        pieces = [piece for pieces in points.values() for piece in pieces]
        point_bytes = sum(_PIECE_BYTES + piece.size * _POINT_BYTES for piece in pieces)
        note_bytes = _FILE_BYTES + _LABEL_BYTES * len(entry.parser.labels)
        with self._lock:
            self._drop_points(entry)
            if self._entries.get(where) is not entry:  # it was forgotten during its pass
                return
            self._note_bytes += note_bytes - entry.note_bytes
            self._point_bytes += point_bytes
            entry.points, entry.note_bytes, entry.point_bytes = points, note_bytes, point_bytes
            while self._note_bytes > self.bound // 4 * 3 and next(iter(self._entries)) != where:
                self._drop(next(iter(self._entries)))
            while self._with_points and self.held > self.bound:
                self._drop_points(self._least_needed(entry))
            if points:
                self._with_points[entry] = None
                entry.last_use = next(self._clock)

    def use(self, entry: _Entry) -> None:
        """Note that an entry's points were used as they are. `keep` would count them all again."""
        with self._lock:
            if entry in self._with_points:
                self._with_points.move_to_end(entry)
                entry.last_use = next(self._clock)

    def _least_needed(self, newcomer: _Entry) -> _Entry:
        """The entry whose points go, to make room for the newcomer's.

        As a rule it is the one that has been unused the longest. But a board goes round and round
        its runs, and then that is the very one which it needs next, so every run would be read
        again in every round. A round shows in that all entries have been used since the newcomer
        last was. The one that was used last is then the one that can wait the longest.
        """
        oldest = next(iter(self._with_points))
        is_round = 0 < newcomer.last_use < oldest.last_use
        return next(reversed(self._with_points)) if is_round else oldest

    def _drop_points(self, entry: _Entry) -> None:
        self._with_points.pop(entry, None)
        self._point_bytes -= entry.point_bytes
        entry.points, entry.point_bytes = {}, 0

    def _drop(self, where: str) -> None:
        entry = self._entries.pop(where, None)
        if entry is not None:
            self._drop_points(entry)
            self._note_bytes -= entry.note_bytes


class GrowingFile(ABC, Generic[P]):
    """A file as far as it was listed. It is read only as far as need be, and each byte once.

    The first question costs one pass, which gathers the notes. Points cost another pass only if
    the first did not keep them. A subclass gives the parser, and says what is worth keeping.
    """

    def __init__(self, store: Store, path: str, size: int, cache: Cache | None = None) -> None:
        self.store, self.path, self.size = store, path, size
        self.cache = cache or Cache()

    @cached_property
    def where(self) -> str:
        return self.store.describe(self.path)

    @abstractmethod
    def parser(self) -> P:
        """A new parser, at the start of the file."""

    def is_worth_keeping(self, label: Label) -> bool:
        """Whether a pass keeps the points of a label that it was not asked for."""
        return True

    @property
    def contents(self) -> P:
        """The parser, once it has been through all of the file."""
        entry = self.cache.get(self.where)
        if entry is None or entry.size < self.size:
            return self.read(lambda label: False)
        parser: P = entry.parser
        return parser

    @property
    def contents_so_far(self) -> P:
        parser: P = self._entry().parser
        return parser

    @property
    def is_unread(self) -> bool:
        return self.cache.get(self.where) is None

    def read(self, wanted: Keep) -> P:
        """Read the bytes that are new. Of the labels that first appear there, keep the wanted."""
        entry = self._entry()
        with entry.lock:
            if entry.size < self.size:
                self._catch_up(entry, wanted)
            parser: P = entry.parser
        return parser

    def stream(self, keep: Keep) -> Iterator[dict[Label, Points]]:
        """Hand over the new points block by block, and keep none. The cache must be the caller's.

        Between two blocks, `contents` tells of the file up to there. If storage fails, the next
        call goes on from the same place.
        """
        entry = self._entry()
        size, entry.size = entry.size, self.size
        try:
            yield from entry.parser.scan(self.size, keep)
            size = self.size
        finally:
            entry.size = size
            self.cache.keep(self.where, entry, {})

    def points_of(self, label: Label) -> Points | None:
        """All the points of a label. They are read-only if the cache keeps them."""
        entry = self._entry()
        with entry.lock:
            kept = self._catch_up(entry, label.__eq__) if entry.size < self.size else entry.points
            if label not in entry.parser.labels:
                return None
            if label not in kept:
                kept = self._read_again(entry, kept, self._wanted_with(label, entry))
            points = Points.joined(kept.get(label, []))
            if len(entry.parser.labels) == 1 and not self.cache.is_live:
                self.unload()  # reading it again costs no more than this call did
                return points
            for column in points:
                column.flags.writeable = False
            if kept is entry.points and len(kept.get(label, [])) == 1:
                self.cache.use(entry)
            else:
                self.cache.keep(self.where, entry, kept | {label: [points]})
        return points

    def load(self) -> None:
        """Keep every point, however large the file is, until `unload`."""
        self.read(lambda label: True)
        entry = self._entry()
        with entry.lock:
            kept = entry.points
            if missing := entry.parser.labels.keys() - kept:
                self._read_again(entry, kept, missing)

    def unload(self) -> None:
        """Free the points that are kept. They are read again if they are asked for."""
        entry = self.cache.get(self.where) if self.cache.has_points else None
        if entry is not None and entry.points:
            self.cache.keep(self.where, entry, {})

    def _entry(self) -> _Entry:
        return self.cache.get(self.where) or self.cache.add(self.where, self.parser())

    def _catch_up(self, entry: _Entry, wanted: Keep) -> dict[Label, list[Points]]:
        kept = entry.points
        passed_over = entry.parser.labels.keys() - kept
        keeps_all = self.cache.has_spare_room(self.size - entry.size)

        def keep(label: Label) -> bool:
            if label in passed_over:
                return False
            return label in kept or keeps_all or wanted(label) or self.is_worth_keeping(label)

        try:
            found = _gathered(entry.parser.scan(self.size, keep))
        except BaseException:  # what is kept would have a gap
            entry.parser, entry.size = self.parser(), 0
            self.cache.keep(self.where, entry, {})
            raise
        entry.size = self.size
        kept = kept | {label: [*kept.get(label, []), points] for label, points in found.items()}
        self.cache.keep(self.where, entry, kept)
        return kept

    def _wanted_with(self, label: Label, entry: _Entry) -> set[Label]:
        """A caller who keeps coming back is walking the labels: fetch more of them each time."""
        missing = [other for other in entry.parser.labels if other not in entry.points]
        ahead = _MORE_LABELS_EACH_PASS ** min(entry.extra_passes, 12) - 1
        entry.extra_passes += 1
        return {label, *missing[:ahead], *filter(self.is_worth_keeping, missing)}

    def _read_again(
        self, entry: _Entry, kept: dict[Label, list[Points]], wanted: set[Label]
    ) -> dict[Label, list[Points]]:
        found = _gathered(self.parser().scan(entry.size, wanted.__contains__))
        kept = kept | {label: [points] for label, points in found.items()}
        self.cache.keep(self.where, entry, kept)
        return kept


def _gathered(blocks: Iterator[dict[Label, Points]]) -> dict[Label, Points]:
    piles: dict[Label, _Pile] = defaultdict(_Pile)
    for block in blocks:
        for label, points in block.items():
            piles[label].add(points)
    return {label: piles.pop(label).joined() for label in list(piles)}


class _Pile:
    """One label's points during a pass.

    Joining all the pieces at the end would need twice their memory. So a long curve's pieces are
    poured into buffers as they come, which the system can enlarge without a copy.
    """

    def __init__(self) -> None:
        self._pieces: list[Points] = []
        self._count = 0
        self._buffers: list[bytearray] = []  # one for each column

    def add(self, points: Points) -> None:
        self._pieces.append(points)
        self._count += points.size
        if self._count > _MOST_LOOSE_POINTS:
            self._buffers = self._buffers or [bytearray() for _ in points]
            for piece in self._pieces:
                for buffer, column in zip(self._buffers, piece, strict=True):
                    buffer += np.ascontiguousarray(column).data
            self._pieces.clear()

    def joined(self) -> Points:
        if not self._buffers:
            return Points.joined(self._pieces)
        columns = zip(self._buffers, Points.blank(), strict=True)
        points = Points(*(np.frombuffer(buffer, like.dtype) for buffer, like in columns))
        return points._replace(counts=compacted(points.counts))
