"""A run on a file system, written through raw descriptors."""

import contextlib
import errno
import logging
import os
import sys
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from posixpath import join

from aiotb.storage.store import Appender, Store, is_log_file

if sys.platform != "win32":
    import resource

_MOST_HELD = 256  # more would push the program's own descriptors past what select() can watch
_APPEND = os.O_WRONLY | os.O_APPEND | getattr(os, "O_BINARY", 0)
# A directory that is gone, is not ours, or is on a file system with no such operation.
_CANNOT_BE_SYNCED = {errno.ENOENT, errno.EACCES, errno.EINVAL, errno.EROFS, errno.ENOTSUP}

_held: dict["_LocalFile", int] = {}  # the descriptors that all loggers of this process keep open


class LocalStore(Store):
    def __init__(self, path: str) -> None:
        if not path or "\0" in path:
            raise ValueError(f"{path!r} is not a path")
        self.location = os.path.abspath(os.path.expanduser(path))

    def describe(self, path: str) -> str:
        """Names within a run are UTF-8 on disk, whatever the locale."""
        return super().describe(os.fsdecode(path.encode(errors="surrogateescape")))

    def prepare(self) -> None:
        os.makedirs(self.location, exist_ok=True)
        probe = Path(self.location, f".{os.urandom(8).hex()}")
        probe.touch()
        probe.unlink()

    def walk(
        self, directory: str = "", skip: Callable[[str], bool] | None = None
    ) -> dict[str, int]:
        if os.path.isfile(self.location):
            return {"": os.path.getsize(self.location)}
        sizes: dict[str, int] = {}
        top = os.path.realpath(self.describe(directory), strict=True)
        pending, linked = [directory], {top}
        while pending:
            current = pending.pop()
            # Below the top, what vanishes or is closed to us is not part of the run.
            excused = () if current == directory else (FileNotFoundError, PermissionError)
            with contextlib.suppress(*excused), os.scandir(self.describe(current)) as entries:
                for entry in entries:
                    path = join(current, os.fsencode(entry.name).decode(errors="surrogateescape"))
                    if is_log_file(entry.name) and entry.is_file():
                        with contextlib.suppress(FileNotFoundError):
                            sizes[path] = entry.stat().st_size
                    elif not entry.is_dir() or (skip and skip(path)):
                        continue
                    elif not entry.is_symlink() or _leads_away(entry, linked):
                        pending.append(path)
        return sizes

    def names(self, directory: str) -> list[str]:
        try:
            return os.listdir(self.describe(directory))
        except FileNotFoundError:
            return []

    def read(self, path: str, start: int = 0, stop: int | None = None) -> bytes:
        with open(self.describe(path), "rb") as file:
            file.seek(start)
            return file.read(-1 if stop is None else stop - start)

    def put(self, path: str, data: bytes) -> None:
        target = Path(self.describe(path))
        target.parent.mkdir(parents=True, exist_ok=True)
        draft = target.with_name(f".{os.urandom(8).hex()}")
        try:
            draft.write_bytes(data)
            _fsync(draft, _APPEND)
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)

    def appender(self, path: str, *, exclusive: bool) -> Appender:
        return _LocalFile(self.describe(path), exclusive)

    def sync(self, paths: Iterable[str]) -> Iterator[None]:
        files = [Path(self.describe(path)) for path in paths]
        for file in files:
            with contextlib.suppress(FileNotFoundError):  # deleted since
                _fsync(file, _APPEND)
            yield
        for directory in {parent for file in files for parent in file.parents}:
            try:
                _fsync(directory, os.O_RDONLY)
            except OSError as error:
                if error.errno not in _CANNOT_BE_SYNCED:
                    raise
            yield


class _LocalFile(Appender):
    def __init__(self, path: str, exclusive: bool) -> None:
        self._path = path
        self._creation = os.O_CREAT | (os.O_EXCL if exclusive else 0)
        self._size = 0

    def append(self, data: memoryview) -> int:
        if (descriptor := _held.get(self)) is None:
            descriptor = self._open()
            if len(_held) >= _allowance():  # unlike evicting the oldest, this suits keys that cycle
                return self._append_and_close(descriptor, data)
            _held[self] = descriptor
        elif not os.fstat(descriptor).st_nlink:
            raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), self._path)
        self._size += (written := os.write(descriptor, data))
        return written

    def release(self) -> None:
        if (descriptor := _held.pop(self, None)) is not None:
            try:
                os.close(descriptor)
            except OSError as error:
                logging.getLogger("aiotb").error("The end of %s may be lost: %s", self._path, error)

    def _open(self) -> int:
        if not self._creation:
            return os.open(self._path, _APPEND)
        os.makedirs(os.path.dirname(self._path), exist_ok=True)
        descriptor = os.open(self._path, _APPEND | self._creation, 0o666)
        self._creation, self._size = 0, os.lseek(descriptor, 0, os.SEEK_END)
        return descriptor

    def _append_and_close(self, descriptor: int, data: memoryview) -> int:
        try:
            try:
                written = os.write(descriptor, data)
            finally:
                os.close(descriptor)
        except OSError:  # NFS reports a failure at closing, whatever it stored before that
            if (written := os.path.getsize(self._path) - self._size) <= 0:
                raise
        self._size += written
        return written


def _leads_away(link: os.DirEntry[str], walked: set[str]) -> bool:
    """Whether a link's target is neither inside nor above a tree that is already being walked."""
    target = Path(os.path.realpath(link))
    if any(target.is_relative_to(tree) or Path(tree).is_relative_to(target) for tree in walked):
        return False
    walked.add(str(target))
    return True


def _allowance() -> int:
    if sys.platform == "win32":
        return _MOST_HELD
    limit = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
    return _MOST_HELD if limit == resource.RLIM_INFINITY else min(_MOST_HELD, limit // 4)


def _fsync(path: Path, flags: int) -> None:
    descriptor = os.open(path, flags)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def _release_inherited() -> None:
    for file in list(_held):
        file.release()


if sys.platform != "win32":
    os.register_at_fork(after_in_child=_release_inherited)
