"""How a run stands, in words: what ended it, where, on which rank and host, and at which step.

`aiotb show`, `aiotb check`, the board and the report all say this, and so say the same. The
verdict on 256 ranks is as short as that on one: it names one rank, and counts the others.
"""

import contextlib
import math
from collections import Counter
from pathlib import PureWindowsPath
from typing import NamedTuple

from aiotb.attempts import stacks
from aiotb.attempts.jobs import jobs_of
from aiotb.attempts.status import (
    BAD_ENDS,
    NO_SIGNAL,
    Attempt,
    Outcome,
    RunOutcome,
    Status,
    attempt_of,
    blame,
    outcome_of_run,
    worst,
)
from aiotb.format.points import Key, is_monitored
from aiotb.format.secrets import masked
from aiotb.queries import ranks
from aiotb.reading.opened import OpenRun
from aiotb.reading.series import Series
from aiotb.render.wording import age, cause, counted, duration, label, number

_MEMORY, _CGROUP, _CGROUP_LIMIT = "rss_bytes", "cgroup_bytes", "cgroup_limit_bytes"


class Verdict(NamedTuple):
    """Its texts are masked, and may hold any character."""

    status: Status
    headline: str
    """It begins with the status, unless that is unknown, and may then be empty."""
    details: list[str]
    """A few sentences on memory, the other ranks, and a rank that is silent or slow."""
    error: str | None
    """The whole traceback or stack of the rank that the headline names."""
    command: str | None
    commit: str | None
    clean: bool | None


class Launch(NamedTuple):
    """The attempts of the ranks that were started together."""

    status: Status
    started: float
    ended: float | None
    attempts: list[Attempt]
    """The rank that went wrong first, then the other troubled ones, then the rest by rank."""


def verdict(run: OpenRun) -> Verdict:
    """The verdict on a run or, on a view of one rank, on that rank."""
    whole = run.of_rank(None)
    outcome = outcome_of(run)
    activities = ranks.activity_by_rank(whole)
    silent = [each for each in _silent(whole, outcome, activities) if each.status != "finished"]
    subject = outcome.outcomes[0] if outcome.status in BAD_ENDS else None
    if subject and subject.signal == "SIGTERM":  # a job that hangs is ended on all ranks at once
        subject = next((each for each in silent if each.status in BAD_ENDS), subject)

    details = []
    if subject is None:
        parts = [] if outcome.status == "unknown" else [outcome.status]
    else:
        parts = [_ending(subject, outcome), f"on {subject.journal.host}"]
        details += _memory(whole, subject) if subject.error is None else []
        details += _other_ranks(outcome, subject)
    rank = subject.journal.rank if subject else run.rank
    parts += _progress(whole, activities, rank, subject)
    details += _silence(whole, silent, activities)
    details += _slowness(whole) if run.rank is None else []

    described = [attempt_of(each.journal, {}) for each in outcome.outcomes if _has_origin(each)][:1]
    origin = [(each.command, each.commit, each.clean) for each in described] or [(None,) * 3]
    error = subject and subject.error
    return Verdict(outcome.status, *masked((", ".join(parts), details, error)), *origin[0])


def outcome_of(run: OpenRun) -> RunOutcome:
    """The outcomes of the run's ranks, or of the one that it is a view of."""
    outcomes = outcome_of_run(run.journals).outcomes
    return RunOutcome([each for each in outcomes if run.rank in (None, each.journal.rank)])


def short_cause(run: OpenRun) -> str | None:
    """What ended a run badly, and on which rank, from its journals alone."""
    outcome = outcome_of(run)
    if outcome.status not in BAD_ENDS:
        return None
    return masked(_ending(outcome.outcomes[0], outcome))


def launches(run: OpenRun) -> list[Launch]:
    """The run's launches, oldest first."""
    found = []
    for job in (job for journals in run.journals for job in jobs_of(journals)):
        attempts = [attempt_of(each, run.hparams_of(each)) for each in job if each.has_begun]
        attempts.sort(key=lambda each: blame(each) if each.status in BAD_ENDS else (9, each.rank))
        ends = [each.ended for each in attempts if each.ended is not None]
        status = worst(each.status for each in attempts)
        is_over = all(each.status != "running" for each in attempts)
        if attempts:
            started = min(each.started for each in attempts)
            found.append(Launch(status, started, max(ends) if ends and is_over else None, attempts))
    return sorted(found, key=lambda launch: launch.started) if len(run.journals) > 1 else found


def what_ended(attempt: Attempt | Outcome, rank: int | None = None) -> str:
    """Such as "rank 5 died of SIGSEGV in fused_loss (model.py:88)", or "ValueError: bad shape"."""
    who = "" if rank is None else f"rank {rank} "
    if attempt.signal:
        verb = "died of" if attempt.status == "killed" else "got"
        return f"{who}{verb} {attempt.signal}{_where(attempt.error, ' in ')}"
    if attempt.error:
        return f"{who and f'{who}raised '}{cause(attempt.error)}{_where(attempt.error, ', in ')}"
    if attempt.status == "killed":
        return f"{who}was {NO_SIGNAL}" if who else NO_SIGNAL
    return f"{who}was {attempt.status}" if who else ""


def place_on_axis(series: Series, position: int = -1) -> str:
    """Such as "step 40", or "tokens 2e+09" where the key has an axis of its own."""
    x = series.x[position]
    if series.x_name in ("step", "time") or not math.isfinite(x):
        return f"step {series.steps[position]}"
    return f"{series.x_name} {int(x) if x == int(x) and abs(x) < 1e9 else number(x)}"


def _ending(subject: Outcome, outcome: RunOutcome) -> str:
    what = what_ended(subject, subject.journal.rank if outcome.has_ranks else None)
    return what if what == NO_SIGNAL else ", ".join(filter(None, [outcome.status, what]))


def _where(error: str | None, before: str) -> str:
    frame = stacks.place_of(error or "")
    if frame is None:
        return ""
    file = PureWindowsPath(frame.file).name  # which knows both kinds of slash
    return f"{before}{frame.function} ({file}:{frame.line})"


def _has_origin(outcome: Outcome) -> bool:
    return outcome.journal.last_note("origin") is not None


def _progress(
    run: OpenRun, activities: dict[int, ranks.Activity], rank: int | None, subject: Outcome | None
) -> list[str]:
    """The last step and its age: those of the rank if it has logged, or else those of the run."""
    own = [activities[rank]] if rank in activities else list(activities.values())
    if own:
        furthest = max(own, key=lambda each: each.step)
        place, wall_time = _place(run, furthest), max(each.wall_time for each in own)
    else:  # another tool's log has curves, and no ranks
        curves = (run.scalars(*key) for key in run.keys() if not is_monitored(key))
        ends = [(c.steps[-1], c.wall_times[-1], place_on_axis(c)) for c in curves if len(c)]
        if not ends:
            return []
        _, wall_time, place = max(ends)
    if subject and wall_time < subject.journal.beginning.wall_time - 1:
        place, wall_time = f"{place} of an earlier launch", subject.journal.beginning.wall_time
    since = age((subject and subject.ended) or wall_time)
    return [f"at {place}", *([] if since == "-" else [f"{since} ago"])]


def _place(run: OpenRun, activity: ranks.Activity) -> str:
    stored = run.find(activity.key, "scalar")
    if stored and stored.definition and stored.definition.x:
        series = run.scalars(*activity.key)
        return place_on_axis(series, int(series.steps.searchsorted(activity.step, "right")) - 1)
    return f"step {activity.step}"


def _memory(run: OpenRun, subject: Outcome) -> list[str]:
    """Memory is the usual reason for a SIGKILL."""
    last = {}
    for name in (_MEMORY, _CGROUP, _CGROUP_LIMIT):
        with contextlib.suppress(KeyError, IndexError):
            series = run.of_rank(subject.journal.rank).scalars(*Key(f"system/{name}"), x="step")
            last[name] = series.values[series.wall_times >= subject.journal.beginning.wall_time][-1]
    if subject.status != "killed" or _MEMORY not in last:
        return []
    sentence = f"Its last memory figure, with its workers, was {_bytes(last[_MEMORY])}"
    if _CGROUP in last and _CGROUP_LIMIT in last:
        sentence += f"; its cgroup held {_bytes(last[_CGROUP])} of {_bytes(last[_CGROUP_LIMIT])}"
    return [f"{sentence}."]


def _bytes(count: float) -> str:
    return f"{count / 2**30:,.1f} GiB" if count >= 2**30 else f"{count / 2**20:.0f} MiB"


def _other_ranks(outcome: RunOutcome, subject: Outcome) -> list[str]:
    fates = Counter(_fate(each) for each in outcome.outcomes if each is not subject)
    if not (fates and outcome.has_ranks):
        return []
    counts = ", ".join(f"{count:,} {fate}" for fate, count in fates.items())
    return [f"The other ranks: {counts}."]


def _fate(outcome: Outcome) -> str:
    if outcome.status == "killed":
        return f"died of {outcome.signal}" if outcome.signal else "killed"
    if outcome.status == "failed" and stacks.is_lost_connection(outcome.error or ""):
        return "lost a connection or timed out"
    return outcome.status


def _silent(
    run: OpenRun, outcome: RunOutcome, activities: dict[int, ranks.Activity]
) -> list[Outcome]:
    """The ranks that fell silent in their latest attempt, and had not simply ended by then."""
    by_rank = {each.journal.rank: each for each in outcome.outcomes}
    return [
        each
        for rank in ranks.fallen_silent(run, activities)
        if (each := by_rank.get(rank))
        and activities[rank].wall_time >= each.journal.beginning.wall_time
        and (each.status == "running" or each.signal == "SIGTERM")
    ]


def _silence(
    run: OpenRun, silent: list[Outcome], activities: dict[int, ranks.Activity]
) -> list[str]:
    if not silent:
        return []
    rank = silent[0].journal.rank
    latest = max(each.wall_time for each in activities.values())
    more = f" and {counted(len(silent) - 1, 'other')}" if silent[1:] else ""
    return [
        f"Nothing came from rank {rank}{more}, on {silent[0].journal.host}, after "
        f"{_place(run, activities[rank])}, while the rest logged on for "
        f"{duration(latest - activities[rank].wall_time)}."
    ]


def _slowness(run: OpenRun) -> list[str]:
    """The ranks that wait for a slow one look slow in a timer of their own, but not one alone."""
    return [
        f"In {label(key)}, rank {slow.rank} is the slowest: {number(slow.seconds)} s a step, "
        f"against {number(slow.others)} s on the others."
        for key, slow in list(ranks.slow_timers(run).items())[:3]
    ]
