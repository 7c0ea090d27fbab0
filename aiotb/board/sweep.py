"""The runs below the given paths, kept up to date for the server's threads.

Requests read one at a time, under one lock, since reading holds the interpreter anyway. Listing
happens outside that lock, on a thread that a request starts, so a board that nobody looks at does
no work.
"""

import contextlib
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from aiotb.board.leaving import stop_if_unwanted
from aiotb.board.snapshot import Snapshot
from aiotb.format.points import Key
from aiotb.messages import warn
from aiotb.reading.live import LiveRuns
from aiotb.reading.opened import OpenRun
from aiotb.storage import is_url, urls

T = TypeVar("T")

_SHORTEST_REST, _SHORTEST_REMOTE_REST = 0.5, 10.0  # seconds between listings
_RUNS_AHEAD = 3
_WORTH_A_THREAD = 1 << 20  # bytes; a pass over fewer seldom lets go of the interpreter
_PATIENCE = 0.5  # seconds that a request waits for a listing, before it uses the previous one


class Sweep:
    """It has no runs until the first `refresh`."""

    def __init__(self, paths: Sequence[str], cache_bytes: int) -> None:
        self.location = ", ".join(map(urls.redacted, paths))
        self._live = LiveRuns(paths, cache_bytes)
        self.cache = self._live.cache
        self.snapshots: dict[str, Snapshot] = {}
        self.version = 0
        """Rises whenever a listing finds a change."""
        self._rest = _SHORTEST_REMOTE_REST if any(map(is_url, paths)) else _SHORTEST_REST
        self._readers = ThreadPoolExecutor(2, "aiotb-reading")
        self._in_order: list[Snapshot] = []
        self._positions: dict[str, int] = {}
        self._lock = threading.RLock()
        self._listing = threading.Lock()  # held from the start of a listing until it is applied
        self._due = 0.0

    @contextlib.contextmanager
    def reading(self, names: Iterable[str] = ()) -> Iterator[dict[str, Snapshot]]:
        """The runs by name, for this thread alone. `names` are the scalars that it will read."""
        for name in names:
            self.cache.expect(name)
        if time.monotonic() >= self._due and self._listing.acquire(blocking=False):
            lister = threading.Thread(target=self._list_again, name="aiotb-listing", daemon=True)
            lister.start()
            lister.join(_PATIENCE)
        with self._lock:
            stop_if_unwanted()
            yield self.snapshots

    def read_ahead(self, snapshot: Snapshot, name: str) -> None:
        """Whoever reads a name in one run goes on to the next runs. Call this while `reading`."""
        position = self._positions[snapshot.name]
        for following in self._in_order[position + 1 : position + 1 + _RUNS_AHEAD]:
            for file in following.run.listing.candidates(Key(name)):
                if file.is_unread and _WORTH_A_THREAD <= file.size <= self.cache.bound // 16:
                    self._readers.submit(file.preload)  # a failure is told in that run's turn

    def refresh(self) -> None:
        """List now, and wait for it."""
        with self._listing:
            self._list()

    def _list_again(self) -> None:
        try:
            self._list()
        except Exception as error:
            warn(f"the runs could not be listed again: {error}", UserWarning)
        finally:
            self._listing.release()

    def _list(self) -> None:
        try:
            runs = self._live.look()
        finally:
            self._due = time.monotonic() + self._rest
        with self._lock:
            self._apply(runs)

    def _apply(self, runs: dict[str, OpenRun]) -> None:
        snapshots = {}
        for name, run in runs.items():
            last = self.snapshots.get(name)
            snapshots[name] = last if last is not None and last.run is run else Snapshot(name, run)
        self.version += snapshots != self.snapshots
        self.snapshots, self._in_order = snapshots, list(snapshots.values())
        self._positions = {name: position for position, name in enumerate(snapshots)}


def answers(
    snapshots: Iterable[Snapshot], question: Callable[[Snapshot], T]
) -> Iterator[tuple[Snapshot, T]]:
    """Each run with its answer. A run that cannot answer is left out, with a warning."""
    for snapshot in snapshots:
        stop_if_unwanted()
        try:
            answer = question(snapshot)
        except Exception as error:
            warn(f"{snapshot.name} could not be read: {error}", UserWarning)
        else:
            yield snapshot, answer


def survey(
    snapshots: Iterable[Snapshot], question: Callable[[Snapshot], set[T]], seconds: float
) -> tuple[set[T], bool]:
    """The union of the runs' answers, and whether there was time to ask all of them.

    It is for questions that open every file. Runs that look unlike the others are asked first, and
    answers are remembered, so each call gets further than the one before.
    """
    snapshots = list(snapshots)
    unlike = {each.directories: each for each in reversed(snapshots)}
    in_order = dict.fromkeys([*reversed(unlike.values()), *snapshots])
    found: set[T] = set()
    deadline = time.monotonic() + seconds
    for snapshot in in_order:
        if time.monotonic() > deadline:
            return found, False
        for _, answer in answers([snapshot], question):
            found |= answer
    return found, True
