"""Runs in Burn's layout: `<split>/epoch-<n>/<name>.log`, with no step and no time."""

import re
from collections import defaultdict
from collections.abc import Iterable
from posixpath import dirname
from typing import NamedTuple
from urllib.parse import unquote

import numpy as np

from aiotb.errors import DamageWarning
from aiotb.format import lines
from aiotb.format.points import NO_EPOCH, Key
from aiotb.messages import warn
from aiotb.reading.series import Series, by_step
from aiotb.reading.source import Source
from aiotb.storage import naming
from aiotb.storage.store import Store

_PATH = re.compile(
    r"(?:rank-(\d{1,9})/)?(?:(.*?)/)??(?:epoch-(\d{1,18})/)?([^/]+)\.log", re.ASCII | re.DOTALL
)
_CONSOLE = re.compile(r"(std(out|err)|console|nohup|slurm-\d+)", re.IGNORECASE)
_SAMPLE = 4096  # bytes that tell a metric from console output


class TextLog(NamedTuple):
    epoch: int
    rank: int
    path: str
    key: Key


class TextLogs(Source):
    def __init__(self, store: Store, paths: Iterable[str], beside_events: bool = False) -> None:
        self._store, self._beside_events = store, beside_events
        self.files = sorted(filter(None, (_described(store, path) for path in paths)))
        self._by_key: dict[Key, list[TextLog]] = defaultdict(list)
        for file in self.files:
            self._by_key[file.key].append(file)

    def keys(self) -> list[Key]:
        return [key for key, files in self._by_key.items() if self._hold_numbers(files)]

    def has_epochs(self) -> bool:
        return any(file.epoch != NO_EPOCH for file in self.files)

    def series(self, key: Key, rank: int | None = None, *, raw: bool) -> Series | None:
        """Points are numbered from 0, on through the epochs. Ranks merge point by point."""
        files = self._by_key.get(spelled(key)) or self._by_key.get(key, [])
        files = [file for file in files if rank in (None, file.rank)]
        # In an epoch's directory a file is surely a metric, so a bad line is worth naming.
        if all(file.epoch == NO_EPOCH for file in files) and not self._hold_numbers(files):
            return None
        rows: list[tuple[int, float, int, int]] = []
        epoch, first_step, next_step = None, 0, 0
        for file in files:
            if file.epoch != epoch:
                epoch, first_step = file.epoch, next_step
            points = self._points(file.path, raw)
            rows += [(step, *point, file.epoch) for step, point in enumerate(points, first_step)]
            next_step = max(next_step, first_step + len(points))
        columns = list(zip(*rows, strict=True)) or [()] * 4
        steps, values, counts, epochs = map(np.array, columns, ("i8", "f8", "i8", "i8"))
        ranks = tuple(sorted({file.rank for file in files}))
        series = Series(key, steps, values, np.full(len(rows), np.nan), counts, epochs, ranks=ranks)
        return by_step(series, "mean") if len(ranks) > 1 and not raw else series

    def _hold_numbers(self, files: list[TextLog]) -> bool:
        """Whether the first lines are points. Other `.log` files hold console output or words.

        One point is enough in an epoch's folder. Elsewhere half of the lines must be points. Beside
        event files all must be, since a console log is far more likely there than a damaged metric.
        """
        for file in files:
            if file.epoch == NO_EPOCH and _CONSOLE.fullmatch(file.key.name):
                return False
            sample = _finished_lines(self._store.read(file.path, 0, _SAMPLE))
            is_point = [lines.decode(line) is not None for line in sample if line.strip()]
            numbers, words = sum(is_point), len(is_point) - sum(is_point)
            if file.epoch != NO_EPOCH and numbers:
                return True
            if file.epoch == NO_EPOCH and is_point:
                return not words if self._beside_events else numbers >= words
        return False

    def _points(self, path: str, raw: bool) -> list[tuple[float, int]]:
        points, bad_lines = [], []
        for number, line in enumerate(_finished_lines(self._store.read(path)), 1):
            point = lines.decode(line)
            if point is not None:
                points.append(point)
            elif line.strip():
                bad_lines.append((number, line))
        if bad_lines:
            (number, line), more = bad_lines[0], len(bad_lines) - 1
            warn(
                f"{self._store.describe(path)}, line {number}: {line[:60]!r} is neither a number "
                "such as 0.5 nor a mean and its count such as 0.5,32, and is left out"
                + (f" with {more:,} more like it" if more else ""),
                DamageWarning,
            )
        # A last line such as "0.85,final" is the value of the whole epoch, and replaces the others.
        if points and points[-1].weight is None and not raw:
            return [(points[-1].value, sum(point.weight or 0 for point in points) or 1)]
        # A mean of no items says nothing, and is often NaN.
        return [(value, weight or 1) for value, weight in points if weight != 0]


def spelled(key: Key) -> Key:
    """The key that a text log would be listed under."""
    path = naming.text_path(key, None)
    return Key(
        unquote(path.rpartition("/")[2].removesuffix(".log")), unquote(dirname(path)) or None
    )


def _described(store: Store, path: str) -> TextLog | None:
    match = _PATH.fullmatch(path or store.location.rpartition("/")[2])
    if not match:
        return None
    rank, split, epoch, name = match.groups()
    key = Key(unquote(name), split and unquote(split))
    return TextLog(NO_EPOCH if epoch is None else int(epoch), int(rank or 0), path, key)


def _finished_lines(data: bytes) -> list[str]:
    """An unended last line that is no point is still being written, or its writer was killed."""
    text = data.decode("utf-8-sig", errors="replace")
    written = text.splitlines()
    if text[-1:].strip() and lines.decode(written[-1]) is None:
        del written[-1]
    return written
