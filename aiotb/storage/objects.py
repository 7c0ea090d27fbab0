"""A run behind an fsspec URL, such as a bucket. Objects are uploaded whole and never grow."""

import contextlib
import os
import re
from collections import defaultdict
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import PurePosixPath
from posixpath import basename, dirname, split
from typing import Any

from aiotb.format.secrets import masked
from aiotb.messages import log
from aiotb.pickles import is_for_another_process, restore
from aiotb.storage import naming, urls
from aiotb.storage.connection import Connection
from aiotb.storage.store import BUCKET_INTERVAL, Appender, PathTest, Segment, Store, is_log_file

_HUB_REPOSITORY = re.compile(r"(^|::)hf://(?!buckets/)")
_HUB_INTERVAL = 300.0  # seconds, as between the commits of the Hub's own scheduler
_LARGEST_REMEMBERED = 1 << 20  # bytes
_MOST_HELD, _LARGEST_FILE = 1 << 26, 1 << 20  # bytes, for reading ahead
_MOST_AT_ONCE = 64

_credentials: dict[str, tuple[str, Mapping[str, Any]]] = {}  # by their masked form


class ObjectStore(Store):
    appendable = reopens_files = False

    def __init__(self, url: str, storage_options: Mapping[str, Any] = {}) -> None:
        self.location = urls.redacted(url)
        self._is_hub_repository = _HUB_REPOSITORY.search(url) is not None
        self.flush_interval = _HUB_INTERVAL if self._is_hub_repository else BUCKET_INTERVAL
        self._arguments = (url, storage_options)
        self._connection = Connection(url, storage_options)
        self._ahead = _ReadAhead(self._fetch)
        self._remembered: dict[str, bytes] = {}  # what `put` wrote, if it cannot be read back

    def __reduce__(self) -> tuple[Any, ...]:
        """A pickle may end up in a checkpoint, so only one for another process has credentials."""
        url, options = self._arguments
        safe = self.location, masked(options, "storage_options")
        if safe == (url, options) or is_for_another_process():
            return restore, ("store", url, options)
        _credentials[repr(safe)] = self._arguments
        return restore, ("masked store", *safe)

    def prepare(self) -> None:
        probe = f".{os.urandom(8).hex()}"
        self._upload(probe, b"")
        try:
            self._connection.call(lambda system, root: system.rm_file(_below(root, probe)))
        except OSError:  # logging needs no right to delete, but other rights may be missing too
            self._see_if_write_only()
        if self._is_hub_repository:
            log.warning(
                "%s is a repository: each file of each batch is a commit, and the Hub limits "
                'those. Log to hf://buckets/ instead, or pass layout="run" and flush seldom.',
                self.location,
            )

    def walk(
        self, directory: str = "", skip: PathTest | None = None, also: PathTest | None = None
    ) -> dict[str, int]:
        objects = self._connection.call(partial(_objects_below, directory, skip))
        if not (objects or skip):
            raise FileNotFoundError(f"there is nothing at {self.describe(directory)}")
        sizes = {
            path: size
            for path, size in objects.items()
            if not path or is_log_file(*split(self.describe(path))) or (also and also(path))
            if not (skip and any(skip(str(above)) for above in PurePosixPath(path).parents[:-1]))
        }
        self._ahead.expect(sizes)
        return sizes

    def parent(self) -> Store:
        url, storage_options = self._arguments
        return ObjectStore(url.rpartition("/")[0], storage_options)

    def names(self, directory: str) -> list[str]:
        def request(system: Any, root: str) -> list[str]:
            system.invalidate_cache()
            found = system.ls(_below(root, directory), detail=False)
            return [basename(name.rstrip("/")) for name in found]

        if self.is_write_only:
            return []
        with contextlib.suppress(FileNotFoundError):
            return self._connection.call(request)
        return []

    def read(self, path: str, start: int = 0, stop: int | None = None) -> bytes:
        def request(system: Any, root: str) -> bytes:
            if stop is None:  # S3 refuses any range of an empty object
                return bytes(system.cat_file(_below(root, path))[start:])
            return bytes(system.cat_file(_below(root, path), start=start, end=stop))

        if self.is_write_only:
            if path not in self._remembered:
                raise FileNotFoundError(f"{self.describe(path)} cannot be read back")
            return self._remembered[path][start:stop]
        if stop is not None:
            held = self._ahead.whole(path)
            if stop <= max(start, len(held)):
                return held[start:stop]
        return self._connection.call(request)

    def put(self, path: str, data: bytes) -> None:
        self._upload(path, data)
        # A file such as the projector's list is read back in order to be extended.
        if self.is_write_only and len(data) <= _LARGEST_REMEMBERED:
            self._remembered[path] = data

    def appender(self, path: str, *, exclusive: bool) -> Appender:
        return Segment(partial(self._upload, path))

    def _upload(self, path: str, data: bytes) -> None:
        self._connection.call(partial(_upload, path, data))

    def _see_if_write_only(self) -> None:
        try:
            self.names("")
        except PermissionError:
            self.is_write_only = True
            log.warning(
                "%s can be written but not listed. Logging works, but it supersedes nothing that "
                "is there already, and read() fails.",
                self.location,
            )

    def _fetch(self, sizes: Mapping[str, int]) -> dict[str, bytes]:
        """Side by side. What fails is left out, and is tried again by whoever needs it."""

        def request(system: Any, root: str) -> Any:
            paths = [_below(root, path) for path in sizes]
            return system.cat_ranges(paths, [0] * len(paths), [*sizes.values()], on_error="return")

        found = self._connection.call(request)
        return {path: got for path, got in zip(sizes, found, strict=True) if isinstance(got, bytes)}


class _ReadAhead:
    """Fetches small event files many at a time: read in turn, each would cost a round trip.

    Event files only grow, so bytes once fetched stay right while the listed size stands.
    """

    def __init__(self, fetch: Callable[[Mapping[str, int]], dict[str, bytes]]) -> None:
        self._fetch = fetch
        self._batches: dict[str, dict[str, int]] = {}  # by each path in them
        self._newest: set[str] = set()  # a writer's last points in a directory, and its last notes
        self._held: dict[str, bytes] = {}
        self._held_bytes = 0

    def expect(self, sizes: Mapping[str, int]) -> None:
        """Plan for a new listing. A key's files are read together, across ranks and by name."""
        groups = defaultdict(list)
        for path in sorted(sizes, key=basename):
            if "tfevents" in basename(path) and 0 < sizes[path] <= _LARGEST_FILE:
                groups[naming.hinted(path)[1] or dirname(path)].append(path)
        batches = {}
        for paths in groups.values():
            # A reader may be in every group at once, and one batch of each must then fit.
            fitting = _MOST_HELD // (2 * len(groups) * max(sizes[path] for path in paths))
            length = max(1, min(fitting, _MOST_AT_ONCE))
            for start in range(0, len(paths), length):
                batch = {path: sizes[path] for path in paths[start : start + length]}
                batches.update(dict.fromkeys(batch, batch))
        self._batches = batches
        by_writer = defaultdict(list)
        for path in sorted(path for path in batches if naming.hinted(path)[1]):
            by_writer[dirname(path), naming.mark_in(path)].append(path)
        self._newest = {path for own in by_writer.values() for path in own[-2:]}

    def whole(self, path: str) -> bytes:
        """The file as far as it was listed, or nothing if it has to be read by itself."""
        if (batch := self._batches.get(path)) is None:
            return b""
        if len(data := self._held.get(path, b"")) == batch[path]:
            return data
        if path in self._newest:  # whoever begins with it is only after the directory's keys
            batch = {path: batch[path]}
        if self._held_bytes > _MOST_HELD:
            self._held, self._held_bytes = {}, 0
        fetched = self._fetch(
            {
                other: size
                for other, size in batch.items()
                if len(self._held.get(other, b"")) != size
            }
        )
        self._held.update(fetched)
        self._held_bytes += sum(map(len, fetched.values()))
        return fetched.get(path, b"")


def _upload(path: str, data: bytes, system: Any, root: str) -> None:
    target = _below(root, path)
    try:
        system.pipe_file(target, data)
    except FileNotFoundError:
        # Some file systems have real directories. On the others this would make a bucket.
        bucket = target[: target.find("/", 1)]
        if not system.isdir(bucket):
            raise FileNotFoundError(
                f"the bucket {bucket!r} does not exist: create it first"
            ) from None
        system.makedirs(dirname(target), exist_ok=True)
        system.pipe_file(target, data)


def _objects_below(
    directory: str, skip: Callable[[str], bool] | None, system: Any, root: str
) -> dict[str, int]:
    system.invalidate_cache()
    top = _below(root, directory)
    objects = _all_below(system, root, top, skip) if skip else system.find(top, detail=True)
    if isinstance(objects, list):  # adlfs gives no details when it is asked about one file
        objects = {name: system.info(name) for name in objects}
    return {
        _relative(name, root): int(about["size"])
        for name, about in objects.items()
        if not name.endswith("/")  # some tools mark a folder with an empty object
    }


def _all_below(system: Any, root: str, top: str, skip: Callable[[str], bool]) -> dict[str, Any]:
    """Skipped directories at the top are never listed: other ranks may hold a million objects."""
    entries = system.ls(top, detail=True)
    folders = [entry["name"] for entry in entries if entry["type"] == "directory"]
    wanted = [folder for folder in folders if not skip(_relative(folder, root))]
    objects = {entry["name"]: entry for entry in entries if entry["type"] != "directory"}
    for folder in [top] if wanted and wanted == folders else wanted:
        objects |= system.find(folder, detail=True)
    return objects


def _below(root: str, path: str) -> str:
    return f"{root}/{path}" if root and path else root or path


def _relative(name: str, root: str) -> str:
    return name.lstrip("/").removeprefix(root.lstrip("/")).strip("/")


def restored_masked_store(url: str, storage_options: Mapping[str, Any]) -> ObjectStore:
    """The process that pickled a store still knows its credentials, and so do its forks."""
    known = _credentials.get(repr((url, storage_options)))
    if known is None:
        log.warning(
            "The logger of %s was saved without its credentials, so it cannot write. Open a new "
            "one, or give the credentials through the environment.",
            url,
        )
    return ObjectStore(*known or (url, storage_options))
