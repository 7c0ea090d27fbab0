"""Writing a round of files: in turn while storage is fast, side by side when it is slow.

A write on the writer's own thread costs microseconds, and one through a worker some hundreds. So
the writer does its own writes until two in a row have been slow. The rest of the round then goes
through aiofiles to worker threads, and so do later rounds for as long as all their writes are slow.

Workers last for one round, and all the loggers of a process share one allowance of them. A writer
that gets none does its own writes, so storage that is stuck for one logger holds up no other.
"""

import asyncio
import queue
import sys
from collections.abc import Callable, Sequence
from concurrent.futures import Executor, Future
from functools import partial
from time import perf_counter, process_time
from typing import Any, TypeVar

import aiofiles.os

from aiotb.pipeline.process import lifecycle
from aiotb.storage.threads import OwnThread

T = TypeVar("T")

_MOST_WORKERS, _MOST_IN_THE_PROCESS = 16, 32
_SLOW = 0.002  # seconds spent waiting in one write

_permits = [None] * _MOST_IN_THE_PROCESS  # one for each worker that may still start
_in_a_round: set["Overlap"] = set()


class Overlap:
    def __init__(self, known_slow: bool) -> None:
        self._known_slow = self._slow = known_slow

    async def each(self, write: Callable[[T], None], files: Sequence[T]) -> None:
        _in_a_round.add(self)
        try:
            rest = files if self._slow else self._write_while_fast(write, files)
            if rest:
                with _Workers() as workers:
                    on_worker = partial(aiofiles.os.wrap(_was_slow), write, executor=workers)
                    slow = await asyncio.gather(*map(on_worker, rest))
                self._slow = all(slow) or self._known_slow
        finally:
            _in_a_round.discard(self)

    def _write_while_fast(self, write: Callable[[T], None], files: Sequence[T]) -> Sequence[T]:
        """Return the files that are left when storage has proved slow."""
        follows_a_slow_one = False
        for done, file in enumerate(files, 1):
            if not follows_a_slow_one:  # asking for the CPU time costs a system call
                began = perf_counter()
                write(file)
                follows_a_slow_one = perf_counter() - began > _SLOW
            elif follows_a_slow_one := _was_slow(write, file):
                self._slow = True
                return files[done:]
        return ()


def _was_slow(write: Callable[[T], None], file: T) -> bool:
    began, cpu = perf_counter(), process_time()
    write(file)
    took = perf_counter() - began
    # Waiting for the GIL while the program or other writers compute says nothing about storage.
    longest_for_the_gil = 4 * sys.getswitchinterval() * len(_in_a_round)
    return took - min(process_time() - cpu, longest_for_the_gil) > _SLOW


class _Workers(Executor):
    """The standard executor refuses work at exit, and a stuck write in it holds the process."""

    def __init__(self) -> None:
        self._jobs: queue.SimpleQueue[Callable[[], None] | None] = queue.SimpleQueue()
        self._threads: list[OwnThread] = []

    def submit(self, fn: Callable[..., T], /, *args: Any, **kwargs: Any) -> Future[T]:
        future: Future[T] = Future()

        def job() -> None:
            try:
                future.set_result(fn(*args, **kwargs))
            except BaseException as error:
                future.set_exception(error)

        if len(self._threads) < _MOST_WORKERS:
            self._add_thread()
        if self._threads:
            self._jobs.put(job)
        else:
            job()
        return future

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        for _ in self._threads:
            self._jobs.put(None)
        while self._threads:
            self._threads.pop().join()
            _permits.append(None)

    def _add_thread(self) -> None:
        thread = OwnThread(self._work, "aiotb-worker")
        try:
            _permits.pop()
            thread.start()
        except IndexError:  # other loggers have them all
            return
        except RuntimeError:  # some versions of Python start no thread at exit
            _permits.append(None)
            return
        self._threads.append(thread)

    def _work(self) -> None:
        while job := self._jobs.get():
            job()


def _forget_the_parents_workers() -> None:
    _permits[:] = [None] * _MOST_IN_THE_PROCESS
    _in_a_round.clear()


lifecycle.first_in_a_child.append(_forget_the_parents_workers)
