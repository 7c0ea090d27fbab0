"""Hyperparameters, as users keep them, copied into plain data.

A config is recognised by what it can do, so that none of their libraries is imported.
"""

import argparse
import contextlib
import dataclasses
import enum
import os
import sys
from collections.abc import Mapping, Sequence, Set, Sized
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from aiotb.format.sharded import whole
from aiotb.settings.inputs import DEEPEST_NESTING

_PLAIN = bool | int | float | str | None


def snapshot(value: Any, depth: int = 0) -> Any:
    """A copy made of dicts, lists, tuples, paths and JSON's scalars. All else becomes its text."""
    value = _unwrapped(value, depth)
    if isinstance(value, enum.Enum):
        value = value.value
    elif hasattr(type(value), "tolist"):
        value = whole(value).tolist()
    if isinstance(value, Mapping):
        return {_label(key): snapshot(item, depth + 1) for key, item in value.items()}
    if isinstance(value, os.PathLike):
        return Path(os.fsdecode(value))
    if isinstance(value, _PLAIN):
        return value
    if isinstance(value, Sequence | Set) and not isinstance(value, bytes | range):
        items = [snapshot(item, depth + 1) for item in value]
        if isinstance(value, Set):
            items.sort(key=repr)
        return tuple(items) if isinstance(value, tuple) else items
    return str(value)


def as_mappings(value: Any, depth: int = 0) -> Any:
    """A config as nested dicts, with its other values left as they are."""
    value = _unwrapped(value, depth)
    if isinstance(value, Mapping):
        return {key: as_mappings(item, depth + 1) for key, item in value.items()}
    return value


def _unwrapped(value: Any, depth: int) -> Any:
    """The top level of a config as a mapping or a list. What is no config is unchanged."""
    if depth > DEEPEST_NESTING:
        raise ValueError(f"hparams may be nested {DEEPEST_NESTING} deep at most")
    kind = type(value)
    omegaconf = sys.modules.get("omegaconf")
    if omegaconf and omegaconf.OmegaConf.is_config(value):
        return _resolved_where_possible(value, omegaconf)
    if isinstance(value, _PLAIN | Mapping | type):
        return value
    if dataclasses.is_dataclass(value):
        return _fields_that_are_set(value, dataclasses.fields(value))
    if hasattr(kind, "__attrs_attrs__"):
        return _fields_that_are_set(value, kind.__attrs_attrs__)
    if hasattr(kind, "model_fields") or hasattr(kind, "__fields__"):  # pydantic 2, pydantic 1
        return dict(value)
    if hasattr(kind, "__struct_fields__"):  # msgspec
        return {name: getattr(value, name) for name in kind.__struct_fields__}
    if isinstance(value, argparse.Namespace | SimpleNamespace):
        return vars(value)
    if isinstance(value, tuple) and hasattr(value, "_asdict"):
        return value._asdict()
    for method in ("as_dict", "to_dict"):  # wandb's, ml_collections' and transformers' configs
        if hasattr(kind, method) and not hasattr(kind, "tolist"):
            with contextlib.suppress(TypeError):  # it wants arguments, so it is something else
                return getattr(value, method)()
    if depth == 0 and hasattr(value, "__dict__") and not isinstance(value, enum.Enum | Sized):
        return _attributes(value) or value
    return value


def _fields_that_are_set(config: Any, fields: Any) -> dict[str, Any]:
    return {each.name: getattr(config, each.name) for each in fields if hasattr(config, each.name)}


def _attributes(config: Any) -> dict[str, Any]:
    """The settings of an instance of a plain class: those of the class, and its own."""
    found: dict[str, Any] = {}
    for holder in (*reversed(type(config).__mro__), config):
        found |= getattr(holder, "__dict__", {})
    return {
        name: value
        for name, value in found.items()
        if not (name.startswith("_") or hasattr(value, "__get__"))  # methods and properties
    }


def _resolved_where_possible(config: Any, omegaconf: Any) -> Any:
    """A value that is missing, or that cannot be resolved yet, stays "???" or "${...}"."""
    written = omegaconf.OmegaConf.to_container(config, resolve=False)
    if not isinstance(written, dict | list):
        return written
    for key in written if isinstance(written, dict) else range(len(written)):
        with contextlib.suppress(omegaconf.errors.OmegaConfBaseException):
            written[key] = config[key]
    return written


def _label(key: object) -> object:
    if key is None or isinstance(key, int | float):
        return key
    return str(key).encode(errors="backslashreplace").decode()
