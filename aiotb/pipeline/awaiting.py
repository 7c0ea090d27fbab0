"""Waiting on the caller's event loop. This is the only module that asks which loop that is."""

import asyncio
import contextlib
import sys
from collections.abc import Callable
from time import monotonic, time
from typing import TypeVar

import anyio

from aiotb.pipeline.signals import Operation, Wait

T = TypeVar("T")

_TIME_SLICE = 0.002


class Pacer:
    """Lets calls on asyncio skip their checkpoint within a slice of time. On trio none does.

    Slices are in wall time, which a call reads anyway. A clock that jumps only ends one early.
    """

    def __init__(self) -> None:
        self.slice_start = self.slice_end = 0.0

    async def checkpoint(self) -> None:
        if not _on_asyncio():
            self.slice_end = 0.0
            await sys.modules["trio"].lowlevel.checkpoint()
        elif not self.slice_start <= time() < self.slice_end:
            ended = self.slice_end
            await asyncio.sleep(0)
            # Only the first task back opens a slice: one per turn of the loop, however many log.
            if self.slice_end == ended:
                self.slice_start = time()
                self.slice_end = self.slice_start + _TIME_SLICE


async def perform(operation: Operation[T]) -> T:
    with contextlib.closing(operation):
        while True:
            try:
                wait = next(operation)
            except StopIteration as stop:
                return stop.value  # type: ignore[no-any-return]
            await _wait(wait)


async def outlast_cancellation(wait: Wait) -> BaseException | None:
    """Wait to the end. Returns a native cancellation that arrived, for the caller to raise."""
    deadline, cancellation = monotonic() + wait.timeout, None
    with anyio.CancelScope(shield=True):
        while not wait.signal.is_set and (left := deadline - monotonic()) > 0:
            try:
                await _wait(Wait(wait.signal, left))
            except asyncio.CancelledError as error:  # no shield stops `task.cancel()`
                cancellation = error
    return cancellation


async def _wait(wait: Wait) -> None:
    # anyio's own way in from a thread would make the writer wait for this loop.
    if _on_asyncio():  # natively, so that entering a logger imports nothing on the loop
        woken = asyncio.Event()
        wait.signal.listen(_waker(asyncio.get_running_loop().call_soon_threadsafe, woken.set))
        for seconds in wait.periods():
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(seconds):
                    await woken.wait()
    else:
        event, token = anyio.Event(), sys.modules["trio"].lowlevel.current_trio_token()
        wait.signal.listen(_waker(token.run_sync_soon, event.set))
        for seconds in wait.periods():
            with anyio.move_on_after(seconds):
                await event.wait()


def _waker(call_soon: Callable[..., object], wake: Callable[[], None]) -> Callable[[], None]:
    def from_any_thread() -> None:
        with contextlib.suppress(RuntimeError):  # the loop is gone, and its waiter with it
            call_soon(wake)

    return from_any_thread


def _on_asyncio() -> bool:
    try:
        return asyncio.current_task() is not None
    except RuntimeError:
        return False
