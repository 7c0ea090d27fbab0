"""One finished trial of a search, for the hparams dashboard."""

import contextlib
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from numbers import Real
from typing import Any

from aiotb.format.draft import Draft
from aiotb.format.escapes import encodable
from aiotb.format.hparams import flattened
from aiotb.format.media.arrays import take
from aiotb.format.media.tensors import event_of, plugin_value
from aiotb.format.schema import message_class
from aiotb.format.secrets import masked
from aiotb.format.sharded import whole

_PluginData = message_class("HParamsPluginData")
_Cell = message_class("HParamValue")
_COLUMN_TYPES = {"string_value": 1, "bool_value": 2, "number_value": 3}
_SUCCESS = 1


def trial(
    hparams: Mapping[str, Any], metrics: Iterable[str], domains: Mapping[str, Iterable[Any]]
) -> list[Callable[[], Draft]]:
    """Makers of the trial's records: its values, its end and, with `domains`, the table's columns.

    Nested mappings are flattened, and a value of None is left out. `domains` lists the values that
    a hyperparameter can take.

    TensorBoard obeys the first list of columns that it finds, which hides the hyperparameters that
    only other trials have. If it finds none, it shows them all. So only domains get a list.
    """
    hparams = dict(flattened(masked(hparams)))
    if strangers := domains.keys() - hparams.keys():
        raise TypeError(f"domains are given for unknown hyperparameters: {sorted(strangers)}")
    values = {name: _value(name, value) for name, value in hparams.items() if value is not None}
    cells = {name: _Cell(**value) for name, value in values.items()}
    parts: dict[str, Any] = {}
    if domains:
        columns = [_column(name, value, domains.get(name)) for name, value in values.items()]
        metric_columns = [{"name": {"tag": tag}} for tag in metrics]
        parts["experiment"] = {"hparam_infos": columns, "metric_infos": metric_columns}
    parts["session_start_info"] = {"hparams": cells}
    parts["session_end_info"] = {"status": _SUCCESS}
    return [partial(_draft, part, fields) for part, fields in parts.items()]


def _value(name: str, value: Any) -> dict[str, Any]:
    """The one field of an `HParamValue`. What is not one number is shown as a text, masked."""
    if isinstance(value, Real) or hasattr(value, "item"):
        value = whole(value)
        with contextlib.suppress(TypeError, ValueError, OverflowError):
            number = value if isinstance(value, Real) else take(value, "it").item()
            return (
                {"bool_value": number} if type(number) is bool else {"number_value": float(number)}
            )
    if callable(value):  # its text would hold an address, which differs from trial to trial
        value = getattr(value, "__name__", value)
    text = value if isinstance(value, str) else str(value)
    return {"string_value": encodable(masked(text, name))}


def _column(name: str, value: dict[str, Any], domain: Iterable[Any] | None) -> dict[str, Any]:
    (field,) = value
    column = {"name": name, "type": _COLUMN_TYPES[field]}
    if domain is None:
        return column
    choices = [_value(name, choice) for choice in domain]
    if isinstance(domain, str) or any(field not in choice for choice in choices):
        raise TypeError(f"the domain of {name!r} must list values of its own type, not {domain!r}")
    return column | {"domain_discrete": {"values": choices}}


def _draft(part: str, fields: dict[str, Any]) -> Draft:
    event = event_of(
        plugin_value(f"_hparams_/{part}", "hparams", None, _PluginData(**{part: fields}))
    )
    return Draft(event.ByteSize(), lambda _tag: event)
