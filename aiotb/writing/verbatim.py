"""The recording of `SummaryWriter`, which writes as torch would.

Its records keep the order of the calls, and it hides and supersedes nothing. Its files are named as
torch names them, and it does not read what the run holds, unless it is given a `purge_step`.
"""

import socket
import sys
from posixpath import join
from time import time

import numpy as np

from aiotb.format import events
from aiotb.format.draft import SideFile
from aiotb.format.points import LOWEST_STEP, Array, Role, is_ascending
from aiotb.messages import log
from aiotb.pipeline.shared.batch import NO_ROUTE, Batch, Reject, Slot
from aiotb.pipeline.shared.setup import Claim, Setup
from aiotb.settings import ranks
from aiotb.storage import naming
from aiotb.storage.store import Appender
from aiotb.writing.journal import JournalWriter
from aiotb.writing.outputs import EventOutput, Pending
from aiotb.writing.recording import Recording, narrowed, sorted_by
from aiotb.writing.resume.purging import purged_tags

_MOST_FOLLOWED = 4  # files that a header names


class _TorchFile(EventOutput):
    def __init__(self, directory: str, setup: Setup, pending: Pending) -> None:
        super().__init__(directory, setup, pending)
        self._follows: list[dict[str, object]] = []

    def note_what_it_follows(self) -> None:
        """Have the header name the newest files here, so that no clock need tell their order."""
        for name in self._event_files()[-_MOST_FOLLOWED:]:
            may_grow = self.store.appendable
            size = self.store.size(join(self.name, name)) if may_grow else sys.maxsize
            self._follows.append({"file": name, "size": size})

    def _next_file(self) -> tuple[str, Appender, bytes]:
        suffix = self._setup.options.filename_suffix
        name = naming.event_file_name(time(), self._last_name(), suffix, socket.gethostname())
        follows = self._follows if self.path is None else ()
        return self._new_file(name, verbatim=True, follows=follows)


class VerbatimRecording(Recording[_TorchFile]):
    def __init__(self, setup: Setup, reject: Reject) -> None:
        super().__init__(setup, reject)
        self._files: dict[str, _TorchFile] = {}  # by directory
        self._watch = _ChartWatch(setup)
        if not setup.is_copy:
            self._file_in("").note_what_it_follows()
            self._file_in("").add(b"")  # the file is made at once
            self._purge()

    def begin_journal(self, journal: JournalWriter) -> None:
        """On a disk the journal shares the event file, since programs expect to find only one."""
        shared_file = self._file_in("") if self._setup.store.appendable else None
        journal.begin(ranks.guessed(), shared_file)  # one rank's failure must count

    def release(self) -> None:
        for file in self._files.values():
            file.release()

    def _file_in(self, directory: str) -> _TorchFile:
        if directory not in self._files:
            self._files[directory] = _TorchFile(directory, self._setup, self.pending)
        return self._files[directory]

    def _purge(self) -> None:
        step = self._setup.options.purge_step
        if step is not None:
            for directory, tags in purged_tags(self._setup).items():
                self._file_in(directory).add(events.purge(time(), step, tags))

    def _add(self, batch: Batch) -> None:
        slots, attachments, _ = batch
        if attachments:
            for attachment in attachments.values():
                if isinstance(attachment, SideFile):
                    self._side_files.add(attachment)
            slots = slots.compress(slots["route"] != NO_ROUTE)
        if not len(slots):
            return
        columns, ids = self._columns, slots["route"].astype(np.intp)
        for id_ in columns.unseen(ids):
            claim = self._setup.keys.claims[id_]
            template = self._encoder.template(claim.tag, Role.SHOWN)
            columns.add(id_, self._file_in(claim.directory), template)
            self._watch.add(claim)
        self._watch.check_steps(ids, slots["step"])
        if len(columns.directories) > 1:
            _, slots = sorted_by(narrowed(columns.directory_numbers)[ids], slots)
            ids = slots["route"].astype(np.intp)
        self._encode(slots, ids, columns.templates[ids], attachments)

    def _admit_few(self, points: list[Slot]) -> bool:
        self._watch.check_few(points)
        return True


class _ChartWatch:
    """Warns of calls that are stored as made, but spoil a chart in TensorBoard.

    TensorBoard's default loader takes a step that goes back for a restart, and erases the tag's
    points from that step on. It also keeps one kind of record for each tag, that of the first
    point. Each tag is warned of once for each of the two mistakes.
    """

    def __init__(self, setup: Setup) -> None:
        self._location, self._claims = setup.store.location, setup.keys.claims
        self._latest_steps: list[int] = []  # by route
        self._kinds: dict[tuple[str, str], str] = {}  # by directory and tag
        self._warned: set[tuple[str, str]] = set()  # each is a tag and a mistake

    def add(self, claim: Claim) -> None:
        """Call this before any point of the key is checked."""
        self._latest_steps += [LOWEST_STEP] * (claim.id + 1 - len(self._latest_steps))
        if claim.kind == "mesh":  # its parts are stored under longer tags
            return
        first_kind = self._kinds.setdefault((claim.directory, claim.tag), claim.kind)
        if first_kind != claim.kind:
            self._warn(
                claim,
                "kinds",
                f"is used for two kinds of record, {first_kind} and {claim.kind}. "
                "TensorBoard shows only one of them, so give each a tag of its own.",
            )

    def check_few(self, points: list[Slot]) -> None:
        latest = self._latest_steps
        for id_, _, step, _, _, _ in points:
            if step < latest[id_]:
                self._went_back(id_, latest[id_], step)
            latest[id_] = step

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
            self._claims[route_id],
            "step",
            f"went back from step {previous} to {step}. "
            f"TensorBoard will erase its earlier points from step {step} on.",
        )

    def _warn(self, claim: Claim, mistake: str, message: str) -> None:
        if claim.tag and (claim.tag, mistake) not in self._warned:
            self._warned.add((claim.tag, mistake))
            log.warning("In %s, the tag %r %s", self._location, claim.tag, message)
