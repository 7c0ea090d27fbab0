"""A recording turns batches into records, and hands each record to the output of its directory.

It writes nothing itself. After `add`, `pending` holds the outputs that have bytes to write.

Handling points one by one in Python would cost ten times what the call did, so each stage works on
the whole batch as an array: look up the routes, sort by directory and step, find the late points,
encode, and cut the bytes at each change of directory.

Two things must stay true. An epoch mark applies to exactly the points that were logged after it,
so no point is sorted across one. And the steps that TensorBoard sees of a tag never go backwards,
which `steps.py` looks after. A verbatim recording, which is `SummaryWriter`'s, keeps the order of
the calls and hides nothing.
"""

from collections.abc import Callable

import numpy as np

from aiotb.format import events
from aiotb.format.draft import Draft, SideFile
from aiotb.format.points import Array, Definition, Role, run_starts
from aiotb.format.scalar_encoder import ScalarEncoder
from aiotb.writing.attempt import Attempt
from aiotb.writing.batch import NO_ROUTE, Attachment, Attachments, Batch, EpochMark, Reject
from aiotb.writing.corrections import Corrections
from aiotb.writing.curve_watch import CurveWatch
from aiotb.writing.directories import Directory
from aiotb.writing.outputs import Output
from aiotb.writing.route_columns import RouteColumns
from aiotb.writing.routes import Route
from aiotb.writing.setup import Setup
from aiotb.writing.side_files import SideFiles
from aiotb.writing.steps import Steps, ordered
from aiotb.writing.text_output import TextFiles

_FEW_POINTS = 24


class Recording:
    """Making one reads what the run already holds, and may raise `OSError`.

    Work that may take long, such as a rewind, calls `advance` as it goes.
    """

    def __init__(self, setup: Setup, reject: Reject, advance: Callable[[], None]) -> None:
        self.pending: dict[Output, None] = {}  # a set that keeps its order
        self.steps = Steps(setup)
        self.attempt = Attempt(setup, self.pending, self.steps, advance)
        self._options, self._routes = setup.options, setup.routes
        self._epochs, self._is_appendable = self.attempt.first_epochs, setup.store.appendable
        self._corrections = Corrections(self.attempt.directories, self.steps, advance)
        self._has_last_batch = False
        self._reject = reject
        self._encoder = ScalarEncoder()
        self._columns = RouteColumns(self.attempt, self._encoder)
        self._curve_watch = CurveWatch(setup)
        self._side_files = SideFiles(setup.store)
        self._text = TextFiles(setup, self.pending)

    def add(self, batch: Batch) -> None:
        slots, attachments, is_last = batch
        is_few = len(slots) <= _FEW_POINTS and not (attachments or is_last)
        if is_few and self._options.verbatim:
            slots = self._add_one_by_one(slots)
            if not len(slots):
                return
        start = 0
        if attachments:
            for position in (slots["route"] == NO_ROUTE).nonzero()[0].tolist():
                instruction = attachments[int(slots["token"][position])]
                if isinstance(instruction, EpochMark):
                    self._add_points(slots[start:position], attachments)
                    start = position
                self._obey(instruction)
        self._add_points(slots[start:], attachments)
        self.attempt.end_batch()
        if is_last:
            self._add_events(self.steps.close_all(), {})
            self.attempt.finish()
            self._has_last_batch = True

    def add_corrections(self) -> None:
        """Correct what TensorBoard shows, if that is due. Call it when nothing is pending."""
        if self.steps.misdrawn:
            self._corrections.add_due(self._has_last_batch)

    def save_checkpoint(self, name: str) -> None:
        self.attempt.save_checkpoint(name, self._epochs)

    def _add_one_by_one(self, slots: Array) -> Array:
        """Add verbatim scalars without NumPy, for as far as that works. Return the other slots.

        A program that flushes at every step makes batches of a few points, and for those each
        array operation costs more than a whole point does here.
        """
        for position, (id_, _, step, value, wall_time, count) in enumerate(slots.tolist()):
            if id_ not in self._columns.known:
                return slots[position:]
            directory, template = self._columns.known[id_]
            record = self._encoder.encode_one(template, step, value, wall_time, count)
            if record is None:
                return slots[position:]
            directory.add(record, points=1)
            self._curve_watch.check_step(id_, step)
        return slots[:0]

    def _obey(self, instruction: Attachment) -> None:
        if isinstance(instruction, EpochMark):
            self._epochs = instruction.applied_to(self._epochs)
        elif isinstance(instruction, SideFile):
            self._side_files.add(instruction)
            self.pending[self._side_files] = None
        elif isinstance(instruction, Definition):
            self.attempt.redefine(instruction)

    def _add_points(self, slots: Array, attachments: Attachments) -> None:
        if attachments:
            slots = slots.compress(slots["route"] != NO_ROUTE)
        if self._options.output != "events":
            is_in_text = self._text.add(slots, attachments, self._epochs)
            if self._options.output == "text":
                slots = slots.compress(~is_in_text)
        self._add_events(slots, attachments)

    def _add_events(self, slots: Array, attachments: Attachments) -> None:
        if not len(slots):
            return
        columns, verbatim = self._columns, self._options.verbatim
        ids = slots["route"].astype(np.intp)
        new_routes = columns.add_new(ids)
        if verbatim:
            self._curve_watch.add_routes(new_routes)
            self._curve_watch.check_steps(ids, slots["step"])
        elif new_routes:
            self._begin_routes(new_routes, ids, slots["step"])
        in_order = ordered(slots, columns.sort_keys[ids], by_step=not verbatim)
        if in_order is not slots:
            slots, ids = in_order, in_order["route"].astype(np.intp)
        templates = columns.templates[ids]
        if verbatim:
            self._encode(slots, ids, templates, attachments, np.zeros(len(slots), bool))
            return
        starts, resumer = run_starts(ids), self.attempt.resumer
        if not self._is_appendable:
            self.attempt.declare(self._routes.by_id[id_] for id_ in ids[starts].tolist())
        elif new_routes:
            self.attempt.declare(new_routes)
        has_reduced = columns.is_reduced[ids[starts]].any()
        if has_reduced and resumer:
            resumer.lower_cuts(slots)
        if resumer:
            resumer.replace_highest_kept(slots)
        late = self.steps.find_late(slots, starts, columns.is_reduced)
        if new_routes:
            self._describe(new_routes, ids, starts, templates)
        if late.any():
            self._hide(late, ids, templates)
            if resumer:
                resumer.replace(slots.compress(late))
        self._encode(slots, ids, templates, attachments, late)
        if has_reduced:
            contributions = slots.compress(columns.is_reduced[ids] & ~late)
            self._add_events(self.steps.reduce(contributions), {})

    def _begin_routes(self, new: list[Route], ids: Array, steps: Array) -> None:
        """Tell the resumer of each route's first call, while the slots are in the calls' order."""
        self.steps.make_room(len(self._columns.templates))
        if self.attempt.resumer:
            distinct, firsts = np.unique(ids, return_index=True)
            first_steps = dict(zip(distinct.tolist(), steps[firsts].tolist(), strict=True))
            logged = (route for route in new if route.tag and route.role != Role.DISPLAY)
            self.attempt.resumer.begin((route, first_steps[route.id]) for route in logged)

    def _describe(self, new: list[Route], ids: Array, starts: Array, templates: Array) -> None:
        """TensorBoard takes a tag's description from its first point, so put it there."""
        first_at = dict(zip(ids[starts].tolist(), starts.tolist(), strict=True))
        for route in new:
            definition = self.attempt.definition_of(route)
            about = definition and events.description_of(definition)
            if about and not route.role.hidden:
                templates[first_at[route.id]] = self._encoder.template(route.tag, route.role, about)

    def _hide(self, late: Array, ids: Array, templates: Array) -> None:
        """Change the templates of the late points to ones that TensorBoard passes over."""
        distinct, which = np.unique(ids[late], return_inverse=True)
        tags = [self._routes.by_id[id_].tag for id_ in distinct.tolist()]
        templates[late] = np.take([self._encoder.template(tag, Role.LATE) for tag in tags], which)

    def _encode(
        self, slots: Array, ids: Array, templates: Array, attachments: Attachments, late: Array
    ) -> None:
        """Give each directory its stretches of scalars and, between them, its other records."""
        data, offsets = self._encoder.encode(templates, slots)
        numbers = self._columns.directory_numbers[ids]
        starts = run_starts(numbers, slots["token"]) if attachments else run_starts(numbers)
        bounds = [*starts.tolist(), len(slots)]
        edges, tokens = offsets[bounds].tolist(), slots["token"][starts].tolist()
        # A reduction is shown in place of its contributions, and those were counted already.
        is_counted = self._routes.by_id[int(ids[0])].role != Role.DISPLAY
        for stretch, number in enumerate(numbers[starts].tolist()):
            directory, start = self._columns.directories[number], bounds[stretch]
            directory.mark_epochs(self._epochs)
            if not tokens[stretch]:
                points = bounds[stretch + 1] - start if is_counted else 0
                directory.add(data[edges[stretch] : edges[stretch + 1]], points)
                continue
            draft = attachments.pop(tokens[stretch])
            if isinstance(draft, Draft):
                role = Role.LATE if late[start] else Role.SHOWN
                self._encode_draft(draft, slots[start], directory, role)

    def _encode_draft(self, draft: Draft, slot: Array, directory: Directory, role: Role) -> None:
        route = self._routes.by_id[int(slot["route"])]
        try:
            event = draft.encode(route.tag)
            record = events.placed(event, int(slot["step"]), float(slot["wall_time"]), role)
            directory.add(record, points=1)
        except Exception as error:
            error.add_note(f"while encoding {route.key}")
            self._reject(error)
