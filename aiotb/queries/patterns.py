"""Choosing keys by name, group or glob, without opening the files of the other keys."""

import difflib
import re
from collections.abc import Collection, Iterable, Sequence
from fnmatch import fnmatchcase
from itertools import accumulate, islice
from posixpath import join
from typing import Any

from aiotb.format.points import Key, Kind
from aiotb.queries.direction import guessed
from aiotb.reading.event_file import EventFile
from aiotb.reading.run_files import RunFiles, report_damage
from aiotb.reading.series import source_name
from aiotb.storage import naming

RUNS_FOR_ADVICE = 3  # how many are read whole to suggest the spelling of a key
_HOUSEKEEPING = re.compile(r"(system|time|perf|timing\w*)/|hp_metric\Z")
_SIDE_STATISTIC = re.compile(r"[_/](min|max|std|count|sum)\Z|Min|Max|Std")
_OUTCOME = re.compile(r"val|eval|test|reward|rew_|return|acc", re.IGNORECASE)


def matches(name: str, pattern: str) -> bool:
    """A pattern stands for a name, for the group of names below it, or is a glob."""
    return f"{name}/".startswith(f"{pattern}/") or fnmatchcase(name, pattern)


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


def natural(name: str) -> list[tuple[int, str]]:
    """A sort key under which seed2 comes before seed10, and 0.001 before 0.1."""
    parts = re.split(r"([0-9]{1,99})", name)  # the digits are at the odd positions
    return [
        (int(part) if position % 2 and not part.startswith("0") else 0, part)
        for position, part in enumerate(parts)
    ]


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


def keys_matching(
    run: RunFiles, patterns: Sequence[str] | None, kind: Kind = "scalar"
) -> list[Key]:
    """The run's keys of one kind that match any of the patterns, or all if there are none."""
    files = files_for(run, patterns)
    report_damage(files)
    keys = run.keys(kind, files)
    if not patterns:
        return keys
    return [key for key in keys if any(matches(key.name, pattern) for pattern in patterns)]


def files_for(run: RunFiles, patterns: Sequence[str] | None) -> list[EventFile]:
    """Those of the run's files that may hold a key that matches, judged by their paths alone."""
    if not patterns:
        return run.listing.files
    # The file of "reward" is the first to declare "reward/max".
    sought = [*patterns, *filter(None, map(source_name, patterns))]
    return [file for file in run.listing.files if _may_hold(file, sought)]


def insist_on_keys(
    patterns: Sequence[str] | None, found: Iterable[Key], runs: Iterable[RunFiles]
) -> None:
    """As `insist_on`, for the keys that were found. A few whole runs supply the suggestions."""
    names = {key.name for key in found}
    unmatched = [each for each in patterns or () if not any(matches(n, each) for n in names)]
    if unmatched:
        others = {key.name for run in islice(runs, RUNS_FOR_ADVICE) for key in run.keys("scalar")}
        insist_on(unmatched, names | others)


def _may_hold(file: EventFile, patterns: Sequence[str]) -> bool:
    """Only a file in its key's own directory can be ruled out without being opened."""
    directory = file.directory.removeprefix(join(naming.rank_directory(file.hinted_rank), ""))
    is_spelled_out = "%" not in directory and "~" not in directory
    if not is_spelled_out or file.home != naming.Home.of("key", directory):
        return True
    # The directory is the name, perhaps followed by a split. Either may have several levels.
    names = accumulate(directory.split("/"), lambda above, level: f"{above}/{level}")
    return any(matches(name, pattern) for name in names for pattern in patterns)
