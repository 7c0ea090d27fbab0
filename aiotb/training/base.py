"""What the reporter and the presets share: a logger, an outbox, and a last report on leaving."""

from collections.abc import Iterator
from contextlib import contextmanager
from types import TracebackType
from typing import Any, Generic, Self

from aiotb.loggers.calls import Calls, Done
from aiotb.training.gather import Gather
from aiotb.training.outbox import Outbox


class ReporterBase(Generic[Done]):
    """Over a `Logger`, await its calls and use `async with`; over a `SyncLogger`, do neither.

    It belongs to one thread. A call that is cancelled has still taken its input, and what it had
    left to log goes out with the next report or at closing.
    """

    def __init__(self, logger: Calls[Done, Any], gather: Gather | None = None) -> None:
        self._outbox = Outbox(logger, gather)
        self.logger: Any = logger
        """The logger that it writes to."""
        self._rank = gather.rank if gather else logger.rank

    def close(self) -> Done:
        """Report what is left. Cancelled, it can be called again."""
        self._post_remainder()
        return self._outbox.send()

    def __enter__(self) -> Self:
        if self._outbox.is_async:
            raise TypeError(f"this {type(self).__name__} has an async logger: use `async with`")
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        with self._leaving_with(error):
            self._outbox.send_blocking()

    async def __aenter__(self) -> Self:
        if not self._outbox.is_async:
            raise TypeError(f"this {type(self).__name__} has a blocking logger: use plain `with`")
        return self

    async def __aexit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        """Reports what is left even in a cancelled task."""
        if not isinstance(error, GeneratorExit):
            with self._leaving_with(error):
                await self._outbox.send_despite_cancellation()
            return
        # The coroutine is being closed and may not await, so the last report is made by blocking.
        logger = self.logger
        self.logger = logger.sync
        try:
            ReporterBase.__exit__(self, kind, error, traceback)
        finally:
            self.logger = logger

    def _post_remainder(self) -> None:
        """Post whatever has been taken in and not yet reported."""

    @contextmanager
    def _leaving_with(self, error: BaseException | None) -> Iterator[None]:
        """Post the last report, for the block to send. No failure hides the caller's `error`."""
        outbox, gather = self._outbox, self._outbox.gather
        if error is not None:
            outbox.gather = None  # the other ranks did not raise, so they would never join
        with outbox.putting_off_failure():
            self._post_remainder()
        outbox.gather = gather
        try:
            yield
        except Exception as failure:
            if error is None:
                raise
            error.add_note(f"Also, aiotb could not make all of its last report: {failure}")
