"""Records to scalars, a whole block at a time.

Three shapes are recognised: our two, and the one that torch and tensorboardX write. Protobuf
parses each distinct head once; every other record is left to protobuf entirely.
"""

import struct
from array import array
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from aiotb.format.framing import Block, windows
from aiotb.format.points import Array, Points, run_starts
from aiotb.format.scalar_encoder import LONG, SHORT, Tail
from aiotb.format.schema import NOT_A_MESSAGE, Event

UNRECOGNISED = -1

_WALL_TIME_KEY, _STEP_KEY, _SIMPLE_VALUE_KEY = 0x09, 0x10, 0x15
_OTHER_FIELDS = ("exact_value", "count", "note", "session_log")
_FLOAT32_SIZE = 4
_LONGEST_HEAD = 1 << 14
_SMALLEST_RECORD = 18  # a wall time, and a summary of one untagged value


class _Fields(NamedTuple):
    """Records that fit a shape, provided that their heads prove to be a scalar's."""

    rows: Array
    head_starts: Array
    head_ends: Array
    steps: Array
    values: Array
    wall_times: Array
    counts: Array


class _Meaning(NamedTuple):
    """What a record's head, the bytes before its value, says of its point."""

    tag: str
    role: int
    is_shown: bool  # to TensorBoard


class ScalarDecoder:
    def __init__(self) -> None:
        self._heads = _Heads()
        self.tags, self.shown_tags = self._heads.tags, self._heads.shown_tags

    def decode(self, block: Block) -> tuple[Array, Points]:
        """For each record, its index into `tags` or UNRECOGNISED, and its point."""
        labels = np.full(len(block.starts), UNRECOGNISED)
        points = Points.blank(len(labels))._replace(offsets=block.record_offsets())
        data, sizes = np.frombuffer(block.data, np.uint8), block.ends - block.starts
        for tail in (SHORT, None, LONG):
            smallest = tail.payload_size + 5 if tail else _SMALLEST_RECORD
            left = (labels == UNRECOGNISED) & (sizes >= smallest) & (sizes <= _LONGEST_HEAD)
            rows = left.nonzero()[0]
            after_head = tail.payload_size if tail else _FLOAT32_SIZE
            rows = rows[data[block.ends[rows] - (after_head + 1)] == _SIMPLE_VALUE_KEY]
            if not len(rows):
                continue
            fields = _ours(block, rows, tail) if tail else _classic(block, rows)
            if not len(fields.rows):
                continue
            where = slice(None) if len(fields.rows) == len(labels) else fields.rows
            labels[where] = self._identify(block.data, fields.head_starts, fields.head_ends)
            for name in ("steps", "values", "wall_times", "counts"):
                getattr(points, name)[where] = getattr(fields, name)
        roles = np.frombuffer(self._heads.roles + array("B", [0]), np.uint8)
        tags = np.frombuffer(self._heads.tag_indices + array("q", [UNRECOGNISED]), np.int64)
        return tags[labels], points._replace(roles=roles[labels])

    def _identify(self, data: bytes, starts: Array, ends: Array) -> Array:
        labels, sizes = np.empty(len(starts), np.int64), ends - starts
        distinct = np.bincount(sizes).nonzero()[0].tolist()
        for size in distinct:
            chosen = slice(None) if len(distinct) == 1 else (sizes == size).nonzero()[0]
            heads = windows(data, f"S{size}")[starts[chosen]]  # a head never ends in a zero byte
            firsts = run_starts(heads)
            known = np.fromiter(map(self._heads.__getitem__, heads[firsts].tolist()), np.int64)
            labels[chosen] = known.repeat(np.concatenate([firsts[1:], [len(heads)]]) - firsts)
        return labels


class _Heads(dict[bytes, int]):
    """Gives each scalar's head in one file a number, and any other head `UNRECOGNISED`."""

    def __init__(self) -> None:
        self.tags: list[str] = []
        self.shown_tags: set[str] = set()
        self.tag_indices, self.roles = array("q"), array("B")  # NumPy copies these in one go
        self._index_of: dict[str, int] = {}

    def __missing__(self, head: bytes) -> int:
        meaning = _meaning_of(head)
        if meaning is None:
            return UNRECOGNISED
        tag, role, is_shown = meaning
        if tag not in self._index_of:
            self._index_of[tag] = len(self.tags)
            self.tags.append(tag)
        if is_shown:
            self.shown_tags.add(tag)
        self[head] = len(self.roles)
        self.tag_indices.append(self._index_of[tag])
        self.roles.append(role)
        return self[head]


@lru_cache(maxsize=1024)  # the runs of a sweep have the same heads
def _meaning_of(head: bytes) -> _Meaning | None:
    """Parse a head. Return None unless it begins an event with one scalar and nothing else."""
    # Two probes prove that the four bytes after the head are the value.
    for probe in (1.0, 2.0):
        try:
            event = Event.FromString(head + struct.pack("<f", probe))
        except NOT_A_MESSAGE:
            return None
        has_more = event.step or event.wall_time or any(map(event.HasField, _OTHER_FIELDS))
        values = [*event.summary.value, *event.hidden_summary.value]
        if has_more or [value.simple_value for value in values] != [probe]:
            return None
    if not 0 <= event.role <= 0xFF:
        return None
    return _Meaning(values[0].tag, event.role, is_shown=bool(event.summary.value))


def _ours(block: Block, rows: Array, tail: Tail) -> _Fields:
    head_ends = block.ends[rows] - tail.payload_size
    tails = windows(block.data, f"V{tail.dtype.itemsize}")[head_ends].view(tail.dtype)
    septets = np.ascontiguousarray(tails["step"].T)
    fits = (septets & 0x80 == tail.continuations).all(axis=0)
    for name, mark in tail.marks.items():
        fits &= tails[name] == mark
    steps = np.bitwise_or.reduce((septets & 0x7F).astype(np.uint64) << tail.step_shifts)
    counts = tails["count"] if tail.counted else np.ones(len(rows), np.int64)
    columns = steps.view(np.int64), tails["value"], tails["wall_time"], counts
    return _only(fits, _Fields(rows, block.starts[rows], head_ends, *columns))


def _classic(block: Block, rows: Array) -> _Fields:
    """Wall time, then the step unless it is zero, then a head and its float32."""
    data = np.frombuffer(block.data, np.uint8)
    starts, head_ends = block.starts[rows], block.ends[rows] - _FLOAT32_SIZE
    unfinished = data[starts + 9] == _STEP_KEY
    head_starts = starts + 9 + unfinished
    steps = np.zeros(len(rows), np.uint64)
    for shift in range(0, 70, 7):
        if not unfinished.any():
            break
        septets = data[head_starts]
        steps |= (septets & 0x7F).astype(np.uint64) * unfinished << np.uint64(shift)
        head_starts += unfinished
        unfinished &= septets >= 0x80
    fits = (data[starts] == _WALL_TIME_KEY) & ~unfinished & (head_starts < head_ends)
    with np.errstate(invalid="ignore"):  # widening a signalling NaN
        values = windows(data, "<f4")[head_ends].astype(np.float64)
    columns = steps.view(np.int64), values, windows(data, "<f8")[starts + 1], np.ones_like(rows)
    return _only(fits, _Fields(rows, head_starts, head_ends, *columns))


def _only(fits: Array, fields: _Fields) -> _Fields:
    if fits.all():
        return fields
    chosen = fits.nonzero()[0]
    return _Fields(*(column[chosen] for column in fields))
