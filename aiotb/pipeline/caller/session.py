"""A session is one open run as its callers use it. Every logger is a thin layer over one.

A call reaches the channel by one of two paths:

- The *fast path*, `try_scalar` or `try_entry`, serves the common call: plain numbers for keys that
  were logged before, while the channel has room. It never waits and never raises. If it returns
  False it has stored nothing, and the logger takes the full path.
- The *full path* is `put`. It accepts the entry, waits for room, drops the entry or raises, as the
  options and the writer's state demand.

A session may outlive its writer. A forked or unpickled copy gets a new writer, and so does a
`SummaryWriter` that is used after closing. So each method reads `self.writer` once and keeps to it.
"""

import os
import struct
import weakref
from collections.abc import Callable, Iterable
from dataclasses import asdict
from time import time
from typing import TYPE_CHECKING, Any

from aiotb.errors import ClosedError, FullError, RefusalError
from aiotb.format.points import Definition, pack_point
from aiotb.messages import log
from aiotb.pickles import old_pickles, restore
from aiotb.pipeline.caller.handle import MakeThread, WriterHandle
from aiotb.pipeline.caller.keys import Keys, VerbatimKeys
from aiotb.pipeline.caller.packing import Packer, instruction
from aiotb.pipeline.caller.waiting import Operation, block
from aiotb.pipeline.process import lifecycle
from aiotb.pipeline.shared.batch import Entry, EpochMark, JournalNote
from aiotb.pipeline.shared.link import Request
from aiotb.pipeline.shared.setup import KeyTable, Setup
from aiotb.settings import inputs
from aiotb.settings.inputs import PLAIN_NUMBERS
from aiotb.settings.options import Checkpoint, Options
from aiotb.storage.threads import on_own_thread

if TYPE_CHECKING:
    from aiotb.queries.runs import Run


class Session:
    def __init__(self, setup: Setup, make_thread: MakeThread) -> None:
        self.store, self.options = setup.store, setup.options
        self.keys = (VerbatimKeys if setup.options.verbatim else Keys)(setup.options, setup.keys)
        self.packer = Packer(self.keys, setup.options.defer_tensors)
        self.make_thread = make_thread
        self.on_reuse: Callable[[Session], object] | None = None
        """Is called when a closed `SummaryWriter` is used again, to give it a new monitor."""
        self._scalar_ids = self.keys.scalar_ids
        self._epochs = dict(setup.epochs)
        self.writer = WriterHandle(setup, make_thread)
        lifecycle.sessions.add(self)
        if not (setup.options.silent or setup.is_copy):
            self.writer.wake()

    # The fast path

    def try_scalar(
        self, name: Any, value: Any, step: Any, split: Any, count: Any, now: float
    ) -> bool:
        """Append one number without making an entry of it. `pack_point` checks the integers."""
        channel = self.writer.channel
        slots = channel.slots
        try:
            if type(value) in PLAIN_NUMBERS and count > 0 and len(slots) < channel.fast_limit:
                slots += pack_point(self._scalar_ids[split][name], step, value, now, count)
                return True
        except (KeyError, BufferError, TypeError, ValueError, OverflowError, struct.error):
            pass  # no wider than this, since a signal handler's exception can surface here too
        return False

    def try_entry(self, entry: Entry) -> bool:
        """Append an entry of scalars."""
        channel = self.writer.channel
        slots = channel.slots
        if entry.attachments or len(slots) + len(entry.slots) > channel.fast_limit:
            return False
        try:
            slots += entry.slots
        except BufferError:
            return False
        return bool(entry.slots)  # an empty call must still learn that the logger is closed

    # The full path

    def put(self, entries: Iterable[Entry]) -> Operation[None]:
        """Have each entry accepted, waiting for room where there is none."""
        for entry in entries:
            while not self.offer(entry):
                writer = self.writer
                ticket = writer.channel.enqueue(entry)
                try:
                    # Closing or failing releases the queue, but may have just done so.
                    if not (writer.state.is_closing or writer.state.trouble):
                        yield from writer.wait_for(ticket)
                    if ticket.granted and self.offer(entry, force=True):
                        break
                finally:
                    writer.channel.leave(ticket)

    def put_blocking(self, entry: Entry) -> None:
        if not (self.try_entry(entry) or self.offer(entry)):
            block(self.put([entry]))

    def put_nowait(self, name: str, entry: Entry) -> None:
        if not self.offer(entry):
            raise FullError(
                f"no room for {name!r} in the channel to {self.store.location}: use the call "
                'that waits, raise capacity, or pass on_full="drop"'
            )

    def offer(self, entry: Entry, *, force: bool = False) -> bool:
        """Accept the entry, drop it or raise. Return False if it would have to wait for room.

        With `force` it is accepted even into a full channel. So is an entry that a finalizer logs
        on one of aiotb's own threads, which must never wait.
        """
        writer = self._open_writer()
        if self.options.silent or not entry.slots:
            return True
        channel = writer.channel
        if writer.writes_through is None and entry.points:
            writer.set_write_through(writer.needs_write_through())
        if channel.put(entry) if force or on_own_thread() else channel.try_put(entry):
            if writer.writes_through:
                writer.write_through()
            return True
        if writer.state.is_closing:  # it closed just now; this raises or reopens
            return self.offer(entry, force=force)
        return self._refuse(entry, writer)

    def _refuse(self, entry: Entry, writer: WriterHandle) -> bool:
        """Deal with an entry that found no room. The result is as for `offer`."""
        trouble = writer.state.trouble
        if trouble and entry.needs_empty_channel:  # while storage fails, use all the room there is
            return self.offer(entry._replace(needs_empty_channel=False))
        drops_when_full = self.options.on_full == "drop" and writer.state.is_working
        if drops_when_full or (trouble and self.options.on_error == "warn"):
            writer.link.counters.refused.add(entry.points)
            return True
        if trouble:
            raise writer.link.write_error(trouble)
        return False

    # Instructions

    def define(self, name: Any, **details: Any) -> None:
        self._open_writer()
        with inputs.naming_the_key(name, verb="define"):
            definitions = self.keys.define(name, **details)
        for definition in definitions:
            self.offer(instruction(definition), force=True)

    def mark_epoch(self, epoch: Any, split: Any) -> None:
        split = None if split is None else inputs.name(split, "split")
        mark = EpochMark(inputs.integer(epoch, "epoch", lowest=0), split)
        marked = mark.applied_to(self._epochs)
        self._open_writer()
        if marked != self._epochs:
            self.offer(instruction(mark), force=True)
            self._epochs = marked

    def mark_interrupted(self) -> None:
        """However the attempt ends from here on, it was interrupted."""
        from aiotb.format import events

        note = JournalNote("preempted", events.note(time(), preempted=True))
        self.offer(instruction(note), force=True)
        self.writer.hurry()

    # Opening, flushing and closing

    def wait_until_open(self) -> Operation[None]:
        """Wait until the earlier attempts are listed. What is written later is not superseded."""
        if not self.options.silent:
            writer = self._open_writer()
            writer.wake()
            yield from writer.wait_for(writer.state.opened)
            failure = writer.state.failure
            if isinstance(failure, ValueError):  # the options do not fit this run
                yield writer.begin_close()
                self.writer.end_close()
                raise failure.args[0] if isinstance(failure, RefusalError) else failure

    def enter(self) -> Operation[None]:
        """Begin a `with` block."""
        self.expect_close()
        return self.open_or_raise()

    def expect_close(self) -> None:
        """Note that a `with` block will close the session, so batching is safe in any process."""
        writer = self.writer
        is_in_use = not (writer.state.is_closing or self.options.silent)
        if is_in_use and writer.writes_through is None:
            writer.set_write_through(False)

    def open_or_raise(self) -> Operation[None]:
        """Wait until the run is open. If this raises, it has closed the session."""
        writer = self._open_writer()
        try:
            yield from self.wait_until_open()
        except GeneratorExit:
            writer.begin_close(implicitly=True)
            raise
        trouble = writer.state.trouble
        if trouble and self.options.on_error == "raise":
            closing = writer.begin_close()
            if writer.state.failure:  # storage that does not answer is not waited for twice
                yield closing
            self.writer.end_close()
            raise writer.link.write_error(trouble)

    def flush(self, durable: bool = False) -> Operation[None]:
        failure = yield from self.writer.ask(Request(durable))
        if failure and self.options.on_error == "raise":
            raise self.writer.link.write_error(failure)

    def flush_blocking(self, durable: bool = False) -> None:
        failure = self.writer.ask_blocking(Request(durable))
        if failure and self.options.on_error == "raise":
            raise self.writer.link.write_error(failure)

    def checkpoint(self) -> Operation[Checkpoint]:
        writer = self._open_writer()
        name = None if self.options.silent else os.urandom(8).hex()
        position = Checkpoint(id=name, rank=self.options.rank, time=time())
        if name is not None:
            writer.wake()
            failure = yield from writer.ask(Request(checkpoint=name))
            if failure:  # whatever `on_error` says, since there is no position to return
                raise writer.link.write_error(failure)
        return position

    def read(self, raw: bool) -> "Run":
        from aiotb.queries.runs import Run
        from aiotb.reading.opened import open_run

        # A silent rank, or a bucket, has no folder before anything is written.
        return Run(open_run(self.store, raw=raw, missing_ok=True))

    def close(self, leaving_with: BaseException | None = None) -> None:
        self.writer.begin_close(leaving_with=leaving_with).block()
        self.end_close(leaving_with)

    def end_close(self, leaving_with: BaseException | None) -> None:
        """Tell the program of a loss, without hiding the exception that it is leaving with."""
        error = self.writer.end_close()
        if error is None:
            return
        if leaving_with is not None:
            leaving_with.add_note(f"Also, aiotb {error}")
        elif self.options.on_error == "raise":
            raise error
        if not isinstance(leaving_with, Exception):  # nobody reads the notes of a cancellation
            log.error("%s", error)

    def _open_writer(self) -> WriterHandle:
        """The writer to log to. After closing, this raises `ClosedError` or makes a new one.

        A logger that aiotb closed implicitly reopens, since the program does not know of that.
        """
        writer = self.writer
        if not writer.state.is_closing:
            return writer
        if not (self.options.verbatim or writer.state.closed_implicitly):
            raise ClosedError(
                f"the logger of {self.store.location} is closed: open a new one to log more"
            )
        setup = self._setup_of_copy()
        if not writer.state.closed_implicitly:
            # After the exit hook, a new journal would never get its ending.
            keeps_journal = writer.link.setup.keeps_journal and not lifecycle.is_exiting
            setup = setup._replace(reopenings=setup.reopenings + 1, keeps_journal=keeps_journal)
        writer.successors.append(WriterHandle(setup, self.make_thread))
        self.writer = successor = writer.successors[0]
        if writer.state.closed_implicitly:  # `__del__` may have had its one run
            weakref.finalize(self, successor.begin_close, implicitly=True).atexit = False
        elif self.on_reuse and setup.keeps_journal and len(writer.successors) == 1:
            self.on_reuse(self)
        return successor

    def __del__(self) -> None:
        if hasattr(self, "writer") and not self.writer.state.is_closing:
            self.writer.begin_close(implicitly=True)

    # Copies, in other processes

    def become_copy(self) -> None:
        """In a forked child, leave the inherited points to the parent and start a new writer."""
        is_closed = self.writer.state.is_closing
        self.writer = WriterHandle(self._setup_of_copy(), self.make_thread)
        if is_closed:
            self.writer.begin_close()

    def __reduce__(self) -> tuple[Any, ...]:
        return restore, ("session", self.as_plain_data())

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        """Only old pickles have a state."""
        old_pickles().fill_session(self, state)

    def as_plain_data(self) -> dict[str, Any]:
        """What a pickle holds of a session. A copy writes no hparams, so it gets none."""
        setup = self._setup_of_copy()
        options = setup.options._replace(hparams=None)._asdict()
        if setup.options.has_default_interval:
            del options["flush_interval"]
        return {
            "store": setup.store,
            "options": options,
            "definitions": [asdict(each) for each in setup.keys.definitions.copy().values()],
            "assumed": list(setup.keys.assumed.copy()),
            "epochs": setup.epochs,
            "attempt": setup.attempt,
            "opened": setup.opened,
            "reopenings": setup.reopenings,
            "is_closed": self.writer.state.is_closing,
        }

    def open_as_copy(self, data: dict[str, Any], make_thread: MakeThread) -> None:
        """Fill a blank session with what `as_plain_data` gave, in this or an earlier release."""
        definitions = [Definition(**fields) for fields in data["definitions"]]
        setup = Setup(
            data["store"],
            Options(**data["options"]).checked(data["store"].flush_interval),
            KeyTable(definitions, data["assumed"]),
            data["epochs"],
            data["attempt"],
            data["opened"],
            is_copy=True,
            reopenings=data["reopenings"],
            keeps_journal=False,
        )
        Session.__init__(self, setup, make_thread)
        if data["is_closed"]:
            self.writer.begin_close()

    def _setup_of_copy(self) -> Setup:
        setup = self.writer.link.setup
        return setup._replace(epochs=dict(self._epochs), is_copy=True, keeps_journal=False)
