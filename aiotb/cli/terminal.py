"""All that reaches the terminal passes through here, so that text from files stays text."""

import contextlib
import io
import json
import logging
import os
import sys
import warnings
from collections.abc import Iterable, Iterator
from typing import Any, TextIO, TypeVar

from rich.console import Console
from rich.progress import Progress, TimeElapsedColumn
from rich.text import Text

from aiotb.format.escapes import printable
from aiotb.reading.opened import RestartWarning

T = TypeVar("T")


def plain(text: str, style: str = "") -> Text:
    return Text(printable(text), style)


class _Console(Console):
    def on_broken_pipe(self) -> None:
        raise BrokenPipeError  # rich would exit with 1, the status of damage


def console() -> Console:
    return _Console(markup=False, emoji=False, highlight=False)


def say(message: str) -> None:
    """One line on standard error. The work goes on if nobody is listening there."""
    with contextlib.suppress(OSError):
        sys.stderr.write(f"aiotb: {printable(message)}\n")  # in one piece: other threads speak too
    _settle(sys.stderr)


def print_json(answer: Any) -> None:
    """JSON has no NaN or Infinity, so those are strings, as in `aiotb export`."""
    # Reading it back is how the standard library lets those constants be replaced.
    strict = json.loads(json.dumps(answer, default=str), parse_constant=str)
    print(json.dumps(strict, indent=2))


@contextlib.contextmanager
def progress(items: Iterable[T], doing: str) -> Iterator[Iterable[T]]:
    """The items, with a bar on standard error if that is a terminal."""
    with _bar() as bar:
        yield bar.track(items, description=doing) if bar else items


@contextlib.contextmanager
def busy(doing: str) -> Iterator[None]:
    """As `progress`, for work whose length is not known."""
    with _bar() as bar:
        if bar:
            bar.add_task(doing, total=None)
        yield


def _bar() -> contextlib.AbstractContextManager[Progress | None]:
    if not sys.stderr.isatty():
        return contextlib.nullcontext()
    columns = *Progress.get_default_columns()[:3], TimeElapsedColumn()
    return Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False)


@contextlib.contextmanager
def attached() -> Iterator[None]:
    """Inside, each distinct warning is one line, whether from `warnings` or from the log."""
    handler, log = _Warnings(), logging.getLogger("aiotb")
    sys.stdout, sys.stderr = (stream or _nowhere() for stream in (sys.stdout, sys.stderr))
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # not every terminal can draw a sparkline
    log.addHandler(handler)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("always", UserWarning)
            warnings.showwarning = handler.show
            yield
    finally:
        log.removeHandler(handler)
        _settle(sys.stdout)


class _Warnings(logging.Handler):
    def __init__(self) -> None:
        super().__init__(logging.WARNING)
        self._told: set[str] = set()

    def emit(self, record: logging.LogRecord) -> None:
        self.tell(record.getMessage())

    def show(self, message: Warning | str, *_: Any, **__: Any) -> None:
        """A restart touches every key of a run, so one line for each file tells of it."""
        if isinstance(message, RestartWarning):
            file = str(message).partition(" restarts ")[0]
            message = f"{file} restarts its run; `aiotb export --raw` has the superseded points"
        self.tell(str(message))

    def tell(self, message: str) -> None:
        if message not in self._told:
            self._told.add(message)
            say(f"warning: {message}")


def _settle(stream: TextIO) -> None:
    """Give up on a stream that cannot be written, or Python would fail on it again at exit."""
    try:
        stream.flush()
    except OSError:
        with _nowhere() as nowhere:
            os.dup2(nowhere.fileno(), stream.fileno())


def _nowhere() -> TextIO:
    return open(os.devnull, "w", encoding="utf-8")
