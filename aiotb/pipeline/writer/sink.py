"""What the writer task writes to. `FileSink` writes files, and `ActorSink` feeds Ray's actor."""

from typing import Protocol

from aiotb.pipeline.shared.link import Request
from aiotb.writing.batch import Batch


class Sink(Protocol):
    """The task calls these methods on the writer's thread, one at a time.

    An async method that raises `OSError` has lost nothing, and the task will call it again. Any
    other exception ends the writer. A sink keeps its link's counters up to date, and calls
    `state.advance()` after each piece of work, so that callers do not take it for stuck.
    """

    def is_full(self) -> bool:
        """Whether it holds so much unwritten that further points should stay in the channel."""

    async def open(self) -> None:
        """Get ready for the first batch."""

    def add(self, batch: Batch) -> None:
        """Take a batch, and keep it until `write` has worked.

        The batch is never offered again, so even an `OSError` from here ends the writer.
        """

    async def write(self) -> None:
        """Pass on all that was added."""

    async def commit(self, request: Request) -> None:
        """After `write`, do what a request needs beyond that: sync, or save a checkpoint."""

    def tend(self) -> float:
        """Do what is due between rounds, such as a heartbeat. It raises no `OSError`.

        Return the seconds after which to call this again.
        """

    async def close(self) -> None:
        """Finish, after the last batch has been written."""

    def release(self) -> None:
        """Give up descriptors and threads. This is the last call, however the writer ends."""
