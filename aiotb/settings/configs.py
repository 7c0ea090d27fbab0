"""Hyperparameters, as users keep them, copied into plain data.

A config is recognised by what it can do, so that none of their libraries is imported.
"""

import contextlib
import dataclasses
import enum
import os
import sys
from collections.abc import Mapping, Sequence, Set, Sized
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from aiotb.format.escapes import encodable
from aiotb.format.secrets import MASK, masked, remember
from aiotb.format.sharded import whole
from aiotb.settings.inputs import DEEPEST_NESTING

_PLAIN = bool | int | float | str | None
_UNSET = object()


def storable(config: Any) -> Any:
    """A snapshot with its secrets masked, and with them the fields that the config itself hides."""
    copied = snapshot(config, hiding=True)
    if isinstance(copied, dict):
        remember(copied)
    return masked(copied)


def without_secrets(config: Mapping[Any, Any]) -> dict[Any, Any]:
    """For another tool to store. Only the values that hold a secret are made plain, and masked."""
    config = dict(_unwrapped(config, 0, hiding=True))
    safe, plain = storable(config), snapshot(config)
    return {
        key: value if repr(safe[_label(key)]) == repr(plain[_label(key)]) else safe[_label(key)]
        for key, value in config.items()
    }


def snapshot(value: Any, depth: int = 0, hiding: bool = False) -> Any:
    """A copy made of dicts, lists, tuples, paths and JSON's scalars. All else becomes its text."""
    value = _unwrapped(value, depth, hiding)
    if isinstance(value, enum.Enum):
        value = value.value
    elif hasattr(type(value), "tolist"):
        value = whole(value).tolist()
    if isinstance(value, Mapping):
        return {_label(key): snapshot(item, depth + 1, hiding) for key, item in value.items()}
    if isinstance(value, os.PathLike):
        return Path(os.fsdecode(value))
    if isinstance(value, _PLAIN):
        return value
    if isinstance(value, Sequence | Set) and not isinstance(value, bytes | range):
        items = [snapshot(item, depth + 1, hiding) for item in value]
        if isinstance(value, Set):
            items.sort(key=repr)
        return tuple(items) if isinstance(value, tuple) else items
    return str(value)


def as_mappings(value: Any, depth: int = 0) -> Any:
    """A config as nested dicts, with its other values left as they are, unless it hides them."""
    value = _unwrapped(value, depth, hiding=True)
    if isinstance(value, Mapping):
        return {key: as_mappings(item, depth + 1) for key, item in value.items()}
    return value


def _unwrapped(value: Any, depth: int, hiding: bool) -> Any:
    """The top level of a config as a mapping or a list. What is no config is unchanged."""
    if depth > DEEPEST_NESTING:
        raise ValueError(f"hparams may be nested {DEEPEST_NESTING} deep at most")
    kind = type(value)
    omegaconf = sys.modules.get("omegaconf")
    if omegaconf and omegaconf.OmegaConf.is_config(value):
        return _resolved_where_possible(value, omegaconf)
    if isinstance(value, _PLAIN | Mapping | type):
        return value
    if hiding and hasattr(kind, "get_secret_value"):  # pydantic's `SecretStr` and its like
        return MASK
    if (fields := _declared_fields(value)) is not None:
        return {
            name: MASK if hiding and _is_hidden(field, item) else item
            for name, field in fields.items()
            if (item := getattr(value, name, _UNSET)) is not _UNSET
        }
    if hasattr(kind, "__struct_fields__"):  # msgspec
        return {name: getattr(value, name) for name in kind.__struct_fields__}
    # argparse is slow to import, and a program that has its namespace has imported it.
    namespace = getattr(sys.modules.get("argparse"), "Namespace", SimpleNamespace)
    if isinstance(value, (namespace, SimpleNamespace)):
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


def _declared_fields(config: Any) -> dict[str, Any] | None:
    """By name, how a dataclass, an attrs class or a pydantic model declares each field."""
    kind = type(config)
    if dataclasses.is_dataclass(config):
        return {field.name: field for field in dataclasses.fields(config)}
    if hasattr(kind, "__attrs_attrs__"):
        return {field.name: field for field in kind.__attrs_attrs__}
    if hasattr(kind, "model_fields"):  # pydantic 2. A model may allow fields beyond those declared.
        return {name: kind.model_fields.get(name) for name, _ in config}
    if hasattr(kind, "__fields__"):  # pydantic 1
        return {name: getattr(kind.__fields__.get(name), "field_info", None) for name, _ in config}
    return None


def _is_hidden(field: Any, value: object) -> bool:
    """`repr=False` also serves to keep a `repr` short, so it hides no number."""
    if getattr(field, "exclude", None) is True:
        return value is not None
    is_in_repr = getattr(field, "repr", True) is True
    return not is_in_repr and not isinstance(value, int | float | None)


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
    return encodable(str(key))
