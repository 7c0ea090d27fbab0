"""A run in a bucket that is mounted as a directory, by Cloud Storage FUSE or Mountpoint for S3.

Such a mount uploads a file when it is closed, so a file that is held open stores nothing. It may
also forbid renaming, deleting, and writing to a file that was closed. The run is therefore written
as it would be at the bucket's URL: each batch becomes a new file, which is written once, whole.
"""

import errno
import os
import re
import time
from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path, PurePath
from typing import NamedTuple

from aiotb.storage.local import LocalStore
from aiotb.storage.store import BUCKET_INTERVAL, Appender, SealedError, Segment, pause_after

_MOUNT_TABLE = "/proc/self/mounts"
_MOUNTPOINT = "mountpoint-s3"
# Each names itself in the table, as the mount's source or as its type after "fuse.".
_DRIVERS = {_MOUNTPOINT, "gcsfuse", "blobfuse2", "s3fs"}


class _Mount(NamedTuple):
    directory: str
    driver: str | None
    """None unless a bucket is mounted here."""


def local_store(path: str) -> LocalStore:
    """The store for a path, on a disk or in a mounted bucket.

    This runs on the caller's thread. It reads the kernel's table of mounts, and it touches a disk
    only on a machine that has a bucket mounted, to see whether a link leads there.
    """
    store = LocalStore(path)
    mounts = _mounts()
    if not any(mount.driver for mount in mounts):
        return store
    driver = _driver_at(store.location, mounts)
    if driver is None:
        driver = _driver_at(os.path.realpath(store.location), mounts)
    return store if driver is None else MountedBucket(path, driver)


class MountedBucket(LocalStore):
    appendable = False
    flush_interval = BUCKET_INTERVAL

    def __init__(self, path: str, driver: str) -> None:
        super().__init__(path)
        self.reopens_files = driver != _MOUNTPOINT

    def prepare(self) -> None:
        """A file made as a test might be there for good, so the first real write is the test."""
        os.makedirs(self.location, exist_ok=True)

    def read(self, path: str, start: int = 0, stop: int | None = None) -> bytes:
        """Mountpoint lists a file that is being uploaded, but refuses to read it until the end."""
        tries = 0
        while True:
            try:
                return super().read(path, start, stop)
            except PermissionError as error:
                tries += 1
                pause = pause_after(tries)
                if error.errno != errno.EPERM or pause is None:
                    raise
            time.sleep(pause)

    def put(self, path: str, data: bytes) -> None:
        """An upload is atomic, so this needs no draft to rename."""
        target = Path(self.describe(path))
        target.parent.mkdir(parents=True, exist_ok=True)
        try:
            with target.open("wb") as file:
                file.write(data)
                file.flush()
                os.fsync(file.fileno())  # Mountpoint uploads here, and Cloud Storage FUSE at close
        except PermissionError as error:
            if error.errno == errno.EPERM and target.exists():
                raise SealedError(str(target), target.stat().st_size) from error
            raise

    def appender(self, path: str, *, exclusive: bool) -> Appender:
        if exclusive:
            return Segment(partial(self.put, path))
        return super().appender(path, exclusive=False)

    def sync(self, paths: Iterable[str]) -> Iterator[None]:
        """What was uploaded is durable already, and Mountpoint would not open it again."""
        yield from ()


def _mounts() -> list[_Mount]:
    """In the order in which they were mounted. Only Linux has the table."""
    try:
        with open(_MOUNT_TABLE, "rb") as table:
            lines = table.read().splitlines()
    except OSError:
        return []
    return [_parsed(os.fsdecode(line)) for line in lines]


def _parsed(line: str) -> _Mount:
    source, directory, kind = line.split(" ")[:3]
    directory = re.sub(r"\\([0-7]{3})", lambda octal: chr(int(octal[1], 8)), directory)
    names = _DRIVERS & {source, kind.removeprefix("fuse.")}
    return _Mount(directory, names.pop() if names and kind.startswith("fuse") else None)


def _driver_at(path: str, mounts: list[_Mount]) -> str | None:
    """The deepest mount above the path decides, and of two in one place the later."""
    above = [mount for mount in mounts if PurePath(path).is_relative_to(mount.directory)]
    above.sort(key=lambda mount: len(mount.directory))
    return above[-1].driver if above else None
