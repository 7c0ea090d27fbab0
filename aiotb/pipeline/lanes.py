"""What the writer knows of each route, as arrays by route id, to look a whole batch up at once."""

import numpy as np

from aiotb.format.points import Array, Role
from aiotb.format.scalar_encoder import ScalarEncoder
from aiotb.pipeline.directories import Directories, Directory
from aiotb.pipeline.routes import Route

_UNOPENED = -1


class Lanes:
    def __init__(self, directories: Directories, encoder: ScalarEncoder) -> None:
        self.templates = np.empty(0, np.intp)
        self.is_reduced = np.empty(0, bool)
        self.directory_numbers = np.empty(0, np.int32)
        self.places = np.empty(0, np.uint8)
        """Sorting by these puts each directory's points together."""
        self.directories: list[Directory] = []  # by number
        self._numbers: dict[Directory, int] = {}
        self._source, self._encoder = directories, encoder

    def open(self, ids: Array) -> list[Route]:
        """Make sure of a lane for each of these routes. Returns those that had none."""
        present = np.bincount(ids).nonzero()[0]
        if (missing := present[-1] + 1 - len(self.templates)) > 0:
            self.templates = np.pad(self.templates, (0, missing), constant_values=_UNOPENED)
            self.is_reduced = np.pad(self.is_reduced, (0, missing))
            self.directory_numbers = np.pad(self.directory_numbers, (0, missing))
        _, options, routes, *_ = self._source.setup
        new = [routes.by_id[id_] for id_ in present[self.templates[present] == _UNOPENED].tolist()]
        for route in new:
            self._open(route)
        if new:
            places: Array = self.directory_numbers
            if not options.verbatim:  # and within a directory, each route's
                places = places.argsort(kind="stable").argsort()
            self.places = places.astype(np.min_scalar_type(places.max()))  # narrow sorts by radix
        return new

    def _open(self, route: Route) -> None:
        directory = self._source.of(route.directory)
        directory.routes.append(route)
        if directory not in self._numbers:
            self._numbers[directory] = len(self.directories)
            self.directories.append(directory)
        self.templates[route.id] = self._encoder.template(route.tag, route.role)
        self.is_reduced[route.id] = route.role == Role.PART
        self.directory_numbers[route.id] = self._numbers[directory]
