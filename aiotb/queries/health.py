"""What is wrong with a run: the problems that `check --health` lists and `check --follow` tells.

Whatever depends on the files alone is remembered, so a run that rests costs nothing to ask again.
"""

import contextlib
import math
import warnings
from collections.abc import Hashable, Iterator
from time import time
from typing import NamedTuple

from aiotb.attempts.jobs import jobs_of
from aiotb.attempts.journals import Journal
from aiotb.attempts.status import RunOutcome, outcome_of_run
from aiotb.errors import DamageWarning, RestartWarning
from aiotb.format.points import ALERTS, STALLS, Key
from aiotb.format.secrets import masked
from aiotb.queries.monitored import stalls
from aiotb.queries.ranks import activity_by_rank
from aiotb.queries.readings import diverged_keys
from aiotb.queries.verdict import divergence, outcome_of, short_cause, with_cause
from aiotb.reading.opened import OpenRun
from aiotb.render.wording import duration, shortened, some

_MOST_ALERTS, _LONGEST_ALERT = 20, 500
_RECENT_JOBS = 4


class Problem(NamedTuple):
    identity: Hashable
    """It stays the same while the problem lasts, though the text may tell of a longer silence."""
    text: str


def problems(run: OpenRun, ranked: Key | None, stale: float | None) -> list[Problem]:
    """`ranked` is the key that would rank the runs, and `stale` the longest silence in seconds."""
    outcome = _outcome(run)
    return [
        *(_failure(outcome, _latest_job(run)) if outcome.outcomes else _foreign_failure(run)),
        *(_silence(run, outcome, stale) if stale is not None else ()),
        *run.remembered(("divergence", ranked), lambda: _divergence(run, ranked)),
        *run.remembered("clashes", lambda: clashes(run)),
        *run.remembered("alerts", lambda: alerts(run)),
    ]


def earlier_failures(run: OpenRun) -> list[Problem]:
    """Those of the last few launches. A launcher may start the next before anybody has looked."""

    def work_out() -> list[Problem]:
        jobs = [job for folder in run.journals for job in jobs_of(folder)[-_RECENT_JOBS:-1]]
        return [each for job in jobs for each in _failure(outcome_of_run([job]), job[0])]

    return run.remembered("earlier failures", work_out)


def is_failure(problem: Problem) -> bool:
    return isinstance(problem.identity, tuple) and problem.identity[0] == "ended"


def damage(run: OpenRun) -> list[Problem]:
    """One problem for each file, however many of its places are damaged."""

    def work_out() -> list[Problem]:
        firsts = {each.file: each for each in reversed(run.damage)}
        return [Problem(("damage", file), str(first)) for file, first in firsts.items()]

    return run.remembered("damage", work_out)


def clashes(run: OpenRun) -> list[Problem]:
    return [Problem(sentence, sentence) for sentence in run.clashes]


def alerts(run: OpenRun) -> list[Problem]:
    """What the latest launch has said through `wandb.alert`."""
    # To find a key that is absent, the reader would open every file of the run.
    if not any((ALERTS, "text") in file.labels for file in run.listing.candidates(ALERTS)):
        return []
    since = max(run.restart_times, default=-math.inf)
    recent = [each for each in run.records(ALERTS, "text") if each.wall_time >= since]
    return [
        Problem(("alert", wall_time, text), f"alert, {shortened(text, _LONGEST_ALERT)}")
        for _, wall_time, whole in recent[-_MOST_ALERTS:]
        for text in [": ".join(filter(None, masked(whole).splitlines()))]
    ]


def insist_on_seconds(stale: float | None) -> None:
    if stale is not None and not stale >= 0:
        raise ValueError(f"stale must be a number of seconds, at least 0, not {stale!r}")


@contextlib.contextmanager
def told_by_findings() -> Iterator[None]:
    """Silence the reader's warnings, for a caller that tells of damage and restarts itself."""
    with warnings.catch_warnings():
        for category in (DamageWarning, RestartWarning):
            warnings.simplefilter("ignore", category)
        yield


def _outcome(run: OpenRun) -> RunOutcome:
    """A process may die with no change to its files, but a dead one stays so until they change."""
    last = run.remembered("outcome", lambda: [outcome_of(run)])
    if any(each.status == "running" for each in last[0].outcomes):
        last[0] = outcome_of(run)
    return last[0]


def _latest_job(run: OpenRun) -> Journal:
    """A job is known by its first journal."""
    return jobs_of(run.journals[0])[-1][0]


def _failure(outcome: RunOutcome, job: Journal) -> list[Problem]:
    if outcome.status not in ("failed", "killed"):
        return []
    what = short_cause(outcome)
    is_exception = outcome.status == "failed" and what and not outcome.has_ranks
    text = f"failed with {what}" if is_exception else with_cause(outcome.status, what)
    return [Problem(("ended", job.name), text)]


def _foreign_failure(run: OpenRun) -> list[Problem]:
    """Other tools keep no journal, but may record a status."""
    return [Problem(("ended", None), run.status)] if run.status in ("failed", "killed") else []


def _silence(run: OpenRun, outcome: RunOutcome, stale: float) -> list[Problem]:
    """A rank that never logs is not judged, unless none has logged."""
    if outcome.status != "running":
        return []
    activities = run.remembered(("activity", None), lambda: activity_by_rank(run))
    running = [each.journal for each in outcome.outcomes if each.status == "running"]
    last_signs = {}
    for journal in running:
        own = activities.get(journal.rank)
        if own or not activities:  # a run that has resumed was not silent while it was down
            last_signs[journal.rank] = max(journal.beginning.wall_time, own.wall_time if own else 0)
    silent = sorted((at, rank) for rank, at in last_signs.items() if time() - at >= stale)
    if not silent:
        return []
    nothing = f"logged nothing for {duration(time() - silent[0][0])}"
    text = f"is running, but has {nothing}"
    if outcome.has_ranks:
        who = some([f"rank {rank}" for _, rank in silent])
        text = f"is running, but {who} {'have' if silent[1:] else 'has'} {nothing}"
    if run.remembered("has stalls", lambda: bool(stalls(run))):
        text += f"; its {STALLS.name} says where it waits"
    return [Problem(("silent", _latest_job(run).name), text)]


def _divergence(run: OpenRun, ranked: Key | None) -> list[Problem]:
    """One divergence spreads from key to key, so it is one problem."""
    keys = diverged_keys(run, ranked)
    return [Problem("diverged", divergence(run, keys))] if keys else []
