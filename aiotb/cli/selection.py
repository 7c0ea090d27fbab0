"""The arguments that several commands share, and the runs and keys that they select."""

import contextlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Annotated

import typer

from aiotb.cli import terminal
from aiotb.cli.conditions import runs_meeting
from aiotb.format.points import Key
from aiotb.queries.patterns import insist_on_keys
from aiotb.reading.opened import OpenRun, open_runs
from aiotb.render.wording import natural

Paths = Annotated[
    list[str], typer.Argument(metavar="PATH", help="Runs, folders of runs, or globs.")
]
Patterns = Annotated[
    list[str] | None,
    typer.Option(
        "--key", "-k", metavar="NAME", help="Only this name, group or glob. May be repeated."
    ),
]
Split = Annotated[
    str | None, typer.Option(metavar="NAME", help="Only this split of the keys that have it.")
]
Conditions = Annotated[
    list[str] | None,
    typer.Option(
        "--where",
        metavar="HPARAM=VALUE",
        help="Only runs with this hparam or status. Also != < <= > >=. May be repeated.",
    ),
]
Groups = Annotated[
    list[str] | None,
    typer.Option(
        "--group-by", metavar="HPARAM", help="Average the runs that share it. May be repeated."
    ),
]
HigherIsBetter = Annotated[
    bool | None,
    typer.Option(
        "--higher-is-better/--lower-is-better",
        help="Say which way is better, whatever the key's name or definition says.",
    ),
]
Everything = Annotated[bool, typer.Option("--all", help="Leave nothing out to fit the screen.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print everything as JSON.")]


def runs_at(paths: list[str], conditions: Sequence[str] | None = None) -> dict[str, OpenRun]:
    """The runs at these paths that meet every `--where`. It is an error if none does."""
    with terminal.busy("Finding runs"):
        runs = chosen = open_runs(paths)
    for condition in conditions or ():
        meeting = runs_meeting(runs, condition)
        chosen = {name: run for name, run in chosen.items() if name in meeting}
    if not chosen:
        raise ValueError(f"none of the {len(runs)} runs has {' and '.join(conditions or ())}")
    return chosen


@contextlib.contextmanager
def one_by_one(runs: dict[str, OpenRun], doing: str) -> Iterator[Iterator[tuple[str, OpenRun]]]:
    """Give each run in turn, with a progress bar, and take it out of `runs` to free its points."""
    with terminal.progress(list(runs), doing) as names:
        yield ((name, runs.pop(name)) for name in names)


def hparam_names(options: Sequence[str] | None) -> list[str]:
    """Those of `--group-by`, which may be repeated or hold a list such as "lr,batch"."""
    return [name.strip() for option in options or () for name in option.split(",")]


def keys_by_run(runs: Mapping[str, OpenRun], patterns: list[str] | None) -> dict[str, list[Key]]:
    """Each run's scalar keys that match, in the order of `by_name`.

    A pattern that selects nothing is an error.
    """
    with terminal.progress(runs.items(), "Scanning") as each:
        matching = {name: run.keys("scalar", patterns) for name, run in each}
    found = (key for own in matching.values() for key in own)
    insist_on_keys(patterns, found, runs.values())
    ordered: dict[str, list[Key]] = {name: [] for name in runs}
    for pairs in by_name(matching).values():
        for name, key in pairs:
            ordered[name].append(key)
    return ordered


def by_name(keys: Mapping[str, Iterable[Key]]) -> dict[str, list[tuple[str, Key]]]:
    """For each name, in natural order, the runs and keys that have it."""
    found: dict[str, list[tuple[str, Key]]] = {}
    pairs = ((run, key) for run, own in keys.items() for key in own)
    for run, key in sorted(pairs, key=lambda pair: pair[1].split or ""):
        found.setdefault(key.name, []).append((run, key))
    return {name: found[name] for name in sorted(found, key=natural)}
