"""From the arguments of a call to its entry.

All checking and copying happens here, at the call. So an error points at the line that caused it,
and the caller may change its arrays as soon as the call returns. Encoding is left to the writer.
"""

import itertools
import struct
from array import array
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from functools import lru_cache
from time import time
from typing import Any

import numpy as np

from aiotb.format.draft import Draft, SideFile
from aiotb.format.points import SLOT, Array, is_ascending, pack_point, pack_slot
from aiotb.pipeline.caller import tensors
from aiotb.pipeline.caller.keys import Keys
from aiotb.pipeline.shared.batch import NO_ROUTE, Attachment, Attachments, Entry, Instruction, Line
from aiotb.pipeline.shared.setup import Claim
from aiotb.settings import inputs
from aiotb.settings.inputs import naming_the_key

_ATTACHMENT_OVERHEAD = 1024  # bytes that each is taken to hold beyond its data
_WORDS, _ROUTE_WORD, _VALUE_WORD = 5, 0, 2  # a slot, seen as words of 8 bytes
_tokens = itertools.count()


class Packer:
    """It has one method for each kind of call."""

    def __init__(self, keys: Keys, defer_tensors: bool) -> None:
        self._keys, self._defer_tensors = keys, defer_tensors

    def nested(self, values: Any, step: Any, split: Any, count: Any, wall_time: Any) -> Entry:
        """The entry for a mapping of names to numbers, or to further such mappings."""
        if type(values) is dict:
            entry = self._plain(values, values.values(), step, split, count, wall_time)
            if entry is not None:
                return entry
        elif hasattr(values, "items"):
            values = dict(values.items())
        else:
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
    ) -> Entry:
        with naming_the_key(names[0] if names else {}, split) as culprit:
            step, count = inputs.integer(step), inputs.integer(count, "count", lowest=1)
            wall_time = time() if wall_time is None else inputs.wall_time(wall_time)
            entry = self._plain(names, values, step, split, count, wall_time)
            if entry is not None:
                return entry
            attachments: Attachments = {}
            taken = []
            for culprit.name, value in zip(names, values, strict=True):
                planned = self._keys.plan(culprit.name, split)
                attachment = self._attachment_for(value)
                if attachment:
                    token = _token()
                    attachments[token] = attachment
                    taken.append((planned, token, 0.0))
                else:
                    taken.append((planned, 0, inputs.real(value)))
            slots = [
                pack_slot(self._keys.claim(planned), token, step, number, wall_time, count)
                for planned, token, number in taken
            ]
        size = sum(getattr(each, "size", 0) + _ATTACHMENT_OVERHEAD for each in attachments.values())
        return Entry(b"".join(slots), len(slots), attachments, size)

    def series(
        self, name: Any, values: Any, steps: Any, split: Any, count: Any, wall_time: Any, most: int
    ) -> Iterator[Entry]:
        """Entries of at most `most` points. All input is checked and copied before the first."""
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
            shared["route"] = self._keys.claim(self._keys.plan(name, split))
        # A resume cuts at a key's first slot, and a later part with lower steps would be late.
        if not is_ascending(columns["step"]):
            order = columns["step"].argsort(kind="stable")
            columns = {field: column[order] for field, column in columns.items()}
        if size <= most:
            return iter([_entry_of(columns, shared, 0, size)])
        part = (most + 2) // 3  # each is made while the writer works on the one before
        return (
            _entry_of(columns, shared, start, min(size, start + part))._replace(
                needs_empty_channel=True
            )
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
    ) -> Entry:
        """A record of any other kind than a scalar."""
        with naming_the_key(name, split):
            return self._drafted(self._keys.plan(name, split, kind), draft, step, wall_time)

    def untagged(
        self,
        kind: str,
        draft: Callable[[], Draft],
        step: Any = 0,
        split: str | None = None,
        wall_time: Any = None,
    ) -> Entry:
        with naming_the_key(kind, split):
            return self._drafted(self._keys.plan_untagged(split), draft, step, wall_time)

    def _attachment_for(self, value: Any) -> Attachment | None:
        """In a number's place, a preset may give a `Line` of text or a record's own `Draft`."""
        if isinstance(value, Line | Draft):
            return value
        return tensors.defer(value) if self._defer_tensors else None

    def _plain(
        self,
        names: Iterable[Any],
        values: Collection[Any],
        step: Any,
        split: Any,
        count: Any,
        wall_time: Any,
    ) -> Entry | None:
        """The entry for plain numbers under known keys, or None for any other input.

        It repeats one slot, and then overwrites the routes and the values as two columns, so that
        no Python code runs for each point.
        """
        if not inputs.PLAIN_NUMBERS.issuperset(map(type, values)):
            return None
        size = len(values)
        try:
            wall_time = time() if wall_time is None else inputs.wall_time(wall_time)
            words = array("q", pack_point(0, step, 0.0, wall_time, count)) * size
            ids = map(self._keys.scalar_ids[split].__getitem__, names)
            columns = array("q", _two_columns(size).pack(*ids, *values))
        except (KeyError, TypeError, ValueError, OverflowError, struct.error):
            return None
        words[_ROUTE_WORD::_WORDS], words[_VALUE_WORD::_WORDS] = columns[:size], columns[size:]
        return Entry(words.tobytes(), size) if count > 0 else None

    def _drafted(
        self, planned: Claim, draft: Callable[[], Draft], step: Any, wall_time: Any
    ) -> Entry:
        step = inputs.integer(step)
        wall_time = time() if wall_time is None else inputs.wall_time(wall_time)
        made, token = draft(), _token()
        slot = pack_slot(self._keys.claim(planned), token, step, 0.0, wall_time, 1)
        return Entry(slot, 1, {token: made}, made.size + _ATTACHMENT_OVERHEAD)


def instruction(what: Instruction) -> Entry:
    token, size = _token(), what.size if isinstance(what, SideFile) else 0
    return Entry(pack_slot(NO_ROUTE, token, 0, 0.0, 0.0, 0), 0, {token: what}, size)


@lru_cache(maxsize=64)
def _two_columns(size: int) -> struct.Struct:
    """Packs that many routes, each with an empty token, and then that many values."""
    return struct.Struct("i4x" * size + f"{size}d")


def _entry_of(columns: dict[str, Array], shared: dict[str, float], start: int, stop: int) -> Entry:
    data = bytearray((stop - start) * SLOT.itemsize)
    slots = np.frombuffer(data, SLOT)
    for field, value in shared.items():
        slots[field] = value
    for field, column in columns.items():
        slots[field] = column[start:stop]
    return Entry(data, len(slots))


def _token() -> int:
    """A number for an attachment. It fits a slot's 32 bits, and is never 0."""
    return next(_tokens) % (2**31 - 1) + 1
