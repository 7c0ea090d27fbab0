"""Routes: what becomes of the points of each key.

A call only claims a place for its key, since it cannot wait to learn what earlier attempts have
defined. The writer makes the key's route when the first point arrives, and it never changes.
"""

from typing import NamedTuple

from aiotb.format.points import Definition, Key, Role, reduced_names
from aiotb.pipeline.shared.setup import Claim, Setup
from aiotb.storage import naming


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


def route_of(claim: Claim, definition: Definition | None, setup: Setup) -> Route:
    """A key that its definition reduces is hidden, and each of its reductions gets a route too."""
    if not (definition and definition.reduce):
        return Route(*claim)
    shown_as = []
    for name in reduced_names(definition):
        key = Key(name, claim.key.split)
        place = naming.place(key, setup.options.layout)
        shown_as.append(
            Route(next(setup.keys.ids), key, "scalar", *place, Role.DISPLAY, definition)
        )
    return Route(*claim, Role.PART, definition, tuple(shown_as))
