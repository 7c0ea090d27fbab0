"""`aiotb watch`."""

import contextlib
import sys
import warnings
from collections.abc import Mapping, Sequence
from functools import partial
from time import monotonic, sleep
from typing import Annotated

import numpy as np
import typer
from rich.console import ConsoleDimensions
from rich.live import Live
from rich.text import Text

from aiotb.attempts.status import BAD_ENDS
from aiotb.cli import flags, terminal
from aiotb.format.points import Key
from aiotb.queries.conditions import Condition, meeting, parsed
from aiotb.queries.keys import interest, keys_by_run
from aiotb.queries.surveys import Survey, remembering
from aiotb.queries.verdict import outcome_of, short_cause, with_cause
from aiotb.reading.live import LiveRuns
from aiotb.reading.opened import OpenRun
from aiotb.reading.series import measured
from aiotb.render.tables import plain, status_line
from aiotb.render.terminal_charts import Curve, Labelled, grid, room_for_charts
from aiotb.render.wording import counted, natural, tally

_CACHE_BYTES = 128 << 20  # for the points of the runs that grow. Of the others, little is kept
_REST_PER_WORK = 100  # times a picture's cost, before one in which only the ages are new


def watch(
    paths: flags.Paths,
    key: flags.Patterns = None,
    where: flags.Where = None,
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
        runs, screen = flags.runs_at(paths, where), terminal.console()
        keys = keys_by_run(runs, key, terminal.survey)
        lines = _picture(runs, keys, screen.size, terminal.survey)
        screen.print(Text("\n").join(lines), soft_wrap=True)
    else:
        with contextlib.suppress(KeyboardInterrupt):
            _draw_live(LiveRuns(paths, _CACHE_BYTES), key, parsed(where or ()), interval)


def _draw_live(
    sweep: LiveRuns, patterns: list[str] | None, conditions: list[Condition], interval: float
) -> None:
    """Runs, keys and columns that are not there yet are waited for. A warning is the footer."""
    screen = terminal.console()
    lines: list[Text] = []
    drawn, due = None, 0.0
    with Live(console=screen, screen=True, auto_refresh=False) as live:
        while True:
            began, is_due = monotonic(), True
            with warnings.catch_warnings(record=True) as troubles:
                try:
                    runs = sweep.look()
                    # A run that is killed changes no file, so its status is asked each time.
                    state = screen.size, [(name, run, run.status) for name, run in runs.items()]
                    is_due = state != drawn or began >= due
                    if is_due:
                        lines, drawn = (
                            _picture_so_far(runs, patterns, conditions, screen.size),
                            state,
                        )
                except OSError as error:  # the last picture stays while storage fails
                    warnings.warn(str(error), stacklevel=1)
            if is_due:
                footer = _footer([str(each.message) for each in troubles], screen.width)
                live.update(Text("\n", no_wrap=True).join([*lines, footer]), refresh=True)
                due = began + _REST_PER_WORK * (monotonic() - began)
            sleep(interval)


def _picture_so_far(
    runs: Mapping[str, OpenRun],
    patterns: list[str] | None,
    conditions: list[Condition],
    size: ConsoleDimensions,
) -> list[Text]:
    try:
        chosen = meeting(runs, conditions, remembering)
    except (KeyError, ValueError) as error:
        return [plain(f"Waiting: {error.args[0]}", "yellow")]
    if not chosen:
        return [Text(f"None of the {len(runs)} runs meets --where yet." if runs else "No run yet.")]
    keys = keys_by_run(chosen, patterns, remembering, missing_ok=True)
    return _picture(chosen, keys, size, remembering)


def _picture(
    runs: Mapping[str, OpenRun],
    keys: Mapping[str, Sequence[Key]],
    size: ConsoleDimensions,
    survey: Survey,
) -> list[Text]:
    """A chart for each name, and the runs' status. They fill all but the terminal's last line."""
    names = sorted({key.name for own in keys.values() for key in own}, key=interest)
    shown = tuple(sorted(names[: room_for_charts(size.width, size.height - 2)], key=natural))
    curves = survey(runs, ("curves", shown, size.width), partial(_curves, shown, size.width))
    statuses = {name: run.status for name, run in runs.items()}
    if len(runs) > 1:
        summary = Text(f"{counted(len(runs), 'run')}: {tally(statuses.values())}")
    else:
        ((name, status),) = statuses.items()
        summary = status_line(name, status, with_cause(status, short_cause(outcome_of(runs[name]))))
    if not names:
        return [Text("No scalars to draw yet."), summary]

    charts: dict[str, list[Labelled]] = {name: [] for name in shown}
    # Running runs come first, since the legend may have room for only a few.
    for run, status in sorted(statuses.items(), key=lambda pair: pair[1] != "running"):
        for key, curve in curves[run].items():
            label = " ".join(filter(None, [run if len(runs) > 1 else "", key.split]))
            trouble = status if len(runs) > 1 and status in BAD_ENDS else ""
            charts[key.name].append(Labelled(label, curve, trouble))
    if len(names) > len(shown):
        left_out = counted(len(names) - len(shown), "more name")
        summary = Text.assemble(f"No room for {left_out}: choose with --key. ", summary)
    summary.truncate(size.width, overflow="ellipsis")
    return [*grid(charts, size.width, size.height - 2), summary]


def _curves(names: Sequence[str], width: int, run: OpenRun) -> dict[Key, Curve]:
    """The thinned curves of these names, each along its own axis if that counts as steps do."""
    curves = {}
    for key in run.keys("scalar", names) if names else ():
        if key.name in names:
            series = measured(run.scalars(*key))
            x = series.x
            is_a_count = x.dtype.kind == "i" or np.all((abs(x) < 2**62) & (x == x.round()))
            steps = (
                x.astype(int, copy=False)
                if is_a_count and np.all(x[:-1] <= x[1:])
                else series.steps
            )
            curves[key] = Curve.of(steps, series.values, series.wall_times, width)
    return curves


def _footer(troubles: Sequence[str], width: int) -> Text:
    if not troubles:
        return Text("Ctrl-C ends.", "dim")
    footer = plain(troubles[0], "yellow")
    excess = footer.cell_len - width
    if excess > 0:  # a path leads the message, and the reason ends it
        return Text.assemble("…", footer[excess + 1 :], style="yellow")
    return footer
