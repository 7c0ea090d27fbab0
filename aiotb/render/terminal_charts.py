"""Line charts in a terminal, drawn in braille characters, each a block of two by four dots.

Memory and time depend on the size of the picture and on the points given, and on nothing else.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from itertools import cycle
from typing import NamedTuple

import numpy as np
from rich.text import Text

from aiotb.format.points import Array, run_slices
from aiotb.render.tables import GAP, plain
from aiotb.render.thinning import extremes, fractions, left_out, thinned
from aiotb.render.wording import age, number, shortened

_COLOURS = 6, 3, 5, 2, 4, 1  # of the terminal's own sixteen
_FRAME_ROWS = 3  # the top edge, the bottom edge and the steps
_NARROWEST, _LOWEST = 38, 11  # of one chart, in cells
_BEST_SHAPE = 4  # a chart's width over its height, in cells, which are twice as high as wide
_NO_PEN = -1

_EMPTY_PATTERN = 0x2800
# The bit of each dot in a character, by its row from the top and by its column.
_BITS = np.array([[0x01, 0x08], [0x02, 0x10], [0x04, 0x20], [0x40, 0x80]])


class Curve(NamedTuple):
    """As much of a series as a chart needs. Its size does not grow with the run's length."""

    steps: Array
    values: Array
    newest: float  # the latest wall time, or -inf if there is no point

    @staticmethod
    def of(steps: Array, values: Array, wall_times: Array, width: int) -> "Curve":
        kept = thinned(steps, values, 2 * width)
        return Curve(steps[kept], values[kept], float(wall_times.max(initial=-np.inf)))


class Labelled(NamedTuple):
    """A curve, and what the legend says of it."""

    label: str
    curve: Curve
    status: str = ""


def room_for_charts(width: int, height: int) -> int:
    return max(1, height // _LOWEST) * max(1, width // _NARROWEST)


def grid(charts: Mapping[str, Sequence[Labelled]], width: int, height: int) -> Iterator[Text]:
    """The lines of a chart for each title. They fill the size, which must have room for them."""
    height, titles = max(_LOWEST - 2, height), list(charts)
    columns = _columns(len(titles), width, height)
    rows, width = math.ceil(len(titles) / columns), (width + GAP) // columns - GAP
    for row in range(rows):
        its_height = (height + row) // rows  # these add up to the height
        in_row = titles[row * columns : (row + 1) * columns]
        drawn = [_chart(title, charts[title], width, its_height) for title in in_row]
        for pieces in zip(*drawn, strict=False):
            for piece in pieces[:-1]:
                piece.pad_right(width + GAP - piece.cell_len)
            yield Text().join(pieces)


def _columns(charts: int, width: int, height: int) -> int:
    """How many charts to put side by side, for few gaps and a readable shape."""

    def distortion(columns: int) -> float:
        rows = math.ceil(charts / columns)
        shape, empty_share = (width / columns) / (height / rows), 1 - charts / (rows * columns)
        return abs(math.log(shape / _BEST_SHAPE)) + 5 * empty_share

    fewest = math.ceil(charts / max(1, height // _LOWEST))
    return min(range(fewest, max(1, width // _NARROWEST) + 1), key=distortion)


def _chart(title: str, curves: Sequence[Labelled], width: int, height: int) -> list[Text]:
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
    canvas = _Canvas(columns, rows)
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


def _framed(canvas: "_Canvas", labels: dict[int, str], margin: int, columns: int) -> list[Text]:
    """The canvas in colour, with its top edge, its sides and the values' labels."""
    lines = [Text(f"{'':{margin}}┌{'─' * columns}┐", "dim")]
    for row, characters in enumerate(canvas.rows()):
        edge = "┤" if row in labels else "│"
        line = Text.assemble(labels.get(row, "").rjust(margin), (edge, "dim"))
        for stretch in run_slices(canvas.pens[row]):
            pen = canvas.pens[row, stretch.start]
            line.append(characters[stretch], None if pen == _NO_PEN else f"color({pen})")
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


class _Canvas:
    """Places run from 0 to 1, rightwards and upwards. A cell has the pen that last drew in it."""

    def __init__(self, width: int, height: int) -> None:
        self.pens = np.full((height, width), _NO_PEN)
        self._dots = np.zeros((4 * height, 2 * width), bool)
        self._marked = np.zeros(width, bool)

    def line(self, across: Array, up: Array, pen: int) -> None:
        """Join the points by straight lines."""
        height, width = self._dots.shape
        columns, rows = np.rint(across * (width - 1)), np.rint((1 - up) * (height - 1))
        # `reached` counts the dots up to each point, so that every dot on the way gets one sample.
        lengths = np.maximum(abs(np.diff(columns)), abs(np.diff(rows)))
        reached = np.concatenate([[0], lengths.cumsum()])
        samples = np.arange(reached[-1] + 1)
        columns = np.interp(samples, reached, columns).round().astype(int)
        rows = np.interp(samples, reached, rows).round().astype(int)
        self._dots[rows, columns] = True
        self.pens[rows // 4, columns // 2] = pen

    def mark(self, across: Array, pen: int) -> None:
        """Put a "!" at each of these places on the top edge."""
        cells = np.rint(across * (self._dots.shape[1] - 1)).astype(int) // 2
        self._marked[cells] = True
        self.pens[0, cells] = pen

    def rows(self) -> list[str]:
        height, width = self.pens.shape
        blocks = self._dots.reshape(height, 4, width, 2)
        patterns = (blocks * _BITS[:, None, :]).sum(axis=(1, 3))
        characters = np.where(patterns > 0, _EMPTY_PATTERN + patterns, ord(" "))
        characters[0, self._marked] = ord("!")
        return ["".join(map(chr, row)) for row in characters.tolist()]
