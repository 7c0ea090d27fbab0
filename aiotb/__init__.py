"""An async-native logger of training metrics that writes TensorBoard event files."""

from importlib import import_module
from typing import TYPE_CHECKING

from aiotb import pickles
from aiotb.errors import ClosedError, DamageWarning, Error, FullError, WriteError
from aiotb.format.points import Definition, Key
from aiotb.loggers.blocking import SyncLogger
from aiotb.pipeline.shared.counters import Stats
from aiotb.settings.monitor import Monitor
from aiotb.settings.options import Checkpoint

__all__ = [
    "Checkpoint",
    "ClosedError",
    "DamageWarning",
    "Definition",
    "Error",
    "FullError",
    "Key",
    "Logger",
    "Monitor",
    "Node",
    "Run",
    "Runs",
    "Series",
    "Stats",
    "SummaryWriter",
    "SyncLogger",
    "WriteError",
    "check",
    "follow",
    "patch",
    "read",
    "read_runs",
    "rewrite",
]

pickles.install()

# These bring asyncio, protobuf or the codecs with them, so they load when they are first used.
_ON_DEMAND = {
    "Logger": "aiotb.loggers.awaited",
    "Node": "aiotb.format.media",
    "Run": "aiotb.queries.runs",
    "Runs": "aiotb.queries.runs",
    "Series": "aiotb.reading.series",
    "SummaryWriter": "aiotb.integrations.summary_writer",
    "check": "aiotb.queries.checking",
    "follow": "aiotb.reading.following",
    "patch": "aiotb.integrations.patching",
    "read": "aiotb.queries.runs",
    "read_runs": "aiotb.queries.runs",
    "rewrite": "aiotb.rewriting.job",
}

if TYPE_CHECKING:
    from aiotb.format.media import Node
    from aiotb.integrations.patching import patch
    from aiotb.integrations.summary_writer import SummaryWriter
    from aiotb.loggers.awaited import Logger
    from aiotb.queries.checking import check
    from aiotb.queries.runs import Run, Runs, read, read_runs
    from aiotb.reading.following import follow
    from aiotb.reading.series import Series
    from aiotb.rewriting.job import rewrite
else:

    def __getattr__(name: str) -> object:
        if name not in _ON_DEMAND:
            raise AttributeError(f"module 'aiotb' has no attribute {name!r}")
        globals()[name] = found = getattr(import_module(_ON_DEMAND[name]), name)
        return found

    def __dir__() -> list[str]:
        return __all__
