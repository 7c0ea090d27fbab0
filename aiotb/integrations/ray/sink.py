"""The sink of a Ray logger. It runs on the writer's thread, and sends each batch to the host.

A shipment is kept until the host has accepted it. Its points count as written only when a later
flush has confirmed them, since the host may die with them in its channel.
"""

import asyncio
from collections import deque

import ray
from ray.exceptions import RayActorError

from aiotb.errors import Error
from aiotb.integrations.ray.host import HostReference, Reply
from aiotb.integrations.ray.shipment import Shipment, pack
from aiotb.pipeline.shared.link import Link, Request
from aiotb.settings.options import DEFAULT_INTERVAL
from aiotb.writing.batch import Batch

# Before the run ends, copies that outlive their tasks get this many seconds to send idle batches.
_GRACE = 4 * DEFAULT_INTERVAL


class ActorSink:
    """An `OSError` of the actor's storage is tried again. Any other failure is final."""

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
            self._shipments.append(pack(batch, self._link.setup.routes, self._link.reject))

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
