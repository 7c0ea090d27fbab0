"""`aiotb report`."""

import math
from typing import Annotated

import typer

from aiotb.cli import files, flags, terminal
from aiotb.cli.board import require_extra
from aiotb.queries import plotting
from aiotb.queries.leaderboard import Question


def report(
    paths: flags.Paths,
    output: Annotated[
        str, typer.Option("--output", "-o", metavar="FILE", help="The .html file to write.")
    ] = "report.html",
    key: flags.Patterns = None,
    where: flags.Where = None,
    last: flags.Last = 1,
    best: flags.Best = False,
    at: flags.At = None,
    over: flags.Over = None,
    group_by: flags.GroupBy = None,
    baseline: flags.Baseline = None,
    sort: flags.Sort = None,
    split: flags.Split = None,
    rank: flags.Rank = None,
    higher_is_better: flags.HigherIsBetter = None,
    x: flags.Axis = None,
    band: flags.Band = False,
    bins: flags.Bins = None,
    smooth: flags.Smooth = 0.0,
    log: flags.Log = False,
    x_range: flags.XRange = ":",
    y_range: flags.YRange = ":",
    everything: Annotated[
        bool, typer.Option("--all", help="Give every key a chart and a column.")
    ] = False,
) -> None:
    """Write the leaderboard, charts and failures as one HTML file.

    It opens in any browser, with no server.
    """
    if output != "-" and files.suffix(output) not in ("html", "htm"):
        raise ValueError(f"{output} must end in .html")
    require_extra("report")
    question = Question(
        keys=key or (),
        last=last,
        best=best,
        at=at,
        over=flags.names(over),
        group_by=flags.names(group_by),
        baseline=baseline or (),
        sort=sort,
        split=split,
        higher_is_better=higher_is_better,
        rank=rank,
    )
    view = flags.view(x, split, smooth, x_range, bins, has_bands=bool(band or over or group_by))
    ends = zip(("low", "high"), flags.range_of("--y-range", y_range), strict=True)
    choices = {"log": log} | {name: end for name, end in ends if math.isfinite(end)}
    runs = flags.runs_at(paths, where, rank)

    from aiotb.board import report as reports

    with terminal.busy("Writing the report"):
        charts = dict.fromkeys(plotting.names_in(runs, key, view), choices)
        plan = reports.Plan(question, charts, view, band, everything)
        page = reports.report({name: run.of_rank(None) for name, run in runs.items()}, plan)
    with files.opened(output, "wb") as file:
        file.write(page)
