"""The run's directories as one attempt writes them. Each gets one growing event file.

One thing must stay true for `restarts.py`: a regular attempt names the files that it found in a
directory before it writes anything else there. An index therefore proves that all the files up to
its `newest` have been named, and the next attempt need name only the rest.
"""

import os
import unicodedata
from collections.abc import Callable, Hashable
from dataclasses import asdict
from posixpath import join
from time import time

from aiotb.attempts.notes import Supersession
from aiotb.format import events
from aiotb.format.points import Definition, Key
from aiotb.messages import log
from aiotb.pipeline.shared.setup import Setup
from aiotb.storage import naming
from aiotb.storage.naming import Home
from aiotb.storage.store import Appender
from aiotb.writing.outputs import EventOutput, Pending
from aiotb.writing.resume.earlier_files import Overview
from aiotb.writing.resume.past import Past, outline_of
from aiotb.writing.routes import Route

_MANY_DIRECTORIES = 100
_RECORDS_FOR_EACH_TAG = 100  # bytes between indexes, so that an index is a small part of them


class Directory(EventOutput):
    def __init__(self, name: str, home: Home, owner: "Directories") -> None:
        super().__init__(name, owner.setup, owner.pending)
        self.home = home
        self.routes: list[Route] = []
        self.epochs: dict[str | None, int] = {}  # as last marked here
        self.earlier = owner.past.homes.get(home)
        self.unindexed = 0  # bytes that the next attempt must read, to get back to an index
        self.logged_bytes = 0
        """The size of the points that the program has logged here."""
        self._owner = owner
        self._is_aside = False

    @property
    def overview(self) -> Overview:
        """What was here before. A copy's index leaves that out, so a copy is told of nothing."""
        if self.earlier is None or self._setup.is_copy:
            return Overview({}, {})
        return self.earlier.overview

    def add(self, data: bytes | memoryview, points: int = 0, standing: Hashable = None) -> None:
        super().add(data, points, standing)
        self.unindexed += len(data)
        if points:
            self.logged_bytes += len(data)

    def declare(self, key: Key, tag: str, reduces: str = "", *, stands: bool = True) -> None:
        """If the note `stands`, each later file of this directory repeats it."""
        note = events.declaration(self._setup.opened, key, tag, reduces)
        self.add(note, standing=("key", tag) if stands else None)

    def define(self, definition: Definition, *, stands: bool = True) -> None:
        note = events.note(time(), definition=asdict(definition))
        self.add(note, standing=("definition", definition.name) if stands else None)

    def supersede(self, note: Supersession) -> None:
        self.add(note.record(time()))

    def mark_epochs(self, epochs: dict[str | None, int]) -> None:
        if epochs is not self.epochs and epochs != self.epochs:
            now = time()
            marks = [events.note(now, epoch={"split": s, "epoch": e}) for s, e in epochs.items()]
            self.add(b"".join(marks), standing="epochs")
        self.epochs = epochs

    def holds_only(self, tag: str) -> bool:
        """Whether a purge, which hits every tag of a directory, would hit no other."""
        if not (self.earlier is None or self.earlier.overview.is_whole):
            return False
        earlier_tags = self.earlier.overview.highest if self.earlier else {}
        is_alone_so_far = all(other == tag for other in earlier_tags)
        return is_alone_so_far and all(route.tag in (tag, "") for route in self.routes)

    def take_over(self) -> None:
        """Add what a logger says first in a directory that has files already."""
        assert self.earlier is not None
        if self._setup.guest is None:
            self.supersede(Supersession(self.earlier.new_extents()))
        self.unindexed += self.overview.cost
        if self.is_due_an_index(after=1):
            self.index(self.overview.highest, self.overview.definitions)

    def is_due_an_index(self, after: int) -> bool:
        """Whether that many bytes have gone by, and more where an index would name many tags."""
        if self.unindexed < after:
            return False
        overview = self.overview
        due = after + _RECORDS_FOR_EACH_TAG * len(overview.highest)
        return overview.is_whole and self.unindexed >= due

    def index(self, highest: dict[str, int], definitions: dict[str, Definition]) -> None:
        defined = [asdict(each) for each in definitions.values()]
        note = {"highest_steps": highest, "definitions": defined, "newest": "", "guest_bytes": 0}
        guest = self._setup.guest
        if self.earlier and guest != "copy":
            note["newest"] = self.earlier.newest
        if self.earlier and guest is None:
            note["guest_bytes"] = self.earlier.guest_bytes(up_to=self.earlier.newest)
        self.add(events.note(time(), index=note))
        self.unindexed = 0

    def write(self) -> None:
        try:
            super().write()
        except (NotADirectoryError, FileExistsError):
            if not self._may_step_aside():
                raise
            self.name = self._owner.aside(self)
            self._is_aside = True
            self.abandon_file()
            super().write()

    def _may_step_aside(self) -> bool:
        """Whether a file of the run, such as a model's `checkpoint`, may be what is in the way."""
        return not (self._is_aside or self.name == naming.rank_directory(self._setup.options.rank))

    def _next_file(self) -> tuple[str, Appender, bytes]:
        setup = self._setup
        suffix = naming.hint(setup.options.rank, self.home, setup.guest)
        writer = naming.mark_of(setup.attempt) + (os.urandom(4).hex() if setup.is_copy else "")
        name = naming.event_file_name(time(), self._last_name(), suffix, writer=writer)
        return self._new_file(name, job=self._owner.job)

    def _last_name(self) -> str:
        listed_at_opening = self._owner.past.outline.get(self.name)
        if listed_at_opening and not self.path and self._setup.guest is None:
            return listed_at_opening.names[-1]
        return super()._last_name()


class Directories:
    """Those of one rank: the ones that earlier attempts left, and the ones now being written.

    Thousands of directories take a while to go through, so making one calls `advance` as it goes.
    """

    def __init__(
        self, setup: Setup, pending: Pending, advance: Callable[[], None] = lambda: None
    ) -> None:
        self.setup, self.pending = setup, pending
        self.job = 0
        """The number of the attempt's job, for the headers. 0 if the run has only ever one rank."""
        self.open: dict[Home, Directory] = {}
        store, options = setup.store, setup.options
        self.ranks_met: set[int] = set()
        outline = {} if store.is_write_only else outline_of(store, options.rank, self.ranks_met)
        advance()
        self.past = Past(store, outline, naming.mark_of(setup.attempt))
        if setup.guest is None:
            for earlier in self.past.homes.values():
                earlier.growing()  # fixes their sizes: what they gain from now on is not earlier
                advance()
        self._placed: dict[str, Directory] = {}
        homes = self.past.homes.values()
        self._taken = {_folded(each.directory) for each in homes if naming.hint_in(each.newest)}

    def of_rank(self, rank: int) -> "Directories":
        options = self.setup.options._replace(rank=rank)
        directories = Directories(self.setup._replace(options=options), self.pending)
        directories.job = self.job
        return directories

    def release(self) -> None:
        for directory in self.open.values():
            directory.release()

    def of(self, directory: str) -> Directory:
        """The output for a directory that the layout gave."""
        if directory not in self._placed:
            self._placed[directory] = self._place(directory)
        return self._placed[directory]

    def at(self, home: Home) -> Directory:
        """The output for a directory that is open or was there before, wherever it now is."""
        return self.open.get(home) or self._new(self.past.homes[home].directory, home)

    def aside(self, directory: Directory) -> str:
        top = naming.rank_directory(self.setup.options.rank)
        return join(top, naming.aside(directory.name.removeprefix(f"{top}/"), directory.home))

    def _place(self, directory: str) -> Directory:
        options = self.setup.options
        home = Home.of(options.layout, directory)
        if home in self.open or home in self.past.homes:
            return self.at(home)
        name = join(naming.rank_directory(options.rank), directory).rstrip("/")
        if directory and _folded(name) in self._taken:
            name += f"~{home.digest}"  # a case-blind disk would merge the two
        self._taken.add(_folded(name))
        return self._new(name, home)

    def _new(self, name: str, home: Home) -> Directory:
        options = self.setup.options
        directory = self.open[home] = Directory(name, home, self)
        if directory.earlier and not self.setup.is_copy:
            directory.take_over()
        if len(self.open) == _MANY_DIRECTORIES + 1 and options.layout == "key":
            log.warning(
                "%s has over %d directories, and TensorBoard lists each as a run. "
                'For this many keys, pass layout="split".',
                self.setup.store.location,
                _MANY_DIRECTORIES,
            )
        return directory


def _folded(directory: str) -> str:
    return unicodedata.normalize("NFC", directory).casefold()
