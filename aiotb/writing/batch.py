"""A batch: all that the writer takes from the channel at one time.

A batch is an array of slots in the order of the calls. A scalar fits in its slot. Anything else is
an attachment, which the slot names by a token. An instruction is an attachment that is not a
point, such as the start of an epoch. It has a slot too, which keeps its place among the points.
"""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

from aiotb.format.draft import Draft, SideFile
from aiotb.format.points import Array, Definition

NO_ROUTE = -1  # the route of an instruction's slot


class EpochMark(NamedTuple):
    epoch: int
    split: str | None

    def applied_to(self, epochs: dict[str | None, int]) -> dict[str | None, int]:
        return {None: self.epoch} if self.split is None else epochs | {self.split: self.epoch}


class Line(NamedTuple):
    """A text that stands in a key's plain-text file where a number would."""

    text: str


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


class Batch(NamedTuple):
    slots: Array
    attachments: Attachments
    is_last: bool = False
