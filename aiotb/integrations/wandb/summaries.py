"""`wandb.summary`: one value for each key, which is its last unless the program says otherwise."""

import math
from collections.abc import Callable, Mapping, MutableMapping
from typing import Any

from aiotb.format.points import Array
from aiotb.integrations.wandb.attributes import ItemsAsAttributes
from aiotb.integrations.wandb.metrics import Metric, higher_is_better


class Summary(ItemsAsAttributes, MutableMapping[str, Any]):
    """The values as items or as attributes. Those that the program sets are stored at once."""

    _store: Callable[[Mapping[str, Any]], None]

    def __init__(self, values: dict[str, Any], store: Callable[[Mapping[str, Any]], None]) -> None:
        vars(self).update(_values=values, _store=store)

    def __setitem__(self, key: str, value: Any) -> None:
        self._store({key: value})
        self._values[key] = value

    def __delitem__(self, key: str) -> None:
        del self._values[key]

    __setattr__ = __setitem__
    __delattr__ = __delitem__

    def __reduce__(self) -> tuple[Any, ...]:
        return getattr, (self._store.__self__, "summary")  # type: ignore[attr-defined]

    def _as_dict(self) -> dict[str, Any]:
        """Private in wandb, yet the usual way to copy a summary."""
        return dict(self._values)


class Statistics:
    """What `define_metric(summary=)` can ask of the numbers that one key has had.

    The least and the greatest are NaN only if all the numbers are.
    """

    def __init__(self) -> None:
        self._count = 0
        self._sum = 0.0
        self._first = self._last = self._min = self._max = math.nan

    @staticmethod
    def of(numbers: Array) -> "Statistics":
        statistics = Statistics()
        for number in numbers.tolist():
            statistics.add(number)
        return statistics

    def add(self, number: float) -> None:
        if not self._count:
            self._first = number
        self._last = number
        self._count += 1
        self._sum += number
        if number < self._min or math.isnan(self._min):
            self._min = number
        if number > self._max or math.isnan(self._max):
            self._max = number

    def asked_by(self, metric: Metric) -> dict[str, float]:
        known = {
            "min": self._min,
            "max": self._max,
            "mean": self._sum / self._count,
            "first": self._first,
            "last": self._last,
            "best": self._max if higher_is_better(metric) else self._min,
        }
        return {name: known[name] for name in metric.summary if name in known}
