"""A run that is kept in memory."""

from pathlib import PurePosixPath
from posixpath import join, split
from typing import NoReturn

from aiotb.storage.store import Appender, PathTest, Store, is_log_file


class MemoryRun:
    """Stands where a path would, for a logger and for `read`, and touches no disk.

    It holds the very bytes that files would, so it behaves as they do, resuming included.
    """

    def __init__(self) -> None:
        self.store: Store = _MemoryStore()


class _MemoryStore(Store):
    location = "<memory>"

    def __init__(self) -> None:
        self._files: dict[str, bytearray] = {}

    def __reduce__(self) -> NoReturn:
        raise TypeError("a run in memory cannot be pickled: what a copy logged would be lost")

    def prepare(self) -> None:
        """Memory is always ready."""

    def walk(
        self, directory: str = "", skip: PathTest | None = None, also: PathTest | None = None
    ) -> dict[str, int]:
        return {
            path: len(data)
            for path, data in self._files.copy().items()
            if is_log_file(*split(path)) or (also and also(path))
            if PurePosixPath(path).is_relative_to(directory)
            if not (skip and any(skip(str(above)) for above in PurePosixPath(path).parents))
        }

    def names(self, directory: str) -> list[str]:
        prefix = join(directory, "")
        below = [path.removeprefix(prefix) for path in list(self._files) if path.startswith(prefix)]
        return sorted({path.partition("/")[0] for path in below})

    def read(self, path: str, start: int = 0, stop: int | None = None) -> bytes:
        if path not in self._files:
            raise FileNotFoundError(self.describe(path))
        return bytes(self._files[path][start:stop])

    def put(self, path: str, data: bytes) -> None:
        self._files[path] = bytearray(data)

    def appender(self, path: str, *, exclusive: bool) -> Appender:
        return _MemoryFile(self._files, path)


class _MemoryFile(Appender):
    def __init__(self, files: dict[str, bytearray], path: str) -> None:
        self._files, self._path = files, path

    def append(self, data: memoryview) -> int:
        self._files.setdefault(self._path, bytearray()).extend(data)
        return len(data)
