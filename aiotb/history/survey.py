"""The highest step of each tag that TensorBoard shows in a directory, from the files' tails."""

from collections.abc import Sequence

from aiotb.format.points import Role
from aiotb.history.contents import Contents
from aiotb.history.event_file import EventFile

_FIRST_WINDOW = 1 << 14


def highest_steps(files: Sequence[EventFile]) -> dict[str, int]:
    """Reads backwards until it meets an index, which speaks for all that came before it."""
    highest: dict[str, int] = {}
    for file in reversed(files):
        window = _FIRST_WINDOW
        while True:
            found, indexed = _in_tail(file, max(0, file.size - window))
            if indexed or window >= file.size:
                break
            window *= 8
        highest = found | highest
        if indexed:
            break
    return highest


def _in_tail(file: EventFile, start: int) -> tuple[dict[str, int], bool]:
    contents = Contents(file.store, file.path, start)
    highest: dict[str, int] = {}
    for found in contents.scan(file.size, lambda label: True):
        for (tag, _), points in found.items():
            shown = (points.roles == Role.SHOWN) | (points.roles == Role.DISPLAY)
            if contents.index:
                shown &= points.offsets > contents.index[0]
            if shown.any():
                step = int(points.steps[shown].max())
                highest[tag] = max(step, highest.get(tag, step))
    if contents.index is None:
        return highest, False
    return contents.index[1] | highest, True
