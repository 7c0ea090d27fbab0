"""Values that stay on their device at the call, and that the writer fetches many at once.

One fetch serves a whole batch, so a value that might make it fail is not deferred: it is read, or
refused, at the call. Neither framework is imported; whoever holds its arrays has done that.
"""

import sys
from collections import defaultdict
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from aiotb.format.points import Array

_DEVICES = ("cpu", "cuda")  # the kinds whose rules for threads and streams `_fetch_torch` follows


class Snapshot(NamedTuple):
    """A private copy of one number. Copies with one `fetch_all` and `group` travel together."""

    copy: Any
    fetch_all: Callable[[list[Any]], list[float]]
    group: Hashable = None


def snapshot(value: Any) -> Snapshot | None:
    """A copy of one real number in a torch or JAX array, made without waiting for its device."""
    if (torch := sys.modules.get("torch")) and isinstance(value, torch.Tensor):
        return _snapshot_torch(value.detach(), torch)
    if (jax := sys.modules.get("jax")) and isinstance(value, jax.Array):
        return _snapshot_jax(value, jax)
    return None


def filled_in(
    slots: Array, parcels: Mapping[int, object], spoil: Callable[[Exception], None]
) -> Array:
    """The slots, with their snapshots' numbers or, if that fails, without those slots."""
    waiting = {at: each for at, each in parcels.items() if isinstance(each, Snapshot)}
    if not waiting:
        return slots
    chosen = np.isin(slots["parcel"], list(waiting))  # both are in the order of the slots
    try:
        slots["value"][chosen] = fetch(list(waiting.values()))
    except Exception as error:
        spoil(error)
        return slots[~chosen]
    slots["parcel"][chosen] = 0
    return slots


def fetch(snapshots: Sequence[Snapshot]) -> list[float]:
    """The numbers, in order. Waits for their devices."""
    groups = defaultdict(list)
    for position, each in enumerate(snapshots):
        groups[each.fetch_all, each.group].append(position)
    numbers: dict[int, float] = {}
    for (fetch_all, _), positions in groups.items():
        fetched = fetch_all([snapshots[position].copy for position in positions])
        numbers.update(zip(positions, fetched, strict=True))
    return [numbers[position] for position in range(len(snapshots))]


def _snapshot_torch(tensor: Any, torch: Any) -> Snapshot | None:
    is_plain = type(tensor) is torch.Tensor and tensor.layout is torch.strided
    is_one_real = tensor.numel() == 1 and not (tensor.is_complex() or tensor.is_quantized)
    if not (is_plain and is_one_real and tensor.device.type in _DEVICES):
        return None
    # The copy is queued on the caller's stream, so it runs before any later change made there.
    return Snapshot(tensor.reshape(()).clone(), _fetch_torch, (tensor.device, tensor.dtype))


def _fetch_torch(copies: list[Any]) -> list[float]:
    torch = sys.modules["torch"]
    if copies[0].is_cuda:
        # This thread's stream does not wait for the callers' streams, so wait for the device.
        torch.cuda.synchronize(copies[0].device)
    # `tolist` waits for the stack. No copy is freed while in use, so none needs `record_stream`.
    return [float(number) for number in torch.stack(copies).tolist()]


def _snapshot_jax(array: Any, jax: Any) -> Snapshot | None:
    kinds = (np.floating, np.integer, np.bool_)
    if array.size != 1 or not any(jax.dtypes.issubdtype(array.dtype, kind) for kind in kinds):
        return None
    copy = array.copy()  # JAX's arrays never change, but a jitted step may be donated this one
    return None if isinstance(copy, jax.core.Tracer) else Snapshot(copy, _fetch_jax)


def _fetch_jax(copies: list[Any]) -> list[float]:
    # `device_get` starts every transfer before it waits for the first.
    return [float(array.item()) for array in sys.modules["jax"].device_get(copies)]
