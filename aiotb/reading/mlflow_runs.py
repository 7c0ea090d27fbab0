"""The runs in MLflow's `mlruns/`, read in place. Each is a folder `<experiment>/<id>`, with:

meta.yaml        its status and its times, and whether it was deleted
metrics/<key>    a line "<milliseconds> <value> <step>" for each point
params/<name>    a value, as Python's `str` gave it
tags/<name>      a text; MLflow's own begin with "mlflow."
"""

import ast
import contextlib
import re
from collections.abc import Collection, Iterator
from time import time
from typing import Any

import numpy as np

from aiotb.attempts.labels import Labelling
from aiotb.attempts.status import Status
from aiotb.format.framing import BLOCK_SIZE
from aiotb.format.points import Key, Points
from aiotb.reading.cache import Cache, GrowingFile, Keep, Label
from aiotb.reading.series import Series
from aiotb.reading.source import Damage, Source, series_of
from aiotb.storage import Store
from aiotb.storage.threads import cached_property, overlapped

META = "meta.yaml"
PARTS = "metrics/", "params/", "tags/"

_FIELD = re.compile(r"""^(\w+): (['"]?)([^\\\n]*)\2$(?!\n +\S)""", re.MULTILINE)  # on one line
_EXPONENT_FORM = re.compile(r"-?\d+(\.\d+)?[eE]-\d{1,3}|-?\d+\.\d+", re.ASCII)
_STATUSES: dict[str, Status] = {"1": "running", "3": "finished", "4": "failed", "5": "killed"}
_LONGEST_SILENCE = 3600  # seconds; MLflow leaves a run that was killed "running" for ever
_LONGEST_TEXT = 1 << 16  # bytes, of a param or a tag; MLflow stops at 8,000 characters
_POINTS: Label = "", "scalar"  # the only label of a metric's file


def is_run(paths: Collection[str]) -> bool:
    """Whether a folder is a run. MLflow's experiments and data sets have a `meta.yaml` too."""
    return META in paths and any(path.startswith(PARTS) for path in paths)


def fields_of(store: Store) -> dict[str, str]:
    """The plain fields of a folder's `meta.yaml`, which MLflow writes one to a line."""
    return {name: value for name, _, value in _FIELD.findall(text_at(store, META))}


def text_at(store: Store, path: str) -> str:
    try:
        return store.read(path, 0, _LONGEST_TEXT).decode(errors="replace").replace("\r\n", "\n")
    except FileNotFoundError:
        return ""


class MlflowRun(Source):
    def __init__(self, store: Store, sizes: dict[str, int], cache: Cache | None) -> None:
        self._store, self._sizes, cache = store, sizes, cache or Cache()
        self._files = {
            Key(name): _MetricFile(store, path, sizes[path], cache)
            for name, path in self._below("metrics/").items()
        }

    def keys(self) -> list[Key]:
        return list(self._files)

    def series(self, key: Key, rank: int | None = None, *, raw: bool) -> Series | None:
        """As in MLflow, every point counts, even of a step that was logged before."""
        if key not in self._files or rank not in (None, 0):
            return None
        return series_of(key, self._files[key].points_of(_POINTS) or Points.blank(), raw=raw)

    def finished_curves(self) -> dict[str, list[Series]]:
        curves = {file.path: self.series(key, raw=True) for key, file in self._files.items()}
        return {path: [series] for path, series in curves.items() if series is not None}

    def release(self) -> None:
        for file in self._files.values():
            file.unload()

    @cached_property
    def hparams(self) -> dict[str, Any]:
        return {name: _value_of(text) for name, text in self._texts("params/").items()}

    @property
    def labelling(self) -> Labelling:
        """A tag is the label "name=value". The runs below one parent are a group."""
        tags = self._texts("tags/")
        own = {name: text for name, text in tags.items() if not name.startswith("mlflow.")}
        labels = sorted(f"{name}={text}" if text else name for name, text in own.items())
        note, parent = tags.get("mlflow.note.content"), tags.get("mlflow.parentRunId", "")
        group = None
        if parent.isalnum():
            group = text_at(self._store.parent(), f"{parent}/tags/mlflow.runName") or parent
        return Labelling(tuple(labels), note, group)

    @property
    def status(self) -> Status:
        fields = fields_of(self._store)
        status = _STATUSES.get(fields.get("status", ""), "unknown")
        if status != "running":
            return status
        times = [file.contents.last_time for file in self._files.values()]
        if fields.get("start_time", "").isdecimal():
            times.append(float(fields["start_time"]) / 1000)
        return "running" if time() - max(times, default=0) < _LONGEST_SILENCE else "unknown"

    @property
    def damage(self) -> list[Damage]:
        read = (file for file in self._files.values() if not file.is_unread)
        return [each for file in read for each in file.contents.damage]

    def _below(self, folder: str) -> dict[str, str]:
        """The paths in a folder, by the names that they stand for."""
        paths = sorted(path for path in self._sizes if path.startswith(folder))
        return {path.removeprefix(folder): path for path in paths if "/." not in path}

    def _texts(self, folder: str) -> dict[str, str]:
        def read(path: str) -> str:
            return text_at(self._store, path) if self._sizes[path] else ""

        paths = self._below(folder)
        return dict(zip(paths, overlapped(read, paths.values()), strict=True))


def _value_of(text: str) -> Any:
    """The number, boolean, None or list that a param was, or else its text."""
    if _EXPONENT_FORM.fullmatch(text):
        return float(text)
    if (
        len(text) < 300
        and "\\" not in text
        and text.startswith((*"-0123456789[(", "True", "False", "None"))
    ):
        with contextlib.suppress(SyntaxError, ValueError, TypeError, MemoryError, RecursionError):
            value = ast.literal_eval(text)
            if repr(value) == text:  # "007" and "1e5" were texts
                return _plain(value)
    return text


def _plain(value: object) -> object:
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if not isinstance(value, int | float | str | None):
        raise TypeError(f"{value!r} is no hparam")
    return value


class _MetricFile(GrowingFile["_Lines"]):
    def parser(self) -> "_Lines":
        return _Lines(self.store, self.path)


class _Lines:
    """The parser of one metric's file. A line counts once it has ended."""

    def __init__(self, store: Store, path: str) -> None:
        self.labels: dict[Label, None] = {}
        self.damage: list[Damage] = []
        self.last_time = 0.0
        self._store, self._path = store, path
        self._offset = self._line = 0

    def scan(self, size: int, keep: Keep) -> Iterator[dict[Label, Points]]:
        while self._offset < size:
            data = self._store.read(self._path, self._offset, min(size, self._offset + BLOCK_SIZE))
            end = data.rfind(b"\n") + 1 or (len(data) if len(data) == BLOCK_SIZE else 0)
            if not end:
                return
            rows = list(filter(None, map(self._row, data[:end].splitlines())))
            self._offset += end
            if rows:
                steps, values, wall_times = map(np.array, zip(*rows, strict=True))
                self.labels[_POINTS] = None
                self.last_time = max(self.last_time, wall_times.max())
                yield {_POINTS: Points.plain(steps, values, wall_times)} if keep(_POINTS) else {}

    def _row(self, line: bytes) -> tuple[np.int64, float, float] | None:
        """The oldest versions have no step. Newer ones may add a data set after it."""
        self._line += 1
        try:
            milliseconds, value, step, *_ = *line.split(), b"0"
            return np.int64(int(step)), float(value), int(milliseconds) / 1000
        except (ValueError, OverflowError):
            if line.strip():
                reason = "it is not a time, a value and a step, and is left out"
                self.damage.append(
                    Damage(self._store.describe(self._path), reason, line=self._line)
                )
            return None
