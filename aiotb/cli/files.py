"""Single files to read or write, given as a path, a URL, or "-" for a standard stream."""

import contextlib
import sys
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import BinaryIO, Literal

from aiotb.format.media.extras import require
from aiotb.storage import is_url


@contextlib.contextmanager
def opened(place: str, mode: Literal["rb", "wb"]) -> Iterator[BinaryIO]:
    if place == "-":
        yield sys.stdin.buffer if mode == "rb" else sys.stdout.buffer
        sys.stdout.flush()
    elif is_url(place):
        system, path = require("fsspec", extra="fsspec", by="a URL").core.url_to_fs(place)
        with system.open(path, mode) as file:
            yield file
    else:
        with Path(place).expanduser().open(mode) as file:
            yield file


def suffix(place: str) -> str:
    return PurePosixPath(place).suffix.lower().removeprefix(".")
