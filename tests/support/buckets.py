"""A bucket in memory, behind fsspec's asynchronous interface, that counts and fails on cue."""

import asyncio
import uuid
from collections import Counter
from typing import ClassVar

import fsspec
from fsspec.asyn import AsyncFileSystem

PAGE = 1000  # names in one reply to a listing, as on S3


class Bucket:
    def __init__(self):
        self.name = uuid.uuid4().hex
        self.url = f"counted://{self.name}"
        self.objects = {}
        self.requests = Counter()
        self.uploaded = 0
        self.most_at_once = self._at_once = 0
        self.failure = None
        """Raised by every request."""
        self.lost_replies = 0
        """How many of the next uploads land, and then fail."""
        CountedFileSystem.buckets[self.name] = self

    def segments(self):
        return sorted(name for name in self.objects if "tfevents" in name)

    async def serve(self, kind, times=1):
        self.requests[kind] += times
        self._at_once += 1
        self.most_at_once = max(self.most_at_once, self._at_once)
        await asyncio.sleep(0)
        self._at_once -= 1
        if self.failure:
            raise self.failure


class CountedFileSystem(AsyncFileSystem):
    protocol = "counted"
    buckets: ClassVar[dict[str, Bucket]] = {}

    @classmethod
    def _strip_protocol(cls, path):
        return super()._strip_protocol(path).rpartition("@")[2]

    def _bucket(self, path):
        if (name := path.partition("/")[0]) not in self.buckets:
            raise FileNotFoundError(name)
        return self.buckets[name]

    async def _pipe_file(self, path, value, **options):
        bucket = self._bucket(path)
        await bucket.serve("put")
        bucket.objects[path] = value
        bucket.uploaded += len(value)
        if bucket.lost_replies:
            bucket.lost_replies -= 1
            raise TimeoutError("the reply was lost")

    async def _cat_file(self, path, start=None, end=None, **options):
        bucket = self._bucket(path)
        await bucket.serve("get")
        if path not in bucket.objects:
            raise FileNotFoundError(path)
        return bucket.objects[path][start:end]

    async def _rm_file(self, path, **options):
        await self._bucket(path).serve("delete")
        del self._bucket(path).objects[path]

    async def _info(self, path, **options):
        await self._bucket(path).serve("head")
        if not self._below(path):
            raise FileNotFoundError(path)
        return self._about(path)

    async def _find(self, path, **options):
        return await self._listed(path, self._below(path))

    async def _ls(self, path, detail=True, **options):
        depth = path.count("/") + 2
        found = await self._listed(
            path, {"/".join(n.split("/")[:depth]) for n in self._below(path)}
        )
        return list(found.values() if detail else found)

    def _below(self, path):
        return [name for name in self._bucket(path).objects if f"{name}/".startswith(f"{path}/")]

    async def _listed(self, path, names):
        await self._bucket(path).serve("list", 1 + len(names) // PAGE)
        return {name: self._about(name) for name in names}

    def _about(self, name):
        data = self._bucket(name).objects.get(name)
        kind = "directory" if data is None else "file"
        return {"name": name, "type": kind, "size": len(data or b"")}


fsspec.register_implementation("counted", CountedFileSystem)
