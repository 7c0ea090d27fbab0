"""The sink that writes a run's files, on a disk or in an object store.

A recording makes the bytes of the event files, and this sink has them written. Beside the recording
stands the attempt's journal, which picks its notes out of each batch.
"""

import sys
from time import time
from typing import Any

from aiotb.format.points import SLOT
from aiotb.messages import log
from aiotb.pipeline.process import crashes
from aiotb.pipeline.process.endings import Ending
from aiotb.pipeline.shared.batch import Batch
from aiotb.pipeline.shared.channel import MOST_ATTACHED_BYTES
from aiotb.pipeline.shared.link import Link, Request
from aiotb.pipeline.writer.overlap import Overlap
from aiotb.writing.journal import JournalWriter
from aiotb.writing.ordered import OrderedRecording
from aiotb.writing.outputs import Output
from aiotb.writing.recording import Recording
from aiotb.writing.verbatim import VerbatimRecording


class FileSink:
    """A `Sink` over a `Recording`. A file that cannot be written does not hold up the others."""

    _recording: Recording[Any]

    def __init__(self, link: Link) -> None:
        self._link, self._store = link, link.setup.store
        self._overlap = Overlap(known_slow=not self._store.appendable)
        self._journal = JournalWriter(link.setup)
        self._unsynced: set[str] = set()
        self._errors: list[OSError] = []  # of the `write` that is under way
        self._has_told_of_deletion = False
        self._journal_path: str | None = None

    def is_full(self) -> bool:
        if not self._recording.pending:
            return False
        backlog = sum(output.backlog for output in self._recording.pending)
        return backlog > min(self._link.setup.options.capacity * SLOT.itemsize, MOST_ATTACHED_BYTES)

    async def open(self) -> None:
        self._store.prepare()
        setup, reject = self._link.setup, self._link.reject
        if setup.options.verbatim:
            self._recording = VerbatimRecording(setup, reject)
        else:
            self._recording = OrderedRecording(setup, reject, self._link.state.advance)
        self._recording.begin_journal(self._journal)

    def add(self, batch: Batch) -> None:
        if batch.attachments:
            self._journal.take_notes(batch.attachments)
        self._recording.add(batch)
        self._link.counters.late = self._recording.late

    async def write(self) -> None:
        await self._write_pending()
        self._recording.review()
        if self._recording.pending:
            await self._write_pending()

    async def _write_pending(self) -> None:
        self._errors = []
        outputs = list(self._recording.pending)
        if len(outputs) == 1:  # it has nothing to overlap with, however slow it is
            self._write_one(outputs[0])
        else:
            await self._overlap.each(self._write_one, outputs)
        for output in outputs:
            if not output.backlog:
                del self._recording.pending[output]
            if output.path is not None and self._store.appendable:
                self._unsynced.add(output.path)
            if output.was_deleted and not self._has_told_of_deletion:
                self._has_told_of_deletion = True
                self._journal.restore()
                self._journal_path = None
                log.warning(
                    "Files of %s were deleted or moved; writing goes on in new ones",
                    self._store.location,
                )
        if self._journal.path not in (None, self._journal_path):
            self._journal_path = self._journal.path
            crashes.offer(self._link, self._store.describe(self._journal_path or ""))
        if self._errors:
            self._recording.release()  # descriptors may be what is lacking
            raise self._errors[0]

    async def commit(self, request: Request) -> None:
        if request.durable:
            self._unsynced.update(filter(None, [self._journal.path]))
            for _ in self._store.sync(self._unsynced):
                self._link.state.advance()
            self._unsynced.clear()
        if request.checkpoint is not None:
            self._recording.save_checkpoint(request.checkpoint)

    def tend(self) -> float:
        return self._journal.beat_if_due()

    async def close(self) -> None:
        """The last batch has finished the event files already."""
        assert self._link.ending is not None
        crashes.unwatch(self._link)
        self._journal.end(self._link.ending)

    def release(self) -> None:
        crashes.unwatch(self._link)
        cause = sys.exception() or self._link.state.failure
        if cause and self._store.appendable:  # a bucket that has failed would keep closing waiting
            error = f"WriteError: {self._link.write_error(cause)}"
            self._journal.end(Ending("failed", error, time()))
        if hasattr(self, "_recording"):
            self._recording.release()

    def _write_one(self, output: Output) -> None:
        """This runs on the writer's thread or, when storage is slow, on several workers at once."""
        if self._errors and any(isinstance(error, ConnectionError) for error in self._errors):
            return  # every other file would wait as long to learn the same
        before = output.written
        try:
            output.write()
        except OSError as error:
            self._errors.append(error)
        finally:
            self._link.counters.written.add(output.written - before)
            self._link.state.advance()
