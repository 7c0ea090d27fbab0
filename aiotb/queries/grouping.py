"""Telling runs apart by their hparams, and forming groups of them.

Nested names are flat here, as in "optimizer/lr". A run that lacks an hparam has no entry for it,
which is not the same as None.
"""

import math
import re
import struct
from collections import Counter, defaultdict
from collections.abc import Collection, Hashable, Iterable, Mapping, Sequence
from pathlib import PurePath
from typing import Any, NamedTuple, TypeAlias

from aiotb.format.hparams import flattened
from aiotb.format.secrets import masked
from aiotb.queries.keys import suggestion
from aiotb.queries.surveys import Survey, in_turn
from aiotb.reading.direction import words_of
from aiotb.reading.opened import OpenRun
from aiotb.render.wording import natural, setting, some

Hparams: TypeAlias = Mapping[str, Any]

MISSING = object()
"""What a run has in a column that it lacks."""
OWN_COLUMNS = "status", "name", "step", "label", "group", "job_type"
"""The columns that every run has, besides its hparams and its keys."""

_SEED = re.compile(r"seed|\b(fold|trial|repeat|replica|replicate|rep|random state)\b")
_FLOAT32 = struct.Struct("f")


class Profile(NamedTuple):
    """What tables and conditions know of a run without reading a curve. Secrets are masked."""

    name: str
    status: str
    hparams: dict[str, Any]
    labels: tuple[str, ...] = ()
    note: str | None = None
    group: str | None = None
    job_type: str | None = None

    def value(self, column: str) -> Any:
        """The run's value in a column that `column_named` gave, other than the step."""
        if column.startswith("hparams/"):
            return self.hparams.get(column.removeprefix("hparams/"), MISSING)
        return self.labels if column == "label" else getattr(self, column)


class Group(NamedTuple):
    name: str
    hparams: dict[str, Any]
    """The values that its runs share, in the columns that formed the groups."""
    runs: list[str]


def flat(hparams: Hparams) -> dict[str, Any]:
    return dict(flattened(hparams))


def hparams_of(run: OpenRun) -> dict[str, Any]:
    """The hparams as tables show them. An older or foreign run may hold secrets."""
    return flat(masked(run.hparams))


def profiles_of(runs: Mapping[str, OpenRun], survey: Survey = in_turn) -> dict[str, Profile]:
    def stored(run: OpenRun) -> tuple[Any, ...]:
        return hparams_of(run), run.labels, masked(run.note), run.group, run.job_type

    rest = survey(runs, "profile", stored)
    statuses = survey({name: runs[name] for name in rest}, None, lambda run: run.status)
    return {name: Profile(name, status, *rest[name]) for name, status in statuses.items()}


def differing(by_run: Mapping[str, Hparams]) -> dict[str, dict[str, Any]]:
    """For each run, those of its flat hparams that not all runs share."""
    names = set(_differing_names(by_run.values()))
    return {
        run: {name: value for name, value in own.items() if name in names}
        for run, own in by_run.items()
    }


def _differing_names(runs: Collection[Hparams]) -> list[str]:
    first = next(iter(runs), {})
    return [
        name
        for name in dict.fromkeys(name for own in runs for name in own)
        if not all(_are_alike(own.get(name, MISSING), first.get(name, MISSING)) for own in runs)
    ]


def _are_alike(one: Any, other: Any) -> bool:
    return (type(one) is type(other) and one == other) or _identity(one) == _identity(other)


def hparam_names(profiles: Iterable[Profile]) -> set[str]:
    return {name for profile in profiles for name in profile.hparams}


def column_named(name: str, hparams: Collection[str]) -> str | None:
    """The column that a name means: one of `OWN_COLUMNS`, or "hparams/" and an hparam's name.

    The status comes first, then an hparam, and then the other columns. A nested hparam may go by
    its last parts if no other ends so, and may be spelled with dots.
    """
    if name == "status":
        return name
    for spelling in (name, name.removeprefix("hparams/")):
        if spelling in hparams:
            return f"hparams/{spelling}"
    if name in OWN_COLUMNS:
        return name
    nested = _ending_in(name, hparams)
    return f"hparams/{nested[0]}" if len(nested) == 1 else None


def _ending_in(name: str, hparams: Collection[str]) -> list[str]:
    ending = f"/{name}".replace(".", "/")
    return sorted(each for each in hparams if f"/{each}".replace(".", "/").endswith(ending))


def unknown_column(name: str, hparams: Collection[str], keys: Collection[str] = ()) -> KeyError:
    nested = _ending_in(name, hparams)
    if nested:
        return KeyError(f"{name!r} may mean {some([*map(repr, nested)])}: give the whole name")
    by_last_part = {each.rpartition("/")[2] for each in hparams}
    advice = suggestion(name, {*hparams, *by_last_part, *OWN_COLUMNS, *keys})
    advice = advice or "`aiotb show` lists what the runs have"
    noun = "key" if any(advice.startswith(f"did you mean {key!r}") for key in keys) else "hparam"
    return KeyError(f"no run has the {noun} {name!r}; {advice}")


def grouped(
    profiles: Collection[Profile], *, over: Sequence[str] = (), group_by: Sequence[str] = ()
) -> tuple[list[Group], list[str]]:
    """The runs that differ only in `over`, or that share `group_by`. With neither, one group.

    The groups are in the order of their values. With them come sentences on what a reader of their
    means must know. `KeyError` names an hparam that no run has.
    """
    if over and group_by:
        raise ValueError("--over and --group-by are two ways to form groups: give one of them")
    if not profiles:
        return [], []
    known = hparam_names(profiles)
    named = [groupable(name, known) for name in over or group_by]
    own_texts = _texts_of_each_run([profile.hparams for profile in profiles])
    if not over:
        groups = _groups(profiles, named)
        return groups, _on_pooling(groups, profiles, own_texts) if named else []

    names = _differing_names([profile.hparams for profile in profiles])
    names = [name for name in names if f"hparams/{name}" not in named]
    groups = _groups(profiles, [f"hparams/{name}" for name in names if name not in own_texts])
    notes = []
    if ignored := [name for name in names if name in own_texts]:
        notes.append(f"Not grouped by {some(ignored)}, whose text differs in every run.")
    if len(groups) == len(profiles) > 1:
        notes.append(f"No two runs differ in {some(list(over))} alone, so each is its own group.")
    return groups, notes


def groupable(name: str, hparams: Collection[str]) -> str:
    """The column that a name means, if groups can be formed by it."""
    column = column_named(name, hparams)
    if column is None or column == "step":
        raise unknown_column(name, hparams)
    return column


def _groups(profiles: Collection[Profile], columns: Sequence[str]) -> list[Group]:
    members = defaultdict(list)
    for profile in profiles:
        members[tuple(_identity(profile.value(column)) for column in columns)].append(profile)

    def values(alike: list[Profile]) -> dict[str, Any]:
        shared = {column: alike[0].value(column) for column in columns}
        if "label" in shared:
            shared["label"] = ",".join(shared["label"]) or MISSING
        return {column.removeprefix("hparams/"): value for column, value in shared.items()}

    groups = []
    for alike in sorted(members.values(), key=lambda alike: [*map(order, values(alike).values())]):
        shared = {name: value for name, value in values(alike).items() if value is not MISSING}
        words = [
            f"{name}={setting(shared[name])}" if name in shared else f"no {name}"
            for name in values(alike)
        ]
        groups.append(Group(", ".join(words) or "all", shared, [each.name for each in alike]))
    return groups


def _texts_of_each_run(runs: Sequence[Hparams]) -> set[str]:
    """The hparams that are a text of each run's own, such as its folder, and so are no setting."""
    texts = defaultdict(list)
    for own in runs:
        for name, value in own.items():
            texts[name].append(str(value) if isinstance(value, str | PurePath) else None)
    return {
        name
        for name, values in texts.items()
        if None not in values and len(set(values)) == len(values) > max(1, len(runs) / 2)
    }


def _on_pooling(groups: Sequence[Group], profiles: Iterable[Profile], own: set[str]) -> list[str]:
    """A note if a group's runs differ in more than their seeds."""
    hparams = {profile.name: profile.hparams for profile in profiles}
    varying = Counter(
        name for group in groups for name in _differing_names([hparams[run] for run in group.runs])
    )
    pooled = [name for name in varying if name not in own and not _SEED.search(words_of(name))]
    return [f"A group pools runs that differ in {some(pooled)}: see --over."] if pooled else []


def _identity(value: Any) -> Hashable:
    """What values that are one setting have in common.

    Other tools store 8 as 8.0, and 0.1 as a float32. NaN is itself, and True is not 1.
    """
    if isinstance(value, bool):
        return bool, value
    if isinstance(value, float) and not value.is_integer():
        return "nan" if math.isnan(value) else _FLOAT32.pack(value)
    if isinstance(value, Mapping):
        return frozenset((name, _identity(item)) for name, item in value.items())
    if isinstance(value, list | tuple):
        return tuple(map(_identity, value))
    return (
        value if isinstance(value, int | float) or value in (None, MISSING) else (str, str(value))
    )


def hashable(value: Any) -> Any:
    """The value with its lists and mappings as tuples, so that it can be a dictionary's key."""
    if isinstance(value, Mapping):
        return tuple((name, hashable(item)) for name, item in value.items())
    if isinstance(value, list | tuple):
        return tuple(map(hashable, value))
    if isinstance(value, float) and math.isnan(value):
        return math.nan  # within a tuple, this one object equals itself
    return value


def order(value: Any) -> tuple[int, Any]:
    """A sort key: numbers, then all else by its text, then None, and last what is missing."""
    if value is None or value is MISSING:
        return 2, value is MISSING
    is_number = isinstance(value, int) or (isinstance(value, float) and not math.isnan(value))
    return (0, value) if is_number else (1, natural(str(hashable(value))))
