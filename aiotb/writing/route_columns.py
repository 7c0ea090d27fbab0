"""The routes as arrays that a route's number indexes, to look up a whole batch in one step."""

import numpy as np

from aiotb.format.points import Array, Role
from aiotb.format.scalar_encoder import ScalarEncoder
from aiotb.writing.attempt import Attempt
from aiotb.writing.directories import Directory
from aiotb.writing.routes import Route

_UNSEEN = -1


class RouteColumns:
    def __init__(self, attempt: Attempt, encoder: ScalarEncoder) -> None:
        self.templates = np.empty(0, np.intp)
        self.is_reduced = np.empty(0, bool)
        self.directory_numbers = np.empty(0, np.int32)
        self.sort_keys = np.empty(0, np.uint8)
        """Sorting slots by these puts the points of each directory together."""
        self.directories: list[Directory] = []  # by number
        self.known: dict[int, tuple[Directory, int]] = {}
        """The directory and the template of each route, to look up one at a time."""
        self._numbers: dict[Directory, int] = {}
        self._attempt, self._source, self._encoder = attempt, attempt.directories, encoder

    def add_new(self, ids: Array) -> list[Route]:
        """Fill in the columns for those of these routes that are new, and return those routes."""
        present = np.bincount(ids).nonzero()[0]
        missing = present[-1] + 1 - len(self.templates)
        if missing > 0:
            self.templates = np.pad(self.templates, (0, missing), constant_values=_UNSEEN)
            self.is_reduced = np.pad(self.is_reduced, (0, missing))
            self.directory_numbers = np.pad(self.directory_numbers, (0, missing))
        unseen = present[self.templates[present] == _UNSEEN]
        by_id = self._source.setup.routes.by_id
        new = [self._attempt.adopt_definition(by_id[id_]) for id_ in unseen.tolist()]
        for route in new:
            self._add(route)
        if new:
            keys: Array = self.directory_numbers
            if not self._source.setup.options.verbatim:  # each route's points go together too
                keys = keys.argsort(kind="stable").argsort()
            # NumPy sorts narrow integers by radix, in linear time.
            self.sort_keys = keys.astype(np.min_scalar_type(keys.max()))
        return new

    def _add(self, route: Route) -> None:
        directory = self._source.of(route.directory)
        directory.routes.append(route)
        if directory not in self._numbers:
            self._numbers[directory] = len(self.directories)
            self.directories.append(directory)
        template = self._encoder.template(route.tag, route.role)
        self.known[route.id] = directory, template
        self.templates[route.id] = template
        self.is_reduced[route.id] = route.role == Role.PART
        self.directory_numbers[route.id] = self._numbers[directory]
