"""The folders in which wandb and MLflow keep a run: finding them, joining them and naming them.

Whatever else lies in such a folder, such as a saved event file or an artifact, is no run.
"""

import json
import os
import posixpath
from collections import Counter, defaultdict
from collections.abc import Collection
from posixpath import basename, dirname, join
from typing import NamedTuple

from aiotb.reading import mlflow_runs, wandb_runs
from aiotb.reading.cache import Cache
from aiotb.reading.source import Source
from aiotb.storage import Store, is_url, naming, store_at
from aiotb.storage.store import within
from aiotb.storage.threads import overlapped

_SYNCED = ".wandb-"  # and the run's id end the name of a file that wandb's stand-in has synced


class Found(NamedTuple):
    """A run's place, and the size of each of its files."""

    store: Store
    sizes: dict[str, int]
    number: int | None = None
    """Set if what is meant is an earlier experiment in that folder, as in `runs/a@1`."""

    @property
    def path(self) -> str:
        return self.store.location.replace(os.sep, "/").rstrip("/")


def source_of(store: Store, sizes: dict[str, int], cache: Cache | None) -> Source | None:
    """The run in this very folder, if it is one of wandb's or of MLflow's."""
    if wandb_runs.own_paths(store, sizes):
        return wandb_runs.WandbRun(store, sizes, cache)
    return mlflow_runs.MlflowRun(store, sizes, cache) if mlflow_runs.is_run(sizes) else None


def set_apart(
    store: Store, sizes: dict[str, int]
) -> tuple[dict[str, dict[str, int]], dict[str, int]]:
    """The files of each such run, under the path of its folder, and the files outside them all."""
    marks = (path for path in sizes if path.endswith((".wandb", mlflow_runs.META)) or not path)
    roots = {
        dirname(path)
        for path in marks
        if wandb_runs.id_in(path or store.location) or basename(path) == mlflow_runs.META
    }
    if not roots:
        return {}, sizes
    inside: dict[str, dict[str, int]] = defaultdict(dict)
    rest = {}
    for path, size in sizes.items():
        levels = path.split("/")
        above = ("/".join(levels[:depth]) for depth in range(len(levels)))
        root = next((folder for folder in above if folder in roots), None)
        if root is None:
            rest[path] = size
        elif _is_own(own := path.removeprefix(join(root, ""))):
            inside[root][own] = size
    runs = {root: own for root, own in inside.items() if _is_run(store, own)}
    return runs, rest


def _is_own(path: str) -> bool:
    if "/" in path:
        return path.startswith(mlflow_runs.PARTS)
    return path in ("", mlflow_runs.META) or path.endswith((".wandb", ".label"))


def _is_run(store: Store, paths: Collection[str]) -> bool:
    return bool(wandb_runs.own_paths(store, paths)) or mlflow_runs.is_run(paths)


def each_once(runs: list[Found]) -> list[Found]:
    """The runs, with each id's launches joined, and less those that are deleted or held twice.

    A run of wandb's stand-in stands for the folder that the real wandb made under its id, and for
    the files of a writer that it has synced.
    """
    ids = [_id_of(run) for run in runs]
    if any(ids):
        own = (run for run, its in zip(runs, ids, strict=True) if its is None)
        held = set(overlapped(_stand_ins_id, own)) - {None}
        runs = [run for run, its in zip(runs, ids, strict=True) if its not in held]
        runs = _with_launches_joined(runs)
    of_mlflow = [run for run in runs if mlflow_runs.is_run(run.sizes)]
    fields = overlapped(mlflow_runs.fields_of, (run.store for run in of_mlflow))
    stages = zip(of_mlflow, fields, strict=True)
    deleted = {
        run.path
        for run, its in stages
        if its.get("lifecycle_stage") == "deleted" or "/.trash/" in run.path
    }
    return [run for run in runs if run.path not in deleted] if len(runs) > 1 else runs


def _id_of(run: Found) -> str | None:
    """Of a folder of wandb's, or of a writer's that holds nothing but synced files."""
    if paths := wandb_runs.own_paths(run.store, run.sizes):
        return naming.portable_part(wandb_runs.id_in(paths[0] or run.path) or "")
    ids = set()
    for path in run.sizes:
        if "tfevents" in path:
            if _SYNCED not in basename(path):
                return None
            ids.add(basename(path).partition(_SYNCED)[2])
    return ids.pop() if len(ids) == 1 else None


def _stand_ins_id(run: Found) -> str | None:
    try:
        return naming.portable_part(json.loads(run.store.read("wandb.json"))["id"])
    except (OSError, ValueError, TypeError, KeyError):
        return None


def with_its_other_launches(run: Found) -> Found:
    """For one folder of wandb's, such as `latest-run`, the whole run that it is a launch of."""
    path = _first_file(run)
    if not path:
        return run
    store = run.store
    if not is_url(store.location):
        store = store_at(os.path.realpath(store.location))
    above, ending = store.parent(), f"-{wandb_runs.id_in(path)}"
    try:
        folders = [within(above, name) for name in above.names("") if name.endswith(ending)]
        launches = [Found(each, set_apart(each, each.walk())[0].get("", {})) for each in folders]
    except OSError:  # what lies around the folder may be closed to us
        return run
    name = basename(Found(store, {}).path)
    for whole in _with_launches_joined(launches):
        if f"../{name}/{path}" in whole.sizes or basename(whole.path) == name:
            return whole if len(wandb_runs.own_paths(whole.store, whole.sizes)) > 1 else run
    return run


def _with_launches_joined(runs: list[Found]) -> list[Found]:
    """A launch that resumes joins the latest run of its id that began before it."""
    launches = [run for run in runs if "" not in run.sizes and _first_file(run) is not None]
    counts = Counter(map(_id_of, launches))
    repeated = [run for run in launches if counts[_id_of(run)] > 1]
    headings = zip(overlapped(_heading_of, repeated), repeated, strict=True)
    joined = {run.store: run for run in runs}
    latest: dict[object, Found] = {}
    for heading, run in sorted(headings, key=lambda pair: pair[0].started or float("inf")):
        identity = _id_of(run), heading.project
        first = latest.get(identity)
        if first is None or not _goes_on(first, run, heading):
            latest[identity] = run
            continue
        way = posixpath.relpath(run.path, first.path)
        files = wandb_runs.own_paths(run.store, run.sizes)
        more = {posixpath.normpath(join(way, path)): run.sizes[path] for path in files}
        latest[identity] = joined[first.store] = first._replace(sizes=first.sizes | more)
        del joined[run.store]
    return list(joined.values())


def _goes_on(first: Found, later: Found, heading: wandb_runs.Heading) -> bool:
    """Hydra gives each launch a `dir=` of its own. There, only one that says so has resumed."""
    if dirname(first.path) == dirname(later.path):
        return heading.resumes is not False
    is_copy = basename(first.path) == basename(later.path)
    return bool(heading.resumes) and not (is_copy or is_url(first.path) or is_url(later.path))


def _first_file(run: Found) -> str | None:
    return next(iter(wandb_runs.own_paths(run.store, run.sizes)), None)


def _heading_of(run: Found) -> wandb_runs.Heading:
    path = _first_file(run) or ""
    return wandb_runs.heading_of(run.store, path, run.sizes[path])


def named(runs: dict[str, Found]) -> dict[str, Found]:
    """The runs under the names that their tools gave them, in place of their folders' names.

    Runs that would share a name have their ids added.
    """
    theirs = {name: run for name, run in runs.items() if _is_run(run.store, run.sizes)}
    titles = dict(zip(theirs, overlapped(_title, theirs.items()), strict=True))
    counts = Counter(titles.get(name, name) for name in runs)
    for name, run in theirs.items():
        if counts[titles[name]] > 1 and titles[name] != name:
            titles[name] += f"-{_id_of(run) or basename(run.path)[:8]}"
    counts = Counter(titles.get(name, name) for name in runs)
    unique = {name: title for name, title in titles.items() if counts[title] == 1}
    return {unique.get(name, name): run for name, run in runs.items()}


def _title(found: tuple[str, Found]) -> str:
    name, run = found
    above = dirname(name)
    if _first_file(run) is not None:
        title = _heading_of(run).name
    else:
        title = mlflow_runs.text_at(run.store, "tags/mlflow.runName")
        if above and (experiment := mlflow_runs.fields_of(run.store.parent()).get("name")):
            above = join(dirname(above), _as_levels(experiment))
    return join(above, _as_levels(title) or basename(name))


def _as_levels(text: str) -> str:
    """A name is also a path, where a folder of runs is copied, and must stay below that folder."""
    return naming.sub_run(text.strip())
