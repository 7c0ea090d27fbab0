"""The updates that `follow` gives, and a record of which points they have told.

Whoever obeys the updates, the *consumer*, holds the points that survive and no others. An update
can take points back only by a restart, which drops all of a rank's points from some step on. So
when a point is superseded or comes back, the surviving points from its step on are told again.

This does no I/O. `poller.py` reads the points, and calls it from one thread at a time.
"""

from collections.abc import Collection
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from aiotb.format.points import Array, Key, Points, Role
from aiotb.pickles import public
from aiotb.reading.event_file import EventFile
from aiotb.reading.series import Series
from aiotb.reading.stored import Stored


@public
@dataclass(frozen=True, eq=False, kw_only=True)
class Update(Series):
    """New points of one key from one file, in the order that they were stored."""

    file: str
    """The file's path within the run."""
    rank: int
    new_key: bool
    """Whether this is the key's first update."""
    restart: int | None
    """If set, this rank's earlier points of the key are superseded from this step on."""


class _Held(NamedTuple):
    """Which points of one key and one file the consumer holds. It does not grow with those."""

    judged: int = 0  # how many points, from the file's first
    superseded: Array = np.empty(0, np.intp)  # the positions, among those, that it does not hold

    def mask(self, size: int) -> Array:
        mask = np.zeros(size, bool)
        mask[: self.judged] = True
        mask[self.superseded[self.superseded < size]] = False
        return mask


class Consumer:
    """What the consumer holds. It is taken to obey every update that this returns."""

    def __init__(self) -> None:
        self._held: dict[Key, dict[EventFile, _Held]] = {}

    def files_told(self, key: Key) -> Collection[EventFile]:
        return self._held.get(key, {})

    def add(self, file: EventFile, key: Key, points: Points) -> Update:
        """Tell of a file's next points of a key. They must all survive, and supersede nothing."""
        update = _update(file, key, points, None, new_key=key not in self._held)
        by_file = self._held.setdefault(key, {})
        held = by_file.get(file, _Held())
        by_file[file] = held._replace(judged=held.judged + points.size)
        return update

    def correct(self, stored: Stored) -> list[Update]:
        """The updates that lead from what the consumer holds of a key to what survives of it."""
        key, masks = stored.key, stored.survivors().masks
        is_new, by_file = key not in self._held, self._held.get(key, {})
        restarts = self._restarts(stored, masks)
        unannounced = dict(restarts)
        updates: list[Update] = []
        for (file, points), survives in zip(stored.parts, masks, strict=True):
            is_held = by_file.get(file, _Held()).mask(points.size)
            if file.rank in restarts:
                is_held &= points.steps < restarts[file.rank]
            news = points.take(survives & ~is_held)
            if news.size:
                restart = unannounced.pop(file.rank, None)
                updates.append(_update(file, key, news, restart, is_new and not updates))
        for file, _ in stored.parts:  # a restart with no points to tell needs an empty update
            if file.rank in unannounced:
                restart = unannounced.pop(file.rank)
                updates.append(_update(file, key, Points.blank(), restart, new_key=False))
        if updates or not is_new:
            self._held[key] = {
                file: _Held(len(survives), np.flatnonzero(~survives))
                for (file, _), survives in zip(stored.parts, masks, strict=True)
            }
        return updates

    def _restarts(self, stored: Stored, masks: list[Array]) -> dict[int, int]:
        """For each rank, the lowest step at which a point is judged otherwise than before."""
        by_file = self._held.get(stored.key, {})
        restarts: dict[int, int] = {}
        for (file, points), survives in zip(stored.parts, masks, strict=True):
            held = by_file.get(file, _Held())
            has_changed = survives != held.mask(points.size)
            has_changed[held.judged :] = False
            if has_changed.any():
                step = int(points.steps[has_changed].min())
                restarts[file.rank] = min(step, restarts.get(file.rank, step))
        return restarts


def _update(
    file: EventFile, key: Key, points: Points, restart: int | None, new_key: bool
) -> Update:
    return Update(
        key,
        points.steps,
        points.values,
        points.wall_times,
        points.counts,
        file.contents.epochs(key.split, points.offsets),
        definition=file.contents.definitions.get(key.name),
        ranks=(file.rank,),
        late=int((points.roles == Role.LATE).sum()),
        file=file.path,
        rank=file.rank,
        new_key=new_key,
        restart=restart,
    )
