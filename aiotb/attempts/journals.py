"""Finding and reading journals. A journal is what one attempt says about itself.

It is a row of notes: a beginning, perhaps the hparams and the origin, a heartbeat every minute, and
an ending. They lie in a file of their own under `.attempts/`, since TensorBoard would list an event
file at the top of a run as one more run. A `SummaryWriter` on a disk must leave one file only, so
its notes are in that event file: the beginning follows the header, and the ending is last.

A process that crashes can write no note. It leaves a report in plain text at the end of one of its
journals, and its other journals say which ones that may be.

The status is asked of thousands of runs at a time, so it is read from a file's two ends alone.
Any thread may read a journal, and its attempt may be writing to it meanwhile.
"""

import contextlib
import heapq
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from posixpath import dirname, join, normpath
from typing import Any

from google.protobuf.message import DecodeError

from aiotb.attempts import stacks
from aiotb.attempts.processes import Identity
from aiotb.format import hparams
from aiotb.format.framing import HEADER_SIZE, OVERHEAD, Scanner
from aiotb.format.schema import Event, Message
from aiotb.storage import Store
from aiotb.storage.threads import cached_property

FOLDER = ".attempts"
SPANS_FOLDER = ".spans"
HEARTBEAT_INTERVAL = 60.0  # seconds
LONGEST_ERROR = 1 << 14  # bytes

_OWN_FILE = re.compile(
    r"(?:(?P<root>.*)/)?\.attempts/(?P<name>(?P<number>\d{1,18})\.(?P<attempt>\w+)"
    r"\.r(?P<rank>\d{1,9})\.w(?P<world_size>\d{1,9}))(?:\.\d{9})?\.journal",
    re.ASCII | re.DOTALL,
)
_SUMMARY_WRITERS_FILE = re.compile(
    r"(?:.*/)?events\.out\.tfevents\.[^/]*(?<!\.aiotb)", re.ASCII | re.DOTALL
)
_SMALL = 1 << 11  # bytes that hold a file's header and beginning, or any ending without an error
_LONGEST_CRASH_REPORT = 1 << 16  # bytes


def is_own_file(path: str) -> bool:
    return path.endswith(".journal") and _OWN_FILE.fullmatch(path) is not None


def name_of(number: int, attempt: str, rank: int, world_size: int) -> str:
    return f"{number:06}.{attempt}.r{rank}.w{world_size}"


def path_of(name: str, edition: int = 0) -> str:
    """The path of a journal. Where no file can be replaced, each write makes a new *edition*."""
    return f"{FOLDER}/{name}.{edition:09}.journal" if edition else f"{FOLDER}/{name}.journal"


class Journal:
    """One attempt's notes. Its end is read afresh each time, as the attempt may still run."""

    def __init__(self, store: Store, path: str, size: int) -> None:
        self.store, self.path, self._listed_size = store, path, size
        self._name = _OWN_FILE.fullmatch(path)  # None if the notes are in an event file

    @property
    def has_own_file(self) -> bool:
        return self._name is not None

    @property
    def folder(self) -> str:
        """The top of the run that the attempt wrote to."""
        return (self._name["root"] or "") if self._name else dirname(self.path)

    @property
    def order(self) -> tuple[int, int, int, str]:
        """A sort key. Ranks that opened together may share a number. Later editions sort last."""
        if self._name is None:
            return 0, 0, 0, self.path
        return int(self._name["number"]), self.rank, len(self.path), self.path

    @property
    def name(self) -> str:
        """The name that all editions of the journal share."""
        return self._name["name"] if self._name else self.path

    @property
    def attempt(self) -> str:
        """The attempt's id, which is also in the headers of its event files."""
        if self._name:
            return self._name["attempt"]
        return str(self.header.attempt)

    @cached_property
    def header(self) -> Message:
        """That of an event file. It is an empty one if aiotb did not write the file."""
        return self._first("header").note.header

    @property
    def rank(self) -> int:
        return int(self._name["rank"] if self._name else self.beginning.note.beginning.rank)

    @property
    def world_size(self) -> int:
        name = self._name
        return int(name["world_size"] if name else self.beginning.note.beginning.world_size)

    @property
    def host(self) -> str:
        return str(self.beginning.note.beginning.host)

    @property
    def process(self) -> str:
        """Who ran the attempt, in words."""
        return f"process {self.beginning.note.beginning.pid} on {self.host}"

    @property
    def identity(self) -> Identity:
        who = self.beginning.note.beginning
        return Identity(who.machine, who.pid, who.birth)

    @property
    def hparams(self) -> dict[str, Any] | None:
        """None if it has no note of them, as in an event file."""
        note = self.last_note("hparams")
        return None if note is None else hparams.from_note(note)

    @cached_property
    def beginning(self) -> Message:
        """The event that says who ran the attempt. It is an empty one if the file has none."""
        return self._first("beginning")

    @property
    def has_begun(self) -> bool:
        return bool(self.beginning.note.HasField("beginning"))

    def ending(self) -> Message:
        """The event that says how the attempt ended, or None."""
        last = next(self._backwards(2 * LONGEST_ERROR), None)
        return last if last is not None and last.note.HasField("ending") else None

    def crash(self) -> tuple[str, str] | None:
        """The signal and the error that the process left as it crashed, or None."""
        found = _crash_at_end(self.store, self.path, self._listed_size)
        if found:
            return found
        for other in self._first("crash_files", 4 * _SMALL).note.crash_files.paths:
            path = normpath(join(self.folder if self.path else "..", other))
            with contextlib.suppress(OSError, ValueError):  # this run may have been moved alone
                found = found or _crash_at_end(self.store, path, self.store.size(path))
        return found

    def last_heartbeat(self) -> float:
        """When the attempt last showed that it was alive, by the clock of its own machine."""
        beats = (each for each in self._backwards(self._listed_size) if each.note.heartbeat)
        return float(next(beats, self.beginning).wall_time)

    def last_note(self, kind: str) -> Message:
        """The latest note of that kind, or None. An event file is not searched for one."""
        return self._last_notes.get(kind)

    @cached_property
    def _last_notes(self) -> dict[str, Message]:
        if not self.has_own_file:
            return {}
        notes = {}
        for event in events_in(self._read(0)):
            kind = event.note.WhichOneof("what")
            if kind:
                notes[kind] = getattr(event.note, kind)
        return notes

    def _first(self, kind: str, within: int = _SMALL) -> Message:
        """The event at the file's start that holds this kind of note, or else an empty event."""
        head = self._read(0, min(within, self._listed_size))
        return next((each for each in events_in(head) if each.note.HasField(kind)), Event())

    def _backwards(self, most: int) -> Iterator[Message]:
        """The file's events from the last one back, through about `most` bytes.

        Each time that the events run out, a longer stretch is read, so they may come repeatedly.
        """
        window = _SMALL
        while True:
            start = max(0, self._listed_size - window)
            yield from events_in(self._read(start), backwards=True)
            if not start or window >= most:
                return
            window *= 16

    def _read(self, start: int, stop: int | None = None) -> bytes:
        try:
            return self.store.read(self.path, start, stop)
        except FileNotFoundError:  # deleted since it was listed
            return b""


def journals_by_folder(store: Store, sizes: dict[str, int]) -> list[list[Journal]]:
    """A run's journals, oldest first, in one list for each folder that loggers were opened on.

    There are several folders where a run is made of `train/` and `validation/`, as Keras makes it.
    Whatever lies deeper than the outermost loggers is another run, or a part of theirs.
    """
    by_depth: dict[int, list[Journal]] = defaultdict(list)
    for path, size in sizes.items():
        if _may_be_journal(path, size):
            journal = Journal(store, path, size)
            depth = len(journal.folder.split("/")) if journal.folder else 0
            by_depth[depth].append(journal)
    for depth in sorted(by_depth):
        by_folder: dict[str, list[Journal]] = defaultdict(list)
        for journal in by_depth[depth]:
            if journal.has_own_file or (store.appendable and journal.has_begun):
                by_folder[journal.folder].append(journal)
        if by_folder:
            return [_oldest_first(journals) for journals in by_folder.values()]
    return []


def last_editions(journals: Iterable[Journal]) -> list[Journal]:
    """Those that have files of their own, oldest first."""
    own = sorted((each for each in journals if each.has_own_file), key=lambda each: each.order)
    return list({journal.name: journal for journal in own}.values())


def interleaved(rows: Iterable[list[Journal]]) -> list[Journal]:
    """Merge rows that keep their own order. Between two rows, only the clocks can decide."""
    filled = [row for row in rows if row]
    if len(filled) == 1:
        return filled[0]
    return list(heapq.merge(*filled, key=lambda journal: journal.beginning.wall_time))


def events_in(data: bytes, *, backwards: bool = False) -> Iterator[Message]:
    """The intact events in some bytes, which may begin and end in the middle of a record."""
    blocks = list(Scanner(lambda start, stop: data[start:stop]).blocks(len(data)))
    direction = -1 if backwards else 1
    for block in blocks[::direction]:
        for start, end in zip(block.starts[::direction], block.ends[::direction], strict=True):
            with contextlib.suppress(DecodeError):
                yield Event.FromString(block.data[start:end])


def _crash_at_end(store: Store, path: str, size: int) -> tuple[str, str] | None:
    """Only what lies outside the records counts: a program may log such a report as a text."""
    try:
        data = store.read(path, max(0, size - _LONGEST_CRASH_REPORT))
    except FileNotFoundError:
        return None
    outside, done = [], 0
    for block in Scanner(lambda start, stop: data[start:stop]).blocks(len(data)):
        for start, end in zip(block.starts + block.offset, block.ends + block.offset, strict=True):
            outside.append(data[done : start - HEADER_SIZE])
            done = end + OVERHEAD - HEADER_SIZE
    return stacks.crash_in(b"".join(outside) + data[done:])


def _may_be_journal(path: str, size: int) -> bool:
    """An empty journal still shows that an attempt opened. An empty event file may be anyone's."""
    if _OWN_FILE.fullmatch(path):
        return True
    is_whole_store = not path
    return size > 0 and (is_whole_store or _SUMMARY_WRITERS_FILE.fullmatch(path) is not None)


def _oldest_first(journals: list[Journal]) -> list[Journal]:
    in_own_files = last_editions(journals)
    in_event_files = [journal for journal in journals if not journal.has_own_file]
    in_event_files.sort(key=lambda journal: journal.path)
    return interleaved([in_own_files, in_event_files])
