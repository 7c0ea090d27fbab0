"""What the tab's routes share: the runs and keys that a query names, and how they are asked."""

import contextlib
import io
from collections.abc import Callable, Hashable, Iterable, Mapping
from functools import partial
from typing import NamedTuple, TypeVar

from werkzeug import Response

from aiotb.board.snapshot import Snapshot
from aiotb.board.sweep import answers, survey
from aiotb.board.web import BadQueryError, Query, response
from aiotb.errors import Error
from aiotb.format.points import Key
from aiotb.format.secrets import masked
from aiotb.queries.keys import interest
from aiotb.queries.surveys import remembering
from aiotb.reading.opened import OpenRun
from aiotb.render import sheets

T = TypeVar("T")

UNANSWERABLE = Error, ImportError, KeyError, OSError, ValueError
"""What `queries/` and the reader raise, with a message for the user."""

_SURVEY_SECONDS = 0.5
_MOST_LISTED = 10**6


class Held(NamedTuple):
    """What some runs hold, as far as there was time to look. Keys of most interest come first."""

    scalars: list[Key]
    tables: list[Key]
    damaged: set[str]
    is_complete: bool


class Remembering:
    """The survey `remembering`, but that a run which cannot be read leaves the others."""

    def __init__(self, snapshots: Mapping[str, Snapshot]) -> None:
        self._snapshots = snapshots
        self.unreadable: set[str] = set()
        """The runs that it has left out."""

    def __call__(
        self, runs: Mapping[str, OpenRun], what: Hashable, ask: Callable[[OpenRun], T]
    ) -> dict[str, T]:
        def answer(snapshot: Snapshot) -> T:
            name = snapshot.name
            return remembering({name: runs[name]}, what, ask)[name]

        asked = [self._snapshots[name] for name in runs]
        found = {snapshot.name: own for snapshot, own in answers(asked, answer)}
        self.unreadable |= runs.keys() - found.keys()
        return found


def held_by(snapshots: Iterable[Snapshot]) -> Held:
    """This opens every file, so a large sweep gets further with each call."""

    def items(snapshot: Snapshot) -> set[tuple[str, Key]]:
        keys = {(kind, key) for kind in ("scalar", "table") for key in snapshot.keys(kind)}
        return keys | ({("damaged", Key(snapshot.name))} if snapshot.run.damage else set())

    def remembered(snapshot: Snapshot) -> set[tuple[str, Key]]:
        return snapshot.run.remembered(("held", snapshot.name), partial(items, snapshot))

    found, is_complete = survey(snapshots, remembered, _SURVEY_SECONDS)
    scalars, tables, damaged = (
        sorted((key for kind, key in found if kind == wanted), key=interest)
        for wanted in ("scalar", "table", "damaged")
    )
    return Held(scalars, tables, {key.name for key in damaged}, is_complete)


def ranks_of(run: OpenRun) -> list[int]:
    """The ranks that have files of their own. Their names say so, and none is opened."""
    return sorted({file.hinted_rank for file in run.listing.files})


def one_run(snapshots: Mapping[str, Snapshot], name: str) -> OpenRun:
    if name not in snapshots:
        raise KeyError(f"there is no run {name!r:.200}" if name else "no run is listed")
    return snapshots[name].run


def key_from(pair: object, parameter: str) -> Key:
    match pair:
        case [str(name), str() | None as split]:
            return Key(name, split)
    raise BadQueryError(f"a key in {parameter} must be [name, split], not {pair!r:.80}")


def how_many(query: Query, name: str, default: int) -> int:
    """How much of a long list the page shows."""
    return min(_MOST_LISTED, max(1, query.optional(name, int) or default))


def sentence(error: BaseException) -> str:
    """A `KeyError` would put its message in quotes."""
    message = str(error.args[0] if isinstance(error, KeyError) else error)
    return masked(message)


def download(sheet: sheets.Sheet, format: sheets.Format) -> Response:
    with contextlib.closing(io.BytesIO()) as file:
        sheets.writer(format)(file, sheet)
        return response(file.getvalue(), "text/csv" if format == "csv" else "application/jsonl")
