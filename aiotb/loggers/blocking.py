"""The logger for ordinary loops."""

from collections.abc import Callable
from time import time
from types import TracebackType
from typing import TYPE_CHECKING, Any, Self

from aiotb.loggers.calls import Calls
from aiotb.pickles import public
from aiotb.pipeline.caller.session import Session
from aiotb.pipeline.caller.waiting import Operation, block
from aiotb.pipeline.shared.batch import Entry
from aiotb.settings.options import Checkpoint

if TYPE_CHECKING:
    from aiotb.queries.runs import Run


@public
class SyncLogger(Calls[None, None]):
    """Logs one run from any number of threads. A call blocks only while the channel is full."""

    _may_block = True

    def __enter__(self) -> Self:
        """Raises `WriteError` if the run cannot be written."""
        block(self._session.enter())
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        self._session.close(leaving_with=error)

    def scalar(
        self,
        name: str,
        value: Any,
        step: Any,
        *,
        split: str | None = None,
        count: int = 1,
        wall_time: float | None = None,
    ) -> None:
        """Log one number. `count` is its weight in a mean."""
        session = self._session
        if wall_time is None and session.try_scalar(name, value, step, split, count, time()):
            return
        session.put_blocking(session.packer.scalars([name], [value], step, split, count, wall_time))

    def flush(self, *, durable: bool = False) -> None:
        """Wait until all that was accepted is in storage and, if `durable`, synced to the disk."""
        self._session.flush_blocking(durable)

    def checkpoint(self) -> Checkpoint:
        """Flush, and return a position to keep with the model's checkpoint for `rewind_to=`."""
        return block(self._session.checkpoint())

    def read(self, *, raw: bool = False) -> "Run":
        """Flush, and open this run as `aiotb.read` does."""
        self.flush()
        return self._session.read(raw)

    def close(self) -> None:
        """Write what is left, within `close_timeout`. Raises `WriteError` if some is lost."""
        self._session.close()

    def _opened(self, watch_running_loop: Callable[[], None] | None) -> None:
        block(self._session.wait_until_open())

    def _perform(self, operation: Operation[None]) -> None:
        block(operation)

    def _put(self, entry: Entry) -> None:
        self._session.put_blocking(entry)

    def _put_made_aside(self, make: Callable[[], Entry]) -> None:
        self._put(make())

    def _noted(self) -> None:
        return None


def blocking_view(session: Session) -> SyncLogger:
    """A `SyncLogger` over a session that is open already."""
    logger = SyncLogger.__new__(SyncLogger)
    logger._session = session
    return logger
