"""`aiotb export`."""

import sys
from contextlib import nullcontext
from typing import Annotated, Any, get_args

import typer

from aiotb.cli import files, flags, terminal
from aiotb.queries import export as sheet_of
from aiotb.queries import trace
from aiotb.queries.keys import insist_on_axis, keys_by_run
from aiotb.queries.summaries import split_patterns
from aiotb.render import sheets


def export(
    paths: flags.Paths,
    key: flags.Patterns = None,
    where: flags.Where = None,
    rank: flags.Rank = None,
    output: Annotated[
        str, typer.Option("--output", "-o", metavar="FILE", help="A file; - is standard output.")
    ] = "-",
    format: Annotated[
        sheets.Format | None,
        typer.Option(help="The format; by default the file's suffix, or CSV on standard output."),
    ] = None,
    x: flags.Axis = None,
    wide: Annotated[
        bool, typer.Option("--wide", help="Write a row for each step and a column for each key.")
    ] = False,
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
    """Write points or tables as CSV, JSON Lines or Parquet."""
    if wide and (raw or as_tables or as_trace):
        raise ValueError("--wide is for merged scalars, and not for --raw, --tables or --trace")
    if as_trace:
        if format or as_tables:
            raise ValueError("--trace has a format of its own, and goes with no other")
        traced = flags.as_named(flags.runs_at(paths, where, rank), paths)
        with files.opened(output, "wb") as file:
            trace.write(file, traced, key)
        return
    kind: Any = format or ("csv" if output == "-" else files.suffix(output))
    to_screen = output == "-" and sys.stdout.isatty()
    if to_screen and kind == "parquet":
        raise ValueError("Parquet is not for a terminal: give --output")
    if kind not in get_args(sheets.Format):
        raise ValueError(f"{output} does not end in .csv, .jsonl or .parquet: give --format")
    write = sheets.writer(kind, to_screen)  # first, so that a missing extra is told at once
    runs = flags.as_named(flags.runs_at(paths, where, rank, raw), paths)
    for_scalars, for_tables = split_patterns(runs, key or [])
    if as_tables or (for_tables and not for_scalars):
        unmatched = [pattern for pattern in key or () if pattern not in for_tables]
        if unmatched:
            raise ValueError(f"no table matches {unmatched[0]!r}")
        with files.opened(output, "wb") as file:
            write(file, sheet_of.tables(runs, key))
        return
    if for_tables or (not key and any(run.keys("table") for run in runs.values())):
        terminal.say("writing the scalars; for the tables of samples, pass --tables")
    keys = keys_by_run(runs, for_scalars, terminal.survey)
    insist_on_axis(runs.values(), x)
    if wide and key and not x:
        x = sheet_of.missing_axis(runs, keys)
    shown = nullcontext(list(runs)) if to_screen else terminal.progress(list(runs), "Exporting")
    with files.opened(output, "wb") as file, shown as names:
        each = ((name, runs.pop(name)) for name in names)  # which frees a run's points after it
        write(file, (sheet_of.wide if wide else sheet_of.points)(each, keys, x))
