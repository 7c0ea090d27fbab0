"""The words and tables of a report, as HTML. Users' text enters only through `tag`, as text."""

import time
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

from aiotb.attempts.status import BAD_ENDS
from aiotb.format.secrets import masked
from aiotb.queries import grouping
from aiotb.queries.cells import Cells, cells_of
from aiotb.queries.leaderboard import Leaderboard
from aiotb.queries.rows import Row
from aiotb.queries.verdict import verdict
from aiotb.reading.opened import OpenRun
from aiotb.render.html import Markup, tag
from aiotb.render.wording import apart, counted, shortened

_LONGEST_CELL, _LONGEST_NAME, _LONGEST_HINT, _LONGEST_TEXT = 32, 48, 300, 4000  # characters
_MOST_STACKS = 50
_ORDER = ["name", "ranked", "mark", "runs", "status", "place", "hparam", "label", "key"]


def body(
    title: str,
    board: Leaderboard,
    runs: Mapping[str, OpenRun],
    rank: int | None,
    on_charts: Iterable[str],
) -> str:
    rows = [run for row in board.rows for run in row.members or [row]]
    is_grouped = bool(board.rows[0].members)
    labels = dict(zip((r.name for r in rows), _short([r.name for r in rows]), strict=True))
    no_script = tag("noscript", "The charts need JavaScript: open this file in a browser.")
    notes = list(board.notes)
    if any(each.direction.is_assumed for each in board.columns if each != board.ranked):
        notes.append("↑? means that higher is only assumed to be better.")
    parts = {
        "Leaderboard": [_table(board, board.rows), _hint(notes)],
        "Charts": [_hint(on_charts), no_script, tag("div", id="drawing")],
        "What went wrong": list(_troubles(rows, runs, labels)),
        "Notes": [_note(row, labels) for row in rows if row.profile and row.profile.note],
        "Each run": [_each_run(board, rows)] if is_grouped else [],
    }
    shown = {name: name.lower().replace(" ", "-") for name, own in parts.items() if own}
    facts = [
        counted(len(rows), "run") + (f" in {counted(len(board.rows), 'group')}" * is_grouped),
        *([] if rank is None else [f"rank {rank}"]),
        time.strftime("%Y-%m-%d %H:%M %Z"),
    ]
    states = Counter(row.status for row in rows if row.status != "unknown")
    states.update(row.mark for row in rows if row.mark == "diverged")
    header = tag(
        "header",
        tag("h1", title),
        tag("p", " · ".join(facts), *(_badge(f"{n:,} {each}", each) for each, n in states.items())),
        tag("nav", *(tag("a", name, href=f"#{id}") for name, id in shown.items())),
    )
    sections = (tag("section", tag("h2", name), *parts[name], id=id) for name, id in shown.items())
    return "\n".join([header, *sections])


def _each_run(board: Leaderboard, rows: Sequence[Row]) -> Markup:
    """What differs is judged anew, since runs that were left out had their say in the groups."""
    differing = grouping.differing({row.name: row.profile.hparams for row in rows if row.profile})
    rows = [replace(row, hparams=differing[row.name]) for row in rows]
    return _table(board._replace(rows=rows), rows)


def _table(board: Leaderboard, rows: Sequence[Row]) -> Markup:
    """The ranked key stands beside the names, and the hparams that differ before the other keys."""

    def position(cells: Cells) -> int:
        if cells.column:
            return _ORDER.index("ranked" if cells.column == board.ranked else "key")
        return _ORDER.index(cells.kind)

    columns = [
        each for each in cells_of(board, rows, None) if each.title != "note" or each.kind != "label"
    ]
    if rows[0].members:  # a group's name consists of its hparams
        names = Cells("name", "group", [row.name for row in rows])
        columns = [names, *(each for each in columns if each.kind != "hparam")]
    columns.sort(key=position)
    head = tag("tr", *(_cell("th", each, each.title, _short([each.title])[0]) for each in columns))
    cells = zip(*(_cells(each, rows) for each in columns), strict=True)
    lines = (tag("tr", *own, data_line=row.name) for row, own in zip(rows, cells, strict=True))
    table = tag("table", tag("thead", head), tag("tbody", *lines), class_="differences")
    return tag("div", table, class_="card scroller", tabindex="0")


def _cells(cells: Cells, rows: Sequence[Row]) -> Iterator[Markup]:
    texts = masked(cells.texts) if cells.kind == "label" else cells.texts
    longest = 2 * _LONGEST_NAME if rows[0].members else _LONGEST_NAME
    short = _short(texts, longest if cells.kind == "name" else _LONGEST_CELL)
    for text, brief in zip(texts, short, strict=True):
        if cells.kind == "name":
            yield _cell("th", cells, text, brief)
        elif cells.kind in ("status", "mark"):
            yield tag("td", *(_badge(word, word) for word in text.split(", ") if word))
        elif cells.column:
            value, _, aside = text.partition(" ")
            yield tag("td", value, tag("small", aside and f" {aside}"), class_="metric")
        else:
            yield _cell("td", cells, text, brief)


def _cell(name: str, cells: Cells, text: str, brief: str) -> Markup:
    hint = None if brief == text else shortened(text, _LONGEST_HINT)
    return tag(name, brief, class_="metric" if cells.is_numeric else None, title=hint)


def _short(texts: Sequence[str], longest: int = _LONGEST_NAME) -> list[str]:
    return [shortened(text, _LONGEST_HINT) for text in apart(texts, longest)]


def _troubles(
    rows: Sequence[Row], runs: Mapping[str, OpenRun], labels: Mapping[str, str]
) -> Iterator[Markup]:
    troubled = [
        row
        for row in rows
        if row.status in BAD_ENDS or row.mark == "diverged" or runs[row.name].damage
    ]
    for position, row in enumerate(troubled):
        run = runs[row.name]
        told = verdict(run)
        has_ended_badly = told.status in BAD_ENDS
        kind = (
            told.status if has_ended_badly else "diverged" if row.mark == "diverged" else "damaged"
        )
        sentences = [told.headline.removeprefix(told.status).lstrip(", ")] * has_ended_badly
        sentences += [*told.details, *["Part of its files cannot be read."] * bool(run.damage)]
        parts = [tag("p", shortened(each, _LONGEST_TEXT)) for each in sentences]
        if told.error and position < _MOST_STACKS:
            stack = tag("pre", shortened(told.error, _LONGEST_TEXT), class_="stack error")
            parts.append(tag("details", tag("summary", "Stack"), stack))
        heading = tag("h4", labels[row.name], _badge(kind, kind), title=row.name)
        yield tag("div", heading, *parts, class_="card panel verdict", data_status=kind)


def _note(row: Row, labels: Mapping[str, str]) -> Markup:
    assert row.profile is not None
    marks = (tag("span", masked(each), class_="label") for each in row.profile.labels)
    heading = tag("h4", labels[row.name], *marks, title=row.name)
    note = tag("blockquote", shortened(row.profile.note or "", _LONGEST_TEXT))
    return tag("div", heading, note, class_="card panel verdict")


def _badge(text: str, status: str) -> Markup:
    return tag("span", text, class_="status", data_status=status.lstrip("0123456789, "))


def _hint(sentences: Iterable[str]) -> Markup:
    return tag("p", " ".join(sentences), class_="hint")
