"""The recording of `Logger` and `SyncLogger`, which keeps each curve right in TensorBoard.

It sorts each key's points by step, reduces the keys that are so defined, and goes on from what
earlier attempts left. Two things must stay true. An epoch mark applies to exactly the points that
were logged after it, so no point is sorted across one. And the steps that TensorBoard sees of a tag
never go backwards, which `steps.py` looks after.
"""

from collections.abc import Callable

import numpy as np

from aiotb.format import events
from aiotb.format.draft import SideFile
from aiotb.format.points import Array, Definition, Role, run_starts
from aiotb.pipeline.shared.batch import (
    NO_ROUTE,
    Attachment,
    Attachments,
    Batch,
    EpochMark,
    Reject,
    Slot,
)
from aiotb.pipeline.shared.setup import Setup
from aiotb.settings.ranks import Launch
from aiotb.writing.attempt import AttemptNotes
from aiotb.writing.corrections import Corrections
from aiotb.writing.crowding import Crowding
from aiotb.writing.directories import Directory
from aiotb.writing.journal import JournalWriter
from aiotb.writing.recording import Recording, narrowed, sorted_by
from aiotb.writing.routes import Route, route_of
from aiotb.writing.spans import SpanFile
from aiotb.writing.steps import Steps
from aiotb.writing.text_output import TextFiles


class OrderedRecording(Recording[Directory]):
    """Work that may take long, such as a rewind, calls `advance` as it goes."""

    def __init__(self, setup: Setup, reject: Reject, advance: Callable[[], None]) -> None:
        super().__init__(setup, reject)
        self._routes: dict[int, Route] = {}
        self._steps = Steps(setup, self._routes)
        self.attempt = AttemptNotes(setup, self.pending, self._steps, advance)
        self._epochs = self.attempt.first_epochs
        self._corrections = Corrections(self.attempt.directories, self._steps, advance)
        self._crowding = Crowding(self.attempt.directories)
        self._spans = SpanFile(setup, self.pending)
        self._text = TextFiles(setup, self.pending)
        self._sort_keys = np.empty(0, np.uint8)  # by route: its place when sorted by directory
        self._has_last_batch = False

    def begin_journal(self, journal: JournalWriter) -> None:
        options = self._setup.options
        if options.mode != "append":
            journal.begin(Launch(options.rank, options.world_size))

    def add(self, batch: Batch) -> None:
        super().add(batch)
        self.attempt.end_batch()

    def review(self) -> None:
        if self._steps.misdrawn:
            self._corrections.add_due(self._has_last_batch)
        self._crowding.look(self._has_last_batch)

    def save_checkpoint(self, name: str) -> None:
        self.attempt.save_checkpoint(name, self._epochs)

    def release(self) -> None:
        self._spans.release()
        self.attempt.release()

    def _add(self, batch: Batch) -> None:
        slots, attachments, is_last = self._spans.take_spans(batch)
        start = 0
        if attachments:
            for position in (slots["route"] == NO_ROUTE).nonzero()[0].tolist():
                instruction = attachments[int(slots["token"][position])]
                if isinstance(instruction, EpochMark):
                    self._add_points(slots[start:position], attachments)
                    start = position
                self._obey(instruction)
        self._add_points(slots[start:], attachments)
        if is_last:
            self._add_events(self._steps.close_all(), {})
            self.attempt.finish()
            self._has_last_batch = True

    def _admit_few(self, points: list[Slot]) -> bool:
        """The short way knows nothing of text files, of a bucket's declarations or of epochs."""
        setup, resumer = self._setup, self.attempt.resumer
        if setup.options.output != "events" or not setup.store.appendable:
            return False
        if resumer and resumer.awaits_a_step:
            return False
        for point in points:
            if self._columns.known[point[0]][0].epochs is not self._epochs:
                return False
        return self._steps.admit_rising(points)

    def _obey(self, instruction: Attachment) -> None:
        if isinstance(instruction, EpochMark):
            self._epochs = instruction.applied_to(self._epochs)
        elif isinstance(instruction, SideFile):
            self._side_files.add(instruction)
        elif isinstance(instruction, Definition):
            self.attempt.redefine(instruction)

    def _add_points(self, slots: Array, attachments: Attachments) -> None:
        if attachments:
            slots = slots.compress(slots["route"] != NO_ROUTE)
        output = self._setup.options.output
        if output != "events":
            is_in_text = self._text.add(slots, attachments, self._epochs)
            if output == "text":
                slots = slots.compress(~is_in_text)
        self._add_events(slots, attachments)

    def _add_events(self, slots: Array, attachments: Attachments) -> None:
        if not len(slots):
            return
        steps, resumer = self._steps, self.attempt.resumer
        ids = slots["route"].astype(np.intp)
        new_routes = self._begin_routes(ids, slots["step"])
        in_order = _by_step(*sorted_by(self._sort_keys[ids], slots))
        if in_order is not slots:
            slots, ids = in_order, in_order["route"].astype(np.intp)
        templates, starts = self._columns.templates[ids], run_starts(ids)
        routes = [self._routes[id_] for id_ in ids[starts].tolist()]
        self.attempt.declare(new_routes if self._setup.store.appendable else routes)
        has_reduced = steps.is_reduced[ids[starts]].any()
        if has_reduced and resumer:
            resumer.lower_cuts(slots)
        if resumer:
            resumer.replace_highest_kept(slots)
        late = steps.find_late(slots, starts)
        if new_routes:
            self._describe(new_routes, ids, starts, templates)
        if late.any():
            self.late += int(late.sum())
            self._hide(late, ids, templates)
            if resumer:
                resumer.replace(slots.compress(late))
        for route in routes:
            self._columns.known[route.id][0].mark_epochs(self._epochs)
        self._encode(slots, ids, templates, attachments, late)
        if has_reduced:
            contributions = slots.compress(steps.is_reduced[ids] & ~late)
            self._add_events(steps.reduce(contributions), {})

    def _begin_routes(self, ids: Array, steps: Array) -> list[Route]:
        """Take up the routes whose first point is here. The slots are in the calls' order."""
        columns = self._columns
        new = [self._routes.get(id_) or self._route(id_) for id_ in columns.unseen(ids)]
        if not new:
            return new
        for route in new:
            directory = self.attempt.directories.of(route.directory)
            directory.routes.append(route)
            columns.add(route.id, directory, self._encoder.template(route.tag, route.role))
        self._sort_keys = narrowed(columns.directory_numbers.argsort(kind="stable").argsort())
        self._steps.add_routes(new)
        if self.attempt.resumer:
            distinct, firsts = np.unique(ids, return_index=True)
            first_steps = dict(zip(distinct.tolist(), steps[firsts].tolist(), strict=True))
            logged = (route for route in new if route.tag and route.role != Role.DISPLAY)
            self.attempt.resumer.begin((route, first_steps[route.id]) for route in logged)
        return new

    def _route(self, claim_id: int) -> Route:
        claim = self._setup.keys.claims[claim_id]
        definition = self.attempt.settle_definition(claim.key) if claim.kind == "scalar" else None
        route = route_of(claim, definition, self._setup)
        self._routes.update((each.id, each) for each in (route, *route.shown_as))
        return route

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
        tags = [self._routes[id_].tag for id_ in distinct.tolist()]
        templates[late] = np.take([self._encoder.template(tag, Role.LATE) for tag in tags], which)


def _by_step(places: Array, slots: Array) -> Array:
    """Slots that are sorted by their places, stably sorted by step within each."""
    steps = slots["step"]
    if ((steps[1:] < steps[:-1]) & (places[1:] == places[:-1])).any():
        return slots.take(np.lexsort((steps, places)))
    return slots
