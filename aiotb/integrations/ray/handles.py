"""The loggers' two fronts, over a run that an actor hosts."""

import atexit
from functools import partial
from typing import Any

from aiotb.integrations.ray.host import HostReference, start_host
from aiotb.integrations.ray.sink import ActorSink
from aiotb.loggers.awaited import Logger
from aiotb.loggers.blocking import SyncLogger
from aiotb.pickles import restore
from aiotb.pipeline.caller.handle import MakeThread
from aiotb.pipeline.caller.session import Session
from aiotb.pipeline.launch import new_setup, writer_thread
from aiotb.pipeline.process import lifecycle
from aiotb.settings.options import DEFAULT_INTERVAL, Options
from aiotb.storage import Store


class HostedSession(Session):
    """A session whose writer sends to the host. A pickled copy sends to the same host."""

    def __init__(self, store: Store, options: Options) -> None:
        setup = new_setup(store, options)
        self._host = HostReference(None if options.silent else start_host(setup))
        # The host keeps a long interval, such as a bucket's. A handle always sends soon.
        interval = min(setup.options.flush_interval, float(DEFAULT_INTERVAL))
        setup = setup._replace(options=setup.options._replace(flush_interval=interval))
        super().__init__(setup, _thread_that_sends_to(self._host))
        # The latest exit hook runs first, and ours must run before the one that `ray.init` added.
        atexit.unregister(_close_while_ray_runs)
        atexit.register(_close_while_ray_runs)

    def __reduce__(self) -> tuple[Any, ...]:
        self._host.has_copies = True
        return restore, ("ray session", self._host.actor, self.as_plain_data())

    def __del__(self) -> None:
        """Wait for the last batch: once a task has returned, its caller may close the run."""
        super().__del__()
        if hasattr(self, "writer") and self.writer.state.closed_implicitly:
            self.writer.begin_close(implicitly=True).block()


def restored_session(actor: Any, data: dict[str, Any]) -> HostedSession:
    session = HostedSession.__new__(HostedSession)
    session._host = HostReference(actor, has_copies=True)
    session.open_as_copy(data, _thread_that_sends_to(session._host))
    return session


def _thread_that_sends_to(host: HostReference) -> MakeThread:
    return partial(writer_thread, partial(ActorSink, host))


@atexit.register
def _close_while_ray_runs() -> None:
    writers = [each.writer for each in lifecycle.sessions if isinstance(each, HostedSession)]
    # Copies go first, since closing an original ends the actor.
    for writer in sorted(writers, key=lambda writer: not writer.link.setup.is_copy):
        writer.begin_close().block()
        writer.end_close_and_log()


class RayLogger(Logger):
    """A `Logger` whose run is written by an actor on this node. Pass it to tasks and actors.

    Each copy checks its own input, has a channel of its own that fills when the actor falls
    behind, and is flushed when it is dropped. Closing a copy ends that copy; closing the original
    ends the run. `stats()` is about this copy, and counts as written what a flush has confirmed.
    If the actor dies, calls raise `WriteError`.
    """

    _open_session = HostedSession


class SyncRayLogger(SyncLogger):
    """`RayLogger` with blocking calls."""

    _open_session = HostedSession
