"""Which of a key's stored points survive the restarts of its run."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from aiotb.format.points import Array, Key, Points
from aiotb.history.contents import Supersession
from aiotb.history.event_file import EventFile


class Part(NamedTuple):
    """A key's points in one file."""

    file: EventFile
    points: Points


class Survivors:
    """A mask over each part. `files` are all that may hold the key, in reading order."""

    def __init__(
        self,
        key: Key,
        parts: Sequence[Part],
        files: Sequence[EventFile],
        planned: Supersession | None = None,
    ) -> None:
        self.masks = [np.ones(part.points.size, bool) for part in parts]
        self.inferred: list[str] = []  # restarts that no file states; the reader must be told
        self._key, self._parts = key, parts
        self._highest = [int(part.points.steps.max()) for part in parts]
        self._apply_stated(list(_standing(files, planned)))
        self._apply_inferred(files)

    def _apply_stated(self, notes: list[tuple[EventFile | None, Supersession]]) -> None:
        position_of = {part.file.name: position for position, part in enumerate(self._parts)}
        # Ranks that are gone follow rank 0 or, for a key that it does not restart, the next.
        leader = min((w.rank for w, note in notes if w and self._key in note.cuts), default=0)
        for writer, note in notes:
            cut = note.cuts.get(self._key)
            for name in note.extents.keys() & position_of.keys():
                position, (size, kept) = position_of[name], note.extents[name]
                offsets = self._parts[position].points.offsets
                if kept is not None and kept < size:
                    self.masks[position][slice(*offsets.searchsorted((kept, size)))] = False
                if cut is not None:
                    self._drop(position, cut, offsets, size)
            if cut is not None and writer is not None and writer.rank == leader:
                self._drop_gone_ranks(writer, cut)

    def _drop_gone_ranks(self, writer: EventFile, cut: int) -> None:
        header = writer.contents.header
        for position, (file, _) in enumerate(self._parts if header and header.world_size else ()):
            if file.rank >= header.world_size and (file.contents.opened or 0) < header.opened:
                self._drop(position, cut)

    def _apply_inferred(self, files: Sequence[EventFile]) -> None:
        """Other producers say nothing of a restart, or leave only TensorBoard's purge marker."""
        own_position = {part.file: position for position, part in enumerate(self._parts)}
        earlier: dict[object, list[int]] = defaultdict(list)  # positions, by attempt
        for file in files:
            header, position = file.contents.header, own_position.get(file)
            attempt = header.attempt if header else file
            if not file.stores_keys:
                dropped = self._apply_purges(file, earlier, position)
                if position is not None and attempt not in earlier:
                    dropped += self._apply_reopening(position, earlier)
                if dropped:
                    self.inferred.append(
                        f"{file.store.describe(file.path)} restarts {self._key} and supersedes "
                        f"{dropped:,} earlier points; read with raw=True to see them"
                    )
            if position is not None:
                earlier[attempt].append(position)

    def _apply_purges(
        self, file: EventFile, earlier: dict[object, list[int]], own: int | None
    ) -> int:
        if not (purges := file.contents.purges):
            return 0
        lowest = min(step for _, step in purges)
        dropped = sum(
            self._drop(at, lowest)
            for group in earlier.values()
            for at in group
            if self._parts[at].file.directory == file.directory
        )
        if own is not None:
            # Each point falls to the lowest purge that follows it.
            offsets, steps = np.array(purges).T
            floors = np.minimum.accumulate(steps[::-1])[::-1]
            points = self._parts[own].points
            following = offsets.searchsorted(points.offsets)
            doomed = (following < len(floors)) & (
                points.steps >= floors.take(following, mode="clip")
            )
            dropped += self._remove(own, doomed)
        return dropped

    def _apply_reopening(self, position: int, earlier: dict[object, list[int]]) -> int:
        file, points = self._parts[position]
        opened = np.nextafter(file.contents.opened or 0.0, np.inf)
        return sum(
            self._drop(at, int(points.steps[0]), self._parts[at].points.wall_times, opened)
            for group in earlier.values()
            for at in group
        )

    def _drop(self, position: int, step: int, column: Array | None = None, below: float = 0) -> int:
        """Drop a part's points from `step` on; given a column, only where it is below a bound."""
        if step > self._highest[position]:
            return 0
        doomed = self._parts[position].points.steps >= step
        return self._remove(position, doomed if column is None else doomed & (column < below))

    def _remove(self, position: int, doomed: Array) -> int:
        doomed &= self.masks[position]
        self.masks[position] ^= doomed
        return int(np.count_nonzero(doomed))


def _standing(
    files: Sequence[EventFile], planned: Supersession | None
) -> Iterator[tuple[EventFile | None, Supersession]]:
    """The notes that no later rewind has made void, newest first."""
    void: dict[str, list[range]] = defaultdict(list)
    notes: list[tuple[EventFile | None, Supersession]]
    notes = [(file, note) for file in files for note in file.contents.supersessions]
    for file, note in reversed([*notes, (None, planned)] if planned else notes):
        if file is None or not any(note.offset in span for span in void[file.name]):
            yield file, note
            for name, (size, kept) in note.extents.items():
                if kept is not None:
                    void[name].append(range(kept, size))
