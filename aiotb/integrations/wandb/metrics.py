"""What `define_metric` has said, and which of it holds for a key."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

from aiotb.format.points import Array
from aiotb.integrations.wandb.errors import Error

_SUMMARIES = ("min", "max", "mean", "first", "last", "best", "copy", "none")
_GOALS = (None, "minimize", "maximize")


@dataclass(frozen=True)
class Metric:
    """What `define_metric` returns. It can be given as another metric's `step_metric`."""

    name: str
    step_metric: str | None = None
    summary: tuple[str, ...] = ()
    goal: str | None = None
    step_sync: bool = True


def higher_is_better(metric: Metric) -> bool | None:
    """What the goal says or, without one, a summary of just one of "min" and "max"."""
    if metric.goal is not None:
        return metric.goal == "maximize"
    if ("max" in metric.summary) != ("min" in metric.summary):
        return "max" in metric.summary
    return None


class Metrics:
    def __init__(self) -> None:
        self._defined: dict[str, Metric] = {}  # by name, with its "*" if it has one
        self._axes: set[str | None] = set()

    def __iter__(self) -> Iterator[Metric]:
        return iter(self._defined.values())

    def define(self, new: Metric, overwrite: bool) -> Metric:
        """Enter a definition. Unless it overwrites, it adds to the earlier one of its name."""
        _check(new)
        old = self._defined.get(new.name)
        if old is not None and not overwrite:
            new = replace(
                new,
                step_metric=new.step_metric or old.step_metric,
                summary=tuple(dict.fromkeys(old.summary + new.summary)),
                goal=new.goal or old.goal,
            )
        self._defined[new.name] = new
        self._axes.add(new.step_metric)
        return new

    def of(self, key: str) -> Metric | None:
        """The definition of that very key, or else of the longest prefix.

        A key that is an axis, and has none, is its own. No table then shows its count of calls.
        """
        names = [key, *(f"{key[:length]}*" for length in range(len(key), -1, -1))]
        metric = next((self._defined[name] for name in names if name in self._defined), None)
        if key in self._axes and not (metric and metric.step_metric):
            return replace(metric or Metric(key), step_metric=key)
        return metric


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

    def add(self, number: float, is_last: bool = True) -> None:
        if not self._count:
            self._first = number
        if is_last:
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


def _check(metric: Metric) -> None:
    name = metric.name
    if not isinstance(name, str) or not name or "*" in name[:-1]:
        raise Error(f'define_metric takes a name, which may only end in "*", not {name!r}')
    if not isinstance(metric.step_metric, str | None):
        raise Error(f"step_metric must be a name, not {metric.step_metric!r}")
    if not set(metric.summary) <= set(_SUMMARIES):
        raise Error(f"summary takes any of {_SUMMARIES}, not {','.join(metric.summary)!r}")
    if metric.goal not in _GOALS:
        raise Error(f"goal must be one of {_GOALS}, not {metric.goal!r}")
