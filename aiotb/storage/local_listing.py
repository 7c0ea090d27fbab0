"""Finds the log files below a directory on a file system.

Links to directories are followed, but never into a tree that is already being listed, so a link
that loops or repeats a run does no harm. Paths are relative to the store's location.
"""

import bisect
import contextlib
import errno
import os
from collections.abc import Callable
from functools import partial
from itertools import chain
from pathlib import Path
from posixpath import join
from typing import NamedTuple

from aiotb.storage.store import Folder, Outline, PathTest, Store, is_log_file
from aiotb.storage.threads import overlapped

_MOST_SHARES = 1000  # of a level's directories; handing one to a thread costs as much as listing it
_INVALID_NAME = 123  # Windows' error for a path that cannot exist, such as a glob


class _Listed(NamedTuple):
    """What one directory holds, by path."""

    sizes: dict[str, int]  # of its log files
    folders: list[str]
    links: set[str]  # which of both are links


def walk(
    store: Store, directory: str, skip: PathTest | None, also: PathTest | None
) -> dict[str, int]:
    """The size of each log file below the directory, by its path.

    It goes level by level, so that on slow storage all the directories of a level wait together.
    """
    sizes: dict[str, int] = {}
    level, linked = [directory], {_resolved(store.describe(directory))}
    linked_files: list[str] = []
    listed = partial(_listed, store, directory, also)
    while level:
        length = 1 + len(level) // _MOST_SHARES
        shares = [level[start : start + length] for start in range(0, len(level), length)]
        found = overlapped(lambda share: [listed(one) for one in share], shares)
        level = []
        for own_sizes, folders, links in chain.from_iterable(found):
            sizes |= own_sizes
            linked_files += links.intersection(own_sizes)
            for path in sorted(folders):
                if skip and skip(path):
                    continue
                if path not in links or _leads_away(store.describe(path), linked):
                    level.append(path)
    _forget_repeats(store, sizes, linked_files)
    return sizes


def _listed(store: Store, top: str, also: PathTest | None, directory: str) -> _Listed:
    found, prefix = _Listed({}, [], set()), directory and f"{directory}/"
    place = store.describe(directory)
    # Below the top, what vanishes or is closed to us is not part of the run.
    excused = () if directory == top else (FileNotFoundError, PermissionError)
    with contextlib.suppress(*excused), os.scandir(place) as entries:
        for entry in entries:
            name = entry.name
            path = prefix + (name if name.isascii() else _as_utf8(name))
            if entry.is_symlink():
                if not os.path.exists(entry):  # it dangles, or leads to itself
                    continue
                found.links.add(path)
            if entry.is_file() and (is_log_file(place, entry.name) or (also and also(path))):
                with contextlib.suppress(FileNotFoundError):
                    found.sizes[path] = entry.stat().st_size
            elif entry.is_dir():
                found.folders.append(path)
    return found


def _as_utf8(name: str) -> str:
    return os.fsencode(name).decode(errors="surrogateescape")


def outline(store: Store, directory: str, skip: Callable[[str], bool] | None) -> Outline:
    """Unlike `walk`, this makes no system call for each event file, and next to no objects."""
    found: Outline = {}
    pending, linked = [directory], {_resolved(store.describe(directory))}
    while pending:
        current = pending.pop()
        excused = () if current == directory else (FileNotFoundError, PermissionError)
        names: list[str] = []
        with contextlib.suppress(*excused):
            listed = os.listdir(os.fsencode(store.describe(current)))
            names = [name.decode(errors="surrogateescape") for name in listed]
        event_files, others = _sorted_apart(names)
        for name in others:
            path = join(current, name)
            place = store.describe(path)
            if "tfevents" in name and os.path.isfile(place):
                bisect.insort(event_files, name)
                continue
            if name.startswith(".") or not os.path.isdir(place) or (skip and skip(path)):
                continue
            if not os.path.islink(place) or _leads_away(place, linked):
                pending.append(path)
        if event_files:
            found[current] = Folder(event_files, {})
    return found


def _forget_repeats(store: Store, sizes: dict[str, int], links: list[str]) -> None:
    """A link to a file that is listed already would give its points twice."""
    if not links:
        return
    seen = {os.path.realpath(store.describe(path)) for path in sizes.keys() - links}
    for link in sorted(links):
        target = os.path.realpath(store.describe(link))
        if target in seen:
            del sizes[link]
        seen.add(target)


def _sorted_apart(names: list[str]) -> tuple[list[str], list[str]]:
    """The names that begin as an event file's usually does, and the others. Both are sorted."""
    names = sorted(names)
    start = bisect.bisect_left(names, "events.out.tfevents.")
    stop = bisect.bisect_left(names, "events.out.tfevents/")  # "/" is the character after "."
    return names[start:stop], names[:start] + names[stop:]


def _resolved(path: str) -> str:
    try:
        return os.path.realpath(path, strict=True)
    except OSError as error:
        if getattr(error, "winerror", None) == _INVALID_NAME:
            raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), path) from error
        raise


def _leads_away(link: str, walked: set[str]) -> bool:
    """Whether a link's target is neither inside nor above a tree that is already being walked."""
    target = Path(os.path.realpath(link))
    if any(target.is_relative_to(tree) or Path(tree).is_relative_to(target) for tree in walked):
        return False
    walked.add(str(target))
    return True
