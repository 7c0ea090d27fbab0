"""`SummaryWriter(purge_step=)`: hiding what the log directory and its sub-runs hold from a step on.

A folder below the log directory may also be another writer's run, and that one must be left alone.
"""

from collections.abc import Sequence
from time import time

from aiotb.format import events
from aiotb.reading.event_file import EventFile
from aiotb.storage.naming import Home
from aiotb.writing.directories import Directories
from aiotb.writing.resume.earlier_files import shown_tags

_TOP = Home.of("run", "")


def purge(directories: Directories, step: int) -> None:
    """Add the records that make TensorBoard and `read` forget the points from `step` on."""
    directories.of("").add(events.purge(time(), step, _shown_in(directories, _TOP)))
    by_home = {home: each.files() for home, each in directories.past.homes.items()}
    if by_home.keys() <= {_TOP}:
        return
    attempts = _attempts_of(by_home.get(_TOP, ()))
    for home, files in by_home.items():
        if home == _TOP or any(file.home for file in files):
            continue
        folder, tags = files[0].directory, _shown_in(directories, home)
        if _is_named_after(folder, tags) or attempts & _attempts_of(files):
            directories.at(home).add(events.purge(time(), step, tags))


def _shown_in(directories: Directories, home: Home) -> list[str]:
    earlier = directories.past.homes.get(home)
    if earlier is None:
        return []
    if any(file.home for file in earlier.files()):  # a native logger's tails name hidden tags too
        return shown_tags(earlier.files())
    return list(earlier.overview.highest)


def _is_named_after(folder: str, tags: list[str]) -> bool:
    """Whether `add_scalars` made the folder: `<tag>_<key>`, or in tensorboardX `<tag>/<key>`."""
    starts = [(tag.replace("/", "_") + "_", tag + "/") for tag in tags]
    return bool(tags) and all(folder.startswith(start) for start in starts)


def _attempts_of(files: Sequence[EventFile]) -> set[str]:
    """The attempts of aiotb that wrote these files. A writer shares its own with its sub-runs."""
    return {file.contents.header.attempt for file in files if file.contents.header is not None}
