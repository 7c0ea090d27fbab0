"""A flag, an alarm and a total that threads share without a lock.

So a signal handler or a finalizer may use them, even in the middle of another use.
"""

from _queue import Empty, SimpleQueue  # the C class, which gevent leaves unpatched
from collections import defaultdict
from collections.abc import Callable
from threading import get_ident


class Flag:
    """It is set once, and any thread or event loop can wait for it."""

    def __init__(self) -> None:
        self.is_set = False
        self._listeners: list[Callable[[], object]] = []

    def set(self) -> None:
        self.is_set = True
        while self._listeners:
            try:
                listener = self._listeners.pop()  # atomic, so each listener is called once
            except IndexError:  # another thread took the last one
                return
            listener()

    def listen(self, listener: Callable[[], object]) -> None:
        """Have `listener` called when the flag is set, or now if it is set already."""
        self._listeners.append(listener)
        if self.is_set:
            self.set()

    def wait(self, seconds: float | None) -> None:
        """Block a thread of aiotb's own. A caller waits through `caller/waiting.py`."""
        alarm = Alarm()
        self.listen(alarm.ring)
        alarm.wait(seconds)


class Alarm:
    """How callers wake the writer. Ringing never waits. A ring is kept until it is heard."""

    def __init__(self) -> None:
        self._rings: SimpleQueue[None] = SimpleQueue()

    def ring(self) -> None:
        self._rings.put(None)

    def wait(self, seconds: float | None) -> bool:
        """Block until the alarm has rung, and return False if the time is up first."""
        try:
            self._rings.get(True, seconds)
        except Empty:
            return False
        while not self._rings.empty():
            self._rings.get()
        return True


class Tally:
    """A total that any number of threads add to.

    Without the GIL, two threads that do `total += n` at once lose one addition. Here each thread
    adds to a part of its own.
    """

    def __init__(self) -> None:
        self._parts: dict[int, int] = defaultdict(int)  # by thread

    def add(self, amount: int) -> None:
        self._parts[get_ident()] += amount

    def total(self) -> int:
        return sum(self._parts.copy().values())
