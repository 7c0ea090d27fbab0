"""A line chart in a terminal."""

from collections.abc import Sequence
from itertools import cycle
from typing import NamedTuple

import numpy as np
from rich.text import Text

from aiotb.format.points import Array, run_slices
from aiotb.reading.series import Series
from aiotb.render.braille import NO_PEN, Canvas
from aiotb.render.tables import plain
from aiotb.render.thinning import extremes, fractions, left_out, thinned
from aiotb.render.wording import age, number, shortened

_COLOURS = 6, 3, 5, 2, 4, 1  # of the terminal's own sixteen
_FRAME_ROWS = 3  # the top edge, the bottom edge and the steps


class Curve(NamedTuple):
    """As much of a series as a chart needs. Its size does not grow with the run's length."""

    steps: Array
    values: Array
    newest: float  # the latest wall time, or -inf if there is no point

    @staticmethod
    def of(series: Series, width: int) -> "Curve":
        kept = thinned(series.steps, series.values, 2 * width)
        newest = float(series.wall_times.max(initial=-np.inf))
        return Curve(series.steps[kept], series.values[kept], newest)


class Labelled(NamedTuple):
    """A curve, and what the legend says of it."""

    label: str
    curve: Curve
    status: str = ""


def chart(title: str, curves: Sequence[Labelled], width: int, height: int) -> list[Text]:
    """The curves, overlaid, in exactly `height` lines of at most `width` cells."""
    room = max(2, height // 3)
    legend = [_legend(each, colour, width) for each, colour in zip(curves[:room], cycle(_COLOURS))]
    if len(curves) > room:
        legend[-1] = Text(f"and {len(curves) - room + 1:,} more", "dim")
    picture = _picture([each.curve for each in curves], width, height - 1 - len(legend))
    lines = [plain(shortened(title, width), "bold"), *picture, *legend]
    for line in lines:
        line.truncate(width, overflow="ellipsis")
    return lines


def _legend(labelled: Labelled, colour: int, width: int) -> Text:
    label, (steps, values, newest), status = labelled
    state = f"{number(values[-1])} at {steps[-1]}" if len(steps) else "no points"
    aged = f"{state}, {age(newest)} ago"
    if status:
        state += f", {status}"
    elif age(newest) != "-" and len(label) + len(aged) + 3 <= width:
        state = aged
    name = plain(shortened(label, max(8, width - len(state) - 3)))
    return Text.assemble(("■ ", f"color({colour})"), name, " " if label else "", state)


def _picture(curves: Sequence[Curve], width: int, height: int) -> list[Text]:
    finite = [values[np.isfinite(values)] for _, values, _ in curves]
    ends = [(values.min(), values.max()) for values in finite if len(values)]
    if not ends:
        return [Text("no finite values", "dim"), *(Text() for _ in range(height - 1))]
    low, high = float(np.min(ends)), float(np.max(ends))
    first = min(int(curve.steps[0]) for curve in curves if len(curve.steps))
    last = max(int(curve.steps[-1]) for curve in curves if len(curve.steps))

    rows = max(2, height - _FRAME_ROWS)
    labels = _value_labels(low, high, rows)
    margin = max(map(len, labels.values()))
    columns = max(2, width - margin - 2)
    canvas = Canvas(columns, rows)
    pens = list(zip(curves, cycle(_COLOURS)))
    # The first curves are those that the legend names, so they are drawn last, on top.
    for (steps, values, _), colour in reversed(pens):
        kept = extremes(steps, values, 2 * columns)
        if len(kept):
            up = fractions(values[kept], low, high)
            canvas.line(fractions(steps[kept], first, last), up, colour)
    for (steps, values, _), colour in pens:
        canvas.mark(fractions(steps[left_out(steps, values, columns)], first, last), colour)
    return [*_framed(canvas, labels, margin, columns), *_step_axis(first, last, margin, columns)]


def _framed(canvas: Canvas, labels: dict[int, str], margin: int, columns: int) -> list[Text]:
    """The canvas in colour, with its top edge, its sides and the values' labels."""
    lines = [Text(f"{'':{margin}}┌{'─' * columns}┐", "dim")]
    for row, characters in enumerate(canvas.rows()):
        edge = "┤" if row in labels else "│"
        line = Text.assemble(labels.get(row, "").rjust(margin), (edge, "dim"))
        for stretch in run_slices(canvas.pens[row]):
            pen = canvas.pens[row, stretch.start]
            line.append(characters[stretch], None if pen == NO_PEN else f"color({pen})")
        line.append("│", "dim")
        lines.append(line)
    return lines


def _value_labels(low: float, high: float, rows: int) -> dict[int, str]:
    """The labels by row, with as many digits as it takes to tell the ends from the middle."""
    if low == high:
        return {rows // 2: number(low)}
    count = min(rows, max(3, rows // 5 + 1))
    labelled = np.unique(np.linspace(0, rows - 1, count).round().astype(int)).tolist()
    shares = {row: (row + 0.5) / rows for row in labelled[1:-1]}
    between = {row: high * (1 - share) + low * share for row, share in shares.items()}
    values = {0: high, **between, rows - 1: low}
    digits, landmarks = 4, {low, low / 2 + high / 2, high}
    while len({f"{value:.{digits}g}" for value in landmarks}) < len(landmarks):
        digits += 1
    return {
        row: f"{value:.{digits}g}" if digits > 4 else number(value) for row, value in values.items()
    }


def _step_axis(first: int, last: int, margin: int, columns: int) -> list[Text]:
    """The bottom edge and the steps below it. Where labels crowd, the last step is kept."""
    width = margin + columns + 2
    parts = 4 if columns >= 100 else 2
    steps = {first + (last - first) * part // parts for part in range(parts + 1)}
    if 5 * len(str(last)) >= width - 4:
        steps = {first, last}
    edge, labels = ["─"] * columns, [" "] * width
    free_until = width + 1  # labels are placed from the right, and each must end before this cell
    for step in sorted(steps, reverse=True):
        share = (step - first) / (last - first) if last > first else 0.5
        cell = round(share * (2 * columns - 1)) // 2  # a cell is two dots wide
        text = str(step)
        centred = margin + 1 + cell - len(text) // 2
        start = max(0, min(centred, width - len(text)))
        if start + len(text) < free_until:
            edge[cell], free_until = "┬", start
            labels[start : start + len(text)] = text
    return [Text(f"{'':{margin}}└{''.join(edge)}┘", "dim"), Text("".join(labels))]
