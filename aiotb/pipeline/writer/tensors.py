"""`defer_tensors`: fetching the numbers that calls left on their devices, a batch at a time."""

import sys
from collections import defaultdict
from functools import cache
from typing import Any

import numpy as np

from aiotb.pipeline.shared.batch import Batch, DeferredValue, Reject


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
        fetched = fetch_all([values[position] for position in positions])
        numbers.update(zip(positions, fetched, strict=True))
    return [numbers[position] for position in range(len(values))]


def _fetch_torch(values: list[DeferredValue]) -> list[float]:
    torch, copies = sys.modules["torch"], [each.copy for each in values]
    if not copies[0].is_cuda:
        return [float(number) for number in torch.stack(copies).tolist()]
    # While any thread captures a graph, as `torch.compile` does unasked, CUDA forbids waiting for
    # the whole device. So a stream of the writer's own waits for the copies alone.
    stream = _own_stream(copies[0].device)
    with torch.cuda.stream(stream):
        for each in values:
            stream.wait_event(each.copied)
        # `tolist` waits for the stream. No copy is freed before, so none needs `record_stream`.
        return [float(number) for number in torch.stack(copies).tolist()]


@cache
def _own_stream(device: Any) -> Any:
    """torch deals out the same few streams in turn, and captures on those of normal priority."""
    return sys.modules["torch"].cuda.Stream(device, priority=-1)


def _fetch_jax(values: list[DeferredValue]) -> list[float]:
    # `device_get` starts every transfer before it waits for the first.
    arrays = sys.modules["jax"].device_get([each.copy for each in values])
    return [float(array.item()) for array in arrays]
