"""One logger for a Ray cluster. The callbacks for Tune and Train are in `tune` and `train`.

A handle is an ordinary logger whose channel drains into an actor instead of into files: its sink
packs each batch as a `shipment` and sends it to the `host`, which writes the run.
"""

import asyncio
import atexit
from collections import deque
from functools import partial
from typing import Any

import ray
from ray.exceptions import RayActorError

from aiotb.errors import Error
from aiotb.integrations.ray.host import HostReference, Reply, start_host
from aiotb.integrations.ray.shipment import Shipment, pack
from aiotb.loggers.awaited import Logger
from aiotb.loggers.blocking import SyncLogger
from aiotb.pickles import restore
from aiotb.pipeline.caller.handle import MakeThread
from aiotb.pipeline.caller.session import Session
from aiotb.pipeline.launch import new_setup, writer_thread
from aiotb.pipeline.process import lifecycle
from aiotb.pipeline.shared.batch import Batch
from aiotb.pipeline.shared.link import Link, Request
from aiotb.settings.options import DEFAULT_INTERVAL, Options
from aiotb.storage import Store

__all__ = ["RayLogger", "SyncRayLogger"]

# Before the run ends, copies that outlive their tasks get this many seconds to send idle batches.
_GRACE = 4 * DEFAULT_INTERVAL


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


class ActorSink:
    """Runs on the writer's thread, and sends each batch to the host.

    A shipment is kept until the host has accepted it. Its points count as written only when a later
    flush has confirmed them, since the host may die with them in its channel. An `OSError` of the
    actor's storage is tried again. Any other failure is final.
    """

    def __init__(self, host: HostReference, link: Link) -> None:
        self._host, self._link = host, link
        self._shipments: deque[Shipment] = deque()
        self._unconfirmed = 0  # points that the actor has accepted, though perhaps not yet written

    def is_full(self) -> bool:
        return bool(self._shipments)

    async def open(self) -> None:
        await self._ask("open")

    def add(self, batch: Batch) -> None:
        if len(batch.slots):
            self._shipments.append(pack(batch, self._link.setup.keys, self._link.reject))

    async def write(self) -> None:
        while self._shipments:
            reply = await self._ask("receive", self._shipments[0])
            self._shipments.popleft()
            self._unconfirmed += reply.accepted
            if reply.refusal:
                self._link.reject(reply.refusal)

    async def commit(self, request: Request) -> None:
        await self._confirm("flush", request.durable, request.checkpoint)

    def tend(self) -> float:
        return 3600  # the actor keeps the journal, so nothing is ever due here

    async def close(self) -> None:
        setup, state = self._link.setup, self._link.state
        if setup.is_copy or state.closed_implicitly:  # others may still be logging
            await self._confirm("flush")
            return
        if self._host.has_copies and not state.failed_rounds:
            await asyncio.sleep(min(_GRACE, setup.options.close_timeout / 4))
        await self._confirm("close", self._link.ending)
        ray.kill(self._host.actor)

    def release(self) -> None:
        del self._host  # Ray ends the actor when nobody refers to it

    async def _confirm(self, method: str, *arguments: object) -> None:
        """Call a method of the host that writes all that the host has accepted."""
        await self._ask(method, *arguments)
        self._link.counters.written.add(self._unconfirmed)
        self._unconfirmed = 0

    async def _ask(self, method: str, *arguments: object) -> Reply:
        if not ray.is_initialized():  # a call would start a new cluster
            raise Error("Ray was shut down before the logger was closed")
        try:
            reply: Reply = await getattr(self._host.actor, method).remote(*arguments)
        except RayActorError as error:
            raise Error(
                "the Ray actor that hosted the logger has died, or the original logger was closed"
            ) from error
        self._link.state.advance()
        self._link.counters.late = reply.stats.late
        if reply.failure:
            raise reply.failure
        return reply
