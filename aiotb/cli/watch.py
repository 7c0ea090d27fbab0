"""`aiotb watch`."""

import contextlib
import sys
import time
import warnings
from collections.abc import Mapping, Sequence
from typing import Annotated

import typer
from rich.live import Live
from rich.text import Text

from aiotb.cli import flags, terminal
from aiotb.cli.watch_frame import frame
from aiotb.cli.watched import Watched
from aiotb.queries.keys import insist_on_keys
from aiotb.reading.finding import find_runs
from aiotb.render.tables import plain


def watch(
    paths: flags.Paths,
    key: flags.Patterns = None,
    interval: Annotated[
        float,
        typer.Option(
            min=0.05, max=86400, metavar="SECONDS", help="How often to look for new points."
        ),
    ] = 1.0,
    once: Annotated[
        bool, typer.Option("--once", help="Draw once and end, as it does in a pipe.")
    ] = False,
) -> None:
    """Draw live charts in the terminal, until Ctrl-C."""
    if once or not sys.stdout.isatty():
        _draw_once(paths, key)
    else:
        with contextlib.suppress(KeyboardInterrupt):
            _draw_live(paths, key, interval)


def _draw_once(paths: list[str], patterns: list[str] | None) -> None:
    with terminal.progress(find_runs(paths).items(), "Scanning") as found:
        runs = {name: Watched(each, patterns) for name, each in found}
    keys = [key for run in runs.values() for key in run.keys]
    insist_on_keys(patterns, keys, (run.opened() for run in runs.values()))
    screen = terminal.console()
    screen.print(Text("\n").join(frame(runs, patterns, screen.size)), soft_wrap=True)


def _draw_live(paths: list[str], patterns: list[str] | None, interval: float) -> None:
    """Runs and keys that are not there yet are waited for. A warning goes in the footer."""
    screen = terminal.console()
    runs: dict[str, Watched] = {}
    lines: list[Text] = []
    with Live(console=screen, screen=True, auto_refresh=False) as live:
        while True:
            with warnings.catch_warnings(record=True) as troubles:
                try:
                    runs = _looked_at(runs, paths, patterns)
                    lines = frame(runs, patterns, screen.size)
                except OSError as error:  # the last picture stays while storage fails
                    warnings.warn(str(error), stacklevel=1)
            footer = _footer([str(each.message) for each in troubles], screen.width)
            live.update(Text("\n", no_wrap=True).join([*lines, footer]), refresh=True)
            time.sleep(interval)


def _looked_at(
    earlier: Mapping[str, Watched], paths: list[str], patterns: list[str] | None
) -> dict[str, Watched]:
    """The runs that are there now. They are matched by place, since a new run may rename others."""
    by_location = {run.path: run for run in earlier.values()}
    runs = {}
    for name, found in find_runs(paths, missing_ok=True).items():
        if found.store.location in by_location:
            runs[name] = by_location[found.store.location]
            runs[name].update(found)
        else:
            runs[name] = Watched(found, patterns)
    return runs


def _footer(troubles: Sequence[str], width: int) -> Text:
    if not troubles:
        return Text("Ctrl-C ends.", "dim")
    footer = plain(troubles[0], "yellow")
    excess = footer.cell_len - width
    if excess > 0:  # a path leads the message, and the reason ends it
        return Text.assemble("…", footer[excess + 1 :], style="yellow")
    return footer
