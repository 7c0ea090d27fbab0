"""A shipment: a batch in a form that another process can log.

Route numbers and drafts mean something only in the process that made them. So `pack`, on the
sender's writer's thread, names the key of each route and encodes each draft. `Unpacker`, on the
host's event loop, gives those keys routes of the host's own.

The host must store what a plain logger would have stored from the same calls. So the points and
the instructions keep their order, and a timer's default does not become a definition on the way.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from typing import NamedTuple

import numpy as np

from aiotb.format.draft import Draft
from aiotb.format.points import Array, Definition, Key
from aiotb.format.schema import Event
from aiotb.pipeline.caller.packing import instruction
from aiotb.pipeline.caller.session import Session
from aiotb.pipeline.shared.batch import (
    NO_ROUTE,
    Batch,
    Entry,
    EpochMark,
    JournalNote,
    Lane,
    Line,
    Reject,
)
from aiotb.pipeline.shared.setup import KeyTable
from aiotb.settings.inputs import naming_the_key

_Relayed = EpochMark | JournalNote | Lane  # the instructions that the host obeys as they are
_Packed = bytes | Line | Definition | _Relayed  # the bytes are a draft's encoded event


class Shipment(NamedTuple):
    slots: Array
    keys: dict[int, tuple[Key, str]]
    """The key and the kind of each of the sender's routes that a slot names."""
    attachments: dict[int, _Packed]
    definitions: list[Definition]
    """All that the sender was told. The handle that stated one may not have shipped it yet."""
    assumed: set[str]
    """The names whose definition is only a timer's default. They are not in `definitions`."""


def pack(batch: Batch, table: KeyTable, reject: Reject) -> Shipment:
    """A draft that cannot be encoded is rejected, and the rest of the batch goes on."""
    slots = batch.slots
    attachments: dict[int, _Packed] = {}
    for slot in slots[slots["token"] != 0]:
        token = int(slot["token"])
        attachment = batch.attachments[token]
        if isinstance(attachment, Line | Definition | _Relayed):
            attachments[token] = attachment
        elif isinstance(attachment, Draft):
            try:
                tag = table.claims[int(slot["route"])].tag
                attachments[token] = attachment.encode(tag).SerializeToString()
            except Exception as error:
                reject(error)
    used = [table.claims[id_] for id_ in np.unique(slots["route"]).tolist() if id_ != NO_ROUTE]
    keys = {claim.id: (claim.key, claim.kind) for claim in used}
    # A caller marks a name as assumed before it enters the default, so copy in the other order.
    known = table.definitions.copy()
    assumed = table.assumed.copy()
    definitions = [definition for name, definition in known.items() if name not in assumed]
    return Shipment(slots, keys, attachments, definitions, assumed)


class Unpacker:
    """What clashes with another sender's keys is refused, and the rest of the shipment goes on."""

    def __init__(self, shipment: Shipment, session: Session) -> None:
        self.refusal: ValueError | None = None
        self._shipment, self._session = shipment, session
        self._keys = session.keys

    def entry(self) -> Entry:
        """The shipment as one entry, so that it is accepted whole or can be sent again."""
        self._define_names()
        host_routes = self._claim_scalar_routes()
        slots = self._shipment.slots
        entries = []
        start = 0
        for position in slots["token"].nonzero()[0].tolist():
            entries.append(_scalars(slots[start:position], host_routes))
            with self._noting_refusal():
                entries += self._entries_for_attachment(slots[position])
            start = position + 1
        entries.append(_scalars(slots[start:], host_routes))
        return Entry.joined(entries)

    def _define_names(self) -> None:
        """A definition that the sender has just stated replaces the host's. No other does."""
        shipment = self._shipment
        new = [each for each in shipment.definitions if each.name not in self._keys.definitions]
        stated = [each for each in shipment.attachments.values() if isinstance(each, Definition)]
        for definition in new + stated:
            with self._noting_refusal():
                self._session.define(**asdict(definition))

    def _claim_scalar_routes(self) -> Array:
        """The host's route for each of the sender's, or `NO_ROUTE` for one that is refused."""
        keys = self._shipment.keys
        host_routes = np.full(max(keys, default=0) + 1, NO_ROUTE)
        for senders_route, (key, kind) in keys.items():
            if kind == "scalar":
                with self._noting_refusal(), naming_the_key(key.name, key.split):
                    host_routes[senders_route] = self._claim_scalar_route(key)
        return host_routes

    def _claim_scalar_route(self, key: Key) -> int:
        if key.name in self._shipment.assumed:
            return self._keys.claim_timer(key.name.removeprefix("time/"), key.split)
        return self._keys.claim(self._keys.plan(key.name, key.split))

    def _entries_for_attachment(self, slot: Array) -> list[Entry]:
        """There is none for a definition, which is made already, or for a rejected draft."""
        attachment = self._shipment.attachments.get(int(slot["token"]))
        if attachment is None or isinstance(attachment, Definition):
            return []
        if isinstance(attachment, _Relayed):
            return [instruction(attachment)]
        (name, split), kind = self._shipment.keys[int(slot["route"])]
        packer = self._session.packer
        if isinstance(attachment, Line):
            return [packer.scalars([name], [attachment], 0, split, 1, None)]

        def draft() -> Draft:
            return Draft(len(attachment), lambda _tag: Event.FromString(attachment))

        if name:
            return [packer.record(name, kind, draft, slot["step"], split, slot["wall_time"])]
        return [packer.untagged(kind, draft, slot["step"], split, slot["wall_time"])]

    @contextmanager
    def _noting_refusal(self) -> Iterator[None]:
        try:
            yield
        except ValueError as error:
            self.refusal = error


def _scalars(slots: Array, host_routes: Array) -> Entry:
    """The entry for slots that have no attachments, less those whose keys were refused."""
    routes = host_routes[slots["route"]]
    is_accepted = routes != NO_ROUTE
    accepted = slots[is_accepted]
    accepted["route"] = routes[is_accepted]
    return Entry(accepted.tobytes(), len(accepted))
