"""What the reader needs from a log that is no event file."""

from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

import numpy as np

from aiotb.attempts.labels import Labelling
from aiotb.format.points import NO_EPOCH, Definition, Key, Points, is_ascending
from aiotb.reading.series import Series

if TYPE_CHECKING:  # Burn's preset imports this module, and loads no protobuf
    from aiotb.attempts.status import Status


class Damage(NamedTuple):
    """A part of a file that could not be read."""

    file: str
    reason: str
    offset: int | None = None
    line: int | None = None
    """For a text file. If there is neither an offset nor a line, the whole file is at fault."""

    def __str__(self) -> str:
        if self.offset is not None:
            return f"{self.file} is damaged at offset {self.offset}: {self.reason}"
        if self.line is not None:
            return f"{self.file}, line {self.line}: {self.reason}"
        return f"{self.file} {self.reason}"


class Source(Protocol):
    """Another tool's log of one run, as of one listing.

    A new kind of log is a subclass, which needs only `keys` and `series`. Three things find it:

    - `is_log_file`, in `storage/store.py`, lets its files into a listing.
    - If the tool owns a folder for each run, `set_apart` and `source_of` in `tool_folders.py` claim
      and open that folder.
    - If it is a file among others, `membership.py` makes its folder a run, and `_sources` in
      `opened.py` opens it. A table of metrics needs only its name in `METRIC_FILES`.
    """

    def keys(self) -> list[Key]:
        """The keys that have a curve."""

    def series(self, key: Key, rank: int | None = None, *, raw: bool) -> Series | None:
        """A key's curve, or None. If `raw`, it has every point, in the order of the log."""

    def finished_curves(self) -> dict[str, list[Series]]:
        """For `follow`: each file's curves, without a last point that is still being written."""
        return {}

    def release(self) -> None:
        """Free the points that are held, if they can be read again."""
        return

    @property
    def status(self) -> "Status":
        return "unknown"

    @property
    def definitions(self) -> dict[str, Definition]:
        return {}

    @property
    def labelling(self) -> Labelling:
        return Labelling()

    @property
    def restart_times(self) -> list[float]:
        """When each launch but the first began."""
        return []

    @property
    def hparams(self) -> dict[str, Any]:
        return {}

    @property
    def damage(self) -> list[Damage]:
        """What was wrong in the files, as far as they have been read."""
        return []


def series_of(key: Key, points: Points, *, raw: bool) -> Series:
    """A source's points as a curve. Unless it is raw, they are put in the order of their steps."""
    if not (raw or is_ascending(points.steps)):
        points = points.take(points.steps.argsort(kind="stable"))
    epochs = np.broadcast_to(NO_EPOCH, points.size)
    return Series(key, points.steps, points.values, points.wall_times, points.counts, epochs)
