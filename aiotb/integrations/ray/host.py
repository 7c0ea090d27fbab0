"""The host: the async actor that writes the run, through a session of its own.

Its methods run on the actor's event loop. They return failures in a `Reply`, since Ray would wrap
one that was raised, and the sender must tell an `OSError` from the others.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from aiotb.errors import ClosedError, Error, WriteError
from aiotb.integrations.ray.shipment import Shipment, Unpacker
from aiotb.pipeline.caller.awaiting import perform, wait_despite_cancellation
from aiotb.pipeline.launch import open_session
from aiotb.pipeline.process.endings import Ending
from aiotb.pipeline.shared.link import Request, Stats
from aiotb.pipeline.shared.setup import Setup
from aiotb.settings.options import Options
from aiotb.storage import Store


@dataclass
class HostReference:
    """The actor, as a logger and its sink know it."""

    actor: Any
    has_copies: bool = False  # whether the logger was ever pickled, so that others may be logging


class Reply(NamedTuple):
    stats: Stats
    failure: BaseException | None = None  # why the request was not met
    accepted: int = 0
    refusal: ValueError | None = None  # why some points of the shipment were not accepted


class Host:
    """Nothing cancels these coroutines: a sender that gives up only stops waiting."""

    def __init__(self, store: Store, options: Options) -> None:
        # Dropping, warning and signals are for each handle to decide.
        options = options._replace(on_full="wait", on_error="raise", flush_on_sigterm=False)
        self._session = open_session(store, options)
        self._writer = self._session.writer
        self._loss: Exception | None = None

    async def open(self) -> Reply:
        await perform(self._writer.wait_for(self._writer.state.opened))
        await self._see_if_mended()
        return self._reply(self._writer.state.trouble)

    async def receive(self, shipment: Shipment) -> Reply:
        """Return once the channel had room for the shipment. The sender sends no more till then."""
        await self._see_if_mended()
        unpacker = Unpacker(shipment, self._session)
        try:
            entry = unpacker.entry()
            await perform(self._session.put([entry]))
        except (ClosedError, WriteError) as error:
            return self._reply(error.__cause__ or error)
        return Reply(self._writer.link.stats(), None, entry.points, unpacker.refusal)

    async def flush(self, durable: bool = False, checkpoint: str | None = None) -> Reply:
        request = self._writer.submit(Request(durable, checkpoint))
        await perform(self._writer.wait_for(request))
        return self._reply(request.failure if request.is_set else self._writer.state.trouble)

    async def close(self, ending: Ending) -> Reply:
        self._writer.link.ending = self._writer.link.ending or ending
        await wait_despite_cancellation(self._writer.begin_close())
        if self._loss is None:  # `end_close` tells of a loss only once, and a sender may ask again
            self._loss = self._writer.end_close()
        return self._reply(None if self._loss is None else self._loss.__cause__)

    def __ray_shutdown__(self) -> None:
        """Ray calls this when the last handle is gone."""
        self._session.close()

    async def _see_if_mended(self) -> None:
        """The writer backs off between rounds, so a fault that it reports may have cleared."""
        if self._writer.state.failure:
            await self.flush()

    def _reply(self, failure: BaseException | None) -> Reply:
        return Reply(self._writer.link.stats(), failure)


_Actor: Any = ray.remote(Host)


def start_host(setup: Setup) -> Any:
    """Start the actor on this node, where a path means what the caller meant. Do not wait."""
    if not ray.is_initialized():
        raise Error(f"cannot host the logger of {setup.store.location}: call ray.init() first")
    node = ray.get_runtime_context().get_node_id()
    here = NodeAffinitySchedulingStrategy(node, soft=False)
    # A restarted actor would hide that what it held was lost.
    actor = _Actor.options(num_cpus=0, max_restarts=0, scheduling_strategy=here)
    return actor.remote(setup.store, setup.options)
