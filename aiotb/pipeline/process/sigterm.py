"""`flush_on_sigterm`: write first, then let the signal do what it did before."""

import contextlib
import os
import signal
import sys
import threading
from types import FrameType
from typing import Any

from aiotb.pipeline.process import lifecycle

received = 0
"""How many times the handler has seen the signal."""

_users: set[int] = set()
_forking = threading.local()


class _Handler:
    """Each holds its own predecessor, since the program may chain a handler between two of ours."""

    def __init__(self, earlier: Any) -> None:
        self.earlier = signal.SIG_DFL if earlier is None else earlier

    def __call__(self, number: int, frame: FrameType | None) -> None:
        global received
        received += self.earlier != signal.SIG_IGN
        if self.earlier == signal.SIG_DFL:
            try:
                lifecycle.drain()
            finally:
                signal.signal(number, signal.SIG_DFL)
                signal.raise_signal(number)
        lifecycle.flush()  # the program may mean to go on, so the loggers stay open
        if callable(self.earlier):
            self.earlier(number, frame)


def watch(user: int, required: bool) -> None:
    if not isinstance(current := signal.getsignal(signal.SIGTERM), _Handler):
        if threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGTERM, _Handler(current))
        elif required:
            raise ValueError("flush_on_sigterm=True needs the logger to be made on the main thread")
    _users.add(user)


def reinstall() -> None:
    """Put the handler back where C code has replaced it unseen, as a `DataLoader` worker does."""
    current = signal.getsignal(signal.SIGTERM)
    if isinstance(current, _Handler) and threading.current_thread() is threading.main_thread():
        signal.signal(signal.SIGTERM, current)


def forget(user: int) -> None:
    """Leaves the handler until the next `unwatch`: the user's points may still be on their way."""
    _users.discard(user)


def unwatch(user: int) -> None:
    forget(user)
    if not _users and isinstance(current := signal.getsignal(signal.SIGTERM), _Handler):
        with contextlib.suppress(ValueError):  # off the main thread; the handler is harmless
            signal.signal(signal.SIGTERM, current.earlier)


def _hold_for_fork() -> None:
    """Python forgets a handled signal that reaches a child just after the fork."""
    _forking.mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM]) if _users else None


def _release_after_fork() -> None:
    if _forking.mask is not None:
        signal.pthread_sigmask(signal.SIG_SETMASK, _forking.mask)


if sys.platform != "win32":
    os.register_at_fork(
        before=_hold_for_fork,
        after_in_parent=_release_after_fork,
        after_in_child=_release_after_fork,
    )
