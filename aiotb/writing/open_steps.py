"""The steps of a reduced key that may still get contributions, and so have not been drawn."""

import numpy as np

from aiotb.format.points import LOWEST_STEP
from aiotb.format.totals import Totals


class OpenSteps:
    """Merging each batch into one table would cost the whole table, which a long lag makes large.

    So the totals lie in layers, each at least twice the size of the next, and a step may be in
    several. A batch is merged only with layers of about its own size.
    """

    def __init__(self, lag: int) -> None:
        self._lag, self._highest = lag, LOWEST_STEP
        self._layers: list[Totals] = []

    @property
    def lowest(self) -> int | None:
        return min((int(layer.steps[0]) for layer in self._layers), default=None)

    def add(self, totals: Totals) -> Totals | None:
        """Return the steps that this closes: those more than the lag below the highest."""
        self._highest = max(self._highest, int(totals.steps[-1]))
        while self._layers and len(self._layers[-1].steps) <= 2 * len(totals.steps):
            totals = self._layers.pop().merged(totals)
        self._layers.append(totals)
        lowest_open = max(LOWEST_STEP, self._highest - self._lag)
        closed, still_open = [], []
        for layer in self._layers:
            boundary, size = int(layer.steps.searchsorted(lowest_open)), len(layer.steps)
            if boundary:
                closed.append(layer.take(slice(boundary)))
            if boundary <= size // 2:
                still_open.append(layer.take(slice(boundary, None)))
            elif boundary < size:  # a copy, since a view would keep all the rest in memory
                still_open.append(layer.take(np.arange(boundary, size)))
        self._layers = still_open
        return _merged(closed)

    def close(self) -> Totals | None:
        layers, self._layers = self._layers, []
        return _merged(layers)


def _merged(layers: list[Totals]) -> Totals | None:
    if len(layers) > 1:
        return layers[0].merged(*layers[1:])
    return layers[0] if layers else None
