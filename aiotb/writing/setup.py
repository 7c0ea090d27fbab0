"""What a recording needs to know before its first batch."""

from typing import NamedTuple

from aiotb.settings.options import Options
from aiotb.storage import Store
from aiotb.storage.naming import Guest
from aiotb.writing.routes import RouteTable


class Setup(NamedTuple):
    store: Store
    options: Options
    routes: RouteTable
    epochs: dict[str | None, int]
    """The epoch of each split. That of None holds for the splits that are not listed."""
    attempt: str
    """A random name that a logger shares with its copies."""
    opened: float
    is_copy: bool = False
    """A copy adds to the attempt of its original. It never supersedes and never rewinds."""
    reopenings: int = 0
    """How often a `SummaryWriter` has been used again after closing."""
    keeps_journal: bool = True
    """Journals decide the run's status. A reused `SummaryWriter` keeps one, and no other copy."""

    @property
    def guest(self) -> Guest | None:
        """What kind of guest this writer is, or None for a regular attempt."""
        if self.is_copy:
            return "copy"
        return "append" if self.options.mode == "append" else None
