"""A run that is one file of metrics, such as Lightning's metrics.csv."""

import io
import re
from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property
from posixpath import basename, dirname
from typing import Any

import numpy as np

from aiotb.format.points import NO_EPOCH, Array, Key
from aiotb.reading.listing import is_named_directly, several_runs
from aiotb.reading.metric_files import hparams
from aiotb.reading.metric_files.measurements import Measurement, measurements, not_a_number
from aiotb.reading.metric_files.text import Fault
from aiotb.reading.series import Series
from aiotb.reading.source import Damage, Source
from aiotb.storage.store import METRIC_FILES, Store

_CHECKPOINT = re.compile(r"checkpoint-(\d{1,18})")
_HEAD = 1 << 16  # bytes, in which a header and a first row are sought
_POINT = np.dtype([("steps", "i8"), ("values", "f8"), ("wall_times", "f8"), ("counts", "i8")])


def metric_file_of(store: Store, sizes: dict[str, int]) -> "MetricFile | None":
    """The metric file of a run that has no other logs. `ValueError` if there are several runs."""
    if "" in sizes:
        return MetricFile(store, "") if is_named_directly(store) else None
    paths = by_run(sizes)
    if "" in paths or len(paths) == 1:
        return MetricFile(store, paths[min(paths)])
    if paths:
        raise several_runs(store, sorted(paths))
    return None


def by_run(sizes: dict[str, int]) -> dict[str, str]:
    """For each folder that has metric files, the one to read.

    The Trainer's checkpoint-<n> folders speak for their parent, and the highest for them all.
    """
    candidates: dict[str, list[str]] = defaultdict(list)
    checkpoints = []
    for path in (path for path in sizes if basename(path).lower() in METRIC_FILES):
        folder = dirname(path)
        checkpoint = _CHECKPOINT.fullmatch(basename(folder))
        if checkpoint and basename(path).lower() == "trainer_state.json":
            checkpoints.append((int(checkpoint[1]), dirname(folder), path))
        elif not checkpoint:
            candidates[folder].append(path)
    highest = {parent: path for _, parent, path in sorted(checkpoints)}
    for parent, path in highest.items():
        candidates[parent].append(path)

    def preference(path: str) -> tuple[int, int]:
        """The Trainer's history only grows, so of two states the larger is the later."""
        return METRIC_FILES.index(basename(path).lower()), -sizes[path]

    return {folder: min(paths, key=preference) for folder, paths in candidates.items()}


class MetricFile(Source):
    """The file is read whole when it is first needed. Its points have steps, but no ranks."""

    def __init__(self, store: Store, path: str) -> None:
        self.store, self.path = store, path
        self._where = store.describe(path)
        self._damage: list[Damage] = []

    def why_unfit(self) -> str | None:
        """Why the file is no table of metrics, going by its start. None if it may be one."""
        data = self.store.read(self.path, 0, _HEAD)
        found = self._measurements(data)
        first = next(found, None)
        if not isinstance(first, Fault) or any(isinstance(each, Measurement) for each in found):
            return None
        if len(data) == _HEAD and data.lstrip()[:1] in b"{[":  # our own cut may have broken it
            return None if self._points else next(map(str, self._damage), None)
        return str(self._report(first))

    def keys(self) -> list[Key]:
        self._insist_on_points()
        return list(self._points)

    def series(self, key: Key, rank: int | None = None, *, raw: bool) -> Series | None:
        """A name is also found in another letter case, which is how a spreadsheet may leave it."""
        alike = [
            known
            for known in self.keys()
            if known.split == key.split and known.name.casefold() == key.name.casefold()
        ]
        if rank not in (None, 0) or not (key in alike or len(alike) == 1):
            return None
        points = self._points[key if key in alike else alike[0]]
        return _series(key, points if raw else points[points["steps"].argsort(kind="stable")])

    def finished_curves(self) -> dict[str, list[Series]]:
        """Every curve in file order, without a last line that is still being written."""
        data = self.store.read(self.path)
        points = self._parsed(data[: data.rfind(b"\n") + 1])
        return {self.path: [_series(key, each) for key, each in points.items()]}

    @property
    def damage(self) -> list[Damage]:
        return self._damage

    @cached_property
    def hparams(self) -> dict[str, Any]:
        return hparams.beside(self.store, self.path)

    @cached_property
    def _points(self) -> dict[Key, Array]:
        return self._parsed(self.store.read(self.path))

    def _parsed(self, data: bytes) -> dict[Key, Array]:
        """The points of each key. What is wrong with the file goes into `damage`."""
        points = defaultdict(list)
        faults = []
        first_text: dict[str, int] = {}  # for each field, the first line where it is no number
        remarks: dict[str, int] = {}  # for each remark, the first line that it applies to
        for measurement in self._measurements(data):
            if isinstance(measurement, Fault):
                faults.append(measurement)
                continue
            wall_time = np.nan if measurement.wall_time is None else measurement.wall_time
            for name, value in measurement.values.items():
                points[name, measurement.split].append(
                    (measurement.step, value, wall_time, measurement.weight)
                )
            for name in measurement.left_out:
                first_text.setdefault(name, measurement.line)
            for remark in measurement.remarks:
                remarks.setdefault(remark, measurement.line)
        # A column of nothing but text is no metric, and needs no mention.
        for name in first_text.keys() & {name for name, _ in points}:
            remarks[not_a_number(name)] = first_text[name]
        faults += [Fault(line, remark) for remark, line in remarks.items()]
        self._damage = [self._report(fault) for fault in sorted(faults)]
        return {Key(*key): np.array(listed, _POINT) for key, listed in points.items()}

    def _insist_on_points(self) -> None:
        if not self._points and self._damage:
            raise ValueError(str(self._damage[0]))

    def _report(self, fault: Fault) -> Damage:
        return Damage(self._where, fault.reason[:400], line=fault.line)

    def _measurements(self, data: bytes) -> Iterator[Measurement | Fault]:
        text = io.TextIOWrapper(io.BytesIO(data), "utf-8", errors="surrogateescape")
        return measurements(text, basename(self._where))


def _series(key: Key, points: Array) -> Series:
    steps, values, wall_times, counts = (points[name].copy() for name in _POINT.names or ())
    return Series(key, steps, values, wall_times, counts, np.full(len(points), NO_EPOCH))
