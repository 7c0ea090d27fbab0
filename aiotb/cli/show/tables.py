"""The tables of `aiotb show`: one of the runs, and one of their keys."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from rich.text import Text

from aiotb.attempts.status import BAD_ENDS
from aiotb.format.escapes import printable
from aiotb.format.points import Key
from aiotb.queries import grouping
from aiotb.queries.keys import in_order
from aiotb.queries.readings import Glance
from aiotb.queries.summaries import Summary
from aiotb.render.tables import Column, laid_out, plain, styled, width_of
from aiotb.render.wording import (
    age,
    apart,
    counted,
    label,
    number,
    place,
    setting,
    shortened,
    tally,
)

_MOST_RUNS, _MOST_HPARAMS, _MOST_ERRORS = 16, 12, 3
_LONGEST_VALUE = 32  # characters


def run_table(summaries: Mapping[str, Summary], width: int, everything: bool) -> Iterator[Text]:
    """Of many runs, those that need attention are shown first, and the others are counted."""
    differing = grouping.differing({run: summary.hparams for run, summary in summaries.items()})
    by_urgency = sorted(summaries, key=lambda run: _urgency(summaries[run]))
    hidden = set() if everything else set(by_urgency[_MOST_RUNS:])
    shown = {run: summary for run, summary in summaries.items() if run not in hidden}

    names = list(dict.fromkeys(name for run in shown for name in differing[run]))
    hparams = [
        _text_column(name, [each.hparams.get(name, "-") for each in shown.values()], everything)
        for name in names
    ]
    columns = _state_columns(shown, everything)
    turned = _turned(columns[0], hparams if everything else hparams[:_MOST_HPARAMS])
    if len(names) > len(shown) and width_of(turned) <= width:
        yield from [*laid_out(columns), Text(), *laid_out(turned)]
        left_out = names[len(turned[0].cells) :]
    else:
        left_out = []
        for name, column in zip(names, hparams, strict=True):
            if everything or width_of([*columns, column]) <= width:
                columns.append(column)
            else:
                left_out.append(name)
        yield from laid_out(columns)

    if hidden:
        statuses = tally(summaries[run].status for run in by_urgency if run in hidden)
        yield Text(f"And {counted(len(hidden), 'more run')} ({statuses}): use --all.", "dim")
    if left_out:
        yield plain(f"No room for {counted(len(left_out), 'hparam')}: use --all.", "dim")
    failed = [run for run, each in shown.items() if each.cause and each.status != "interrupted"]
    for run in failed if everything else failed[:_MOST_ERRORS]:
        yield plain(f"{run}: {shown[run].cause}", "red")


def _urgency(summary: Summary) -> int:
    """Troubled runs sort first, and then running ones."""
    if summary.status in BAD_ENDS:
        return 0
    return 1 if summary.status == "running" else 2


def _state_columns(summaries: Mapping[str, Summary], everything: bool) -> list[Column]:
    ends = [summary.furthest for summary in summaries.values()]
    axis = _only_axis(filter(None, ends))
    places = [plain(_on(axis, end, end.place) if end else "-") for end in ends]
    ages = [Text(age(end.wall_time) if end else "-") for end in ends]
    columns = [
        Column([Text("run")], list(map(plain, summaries))),
        Column([Text("status")], [styled(each.status) for each in summaries.values()]),
        Column([plain(axis or "reached")], places, is_numeric=True),
        Column([Text("age")], ages, is_numeric=True),
    ]
    labels = [",".join(each.labels) for each in summaries.values()]
    notes = [each.note or "" for each in summaries.values()]
    marks = {"label": labels, "note": notes}.items()
    return columns + [
        _text_column(title, texts, everything) for title, texts in marks if any(texts)
    ]


def _text_column(title: str, values: Sequence[object], is_whole: bool) -> Column:
    texts = map(setting, values)
    cells = [plain(text if is_whole else shortened(text, _LONGEST_VALUE)) for text in texts]
    return Column([plain(title)], cells)


def _only_axis(glances: Iterable[Glance]) -> str | None:
    """The axis that can head a column of these curves' places. None if they have several."""
    axes = {glance.axis for glance in glances if glance.points} or {"step"}
    return axes.pop() if len(axes) == 1 else None


def _on(axis: str | None, glance: Glance, where: float | None) -> str:
    """A place, which names its own axis unless one heads the column."""
    return place(where) if axis else f"{glance.axis} {place(where)}"


def _turned(runs: Column, hparams: Sequence[Column]) -> list[Column]:
    """The same table with a column for each run, which suits few runs with many hparams."""
    rows = [[*column.heading, *column.cells] for column in [runs, *hparams]]
    return [Column([heading], cells) for heading, *cells in zip(*rows, strict=True)]


class _Row(NamedTuple):
    title: Text
    figures: Sequence[str] = ()  # a heading has none
    tail: Text | str = ""


def run_by_run(summaries: Mapping[str, Summary], width: int) -> list[Text]:
    """A line for each curve. With several runs, each key is a heading above its runs."""
    axis = _only_axis(glance for each in summaries.values() for glance in each.glances.values())
    at = f"at {printable(axis)}" if axis else "at"
    rows = [_Row(Text("key"), ("last", "best", at, "count", "age"), "trend")]
    names = apart(list(summaries), _LONGEST_VALUE, room=width)  # the runs' table has them whole
    for key in sorted({key for each in summaries.values() for key in each.glances}, key=in_order):
        if len(summaries) > 1:
            rows.append(_Row(plain(label(key), "bold")))
        for run, summary in zip(names, summaries.values(), strict=True):
            if key in summary.glances:
                glance = summary.glances[key]
                title = plain(f"  {run}" if len(summaries) > 1 else label(key))
                rows.append(_Row(title, _figures(glance, axis), Text(glance.trend, "cyan")))
    return list(_aligned(rows, width))


def key_by_key(summaries: Mapping[str, Summary], keys: Sequence[Key], width: int) -> list[Text]:
    """A line for each key, on how the runs' last values are spread."""
    rows = [_Row(Text("last value of"), ("runs", "worst", "median", "best"), "in run")]
    for key in keys:
        glances = {run: each.glances[key] for run, each in summaries.items() if key in each.glances}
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


def _figures(glance: Glance, axis: str | None) -> tuple[str, ...]:
    best = glance.best
    return (
        "-" if glance.last is None else number(glance.last),
        f"{number(best.value)} {glance.direction.arrow}" if best else "-",
        printable(_on(axis, glance, glance.best_place)) if best else "-",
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
