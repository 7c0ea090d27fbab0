"""Telling runs apart by their hparams. Nested names are flat here: "optimizer/lr"."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

from aiotb.format.hparams import flattened
from aiotb.queries.patterns import suggestion
from aiotb.render.wording import natural

Hparams: TypeAlias = Mapping[str, Any]


def flat(hparams: Hparams) -> dict[str, Any]:
    return dict(flattened(hparams))


def differing(by_run: Mapping[str, Hparams]) -> dict[str, dict[str, Any]]:
    """For each run, the hparams that not all runs share."""
    flats = {name: flat(hparams) for name, hparams in by_run.items()}
    # By their text, NaN equals itself and True is not 1.
    texts = [{(key, repr(value)) for key, value in own.items()} for own in flats.values()]
    shared = {key for key, _ in set.intersection(*texts)} if texts else set()
    return {
        name: {key: value for key, value in own.items() if key not in shared}
        for name, own in flats.items()
    }


def has(hparams: Hparams, wanted: Hparams) -> bool:
    """Whether every wanted hparam is there, with an equal value."""
    own = flat(hparams)
    return all(
        name in own and hashable(own[name]) == hashable(value) for name, value in flattened(wanted)
    )


def groups(by_run: Mapping[str, Hparams], names: Sequence[str]) -> dict[tuple[Any, ...], list[str]]:
    """The runs' names under their values of these hparams, sorted by those values.

    A run that lacks one of them has None for it. `KeyError` names an hparam that no run has.
    """
    flats = {run: flat(hparams) for run, hparams in by_run.items()}
    known = {name for own in flats.values() for name in own}
    names = [resolved(name, known) for name in names] if flats else names
    found: dict[tuple[Any, ...], list[str]] = {}
    for run, own in flats.items():
        values = tuple(hashable(own.get(name)) for name in names)
        found.setdefault(values, []).append(run)
    return {values: found[values] for values in sorted(found, key=lambda own: [*map(_order, own)])}


def resolved(name: str, known: set[str]) -> str:
    """The hparam that is meant. A table's title for it, "hparams/<name>", is understood too."""
    for spelling in (name, name.removeprefix("hparams/")):
        if spelling in known:
            return spelling
    nested = sorted(each for each in known if each.endswith(f"/{name}"))
    advice = f"did you mean {nested[0]!r}?" if nested else suggestion(name, known)
    raise KeyError("; ".join(filter(None, [f"no run has the hparam {name!r}", advice])))


def hashable(value: Any) -> Any:
    """The value with its lists and mappings as tuples, so that it can be a dictionary's key."""
    if isinstance(value, Mapping):
        return tuple((name, hashable(item)) for name, item in value.items())
    if isinstance(value, list | tuple):
        return tuple(map(hashable, value))
    if isinstance(value, float) and math.isnan(value):
        return math.nan  # within a tuple, this one object equals itself
    return value


def _order(value: Any) -> tuple[int, Any]:
    """Numbers come first, then everything else by its text, and None last."""
    if isinstance(value, int | float) and value is not math.nan:
        return 0, value
    return 1 + (value is None), natural(str(value))
