"""Correcting curves in TensorBoard, after points that had to be hidden from it.

A straggler changes the mean of a step that is drawn already, and an appender may log a step below
those that are there. TensorBoard's default loader forgets a curve from any step that it sees again,
so writing the curve again from the lowest changed step corrects it. The curve is read back from
storage, since holding every step in memory would grow without bound.

The Python loader forgets only on a purge, which hits the whole directory. So a key that is alone in
its directory is purged and corrected as the run goes, and any other is corrected once, at closing.

Reading back costs more as the directory grows. To keep the total in proportion, corrections may
read only a few times as many bytes as the logger has written there. The rest wait for their turn.
"""

from collections import defaultdict
from collections.abc import Callable
from time import time

import numpy as np

from aiotb.errors import Error
from aiotb.format import events
from aiotb.format.points import HIGHEST_STEP, SLOT, Role
from aiotb.format.scalar_encoder import ScalarEncoder
from aiotb.format.schema import Event
from aiotb.messages import log
from aiotb.reading import stored
from aiotb.reading.event_file import EventFile
from aiotb.reading.listing import Listing, event_files
from aiotb.reading.stored import Stored
from aiotb.writing.directories import Directories, Directory
from aiotb.writing.routes import Route
from aiotb.writing.steps import Steps

_ALLOWANCE = 1 << 20  # bytes that corrections may read from the start
_READ_FOR_EACH_WRITTEN = 4
_COST_OF_A_FILE = 1 << 14  # bytes


class Corrections:
    def __init__(self, directories: Directories, steps: Steps, advance: Callable[[], None]) -> None:
        self._directories, self._steps, self._advance = directories, steps, advance
        self._store, self._routes = directories.setup.store, steps.routes
        self._spent: dict[Directory, int] = defaultdict(lambda: -_ALLOWANCE)
        self._encoder = ScalarEncoder()

    def add_due(self, is_last: bool) -> None:
        """Call this only when all that has been added is in storage."""
        if self._store.is_write_only:
            return
        due: dict[Directory, list[Route]] = defaultdict(list)
        for id_ in self._steps.misdrawn:
            route = self._routes[id_]
            directory = self._directories.of(route.directory)
            if is_last or self._is_due(route, directory):
                due[directory].append(route)
        for directory, routes in due.items():
            firsts = [self._steps.misdrawn.pop(route.id) for route in routes]
            try:
                files = self._files_in(directory)
                for route, first in zip(routes, firsts, strict=True):
                    self._correct(route, first, files, is_last)
            except (OSError, Error) as error:
                log.warning("Cannot correct what TensorBoard shows: %s", error)

    def _is_due(self, route: Route, directory: Directory) -> bool:
        can_pay = self._spent[directory] <= _READ_FOR_EACH_WRITTEN * directory.logged_bytes
        return can_pay and all(map(self._is_alone, route.shown_as or (route,)))

    def _is_alone(self, route: Route) -> bool:
        return self._directories.of(route.directory).holds_only(route.tag)

    def _files_in(self, directory: Directory) -> list[EventFile]:
        sizes = self._store.walk(directory.name, skip=lambda _: True)
        files = Listing(event_files(self._store, sizes)).by_home[directory.home]
        for file in files:
            file.preload()
        self._spent[directory] += sum(file.size + _COST_OF_A_FILE for file in files)
        return files

    def _correct(self, route: Route, first: int, files: list[EventFile], is_last: bool) -> None:
        last = HIGHEST_STEP if is_last else self._steps.last_to_draw(route)
        kind = next((kind for file in files for key, kind in file.labels if key == route.key), None)
        if kind is None:  # its files have been deleted
            return
        curve = stored.load(route.key, kind, lambda _: files).surviving()
        for shown in route.shown_as or (route,):
            directory = self._directories.of(shown.directory)
            if self._is_alone(shown):
                directory.add(events.purge(time(), first))
            draw(directory, curve._replace(key=shown.key), shown.tag, self._encoder, first, last)
            self._advance()


def draw(
    directory: Directory,
    curve: Stored,
    tag: str,
    encoder: ScalarEncoder,
    first: int,
    last: int = HIGHEST_STEP,
) -> None:
    """Add the points from step `first` to step `last` again, for TensorBoard's eyes only."""
    if curve.kind == "scalar":
        data = _scalars(curve, tag, encoder, first, last)
    else:
        data = b"".join(
            events.placed(Event(summary={"value": [value]}), step, wall_time, Role.DISPLAY)
            for step, wall_time, value in curve.values(start=first)
            if step <= last
        )
    if data:
        directory.declare(curve.key, tag, curve.source.name, stands=directory.store.appendable)
        directory.add(data)


def _scalars(
    curve: Stored, tag: str, encoder: ScalarEncoder, first: int, last: int
) -> bytes | memoryview:
    series = curve.series()
    wanted = slice(series.steps.searchsorted(first), series.steps.searchsorted(last, "right"))
    slots = np.ones(len(series.steps[wanted]), SLOT)
    if not len(slots):
        return b""
    slots["step"], slots["value"] = series.steps[wanted], series.values[wanted]
    slots["wall_time"] = series.wall_times[wanted]
    return encoder.encode(np.full(len(slots), encoder.template(tag, Role.DISPLAY)), slots)[0]
