"""One writer as its callers use it: they wake it, ask it to flush, wait for it and close it.

The writer's thread and the process's exit hook keep a handle alive, but never its session. So a
logger that the program drops is collected, and that closes its writer.

`multiprocessing.Pool` and torch's `DataLoader` end their workers with SIGTERM, which runs no exit
hook. Holding the signal for a last write has a price there: `terminate()` would no longer end a
worker that is stuck in C with the GIL. So on a disk, each call in such a worker is *written
through*: it returns only when its points are in the file. The same goes for a call that comes after
the exit hook has run. In a bucket, an object for each call would be far too slow and too costly.

A call on an event loop must not block that loop, and must not be cancelled once it is accepted.
So it only asks for a write, and the loop waits for that write when it shuts down.
"""

import contextlib
import sys
import threading
from collections.abc import AsyncGenerator, Callable
from typing import TypeAlias

from aiotb.errors import ClosedError, WriteError
from aiotb.messages import log
from aiotb.pipeline.caller.waiting import Operation, Wait, block
from aiotb.pipeline.process import crashes, endings, lifecycle, sigterm
from aiotb.pipeline.shared.link import Link, Request
from aiotb.pipeline.shared.lockless import Flag
from aiotb.pipeline.shared.setup import Setup
from aiotb.storage.threads import on_own_thread

MakeThread: TypeAlias = Callable[[Link], threading.Thread]
"""Returns a thread, not yet started, that will run the writer of a link."""

_PROMPT = 0.05  # seconds in which a flush is usually answered

_this_thread = threading.local()


class WriterHandle:
    def __init__(self, setup: Setup, make_thread: MakeThread) -> None:
        self.link = Link(setup, self.wake)
        self.channel, self.state = self.link.channel, self.link.state
        self.successors: list[WriterHandle] = []
        """The writers that threads have proposed for reopening after this one. The first wins."""
        self.writes_through: bool | None = True if lifecycle.is_exiting else None
        """Whether each call must see its points written. None until the first point decides it."""
        self.lanes: dict[object, int] = {}
        """The number of each lane that this writer knows, by a weak reference to its owner."""
        self._thread = make_thread(self.link)
        self._witness = endings.Witness()
        self._rejection_told: Exception | None = None

    def needs_write_through(self) -> bool:
        """Decide for a logger that no `with` block of this process will close.

        Ask at the first point, and not when the logger is made or copied: a child process learns
        that it is a worker only after that.
        """
        return self.link.setup.store.appendable and lifecycle.is_daemon_worker()

    def set_write_through(self, is_needed: bool) -> None:
        self.writes_through = is_needed
        self.channel.allow_fast_path(not is_needed)
        if self.state.is_started and not self.state.is_closing:
            self._watch_sigterm()

    def wake(self) -> None:
        """Make the writer look for work. The first call starts its thread."""
        if not self.state.is_started and self.state.claim_start():
            self._start()
        else:
            self.link.alarm.ring()

    def wait_for(self, flag: Flag) -> Operation[None]:
        """Wait for a flag that the writer will set, for as long as it makes any progress."""
        state = self.state
        while not (flag.is_set or state.is_stalled or on_own_thread()):
            progress = state.progress
            yield Wait(flag, state.patience)
            if not flag.is_set:
                state.give_up_waiting(progress)

    def submit(self, request: Request) -> Request:
        self.link.requests.append(request)
        self.wake()
        if self.state.stopped.is_set:  # the writer may have missed it
            request.answer(self.state.failure)
        return request

    def ask(self, request: Request) -> Operation[BaseException | None]:
        """Send a request and wait for its answer. Return why it was not met, or None."""
        state = self.state
        if not state.is_started or state.is_reported:
            return None
        if not state.is_stalled:
            yield from self.wait_for(self.submit(request))
        return self._failure_of(request)

    def ask_blocking(self, request: Request) -> BaseException | None:
        """As `ask`, for a thread that may flush at every step.

        Waking the writer is the last thing that it does before it sleeps. Otherwise the writer
        wakes only to wait for the GIL, which costs two more switches between threads.
        """
        state = self.state
        if not state.is_started or state.is_reported or state.is_stalled or on_own_thread():
            return block(self.ask(request))
        answered = threading.Lock()
        answered.acquire()
        request.listen(answered.release)
        self.submit(request)
        if not answered.acquire(True, _PROMPT):
            block(self.wait_for(request))
        return self._failure_of(request)

    def hurry(self) -> None:
        """Have the writer begin a round soon, without waiting for it."""
        if len(self.link.requests) < 2:  # the oldest may belong to a round that is under way
            self.submit(Request())

    def write_through(self) -> None:
        """Have all the accepted points written. A failure is left for later calls to raise."""
        if self.state.trouble:
            return
        is_on_event_loop = sys.get_asyncgen_hooks().firstiter is not None  # all kinds set it
        if is_on_event_loop and not lifecycle.is_exiting:
            self.hurry()
            _flush_when_the_loop_ends()
        else:
            block(self.wait_for(self.submit(Request())))

    def begin_flush(self) -> Wait:
        return Wait(self.submit(Request()), self.link.setup.options.close_timeout)

    def begin_close(
        self, *, implicitly: bool = False, leaving_with: BaseException | None = None
    ) -> Wait:
        """Refuse further calls and tell the writer to finish. This never waits and needs no loop.

        After the wait that it returns, call `end_close` to learn the result.
        """
        # Once the interpreter is finalizing, nothing can be written and no traceback formatted.
        if self.link.ending is None and not sys.is_finalizing():
            self.link.ending = self._witness.ending(leaving_with, implicitly)
        seconds_left = self.state.begin_close(implicitly)
        self.channel.allow_fast_path(False)
        self.channel.release_waiters()
        if not self.state.is_started:  # nothing was ever logged, so no thread is needed
            self.channel.end()  # first, or a call could append after it has lost the claim below
            if self.state.claim_start():
                self.link.stop()
        self.wake()
        return Wait(self.state.stopped, 0 if sys.is_finalizing() else seconds_left)

    def end_close(self) -> WriteError | None:
        """Return the error for what was lost, unless nothing was or that has been reported."""
        state = self.state
        if on_own_thread() and not state.stopped.is_set:  # a finalizer here could not wait
            state.leave_report_to_writer()
            return None
        if not state.claim_report():
            return None
        lifecycle.ended(self.link)
        if not state.stopped.is_set:
            timeout = self.link.setup.options.close_timeout
            too_slow = TimeoutError(f"writing did not finish within close_timeout={timeout:g} s")
            return self.link.write_error(state.failure or too_slow)
        if self._thread.is_alive() and not on_own_thread():
            self._thread.join(1)  # it has only to return
        cause = state.failure or state.rejection
        return None if cause is None else self.link.write_error(cause)

    def end_close_and_log(self) -> None:
        error = self.end_close()
        if error is not None:
            log.error("%s", error)

    def _failure_of(self, request: Request) -> BaseException | None:
        """Why the request was not met or, once only, why a point could not be encoded."""
        if not request.is_set:
            return None if on_own_thread() else self.state.trouble
        if request.failure or self.state.rejection is self._rejection_told:
            return request.failure
        self._rejection_told = self.state.rejection
        return self._rejection_told

    def _watch_sigterm(self) -> None:
        """A worker that writes each call through has nothing to lose, and must be quick to end."""
        setup, writes_through = self.link.setup, self.writes_through
        if writes_through is None:
            writes_through = self.needs_write_through()
        if setup.options.flush_on_sigterm and not writes_through:
            sigterm.watch(self.link, setup.options.close_timeout)
        else:
            sigterm.unwatch(self.link)

    def _start(self) -> None:
        try:
            if sys.is_finalizing():
                raise RuntimeError("the interpreter is shutting down")
            lifecycle.started(self.link, self)
            self._watch_sigterm()
            if self.link.setup.keeps_journal:
                endings.watch_exits()
                crashes.watch(self.link, self.link.setup.store)
            self._thread.start()
        except RuntimeError as error:
            self.begin_close()
            self.link.stop()
            lifecycle.ended(self.link)
            location = self.link.setup.store.location
            raise ClosedError(f"cannot start writing to {location}: {error}") from error


def _flush_when_the_loop_ends() -> None:
    """asyncio and trio both close the async generators that are suspended when they shut down."""
    guard = getattr(_this_thread, "guard", None)
    if guard is None or guard.ag_frame is None:
        _this_thread.guard = _flush_on_closing()
        with contextlib.suppress(StopIteration):
            _this_thread.guard.asend(None).send(None)  # runs it as far as its `yield`


async def _flush_on_closing() -> AsyncGenerator[None, None]:
    try:
        yield
    finally:
        lifecycle.flush()
