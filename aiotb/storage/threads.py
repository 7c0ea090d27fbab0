"""The threads that writing depends on, and those that overlap the waits for slow storage."""

import _thread
import contextlib
import functools
import os
import selectors
import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING, Any, TypeVar

T = TypeVar("T")
R = TypeVar("R")

# For their event loops. Unlike epoll, poll keeps no state in the kernel for a fork to disturb.
OwnSelector = getattr(selectors, "PollSelector", selectors.SelectSelector)
# gevent leaves this one alone. Its own locks may raise in a thread that waits for another thread.
RealLock = _thread.RLock  # type: ignore[attr-defined, unused-ignore]

_MOST_AT_ONCE = 48
_WAITS_IN_A_ROW = 3  # a busy machine can hold up any one call

if TYPE_CHECKING or sys.version_info >= (3, 12):
    from functools import cached_property as cached_property
else:

    class cached_property(functools.cached_property):
        """Python 3.11's has one lock for all instances, so no two runs could be read at once."""

        def __init__(self, function: Callable[[Any], Any]) -> None:
            super().__init__(function)
            self.lock = contextlib.nullcontext()


class RealThread(threading.Thread):
    def __init__(self, target: Callable[[], object], name: str) -> None:
        super().__init__(target=target, name=name, daemon=True)
        self._until_run: Any = None  # under gevent, locks that are held until it runs and ends
        self._until_end: Any = None

    def start(self) -> None:
        """Start a real thread, even where gevent has turned threads into greenlets.

        A greenlet would write nothing while the trainer computes, and two greenlets of one thread
        cannot each run an event loop. So the greenlet is given a thread to itself.
        """
        if not gevent_has_patched("threading"):
            super().start()
            return
        original = sys.modules["gevent.monkey"].get_original
        new_lock, start_thread = original("_thread", ["allocate_lock", "start_new_thread"])
        self._until_run, self._until_end = new_lock(), new_lock()
        self._until_run.acquire()
        self._until_end.acquire()
        start_thread(self._host_greenlet, ())
        self._until_run.acquire()

    def run(self) -> None:
        if self._until_run:  # here and not in the host, to which the target may never yield
            self._until_run.release()
        try:
            super().run()
        finally:
            if self._until_end:
                self._until_end.release()

    def join(self, timeout: float | None = None) -> None:
        """A greenlet's end wakes no other thread, so gevent's `join` would use all its time."""
        if self._until_end is None:
            super().join(timeout)
        elif self._until_end.acquire(timeout=-1 if timeout is None else timeout):
            self._until_end.release()

    def _host_greenlet(self) -> None:
        super().start()
        super().join()


class OwnThread(RealThread):
    """Finalizers can run on it, and may log, but it never waits for a writer."""


def gevent_has_patched(module: str) -> bool:
    monkey = sys.modules.get("gevent.monkey")
    return bool(monkey and monkey.is_module_patched(module))


def on_own_thread() -> bool:
    return isinstance(threading.current_thread(), OwnThread)


def overlapped(call: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
    """As `map`, but once the calls are seen to wait more than they work, many are made at once.

    On NFS or Lustre each call costs milliseconds. On a local disk, threads would only be slower.
    """
    left, waits = iter(items), 0
    for item in left:
        began, worked = time.perf_counter(), time.thread_time()
        result = call(item)
        has_waited = time.perf_counter() - began > 3 * (time.thread_time() - worked) + 1e-4
        waits = waits + 1 if has_waited else 0
        yield result
        if waits == _WAITS_IN_A_ROW and not on_own_thread():  # a writer may be running at exit
            yield from _side_by_side(call, left)


def _share_one_core() -> None:
    """The GIL lets one of these threads run at a time, and handing it to another core is dear."""
    if hasattr(os, "sched_setaffinity") and getattr(sys, "_is_gil_enabled", lambda: True)():
        with contextlib.suppress(OSError):  # a sandbox may forbid it
            cores = sorted(os.sched_getaffinity(0))
            os.sched_setaffinity(0, [cores[os.getpid() % len(cores)]])  # of this thread alone


def _side_by_side(call: Callable[[T], R], items: Iterator[T]) -> Iterator[R]:
    from concurrent.futures import Future, ThreadPoolExecutor  # logging never needs these

    begun: deque[Future[R]] = deque()
    pool = ThreadPoolExecutor(_MOST_AT_ONCE, "aiotb-reading", _share_one_core)
    try:
        for item in items:
            try:
                begun.append(pool.submit(call, item))
            except RuntimeError:  # no thread can be started, as at exit
                yield from (begun.popleft().result() for _ in range(len(begun)))
                yield call(item)
            if len(begun) > 2 * _MOST_AT_ONCE:
                yield begun.popleft().result()
        yield from (each.result() for each in begun)
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
