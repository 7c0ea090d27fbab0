"""Keeping what the process prints. `format/monitored.py` describes the files.

The standard streams stay the objects that they were, and only their `write` is wrapped. So a
terminal is still a terminal, a logging handler that holds a stream is heard too, and no output
passes through a pipe that could fill up or die with the process. The price is that C code and child
processes, which write to the descriptor, are not heard.

A `print` only adds its lines to a bounded queue. A thread of the console's own masks and stores
them, so storage never delays a `print`, and nothing that goes wrong here reaches its caller.
"""

import contextlib
import os
import re
import sys
import threading
from collections import deque
from collections.abc import Callable
from time import thread_time, time
from typing import Any

from aiotb.format.monitored import Printed, console_path
from aiotb.format.secrets import MASK, masked
from aiotb.pipeline.process import lifecycle
from aiotb.pipeline.shared.lockless import Alarm
from aiotb.pipeline.shared.state import State
from aiotb.storage.store import Appender, Store
from aiotb.storage.threads import RealLock

_PART = 1 << 18  # bytes; the head is one part
_TAIL_PARTS = 4
_LONGEST_LINE = 1 << 14  # characters
_LINE_OVERHEAD = 32  # about the bytes of a line's number and time
_SHORTEST_REST = 0.05  # seconds between two writes to a disk
_LONGEST_WAIT = 2.0  # seconds for which a stuck console may hold up a flush
_REST_PER_WORK = 10  # so that a flood of lines takes a tenth of the interpreter at most

_TERMINAL_CODES = re.compile(r"\x1b\[[0-?]*[ -/]*[@-~]|\x1b\][^\x07\x1b]*(?:\x07|\x1b\\)")
_CURSOR_UP = "\x1b[A"
_BASE64 = re.compile(r"[A-Za-z0-9+/=]+\s*\Z")


class Console:
    """One logger's copy of the console."""

    def __init__(self, store: Store, rank: int) -> None:
        self.place = store.location, rank
        self._files = _Files(store, rank)
        self._rest = store.flush_interval if not self._files.can_append else _SHORTEST_REST
        self._arrival, self._stop = Alarm(), Alarm()
        self._is_stopping = self._is_in_private_key = False
        self._lock = RealLock()  # a signal handler may print in the middle of a `print`
        self._saving = RealLock()
        self._head: list[Printed] = []
        self._tail: deque[Printed] = deque()
        self._count = self._tail_size = 0
        self._room_in_head = _PART

    def listen(self) -> None:
        _consoles.append(self)
        for stream in (sys.stdout, sys.stderr, sys.__stdout__, sys.__stderr__):
            if not any(tap.stream is stream for tap in _taps):
                with contextlib.suppress(AttributeError, TypeError):  # it is None, or is sealed
                    _taps.append(_Tap(stream))

    def stop(self) -> None:
        """Have the thread store what is left, unfinished lines too, and end."""
        with contextlib.suppress(ValueError):  # it was stopped before
            _consoles.remove(self)
            for tap in _taps.copy():
                for screen in tap.screens.copy().values():
                    self.add(screen.unfinished())
            while _taps and not _consoles:
                _taps.pop().remove()
        self._is_stopping = True
        self._arrival.ring()
        self._stop.ring()

    def add(self, lines: list[str]) -> None:
        """This runs on the thread that prints. A full queue forgets what the files would."""
        with self._lock:
            was_empty, now = not (self._head or self._tail), time()
            for line in lines:
                printed = Printed(self._count, now, line)
                self._count += 1
                if self._room_in_head > 0:
                    self._room_in_head -= len(line) + _LINE_OVERHEAD
                    self._head.append(printed)
                else:
                    self._tail_size += len(line) + _LINE_OVERHEAD
                    self._tail.append(printed)
                while self._tail_size > _TAIL_PARTS * _PART and self._tail:
                    self._tail_size -= len(self._tail.popleft().text) + _LINE_OVERHEAD
        if was_empty:
            self._arrival.ring()

    # On the console's thread

    def run(self, state: State, safely: Callable[[Callable[[], None]], None]) -> None:
        """The first line after a quiet spell is stored at once, since a crash may follow it."""
        state.opened.wait(None)
        if isinstance(state.failure, ValueError):  # the logger was refused this folder
            return
        while not self._is_stopping:
            self._arrival.wait(None if self._files.is_saved else 0)
            started = thread_time()
            safely(self.save)
            rest = self._rest if self._files.is_saved else max(1, self._rest)
            self._stop.wait(max(rest, _REST_PER_WORK * (thread_time() - started)))
        self.save()

    # On the console's thread, and at a flush on the writer's

    def save(self) -> None:
        if not self._saving.acquire(timeout=_LONGEST_WAIT):
            return
        try:
            with self._lock:
                head, self._head = self._head, []
                tail, self._tail, self._tail_size = self._tail, deque(), 0
            for line in (*head, *tail):
                self._files.add(line._replace(text=self._cleaned(line.text)).encoded())
            self._files.save()
        finally:
            self._saving.release()

    def _cleaned(self, line: str) -> str:
        line = _TERMINAL_CODES.sub("", line).replace("\b", "")
        if self._is_in_private_key and _BASE64.match(line.strip()):
            return MASK
        self._is_in_private_key = line.rstrip().endswith("PRIVATE KEY-----") and "BEGIN" in line
        return masked(line)


class _Files:
    """The parts of one console. What cannot be stored yet waits here, a part's worth for each."""

    def __init__(self, store: Store, rank: int) -> None:
        self.can_append = store.appendable and store.reopens_files
        self._store, self._rank, self._writer = store, rank, os.urandom(8).hex()
        self._part, self._content = 0, bytearray()
        self._unsaved: dict[int, bytearray] = {}  # the whole content, by part, oldest first
        self._stored_sizes: dict[int, int] = {}  # of the parts whose files can be added to

    @property
    def is_saved(self) -> bool:
        return not self._unsaved

    def add(self, line: bytes) -> None:
        if len(self._content) >= _PART:
            self._part, self._content = self._part % _TAIL_PARTS + 1, bytearray()
            self._stored_sizes.pop(self._part, None)
            self._unsaved.pop(self._part, None)
        self._content += line
        self._unsaved[self._part] = self._content

    def save(self) -> None:
        for part, content in list(self._unsaved.items()):
            path = console_path(self._writer, self._rank, part)
            stored = self._stored_sizes.pop(part, None)  # after a failure, it is written whole
            if stored is None:
                self._store.put(path, bytes(content))
            else:
                _append(self._store.appender(path, exclusive=False), bytes(content[stored:]))
            if self.can_append:
                self._stored_sizes[part] = len(content)
            del self._unsaved[part]


def _append(file: Appender, data: bytes) -> None:
    try:
        while data:
            data = data[file.append(memoryview(data)) :]
    finally:
        file.release()


class _Tap:
    """Takes the place of one stream's `write`, and hands whole lines to the consoles."""

    def __init__(self, stream: Any) -> None:
        self.stream = stream
        self.screens: dict[int, _Screen] = {}  # by thread
        self._write, self._had_own_write = stream.write, "write" in vars(stream)
        stream.write = self.write

    def remove(self) -> None:
        """If somebody has wrapped the stream since, or holds our `write`, it goes on working."""
        if vars(self.stream).get("write") == self.write:
            if self._had_own_write:
                self.stream.write = self._write
            else:
                del self.stream.write

    def write(self, *arguments: Any, **options: Any) -> Any:
        thread = threading.get_ident()
        if thread in _writing or self not in _taps:  # one stream may write to another
            return self._write(*arguments, **options)
        try:
            _writing.add(thread)
            written = self._write(*arguments, **options)
        finally:
            _writing.discard(thread)
        if arguments and isinstance(arguments[0], str):
            self._take(thread, arguments[0])
        return written

    def _take(self, thread: int, text: str) -> None:
        screen = self.screens.get(thread) or self.screens.setdefault(thread, _Screen())
        lines = screen.lines_ended_by(text)
        if lines and screen.is_blank:
            self.screens.pop(thread, None)
        if lines:
            for console in {each.place: each for each in _consoles.copy()}.values():
                console.add(lines)


class _Screen:
    """The lines that one thread may still change. `print` writes a line in several pieces."""

    def __init__(self) -> None:
        self._line = ""
        self._bar_above = ""
        self._has_nested_bars = False

    @property
    def is_blank(self) -> bool:
        return not (self._line or self._has_nested_bars)

    def lines_ended_by(self, text: str) -> list[str]:
        """To draw a bar within a bar, tqdm writes a line break, that bar, and a move back up."""
        if text.isprintable() and len(self._line) + len(text) <= _LONGEST_LINE:
            self._line += text
            return []
        if text.startswith(_CURSOR_UP) and not text.replace(_CURSOR_UP, ""):
            self._line, self._bar_above, self._has_nested_bars = self._bar_above or "\r", "", True
            return []
        *ended, rest = (self._line + text).split("\n")
        self._line = "\r" * ("\r" in rest) + _last_state(rest) + "\r" * rest.endswith("\r")
        if not ended:
            return []
        above, self._bar_above = self._bar_above, ""
        if self._has_nested_bars and "\r" in ended[0] and not text.strip("\n"):
            self._bar_above, ended = ended[0], []
        return [*filter(None, [_last_state(above)]), *map(_last_state, ended)]

    def unfinished(self) -> list[str]:
        return list(filter(None, map(_last_state, (self._bar_above, self._line))))


def _last_state(line: str) -> str:
    """What follows the last carriage return, less its middle if it is too long."""
    line = line.rstrip("\r").rpartition("\r")[2]
    if len(line) <= _LONGEST_LINE:
        return line
    # A secret that is cut in two would not be recognised, so the words at each cut go too.
    start, end = line[: _LONGEST_LINE // 4], line[-_LONGEST_LINE // 4 :]
    start = start[:-256] + start[-256:].rpartition(" ")[0]
    end = " ".join(end[:256].split(" ")[2:]) + end[256:]
    return f"{start} [...] {end}"


def _after_fork_in_child() -> None:
    """The consoles' threads are gone, and one of them may have held its lock."""
    _consoles.clear()
    _writing.clear()
    while _taps:
        _taps.pop().remove()


_consoles: list[Console] = []
_taps: list[_Tap] = []
_writing: set[int] = set()  # the threads that are inside a stream's `write`
lifecycle.first_in_a_child.append(_after_fork_in_child)
