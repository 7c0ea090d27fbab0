"""Where a trainer began again in the file that it appends to. This does no I/O.

Its steps go back there or, below a further header, stand still. Rows with the same fields are of
one *kind*, and a kind may count its own steps: mmengine's validation counts epochs, between rows
that count iterations. So a row is held against the last of its own kind. Only a kind that is new
since the last restart is held against the row above, if the two have a key in common.
"""

from collections import defaultdict
from collections.abc import Hashable
from dataclasses import dataclass, field

from aiotb.reading.metric_files.measurements import Measurement


@dataclass
class _Kind:
    places: set[tuple[float, int]] = field(default_factory=set)
    last: tuple[float, int] = (0, 0)
    last_row: int = 0
    left_at: int = 0  # the row of another kind that went back from its last, if one did


class Restarts:
    """It takes a file's measurements in order."""

    def __init__(self) -> None:
        self.rows = 0  # taken so far; they are numbered from 1, since a line may hold many
        self._kinds: dict[Hashable, _Kind] = defaultdict(_Kind)
        self._previous: Measurement | None = None
        self._began = 1  # the row at which steps last went back
        self._certain: list[int] = []
        self._doubtful: list[tuple[int, _Kind, _Kind]] = []  # a row, its kind, and the one it left

    def take(self, row: Measurement) -> bool:
        """Whether the row is surely a restart: it goes back to a step that was logged before."""
        self.rows += 1
        previous, self._previous = self._previous, row
        place = row.epoch, row.step  # some trainers count their steps anew in each epoch
        is_certain = previous is not None and self._judge(row, place, previous)
        kind = self._kinds[row.kind]
        kind.places.add(place)
        kind.last, kind.last_row, kind.left_at = place, self.rows, 0
        return is_certain

    def _judge(self, row: Measurement, place: tuple[float, int], previous: Measurement) -> bool:
        kind, above = self._kinds[row.kind], self._kinds[previous.kind]
        is_known = kind.last_row >= self._began
        is_akin = row.origin == previous.origin and any(row.values.keys() & previous.values.keys())
        last = kind.last if is_known else above.last
        if place > last or not (is_known or is_akin):
            return False
        if row.header != previous.header or (is_known and last > place and place in kind.places):
            self._began = self.rows
            self._certain += {kind.left_at or self.rows, self.rows}
            return True
        if place < last:
            self._began = self.rows if is_known else self._began
            self._doubtful.append((self.rows, kind, kind if is_known else above))
        elif kind.left_at:  # two kinds take turns, as in 1 2 3 2 3, and each repeats its last step
            self._certain.append(kind.left_at)
        elif is_akin and place < above.last:
            above.left_at = self.rows
        return False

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
