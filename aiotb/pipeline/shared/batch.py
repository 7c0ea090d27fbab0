"""What travels through the channel: a call puts in an entry, and the writer takes out a batch.

Both are made of slots, in the order of the calls. A scalar fits in its slot. Anything else is an
attachment, which the slot names by a token. An instruction is an attachment that is not a point,
such as the start of an epoch. It has a slot too, which keeps its place among the points.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

from aiotb.format.draft import Draft, SideFile
from aiotb.format.points import Array, Definition

NO_ROUTE = -1  # the route of an instruction's slot


Slot: TypeAlias = tuple[int, int, int, float, float, int]  # the fields of `SLOT`, as Python's


class EpochMark(NamedTuple):
    epoch: int
    split: str | None

    def applied_to(self, epochs: dict[str | None, int]) -> dict[str | None, int]:
        return {None: self.epoch} if self.split is None else epochs | {self.split: self.epoch}


class Line(NamedTuple):
    """A text that stands in a key's plain-text file where a number would."""

    text: str

    @property
    def size(self) -> int:
        return len(self.text)


class DeferredValue(NamedTuple):
    """A private copy of one number on a device. The writer fetches it before a sink sees it."""

    copy: Any
    framework: str
    group: object = None
    """The copies of one framework and one group can be fetched together."""
    copied: Any = None
    """On CUDA, the event that follows the copy on the caller's stream."""


class JournalNote(NamedTuple):
    """A note for the attempt's journal. It replaces any earlier one of its kind."""

    kind: str
    record: bytes


class Lane(NamedTuple):
    """A task or a thread that is about to log its first span."""

    number: int
    name: str


Instruction: TypeAlias = EpochMark | Definition | SideFile | JournalNote | Lane
Attachment: TypeAlias = Instruction | Draft | Line | DeferredValue
Attachments: TypeAlias = dict[int, Attachment]  # by token

Reject: TypeAlias = Callable[[Exception], None]
"""Is told why a point cannot be encoded. That point is lost, and the rest of its batch goes on."""


class Entry(NamedTuple):
    """What one call logs. It is accepted whole or not at all."""

    slots: bytes | bytearray
    points: int
    """How many of the slots are points. The others are instructions."""
    attachments: Mapping[int, Attachment] = {}  # by the token in their slots
    attached_bytes: int = 0
    needs_empty_channel: bool = False
    """Set on the parts of a long series. Batches that fit the processor's cache are faster."""

    @staticmethod
    def joined(entries: Sequence["Entry"]) -> "Entry":
        return Entry(
            b"".join(entry.slots for entry in entries),
            sum(entry.points for entry in entries),
            {token: each for entry in entries for token, each in entry.attachments.items()},
            sum(entry.attached_bytes for entry in entries),
        )


class Batch(NamedTuple):
    """All that the writer takes from the channel at one time."""

    slots: Array
    attachments: Attachments
    is_last: bool = False
