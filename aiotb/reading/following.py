"""`follow`: a live run's scalars, as they reach storage.

After each poll, whoever has obeyed the updates must hold just the points that `read` counts. While
the run has had no restart, each block is told as it is read, and then forgotten. After a restart, a
key that has changed is judged whole, just as it is for `read`, and the difference is told.

An update can take points back only by a restart, which drops all of a rank's points from some step
on. So when a point is superseded or comes back, the surviving points from its step on are told
again. If storage fails in a poll, the next poll goes on from the same place.
"""

import contextlib
import sys
import threading
import time
import warnings
from collections import defaultdict, deque
from collections.abc import AsyncIterator, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

import anyio
import anyio.lowlevel
import anyio.to_thread
import numpy as np

from aiotb.errors import DamageWarning
from aiotb.format.points import Array, Key, Points, Role
from aiotb.pickles import public
from aiotb.reading.cache import CACHE_BYTES, Cache
from aiotb.reading.event_file import EventFile
from aiotb.reading.opened import OpenRun
from aiotb.reading.series import Series, part_of, writable
from aiotb.reading.source import Damage, Source
from aiotb.reading.stored import Stored
from aiotb.storage import Location, StorageOptions, Store, store_at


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


News: TypeAlias = Sequence[Update | DamageWarning]


def follow(
    path: Location, *, interval: float = 1.0, storage_options: StorageOptions | None = None
) -> AsyncIterator[Update]:
    """Iterate over what a run holds, then for ever over what it gains. It need not exist yet.

    A reduced key gives its contributions, and each rank has updates of its own. A restart is
    announced by `Update.restart`, on an update that may be empty: whoever obeys it holds exactly
    the points that `read` counts. Storage is asked every `interval` seconds, on a worker thread.
    `storage_options` are as for `read`.

    Nothing is held open, so leaving the loop needs no cleaning up. A wait that is cancelled, or
    that raises `OSError`, loses nothing: iterating again goes on from the same place.
    """
    if not 0 < interval < float("inf"):
        raise ValueError(f"interval must be a positive number of seconds, not {interval!r}")
    return _Follower(Poller(store_at(path, storage_options)), interval)


class _Follower(AsyncIterator[Update]):
    """Not an async generator, which would need closing and would end at a cancellation."""

    def __init__(self, poller: "Poller", interval: float) -> None:
        self._poller, self._interval = poller, interval
        self._ready: deque[Update | DamageWarning] = deque()
        self._poll: Iterator[News] | None = None
        self._due = 0.0
        self._lock = threading.Lock()  # the thread of a cancelled wait may still be at work

    async def __anext__(self) -> Update:
        """Cancelled, it leaves what it has read for the next call."""
        await anyio.lowlevel.checkpoint()
        while True:
            if not self._ready:
                await anyio.sleep(max(0, self._due - time.monotonic()))
                await anyio.to_thread.run_sync(self._fetch, abandon_on_cancel=True)
                continue
            item = self._ready.popleft()
            if isinstance(item, Update):
                return item
            warnings.warn(item, stacklevel=2)

    def _fetch(self) -> None:
        """Read until one block has something to tell, so that a slow consumer bounds memory."""
        with self._lock:
            if self._ready:
                return
            self._poll = self._poll or self._poller.poll()
            items = next(filter(None, self._poll), None)
            if items:
                self._ready.extend(items)
            else:
                self._poll, self._due = None, time.monotonic() + self._interval


class Poller:
    """Turns what a run gains into updates. It blocks, so `follow` runs it on a worker thread."""

    def __init__(self, store: Store) -> None:
        self._store = store
        # Until a restart it holds no points, and only its notes know how far each file was told.
        self._cache = Cache(sys.maxsize, is_live=True)
        self._sizes: dict[str, int] = {}  # as of the last poll that was told to its end
        self._told = _Told()
        self._reported: set[Damage] = set()
        self._has_restarts = False
        self._set_aside: set[str] = set()  # by a launch that started over, when last judged
        self._writers: dict[Key, set[tuple[str, int, bool]]] = defaultdict(set)
        self._notes_judged: dict[str, int] = {}  # how many restarts each file had stated, by path

    def poll(self) -> Iterator[News]:
        """List the run, read what is new, and tell of it."""
        try:
            sizes = self._store.walk()
        except FileNotFoundError:
            return
        if sizes == self._sizes:
            return
        run = OpenRun(self._store, sizes, cache=self._cache)
        for source in run.sources:
            yield [*self._told.of_source(source), *self._first_reports(source.damage)]
        grown = [file for file in run.listing.files if file.size > self._sizes.get(file.path, 0)]
        for file in grown:
            with contextlib.suppress(FileNotFoundError):  # deleted since it was listed
                if not self._has_restarts:
                    yield from self._streamed(file)
                yield self._first_reports(file.damage)
        if self._has_restarts:
            self._cache.bound = CACHE_BYTES
            try:
                yield self._judged(run, grown)
            except FileNotFoundError:  # the next listing will be without that file
                return
        self._sizes = sizes

    def _first_reports(self, damage: Iterable[Damage]) -> News:
        new = [each for each in damage if each not in self._reported]
        self._reported.update(new)
        return [DamageWarning(str(each)) for each in new]

    def _streamed(self, file: EventFile) -> Iterator[News]:
        """Tell of a file's new blocks, up to the first that shows a restart."""
        for block in file.stream(lambda label: label[1] == "scalar"):
            logged = {}
            for (tag, _), points in block.items():
                is_logged = points.roles != Role.DISPLAY
                if is_logged.any():
                    logged[file.declaration(tag).key] = points.take(is_logged)
            self._has_restarts = self._has_restarts or self._shows_a_restart(file, logged)
            if not self._has_restarts:
                yield [self._told.add(file, key, points) for key, points in logged.items()]

    def _shows_a_restart(self, file: EventFile, keys: Iterable[Key]) -> bool:
        """A writer that states no restarts may make one by its first point of a key."""
        notes = file.notes
        for key in keys:
            writers = self._writers[key]
            writers.add((notes.attempt, notes.reopenings, notes.stores_keys))
            if len(writers) > 1 and not all(states_restarts for *_, states_restarts in writers):
                return True
        return _restarts_stated(file) > 0

    def _judged(self, run: OpenRun, grown: list[EventFile]) -> News:
        """The updates of the keys in the grown files or, if those state a new restart, of all."""
        stated = {file.path: _restarts_stated(file) for file in grown}
        is_restart = any(count != self._notes_judged.get(path, 0) for path, count in stated.items())
        set_aside = run.experiments.set_aside
        is_restart = is_restart or set_aside != self._set_aside
        files = run.listing.files if is_restart else grown
        keys = {key for file in files for key, kind in file.labels if kind == "scalar"}
        # Reading can fail, so nothing counts as told until all of it has been read.
        told, updates = self._told.copy(), []
        for key in sorted(keys, key=str):
            found = run.stored(key, "scalar")
            if found.source == found.key:  # a further reduction has no points of its own
                updates += told.correct(found)
        self._told, self._set_aside = told, set_aside
        self._notes_judged |= stated
        order = {file.path: position for position, file in enumerate(run.listing.files)}
        return sorted(updates, key=lambda update: order[update.file])


def _restarts_stated(file: EventFile) -> int:
    notes = file.notes
    stated = [each for each in notes.supersessions if each.rewinds or each.cuts or each.replaced]
    return len(stated) + (0 if notes.stores_keys else len(notes.purges))


class _Held(NamedTuple):
    """Which points of one key and one file the caller holds. It does not grow with those."""

    judged: int = 0  # how many points, from the file's first
    superseded: Array = np.empty(0, np.intp)  # the positions, among those, that it does not hold

    def mask(self, size: int) -> Array:
        mask = np.zeros(size, bool)
        mask[: self.judged] = True
        mask[self.superseded[self.superseded < size]] = False
        return mask


class _Told:
    """What the caller of `follow` holds. It is taken to obey every update that this returns."""

    def __init__(self) -> None:
        self._held: dict[Key, dict[str, _Held]] = {}  # by the file's path
        self._curves: dict[Key, Series] = {}  # those of sources

    def copy(self) -> "_Told":
        other = _Told()
        other._held, other._curves = dict(self._held), self._curves
        return other

    def add(self, file: EventFile, key: Key, points: Points) -> Update:
        """Tell of a file's next points of a key. They must all survive, and supersede nothing."""
        update = _update(file, key, points, None, new_key=key not in self._held)
        by_file = self._held.setdefault(key, {})
        held = by_file.get(file.path, _Held())
        by_file[file.path] = held._replace(judged=held.judged + points.size)
        return update

    def correct(self, stored: Stored) -> list[Update]:
        """The updates that lead from what the consumer holds of a key to what survives of it."""
        key, masks = stored.key, stored.survivors().masks
        is_new, by_file = key not in self._held, self._held.get(key, {})
        restarts = self._restarts(stored, masks)
        unannounced = dict(restarts)
        updates: list[Update] = []
        for (file, points), survives in zip(stored.parts, masks, strict=True):
            is_held = by_file.get(file.path, _Held()).mask(points.size)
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
                file.path: _Held(len(survives), np.flatnonzero(~survives))
                for (file, _), survives in zip(stored.parts, masks, strict=True)
            }
        return updates

    def _restarts(self, stored: Stored, masks: list[Array]) -> dict[int, int]:
        """For each rank, the lowest step at which a point is judged otherwise than before."""
        by_file = self._held.get(stored.key, {})
        restarts: dict[int, int] = {}
        for (file, points), survives in zip(stored.parts, masks, strict=True):
            held = by_file.get(file.path, _Held())
            has_changed = survives != held.mask(points.size)
            has_changed[held.judged :] = False
            if has_changed.any():
                step = int(points.steps[has_changed].min())
                restarts[file.rank] = min(step, restarts.get(file.rank, step))
        return restarts

    def of_source(self, source: Source) -> list[Update]:
        """Tools rewrite their files as they go, so each curve is compared with what was told."""
        updates = []
        for path, curves in source.finished_curves().items():
            for series in curves:
                told, restart = self._curves.get(series.key), None
                if told is not None and not _begins_with(series, told):
                    restart = int(told.steps.min())
                start = len(told) if told is not None and restart is None else 0
                if start < len(series) or restart is not None:
                    self._curves[series.key] = series
                    news = vars(part_of(series, np.arange(start, len(series))))
                    is_new = told is None
                    updates.append(
                        Update(**news, file=path, rank=0, new_key=is_new, restart=restart)
                    )
        return updates


def _begins_with(series: Series, start: Series) -> bool:
    """Bytes are compared, so that NaN equals itself."""
    pairs = (series.steps, start.steps), (series.values, start.values)
    return all(whole[: len(start)].tobytes() == part.tobytes() for whole, part in pairs)


def _update(
    file: EventFile, key: Key, points: Points, restart: int | None, new_key: bool
) -> Update:
    update = Update(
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
    return writable(update)
