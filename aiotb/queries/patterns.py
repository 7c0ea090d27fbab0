"""Which keys are of most interest, and what to say when a pattern matches none."""

import difflib
import re
from collections.abc import Collection, Iterable, Sequence
from itertools import islice
from typing import Any

from aiotb.format.points import Key
from aiotb.reading.direction import guessed
from aiotb.reading.listing import matches
from aiotb.reading.opened import OpenRun
from aiotb.render.wording import natural

RUNS_FOR_ADVICE = 3  # how many are read whole to suggest the spelling of a key
_HOUSEKEEPING = re.compile(r"(system|time|perf|timing\w*)/|hp_metric\Z")
_SIDE_STATISTIC = re.compile(r"[_/](min|max|std|count|sum)\Z|Min|Max|Std")
_OUTCOME = re.compile(r"val|eval|test|reward|rew_|return|acc", re.IGNORECASE)


def insist_on(patterns: Iterable[str], names: Collection[str]) -> None:
    """Raise `ValueError` if a pattern matches none of the names."""
    for pattern in patterns:
        if not any(matches(name, pattern) for name in names):
            advice = suggestion(pattern, names) or "`aiotb show` lists the scalars"
            raise ValueError(f"no key matches {pattern!r}; {advice}")


def suggestion(wrong: str, names: Collection[str]) -> str:
    """A question such as "did you mean 'loss'?", or nothing if no name is close."""
    near = difflib.get_close_matches(wrong, names, cutoff=0.5)
    return f"did you mean {' or '.join(map(repr, near))}?" if near else ""


def listed(names: str | Sequence[str] | None) -> list[str]:
    """An argument that may be one name, several or none."""
    return [names] if isinstance(names, str) else list(names or ())


def interest(name: str) -> tuple[Any, ...]:
    """A sort key that puts first the names by which a run is likely to be judged."""
    return (
        _HOUSEKEEPING.match(name) is not None,
        guessed(name) is None,
        _SIDE_STATISTIC.search(name) is not None,
        _OUTCOME.search(name.replace("value", "")) is None,
        name.count("/"),
        natural(name),
    )


def insist_on_keys(
    patterns: Sequence[str] | None, found: Iterable[Key], runs: Iterable[OpenRun]
) -> None:
    """As `insist_on`, for the keys that were found. A few whole runs supply the suggestions."""
    names = {key.name for key in found}
    unmatched = [each for each in patterns or () if not any(matches(n, each) for n in names)]
    if unmatched:
        others = {key.name for run in islice(runs, RUNS_FOR_ADVICE) for key in run.keys()}
        insist_on(unmatched, names | others)
