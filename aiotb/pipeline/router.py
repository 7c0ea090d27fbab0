"""From a batch of slots to the records of each directory."""

from collections.abc import Callable

import numpy as np

from aiotb.format import events
from aiotb.format.draft import Draft, SideFile
from aiotb.format.points import Array, Definition, Role, run_starts
from aiotb.format.scalar_encoder import ScalarEncoder
from aiotb.pipeline import tensors
from aiotb.pipeline.attempt import Attempt
from aiotb.pipeline.channel import Batch
from aiotb.pipeline.directories import Directory
from aiotb.pipeline.lanes import Lanes
from aiotb.pipeline.routes import Route
from aiotb.pipeline.rows import NO_ROUTE, EpochMark, Parcel
from aiotb.pipeline.side_files import SideFiles
from aiotb.pipeline.steps import Steps, ordered
from aiotb.pipeline.stream import Outlet
from aiotb.pipeline.text_output import TextOutput
from aiotb.pipeline.writer import Setup


class Router:
    """Writes nothing itself: `dirty` holds the outlets that have something to write."""

    def __init__(self, setup: Setup, spoil: Callable[[Exception], None]) -> None:
        self.dirty: dict[Outlet, None] = {}
        self.attempt = Attempt(setup, self.dirty)
        self.steps = Steps(setup.routes)
        self._options, self._routes, self._epochs = setup.options, setup.routes, setup.epochs
        self._spoil = spoil
        self._encoder = ScalarEncoder()
        self._lanes = Lanes(self.attempt.directories, self._encoder)
        self._side_files = SideFiles(setup.store)
        self._text = TextOutput(setup, self.dirty)

    def route(self, batch: Batch) -> None:
        slots, parcels = batch
        start = 0
        if parcels:
            slots = tensors.filled_in(slots, parcels, self._spoil)
            for position in (slots["route"] == NO_ROUTE).nonzero()[0].tolist():
                instruction = parcels[int(slots["parcel"][position])]
                if isinstance(instruction, EpochMark):  # no point may be sorted across it
                    self._route_points(slots[start:position], parcels)
                    start = position
                self._obey(instruction)
        self._route_points(slots[start:], parcels)
        self.attempt.end_batch(self.steps.highest)

    def finish(self) -> None:
        self._deliver(self.steps.close_all(), {})
        self.attempt.finish(self.steps.highest)

    def _obey(self, instruction: Parcel) -> None:
        if isinstance(instruction, EpochMark):
            self._epochs = instruction.applied_to(self._epochs)
        elif isinstance(instruction, SideFile):
            self._side_files.add(instruction)
            self.dirty[self._side_files] = None
        elif isinstance(instruction, Definition):
            self.attempt.redefine(instruction)

    def _route_points(self, slots: Array, parcels: dict[int, Parcel]) -> None:
        if parcels:
            slots = slots.compress(slots["route"] != NO_ROUTE)
        if self._options.output != "events":
            taken = self._text.add(slots, parcels, self._epochs)
            if self._options.output == "text":
                slots = slots.compress(~taken)
        self._deliver(slots, parcels)

    def _deliver(self, slots: Array, parcels: dict[int, Parcel]) -> None:
        if not len(slots):
            return
        lanes, verbatim = self._lanes, self._options.verbatim
        ids = slots["route"].astype(np.intp)
        new = lanes.open(ids)
        if (in_order := ordered(slots, lanes.places[ids], by_step=not verbatim)) is not slots:
            slots, ids = in_order, in_order["route"].astype(np.intp)
        templates = lanes.templates[ids]
        if verbatim:
            self._add_records(slots, ids, templates, parcels, np.zeros(len(slots), bool))
            return
        starts = run_starts(ids)
        is_reduced = lanes.is_reduced[ids[starts]]
        if new or is_reduced.any():
            self._introduce(new, slots, starts, templates)
        late = self.steps.find_late(slots, starts, lanes.is_reduced)
        if late.any():
            self._hide(late, ids, templates)
        self._add_records(slots, ids, templates, parcels, late)
        if is_reduced.any():
            self._deliver(self.steps.reduce(slots.compress(lanes.is_reduced[ids] & ~late)), {})

    def _introduce(self, new: list[Route], slots: Array, starts: Array, templates: Array) -> None:
        first_at = dict(zip(slots["route"][starts].tolist(), starts.tolist(), strict=True))
        self.attempt.declare(new)
        # Until one of its steps is shown, a reduced key may yet begin at a lower one.
        unshown = [self._routes.by_id[id_] for id_ in self.steps.unshown() & first_at.keys()]
        firsts = ((route, int(slots["step"][first_at[route.id]])) for route in (*new, *unshown))
        for route, totals in self.attempt.restart(firsts).items():
            self.steps.reopen(route, totals)
        for route in new:  # TensorBoard takes a tag's description from its first point
            definition = self._routes.definitions.get(route.defined_name)
            if (
                definition
                and not route.role.hidden
                and (about := events.description_of(definition))
            ):
                templates[first_at[route.id]] = self._encoder.template(route.tag, route.role, about)

    def _hide(self, late: Array, ids: Array, templates: Array) -> None:
        distinct, which = np.unique(ids[late], return_inverse=True)
        tags = [self._routes.by_id[id_].tag for id_ in distinct.tolist()]
        templates[late] = np.take([self._encoder.template(tag, Role.LATE) for tag in tags], which)

    def _add_records(
        self, slots: Array, ids: Array, templates: Array, parcels: dict[int, Parcel], late: Array
    ) -> None:
        """Each directory gets its runs of scalars and, between them, its other records."""
        data, offsets = self._encoder.encode(templates, slots)
        numbers = self._lanes.directory_numbers[ids]
        starts = run_starts(numbers, slots["parcel"]) if parcels else run_starts(numbers)
        bounds = [*starts.tolist(), len(slots)]
        edges, tokens = offsets[bounds].tolist(), slots["parcel"][starts].tolist()
        # A reduction is shown in place of its contributions, and those were counted.
        counted = self._routes.by_id[int(ids[0])].role != Role.DISPLAY
        for run, number in enumerate(numbers[starts].tolist()):
            directory, start = self._lanes.directories[number], bounds[run]
            directory.mark_epochs(self._epochs)
            if not tokens[run]:
                directory.add(
                    data[edges[run] : edges[run + 1]], counted * (bounds[run + 1] - start)
                )
            elif isinstance(draft := parcels.pop(tokens[run]), Draft):
                self._add_draft(
                    draft, slots[start], directory, Role.LATE if late[start] else Role.SHOWN
                )

    def _add_draft(self, draft: Draft, slot: Array, directory: Directory, role: Role) -> None:
        route, step, wall_time = (
            self._routes.by_id[int(slot["route"])],
            slot["step"],
            slot["wall_time"],
        )
        try:
            directory.add(
                events.placed(draft.encode(route.tag), int(step), float(wall_time), role), 1
            )
        except Exception as error:
            error.add_note(f"while encoding {route.key}")
            self._spoil(error)
