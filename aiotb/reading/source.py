"""What the reader needs from a log that is no event file."""

from typing import Any, NamedTuple, Protocol

from aiotb.format.points import Key
from aiotb.reading.series import Series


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

    A new kind of log is a subclass. `membership.py` must know a folder of it for a run, and
    `OpenRun.sources` must make one. The commands, the board and `follow` then work on it.
    """

    def keys(self) -> list[Key]:
        """The keys that have a curve."""

    def series(self, key: Key, rank: int | None = None, *, raw: bool) -> Series | None:
        """A key's curve, or None. If `raw`, it has every point, in the order of the log."""

    def finished_curves(self) -> dict[str, list[Series]]:
        """For `follow`: each file's curves, without a last point that is still being written."""
        return {}

    @property
    def hparams(self) -> dict[str, Any]:
        return {}

    @property
    def damage(self) -> list[Damage]:
        """What was wrong in the files, as far as they have been read."""
        return []
