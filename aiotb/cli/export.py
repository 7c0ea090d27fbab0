"""`aiotb export`."""

import contextlib
import sys
from collections.abc import Iterable, Iterator
from itertools import groupby
from typing import Annotated, Literal

import typer

from aiotb.cli import files, samples, selection, terminal
from aiotb.cli.exporting import points, tables, trace
from aiotb.cli.exporting.points import Rows
from aiotb.format.points import Key
from aiotb.queries.frames import COLUMNS
from aiotb.reading.opened import OpenRun, open_runs
from aiotb.reading.series import Series, is_further_reduction

_ROWS_AT_ONCE = 1 << 16


def export(
    paths: selection.Paths,
    key: selection.Patterns = None,
    output: Annotated[
        str,
        typer.Option(
            "--output", "-o", metavar="FILE", help="The file to write; - is standard output."
        ),
    ] = "-",
    format: Annotated[
        Literal["csv", "jsonl", "parquet"] | None,
        typer.Option(help="The format; by default the file's suffix, or CSV on standard output."),
    ] = None,
    raw: Annotated[
        bool, typer.Option("--raw", help="Write every stored point, superseded ones too, unmerged.")
    ] = False,
    as_tables: Annotated[
        bool, typer.Option("--tables", help="Write the tables' rows in place of the scalars.")
    ] = False,
    as_trace: Annotated[
        bool, typer.Option("--trace", help="Write the timers' spans and the stalls, for Perfetto.")
    ] = False,
) -> None:
    """Write every point, or every table's rows, as CSV, JSON Lines or Parquet."""
    if as_trace:
        if format or as_tables:
            raise ValueError("--trace has a format of its own, and goes with no other")
        traced = open_runs(paths)
        with files.opened(output, "wb") as file:
            trace.write(file, traced, key)
        return
    kind = format or ("csv" if output == "-" else files.suffix(output))
    to_screen = output == "-" and sys.stdout.isatty()
    if to_screen and kind == "parquet":
        raise ValueError("Parquet is not for a terminal: give --output")
    if kind not in points.FORMATS:
        raise ValueError(f"{output} does not end in .csv, .jsonl or .parquet: give --format")
    write_points = points.writer(kind, to_screen)  # first, so that a missing extra is told at once
    runs = open_runs(paths, raw=raw)
    for_scalars, for_tables = samples.split_patterns(runs, key or [])
    if as_tables or (for_tables and not for_scalars):
        unmatched = [pattern for pattern in key or () if pattern not in for_tables]
        if unmatched:
            raise ValueError(f"no table matches {unmatched[0]!r}")
        with files.opened(output, "wb") as file:
            tables.write(file, runs, key, kind, to_screen)
        return
    if for_tables or (not key and any(run.keys("table") for run in runs.values())):
        terminal.say("writing the scalars; for the tables of samples, pass --tables")
    keys = selection.keys_by_run(runs, for_scalars or None)
    curves = [(name, each) for name, own in keys.items() for each in own]
    shown = contextlib.nullcontext(curves) if to_screen else terminal.progress(curves, "Exporting")
    with files.opened(output, "wb") as file, shown as each_curve:
        write_points(file, _rows(runs, each_curve, raw))


def _rows(runs: dict[str, OpenRun], curves: Iterable[tuple[str, Key]], raw: bool) -> Iterator[Rows]:
    for name, pairs in groupby(curves, key=lambda pair: pair[0]):
        run = runs.pop(name)  # a run holds on to what it has read, so let it go afterwards
        for _, key in pairs:
            series = run.scalars(*key)
            if raw and is_further_reduction(series):
                continue
            if raw and len(series.ranks) > 1:
                for rank in series.ranks:
                    yield from _pieces(name, run.of_rank(rank).scalars(*key))
            else:
                yield from _pieces(name, series)


def _pieces(run: str, series: Series) -> Iterator[Rows]:
    rank = series.ranks[0] if len(series.ranks) == 1 else None
    for start in range(0, len(series), _ROWS_AT_ONCE):
        piece = slice(start, start + _ROWS_AT_ONCE)
        columns = [getattr(series, f"{title}s")[piece] for title in COLUMNS]
        yield Rows((run, *series.key, rank), columns)
