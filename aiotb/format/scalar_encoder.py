"""Scalars to records, a whole batch at a time.

A record is a head, which depends only on the tag, and a tail of fixed width:

    head   framing, role, summary { value { tag, the field key of simple_value
    tail   float32 } }, step, wall time, exact value, [count], checksum

Protobuf allows fields in any order and padded varints, so this is an ordinary `Event`.
"""

import math
import struct
from functools import cache
from typing import Any

import numpy as np
from crc32c import crc32c

from aiotb.format import buffers, framing
from aiotb.format.points import Array, Role
from aiotb.format.schema import Event, Summary

_CHUNK = 16384  # points encoded at once; their working arrays stay in the cache
_FEW = 2048  # points
_HEAD_CLASS = 32  # heads are copied in multiples of this; no tail is narrower


def _varint(number: int) -> bytes:
    return (
        bytes([number]) if number < 0x80 else bytes([number & 0x7F | 0x80]) + _varint(number >> 7)
    )


def _field_key(number: int, wire_type: int) -> bytes:
    return _varint(number << 3 | wire_type)


class Tail:
    """The layout of a record's varying part."""

    def __init__(self, step_width: int, counted: bool) -> None:
        fields = [(2, 0, "step", ("u1", step_width)), (1, 1, "wall_time", "<f8")]
        fields += [(1000, 1, "value", "<f8")] + [(1001, 1, "count", "<i8")] * counted
        layout: list[tuple[str, object]] = [("simple_value", "<f4")]
        self.marks: dict[str, int] = {}
        for number, wire_type, name, dtype in fields:
            key = _field_key(number, wire_type)
            layout += (f"{name}_key", f"<u{len(key)}"), (name, dtype)
            self.marks[f"{name}_key"] = int.from_bytes(key, "little")
        self.dtype = np.dtype([*layout, ("checksum", "<u4")])
        self.payload_size = self.dtype.itemsize - 4
        self.counted = counted
        self.step_shifts = np.arange(0, 7 * step_width, 7, dtype=np.uint64)[:, None]
        self.continuations = np.array([[0x80]] * (step_width - 1) + [[0]], np.uint8)


SHORT = Tail(step_width=4, counted=False)
LONG = Tail(step_width=10, counted=True)

_pack_short_tail = struct.Struct("<fBIBdHd").pack  # `SHORT.dtype`, without its checksum
_pack_checksum = struct.Struct("<I").pack
_STEP_KEY, _TIME_KEY, _VALUE_KEY = SHORT.marks.values()
_LARGEST_FLOAT32 = float(np.finfo(np.float32).max)


class ScalarEncoder:
    """Encodes slots by templates, each made once for a tag."""

    def __init__(self) -> None:
        self._templates: dict[tuple[str, Role, str | None], int] = {}
        self._heads: list[bytes] = []
        self._short_heads: list[tuple[bytes, int]] = []  # each framed, and with its CRC
        self._table = _HeadTable(SHORT)

    def template(self, tag: str, role: Role, description: str | None = None) -> int:
        wanted = (tag, role, description)
        if wanted not in self._templates:
            self._templates[wanted] = len(self._heads)
            self._heads.append(head := _head(*wanted))
            framed = framing.header(len(head) + SHORT.payload_size) + head
            self._short_heads.append((framed, crc32c(head)))
        return self._templates[wanted]

    def encode(self, templates: Array, slots: Array) -> tuple[memoryview, Array]:
        """Returns the records, and the offset of each with the total size appended."""
        # Once long, always long: readers are fastest on unbroken runs of one size.
        if self._table.tail is SHORT and _needs_long_tail(slots):
            self._table = _HeadTable(LONG)
        table, tail = self._table, self._table.tail
        table.extend(self._heads)
        offsets = table.offsets(templates)
        records = buffers.empty(int(offsets[-1]), np.uint8)
        tail_spots = framing.windows(records, f"V{tail.dtype.itemsize}")
        for start in range(0, len(slots), _CHUNK):
            chosen, bounds = templates[start : start + _CHUNK], offsets[start : start + _CHUNK + 1]
            table.copy_heads(chosen, records, bounds[:-1])
            tails = _tails(tail, slots[start : start + _CHUNK], table.seeds[chosen])
            tail_spots[table.spots(bounds[1:] - tail.dtype.itemsize)] = tails.view(tail_spots.dtype)
        return records.data, offsets

    def encode_one(
        self, template: int, step: int, value: float, wall_time: float, count: int
    ) -> bytes | None:
        """The record that `encode` would make, or None if only `encode` can make it.

        NumPy's set-up costs as much as some thirty calls of this.
        """
        is_short = self._table.tail is SHORT and count == 1 and 0 <= step < 1 << 28
        if not is_short or _LARGEST_FLOAT32 < abs(value) < math.inf:
            return None
        step = _spread(step)
        tail = _pack_short_tail(value, _STEP_KEY, step, _TIME_KEY, wall_time, _VALUE_KEY, value)
        head, head_crc = self._short_heads[template]
        return head + tail + _pack_checksum(framing.masked(crc32c(tail, head_crc)))


class _HeadTable:
    """The framed heads of all templates, for one kind of tail."""

    def __init__(self, tail: Tail) -> None:
        self.tail = tail
        self.sizes = np.empty(0, np.int64)
        self.seeds = np.empty(0, np.uint32)  # the CRC of each payload with its tail all zeros
        self._pool = b""
        self._starts = self._widths = self.sizes
        self._distinct_widths: set[int] = set()
        self._stride = 0  # the size of every record, if they all have one

    def extend(self, heads: list[bytes]) -> None:
        if not (new := heads[len(self.sizes) :]):
            return
        blank = bytes(self.tail.payload_size)
        framed = [framing.header(len(head) + len(blank)) + head for head in new]
        seeds = np.array([crc32c(head + blank) for head in new], np.uint32)
        self.seeds = np.append(self.seeds, seeds)
        self.sizes = np.append(self.sizes, [len(head) for head in framed])
        self._pool += b"".join(head + bytes(-len(head) % _HEAD_CLASS) for head in framed)
        self._widths = self.sizes + -self.sizes % _HEAD_CLASS
        self._starts = self._widths.cumsum() - self._widths
        self._distinct_widths.update(self._widths[-len(new) :].tolist())
        self._stride = 0 if np.ptp(self.sizes) else int(self.sizes[0]) + self.tail.dtype.itemsize

    def offsets(self, templates: Array) -> Array:
        if self._stride:
            return np.arange(0, (len(templates) + 1) * self._stride, self._stride)
        offsets = np.zeros(len(templates) + 1, np.int64)
        (self.sizes + self.tail.dtype.itemsize)[templates].cumsum(out=offsets[1:])
        return offsets

    def spots(self, offsets: Array) -> Array | slice:
        """The same offsets as a slice where they can be, which NumPy fills faster."""
        return slice(offsets[0], offsets[-1] + 1, self._stride) if self._stride else offsets

    def copy_heads(self, templates: Array, records: Array, offsets: Array) -> None:
        """Each head's padding spills into its own tail, which is written afterwards."""
        if len(self._distinct_widths) == 1:
            pool = np.frombuffer(self._pool, f"V{self._widths[0]}")
            heads = buffers.take(pool, templates)
            framing.windows(records, heads.dtype)[self.spots(offsets)] = heads
            return
        for width in self._distinct_widths:
            chosen = self._widths.take(templates) == width
            heads = framing.windows(self._pool, f"V{width}")[self._starts.take(templates[chosen])]
            framing.windows(records, heads.dtype)[offsets[chosen]] = heads


def _needs_long_tail(slots: Array) -> bool:
    highest_step = slots["step"].view(np.uint64).max(initial=0)  # negative ones are the highest
    return bool(highest_step >= 1 << 28 or (slots["count"] != 1).any())


def _head(tag: str, role: Role, description: str | None) -> bytes:
    value = Summary.Value(tag=tag)
    if description is not None:
        value.metadata.plugin_data.plugin_name = "scalars"
        value.metadata.summary_description = description
        value.metadata.data_class = 1  # without it, the default loader ignores the description
    head: bytes = value.SerializeToString() + _field_key(2, 5)
    for number in (1, 1002 if role.hidden else 5):
        head = _field_key(number, 2) + _varint(len(head) + 4) + head
    return bytes(Event(role=role).SerializeToString()) + head


def _tails(tail: Tail, slots: Array, seeds: Array) -> Array:
    tails = np.empty(len(slots), tail.dtype)
    for name, mark in tail.marks.items():
        tails[name] = mark
    with np.errstate(all="ignore"):  # past float32's range the chart shows infinity
        tails["simple_value"] = slots["value"]
    _put_steps(tail, tails["step"], slots["step"])
    for name in ("wall_time", "value", "count")[: 2 + tail.counted]:
        tails[name] = slots[name]
    tails["checksum"] = framing.masked(_crcs(tails, seeds))
    return tails


def _crcs(tails: Array, seeds: Array) -> Array:
    """The CRC is affine: a record's is its seed, XOR the effect of each pair of tail bytes."""
    pairs = tails.view("<u2").reshape(len(tails), -1).T[:-2]
    effects = _crc_effects(2 * len(pairs))
    if len(tails) <= _FEW:  # each look-up lets go of the GIL, so they make a single one
        starts = np.arange(0, effects.size, effects.shape[1])[:, None]
        seeds ^= np.bitwise_xor.reduce(effects.take(np.add(pairs, starts, order="C"), mode="wrap"))
    else:
        for table, column in zip(effects, pairs, strict=True):
            seeds ^= table.take(column, mode="wrap")
    return seeds


def _put_steps(tail: Tail, varints: Array, steps: Array) -> None:
    if tail is SHORT:
        varints.view("<u4")[:, 0] = _spread(steps.astype(np.uint32))
    else:
        septets = (steps.view(np.uint64) >> tail.step_shifts).astype(np.uint8)
        varints.T[...] = septets & 0x7F | tail.continuations


def _spread(word: Any) -> Any:
    """A step below 2**28, or an array of them, as a varint of four bytes."""
    for above in (0xFFFFFF80, 0xFFFF8000, 0xFF800000):
        word += word & above  # opens a gap above one septet
    return word | 0x808080


@cache
def _crc_effects(size: int) -> Array:
    """What each value of each byte pair, among a payload's last `size` bytes, does to its CRC."""
    blank = crc32c(bytes(size))
    by_bit = [crc32c((1 << bit).to_bytes(size, "little")) ^ blank for bit in range(8 * size)]
    bits = np.array(by_bit, np.uint32).reshape(-1, 16)
    effects = np.zeros((len(bits), 1 << 16), np.uint32)
    for bit in range(16):
        effects[:, 1 << bit : 2 << bit] = effects[:, : 1 << bit] ^ bits[:, bit, None]
    return effects
