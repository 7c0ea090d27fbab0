"""`aiotb show`."""

import warnings
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict
from typing import Any

from rich.console import RenderableType
from rich.table import Table
from rich.text import Text

from aiotb.attempts.status import BAD_ENDS
from aiotb.cli import flags, terminal
from aiotb.cli.show.tables import key_by_key, run_by_run, run_table
from aiotb.errors import RestartWarning
from aiotb.format.escapes import printable_lines
from aiotb.format.media.tables import as_text, columns_of
from aiotb.format.points import STALLS, Key
from aiotb.queries import summaries as ask
from aiotb.queries.keys import interest, keys_by_run
from aiotb.queries.monitored import Stall
from aiotb.queries.summaries import Latest, Story, Summary
from aiotb.queries.verdict import Launch, stall_line, with_cause
from aiotb.reading.opened import OpenRun
from aiotb.render.tables import plain, status_line
from aiotb.render.wording import age, counted, label, setting, shortened, some

_MOST_CURVES = 36  # of several runs that get a line each. Beyond that, each key gets one line
_MOST_KEYS, _MOST_ROWS, _MOST_LAUNCHES, _MOST_STALLS, _MOST_WARNINGS = 24, 20, 5, 3, 3
_MOST_HPARAMS, _LONGEST_VALUE, _MOST_TABLES = 24, 48, 8


def show(
    paths: flags.Paths,
    key: flags.Patterns = None,
    where: flags.Where = None,
    rank: flags.Rank = None,
    higher_is_better: flags.HigherIsBetter = None,
    everything: flags.Everything = False,
    as_json: flags.AsJson = False,
) -> None:
    """Say how a run stands, what ended it, and what it logged.

    Several runs get a table, with the troubled ones first.
    """
    warnings.simplefilter("ignore", RestartWarning)  # one note below tells of all restarts
    runs, screen = flags.as_named(flags.runs_at(paths, where, rank), paths), terminal.console()
    for_scalars, for_others = ask.split_patterns(runs, key or [], ("table", "text"))
    latest = [*ask.latest_tables(runs, for_others), *ask.latest_texts(runs, for_others, everything)]
    keys = keys_by_run(runs, for_scalars, terminal.survey) if for_scalars or not key else {}
    curves = sum(map(len, keys.values()))
    is_detailed = len(runs) == 1 or curves <= _MOST_CURVES or everything
    trend_width = min(40, max(6, (screen.width - 44) // 4)) if is_detailed and not as_json else 0
    keys_of = {run: keys.get(name, []) for name, run in runs.items()}

    def answer(run: OpenRun) -> tuple[Summary, Story | None]:
        summary = ask.summary_of(run, keys_of[run], higher_is_better, trend_width)
        is_whole = as_json or len(runs) == 1
        return summary, ask.story_of(run, summary, with_tables=not key) if is_whole else None

    answers = terminal.survey(runs, None, answer)
    summaries = {name: summary for name, (summary, _) in answers.items()}
    stories = {name: story for name, (_, story) in answers.items() if story}
    if as_json:
        terminal.print_json(
            [_as_json(n, summaries[n], each, latest) for n, each in stories.items()]
        )
        return

    lines = [each for n in stories for each in _about_one(n, summaries[n], stories[n], everything)]
    lines = lines or [*run_table(summaries, screen.width, everything), Text()]
    if curves and is_detailed:
        lines += run_by_run(summaries, screen.width - trend_width)
    elif curves:
        lines += _main_keys(summaries, screen.width)
    elif not latest:
        lines.append(Text("No scalars."))
    notes = [*_notes(summaries), *(() if key else _stalls(summaries, everything))]
    lines += [plain(note, "yellow") for note in notes]
    screen.print(Text("\n").join(lines), soft_wrap=True)
    for each in latest:
        is_text = isinstance(each.content, str)
        screen.print(Text(), *_drawn(each, everything), sep="\n", soft_wrap=is_text)


def _about_one(name: str, summary: Summary, story: Story, everything: bool) -> Iterator[Text]:
    """The verdict, and then what was run."""
    verdict = story.verdict
    yield status_line(name, verdict.status, verdict.headline)
    said = story.warnings if everything else story.warnings[-_MOST_WARNINGS:]
    yield from (plain(f"  {sentence}", "yellow") for sentence in [*verdict.details, *said])
    yield from _earlier_launches(story.launches, everything)
    if verdict.error and everything:
        yield Text(printable_lines(verdict.error.rstrip()), "red")
    changes = ", with uncommitted changes" if verdict.clean is False else ""
    facts = {
        "command": verdict.command,
        "commit": verdict.commit and f"{verdict.commit[:12]}{changes}",
        "labels": ", ".join(summary.labels),
        "note": summary.note,
        "hparams": _settings(summary.hparams, everything),
        "tables": some(
            [*map(label, story.tables)], len(story.tables) if everything else _MOST_TABLES
        ),
    }
    for title, text in facts.items():
        if text:
            yield Text.assemble(Text(f"{title}: ", "dim"), plain(text))


def _settings(hparams: Mapping[str, object], everything: bool) -> str:
    values = {name: setting(value) for name, value in hparams.items()}
    if everything:
        return ", ".join(f"{name}={value}" for name, value in values.items())
    short = [f"{name}={shortened(value, _LONGEST_VALUE)}" for name, value in values.items()]
    return some(short, _MOST_HPARAMS) + (" (use --all)" if short[_MOST_HPARAMS:] else "")


def _earlier_launches(launches: Sequence[Launch], everything: bool) -> Iterator[Text]:
    """A line for each of the latest that ended badly, on the rank that went wrong first."""
    troubled = [launch for launch in launches[:-1] if launch.status in BAD_ENDS]
    shown = troubled if everything else troubled[-_MOST_LAUNCHES:]
    if len(troubled) > len(shown):
        yield Text(f"  {len(troubled) - len(shown):,} more ended badly before these", "dim")
    for launch in shown:
        began = f"  a launch begun {age(launch.started)} ago on {launch.attempts[0].host}"
        yield status_line(began, launch.status, with_cause(launch.status, launch.cause))


def _main_keys(summaries: Mapping[str, Summary], width: int) -> list[Text]:
    keys = list(dict.fromkeys(key for summary in summaries.values() for key in summary.glances))
    shown = sorted(keys, key=interest)[:_MOST_KEYS]
    lines = key_by_key(summaries, shown, width)
    if len(keys) > len(shown):
        left_out = counted(len(keys) - len(shown), "more key")
        lines.append(Text(f"And {left_out}: use --key or --all.", "dim"))
    return lines


def _notes(summaries: Mapping[str, Summary]) -> Iterator[str]:
    """What was done to the stored points to make the curves."""
    glances = [(run, *pair) for run, each in summaries.items() for pair in each.glances.items()]
    merged = [(key, glance) for _, key, glance in glances if len(glance.ranks) > 1]
    if merged:
        ranks = {rank for _, glance in merged for rank in glance.ranks}
        yield f"Merged {len(ranks)} ranks per step in {_some_keys([key for key, _ in merged])}."
    restarted = [(run, key, glance) for run, key, glance in glances if glance.superseded]
    if restarted:
        points = counted(sum(glance.superseded for *_, glance in restarted), "point")
        runs = list(dict.fromkeys(run for run, *_ in restarted))
        place = f", in {some(runs)}" if len(summaries) > 1 else ""
        yield (
            f"A restart superseded {points} of {_some_keys([key for _, key, _ in restarted])}"
            f"{place}; `aiotb export --raw` has them."
        )


def _some_keys(keys: Sequence[Key]) -> str:
    return some(list(dict.fromkeys(map(label, keys))))


def _stalls(summaries: Mapping[str, Summary], everything: bool) -> Iterator[str]:
    """Of one run, the stalls that never ended, the earliest first, and then the longest."""
    stalled = [run for run, summary in summaries.items() if summary.stalls]
    advice = f"see `--key {STALLS.name}`"
    if len(summaries) > 1 and stalled:
        yield f"The monitor recorded stalls in {some(stalled)}; {advice}."
    elif stalled:
        stalls = sorted(summaries[stalled[0]].stalls, key=_gravity)
        yield from map(stall_line, stalls if everything else stalls[:_MOST_STALLS])
        yield f"The monitor recorded {counted(len(stalls), 'stall')}; {advice}."


def _gravity(stall: Stall) -> tuple[bool, float]:
    return stall.is_over, -stall.seconds if stall.is_over else stall.wall_time


def _drawn(latest: Latest, everything: bool) -> Iterator[RenderableType]:
    when = "" if latest.step is None else f" at step {latest.step}"
    yield plain(f"{latest.run}: {label(latest.key)}{when}", "bold")
    if isinstance(latest.content, str):
        yield Text(printable_lines(latest.content))
        return
    rows = latest.content if everything else latest.content[:_MOST_ROWS]
    table, columns = Table(show_lines=True), columns_of(rows)
    for column in columns:
        table.add_column(plain(column), overflow="fold")
    for row in rows:
        table.add_row(*(Text(printable_lines(as_text(row.get(column)))) for column in columns))
    yield table
    if len(rows) < len(latest.content):
        yield Text(f"And {counted(len(latest.content) - len(rows), 'more row')}: use --all.", "dim")


def _as_json(run: str, summary: Summary, story: Story, latest: Sequence[Latest]) -> dict[str, Any]:
    keys = [
        {
            "name": key.name,
            "split": key.split,
            "last": glance.last,
            "step": glance.step,
            "best": glance.best and glance.best.value,
            "best_step": glance.best and glance.best.step,
            "axis": glance.axis,
            "place": glance.place,
            "best_place": glance.best_place,
            "higher_is_better": glance.direction.higher_is_better,
            "count": glance.points,
            "superseded": glance.superseded,
        }
        for key, glance in summary.glances.items()
    ]
    answer: dict[str, Any] = {
        "name": run,
        **{
            field: getattr(summary, field)
            for field in ("status", "error", "hparams", "labels", "note")
        },
        **{field: getattr(summary.furthest, field, None) for field in ("step", "axis", "place")},
        "verdict": [
            *filter(None, [story.verdict.headline]),
            *story.verdict.details,
            *story.warnings,
        ],
        "keys": keys,
        "attempts": list(map(asdict, story.attempts)),
        "stalls": [stall._asdict() for stall in summary.stalls],
        "tables": [key._asdict() for key in story.tables],
    }
    for each in latest:
        if each.run == run:
            is_text = isinstance(each.content, str)
            group, field = ("texts", "text") if is_text else ("tables", "rows")
            about = {**each.key._asdict(), "step": each.step, field: each.content}
            answer.setdefault(group, []).append(about)
    return answer
