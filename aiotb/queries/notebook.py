"""How runs show themselves in a notebook."""

from collections.abc import Mapping
from itertools import islice

from aiotb.format.points import is_monitored
from aiotb.queries.cells import cells_of
from aiotb.queries.keys import default_key, interest
from aiotb.queries.leaderboard import Question, leaderboard
from aiotb.reading.opened import OpenRun
from aiotb.reading.series import OVERVIEW, measured, overview
from aiotb.render import html
from aiotb.render.wording import counted, label

_MOST_RUNS, _MOST_NAMES, _MOST_HPARAMS = 30, 4, 8
_MOST_KEYS = 40  # of a single run


def run_as_html(run: OpenRun) -> str:
    keys, rows = run.keys(), []
    for key in sorted(keys, key=interest)[:_MOST_KEYS]:
        series = measured(run.scalars(*key, x="step"))
        trend = html.curve(series.steps, series.values, width=160, height=24)
        rows.append([label(key), *overview(series), trend])
    caption = f"{run.path}: {run.status}"
    if len(keys) > len(rows):
        caption += f"; {len(rows)} of its {len(keys):,} keys"
    return html.table(caption, ["key", *OVERVIEW, "trend"], rows)


def runs_as_html(runs: Mapping[str, OpenRun]) -> str:
    """A leaderboard of the first runs and a few keys. A look must not read a whole sweep."""
    shown = dict(islice(runs.items(), _MOST_RUNS))
    board = leaderboard(shown, Question(_telling_names(shown)))
    cells = cells_of(board, board.rows)
    further_hparams = [each for each in cells if each.kind == "hparam"][_MOST_HPARAMS:]
    cells = [each for each in cells if each not in further_hparams]
    caption = counted(len(runs), "run")
    if len(runs) > len(shown):
        caption += f", of which these are the first {len(shown)}; summary() ranks them all"
    rows = zip(*(each.texts for each in cells), strict=True)
    return html.table(" ".join([f"{caption}.", *board.notes]), [each.title for each in cells], rows)


def _telling_names(runs: Mapping[str, OpenRun]) -> list[str]:
    """The name that `summary` would rank by, and the next most interesting ones."""
    ranked = default_key(runs)
    if ranked is None:
        return []
    keys = {key for run in runs.values() for key in run.keys() if not is_monitored(key)}
    names = dict.fromkeys(key.name for key in [ranked, *sorted(keys, key=interest)])
    return list(names)[:_MOST_NAMES]
