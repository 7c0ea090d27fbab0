"""Taking one rank's directories back to a *target*, which says what bytes and steps are kept.

- A step keeps every key's points at or below it.
- A position is exact for the rank that took it, which goes back by the sizes of its files.
- Any other rank drops the attempts of later jobs, and then goes back by the checkpoint's steps. For
  a key that the checkpoint lacks there is only the time, and it is used as little as can be.

For `read`, one note in each directory is enough. TensorBoard needs more. It can only be told to
forget a whole directory from some step on, so the rewind finds the lowest step at which any curve
there changes, purges from that step, and writes the survivors above it again. If no curve changes,
nothing is purged or written again.

Finding that step means reading the run, one directory at a time.
"""

import math
from collections.abc import Callable, Iterable
from functools import cached_property, lru_cache
from time import time
from typing import NamedTuple

import numpy as np

from aiotb.attempts.notes import Extent, FileNotes, Supersession
from aiotb.attempts.restarts import Restarts, Survivors
from aiotb.format import events
from aiotb.format.points import (
    HIGHEST_STEP,
    LOWEST_STEP,
    NO_EPOCH,
    Key,
    Kind,
    Points,
    Role,
    is_monitored,
)
from aiotb.format.scalar_encoder import ScalarEncoder
from aiotb.messages import log
from aiotb.reading import stored
from aiotb.reading.event_file import EventFile
from aiotb.reading.stored import Stored
from aiotb.settings.options import Checkpoint
from aiotb.storage.naming import Home
from aiotb.writing.corrections import draw
from aiotb.writing.directories import Directories
from aiotb.writing.resume.checkpoints import Saved
from aiotb.writing.resume.earlier_files import Overview, shown_tags
from aiotb.writing.resume.past import Past

_DRAWN = (Role.SHOWN, Role.DISPLAY)


Uncut = Callable[[Key], Stored]
"""Gives the scalars of a key that are left once the target's bytes have been taken away."""


class Target:
    """This one keeps everything."""

    def kept(self, file: EventFile) -> int:
        """How many of a file's bytes stay."""
        return file.size

    def last_step(self, left: Callable[[], Stored], key: Key, uncut: Uncut) -> int | None:
        """The highest step that a key keeps of the points that are `left`, or None for all."""
        return None


class Step(Target):
    def __init__(self, step: int) -> None:
        self._step = step

    def last_step(self, left: Callable[[], Stored], key: Key, uncut: Uncut) -> int | None:
        return self._step


class OwnPosition(Target):
    def __init__(self, saved: Saved) -> None:
        self._saved = saved

    def kept(self, file: EventFile) -> int:
        return min(file.size, self._saved.kept(file))


class OthersPosition(Target):
    def __init__(self, saved: Saved, position: Checkpoint, past: Past) -> None:
        self._saved, self._time, self._past = saved, position["time"], past
        self._deadline: float | None = None

    def kept(self, file: EventFile) -> int:
        job, saved_job = file.notes.job, self._saved.job
        if saved_job is not None:
            is_later = (job or 0) > saved_job
        elif job is not None and self._saved.is_known:
            is_later = True  # the checkpoint is of format 1, and the file is not
        else:  # a rank may be slow to start, so its first attempt always counts
            is_later = file.notes.opened > max(self._time, self._first_opening)
        return 0 if is_later else file.size

    def last_step(self, left: Callable[[], Stored], key: Key, uncut: Uncut) -> int | None:
        if key in self._saved.steps:
            return self._saved.steps[key]
        if self._deadline is None:
            self._deadline = self._time_by_own_clock(uncut)
        points = self._of_that_job(left())
        later = points.steps[points.wall_times > self._deadline]
        return int(later.min()) - 1 if len(later) else None

    def _time_by_own_clock(self, uncut: Uncut) -> float:
        """When the checkpoint was taken, as far as this rank can tell.

        If it logged the checkpoint's steps after the position's time, its clock is ahead. Then
        all counts that it logged before it went past those steps.
        """
        reached, passed = -math.inf, math.inf
        for key, step in self._saved.steps.items():
            points = self._of_that_job(uncut(key))
            is_past = points.steps > step
            reached = points.wall_times[~is_past].max(initial=reached)
            passed = points.wall_times[is_past].min(initial=passed)
        if reached <= self._time:
            return self._time
        return max(self._time, float(np.nextafter(passed, -math.inf)))

    def _of_that_job(self, found: Stored) -> Points:
        """Earlier jobs were over by the time of the checkpoint, whatever their clocks said."""
        job = self._saved.job or 0
        pieces = [points for file, points in found.parts if (file.notes.job or 0) >= job]
        return Points.joined(pieces or [Points.blank()])

    @cached_property
    def _first_opening(self) -> float:
        homes = self._past.homes.values()
        return min(file.notes.opened for earlier in homes for file in earlier.files())


class _Curve(NamedTuple):
    """One key, as the rewind leaves it."""

    found: Stored
    survivors: Survivors
    highest: int | None  # step
    cut: int | None  # the step from which a note must cut it
    changes_from: int | None  # the lowest step at which it is not as it was

    @property
    def left(self) -> Stored:
        return self.found.only(self.survivors)


class Rewind:
    """`advance` is called for each key, to show that a long rewind is not stuck."""

    def __init__(self, directories: Directories, target: Target, advance: Callable[[], None]):
        self.epochs: dict[str | None, int] = {}
        """The epochs in force at the surviving point with the highest step."""
        self._directories, self._homes = directories, directories.past.homes
        self._target, self._advance = target, advance
        self._furthest = LOWEST_STEP
        self._files = lru_cache(self._files_of)
        self._restarts = lru_cache(self._restarts_of)

    def apply(self) -> None:
        changed = 0
        for home, earlier in self._homes.items():
            files = self._files((home,))
            for file in files:
                file.load()
                self._advance()
            tags = {held: label[0] for file in files for held, label in file.labels.items()}
            curves = [(tag, self._rewound(*held)) for held, tag in tags.items()]
            earlier.overview = _overview_of(files, curves)
            self._write(home, files, curves)
            changed += sum(curve.changes_from is not None for _, curve in curves)
            for file in files:
                file.unload()
        if changed:
            log.warning(
                "Rewinding %s supersedes the later points of %d keys. Nothing is deleted: "
                "aiotb.read(..., raw=True) shows them.",
                self._directories.setup.store.location,
                changed,
            )

    def _rewound(self, key: Key, kind: Kind) -> _Curve:
        self._advance()
        found, before, after = self._load(key, kind)
        were, are = found.survivors(before), found.survivors(after)
        last = None
        if not is_monitored(found.source):
            last = self._target.last_step(lambda: found.only(are), found.source, self._uncut)
        cut, changes, highs = None, [], []
        for (_, points), old, new in zip(found.parts, were.masks, are.masks, strict=True):
            if last is not None and (points.steps[new] > last).any():
                cut = last + 1
                new &= points.steps <= last
            changed = points.steps[old != new]
            if len(changed):
                changes.append(int(changed.min()))
            steps_left = points.steps[new]
            if len(steps_left):
                highs.append(int(steps_left.max()))
        curve = _Curve(found, are, max(highs, default=None), cut, min(changes, default=None))
        if curve.highest is not None and curve.highest >= self._furthest and not is_monitored(key):
            self._take_epochs(curve, curve.highest)
        return curve

    def _take_epochs(self, curve: _Curve, step: int) -> None:
        if step == self._furthest and curve.found.key.split in self.epochs:
            return
        left = curve.left
        if step > self._furthest:
            self._furthest, self.epochs = step, {}
        file, points = next(part for part in reversed(left.parts) if step in part.points.steps)
        offset = points.offsets[points.steps == step][-1:]
        for split in (None, left.key.split):
            epoch = int(file.contents.epochs(split, offset)[0])
            self.epochs[split] = max(epoch, self.epochs.get(split, NO_EPOCH))

    def _uncut(self, key: Key) -> Stored:
        found, _, after = self._load(key, "scalar")
        return found.only(found.survivors(after))

    def _load(self, key: Key, kind: Kind) -> tuple[Stored, Restarts, Restarts]:
        """All that is stored of a key, and the restarts that judge it before and after."""
        homes: dict[Key, tuple[Home, ...]] = {}

        def candidates(key: Key) -> list[EventFile]:
            homes[key] = tuple(self._directories.past.homes_of(key))
            return self._files(homes[key])

        found = stored.load(key, kind, candidates)
        return found, *self._restarts(homes[found.source])

    def _files_of(self, homes: tuple[Home, ...]) -> list[EventFile]:
        files = [file for home in homes for file in self._homes[home].files()]
        return sorted(files, key=lambda file: file.name)

    def _restarts_of(self, homes: tuple[Home, ...]) -> tuple[Restarts, Restarts]:
        files = self._files(homes)
        stated = [file.notes for file in files]
        planned = FileNotes("", [Supersession(self._shortened(files), cumulative=False)])
        return Restarts(stated), Restarts([*stated, planned])

    def _shortened(self, files: Iterable[EventFile]) -> dict[str, Extent]:
        extents = {file.name: Extent(file.size, self._target.kept(file)) for file in files}
        return {name: extent for name, extent in extents.items() if extent.kept != extent.size}

    def _write(self, home: Home, files: list[EventFile], curves: list[tuple[str, _Curve]]) -> None:
        shortened = self._shortened(files)
        own = [curve for _, curve in curves if curve.found.key == curve.found.source]
        cuts = {curve.found.key: curve.cut for curve in own if curve.cut is not None}
        if shortened or cuts:
            self._directories.at(home).supersede(_note(files, shortened)._replace(cuts=cuts))
        changes = [curve.changes_from for _, curve in curves if curve.changes_from is not None]
        purged_from = min([*changes, *_unfinished_purges(files)], default=None)
        if purged_from is not None:
            self._directories.at(home).add(events.purge(time(), purged_from, shown_tags(files)))
        encoder = ScalarEncoder()
        for tag, curve in curves:
            starts = [step for step in (purged_from, _undrawn(curve, files)) if step is not None]
            if starts and curve.highest is not None and min(starts) <= curve.highest:
                draw(self._directories.at(home), curve.left, tag, encoder, min(starts))
                self._advance()
        if purged_from is not None:
            directory = self._directories.at(home)
            directory.index(directory.overview.highest, directory.overview.definitions)


def _note(files: list[EventFile], shortened: dict[str, Extent]) -> Supersession:
    """A note that makes the same bytes void, without naming each of a row of wholly void files."""
    if not shortened:
        return Supersession()
    keeping = [file.name for file in files if shortened.get(file.name, Extent(0, 1)).kept]
    last_keeping = max(keeping, default="")
    named = {name: extent for name, extent in shortened.items() if name <= last_keeping}
    return Supersession(named, void_after=last_keeping if len(named) < len(shortened) else None)


def _overview_of(files: list[EventFile], curves: list[tuple[str, _Curve]]) -> Overview:
    highest = {tag: curve.highest for tag, curve in curves if curve.highest is not None}
    definitions = {name: each for file in files for name, each in file.contents.definitions.items()}
    indexes = [file.contents.index for file in files if not file.notes.is_guest]
    return Overview(highest, definitions, next(filter(None, reversed(indexes)), None))


def _unfinished_purges(files: list[EventFile]) -> list[int]:
    """The steps of purges whose survivors may not all have been written again. An index follows."""
    steps = []
    for file in reversed([file for file in files if file.stores_keys]):
        index = file.contents.index
        if any(note.rewinds or note.cuts for note in file.contents.supersessions):
            steps += [step for at, step in file.contents.purges if not index or at > index.offset]
        if index and not file.notes.is_guest:
            break
    return steps


def _undrawn(curve: _Curve, files: list[EventFile]) -> int | None:
    """For a reduced key, the step after TensorBoard's last. A kill leaves open steps undrawn."""
    found = curve.found
    if not any(found.source.name in file.contents.definitions for file, _ in found.parts):
        return None
    left = curve.left
    if not any((points.roles == Role.PART).any() for _, points in left.parts):
        return None
    if left.key == left.source and not any(file in files for file, _ in left.parts[-1:]):
        return None  # the key has gone on in another layout
    for file in reversed(files):
        points = file.points(left.key, "scalar")
        if points is None:
            continue
        drawn = points.steps[np.isin(points.roles, _DRAWN)]
        if len(drawn):
            return int(drawn[-1]) + 1 if drawn[-1] < HIGHEST_STEP else None
    return LOWEST_STEP
