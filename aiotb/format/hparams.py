"""Hyperparameters: typed JSON for `read`, and a flat table for TensorBoard's HParams tab."""

import json
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from aiotb.format.escapes import encodable
from aiotb.format.events import note, record
from aiotb.format.schema import Event, Message, message_class
from aiotb.format.secrets import MASK, masked

_PluginData = message_class("HParamsPluginData")
_Cell = message_class("HParamValue")  # older protobufs take no dict as a map's value


def records(wall_time: float, hparams: Mapping[str, Any]) -> bytes:
    return record(_shown(wall_time, hparams)) + typed_record(wall_time, hparams)


def restatement(wall_time: float, hparams: Mapping[str, Any]) -> Message:
    """One event with both forms, for hparams that change after opening. `read` takes the last."""
    event = _shown(wall_time, hparams)
    event.note.hparams = json.dumps(_tagged(hparams))
    return event


def _shown(wall_time: float, hparams: Mapping[str, Any]) -> Message:
    table = {name: _Cell(**cell) for name, cell in cells(hparams).items()}
    content = _PluginData(session_start_info={"hparams": table, "start_time_secs": wall_time})
    plugin = {"plugin_name": "hparams", "content": content.SerializeToString()}
    value = {"tag": "_hparams_/session_start_info", "metadata": {"plugin_data": plugin}}
    return Event(wall_time=wall_time, summary={"value": [value]})


def cells(hparams: Mapping[str, Any]) -> dict[str, dict[str, Any]]:
    """A row of the HParams tab: for each flat name, the one field of its `HParamValue`."""
    return {name: _cell(value) for name, value in flattened(masked(hparams))}


def typed_record(wall_time: float, hparams: Mapping[str, Any]) -> bytes:
    return note(wall_time, hparams=json.dumps(_tagged(hparams)))


def from_note(text: str) -> dict[str, Any]:
    return dict(_untagged(json.loads(text)))


def from_plugin(content: bytes) -> dict[str, Any]:
    """What another producer stored for the HParams tab."""
    table = _PluginData.FromString(content).session_start_info.hparams
    return {name: _content_of(table[name]) for name in sorted(table)}


def flattened(hparams: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, value in hparams.items():
        if isinstance(value, Mapping) and value:
            yield from flattened(value, f"{prefix}{name}/")
        else:
            yield f"{prefix}{name}", value


def changes(before: Mapping[str, Any], now: Mapping[str, Any]) -> dict[str, tuple[str, str]]:
    """For each flat name whose value differs, the two values in words, with secrets masked.

    A masked value equals any other, since a token that was renewed makes no other experiment.
    """
    old, new = (dict(flattened(masked(each))) for each in (before, now))
    hidden = tuple(f"{name}/" for name, value in (*old.items(), *new.items()) if value == MASK)
    return {
        name: (_in_words(old, name), _in_words(new, name))
        for name in old | new
        if not f"{name}/".startswith(hidden)
        and not (name in old and name in new and _may_be_equal(old[name], new[name]))
    }


def _in_words(flat: Mapping[str, Any], name: str) -> str:
    return repr(flat[name]) if name in flat else "not set"


def _may_be_equal(old: Any, new: Any) -> bool:
    if MASK in (old, new) or old == new or repr(old) == repr(new):  # NaN is not equal to itself
        return True
    if isinstance(old, Mapping) and isinstance(new, Mapping):
        return not changes(old, new)
    is_alike = isinstance(old, list | tuple) and type(old) is type(new) and len(old) == len(new)
    return is_alike and all(map(_may_be_equal, old, new))


def _cell(value: Any) -> dict[str, Any]:
    if isinstance(value, bool):
        return {"bool_value": value}
    if isinstance(value, int | float) and abs(value) <= (2**53 if type(value) is int else 1e308):
        return {"number_value": value}
    return {"string_value": encodable(str(value))}


def _content_of(cell: Message) -> Any:
    field = cell.WhichOneof("kind")
    return field and getattr(cell, field)


def _tagged(value: Any) -> Any:
    """Every JSON object is a tag, so that no user's mapping can be mistaken for one."""
    if isinstance(value, Mapping):
        return {"map": [[name, _tagged(item)] for name, item in value.items()]}
    if isinstance(value, tuple):
        return {"tuple": [_tagged(item) for item in value]}
    if isinstance(value, list):
        return [_tagged(item) for item in value]
    return {"path": str(value)} if isinstance(value, Path) else value


def _untagged(value: Any) -> Any:
    match value:
        case {"map": pairs}:
            return {name: _untagged(item) for name, item in pairs}
        case {"tuple": items}:
            return tuple(map(_untagged, items))
        case {"path": text}:
            return Path(text)
        case list():
            return [_untagged(item) for item in value]
    return value
