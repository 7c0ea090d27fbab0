"""The loggers' two fronts, over a run that an actor hosts."""

from typing import Any

from aiotb.integrations.ray.host import start_host
from aiotb.integrations.ray.relay import Relay
from aiotb.logger import Logger
from aiotb.pipeline.session import Session
from aiotb.pipeline.writer import Setup, Writer
from aiotb.sync import SyncLogger


class HostedSession(Session):
    writer: Relay

    def _begin(self, setup: Setup) -> None:
        if not setup.is_copy:
            self._host = None if setup.options.silent else start_host(setup.store, setup.options)
        super()._begin(setup)

    def _new_writer(self, setup: Setup) -> Writer:
        return Relay(setup, self._host)

    def __getstate__(self) -> tuple[Any, ...]:
        self.writer.has_copies = True
        return self._host, super().__getstate__()

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self._host, inherited = state
        super().__setstate__(inherited)

    def __del__(self) -> None:
        """Wait for the last batch: once a task has returned, its caller may close the run."""
        super().__del__()
        if hasattr(self, "writer") and self.writer.orphaned:
            self.begin_close(orphaned=True).block()


class RayLogger(Logger):
    """A `Logger` whose run is written by an actor on this node. Pass it to tasks and actors.

    Each copy checks its own input, has a channel of its own that fills when the actor falls
    behind, and is flushed when it is dropped. Closing a copy ends that copy; closing the original
    ends the run. `stats()` is about this copy, and counts as written what a flush has confirmed.
    If the actor dies, calls raise `WriteError`.
    """

    _session_type = HostedSession


class SyncRayLogger(SyncLogger):
    """`RayLogger` with blocking calls."""

    _session_type = HostedSession
