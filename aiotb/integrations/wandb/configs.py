"""`wandb.config` and `wandb.summary`, whose items are also attributes."""

import contextlib
import os
import re
from collections.abc import Callable, Iterator, Mapping, MutableMapping, Sequence
from pathlib import Path
from typing import Any

from aiotb.format import hparams
from aiotb.format.secrets import MASK
from aiotb.integrations.wandb.errors import ConfigError
from aiotb.pickles import is_for_another_process, restore
from aiotb.settings.configs import snapshot, storable

_DEFAULTS_FILE = "config-defaults.yaml"
_ADDRESS = re.compile(r" at 0x[0-9a-fA-F]+(?=[>,;])")


class _ItemsAsAttributes(Mapping[str, Any]):
    """Assigning an attribute sets an item, so a subclass puts its own fields in `vars(self)`."""

    _values: dict[str, Any]

    def __repr__(self) -> str:
        return repr(self._values)

    def __getitem__(self, key: str) -> Any:
        return self._values[key]

    def __iter__(self) -> Iterator[str]:
        return iter(list(self._values))  # another thread may be logging

    def __len__(self) -> int:
        return len(self._values)

    def __getattr__(self, key: str) -> Any:
        values = vars(self).get("_values", {})  # pickle asks before there are any
        if key not in values:
            raise AttributeError(f"the {type(self).__name__.lower()} has no {key!r}")
        return values[key]


class Config(_ItemsAsAttributes):
    """A run's hyperparameters, as items or as attributes. Only storage masks its secrets."""

    _allows_changes: bool
    _masked: Mapping[str, Any] = {}  # as given, less the fields that their own config hides

    def __init__(self, allows_changes: bool) -> None:
        vars(self).update(_values={}, _allows_changes=allows_changes)

    def __setitem__(self, key: str, value: Any) -> None:
        self.update({key: value})

    __setattr__ = __setitem__

    def __reduce__(self) -> tuple[Any, ...]:
        if is_for_another_process():  # the program sees its own values there too
            return restore, (type(self),), vars(self) | {"_values": self.as_dict()}
        return restore, ("wandb config", as_hparams(self), self._allows_changes)

    def as_dict(self) -> dict[str, Any]:
        """A plain dict of the values."""
        return dict(self._values)

    _as_dict = as_dict  # private in wandb, like the next, yet programs use both
    _items = property(as_dict)

    def update(self, d: Any, allow_val_change: bool | None = None) -> None:
        """Add values. Changing one raises `ConfigError`, unless `allow_val_change` is set."""
        new = plain_config(d)
        is_allowed = self._allows_changes if allow_val_change is None else allow_val_change
        for key in () if is_allowed else new.keys() & self.keys():
            if _differ(self[key], new[key]):
                was, now = (storable({key: each[key]})[key] for each in (self._values, new))
                raise ConfigError(
                    f"the config's {key!r} is {was!r} already: to make it {now!r}, "
                    "call config.update with allow_val_change=True"
                )
        vars(self)["_masked"] = {**self._masked, **plain_config(d, storable)}
        self._values.update(new)

    def setdefaults(self, d: Any) -> None:
        """Add the values whose keys are new, or have only the mask of a resumed run."""
        own = {key: value for key, value in self._values.items() if not _is_mask(value)}
        masked = self._masked
        self.update(d, allow_val_change=True)
        self._values.update(own)
        vars(self)["_masked"] = {**self._masked, **masked}

    def persist(self) -> None:
        """Do nothing, since an edit inside a nested value is stored like any other change."""


def restored_config(values: dict[str, Any], allows_changes: bool) -> Config:
    config = Config(allows_changes)
    config.update(values)
    return config


def first_config(
    given: Any,
    files: Sequence[str],
    allows_changes: bool,
    include: Sequence[str] | None,
    exclude: Sequence[str] | None,
) -> Config:
    """The config that `init` makes. What the program gives wins over what the files say."""
    config = Config(allows_changes)
    config.update(given)
    for key in config:
        if key in (exclude or ()) or (include and key not in include):
            del config._values[key]
    for path in reversed([*filter(os.path.isfile, [_DEFAULTS_FILE]), *files]):
        config.setdefaults(path)
    return config


def plain_config(given: Any, copied: Callable[[Any], Any] = snapshot) -> dict[str, Any]:
    """A copy of a config in any form that wandb takes: also a YAML file's path, or a class."""
    if given is None:
        return {}
    if isinstance(given, str):
        given = _read_yaml(given)
    elif isinstance(given, type):
        given = {name: value for name, value in vars(given).items() if not name.startswith("_")}
    elif isinstance(given, Config) and copied is storable:
        given = as_hparams(given)
    values = _as_json(copied(given))
    if not isinstance(values, dict):
        kind = type(given).__name__
        raise TypeError(f"a config must be a mapping or have attributes, unlike this {kind}")
    return {str(key).strip("-"): value for key, value in values.items()}  # "--lr" is "lr"


def as_hparams(config: Config) -> dict[str, Any]:
    """What is stored of a config as it is now, with any edits inside its nested values."""
    return dict(_hidden_as_in(config._masked, _as_json(storable(config.as_dict()))))


class Edits:
    """Tells when a config has changed. A nested dict does not report its edits, so this looks."""

    def __init__(self, config: Config, is_stored: bool = True) -> None:
        self._config = config
        self._seen = snapshot(config) if is_stored else None
        self._hparams = as_hparams(config) if is_stored else None

    def new_hparams(self) -> dict[str, Any] | None:
        """None if they are as they were at the last call."""
        with contextlib.suppress(ValueError, RuntimeError):  # the program has put an array in
            if self._seen == self._config._values:
                return None
        old = self._hparams
        self._seen, self._hparams = snapshot(self._config), as_hparams(self._config)
        return None if repr(old) == repr(self._hparams) else self._hparams


def _as_json(value: Any) -> Any:
    """As in wandb, a tuple is a list and a path a text. An address differs in each launch."""
    if isinstance(value, dict):
        return {key: _as_json(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_as_json(item) for item in value]
    return _ADDRESS.sub("", str(value)) if isinstance(value, str | Path) else value


def _is_mask(value: object) -> bool:
    return isinstance(value, str) and value == MASK


def _hidden_as_in(masked: Any, value: Any) -> Any:
    if isinstance(masked, Mapping) and isinstance(value, dict):
        return {key: _hidden_as_in(masked.get(key), item) for key, item in value.items()}
    if isinstance(masked, list) and isinstance(value, list):
        return [*map(_hidden_as_in, masked, value), *value[len(masked) :]]
    return MASK if _is_mask(masked) else value


def _read_yaml(path: str) -> dict[str, Any]:
    """wandb's own files give each key a mapping that has the `value`, and perhaps a `desc`."""
    import yaml

    settings = yaml.safe_load(Path(path).read_bytes()) or {}
    if not isinstance(settings, dict):
        raise ConfigError(f"{path} must hold a mapping, and not a {type(settings).__name__}")
    return {
        key: given.get("value", given) if isinstance(given, dict) else given
        for key, given in settings.items()
        if key != "wandb_version"
    }


def _differ(old: Any, new: Any) -> bool:
    """A resumed config has masked values, and those equal any other."""
    return bool(hparams.changes({"": _as_json(snapshot([old]))}, {"": [new]}))


class Summary(_ItemsAsAttributes, MutableMapping[str, Any]):
    """One value for each key: its last, or the one that the program sets, which is stored then."""

    _store: Callable[[Mapping[str, Any]], None]

    def __init__(self, values: dict[str, Any], store: Callable[[Mapping[str, Any]], None]) -> None:
        vars(self).update(_values=values, _store=store)

    def __setitem__(self, key: str, value: Any) -> None:
        self._store({key: value})
        self._values[key] = value

    def __delitem__(self, key: str) -> None:
        del self._values[key]

    __setattr__ = __setitem__
    __delattr__ = __delitem__

    def __reduce__(self) -> tuple[Any, ...]:
        return getattr, (self._store.__self__, "summary")  # type: ignore[attr-defined]

    def _as_dict(self) -> dict[str, Any]:
        """Private in wandb, yet the usual way to copy a summary."""
        return dict(self._values)
