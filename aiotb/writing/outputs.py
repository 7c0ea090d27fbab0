"""Outputs: bytes on their way to storage. An output keeps them until all are written.

The writer's thread adds to an output, and `write` runs there or on one of its workers, never both
at once. After a failure, `write` is simply called again.

A failed write may have stored half a record. TensorBoard stops reading at a torn record, and does
not notice when a file is cut back, so the retry sends exactly the bytes that are missing.
"""

import errno
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Hashable
from itertools import accumulate
from operator import itemgetter
from posixpath import basename, join
from typing import TypeAlias

from aiotb.format import events, framing
from aiotb.format.draft import SideFile
from aiotb.pipeline.shared.setup import Setup
from aiotb.storage import Store
from aiotb.storage.store import Appender, SealedError

_COSTS_A_WRITE_TO_COPY = 1 << 19  # bytes


class Output(ABC):
    """Anything that the writer writes, and tries again until it succeeds."""

    written = 0
    """Points in storage."""
    backlog = 0
    """Bytes held."""
    path: str | None = None
    """The file last written."""
    was_deleted = False
    """Set on finding that file gone."""

    @abstractmethod
    def write(self) -> None:
        """Blocks. Raises `OSError`, and loses nothing by it."""


Pending: TypeAlias = dict[Output, None]
"""The outputs that have bytes to write, in order. Adding to an output enters it here."""


_Piece: TypeAlias = tuple[bytes | memoryview, int, Hashable]  # data, points, and a standing name
_data_of = itemgetter(0)


class AppendOutput(Output):
    """Appends to one file. In a bucket, or once that file is deleted, it goes on in a new one."""

    def __init__(self, store: Store, pending: Pending) -> None:
        self.store, self._pending = store, pending
        self._file: Appender | None = None
        self._pieces: list[_Piece] = []
        self._standing: dict[Hashable, bytes | memoryview] = {}
        self._preamble = b""
        self._sent = 0  # bytes in storage, counted from the start of the preamble
        self._settled = 0  # points of the pieces that were written whole and forgotten

    @abstractmethod
    def _next_file(self) -> tuple[str, Appender, bytes]:
        """A file's path, the file, and what it begins with."""

    def _count_points(self, data: bytes) -> int:
        """How many whole points the start of a piece holds."""
        return 0

    def add(self, data: bytes | memoryview, points: int = 0, standing: Hashable = None) -> None:
        """Every later file repeats a standing piece, until one of the same name replaces it."""
        self._pieces.append((data, points, standing))
        self.backlog += len(data)
        self._pending[self] = None

    def begin_files_with(self, data: bytes, standing: Hashable) -> None:
        """Add a standing piece that comes right after the header of each file not yet made."""
        self._standing[standing] = data

    def append_in_passing(self, data: bytes, standing: Hashable = None) -> None:
        """Write a note now, unless there is no file, or points are waiting for a retry.

        Unlike `write`, this raises `FileNotFoundError` if the file was deleted.
        """
        if self._file is not None and not any(points for _, points, _ in self._pieces):
            self._pieces.append((data, 0, standing))
            self.backlog += len(data)
            self._send()

    def write(self) -> None:
        try:
            self._send()
        except SealedError as sealed:
            # An upload that seemed to fail has landed. What came after it goes into a new file.
            self._settle(self._pieces_within(sealed.size))
            self._file = None
            self.write()
        except OSError as error:
            self.release()
            # Kept as views, they would hold their whole batches in memory.
            self._pieces = [(bytes(data), points, name) for data, points, name in self._pieces]
            if not (isinstance(error, FileNotFoundError) or error.errno == errno.ESTALE):
                raise
            if not self.store.appendable:  # the upload may have landed, so its name must stay
                raise
            self.was_deleted = True
            self._file = None
            self._send()

    def abandon_file(self) -> None:
        """Go on in a new file. The one that was in use must have nothing in it."""
        self.release()
        self._file, self.path = None, None

    def release(self) -> None:
        if self._file is not None:
            self._file.release()

    def _send(self) -> None:
        if self._file is None:
            self.path, self._file, header = self._next_file()
            self._preamble, self._sent = b"".join((header, *self._standing.values())), 0
        parts = list(map(_data_of, self._pieces))
        if self._preamble:
            parts.insert(0, self._preamble)
        are_large = self.backlog > len(parts) * _COSTS_A_WRITE_TO_COPY
        if len(parts) > 1 and not (self.store.appendable and are_large):
            parts = [b"".join(parts)]
        start = 0
        try:
            for part in parts:
                while self._sent < start + len(part):
                    self._sent += self._file.append(memoryview(part)[self._sent - start :])
                start += len(part)
        except OSError:
            self.written = self._settled + self._points_sent()
            raise
        self._settle(len(self._pieces))
        if not self.store.appendable:
            self.release()
            self._file = None

    def _settle(self, count: int) -> None:
        """Forget the preamble and that many pieces, which are in storage now."""
        for data, points, standing in self._pieces[:count]:
            self._settled += points
            self.backlog -= len(data)
            if standing is not None:
                self._standing[standing] = data
        del self._pieces[:count]
        self.written, self._preamble, self._sent = self._settled, b"", 0

    def _pieces_within(self, size: int) -> int:
        """How many pieces a file of this size holds whole."""
        ends = accumulate(len(data) for data, _, _ in self._pieces)
        return sum(len(self._preamble) + end <= size for end in ends)

    def _points_sent(self) -> int:
        sent, left = 0, self._sent - len(self._preamble)
        for data, points, _ in self._pieces:
            if left < len(data):
                partly = points and left > 0
                return sent + (self._count_points(bytes(data[:left])) if partly else 0)
            sent, left = sent + points, left - len(data)
        return sent


class EventOutput(AppendOutput):
    """The event file that a writer has in one directory.

    TensorBoard's Python loader follows only the file of a directory whose name sorts last. So a new
    file's name must sort after all that are there, whatever the clock says.
    """

    def __init__(self, directory: str, setup: Setup, pending: Pending) -> None:
        super().__init__(setup.store, pending)
        self.name = directory
        self._setup = setup

    def _new_file(self, name: str, **about: object) -> tuple[str, Appender, bytes]:
        """What `_next_file` returns, for a file of this name. `about` goes into its header."""
        setup, path = self._setup, join(self.name, name)
        header = events.file_header(
            setup.opened,
            attempt=setup.attempt,
            opened=setup.opened,
            rank=setup.options.rank,
            world_size=setup.options.world_size,
            reopenings=setup.reopenings,
            **about,
        )
        return path, self.store.appender(path, exclusive=True), header

    def _last_name(self) -> str:
        """The name that the next file must sort after."""
        return basename(self.path) if self.path else max(self._event_files(), default="")

    def _event_files(self) -> list[str]:
        return sorted(name for name in self.store.names(self.name) if "tfevents" in name)

    def _count_points(self, data: bytes) -> int:
        return framing.count_whole_records(data)


class SideFiles(Output):
    """Files of a run that are written whole, such as the embedding projector's.

    A side file is rendered from what the file holds already, so that an index can gain an entry.
    The result is kept until it is stored: rendering again after a failure might add it twice.
    """

    def __init__(self, store: Store, pending: Pending) -> None:
        self._store, self._pending = store, pending
        self._waiting: deque[SideFile] = deque()
        self._rendered: bytes | None = None

    def add(self, file: SideFile) -> None:
        self._waiting.append(file)
        self.backlog += file.size + 1
        self._pending[self] = None

    def write(self) -> None:
        while self._waiting:
            path, size, render = self._waiting[0]
            if self._rendered is None:
                try:
                    previous = self._store.read(path)
                except FileNotFoundError:
                    previous = None
                self._rendered = render(previous)
            self._store.put(path, self._rendered)
            self._waiting.popleft()
            self._rendered = None
            self.backlog -= size + 1
