"""What the writer and the reader need from storage.

Paths are relative to the run and use "/". Every method blocks, and reports failure as `OSError`.
"""

import bisect
import errno
import os
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from posixpath import dirname, join
from typing import NamedTuple, TypeAlias

from aiotb.pickles import restore

BUCKET_INTERVAL = 30.0  # seconds; each interval costs a request, and leaves a file, per directory

# The seconds between tries. Together they stay well below the default `close_timeout`.
_PAUSES = (0.1, 0.2, 0.4, 0.8, 1.6, 3.2, 6.4)

# The names that other tools give their metrics. Of several in one folder, the first is read.
_OWN_NAMES = ("trainer_state.json", "metrics.csv", "progress.csv", "results.csv", "metrics.json")
COMMON_NAMES = ("trainer_log.jsonl", "scalars.json", "metrics.jsonl", "log.txt")  # above no run
METRIC_FILES = _OWN_NAMES + COMMON_NAMES
_IN_MLFLOW_RUN = re.compile(r"[/\\][0-9a-f]{32}[/\\](meta\.yaml\Z|(metrics|params|tags)[/\\])")

PathTest = Callable[[str], bool]


class Folder(NamedTuple):
    """The event files of one directory."""

    names: list[str]  # sorted
    sizes: dict[str, int]  # by name, if they came at no cost

    def has(self, name: str) -> bool:
        position = bisect.bisect_left(self.names, name)
        return self.names[position : position + 1] == [name]


Outline: TypeAlias = dict[str, Folder]
"""The directories that have event files, by path."""


class SealedError(PermissionError):
    """The file is there already, with `size` bytes, and storage does not let it be replaced."""

    def __init__(self, path: str, size: int = 0) -> None:
        super().__init__(path)
        self.errno, self.size = errno.EPERM, size

    def __str__(self) -> str:
        return f"{self.args[0]} cannot be replaced: mount the bucket with --allow-overwrite"


class Appender(ABC):
    """One file that is being written."""

    @abstractmethod
    def append(self, data: memoryview) -> int:
        """Write some of `data` and say how much. `FileNotFoundError` if the file was deleted."""

    def release(self) -> None:  # noqa: B027
        """Give up what is held open. A later `append` opens it again."""


class Store(ABC):
    location: str
    """The run, as an absolute path or a URL."""

    appendable = True
    """If not, each file takes one `append`, whole; after a failure, it is given whole again."""

    reopens_files = True
    """Whether a file that was closed can be added to later, as text output needs."""

    is_write_only = False
    """Set by `prepare` if listing is refused. `names` then finds nothing, and `walk` fails."""

    flush_interval = 0.25
    """The default, in seconds."""

    @abstractmethod
    def prepare(self) -> None:
        """Make the run's directory if need be, and prove that it can be written."""

    @abstractmethod
    def walk(
        self, directory: str = "", skip: PathTest | None = None, also: PathTest | None = None
    ) -> dict[str, int]:
        """The path and size of every log file below `directory`, outside skipped directories.

        `also` says which other files to list, by their paths.
        If the location is itself a file, its path is "". `FileNotFoundError` if nothing is there.
        """

    def outline(self, directory: str, skip: Callable[[str], bool] | None = None) -> Outline:
        """The event files that `walk` finds, for a caller who needs the sizes of only a few."""
        found: dict[str, dict[str, int]] = {}
        for path, size in self.walk(directory, skip).items():
            folder, _, name = path.rpartition("/")
            if "tfevents" in name:
                found.setdefault(folder, {})[name] = size
        return {folder: Folder(sorted(sizes), sizes) for folder, sizes in found.items()}

    def size(self, path: str) -> int:
        return len(self.read(path))

    @abstractmethod
    def names(self, directory: str) -> list[str]:
        """The names in one directory, which need not exist."""

    @abstractmethod
    def read(self, path: str, start: int = 0, stop: int | None = None) -> bytes: ...

    @abstractmethod
    def put(self, path: str, data: bytes) -> None:
        """Write or replace a whole file that is no event file, atomically."""

    @abstractmethod
    def appender(self, path: str, *, exclusive: bool) -> Appender:
        """An exclusive file is new. Nothing is made before the first `append`."""

    def sync(self, paths: Iterable[str]) -> Iterator[None]:
        """Make these files and their directories survive a power cut. Yields after each."""
        yield from ()

    def parent(self) -> "Store":
        """The directory that the location lies in. A run in memory lies in none."""
        raise FileNotFoundError(f"{self.location} lies in no directory")

    def describe(self, path: str) -> str:
        return f"{self.location.rstrip('/')}/{path}" if path else self.location


def within(store: Store, path: str) -> Store:
    """Part of a store, as a store. It shares the whole's connection, and what that has fetched."""
    return _Subfolder(store, path) if path else store


class _Subfolder(Store):
    def __init__(self, whole: Store, top: str) -> None:
        self.location, self.appendable = whole.describe(top), whole.appendable
        self.reopens_files = whole.reopens_files
        self._whole, self._top = whole, top

    def __reduce__(self) -> tuple[object, ...]:
        return restore, ("subfolder", self._whole, self._top)

    def prepare(self) -> None:
        self._whole.prepare()

    def walk(
        self, directory: str = "", skip: PathTest | None = None, also: PathTest | None = None
    ) -> dict[str, int]:
        start = len(self._top) + 1
        skipped = None if skip is None else lambda path: len(path) > start and skip(path[start:])
        others = None if also is None else lambda path: also(path[start:])
        sizes = self._whole.walk(self._path(directory), skipped, others)
        return {path[start:]: size for path, size in sizes.items()}

    def parent(self) -> Store:
        return within(self._whole, dirname(self._top))

    def names(self, directory: str) -> list[str]:
        return self._whole.names(self._path(directory))

    def read(self, path: str, start: int = 0, stop: int | None = None) -> bytes:
        return self._whole.read(self._path(path), start, stop)

    def put(self, path: str, data: bytes) -> None:
        self._whole.put(self._path(path), data)

    def appender(self, path: str, *, exclusive: bool) -> Appender:
        return self._whole.appender(self._path(path), exclusive=exclusive)

    def _path(self, path: str) -> str:
        return join(self._top, path) if path else self._top


class Segment(Appender):
    """A file of a store that is not appendable.

    Its name is unique, so it replaces only an upload of its own that seemed to have failed.
    """

    def __init__(self, upload: Callable[[bytes], None]) -> None:
        self._upload = upload

    def append(self, data: memoryview) -> int:
        self._upload(bytes(data))
        return len(data)


def is_log_file(folder: str, name: str) -> bool:
    """Whether a listing has the file. `folder` is its whole location, which MLflow's files need."""
    return (
        "tfevents" in name
        or name.endswith((".log", ".journal", ".label", ".wandb"))
        or name.lower() in METRIC_FILES
        or _IN_MLFLOW_RUN.search(f"{folder}/{name}") is not None
    )


def pause_after(tries: int) -> float | None:
    """The seconds to wait after that many refusals that mean "not now", or None to give up."""
    if tries > len(_PAUSES):
        return None
    # Ranks that were refused together must not return together, and they often share a seed.
    return _PAUSES[tries - 1] * (0.5 + os.urandom(1)[0] / 512)
