"""How runs show themselves in a notebook."""

from collections.abc import Iterable, Mapping
from itertools import islice

from aiotb.format.points import is_monitored
from aiotb.queries.leaderboard import leaderboard
from aiotb.queries.patterns import interest
from aiotb.reading.opened import OpenRun
from aiotb.reading.series import OVERVIEW, overview
from aiotb.render import html
from aiotb.render.wording import counted, label, number, setting

_MOST_RUNS, _MOST_NAMES, _MOST_HPARAMS = 30, 4, 8
_MOST_KEYS = 40  # of a single run


def run_as_html(run: OpenRun) -> str:
    keys, rows = run.keys(), []
    for key in sorted(keys, key=lambda key: interest(key.name))[:_MOST_KEYS]:
        series = run.scalars(*key, x="step")
        trend = html.curve(series.steps, series.values, width=160, height=24)
        rows.append([label(key), *overview(series), trend])
    caption = f"{run.path}: {run.status}"
    if len(keys) > len(rows):
        caption += f"; {len(rows)} of its {len(keys):,} keys"
    return html.table(caption, ["key", *OVERVIEW, "trend"], rows)


def runs_as_html(runs: Mapping[str, OpenRun]) -> str:
    """A leaderboard of the first runs and a few keys. A look must not read a whole sweep."""
    shown = list(islice(runs.items(), _MOST_RUNS))
    board = leaderboard(shown, _telling_names(run for _, run in shown))
    hparams = dict(islice(board.hparam_titles().items(), _MOST_HPARAMS))
    headings = ["run", "status", "step", *hparams.values()]
    headings += [f"{column.title} {column.direction.arrow}" for column in board.columns]
    rows = [
        [
            row.name,
            f"{row.status}, {row.mark}" if row.mark else row.status,
            "-" if row.step is None else str(row.step),
            *(setting(row.hparams.get(name, "-")) for name in hparams),
            *("-" if value is None else number(value) for value in row.metrics.values()),
        ]
        for row in board.rows
    ]
    caption = counted(len(runs), "run")
    if len(runs) > len(shown):
        caption += f", of which these are the first {len(shown)}; summary() ranks them all"
    return html.table(caption, headings, rows)


def _telling_names(runs: Iterable[OpenRun]) -> list[str]:
    """The names of most interest in the first run that has logged any points."""
    for run in runs:
        names: list[str] = []
        for key in sorted(run.keys(), key=lambda key: interest(key.name)):
            if key.name not in names and not is_monitored(key) and len(run.scalars(*key, x="step")):
                names.append(key.name)
            if len(names) == _MOST_NAMES:
                break
        if names:
            return names
    return []
