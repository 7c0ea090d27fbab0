"""All that reaches the terminal passes through here, so that text from files stays text."""

import contextlib
import io
import json
import logging
import os
import sys
import warnings
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from typing import Any, TextIO, TypeVar

from rich.console import Console
from rich.progress import Progress, TimeElapsedColumn

from aiotb.errors import RestartWarning
from aiotb.format.escapes import printable
from aiotb.queries.surveys import in_turn
from aiotb.reading.opened import OpenRun
from aiotb.render.wording import for_json

T = TypeVar("T")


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
    print(json.dumps(for_json(answer), indent=2))


def survey(
    runs: Mapping[str, OpenRun], what: Hashable, ask: Callable[[OpenRun], T]
) -> dict[str, T]:
    """As `in_turn`, with a progress bar."""
    with _bar() as bar:
        if not bar:
            return in_turn(runs, what, ask)
        task = bar.add_task("Reading", total=len(runs))

        def counted(run: OpenRun) -> T:
            bar.advance(task)
            return ask(run)

        return in_turn(runs, what, counted)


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
