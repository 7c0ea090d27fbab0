"""A run on a file system, written through raw descriptors.

Event files are held open, so a steady write costs two system calls: one sees whether the file was
deleted, and one writes. A held file goes with its run if the run is moved. Before the store uses a
path again, it therefore checks that the run is still there, and follows it if it is not.
"""

import contextlib
import errno
import os
import sys
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from aiotb.messages import log
from aiotb.pickles import restore
from aiotb.storage import local_listing
from aiotb.storage.store import Appender, Outline, PathTest, Store

if sys.platform != "win32":
    import fcntl
    import resource

_MOST_HELD = 256  # more would push the program's own descriptors past what select() can watch
_APPEND = os.O_WRONLY | os.O_APPEND | getattr(os, "O_BINARY", 0)
# A directory that is gone, is not ours, or is on a file system with no such operation.
_CANNOT_BE_SYNCED = {errno.ENOENT, errno.EACCES, errno.EINVAL, errno.EROFS, errno.ENOTSUP}

_held: dict["_LocalFile", int] = {}  # the descriptors that all loggers of this process keep open


class LocalStore(Store):
    _identity: tuple[int, int] | None = None  # of the run's directory, once it is prepared
    _is_known_lost = False

    def __init__(self, path: str) -> None:
        if not path or "\0" in path:
            raise ValueError(f"{path!r} is not a path")
        self.location = os.path.abspath(os.path.expanduser(path))

    def __reduce__(self) -> tuple[object, ...]:
        return restore, ("store", self.location)

    def describe(self, path: str) -> str:
        """Names within a run are UTF-8 on disk, whatever the locale."""
        if not path.isascii():
            path = os.fsdecode(path.encode(errors="surrogateescape"))
        return super().describe(path)

    def prepare(self) -> None:
        self.follow_move()
        os.makedirs(self.location, exist_ok=True)
        _prove_writable(self.location)
        self._identity = _identity_of(self.location)

    def follow_move(self, *, warn_if_lost: bool = True) -> bool:
        """If the run was moved while open, go on where it is now, and return True."""
        origin = self.location
        if self._identity is None or self._identity == _identity_of(origin):
            return False
        held = {file: descriptor for file, descriptor in _held.copy().items() if file.store is self}
        for file, descriptor in held.items():
            run = _run_around(descriptor, file.path)
            if run is not None and _identity_of(run) == self._identity:
                log.warning("%s was moved to %s; writing goes on there", origin, run)
                self.location = run
                return True
        if not (warn_if_lost or os.path.isdir(origin)):
            self._is_known_lost = True
            return False  # only a new file brings a deleted run back; a heartbeat must not
        was_known_lost, self._is_known_lost = self._is_known_lost, False
        # Some file systems renumber a directory in which nothing is open.
        if warn_if_lost and not was_known_lost and (held or not os.path.isdir(origin)):
            log.warning(
                "%s was moved or deleted; new files go to a new folder of that name", origin
            )
        with contextlib.suppress(OSError):  # the write that follows reports it
            os.makedirs(origin, exist_ok=True)
        self._identity = _identity_of(origin) or self._identity
        return False

    def walk(
        self, directory: str = "", skip: PathTest | None = None, also: PathTest | None = None
    ) -> dict[str, int]:
        self.follow_move()
        if os.path.isfile(self.location):
            return {"": os.path.getsize(self.location)}
        return local_listing.walk(self, directory, skip, also)

    def outline(self, directory: str, skip: Callable[[str], bool] | None = None) -> Outline:
        self.follow_move()
        return local_listing.outline(self, directory, skip)

    def size(self, path: str) -> int:
        """0 for a file that has been deleted."""
        try:
            return os.path.getsize(self.describe(path))
        except FileNotFoundError:
            return 0

    def parent(self) -> Store:
        return LocalStore(os.path.dirname(self.location))

    def names(self, directory: str) -> list[str]:
        self.follow_move()
        try:
            return os.listdir(self.describe(directory))
        except FileNotFoundError:
            return []

    def read(self, path: str, start: int = 0, stop: int | None = None) -> bytes:
        self.follow_move()
        with open(self.describe(path), "rb") as file:
            file.seek(start)
            return file.read(-1 if stop is None else stop - start)

    def put(self, path: str, data: bytes) -> None:
        self.follow_move()
        target = Path(self.describe(path))
        target.parent.mkdir(parents=True, exist_ok=True)
        draft = target.with_name(f".{os.urandom(8).hex()}")
        try:
            draft.write_bytes(data)
            _sync_file(draft)
            draft.replace(target)
        except BaseException:
            with contextlib.suppress(OSError):
                draft.unlink()
            raise

    def appender(self, path: str, *, exclusive: bool) -> Appender:
        return _LocalFile(self, path, exclusive)

    def sync(self, paths: Iterable[str]) -> Iterator[None]:
        self.follow_move()
        files = [Path(self.describe(path)) for path in paths]
        for file in files:
            with contextlib.suppress(FileNotFoundError):  # deleted since
                _sync_file(file)
            yield
        for directory in {parent for file in files for parent in file.parents}:
            _sync_directory(directory)
            yield


class _LocalFile(Appender):
    def __init__(self, store: LocalStore, path: str, exclusive: bool) -> None:
        self.store, self.path = store, path
        self._creation = os.O_CREAT | (os.O_EXCL if exclusive else 0)
        self._size = 0

    def append(self, data: memoryview) -> int:
        descriptor = _held.get(self)
        if descriptor is None:
            descriptor = self._open()
            if len(_held) >= _allowance():  # unlike evicting the oldest, this suits keys that cycle
                return self._append_and_close(descriptor, data)
            _held[self] = descriptor
        elif not os.fstat(descriptor).st_nlink:
            self.store.follow_move(warn_if_lost=False)  # the sink warns of a file that is gone
            raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), self._place())
        written = os.write(descriptor, data)
        self._size += written
        return written

    def release(self) -> None:
        descriptor = _held.pop(self, None)
        if descriptor is not None:
            try:
                os.close(descriptor)
            except OSError as error:
                log.error("The end of %s may be lost: %s", self._place(), error)

    def _place(self) -> str:
        return self.store.describe(self.path)

    def _open(self) -> int:
        if self._creation:
            return self._create()
        try:
            return os.open(self._place(), _APPEND)
        except FileNotFoundError:
            self.store.follow_move(warn_if_lost=False)
            return os.open(self._place(), _APPEND)

    def _create(self) -> int:
        self.store.follow_move()
        descriptor = self._make_file()
        self._creation, self._size = 0, os.lseek(descriptor, 0, os.SEEK_END)
        return descriptor

    def _make_file(self) -> int:
        place, flags = self._place(), _APPEND | self._creation
        try:
            return os.open(place, flags, 0o666)
        except FileNotFoundError:
            os.makedirs(os.path.dirname(place), exist_ok=True)
        return os.open(place, flags, 0o666)

    def _append_and_close(self, descriptor: int, data: memoryview) -> int:
        try:
            try:
                written = os.write(descriptor, data)
            finally:
                os.close(descriptor)
        except OSError:  # NFS reports a failure at closing, whatever it stored before that
            written = os.path.getsize(self._place()) - self._size
            if written <= 0:
                raise
        self._size += written
        return written


def _sync_file(path: Path) -> None:
    _sync(path, os.O_WRONLY | os.O_APPEND)  # Windows syncs only what is open for writing


def _sync_directory(path: Path) -> None:
    try:
        _sync(path, os.O_RDONLY)
    except OSError as error:
        if error.errno not in _CANNOT_BE_SYNCED:
            raise


def _sync(path: Path, flags: int) -> None:
    descriptor = os.open(path, flags)
    try:
        os.fsync(descriptor)
        if sys.platform == "darwin":
            # There, fsync stops at the drive's cache. Network file systems refuse to go further.
            try:
                fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)
            except OSError as error:
                if error.errno not in (errno.ENOTSUP, errno.ENOTTY, errno.EINVAL):
                    raise
    finally:
        os.close(descriptor)


def _prove_writable(directory: str) -> None:
    """Make a file there. Where possible it has no name, since deleting may be forbidden."""
    if sys.platform == "linux":
        with contextlib.suppress(OSError):
            os.close(os.open(directory, os.O_TMPFILE | os.O_WRONLY))
            return
    probe = Path(directory, f".{os.urandom(8).hex()}")
    probe.touch()
    with contextlib.suppress(OSError):
        probe.unlink()


def _identity_of(directory: str) -> tuple[int, int] | None:
    try:
        status = os.stat(directory)
    except OSError:
        return None
    return status.st_dev, status.st_ino


def _run_around(descriptor: int, path: str) -> str | None:
    """Where the run is now, given its open file at `path`. Only Linux can tell."""
    try:
        place = os.readlink(f"/proc/self/fd/{descriptor}")
    except OSError:
        return None
    return place.rsplit("/", path.count("/") + 1)[0]


def _allowance() -> int:
    if sys.platform == "win32":
        return _MOST_HELD
    limit = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
    return _MOST_HELD if limit == resource.RLIM_INFINITY else min(_MOST_HELD, limit // 4)


def _release_inherited() -> None:
    for file in list(_held):
        file.release()


if sys.platform != "win32":
    os.register_at_fork(after_in_child=_release_inherited)
