"""Which runs lie in a folder, or match a glob. One listing decides."""

import contextlib
import os
import re
from collections import defaultdict
from collections.abc import Iterable
from fnmatch import fnmatchcase
from itertools import takewhile
from posixpath import basename
from typing import TypeAlias

from aiotb.reading.listing import is_named_directly, several_runs
from aiotb.reading.membership import below, runs_in
from aiotb.reading.tool_folders import Found, each_once, named, set_apart, with_its_other_launches
from aiotb.render.wording import natural
from aiotb.storage import StorageOptions, is_url, options_of, store_at, text_of, urls
from aiotb.storage.store import Store, within

Place: TypeAlias = str | os.PathLike[str]

# The folders before the first wildcard, and then the rest.
_GLOB = re.compile(r"((?:[^*?\[]*[/\\])?)(.*[*?\[].*)", re.DOTALL)
_NUMBERED = re.compile(r"(.+)@([1-9][0-9]{0,8})", re.DOTALL)


def find_runs(
    places: Iterable[Place],
    *,
    missing_ok: bool = False,
    storage_options: StorageOptions | None = None,
) -> dict[str, Found]:
    """The runs at or below each place, named by their paths from the folder common to all."""
    found: dict[str, Found] = {}
    tops = []
    for place in places:
        store, matches = _listed(text_of(place), options_of(place, storage_options))
        runs = [
            run
            for top, sizes in matches.items()
            for run in runs_in(within(store, top), sizes).values()
        ]
        if not runs and (earlier := _find_numbered(store)):
            store, runs = earlier.store, [earlier]
        if not (runs or missing_ok):
            raise FileNotFoundError(f"there is no run at {urls.redacted(text_of(place))}")
        found.update((run.path + suffix_of(run.number), run) for run in runs)
        tops.append(_slashed(store))
    if not tops:
        raise ValueError("give at least one folder or glob")
    if len(tops) > 1:  # one listing passes over such links by itself
        found = _without_repeats(found)
    runs = each_once(list(found.values()))
    if len(runs) == 1 and tops == [runs[0].path]:
        runs = [with_its_other_launches(runs[0])]
        tops = [runs[0].path]
    found = {run.path + suffix_of(run.number): run for run in runs}
    common = _common_levels(tops)
    is_a_run = "/".join(common) in {run.path for run in found.values()}
    depth = len(common) - is_a_run  # a run's name is never empty
    by_name = named({"/".join(path.split("/")[depth:]): run for path, run in found.items()})
    return {name: by_name[name] for name in sorted(by_name, key=natural)}


def find_run(store: Store) -> Found:
    """The one run at a place. A folder of wandb's or MLflow's below it counts if no other does."""
    try:
        sizes = store.walk()
    except FileNotFoundError:
        if earlier := _find_numbered(store):
            return earlier
        raise
    of_tools, rest = set_apart(store, sizes)
    if not of_tools or runs_in(store, rest):
        return Found(store, rest if of_tools else sizes)
    runs = each_once(list(runs_in(store, sizes).values()))
    if len(runs) > 1:
        raise several_runs(store, sorted(basename(run.path) for run in runs))
    return with_its_other_launches(runs[0]) if runs else Found(store, rest)


def _find_numbered(store: Store) -> Found | None:
    """For a place such as `runs/a@1`, the run at `runs/a`. Only its files know of that number."""
    numbered = _NUMBERED.fullmatch(_slashed(store).rpartition("/")[2])
    if numbered is None:
        return None
    folder = within(store.parent(), numbered[1])
    try:
        run = runs_in(folder, folder.walk()).get("")
    except FileNotFoundError:
        return None
    return run and run._replace(number=int(numbered[2]))


def suffix_of(number: int | None) -> str:
    return "" if number is None else f"@{number}"


def _common_levels(paths: Iterable[str]) -> list[str]:
    """The names of the folders that all the paths begin with."""
    levels = zip(*(path.split("/") for path in paths), strict=False)
    shared = takewhile(lambda names: len(set(names)) == 1, levels)
    return [names[0] for names in shared]


def _listed(place: str, options: StorageOptions) -> tuple[Store, dict[str, dict[str, int]]]:
    """The files below each match. A place that exists is no glob, whatever its name holds."""
    store = store_at(place, options)
    try:
        return store, {"": store.walk()}
    except FileNotFoundError:
        glob = _GLOB.fullmatch(place)
        if not glob:
            return store, {}
    store, pattern = store_at(glob[1] or ".", options), _Pattern(glob[2])
    matches: dict[str, dict[str, int]] = defaultdict(dict)
    with contextlib.suppress(FileNotFoundError):
        for path, size in store.walk("", pattern.rules_out, pattern.names_a_table).items():
            top = pattern.match(path)
            is_unwanted_file = top == path and place.endswith("/")  # "runs/*/" means folders only
            if top and not is_unwanted_file:
                matches[top][below(top, path)] = size
    if place.endswith("*") and any("" not in sizes for sizes in matches.values()):
        # A table that lies among the folders of "runs/*" is a summary of them, such as an export.
        for top in [top for top in matches if is_named_directly(top) and "" in matches[top]]:
            del matches[top]
    return store, matches


class _Pattern:
    """A glob that is matched level by level, so that a listing can skip the hopeless folders."""

    def __init__(self, text: str) -> None:
        self._parts = [part for part in text.replace(os.sep, "/").split("/") if part]
        if self._parts[-1] == "**":  # all that is below a match is taken anyway
            self._parts[-1] = "*"

    def match(self, path: str) -> str | None:
        """The shortest start of `path` that matches; "" if a longer path may; None if none can."""
        pattern, names = self._parts, path.split("/")
        reached = self._past_stars({0})  # positions in the pattern
        for depth, name in enumerate(names, 1):
            fit = (at for at in reached if name == pattern[at] or fnmatchcase(name, pattern[at]))
            reached = self._past_stars(at if pattern[at] == "**" else at + 1 for at in fit)
            if len(pattern) in reached:
                return "/".join(names[:depth])
        return "" if reached else None

    def rules_out(self, folder: str) -> bool:
        return self.match(folder) is None

    def names_a_table(self, path: str) -> bool:
        return is_named_directly(path) and self.match(path) == path

    def _past_stars(self, positions: Iterable[int]) -> set[int]:
        """The positions, and those that follow a "**" among them, since it may match nothing."""
        reached = set(positions)
        for at, part in enumerate(self._parts):
            if part == "**" and at in reached:
                reached.add(at + 1)
        return reached


def _slashed(store: Store) -> str:
    return store.location.replace(os.sep, "/").rstrip("/")


def _without_repeats(found: dict[str, Found]) -> dict[str, Found]:
    """Of a run and a link to it, as `runs/*` gives when there is a `runs/latest`, the run stays."""
    local = [path for path, run in found.items() if not is_url(run.store.location)]
    first_names: dict[str, str] = {}
    for path in sorted(local, key=os.path.islink):
        first_names.setdefault(os.path.realpath(path), path)
    repeats = {*local} - {*first_names.values()}
    return {path: run for path, run in found.items() if path not in repeats}
