"""Writing an attempt's journal, on the writer's thread. `attempts/journals.py` describes it.

The journal never gets in the way of the points. A note that cannot be written raises nothing and is
counted nowhere, and no note brings back a run that has been deleted.
"""

import contextlib
from functools import cached_property
from os.path import relpath
from time import monotonic, time

from aiotb.attempts import journals, processes
from aiotb.attempts.jobs import Jobs
from aiotb.format import events, hparams
from aiotb.format.escapes import encodable
from aiotb.format.secrets import masked
from aiotb.messages import log
from aiotb.pipeline.process import crashes
from aiotb.pipeline.process.endings import Ending
from aiotb.pipeline.shared.batch import Attachments, JournalNote
from aiotb.pipeline.shared.setup import Setup
from aiotb.settings import ranks
from aiotb.storage.store import Appender, Store
from aiotb.writing.outputs import AppendOutput

_RETRY_INTERVAL = 5.0  # seconds
_BEATS_BEFORE_RIVALS_SHOW = 4  # a job on another machine shows that it lives by its heartbeats


class _ReplacedObject(Appender):
    """A journal in an object store. Each write replaces it, so heartbeats leave no litter."""

    def __init__(self, store: Store, name: str) -> None:
        self._store, self._name, self._edition = store, name, 0

    def append(self, data: memoryview) -> int:
        try:
            self._store.put(journals.path_of(self._name, self._edition), bytes(data))
        except PermissionError:  # some buckets let objects be made, but not replaced
            self._edition += 1
            self._store.put(journals.path_of(self._name, self._edition), bytes(data))
        return len(data)


class _OwnFile(AppendOutput):
    def __init__(self, setup: Setup, world: ranks.Launch, jobs: Jobs) -> None:
        super().__init__(setup.store, pending={})  # no round writes it
        self._attempt, self._world, self._jobs = setup.attempt, world, jobs

    @cached_property
    def _name(self) -> str:
        return self._jobs.next_name(self._attempt, *self._world[:2])

    @cached_property
    def _object(self) -> Appender:
        return _ReplacedObject(self.store, self._name)

    def _next_file(self) -> tuple[str, Appender, bytes]:
        store, path = self.store, journals.path_of(self._name)
        file = store.appender(path, exclusive=False) if store.appendable else self._object
        return path, file, b""


class JournalWriter:
    """Its calls do nothing before `begin` or after `end`, nor for a logger with no journal."""

    def __init__(self, setup: Setup) -> None:
        self._setup = setup
        self._output: AppendOutput | None = None
        self._is_preempted = False
        self._heartbeat_due = monotonic() + journals.HEARTBEAT_INTERVAL
        self._beats = 0
        self._unwarned: tuple[int, float] | None = None  # the rank and the start, until it warns

    def begin(self, world: ranks.Launch, shared_file: AppendOutput | None = None) -> None:
        """The journal gets a file of its own, or shares one to which nothing is written yet."""
        setup, options = self._setup, self._setup.options
        if not setup.keeps_journal:
            return
        jobs = Jobs(setup.store)
        self._output = shared_file or _OwnFile(setup, world, jobs)
        who = processes.own_identity()._asdict()
        who |= {"host": processes.host_name(), "rank": world.rank, "world_size": world.world_size}
        started = time() if setup.reopenings else setup.opened
        self._output.begin_files_with(events.note(started, beginning=who), "beginning")
        if earlier := crashes.earlier_files() if setup.store.appendable else []:
            paths = [encodable(relpath(path, setup.store.location)) for path in earlier]
            note = events.note(started, crash_files={"paths": paths})
            self._output.begin_files_with(note, "crash_files")
        if options.hparams is not None:
            given = hparams.typed_record(setup.opened, options.hparams)
            self._output.begin_files_with(given, "hparams")
        self.restore()
        self._unwarned = world.rank, started
        # A second listing finds a job that opened in the same instant. In a bucket it is too dear.
        self._warn_of_a_rival(Jobs(setup.store) if setup.store.appendable else jobs)

    @property
    def path(self) -> str | None:
        return self._output.path if self._output else None

    def restore(self) -> None:
        """Make the journal's own file if it is missing, as it is after the run was deleted."""
        if isinstance(self._output, _OwnFile):
            self._write(events.note(time(), heartbeat=True), may_make_file=True)

    def take_notes(self, attachments: Attachments) -> None:
        for attachment in attachments.values():
            if isinstance(attachment, JournalNote):
                self._is_preempted |= attachment.kind == "preempted"
                self._write(attachment.record, standing=attachment.kind)

    def beat_if_due(self) -> float:
        """Return the seconds after which to call this again."""
        now = monotonic()
        if now >= self._heartbeat_due:
            self._heartbeat_due = now + journals.HEARTBEAT_INTERVAL
            self._write(events.note(time(), heartbeat=True))
            self._beats += 1
            if self._beats == _BEATS_BEFORE_RIVALS_SHOW:
                self._warn_of_a_rival(Jobs(self._setup.store))
        return self._heartbeat_due - now

    def end(self, ending: Ending) -> None:
        status, error, wall_time, signal = ending
        status = "interrupted" if self._is_preempted else status
        fields = {"status": status, "error": error and _bounded(masked(error)), "signal": signal}
        self._write(events.note(wall_time, ending=fields))
        if self._output is not None:
            self._output.release()
        self._output = None

    def _warn_of_a_rival(self, jobs: Jobs) -> None:
        with contextlib.suppress(OSError):
            if self._unwarned and (rival := jobs.rival(self._setup.attempt, *self._unwarned)):
                self._unwarned = None
                log.warning(
                    "%s is open in another live job too, as the same rank: %s. Where both log one "
                    'key, their points mix. Give each job a path of its own, or mode="append".',
                    self._setup.store.location,
                    rival.process,
                )

    def _write(
        self, record: bytes, standing: str | None = None, may_make_file: bool = False
    ) -> None:
        output = self._output
        if output is None:
            return
        has_own_file = isinstance(output, _OwnFile)
        is_behind = output.backlog > 0 or not output.store.appendable
        try:
            if has_own_file and (may_make_file or is_behind):
                output.add(record, standing=standing)
                output.write()
            else:
                output.append_in_passing(record, standing)
        except OSError:
            self._heartbeat_due = min(self._heartbeat_due, monotonic() + _RETRY_INTERVAL)
        if has_own_file and output.store.reopens_files:
            output.release()  # a descriptor is not worth holding for a minute


def _bounded(error: str) -> str:
    """The text as valid Unicode, with its middle left out if it is too long."""
    data, half = error.encode(errors="backslashreplace"), journals.LONGEST_ERROR // 2
    if len(data) > 2 * half:
        data = data[:half] + b"\n[...]\n" + data[-half:]
    return data.decode(errors="ignore")
