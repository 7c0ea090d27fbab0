"""Opens what the releases that wrote formats 1 and 2 pickled.

Their pickles name modules and classes that have since moved or gone. When pickle asks for such a
module, it gets an empty one that looks each name up here.
"""

from dataclasses import asdict
from importlib import import_module
from importlib.abc import Loader
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

from aiotb.pickles import old_names_of, restore
from aiotb.pipeline import launch
from aiotb.pipeline.caller.session import Session
from aiotb.queries.runs import Run, Runs
from aiotb.reading.opened import open_run

# Each old module, and the one that has its classes now. A module that still exists ignores this.
_MOVED = {
    "aiotb.format.media.histograms": "aiotb",
    "aiotb.format.media.nodes": "aiotb",
    "aiotb.history.attempts": "aiotb",
    "aiotb.history.bands": "aiotb",
    "aiotb.history.checking": "aiotb",
    "aiotb.history.following": "aiotb",
    "aiotb.history.run": "aiotb",
    "aiotb.history.runs": "aiotb",
    "aiotb.history.series": "aiotb",
    "aiotb.history.updates.consumer": "aiotb",
    "aiotb.integrations.summary_writer.file_writer": "aiotb.integrations.summary_writer.targets",
    "aiotb.integrations.summary_writer.torch_style": "aiotb",
    "aiotb.integrations.wandb.summaries": "aiotb.integrations.wandb.configs",
    "aiotb.integrations.wandb.tables": "aiotb.integrations.wandb",
    "aiotb.logger": "aiotb",
    "aiotb.pipeline.awaiting": "aiotb.pipeline.caller.awaiting",
    "aiotb.pipeline.session": "aiotb.pipeline.caller.session",
    "aiotb.pipeline.shared.counters": "aiotb",
    "aiotb.pipeline.writer": "aiotb",
    "aiotb.rewriting.job": "aiotb",
    "aiotb.settings.monitor": "aiotb",
    "aiotb.storage.subfolder": "aiotb.storage.store",
    "aiotb.sync": "aiotb",
    "aiotb.training.position": "aiotb.training",
    "aiotb.training.stopping": "aiotb.training",
    "aiotb.training.summary": "aiotb.training",
    "aiotb.training.windows": "aiotb.training",
}

# The first 18 fields of `Options` must stay in this order, since format 2's pickles fill it.
_OPTIONS_2: tuple[str, ...] = (
    *("layout", "capacity", "flush_interval", "close_timeout", "on_full", "on_error"),
    *("flush_on_sigterm", "mode", "rewind_to", "hparams", "rank", "world_size", "silent"),
    *("output", "defer_tensors", "verbatim", "filename_suffix", "purge_step"),
)
_OPTIONS_1 = tuple(name for name in _OPTIONS_2 if name != "mode")


class _Arguments(tuple[Any, ...]):
    """Takes the place of a class that is gone, and keeps what it would have been made of."""

    def __new__(cls, *arguments: Any) -> "_Arguments":
        return super().__new__(cls, arguments)


class _OldRun(Run):
    """A run could be pickled until it was first read. It is listed again."""

    def __setstate__(self, state: dict[str, Any]) -> None:
        if "_files" in state:
            store, raw = state["_files"].store, state["_files"].raw
        else:
            store, raw = vars(state["_text_logs"])["_store"], state["_raw"]
        self.__class__ = Run  # type: ignore[assignment]
        Run.__init__(self, open_run(store, raw=raw, missing_ok=True))


class _OldRuns(Runs):
    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__class__ = Runs  # type: ignore[assignment]
        Runs.__init__(self, state["_runs"])


# What stands in for a single name, in a module that is gone or that uses `old_names_of`. A text is
# the module that has that name now.
_STAND_INS: dict[str, dict[str, Any]] = {
    "aiotb.history.event_file": {"EventFile": _Arguments},
    "aiotb.history.listing": {"Listing": _Arguments},
    "aiotb.history.run": {"Run": _OldRun},
    "aiotb.history.run_files": {"RunFiles": _Arguments},
    "aiotb.history.runs": {"Runs": _OldRuns},
    "aiotb.history.text_logs": {"TextLog": _Arguments, "TextLogs": _Arguments},
    "aiotb.integrations.summary_writer.guards": {"_blank": restore},
    "aiotb.integrations.wandb.summaries": {"Statistics": "aiotb.integrations.wandb.metrics"},
    "aiotb.pipeline.options": {"Options": _Arguments},
    "aiotb.pipeline.routes": {"Routes": _Arguments},
    "aiotb.pipeline.writer": {"Setup": _Arguments},
    "aiotb.recording.routes": {"RouteTable": _Arguments},
    "aiotb.recording.setup": {"Setup": _Arguments},
}


def find(module: str, name: str) -> Any:
    """What an old name means today."""
    found = _STAND_INS.get(module, {}).get(name, _MOVED.get(module))
    if found is None:
        raise AttributeError(f"module {module!r} has no attribute {name!r}")
    return getattr(import_module(found), name) if isinstance(found, str) else found


def spec_of(module: str) -> ModuleSpec | None:
    """How to import an old module or a package above one. None for any other name."""
    is_old = any(f"{old}.".startswith(f"{module}.") for old in (*_MOVED, *_STAND_INS))
    return ModuleSpec(module, _OldModuleLoader(), is_package=True) if is_old else None


class _OldModuleLoader(Loader):
    def exec_module(self, module: ModuleType) -> None:
        vars(module)["__getattr__"] = old_names_of(module.__name__)


def fill_session(session: Session, state: tuple[Any, ...]) -> None:
    """Both releases pickled a session as its setup, then whether it was closed."""
    (store, options, routes, epochs, attempt, opened, _, *later), *_, is_closed = state
    if later:
        names, definitions, assumed = _OPTIONS_2, routes[1].values(), routes[2]
    else:
        names, definitions, assumed = _OPTIONS_1, routes[1], ()
    data = {
        "store": store,
        "options": dict(zip(names, options, strict=False)),
        "definitions": [asdict(definition) for definition in definitions],
        "assumed": list(assumed),
        "epochs": epochs,
        "attempt": attempt,
        "opened": opened,
        "reopenings": later[0] if later else 0,
        "is_closed": is_closed,
    }
    session.open_as_copy(data, launch.file_writer_thread)
