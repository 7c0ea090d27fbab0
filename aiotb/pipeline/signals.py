"""Waiting, described once for both fronts.

An operation that may wait is a generator of `Wait`s. `block` runs one on a plain thread, and
`awaiting.perform` runs one on an event loop.
"""

import contextlib
import threading
from collections.abc import Callable, Generator, Iterator
from time import monotonic
from typing import NamedTuple, TypeAlias, TypeVar

from aiotb.storage.threads import OwnThread

T = TypeVar("T")


class Signal:
    """Set once, from any thread. It takes no lock, so signal handlers and finalizers may use it."""

    def __init__(self) -> None:
        self.is_set = False
        self._listeners: list[Callable[[], object]] = []

    def set(self) -> None:
        self.is_set = True
        while True:
            try:
                listener = self._listeners.pop()
            except IndexError:
                return
            listener()

    def listen(self, listener: Callable[[], object]) -> None:
        self._listeners.append(listener)
        if self.is_set:
            self.set()


class Wait(NamedTuple):
    signal: Signal
    timeout: float

    def block(self) -> None:
        if not (self.signal.is_set or on_own_thread()):
            lock = threading.Lock()
            lock.acquire()
            self.signal.listen(lock.release)
            for seconds in self.periods():
                lock.acquire(timeout=seconds)

    def periods(self) -> Iterator[float]:
        """How long to wait each time. Time that the process spent suspended does not count."""
        left = self.timeout
        while left > 0 and not self.signal.is_set:
            period, began = min(left, max(1, self.timeout / 8)), monotonic()
            yield period
            left -= min(period, monotonic() - began)


Operation: TypeAlias = Generator[Wait, None, T]


def block(operation: Operation[T]) -> T:
    with contextlib.closing(operation):
        while True:
            try:
                wait = next(operation)
            except StopIteration as stop:
                return stop.value  # type: ignore[no-any-return]
            wait.block()


def on_own_thread() -> bool:
    return isinstance(threading.current_thread(), OwnThread)
