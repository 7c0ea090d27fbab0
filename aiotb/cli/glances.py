"""The few figures that `aiotb show` keeps of each run, so that it need not hold their points."""

import math
from typing import Any, NamedTuple

from aiotb.format.points import Key, is_monitored
from aiotb.queries.readings import Glance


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
