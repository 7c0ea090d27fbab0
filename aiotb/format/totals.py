"""Many values at one step, reduced to one. The writer and the reader share this arithmetic."""

from typing import NamedTuple

import numpy as np

from aiotb.format.points import Array, Reduction, is_ascending, run_starts

_SCALE = 2.0**-64  # a power of two, so that scaling rounds nothing


class Totals(NamedTuple):
    """One row for each distinct step, ascending."""

    steps: Array
    counts: Array
    sums: Array
    lows: Array
    highs: Array
    wall_times: Array  # of the last contribution
    squares: Array  # the sum of the squared distances from the step's mean
    scaled_sums: Array  # the sums times `_SCALE`, which do not overflow

    @staticmethod
    def of(steps: Array, values: Array, counts: Array, wall_times: Array) -> "Totals":
        with np.errstate(all="ignore"):
            sums, scaled_sums = values * counts, values * _SCALE * counts
        squares = np.zeros(len(steps))
        rows = Totals(steps, counts, sums, values, values, wall_times, squares, scaled_sums)
        return rows._folded()

    def merged(self, *others: "Totals") -> "Totals":
        """Each part is folded already, so parts that follow one another need only be joined."""
        rows = Totals(*map(np.concatenate, zip(self, *others, strict=True)))
        only_rises = (rows.steps[1:] > rows.steps[:-1]).all()
        return rows if only_rises else rows._folded()

    def take(self, selection: Array | slice) -> "Totals":
        return Totals(*(column[selection] for column in self))

    def reduced(self, reduction: Reduction) -> Array:
        if reduction == "mean":
            return self._means()
        if reduction == "std":
            with np.errstate(all="ignore"):  # one value has no sample deviation: 0 / 0 is NaN
                return np.asarray(np.sqrt(self.squares / (self.counts - 1)))
        columns = {"min": self.lows, "max": self.highs, "sum": self.sums, "count": self.counts}
        return columns[reduction].astype(np.float64)

    def _means(self) -> Array:
        with np.errstate(all="ignore"):
            means = self.sums / self.counts
            is_finite = np.isfinite(means)
            if not is_finite.all():  # the values may be finite, and only their sum too large
                rescued = (self.scaled_sums / self.counts / _SCALE).clip(self.lows, self.highs)
                means = np.where(is_finite, means, rescued)
        # Of equal values, the mean is that value to the bit.
        return np.where(self.lows == self.highs, self.lows, means)

    def _folded(self) -> "Totals":
        """The totals of rows whose steps may repeat and be in any order."""
        rows = self if is_ascending(self.steps) else self.take(self.steps.argsort(kind="stable"))
        starts = run_starts(rows.steps)
        with np.errstate(all="ignore"):
            folded = Totals(
                steps=rows.steps[starts],
                counts=np.add.reduceat(rows.counts, starts),
                sums=np.add.reduceat(rows.sums, starts),
                lows=np.minimum.reduceat(rows.lows, starts),
                highs=np.maximum.reduceat(rows.highs, starts),
                wall_times=np.maximum.reduceat(rows.wall_times, starts),
                squares=np.add.reduceat(rows.squares, starts),
                scaled_sums=np.add.reduceat(rows.scaled_sums, starts),
            )
            # Each row's squares were measured from its own mean. Add its distance from the step's.
            step_means = folded.reduced("mean").repeat(np.diff(starts, append=len(rows.steps)))
            between = np.square(rows.reduced("mean") - step_means) * rows.counts
            return folded._replace(squares=folded.squares + np.add.reduceat(between, starts))
