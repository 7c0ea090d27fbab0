"""The settings that other tools leave beside their metrics. No code in them is ever run.

A small file can stand for a huge value, through YAML's aliases or a pickle's memo. So each file is
measured, as if all that it refers to were written out, before its parser builds anything.
"""

import io
import json
import pickle
import pickletools
import re
import zipfile
from collections.abc import Iterable
from posixpath import dirname, join
from typing import Any, cast

from aiotb.errors import DamageWarning
from aiotb.format.media.extras import require
from aiotb.messages import warn
from aiotb.settings.inputs import DEEPEST_NESTING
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
_MOST_VALUES = 100_000
_MOST_DIGITS = 300  # of an integer, so that it also fits a float
_LONG_INTEGER = f"an integer in it is longer than the limit of {_MOST_DIGITS} digits"
# PyYAML takes `1e-5` for a text. With a longer exponent and no sign, it is more likely a git hash.
_EXPONENT_FORM = re.compile(r"[-+]?(\d+(\.\d*)?|\.\d+)[eE]([-+]\d+|\d\d?)\Z", re.ASCII)


def beside(store: Store, metric_files: list[str]) -> dict[str, Any]:
    """The hparams in a metric file's folder, or else at the top of the run. Empty if none."""
    try:
        home = store if metric_files[0] else store.parent()  # the store may be the file itself
        listed = {folder: home.names(folder) for folder in (*map(dirname, metric_files), "")}
    except OSError:  # a file may be readable where its folder cannot be listed
        return {}
    for folder, names in listed.items():
        present = {name.lower(): name for name in names}
        for name in filter(present.__contains__, _NAMES):
            path = join(folder, present[name])
            try:
                return _settings(name, home.read(path, 0, _LARGEST_FILE + 1))
            except Exception as error:  # each parser has its own, and none may cost the curves
                reason = " ".join(str(error).split())
                warn(f"the hparams in {home.describe(path)} are not read: {reason}", DamageWarning)
    return {}


def _settings(name: str, data: bytes) -> dict[str, Any]:
    _check_size(len(data))
    if name.endswith(".bin"):
        found = _from_torch_save(data)
    elif name.endswith(".json"):
        found = json.loads(data, parse_int=lambda digits: int(_checked_digits(digits)))
    else:
        found = _from_yaml(data)
    settings = _plain(found or {}, _Tally())
    if not isinstance(settings, dict):
        raise ValueError("it holds no mapping of names to values")
    return settings


class _Tally:
    """What a file has been found to hold so far."""

    def __init__(self) -> None:
        self.values = self.size = 0

    def add(self, values: int, size: int, depth: int = 0) -> None:
        self.values += values
        self.size += size
        _check_size(self.size)
        if self.values > _MOST_VALUES:
            raise ValueError(f"it holds more than the limit of {_MOST_VALUES:,} values")
        if depth > DEEPEST_NESTING:
            raise ValueError(f"it is nested more deeply than the limit of {DEEPEST_NESTING}")


def _check_size(size: int) -> None:
    if size > _LARGEST_FILE:
        raise ValueError(f"written out, it is larger than the limit of {_LARGEST_FILE:,} bytes")


def _checked_digits(digits: str) -> str:
    if len(digits) > _MOST_DIGITS:
        raise ValueError(_LONG_INTEGER)
    return digits


def _plain(value: Any, tally: _Tally, depth: int = 0) -> Any:
    """The value as numbers, strings, lists and mappings."""
    tally.add(1, len(value) if isinstance(value, str | bytes) else 1, depth)
    match value:
        case int() if abs(value) >= 10**_MOST_DIGITS:
            raise ValueError(_LONG_INTEGER)
        case None | int() | float() | str():
            return value
        case dict():
            return {
                str(_plain(name, tally, depth + 1)): _plain(item, tally, depth + 1)
                for name, item in value.items()
            }
        case list() | tuple():
            return [_plain(item, tally, depth + 1) for item in value]
        case set() | frozenset():
            return sorted(_plain(list(value), tally, depth), key=repr)
        case _Inert():
            return _plain(value.content, tally, depth + 1)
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

    def integer(loader: Any, node: Any) -> Any:
        _checked_digits(node.value)
        return loader.construct_yaml_int(node)

    loader: Any = type("Loader", (getattr(yaml, "CSafeLoader", yaml.SafeLoader),), {})
    loader.add_multi_constructor("", untagged)
    loader.add_constructor("tag:yaml.org,2002:int", integer)
    loader.add_implicit_resolver("tag:yaml.org,2002:float", _EXPONENT_FORM, "-+.0123456789")
    _measure_yaml(yaml.parse(data, loader), yaml)
    return yaml.load(data, loader)


def _measure_yaml(events: Iterable[Any], yaml: Any) -> None:
    tally = _Tally()
    anchored: dict[str, tuple[int, int]] = {}  # the values and the size that an alias stands for
    unfinished: list[tuple[str, int, int]] = []  # each open node's anchor, and the tally before it
    for event in events:
        if isinstance(event, yaml.AliasEvent):
            tally.add(*anchored.get(event.anchor, (1, 1)))
        elif isinstance(event, yaml.NodeEvent):
            unfinished.append((event.anchor, tally.values, tally.size))
            tally.add(1, 1 + len(getattr(event, "value", "")), len(unfinished))
        if isinstance(event, yaml.ScalarEvent | yaml.CollectionEndEvent):
            anchor, values, size = unfinished.pop()
            anchored[anchor] = tally.values - values, tally.size - size


def _from_torch_save(data: bytes) -> dict[str, Any]:
    """The fields of pickled `TrainingArguments`, less private ones, the machine's, and tokens."""
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        (member,) = (each for each in archive.infolist() if each.filename.endswith("/data.pkl"))
        if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise ValueError("torch did not compress it")  # other methods unpack without a bound
        with archive.open(member) as file:
            pickled = file.read(_LARGEST_FILE + 1)
    _check_size(len(pickled))
    _measure_pickle(pickled)
    return {
        name: value
        for name, value in _InertUnpickler(pickled).load().content.items()
        if not (name.startswith("_") or name.endswith("hub_token") or name == "distributed_state")
    }


def _measure_pickle(pickled: bytes) -> None:
    """Follow the unpickler's stack, with each object's size in its place.

    The unpickler makes room for its whole memo at once. It also hashes tuples that serve as keys,
    with no bound on their depth. A tuple therefore counts double, so that few can be nested.
    """
    tally = _Tally()
    stacks: list[list[int]] = [[]]  # each mark begins another
    memo: dict[int, int] = {}
    for opcode, argument, _ in pickletools.genops(pickled):
        tally.add(1, 0)
        if opcode.name == "MARK":
            stacks.append([])
        elif opcode.name.endswith(("PUT", "MEMOIZE")):
            index: Any = len(memo) if argument is None else argument
            _Tally().add(index, 0)
            memo[index] = stacks[-1][-1]
        elif opcode.name.endswith("GET"):
            stacks[-1].append(memo[cast(int, argument)])
        else:
            below, taken = opcode.stack_before, []
            if pickletools.markobject in below:
                below, taken = below[: below.index(pickletools.markobject)], stacks.pop()
            size = 1 + sum(taken) + sum(stacks[-1].pop() for _ in below)
            size *= 2 if "TUPLE" in opcode.name else 1
            size += argument.bit_length() // 8 if isinstance(argument, int) else 0
            _check_size(size)
            stacks[-1] += [size] * len(opcode.stack_after)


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
    def __init__(self, pickled: bytes) -> None:
        super().__init__(io.BytesIO(pickled))
        self._inert = type("Inert", (_Inert,), {})  # its own, since a pickle can alter what it gets

    def find_class(self, module: str, name: str) -> type[_Inert]:
        return self._inert
