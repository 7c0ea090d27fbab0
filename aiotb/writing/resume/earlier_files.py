"""The files that earlier attempts left in one directory, and what they add up to.

A run that has been resumed a thousand times has a thousand files in each directory, and an attempt
must not pay for each of them. So it begins with their names alone, and asks for the size of those
files that may still be growing. The rest is read when the directory is first used, from its newest
file back to the first index.

By then the writer is in the middle of a batch, which an error would lose. So `overview`, `extents`
and `new_extents` raise no `OSError`. If storage fails them, they warn and give what is known.

A *guest* is a copy of a logger or an appender. It writes beside the *regular* attempts, which
follow one another.
"""

import bisect
import sys
from functools import cached_property
from posixpath import join
from typing import NamedTuple

from aiotb.attempts.notes import Extent
from aiotb.errors import Error
from aiotb.format.points import LOWEST_STEP, Definition, Role
from aiotb.messages import log
from aiotb.reading.contents import Contents, Index
from aiotb.reading.event_file import EventFile
from aiotb.storage import Store, naming
from aiotb.storage.store import Folder, Outline

_MAY_BE_ALIVE = 2  # of a directory's regular files, how many of the newest
_COST_OF_A_FILE = 4096  # opening one takes about as long as reading this many bytes
_FIRST_WINDOW = 1 << 14  # bytes at the end of a file


class Overview(NamedTuple):
    """What the files of one directory add up to."""

    highest: dict[str, int]  # steps, by tag
    definitions: dict[str, Definition]
    last_index: Index | None = None  # of a regular attempt
    cost: int = 0  # of finding this out, in bytes
    is_whole: bool = True


class EarlierFiles:
    """The files of one home, by name. The lists are sorted."""

    def __init__(self, store: Store) -> None:
        self._regular: list[str] = []
        self.guests: list[str] = []
        self._store = store
        self._folders: Outline = {}  # more than one, if the home has been moved
        self._files: dict[str, EventFile] = {}

    def add(self, names: list[str], directory: str, folder: Folder) -> None:
        """Add files that have one hint, or none."""
        listed = self.guests if naming.is_by_guest(names[0]) else self._regular
        listed += names
        listed.sort()
        self._folders[directory] = folder

    @property
    def newest(self) -> str:
        return max(self._regular[-1:] + self.guests[-1:])

    @property
    def directory(self) -> str:
        return self._directory_of(self.newest)

    def file(self, name: str) -> EventFile:
        """The file, with the size that it had when it was first asked for."""
        if name not in self._files:
            directory = self._directory_of(name)
            path, size = join(directory, name), self._folders[directory].sizes.get(name)
            size = self._store.size(path) if size is None else size
            self._files[name] = EventFile(self._store, path, size)
        return self._files[name]

    def files(self) -> list[EventFile]:
        return [self.file(name) for name in sorted(self._regular + self.guests)]

    def has(self, name: str) -> bool:
        return any(folder.has(name) for folder in self._folders.values())

    def regular_after(self, name: str) -> list[str]:
        return self._regular[bisect.bisect_right(self._regular, name) :]

    def growing(self) -> list[EventFile]:
        """The files that another writer may still be adding to."""
        return [self.file(name) for name in self._regular[-_MAY_BE_ALIVE:] + self.guests]

    def guest_bytes(self, up_to: str) -> int:
        return sum(self.file(name).size for name in self.guests if name <= up_to)

    def extents(self) -> dict[str, Extent]:
        try:
            return {file.name: Extent(file.size) for file in self.files()}
        except OSError as error:
            _warn_of_unreadable_past(error)
            return self._known_extents()

    def new_extents(self) -> dict[str, Extent]:
        """The files that the directory's notes do not yet name, or that may have grown since."""
        index = self.overview.last_index
        if index is None:
            return self.extents()
        try:
            return self._extents_since(index)
        except OSError:  # naming every file is right too, and only makes the note longer
            return self.extents()

    @cached_property
    def overview(self) -> Overview:
        try:
            return self._with_guests(self._overview_of_regular_files())
        except (OSError, Error) as error:
            _warn_of_unreadable_past(error)
            return Overview({}, {}, is_whole=False)

    def _extents_since(self, index: Index) -> dict[str, Extent]:
        new = len(self.regular_after(index.newest))
        names = self._regular[-new - 1 :]  # the one before them may have been alive
        if self.guest_bytes(up_to=index.newest) == index.guest_bytes:
            names += [name for name in self.guests if name > index.newest]
        else:
            names += self.guests
        return {name: Extent(self.file(name).size) for name in names}

    def _known_extents(self) -> dict[str, Extent]:
        """The extents that are known without asking storage.

        Opening took the size of each file that might still grow. Any other file has stopped
        growing, so an extent without a limit reaches the same bytes as its true size would.
        """
        extents = dict.fromkeys(self._regular, Extent(sys.maxsize))
        return extents | {name: Extent(file.size) for name, file in self._files.items()}

    def _overview_of_regular_files(self) -> Overview:
        found = Overview({}, {})
        for name in reversed(self._regular):
            tail = _tail_of(self.file(name))
            found = Overview(
                tail.highest | found.highest,  # a later attempt may have cut a key back
                tail.definitions | found.definitions,
                tail.last_index,
                found.cost + tail.cost,
            )
            if tail.last_index:
                break
        return found

    def _with_guests(self, found: Overview) -> Overview:
        summed_up = found.last_index.newest if found.last_index else ""
        for name in reversed(self.guests):
            if name <= summed_up:
                break
            tail = _tail_of(self.file(name))
            raise_steps(found.highest, tail.highest)
            found = found._replace(
                definitions=tail.definitions | found.definitions,
                cost=found.cost + tail.cost,
            )
            if tail.last_index:
                summed_up = max(summed_up, tail.last_index.newest)
        return found

    def _directory_of(self, name: str) -> str:
        return next(directory for directory, folder in self._folders.items() if folder.has(name))


def raise_steps(highest: dict[str, int], others: dict[str, int]) -> None:
    for tag, step in others.items():
        highest[tag] = max(step, highest.get(tag, LOWEST_STEP))


def shown_tags(files: list[EventFile]) -> list[str]:
    """Those of which TensorBoard has been given a value. Reads the files whole."""
    return sorted({tag for file in files for tag in file.contents.shown_tags()})


def _tail_of(file: EventFile) -> Overview:
    """Read ever more of the file's end, until that has an index in it or is the whole file."""
    window = _FIRST_WINDOW
    while True:
        tail = _tail_from(max(0, file.size - window), file)
        if tail.last_index or window >= file.size:
            return tail
        window *= 8


def _tail_from(start: int, file: EventFile) -> Overview:
    """What the file's last index says, brought up to date with the records that follow it."""
    contents = Contents(file.store, file.path, start)
    highest: dict[str, int] = {}
    for found in contents.scan(file.size, lambda label: True):
        for (tag, _), points in found.items():
            counted = points.roles != Role.LATE
            if contents.index:
                counted &= points.offsets > contents.index.offset
            if counted.any():
                raise_steps(highest, {tag: int(points.steps[counted].max())})
    index, cost = contents.index, file.size + _COST_OF_A_FILE
    if index is None:
        return Overview(highest, contents.definitions, None, cost)
    definitions = index.definitions | contents.definitions
    return Overview(index.highest | highest, definitions, index, cost - index.end)


def _warn_of_unreadable_past(error: Exception) -> None:
    log.warning("Cannot read what earlier attempts wrote: %s", error)
