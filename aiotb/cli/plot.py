"""`aiotb plot`."""

import io
from typing import Annotated

import typer

from aiotb.cli import files, flags, terminal
from aiotb.queries import plotting


def plot(
    paths: flags.Paths,
    key: flags.Patterns = None,
    output: Annotated[
        str, typer.Option("--output", "-o", metavar="FILE", help="A .png, .svg or .pdf to write.")
    ] = "plot.png",
    x: flags.Axis = None,
    split: flags.Split = None,
    where: flags.Where = None,
    rank: flags.Rank = None,
    over: flags.Over = None,
    group_by: flags.GroupBy = None,
    band: flags.Band = False,
    bins: flags.Bins = None,
    smooth: flags.Smooth = 0.0,
    log: flags.Log = False,
    x_range: flags.XRange = ":",
    y_range: flags.YRange = ":",
) -> None:
    """Draw a chart of each name, as PNG, SVG or PDF."""
    kind = files.suffix(output)
    if kind not in ("png", "svg", "pdf"):
        raise ValueError(f"{output} must end in .png or .svg or .pdf")
    view = flags.view(x, split, smooth, x_range, bins, has_bands=bool(band or over or group_by))
    values = flags.range_of("--y-range", y_range)
    runs, picture = flags.runs_at(paths, where, rank), io.BytesIO()
    with terminal.busy("Drawing"):
        from aiotb.render.figures import figure

        groups = plotting.lines_of(runs, flags.names(over), flags.names(group_by), band)
        charts = plotting.charts(groups, key, view)
        figure(charts, log=log, x_range=view.x_range, y_range=values).savefig(picture, format=kind)
    with files.opened(output, "wb") as file:
        file.write(picture.getbuffer())
