"""The monitor logs what the process is doing, from threads of its own.

`watcher.py` looks for stalls, `sampler.py` logs them and its samples, and `console.py` keeps what
is printed. None of them is loaded unless a logger has a monitor.
"""

from collections.abc import Callable
from functools import partial

from aiotb.pipeline.caller.session import Session
from aiotb.pipeline.process import lifecycle
from aiotb.settings.options import Monitor


def start_monitor(session: Session, settings: Monitor | None) -> Callable[[], None] | None:
    """Return the function that shows the monitor its caller's event loop, if there is a monitor."""
    if settings is None or session.options.silent:
        return None
    with lifecycle.importing:  # the writer may be importing the same modules
        from aiotb.pipeline.monitor.watcher import Watcher

    session.on_reuse = partial(start_monitor, settings=settings)
    watcher = Watcher(settings, session.writer.link, session.packer)
    watcher.start()
    return watcher.watch_running_loop
