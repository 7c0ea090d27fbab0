"""The base of the presets. Unlike a reporter, a preset opens and closes a logger of its own."""

from collections.abc import Callable
from types import TracebackType
from typing import Any, Self, TypeAlias

from aiotb.loggers.calls import Calls, Done
from aiotb.storage import Location
from aiotb.training.base import ReporterBase
from aiotb.training.gather import Gather

Opener: TypeAlias = Callable[..., Calls[Done, Any]]  # `Logger` or `SyncLogger`


class Preset(ReporterBase[Done]):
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
