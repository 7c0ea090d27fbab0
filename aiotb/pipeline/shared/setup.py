"""What a writer is started with: the store, the options and the table of keys."""

import itertools
from collections.abc import Iterable
from typing import NamedTuple

from aiotb.format.points import Definition, Key
from aiotb.settings.options import Options
from aiotb.storage import Store
from aiotb.storage.naming import Guest


class Claim(NamedTuple):
    """A key that a call has logged, and the place that it has taken. A slot holds its number."""

    id: int
    key: Key
    kind: str
    directory: str
    tag: str


class KeyTable:
    """What the program has logged and defined. Callers change it, and the writer only reads it.

    They do so at the same time, so iterate only over a copy. A claim is in the table before any
    slot names it, and it never changes or leaves.
    """

    def __init__(self, definitions: Iterable[Definition] = (), assumed: Iterable[str] = ()) -> None:
        self.claims: dict[int, Claim] = {}
        self.definitions = {definition.name: definition for definition in definitions}
        self.assumed = set(assumed)
        """The names whose definition is only a timer's default. An earlier attempt's wins."""
        self.ids = itertools.count()
        """The writer draws from these too, for the curves that show a reduced key."""


class Setup(NamedTuple):
    store: Store
    options: Options
    keys: KeyTable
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
