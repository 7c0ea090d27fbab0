"""Noticing the problems that arise in a sweep, for `check --follow`, for weeks on end.

All that is kept of a run is the identities of its present problems. So a problem is news once, and
again if it has cleared and come back.
"""

from collections.abc import Hashable, Iterable, Iterator, Sequence
from time import monotonic
from typing import NamedTuple

from aiotb.format.points import Key
from aiotb.messages import warn
from aiotb.queries import health
from aiotb.queries.conditions import Condition, meeting
from aiotb.queries.health import Problem
from aiotb.queries.keys import first_with_points, interest
from aiotb.queries.surveys import remembering
from aiotb.queries.verdict import verdict
from aiotb.reading.finding import Place
from aiotb.reading.live import LiveRuns
from aiotb.reading.opened import OpenRun

_CACHE_BYTES = 128 << 20
_KEPT_WHEN_GONE = 3600  # seconds; a run that one listing misses must not come back as news
_UNREADABLE = (OSError, ValueError)


class News(NamedTuple):
    run: str
    path: str
    problem: str
    account: str
    """The problem with what the verdict adds to it: where, on which host, and at which step."""
    is_old: bool
    """Whether it was there at the first look."""


class _Known(NamedTuple):
    identities: set[Hashable] | None  # None if the run was there at first, but could not be read
    seen: float


class Follower:
    def __init__(
        self, places: Iterable[Place], conditions: Sequence[Condition], stale: float | None
    ) -> None:
        health.insist_on_seconds(stale)
        self._sweep = LiveRuns(places, _CACHE_BYTES)
        self._conditions, self._stale = conditions, stale
        self._known: dict[str, _Known] = {}  # by path
        self._has_looked = False

    def look(self) -> list[News]:
        """The problems that no earlier look has given. `OSError` if the runs cannot be listed."""
        with health.told_by_findings():
            runs, now = self._chosen(self._sweep.look()), monotonic()
            if not self._has_looked:
                self._known = {run.path: _Known(None, now) for run in runs.values()}
                self._has_looked = True
            ranked = min(filter(None, map(_likeliest, runs.values())), key=interest, default=None)
            news = [each for name, run in runs.items() for each in self._news(name, run, ranked)]
        known = self._known.items()
        self._known = {path: each for path, each in known if now - each.seen < _KEPT_WHEN_GONE}
        return news

    def _chosen(self, runs: dict[str, OpenRun]) -> dict[str, OpenRun]:
        """An experiment that was replaced is listed under a new name, but has nothing new."""
        runs = {name: run for name, run in runs.items() if run.path == run.store.location}
        try:
            return meeting(runs, self._conditions, remembering) if runs else {}
        except KeyError as error:  # a run that has the column may yet come
            warn(error.args[0], UserWarning)
            return {}

    def _news(self, name: str, run: OpenRun, ranked: Key | None) -> Iterator[News]:
        before = self._known.get(run.path, _Known(set(), 0)).identities
        self._known[run.path] = _Known(before, monotonic())
        try:
            earlier, present = health.earlier_failures(run), self._problems(run, ranked)
            told = present if before is None else [*earlier, *present]
            fresh = [each for each in told if each.identity not in (before or ())]
            is_latest = [each in present and before is not None for each in fresh]
            accounts = [_account(run, *pair) for pair in zip(fresh, is_latest, strict=True)]
        except _UNREADABLE as error:
            warn(f"{name} cannot be read: {error}", UserWarning)
            return
        identities = {each.identity for each in (*earlier, *present)}
        self._known[run.path] = _Known(identities, monotonic())
        for problem, account in zip(fresh, accounts, strict=True):
            yield News(name, run.path, problem.text, account, is_old=before is None)

    def _problems(self, run: OpenRun, ranked: Key | None) -> list[Problem]:
        return [*health.problems(run, ranked, self._stale), *health.damage(run)]


def _likeliest(run: OpenRun) -> Key | None:
    try:
        return run.remembered("default key", lambda: first_with_points(run))
    except _UNREADABLE:
        return None


def _account(run: OpenRun, problem: Problem, is_of_latest_launch: bool) -> str:
    if not (is_of_latest_launch and health.is_failure(problem)):
        return problem.text
    told = verdict(run)
    return " ".join([f"{told.headline}.", *told.details])
