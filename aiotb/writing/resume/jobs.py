"""Which job an attempt belongs to. A job is the ranks that were launched together.

Ranks never talk to each other here, and their clocks differ. But each attempt leaves a journal
whose name has its rank, its world size, and a number above all that it found. Going through those
names, a new job begins wherever a rank turns up again or the world size changes:

    rank        0  1    1  0    0
    world size  2  2    2  2    1
    job         1  1    2  2    3
"""

from collections.abc import Iterable
from functools import cached_property
from typing import Any

from aiotb.attempts import journals
from aiotb.attempts.journals import Journal
from aiotb.format import hparams
from aiotb.storage import Store


class Jobs:
    """The run's journals, as they are when they are first needed."""

    def __init__(self, store: Store) -> None:
        self._store = store

    def latest(self) -> int:
        return _count(self._seats)

    def joined_by(self, rank: int, world_size: int) -> int:
        """The job of an attempt that is opening now."""
        return _count([*self._seats, (rank, world_size)])

    def is_first_job_under_way(self, rank: int, world_size: int) -> bool:
        """Whether all who have opened the run so far are this attempt's fellow ranks."""
        return bool(self._seats) and self.joined_by(rank, world_size) == 1

    def last_hparams(self) -> dict[str, Any] | None:
        """Those of rank 0's latest attempt that had any."""
        for name in sorted(self._names, reverse=True):
            journal = self._journal(name)
            if journal.has_own_file and journal.rank == 0:
                note = journal.last_note("hparams")
                if note is not None:
                    return hparams.from_note(note)
        return None

    @cached_property
    def _names(self) -> list[str]:
        return self._store.names(journals.FOLDER)

    @cached_property
    def _seats(self) -> list[tuple[int, int]]:
        """The rank and the world size of each attempt, oldest first."""
        found = [each for each in map(self._journal, self._names) if each.has_own_file]
        found.sort(key=lambda journal: journal.order)
        return [(journal.rank, journal.world_size) for journal in found]

    def _journal(self, name: str) -> Journal:
        return Journal(self._store, f"{journals.FOLDER}/{name}", 0)


def _count(seats: Iterable[tuple[int, int]]) -> int:
    jobs, latest_world_size = 0, None
    ranks: set[int] = set()
    for rank, world_size in seats:
        if rank in ranks or world_size != latest_world_size:
            jobs, latest_world_size, ranks = jobs + 1, world_size, set()
        ranks.add(rank)
    return jobs
