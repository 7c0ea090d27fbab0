"""`wandb.config` and `wandb.summary`, whose items are also attributes."""

from collections.abc import Callable, Iterator, Mapping, MutableMapping
from pathlib import Path
from time import time
from typing import Any

from aiotb.format import hparams
from aiotb.format.draft import Draft
from aiotb.integrations.wandb.errors import ConfigError
from aiotb.loggers.blocking import SyncLogger
from aiotb.loggers.calls import put_entry, session_of
from aiotb.pipeline.caller.packing import instruction
from aiotb.pipeline.shared.batch import JournalNote
from aiotb.settings.configs import snapshot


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
    """A run's hyperparameters, as items or as attributes."""

    _on_change: Callable[[], None]
    _allows_changes: bool

    def __init__(
        self, values: dict[str, Any], on_change: Callable[[], None], allows_changes: bool
    ) -> None:
        vars(self).update(_values=values, _on_change=on_change, _allows_changes=allows_changes)

    def __setitem__(self, key: str, value: Any) -> None:
        self.update({key: value})

    __setattr__ = __setitem__

    def __reduce__(self) -> tuple[Any, ...]:
        return getattr, (self._on_change.__self__, "config")  # type: ignore[attr-defined]

    def as_dict(self) -> dict[str, Any]:
        """A plain dict of the values."""
        return dict(self._values)

    def update(self, d: Any, allow_val_change: bool | None = None) -> None:
        """Add values. Changing one raises `ConfigError`, unless `allow_val_change` is set."""
        new = plain_config(d)
        changed = [key for key in new if key in self and _differ(self[key], new[key])]
        is_allowed = self._allows_changes if allow_val_change is None else allow_val_change
        if changed and not is_allowed:
            key = changed[0]
            raise ConfigError(
                f"the config's {key!r} is {self[key]!r} already: to make it {new[key]!r}, "
                "call config.update with allow_val_change=True"
            )
        is_news = changed or any(key not in self for key in new)
        self._values.update(new)
        if is_news:
            self._on_change()

    def setdefaults(self, d: Any) -> None:
        """Add the values whose keys are new."""
        self.update({key: value for key, value in plain_config(d).items() if key not in self})


def plain_config(given: Any) -> dict[str, Any]:
    """A copy of a config in any form that wandb takes: also a YAML file's path, or a class."""
    if given is None:
        return {}
    if isinstance(given, str):
        given = _read_yaml(given)
    elif isinstance(given, type):
        given = {name: value for name, value in vars(given).items() if not name.startswith("_")}
    values = snapshot(given)
    if not isinstance(values, dict):
        raise TypeError(f"a config must be a mapping or have attributes, unlike {given!r}")
    return {str(key).strip("-"): value for key, value in values.items()}  # "--lr" is "lr"


def store_as_hparams(config: Config, logger: SyncLogger) -> None:
    """Replace the hparams of the run, and those of this attempt in its journal."""
    values, now = snapshot(dict(config)), time()
    event = hparams.restatement(now, values)
    draft = Draft(event.ByteSize(), lambda _tag: event)
    put_entry(logger, session_of(logger).packer.untagged("hparams", lambda: draft))
    put_entry(logger, instruction(JournalNote("hparams", hparams.typed_record(now, values))))


def _read_yaml(path: str) -> dict[str, Any]:
    """wandb's own files give each key a mapping that has the `value`, and perhaps a `desc`."""
    import yaml

    settings = yaml.safe_load(Path(path).read_bytes()) or {}
    return {
        key: given.get("value", given) if isinstance(given, dict) else given
        for key, given in settings.items()
        if key != "wandb_version"
    }


def _differ(old: object, new: object) -> bool:
    return old != new and repr(old) != repr(new)  # NaN is not equal to itself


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
