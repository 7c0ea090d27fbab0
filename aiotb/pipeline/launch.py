"""Opening a session, and the body of its writer's thread. Only this file knows both sides."""

import os
import sys
from collections.abc import Callable
from functools import partial
from threading import Thread
from time import time
from typing import TYPE_CHECKING, Any

from aiotb.messages import log
from aiotb.pipeline.caller.handle import WriterHandle
from aiotb.pipeline.caller.session import Session
from aiotb.pipeline.caller.waiting import Wait
from aiotb.pipeline.process import lifecycle
from aiotb.pipeline.shared.link import Link
from aiotb.pipeline.shared.setup import KeyTable, Setup
from aiotb.settings.options import Options
from aiotb.storage import Location, Store, store_at
from aiotb.storage.threads import OwnThread

if TYPE_CHECKING:
    from aiotb.pipeline.writer.task import Sink


def open_session(path: Location | Store, options: Options) -> Session:
    """Open a session that writes files. This starts its writer, and does not wait for it."""
    return Session(new_setup(path, options), file_writer_thread)


def restored_session(data: dict[str, Any]) -> Session:
    session = Session.__new__(Session)
    session.open_as_copy(data, file_writer_thread)
    return session


def new_setup(path: Location | Store, options: Options) -> Setup:
    """Check the options, and name a new attempt. This does no I/O."""
    _refuse_unsafe_python()
    store = store_at(path)
    options = options.checked(store.flush_interval)
    if options.output != "events" and not store.reopens_files:
        raise ValueError(
            f"text output needs files that can be appended to, unlike {store.location}"
        )
    return Setup(store, options, KeyTable(), {}, os.urandom(8).hex(), time())


def _refuse_unsafe_python() -> None:
    """Callers append to the channel without a lock, so that append has to be atomic."""
    has_gil = getattr(sys, "_is_gil_enabled", lambda: True)
    if sys.version_info[:2] == (3, 13) and not has_gil():
        raise RuntimeError(
            "aiotb cannot log on free-threaded Python 3.13, where bytearray is not thread-safe "
            "and points would be lost. Use 3.14, or set PYTHON_GIL=1."
        )


def file_writer_thread(link: Link) -> Thread:
    return writer_thread(_file_sink, link)


def writer_thread(make_sink: Callable[[Link], "Sink"], link: Link) -> Thread:
    flushes = _flush_predecessors(link.setup)
    return OwnThread(partial(_run_writer, make_sink, link, flushes), "aiotb-writer")


def _flush_predecessors(setup: Setup) -> list[Wait]:
    """Have this process's other loggers of the run write what they hold, so that it is earlier."""
    if setup.is_copy or setup.options.silent:
        return []
    place = setup.store.location, setup.options.rank
    handles = [writer for writer in lifecycle.writers() if isinstance(writer, WriterHandle)]
    return [
        handle.begin_flush()
        for handle in handles
        if (handle.link.setup.store.location, handle.link.setup.options.rank) == place
        and not handle.state.trouble
    ]


def _run_writer(make_sink: Callable[[Link], "Sink"], link: Link, flushes: list[Wait]) -> None:
    state = link.state
    try:
        for flag, timeout in flushes:
            flag.wait(timeout)
            state.advance()
        # asyncio and protobuf take long enough to load to be felt on the caller's event loop.
        with lifecycle.importing:
            from aiotb.pipeline.writer.task import run

            sink = make_sink(link)
        run(link, sink, needs_anyio="aiotb.loggers.awaited" in sys.modules)
    except BaseException as error:
        if state.opened.is_set:  # otherwise the caller that waits for the opening raises it
            log.error("The writer of %s has stopped", link.setup.store.location, exc_info=error)
        state.fail(error)
    finally:
        if state.closed_implicitly:  # no caller is left to ask how it went
            cause = state.failure or state.rejection
            if cause and state.claim_report():
                log.error("%s", link.write_error(cause))
            lifecycle.ended(link)
        link.stop()


def _file_sink(link: Link) -> "Sink":
    from aiotb.pipeline.writer.files import FileSink

    return FileSink(link)
