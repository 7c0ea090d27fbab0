"""`aiotb plot`."""

import io
from typing import Annotated

import typer

from aiotb.cli import files, selection, terminal
from aiotb.queries import plotting


def plot(
    paths: selection.Paths,
    key: selection.Patterns = None,
    output: Annotated[
        str, typer.Option("--output", "-o", metavar="FILE", help="A .png, .svg or .pdf to write.")
    ] = "plot.png",
    x: Annotated[
        str | None, typer.Option("--x", metavar="NAME", help="The axis: step, time or a key.")
    ] = None,
    split: selection.Split = None,
    where: selection.Conditions = None,
    group_by: selection.Groups = None,
    band: Annotated[
        bool, typer.Option("--band", help="Draw the runs' mean and one standard deviation.")
    ] = False,
    bins: Annotated[
        int | None,
        typer.Option(
            min=1,
            metavar="N",
            help="Average a band in N bins; by default only if the steps differ.",
        ),
    ] = None,
    smooth: Annotated[
        float, typer.Option(metavar="WEIGHT", help="Smooth as TensorBoard does: 0 to below 1.")
    ] = 0.0,
    log: Annotated[bool, typer.Option("--log", help="Use a logarithmic value axis.")] = False,
) -> None:
    """Draw a chart of each name, as PNG, SVG or PDF."""
    kind = files.suffix(output)
    if kind not in ("png", "svg", "pdf"):
        raise ValueError(f"{output} must end in .png or .svg or .pdf")
    if not 0 <= smooth < 1:
        raise ValueError(f"--smooth must be at least 0 and below 1, not {smooth}")
    if bins and not (band or group_by):
        raise ValueError("--bins is for bands: add --band or --group-by")
    runs, picture = selection.runs_at(paths, where), io.BytesIO()
    with terminal.busy("Drawing"):
        from aiotb.render.figures import figure

        charts = plotting.charts_of_runs(
            runs,
            key,
            split=split,
            x=x,
            group_by=selection.hparam_names(group_by),
            band=band,
            bins=bins or "auto",
        )
        figure(charts, smooth=smooth, log=log).savefig(picture, format=kind)
    with files.opened(output, "wb") as file:
        file.write(picture.getbuffer())
