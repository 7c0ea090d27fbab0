"""The moving average behind `--smooth`, which is that of TensorBoard's slider."""

import numpy as np

from aiotb.format.points import Array


def smoothed(values: Array, weight: float) -> Array:
    """An exponential moving average, corrected for its start. It passes over what is not finite."""
    if not weight:
        return values
    finite, result = np.isfinite(values), values.copy()
    sums = values[finite] * (1 - weight)
    # Each sum covers the last `reach` points. Adding the sum from that far back doubles the reach.
    reach = 1
    while reach < len(sums) and weight**reach > 0:
        sums[reach:] += weight**reach * sums[:-reach]
        reach *= 2
    result[finite] = sums / (1 - weight ** np.arange(1, len(sums) + 1))
    return result
