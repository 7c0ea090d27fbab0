"""Fetching small event files many at a time: read in turn, each would cost a round trip."""

from collections import defaultdict
from collections.abc import Callable, Mapping
from posixpath import basename, dirname

from aiotb.storage import naming

_MOST_HELD = 1 << 26  # bytes
_LARGEST_FILE = 1 << 20
_MOST_AT_ONCE = 64

Fetch = Callable[[Mapping[str, int]], dict[str, bytes]]


class ReadAhead:
    """Event files only grow, so bytes once fetched stay right while the listed size stands."""

    def __init__(self, fetch: Fetch) -> None:
        self._fetch = fetch
        self._batches: dict[str, dict[str, int]] = {}  # by each path in them
        self._held: dict[str, bytes] = {}
        self._held_bytes = 0

    def expect(self, sizes: Mapping[str, int]) -> None:
        """Plan for a new listing. A key's files are read together, across ranks and by name."""
        groups = defaultdict(list)
        for path in sorted(sizes, key=basename):
            if "tfevents" in basename(path) and 0 < sizes[path] <= _LARGEST_FILE:
                groups[naming.hinted(path)[1] or dirname(path)].append(path)
        batches = {}
        for paths in groups.values():
            # A reader may be in every group at once, and one batch of each must then fit.
            fitting = _MOST_HELD // (2 * len(groups) * max(sizes[path] for path in paths))
            length = max(1, min(fitting, _MOST_AT_ONCE))
            for start in range(0, len(paths), length):
                batch = {path: sizes[path] for path in paths[start : start + length]}
                batches.update(dict.fromkeys(batch, batch))
        self._batches = batches

    def whole(self, path: str) -> bytes:
        """The file as far as it was listed, or nothing if it has to be read by itself."""
        if (batch := self._batches.get(path)) is None:
            return b""
        if len(data := self._held.get(path, b"")) == batch[path]:
            return data
        if self._held_bytes > _MOST_HELD:
            self._held, self._held_bytes = {}, 0
        fetched = self._fetch(
            {
                other: size
                for other, size in batch.items()
                if len(self._held.get(other, b"")) != size
            }
        )
        self._held.update(fetched)
        self._held_bytes += sum(map(len, fetched.values()))
        return fetched.get(path, b"")
