"""The logger for asyncio, uvloop and trio."""

from collections.abc import Awaitable, Callable, Coroutine, Generator
from time import time
from types import TracebackType
from typing import TYPE_CHECKING, Any, Self

import anyio

from aiotb.loggers.blocking import SyncLogger, blocking_view
from aiotb.loggers.calls import Calls
from aiotb.pickles import public
from aiotb.pipeline.caller import awaiting
from aiotb.pipeline.caller.waiting import Operation
from aiotb.pipeline.shared.batch import Entry
from aiotb.settings.options import Checkpoint

if TYPE_CHECKING:
    from aiotb.queries.runs import Run


@public
class Logger(Calls[Coroutine[Any, Any, None], Awaitable[None]]):
    """Logs one run from any number of tasks, threads and loops.

    A call waits only while the channel, the bounded queue in front of the writer, is full. A call
    that is cancelled logs nothing, unless its own description says otherwise. Leaving `async with`
    writes all that was accepted, however the block is left.
    """

    _may_block = False

    async def __aenter__(self) -> Self:
        """Raises `WriteError` if the run cannot be written. Cancelled, it closes the logger."""
        if isinstance(self._pacer, _WatchedPacer):
            self._pacer.watch_running_loop()
        await awaiting.perform(self._session.enter())
        return self

    async def __aexit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        await self._close(leaving_with=error)

    @property
    def sync(self) -> SyncLogger:
        """The same run, with blocking calls."""
        return blocking_view(self._session)

    async def scalar(
        self,
        name: str,
        value: Any,
        step: Any,
        *,
        split: str | None = None,
        count: int = 1,
        wall_time: float | None = None,
    ) -> None:
        """Log one number. `count` is its weight in a mean.

        The value is taken when the coroutine starts, which for a new task is not at once.
        """
        now = time()
        if (
            wall_time is None
            and self._pacer.slice_start <= now < self._pacer.slice_end
            and self._session.try_scalar(name, value, step, split, count, now)
        ):
            return
        packer = self._session.packer
        await self._put(packer.scalars([name], [value], step, split, count, wall_time))

    async def flush(self, *, durable: bool = False) -> None:
        """Wait until all that was accepted is in storage and, if `durable`, synced to the disk.

        Cancelling it ends the wait, not the writing.
        """
        await self._perform(self._session.flush(durable))

    async def checkpoint(self) -> Checkpoint:
        """Flush, and return a position to keep with the model's checkpoint for `rewind_to=`.

        Cancelling it ends the wait, not the writing.
        """
        await self._pacer.yield_if_due()
        return await awaiting.perform(self._session.checkpoint())

    async def read(self, *, raw: bool = False) -> "Run":
        """Flush, and open this run as `aiotb.read` does. Cancelling it changes nothing.

        The run's own calls read files, so on slow storage make them from a worker thread.
        """
        await self.flush()
        return await anyio.to_thread.run_sync(self._session.read, raw)

    async def aclose(self) -> None:
        """Write what is left, within `close_timeout`. Raises `WriteError` if some is lost.

        A cancellation is held back until the writing has ended.
        """
        await self._close(leaving_with=None)

    async def _close(self, leaving_with: BaseException | None) -> None:
        # Closing begins before any await, since the loop may die.
        closing = self._session.writer.begin_close(leaving_with=leaving_with)
        if isinstance(leaving_with, GeneratorExit):  # there may be no loop to wait on
            self._session.close(leaving_with)
            return
        cancellation = await awaiting.wait_despite_cancellation(closing)
        if cancellation is None or isinstance(leaving_with, type(cancellation)):
            self._session.end_close(leaving_with)
        else:
            self._session.end_close(cancellation)
            raise cancellation

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_pacer": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._opened(None)  # a copy has no monitor

    def _opened(self, watch_running_loop: Callable[[], None] | None) -> None:
        self._pacer = _WatchedPacer(watch_running_loop) if watch_running_loop else awaiting.Pacer()

    async def _perform(self, operation: Operation[None]) -> None:
        await self._pacer.yield_if_due()
        await awaiting.perform(operation)

    async def _put(self, entry: Entry) -> None:
        session, pacer = self._session, self._pacer
        if not pacer.slice_start <= time() < pacer.slice_end:
            await pacer.yield_if_due()
        if not (session.try_entry(entry) or session.offer(entry)):
            await awaiting.perform(session.put([entry]))

    async def _put_made_aside(self, make: Callable[[], Entry]) -> None:
        await self._put(await anyio.to_thread.run_sync(make))

    def _noted(self) -> Awaitable[None]:
        return _AlreadyDone()


class _WatchedPacer(awaiting.Pacer):
    """Shows the monitor the loop that logs, which may not have run when the logger was made."""

    def __init__(self, watch_running_loop: Callable[[], None]) -> None:
        super().__init__()
        self.watch_running_loop = watch_running_loop

    async def yield_if_due(self) -> None:
        self.watch_running_loop()
        await super().yield_if_due()


class _AlreadyDone:
    """Makes an `await` in front of a call that never waits harmless."""

    def __await__(self) -> Generator[Any, None, None]:
        yield from ()
