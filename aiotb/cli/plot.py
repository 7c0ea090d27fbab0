"""`aiotb plot`."""

import io
import math
from typing import Annotated

import typer

from aiotb.cli import files, flags, terminal
from aiotb.queries import plotting
from aiotb.queries.charts import View


def plot(
    paths: flags.Paths,
    key: flags.Patterns = None,
    output: Annotated[
        str, typer.Option("--output", "-o", metavar="FILE", help="A .png, .svg or .pdf to write.")
    ] = "plot.png",
    x: Annotated[
        str | None, typer.Option("--x", metavar="NAME", help="The axis: step, time or a key.")
    ] = None,
    split: flags.Split = None,
    where: flags.Where = None,
    rank: flags.Rank = None,
    over: flags.Over = None,
    group_by: flags.GroupBy = None,
    band: Annotated[
        bool, typer.Option("--band", help="Draw the runs' mean and one standard deviation.")
    ] = False,
    bins: Annotated[
        int | None,
        typer.Option(
            min=1,
            metavar="N",
            help="Average a band in N equal bins.",
        ),
    ] = None,
    smooth: Annotated[
        float, typer.Option(metavar="WEIGHT", help="Smooth as TensorBoard does: 0 to below 1.")
    ] = 0.0,
    log: Annotated[bool, typer.Option("--log", help="Use a logarithmic value axis.")] = False,
    x_range: Annotated[
        str, typer.Option(metavar="LOW:HIGH", help="The part of the axis to draw, such as 1000:.")
    ] = ":",
    y_range: Annotated[
        str, typer.Option(metavar="LOW:HIGH", help="The range of the values, such as 0:1.")
    ] = ":",
) -> None:
    """Draw a chart of each name, as PNG, SVG or PDF."""
    kind = files.suffix(output)
    if kind not in ("png", "svg", "pdf"):
        raise ValueError(f"{output} must end in .png or .svg or .pdf")
    if not 0 <= smooth < 1:
        raise ValueError(f"--smooth must be at least 0 and below 1, not {smooth}")
    if bins and not (band or over or group_by):
        raise ValueError("--bins is for bands: add --band, --over or --group-by")
    view = View(x, split, smooth, _range("--x-range", x_range), bins=bins or "auto")
    values = _range("--y-range", y_range)
    runs, picture = flags.runs_at(paths, where, rank), io.BytesIO()
    with terminal.busy("Drawing"):
        from aiotb.render.figures import figure

        groups = plotting.lines_of(runs, flags.names(over), flags.names(group_by), band)
        charts = plotting.charts(groups, key, view)
        figure(charts, log=log, x_range=view.x_range, y_range=values).savefig(picture, format=kind)
    with files.opened(output, "wb") as file:
        file.write(picture.getbuffer())


def _range(flag: str, text: str) -> tuple[float, float]:
    try:
        low, high = text.split(":")
        ends = float(low or -math.inf), float(high or math.inf)
    except ValueError:
        ends = math.nan, math.nan
    if not ends[0] < ends[1]:
        raise ValueError(f"{flag} must be a rising LOW:HIGH, or LOW: or :HIGH, not {text!r}")
    return ends
