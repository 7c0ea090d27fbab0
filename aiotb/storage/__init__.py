"""Where bytes go: local files, object stores and memory."""

import os
import re
from collections.abc import Mapping
from typing import Any, TypeAlias

from aiotb.storage.memory import MemoryRun
from aiotb.storage.mounts import local_store
from aiotb.storage.store import Store as Store

Location: TypeAlias = str | os.PathLike[str] | MemoryRun
StorageOptions: TypeAlias = Mapping[str, Any]
"""Arguments for the fsspec file system behind a URL. They often hold credentials."""

_URL = re.compile(r"[a-zA-Z][\w+.-]+(://|::)")
_LOCAL_URL = re.compile(r"(file|local)://(/(?=[a-zA-Z]:))?")  # a drive letter follows a slash
# What pathlib and os.path.normpath leave of a bucket's URL, such as "gs:/bucket/run".
_COLLAPSED_URL = re.compile(r"(s3a?|gc?s|az|abfss?|adl|hf|oss|oci|r2|memory):[/\\](?![/\\])(.+)")


def is_url(location: object) -> bool:
    return _URL.match(text_of(location)) is not None


def is_upath(location: object) -> bool:
    """Whether this is a path of universal-pathlib, which carries storage options of its own."""
    return hasattr(location, "storage_options")


def text_of(location: object) -> str:
    """A path or a URL as a string. A bucket's URL gets back the slash that `Path` took from it."""
    if isinstance(location, os.PathLike) and not is_upath(location):
        location = os.fspath(location)
    collapsed = _COLLAPSED_URL.fullmatch(str(location))
    if collapsed is None:
        return str(location)
    protocol, path = collapsed.groups()
    return f"{protocol}://{path.replace(os.sep, '/')}"


def options_of(location: object, storage_options: StorageOptions | None) -> dict[str, Any]:
    """The options that a `UPath` carries, overridden by those that were given."""
    if not isinstance(storage_options, Mapping | None):
        kind = type(storage_options).__name__
        raise TypeError(f"storage_options must be a mapping, not {kind}")
    return {**getattr(location, "storage_options", {}), **(storage_options or {})}


def store_at(location: Location | Store, storage_options: StorageOptions | None = None) -> Store:
    """The store behind a path, a URL or a run in memory. It makes no request."""
    options = options_of(location, storage_options)
    if storage_options and not is_url(location):
        raise ValueError(f"storage_options are for an fsspec URL, which {location} is not")
    if isinstance(location, Store):
        return location
    if isinstance(location, MemoryRun):
        return location.store
    if not (isinstance(location, str | os.PathLike) or is_upath(location)):
        raise TypeError(f"expected a path or a URL, not {type(location).__name__}")
    text = text_of(location)
    if local := _LOCAL_URL.match(text):
        return local_store(text[local.end() :])
    if is_url(text):
        from aiotb.storage.objects import ObjectStore

        return ObjectStore(text, options)
    return local_store(text)
