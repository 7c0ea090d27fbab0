"""The vocabulary of scalar data: keys, definitions, and points in rows and in columns."""

import re
import struct
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import IntEnum
from itertools import pairwise
from typing import Any, Literal, NamedTuple, Self, TypeAlias

import numpy as np
from numpy.typing import NDArray

from aiotb.pickles import public

Array: TypeAlias = NDArray[Any]
Kind: TypeAlias = Literal["scalar", "histogram", "text", "table", "image", "other"]
Reduction: TypeAlias = Literal["mean", "min", "max", "sum", "count", "std"]

LOWEST_STEP, HIGHEST_STEP = -(2**63), 2**63 - 1
NO_EPOCH = -1

_MONITORED = re.compile(
    r"system/(cpu_percent|(rss|cgroup|cgroup_limit)_bytes|loop_lag|stalls|alerts"
    r"|(rank\d+/)?gpu\d+/\w+)"
)

# One accepted point. A call packs it, and the writer views a batch of them as an array.
SLOT = np.dtype(
    [
        ("route", "i4"),
        ("token", "i4"),  # names the attachment that travels beside the slot; 0 for none
        ("step", "i8"),
        ("value", "f8"),
        ("wall_time", "f8"),
        ("count", "i8"),
    ]
)
pack_slot = struct.Struct("iiqddq").pack
pack_point = struct.Struct("i4xqddq").pack  # a slot with no attachment


@public
class Key(NamedTuple):
    """The name and the split that identify a curve, such as ("loss", "train")."""

    name: str
    split: str | None = None

    def __str__(self) -> str:
        return repr(self.name) + ("" if self.split is None else f" (split {self.split!r})")


def is_monitored(key: Key) -> bool:
    """Whether a key is one of the monitor's, which no restart supersedes."""
    return key.split is None and _MONITORED.fullmatch(key.name) is not None


ALERTS = Key("system/alerts")  # the texts of `wandb.alert`: a level and a title, then the rest
STALLS = Key("system/stalls")  # the texts in which the monitor says where a program waits
CRASH_REPORT = b"Fatal Python error: "
"""How the plain text begins that a crashing process leaves after the records of its journal."""


@public
@dataclass(frozen=True)
class Definition:
    """What `define` said about a name."""

    name: str
    reduce: tuple[Reduction, ...] = ()
    lag: int = 0
    unit: str | None = None
    description: str | None = None
    higher_is_better: bool | None = None
    x: str | None = None
    """The name of the key that serves as the x axis."""

    def __new__(cls, *values: Any, **_: Any) -> Self:
        """Old pickles, in which it was a tuple, give their values to this method alone."""
        self = super().__new__(cls)
        vars(self).update(zip(cls.__dataclass_fields__, values, strict=False))
        return self


def groups_above(name: str) -> Iterator[str]:
    """The groups that cover a name, narrowest first: "a/b/*" and "a/*" for "a/b/c"."""
    while "/" in name:
        name = name.rpartition("/")[0]
        yield f"{name}/*"


def reduced_names(definition: Definition) -> dict[str, Reduction]:
    """The name under which each of a definition's reductions is shown."""
    return {
        f"{definition.name}/{reduction}" if position else definition.name: reduction
        for position, reduction in enumerate(definition.reduce)
    }


class Role(IntEnum):
    """Who a point is for. `schema.proto` describes each."""

    SHOWN = 0
    LATE = 1
    PART = 2
    DISPLAY = 3

    @property
    def hidden(self) -> bool:
        return self in (Role.LATE, Role.PART)


class Points(NamedTuple):
    """Stored points, as columns of one length. For other kinds than scalars, values are NaN."""

    steps: Array
    values: Array
    wall_times: Array
    counts: Array
    roles: Array
    offsets: Array  # of each point's record in its file

    @property
    def size(self) -> int:
        return len(self.steps)

    @staticmethod
    def blank(size: int = 0) -> "Points":
        return Points(*(np.zeros(size, dtype) for dtype in ("i8", "f8", "f8", "i8", "u1", "i8")))

    @staticmethod
    def plain(steps: Array, values: Array, wall_times: Array) -> "Points":
        """Points of another tool's log, which has no counts, roles or records."""
        ones, zeros = np.ones(len(steps), "i8"), np.zeros(len(steps), "i8")
        return Points(steps, values, wall_times, ones, zeros.astype("u1"), zeros)

    @staticmethod
    def joined(parts: Sequence["Points"]) -> "Points":
        if len(parts) == 1:
            return parts[0]
        return Points(*map(joined, zip(*parts or [Points.blank()], strict=True)))

    def take(self, selection: Array | slice) -> "Points":
        return Points._make([column[selection] for column in self])


def compacted(column: Array) -> Array:
    """If all its items are equal, as counts mostly are, a read-only view that stores just one."""
    is_constant = len(column) > 0 and column.min() == column.max()
    return np.broadcast_to(column[0], len(column)) if is_constant else column


def joined(columns: Sequence[Array]) -> Array:
    """The columns end to end. If they are compacted and equal, so is the result."""
    if len(columns) == 1:
        return columns[0]
    if all(
        column.strides == (0,) and len(column) and column[0] == columns[0][0] for column in columns
    ):
        return np.broadcast_to(columns[0][0], sum(map(len, columns)))
    return np.concatenate(columns)


def run_starts(*columns: Array) -> Array:
    """The positions at which a run of equal rows begins."""
    changed = np.ones(len(columns[0]), bool)
    changed[1:] = columns[0][1:] != columns[0][:-1]
    for column in columns[1:]:
        changed[1:] |= column[1:] != column[:-1]
    return changed.nonzero()[0]


def run_slices(*columns: Array) -> list[slice]:
    """A slice for each run of equal rows."""
    return [slice(*each) for each in pairwise([*run_starts(*columns).tolist(), len(columns[0])])]


def is_ascending(column: Array) -> bool:
    return not (column[1:] < column[:-1]).any()
