"""Where a trainer began again in the file that it appends to. This does no I/O.

Its steps go back there or, below a further header, stand still. Rows with the same fields are of
one *kind*, and a kind may count its own steps: mmengine's validation counts epochs, between rows
that count iterations. So a row is held against the last of its own kind. Only a kind that is new
since the last restart is held against the row above, if the two have a key in common.
"""

from collections import defaultdict
from collections.abc import Hashable
from typing import NamedTuple

from aiotb.reading.metric_files.measurements import Measurement


class _Kind:
    def __init__(self) -> None:
        self.places: set[tuple[float, int]] = set()
        self.last = (0.0, 0)
        self.last_row = 0


class _Return(NamedTuple):
    """A row that goes back, but to no step that its kind has had."""

    row: int
    kind: _Kind
    above: _Kind  # the kind that it goes back from


class Restarts:
    """It takes a file's measurements in order."""

    def __init__(self) -> None:
        self._kinds: dict[Hashable, _Kind] = defaultdict(_Kind)
        self._previous: Measurement | None = None
        self.rows = 0  # taken so far; they are numbered from 1, since a line may hold many
        self._certain: list[int] = []
        self._doubtful: list[_Return] = []
        self._began = 1  # the row at which steps last went back

    def take(self, row: Measurement) -> bool:
        """Whether the row is surely a restart: it goes back to a step that was logged before."""
        self.rows += 1
        kind, previous = self._kinds[row.kind], self._previous or row
        place = row.epoch, row.step  # some trainers count their steps anew in each epoch
        is_new = kind.last_row < self._began
        above = self._kinds[previous.kind] if is_new else kind
        is_akin = row.origin == previous.origin and row.values.keys() & previous.values.keys()
        is_comparable = not is_new or (bool(is_akin) and self.rows > 1)
        goes_back = is_comparable and place < above.last
        is_below_header = is_comparable and row.header != previous.header and place <= above.last
        is_certain = is_below_header or (goes_back and not is_new and place in kind.places)
        if is_certain:
            self._certain.append(self.rows)
        elif goes_back:
            self._doubtful.append(_Return(self.rows, kind, above))
        if is_certain or (goes_back and not is_new):
            self._began = self.rows
        kind.places.add(place)
        kind.last, kind.last_row = place, self.rows
        self._previous = row
        return is_certain

    def starts(self) -> list[int]:
        """The row of each restart, now that all rows are known.

        A trainer may come back with other fields: then the kind above ends there, and the new one
        goes on. But where steps go back at every turn, a spreadsheet has sorted the rows.
        """
        doubtful = [
            row
            for row, kind, above in self._doubtful
            if kind is above or above.last_row < row < kind.last_row
        ]
        is_shuffled = 3 * len(doubtful) >= self.rows
        return sorted(self._certain + ([] if is_shuffled else doubtful))
