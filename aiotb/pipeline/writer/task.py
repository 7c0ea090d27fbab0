"""The writer task. It works in rounds: take a batch, write it, answer the requests, and sleep.

The task has a thread and an event loop of its own. On the caller's loop it would write nothing
while a training step blocks that loop, and it would be cancelled when `asyncio.run` ends.

A round reads `is_closing` and collects the requests *before* it takes its batch. So the batch holds
every point that was accepted before those requests, or before closing began. A round that fails
loses nothing, because the sink keeps what it could not write. `schedule.py` decides when the next
round begins.
"""

import asyncio
from typing import Protocol

from aiotb.format import buffers
from aiotb.messages import log
from aiotb.pipeline.process import lifecycle
from aiotb.pipeline.shared.batch import Batch
from aiotb.pipeline.shared.link import Link, Request
from aiotb.pipeline.writer.schedule import Schedule
from aiotb.pipeline.writer.tensors import with_values_fetched
from aiotb.storage.threads import OwnSelector


class Sink(Protocol):
    """What the task writes to. `FileSink` writes files, and `ActorSink` feeds Ray's actor.

    The task calls these methods on the writer's thread, one at a time.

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


def run(link: Link, sink: Sink, needs_anyio: bool) -> None:
    """Run the task on this thread until the logger has closed."""
    loop = asyncio.SelectorEventLoop(OwnSelector())
    loop.set_debug(False)
    try:
        if needs_anyio:
            loop.run_until_complete(_load_anyio())
        loop.run_until_complete(_WriterTask(link, sink).work())
    finally:
        sink.release()
        loop.close()


async def _load_anyio() -> None:
    """anyio imports its backend at first use, which would otherwise stall the caller's loop."""
    with lifecycle.importing:
        import anyio

        anyio.get_cancelled_exc_class()


class _WriterTask:
    def __init__(self, link: Link, sink: Sink) -> None:
        self._link, self._sink = link, sink
        self._state, self._location = link.state, link.setup.store.location
        self._is_open = self._has_last_batch = False
        self._due = 0  # how many of the oldest requests this round must answer

    async def work(self) -> None:
        schedule = Schedule(self._link, self._sink.tend)
        while True:
            is_closing = self._state.is_closing
            self._due = asked = len(self._link.requests)
            try:
                await self._round(is_closing)
            except OSError as error:
                self._fail(error)
            if is_closing and (self._state.failure or not self._state.failed_rounds):
                break
            schedule.sleep_until_due(self._due, is_closing, has_answered=asked > 0)
        refused = self._link.counters.refused.total()
        if refused:
            log.warning("%d points for %s were dropped", refused, self._location)

    async def _round(self, is_closing: bool) -> None:
        sink, channel = self._sink, self._link.channel
        if not self._is_open:
            await sink.open()
            self._is_open = True
        if sink.is_full() and not is_closing:
            await sink.write()  # if this fails, the channel fills up and holds the callers back
        while is_closing and self._link.before_last_batch:
            self._link.before_last_batch.pop()()
        if not self._has_last_batch:
            buffers.keep(is_closing or (not self._due and channel.needs_take()))  # in a rush
            batch = channel.take_last() if is_closing else channel.take()
            self._has_last_batch = is_closing
            self._hand_over(batch)
        await sink.write()
        if not is_closing:
            self._succeed()
        while self._due:
            await self._meet(self._link.requests[0])
        if is_closing:
            await sink.close()
            self._succeed()

    def _hand_over(self, batch: Batch) -> None:
        try:
            if batch.attachments:
                batch = with_values_fetched(batch, self._link.reject)
            self._sink.add(batch)
        except OSError as error:  # a retry would succeed without the batch, and so hide the loss
            raise RuntimeError(f"a batch was lost: {error}") from error

    async def _meet(self, request: Request) -> None:
        try:
            await self._sink.commit(request)
        except OSError as error:
            self._link.counters.write_errors += 1
            log.warning("Cannot write to %s: %s", self._location, error)
            self._answer_oldest(error)
        else:
            self._answer_oldest(None)

    def _answer_oldest(self, failure: OSError | None) -> None:
        self._due -= 1
        self._state.advance()
        self._link.requests.popleft().answer(failure)

    def _succeed(self) -> None:
        if self._state.failed_rounds:
            log.info("Writing to %s works again", self._location)
        self._state.succeed_round()

    def _fail(self, error: OSError) -> None:
        self._link.counters.write_errors += 1
        if not self._state.failed_rounds:
            log.warning(
                "Cannot write to %s: %s. Keeping the data and retrying.", self._location, error
            )
        self._state.fail_round(error)
        if self._state.failure is not None:
            self._link.channel.release_waiters()
            while self._due:
                self._answer_oldest(error)
