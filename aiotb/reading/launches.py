"""A run's launches: for each job that opened it, its journals, its event files and its hparams.

A logger's file bears the mark of its attempt in its name, and a `SummaryWriter`'s file on a disk
is its journal. Any other file, such as an appender's, goes with the launch that was the latest when
it was made. Files that are older than all journals, as in format 1 or after `cp -r run/*`, are
divided into launches by their headers.
"""

import bisect
import contextlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from posixpath import basename
from typing import Any, NamedTuple

from aiotb.attempts.jobs import jobs_of, rivals_of
from aiotb.attempts.journals import Journal, interleaved
from aiotb.attempts.status import Status, outcome_of_run
from aiotb.format.points import is_monitored
from aiotb.reading.event_file import EventFile
from aiotb.reading.listing import root_of
from aiotb.render.wording import some
from aiotb.storage import naming
from aiotb.storage.threads import cached_property

_RECENT = 4  # launches whose rivals are looked for
_MOST_NAMED = 3  # keys in a sentence


@dataclass(eq=False)
class Launch:
    journals: list[Journal] = field(default_factory=list)
    files: list[EventFile] = field(default_factory=list)
    side_paths: list[str] = field(default_factory=list)  # of its spans and its console

    @property
    def started(self) -> float:
        if self.journals:
            return float(self.journals[0].beginning.wall_time)
        return min(naming.time_in(file.name) for file in self.files)

    @property
    def status(self) -> Status:
        return outcome_of_run([[journal] for journal in self._latest_journals]).status

    @property
    def paths(self) -> set[str]:
        journals = (journal.path for journal in self.journals)
        return {*(file.path for file in self.files), *journals, *self.side_paths}

    @property
    def is_aiotbs(self) -> bool:
        """Other producers do not say which of their files were launched together."""
        return bool(self.journals) or any(file.home for file in self.files)

    @cached_property
    def own_files(self) -> list[EventFile]:
        """All but the appenders'."""
        return [file for file in self.files if not naming.is_by_appender(file.name)]

    @cached_property
    def hparams(self) -> dict[str, Any]:
        """Empty if it gave none. A journal is asked first, since it is small."""
        for journal in sorted(self.journals, key=lambda journal: journal.rank)[:1]:
            if (given := journal.hparams) is not None:
                return given
        files = [file for file in self.own_files if not (file.home and self.journals)]
        for file in filter(may_hold_hparams, reversed(files)):
            with contextlib.suppress(FileNotFoundError):  # deleted since it was listed
                if file.contents.hparams:
                    return file.contents.hparams
        return {}

    @property
    def _latest_journals(self) -> list[Journal]:
        """A `SummaryWriter` that is used again after closing begins another journal."""
        return list({(each.folder, each.rank): each for each in self.journals}.values())


def launches_of(
    files: Sequence[EventFile], journals: list[list[Journal]], paths: Iterable[str]
) -> list[Launch]:
    """Oldest first. Each of the files, which are in reading order, is in exactly one."""
    launches = _by_journals(interleaved(journals))
    owners = {journal.path: launch for launch in launches for journal in launch.journals}
    marks = {
        naming.mark_of(journal.attempt): launch
        for launch in launches
        for journal in launch.journals
        if journal.has_own_file
    }
    for path in paths:
        if path.endswith(".journal") and (owner := marks.get(naming.mark_of(basename(path)))):
            owner.side_paths.append(path)
    older, others = [], []
    for file in files:
        is_appended = naming.is_by_appender(file.name)
        if owner := owners.get(file.path) or marks.get(naming.mark_in(file.name)):
            owner.files.append(file)
        elif is_appended or (launches and naming.time_in(file.name) >= launches[0].started):
            others.append(file)
        else:
            older.append(file)
    launches = [*_by_headers(older), *launches] or [Launch()]
    starts = [launch.started for launch in launches[1:]] if others else []
    for file in others:
        launches[bisect.bisect(starts, naming.time_in(file.name))].files.append(file)
    return launches


def clashes_among(launches: Sequence[Launch]) -> list[str]:
    """A sentence for each two jobs that had the run open at once, and logged the same key."""
    owners = {journal: launch for launch in launches for journal in launch.journals}
    sentences = []
    for launch in (each for each in launches[1:][-_RECENT:] if each.journals):
        leader = min(launch.journals, key=lambda journal: journal.rank)
        for rival in rivals_of(leader, [each for each in owners if each.folder == leader.folder]):
            if shared := sorted(_keys_of(launch) & _keys_of(owners[rival])):
                sentences.append(
                    f"two live jobs have both logged {some(shared, _MOST_NAMED)}: "
                    f"{rival.process}, and {leader.process}"
                )
    return sentences


def _keys_of(launch: Launch) -> set[str]:
    held = (key for file in launch.own_files for key, _ in file.labels)
    return {str(key) for key in held if not is_monitored(key)}


def may_hold_hparams(file: EventFile) -> bool:
    """A logger keeps the run's hparams in rank 0's file at the top. Others keep theirs anywhere."""
    if file.home is None:
        return True
    return file.hinted_rank == 0 and root_of(file) == file.directory


def _by_journals(journals: list[Journal]) -> list[Launch]:
    by_attempt: dict[str, list[Journal]] = {}
    for journal in journals:
        by_attempt.setdefault(journal.attempt, []).append(journal)
    jobs = jobs_of(own[0] for own in by_attempt.values())
    return [Launch([each for first in job for each in by_attempt[first.attempt]]) for job in jobs]


class _Writer(NamedTuple):
    """An attempt that left no journal."""

    opened: float
    attempt: str
    folder: str = ""
    rank: int = 0
    world_size: int = 0


def _by_headers(files: list[EventFile]) -> list[Launch]:
    by_attempt: dict[str, tuple[_Writer, list[EventFile]]] = {}
    for file in files:
        writer = _writer_of(file)
        by_attempt.setdefault(writer.attempt, (writer, []))[1].append(file)
    jobs = jobs_of(sorted(writer for writer, _ in by_attempt.values()))
    return [
        Launch(files=[file for writer in job for file in by_attempt[writer.attempt][1]])
        for job in jobs
    ]


def _writer_of(file: EventFile) -> _Writer:
    """Each file of another producer is an attempt, and its directory stands in for its rank."""
    header = Journal(file.store, file.path, file.size).header
    if not header.attempt:
        return _Writer(naming.time_in(file.name), file.path, file.directory)
    return _Writer(header.opened, header.attempt, "", header.rank, header.world_size)
