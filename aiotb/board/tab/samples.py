"""Tables of samples: a page of rows, one row whole, a download, and the images in cells."""

import mimetypes
from collections.abc import Mapping
from typing import Any, NamedTuple
from urllib.parse import urlencode

from werkzeug import Response

from aiotb.board.snapshot import Snapshot
from aiotb.board.sweep import Sweep
from aiotb.board.tab.asking import download, how_many, key_from, one_run, sentence
from aiotb.board.web import BadQueryError, Query, file_within, plain_error, response
from aiotb.format.media.tables import Cell, columns_of
from aiotb.queries import samples
from aiotb.queries.samples import Column, Match, Sample, Samples, Table

_LONGEST_CELL = 500  # characters of a text that the table shows
_LONGEST_WORDS = 80  # characters; a column with a longer text gets the room that is left


class _Chosen(NamedTuple):
    tables: list[Table]
    steps: list[int]
    """The one that is shown, of each table."""
    everything: Samples
    """Before the search."""
    prompt: str | None
    names: list[str]


def rows(sweep: Sweep, query: Query) -> dict[str, Any]:
    """The first `rows` that `search` finds, with their long cells cut."""
    with sweep.reading() as snapshots:
        chosen = _chosen(snapshots, query)
    everything, refusal = chosen.everything, None
    try:
        matches = _found(everything, query).matches
    except (KeyError, ValueError) as error:
        matches, refusal = [], sentence(error)
    columns = everything.columns
    return {
        "steps": chosen.tables[0].steps,
        "shown": chosen.steps,
        "columns": [
            {"id": _id(each), **each._asdict(), "kind": _kind(each, everything)} for each in columns
        ],
        "rows": [
            {
                "places": [sample and sample[:3] for sample in match],
                "cells": [_brief(column, match) for column in columns],
            }
            for match in matches[: how_many(query, "rows", 50)]
        ],
        "found": len(matches),
        "total": len(everything.matches),
        "match": chosen.prompt,
        "names": chosen.names,
        "refusal": refusal,
    }


def file(sweep: Sweep, query: Query) -> Response:
    """All the rows that `search` finds, whole."""
    with sweep.reading() as snapshots:
        found = _found(_chosen(snapshots, query).everything, query)
    is_csv = query.optional("format", str) != "jsonl"
    return download(found.sheet(query.texts("runs")), "csv" if is_csv else "jsonl")


def row(sweep: Sweep, query: Query) -> dict[str, Any]:
    with sweep.reading() as snapshots:
        sample = _sample(snapshots, query, "place")
    cells = [{"name": name, **_cell(sample.run, cell)} for name, cell in sample.cells.items()]
    return {"cells": cells}


def picture(sweep: Sweep, query: Query) -> Response:
    """A file that a cell can stand for, and no other."""
    name, path = query.required("run", str), query.required("path", str)
    with sweep.reading() as snapshots:
        store = one_run(snapshots, name).store
    if not (path.startswith("media/") and samples.pictures_in(path)):
        raise BadQueryError(f"path must be that of an image in media/, not {path!r:.80}")
    try:
        return response(file_within(store, path), mimetypes.guess_type(path)[0] or "image/webp")
    except OSError:
        return plain_error(404, f"{name} has no file {path}")


def _table(snapshots: Mapping[str, Snapshot], query: Query, name: str) -> Table:
    run = one_run(snapshots, name).of_rank(query.optional("rank", int))
    return Table(name, run, key_from(query.required("key", list), "key"))


def _sample(snapshots: Mapping[str, Snapshot], query: Query, parameter: str) -> Sample:
    match query.required(parameter, list):
        case [str(name), int(step), int(position)]:
            return _table(snapshots, query, name).sample(step, position)
    raise BadQueryError(f"{parameter} must be [run, step, position]")


def _chosen(snapshots: Mapping[str, Snapshot], query: Query) -> _Chosen:
    """The runs at `step` or, if a row is to be followed, their answers to its prompt."""
    names, match = query.texts("runs"), query.optional("match", str)
    if len(names) not in (1, 2):
        raise BadQueryError(f"runs must name one run or two, not {len(names)}")
    tables = [_table(snapshots, query, name) for name in names]
    first = tables[0].step_at(query.optional("step", int))
    steps = [table.step_at(first) for table in tables]
    if query.optional("follow", list):
        followed = _sample(snapshots, query, "follow")
        prompt = samples.prompt_column([followed], match) or ""
        everything = samples.across_steps(tables, prompt, followed.cells.get(prompt))
        return _Chosen(tables, steps, everything, prompt, list(followed.cells))
    sides = [table.at(step) for table, step in zip(tables, steps, strict=True)]
    guess = samples.prompt_column(sides[0], match)
    columns = columns_of(sample.cells for sample in sides[0])
    return _Chosen(tables, steps, samples.side_by_side(sides, guess), guess, columns)


def _found(everything: Samples, query: Query) -> Samples:
    found, order = (
        everything.found(query.optional("search", str) or ""),
        query.optional("order", str),
    )
    column = next((each for each in found.columns if _id(each) == order), None)
    return found.ordered_by(column, bool(query.optional("reversed", bool))) if column else found


def _kind(column: Column, everything: Samples) -> str:
    """It decides the column's width and its alignment."""
    cells = [column.cell(match) for match in everything.matches]
    if all(isinstance(cell, int | float | None) for cell in cells):
        return "numeric"
    is_long = any(
        len(str(cell)) > _LONGEST_WORDS and not samples.pictures_in(cell) for cell in cells
    )
    return "prose" if is_long else "words"


def _id(column: Column) -> str:
    return f"{column.side or 0}/{column.name}"


def _brief(column: Column, match: Match) -> dict[str, Any]:
    cell, owner = column.cell(match), column.sample(match)
    shown = _cell(owner.run if owner else "", cell)
    if isinstance(cell, float) and not cell.is_integer():
        return shown | {"text": f"{cell:.6g}"}
    text = shown["text"]
    return shown | {"text": text[:_LONGEST_CELL], "isCut": len(text) > _LONGEST_CELL}


def _cell(run: str, cell: Cell) -> dict[str, Any]:
    pictures = [
        each if each.startswith("data:") else f"picture?{urlencode({'run': run, 'path': each})}"
        for each in samples.pictures_in(cell)
    ]
    text = "" if cell is None else "an image" if pictures else str(cell)
    return {"text": text, "isCut": False, "pictures": pictures}
