"""The settings that other tools leave beside their metrics. No code in them is ever run."""

import io
import json
import pickle
import zipfile
from collections.abc import Iterator
from posixpath import dirname, join
from typing import Any

from aiotb.errors import DamageWarning
from aiotb.format.media.extras import require
from aiotb.messages import warn
from aiotb.storage.store import Store

# The first that is present counts.
_NAMES = (
    "hparams.yaml",  # Lightning
    "args.yaml",  # Ultralytics
    "training_args.bin",  # the Hugging Face Trainer
    "params.json",  # Ray Tune
    "config.yaml",  # detectron2
    "hparams.json",
    "args.json",
    "config.json",
)
_LARGEST_FILE = 1 << 22  # bytes
_MOST_VALUES = 100_000  # YAML's aliases can make a small file stand for billions


def beside(store: Store, metric_file: str) -> dict[str, Any]:
    """The hparams in the metric file's folder, or else at the top of the run. Empty if none."""
    try:
        home = store if metric_file else store.parent()  # the store may be the file itself
        listed = {folder: home.names(folder) for folder in (dirname(metric_file), "")}
    except OSError:  # a file may be readable where its folder cannot be listed
        return {}
    for folder, names in listed.items():
        present = {name.lower(): name for name in names}
        for name in filter(present.__contains__, _NAMES):
            path = join(folder, present[name])
            try:
                return _settings(name, home.read(path))
            except Exception as error:  # each parser has its own, and none may cost the curves
                reason = " ".join(str(error).split())
                warn(f"the hparams in {home.describe(path)} are not read: {reason}", DamageWarning)
    return {}


def _settings(name: str, data: bytes) -> dict[str, Any]:
    if len(data) > _LARGEST_FILE:
        raise ValueError(f"it is larger than the limit of {_LARGEST_FILE:,} bytes")
    if name.endswith(".bin"):
        found = _from_torch_save(data)
    else:
        found = json.loads(data) if name.endswith(".json") else _from_yaml(data)
    settings = _plain(found or {}, iter(range(_MOST_VALUES)))
    if not isinstance(settings, dict):
        raise ValueError("it holds no mapping of names to values")
    return settings


def _plain(value: Any, allowance: Iterator[int]) -> Any:
    """The value as numbers, strings, lists and mappings. Each takes one of the allowance."""
    if next(allowance, None) is None:
        raise ValueError(f"it holds more than the limit of {_MOST_VALUES:,} values")
    match value:
        case None | bool() | int() | float() | str():
            return value
        case dict():
            return {str(name): _plain(item, allowance) for name, item in value.items()}
        case list() | tuple():
            return [_plain(item, allowance) for item in value]
        case _Inert():
            return _plain(value.content, allowance)
    return str(value)


def _from_yaml(data: bytes) -> Any:
    yaml = require("yaml", extra="yaml", by="reading YAML")

    def untagged(loader: Any, tag: str, node: Any) -> Any:
        """Lightning tags tuples and objects with their classes. Only their contents are kept."""
        if isinstance(node, yaml.MappingNode):
            return loader.construct_mapping(node, deep=True)
        if isinstance(node, yaml.SequenceNode):
            return loader.construct_sequence(node, deep=True)
        return node.value or tag.rpartition(":")[2]

    loader: Any = type("Loader", (getattr(yaml, "CSafeLoader", yaml.SafeLoader),), {})
    loader.add_multi_constructor("", untagged)
    return yaml.load(data, loader)


def _from_torch_save(data: bytes) -> dict[str, Any]:
    """The fields of pickled `TrainingArguments`, less private ones, the machine's, and tokens."""
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        (member,) = (name for name in archive.namelist() if name.endswith("/data.pkl"))
        with archive.open(member) as file:
            arguments = _InertUnpickler(io.BytesIO(file.read(_LARGEST_FILE))).load()
    return {
        name: value
        for name, value in arguments.content.items()
        if not (name.startswith("_") or name.endswith("hub_token") or name == "distributed_state")
    }


class _Inert:
    """Stands in for every class and function that a pickle names, and keeps what it is given."""

    content: Any = None

    def __init__(self, *arguments: Any) -> None:
        self.content = arguments[0] if len(arguments) == 1 else arguments  # an enum gives its value

    def __call__(self, *arguments: Any) -> "_Inert":
        return _Inert(*arguments)

    def __setstate__(self, state: Any) -> None:
        self.content = state


class _InertUnpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> type[_Inert]:
        return type("Inert", (_Inert,), {})  # a new class, since a pickle can alter what it gets
