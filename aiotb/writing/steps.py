"""Keeping each key's steps in order, for all the keys of a batch at once.

TensorBoard's default loader erases a tag's points at and after any step that it sees again, so
what is shown to it must never go backwards. Each route therefore has a *floor*, and a point below
its floor is *late*: it is stored where TensorBoard does not look.

A plain key's floor is the highest step that it has shown. A reduced key's contributions are never
shown. Its steps stay open until one more than `lag` higher arrives. Then they *close*, their
reductions are drawn, and its floor rises above them.

Where hiding a point leaves a curve wrong, the route is noted in `misdrawn` for `corrections.py`.
"""

import math

import numpy as np

from aiotb.format.points import HIGHEST_STEP, LOWEST_STEP, SLOT, Array, Role, run_slices, run_starts
from aiotb.format.totals import Totals
from aiotb.messages import log
from aiotb.pipeline.shared.batch import Slot
from aiotb.pipeline.shared.setup import Setup
from aiotb.writing.routes import Route


class Steps:
    def __init__(self, setup: Setup, routes: dict[int, Route]) -> None:
        self.routes = routes
        self.is_reduced = np.empty(0, bool)  # by route
        self.highest = np.empty(0, np.int64)  # by route
        self.misdrawn: dict[int, int] = {}
        """For each route that TensorBoard shows wrongly, the lowest step at which it does."""
        self._is_appending = setup.options.mode == "append"
        self._floors = np.empty(0, np.int64)  # by route
        self._open_steps: dict[int, OpenSteps] = {}  # by route of contributions
        self._drawn_before: dict[int, int] = {}  # likewise: the last step of earlier attempts
        self._warned: set[str] = set()

    def add_routes(self, new: list[Route]) -> None:
        missing = max(0, max(route.id for route in new) + 1 - len(self.highest))
        self.highest = np.append(self.highest, np.full(missing, LOWEST_STEP))
        self._floors = np.append(self._floors, np.full(missing, LOWEST_STEP))
        self.is_reduced = np.append(self.is_reduced, np.zeros(missing, bool))
        self.is_reduced[[route.id for route in new if route.role == Role.PART]] = True

    def raise_floor(self, route: Route, step: int) -> None:
        self._floors[route.id] = step

    def take_as_drawn(self, route: Route, step: int) -> None:
        """Earlier attempts have drawn a reduced key up to this step, and their points count too."""
        self._drawn_before[route.id] = step

    def last_to_draw(self, route: Route) -> int:
        """The highest step at which a route's curve is settled for now."""
        open_steps = self._open_steps.get(route.id)
        lowest_open = None if open_steps is None else open_steps.lowest
        if lowest_open is None:
            return HIGHEST_STEP
        return max(lowest_open - 1, self._drawn_before.get(route.id, LOWEST_STEP))

    def find_late(self, slots: Array, starts: Array) -> Array:
        """Say which of the slots are late, and raise the floors of the plain keys.

        Each route's slots begin at one of `starts`, and are ordered by step.
        """
        routes, steps = slots["route"][starts], slots["step"]
        stops = np.append(starts[1:], len(slots))
        floors, first_steps, last_steps = self._floors[routes], steps[starts], steps[stops - 1]
        is_plain = ~self.is_reduced[routes]
        late = np.zeros(len(slots), bool)
        if (first_steps < floors).any():
            late = steps < floors.repeat(stops - starts)
            self._note_late(slots.compress(late))
        if "repeat" not in self._warned:
            repeated = np.empty(len(slots), bool)
            repeated[1:] = steps[1:] == steps[:-1]
            repeated[starts] = first_steps == self.highest[routes]
            if repeated.any():
                repeated &= is_plain.repeat(stops - starts) & (slots["token"] == 0) & ~late
                self._warn_of_repeat(slots.compress(repeated))
        if "nan" not in self._warned:
            self._warn_of_nan(slots)
        self.highest[routes] = np.maximum(self.highest[routes], last_steps)
        self._floors[routes[is_plain]] = np.maximum(floors, last_steps)[is_plain]
        return late

    def admit_rising(self, points: list[Slot]) -> bool:
        """Raise the floors if each point is a number that simply extends a plain key's curve."""
        highest: dict[int, int] = {}
        for id_, _, step, value, _, _ in points:
            last = highest[id_] if id_ in highest else self.highest.item(id_)
            is_rising = step > last and step >= self._floors.item(id_)
            if not is_rising or math.isnan(value) or self.is_reduced.item(id_):
                return False
            highest[id_] = step
        for id_, step in highest.items():
            self.highest[id_] = self._floors[id_] = step
        return True

    def reduce(self, contributions: Array) -> Array:
        """Add contributions, grouped by route. Returns the points of the steps that this closes."""
        shown = []
        for run in run_slices(contributions["route"]):
            own = contributions[run]
            route = self.routes[int(own["route"][0])]
            assert route.reduces is not None
            if route.id not in self._open_steps:
                self._open_steps[route.id] = OpenSteps(route.reduces.lag)
            totals = Totals.of(own["step"], own["value"], own["count"], own["wall_time"])
            shown += self._close(route, self._open_steps[route.id].add(totals))
        return _joined(shown)

    def close_all(self) -> Array:
        shown = []
        for id_, open_steps in self._open_steps.items():
            shown += self._close(self.routes[id_], open_steps.close())
        return _joined(shown)

    def _close(self, route: Route, totals: Totals | None) -> list[Array]:
        """The points that show these steps: one array for each of the route's reductions."""
        if totals is None:
            return []
        assert route.reduces is not None
        self._floors[route.id] = min(HIGHEST_STEP, int(totals.steps[-1]) + 1)
        drawn_before = self._drawn_before.get(route.id)
        if drawn_before is not None and totals.steps[0] <= drawn_before:
            self._note_misdrawn(route.id, int(totals.steps[0]))  # these totals are only a part
            totals = totals.take(totals.steps > drawn_before)
        shown = []
        for target, reduction in zip(route.shown_as, route.reduces.reduce, strict=True):
            slots = np.zeros(len(totals.steps), SLOT)
            slots["route"], slots["step"], slots["count"] = target.id, totals.steps, 1
            slots["value"], slots["wall_time"] = totals.reduced(reduction), totals.wall_times
            shown.append(slots)
        return shown

    def _note_late(self, late: Array) -> None:
        for first in late[run_starts(late["route"])]:
            route = self.routes[int(first["route"])]
            if route.role == Role.PART or self._is_appending:
                self._note_misdrawn(route.id, int(first["step"]))
            else:
                self._warn(
                    "late",
                    first,
                    "came after a higher step was written. TensorBoard cannot show such points; "
                    "they are stored, counted in stats().late and returned by aiotb.read",
                )

    def _note_misdrawn(self, route_id: int, step: int) -> None:
        self.misdrawn[route_id] = min(step, self.misdrawn.get(route_id, step))

    def _warn_of_repeat(self, repeated: Array) -> None:
        if len(repeated):
            self._warn(
                "repeat",
                repeated[0],
                "was logged more than once. All values are kept, but TensorBoard shows the "
                'last; for their mean, first call logger.define(name, reduce="mean")',
            )

    def _warn_of_nan(self, slots: Array) -> None:
        is_nan = np.isnan(slots["value"])
        if is_nan.any():
            first = slots[is_nan.argmax()]
            if self.routes[int(first["route"])].role != Role.DISPLAY:  # as one value's "std"
                self._warn("nan", first, "is NaN. It is kept")

    def _warn(self, topic: str, slot: Array, what: str) -> None:
        if topic not in self._warned:
            self._warned.add(topic)
            key = self.routes[int(slot["route"])].key
            log.warning("%s at step %d %s. This is said only once.", key, slot["step"], what)


class OpenSteps:
    """The steps of a reduced key that may still get contributions, and so have not been drawn.

    Merging each batch into one table would cost the whole table, which a long lag makes large.
    So the totals lie in layers, each at least twice the size of the next, and a step may be in
    several. A batch is merged only with layers of about its own size.
    """

    def __init__(self, lag: int) -> None:
        self._lag, self._highest = lag, LOWEST_STEP
        self._layers: list[Totals] = []

    @property
    def lowest(self) -> int | None:
        return min((int(layer.steps[0]) for layer in self._layers), default=None)

    def add(self, totals: Totals) -> Totals | None:
        """Return the steps that this closes: those more than the lag below the highest."""
        self._highest = max(self._highest, int(totals.steps[-1]))
        while self._layers and len(self._layers[-1].steps) <= 2 * len(totals.steps):
            totals = self._layers.pop().merged(totals)
        self._layers.append(totals)
        lowest_open = max(LOWEST_STEP, self._highest - self._lag)
        closed, still_open = [], []
        for layer in self._layers:
            boundary, size = int(layer.steps.searchsorted(lowest_open)), len(layer.steps)
            if boundary:
                closed.append(layer.take(slice(boundary)))
            if boundary <= size // 2:
                still_open.append(layer.take(slice(boundary, None)))
            elif boundary < size:  # a copy, since a view would keep all the rest in memory
                still_open.append(layer.take(np.arange(boundary, size)))
        self._layers = still_open
        return _merged(closed)

    def close(self) -> Totals | None:
        layers, self._layers = self._layers, []
        return _merged(layers)


def _merged(layers: list[Totals]) -> Totals | None:
    if len(layers) > 1:
        return layers[0].merged(*layers[1:])
    return layers[0] if layers else None


def _joined(parts: list[Array]) -> Array:
    return np.frombuffer(b"".join(part.data for part in parts), SLOT)
