"""Reopening a run: what each new point supersedes. That depends on the order of the calls alone.

Say that an earlier attempt logged steps 0 to 99, and this one logs 60, 61 and then 5.

- A key's first call makes the *cut*: the earlier points from step 60 on are superseded. A reduced
  key lowers its cut for any step within `lag` of its first, since its steps arrive out of order.
- A step below the cut *replaces* the earlier points at that step alone, here 5.

After a rewind no call makes a cut. A plain key's steps still replace, and a reduced key's
contributions add to those that the rewind kept, so a step that was open at the checkpoint goes on.
A guest supersedes nothing.

TensorBoard would erase steps 6 to 59 on seeing step 5. So each key gets a floor in `Steps`, which
hides such points. So only late points need be checked for replacing anything, and after a rewind
the one step that is not late and still has an earlier point: the highest that was kept.
"""

from collections import defaultdict
from collections.abc import Iterable
from time import time

import numpy as np

from aiotb.attempts.notes import Extent, Supersession
from aiotb.format import events
from aiotb.format.points import LOWEST_STEP, Array, Key, Role, is_monitored, run_slices
from aiotb.messages import log
from aiotb.render.wording import some
from aiotb.storage.naming import Home
from aiotb.writing.directories import Directories, Directory
from aiotb.writing.routes import Route
from aiotb.writing.steps import Steps

_MOST_NAMED = 5


class Resumer:
    """Call each method before the points in question are added to their directories."""

    def __init__(self, directories: Directories, steps: Steps, has_other_ranks: bool) -> None:
        self._directories, self._steps = directories, steps
        self._past, self._setup = directories.past, directories.setup
        self._has_other_ranks = has_other_ranks
        self._replacing_below: dict[int, int] = {}  # by route
        self._highest_kept: dict[int, int] = {}  # by route, until it has reached that step
        self._lowering: dict[int, range] = {}  # by route: the steps that would lower its cut
        self._named: set[tuple[Directory, Home]] = set()
        """Where a directory's notes have named the files of another layout's directory."""

    def begin(self, first_steps: Iterable[tuple[Route, int]]) -> None:
        """Deal with the first call of each of these routes."""
        cuts = []
        for route, step in first_steps:
            highest = self._past.highest(route.key)
            if self._setup.guest or self._setup.options.rewind_to is not None:
                if highest is not None:
                    self._go_on_after(route, highest)
            elif not is_monitored(route.key):
                cuts.append((route, step, highest))
                self._guard_below(route, step, highest)
        self._cut(cuts)

    def lower_cuts(self, slots: Array) -> None:
        """`slots` are ordered by route, and by step within each."""
        if not self._lowering:
            return
        cuts = []
        for run in run_slices(slots["route"]):
            route = self._steps.routes[int(slots["route"][run.start])]
            window, steps = self._lowering.get(route.id), slots["step"][run]
            if window is None:
                continue
            lowest = steps[steps.searchsorted(window.start) :][:1].tolist()
            if lowest and lowest[0] in window:
                self._lowering[route.id] = range(window.start, lowest[0])
                cuts.append((route, lowest[0], self._past.highest(route.key)))
        self._cut(cuts, announce=False)

    def replace(self, late: Array) -> None:
        """`late` are the slots of late points, ordered by route."""
        for run in run_slices(late["route"]) if self._replacing_below else ():
            route = self._steps.routes[int(late["route"][run.start])]
            steps = late["step"][run]
            steps = np.unique(steps[steps < self._replacing_below.get(route.id, LOWEST_STEP)])
            if len(steps):
                self._replace_steps(route, steps.tolist())

    @property
    def awaits_a_step(self) -> bool:
        """Whether `replace_highest_kept` must still see the points."""
        return bool(self._highest_kept)

    def replace_highest_kept(self, slots: Array) -> None:
        """`slots` are ordered by route, and by step within each."""
        for run in run_slices(slots["route"]) if self._highest_kept else ():
            route_id, steps = int(slots["route"][run.start]), slots["step"][run]
            highest = self._highest_kept.get(route_id)
            if highest is not None and steps[-1] >= highest:
                del self._highest_kept[route_id]
                if highest in steps:
                    self._replace_steps(self._steps.routes[route_id], [highest])

    def _replace_steps(self, route: Route, steps: list[int]) -> None:
        directory = self._directories.of(route.directory)
        extents = self._other_layouts(route, directory)
        directory.supersede(Supersession(extents, replaced=dict.fromkeys(_keys_of(route), steps)))

    def _go_on_after(self, route: Route, highest: int) -> None:
        """Keep the earlier points up to `highest` in TensorBoard, whatever steps follow."""
        if route.role == Role.PART:
            self._steps.take_as_drawn(route, highest)
        elif self._setup.guest:
            self._steps.raise_floor(route, highest)
        else:
            self._steps.raise_floor(route, highest)
            self._replacing_below[route.id] = highest + 1
            self._highest_kept[route.id] = highest

    def _guard_below(self, route: Route, first_step: int, highest: int | None) -> None:
        lag = route.reduces.lag if route.reduces else 0
        lowest_cut = max(LOWEST_STEP, first_step - lag)
        if lag:
            self._lowering[route.id] = range(lowest_cut, first_step)
        if highest is not None or self._has_other_ranks or self._past.is_unread(route.key):
            self._steps.raise_floor(route, lowest_cut)
            self._replacing_below[route.id] = lowest_cut

    def _cut(self, cuts: list[tuple[Route, int, int | None]], announce: bool = True) -> None:
        """Each is a route, the step to cut at, and the highest step that the route had before."""
        notes: dict[Directory, tuple[dict[str, Extent], dict[Key, int]]]
        notes = defaultdict(lambda: ({}, {}))
        superseded = []
        for route, step, highest in cuts:
            if highest is not None and highest >= step:
                superseded.append(f"{route.key} from step {step} to {highest}")
                self._purge(route, step)
            if self._has_other_ranks or self._past.homes_of(route.key):
                directory = self._directories.of(route.directory)
                extents, steps = notes[directory]
                extents.update(self._other_layouts(route, directory))
                steps.update(dict.fromkeys(_keys_of(route), step))
        for directory, (extents, steps) in notes.items():
            directory.supersede(Supersession(extents, steps))
        if superseded and announce:
            self._announce(superseded)

    def _other_layouts(self, route: Route, directory: Directory) -> dict[str, Extent]:
        """The files elsewhere that may hold a route's key, and that `directory` has yet to name."""
        extents = {}
        for home, earlier in self._past.homes_of(route.key).items():
            if home != directory.home and (directory, home) not in self._named:
                self._named.add((directory, home))
                extents.update(earlier.extents())
        return extents

    def _purge(self, route: Route, step: int) -> None:
        """Have the Python loader forget the superseded points too, where no other key suffers."""
        for shown in route.shown_as or (route,):
            directory = self._directories.of(shown.directory)
            if shown.tag in directory.overview.highest and directory.holds_only(shown.tag):
                directory.add(events.purge(time(), step))

    def _announce(self, superseded: list[str]) -> None:
        log.warning(
            "Resuming %s supersedes the earlier points of %s. Nothing is deleted: "
            "aiotb.read(..., raw=True) shows them.%s",
            self._setup.store.location,
            some(superseded, _MOST_NAMED),
            " If the job now has fewer ranks, pass world_size= to supersede those that are gone."
            if self._has_other_ranks and not self._setup.options.world_size
            else "",
        )


def _keys_of(route: Route) -> list[Key]:
    """The keys that a route goes on from. torch's tag "train/loss" is "loss" in a split here."""
    return [route.key] if route.tag == route.key.name else [route.key, Key(route.tag)]
