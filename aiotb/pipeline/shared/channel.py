"""The bounded channel between any number of callers and one writer.

A queue with a lock would cost more than the rest of a call, and a signal handler or a finalizer
that logs in the middle of a call would deadlock on it. So the channel is one bytearray of slots,
and it relies on these rules:

- Callers only append to the bytearray, and the writer only deletes from its front. Each of those
  operations is atomic.
- A bytearray cannot grow while a memoryview of it exists: the append raises `BufferError` and
  changes nothing. The writer holds such a view to *block appends*, both while it is idle and for
  good at the end. So an append either lands where the writer will see it, or fails and makes the
  caller look at the reason. A flag could not do this, since a thread may be suspended between
  reading the flag and appending.
- A caller that finds no room takes a ticket and waits. The writer grants room to the oldest
  tickets, but each caller appends its entry itself, so a cancelled call leaves nothing behind.

The bound is not exact: threads that check for room at the same moment may each add one entry.
"""

import contextlib
from collections import deque
from collections.abc import Callable

import numpy as np

from aiotb.format import buffers
from aiotb.format.points import SLOT
from aiotb.pipeline.shared.batch import Attachments, Batch, Entry
from aiotb.pipeline.shared.lockless import Flag, Tally

MOST_ATTACHED_BYTES = 1 << 25


class Ticket(Flag):
    """A place in the queue for room. It is also set, ungranted, when waiting has become futile."""

    def __init__(self, entry: Entry) -> None:
        super().__init__()
        self.entry = entry
        self.granted = False


class Channel:
    def __init__(self, capacity: int, wake_writer: Callable[[], None]) -> None:
        self.slots = bytearray()
        self.fast_limit = 0
        """While `slots` has fewer bytes than this, a caller may append to it without `put`."""
        self.before_take: Callable[[bytearray | memoryview], None] | None = None
        """The monitor's. It is shown the slots of each batch before they leave."""
        # `WriterHandle` allows the fast path once it knows that calls need not write through.
        self._has_fast_path = False
        self._capacity = capacity * SLOT.itemsize
        self._half = (capacity + 1) // 2 * SLOT.itemsize
        self._wake_writer = wake_writer
        self._attachments: Attachments = {}
        self._queue: deque[Ticket] = deque()
        self._granted: set[Ticket] = set()
        self._idle_views: list[memoryview] = []
        self._final_view: memoryview | None = None
        self._instructions = Tally()
        self._attached_bytes = self._instructions_taken = self._taken_bytes = 0
        self._is_deleting = False
        self._takes = 0
        self._take_asked_for = -1  # equals `_takes` once somebody has asked for the next take
        self.wake_on_next_append()

    # The callers' side

    def try_put(self, entry: Entry) -> bool:
        """Append the entry if it fits and nobody is waiting before it."""
        instructions = self._instructions.total() - self._instructions_taken  # these take no room
        held = len(self.slots) - instructions * SLOT.itemsize
        if self._queue or not self._fits(entry, held, self._attached_bytes):
            self._ask_for_take()
            return False
        return self.put(entry)

    def put(self, entry: Entry) -> bool:
        """Append the entry, whether or not it fits. Return False if the channel has ended."""
        self._attachments.update(entry.attachments)
        instructions = len(entry.slots) // SLOT.itemsize - entry.points
        while self._final_view is None:
            try:
                self.slots += entry.slots
            except BufferError:
                views = self._idle_views.copy()
                self._wake_writer()  # first, since no later append will once the views are gone
                for view in views:
                    view.release()
                continue
            if instructions:
                self._instructions.add(instructions)
            self._attached_bytes += entry.attached_bytes
            if self._is_half_full():
                self._ask_for_take()
            return True
        return False

    def enqueue(self, entry: Entry) -> Ticket:
        """Join the queue for room. The caller must `leave` it, however its wait ends."""
        ticket = Ticket(entry)
        self._queue.append(ticket)
        self.fast_limit = 0  # nobody may overtake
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
        self._set_fast_limit()

    def accepted(self) -> int:
        """How many points have ever been appended. It counts again if a take got in between."""
        while True:
            taken_bytes = self._taken_bytes
            held_bytes = len(self.slots)
            if not self._is_deleting and taken_bytes == self._taken_bytes:
                return (taken_bytes + held_bytes) // SLOT.itemsize - self._instructions.total()

    def allow_fast_path(self, is_allowed: bool) -> None:
        """Without the fast path, every call comes through `try_put` or `put`."""
        self._has_fast_path = is_allowed
        self._set_fast_limit()

    def release_waiters(self) -> None:
        """Wake all who wait for room, without granting any."""
        while ticket := self._next_ticket():
            ticket.set()

    # The writer's side

    @property
    def has_queue(self) -> bool:
        return bool(self._queue)

    def needs_take(self) -> bool:
        """Whether callers are waiting for room, or soon will be."""
        if self._queue:
            return not self._granted  # those who were granted room must use it first
        return self._take_asked_for == self._takes or self._is_half_full()

    def wake_on_next_append(self) -> None:
        """Block appends, so that the next caller lands in `put` and wakes the writer."""
        # One C call makes the view and stores it. A finalizer that logged between those two steps
        # would find appends blocked and no view to release.
        self._idle_views += map(memoryview, [self.slots])

    def allow_appends(self) -> None:
        while self._idle_views:
            self._idle_views.pop().release()

    def take(self) -> Batch:
        """Remove all that the channel holds, and grant the room to those who wait."""
        if self._idle_views:
            self.allow_appends()
        data = self.slots[:] if len(self.slots) < buffers.WORTH_KEEPING else self._large_copy()
        size = len(data)
        if self.before_take:
            self.before_take(data)
        self._is_deleting = True
        del self.slots[:size]
        self._taken_bytes += size
        self._is_deleting = False
        self._attached_bytes, self._instructions_taken = 0, self._instructions.total()
        self._takes += 1
        self._granted.clear()  # a grant that is not used reserves no room past this take
        if self._queue:
            self._grant()
        self._set_fast_limit()
        return self._batch(data)

    def end(self) -> None:
        """Block appends for good. It may be called again, and from either side."""
        if self._final_view is None:
            self._final_view = memoryview(self.slots)
        self.allow_fast_path(False)
        self.release_waiters()

    def take_last(self) -> Batch:
        """End the channel, and return what it holds. The writer calls this once."""
        self.end()
        return self._batch(self.slots[:])._replace(is_last=True)

    def _large_copy(self) -> bytearray | memoryview:
        """One C call copies all, since a view of the slots that outlived it would block appends."""
        copy = buffers.empty(len(self.slots), np.uint8).data
        try:
            copy[:] = self.slots
        except ValueError:  # a caller has just appended
            return self.slots[:]
        return copy

    def _batch(self, data: bytearray | memoryview) -> Batch:
        slots = np.frombuffer(data, SLOT)
        if not self._attachments:
            return Batch(slots, {})
        tokens = slots["token"][slots["token"] != 0].tolist()
        return Batch(slots, {token: self._attachments.pop(token) for token in tokens})

    def _grant(self) -> None:
        """Let the oldest tickets in."""
        slot_bytes = attached_bytes = 0
        while ticket := self._next_ticket():
            if not self._fits(ticket.entry, slot_bytes, attached_bytes):
                self._queue.appendleft(ticket)
                break
            slot_bytes += len(ticket.entry.slots)
            attached_bytes += ticket.entry.attached_bytes
            ticket.granted = True
            self._granted.add(ticket)
            ticket.set()

    # Both sides

    def _next_ticket(self) -> Ticket | None:
        """Remove and return the oldest ticket whose holder still waits."""
        while self._queue:
            with contextlib.suppress(IndexError):  # another thread took the last one
                ticket = self._queue.popleft()
                if not ticket.is_set:
                    return ticket
        return None

    def _fits(self, entry: Entry, slot_bytes: int, attached_bytes: int) -> bool:
        """Whether the entry fits beside that many bytes. Any entry fits in an empty channel."""
        if slot_bytes <= 0 and not attached_bytes:
            return True
        if entry.attached_bytes and attached_bytes + entry.attached_bytes > MOST_ATTACHED_BYTES:
            return False
        return slot_bytes + len(entry.slots) <= self._capacity and not entry.needs_empty_channel

    def _is_half_full(self) -> bool:
        return len(self.slots) >= self._half or 2 * self._attached_bytes >= MOST_ATTACHED_BYTES

    def _ask_for_take(self) -> None:
        takes = self._takes
        if self._take_asked_for != takes:
            self._take_asked_for = takes
            self._wake_writer()
            self._set_fast_limit()

    def _set_fast_limit(self) -> None:
        """The fast path wakes nobody, so it stops at half full until `put` has woken the writer."""
        if self._queue or not self._has_fast_path:
            self.fast_limit = 0
        else:
            self.fast_limit = self._capacity if self._take_asked_for == self._takes else self._half
