"""The tables of `aiotb show`: one of the runs, and one of their keys."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from rich.text import Text

from aiotb.attempts.status import BAD_ENDS
from aiotb.format.points import Key
from aiotb.queries import grouping
from aiotb.queries.keys import in_order
from aiotb.queries.readings import Glance
from aiotb.queries.summaries import Summary
from aiotb.render.tables import Column, laid_out, plain, styled, width_of
from aiotb.render.wording import age, cause, counted, label, number, setting, shortened, tally

_MOST_RUNS, _MOST_HPARAMS, _MOST_ERRORS = 16, 12, 3
_LONGEST_VALUE = 32  # characters


def run_table(summaries: Sequence[Summary], width: int, everything: bool) -> Iterator[Text]:
    """Of many runs, those that need attention are shown first, and the others are counted."""
    differing = grouping.differing({summary.name: summary.hparams for summary in summaries})
    by_urgency = sorted(summaries, key=_urgency)
    hidden = [] if everything else by_urgency[_MOST_RUNS:]
    hidden_names = {summary.name for summary in hidden}
    shown = [summary for summary in summaries if summary.name not in hidden_names]

    names = list(dict.fromkeys(name for summary in shown for name in differing[summary.name]))
    hparams = [_hparam_column(name, shown, everything) for name in names]
    columns = _state_columns(shown)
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
        statuses = tally(summary.status for summary in hidden)
        yield Text(f"And {counted(len(hidden), 'more run')} ({statuses}): use --all.", "dim")
    if left_out:
        yield plain(f"No room for {counted(len(left_out), 'hparam')}: use --all.", "dim")
    failed = [summary for summary in shown if summary.error and summary.status == "failed"]
    for summary in failed if everything else failed[:_MOST_ERRORS]:
        yield plain(f"{summary.name}: {cause(summary.error or '')}", "red")


def _urgency(summary: Summary) -> int:
    """Troubled runs sort first, and then running ones."""
    if summary.status in BAD_ENDS:
        return 0
    return 1 if summary.status == "running" else 2


def _state_columns(summaries: Sequence[Summary]) -> list[Column]:
    steps = [Text("-" if each.step is None else str(each.step)) for each in summaries]
    ages = [Text(age(each.wall_time)) for each in summaries]
    return [
        Column([Text("run")], [plain(each.name) for each in summaries]),
        Column([Text("status")], [styled(each.status) for each in summaries]),
        Column([Text("step")], steps, is_numeric=True),
        Column([Text("age")], ages, is_numeric=True),
    ]


def _hparam_column(name: str, summaries: Sequence[Summary], is_whole: bool) -> Column:
    texts = [setting(each.hparams.get(name, "-")) for each in summaries]
    cells = [plain(text if is_whole else shortened(text, _LONGEST_VALUE)) for text in texts]
    return Column([plain(name)], cells)


def _turned(runs: Column, hparams: Sequence[Column]) -> list[Column]:
    """The same table with a column for each run, which suits few runs with many hparams."""
    rows = [[*column.heading, *column.cells] for column in [runs, *hparams]]
    return [Column([heading], cells) for heading, *cells in zip(*rows, strict=True)]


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
