"""Reopening a run: a key's first new step supersedes its earlier points from there on."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from time import time

from aiotb.format import events
from aiotb.format.points import Key
from aiotb.history.contents import Extent
from aiotb.history.listing import home_of
from aiotb.pipeline.directories import Directories, Directory
from aiotb.pipeline.options import log
from aiotb.pipeline.routes import Route
from aiotb.storage import naming

_MOST_NAMED = 5


class Resumer:
    def __init__(self, directories: Directories) -> None:
        self._directories, self._location = directories, directories.setup.store.location
        self._resumed: set[Key] = set()

    def restart(self, first_steps: Iterable[tuple[Route, int]]) -> None:
        """Call it before the routes' first points are added."""
        if not (self._directories.inherited.files or self._directories.other_ranks):
            return
        cuts: dict[Directory, dict[Key, int]] = defaultdict(dict)
        extents: dict[Directory, dict[str, Extent]] = defaultdict(dict)
        superseded = []
        for route, step in first_steps:
            if route.key in self._resumed:
                continue
            self._resumed.add(route.key)
            directory = self._directories.of(route.directory)
            files = self._directories.inherited.candidates(route.key)
            if files or self._directories.other_ranks:
                cuts[directory][route.key] = step
                extents[directory].update((file.name, Extent(file.size)) for file in files)
            reached = [self._highest(home, route.key) for home in {home_of(file) for file in files}]
            if overlaps := [high for high in reached if high is not None and high >= step]:
                superseded.append(f"{route.key} from step {step} to {max(overlaps)}")
                if self._is_alone(route, directory):
                    directory.add(events.purge(time(), step))
        for directory, its_cuts in cuts.items():
            directory.add(supersession(extents[directory], its_cuts))
        if superseded:
            more = len(superseded) - _MOST_NAMED
            log.warning(
                "Resuming %s supersedes the earlier points of %s%s. Nothing is deleted: "
                "aiotb.read(..., raw=True) shows them.",
                self._location,
                ", ".join(superseded[:_MOST_NAMED]),
                f" and of {more} more keys" if more > 0 else "",
            )

    def _highest(self, home: naming.Home, key: Key) -> int | None:
        tag = naming.place(key, "run")[1] if home.layout == "run" else key.name
        return (self._directories.inherited_steps(home) or {}).get(tag)

    def _is_alone(self, route: Route, directory: Directory) -> bool:
        """A purge hits every tag of a directory, so it is only for a key that is alone there."""
        inherited = self._directories.inherited_steps(directory.home)
        if inherited is None or len(inherited) != 1 or route.tag not in inherited:
            return False
        return all(other.tag in (route.tag, "") for other in directory.routes)


def supersession(extents: Mapping[str, Extent], cuts: Mapping[Key, int]) -> bytes:
    note = {
        "extents": [{"file": name, **extent._asdict()} for name, extent in extents.items()],
        "cuts": [{"step": step, **key._asdict()} for key, step in cuts.items()],
    }
    return events.note(time(), supersession=note)
