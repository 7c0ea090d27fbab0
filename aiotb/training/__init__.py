"""When and what to log: triggers, windows, the reporter and questions about a run's past."""

from aiotb.storage.memory import MemoryRun
from aiotb.training.base import run_directory
from aiotb.training.gather import Gather
from aiotb.training.reporter import Reporter
from aiotb.training.stopping import EarlyStopping
from aiotb.training.summary import Summary, summarize
from aiotb.training.triggers import (
    Position,
    Trigger,
    every_epoch,
    every_seconds,
    every_steps,
    first_steps,
    geometric,
    max_epoch,
    max_score,
    max_step,
    min_loss,
)
from aiotb.training.windows import Window

__all__ = [
    "EarlyStopping",
    "Gather",
    "MemoryRun",
    "Position",
    "Reporter",
    "Summary",
    "Trigger",
    "Window",
    "every_epoch",
    "every_seconds",
    "every_steps",
    "first_steps",
    "geometric",
    "max_epoch",
    "max_score",
    "max_step",
    "min_loss",
    "run_directory",
    "summarize",
]

for _name in __all__:  # so that pickles name this package, and not a file in it
    globals()[_name].__module__ = __name__
