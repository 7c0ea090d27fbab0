"""Waiting, written once for the blocking loggers and the async one.

An *operation* is a call that may have to wait, written as a generator. It yields each thing that
it waits for, and returns its result. `block` runs an operation on a plain thread, and
`awaiting.perform` runs one on an event loop. If the wait is cancelled or interrupted, the
generator is closed, so its `finally` blocks run.
"""

import threading
from collections.abc import Generator, Iterator
from time import monotonic
from typing import Any, NamedTuple, Protocol, TypeAlias, TypeVar

from aiotb.pipeline.shared.lockless import Flag
from aiotb.storage.threads import on_own_thread

T = TypeVar("T")


class Wait(NamedTuple):
    """A wait that ends when the flag is set or the time is up, whichever comes first."""

    flag: Flag
    timeout: float

    def block(self) -> None:
        """Wait on this thread. On one of aiotb's own, which the flag may depend on, do not."""
        if not (self.flag.is_set or on_own_thread()):
            lock = threading.Lock()
            lock.acquire()
            self.flag.listen(lock.release)
            for seconds in self.periods():
                lock.acquire(timeout=seconds)

    def periods(self) -> Iterator[float]:
        """The timeout in parts, so that time which the process spent suspended does not count."""
        left = self.timeout
        while left > 0 and not self.flag.is_set:
            period, began = min(left, max(1, self.timeout / 8)), monotonic()
            yield period
            left -= min(period, monotonic() - began)


class OwnWait(Protocol):
    """A wait for something other than a flag. It knows how to wait in each of the two ways."""

    def block(self) -> None: ...
    def __await__(self) -> Generator[Any, None, None]: ...


Operation: TypeAlias = Generator[Wait | OwnWait, None, T]


def block(operation: Operation[T]) -> T:
    try:
        while True:
            next(operation).block()
    except StopIteration as stop:
        return stop.value  # type: ignore[no-any-return]
    finally:
        operation.close()
