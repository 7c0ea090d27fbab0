"""Records and their checksums.

    u64 size | u32 masked CRC of the size | payload | u32 masked CRC of the payload

All of it is little-endian, and the CRC is CRC-32C.
"""

import re
import struct
from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from crc32c import crc32c

from aiotb.format.points import CRASH_REPORT, Array

HEADER_SIZE = 12
OVERHEAD = 16
MAX_RECORD_SIZE = 1 << 30
BLOCK_SIZE = 1 << 21

_SIZE, _CRC, _HEADER = struct.Struct("<Q"), struct.Struct("<I"), struct.Struct("<QI")
_MASK_DELTA = 0xA282EAD8
_CRC_RESET = 0x9BE09BAB  # the four bytes whose CRC is zero, like that of no bytes at all
_PLAUSIBLE_SIZE = re.compile(rb"(?=(?!\0{4}).{4}\0{4})", re.DOTALL)

ReadRange = Callable[[int, int], bytes]


def masked(crc: Any) -> Any:
    """The stored form of a checksum, or of an array of them."""
    return ((crc >> 15 | crc << 17) + _MASK_DELTA) & 0xFFFFFFFF


@lru_cache(maxsize=256)
def header(size: int) -> bytes:
    return _HEADER.pack(size, masked(crc32c(_SIZE.pack(size))))


def frame(payload: bytes) -> bytes:
    if len(payload) > MAX_RECORD_SIZE:
        raise ValueError(f"a record of {len(payload):,} bytes is over the limit of 1 GiB")
    return b"".join((header(len(payload)), payload, _CRC.pack(masked(crc32c(payload)))))


def windows(data: Any, dtype: Any) -> Array:
    """A view whose item i starts at byte i: indexing it moves whole fields at any offsets."""
    dtype = np.dtype(dtype)
    return np.ndarray(max(0, len(data) - dtype.itemsize + 1), dtype, data, strides=(1,))


def count_whole_records(data: bytes) -> int:
    return len(_follow_sizes(data)[0])


def read_record(read: ReadRange, offset: int) -> bytes:
    """The payload of the record that a scan found at `offset`."""
    start = read(offset, offset + HEADER_SIZE)
    size = _checked_size(start, 0) if len(start) == HEADER_SIZE else None
    record = b"" if size is None else read(offset, offset + size + OVERHEAD)
    if not record or frame(payload := record[HEADER_SIZE:-4]) != record:
        raise OSError(f"the record at offset {offset} has changed since it was scanned")
    return payload


class Block(NamedTuple):
    """Some bytes of a file, and where the payloads of the intact records among them lie."""

    data: bytes
    offset: int
    starts: Array
    ends: Array

    def record_offsets(self) -> Array:
        return self.starts + (self.offset - HEADER_SIZE)


class Scanner:
    """Finds the intact records of one file. Called again, it goes on from where it stopped."""

    def __init__(self, read: ReadRange, offset: int = 0) -> None:
        self._read = read
        self.offset = offset
        self.damage: dict[int, str] = {}
        self._has_crash_report = False

    def blocks(self, file_size: int) -> Iterator[Block]:
        wanted = BLOCK_SIZE
        while wanted and file_size - self.offset >= HEADER_SIZE:
            self.damage.pop(self.offset, None)  # a bad tail may since have been filled in
            offset, stop = self.offset, min(file_size, self.offset + wanted)
            data = self._read(offset, stop)
            if len(data) < stop - offset:
                file_size = offset + len(data)
            starts, at = _follow_sizes(data)
            if not _all_intact(data, starts, at):
                starts, at = starts[:0], 0
            further: list[int] = []
            wanted = self._step_through(data, at, file_size, further)
            if further:
                starts = np.append(starts, further)
            if len(starts):
                payloads = starts + HEADER_SIZE
                yield Block(data, offset, payloads, payloads + windows(data, "<i8")[starts])

    def _step_through(self, data: bytes, at: int, file_size: int, found: list[int]) -> int:
        """Check records one by one. Returns how many bytes to read next, or 0 at the end."""
        base, wanted = self.offset, BLOCK_SIZE
        while len(data) - at >= HEADER_SIZE:
            size = _checked_size(data, at)
            end = at + OVERHEAD + (size or 0)
            cut_short = size is not None and base + end > file_size
            if size is not None and not cut_short:
                if end > len(data):
                    wanted = max(wanted, end - at)
                    break
                checksum = masked(crc32c(data[at + HEADER_SIZE : end - 4]))
                if checksum == _CRC.unpack_from(data, end - 4)[0]:
                    found.append(at)
                    at = end
                    continue
            following = self._next_header(data, at + 1, file_size)
            # The report comes in many writes, and a last record may have landed between two.
            self._has_crash_report |= self._begins_crash_report(data, at)
            is_torn_tail = cut_short and following is None
            if not (is_torn_tail or self._has_crash_report):
                self.damage[base + at] = "a record is cut short" if cut_short else "bad checksum"
            if following is None:
                wanted = 0
                break
            at = following
        self.offset = base + at
        return wanted

    @staticmethod
    def _begins_crash_report(data: bytes, at: int) -> bool:
        return CRASH_REPORT.startswith(data[at : at + len(CRASH_REPORT)])

    def _next_header(self, data: bytes, at: int, file_size: int) -> int | None:
        """The first good header from `at` on, in `data` or in the file beyond it."""
        shift = 0
        while True:
            for match in _PLAUSIBLE_SIZE.finditer(data, at, len(data) - 4):
                if _checked_size(data, match.start()) is not None:
                    return shift + match.start()
            if len(data) < HEADER_SIZE or self.offset + shift + len(data) >= file_size:
                return None
            shift, at = shift + len(data) - HEADER_SIZE + 1, 0
            start = self.offset + shift
            data = self._read(start, min(file_size, start + BLOCK_SIZE))


def _checked_size(data: bytes, at: int) -> int | None:
    size, checksum = _HEADER.unpack_from(data, at)
    good = size <= MAX_RECORD_SIZE and checksum == masked(crc32c(data[at : at + 8]))
    return size if good else None


def _follow_sizes(data: bytes) -> tuple[Array, int]:
    """Where whole records start if their sizes are right, and where the last one ends."""
    parts: list[Any] = [np.empty(0, np.int64)]
    singles: list[int] = []
    at, limit, size_at = 0, len(data), _SIZE.unpack_from
    previous = repeats = 0
    while at + OVERHEAD <= limit:
        stride = size_at(data, at)[0] + OVERHEAD
        if at + stride > limit:
            break
        repeats = repeats + 1 if stride == previous else 0
        previous = stride
        if repeats < 32:
            singles.append(at)
            at += stride
            continue
        # Records of one size come in long runs: leap through them, further each time.
        sizes = np.ndarray(min(8 * repeats, (limit - at) // stride), "<u8", data, at, (stride,))
        differs = sizes != stride - OVERHEAD
        leap = int(differs.argmax()) or len(sizes)
        parts += np.array(singles, np.int64), np.arange(at, at + leap * stride, stride)
        singles, at, repeats = [], at + leap * stride, repeats + leap
    return np.concatenate([*parts, np.array(singles, np.int64)]), at


def _all_intact(data: bytes, starts: Array, end: int) -> bool:
    """Verify every checksum in one pass of the CRC.

    Each stored checksum is swapped for the four bytes that, if it is right, return the CRC to
    its initial state. The CRC of the whole is then zero unless one of them is wrong.
    """
    if not len(starts):
        return True
    copy = bytearray(memoryview(data)[:end])
    words = windows(copy, "<u4")
    spots = np.concatenate((starts + 8, starts[1:] - 4, [end - 4]))
    rotated = words[spots] - np.uint32(_MASK_DELTA)
    words[spots] = (rotated << 15 | rotated >> 17) ^ np.uint32(_CRC_RESET)
    return crc32c(copy) == 0
