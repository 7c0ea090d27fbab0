"""Which attempts make up a job, and which jobs ran at the same time. Writers and readers both ask.

A *job* is the ranks that were launched together. Ranks never talk to each other here, and their
clocks differ. But each attempt leaves a journal whose name has its rank, its world size, and a
number above all that it found. Going through those names, a new job begins wherever a rank turns up
again or the world size changes:

    rank        0  1    1  0    0
    world size  2  2    2  2    1
    job         1  1    2  2    3

Two attempts are *rivals* if two processes had the run open at once, as the same rank.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from time import time
from typing import Any, Protocol, TypeVar

from aiotb.attempts import processes
from aiotb.attempts.journals import (
    FOLDER,
    HEARTBEAT_INTERVAL,
    Journal,
    last_editions,
    name_of,
    path_of,
)
from aiotb.format import hparams
from aiotb.storage import Store
from aiotb.storage.threads import cached_property

_CLOCKS_DIFFER = 2 * HEARTBEAT_INTERVAL  # seconds by which two machines' clocks are taken to differ
_LOOKED_BACK = 16  # how many of a rank's earlier attempts may be rivals of its next
_LOOKED_BACK_BY_WRITERS = 3  # each costs requests, and a writer only warns
_JOBS_BEFORE = re.compile(r"jobs-before-(\d{1,9})")


class Member(Protocol):
    """An attempt, as far as its job goes. A `Journal` is one."""

    @property
    def folder(self) -> str: ...
    @property
    def rank(self) -> int: ...
    @property
    def world_size(self) -> int: ...


_Member = TypeVar("_Member", bound=Member)


def jobs_of(attempts: Iterable[_Member]) -> list[list[_Member]]:
    """Divide attempts, which are given oldest first. A job may write to several folders."""
    jobs: list[list[_Member]] = []
    taken: set[tuple[str, int]] = set()
    for attempt in attempts:
        place = attempt.folder, attempt.rank
        if not jobs or place in taken or attempt.world_size != jobs[-1][-1].world_size:
            jobs.append([])
            taken.clear()
        jobs[-1].append(attempt)
        taken.add(place)
    return jobs


class Jobs:
    """The jobs of a run that is being opened, by its journals as they are when first needed."""

    def __init__(self, store: Store) -> None:
        self._store = store

    @property
    def are_unrecorded(self) -> bool:
        """Whether the run is new, is of format 1, or was copied without its hidden files."""
        return not (self._journals or self._before)

    def record_earlier(self, count: int) -> None:
        """Have the jobs that follow be numbered after so many that left no journal."""
        name = f"jobs-before-{count}"
        self._store.put(f"{FOLDER}/{name}", b"")
        self._names.append(name)

    def latest(self) -> int:
        return self._before + len(jobs_of(self._journals))

    def joined_by(self, rank: int, world_size: int) -> int:
        """The job of an attempt that is opening now."""
        to_be = Journal(self._store, path_of(name_of(0, "opening", rank, world_size)), 0)
        return self._before + len(jobs_of([*self._journals, to_be]))

    def next_name(self, attempt: str, rank: int, world_size: int) -> str:
        """The name for a new journal. Its number follows the others', whatever the clock says."""
        number = max((journal.order[0] for journal in self._journals), default=0)
        return name_of(number + 1, attempt, rank, world_size)

    def is_first_job_under_way(self, rank: int, world_size: int) -> bool:
        """Whether all who have opened the run so far are this attempt's fellow ranks."""
        return bool(self._journals) and self.joined_by(rank, world_size) == 1

    def last_hparams(self) -> dict[str, Any] | None:
        """Those of rank 0's latest attempt that had any."""
        given = (journal.hparams for journal in reversed(self._of_rank(0)))
        return next((each for each in given if each is not None), None)

    def rival(self, attempt: str, rank: int, started: float) -> Journal | None:
        """A rival of the attempt that this process began at that time."""
        store, own = self._store, processes.own_identity()
        paths = [journal.path for journal in self._of_rank(rank) if journal.attempt != attempt]
        del paths[:-_LOOKED_BACK_BY_WRITERS]
        if store.appendable:  # a `SummaryWriter`'s journal is its event file
            at_top = (name for name in store.names("") if not name.endswith(".aiotb"))
            paths += sorted(name for name in at_top if "tfevents" in name)[
                -_LOOKED_BACK_BY_WRITERS:
            ]
        for path in paths:
            journal = Journal(store, path, store.size(path))
            if journal.rank == rank and _was_alive_beside(journal, own, started):
                return journal
        return None

    @cached_property
    def _names(self) -> list[str]:
        return self._store.names(FOLDER)

    @property
    def _before(self) -> int:
        matches = map(_JOBS_BEFORE.fullmatch, self._names)
        return max((int(match[1]) for match in matches if match), default=0)

    @cached_property
    def _journals(self) -> list[Journal]:
        return last_editions(Journal(self._store, f"{FOLDER}/{name}", 0) for name in self._names)

    def _of_rank(self, rank: int) -> list[Journal]:
        return [journal for journal in self._journals if journal.rank == rank]


def rivals_of(journal: Journal, journals: Sequence[Journal]) -> Iterator[Journal]:
    """The rivals that opened before an attempt. `journals` are its folder's, oldest first."""
    earlier = [each for each in journals[: journals.index(journal)] if each.rank == journal.rank]
    return (each for each in earlier[-_LOOKED_BACK:] if _are_rivals(each, journal))


def last_to_end(journal: Journal, rivals: Sequence[Journal]) -> Journal:
    """The attempt, or the rival that outlived it. One with other hparams has no say in its fate."""
    own = journal.hparams if rivals else None  # to ask for them reads the whole journal
    alike = [each for each in rivals if not (own and hparams.changes(each.hparams or {}, own))]
    return max(journal, *alike, key=_last_alive) if alike else journal


def _are_rivals(first: Journal, second: Journal) -> bool:
    return (
        second.has_begun
        and _was_alive_beside(first, second.identity, second.beginning.wall_time)
        and _last_alive(second) > first.beginning.wall_time
    )


def _was_alive_beside(journal: Journal, process: processes.Identity, started: float) -> bool:
    """A job that was killed on another machine looks alive for a while, and is no rival.

    So there, it must have given a sign of life well after the other started.
    """
    own = journal.identity
    if own == process or not journal.has_begun:
        return False
    is_one_clock = own.machine and own.machine == process.machine
    return _last_alive(journal) > started + (0 if is_one_clock else _CLOCKS_DIFFER)


def _last_alive(journal: Journal) -> float:
    if (ending := journal.ending()) is not None:
        return float(ending.wall_time)
    return time() if processes.is_alive(journal.identity) else journal.last_heartbeat()
