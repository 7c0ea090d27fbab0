"""The writer task: sleep until there is work, take a batch, write it, answer those who wait.

It runs on an event loop of its own, so it goes on while the caller's loop is blocked, cancelled
or gone.
"""

import asyncio
import sys
from collections.abc import Callable
from functools import partial

from aiotb.format.points import SLOT
from aiotb.pipeline import lifecycle
from aiotb.pipeline.channel import PARCEL_CAPACITY
from aiotb.pipeline.messages import log
from aiotb.pipeline.overlap import Overlap
from aiotb.pipeline.router import Router
from aiotb.pipeline.stream import Outlet
from aiotb.pipeline.writer import Request, Writer
from aiotb.storage.threads import OwnSelector

_BACKOFF = (0.01, 0.05, 0.1, 0.2, 0.5, 1.0, 2.0)  # seconds before each further attempt
_ATTEMPTS_BEFORE_TELLING = 3
_GRANT_LIFETIME = 0.05  # a waiter's loop may be blocked or gone, and those behind it must go on


class WriterTask:
    def __init__(self, writer: Writer) -> None:
        self._writer, self._channel = writer, writer.channel
        self._store, self._options = writer.setup.store, writer.setup.options
        self._router: Router | None = None
        self._overlap = Overlap(known_slow=not self._store.appendable)
        self._alarm = asyncio.Event()
        self._requests: list[Request] = []
        self._unsynced: set[str] = set()
        self._errors: list[OSError] = []
        self._failed_rounds = 0
        self._closing = self._drained = self._told_of_deletion = False

    def run(self) -> None:
        loop = asyncio.SelectorEventLoop(OwnSelector())
        loop.set_debug(False)
        try:
            self._writer.alarm = partial(loop.call_soon_threadsafe, self._alarm.set)
            loop.run_until_complete(self._work())
        finally:
            self._writer.requests.extend(self._requests)
            self._overlap.close()
            self._release()
            loop.close()

    async def _work(self) -> None:
        if "aiotb.logger" in sys.modules:
            with lifecycle.importing:  # or anyio would load its backend on the caller's loop
                import anyio

                anyio.get_cancelled_exc_class()
        while True:
            self._closing = self._writer.closing
            while self._writer.requests:
                self._requests.append(self._writer.requests.popleft())
            await self._round()
            if self._drained and not self._failed_rounds:
                break
            if self._closing and self._writer.failure:
                break
            await self._until_due()
        if self._writer.refused:
            log.warning("%d points for %s were dropped", self._writer.refused, self._store.location)

    async def _until_due(self) -> None:
        writer, channel = self._writer, self._channel

        def asked() -> bool:
            return bool(writer.requests) or (writer.closing and not self._closing)

        def urgent() -> bool:
            return asked() or channel.needs_take()

        if self._failed_rounds:
            await self._sleep(asked, _BACKOFF[min(self._failed_rounds, len(_BACKOFF)) - 1])
            return
        interval = 0.95 * self._options.flush_interval  # the rest is for the writing
        while True:
            await self._sleep(lambda: urgent() or channel.has_queue, interval)
            if channel.slots or channel.has_queue or urgent():
                break
            channel.doze()
            if not channel.slots:
                await self._alarm.wait()  # idle: no timer runs
            channel.rouse()
        if channel.has_queue:
            await self._sleep(urgent, _GRANT_LIFETIME)

    async def _sleep(self, until: Callable[[], bool], seconds: float) -> None:
        loop = asyncio.get_running_loop()
        deadline = loop.time() + seconds
        timer = loop.call_at(deadline, self._alarm.set)
        while True:
            self._alarm.clear()
            if until() or loop.time() >= deadline - 0.001:  # timers may fire that much early
                break
            await self._alarm.wait()
        timer.cancel()

    async def _round(self) -> None:
        self._errors.clear()
        took = False
        if router := self._open():
            took = self._take(router)
            await self._write(router)
            if not (took or self._errors):  # the backlog is gone; now for what waited behind it
                self._take(router)
                await self._write(router)
        self._writer.progress += 1
        if self._errors:
            self._fail(self._errors[0])
        else:
            assert router is not None
            self._succeed(router)

    def _open(self) -> Router | None:
        if self._router is None:
            try:
                self._store.prepare()
                self._router = Router(self._writer.setup, self._spoil)
            except OSError as error:
                self._errors.append(error)
        return self._router

    def _take(self, router: Router) -> bool:
        """While writes fail, only so much is taken; the rest stays in the channel and fills it."""
        if self._drained:
            return True
        backlog = sum(outlet.backlog for outlet in router.dirty) if self._failed_rounds else 0
        most = min(self._options.capacity * SLOT.itemsize, PARCEL_CAPACITY)
        if backlog > most and not self._closing:
            return False
        router.route(self._channel.take())
        if self._closing:
            router.route(self._channel.end())
            router.finish()
            self._drained = True
        self._writer.late = router.steps.late
        return True

    async def _write(self, router: Router) -> None:
        outlets = list(router.dirty)
        await self._overlap.each(self._write_one, outlets)
        for outlet in outlets:
            if not outlet.backlog:
                del router.dirty[outlet]
            if outlet.path is not None and self._store.appendable:
                self._unsynced.add(outlet.path)
        if not self._told_of_deletion and any(outlet.was_deleted for outlet in outlets):
            self._told_of_deletion = True
            log.warning(
                "Files of %s were deleted; writing goes on in new ones", self._store.location
            )

    def _write_one(self, outlet: Outlet) -> None:
        if self._errors and any(isinstance(error, ConnectionError) for error in self._errors):
            return  # every other file would wait as long to learn the same
        before = outlet.written
        try:
            outlet.write()
        except OSError as error:
            self._errors.append(error)
        finally:
            self._writer.written += outlet.written - before
            self._writer.progress += 1

    def _succeed(self, router: Router) -> None:
        if self._failed_rounds:
            log.info("Writing to %s works again", self._store.location)
        self._failed_rounds, self._writer.failure = 0, None
        self._writer.opened.set()
        while self._requests:
            request = self._requests[0]
            try:
                if request.durable:
                    for _ in self._store.sync(self._unsynced):
                        self._writer.progress += 1
                    self._unsynced.clear()
                if request.checkpoint is not None:
                    router.attempt.save_checkpoint(request.checkpoint, router.steps.highest)
            except OSError as error:
                request.failure = error
                self._writer.write_errors += 1
                log.warning("Cannot write to %s: %s", self._store.location, error)
            self._writer.progress += 1
            self._requests.pop(0).set()

    def _fail(self, error: OSError) -> None:
        self._release()  # descriptors may be what is lacking
        self._writer.write_errors += 1
        self._failed_rounds += 1
        if self._failed_rounds == 1:
            log.warning(
                "Cannot write to %s: %s. Keeping the data and retrying.",
                self._store.location,
                error,
            )
        if self._failed_rounds >= _ATTEMPTS_BEFORE_TELLING:
            self._writer.failure = error
            self._writer.opened.set()
            self._channel.turn_away()
            while self._requests:
                request = self._requests.pop()
                request.failure = error
                request.set()

    def _spoil(self, error: Exception) -> None:
        if self._writer.spoiled is None:
            log.error("A record for %s could not be encoded", self._store.location, exc_info=error)
        self._writer.spoiled = error

    def _release(self) -> None:
        if self._router is not None:
            self._router.attempt.release()
