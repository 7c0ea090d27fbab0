"""One run as its callers use it. Every front is a thin layer over this."""

import os
import struct
import weakref
from collections.abc import Iterable
from time import time
from typing import TYPE_CHECKING, Any

from aiotb.errors import ClosedError, FullError
from aiotb.format.points import pack_point
from aiotb.pipeline import inputs, lifecycle, rows, sigterm
from aiotb.pipeline.inputs import PLAIN_NUMBERS
from aiotb.pipeline.messages import log
from aiotb.pipeline.options import Checkpoint, Options
from aiotb.pipeline.routes import Routes
from aiotb.pipeline.rows import EpochMark, Row, Rows
from aiotb.pipeline.signals import Operation, Wait, block, on_own_thread
from aiotb.pipeline.writer import Request, Setup, Writer
from aiotb.storage import Location, Store, store_at

if TYPE_CHECKING:
    from aiotb.history.run import Run


class Session:
    def __init__(self, path: Location | Store, options: Options) -> None:
        store = store_at(path)
        options = options.checked(store.flush_interval)
        if options.output != "events" and not store.appendable:
            raise ValueError(
                f"text output needs files that can be appended to, unlike {store.location}"
            )
        self._begin(Setup(store, options, Routes(options), {}, os.urandom(8).hex(), time()))
        if not options.silent:
            self._watch_sigterm()
            self.writer.wake()

    def _begin(self, setup: Setup) -> None:
        self.store, self.options, self._routes = setup.store, setup.options, setup.routes
        self.rows = Rows(setup.routes, setup.options.defer_tensors)
        self._scalar_ids = setup.routes.scalar_ids
        self._epochs = dict(setup.epochs)
        self.writer = self._new_writer(setup)
        lifecycle.sessions.add(self)

    def _new_writer(self, setup: Setup) -> Writer:
        return Writer(setup)

    # Logging

    def offer_scalar(
        self, name: Any, value: Any, step: Any, split: Any, count: Any, now: float
    ) -> bool:
        """The shortcut for the common call. If it declines, the long way accepts or explains."""
        channel = self.writer.channel
        try:
            if (
                (type(value) is float or type(value) in PLAIN_NUMBERS)
                and count > 0
                and len(slots := channel.slots) < channel.gate
            ):
                slots += pack_point(self._scalar_ids[split][name], step, value, now, count)
                return True
        except (KeyError, BufferError, TypeError, ValueError, OverflowError, struct.error):
            pass  # and no others: a signal handler's exception can surface here too
        return False

    def offer(self, row: Row, *, force: bool = False) -> bool:
        """Accept a row, or drop it if the options say so. False if it would have to wait."""
        while True:
            writer, options = self._open_writer(), self.options
            if options.silent or not row.slots:
                return True
            channel = writer.channel
            if channel.put(row) if force or on_own_thread() else channel.try_put(row):
                if lifecycle.ending:
                    block(self.flush())
                return True
            if not writer.closing:
                break
        trouble = writer.trouble
        if trouble and row.goes_alone:  # while storage fails, all the room is for keeping points
            return self.offer(row._replace(goes_alone=False))
        if (trouble and options.on_error == "warn") or (
            options.on_full == "drop" and not writer.finished.is_set
        ):
            writer.refused += row.points
            return True
        if trouble:
            raise writer.error(trouble)
        return False

    def put_nowait(self, name: str, row: Row) -> None:
        if not self.offer(row):
            raise FullError(
                f"no room for {name!r} in the channel to {self.store.location}: use the call "
                'that waits, raise capacity, or pass on_full="drop"'
            )

    def put(self, each: Iterable[Row]) -> Operation[None]:
        for row in each:
            while not self.offer(row):
                writer = self.writer
                ticket = writer.channel.enqueue(row)
                try:
                    if not (writer.closing or writer.trouble):
                        yield from writer.until(ticket)
                    if ticket.granted and self.offer(row, force=True):
                        break
                finally:
                    writer.channel.leave(ticket)

    def define(self, name: Any, **details: Any) -> None:
        self._open_writer()
        with rows.naming_the_key(name, verb="define"):
            definition = self._routes.define(name, **details)
        self.offer(rows.instruction(definition), force=True)

    def mark_epoch(self, epoch: Any, split: Any) -> None:
        split = None if split is None else inputs.name(split, "split")
        mark = EpochMark(inputs.integer(epoch, "epoch", lowest=0), split)
        marked = mark.applied_to(self._epochs)
        self._open_writer()
        if marked != self._epochs:
            self.offer(rows.instruction(mark), force=True)
            self._epochs = marked

    # Opening, flushing and closing

    def wait_until_open(self) -> Operation[None]:
        """Until the earlier attempts are listed: what is written after that is not superseded."""
        if not self.options.silent:
            writer = self._open_writer()
            writer.wake()
            yield from writer.until(writer.opened)
            if isinstance(writer.failure, ValueError):  # a position that is not this run's
                yield self.begin_close()
                self.conclude_quietly()
                raise writer.failure

    def enter(self) -> Operation[None]:
        writer = self._open_writer()
        try:
            yield from self.wait_until_open()
        except GeneratorExit:  # cancelled, so no exit will follow
            self.begin_close(orphaned=True)
            raise
        if (trouble := writer.trouble) and self.options.on_error == "raise":
            closing = self.begin_close()
            if writer.failure:  # storage that does not answer is not waited for twice
                yield closing
            self.conclude_quietly()
            raise writer.error(trouble)

    def flush(self, durable: bool = False) -> Operation[None]:
        failure = yield from self._request(Request(durable))
        if failure and self.options.on_error == "raise":
            raise self.writer.error(failure)

    def checkpoint(self) -> Operation[Checkpoint]:
        self._open_writer()
        name = None if self.options.silent else os.urandom(8).hex()
        position = Checkpoint(id=name, rank=self.options.rank, time=time())
        if name is not None:
            self.writer.wake()
            if failure := (yield from self._request(Request(checkpoint=name))):
                raise self.writer.error(failure)  # whatever `on_error` says: there is no position
        return position

    def read(self, raw: bool) -> "Run":
        from aiotb.history.run import Run

        try:
            return Run(self.store, self.store.walk(), raw)
        except FileNotFoundError:  # a silent rank, or a bucket, before anything is written
            return Run(self.store, {}, raw)

    def begin_close(self, *, orphaned: bool = False) -> Wait:
        return self.writer.begin_close(orphaned=orphaned)

    def conclude(self, leaving_with: BaseException | None = None) -> None:
        """After the wait for closing: tell the caller of a loss, without hiding its exception."""
        error = self.conclude_quietly()
        if error is None:
            return
        if leaving_with is not None:
            leaving_with.add_note(f"Also, aiotb {error}")
        elif self.options.on_error == "raise":
            raise error
        if not isinstance(leaving_with, Exception):  # nobody reads a cancellation's notes
            log.error("%s", error)

    def conclude_quietly(self) -> Exception | None:
        sigterm.unwatch(id(self))
        return self.writer.conclude()

    def close(self, leaving_with: BaseException | None = None) -> None:
        self.begin_close().block()
        self.conclude(leaving_with)

    def _request(self, request: Request) -> Operation[BaseException | None]:
        writer = self.writer
        if not writer.started or writer.concluded:
            return None
        if not writer.stalled:
            yield from writer.until(writer.submit(request))
        if not request.is_set:
            return None if on_own_thread() else writer.trouble
        return request.failure or writer.newly_spoiled()

    def _open_writer(self) -> Writer:
        writer = self.writer
        if not writer.closing:
            return writer
        if not (self.options.verbatim or writer.orphaned):
            raise ClosedError(
                f"the logger of {self.store.location} is closed: open a new one to log more"
            )
        # Of several threads that reopen at once, all take the writer that was proposed first.
        writer.successors.append(self._new_writer(self._setup_of_copy()))
        self.writer = successor = writer.successors[0]
        if writer.orphaned:  # `__del__` may have had its one run
            weakref.finalize(self, successor.begin_close, orphaned=True).atexit = False
        self._watch_sigterm(if_possible=True)
        return successor

    def _watch_sigterm(self, if_possible: bool = False) -> None:
        if self.options.flush_on_sigterm:
            sigterm.watch(id(self), required=not if_possible)

    # Copies, in other processes

    def become_copy(self) -> None:
        """In a forked child: leave the inherited buffer to the parent, and start afresh."""
        closed = self.writer.closing
        self.writer = self._new_writer(self._setup_of_copy())
        if closed:
            self.begin_close()

    def __getstate__(self) -> tuple[Any, ...]:
        return self._setup_of_copy(), self.writer.closing

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        setup, closed = state
        self._begin(setup)
        if closed:
            self.begin_close()
        else:
            self._watch_sigterm(if_possible=True)

    def _setup_of_copy(self) -> Setup:
        return self.writer.setup._replace(epochs=dict(self._epochs), is_copy=True)

    def __del__(self) -> None:
        if hasattr(self, "writer") and not self.writer.closing:
            self.begin_close(orphaned=True)
            sigterm.forget(id(self))
