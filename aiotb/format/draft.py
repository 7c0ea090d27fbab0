"""Records and files whose inputs are taken, but which are not yet encoded."""

from collections.abc import Callable
from typing import Any, NamedTuple


class Draft(NamedTuple):
    """Checking and copying happen at the call; `encode` runs later, on the writer's thread."""

    size: int
    """The bytes it holds meanwhile, which count against the channel's room."""
    encode: Callable[[str], Any]
    """Makes the `Event` for a tag. The writer fills in the step and the wall time."""


class SideFile(NamedTuple):
    """A file of the run that is no event file. `render` is given its present content, if any."""

    path: str
    size: int
    render: Callable[[bytes | None], bytes]
