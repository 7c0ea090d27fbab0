"""Measuring the lag of the program's event loop from the monitor's threads.

The monitor sends the loop a ping, which is a callback that notes when it ran. No task is added to
the loop, so there is nothing for the program to cancel or to wait for.
"""

import sys
import threading
from collections.abc import Callable, Iterator
from time import monotonic
from typing import Any


class LoopProbe:
    """Make it on the loop's thread, with `of_running_loop`. All else runs on the monitor's."""

    def __init__(self, loop: Any, root_task: Any = None) -> None:
        """`loop` is an asyncio loop or, with the root of its tasks, trio's token."""
        self.thread = threading.get_ident()
        self.ping_due: float | None = None
        """When the ping that is still unanswered should have run."""
        self.last_lag = 0.0
        """That of the latest ping that was answered."""
        self._loop, self._root_task = loop, root_task
        self._call_soon: Callable[..., object] = (
            loop.run_sync_soon if root_task else loop.call_soon_threadsafe
        )
        self._answered: list[float] = []  # the lag of each ping since the last sample
        self._last_seen_running = monotonic()

    @staticmethod
    def of_running_loop() -> "LoopProbe | None":
        try:
            return LoopProbe(sys.modules["asyncio"].get_running_loop())
        except (KeyError, AttributeError, RuntimeError):
            pass
        try:
            trio = sys.modules["trio.lowlevel"]
            return LoopProbe(trio.current_trio_token(), trio.current_root_task())
        except (KeyError, AttributeError, RuntimeError):
            return None

    @property
    def is_running(self) -> bool:
        """An asyncio loop may stand still between two `run_until_complete`. That is no stall."""
        return bool(self._root_task.child_nurseries if self._root_task else self._loop.is_running())

    def ping(self, due: float) -> None:
        """Send a ping, unless one is under way.

        The lag counts from when the monitor meant to wake, since C code that holds the interpreter
        blocks the monitor together with the loop.
        """
        if not self.is_running:
            self.last_lag, self.ping_due = self.blocked_for() or self.last_lag, None
        elif self.ping_due is None:
            self.ping_due = due = max(due, self._last_seen_running)
            try:
                self._call_soon(self._answer, due)
            except RuntimeError:  # it has just ended
                self.ping_due = None

    def blocked_for(self) -> float:
        due = self.ping_due
        return 0.0 if due is None else monotonic() - due

    def take_worst_lag(self) -> float | None:
        """The worst since the last call; None if the loop has not run in that time."""
        is_live = self.ping_due is not None or self.is_running
        unanswered = [self.blocked_for()] if is_live else []  # first, as the answer may come now
        answered, self._answered = self._answered, []
        return max(unanswered + answered, default=None)

    def tasks(self) -> list[tuple[str, Any]]:
        """The name and the coroutine of each task."""
        if self._root_task:
            return [(task.name, task.coro) for task in _trio_tasks_below(self._root_task)]
        tasks = sys.modules["asyncio"].all_tasks(self._loop)
        return [(task.get_name(), task.get_coro()) for task in tasks]

    def _answer(self, due: float) -> None:
        """This runs on the loop."""
        if due == self.ping_due:  # otherwise the loop stood still in between
            self._last_seen_running = now = monotonic()
            self.last_lag = now - due
            self._answered[:] = [max([self.last_lag, *self._answered])]
            self.ping_due = None


def _trio_tasks_below(root: Any) -> Iterator[Any]:
    pending = [root]
    while pending:
        for nursery in pending.pop().child_nurseries:
            children = list(nursery.child_tasks)
            pending += children
            yield from children
