"""The one language of conditions, such as "lr<0.01": for `where`, `--where` and the board.

A condition is a column, a relation and a value. The value is kept as it was typed, and is read in
the light of what it is compared with, so that `model=7` finds both the number and the text.
"""

import math
import operator
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from fnmatch import fnmatchcase
from functools import partial
from typing import Any, NamedTuple, get_args

from aiotb.attempts.status import Status
from aiotb.format.points import Key, is_monitored
from aiotb.queries import keys
from aiotb.queries.grouping import (
    MISSING,
    Profile,
    column_named,
    hparam_names,
    profiles_of,
    unknown_column,
)
from aiotb.queries.readings import last_readings
from aiotb.queries.surveys import Survey, in_turn
from aiotb.reading.event_file import are_large
from aiotb.reading.opened import OpenRun
from aiotb.render.wording import label, setting

_CONDITION = re.compile(r"(.+?)(==?|!=|<=?|>=?)(?![<>=])(.*)", re.DOTALL)
_SECOND_CONDITION = re.compile(r"(?:\s*[,;&|]+\s*|\s+(?:and\s+|or\s+)?)(?=[\w/.-]+\s*(?:!?=|[<>]))")
_QUOTED = re.compile(r"""(["'])(.*)\1""", re.DOTALL)
_BRACKETS = re.compile(r"[][()]")
_ORDERS = {"<": operator.lt, "<=": operator.lt, ">": operator.gt, ">=": operator.gt}
_FLOAT32_TOLERANCE = 2.0**-23


class Condition(NamedTuple):
    column: str
    relation: str
    """One of = != < <= > >=."""
    text: str

    def __str__(self) -> str:
        return "".join(self)

    def holds(self, value: Any) -> bool:
        """Whether a value meets it. What is `MISSING` meets only "!="."""
        if self.relation not in _ORDERS:
            return _spells(self.text, value) == (self.relation == "=")
        number, bound = _number(value), _number(self.text)
        if _are_equal(number, bound):
            return self.relation.endswith("=")
        return bool(_ORDERS[self.relation](number, bound))


def parsed(texts: Iterable[str | Condition]) -> list[Condition]:
    """`ValueError` says what is wrong with a text that is no condition."""
    return [each if isinstance(each, Condition) else _condition(each) for each in texts]


def equal(column: str, value: Any) -> Condition:
    return Condition(column, "=", str(value))


def several(text: str) -> list[str]:
    """The conditions in a text such as "lr=0.1, batch=8", which is how a group is named."""
    return re.split(r",\s*(?=[^,=<>!\[\]]+(?:!?=|[<>]))", text)


def _condition(typed: str) -> Condition:
    parts = _CONDITION.fullmatch(typed)
    column, relation, text = (part.strip() for part in parts.groups()) if parts else ("", "", "")
    if not column or column.endswith(("<", ">", "=", "!", "~")):
        raise ValueError(
            f"a condition is a column, one of = != < <= > >=, and a value, such as lr=0.1, "
            f"not {typed!r}"
        )
    if quoted := _QUOTED.fullmatch(text):
        text = quoted[2]
    if relation in _ORDERS and _is_nan(_number(text)):
        raise ValueError(f"the condition {typed!r} needs a number after {relation}")
    return Condition(column, relation.replace("==", "="), text)


def meeting(
    runs: Mapping[str, OpenRun], conditions: Iterable[str | Condition], survey: Survey = in_turn
) -> dict[str, OpenRun]:
    """The runs that meet every condition. `KeyError` names a column that none of them has."""
    conditions = parsed(conditions)
    if not (conditions and runs):
        return dict(runs)
    profiles = profiles_of(runs, survey)
    hparams, kept = hparam_names(profiles.values()), set(profiles)
    for condition in conditions:
        column = column_named(condition.column, hparams)
        if column == "step":
            values = survey(runs, "last step", _last_step)
        elif column:
            values = {name: profile.value(column) for name, profile in profiles.items()}
        else:
            values = _last_values(runs, condition.column, profiles.values(), survey)
        _insist_on_sense(condition, column, values.values())
        holds = _test_for(condition, column)
        kept = {name for name in kept if holds(values.get(name, MISSING))}
    return {name: run for name, run in runs.items() if name in kept}


def rows_meeting(
    rows: Sequence[Mapping[str, Any]], conditions: Iterable[str | Condition]
) -> list[int]:
    """The positions of a table's rows that meet every condition, such as "reward<0"."""
    kept, columns = list(range(len(rows))), {column for row in rows for column in row}
    for condition in parsed(conditions):
        if rows and condition.column not in columns:
            advice = keys.suggestion(condition.column, columns) or f"it has {sorted(columns)}"
            raise KeyError(f"the table has no column {condition.column!r}; {advice}")
        kept = [at for at in kept if condition.holds(rows[at].get(condition.column, MISSING))]
    return kept


def _test_for(condition: Condition, column: str | None) -> Callable[[Any], bool]:
    """A run has any number of labels. Those, and its name, may also be matched by a glob."""
    if column not in ("label", "name") or condition.relation in _ORDERS:
        return condition.holds

    def holds(value: Any) -> bool:
        texts = [value] if column == "name" else value
        is_met = any(each == condition.text or fnmatchcase(each, condition.text) for each in texts)
        return is_met == (condition.relation == "=")

    return holds


def _insist_on_sense(condition: Condition, column: str | None, values: Iterable[Any]) -> None:
    """Refuse the slips that would otherwise keep no run, or every run, in silence."""
    text = condition.text
    if column == "status" and text not in get_args(Status):
        raise ValueError(f"a status is one of {', '.join(get_args(Status))}, not {text!r}")
    is_compound = _SECOND_CONDITION.search(text) is not None
    if is_compound and not any(isinstance(value, str) and "=" in value for value in values):
        raise ValueError(f"{str(condition)!r} holds several conditions: give each by itself")
    if column in (None, "step") and _is_nan(_number(text)) and text.lower() != "nan":
        raise ValueError(f"the condition {str(condition)!r} needs a number")


def _last_values(
    runs: Mapping[str, OpenRun], name: str, profiles: Iterable[Profile], survey: Survey
) -> dict[str, Any]:
    """Each run's last value of the key that has this name, or a title such as "loss (val)"."""
    readings = survey(runs, ("last readings", name), partial(last_readings, patterns=[name]))
    found = {key for own in readings.values() for key in own if name in (key.name, label(key))}
    try:
        key = keys.only_key(name, found)
    except keys.SeveralSplitsError as error:
        example = label(min(found, key=keys.interest))
        raise KeyError(f"{error}: name one of them, as in {example!r}") from None
    if key is None:
        hparams = hparam_names(profiles)
        raise unknown_column(name, hparams, keys.some_names(runs.values()) - hparams)
    values = {run: own[key].value for run, own in readings.items() if key in own}
    return {run: value for run, value in values.items() if value is not None}


def _last_step(run: OpenRun) -> Any:
    """The monitor's keys have steps of their own. Keys that cannot go further are skipped."""
    bounds = {key: _highest_stored(run, key) for key in run.keys() if not is_monitored(key)}
    steps: list[int] = []
    for key in sorted(bounds, key=bounds.__getitem__, reverse=True):
        if steps and bounds[key] <= max(steps):
            break
        steps += [each.step for each in last_readings(run, [key]).values() if each.step is not None]
    return max(steps, default=MISSING)


def _highest_stored(run: OpenRun, key: Key) -> float:
    """No step of the key's curve is above this. It is infinite if finding out is costly."""
    files = run.listing.candidates(key)
    found = [] if are_large(files) else [file.points(key, "scalar") for file in files]
    highest = (int(points.steps.max()) for points in found if points and points.size)
    return max(highest, default=math.inf)


def _spells(text: str, value: Any) -> bool:
    """Whether the text is a way to type the value: 1e-3 is 0.001, and true is True."""
    if value is MISSING:
        return False
    if value is None:
        return text.lower() in ("none", "null")
    if isinstance(value, bool):
        return text.lower() == str(value).lower()
    if isinstance(value, int | float):
        return text.lower() == "nan" if _is_nan(value) else _are_equal(value, _number(text))
    if isinstance(value, list | tuple):
        typed = [each.strip(" '\"") for each in _BRACKETS.sub("", text).split(",") if each.strip()]
        items = _leaves(value)
        is_alike = len(typed) == len(items) and all(map(_spells, typed, items))
        return is_alike or text == str(value)
    return text == str(value)


def _leaves(value: Any) -> list[Any]:
    if isinstance(value, list | tuple):
        return [leaf for item in value for leaf in _leaves(item)]
    return [value]


def _are_equal(value: float, typed: float) -> bool:
    """Integers compare exactly, and other numbers with the tolerance of a float32."""
    if isinstance(value, int) or (isinstance(typed, int) and value.is_integer()):
        return value == typed
    with suppress(OverflowError):
        # The tables round a float, and a user types what they show.
        is_shown = float(setting(value)) == typed
        return is_shown or math.isclose(value, typed, rel_tol=_FLOAT32_TOLERANCE)
    return False


def _number(value: Any) -> float:
    """An int if it is one. NaN for what is no number, which is then neither below nor above."""
    if isinstance(value, int | float):
        return value
    for kind in (int, float) if isinstance(value, str) else ():
        with suppress(ValueError):
            return kind(value)
    return math.nan


def _is_nan(number: float) -> bool:
    return isinstance(number, float) and math.isnan(number)
