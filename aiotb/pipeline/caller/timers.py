"""Timers. Leaving one logs a *span*: its seconds, and its *lane*, the task or thread it ran in.

`writing/spans.py` says how a span fits into one slot, which lets it take the fast path. A lane's
name goes to the writer once, in one entry with that lane's first span.
"""

import contextlib
import os
import sys
import threading
from time import perf_counter, time
from types import TracebackType
from typing import Any
from weakref import ref

from aiotb.format.points import HIGHEST_STEP, LOWEST_STEP, pack_point
from aiotb.messages import log
from aiotb.pickles import public
from aiotb.pipeline.caller.packing import instruction
from aiotb.pipeline.caller.session import Session
from aiotb.pipeline.caller.waiting import Operation, block
from aiotb.pipeline.shared.batch import Entry, Lane
from aiotb.settings import inputs


@public
class Timer:
    """What `timer` returns. Use it with `with` or, on an event loop, with `async with`."""

    __slots__ = ("_may_block", "_route", "_session", "_start", "_step")
    _session: Session
    _route: int
    _step: int
    _may_block: bool

    def __enter__(self) -> None:
        self._start = perf_counter()

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        seconds = perf_counter() - self._start
        if not self._try_span(seconds):
            may_wait = self._may_block and not _is_being_stopped(error)
            block(self._put_span(seconds, may_wait, force=_is_being_stopped(error)))

    async def __aenter__(self) -> None:
        self._start = perf_counter()

    async def __aexit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        seconds = perf_counter() - self._start
        if not self._try_span(seconds):
            from aiotb.pipeline.caller.awaiting import perform

            is_being_stopped = _is_being_stopped(error)
            await perform(self._put_span(seconds, not is_being_stopped, force=is_being_stopped))

    def _try_span(self, seconds: float) -> bool:
        """The fast path, for a lane that the writer knows."""
        writer = self._session.writer
        channel = writer.channel
        slots = channel.slots
        try:
            if len(slots) < channel.fast_limit:
                lane = writer.lanes[ref(_task_or_thread())]
                slots += pack_point(self._route, self._step, seconds, time(), -lane)
                return True
        except (KeyError, BufferError):
            pass
        return False

    def _put_span(self, seconds: float, may_wait: bool, force: bool) -> Operation[None]:
        """The full path. A span that cannot be accepted is counted as dropped, and never raises."""
        session, is_settled = self._session, False
        try:
            with contextlib.suppress(Exception):  # the logger is closed, or its storage has failed
                session.offer(Entry(b"", 0))  # reopens a logger that aiotb itself has closed
                writer, owner = session.writer, _task_or_thread()
                refused = writer.link.counters.refused
                refused_before = refused.total()
                lane = writer.lanes.get(ref(owner)) or 1 + int.from_bytes(os.urandom(7))
                entry = Entry(pack_point(self._route, self._step, seconds, time(), -lane), 1)
                if ref(owner) not in writer.lanes:
                    entry = Entry.joined([instruction(Lane(lane, _name_of(owner))), entry])
                is_settled = session.offer(entry, force=force)
                if may_wait and not is_settled:
                    yield from session.put([entry])
                    is_settled = True
                if is_settled and refused.total() == refused_before:
                    writer.lanes[ref(owner, writer.lanes.pop)] = lane  # forgotten with its owner
        finally:
            if not is_settled:
                _drop_span(session)


def new_timer(session: Session, name: Any, step: Any, split: Any, may_block: bool) -> Timer:
    """Check the call's input, so that leaving the timer has nothing left to refuse."""
    if type(step) is not int or not LOWEST_STEP <= step <= HIGHEST_STEP:
        with inputs.naming_the_key(name, split, verb="time"):
            step = inputs.integer(step)
    timer = Timer()  # an `__init__` would cost a tenth of the whole
    try:
        timer._route = session.keys.timer_ids[name, split]
    except (KeyError, TypeError):
        with inputs.naming_the_key(name, split, verb="time"):
            timer._route = session.keys.claim_timer(name, split)
    timer._session = session
    timer._step = step
    timer._may_block = may_block
    return timer


def _is_being_stopped(error: BaseException | None) -> bool:
    """A cancellation or Ctrl-C must not wait, and is rare enough to go past the capacity."""
    return error is not None and not isinstance(error, Exception)


def _task_or_thread() -> Any:
    if sys.get_asyncgen_hooks()[0] is not None:  # every kind of event loop sets this hook
        for library in ("asyncio", "trio.lowlevel"):
            try:
                return sys.modules[library].current_task() or threading.current_thread()
            except (KeyError, AttributeError, RuntimeError):  # this is not that library's loop
                continue
    return threading.current_thread()


def _name_of(owner: Any) -> str:
    name = owner.get_name() if hasattr(owner, "get_name") else owner.name
    return str(name)[:200].encode(errors="backslashreplace").decode()


def _drop_span(session: Session) -> None:
    counters = session.writer.link.counters
    is_first = not counters.refused.total()
    counters.refused.add(1)
    if is_first:
        log.warning(
            "A timer's span for %s was dropped: the logger is full, closed or failing. "
            "`async with` waits for room. stats().dropped counts further ones.",
            session.store.location,
        )
