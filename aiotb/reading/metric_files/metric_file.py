"""A run that is one file of metrics, such as Lightning's metrics.csv."""

import io
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from posixpath import basename, dirname
from typing import Any

import numpy as np

from aiotb.errors import RestartWarning
from aiotb.format.points import NO_EPOCH, Array, Key, run_slices
from aiotb.messages import warn
from aiotb.reading.listing import is_named_directly, several_runs, with_parents
from aiotb.reading.metric_files import hparams
from aiotb.reading.metric_files.measurements import Measurement, measurements
from aiotb.reading.metric_files.restarts import Restarts
from aiotb.reading.metric_files.text import Fault
from aiotb.reading.series import Series
from aiotb.reading.source import Damage, Source
from aiotb.storage.store import COMMON_NAMES, METRIC_FILES, Store
from aiotb.storage.threads import cached_property

_CHECKPOINT = re.compile(r"checkpoint-(\d{1,18})")
_HEAD = 1 << 16  # bytes, in which a header and a first row are sought
_COLUMNS = [("steps", "i8"), ("values", "f8"), ("wall_times", "f8"), ("counts", "i8")]
_POINT = np.dtype([*_COLUMNS, ("rows", "i8")])


def metric_file_of(store: Store, sizes: dict[str, int]) -> "MetricFile | None":
    """The metric file of a run that has no other logs. `ValueError` if there are several runs."""
    if "" in sizes:
        return MetricFile(store, "") if is_named_directly(store.location) else None
    chosen = {folder: the_one_among(store, paths) for folder, paths in by_folder(sizes).items()}
    files = {folder: file for folder, file in chosen.items() if not file.is_console}
    above = with_parents(dirname(folder) for folder in files if folder)
    files = {at: file for at, file in files.items() if not (file.has_common_name and at in above)}
    if "" in files or len(files) == 1:
        return files[min(files)]
    if files:
        raise several_runs(store, sorted(files))
    return None


def by_folder(sizes: dict[str, int]) -> dict[str, list[str]]:
    """For each folder that has metric files, their paths. The one to prefer is the first.

    The Trainer's checkpoint-<n> folders speak for their parent, and the highest for them all.
    """
    ranked: dict[str, list[tuple[float, int, str]]] = defaultdict(list)
    checkpoints = []
    for path in sizes:
        folder, name = dirname(path), basename(path).lower()
        checkpoint = _CHECKPOINT.fullmatch(basename(folder))
        if checkpoint and name == "trainer_state.json":
            checkpoints.append((int(checkpoint[1]), dirname(folder), path))
        elif name in METRIC_FILES and not checkpoint:
            # The Trainer's history only grows, so of two states the larger is the later.
            ranked[folder].append((METRIC_FILES.index(name), -sizes[path], path))
    for parent, path in {parent: path for _, parent, path in sorted(checkpoints)}.items():
        is_ahead = f"{parent}/trainer_log.jsonl".lstrip("/") in sizes  # it has the later steps too
        ranked[parent].append((len(METRIC_FILES) * is_ahead, -sizes[path], path))
    return {folder: [path for *_, path in sorted(each)] for folder, each in ranked.items()}


def the_one_among(store: Store, paths: list[str]) -> "MetricFile":
    """The first of a folder's files that is a table, or else its first."""
    files = [MetricFile(store, path, paths) for path in paths]
    return next((file for file in files if len(files) == 1 or not file.why_unfit), files[0])


class MetricFile(Source):
    """The file is read whole when it is first needed. Its points have steps, but no ranks."""

    def __init__(self, store: Store, path: str, others: Sequence[str] = ()) -> None:
        """The hparams may also lie beside one of the run's `others`."""
        self.store, self.path, self._others = store, path, others
        self._where = store.describe(path)
        self._name = basename(self._where.replace("\\", "/")).lower()
        self.has_common_name = self._name in COMMON_NAMES
        self._damage: list[Damage] = []

    @cached_property
    def why_unfit(self) -> str | None:
        """Why the file is no table of metrics, going by its start. None if it may be one."""
        data = self.store.read(self.path, 0, _HEAD)
        found = list(self._measurements(data))
        faults = [each for each in found if isinstance(each, Fault) and not each.is_remark]
        rows = sum(isinstance(each, Measurement) for each in found)
        if self._may_be_console:
            return None if rows >= max(1, len(faults)) else f"{self._where} is no table"
        if rows or not faults:
            return None
        if len(data) == _HEAD and data.lstrip()[:1] in b"{[":  # our own cut may have broken it
            return None if self._curves else next(map(str, self._damage), None)
        return str(self._report(faults[0]))

    @property
    def is_console(self) -> bool:
        return self._may_be_console and self.why_unfit is not None

    @property
    def _may_be_console(self) -> bool:
        return self._name.endswith((".txt", ".log"))

    def keys(self) -> list[Key]:
        return list(self._all_curves)

    def series(self, key: Key, rank: int | None = None, *, raw: bool) -> Series | None:
        """A name is also found in another letter case, which is how a spreadsheet may leave it."""
        curves, sought = self._all_curves, (key.name.casefold(), key.split)
        alike = [key] if key in curves else [k for k in curves if (k[0].casefold(), k[1]) == sought]
        if rank not in (None, 0) or len(alike) != 1:
            return None
        points, survivors = curves[alike[0]]
        if raw:
            return _series(key, points)
        superseded = len(points) - len(survivors)
        if superseded:
            told = f"{self._where} restarts {key} and supersedes {superseded:,} earlier points"
            warn(f"{told}; read with raw=True to see them", RestartWarning)
        return _series(key, survivors[survivors["steps"].argsort(kind="stable")], superseded)

    def finished_curves(self) -> dict[str, list[Series]]:
        """Every curve in file order, without a last line that is still being written."""
        data = self.store.read(self.path)
        curves = self._parsed(data[: data.rfind(b"\n") + 1])
        return {self.path: [_series(key, survivors) for key, (_, survivors) in curves.items()]}

    @property
    def damage(self) -> list[Damage]:
        return self._damage

    @cached_property
    def hparams(self) -> dict[str, Any]:
        return hparams.beside(self.store, [self.path, *self._others])

    @cached_property
    def _curves(self) -> dict[Key, tuple[Array, Array]]:
        return self._parsed(self.store.read(self.path))

    @property
    def _all_curves(self) -> dict[Key, tuple[Array, Array]]:
        """`ValueError` if damage is all that the file holds."""
        if not self._curves and self._damage:
            raise ValueError(str(self._damage[0]))
        return self._curves

    def _parsed(self, data: bytes) -> dict[Key, tuple[Array, Array]]:
        """Each key's points, and those that survive. What is wrong goes into `damage`."""
        listed, faults, restarts = defaultdict(list), [], Restarts()
        for row in self._measurements(data):
            if isinstance(row, Fault):
                faults.append(row)
                continue
            restarts.take(row)
            wall_time = np.nan if row.wall_time is None else row.wall_time
            for key, value in row.values.items():
                listed[key].append((row.step, value, wall_time, row.weight, restarts.rows))
        self._damage = [self._report(fault) for fault in sorted(faults)]
        points = {key: np.array(each, _POINT) for key, each in listed.items()}
        starts = np.array(restarts.starts())
        return {key: (each, _surviving(each, starts)) for key, each in points.items()}

    def _report(self, fault: Fault) -> Damage:
        return Damage(self._where, fault.reason[:400], line=fault.line)

    def _measurements(self, data: bytes) -> Iterator[Measurement | Fault]:
        text = io.TextIOWrapper(io.BytesIO(data), "utf-8", errors="surrogateescape")
        return measurements(text, self._name)


def _surviving(points: Array, restarts: Array) -> Array:
    """As in event files, a key's first step in a launch cuts the earlier launches from there on."""
    if not len(restarts):
        return points
    pieces: list[Array] = []
    firsts: list[int] = []  # the lowest first step, of each launch and all that follow it
    for launch in reversed([*run_slices(restarts.searchsorted(points["rows"], side="right"))]):
        own = points[launch]
        pieces.append(own[own["steps"] < firsts[-1]] if firsts else own)
        firsts.append(min([own["steps"][0], *firsts[-1:]]))
    return np.concatenate(pieces[::-1])


def _series(key: Key, points: Array, superseded: int = 0) -> Series:
    steps, values, wall_times, counts = (points[name].copy() for name, _ in _COLUMNS)
    epochs = np.full(len(points), NO_EPOCH)
    return Series(key, steps, values, wall_times, counts, epochs, superseded=superseded)
