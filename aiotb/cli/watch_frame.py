"""One picture of `aiotb watch`: a grid with a chart for each name, above the runs' status."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from rich.console import ConsoleDimensions
from rich.text import Text

from aiotb.cli.charts import Curve, Labelled, chart
from aiotb.cli.statuses import is_troubled, status_line
from aiotb.cli.watched import Watched
from aiotb.format.points import Key
from aiotb.queries.keys import interest
from aiotb.render.wording import counted, natural

_NARROWEST, _LOWEST = 38, 11  # of one chart, in cells
_BEST_SHAPE = 4  # a chart's width over its height, in cells, which are twice as high as wide
_GAP = 2


def frame(
    runs: Mapping[str, Watched], patterns: list[str] | None, size: ConsoleDimensions
) -> list[Text]:
    """The charts and a line on the runs' status. They fill all but the terminal's last line."""
    if not runs:
        return [Text("No run yet.")]
    summary = status_line({name: (run.status, run.error) for name, run in runs.items()})
    chosen: dict[str, list[tuple[str, Key]]] = {}
    for name, run in runs.items():
        for key in run.keys:
            chosen.setdefault(key.name, []).append((name, key))
    if not chosen:
        return [Text(f"No {'keys that match' if patterns else 'scalars'} yet."), summary]
    height = max(_LOWEST - 2, size.height - 2)
    grid = _grid(len(chosen), size.width, height)
    most_interesting = sorted(chosen, key=interest)[: grid.rows * grid.columns]
    names = sorted(most_interesting, key=natural)
    curves = {
        name: run.curves([key for key in run.keys if key.name in names], size.width)
        for name, run in runs.items()
    }

    lines: list[Text] = []
    width = (size.width + _GAP) // grid.columns - _GAP
    for row, row_height in enumerate(_shares(height, grid.rows)):
        in_row = names[row * grid.columns : (row + 1) * grid.columns]
        charts = [
            chart(name, _labelled(runs, curves, chosen[name]), width, row_height) for name in in_row
        ]
        lines += _side_by_side(charts, width)
    if len(chosen) > len(names):
        left_out = counted(len(chosen) - len(names), "more name")
        summary = Text.assemble(f"No room for {left_out}: choose with --key. ", summary)
    summary.truncate(size.width, overflow="ellipsis")
    return [*lines, summary]


class _Grid(NamedTuple):
    rows: int
    columns: int


def _grid(charts: int, width: int, height: int) -> _Grid:
    """The grid that holds the most of these charts, with few gaps and in a readable shape."""
    most_rows, most_columns = max(1, height // _LOWEST), max(1, width // _NARROWEST)
    charts = min(charts, most_rows * most_columns)
    grids = [_Grid(math.ceil(charts / columns), columns) for columns in range(1, most_columns + 1)]

    def distortion(grid: _Grid) -> float:
        shape = (width / grid.columns) / (height / grid.rows)
        empty_share = 1 - charts / (grid.rows * grid.columns)
        return abs(math.log(shape / _BEST_SHAPE)) + 5 * empty_share

    return min((grid for grid in grids if grid.rows <= most_rows), key=distortion)


def _shares(total: int, parts: int) -> list[int]:
    """Whole numbers that add up to the total and differ by 1 at most."""
    return [(total + part) // parts for part in range(parts)]


def _labelled(
    runs: Mapping[str, Watched],
    curves: Mapping[str, Mapping[Key, Curve]],
    chosen: Sequence[tuple[str, Key]],
) -> list[Labelled]:
    """Running runs come first, since the legend may have room for only a few."""
    labelled = []
    for name, key in sorted(chosen, key=lambda pair: runs[pair[0]].status != "running"):
        run = runs[name]
        label = " ".join(filter(None, [name if len(runs) > 1 else "", key.split]))
        status = run.status if len(runs) > 1 and is_troubled(run.status) else ""
        labelled.append(Labelled(label, curves[name][key], status))
    return labelled


def _side_by_side(charts: Sequence[Sequence[Text]], width: int) -> Iterator[Text]:
    for pieces in zip(*charts, strict=False):
        for piece in pieces[:-1]:
            piece.pad_right(width + _GAP - piece.cell_len)
        yield Text().join(pieces)
