"""`aiotb logs`."""

import contextlib
import time
from collections.abc import Iterable
from typing import Annotated

import typer

from aiotb.cli import flags, terminal
from aiotb.format.monitored import CONSOLE_FOLDER
from aiotb.queries.monitored import ConsoleReader, Line, console_ranks
from aiotb.reading.opened import open_run
from aiotb.render.wording import counted
from aiotb.storage import Store, store_at

_POLL_INTERVAL = 0.5  # seconds
_HOW_TO_KEEP = "use `aiotb run --monitor`, or pass monitor=aiotb.Monitor(console=True)"


def logs(
    path: Annotated[str, typer.Argument(metavar="RUN", help="A run's folder or URL.")],
    rank: flags.Rank = None,
    follow: Annotated[
        bool, typer.Option("--follow", "-f", help="Go on printing new lines, until Ctrl-C.")
    ] = False,
) -> None:
    """Print what a monitored run has printed. With several ranks, each line names its own."""
    store = store_at(path)
    run = open_run(store, missing_ok=follow)  # this refuses a folder of several runs
    if follow:
        with contextlib.suppress(KeyboardInterrupt):
            _follow(store, rank)
        return
    ranks = console_ranks(run.sizes)
    if not ranks:
        terminal.say(f"{path} has kept no console: {_HOW_TO_KEEP}")
    elif rank is not None and rank not in ranks:
        terminal.say(f"rank {rank} has kept no console, unlike {counted(len(ranks), 'other rank')}")
    _print(ConsoleReader(store, rank).new_lines(run.sizes), rank is None and len(ranks) > 1)


def _follow(store: Store, rank: int | None) -> None:
    """A run that is not there yet is waited for, and failing storage costs one warning."""
    reader, is_failing = ConsoleReader(store, rank), False
    while True:
        lines, sizes = [], {}
        try:
            with contextlib.suppress(FileNotFoundError):
                sizes = store.walk(CONSOLE_FOLDER)
                lines = reader.new_lines(sizes)
            is_failing = False
        except OSError as error:
            if not is_failing:
                terminal.say(f"warning: cannot read {store.location}: {error}")
            is_failing = True
        _print(lines, rank is None and console_ranks(sizes) != {0})
        time.sleep(_POLL_INTERVAL if store.appendable else 10 * _POLL_INTERVAL)


def _print(lines: Iterable[Line], names_ranks: bool) -> None:
    for line in lines:
        print(f"[rank {line.rank}] {line.text}" if names_ranks else line.text)
    print(end="", flush=True)
