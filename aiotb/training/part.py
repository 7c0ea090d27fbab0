"""What the reporter and the presets share: a logger, an outbox, and a last report on leaving."""

from collections.abc import Iterator
from contextlib import contextmanager
from types import TracebackType
from typing import Any, Generic, Self

import anyio

from aiotb.calls import Calls, Done
from aiotb.training.gather import Gather
from aiotb.training.outbox import Outbox


class Part(Generic[Done]):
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
            self._outbox.send()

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
        if not isinstance(error, GeneratorExit):  # there may be no loop to wait on
            with anyio.CancelScope(shield=True), self._leaving_with(error):
                await self._outbox.send_and_return(None)

    def _post_remainder(self) -> None:
        """Post whatever has been taken in and not yet reported."""

    @contextmanager
    def _leaving_with(self, error: BaseException | None) -> Iterator[None]:
        """A failure while leaving never hides the caller's own exception."""
        failures: list[Exception] = []
        if error is not None:
            self._outbox.gather = None  # the other ranks are not here
        try:
            self._post_remainder()
        except Exception as failure:
            failures.append(failure)
        try:
            yield
        except Exception as failure:
            failures.append(failure)
        if failures and error is None:
            raise failures[0]
        if failures and error is not None:
            error.add_note(f"Also, aiotb could not make its last report: {failures[0]}")
