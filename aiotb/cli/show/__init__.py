"""`aiotb show`."""

import warnings
from collections.abc import Iterator, Sequence
from time import time
from typing import Any

from rich.console import RenderableType
from rich.table import Table
from rich.text import Text

from aiotb.attempts.status import BAD_ENDS, Attempt
from aiotb.cli import flags, terminal
from aiotb.cli.show.tables import key_by_key, run_by_run, run_table
from aiotb.format.escapes import printable_lines
from aiotb.format.media.tables import Cell, columns_of
from aiotb.format.points import STALLS, Key
from aiotb.queries.checking import has_stalls
from aiotb.queries.keys import interest, keys_by_run
from aiotb.queries.readings import Glance
from aiotb.queries.summaries import (
    Latest,
    Summary,
    latest_tables,
    latest_texts,
    split_patterns,
    summary_of,
)
from aiotb.reading.opened import RestartWarning
from aiotb.render.tables import plain, status_line, styled
from aiotb.render.wording import age, cause, counted, duration, label, some

_MOST_CURVES = 36  # of several runs that get a line each. Beyond that, each key gets one line
_MOST_KEYS, _MOST_ROWS, _MOST_ATTEMPTS = 24, 20, 5


def show(
    paths: flags.Paths,
    key: flags.Patterns = None,
    where: flags.Where = None,
    higher_is_better: flags.HigherIsBetter = None,
    everything: flags.Everything = False,
    as_json: flags.AsJson = False,
) -> None:
    """Summarise a run's status and keys, or those of many runs."""
    warnings.simplefilter("ignore", RestartWarning)  # one note below tells of all restarts
    runs = flags.runs_at(paths, where)
    screen = terminal.console()
    for_scalars, for_others = split_patterns(runs, key or [], ("table", "text"))
    latest = list(latest_tables(runs, for_others))
    latest += latest_texts(runs, for_others, everything)
    wants_scalars = for_scalars or not key
    keys = keys_by_run(runs, for_scalars, terminal.survey) if wants_scalars else {}
    curves = sum(map(len, keys.values()))
    is_detailed = len(runs) == 1 or curves <= _MOST_CURVES or everything
    trend_width = _trend_width(screen.width) if is_detailed and not as_json else 0
    # Summing up empties `runs`, so all else is asked of them first.
    attempts = next(iter(runs.values())).attempts if len(runs) == 1 else []
    stalled = [] if key else [name for name, run in runs.items() if has_stalls(run)]
    with terminal.one_by_one(runs, "Reading") as each_run:
        summaries = [
            summary_of(name, run, keys.get(name, []), higher_is_better, trend_width)
            for name, run in each_run
        ]
    if as_json:
        terminal.print_json([_as_json(summary, latest) for summary in summaries])
        return

    if len(summaries) == 1:
        lines = [_about_one(summaries[0]), *_attempt_lines(attempts)]
    else:
        lines = [*run_table(summaries, screen.width, everything), Text()]
    if curves and is_detailed:
        lines += run_by_run(summaries, screen.width - trend_width)
    elif curves:
        lines += _main_keys(summaries, screen.width)
    elif not latest:
        lines.append(Text("No scalars."))
    notes = list(_notes(summaries))
    if stalled:
        notes.append(f"The monitor recorded stalls in {some(stalled)}; see `--key {STALLS.name}`.")
    lines += [plain(note, "yellow") for note in notes]
    screen.print(Text("\n").join(lines), soft_wrap=True)
    for each in latest:
        is_text = isinstance(each.content, str)
        screen.print(Text(), *_drawn(each, everything), sep="\n", soft_wrap=is_text)


def _trend_width(screen_width: int) -> int:
    return min(40, max(6, (screen_width - 32) // 4))


def _about_one(summary: Summary) -> Text:
    line = status_line(summary.name, summary.status, summary.error)
    if summary.step is not None:
        since = age(summary.wall_time)
        when = "" if since == "-" else f", {since} ago"
        line.append(f" (step {summary.step}{when})")
    return line


def _main_keys(summaries: Sequence[Summary], width: int) -> list[Text]:
    keys = list(dict.fromkeys(key for summary in summaries for key in summary.glances))
    shown = sorted(keys, key=lambda key: interest(key))[:_MOST_KEYS]
    lines = key_by_key(summaries, shown, width)
    if len(keys) > len(shown):
        left_out = counted(len(keys) - len(shown), "more key")
        lines.append(Text(f"And {left_out}: use --key or --all.", "dim"))
    return lines


def _notes(summaries: Sequence[Summary]) -> Iterator[str]:
    """What was done to the stored points to make the curves."""
    glances = [pair for summary in summaries for pair in summary.glances.items()]
    merged = [(key, glance) for key, glance in glances if len(glance.ranks) > 1]
    if merged:
        ranks = {rank for _, glance in merged for rank in glance.ranks}
        yield f"Merged {len(ranks)} ranks per step in {_some_keys(merged)}."
    restarted = [(key, glance) for key, glance in glances if glance.superseded]
    if restarted:
        points = counted(sum(glance.superseded for _, glance in restarted), "point")
        names = [s.name for s in summaries if any(each.superseded for each in s.glances.values())]
        place = f", in {some(names)}" if len(summaries) > 1 else ""
        yield (
            f"A restart superseded {points} of {_some_keys(restarted)}{place}; "
            "`aiotb export --raw` has them."
        )


def _some_keys(glances: Sequence[tuple[Key, Glance]]) -> str:
    return some(list(dict.fromkeys(label(key) for key, _ in glances)))


def _as_json(summary: Summary, latest: Sequence[Latest]) -> dict[str, Any]:
    keys = [
        {
            "name": key.name,
            "split": key.split,
            "last": glance.last,
            "step": glance.step,
            "best": glance.best and glance.best.value,
            "best_step": glance.best and glance.best.step,
            "higher_is_better": glance.direction.higher_is_better,
            "count": glance.points,
            "superseded": glance.superseded,
        }
        for key, glance in summary.glances.items()
    ]
    fields = "name", "status", "error", "step", "hparams"
    answer = {field: getattr(summary, field) for field in fields} | {"keys": keys}
    for each in latest:
        if each.run == summary.name:
            is_text = isinstance(each.content, str)
            group, field = ("texts", "text") if is_text else ("tables", "rows")
            about = {**each.key._asdict(), "step": each.step, field: each.content}
            answer.setdefault(group, []).append(about)
    return answer


def _attempt_lines(attempts: Sequence[Attempt]) -> list[Text]:
    """A line for each of the latest attempts that ended badly. A lone attempt needs none."""
    troubled = [each for each in attempts if each.status in BAD_ENDS and len(attempts) > 1]
    lines = []
    if len(troubled) > _MOST_ATTEMPTS:
        earlier = counted(len(troubled) - _MOST_ATTEMPTS, "earlier attempt")
        lines.append(Text(f"  {earlier} ended badly too", "dim"))
    for each in troubled[-_MOST_ATTEMPTS:]:
        rank = f" of rank {each.rank}" if each.rank else ""
        began = f"  an attempt{rank} begun {duration(time() - each.started)} ago on {each.host}: "
        reason = f", {cause(each.error)}" if each.error else ""
        lines.append(Text.assemble(plain(began), styled(each.status), plain(reason)))
    return lines


def _drawn(latest: Latest, everything: bool) -> Iterator[RenderableType]:
    yield plain(f"{latest.run}: {label(latest.key)} at step {latest.step}", "bold")
    if isinstance(latest.content, str):
        yield Text(printable_lines(latest.content))
        return
    rows = latest.content if everything else latest.content[:_MOST_ROWS]
    table, columns = Table(show_lines=True), columns_of(rows)
    for column in columns:
        table.add_column(plain(column), overflow="fold")
    for row in rows:
        table.add_row(*(_shown(row.get(column)) for column in columns))
    yield table
    if len(rows) < len(latest.content):
        yield Text(f"And {counted(len(latest.content) - len(rows), 'more row')}: use --all.", "dim")


def _shown(cell: Cell) -> Text:
    return Text("" if cell is None else printable_lines(str(cell)))
