"""How each attempt at a run went, and the status of the run as a whole."""

import shlex
from collections.abc import Callable
from dataclasses import dataclass
from time import time
from typing import Any, Literal, NamedTuple, TypeAlias

from aiotb.attempts import processes
from aiotb.attempts.journals import HEARTBEAT_INTERVAL, Journal, interleaved
from aiotb.format import events
from aiotb.pickles import public

Status: TypeAlias = Literal["failed", "killed", "interrupted", "running", "finished", "unknown"]

# A run has finished only if every rank is known to have.
_WORST_FIRST = "failed", "killed", "interrupted", "running", "unknown", "finished"
_SILENCE_OF_THE_DEAD = 10 * HEARTBEAT_INTERVAL  # wide, since two machines' clocks may differ


@public
@dataclass(frozen=True)
class Attempt:
    """One opening of a run by one rank."""

    status: Status
    error: str | None
    """The exception that ended it: its type, message and traceback."""
    started: float
    """In Unix seconds."""
    ended: float | None
    """None while it runs, and if it was killed."""
    host: str
    rank: int
    hparams: dict[str, Any]
    command: str | None = None
    """With tokens and passwords masked. This and the next two are known only with the monitor."""
    commit: str | None = None
    """The git commit of the program."""
    clean: bool | None = None
    """Whether the files that git tracks were as committed."""


class Outcome(NamedTuple):
    status: Status
    error: str | None = None
    ended: float | None = None


def attempts_of(
    folders: list[list[Journal]], hparams_of: Callable[[Journal], dict[str, Any]]
) -> list[Attempt]:
    """The attempts, oldest first. One whose journal has no beginning cannot be described."""
    begun = [journal for journal in interleaved(folders) if journal.has_begun]
    return [_attempt(journal, hparams_of(journal)) for journal in begun]


def outcome_of_run(folders: list[list[Journal]]) -> Outcome:
    """The worst outcome of any rank. Of equally bad ones, the earliest is the likely cause."""
    outcomes = [outcome for journals in folders for outcome in _outcomes_of_ranks(journals)]
    return min(
        outcomes,
        key=lambda outcome: (_WORST_FIRST.index(outcome.status), outcome.ended or 0),
        default=Outcome("unknown"),
    )


def _outcomes_of_ranks(journals: list[Journal]) -> list[Outcome]:
    """The outcome of each rank's latest attempt, less the ranks that the job no longer has.

    Ranks open one after another. While a restarted job runs, a rank that has not yet reopened must
    not make it look failed, so then only the attempts of the latest job count.
    """
    world_size = journals[-1].world_size
    latest: dict[int, Journal] = {}  # by rank
    job: set[int] = set()  # the ranks that have opened in the latest job
    for journal in journals:
        if not _fits(journal, world_size):
            job.clear()
            continue
        if journal.rank in job:  # a rank that turns up again begins a new job
            job.clear()
        job.add(journal.rank)
        latest[journal.rank] = journal
    outcomes = {rank: _outcome(journal) for rank, journal in latest.items()}
    if any(outcomes[rank].status == "running" for rank in job):
        return [outcomes[rank] for rank in sorted(job)]
    return list(outcomes.values())


def _fits(journal: Journal, world_size: int) -> bool:
    """Whether the attempt may be of a job of this size. A size of 0 means that it is not known."""
    if not world_size:
        return True
    return journal.world_size in (0, world_size) and journal.rank < world_size


def _outcome(journal: Journal) -> Outcome:
    ending = journal.ending()
    if ending is None:
        if not journal.has_begun:
            return Outcome("unknown")
        if is_running(journal):
            return Outcome("running")
        ending = journal.ending()  # it may have ended properly in between
    if ending is None:
        return Outcome("killed")
    note = ending.note.ending
    if note.status == "unknown" or note.status not in _WORST_FIRST:
        return Outcome("unknown")
    return Outcome(note.status, events.optional(note, "error"), ending.wall_time)


def is_running(journal: Journal) -> bool:
    """Whether the attempt's process is alive. From another machine, its heartbeat decides."""
    who = journal.beginning.note.beginning
    is_alive = processes.is_alive(processes.Identity(who.machine, who.pid, who.birth))
    if is_alive is None:
        return time() - journal.last_heartbeat() < _SILENCE_OF_THE_DEAD
    return is_alive


def _attempt(journal: Journal, hparams: dict[str, Any]) -> Attempt:
    outcome = _outcome(journal)
    origin = journal.last_note("origin")
    return Attempt(
        status=outcome.status,
        error=outcome.error,
        started=journal.beginning.wall_time,
        ended=outcome.ended,
        host=journal.beginning.note.beginning.host,
        rank=journal.rank,
        hparams=hparams,
        command=origin and shlex.join(origin.command),
        commit=origin and events.optional(origin, "commit"),
        clean=origin and events.optional(origin, "clean"),
    )
