"""The conditions of `--where`, such as "lr=0.1" or "status!=failed"."""

import json
import math
import operator
import re
from collections.abc import Mapping
from typing import Any

from aiotb.queries import grouping
from aiotb.reading.opened import OpenRun
from aiotb.render.wording import setting

_CONDITION = re.compile(r"(.+?)(==?|!=|<=?|>=?)(.*)", re.DOTALL)
_ORDERS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
_ABSENT = object()


def runs_meeting(runs: Mapping[str, OpenRun], condition: str) -> set[str]:
    """The names of the runs that meet it. A run that lacks the hparam meets only "!="."""
    parts = _CONDITION.fullmatch(condition)
    if not parts:
        raise ValueError(f"--where takes an hparam and a value, such as lr=0.1, not {condition!r}")
    name, relation, text = (part.strip() for part in parts.groups())
    if relation in _ORDERS and math.isnan(_number(text)):
        raise ValueError(f"--where {condition} needs a number after {relation}")
    return {run for run, value in _values(runs, name).items() if _holds(value, relation, text)}


def _values(runs: Mapping[str, OpenRun], name: str) -> dict[str, Any]:
    """Each run's status, or its value of this hparam."""
    if name == "status":
        return {run: runs[run].status for run in runs}
    hparams = {run: grouping.flat(runs[run].hparams) for run in runs}
    name = grouping.resolved(name, {each for own in hparams.values() for each in own})
    return {run: own.get(name, _ABSENT) for run, own in hparams.items()}


def _holds(value: Any, relation: str, text: str) -> bool:
    if relation in _ORDERS:
        return bool(_ORDERS[relation](_number(value), _number(text)))
    if relation == "!=":
        return not _spells(text, value)
    return _spells(text, value)


def _spells(text: str, value: Any) -> bool:
    """Whether the text is a way to type the value: 1e-3 is 0.001, and true is True."""
    if value is _ABSENT:
        return False
    if value is None or isinstance(value, bool):
        return text.lower() in (str(value).lower(), json.dumps(value))
    if isinstance(value, list | tuple):
        return re.sub(r"[][()'\" ]", "", text) == ",".join(map(str, value)).replace(" ", "")
    if isinstance(value, float):  # the tables round a float, and a user types what they show
        return _number(text) in (value, float(setting(value))) or text == str(value)
    return text == str(value) or (isinstance(value, int) and _number(text) == value)


def _number(value: Any) -> float:
    """NaN for what is no number, which then meets no condition."""
    try:
        return float(value)
    except (TypeError, ValueError, OverflowError):
        return math.nan
