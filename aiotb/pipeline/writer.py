"""The writer as its callers see it: a channel, a thread, requests to it, and how it is faring."""

import contextlib
import sys
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from time import monotonic
from typing import NamedTuple

from aiotb.errors import ClosedError, WriteError
from aiotb.pipeline import lifecycle
from aiotb.pipeline.channel import Channel
from aiotb.pipeline.messages import log
from aiotb.pipeline.options import Options
from aiotb.pipeline.routes import Routes
from aiotb.pipeline.signals import Operation, Signal, Wait, on_own_thread
from aiotb.storage import Store
from aiotb.storage.threads import OwnThread


@dataclass(frozen=True)
class Stats:
    """A logger's counters at one moment, in points. A record of any other kind is one point."""

    accepted: int = 0
    """Taken by calls that returned."""
    written: int = 0
    """Handed to storage, late ones included."""
    dropped: int = 0
    """Refused under `on_full="drop"` or `on_error="warn"`, or still unwritten at closing."""
    late: int = 0
    """Stored where TensorBoard does not look, since a higher step was already written."""
    write_errors: int = 0
    """How many times an attempt to write has failed."""


class Setup(NamedTuple):
    """What a writer writes, and as part of which attempt."""

    store: Store
    options: Options
    routes: Routes
    epochs: dict[str | None, int]  # by split; None is for all that have no entry
    attempt: str
    opened: float
    is_copy: bool = False  # a copy adds to its attempt; it never supersedes or rewinds


class Request(Signal):
    """Set when all that was accepted before it is written, or cannot be."""

    def __init__(self, durable: bool = False, checkpoint: str | None = None) -> None:
        super().__init__()
        self.durable, self.checkpoint = durable, checkpoint
        self.failure: BaseException | None = None


class Writer:
    def __init__(self, setup: Setup) -> None:
        self.setup = setup
        shortcut = not (setup.options.silent or lifecycle.ending)
        self.channel = Channel(setup.options.capacity, self.wake, shortcut)
        self.requests: deque[Request] = deque()
        self.opened, self.finished = Signal(), Signal()
        self.deadline: float | None = None  # set when closing begins
        self.orphaned = False  # closed on the program's behalf, not by it
        self.concluded = False  # somebody has been told how it ended
        self.refused = 0
        self.successors: list[Writer] = []  # proposed for reopening after this one
        # The task updates these.
        self.alarm: Callable[[], object] | None = None
        self.failure: BaseException | None = None  # of storage, while it lasts
        self.spoiled: BaseException | None = None  # why a record could not be encoded
        self.written = self.late = self.write_errors = self.progress = 0
        self._thread = OwnThread(self._run, "aiotb-writer")
        self._unstarted = [True]  # whoever pops this decides whether the thread ever runs
        self._stalled_at: int | None = None
        self._spoiled_told: BaseException | None = None

    @property
    def started(self) -> bool:
        return not self._unstarted

    @property
    def closing(self) -> bool:
        return self.deadline is not None

    @property
    def stalled(self) -> bool:
        """Somebody has waited in vain, and the writer has not moved since."""
        return self._stalled_at == self.progress

    @property
    def trouble(self) -> BaseException | None:
        if self.failure is None and self.stalled:
            return TimeoutError(f"storage has not answered for {self._patience:g} s")
        return self.failure

    def wake(self) -> None:
        if self._claim_start():
            self._start()
        elif (alarm := self.alarm) is not None:
            with contextlib.suppress(RuntimeError):  # its loop has just closed
                alarm()

    def until(self, signal: Signal) -> Operation[None]:
        """Wait for the signal, for as long as the writer makes any progress."""
        while not (signal.is_set or self.stalled or on_own_thread()):
            before = self.progress
            yield Wait(signal, self._patience)
            if not signal.is_set and self.progress == before:
                self._stalled_at = before

    def submit(self, request: Request) -> Request:
        self.requests.append(request)
        self.wake()
        if self.finished.is_set:
            request.failure = self.failure
            request.set()
        return request

    def begin_flush(self) -> Wait:
        return Wait(self.submit(Request()), self.setup.options.close_timeout)

    def begin_close(self, *, orphaned: bool = False) -> Wait:
        if self.deadline is None:
            self.orphaned = orphaned
            self.deadline = monotonic() + self.setup.options.close_timeout
        self.orphaned &= orphaned
        self.channel.shut_gate()
        self.channel.turn_away()
        if self._claim_start():
            self.finish()
        self.wake()
        return Wait(self.finished, 0 if sys.is_finalizing() else self.deadline - monotonic())

    def conclude(self) -> WriteError | None:
        """After the wait for closing: what was lost, if that has not been told already."""
        if on_own_thread() and not self.finished.is_set:
            self.orphaned = True  # nobody could wait, so the writer reports for itself
            return None
        if self.concluded:
            return None
        self.concluded = True
        lifecycle.ended(self)
        if not self.finished.is_set:
            timeout = self.setup.options.close_timeout
            late = TimeoutError(f"writing did not finish within close_timeout={timeout:g} s")
            return self.error(self.failure or late)
        if self._thread.is_alive() and not on_own_thread():
            self._thread.join(1)  # it has only to return
        cause = self.failure or self.spoiled
        return None if cause is None else self.error(cause)

    def newly_spoiled(self) -> BaseException | None:
        told, self._spoiled_told = self._spoiled_told, self.spoiled
        return None if told is self.spoiled else self.spoiled

    def report_loss(self) -> None:
        if error := self.conclude():
            log.error("%s", error)

    def error(self, cause: BaseException) -> WriteError:
        unwritten = self.channel.accepted() - self.written
        kept = unwritten and not (self.concluded or self.finished.is_set or cause is self.spoiled)
        error = WriteError(
            f"cannot write to {self.setup.store.location}: {str(cause) or repr(cause)}; "
            f"unwritten points: {unwritten}{', kept for when the fault clears' if kept else ''}"
        )
        error.unwritten, error.errno = unwritten, getattr(cause, "errno", None)
        error.__cause__ = cause
        return error

    def stats(self) -> Stats:
        written = self.written
        accepted = self.channel.accepted()
        lost = accepted - written if self.concluded or self.finished.is_set else 0
        return Stats(accepted, written, self.refused + lost, self.late, self.write_errors)

    def finish(self) -> None:
        """Release every waiter. From here on, calls are refused and requests answer themselves."""
        self.channel.shut_gate()
        self.channel.end()
        self.alarm = None
        self.opened.set()
        self.finished.set()
        while self.requests:
            request = self.requests.popleft()
            request.failure = self.failure
            request.set()

    @property
    def _patience(self) -> float:
        return max(1, self.setup.options.close_timeout)

    def _claim_start(self) -> bool:
        try:
            return self._unstarted.pop()
        except IndexError:
            return False

    def _start(self) -> None:
        try:
            if sys.is_finalizing():
                raise RuntimeError("the interpreter is shutting down")
            lifecycle.started(self)
            self._thread.start()
        except RuntimeError as error:
            self.begin_close()
            self.finish()
            lifecycle.ended(self)
            location = self.setup.store.location
            raise ClosedError(f"cannot start writing to {location}: {error}") from error

    def _run(self) -> None:
        try:
            self._run_task()
        except BaseException as error:
            self.failure = error
            if self.opened.is_set:
                log.error("The writer of %s has stopped", self.setup.store.location, exc_info=error)
        finally:
            if self.orphaned:
                self._report_for_owner()
            self.finish()

    def _run_task(self) -> None:
        with lifecycle.importing:  # protobuf and the rest load here, off the caller's thread
            from aiotb.pipeline.task import WriterTask
        WriterTask(self).run()

    def _report_for_owner(self) -> None:
        if not self.concluded and (cause := self.failure or self.spoiled):
            self.concluded = True
            log.error("%s", self.error(cause))
        lifecycle.ended(self)
