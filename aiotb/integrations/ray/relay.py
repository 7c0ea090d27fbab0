"""The writer of a handle. It keeps the usual rhythm and retries, but writes to the actor."""

import asyncio
import atexit
import weakref
from collections import deque
from typing import Any

import ray
from ray.exceptions import RayActorError

from aiotb.errors import Error
from aiotb.integrations.ray.host import Reply
from aiotb.integrations.ray.shipment import Shipment, pack
from aiotb.pipeline.channel import Batch
from aiotb.pipeline.options import DEFAULT_INTERVAL
from aiotb.pipeline.task import WriterTask
from aiotb.pipeline.writer import Setup, Writer

# Before the run ends, copies that outlive their tasks get this many seconds to send idle batches.
_GRACE = 4 * DEFAULT_INTERVAL

_relays: "weakref.WeakSet[Relay]" = weakref.WeakSet()


class Relay(Writer):
    def __init__(self, setup: Setup, host: Any) -> None:
        # A bucket's long interval is for the actor to keep.
        interval = min(setup.options.flush_interval, float(DEFAULT_INTERVAL))
        super().__init__(setup._replace(options=setup.options._replace(flush_interval=interval)))
        self._host = host
        self.has_copies = False
        _relays.add(self)
        if not setup.is_copy:  # move the hook ahead of the one that `ray.init` has added
            atexit.unregister(_close_while_ray_runs)
            atexit.register(_close_while_ray_runs)

    def finish(self) -> None:
        self._host = None  # Ray ends the actor when nobody holds it
        super().finish()

    def _run_task(self) -> None:
        _RelayTask(self, self._host).run()


class _RelayTask(WriterTask):
    _writer: Relay

    def __init__(self, writer: Relay, host: Any) -> None:
        super().__init__(writer)
        self._host = host
        self._shipments: deque[Shipment] = deque()
        self._delivered = 0
        self._is_open = False

    async def _round(self) -> None:
        """An `OSError` of the actor's storage is tried again. Any other failure is final."""
        try:
            if not self._is_open:
                await self._ask("open")
                self._is_open = True
            await self._deliver()
            await self._answer()
            if self._closing:
                await self._close()
        except OSError as error:
            self._fail(error)
        else:
            self._failed_rounds, self._writer.failure = 0, None
            self._writer.opened.set()

    async def _deliver(self) -> None:
        await self._send()  # first, so that what the actor cannot take stays in the channel
        if not self._drained:
            self._pack(self._channel.take())
            if self._closing:
                self._pack(self._channel.end())
                self._drained = True
            await self._send()

    def _pack(self, batch: Batch) -> None:
        if len(batch.slots):
            self._shipments.append(pack(batch, self._writer.setup.routes, self._spoil))

    async def _send(self) -> None:
        while self._shipments:
            reply = await self._ask("receive", self._shipments[0])
            self._shipments.popleft()
            self._delivered += reply.accepted
            if reply.refusal:
                self._spoil(reply.refusal)

    async def _answer(self) -> None:
        while self._requests:
            request = self._requests[0]
            await self._confirm("flush", request.durable, request.checkpoint)
            self._requests.pop(0).set()

    async def _close(self) -> None:
        if self._writer.setup.is_copy or self._writer.orphaned:  # others may still be logging
            await self._confirm("flush")
        else:
            if self._writer.has_copies and not self._failed_rounds:
                await asyncio.sleep(min(_GRACE, self._options.close_timeout / 4))
            await self._confirm("close")
            ray.kill(self._host)

    async def _confirm(self, method: str, *arguments: object) -> None:
        await self._ask(method, *arguments)
        self._writer.written = self._delivered

    async def _ask(self, method: str, *arguments: object) -> Reply:
        if not ray.is_initialized():  # a call would start a new cluster
            raise Error("Ray was shut down before the logger was closed")
        try:
            reply: Reply = await getattr(self._host, method).remote(*arguments)
        except RayActorError as error:
            raise Error(
                "the Ray actor that hosted the logger has died, or the original logger was closed"
            ) from error
        self._writer.progress += 1
        self._writer.late = reply.stats.late
        if reply.failure:
            raise reply.failure
        return reply


@atexit.register
def _close_while_ray_runs() -> None:
    # Copies first: closing an original ends the actor.
    for relay in sorted(_relays, key=lambda relay: not relay.setup.is_copy):
        relay.begin_close().block()
        relay.report_loss()
