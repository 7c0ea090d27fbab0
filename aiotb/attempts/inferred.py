"""The restarts of writers that state none: other producers, and `SummaryWriter`.

Three things count as one. A purge marker cuts its directory, as it does in TensorBoard. A new
attempt's first step of a key cuts what was there before that attempt. And a `SummaryWriter` that is
used again after closing cuts its own points, if it goes back: below its last step, or to a step
below its highest that it has logged before. Steps 5 and 1, a closing, and then 2 lose nothing.

Like `restarts.py`, which calls it, this does no I/O.
"""

import heapq
from collections import defaultdict
from collections.abc import Callable, Sequence

import numpy as np

from aiotb.attempts.notes import FileNotes
from aiotb.format.points import Array, Key, Points

_Reach = Callable[[FileNotes, Points], Array | bool]
"""Says which of an earlier file's points a restart may supersede."""


def infer_restarts(
    key: Key,
    files: Sequence[FileNotes],
    parts: Sequence[tuple[FileNotes, Points]],
    masks: Sequence[Array],
) -> list[str]:
    """Clear the masks where a point is superseded, and return a sentence for each restart."""
    inference, sentences = _Inference(parts, masks), []
    positions = {file.description: position for position, (file, _) in enumerate(parts)}
    for file in files:
        dropped = inference.take(file, positions.get(file.description))
        if dropped:
            sentences.append(
                f"{file.description} restarts {key} and supersedes {dropped:,} earlier points; "
                "read with raw=True to see them"
            )
    return sentences


class _Inference:
    def __init__(self, parts: Sequence[tuple[FileNotes, Points]], masks: Sequence[Array]) -> None:
        self._parts, self._masks = parts, masks
        self._earlier: list[tuple[int, int]] = []
        """A heap of the parts taken so far, each as its highest step, negated, and its position."""
        self._reopenings: dict[str, set[int]] = defaultdict(set)  # that have points, by attempt
        self._last_steps: dict[str, int] = {}  # by attempt
        self._followed: dict[str, dict[str, int]] = defaultdict(dict)  # by attempt

    def take(self, file: FileNotes, position: int | None) -> int:
        """Apply the next file, whose points are the part at `position`. Count what it drops."""
        dropped = 0
        self._followed[file.attempt].update(file.follows)
        if file.purges and not file.stores_keys:
            dropped += self._purge(file, position)
        if position is None:
            return dropped
        first_step = int(self._parts[position][1].steps[0])
        reopenings = self._reopenings[file.attempt]
        if not reopenings and not file.stores_keys:
            dropped += self._begin_attempt(file, first_step)
        elif file.reopenings not in reopenings and not file.stores_keys:
            dropped += self._reopen(file, first_step)
        self._last_steps[file.attempt] = int(self._parts[position][1].steps[-1])
        reopenings.add(file.reopenings)
        self._remember(position)
        return dropped

    def _purge(self, file: FileNotes, position: int | None) -> int:
        lowest = min(step for _, step in file.purges)
        dropped = self._cut(lowest, lambda earlier, _: earlier.directory == file.directory)
        if position is None:
            return dropped
        # Each point of the file itself falls to the lowest purge that follows it.
        offsets, steps = np.array(file.purges).T
        lowest_from = np.minimum.accumulate(steps[::-1])[::-1]
        points = self._parts[position][1]
        next_purge = offsets.searchsorted(points.offsets)
        is_high = points.steps >= lowest_from.take(next_purge, mode="clip")
        return dropped + self._drop(position, is_high & (next_purge < len(offsets)))

    def _begin_attempt(self, file: FileNotes, first_step: int) -> int:
        sizes_seen = self._followed[file.attempt]

        def were_there(earlier: FileNotes, points: Points) -> Array:
            if earlier.name in sizes_seen:
                return points.offsets < sizes_seen[earlier.name]
            return points.wall_times <= file.opened  # the files say nothing better

        return self._cut(first_step, were_there)

    def _reopen(self, file: FileNotes, first_step: int) -> int:
        def is_own(earlier: FileNotes, _: Points) -> bool:
            return earlier.attempt == file.attempt and earlier.reopenings < file.reopenings

        goes_back = first_step < self._last_steps[file.attempt]
        if goes_back or self._repeats_a_lower_step(first_step, is_own):
            return self._cut(first_step, is_own)
        return 0

    def _repeats_a_lower_step(self, step: int, reach: _Reach) -> bool:
        """Whether the surviving points within reach have this step, and a higher one too."""
        steps = [np.empty(0, np.int64)]
        for position in self._pop_reaching(step):
            file, points = self._parts[position]
            steps.append(points.steps[self._masks[position] & reach(file, points)])
            self._remember(position)
        within_reach = np.concatenate(steps)
        return step in within_reach and bool(step < within_reach.max())

    def _cut(self, step: int, reach: _Reach) -> int:
        dropped = 0
        for position in self._pop_reaching(step):
            file, points = self._parts[position]
            dropped += self._drop(position, (points.steps >= step) & reach(file, points))
            self._remember(position)
        return dropped

    def _pop_reaching(self, step: int) -> list[int]:
        """Take out the earlier parts that have a surviving point at or above a step."""
        positions = []
        while self._earlier and -self._earlier[0][0] >= step:
            positions.append(heapq.heappop(self._earlier)[1])
        return positions

    def _remember(self, position: int) -> None:
        steps = self._parts[position][1].steps[self._masks[position]]
        if len(steps):
            heapq.heappush(self._earlier, (-int(steps.max()), position))

    def _drop(self, position: int, doomed: Array) -> int:
        mask = self._masks[position]
        dropped = np.count_nonzero(doomed & mask)
        mask &= ~doomed
        return int(dropped)
