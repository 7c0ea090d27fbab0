"""Memory for the large arrays that a busy writer needs for one batch after another.

The allocator gives a freed array of some megabytes back to the system, so the next one takes a page
fault for every 4 kB. That would cost the writer a third of its time. A thread that has asked for it
therefore keeps such memory, and lends it again once no view of the last array in it is left.
"""

import threading
import weakref

import numpy as np
from numpy.typing import DTypeLike

from aiotb.format.points import Array

WORTH_KEEPING = 1 << 17  # bytes
_MOST_KEPT = 8


class _Buffer:
    lent: "weakref.ref[Array]"

    def __init__(self, size: int) -> None:
        self.memory = np.empty(size, np.uint8).data


class _Kept(threading.local):
    buffers: list[_Buffer] | None = None


_kept = _Kept()


def keep(is_wanted: bool) -> None:
    """Have this thread keep its large arrays' memory from now on, or give it all up."""
    _kept.buffers = (_kept.buffers or []) if is_wanted else None


def empty(length: int, dtype: DTypeLike) -> Array:
    """As `np.empty`."""
    size, buffers = length * np.dtype(dtype).itemsize, _kept.buffers
    if buffers is None or size < WORTH_KEEPING:
        return np.empty(length, dtype)
    free = [each for each in buffers if len(each.memory) >= size and each.lent() is None]
    if free:
        buffer = min(free, key=lambda each: len(each.memory))
    else:
        buffer = _Buffer(2 * size)  # batches differ, and what is never touched costs nothing
        buffers[:] = [buffer, *buffers[: _MOST_KEPT - 1]]
    array = np.frombuffer(buffer.memory, dtype, length)
    buffer.lent = weakref.ref(array)
    return array


def take(array: Array, positions: Array) -> Array:
    """As `array.take`. With its default mode, NumPy would fill a fresh array first."""
    return array.take(positions, out=empty(len(positions), array.dtype), mode="clip")
