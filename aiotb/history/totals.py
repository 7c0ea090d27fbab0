"""Many values at one step, reduced to one. The writer and the reader share this arithmetic."""

from typing import NamedTuple

import numpy as np

from aiotb.format.points import Array, Reduction, is_ascending, run_starts


class Totals(NamedTuple):
    """One row for each distinct step, ascending."""

    steps: Array
    counts: Array
    sums: Array
    lows: Array
    highs: Array
    wall_times: Array  # of the last contribution

    @staticmethod
    def of(steps: Array, values: Array, counts: Array, wall_times: Array) -> "Totals":
        with np.errstate(all="ignore"):
            return Totals(steps, counts, values * counts, values, values, wall_times)._folded()

    def merged(self, other: "Totals") -> "Totals":
        return Totals(*map(np.concatenate, zip(self, other, strict=True)))._folded()

    def take(self, selection: Array | slice) -> "Totals":
        return Totals(*(column[selection] for column in self))

    def reduced(self, reduction: Reduction) -> Array:
        if reduction == "mean":
            with np.errstate(all="ignore"):  # of equal values, the mean is that value to the bit
                return np.where(self.lows == self.highs, self.lows, self.sums / self.counts)
        columns = {"min": self.lows, "max": self.highs, "sum": self.sums, "count": self.counts}
        return columns[reduction].astype(np.float64)

    def _folded(self) -> "Totals":
        rows = self if is_ascending(self.steps) else self.take(self.steps.argsort(kind="stable"))
        starts = run_starts(rows.steps)
        folds = np.maximum, np.add, np.add, np.minimum, np.maximum, np.maximum
        with np.errstate(all="ignore"):
            return Totals(
                *(f.reduceat(column, starts) for f, column in zip(folds, rows, strict=True))
            )
