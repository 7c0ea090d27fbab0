"""What an event file says about who wrote it and what that writer superseded, as plain data."""

from collections.abc import Hashable, Mapping, Sequence
from typing import NamedTuple

from aiotb.format import events
from aiotb.format.points import Key
from aiotb.format.schema import Message


class Extent(NamedTuple):
    size: int
    kept: int | None = None


class Supersession(NamedTuple):
    """The note of that name in `schema.proto`."""

    extents: Mapping[str, Extent] = {}
    cuts: Mapping[Key, int] = {}
    replaced: Mapping[Key, Sequence[int]] = {}
    void_after: str | None = None
    cumulative: bool = True
    offset: int = 0

    @staticmethod
    def parsed(note: Message, offset: int) -> "Supersession":
        return Supersession(
            {each.file: Extent(each.size, events.optional(each, "kept")) for each in note.extents},
            {events.key_of(cut): cut.step for cut in note.cuts},
            {events.key_of(each): list(each.steps) for each in note.replacements},
            events.optional(note, "void_after"),
            note.cumulative,
            offset,
        )

    def record(self, wall_time: float) -> bytes:
        note = {
            "extents": [{"file": name, **each._asdict()} for name, each in self.extents.items()],
            "cuts": [{"step": step, **key._asdict()} for key, step in self.cuts.items()],
            "replacements": [{"steps": its, **key._asdict()} for key, its in self.replaced.items()],
            "void_after": self.void_after,
            "cumulative": self.cumulative,
        }
        return events.note(wall_time, supersession=note)

    @property
    def rewinds(self) -> bool:
        """Whether it makes any bytes void."""
        has_kept = any(extent.kept is not None for extent in self.extents.values())
        return has_kept or self.void_after is not None


class FileNotes(NamedTuple):
    """All that `restarts.py` needs to know of one file. `Header` in `schema.proto` says more."""

    name: str
    supersessions: Sequence[Supersession]
    place: Hashable = None
    """Equal for the files of one rank and one directory, wherever they have been moved."""
    path: str = ""  # within the run
    description: str = ""
    directory: str = ""
    rank: int = 0
    world_size: int = 0
    job: int | None = None  # None before format 2
    attempt: str = ""
    reopenings: int = 0
    opened: float = 0
    follows: Mapping[str, int] = {}  # sizes, by file name
    is_guest: bool = False
    """Whether a copy or an appender wrote it."""
    stores_keys: bool = True
    """If not, it states no restarts either."""
    purges: Sequence[tuple[int, int]] = ()  # the offset and step of each START
