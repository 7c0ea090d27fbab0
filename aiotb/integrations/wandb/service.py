"""The parts of wandb that need its service or its web app. Each warns once and does nothing."""

import functools
from collections.abc import Iterator
from typing import Any, Self

from aiotb.integrations.wandb.errors import Error
from aiotb.messages import log

# Functions that both a run and the module have.
RUN_CALLS = frozenset(
    {
        *("watch", "unwatch", "save", "restore", "log_code"),
        *("display", "pin_config_keys", "status", "to_html", "write_logs"),
        *("log_artifact", "use_artifact", "link_artifact", "upsert_artifact", "finish_artifact"),
        *("log_model", "use_model", "link_model"),
    }
)
_MODULE_NAMES = RUN_CALLS | {
    *("Api", "api", "ArtifactTTL"),
    *("sweep", "agent", "controller"),
    *("Classes", "EvalTable", "Graph", "JoinedTable", "Molecule", "Object3D", "Plotly"),
    *("box3d", "plot_table", "visualize"),
}


@functools.cache
def warn_once(message: str) -> None:
    log.warning("%s", message)


def module_attribute(name: str) -> Any:
    """What the module `wandb` has for programs' sake alone, beside its logging API."""
    if name in _MODULE_NAMES:
        return Unavailable(name)
    if name in ("ensure_configured", "require", "teardown", "termsetup"):  # for wandb's own process
        return lambda *_arguments, **_options: None
    if name in ("termlog", "termwarn", "termerror"):
        return _say
    raise AttributeError(f"aiotb's stand-in for wandb has no {name!r}")


def _say(string: str = "", newline: bool = True, repeat: bool = True, prefix: bool = True) -> None:
    if repeat:
        log.warning("wandb: %s", string)
    else:
        warn_once(f"wandb: {string}")


class Unavailable:
    """Stands for a function or an object of the service, and for all that is got from it."""

    _feature = "integration"  # of a subclass that does not call this constructor

    def __init__(self, feature: str) -> None:
        self._feature = feature

    def __repr__(self) -> str:
        return f"<wandb.{self._feature}, which aiotb does not have>"

    def __call__(self, *_arguments: Any, **_options: Any) -> Self:
        warn_once(f"wandb.{self._feature} does nothing under aiotb: it needs wandb's service.")
        return self

    def __getattr__(self, name: str) -> "Unavailable":
        if name.startswith("_"):  # NumPy, pickle and notebooks probe for their protocols
            raise AttributeError(name)
        return Unavailable(self._feature)

    def __iter__(self) -> Iterator[Any]:
        return iter(())

    def __setitem__(self, key: object, value: object) -> None:
        return None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_exception: object) -> None:
        return None


@functools.cache
def placeholder(path: str) -> type:
    """A class in the place of one of wandb's, which a program may extend, catch or call."""
    module, _, name = path.rpartition(".")
    if name.endswith(("Error", "Exception")):
        return type(name, (Error,), {"__module__": module})

    def begin(self: Unavailable, *_arguments: Any, **_options: Any) -> None:
        Unavailable.__init__(self, path.removeprefix("wandb."))
        Unavailable.__call__(self)

    return type(name, (Unavailable,), {"__module__": module, "__init__": begin})


class Artifact(Unavailable):
    """Takes any call and stores nothing, since artifacts live on wandb's service."""

    def __init__(self, name: str, *_arguments: Any, **_options: Any) -> None:
        super().__init__("Artifact")
        self.name = name
        self()
