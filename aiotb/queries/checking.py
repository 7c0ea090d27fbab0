"""`check`: whether runs' files are intact, and whether the runs are healthy."""

import math
import warnings
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import filterfalse
from time import time
from typing import get_args

import numpy as np

from aiotb.errors import DamageWarning
from aiotb.format.points import STALLS, Array, Key, Kind, Role, is_monitored
from aiotb.pickles import public
from aiotb.reading.event_file import EventFile
from aiotb.reading.finding import Place
from aiotb.reading.opened import OpenRun, RestartWarning, open_runs
from aiotb.reading.series import Series, is_further_reduction
from aiotb.reading.stored import Stored
from aiotb.render.wording import cause, counted, duration, label, some
from aiotb.storage import StorageOptions


@public
@dataclass(frozen=True)
class Findings:
    """What `check` found in one run."""

    name: str
    status: str
    files: int
    """How many event files were verified."""
    damage: list[str]
    """Each damaged place, by file and offset."""
    problems: list[str]
    """Why the run is not healthy. Empty unless `health` or `stale` was given."""
    notes: list[str]
    """What is odd but no fault: late points, NaN, restarts and unfinished records."""

    @property
    def ok(self) -> bool:
        """Whether there is no damage and no problem."""
        return not (self.damage or self.problems)


@public
@dataclass(frozen=True)
class Report:
    """What `check` found. It is true if every run is ok."""

    runs: dict[str, Findings]

    @property
    def ok(self) -> bool:
        """Whether no run has damage or a problem."""
        return all(findings.ok for findings in self.runs.values())

    def __bool__(self) -> bool:
        return self.ok


def check(
    where: Place | Iterable[Place],
    *,
    health: bool = False,
    stale: float | None = None,
    storage_options: StorageOptions | None = None,
) -> Report:
    """Verify every record of the runs that `read_runs` finds there.

    With `health`, it is also a problem if a run failed, was killed, or has NaN as a key's last
    value. `stale` implies `health`, and adds a running run that has logged nothing for that many
    seconds. Only what the program logged counts: no reduction, `system/` key or heartbeat.
    """
    runs = open_runs(where, storage_options=storage_options)
    # A run holds on to what it reads, so each is let go once it has been examined.
    return Report({name: examine(name, runs.pop(name), health, stale) for name in list(runs)})


def examine(name: str, run: OpenRun, health: bool, stale: float | None) -> Findings:
    if stale is not None and not stale >= 0:
        raise ValueError(f"stale must be a number of seconds, at least 0, not {stale!r}")
    files = run.listing.files
    notes: list[str] = []
    ending_in_nan, restarted = [], {}
    with warnings.catch_warnings():
        for category in (DamageWarning, RestartWarning):  # the findings tell of both
            warnings.simplefilter("ignore", category)
        for key in run.keys():
            series = run.scalars(*key, x="step")
            if is_further_reduction(series):
                continue
            stored = run.find(key, "scalar")
            notes += [f"{label(key)}: {note}" for note in _oddities(series, stored)]
            if series.superseded:
                restarted[label(key)] = series.superseded
            if not is_monitored(key) and _ends_in_nan(series, stored):
                ending_in_nan.append(key)
        is_asked = health or stale is not None
        problems = list(_problems(run, ending_in_nan, stale)) if is_asked else []
        status = run.status
    if restarted:
        points = counted(sum(restarted.values()), "point")
        notes.append(f"{some(list(restarted))}: {points} superseded by a restart")
    damage = [str(each) for file in files for each in file.damage]
    return Findings(name, status, len(files), damage, problems, [*notes, *_unfinished(files)])


def _problems(run: OpenRun, ending_in_nan: list[Key], stale: float | None) -> Iterator[str]:
    status = run.status
    if status == "failed":
        yield f"failed with {cause(run.error)}" if run.error else "failed"
    elif status == "killed":
        yield "was killed"
    elif status == "running" and stale is not None:
        # A run that has just resumed has not been silent for the time that it was down.
        since = max(_last_logged(run), run.attempts[-1].started)
        silence = time() - since
        if silence >= stale:
            has_stack = has_stalls(run)
            advice = f"; its {STALLS.name} says where it waits" if has_stack else ""
            yield f"is running, but has logged nothing for {duration(silence)}{advice}"
    if ending_in_nan:
        yield f"the last value is NaN in {some([label(key) for key in ending_in_nan])}"


def has_stalls(run: OpenRun) -> bool:
    """Whether the monitor has recorded a stall. This opens no file of another key's directory."""
    return any((STALLS, "text") in file.labels for file in run.listing.candidates(STALLS))


def _last_logged(run: OpenRun) -> float:
    """When the program last logged anything, whether a scalar, a text or other media."""
    latest = -math.inf
    for kind in get_args(Kind):
        for key in filterfalse(is_monitored, run.keys(kind)):
            stored = run.find(key, kind)
            for _, points in stored.parts if stored else ():
                latest = max(latest, float(points.wall_times.max()))
    return latest


def _ends_in_nan(series: Series, stored: Stored | None) -> bool:
    """The deviation of one value is NaN too, so a reduced key is judged by what was logged."""
    if not len(series):
        return False
    if stored and series.definition and series.definition.reduce:
        last = series.steps[-1]
        return any(np.isnan(own.values[own.steps == last]).any() for _, own in stored.parts)
    return math.isnan(series.values[-1])


def _oddities(series: Series, stored: Stored | None) -> Iterator[str]:
    if stored is not None:
        yield from _told(_late_steps(stored), "late point")
    yield from _told(series.steps[np.isnan(series.values)], "NaN value")
    yield from _told(series.steps[np.isinf(series.values)], "infinite value")


def _late_steps(stored: Stored) -> Array:
    """The steps of late points, and those at which TensorBoard would erase part of a curve."""
    late = [np.empty(0, np.int64)]
    for _, points in stored.parts:
        late.append(points.steps[points.roles == Role.LATE])
        shown = points.steps[points.roles == Role.SHOWN]
        late.append(shown[shown < np.maximum.accumulate(shown)])
    return np.concatenate(late)


def _told(steps: Array, noun: str) -> Iterator[str]:
    if len(steps):
        which = "the first at" if len(steps) > 1 else "at"
        yield f"{counted(len(steps), noun)}, {which} step {steps.min()}"


def _unfinished(files: list[EventFile]) -> Iterator[str]:
    for file in files:
        end = file.contents.scanned
        if end < file.size and end not in file.contents.damage:
            yield (
                f"{file.store.describe(file.path)} ends in an unfinished record at offset {end}: "
                "it is being written, or its writer was killed"
            )
