"""The threads that writing depends on, and those that overlap the waits for slow storage."""

import selectors
import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

T = TypeVar("T")
R = TypeVar("R")

# For their event loops. Unlike epoll, poll keeps no state in the kernel for a fork to disturb.
OwnSelector = getattr(selectors, "PollSelector", selectors.SelectSelector)

_MOST_AT_ONCE = 48
_WAITS_IN_A_ROW = 3  # a busy machine can hold up any one call


class RealThread(threading.Thread):
    def __init__(self, target: Callable[[], object], name: str) -> None:
        super().__init__(target=target, name=name, daemon=True)
        self._while_hosted: threading.Lock | None = None  # held while gevent's greenlet runs

    def start(self) -> None:
        """Start a real thread, even where gevent has turned threads into greenlets.

        A greenlet would write nothing while the trainer computes, and two greenlets of one thread
        cannot each run an event loop. So the greenlet is given a thread to itself.
        """
        monkey = sys.modules.get("gevent.monkey")
        if not (monkey and monkey.is_module_patched("threading")):
            super().start()
            return
        has_started = monkey.get_original("_thread", "allocate_lock")()
        has_started.acquire()
        self._while_hosted = monkey.get_original("_thread", "allocate_lock")()
        self._while_hosted.acquire()
        monkey.get_original("_thread", "start_new_thread")(self._host_greenlet, (has_started,))
        has_started.acquire()

    def run(self) -> None:
        try:
            super().run()
        finally:
            if self._while_hosted is not None:
                self._while_hosted.release()

    def join(self, timeout: float | None = None) -> None:
        """A greenlet's end wakes no other thread, so gevent's `join` would use all its time."""
        if self._while_hosted is None:
            super().join(timeout)
        elif self._while_hosted.acquire(timeout=-1 if timeout is None else timeout):
            self._while_hosted.release()

    def _host_greenlet(self, has_started: threading.Lock) -> None:
        try:
            super().start()
        finally:
            has_started.release()
        super().join()


class OwnThread(RealThread):
    """Finalizers can run on it, and may log, but it never waits for a writer."""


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


def _side_by_side(call: Callable[[T], R], items: Iterator[T]) -> Iterator[R]:
    begun: deque[Future[R]] = deque()
    pool = ThreadPoolExecutor(_MOST_AT_ONCE, "aiotb-reading")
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
