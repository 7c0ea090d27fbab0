"""Recording a crash in native code, such as a segfault or an abort.

No Python can run then. `faulthandler` writes the signal's name and the stack of the crashing thread
to a file, and lets the signal take its course. Here that file is the journal of the process's
oldest open logger, and each later journal names the earlier ones. `attempts/journals.py` reads it.

Where the program has enabled `faulthandler`, or C code handles one of these signals, as a JVM does,
nothing is recorded: a crash then prints and does what it did before.
"""

import contextlib
import faulthandler
import os
import signal
import sys
import weakref
from collections.abc import Callable

from aiotb.pipeline.process import lifecycle, signals
from aiotb.pipeline.process.wrapping import Wrapping
from aiotb.storage import Store
from aiotb.storage.local import LocalStore
from aiotb.storage.threads import RealLock

_NAMES = "SIGSEGV", "SIGABRT", "SIGBUS", "SIGILL", "SIGFPE"
_MOST_EARLIER_FILES = 4

_lock = RealLock()
_journals: dict[object, str | None] = {}  # the path of each user's, oldest first, once it is made
_target: "_Target | None" = None


class _File:
    """`faulthandler` drops its file if the program enables it too. A weak reference shows that."""

    def __init__(self, descriptor: int) -> None:
        self._descriptor = descriptor

    def fileno(self) -> int:
        return self._descriptor

    def flush(self) -> None:
        """Nothing is buffered."""


class _Target:
    """The one descriptor that `faulthandler` is given, and which is pointed at a journal later."""

    def __init__(self) -> None:
        self._descriptor = os.open(os.devnull, os.O_WRONLY)
        file = _File(self._descriptor)
        self._file = weakref.ref(file)
        faulthandler.enable(file, all_threads=False)  # reading a running thread's stack can crash
        self._handlers = _handlers()
        self._hiding = Wrapping(faulthandler, "is_enabled", self._is_enabled_by_program)
        self._hiding.apply()

    def point_at(self, path: str) -> None:
        with contextlib.suppress(OSError):  # deleted already, or no descriptor is left
            opened = os.open(path, os.O_WRONLY | os.O_APPEND)
            os.dup2(opened, self._descriptor, inheritable=False)
            os.close(opened)

    def close(self) -> bool:
        """False if it has to stay, since a handler that C code has set meanwhile may call it."""
        self.point_at(os.devnull)
        if self._file() is not None:
            if _handlers() != self._handlers:
                return False
            faulthandler.disable()
        self._hiding.undo()
        os.close(self._descriptor)
        return True

    def _is_enabled_by_program(self, is_enabled: Callable[[], bool]) -> bool:
        """A program that enables it only if nobody has must still get its report."""
        return self._file() is None and is_enabled()


def watch(user: object, store: Store) -> None:
    """Call this on the program's thread, which then has a spare stack to report an overflow on."""
    global _target
    if not (isinstance(store, LocalStore) and store.appendable):
        return
    with _lock, contextlib.suppress(OSError):
        _journals.setdefault(user)
        is_free = signals.ARE_AVAILABLE and not faulthandler.is_enabled()
        if _target is None and is_free and set(_handlers()) == {signal.SIG_DFL}:
            _target = _Target()


def earlier_files() -> list[str]:
    """The journals in which a crash may be reported in place of one that begins now."""
    with _lock:
        return list(filter(None, _journals.values()))[:_MOST_EARLIER_FILES] if _target else []


def offer(user: object, path: str) -> None:
    """Say where the user's journal is, now that it has been made, or made again."""
    with _lock:
        if user in _journals:
            if _journals[user] is None:
                del _journals[user]  # they are in the order in which they were made
            _journals[user] = path
            _aim()


def unwatch(user: object) -> None:
    """Call this before the journal's ending is written, which nothing may follow."""
    with _lock:
        if user in _journals:
            del _journals[user]
            _aim()


def _aim() -> None:
    global _target
    if _target is None:
        return
    if _journals:
        _target.point_at(next(filter(None, _journals.values()), os.devnull))
    elif not sys.is_finalizing() and _target.close():
        _target = None


def _handlers() -> list[int]:
    return [signals.handler_of(getattr(signal, name)) for name in _NAMES]


def _forget_the_parents() -> None:
    global _lock
    _lock = RealLock()
    _journals.clear()
    _aim()


lifecycle.when_a_writer_ends.append(unwatch)
lifecycle.first_in_a_child.append(_forget_the_parents)
