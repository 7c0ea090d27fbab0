"""The table of runs in `aiotb show`: how each stands, and the hparams that differ."""

from collections.abc import Iterator, Sequence

from rich.text import Text

from aiotb.cli.glances import Summary
from aiotb.cli.statuses import is_troubled
from aiotb.queries import grouping
from aiotb.render.tables import Column, laid_out, plain, styled, width_of
from aiotb.render.wording import age, cause, counted, setting, shortened, tally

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
    if is_troubled(summary.status):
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
