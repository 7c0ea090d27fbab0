"""How each attempt at a run went, and the status of the run as a whole."""

import shlex
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from time import time
from typing import Any, Literal, NamedTuple, TypeAlias

from aiotb.attempts import processes, stacks
from aiotb.attempts.jobs import jobs_of, last_to_end, rivals_of
from aiotb.attempts.journals import HEARTBEAT_INTERVAL, Journal, interleaved
from aiotb.format import events
from aiotb.format.secrets import masked
from aiotb.pickles import public

Status: TypeAlias = Literal["failed", "killed", "interrupted", "running", "finished", "unknown"]

# A run has finished only if every rank is known to have.
_WORST_FIRST = "failed", "killed", "interrupted", "running", "unknown", "finished"
BAD_ENDS = "failed", "killed", "interrupted"
NO_SIGNAL = "killed, with no signal recorded"
_SILENCE_OF_THE_DEAD = 10 * HEARTBEAT_INTERVAL  # wide, since two machines' clocks may differ


@public
@dataclass(frozen=True)
class Attempt:
    """One opening of a run by one rank."""

    status: Status
    error: str | None
    """The exception that ended it, with its traceback, or the Python stack at its `signal`."""
    started: float
    """In Unix seconds."""
    ended: float | None
    """None while it runs, and if it crashed or was killed outright."""
    host: str
    rank: int
    hparams: dict[str, Any]
    command: str | None = None
    """With tokens and passwords masked. This and the next two are known only with the monitor."""
    commit: str | None = None
    """The git commit of the program."""
    clean: bool | None = None
    """Whether the files that git tracks were as committed."""
    signal: str | None = None
    """The signal that ended it, such as "SIGTERM" or "SIGSEGV". SIGKILL cannot be recorded."""


class Outcome(NamedTuple):
    """How one attempt stands."""

    journal: Journal
    status: Status
    error: str | None = None
    ended: float | None = None
    signal: str | None = None


class RunOutcome(NamedTuple):
    """How a run stands."""

    outcomes: list[Outcome]
    """Those of the attempts that count now, in the order of `blame`."""

    @property
    def status(self) -> Status:
        return worst(outcome.status for outcome in self.outcomes)

    @property
    def has_ranks(self) -> bool:
        return any(each.journal.rank or each.journal.world_size > 1 for each in self.outcomes)

    @property
    def error(self) -> str | None:
        """That of the rank which went wrong first. Among several ranks, it says which."""
        if self.status not in BAD_ENDS:
            return None
        first = self.outcomes[0]
        error = first.error or (NO_SIGNAL if first.status == "killed" else None)
        if not (self.has_ranks and error):
            return first.error
        return f"Rank {first.journal.rank}, on {first.journal.host}:\n{error}"


def worst(statuses: Iterable[Status]) -> Status:
    return min(statuses, key=_WORST_FIRST.index, default="unknown")


def blame(attempt: Attempt | Outcome) -> tuple[int, int, float]:
    """A sort key that puts first the rank that went wrong first, and the others after it.

    When one rank dies, the others lose their connection to it, or the launcher ends them. Clocks
    decide only between endings of one kind, since a crash has no time and machines' clocks differ.
    """
    error = attempt.error or ""
    if attempt.status not in BAD_ENDS:
        kind = 4
    elif attempt.status == "failed":
        kind = 3 if stacks.is_lost_connection(error) else 0
    elif attempt.status == "interrupted" or attempt.signal == "SIGTERM":
        kind = 2
    elif attempt.signal is None or (attempt.signal == "SIGABRT" and not stacks.place_of(error)):
        kind = 1  # NCCL's watchdog aborts from a thread that has no Python stack
    else:
        kind = 0
    is_second_hand = kind == 1 and attempt.signal is not None
    order = is_second_hand if kind < 4 else _WORST_FIRST.index(attempt.status)
    return kind, order, attempt.ended or 0


def attempts_of(
    folders: list[list[Journal]], hparams_of: Callable[[Journal], dict[str, Any]]
) -> list[Attempt]:
    """The attempts, oldest first. One whose journal has no beginning cannot be described."""
    begun = [journal for journal in interleaved(folders) if journal.has_begun]
    return [attempt_of(journal, hparams_of(journal)) for journal in begun]


def outcome_of_run(folders: list[list[Journal]]) -> RunOutcome:
    outcomes = [outcome for journals in folders for outcome in _outcomes_of_ranks(journals)]
    return RunOutcome(sorted(outcomes, key=blame))


def _outcomes_of_ranks(journals: list[Journal]) -> list[Outcome]:
    """The outcome of each rank's latest attempt, less the ranks that the job no longer has.

    Ranks open one after another. While a restarted job runs, a rank that has not yet reopened must
    not make it look failed, so then only the attempts of the latest job count. The same
    goes for an earlier job that still runs beside the latest, or that has outlived it.
    """
    world_size = journals[-1].world_size
    latest = {journal.rank: journal for journal in journals if _fits(journal, world_size)}
    outcomes = {rank: _outcome(journal) for rank, journal in latest.items()}
    jobs = jobs_of(journals)
    of_last_job = [outcomes[each.rank] for each in jobs[-1] if each.rank in outcomes]
    if any(outcome.status == "running" for outcome in of_last_job):
        return of_last_job
    leader = min(jobs[-1], key=lambda journal: journal.rank)
    rivals = list(rivals_of(leader, journals))
    running = (rival for rival in rivals if _outcome(rival).status == "running")
    decisive = next(running, None) or last_to_end(leader, rivals)
    if decisive is not leader:
        return [_outcome(each) for job in jobs if decisive in job for each in job]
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
            return Outcome(journal, "unknown")
        if is_running(journal):
            return Outcome(journal, "running")
        ending = journal.ending()  # it may have ended properly in between
    if ending is None:
        signal, error = journal.crash() or (None, None)
        status: Status = "interrupted" if journal.last_note("preempted") else "killed"
        return Outcome(journal, status, error and masked(error), None, signal)
    note = ending.note.ending
    if note.status == "unknown" or note.status not in _WORST_FIRST:
        return Outcome(journal, "unknown")
    error, signal = events.optional(note, "error"), events.optional(note, "signal")
    is_copied_crash = note.status == "killed" and signal != "SIGTERM"  # its time is not known
    ended = None if is_copied_crash else ending.wall_time
    return Outcome(journal, note.status, error, ended, signal)


def is_running(journal: Journal) -> bool:
    """Whether the attempt's process is alive. From another machine, its heartbeat decides."""
    is_alive = processes.is_alive(journal.identity)
    if is_alive is None:
        return time() - journal.last_heartbeat() < _SILENCE_OF_THE_DEAD
    return is_alive


def attempt_of(journal: Journal, hparams: dict[str, Any]) -> Attempt:
    outcome = _outcome(journal)
    origin = journal.last_note("origin")
    return Attempt(
        status=outcome.status,
        error=outcome.error,
        started=journal.beginning.wall_time,
        ended=outcome.ended,
        host=journal.host,
        rank=journal.rank,
        hparams=hparams,
        command=origin and shlex.join(origin.command),
        commit=origin and events.optional(origin, "commit"),
        clean=origin and events.optional(origin, "clean"),
        signal=outcome.signal,
    )
