"""What aiotb's objects look like in a pickle.

A program that saves its whole trainer or model saves the logger in it too, so a pickle is stored
data. It names each class and function by its module, and those names must last for ever. So a
pickle names only public classes, which `public` gives a lasting module, and `restore`, which makes
everything else from plain data.

Earlier releases pickled private names. `old_pickles.py` has those, and loads only if one is met.
"""

import sys
import traceback
from collections.abc import Callable
from importlib import import_module
from importlib.machinery import ModuleSpec
from typing import Any, TypeVar

Class = TypeVar("Class", bound=type)

# Pickles hold the names on the left. The functions on the right may move, and must go on accepting
# the arguments that they were ever pickled with.
_MAKERS = {
    "file writer": "aiotb.integrations.summary_writer.targets:restored_file_writer",
    "masked argument": "aiotb.integrations.adapting:restored_argument",
    "masked store": "aiotb.storage.objects:restored_masked_store",
    "ray session": "aiotb.integrations.ray:restored_session",
    "run": "aiotb.queries.runs:restored_run",
    "session": "aiotb.pipeline.launch:restored_session",
    "store": "aiotb.storage:store_at",
    "subfolder": "aiotb.storage.store:within",
    "wandb config": "aiotb.integrations.wandb.configs:restored_config",
    "wandb mirror": "aiotb.integrations.wandb.syncing:RunMirror",
    "wandb run": "aiotb.integrations.wandb:_restored_run",
}
# The modules that pickle an object to copy it or hand it to another process, and never to store it.
_COURIERS = (
    "copy",
    "multiprocessing.reduction",
    "ray._private.serialization",
    "joblib.externals.loky",
    "distributed.protocol",
    "torch.distributed.distributed_c10d",
)


def is_for_another_process() -> bool:
    """Whether the pickle that is being made may hold secrets, since it will not be stored."""
    frames = traceback.walk_stack(sys._getframe())
    callers = (frame.f_globals.get("__name__") for frame, _ in frames)
    return any(f"{caller}.".startswith(f"{each}.") for caller in callers for each in _COURIERS)


def restore(kind: str | type, *data: Any) -> Any:
    """Make an object of a pickle again. Of a class it makes a blank one, for pickle to fill."""
    if isinstance(kind, type):
        return object.__new__(kind)
    module, _, name = _MAKERS[kind].partition(":")
    return getattr(import_module(module), name)(*data)


def public(kind: Class) -> Class:
    """Have a class say that it is from `aiotb`, which must export it under its own name."""
    kind.__module__ = "aiotb"
    return kind


def old_pickles() -> Any:
    """The module of that name, which stands on the rest of aiotb and so cannot be imported."""
    return import_module("aiotb.old_pickles")


def old_names_of(module: str) -> Callable[[str], Any]:
    """A `__getattr__` for a module that has lost a name which pickles hold."""

    def find(name: str) -> Any:
        if name.startswith("__"):  # tools probe every module for such names
            raise AttributeError(name)
        return old_pickles().find(module, name)

    return find


class _OldModules:
    """Python asks this last, for a module that it cannot find. An old pickle may have named it."""

    @staticmethod
    def find_spec(name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        return old_pickles().spec_of(name) if name.startswith("aiotb.") else None


sys.meta_path.append(_OldModules)
