"""How a run stands, in words: what ended it, where, on which rank and host, and at which step.

`aiotb show`, `aiotb check`, the board and the report all say this, and so say the same. The
verdict on 256 ranks is as short as that on one: it names one rank, and counts the others.
"""

import math
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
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
from aiotb.format.monitored import Stall
from aiotb.format.points import Key, is_monitored
from aiotb.format.secrets import masked
from aiotb.queries.keys import first_with_points
from aiotb.queries.ranks import (
    Activity,
    activity_by_rank,
    by_rank,
    fallen_silent,
    first_to_diverge,
    slow_timers,
)
from aiotb.queries.readings import Glance, diverged_keys, furthest
from aiotb.reading.opened import OpenRun
from aiotb.reading.series import measured, part_of
from aiotb.render.wording import age, counted, duration, label, number, place, shortened, some

_MEMORY, _CGROUP = "system/rss_bytes", "system/cgroup_bytes"
_CGROUP_LIMIT = "system/cgroup_limit_bytes"
_LONGEST_CAUSE = 200  # characters
_FATES = {
    "killed": "died with no signal recorded",
    "interrupted": "got interrupted",
    "running": "went on running",
    "unknown": "recorded no ending",
}


class Verdict(NamedTuple):
    """Its texts are masked, and may hold any character."""

    status: Status
    headline: str
    """It begins with the status, unless that is unknown, and may then be empty."""
    details: list[str]
    """A few sentences on memory, the other ranks, a rank that is silent or slow, and divergence."""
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
    cause: str
    """As `short_cause` tells it."""


def verdict(run: OpenRun, glances: Mapping[Key, Glance] | None = None) -> Verdict:
    """The verdict on a run or, on a view of one rank, on that rank.

    A caller that has glanced at some curves passes them, and then no other curve is read.
    """
    whole, outcome = run.of_rank(None), outcome_of(run)
    keys = None if glances is None else tuple(glances)
    activities = {}
    if outcome.has_ranks and outcome.status != "finished":
        activities = whole.remembered(("activity", keys), lambda: activity_by_rank(whole, keys))
    silent = _silent(whole, outcome, activities)
    subject = outcome.outcomes[0] if outcome.status in BAD_ENDS else None
    if subject and subject.signal == "SIGTERM":  # a job that hangs is ended on all ranks at once
        subject = next((each for each in silent if each.status in BAD_ENDS), subject)

    status = outcome.status if run.journals else run.status  # another tool may record one
    state, details = "" if status == "unknown" else str(status), []
    if subject is not None:
        state = f"{_ending(subject, outcome)}, on {subject.journal.host}"
        details += _memory(whole, subject)
        if run.rank is None and outcome.has_ranks and not _shared_fate(outcome):
            details += _other_ranks(outcome, subject)
    details += _silence(whole, silent, activities)
    if glances is None:
        glances = run.remembered("glances", lambda: _glances(run))
    details += _divergence(run, glances)
    if outcome.has_ranks and run.rank is None:
        details += whole.remembered(("slowness", keys), lambda: _slowness(whole, keys))
    own = activities.get(subject.journal.rank) if subject else None
    headline = " ".join(filter(None, [state, _progress(run, glances, subject, own)]))

    told = masked((headline, details, subject and subject.error))
    return Verdict(status, *told, *_origin(outcome))


def outcome_of(run: OpenRun) -> RunOutcome:
    """The outcomes of the run's ranks, or of the one that it is a view of."""
    outcomes = outcome_of_run(run.journals).outcomes
    return RunOutcome([each for each in outcomes if run.rank in (None, each.journal.rank)])


def short_cause(outcome: RunOutcome) -> str:
    """What ended a run badly, and on which rank, by its journals alone. It may be empty."""
    if outcome.status not in BAD_ENDS:
        return ""
    return masked(_what_ended_job(outcome.outcomes[0], outcome))


def with_cause(status: str, what: str) -> str:
    """The status, and then what `short_cause` or `what_ended` has said."""
    if what.startswith(("died of SIG", "got SIG")):
        return f"{status} by {what.split()[-1]}"
    return what if what == NO_SIGNAL else ", ".join(filter(None, [status, what]))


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
            ended = max(ends) if ends and is_over else None
            what = short_cause(outcome_of_run([job])) if status in BAD_ENDS else ""
            found.append(Launch(status, started, ended, attempts, what))
    return sorted(found, key=lambda launch: launch.started) if len(run.journals) > 1 else found


def what_ended(attempt: Attempt | Outcome, rank: int | None = None) -> str:
    """Such as "rank 5 died of SIGSEGV", or "ValueError: bad shape"."""
    who = "" if rank is None else f"rank {rank} "
    if attempt.signal:
        return f"{who}{'died of' if attempt.status == 'killed' else 'got'} {attempt.signal}"
    if attempt.error:
        return f"{who and f'{who}raised '}{shortened(stacks.cause(attempt.error), _LONGEST_CAUSE)}"
    if attempt.status == "killed":
        return f"{who}was {NO_SIGNAL}" if who else NO_SIGNAL
    return f"{who}was {attempt.status}" if who else ""


def where_in(stack: str) -> str:
    """Such as "fused_loss (model.py:88)". It is empty if the text has no frame."""
    frame = stacks.place_of(stack)
    if frame is None:
        return ""
    file = PureWindowsPath(frame.file).name  # which knows both kinds of slash
    return f"{frame.function} ({file}:{frame.line})"


def stall_line(stall: Stall) -> str:
    """A stall's title, and where the main thread was or, if its loop was idle, the tasks."""
    main_thread, *others = stall.stack.split("\n\n")
    tasks = [stack for stack in others if stack.startswith("Task ")]
    tasks.sort(key=lambda stack: " more:\n" in stack)  # many that share a stack are mere workers
    places = list(dict.fromkeys(filter(None, map(where_in, tasks))))
    if places and stacks.is_idle_loop(main_thread):
        return f"{stall.title} Its tasks waited in {some(places, 2)}."
    where = where_in(main_thread)
    return f"{stall.title} It was in {where}." if where else stall.title


def divergence(run: OpenRun, keys: Sequence[Key]) -> str:
    """Such as "the last value is NaN in loss, first on rank 1", of keys that have diverged."""
    names: dict[str, list[str]] = {}
    for key in keys:
        is_nan = math.isnan(measured(run.scalars(*key)).values[-1])
        names.setdefault("NaN" if is_nan else "infinite", []).append(label(key))
    places = " and ".join(f"{value} in {some(labels)}" for value, labels in names.items())
    rank = first_to_diverge(run, keys[0])
    return f"the last value is {places}{'' if rank is None else f', first on rank {rank}'}"


def _ending(subject: Outcome, outcome: RunOutcome) -> str:
    what, stack = _what_ended_job(subject, outcome), subject.error or ""
    where = "an idle event loop" if subject.signal and stacks.is_idle_loop(stack) else None
    where = where or where_in(stack)
    link = " in " if subject.signal else ", in "  # an exception's message has words of its own
    return with_cause(outcome.status, what) + (where and link + where)


def _what_ended_job(subject: Outcome, outcome: RunOutcome) -> str:
    """As `what_ended`, but what befell every rank is not put down to one."""
    rank = subject.journal.rank if outcome.has_ranks else None
    if fate := _shared_fate(outcome):
        count = len(outcome.outcomes)
        who = "both ranks" if count == 2 else f"all {count:,} ranks"
        is_first = subject.signal and subject is outcome.outcomes[0]
        return f"{who} {fate}, {'first' if is_first else 'among them'} rank {rank}"
    return what_ended(subject, rank)


def _shared_fate(outcome: RunOutcome) -> str | None:
    """Such as "died of SIGTERM", if several ranks were launched and one signal ended them all."""
    first, *others = outcome.outcomes
    is_whole = len(outcome.outcomes) == first.journal.world_size > 1
    if not is_whole or any((o.status, o.signal) != (first.status, first.signal) for o in others):
        return None
    if first.signal:
        return what_ended(first)
    return f"were {NO_SIGNAL}" if first.status == "killed" else None


def _origin(outcome: RunOutcome) -> tuple[str | None, str | None, bool | None]:
    """The command and the commit. The monitor may have run on one rank only."""
    for each in outcome.outcomes:
        if each.journal.last_note("origin") is not None:
            attempt = attempt_of(each.journal, {})
            return masked(attempt.command), attempt.commit, attempt.clean
    return None, None, None


def _progress(
    run: OpenRun,
    glances: Mapping[Key, Glance],
    subject: Outcome | None,
    activity: Activity | None,
) -> str:
    """Such as "(step 40, 2h ago)": of the rank that is named if it has logged, or of the run."""
    if activity is not None:
        reached, wall_time = _place(run, activity), activity.wall_time
    else:
        last = furthest(glances)
        if last is None:
            return ""
        step = max(each.step or 0 for key, each in glances.items() if not is_monitored(key))
        reached, wall_time = _reached(last, step), last.wall_time
    if subject and run.restart_times and wall_time < subject.journal.beginning.wall_time:
        reached, wall_time = f"{reached} of an earlier launch", subject.journal.beginning.wall_time
    since = age((subject and subject.ended) or wall_time)
    return f"({reached})" if since == "-" else f"({reached}, {since} ago)"


def _glances(run: OpenRun) -> dict[Key, Glance]:
    return {key: Glance.at(run.scalars(*key)) for key in run.keys() if not is_monitored(key)}


def _divergence(run: OpenRun, glances: Mapping[Key, Glance]) -> list[str]:
    suspects = [key for key, glance in glances.items() if not math.isfinite(glance.last or 0)]

    def work_out() -> list[str]:
        keys = [key for key in diverged_keys(run, first_with_points(run)) if key in suspects]
        return [f"It has diverged: {divergence(run, keys)}."] if keys else []

    return run.remembered(("diverged", *suspects), work_out) if suspects else []


def _place(run: OpenRun, activity: Activity) -> str:
    """Where a rank stood, on the key's own axis if it has one."""
    stored = run.find(activity.key, "scalar") if activity.key in run.keys() else None
    if stored and stored.definition and stored.definition.x:
        series = run.scalars(*activity.key)
        return _reached(Glance.at(part_of(series, series.steps <= activity.step)), activity.step)
    return f"step {activity.step}"


def _reached(glance: Glance, step: int) -> str:
    """A job is resumed from a step, so that is told too, unless the steps only count calls."""
    on_axis = f"{glance.axis} {place(glance.place)}"
    return on_axis if glance.axis == "step" or glance.counts_calls else f"step {step}, {on_axis}"


def _memory(run: OpenRun, subject: Outcome) -> list[str]:
    """Memory is the usual reason for a SIGKILL."""
    if subject.status != "killed" or subject.signal:
        return []
    last = {}
    for key in run.keys("scalar", [_MEMORY, _CGROUP, _CGROUP_LIMIT]):
        stored = by_rank(run, run.find(key, "scalar")).get(subject.journal.rank)
        points = stored and stored.parts[-1].points
        if points and points.wall_times[-1] >= subject.journal.beginning.wall_time:
            last[key.name] = points.values[-1]
    if _MEMORY not in last:
        return []
    sentence = f"Its last memory figure, with its workers, was {_bytes(last[_MEMORY])}"
    if _CGROUP in last and _CGROUP_LIMIT in last:
        sentence += f"; its cgroup held {_bytes(last[_CGROUP])} of {_bytes(last[_CGROUP_LIMIT])}"
    return [f"{sentence}."]


def _bytes(count: float) -> str:
    return f"{count / 2**30:,.1f} GiB" if count >= 2**30 else f"{count / 2**20:.0f} MiB"


def _other_ranks(outcome: RunOutcome, subject: Outcome) -> list[str]:
    fates = Counter(_fate(each) for each in outcome.outcomes if each is not subject)
    ranks = {each.journal.rank for each in outcome.outcomes}
    fates += Counter({"recorded nothing": subject.journal.world_size - len(ranks)})
    counts = [f"{counted(count, 'other rank')} {fate}" for fate, count in fates.items()]
    return [f"{'; '.join(counts)}."] if counts else []


def _fate(outcome: Outcome) -> str:
    """Words that can follow one rank or several."""
    if outcome.status == "killed" and outcome.signal:
        return f"died of {outcome.signal}"
    if outcome.status == "failed" and stacks.is_lost_connection(outcome.error or ""):
        return "lost a connection or timed out"
    return _FATES.get(outcome.status, outcome.status)


def _silent(run: OpenRun, outcome: RunOutcome, activities: dict[int, Activity]) -> list[Outcome]:
    """The ranks that fell silent in their latest attempt, and had not simply ended by then."""
    outcomes = {each.journal.rank: each for each in outcome.outcomes}
    return [
        each
        for rank in fallen_silent(run, activities)
        if (each := outcomes.get(rank))
        and activities[rank].wall_time >= each.journal.beginning.wall_time
        and (each.status == "running" or each.signal == "SIGTERM")
    ]


def _silence(run: OpenRun, silent: list[Outcome], activities: dict[int, Activity]) -> list[str]:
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


def _slowness(run: OpenRun, keys: Collection[Key] | None) -> list[str]:
    """The worst timer of each of two ranks, since one that waits for another looks slow too."""
    sentences: dict[int, str] = {}
    for key, slow in slow_timers(run, keys).items():
        times = f"{number(slow.seconds)} s a step, against {number(slow.others)} s on the others"
        sentence = f"In {label(key)}, rank {slow.rank} is the slowest: {times}."
        sentences.setdefault(slow.rank, sentence)
    return list(sentences.values())[:2]
