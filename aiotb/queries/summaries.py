"""What `aiotb show` tells of a run: a few figures of each curve, and its last tables and texts."""

import contextlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from aiotb.attempts.status import Attempt
from aiotb.format.media.tables import Row
from aiotb.format.points import STALLS, Key, Kind
from aiotb.format.secrets import masked
from aiotb.queries import grouping, health
from aiotb.queries.keys import meant_in
from aiotb.queries.monitored import Stall, stalls
from aiotb.queries.readings import Glance, furthest
from aiotb.queries.samples import Table
from aiotb.queries.verdict import Launch, Verdict, launches, outcome_of, short_cause, verdict
from aiotb.reading.opened import OpenRun


class Summary(NamedTuple):
    """All that `show` keeps of one run, so that it need not hold the points."""

    status: str
    cause: str
    """What ended it badly, in a few words, or nothing."""
    error: str | None
    hparams: dict[str, Any]
    labels: tuple[str, ...]
    note: str | None
    glances: dict[Key, Glance]
    stalls: list[Stall]

    @property
    def furthest(self) -> Glance | None:
        return furthest(self.glances)


class Story(NamedTuple):
    """What more `show` tells of a run that it shows by itself, or as JSON."""

    verdict: Verdict
    attempts: list[Attempt]
    launches: list[Launch]
    tables: list[Key]
    warnings: list[str]
    """The program's alerts, and jobs that had the run open at once."""


class Latest(NamedTuple):
    """A key's table or text at its highest step."""

    run: str
    key: Key
    step: int | None
    content: list[Row] | str


def split_patterns(
    runs: Mapping[str, OpenRun], patterns: list[str], kinds: Sequence[Kind] = ("table",)
) -> tuple[list[str], list[str]]:
    """The patterns that are for scalars, and those for `kinds`. A group may be in both.

    One that matches neither counts as for scalars, where it will be refused with a suggestion.
    """
    for_scalars, for_others = [], []
    for pattern in patterns:
        names_scalars = any(meant_in(run, [pattern]) for run in runs.values())
        names_others = any(meant_in(run, [pattern], k) for run in runs.values() for k in kinds)
        if names_others:
            for_others.append(pattern)
        if names_scalars or not names_others:
            for_scalars.append(pattern)
    return for_scalars, for_others


def latest_tables(runs: Mapping[str, OpenRun], patterns: list[str]) -> Iterator[Latest]:
    for name, run in runs.items() if patterns else ():
        for key in meant_in(run, patterns, "table"):
            with contextlib.suppress(KeyError):  # all of it is superseded
                table = Table(name, run, key)
                rows = [sample.cells for sample in table.at(table.steps[-1])]
                yield Latest(name, key, table.steps[-1], rows)


def latest_texts(
    runs: Mapping[str, OpenRun], patterns: list[str], everything: bool
) -> Iterator[Latest]:
    """Those at each key's highest step or, if `everything`, at all of its steps."""
    for name, run in runs.items() if patterns else ():
        for key in meant_in(run, patterns, "text"):
            if key == STALLS:
                yield from _latest_stalls(name, run, everything)
                continue
            texts = run.records(key, "text")
            for text in texts:
                if everything or text.step == texts[-1].step:
                    yield Latest(name, key, text.step, text.value)


def _latest_stalls(name: str, run: OpenRun, everything: bool) -> Iterator[Latest]:
    """Each rank's last one. A stall may be stored as two texts, and under no step of the run's."""
    found = stalls(run)
    for stall in found if everything else {each.rank: each for each in found}.values():
        yield Latest(name, STALLS, stall.step, stall.text)


def summary_of(
    run: OpenRun, keys: Sequence[Key], higher_is_better: bool | None, trend_width: int
) -> Summary:
    glances = {key: Glance.at(run.scalars(*key), higher_is_better, trend_width) for key in keys}
    outcome = outcome_of(run)
    about = masked(outcome.error), grouping.hparams_of(run), run.labels, masked(run.note)
    status = outcome.status if run.journals else run.status  # another tool may record one
    return Summary(status, short_cause(outcome), *about, glances, stalls(run))


def story_of(run: OpenRun, summary: Summary, with_tables: bool) -> Story:
    """To list the tables takes a look at every key, which a question about a few can do without."""
    attempts = [
        replace(each, error=masked(each.error), hparams=masked(each.hparams))
        for each in run.attempts
        if run.rank in (None, each.rank)
    ]
    return Story(
        verdict(run, summary.glances),
        attempts,
        launches(run),
        run.keys("table") if with_tables else [],
        [each.text for each in (*health.alerts(run), *health.clashes(run))],
    )
