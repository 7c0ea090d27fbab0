"""The table of runs, and the ticked runs side by side. Both show the leaderboard's rows."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from aiotb.board.sweep import Sweep
from aiotb.board.tab.asking import Remembering, how_many
from aiotb.board.tab.choosing import Choice, choice_of
from aiotb.board.web import Query
from aiotb.queries import grouping
from aiotb.queries.cells import Cells, cells_of
from aiotb.queries.rows import Row
from aiotb.queries.searching import suggestions
from aiotb.render.wording import age, apart, label, natural, setting, tally

_MOST_LINES = 24  # as many as the page has colours
_SHORT_NAME, _LONGEST_NAME, _LONGEST_VALUE = 30, 120, 60  # characters
_KINDS = {"name": "name", "key": "metric", "versus": "metric", "hparam": "hparam"}
_ORDER = ["name", "status", "place", "age", "key", "hparam", "label"]  # of the columns
_TONES = {"better": "good", "worse": "bad"}
_CONTROLS = {  # what the page has in place of the flags that notes advise
    "--at common": 'under Rank by, set At to "common"',
    "--over": "under Group, average over the seed",
}
_MEANINGS = {
    "diverged": "A loss, or the ranked key, ends in NaN or infinity",
    "short": "It did not get as far as the place that is compared",
    "empty": "It has no value for the ranked key",
    "one seed": "Only one of its seeds counts",
    "damaged": "Part of its files cannot be read. Its details say where",
    "baseline": "The other groups are compared with this one",
    "better": "Welch's 95% interval for its difference from the baseline leaves out zero",
    "worse": "Welch's 95% interval for its difference from the baseline leaves out zero",
    "within noise": "Welch's 95% interval for its difference from the baseline includes zero",
}


class _Column(NamedTuple):
    about: dict[str, Any]
    cells: dict[tuple[bool, str], dict[str, str]]
    """By whether the row is a group, and by its name."""


def runs(sweep: Sweep, query: Query) -> dict[str, Any]:
    """The first `rows` of the table, and the lines that the charts draw."""
    with sweep.reading() as snapshots:
        survey = Remembering(snapshots)
        profiles = grouping.profiles_of({name: s.run for name, s in snapshots.items()}, survey)
        choice = choice_of(sweep, snapshots, query, survey)
        version = sweep.version
    board = choice.board
    shown = board.rows[: how_many(query, "rows", 100)]
    labels = _labels(board.rows)
    columns = _columns(choice, shown)
    sort = choice.sort if choice.sort in columns else "name"
    if not query.optional("wide", bool):  # there is room for one column beside the names
        ranked = board.ranked and f"key/{board.ranked.title}"
        beside = ranked if sort == "name" else sort
        columns = {id: column for id, column in columns.items() if id in ("name", beside)}

    lines = [
        {"name": row.name, "label": labels[row.name], "runs": ticked}
        for row in board.rows
        if (ticked := sorted(run.name for run in row.members or [row] if run.name in choice.ticked))
    ]
    differing = grouping.differing({name: each.hparams for name, each in profiles.items()})
    groupable = [name for own in differing.values() for name in own]
    groupable += [c for c in ("group", "job_type") if any(p.value(c) for p in profiles.values())]
    typed, likely = (
        query.optional("filter", str) or "",
        [*groupable, *map(label, choice.held.scalars)],
    )
    return {
        "location": sweep.location,
        "version": version,
        "total": len(profiles.keys() - survey.unreadable),
        "listed": [run.name for run in _runs_in(board.rows)],
        "listedLabels": [labels[run.name] for run in _runs_in(board.rows)],
        "columns": [column.about for column in columns.values()],
        "sort": sort,
        "descending": choice.descending,
        "rows": [_row(row, labels, list(columns.values())[1:], choice) for row in shown],
        "rowCount": len(board.rows),
        "lines": lines[:_MOST_LINES],
        "undrawn": len(lines[_MOST_LINES:]),
        "metrics": choice.metrics,
        "ranked": board.ranked and board.ranked.key,
        "hparams": list(dict.fromkeys(groupable)),
        "refusal": choice.refusal,
        "suggestions": [each._asdict() for each in suggestions(typed, profiles.values(), likely)],
        "baselines": sorted((row.name for row in board.rows if row.members), key=natural),
        "notes": [_reworded(note) for note in board.notes if not _is_plain_to_see(note, query)],
        "unreadable": sorted(survey.unreadable),
    }


def differences(sweep: Sweep, query: Query) -> dict[str, Any]:
    """A column for each ticked run, and a row for each hparam in which they differ."""
    with sweep.reading() as snapshots:
        choice = choice_of(sweep, snapshots, query, Remembering(snapshots))
    line_of = {run.name: row.name for row in choice.board.rows for run in row.members or [row]}
    ticked = [run for run in _runs_in(choice.board.rows) if run.name in choice.ticked]
    hparams = {run.name: run.profile.hparams for run in ticked[:_MOST_LINES] if run.profile}
    differing = grouping.differing(hparams)
    rows = [replace(run, hparams=differing[run.name]) for run in ticked[:_MOST_LINES]]
    labels = _labels(rows)

    results, settings = [], []
    for cells in cells_of(choice.board._replace(rows=rows), rows)[1:]:
        about = _about(cells)
        own = [_cell(cells, text, row) for text, row in zip(cells.texts, rows, strict=True)]
        if cells.kind not in ("hparam", "mark"):
            results.append({"title": about["title"], "arrow": about["arrow"], "cells": own})
    for name in dict.fromkeys(name for own in differing.values() for name in own):
        whole = [setting(row.hparams[name]) if name in row.hparams else "-" for row in rows]
        texts = zip(apart(whole, _LONGEST_VALUE), whole, strict=True)
        own = [{"text": text, "title": title, "aside": "", "tone": ""} for text, title in texts]
        settings.append({"title": name, "arrow": "", "cells": own})
    sections = {"Results": results, "Hparams that differ": settings}
    return {
        "runs": [{"name": r.name, "label": labels[r.name], "line": line_of[r.name]} for r in rows],
        "more": len(ticked) - len(rows),
        "sections": [{"title": title, "rows": own} for title, own in sections.items() if own],
        "shared": len({name for own in hparams.values() for name in own}) - len(settings),
    }


def _is_plain_to_see(note: str, query: Query) -> bool:
    """The controls and the heading's arrow say how the runs are ranked, but not at which place."""
    return note.startswith("Ranked by") and not query.optional("at", str)


def _reworded(note: str) -> str:
    for flag, control in _CONTROLS.items():
        note = note.replace(f"see {flag}.", f"{control}.")
    return note


def _runs_in(rows: Sequence[Row]) -> list[Row]:
    return [run for row in rows for run in row.members or [row]]


def _labels(rows: Sequence[Row]) -> dict[str, str]:
    """What tells each run from the others, and each group."""
    runs, groups = [run.name for run in _runs_in(rows)], [row.name for row in rows if row.members]
    labels = [*apart(runs, _SHORT_NAME, _LONGEST_NAME), *apart(groups, _LONGEST_NAME)]
    return dict(zip([*runs, *groups], labels, strict=True))


def _columns(choice: Choice, shown: Sequence[Row]) -> dict[str, _Column]:
    """By id. Groups and their runs share the columns, though each fills only some."""
    groups = [row for row in shown if row.members]
    of_runs = choice.board._replace(rows=_runs_in(choice.board.rows))
    found: dict[str, tuple[int, _Column]] = {}
    for board, rows in (choice.board, groups), (of_runs, _runs_in(shown)):
        ages = Cells("place", "age", [age(row.wall_time or math.nan) for row in rows])
        hparams = {title: name for name, title in board.hparam_titles().items()}
        for cells in [*cells_of(board, rows), ages] if rows else ():
            if cells.kind in ("runs", "mark") or cells.title == "labels":
                continue  # these are shown beside the name
            about = _about(cells) | ({"id": "age"} if cells is ages else {})
            position = _ORDER.index("key" if cells.kind == "versus" else cells.kind)
            _, column = found.setdefault(about["id"], (position, _Column(about, {})))
            for text, row in zip(cells.texts, rows, strict=True):
                cell = column.cells[bool(row.members), row.name] = _cell(cells, text, row)
                if cells.kind == "hparam":
                    cell["title"] = str(row.hparams.get(hparams[cells.title], text))
    in_order = sorted(found.items(), key=lambda item: item[1][0])
    return {id: column for id, (_, column) in in_order}


def _about(cells: Cells) -> dict[str, Any]:
    """A `Column` of the page."""
    kind, key = _KINDS.get(cells.kind, "state"), cells.column
    about: dict[str, Any] = {
        "title": cells.title,
        "kind": kind,
        "arrow": "",
        "meaning": cells.title,
    }
    if key is None:
        ids = {"hparam": f"hparam/{cells.title}", "label": cells.title}
        return about | {"id": ids.get(cells.kind, cells.kind), "descending": cells.is_numeric}
    about |= {"id": f"{cells.kind}/{key.title}", "descending": key.direction.higher_is_better}
    if cells.kind == "versus":
        return about | {"meaning": f"{key.title} less the baseline's, with Welch's 95% interval"}
    arrow = key.direction.arrow
    return about | {"title": key.title, "arrow": arrow, "meaning": f"{key.title}: {key.direction}"}


def _cell(cells: Cells, text: str, row: Row) -> dict[str, str]:
    """A `Cell` of the page: the text that `compare` prints, and the whole value as its title."""
    title, aside, tone = text, "", ""
    if cells.column:
        text, _, aside = text.partition(" ")
    if cells.column and cells.kind == "versus":
        versus = (row.versus_baseline or {}).get(cells.column.title)
        tone = _TONES.get(versus.verdict(cells.column.direction), "") if versus else ""
    elif cells.column and (value := row.metrics[cells.column.title]) is not None:
        title, tone = f"{value!r} {aside}".strip(), "" if math.isfinite(value) else "bad"
        text = f"{value:.0f}" if value.is_integer() and abs(value) < 2**53 else text
    elif cells.title == "note" and row.profile:
        title = row.profile.note or ""
    return {"text": text, "title": title, "aside": aside, "tone": tone}


def _row(
    row: Row, labels: Mapping[str, str], columns: Sequence[_Column], choice: Choice
) -> dict[str, Any]:
    is_damaged = not row.members and row.name in choice.held.damaged
    words = [choice.board.verdict(row), row.mark, "damaged" if is_damaged else None]
    marks = [{"word": word, "meaning": _MEANINGS[word]} for word in dict.fromkeys(words) if word]
    left_out = [run.mark for run in row.members if run.mark and run.name in choice.ticked]
    if set(left_out) - {row.mark}:
        marks.append({"word": tally(left_out), "meaning": "The mean leaves these seeds out"})
    empty = {"text": "", "title": "", "aside": "", "tone": ""}
    return {
        "name": row.name,
        "label": labels[row.name],
        "status": row.status,
        "marks": marks,
        "labels": row.profile.labels if row.profile else [],
        "note": row.profile and row.profile.note,
        "cells": [column.cells.get((bool(row.members), row.name), empty) for column in columns],
        "members": [_row(run, labels, columns, choice) for run in row.members] or None,
    }
