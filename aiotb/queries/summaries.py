"""What `aiotb show` tells of a run: a few figures of each curve, and its last tables and texts."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from aiotb.format.media import decode_table
from aiotb.format.media.tables import Row
from aiotb.format.points import Key, Kind, is_monitored
from aiotb.queries import grouping
from aiotb.queries.readings import Glance
from aiotb.reading.opened import OpenRun


class Summary(NamedTuple):
    """All that `show` keeps of one run."""

    name: str
    status: str
    error: str | None
    hparams: dict[str, Any]
    glances: dict[Key, Glance]

    @property
    def step(self) -> int | None:
        return max((each.step for each in self._logged() if each.step is not None), default=None)

    @property
    def wall_time(self) -> float:
        return max((each.wall_time for each in self._logged()), default=-math.inf)

    def _logged(self) -> list[Glance]:
        """The monitor's keys have steps of their own, and go on while the program hangs."""
        return [glance for key, glance in self.glances.items() if not is_monitored(key)]


class Latest(NamedTuple):
    """A key's table or text at its highest step."""

    run: str
    key: Key
    step: int
    content: list[Row] | str


def split_patterns(
    runs: Mapping[str, OpenRun], patterns: list[str], kinds: Sequence[Kind] = ("table",)
) -> tuple[list[str], list[str]]:
    """The patterns that are for scalars, and those for `kinds`. A group may be in both.

    One that matches neither counts as for scalars, where it will be refused with a suggestion.
    """
    for_scalars, for_others = [], []
    for pattern in patterns:
        names_scalars = any(run.keys("scalar", [pattern]) for run in runs.values())
        names_others = any(run.keys(kind, [pattern]) for run in runs.values() for kind in kinds)
        if names_others:
            for_others.append(pattern)
        if names_scalars or not names_others:
            for_scalars.append(pattern)
    return for_scalars, for_others


def latest_tables(runs: Mapping[str, OpenRun], patterns: list[str]) -> Iterator[Latest]:
    for name, run in runs.items() if patterns else ():
        for key in run.keys("table", patterns):
            found = run.find(key, "table")
            if found and found.parts:
                step = max(int(part.points.steps.max()) for part in found.parts)
                tables = [decode_table(value) for *_, value in found.values(start=step)]
                rows = [row for table in tables for row in table]  # each rank may have one
                yield Latest(name, key, step, rows)


def latest_texts(
    runs: Mapping[str, OpenRun], patterns: list[str], everything: bool
) -> Iterator[Latest]:
    """Those at each key's highest step or, if `everything`, at all of its steps."""
    for name, run in runs.items() if patterns else ():
        for key in run.keys("text", patterns):
            texts = run.records(key, "text")
            for text in texts:
                if everything or text.step == texts[-1].step:
                    yield Latest(name, key, text.step, text.value)


def summary_of(
    name: str, run: OpenRun, keys: Sequence[Key], higher_is_better: bool | None, trend_width: int
) -> Summary:
    glances = {
        key: Glance.at(run.scalars(*key, x="step"), higher_is_better, trend_width) for key in keys
    }
    return Summary(name, run.status, run.error, grouping.hparams_of(run), glances)
