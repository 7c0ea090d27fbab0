"""Opens the loggers that aiotb pickled while it wrote format 1.

A program that saves its whole trainer or model saves the logger in it too. A pickle names each
class by its module, so without this one such a checkpoint would not load at all. The classes below
take the state as it then was, and `install` makes them answer to the names that they then had.
"""

import sys
from importlib import import_module
from types import ModuleType
from typing import Any

from aiotb.format.points import Definition
from aiotb.pipeline import launch, writer
from aiotb.pipeline.caller.session import Session
from aiotb.pipeline.shared.counters import Stats
from aiotb.settings.options import Options
from aiotb.writing.routes import RouteTable
from aiotb.writing.setup import Setup

_OPTIONS = (
    *("layout", "capacity", "flush_interval", "close_timeout", "on_full", "on_error"),
    *("flush_on_sigterm", "rewind_to", "hparams", "rank", "world_size", "silent", "output"),
    *("defer_tensors", "verbatim", "filename_suffix", "purge_step"),
)


class _Fields(tuple[Any, ...]):
    """Takes the place of a named tuple, whose fields a pickle has in order and without names."""

    def __new__(cls, *fields: Any) -> "_Fields":
        return super().__new__(cls, fields)


class _OldSession(Session):
    def __setstate__(self, state: Any) -> None:
        (store, values, routes, epochs, attempt, opened, _), is_closed = state
        options = Options(**dict(zip(_OPTIONS, values, strict=True)))
        setup = Setup(store, options, routes, epochs, attempt, opened)
        setup = setup._replace(is_copy=True, keeps_journal=False)
        super().__setstate__((setup, launch.file_writer_thread, is_closed))
        object.__setattr__(self, "__class__", Session)  # so that it is pickled as one from now on


def _routes(options: _Fields, definitions: list[Definition]) -> RouteTable:
    return RouteTable({}, {definition.name: definition for definition in definitions})


def _moved_to(module: str) -> dict[str, object]:
    """The members of a module that loads its successor only when a pickle asks for a name."""

    def find(name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        return getattr(import_module(module), name)

    return {"__getattr__": find}


def install() -> None:
    vars(writer).update(Setup=_Fields, Stats=Stats)  # this name is now a package's
    gone: dict[str, dict[str, object]] = {
        "aiotb.history.series": _moved_to("aiotb.reading.series"),
        "aiotb.logger": _moved_to("aiotb.loggers.awaited"),
        "aiotb.recording.routes": _moved_to("aiotb.writing.routes"),
        "aiotb.recording.setup": _moved_to("aiotb.writing.setup"),
        "aiotb.sync": _moved_to("aiotb.loggers.blocking"),
        "aiotb.pipeline.awaiting": _moved_to("aiotb.pipeline.caller.awaiting"),
        "aiotb.pipeline.options": {"Options": _Fields},
        "aiotb.pipeline.routes": {"Routes": _routes},
        "aiotb.pipeline.session": {"Session": _OldSession},
    }
    for name, members in gone.items():
        module = sys.modules[name] = ModuleType(name)
        vars(module).update(members)
