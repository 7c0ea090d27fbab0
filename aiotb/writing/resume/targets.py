"""What a rewind goes back to. Each kind of target says which bytes and which steps are kept.

- A step keeps every key's points at or below it.
- A position is exact for the rank that took it, which goes back by the sizes of its files.
- Any other rank drops the attempts of later jobs, and then goes back by the checkpoint's steps. For
  a key that the checkpoint lacks there is only the time, and it is used as little as can be.
"""

import math
from collections.abc import Callable
from functools import cached_property

import numpy as np

from aiotb.format.points import Key, Points
from aiotb.reading.event_file import EventFile
from aiotb.reading.stored import Stored
from aiotb.settings.options import Checkpoint
from aiotb.writing.resume.checkpoints import Saved
from aiotb.writing.resume.past import Past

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
        job, saved_job = file.account.job, self._saved.job
        if saved_job is not None:
            is_later = (job or 0) > saved_job
        elif job is not None and self._saved.is_known:
            is_later = True  # the checkpoint is of format 1, and the file is not
        else:  # a rank may be slow to start, so its first attempt always counts
            is_later = file.account.opened > max(self._time, self._first_opening)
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
        pieces = [points for file, points in found.parts if (file.account.job or 0) >= job]
        return Points.joined(pieces or [Points.blank()])

    @cached_property
    def _first_opening(self) -> float:
        homes = self._past.homes.values()
        return min(file.account.opened for earlier in homes for file in earlier.files())
