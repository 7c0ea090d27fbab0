"""Exit and fork. The hooks run on whichever thread exits or forks.

At exit, `drain` closes every writer that is still running. In a forked child the writers' threads
are gone, so each session becomes a copy with a new writer. Each hook exists once, however many
loggers come and go, and holds no logger that has ended.
"""

import atexit
import math
import os
import sys
import weakref
from collections.abc import Callable, Iterable
from time import monotonic
from typing import Any, Protocol

from aiotb.storage.threads import RealLock


class Blocker(Protocol):
    @property
    def timeout(self) -> float: ...
    def block(self) -> None: ...
    def _replace(self, *, timeout: float) -> "Blocker": ...


class Drainable(Protocol):
    def begin_flush(self) -> Blocker: ...
    def begin_close(self, *, implicitly: bool = False) -> Blocker: ...
    def end_close_and_log(self) -> None: ...


class Forkable(Protocol):
    def become_copy(self) -> None: ...


is_exiting = False
"""Set once the last drain has begun. After that nobody else will write what a call leaves."""

sessions: "weakref.WeakSet[Forkable]" = weakref.WeakSet()
importing = RealLock()
"""Held by a writer while it imports: a child forked then would inherit half a module."""
when_a_writer_ends: list[Callable[[object], None]] = []
"""Each is called with the writer's link, perhaps more than once."""
first_in_a_child: list[Callable[[], None]] = []
"""Each is called after a fork, before the sessions become copies."""

_writers: dict[object, Drainable] = {}  # by link
_inherited: list[object] = []
_finalizer: Any = None
_awaiting_bootstrap = False


def started(link: object, writer: Drainable) -> None:
    _writers[link] = writer
    if "multiprocessing.util" in sys.modules:
        _watch_multiprocessing(sys.modules["multiprocessing.util"])


def ended(link: object) -> None:
    _writers.pop(link, None)
    if not _writers and _finalizer is not None:
        _finalizer.cancel()
    if not sys.is_finalizing():  # a daemon thread may have been stopped with one of their locks
        for forget in when_a_writer_ends:
            forget(link)


def writers() -> list[Drainable]:
    """Those that have started and not yet ended."""
    return list(_writers.values())


def is_daemon_worker() -> bool:
    """Whether this is a process that its parent will end with SIGTERM, as a `Pool` does."""
    multiprocessing = sys.modules.get("multiprocessing")
    return bool(multiprocessing and multiprocessing.current_process().daemon)


def flush(within: float = math.inf) -> None:
    _block_together([writer.begin_flush() for writer in writers()], within)


def drain(together: bool = False) -> None:
    """Close every writer. Their timeouts run one after another, or else `together`."""
    global is_exiting
    is_exiting = True
    waits = {writer: writer.begin_close(implicitly=True) for writer in writers()}
    if together:
        _block_together(waits.values(), math.inf)
    for writer, wait in waits.items():
        if not together:
            wait.block()
        writer.end_close_and_log()


def _block_together(waits: Iterable[Blocker], within: float) -> None:
    began = monotonic()
    for wait in waits:
        wait._replace(timeout=min(wait.timeout, within) - (monotonic() - began)).block()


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
    importing = RealLock()
    _finalizer = None
    # These are never collected, since their loops would then try to finish their work.
    _inherited.extend(_writers.values())
    _writers.clear()
    for forget in first_in_a_child:
        forget()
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
