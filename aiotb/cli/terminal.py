"""All that reaches the terminal passes through here, so that text from files stays text."""

import contextlib
import io
import logging
import os
import sys
import warnings
from collections.abc import Iterable, Iterator
from typing import TextIO, TypeVar

from rich.console import Console
from rich.progress import Progress, TimeElapsedColumn
from rich.text import Text

from aiotb.format.escapes import printable

T = TypeVar("T")


def plain(text: str, style: str = "") -> Text:
    return Text(printable(text), style)


def console() -> Console:
    return Console(markup=False, emoji=False, highlight=False)


def say(message: str) -> None:
    """One line on standard error. The work goes on if nobody is listening there."""
    try:
        print(f"aiotb: {printable(message)}", file=sys.stderr, flush=True)
    except BrokenPipeError:
        _mute(sys.stderr)


@contextlib.contextmanager
def progress(items: Iterable[T], doing: str) -> Iterator[Iterable[T]]:
    """The items, with a bar on standard error if that is a terminal."""
    if not sys.stderr.isatty():
        yield items
        return
    columns = *Progress.get_default_columns()[:3], TimeElapsedColumn()
    screen = Console(stderr=True)
    with Progress(*columns, console=screen, transient=True, redirect_stdout=False) as bar:
        yield bar.track(items, description=doing)


@contextlib.contextmanager
def attached() -> Iterator[None]:
    """Inside, each distinct warning is one line, whether from `warnings` or from the log."""
    handler, log = _Warnings(), logging.getLogger("aiotb")
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # not every terminal can draw a sparkline
    log.addHandler(handler)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("always", UserWarning)
            warnings.showwarning = lambda message, *_, **__: handler.tell(str(message))
            yield
    finally:
        log.removeHandler(handler)


class _Warnings(logging.Handler):
    def __init__(self) -> None:
        super().__init__(logging.WARNING)
        self._told: set[str] = set()

    def emit(self, record: logging.LogRecord) -> None:
        self.tell(record.getMessage())

    def tell(self, message: str) -> None:
        if message not in self._told:
            self._told.add(message)
            say(f"warning: {message}")


def _mute(stream: TextIO) -> None:
    """Or Python would fail again, as it flushes the stream at exit."""
    with open(os.devnull, "wb") as nowhere:
        os.dup2(nowhere.fileno(), stream.fileno())
