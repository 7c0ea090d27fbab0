"""Puts aiotb in the place of torch's and tensorboardX's writers, and of wandb, in any program.

`hooks.py` acts on imports that are still to come and on other processes, and this file on the
imports that have happened.
"""

import functools
import sys
from collections.abc import Callable
from importlib import import_module
from types import FunctionType
from typing import Any

from aiotb.integrations.patching import hooks


def patch(*, wandb: bool = False) -> None:
    """Make torch's and tensorboardX's `SummaryWriter` aiotb's from now on, as `aiotb run` does.

    With `wandb`, `import wandb` gives aiotb's local stand-in too. The patch also reaches the
    Pythons that this process starts, and the workers of its Ray jobs.

    It imports none of these libraries, and it does not matter whether they are imported already.
    Writers that exist already stay as they are. A second call takes nothing back.
    """
    real_wandb = _real_wandb() if wandb or "wandb" in hooks.options() else None
    if getattr(real_wandb, "run", None) is not None:
        raise RuntimeError("the real wandb has a run open: call aiotb.patch before wandb.init")
    hooks.install(["wandb"] if wandb else [])
    for module_name in hooks.STAND_INS:
        if module_name in sys.modules:
            _replace_imported_writer(module_name)
    if real_wandb is not None:
        _replace_imported_wandb(real_wandb)


def _real_wandb() -> Any:
    """The real package, if it is imported. The stand-in keeps its own name."""
    module = sys.modules.get("wandb")
    return module if getattr(module, "__name__", None) == "wandb" else None


def _replace_imported_wandb(real: Any) -> None:
    """Code that ran `import wandb` keeps the real module, which from now on only passes on."""
    for name in [name for name in sys.modules if name.partition(".")[0] == "wandb"]:
        del sys.modules[name]
    stand_in = import_module("wandb")
    for name in [name for name in vars(real) if not name.startswith("__")]:
        delattr(real, name)
    real.__getattr__ = functools.partial(getattr, stand_in)


def _replace_imported_writer(module_name: str) -> None:
    module = sys.modules[module_name]
    stock = getattr(module, "SummaryWriter", None)
    if getattr(stock, "__module__", None) != module_name:
        return  # it has been replaced already
    stand_in = hooks.stand_in_for(module_name)
    _redirect(module.SummaryWriter, stand_in)
    package = sys.modules[module_name.rpartition(".")[0]]
    vars(module)["SummaryWriter"] = vars(package)["SummaryWriter"] = stand_in


def _redirect(stock: type, stand_in: type) -> None:
    """Make `stock` and its subclasses build instances of `stand_in`, which are instances of both.

    Code that imported `stock` has it in its variables and among the bases of its own classes, where
    replacing a module's attribute changes nothing. So the stock class itself is changed.
    The instances that `stock` has built so far keep their own behaviour.
    """
    for name, method in list(vars(stock).items()):
        if isinstance(method, FunctionType) and hasattr(stand_in, name):
            setattr(stock, name, _shared(method, stand_in))
    if not issubclass(stand_in, stock):
        stand_in.__bases__ += (stock,)

    @functools.cache
    def class_to_build(asked: type) -> type:
        if issubclass(asked, stand_in):
            return asked
        if asked is stock:
            return stand_in
        # In this order the subclass's overrides run first, and their `super()` is the stand-in.
        return type(asked.__name__, (asked, stand_in), {"__module__": asked.__module__})

    def build(asked: type, /, *_arguments: Any, **_options: Any) -> Any:
        return object.__new__(class_to_build(asked))

    stock.__new__ = staticmethod(build)  # type: ignore[method-assign]


def _shared(method: Callable[..., Any], stand_in: type) -> Callable[..., Any]:
    """A stock method that gives way to the stand-in's, for `SummaryWriter.close(self)` and such."""

    @functools.wraps(method)
    def call(writer: object, /, *arguments: Any, **options: Any) -> Any:
        if isinstance(writer, stand_in):
            return getattr(stand_in, method.__name__)(writer, *arguments, **options)
        return method(writer, *arguments, **options)

    return call
