"""The sources and the destination of a rewrite, checked."""

import os
from collections.abc import Iterable
from pathlib import PurePath
from posixpath import join
from typing import NamedTuple

from aiotb.messages import warn
from aiotb.reading.event_file import EventFile
from aiotb.reading.listing import event_files, root_of
from aiotb.reading.membership import runs_in
from aiotb.reading.opened import OpenRun
from aiotb.storage import is_url
from aiotb.storage.store import Store


class Opened(NamedTuple):
    runs_by_copy: dict[str, list[OpenRun]]
    """For the path of each copy within the destination, the runs that go into it."""
    loose_files: list[EventFile]
    """The event files that are part of no run, such as the HParams schema of a sweep."""


def opened(sources: list[Store]) -> Opened:
    """Several sources make one copy. A single folder of runs makes a copy of each."""
    if not sources:
        raise ValueError("give at least one source")
    if len(sources) > 1:
        return Opened({"": [_as_one_run(source, source.walk()) for source in sources]}, [])
    (source,) = sources
    sizes = source.walk()
    files = event_files(source, sizes)
    found = runs_in(source, sizes)
    if not found.keys() - {""} or "" in map(root_of, files):
        return Opened({"": [_as_one_run(source, sizes)]}, [])
    runs = {root: [OpenRun(*run, raw=True)] for root, run in found.items()}
    taken = {join(root, path) for root, run in found.items() for path in run.sizes}
    return Opened(runs, [file for file in files if file.path not in taken])


def _as_one_run(source: Store, sizes: dict[str, int]) -> OpenRun:
    """Open a source as `read` would, and tell of the other runs that lie within it."""
    try:
        run = OpenRun(source, sizes, raw=True)
    except ValueError:
        message = f"{source.location} holds several runs, so it must be the only source"
        raise ValueError(message) from None
    own_files = run.listing.files
    if not own_files and not run.keys():
        raise FileNotFoundError(f"there is no run at {source.location}")
    own_paths = {file.path for file in own_files}
    inner = {
        root: any(join(root, path) in own_paths for path in found.sizes)
        for root, found in runs_in(source, sizes).items()
    }
    if len(inner) > 1:
        for root, is_taken in sorted(inner.items()):
            fate = "is merged in, though" if is_taken else "is left out:"
            if root:
                warn(f"{source.describe(root)} {fate} it is a run of its own", UserWarning)
    return run


def refuse_unfit(destination: Store, sources: Iterable[Store], files: Iterable[EventFile]) -> None:
    target = _resolved(destination.location)
    # A link within a source may lead anywhere, so the folders of its files count as well.
    folders = {file.store.describe(file.directory) for file in files}
    for place in [*(source.location for source in sources), *sorted(folders)]:
        if target.is_relative_to(taken := _resolved(place)) or taken.is_relative_to(target):
            raise ValueError(
                f"the destination {destination.location} overlaps the source {place}: "
                "choose a folder outside it"
            )
    if destination.names(""):
        raise FileExistsError(f"the destination {destination.location} is not empty")


def _resolved(location: str) -> PurePath:
    return PurePath(
        location.rpartition("::")[2] if is_url(location) else os.path.realpath(location)
    )
