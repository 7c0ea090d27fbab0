"""A recording turns batches into records, and hands each record to the output of its directory.

It writes nothing itself. After `add`, `pending` holds the outputs that have bytes to write. There
are two kinds: `ordered.py` has the loggers', and `verbatim.py` has `SummaryWriter`'s.

Handling points one by one in Python would cost ten times what the call did, so each stage works on
the whole batch as an array: look up the routes, sort by directory, encode, and cut the bytes at
each change of directory.

A program that flushes at every step makes batches of a few points, and for those each array
operation costs more than a whole point does. They take a short way, in plain Python. It serves only
ordinary scalars of known keys, and writes the very bytes that the long way would.
"""

from abc import ABC, abstractmethod
from typing import Generic, TypeVar

import numpy as np

from aiotb.format import buffers, events
from aiotb.format.draft import Draft
from aiotb.format.points import Array, Role, is_ascending, run_starts
from aiotb.format.scalar_encoder import ScalarEncoder
from aiotb.pipeline.shared.batch import Attachments, Batch, Reject, Slot
from aiotb.pipeline.shared.setup import Setup
from aiotb.writing.journal import JournalWriter
from aiotb.writing.outputs import EventOutput, Pending, SideFiles

Target = TypeVar("Target", bound=EventOutput)

_UNSEEN = -1
_FEW_POINTS = 40


class Recording(ABC, Generic[Target]):
    """Making one opens the run. That may read what the run holds, and raise `OSError`."""

    def __init__(self, setup: Setup, reject: Reject) -> None:
        self.pending: Pending = {}
        self.late = 0
        """How many points had to be hidden from TensorBoard."""
        self._setup, self._reject = setup, reject
        self._encoder = ScalarEncoder()
        self._columns: Columns[Target] = Columns()
        self._side_files = SideFiles(setup.store, self.pending)

    @abstractmethod
    def begin_journal(self, journal: JournalWriter) -> None:
        """Tell the journal where to write, and for which rank."""

    def add(self, batch: Batch) -> None:
        slots, attachments, is_last = batch
        is_few = len(slots) <= _FEW_POINTS and not (attachments or is_last)
        if not (is_few and self._add_few(slots.tolist())):
            self._add(batch)

    def review(self) -> None:
        """Look at the files once nothing is pending. This may add more to write."""

    def save_checkpoint(self, name: str) -> None:
        raise NotImplementedError

    @abstractmethod
    def release(self) -> None:
        """Give up all descriptors. A later write opens its file again."""

    @abstractmethod
    def _add(self, batch: Batch) -> None: ...

    @abstractmethod
    def _admit_few(self, points: list[Slot]) -> bool:
        """Take note of points that go the short way or, changing nothing, return False."""

    def _add_few(self, points: list[Slot]) -> bool:
        """Add all of the points the short way, or none."""
        known, encode = self._columns.known, self._encoder.encode_one
        records: dict[Target, list[bytes]] = {}
        for id_, _, step, value, wall_time, count in points:
            if id_ not in known:
                return False
            directory, template = known[id_]
            record = encode(template, step, value, wall_time, count)
            if record is None:
                return False
            records.setdefault(directory, []).append(record)
        if not self._admit_few(points):
            return False
        for directory, own in records.items():
            directory.add(b"".join(own), len(own))
        return True

    def _encode(
        self,
        slots: Array,
        ids: Array,
        templates: Array,
        attachments: Attachments,
        late: Array | None = None,
    ) -> None:
        """Give each directory its stretches of scalars and, between them, its other records.

        The slots must be sorted by directory. `ids` are their routes.
        """
        data, offsets = self._encoder.encode(templates, slots)
        numbers = self._columns.directory_numbers[ids]
        starts = run_starts(numbers, slots["token"]) if attachments else run_starts(numbers)
        bounds = [*starts.tolist(), len(slots)]
        edges, tokens = offsets[bounds].tolist(), slots["token"][starts].tolist()
        # A reduction has no claim. It is shown in place of points that were counted already.
        is_counted = int(ids[0]) in self._setup.keys.claims
        for stretch, number in enumerate(numbers[starts].tolist()):
            directory, start = self._columns.directories[number], bounds[stretch]
            if not tokens[stretch]:
                points = bounds[stretch + 1] - start if is_counted else 0
                directory.add(data[edges[stretch] : edges[stretch + 1]], points)
                continue
            draft = attachments.pop(tokens[stretch])
            if isinstance(draft, Draft):
                role = Role.LATE if late is not None and late[start] else Role.SHOWN
                self._encode_draft(draft, slots[start], directory, role)

    def _encode_draft(self, draft: Draft, slot: Array, directory: Target, role: Role) -> None:
        claim = self._setup.keys.claims[int(slot["route"])]
        try:
            event = draft.encode(claim.tag)
            record = events.placed(event, int(slot["step"]), float(slot["wall_time"]), role)
            directory.add(record, points=1)
        except Exception as error:
            error.add_note(f"while encoding {claim.key}")
            self._reject(error)


class Columns(Generic[Target]):
    """Arrays that a route's number indexes, to look up a whole batch in one step."""

    def __init__(self) -> None:
        self.templates = np.empty(0, np.intp)
        self.directory_numbers = np.empty(0, np.int32)
        self.directories: list[Target] = []  # by number
        self.known: dict[int, tuple[Target, int]] = {}
        """The directory and the template of each route, to look up one at a time."""
        self._numbers: dict[Target, int] = {}

    def unseen(self, ids: Array) -> list[int]:
        """Those of these routes that must still be added. The arrays grow to hold them."""
        present = np.bincount(ids).nonzero()[0]
        missing = present[-1] + 1 - len(self.templates)
        if missing > 0:
            self.templates = np.append(self.templates, np.full(missing, _UNSEEN))
            self.directory_numbers = np.append(self.directory_numbers, np.zeros(missing, np.int32))
        unseen: list[int] = present[self.templates[present] == _UNSEEN].tolist()
        return unseen

    def add(self, route_id: int, directory: Target, template: int) -> None:
        if directory not in self._numbers:
            self._numbers[directory] = len(self.directories)
            self.directories.append(directory)
        self.known[route_id] = directory, template
        self.templates[route_id] = template
        self.directory_numbers[route_id] = self._numbers[directory]


def narrowed(numbers: Array) -> Array:
    """The numbers in the fewest bytes. NumPy sorts narrow integers by radix, in linear time."""
    return numbers.astype(np.min_scalar_type(numbers.max()))


def sorted_by(places: Array, slots: Array) -> tuple[Array, Array]:
    """Both arrays, stably sorted by the first."""
    if is_ascending(places):
        return places, slots
    order = places.argsort(kind="stable")
    return places.take(order), buffers.take(slots, order)
