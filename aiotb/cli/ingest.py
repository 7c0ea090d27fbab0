"""`aiotb ingest`."""

import contextlib
import io
import sys
from collections.abc import Iterator
from pathlib import PurePath
from typing import Annotated, Any, BinaryIO, TextIO

import typer

from aiotb.cli import files, pipes, terminal
from aiotb.loggers.blocking import SyncLogger
from aiotb.reading.metric_files.measurements import Measurement, measurements, not_a_number
from aiotb.reading.metric_files.metric_file import MetricFile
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
    """Log CSV, JSON, or JSON Lines such as {"step": 1, "loss": 0.5}, live.

    A bad line is named and skipped, and makes the exit status 1.
    """
    split = None if split is None else inputs.name(split, "split")
    with _input(file) as source, _decoded(source, encoding) as text:
        is_live = not source.seekable()
        found = measurements(text, PurePath(file).name, step_key, live=is_live)
        # On a pipe, the screen belongs to the program that feeds it.
        shown = contextlib.nullcontext(found) if is_live else terminal.progress(found, "Logging")
        hparams = _hparams_beside(file)
        logger = SyncLogger(run, layout=layout, hparams=hparams)
        feed = _Feed(logger, split)
        with logger, shown as each:
            for measurement in each:
                feed.take(measurement)
    if feed.bad_lines:
        points = counted(logger.stats().written, "point")
        terminal.say(f"logged {points}, and skipped {counted(feed.bad_lines, 'bad line')}")
    elif not (is_live or logger.stats().written):
        terminal.say(f"warning: {file} has no row with a value, so nothing was logged")
    return int(feed.bad_lines > 0)


def _hparams_beside(file: str) -> dict[str, Any] | None:
    """Only the metric files of known tools bring hparams with them."""
    if PurePath(file).name.lower() not in METRIC_FILES:
        return None
    return MetricFile(store_at(file), "").hparams or None


class _Feed:
    """Logs measurements, names each bad line, and makes each other remark once."""

    def __init__(self, logger: SyncLogger, split: str | None) -> None:
        self.bad_lines = 0
        self._logger, self._split = logger, split
        self._remarked: set[str] = set()
        self._origins: dict[tuple[str, str | None], str] = {}  # the first of each key

    def take(self, measurement: Measurement | Fault) -> None:
        if isinstance(measurement, Fault):
            self.bad_lines += 1
            terminal.say(f"line {measurement.line}: {measurement.reason:.400}")
            return
        split = self._split if measurement.split is None else measurement.split
        try:
            self._logger.scalars(
                measurement.values,
                measurement.step,
                split=split,
                count=measurement.weight,
                wall_time=measurement.wall_time,
            )
        except (ValueError, TypeError) as error:
            self.take(Fault(measurement.line, str(error)))
            return
        remarks = [*measurement.remarks, *map(not_a_number, measurement.left_out)]
        if self._mixes_origins(measurement, split):
            remarks.append("points of several runs or ranks are mixed into one curve")
        for remark in remarks:
            if remark not in self._remarked:
                self._remarked.add(remark)
                terminal.say(f"warning: from line {measurement.line} on, {remark}")

    def _mixes_origins(self, measurement: Measurement, split: str | None) -> bool:
        """Whether one of its keys first came from another run or rank than it does now."""
        origin = measurement.origin
        if not origin:
            return False
        firsts = [self._origins.setdefault((name, split), origin) for name in measurement.values]
        return any(first != origin for first in firsts)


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
