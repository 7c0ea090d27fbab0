"""What a logger counts."""

from collections import defaultdict
from dataclasses import dataclass
from threading import get_ident

from aiotb.pickles import public


@public
@dataclass(frozen=True)
class Stats:
    """A logger's counters at one moment, in points. A record of any other kind is one point."""

    accepted: int = 0
    """Taken by calls that returned."""
    written: int = 0
    """Handed to storage, late ones included."""
    dropped: int = 0
    """Refused under `on_full="drop"` or `on_error="warn"`, or still unwritten at closing."""
    late: int = 0
    """Stored where TensorBoard does not look, since a higher step was already written."""
    write_errors: int = 0
    """How many times an attempt to write has failed."""


class Tally:
    """A total that any number of threads add to without a lock.

    Without the GIL, two threads that do `total += n` at once lose one addition. Here each thread
    adds to a part of its own.
    """

    def __init__(self) -> None:
        self._parts: dict[int, int] = defaultdict(int)  # by thread

    def add(self, amount: int) -> None:
        self._parts[get_ident()] += amount

    def total(self) -> int:
        return sum(self._parts.copy().values())


class Counters:
    """The running totals behind `Stats`. Callers add to `refused`, and the writer to the rest."""

    def __init__(self) -> None:
        self.refused, self.written = Tally(), Tally()
        self.late = self.write_errors = 0
