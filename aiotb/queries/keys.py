"""Which keys a pattern means, and which keys a run is most likely to be judged by."""

import difflib
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import lru_cache
from itertools import islice
from typing import Any, TypeAlias

from aiotb.format.points import Key, Kind, is_monitored
from aiotb.queries.surveys import Survey, in_turn
from aiotb.reading.direction import guessed, is_loss, is_statistic, words_of
from aiotb.reading.listing import matches
from aiotb.reading.opened import OpenRun
from aiotb.reading.series import OWN_AXES
from aiotb.render.wording import label, natural

Pattern: TypeAlias = str | Key
"""A name, a group, a glob, a title such as "loss (val)", or one key."""

_RUNS_FOR_ADVICE = 3  # how many are read whole to suggest the spelling of a key
_TITLE = re.compile(r"(.+) \(.+\)", re.DOTALL)

# These are matched against a key's words, as in "eval samples per second".
_HOUSEKEEPING = re.compile(
    r"^(system|time|perf|timing|timers|profiling) \w|^hp metric$"
    r"|\b(runtime|elapsed|duration|per sec(ond)?|(preparation|eval|val|test) time)\b"
)
_COUNTER = re.compile(r"\b(epochs?|(time)?steps?|iterations?|num|tokens|len(gth)?|size|lr|rate)\b")
_HELD_OUT = re.compile(
    r"\b(?:(val|valid|validation|eval|evaluation|dev|hold ?out|held ?out)|test|testing)\b"
)
_SIDE_STATISTIC = re.compile(r"\b(min|max|std|count|sum)\b")
_OUTCOME = re.compile(r"\b(rewards?|rew|returns?|acc|accuracy)\b")


class SeveralSplitsError(ValueError):
    """A bare name was given where one key is needed. The caller adds how to choose a split."""

    def __init__(self, keys: Sequence[Key]) -> None:
        splits = ", ".join(repr(key.split) for key in sorted(keys, key=in_order))
        super().__init__(f"{keys[0].name!r} has the splits {splits}")


def listed(names: str | Sequence[str] | None) -> list[str]:
    """An argument that may be one name, several or none."""
    return [names] if isinstance(names, str) else list(names or ())


def meant_by(pattern: Pattern, keys: Collection[Key]) -> list[Key]:
    """The keys that a pattern means. A whole name means that name alone, in all of its splits."""
    if isinstance(pattern, Key):
        return [pattern] if pattern in keys else []
    return (
        [key for key in keys if key.name == pattern]
        or [key for key in keys if label(key) == pattern]
        or [key for key in keys if matches(key.name, pattern)]
    )


def meant_in(run: OpenRun, patterns: Sequence[Pattern] | None, kind: Kind = "scalar") -> list[Key]:
    """The run's keys of that kind that the patterns mean, or all if there is no pattern."""
    keys = run.keys(kind, sought(patterns or ()))
    meant = {key for pattern in patterns or () for key in meant_by(pattern, keys)}
    return [key for key in keys if key in meant or not patterns]


def only_key(pattern: Pattern, keys: Collection[Key]) -> Key | None:
    """The one key that a pattern means, if any. A name without a split means its only split."""
    meant = meant_by(pattern, keys)
    names = sorted({key.name for key in meant}, key=natural)
    if len(names) > 1:
        raise ValueError(f"{pattern!r} matches {len(names)} keys: choose one, such as {names[0]!r}")
    if len(meant) > 1 and Key(names[0]) not in meant:
        raise SeveralSplitsError(meant)
    return min(meant, key=in_order, default=None)


def sought(patterns: Iterable[Pattern]) -> list[str]:
    """The names, groups and globs under which a run has the keys that the patterns may mean."""
    names = [each.name if isinstance(each, Key) else each for each in patterns]
    return [*names, *(title[1] for title in map(_TITLE.fullmatch, names) if title)]


def keys_by_run(
    runs: Mapping[str, OpenRun],
    patterns: Sequence[Pattern] | None,
    survey: Survey = in_turn,
    *,
    missing_ok: bool = False,
) -> dict[str, list[Key]]:
    """Each run's scalar keys that the patterns mean, or all.

    Unless `missing_ok`, `ValueError` names a pattern that means no key.
    """
    names = tuple(sought(patterns or ()))
    matching = survey(runs, ("keys", names), lambda run: run.keys("scalar", names))
    meant = {key for own in matching.values() for key in own}
    if not missing_ok:
        insist_on_keys(patterns, meant, runs.values())
    if patterns:
        meant = {key for pattern in patterns for key in meant_by(pattern, meant)}
    return {name: sorted(meant.intersection(own), key=in_order) for name, own in matching.items()}


def insist_on_keys(
    patterns: Sequence[Pattern] | None, found: Iterable[Key], runs: Iterable[OpenRun]
) -> None:
    """As `insist_on`, for the keys that were found. A few whole runs supply the suggestions."""
    keys = set(found)
    missing = (each for each in patterns or () if not meant_by(each, keys))
    unmatched = [label(each) if isinstance(each, Key) else each for each in missing]
    if unmatched:
        raise _unmatched(unmatched[0], {key.name for key in keys} | some_names(runs))


def has_axis(run: OpenRun, x: str | None) -> bool:
    if x is None or x in OWN_AXES:
        return True
    return any(key.name == x for key in run.of_rank(None).keys("scalar", [x]))


def insist_on_axis(runs: Collection[OpenRun], x: str | None) -> None:
    """Raise `ValueError`, with a suggestion, if no run has the axis."""
    if x and not any(has_axis(run, x) for run in runs):
        advice = suggestion(x, some_names(runs)) or "it is step, time or a key"
        raise ValueError(f"no run has the axis {x!r}; {advice}")


def insist_on(patterns: Iterable[str], names: Collection[str]) -> None:
    """Raise `ValueError` if a pattern matches none of the names."""
    for pattern in patterns:
        if not any(matches(name, pattern) for name in names):
            raise _unmatched(pattern, names)


def _unmatched(pattern: str, names: Collection[str]) -> ValueError:
    advice = suggestion(pattern, names) or "`aiotb show` lists the scalars"
    return ValueError(f"no key matches {pattern!r}; {advice}")


def some_names(runs: Iterable[OpenRun]) -> set[str]:
    """The names in the first few runs, from which to suggest a spelling."""
    return {key.name for run in islice(runs, _RUNS_FOR_ADVICE) for key in run.keys()}


def suggestion(wrong: str, names: Collection[str]) -> str:
    """A question such as "did you mean 'loss'?", or nothing if no name is close."""
    near = difflib.get_close_matches(wrong, names, cutoff=0.5)
    return f"did you mean {' or '.join(map(repr, near))}?" if near else ""


def in_order(key: Key) -> tuple[Any, ...]:
    """A sort key for lists of keys: by name, and then by split."""
    return natural(key.name), natural(key.split or ""), key.name


@lru_cache(maxsize=1 << 14)
def interest(key: Key | str) -> tuple[Any, ...]:
    """A sort key that puts first the keys, or names, by which a run is likely to be judged.

    What was measured on held-out data comes before any training metric, and validation before a
    test. Within each, a reward or an accuracy comes before a loss.
    """
    key = Key(key) if isinstance(key, str) else key
    words, is_higher = words_of(label(key)), guessed(key.name)
    is_counter = is_higher is None and _COUNTER.search(words) is not None
    held_out = _HELD_OUT.search(words)
    is_score = bool(is_higher and (held_out or _OUTCOME.search(words)))
    is_housekeeping = is_monitored(key) or _HOUSEKEEPING.search(words) is not None
    return (
        is_housekeeping or is_counter or is_statistic(key.name),
        held_out is None,
        is_higher is None,
        _SIDE_STATISTIC.search(words) is not None,
        not is_score,
        not (_OUTCOME.search(words) if is_score else is_loss(key.name)),
        held_out is not None and held_out[1] is None,
        key.name.count("/"),
        len(words.split()),
        in_order(key),
    )


def default_key(runs: Mapping[str, OpenRun], survey: Survey = in_turn) -> Key | None:
    """The key that ranks these runs if none is named: the one of most interest that has points."""
    firsts = survey(runs, "default key", first_with_points).values()
    return min(filter(None, firsts), key=interest, default=None)


def first_with_points(run: OpenRun) -> Key | None:
    keys = (key for key in sorted(run.keys(), key=interest) if not is_monitored(key))
    return next((key for key in keys if len(run.scalars(*key))), None)
