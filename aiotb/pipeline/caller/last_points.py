"""Keeping the last points of a process that will end with no chance to close its loggers.

`multiprocessing.Pool` and torch's `DataLoader` end their workers with SIGTERM, which runs no exit
hook. Holding the signal for a last write has a price there: `terminate()` would no longer end a
worker that is stuck in C with the GIL. So on a disk, each call in such a worker is *written
through*: it returns only when its points are in the file. The same goes for a call that comes after
the exit hook has run. In a bucket, an object for each call would be far too slow and too costly.

A call on an event loop must not block that loop, and must not be cancelled once it is accepted.
So it only asks for a write, and the loop waits for that write when it shuts down.
"""

import contextlib
import sys
import threading
from collections.abc import AsyncGenerator

from aiotb.pipeline.caller.handle import WriterHandle
from aiotb.pipeline.caller.waiting import block
from aiotb.pipeline.process import lifecycle
from aiotb.pipeline.shared.link import Request
from aiotb.pipeline.shared.setup import Setup

_this_thread = threading.local()


def needs_write_through(setup: Setup) -> bool:
    """Decide for a logger that no `with` block of this process will close.

    Call it at the first point, and not when the logger is made or copied: a child process learns
    that it is a worker only after that.
    """
    return setup.store.appendable and lifecycle.is_daemon_worker()


def write_through(writer: WriterHandle) -> None:
    """See that all the accepted points get written. A failure is left for later calls to raise."""
    if writer.state.trouble:
        return
    is_on_event_loop = sys.get_asyncgen_hooks().firstiter is not None  # every kind sets this hook
    if is_on_event_loop and not lifecycle.is_exiting:
        writer.hurry()
        _flush_when_the_loop_ends()
    else:
        block(writer.wait_for(writer.submit(Request())))


def _flush_when_the_loop_ends() -> None:
    """asyncio and trio both close the async generators that are suspended when they shut down."""
    guard = getattr(_this_thread, "guard", None)
    if guard is None or guard.ag_frame is None:
        _this_thread.guard = _flush_on_closing()
        with contextlib.suppress(StopIteration):
            _this_thread.guard.asend(None).send(None)  # runs it as far as its `yield`


async def _flush_on_closing() -> AsyncGenerator[None, None]:
    try:
        yield
    finally:
        lifecycle.flush()
