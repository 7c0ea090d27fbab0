"""`SummaryWriter(purge_step=)`: hiding what the log directory and its sub-runs hold from a step on.

A folder below the log directory may also be another writer's run, and that one must be left alone.
"""

from collections.abc import Sequence

from aiotb.pipeline.shared.setup import Setup
from aiotb.reading.event_file import EventFile
from aiotb.storage import naming
from aiotb.storage.naming import Home
from aiotb.writing.resume.earlier_files import shown_tags
from aiotb.writing.resume.past import Past, outline_of

_TOP = Home.of("run", "")


def purged_tags(setup: Setup) -> dict[str, list[str]]:
    """The directories that need a purge, each with the tags that it shows so far."""
    outline = {} if setup.store.is_write_only else outline_of(setup.store, rank=0)
    past = Past(setup.store, outline, naming.mark_of(setup.attempt))
    purged = {"": _shown_in(past, _TOP)}
    by_home = {home: each.files() for home, each in past.homes.items()}
    if by_home.keys() <= {_TOP}:
        return purged
    attempts = _attempts_of(by_home.get(_TOP, ()))
    for home, files in by_home.items():
        if home == _TOP or any(file.home for file in files):
            continue
        folder, tags = files[0].directory, _shown_in(past, home)
        if _is_named_after(folder, tags) or attempts & _attempts_of(files):
            purged[folder] = tags
    return purged


def _shown_in(past: Past, home: Home) -> list[str]:
    earlier = past.homes.get(home)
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
