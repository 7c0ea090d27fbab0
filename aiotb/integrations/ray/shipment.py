"""A batch in a form that another process can log. Route numbers and drafts are local to one."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from aiotb.format.draft import Draft
from aiotb.format.points import Array, Definition, Key
from aiotb.format.schema import Event
from aiotb.pipeline import rows, tensors
from aiotb.pipeline.channel import Batch
from aiotb.pipeline.routes import Routes
from aiotb.pipeline.rows import NO_ROUTE, EpochMark, Row
from aiotb.pipeline.session import Session

Refuse = Callable[[Exception], None]


class Shipment(NamedTuple):
    slots: Array
    keys: dict[int, tuple[Key, str]]  # by the sender's route: its key and kind
    parcels: dict[int, bytes | EpochMark | Definition]  # a record travels as its encoded event
    definitions: list[Definition]  # all that the sender knows; their own shipment may be behind


def pack(batch: Batch, routes: Routes, refuse: Refuse) -> Shipment:
    """On the sender. A record that cannot be encoded is refused, and the rest goes on."""
    slots, parcels = batch
    slots = tensors.filled_in(slots, parcels, refuse)
    packed: dict[int, bytes | EpochMark | Definition] = {}
    for slot in slots[slots["parcel"] != 0]:
        parcel = parcels[token := int(slot["parcel"])]
        if isinstance(parcel, EpochMark | Definition):
            packed[token] = parcel
        elif isinstance(parcel, Draft):
            try:
                tag = routes.by_id[int(slot["route"])].tag
                packed[token] = parcel.encode(tag).SerializeToString()
            except Exception as error:
                refuse(error)
    used = (routes.by_id[id_] for id_ in np.unique(slots["route"]).tolist() if id_ != NO_ROUTE)
    keys = {route.id: (route.key, route.kind) for route in used}
    return Shipment(slots, keys, packed, list(routes.definitions.copy().values()))


class Unpacker:
    """On the host. What clashes with another sender's keys is refused, and the rest goes on."""

    def __init__(self, shipment: Shipment, session: Session) -> None:
        self.refusal: ValueError | None = None
        self._shipment, self._session = shipment, session
        self._routes = session.writer.setup.routes

    def row(self) -> Row:
        """One row, so that a shipment is accepted whole or can be sent again."""
        slots, _, parcels, known = self._shipment
        stated = [parcel for parcel in parcels.values() if isinstance(parcel, Definition)]
        for each in [each for each in known if each.name not in self._routes.definitions] + stated:
            self._attempt(partial(self._session.define, **each._asdict()))
        ids, start = self._scalar_ids(), 0
        parts: list[Row | None] = []
        for position in slots["parcel"].nonzero()[0].tolist():
            parts += _scalars(slots[start:position], ids), self._parcel(slots[position])
            start = position + 1
        return Row.joined([*filter(None, parts), _scalars(slots[start:], ids)])

    def _scalar_ids(self) -> Array:
        """The host's route for each of the sender's, or `NO_ROUTE` for one that is refused."""
        ids = np.full(max(self._shipment.keys, default=0) + 1, NO_ROUTE)
        for theirs, (key, kind) in self._shipment.keys.items():
            if kind == "scalar":
                try:
                    with rows.naming_the_key(key.name, key.split):
                        ids[theirs] = self._routes.claim(self._routes.plan(*key))
                except ValueError as error:
                    self.refusal = error
        return ids

    def _parcel(self, slot: Array) -> Row | None:
        parcel = self._shipment.parcels.get(int(slot["parcel"]))
        if isinstance(parcel, EpochMark):
            return rows.instruction(parcel)
        if not isinstance(parcel, bytes):
            return None
        (name, split), kind = self._shipment.keys[int(slot["route"])]
        draft = partial(Draft, len(parcel), lambda _tag: Event.FromString(parcel))
        make = partial(self._session.rows.record, name) if name else self._session.rows.untagged
        return self._attempt(partial(make, kind, draft, slot["step"], split, slot["wall_time"]))

    def _attempt(self, make: Callable[[], Row | None]) -> Row | None:
        try:
            return make()
        except ValueError as error:
            self.refusal = error
            return None


def _scalars(slots: Array, ids: Array) -> Row:
    routes = ids[slots["route"]]
    kept = slots[routes != NO_ROUTE]
    kept["route"] = routes[routes != NO_ROUTE]
    return Row(kept.tobytes(), len(kept))
