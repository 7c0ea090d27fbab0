"""Values that stay on their device at the call, and that the writer fetches many at once."""

import math
import sys
from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

from aiotb.pipeline import inputs


class Snapshot(NamedTuple):
    tensor: Any


def snapshot(value: Any) -> Snapshot | None:
    """A copy of one real number in a torch or JAX array, made without waiting for its device."""
    torch, jax = sys.modules.get("torch"), sys.modules.get("jax")
    if torch and isinstance(value, torch.Tensor):
        if value.numel() == 1 and not (value.is_complex() or value.is_meta):
            return Snapshot(value.detach().reshape(()).clone())
    elif jax and isinstance(value, jax.Array) and not isinstance(value, jax.core.Tracer):
        if math.prod(value.shape) == 1 and value.dtype.kind != "c":
            return Snapshot(value.copy())  # the original may be donated
    return None


def fetch(snapshots: Sequence[Snapshot]) -> list[float]:
    torch = sys.modules.get("torch")
    numbers = [math.nan] * len(snapshots)
    groups: dict[tuple[Any, Any], list[int]] = defaultdict(list)
    for position, (tensor,) in enumerate(snapshots):
        if torch and isinstance(tensor, torch.Tensor):
            groups[tensor.device, tensor.dtype].append(position)
        else:
            tensor.copy_to_host_async()
    for (device, _), positions in groups.items():
        assert torch is not None
        if device.type != "cpu":  # the copies may have been queued on any of the device's streams
            torch.get_device_module(device).synchronize(*[device] * (device.type != "mps"))
        stacked = torch.stack([snapshots[position].tensor for position in positions])
        for position, number in zip(positions, stacked.tolist(), strict=True):
            numbers[position] = float(number)
    for position in set(range(len(snapshots))).difference(*groups.values()):
        numbers[position] = inputs.real(snapshots[position].tensor)
    return numbers
