"""An entry is what one call puts into the channel. It is accepted whole or not at all."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from aiotb.writing.batch import Attachment


class Entry(NamedTuple):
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
