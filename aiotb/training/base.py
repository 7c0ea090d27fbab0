"""What the reporter and the presets share: a logger, an outbox, and a last report on leaving.

It also names the directory of a new run.
"""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from types import TracebackType
from typing import Any, Generic, Self, TypeAlias

from aiotb.loggers.calls import Calls, Done
from aiotb.storage import Location, is_url, text_of
from aiotb.training.gather import Gather
from aiotb.training.outbox import Outbox

Opener: TypeAlias = Callable[..., Calls[Done, Any]]  # `Logger` or `SyncLogger`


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


class Preset(ReporterBase[Done]):
    """Unlike a reporter, a preset opens and closes a logger of its own."""

    def __init__(
        self, opener: Opener[Done], path: Location, gather: Gather | None = None, **options: Any
    ) -> None:
        if not callable(opener):
            raise TypeError(
                f"{type(self).__name__} opens its own logger: pass the class aiotb.Logger or "
                f"aiotb.SyncLogger first, not {opener!r}"
            )
        super().__init__(opener(path, **options), gather)

    def flush(self) -> Done:
        """Wait until all that was logged is in storage. Cancelling it ends only the wait."""
        self._outbox.post(self.logger.flush)
        return self._outbox.send()

    def close(self) -> Done:
        """Report what is left and close the logger. A cancellation is held back as on leaving."""
        leave = self.__aexit__ if self._outbox.is_async else self.__exit__
        return leave(None, None, None)  # type: ignore[return-value]

    def __enter__(self) -> Self:
        super().__enter__()
        self.logger.__enter__()
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        try:
            super().__exit__(kind, error, traceback)
        finally:
            self.logger.__exit__(kind, error, traceback)

    async def __aenter__(self) -> Self:
        """Raises `WriteError` if the run cannot be written. Cancelled, it closes the logger."""
        await super().__aenter__()
        await self.logger.__aenter__()
        return self

    async def __aexit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        """Closes the logger, and so writes what it accepted, even in a cancelled task."""
        try:
            await super().__aexit__(kind, error, traceback)
        finally:
            await self.logger.__aexit__(kind, error, traceback)


def run_directory(root: str | os.PathLike[str] = "runs") -> str:
    """A new run's path below a directory or a URL, such as "runs/2031-03-05_14-07-09.250000".

    The stamp is in UTC, so names sort by age all year round. Nothing is made. Each call gives
    another name, so in a distributed job make it on one rank and pass it to the others.
    """
    return below(root, f"{datetime.now(UTC):%Y-%m-%d_%H-%M-%S.%f}")


def below(root: str | os.PathLike[str], name: str) -> str:
    return f"{text_of(root).rstrip('/')}/{name}" if is_url(root) else os.path.join(root, name)
