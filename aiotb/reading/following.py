"""`follow`: a live run's scalars, as they reach storage."""

import threading
import time
import warnings
from collections import deque
from collections.abc import AsyncIterator, Iterator

import anyio
import anyio.lowlevel
import anyio.to_thread

from aiotb.errors import DamageWarning
from aiotb.reading.updates import News, Poller, Update
from aiotb.storage import Location, StorageOptions, store_at

__all__ = ["Update", "follow"]


def follow(
    path: Location, *, interval: float = 1.0, storage_options: StorageOptions | None = None
) -> AsyncIterator[Update]:
    """Iterate over what a run holds, then for ever over what it gains. It need not exist yet.

    A reduced key gives its contributions, and each rank has updates of its own. A restart is
    announced by `Update.restart`, on an update that may be empty: whoever obeys it holds exactly
    the points that `read` counts. Storage is asked every `interval` seconds, on a worker thread.
    `storage_options` are as for `read`.

    Nothing is held open, so leaving the loop needs no cleaning up. A wait that is cancelled, or
    that raises `OSError`, loses nothing: iterating again goes on from the same place.
    """
    if not 0 < interval < float("inf"):
        raise ValueError(f"interval must be a positive number of seconds, not {interval!r}")
    return _Follower(Poller(store_at(path, storage_options)), interval)


class _Follower(AsyncIterator[Update]):
    """Not an async generator, which would need closing and would end at a cancellation."""

    def __init__(self, poller: Poller, interval: float) -> None:
        self._poller, self._interval = poller, interval
        self._ready: deque[Update | DamageWarning] = deque()
        self._poll: Iterator[News] | None = None
        self._due = 0.0
        self._lock = threading.Lock()  # the thread of a cancelled wait may still be at work

    async def __anext__(self) -> Update:
        """Cancelled, it leaves what it has read for the next call."""
        await anyio.lowlevel.checkpoint()
        while True:
            if not self._ready:
                await anyio.sleep(max(0, self._due - time.monotonic()))
                await anyio.to_thread.run_sync(self._fetch, abandon_on_cancel=True)
                continue
            item = self._ready.popleft()
            if isinstance(item, Update):
                return item
            warnings.warn(item, stacklevel=2)

    def _fetch(self) -> None:
        """Read until one block has something to tell, so that a slow consumer bounds memory."""
        with self._lock:
            if self._ready:
                return
            self._poll = self._poll or self._poller.poll()
            items = next(filter(None, self._poll), None)
            if items:
                self._ready.extend(items)
            else:
                self._poll, self._due = None, time.monotonic() + self._interval
