"""Warnings about `SummaryWriter` calls that are stored as made, but spoil a chart in TensorBoard.

TensorBoard's default loader takes a step that goes back for a restart, and erases the tag's points
from that step on. It also keeps one kind of record for each tag, that of the first point.

The checks run on the writer's thread, so that they cost the calls nothing.
"""

import numpy as np

from aiotb.format.points import LOWEST_STEP, Array, is_ascending
from aiotb.messages import log
from aiotb.writing.routes import Route
from aiotb.writing.setup import Setup


class CurveWatch:
    """Warns once for each tag and each of the two mistakes."""

    def __init__(self, setup: Setup) -> None:
        self._location, self._routes = setup.store.location, setup.routes.by_id
        self._latest_steps: list[int] = []  # by route
        self._kinds: dict[tuple[str, str], str] = {}  # by directory and tag
        self._warned: set[tuple[str, str]] = set()  # each is a tag and a mistake

    def add_routes(self, new: list[Route]) -> None:
        """Call this before any point of these routes is checked."""
        for route in new:
            missing = route.id + 1 - len(self._latest_steps)
            self._latest_steps += [LOWEST_STEP] * missing
            if route.kind == "mesh":  # its parts are stored under longer tags
                continue
            first_kind = self._kinds.setdefault((route.directory, route.tag), route.kind)
            if first_kind != route.kind:
                self._warn(
                    route,
                    "kinds",
                    f"is used for two kinds of record, {first_kind} and {route.kind}. "
                    "TensorBoard shows only one of them, so give each a tag of its own.",
                )

    def check_step(self, route_id: int, step: int) -> None:
        if step < self._latest_steps[route_id]:
            self._went_back(route_id, self._latest_steps[route_id], step)
        self._latest_steps[route_id] = step

    def check_steps(self, ids: Array, steps: Array) -> None:
        """Check many points. Those of each route must be in the order of their calls."""
        latest = np.array(self._latest_steps, np.int64)
        if is_ascending(steps):  # so only a step of an earlier batch can be higher
            previous = latest[ids]
        else:
            by_route = ids.astype(np.min_scalar_type(len(latest))).argsort(kind="stable")
            ids, steps = ids[by_route], steps[by_route]
            previous = latest[ids]
            np.copyto(previous[1:], steps[:-1], where=ids[1:] == ids[:-1])
        backward = (steps < previous).nonzero()[0]
        if len(backward):
            _, first_of_each = np.unique(ids[backward], return_index=True)
            for at in backward[first_of_each].tolist():
                self._went_back(int(ids[at]), int(previous[at]), int(steps[at]))
        latest[ids] = steps
        self._latest_steps = latest.tolist()

    def _went_back(self, route_id: int, previous: int, step: int) -> None:
        self._warn(
            self._routes[route_id],
            "step",
            f"went back from step {previous} to {step}. "
            f"TensorBoard will erase its earlier points from step {step} on.",
        )

    def _warn(self, route: Route, mistake: str, message: str) -> None:
        if route.tag and (route.tag, mistake) not in self._warned:
            self._warned.add((route.tag, mistake))
            log.warning("In %s, the tag %r %s", self._location, route.tag, message)
