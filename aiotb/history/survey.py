"""What a writer must know of the tags that a directory already holds."""

from collections.abc import Sequence

from aiotb.format.points import LOWEST_STEP, Role
from aiotb.history.contents import Contents
from aiotb.history.event_file import EventFile
from aiotb.storage.naming import is_by_copy

_FIRST_WINDOW = 1 << 14


def shown_tags(files: Sequence[EventFile]) -> list[str]:
    """Those of which TensorBoard has been given a value. Reads the files whole."""
    return sorted({tag for file in files for tag in file.contents.shown_tags()})


def highest_steps(files: Sequence[EventFile]) -> dict[str, int]:
    """Reads backwards until it meets an index, which speaks for all before it but copies' files."""
    highest: dict[str, int] = {}
    for file in reversed([file for file in files if not is_by_copy(file.name)]):
        found, indexed = _in_file(file)
        highest = found | highest
        if indexed:
            break
    for file in (file for file in files if is_by_copy(file.name)):
        _raise(highest, _in_file(file)[0])
    return highest


def _in_file(file: EventFile) -> tuple[dict[str, int], bool]:
    window = _FIRST_WINDOW
    while True:
        found, indexed = _from(max(0, file.size - window), file)
        if indexed or window >= file.size:
            return found, indexed
        window *= 8


def _from(start: int, file: EventFile) -> tuple[dict[str, int], bool]:
    contents = Contents(file.store, file.path, start)
    highest: dict[str, int] = {}
    for found in contents.scan(file.size, lambda label: True):
        for (tag, _), points in found.items():
            counted = points.roles != Role.LATE
            if contents.index:
                counted &= points.offsets > contents.index[0]
            if counted.any():
                _raise(highest, {tag: int(points.steps[counted].max())})
    if contents.index is None:
        return highest, False
    return contents.index[1] | highest, True


def _raise(highest: dict[str, int], others: dict[str, int]) -> None:
    highest.update({tag: max(step, highest.get(tag, LOWEST_STEP)) for tag, step in others.items()})
