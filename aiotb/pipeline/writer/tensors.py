"""`defer_tensors`: fetching the numbers that calls left on their devices, a batch at a time."""

import sys
from collections import defaultdict
from typing import Any

import numpy as np

from aiotb.writing.batch import Batch, DeferredValue, Reject


def with_values_fetched(batch: Batch, reject: Reject) -> Batch:
    """The batch with its deferred values in their slots or, if that fails, without those slots."""
    slots, attachments, _ = batch
    deferred = {at: each for at, each in attachments.items() if isinstance(each, DeferredValue)}
    if not deferred:
        return batch
    is_deferred = np.isin(slots["token"], list(deferred))  # both are in the order of the slots
    try:
        slots["value"][is_deferred] = _fetch(list(deferred.values()))
    except Exception as error:
        reject(error)
        return batch._replace(slots=slots[~is_deferred])
    slots["token"][is_deferred] = 0
    return batch


def _fetch(values: list[DeferredValue]) -> list[float]:
    """The numbers, in order. This waits for their devices."""
    groups = defaultdict(list)
    for position, each in enumerate(values):
        groups[each.framework, each.group].append(position)
    numbers: dict[int, float] = {}
    for (framework, _), positions in groups.items():
        fetch_all = _fetch_torch if framework == "torch" else _fetch_jax
        fetched = fetch_all([values[position].copy for position in positions])
        numbers.update(zip(positions, fetched, strict=True))
    return [numbers[position] for position in range(len(values))]


def _fetch_torch(copies: list[Any]) -> list[float]:
    torch = sys.modules["torch"]
    if copies[0].is_cuda:
        # This thread's stream does not wait for the callers' streams, so wait for the device.
        torch.cuda.synchronize(copies[0].device)
    # `tolist` waits for the stack. No copy is freed while in use, so none needs `record_stream`.
    return [float(number) for number in torch.stack(copies).tolist()]


def _fetch_jax(copies: list[Any]) -> list[float]:
    # `device_get` starts every transfer before it waits for the first.
    return [float(array.item()) for array in sys.modules["jax"].device_get(copies)]
