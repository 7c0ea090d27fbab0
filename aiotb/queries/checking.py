"""`check`: whether runs' files are intact, and whether the runs are healthy."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from aiotb.format.points import CRASH_REPORT, Array, Key, Role, is_ascending
from aiotb.pickles import public
from aiotb.queries.health import insist_on_seconds, problems, told_by_findings
from aiotb.queries.keys import default_key
from aiotb.queries.surveys import Survey, in_turn
from aiotb.reading.event_file import EventFile
from aiotb.reading.finding import Place
from aiotb.reading.opened import OpenRun, open_runs
from aiotb.reading.series import is_further_reduction, measured, step_at
from aiotb.reading.stored import Stored
from aiotb.render.wording import counted, label, some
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

    With `health`, it is also a problem if a run failed or was killed, has diverged, has raised an
    alert, or was written by two jobs at once. A run has diverged if a loss, or the key that would
    rank these runs, ends in NaN or infinity. `stale` implies `health`, and adds each running rank
    that has logged nothing for that many seconds. The monitor's keys and heartbeats do not count.
    """
    return Report(findings_of(open_runs(where, storage_options=storage_options), health, stale))


def findings_of(
    runs: Mapping[str, OpenRun], health: bool, stale: float | None, survey: Survey = in_turn
) -> dict[str, Findings]:
    insist_on_seconds(stale)
    names = {run: name for name, run in runs.items()}
    with told_by_findings():
        is_asked = health or stale is not None
        ranked = default_key(runs, survey) if is_asked else None

        def examine(run: OpenRun) -> Findings:
            notes = list(_notes(run))
            found = problems(run, ranked, stale) if is_asked else []
            files, damage = len(run.listing.files), list(map(str, run.damage))
            return Findings(names[run], run.status, files, damage, [p.text for p in found], notes)

        return survey(runs, None, examine)


def _notes(run: OpenRun) -> Iterator[str]:
    restarted = {}
    for key in run.keys():
        notes, superseded = _notes_of_key(run, key)
        yield from (f"{label(key)}: {note}" for note in notes)
        if superseded:
            restarted[label(key)] = superseded
    if restarted:
        points = counted(sum(restarted.values()), "point")
        yield f"{some(list(restarted))}: {points} superseded by a restart"
    yield from _unfinished(run.listing.files)


def _notes_of_key(run: OpenRun, key: Key) -> tuple[list[str], int]:
    """What is odd about one key, and how many of its points are superseded."""
    stored = run.find(key, "scalar")
    is_plain = stored is not None and not (stored.definition and stored.definition.x)
    series = measured(stored.series() if stored and is_plain else run.scalars(*key))
    if is_further_reduction(series):
        return [], 0
    late = _late_steps(stored)
    notes = [_told(len(late), "late point", late.min())] if len(late) else []
    for noun, is_odd in (("NaN value", np.isnan), ("infinite value", np.isinf)):
        if len(odd := np.flatnonzero(is_odd(series.values))):
            notes.append(_told(len(odd), noun, step_at(series, odd[0])))
    return notes, series.superseded


def _late_steps(stored: Stored | None) -> Array:
    """The steps of late points, and those at which TensorBoard would erase part of a curve."""
    late = [np.empty(0, np.int64)]
    for _, points in stored.parts if stored else ():
        late.append(points.steps[points.roles == Role.LATE])
        if not is_ascending(points.steps):
            shown = points.steps[points.roles == Role.SHOWN]
            late.append(shown[shown < np.maximum.accumulate(shown)])
    return np.concatenate(late)


def _told(count: int, noun: str, first_step: int) -> str:
    return f"{counted(count, noun)}, {'the first at' if count > 1 else 'at'} step {first_step}"


def _unfinished(files: list[EventFile]) -> Iterator[str]:
    for file in files:
        end = file.contents.scanned
        if end < file.size and end not in file.contents.damage and not _is_crash_report(file, end):
            yield (
                f"{file.store.describe(file.path)} ends in an unfinished record at offset {end}: "
                "it is being written, or its writer was killed"
            )


def _is_crash_report(file: EventFile, offset: int) -> bool:
    return file.store.read(file.path, offset, offset + len(CRASH_REPORT)) == CRASH_REPORT
