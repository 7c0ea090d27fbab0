"""The bounded channel between any number of callers and one writer.

No lock is taken, since a signal handler or a finalizer may log in the middle of a call. Instead:

- Slots live in one bytearray. Callers only append to it and the writer only deletes from its
  front, and each of those is atomic.
- A bytearray cannot grow while a memoryview of it exists. The writer holds one to *seal* it: for
  a time before it sleeps, and for good at the end. An append therefore lands where the writer
  will see it or raises `BufferError`. There is no window between a check and the append.
- A caller that waits is granted room, but appends for itself, so cancelling it leaves nothing.
- Counters are updated with no call in between, where the interpreter never switches threads.
"""

import contextlib
from collections import deque
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from aiotb.format.points import SLOT, Array
from aiotb.pipeline.rows import Parcel, Row
from aiotb.pipeline.signals import Signal

PARCEL_CAPACITY = 1 << 25  # bytes


class Batch(NamedTuple):
    slots: Array
    parcels: dict[int, Parcel]


class Ticket(Signal):
    """A place in the queue for room. It is also set, ungranted, when waiting has become futile."""

    def __init__(self, row: Row) -> None:
        super().__init__()
        self.row = row
        self.granted = False


class Channel:
    def __init__(self, capacity: int, wake_writer: Callable[[], None], shortcut: bool) -> None:
        self.slots = bytearray()
        self.gate = 0
        """While `slots` is shorter than this, a caller may append a point to it directly."""
        self._capacity = capacity * SLOT.itemsize
        self._half = (capacity + 1) // 2 * SLOT.itemsize
        self._wake_writer = wake_writer
        self._shortcut = shortcut
        self._parcels: dict[int, Parcel] = {}
        self._parcel_bytes = 0
        self._queue: deque[Ticket] = deque()
        self._granted: set[Ticket] = set()
        self._seals: list[memoryview] = []
        self._final_seal: memoryview | None = None
        self._taken_bytes = self._instructions = self._instructions_taken = self._takes = 0
        self._take_asked_for = -1
        self.doze()
        self._set_gate()

    # The callers' side

    def try_put(self, row: Row) -> bool:
        marks = (self._instructions - self._instructions_taken) * SLOT.itemsize  # take no room
        if self._queue or not self._fits(row, len(self.slots) - marks, self._parcel_bytes):
            self._ask_for_take()
            return False
        return self.put(row)

    def put(self, row: Row) -> bool:
        """Append, room or no room. False if the channel has ended."""
        self._parcels.update(row.parcels)
        instructions = len(row.slots) // SLOT.itemsize - row.points
        while self._final_seal is None:
            try:
                self.slots += row.slots
            except BufferError:
                seals = self._seals.copy()
                self._wake_writer()  # first: once the seal is off, nobody else will
                for seal in seals:
                    seal.release()
                continue
            self._instructions += instructions
            self._parcel_bytes += row.parcel_bytes
            if self._half_full():
                self._ask_for_take()
            return True
        return False

    def enqueue(self, row: Row) -> Ticket:
        self._queue.append(ticket := Ticket(row))
        self.gate = 0  # nobody overtakes
        self._wake_writer()
        return ticket

    def leave(self, ticket: Ticket) -> None:
        if not ticket.is_set:
            with contextlib.suppress(ValueError):
                self._queue.remove(ticket)
        ticket.set()
        self._granted.discard(ticket)
        if self._queue and not self._granted:
            self._wake_writer()
        self._set_gate()

    def accepted(self) -> int:
        while True:
            before = self._taken_bytes, self._instructions
            held = len(self.slots)
            if before == (self._taken_bytes, self._instructions):
                return (before[0] + held) // SLOT.itemsize - before[1]

    def shut_gate(self) -> None:
        self._shortcut = False
        self.gate = 0

    # The writer's side

    @property
    def has_queue(self) -> bool:
        return bool(self._queue)

    def needs_take(self) -> bool:
        if self._queue:
            return not self._granted  # until those let in have had their turn, there is no news
        return self._take_asked_for == self._takes or self._half_full()

    def doze(self) -> None:
        """Make the next append wake the writer."""
        # Made and stored in one step: a finalizer on this thread must find the seal to lift it.
        self._seals += map(memoryview, [self.slots])

    def rouse(self) -> None:
        while self._seals:
            self._seals.pop().release()

    def take(self) -> Batch:
        self.rouse()
        data = self.slots[:]
        size = len(data)
        del self.slots[:size]
        self._taken_bytes += size
        self._parcel_bytes, self._instructions_taken = 0, self._instructions
        self._takes += 1
        self._grant()
        return self._batch(data)

    def end(self) -> Batch:
        """Refuse all further appends. Returns what slipped in after the last `take`."""
        self._final_seal = memoryview(self.slots)
        self.turn_away()
        return self._batch(self.slots[:])

    def turn_away(self) -> None:
        while ticket := self._next_ticket():
            ticket.set()

    def _batch(self, data: bytearray) -> Batch:
        slots = np.frombuffer(data, SLOT)
        tokens = slots["parcel"][slots["parcel"] != 0].tolist() if self._parcels else ()
        return Batch(slots, {token: self._parcels.pop(token) for token in tokens})

    def _grant(self) -> None:
        """Let the longest waiters in. A grant that is not used reserves no room past this take."""
        self._granted.clear()
        slot_bytes = parcel_bytes = 0
        while ticket := self._next_ticket():
            if not self._fits(ticket.row, slot_bytes, parcel_bytes):
                self._queue.appendleft(ticket)
                break
            slot_bytes += len(ticket.row.slots)
            parcel_bytes += ticket.row.parcel_bytes
            ticket.granted = True
            self._granted.add(ticket)
            ticket.set()
        self._set_gate()

    def _next_ticket(self) -> Ticket | None:
        with contextlib.suppress(IndexError):
            while (ticket := self._queue.popleft()).is_set:
                pass
            return ticket
        return None

    def _fits(self, row: Row, slot_bytes: int, parcel_bytes: int) -> bool:
        if slot_bytes <= 0 and not parcel_bytes:
            return True
        if row.parcel_bytes and parcel_bytes + row.parcel_bytes > PARCEL_CAPACITY:
            return False
        return slot_bytes + len(row.slots) <= self._capacity and not row.goes_alone

    def _half_full(self) -> bool:
        return len(self.slots) >= self._half or 2 * self._parcel_bytes >= PARCEL_CAPACITY

    def _ask_for_take(self) -> None:
        if self._take_asked_for != (takes := self._takes):
            self._take_asked_for = takes
            self._wake_writer()
            self._set_gate()

    def _set_gate(self) -> None:
        if self._queue or not self._shortcut:
            self.gate = 0
        else:  # the call that crosses the half-way mark goes the long way, and wakes the writer
            self.gate = self._capacity if self._take_asked_for == self._takes else self._half
