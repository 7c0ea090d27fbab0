"""Runs in Burn's layout: `<split>/epoch-<n>/<name>.log`, with no step and no time."""

import re
from collections import defaultdict
from posixpath import dirname
from urllib.parse import unquote

import numpy as np

from aiotb.format import lines
from aiotb.format.points import NO_EPOCH, Key
from aiotb.history.series import Series
from aiotb.storage import Store, naming

_PATH = re.compile(r"(?:(.*?)/)??(?:epoch-(\d{1,18})/)?([^/]+)\.log", re.ASCII | re.DOTALL)


class TextLogs:
    def __init__(self, store: Store, paths: list[str]) -> None:
        self._store = store
        self._files: dict[Key, list[tuple[int, str]]] = defaultdict(list)
        for path in paths:
            if match := _PATH.fullmatch(path or store.location.rpartition("/")[2]):
                split, epoch, name = match.groups()
                key = Key(unquote(name), split and unquote(split))
                self._files[key].append((NO_EPOCH if epoch is None else int(epoch), path))

    def keys(self) -> list[Key]:
        return [key for key in self._files if self._holds_numbers(key)]

    def series(self, key: Key, *, raw: bool) -> Series | None:
        """Entries are numbered from 0, on through the epochs."""
        if not self._holds_numbers(stored := spelled(key)):
            return None
        rows = [
            (epoch, *entry)
            for epoch, path in sorted(self._files[stored])
            for entry in self._entries(path, raw)
        ]
        epochs, values, counts = map(np.array, zip(*rows, strict=True))
        return Series(key, np.arange(len(rows)), values, np.full(len(rows), np.nan), counts, epochs)

    def _holds_numbers(self, key: Key) -> bool:
        """A run's directory often has a `.log` of console output, too."""
        for _, path in sorted(self._files.get(key, ())):
            if first := _text(self._store.read(path, 0, 4096)).strip().splitlines()[:1]:
                return lines.decode(first[0]) is not None
        return False

    def _entries(self, path: str, raw: bool) -> list[tuple[float, int]]:
        entries = []
        for number, line in enumerate(_text(self._store.read(path)).splitlines(), 1):
            if (entry := lines.decode(line)) is not None:
                entries.append(entry)
            elif line.strip():
                raise ValueError(
                    f"{self._store.describe(path)}, line {number}: {line[:60]!r} is neither "
                    "a number such as 0.5 nor a mean and its count such as 0.5,32"
                )
        if entries and entries[-1].weight is None and not raw:
            return [(entries[-1].value, sum(entry.weight or 0 for entry in entries) or 1)]
        return [(value, 1 if weight is None else weight) for value, weight in entries]


def spelled(key: Key) -> Key:
    """The key that a text log would be listed under."""
    path = naming.text_path(key, None)
    return Key(
        unquote(path.rpartition("/")[2].removesuffix(".log")), unquote(dirname(path)) or None
    )


def _text(data: bytes) -> str:
    return data.decode("utf-8-sig", errors="replace")
