"""What the process does to its loggers: exit and fork.

Each hook exists once, however many loggers come and go, and holds no logger that has ended.
"""

import atexit
import os
import sys
import threading
import weakref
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


def flush() -> None:
    for wait in [writer.begin_flush() for writer in _writers.copy()]:
        wait.block()


def drain() -> None:
    global ending
    ending = True
    for writer, wait in [(each, each.begin_close(orphaned=True)) for each in _writers.copy()]:
        wait.block()
        writer.report_loss()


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
        _finalizer = util.Finalize(None, drain, exitpriority=-1000)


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
weakref.finalize(drain, lambda: None).detach()
atexit.register(drain)  # on import, so that it runs after the handlers that the program adds
if sys.platform != "win32":
    os.register_at_fork(
        before=lambda: importing.acquire(),
        after_in_parent=lambda: importing.release(),
        after_in_child=_after_fork_in_child,
    )
