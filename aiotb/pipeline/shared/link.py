"""The link between the callers of one logger and its writer: all that the two sides share.

Points go one way, through the channel. A caller that needs an answer sends a request. The writer
answers a request only after it has written a batch that it took later than the request arrived,
so the answer covers every point that was accepted before.
"""

import contextlib
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass

from aiotb.errors import WriteError
from aiotb.messages import log
from aiotb.pickles import public
from aiotb.pipeline.process.endings import Ending
from aiotb.pipeline.shared.channel import Channel
from aiotb.pipeline.shared.lockless import Alarm, Flag, Tally
from aiotb.pipeline.shared.setup import Setup
from aiotb.pipeline.shared.state import State


@public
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


class Counters:
    """The running totals behind `Stats`. Callers add to `refused`, and the writer to the rest."""

    def __init__(self) -> None:
        self.refused, self.written = Tally(), Tally()
        self.late = self.write_errors = 0


class Request(Flag):
    """A flush or a checkpoint. It is set when it has been met, or when it has failed."""

    def __init__(self, durable: bool = False, checkpoint: str | None = None) -> None:
        super().__init__()
        self.durable, self.checkpoint = durable, checkpoint
        self.failure: BaseException | None = None

    def answer(self, failure: BaseException | None) -> None:
        self.failure = failure
        self.set()


class Link:
    def __init__(self, setup: Setup, wake_writer: Callable[[], None]) -> None:
        self.setup = setup
        self.channel = Channel(setup.options.capacity, wake_writer)
        self.state = State(setup.options.close_timeout)
        self.counters = Counters()
        self.requests: deque[Request] = deque()
        self.alarm = Alarm()
        self.ending: Ending | None = None
        """Why the logger was closed. It is set before closing begins, and never changes."""
        self.before_last_batch: list[Callable[[], None]] = []
        """The writer calls these when it closes, so that the monitor can put in its last sample."""

    def stop(self) -> None:
        """Refuse all further entries and release all who wait. It may be called again."""
        self.channel.end()
        self.state.stop()
        with contextlib.suppress(IndexError):
            while True:
                self.requests.popleft().answer(self.state.failure)

    def reject(self, error: Exception) -> None:
        """Note that a point could not be encoded. The next flush, and closing, raise the error."""
        if self.state.rejection is None:
            location = self.setup.store.location
            log.error("A record for %s could not be encoded", location, exc_info=error)
        self.state.reject(error)

    def stats(self) -> Stats:
        counters = self.counters
        written = counters.written.total()  # read first, so that it never exceeds `accepted`
        accepted = self.channel.accepted()
        dropped = counters.refused.total() + (accepted - written if self._is_over() else 0)
        return Stats(accepted, written, dropped, counters.late, counters.write_errors)

    def write_error(self, cause: BaseException) -> WriteError:
        unwritten = self.channel.accepted() - self.counters.written.total()
        are_kept = unwritten and not (self._is_over() or cause is self.state.rejection)
        error = WriteError(
            f"cannot write to {self.setup.store.location}: {str(cause) or repr(cause)}; "
            f"unwritten points: {unwritten}{', kept for when the fault clears' if are_kept else ''}"
        )
        error.unwritten, error.errno = unwritten, getattr(cause, "errno", None)
        error.__cause__ = cause
        return error

    def _is_over(self) -> bool:
        return self.state.is_reported or self.state.stopped.is_set
