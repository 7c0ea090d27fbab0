"""The few figures that `aiotb show` keeps of each run, so that it need not hold their points."""

import math
from typing import Any, NamedTuple

import numpy as np

from aiotb.format.points import Key, is_monitored
from aiotb.reading.direction import Direction, direction
from aiotb.reading.series import Point, Series, is_further_reduction
from aiotb.render.thinning import sparkline


class Glance(NamedTuple):
    """All that `show` keeps of one curve."""

    last: float | None
    step: int | None
    best: Point | None
    direction: Direction
    points: int
    wall_time: float
    trend: str
    ranks: tuple[int, ...]
    superseded: int

    @staticmethod
    def at(series: Series, higher_is_better: bool | None, trend_width: int) -> "Glance":
        way = direction(series.key.name, [series.definition], higher_is_better)
        return Glance(
            last=float(series.values[-1]) if len(series) else None,
            step=int(series.steps[-1]) if len(series) else None,
            best=series.best(way.higher_is_better),
            direction=way,
            points=len(series),
            wall_time=float(np.fmax.reduce(series.wall_times, initial=-math.inf)),
            trend=sparkline(series.values, trend_width) if trend_width else "",
            ranks=series.ranks,
            superseded=0 if is_further_reduction(series) else series.superseded,
        )


class Summary(NamedTuple):
    """All that `show` keeps of one run."""

    name: str
    status: str
    error: str | None
    hparams: dict[str, Any]
    glances: dict[Key, Glance]

    @property
    def step(self) -> int | None:
        return max((each.step for each in self._logged() if each.step is not None), default=None)

    @property
    def wall_time(self) -> float:
        return max((each.wall_time for each in self._logged()), default=-math.inf)

    def _logged(self) -> list[Glance]:
        """The monitor's keys have steps of their own, and go on while the program hangs."""
        return [glance for key, glance in self.glances.items() if not is_monitored(key)]
