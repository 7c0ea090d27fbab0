"""Routes: where the points of each key go. A slot holds the number of its route."""

import itertools
from collections.abc import Iterable
from typing import NamedTuple

from aiotb.format.points import Definition, Key, Role


class Route(NamedTuple):
    id: int
    key: Key
    kind: str
    directory: str
    tag: str
    role: Role = Role.SHOWN
    reduces: Definition | None = None  # for contributions, and for each reduction shown of them
    shown_as: tuple["Route", ...] = ()  # for contributions: one route for each reduction

    @property
    def defined_name(self) -> str:
        """The name whose definition applies: "reward" for "reward/max"."""
        return self.reduces.name if self.reduces else self.key.name


class RouteTable:
    """Callers add to these dicts while the writer reads them, so iterate only over a copy.

    A route is in the table before any slot names it, and it never leaves. It changes only if the
    writer finds, before its first point, that an earlier attempt has defined its name.
    """

    def __init__(
        self,
        by_id: dict[int, Route],
        definitions: dict[str, Definition],
        assumed: Iterable[str] = (),
    ) -> None:
        self.by_id = by_id
        self.definitions = definitions  # by name
        self.assumed = set(assumed)
        """The names whose definition is only a timer's default. An earlier attempt's wins."""
        self.ids = itertools.count()
