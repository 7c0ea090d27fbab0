"""The two tables of keys in `aiotb show`: a line for each curve, or a line for each key."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from rich.text import Text

from aiotb.cli.glances import Summary
from aiotb.format.points import Key
from aiotb.queries.keys import in_order
from aiotb.queries.readings import Glance
from aiotb.render.tables import plain
from aiotb.render.wording import age, label, number


class _Row(NamedTuple):
    title: Text
    figures: Sequence[str] = ()  # a heading has none
    tail: Text | str = ""


def run_by_run(summaries: Sequence[Summary], width: int) -> list[Text]:
    """A line for each curve. With several runs, each key is a heading above its runs."""
    rows = [_Row(Text("key"), ("last", "best", "at step", "count", "age"), "trend")]
    for key in sorted({key for summary in summaries for key in summary.glances}, key=in_order):
        if len(summaries) > 1:
            rows.append(_Row(plain(label(key), "bold")))
        for summary in summaries:
            if key in summary.glances:
                glance = summary.glances[key]
                title = plain(f"  {summary.name}" if len(summaries) > 1 else label(key))
                rows.append(_Row(title, _figures(glance), Text(glance.trend, "cyan")))
    return list(_aligned(rows, width))


def key_by_key(summaries: Sequence[Summary], keys: Sequence[Key], width: int) -> list[Text]:
    """A line for each key, on how the runs' last values are spread."""
    rows = [_Row(Text("last value of"), ("runs", "worst", "median", "best"), "in run")]
    for key in keys:
        glances = {each.name: each.glances[key] for each in summaries if key in each.glances}
        rows.append(_spread(key, glances))
    needed = max(row.title.cell_len for row in rows) + sum(_sizes(rows))
    needed += 2 + max(len(row.tail) for row in rows)
    if needed > width:  # the keys' names matter more, and `compare` names the best runs
        return list(_aligned([row._replace(tail="") for row in rows], width))
    return list(_aligned(rows, width))


def _spread(key: Key, glances: Mapping[str, Glance]) -> _Row:
    """The row of one key, from its glances by run. NaN is the worst, and is not in the median."""
    ways = [glance.direction for glance in glances.values()]
    way = next((each for each in ways if each.reason == "as defined"), ways[0])
    lasts = {name: each.last for name, each in glances.items() if each.last is not None}
    title, runs = plain(label(key)), str(len(lasts))
    best_first = [name for name, value in lasts.items() if not math.isnan(value)]
    if not best_first:
        unknown = "nan" if lasts else "-"
        return _Row(title, [runs, unknown, unknown, unknown])
    best_first.sort(key=lasts.__getitem__, reverse=way.higher_is_better)
    values = [lasts[name] for name in best_first]
    worst = values[-1] if len(values) == len(lasts) else math.nan
    # Halving first avoids an overflow.
    median = values[len(values) // 2] / 2 + values[(len(values) - 1) // 2] / 2
    figures = [runs, number(worst), number(median), f"{number(values[0])} {way.arrow}"]
    return _Row(title, figures, plain(best_first[0]))


def _figures(glance: Glance) -> tuple[str, ...]:
    best = glance.best
    return (
        "-" if glance.last is None else number(glance.last),
        f"{number(best.value)} {glance.direction.arrow}" if best else "-",
        str(best.step) if best else "-",
        f"{glance.points:,}",
        age(glance.wall_time),
    )


def _sizes(rows: Sequence[_Row]) -> list[int]:
    """The width of each column of figures, with the gap before it."""
    return [2 + max(map(len, cells)) for cells in zip(*(row.figures for row in rows), strict=True)]


def _aligned(rows: list[_Row], width: int) -> Iterator[Text]:
    """A title that leaves its figures no room gets a line of its own, so that it stays whole."""
    full = [row for row in rows if row.figures]
    sizes = _sizes(full)
    room = max(width - sum(sizes) - 2, rows[0].title.cell_len)
    indent = max(row.title.cell_len for row in full if row.title.cell_len <= room)
    for position, (title, figures, tail) in enumerate(rows):
        if not figures or title.cell_len > indent:
            yield title
            title = Text()
        if figures:
            cells = map(str.rjust, figures, sizes)
            padding = " " * (indent - title.cell_len)
            style = "dim" if position == 0 else ""
            line = Text.assemble(title, padding, *cells, "  ", tail, style=style)
            line.rstrip()
            yield line
