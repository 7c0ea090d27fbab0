"""From a batch of slots to the records of each directory."""

from collections.abc import Callable, Sequence
from time import time

import numpy as np

from aiotb.format import events, hparams
from aiotb.format.draft import Draft, SideFile
from aiotb.format.points import Array, Definition, Key, Role, run_starts
from aiotb.format.scalar_encoder import ScalarEncoder
from aiotb.pipeline import tensors
from aiotb.pipeline.channel import Batch
from aiotb.pipeline.directories import Directories, Directory
from aiotb.pipeline.resume import Resumer
from aiotb.pipeline.rewind import Rewind, save_checkpoint
from aiotb.pipeline.routes import Route
from aiotb.pipeline.rows import NO_ROUTE, EpochMark, Parcel
from aiotb.pipeline.side_files import SideFiles
from aiotb.pipeline.steps import Steps, ordered
from aiotb.pipeline.stream import Outlet
from aiotb.pipeline.text_output import TextOutput
from aiotb.pipeline.writer import Setup
from aiotb.storage.naming import Home

# What is known of each route, indexed by its id.
_LANE = np.dtype([("open", "?"), ("reduced", "?"), ("template", "i8"), ("directory", "i4")], True)
_INDEX_EVERY, _INDEX_AT_CLOSE = 1 << 16, 1 << 13  # bytes


class Router:
    """Making one lists the run, and rewinds it if asked. `dirty` is what then has to be written."""

    def __init__(self, setup: Setup, spoil: Callable[[Exception], None]) -> None:
        self.dirty: dict[Outlet, None] = {}
        self.late = 0
        self._setup, self._options, self._routes = setup, setup.options, setup.routes.by_id
        self._spoil = spoil
        self._directories = Directories(setup, self.dirty)
        self._gone_ranks: list[Directories] = []
        self._side_files = SideFiles(setup.store)
        self._text = TextOutput(setup, self.dirty)
        self._steps = Steps(setup.routes)
        self._encoder = ScalarEncoder()
        self._epochs = setup.epochs
        self._lanes = np.zeros(0, _LANE)
        self._places = np.zeros(0, np.uint8)  # by route: where its points go in a sorted batch
        self._numbers: dict[Directory, int] = {}
        self._numbered: list[Directory] = []
        self._holders: dict[str, set[Directory]] = {}  # by name
        self._resumer: Resumer | None = None
        if setup.is_copy:
            return
        if self._options.verbatim:
            self._begin_verbatim()
        else:
            self._begin_attempt()

    def route(self, batch: Batch) -> None:
        slots, parcels = batch
        start = 0
        if parcels:
            slots = self._with_tensors_fetched(slots, parcels)
            for position in (slots["route"] == NO_ROUTE).nonzero()[0].tolist():
                instruction = parcels[int(slots["parcel"][position])]
                if isinstance(instruction, EpochMark):  # no point may be sorted across it
                    self._route_points(slots[start:position], parcels)
                    start = position
                self._obey(instruction)
        self._route_points(slots[start:], parcels)
        self._index([each for each in self.dirty if isinstance(each, Directory)], _INDEX_EVERY)

    def finish(self) -> None:
        self._deliver(self._steps.close_all(), {})
        for name, definition in self._setup.routes.definitions.copy().items():
            if name not in self._holders and not self._setup.is_copy:
                self._store_definition(definition, self._directories.of(""))
        self._index(self._numbered, _INDEX_AT_CLOSE)

    def release(self) -> None:
        for directories in (self._directories, *self._gone_ranks):
            directories.release()

    def save_checkpoint(self, name: str) -> None:
        opened = self._lanes["open"].nonzero()[0].tolist()
        steps: dict[Key, int] = {
            route.key: int(self._steps.highest[route.id])
            for route in map(self._routes.__getitem__, opened)
            if route.role != Role.DISPLAY
        }
        save_checkpoint(self._setup.store, name, self._directories.list_files(), steps)

    def _begin_attempt(self) -> None:
        self._resumer = Resumer(self._directories, self._setup.store.location)
        if (position := self._options.rewind_to) is not None:
            self._gone_ranks = self._directories.of_gone_ranks()
            for directories in (self._directories, *self._gone_ranks):
                if directories.inherited.files:
                    Rewind(directories, position).apply()
        if self._options.hparams is not None and self._options.rank == 0:
            self._directories.of("").add(hparams.records(self._setup.opened, self._options.hparams))

    def _begin_verbatim(self) -> None:
        self._directories.of("").add(b"")  # as torch does, make the file at once
        if (step := self._options.purge_step) is not None:
            shown = self._directories.inherited_steps(Home.of("run", "")) or {}
            self._directories.of("").add(events.purge(time(), step, shown))

    def _with_tensors_fetched(self, slots: Array, parcels: dict[int, Parcel]) -> Array:
        waiting = {
            token: each for token, each in parcels.items() if isinstance(each, tensors.Snapshot)
        }
        if not waiting:
            return slots
        chosen = np.isin(slots["parcel"], list(waiting))  # both are in the order of the slots
        try:
            slots["value"][chosen] = tensors.fetch(list(waiting.values()))
        except Exception as error:
            self._spoil(error)
            return slots[~chosen]
        slots["parcel"][chosen] = 0
        return slots

    def _obey(self, instruction: Parcel) -> None:
        if isinstance(instruction, EpochMark):
            self._epochs = instruction.applied_to(self._epochs)
        elif isinstance(instruction, SideFile):
            self._side_files.add(instruction)
            self.dirty[self._side_files] = None
        elif isinstance(instruction, Definition):
            for directory in self._holders.get(instruction.name, ()):
                self._store_definition(instruction, directory)

    def _route_points(self, slots: Array, parcels: dict[int, Parcel]) -> None:
        if parcels:
            slots = slots[slots["route"] != NO_ROUTE]
        if self._options.output != "events":
            is_scalar = slots["parcel"] == 0
            self._text.add(slots[is_scalar], self._epochs)
            if self._options.output == "text":  # other records have no text form
                slots = slots[~is_scalar]
        self._deliver(slots, parcels)

    def _deliver(self, slots: Array, parcels: dict[int, Parcel]) -> None:
        if not len(slots):
            return
        routes = slots["route"].astype(np.intp)
        new = self._open_routes(np.bincount(routes).nonzero()[0])
        slots = ordered(slots, self._places.take(routes), by_step=not self._options.verbatim)
        routes = slots["route"].astype(np.intp)
        templates = self._lanes["template"].take(routes)
        if self._options.verbatim:
            self._add_records(slots, routes, templates, parcels, np.zeros(len(slots), bool))
            return
        starts = run_starts(routes)
        if new:
            first_at = dict(zip(routes[starts].tolist(), starts.tolist(), strict=True))
            self._introduce([(route, first_at[route.id]) for route in new], slots, templates)
        reduced = self._lanes["reduced"]
        late = self._steps.find_late(slots, starts, reduced)
        if late.any():
            self._hide(late, routes, templates)
        self._add_records(slots, routes, templates, parcels, late)
        if reduced.take(routes[starts]).any():
            self._deliver(self._steps.reduce(slots[reduced.take(routes) & ~late]), {})

    def _open_routes(self, present: Array) -> list[Route]:
        if present[-1] >= len(self._lanes):
            self._lanes = np.append(
                self._lanes, np.zeros(present[-1] + 1 - len(self._lanes), _LANE)
            )
            self._steps.make_room(len(self._lanes))
        new = [self._routes[id_] for id_ in present[~self._lanes["open"][present]].tolist()]
        for route in new:
            directory = self._directories.of(route.directory)
            directory.routes.append(route)
            if directory not in self._numbers:
                self._numbers[directory] = len(self._numbered)
                self._numbered.append(directory)
            template = self._encoder.template(route.tag, route.role)
            self._lanes[route.id] = (
                True,
                route.role == Role.PART,
                template,
                self._numbers[directory],
            )
        if new:
            places = self._lanes["directory"]
            if not self._options.verbatim:  # within a directory, route by route
                places = places.argsort(kind="stable").argsort()
            self._places = places.astype(np.min_scalar_type(places.max()))  # narrow sorts by radix
        return new

    def _introduce(self, first_at: list[tuple[Route, int]], slots: Array, templates: Array) -> None:
        """What must precede or accompany a key's first point."""
        for route, position in first_at:
            if not route.tag:
                continue
            directory = self._directories.of(route.directory)
            name = route.reduces.name if route.reduces else route.key.name
            directory.declare(route.key, route.tag, "" if name == route.key.name else name)
            definition = self._setup.routes.definitions.get(name)
            if directory not in self._holders.setdefault(name, set()):
                self._holders[name].add(directory)
                if definition:
                    self._store_definition(definition, directory)
            if definition and not route.role.hidden and (about := description_of(definition)):
                templates[position] = self._encoder.template(route.tag, route.role, about)
        if self._resumer is not None:
            self._resumer.restart((route, int(slots["step"][at])) for route, at in first_at)

    def _hide(self, late: Array, routes: Array, templates: Array) -> None:
        self.late += int(np.count_nonzero(late))
        distinct, which = np.unique(routes[late], return_inverse=True)
        hidden = [
            self._encoder.template(self._routes[id_].tag, Role.LATE) for id_ in distinct.tolist()
        ]
        templates[late] = np.take(hidden, which)

    def _add_records(
        self, slots: Array, routes: Array, templates: Array, parcels: dict[int, Parcel], late: Array
    ) -> None:
        data, offsets = self._encoder.encode(templates, slots)
        numbers = self._lanes["directory"].take(routes)
        starts = run_starts(numbers, slots["parcel"]) if parcels else run_starts(numbers)
        bounds = np.append(starts, len(slots))
        # A reduction is shown in place of its contributions, and those were counted.
        counted = self._routes[int(routes[0])].role != Role.DISPLAY
        edges, sizes = offsets[bounds].tolist(), (np.diff(bounds) * counted).tolist()
        runs = zip(
            starts.tolist(), numbers[starts].tolist(), slots["parcel"][starts].tolist(), strict=True
        )
        for run, (start, number, token) in enumerate(runs):
            directory = self._numbered[number]
            directory.mark_epochs(self._epochs)
            if not token:
                directory.add(data[edges[run] : edges[run + 1]], sizes[run])
            elif isinstance(draft := parcels.pop(token), Draft):
                self._add_draft(draft, slots[start], directory, bool(late[start]))

    def _add_draft(self, draft: Draft, slot: Array, directory: Directory, late: bool) -> None:
        role = Role.LATE if late else Role.SHOWN
        try:
            event = draft.encode(self._routes[int(slot["route"])].tag)
            directory.add(
                events.placed(event, int(slot["step"]), float(slot["wall_time"]), role), 1
            )
        except Exception as error:
            error.add_note(f"while encoding {self._routes[int(slot['route'])].key}")
            self._spoil(error)

    def _store_definition(self, definition: Definition, directory: Directory) -> None:
        note = events.note(time(), definition=definition._asdict())
        directory.add(note, standing=("definition", definition.name))

    def _index(self, directories: Sequence[Directory], threshold: int) -> None:
        """Only the attempt's own writer knows all that an index must speak for."""
        for directory in directories if self._resumer else ():
            if directory.unindexed < threshold + 2000 * len(directory.routes):
                continue
            if (inherited := self._directories.inherited_steps(directory.home)) is not None:
                shown = (each for each in directory.routes if each.tag and not each.role.hidden)
                own = {route.tag: int(self._steps.highest[route.id]) for route in shown}
                directory.index(inherited | own)


def description_of(definition: Definition) -> str:
    unit = f"Unit: {definition.unit}" if definition.unit else None
    return "\n\n".join(filter(None, (definition.description, unit)))
