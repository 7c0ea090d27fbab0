"""What the process does to its loggers: exit, SIGTERM and fork.

Each hook exists once, however many loggers come and go, and holds no logger that has ended.
"""

import atexit
import contextlib
import os
import signal
import sys
import threading
import weakref
from types import FrameType
from typing import Any, Protocol

from aiotb.pipeline.signals import Wait


class Drainable(Protocol):
    def begin_flush(self) -> Wait: ...
    def begin_close(self, *, orphaned: bool = False) -> Wait: ...
    def report_loss(self) -> None: ...


class Forkable(Protocol):
    def become_copy(self) -> None: ...


ending = False
"""Set once the last drain has begun. After that nobody else will write what a call leaves."""

sessions: "weakref.WeakSet[Forkable]" = weakref.WeakSet()
importing = threading.RLock()
"""Held by a writer while it imports: a child forked then would inherit half a module."""

_writers: set[Drainable] = set()
_inherited: list[object] = []
_sigterm_users: set[object] = set()
_earlier_handler: Any = signal.SIG_DFL
_finalizer: Any = None
_awaiting_bootstrap = False


def started(writer: Drainable) -> None:
    _writers.add(writer)
    if multiprocessing_util := sys.modules.get("multiprocessing.util"):
        _watch_multiprocessing(multiprocessing_util)


def ended(writer: Drainable) -> None:
    _writers.discard(writer)
    if not _writers and _finalizer is not None:
        _finalizer.cancel()


def watch_sigterm(user: object, required: bool) -> None:
    global _earlier_handler
    if signal.getsignal(signal.SIGTERM) is not _on_sigterm and not _sigterm_users:
        if threading.current_thread() is not threading.main_thread():
            if not required:
                return
            raise ValueError("flush_on_sigterm=True needs the logger to be made on the main thread")
        _earlier_handler = signal.signal(signal.SIGTERM, _on_sigterm)
    _sigterm_users.add(user)


def forget_sigterm(user: object) -> None:
    """Leaves the handler in place: the user's points may still be on their way."""
    _sigterm_users.discard(user)


def unwatch_sigterm(user: object) -> None:
    forget_sigterm(user)
    if not _sigterm_users and signal.getsignal(signal.SIGTERM) is _on_sigterm:
        with contextlib.suppress(ValueError):  # off the main thread; the handler is harmless
            signal.signal(signal.SIGTERM, _earlier_handler or signal.SIG_DFL)


def _drain() -> None:
    global ending
    ending = True
    for writer, wait in [(each, each.begin_close(orphaned=True)) for each in _writers.copy()]:
        wait.block()
        writer.report_loss()


def _on_sigterm(number: int, frame: FrameType | None) -> None:
    if _earlier_handler in (signal.SIG_DFL, None):
        try:
            _drain()
        finally:
            signal.signal(number, signal.SIG_DFL)
            signal.raise_signal(number)
        return
    # The program may mean to go on, so the loggers stay open.
    for wait in [writer.begin_flush() for writer in _writers.copy()]:
        wait.block()
    if callable(_earlier_handler):
        _earlier_handler(number, frame)


def _watch_multiprocessing(util: Any) -> None:
    """multiprocessing's forked children leave by `os._exit`, which skips `atexit`."""
    global _finalizer, _awaiting_bootstrap
    if sys.modules["multiprocessing"].parent_process() is None:
        # A child that is still importing its main module looks like this too, and is about to
        # clear its finalizers. It then runs these callbacks.
        if not _awaiting_bootstrap:
            _awaiting_bootstrap = True
            util.register_after_fork(_watch_multiprocessing, lambda watch: _writers and watch(util))
    elif _finalizer is None or not _finalizer.still_active():
        _finalizer = util.Finalize(None, _drain, exitpriority=-1000)


def _after_fork_in_child() -> None:
    global _finalizer, importing
    importing = threading.RLock()
    _finalizer = None
    _inherited.extend(_writers)  # never collected: their loops would try to finish their work
    _writers.clear()
    for session in list(sessions):
        session.become_copy()


# The first finalizer registers the exit hook of them all. It must run after the drain, since
# file systems close their connections in it.
weakref.finalize(_drain, lambda: None).detach()
atexit.register(_drain)  # on import, so that it runs after the handlers that the program adds
if sys.platform != "win32":
    os.register_at_fork(
        before=lambda: importing.acquire(),
        after_in_parent=lambda: importing.release(),
        after_in_child=_after_fork_in_child,
    )
