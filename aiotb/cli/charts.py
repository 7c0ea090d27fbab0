"""A line chart in a terminal. plotext draws it from numbers alone: rich writes all the names."""

from collections.abc import Sequence
from itertools import cycle

import numpy as np
import plotext  # type: ignore[import-untyped]
from rich.console import Group
from rich.text import Text

from aiotb.cli.terminal import plain
from aiotb.cli.thinning import extremes, fractions
from aiotb.cli.wording import age, number
from aiotb.history.series import Series

_COLOURS = 6, 3, 5, 2, 4, 1  # of the terminal's own sixteen


def chart(title: str, curves: Sequence[tuple[str, Series]], width: int, height: int) -> Group:
    """The curves, each with its label, overlaid in exactly `height` lines."""
    room = max(2, height // 3)
    legend = [
        _legend(label, series, colour, width)
        for (label, series), colour in zip(curves[:room], cycle(_COLOURS))
    ]
    if len(curves) > room:
        legend[-1] = Text(f"and {len(curves) - room + 1} more", "dim")
    heading, rows = plain(title, "bold"), height - 1 - len(legend)
    heading.truncate(width, overflow="ellipsis")
    return Group(heading, _canvas([series for _, series in curves], width, rows), *legend)


def _legend(label: str, series: Series, colour: int, width: int) -> Text:
    state = "no points"
    if len(series):
        state = f"{number(series.values[-1])} at {series.steps[-1]}"
    if (since := age(series)) != "-":
        state += f", {since} ago"
    name = plain(label)
    name.truncate(max(1, width - len(state) - 3), overflow="ellipsis")
    return Text.assemble(("■ ", f"color({colour})"), name, " " * bool(label), state)


def _canvas(curves: Sequence[Series], width: int, height: int) -> Text:
    kept = [extremes(each.steps, each.values, 2 * width) for each in curves]
    lines = [(each.steps[at], each.values[at]) for each, at in zip(curves, kept, strict=True)]
    all_steps, all_values = map(np.concatenate, zip(*lines, strict=True))
    if not len(all_steps):
        return Text("no finite values" + "\n" * (height - 1), "dim")
    first, last = int(all_steps.min()), int(all_steps.max())
    low, high = float(all_values.min()), float(all_values.max())
    plotext.terminal.limit(False, False)
    figure = plotext.figure.clear()
    figure.theme("colorless").plot_size(width, height)
    # Both axes run from 0 to 1, so that no range is too wide or too narrow to draw.
    for (steps, values), colour in zip(lines, cycle(_COLOURS)):
        if len(steps):
            across, up = (
                fractions(steps, first, last).tolist(),
                fractions(values, low, high).tolist(),
            )
            marker = plotext.marker("braille", pixel=colour)
            figure.draw(figure.signal(across, up, marker=marker).lines())
    ticks: dict[str, dict[float, str]] = {
        "x": {step: str(step) for step in (first, (first + last) // 2, last)},
        "y": {value: number(value) for value in (low, low / 2 + high / 2, high)},
    }
    for axis, labels in ticks.items():
        places = fractions(np.array(list(labels)), min(labels), max(labels)).tolist()
        figure.ruler(axis).lim(0, 1).ticks(places, list(labels.values()))
    return Text.from_ansi(figure.build().string().rstrip("\n"), no_wrap=True)
