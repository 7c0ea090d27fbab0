"""The runs in wandb's own folder, read in place: `wandb/run-*` and `wandb/offline-run-*`.

Each launch has a folder, and those that resume an id are one run with the launch before them. That
run lies at its first folder, and its listing has the later files as "../<folder>/run-<id>.wandb".
"""

import contextlib
import os
import re
from collections.abc import Iterable
from dataclasses import replace
from posixpath import basename, dirname, join
from time import time
from typing import Any, NamedTuple

from aiotb.attempts import processes
from aiotb.attempts.labels import Labelling
from aiotb.attempts.status import Status
from aiotb.format.points import Definition, Key, Points
from aiotb.reading.cache import Cache
from aiotb.reading.series import Series
from aiotb.reading.source import Damage, Source, series_of
from aiotb.reading.wandb_file import WandbContents, WandbDescriptions, WandbFile, started_at
from aiotb.storage import Store
from aiotb.storage.threads import cached_property

_FILE = re.compile(r"run-(.+)\.wandb", re.DOTALL)
_PID = re.compile(rb"^\S+ \S+ \w+ +[^:\n]+:(\d{1,9}) ", re.MULTILINE)  # in a line of debug.log
_HEAD = 1 << 22  # bytes, in which a listing looks for a run's name
_MOST_HEADINGS = 1 << 14
_MINIMIZE, _MAXIMIZE = 1, 2
_CTRL_C = 255  # wandb's exit code for it
# wandb fills a block of its file before it writes, so even a busy run is silent for minutes.
_SILENCE_OF_THE_DEAD, _LONGEST_SILENCE = 30 * 60, 7 * 86400  # seconds


def id_in(path: str) -> str | None:
    """The run's id, if the path is that of one of wandb's files."""
    match = _FILE.fullmatch(basename(path)) if path.endswith(".wandb") else None
    return match[1] if match else None


def own_paths(store: Store, sizes: Iterable[str]) -> list[str]:
    """The files of the launches, if the store is a folder of wandb's or is its file."""
    files = (path for path in sizes if path.endswith(".wandb") or not path)
    at_top = (path for path in files if "/" not in path or path.startswith("../"))
    return [path for path in at_top if id_in(path or store.location.replace(os.sep, "/"))]


class Heading(NamedTuple):
    """What the start of a launch's file says."""

    project: str
    name: str
    started: float
    resumes: bool | None
    """None for the older versions, which do not say so when they are offline."""


_headings: dict[str, tuple[Heading, int, int]] = {}
"""By the file's location, each with the size that it holds for and the offset to go on from."""


def heading_of(store: Store, path: str, size: int) -> Heading:
    """Each listing asks for it. The name is the last that was given, since programs rename runs."""
    where, size = store.describe(path), min(size, _HEAD)
    heading, known_size, offset = _headings.get(where, (None, 0, 0))
    if heading and size <= known_size:
        return heading
    contents = WandbDescriptions(store, path, offset)
    with contextlib.suppress(FileNotFoundError):  # deleted since it was listed
        for _ in contents.scan(size, lambda label: False):
            pass
    if heading is None:
        run = contents.at_first_row or contents.run
        resumes = run.resume or run.resumed or run.HasField("branch_point")
        is_said = resumes or run.segment_id
        heading = Heading(run.project, "", started_at(run), resumes if is_said else None)
    heading = heading._replace(name=contents.run.display_name or heading.name)
    if offset or contents.at_first_row:  # from the first row on, only the name can change
        if len(_headings) >= _MOST_HEADINGS:
            _headings.clear()
        _headings[where] = heading, size, contents.next_record
    return heading


class _Launch(NamedTuple):
    file: WandbFile
    contents: WandbContents
    shift: int  # what is added to its steps


class WandbRun(Source):
    def __init__(self, store: Store, sizes: dict[str, int], cache: Cache | None) -> None:
        cache = cache or Cache()
        self._files = {
            path: WandbFile(*_resolved(store, path), sizes[path], cache)
            for path in own_paths(store, sizes)
        }

    def keys(self) -> list[Key]:
        labels = (label for launch in self._launches for label in launch.contents.labels)
        return [Key(name) for name, _ in dict.fromkeys(labels)]

    def series(self, key: Key, rank: int | None = None, *, raw: bool) -> Series | None:
        """As in event files, a key's first step in a launch cuts earlier launches from there."""
        found = [(each, each.file.points_of((key.name, "scalar"))) for each in self._launches]
        stored = [(launch, points) for launch, points in found if points is not None]
        if key.split is not None or rank not in (None, 0) or not stored:
            return None
        pieces: list[Points] = []
        for launch, points in stored:
            if raw:
                pieces.append(points)
            else:
                steps = points.steps + launch.shift
                pieces = [each.take(each.steps < steps[0]) for each in pieces]
                pieces.append(points._replace(steps=steps))
        series = series_of(key, Points.joined(pieces), raw=raw)
        superseded = sum(points.size for _, points in stored) - len(series)
        return replace(series, definition=self.definitions.get(key.name), superseded=superseded)

    def finished_curves(self) -> dict[str, list[Series]]:
        curves = [self.series(key, raw=False) for key in self.keys()]
        return {max(self._files): [each for each in curves if each is not None]}

    def release(self) -> None:
        for file in self._files.values():
            file.unload()

    @property
    def hparams(self) -> dict[str, Any]:
        """A launch that resumes need not repeat the config."""
        return {name: each for own in self._launches for name, each in own.contents.config.items()}

    @cached_property
    def definitions(self) -> dict[str, Definition]:
        """What `define_metric` said of each key itself, or else of the longest glob that fits."""
        metrics = {name: m for each in self._launches for name, m in each.contents.metrics.items()}
        globs = sorted((name for name in metrics if name.endswith("*")), key=len, reverse=True)
        axes = {metric.step_metric for metric in metrics.values()}  # each is its own axis too
        definitions = {}
        for name, _ in self.keys():
            fitting = [name, *(glob for glob in globs if name.startswith(glob[:-1]))]
            said = [metrics[each] for each in fitting if each in metrics]
            x = name if name in axes else next(filter(None, (m.step_metric for m in said)), None)
            goals = (goal for goal in map(_higher_is_better, said) if goal is not None)
            is_higher = next(goals, None)
            axis = None if x in ("_step", "_runtime", "_timestamp") else x
            if axis is not None or is_higher is not None:
                definitions[name] = Definition(name, higher_is_better=is_higher, x=axis)
        return definitions

    @property
    def labelling(self) -> Labelling:
        def last(field: str) -> Any:
            said = (getattr(launch.contents.run, field) for launch in reversed(self._launches))
            return next(filter(None, said), None)

        tags = tuple(sorted({*(last("tags") or ())}))
        return Labelling(tags, last("notes"), last("run_group"), last("job_type"))

    @property
    def restart_times(self) -> list[float]:
        return [launch.contents.started for launch in self._launches[1:]]

    @property
    def status(self) -> Status:
        file, contents, _ = self._launches[-1]
        if contents.exit is None and _is_running(file):
            return "running"
        if contents.is_preempted:
            return "interrupted"
        if contents.exit is None:
            return "killed"
        endings: dict[int, Status] = {0: "finished", _CTRL_C: "interrupted"}
        return endings.get(contents.exit.exit_code, "failed")

    @property
    def damage(self) -> list[Damage]:
        return [each for file in self._files.values() for each in file.contents.damage]

    @cached_property
    def _launches(self) -> list[_Launch]:
        """Oldest first. Offline, a launch that resumes counts its calls to `log` from 0 again.

        Its steps then go on from the earlier ones, as they would have online.
        """
        launches: list[_Launch] = []
        next_step = 0
        files = sorted(self._files.values(), key=lambda file: file.contents.started or time())
        for file in files:
            contents = file.contents
            counts_anew = contents.steps and contents.steps[0] == 0 and not contents.gives_steps
            launches.append(_Launch(file, contents, next_step if counts_anew else 0))
            if contents.steps:
                next_step = launches[-1].shift + contents.steps[1] + 1
        return launches


def _resolved(store: Store, path: str) -> tuple[Store, str]:
    while path.startswith("../"):
        store, path = store.parent(), path.removeprefix("../")
    return store, path


def _higher_is_better(metric: Any) -> bool | None:
    """What the goal says or, without one, a summary of just one of "min" and "max"."""
    if metric.goal in (_MINIMIZE, _MAXIMIZE):
        return bool(metric.goal == _MAXIMIZE)
    return bool(metric.summary.max) if metric.summary.max != metric.summary.min else None


def _is_running(file: WandbFile) -> bool:
    """On the launch's own machine, its process decides. Elsewhere its last record does."""
    contents = file.contents
    if not contents.run.run_id:  # nothing has been written yet
        pid = _pid_of(file)
        return pid is not None and processes.exists(pid)
    silence = time() - contents.last_sign_of_life
    if contents.run.host == processes.host_name() and (pid := _pid_of(file)) is not None:
        return processes.exists(pid) and silence < _LONGEST_SILENCE  # a number is given out again
    return silence < _SILENCE_OF_THE_DEAD


def _pid_of(file: WandbFile) -> int | None:
    try:
        folder = file.store if file.path else file.store.parent()
        found = _PID.search(folder.read(join(dirname(file.path), "logs/debug.log"), 0, 4096))
    except OSError:
        return None
    return int(found[1]) if found else None
