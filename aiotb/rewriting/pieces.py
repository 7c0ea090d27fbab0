"""What one file contributes to a key of the copy, and how several such are merged."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from aiotb.format.points import Definition, Key, Points
from aiotb.format.schema import Message
from aiotb.reading.event_file import EventFile
from aiotb.reading.series import ARRAYS, Series


class Piece(NamedTuple):
    file: EventFile
    key: Key
    tag: str
    points: Points
    first_offset: int  # only a tag's first record need carry metadata, and it may be left out

    def metadata(self) -> Message:
        return self.file.value_at(self.first_offset, self.tag).metadata

    def series(self) -> Series:
        steps, values, wall_times, counts, _, offsets = self.points
        epochs = self.file.contents.epochs(self.key.split, offsets)
        return Series(self.key, steps, values, wall_times, counts, epochs)


def merged_series(key: Key, definition: Definition | None, parts: Sequence[Series]) -> Series:
    columns = [np.concatenate([getattr(part, column) for part in parts]) for column in ARRAYS]
    order = columns[0].argsort(kind="stable")
    steps, values, wall_times, counts, epochs = (column[order] for column in columns)
    return Series(key, steps, values, wall_times, counts, epochs, definition)


def merged_values(pieces: Sequence[Piece]) -> Iterator[tuple[int, float, Message]]:
    """By step, and one at a time: they may be large."""
    metadata = [piece.metadata() for piece in pieces]
    places = sorted(
        (int(step), at, int(offset), float(wall_time))
        for at, (_, _, _, points, _) in enumerate(pieces)
        for step, offset, wall_time in zip(
            points.steps, points.offsets, points.wall_times, strict=True
        )
    )
    for step, at, offset, wall_time in places:
        value = pieces[at].file.value_at(offset, pieces[at].tag)
        if not value.HasField("metadata") and metadata[at].ByteSize():
            value.metadata.CopyFrom(metadata[at])
        yield step, wall_time, value
