"""`aiotb ingest`."""

import contextlib
import io
import math
import sys
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import PurePath
from typing import Annotated, BinaryIO, TextIO

import typer

from aiotb.cli import files, pipes, terminal
from aiotb.loggers.blocking import SyncLogger
from aiotb.reading.metric_files.measurements import Measurement, measurements
from aiotb.reading.metric_files.metric_file import MetricFile
from aiotb.reading.metric_files.restarts import Restarts
from aiotb.reading.metric_files.text import Fault
from aiotb.render.wording import counted
from aiotb.settings import inputs
from aiotb.storage import is_url, store_at
from aiotb.storage.naming import Layout
from aiotb.storage.store import METRIC_FILES


def ingest(
    run: Annotated[str, typer.Argument(metavar="RUN", help="The run to write, or to resume.")],
    file: Annotated[
        str, typer.Argument(metavar="FILE", help="What to read; - is standard input.")
    ] = "-",
    split: Annotated[
        str | None, typer.Option(metavar="NAME", help="The split of the lines that name none.")
    ] = None,
    step_key: Annotated[
        str | None,
        typer.Option(
            metavar="FIELD", help="The field that holds the step, if it has no usual name."
        ),
    ] = None,
    layout: Annotated[Layout, typer.Option(help="What gets a directory.")] = "key",
    encoding: Annotated[str, typer.Option(metavar="NAME", help="The input's encoding.")] = "utf-8",
) -> int:
    """Log CSV, JSON or JSON Lines from a file, or live from a pipe.

    A line of JSON is such as {"step": 1, "loss": 0.5}.

    A bad line is named and skipped, and makes the exit status 1.
    """
    split = None if split is None else inputs.name(split, "split")
    name = PurePath(file).name
    with _input(file) as source, _decoded(source, encoding) as text:
        is_live = not source.seekable()
        found = partial(measurements, text, name, step_key, live=is_live, tells_all_text=True)
        starts = None
        if not is_live:  # what follows a row can show that it was a restart
            top = text.tell()
            starts = _restarts_in(found())
            text.seek(top)
        # On a pipe, the screen belongs to the program that feeds it.
        rows = contextlib.nullcontext(found()) if is_live else terminal.progress(found(), "Logging")
        # Only the metric files of known tools bring hparams with them.
        hparams = MetricFile(store_at(file), "").hparams if name.lower() in METRIC_FILES else {}
        launch = partial(SyncLogger, run, layout=layout, hparams=hparams or None)
        with contextlib.ExitStack() as open_logger, rows as each:
            feed = _Feed(open_logger, launch, split, starts)
            for row in each:
                feed.take(row)
            feed.log_missing_axes()
    if feed.bad_lines:
        points, lines = counted(feed.points, "point"), counted(feed.bad_lines, "bad line")
        terminal.say(f"logged {points}, and skipped {lines}")
    elif not (is_live or feed.points):
        terminal.say(f"warning: {file} has no row with a value, so nothing was logged")
    return int(feed.bad_lines > 0)


def _restarts_in(rows: Iterable[Measurement | Fault]) -> set[int]:
    restarts = Restarts()
    for row in rows:
        if isinstance(row, Measurement):
            restarts.take(row)
    return set(restarts.starts())


class _Feed:
    """Logs measurements, and names each bad line. Each restart is a new attempt of the run."""

    def __init__(
        self,
        open_logger: contextlib.ExitStack,
        launch: Callable[[], SyncLogger],
        split: str | None,
        starts: set[int] | None,
    ) -> None:
        self.points = self.bad_lines = 0
        self._open_logger, self._launch = open_logger, launch
        self._logger = open_logger.enter_context(launch())
        self._split, self._starts, self._restarts = split, starts, Restarts()
        self._x_names: dict[str, str | None] = {}  # of each name that was logged
        self._axes: dict[str, dict[int, float]] = defaultdict(dict)  # their places, by step

    def take(self, row: Measurement | Fault) -> None:
        if isinstance(row, Fault):
            self.bad_lines += not row.is_remark
            where = f"warning: from line {row.line} on," if row.is_remark else f"line {row.line}:"
            terminal.say(f"{where} {row.reason:.400}")
            return
        is_restart = self._restarts.take(row)
        if is_restart if self._starts is None else self._restarts.rows in self._starts:
            self._open_logger.close()
            self._logger = self._open_logger.enter_context(self._launch())
        try:
            self._log(row)
        except (ValueError, TypeError) as error:
            self.take(Fault(row.line, str(error)))

    def _log(self, row: Measurement) -> None:
        by_split: dict[str | None, dict[str, float]] = defaultdict(dict)
        for (name, split), value in row.values.items():
            by_split[split or self._split][name] = value
            x_name = row.axis and row.axis[0]
            if x_name and self._x_names.get(name) != x_name:
                self._logger.define(name, x=x_name)
            self._x_names[name] = x_name
        for split, values in by_split.items():
            log = self._logger.scalars
            log(values, row.step, split=split, count=row.weight, wall_time=row.wall_time)
            self.points += len(values)
        if row.axis and row.axis[0] not in self._x_names and not math.isnan(row.axis[1]):
            self._axes[row.axis[0]][row.step] = row.axis[1]

    def log_missing_axes(self) -> None:
        """An export of a few keys has their places on an axis, but not the axis as a key."""
        for name in self._axes.keys() - self._x_names.keys():
            steps, places = zip(*sorted(self._axes[name].items()), strict=True)
            self._logger.series(name, places, steps)


@contextlib.contextmanager
def _input(file: str) -> Iterator[BinaryIO]:
    with files.opened(file, "rb") as source:
        if source.seekable() or is_url(file) or sys.platform == "win32":
            yield source
        else:
            with pipes.patient(source) as patient:
                yield patient


@contextlib.contextmanager
def _decoded(source: BinaryIO, encoding: str) -> Iterator[TextIO]:
    try:
        text = io.TextIOWrapper(source, encoding, errors="surrogateescape")
    except LookupError:
        raise ValueError(f"there is no text encoding named {encoding!r}") from None
    try:
        yield text
    finally:
        text.detach()  # the source is not ours to close
