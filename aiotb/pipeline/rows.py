"""What one call puts into the channel, all or nothing."""

import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from struct import error as PackError
from time import time
from types import TracebackType
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from aiotb.format.draft import Draft, SideFile
from aiotb.format.points import SLOT, Array, Definition, is_ascending, pack_point, pack_slot
from aiotb.pipeline import inputs, tensors
from aiotb.pipeline.routes import Route, Routes

NO_ROUTE = -1  # on a slot that carries an instruction rather than a point

_PARCEL_OVERHEAD = 1024
_WORTH_AN_ARRAY = 64  # points in a row
_tokens = itertools.count()


class EpochMark(NamedTuple):
    epoch: int
    split: str | None

    def applied_to(self, epochs: dict[str | None, int]) -> dict[str | None, int]:
        return {None: self.epoch} if self.split is None else epochs | {self.split: self.epoch}


class Line(NamedTuple):
    """Stands in a key's plain-text file where a number would."""

    text: str


Instruction: TypeAlias = EpochMark | Definition | SideFile
Parcel: TypeAlias = Instruction | Draft | Line | tensors.Snapshot


class Row(NamedTuple):
    slots: bytes | bytearray
    points: int
    parcels: Mapping[int, Parcel] = {}  # by the token in their slots
    parcel_bytes: int = 0
    goes_alone: bool = False
    """Waits for an empty channel, since batches that fit the processor's cache are faster."""

    @staticmethod
    def joined(rows: Sequence["Row"]) -> "Row":
        return Row(
            b"".join(row.slots for row in rows),
            sum(row.points for row in rows),
            {token: parcel for row in rows for token, parcel in row.parcels.items()},
            sum(row.parcel_bytes for row in rows),
        )


class naming_the_key:
    """Puts the key in front of the reason why a call's input was refused."""

    def __init__(self, name: object, split: object = None, verb: str = "log") -> None:
        self.name, self.split, self.verb = name, split, verb

    def __enter__(self) -> "naming_the_key":
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, _: TracebackType | None
    ) -> None:
        if kind is TypeError or kind is ValueError or kind is UnicodeEncodeError:
            kind = TypeError if kind is TypeError else ValueError
            split = "" if self.split is None else f" (split {self.split!r:.200})"
            raise kind(f"cannot {self.verb} {self.name!r:.200}{split}: {error}") from None


class Rows:
    """Checks the input of each kind of call, and takes its values."""

    def __init__(self, routes: Routes, defer_tensors: bool) -> None:
        self._routes, self._defer_tensors = routes, defer_tensors

    def nested(self, values: Any, step: Any, split: Any, count: Any, wall_time: Any) -> Row:
        if type(values) is not dict and hasattr(values, "items"):
            values = dict(values.items())
        if not isinstance(values, dict):
            raise TypeError(
                f"scalars takes a mapping of names to values, not {type(values).__name__}"
            )
        if not inputs.PLAIN_NUMBERS.issuperset(map(type, values.values())):
            pairs = list(inputs.flattened(values))
            names, numbers = [name for name, _ in pairs], [value for _, value in pairs]
        else:
            names, numbers = list(values), list(values.values())
        return self.scalars(names, numbers, step, split, count, wall_time)

    def scalars(
        self,
        names: Sequence[Any],
        values: Sequence[Any],
        step: Any,
        split: Any,
        count: Any,
        wall_time: Any,
    ) -> Row:
        with naming_the_key(names[0] if names else {}, split) as culprit:
            step, count = inputs.integer(step), inputs.integer(count, "count", lowest=1)
            wall_time = time() if wall_time is None else inputs.wall_time(wall_time)
            if inputs.PLAIN_NUMBERS.issuperset(map(type, values)):
                try:
                    ids = list(map(self._routes.scalar_ids[split].__getitem__, names))
                    return _plain_row(ids, values, step, wall_time, count)
                except (KeyError, TypeError, OverflowError, PackError):
                    pass  # a new key, or something for the loops below to explain
            parcels: dict[int, Parcel] = {}
            taken = []
            for culprit.name, value in zip(names, values, strict=True):
                route = self._routes.plan(culprit.name, split)
                if self._defer_tensors and (snapshot := tensors.snapshot(value)):
                    parcels[token := _token()] = snapshot
                    taken.append((route, token, 0.0))
                else:
                    taken.append((route, 0, inputs.real(value)))
            slots = [
                pack_slot(self._routes.claim(route), token, step, number, wall_time, count)
                for route, token, number in taken
            ]
        return Row(b"".join(slots), len(slots), parcels, len(parcels) * _PARCEL_OVERHEAD)

    def series(
        self, name: Any, values: Any, steps: Any, split: Any, count: Any, wall_time: Any, most: int
    ) -> Iterator[Row]:
        """Rows of at most `most` points. All the input is checked and copied before the first."""
        with naming_the_key(name, split):
            columns = {"value": inputs.reals(values), "step": inputs.integers(steps)}
            shared: dict[str, float] = {}
            if np.ndim(count):
                columns["count"] = inputs.integers(count, "count", lowest=1)
            else:
                shared["count"] = inputs.integer(count, "count", lowest=1)
            if np.ndim(wall_time):
                columns["wall_time"] = inputs.wall_times(wall_time)
            else:
                shared["wall_time"] = time() if wall_time is None else inputs.wall_time(wall_time)
            size = len(columns["value"])
            for field, column in columns.items():
                if len(column) != size:
                    raise ValueError(f"there are {size} values, but {len(column)} {field}s")
            shared["route"] = self._routes.claim(self._routes.plan(name, split))
        if size <= most:
            return iter([_row_of(columns, shared, 0, size)])
        if not is_ascending(columns["step"]):  # or later rows would be late
            order = columns["step"].argsort(kind="stable")
            columns = {field: column[order] for field, column in columns.items()}
        part = (most + 2) // 3  # each is made while the writer works on the one before
        return (
            _row_of(columns, shared, start, min(size, start + part))._replace(goes_alone=True)
            for start in range(0, size, part)
        )

    def record(
        self,
        name: Any,
        kind: str,
        draft: Callable[[], Draft],
        step: Any,
        split: Any,
        wall_time: Any,
    ) -> Row:
        """A record of any other kind than a scalar."""
        with naming_the_key(name, split):
            return self._drafted(self._routes.plan(name, split, kind), draft, step, wall_time)

    def line(self, name: Any, text: str, split: Any) -> Row:
        """Only for a logger whose output is text."""
        with naming_the_key(name, split):
            route, token = self._routes.claim(self._routes.plan(name, split)), _token()
        slot = pack_slot(route, token, 0, 0.0, time(), 1)
        return Row(slot, 1, {token: Line(text)}, len(text) + _PARCEL_OVERHEAD)

    def untagged(
        self,
        kind: str,
        draft: Callable[[], Draft],
        step: Any = 0,
        split: str | None = None,
        wall_time: Any = None,
    ) -> Row:
        with naming_the_key(kind, split):
            return self._drafted(self._routes.plan_untagged(split), draft, step, wall_time)

    def _drafted(self, route: Route, draft: Callable[[], Draft], step: Any, wall_time: Any) -> Row:
        step = inputs.integer(step)
        wall_time = time() if wall_time is None else inputs.wall_time(wall_time)
        made, token = draft(), _token()
        slot = pack_slot(self._routes.claim(route), token, step, 0.0, wall_time, 1)
        return Row(slot, 1, {token: made}, made.size + _PARCEL_OVERHEAD)


def instruction(what: Instruction) -> Row:
    token, size = _token(), what.size if isinstance(what, SideFile) else 0
    return Row(pack_slot(NO_ROUTE, token, 0, 0.0, 0.0, 0), 0, {token: what}, size)


def _plain_row(
    ids: list[int], values: Sequence[Any], step: int, wall_time: float, count: int
) -> Row:
    if (size := len(ids)) >= _WORTH_AN_ARRAY:
        columns = {"route": np.fromiter(ids, "i4", size), "value": np.fromiter(values, "f8", size)}
        return _row_of(columns, {"step": step, "wall_time": wall_time, "count": count}, 0, size)
    points = zip(ids, values, strict=True)
    return Row(b"".join([pack_point(id_, step, x, wall_time, count) for id_, x in points]), size)


def _row_of(columns: dict[str, Array], shared: dict[str, float], start: int, stop: int) -> Row:
    slots = np.frombuffer(data := bytearray((stop - start) * SLOT.itemsize), SLOT)
    for field, value in shared.items():
        slots[field] = value
    for field, column in columns.items():
        slots[field] = column[start:stop]
    return Row(data, len(slots))


def _token() -> int:
    return next(_tokens) % (2**31 - 1) + 1
