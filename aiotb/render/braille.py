"""Lines drawn in braille characters, each of which is a block of two by four dots.

Memory and time depend on the size of the picture and on the points given, and on nothing else.
"""

import numpy as np

from aiotb.format.points import Array

NO_PEN = -1

_EMPTY_PATTERN = 0x2800
# The bit of each dot in a character, by its row from the top and by its column.
_BITS = np.array([[0x01, 0x08], [0x02, 0x10], [0x04, 0x20], [0x40, 0x80]])


class Canvas:
    """Places run from 0 to 1, rightwards and upwards. A cell has the pen that last drew in it."""

    def __init__(self, width: int, height: int) -> None:
        self.pens = np.full((height, width), NO_PEN)
        self._dots = np.zeros((4 * height, 2 * width), bool)
        self._marked = np.zeros(width, bool)

    def line(self, across: Array, up: Array, pen: int) -> None:
        """Join the points by straight lines."""
        height, width = self._dots.shape
        columns, rows = np.rint(across * (width - 1)), np.rint((1 - up) * (height - 1))
        # `reached` counts the dots up to each point, so that every dot on the way gets one sample.
        lengths = np.maximum(abs(np.diff(columns)), abs(np.diff(rows)))
        reached = np.concatenate([[0], lengths.cumsum()])
        samples = np.arange(reached[-1] + 1)
        columns = np.interp(samples, reached, columns).round().astype(int)
        rows = np.interp(samples, reached, rows).round().astype(int)
        self._dots[rows, columns] = True
        self.pens[rows // 4, columns // 2] = pen

    def mark(self, across: Array, pen: int) -> None:
        """Put a "!" at each of these places on the top edge."""
        cells = np.rint(across * (self._dots.shape[1] - 1)).astype(int) // 2
        self._marked[cells] = True
        self.pens[0, cells] = pen

    def rows(self) -> list[str]:
        height, width = self.pens.shape
        blocks = self._dots.reshape(height, 4, width, 2)
        patterns = (blocks * _BITS[:, None, :]).sum(axis=(1, 3))
        characters = np.where(patterns > 0, _EMPTY_PATTERN + patterns, ord(" "))
        characters[0, self._marked] = ord("!")
        return ["".join(map(chr, row)) for row in characters.tolist()]
