"""An async-native logger of training metrics that writes TensorBoard event files."""

from importlib import import_module
from typing import TYPE_CHECKING

from aiotb.errors import ClosedError, DamageWarning, Error, FullError, WriteError
from aiotb.format.points import Definition, Key
from aiotb.loggers.blocking import SyncLogger
from aiotb.pipeline.shared.link import Stats
from aiotb.settings.options import Checkpoint, Monitor

__version__ = "0.2.0"
__all__ = [
    "Attempt",
    "Best",
    "Checkpoint",
    "ClosedError",
    "DamageWarning",
    "Definition",
    "Error",
    "Findings",
    "FullError",
    "Histogram",
    "Key",
    "Logger",
    "Monitor",
    "Node",
    "Point",
    "Record",
    "Report",
    "Rewritten",
    "Run",
    "Runs",
    "Series",
    "Spread",
    "Stats",
    "SummaryWriter",
    "SyncLogger",
    "Timer",
    "Update",
    "WriteError",
    "check",
    "follow",
    "label",
    "patch",
    "read",
    "read_runs",
    "rewrite",
]

# These bring asyncio, protobuf or the codecs with them, so they load when they are first used.
_ON_DEMAND = {
    "Attempt": "aiotb.attempts.status",
    "Best": "aiotb.queries.runs",
    "Findings": "aiotb.queries.checking",
    "Histogram": "aiotb.format.media",
    "Logger": "aiotb.loggers.awaited",
    "Node": "aiotb.format.media",
    "Point": "aiotb.reading.series",
    "Record": "aiotb.reading.opened",
    "Report": "aiotb.queries.checking",
    "Rewritten": "aiotb.rewriting.job",
    "Run": "aiotb.queries.runs",
    "Runs": "aiotb.queries.runs",
    "Series": "aiotb.reading.series",
    "Spread": "aiotb.queries.bands",
    "SummaryWriter": "aiotb.integrations.summary_writer",
    "Timer": "aiotb.pipeline.caller.timers",
    "Update": "aiotb.reading.following",
    "check": "aiotb.queries.checking",
    "follow": "aiotb.reading.following",
    "label": "aiotb.queries.labelling",
    "patch": "aiotb.integrations.patching",
    "read": "aiotb.queries.runs",
    "read_runs": "aiotb.queries.runs",
    "rewrite": "aiotb.rewriting.job",
}

if TYPE_CHECKING:
    from aiotb.attempts.status import Attempt
    from aiotb.format.media import Histogram, Node
    from aiotb.integrations.patching import patch
    from aiotb.integrations.summary_writer import SummaryWriter
    from aiotb.loggers.awaited import Logger
    from aiotb.pipeline.caller.timers import Timer
    from aiotb.queries.bands import Spread
    from aiotb.queries.checking import Findings, Report, check
    from aiotb.queries.labelling import label
    from aiotb.queries.runs import Best, Run, Runs, read, read_runs
    from aiotb.reading.following import Update, follow
    from aiotb.reading.opened import Record
    from aiotb.reading.series import Point, Series
    from aiotb.rewriting.job import Rewritten, rewrite
else:

    def __getattr__(name: str) -> object:
        if name not in _ON_DEMAND:
            raise AttributeError(f"module 'aiotb' has no attribute {name!r}")
        globals()[name] = found = getattr(import_module(_ON_DEMAND[name]), name)
        return found

    def __dir__() -> list[str]:
        return __all__
