"""Turning what a run gains into updates. It blocks, so `follow` runs it on a worker thread.

After each poll, whoever has obeyed the updates must hold just the points that `read` counts. New
points reach them in one of three ways:

- While the run has had no restart, each block is told as it is read, and then forgotten.
- After that, new points wait for the end of their poll. They are told as they are if they all
  survive, and if their key's files have said nothing new about restarts.
- Otherwise the key is *settled*: `restarts.py` judges all its points, just as it does for `read`,
  and `consumer.py` tells the difference from what was told before.

Only settling needs the points that have gone by, so they are read again for it. They are forgotten
once some polls have settled nothing. That number doubles each time, so a run that restarts often is
read again only a few times.

If storage fails in a poll, the next poll goes on from the same place.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import dropwhile
from typing import NamedTuple, TypeAlias

from aiotb.attempts.restarts import Restarts, Verdict
from aiotb.errors import DamageWarning
from aiotb.format.points import Key, Points, Role
from aiotb.reading import stored
from aiotb.reading.contents import Label
from aiotb.reading.event_file import EventFile
from aiotb.reading.growing import GrowingFile, GrowingRun
from aiotb.reading.listing import Listing
from aiotb.reading.metric_files.growing import GrowingMetrics
from aiotb.reading.metric_files.metric_file import MetricFile
from aiotb.reading.opened import OpenRun
from aiotb.reading.updates.consumer import Consumer, Update
from aiotb.storage.store import Store

News: TypeAlias = Sequence[Update | DamageWarning]


class _Writer(NamedTuple):
    attempt: str
    reopenings: int
    states_restarts: bool


class _Evidence(NamedTuple):
    """How much a key's files have said that bears on its restarts."""

    supersessions: int
    writers: int


class Poller:
    def __init__(self, store: Store) -> None:
        self._store, self._run = store, GrowingRun(store)
        self._metrics = GrowingMetrics()
        self._consumer = Consumer()
        self._reported: set[str] = set()
        self._has_restarts = False
        self._notes_seen: dict[EventFile, tuple[int, int]] = {}  # supersessions and purges
        self._writers: dict[Key, set[_Writer]] = defaultdict(set)  # it has every key that was read
        self._waiting: dict[Key, dict[EventFile, list[Points]]] = defaultdict(dict)
        self._unsettled: set[Key] = set()
        self._settled_on: dict[Key, _Evidence] = {}
        self._polls_to_hold = 1  # for how many polls the points are held after settling
        self._polls_left = 0  # of those

    def poll(self) -> Iterator[News]:
        """List the run, read what is new, and tell of it."""
        try:
            sizes = self._store.walk()
        except FileNotFoundError:
            return
        files = self._run.files(sizes)
        metric_file = None if files else OpenRun(self._store, sizes).metric_file
        if metric_file is not None:
            yield self._from_metric_file(metric_file, sizes[metric_file.path])
        for file in files:
            if file.size >= sizes[file.path]:
                continue
            if self._unsettled and not file.size:  # or else settling would read it a second time
                file.keep_points()
            for found in file.advance(sizes[file.path]):
                yield self._take(file, found)
            yield self._first_reports(file.damage_reports())
        if self._has_restarts:
            yield self._tell_the_rest(files)

    def _from_metric_file(self, file: MetricFile, size: int) -> News:
        updates = [
            Update(**vars(series), file=file.path, rank=0, new_key=is_new, restart=restart)
            for series, is_new, restart in self._metrics.changes(file, size)
        ]
        return [*updates, *self._first_reports(file.reports)]

    def _first_reports(self, reports: list[str]) -> News:
        new = [report for report in reports if report not in self._reported]
        self._reported.update(new)
        return [DamageWarning(report) for report in new]

    def _take(self, file: GrowingFile, found: dict[Label, Points]) -> News:
        """Tell of a block at once or, if the run has restarts, leave it for the end of the poll."""
        logged = {}
        for (tag, _), points in found.items():
            is_logged = points.roles != Role.DISPLAY
            if is_logged.any():
                logged[file.declaration(tag).key] = points.take(is_logged)
        for key in logged:
            self._note_writer(file, key)
        self._note_stated_restarts(file)
        if not self._has_restarts:
            return [self._consumer.add(file, key, points) for key, points in logged.items()]
        for key, points in logged.items():
            if key in self._settled_on and key not in self._unsettled:
                self._waiting[key].setdefault(file, []).append(points)
            else:
                self._unsettled.add(key)
        return []

    def _note_writer(self, file: EventFile, key: Key) -> None:
        """A writer that states no restarts may make one by its first point of a key."""
        account, writers = file.account, self._writers[key]
        writers.add(_Writer(account.attempt, account.reopenings, account.stores_keys))
        if not self._has_restarts and len(writers) > 1:
            self._has_restarts = not all(writer.states_restarts for writer in writers)

    def _note_stated_restarts(self, file: EventFile) -> None:
        """Mark as unsettled the keys that the file's new supersessions and purges may reach."""
        account = file.account
        purges = () if account.stores_keys else account.purges
        notes_seen, purges_seen = self._notes_seen.get(file, (0, 0))
        self._notes_seen[file] = len(account.supersessions), len(purges)
        notes = account.supersessions[notes_seen:]
        if len(purges) > purges_seen or any(note.rewinds for note in notes):
            self._has_restarts = True
            self._unsettled.update(self._writers)
        for note in notes:
            self._has_restarts |= bool(note.cuts or note.replaced)
            self._unsettled.update(note.cuts, note.replaced)

    def _tell_the_rest(self, files: list[GrowingFile]) -> News:
        """Tell of the points that wait, and settle the keys that need it."""
        if not self._waiting and not self._unsettled:
            self._forget_points_if_due()
            return []
        listing = Listing(files)
        for key in self._waiting.keys() - self._unsettled:
            if not self._only_grew(key, listing.candidates(key)):
                self._unsettled.add(key)
        # Loading can fail, so it comes before anything is counted as told.
        loaded = [_load(key, listing) for key in sorted(self._unsettled, key=str)]
        updates = []
        for key in sorted(self._waiting.keys() - self._unsettled, key=str):
            for file, blocks in self._waiting[key].items():
                updates.append(self._consumer.add(file, key, Points.joined(blocks)))
        for found in loaded:
            updates += self._settle(found)
        if loaded:
            self._polls_left = self._polls_to_hold
        else:
            self._forget_points_if_due()
        self._waiting.clear()
        self._unsettled.clear()
        order = {file.path: position for position, file in enumerate(files)}
        return sorted(updates, key=lambda update: order[update.file])

    def _only_grew(self, key: Key, files: Sequence[EventFile]) -> bool:
        """Whether the key's waiting points all survive, and leave its earlier ones as they were."""
        waiting = self._waiting[key]
        if self._evidence(key, files) != self._settled_on[key] or not waiting.keys() <= set(files):
            return False
        if not all(file.stores_keys for file in files):
            # A restart that is only inferred reaches the files that come before its own.
            _, *later = dropwhile(lambda file: file not in waiting, files)
            told = self._consumer.files_told(key)
            if any(file in told or file.account.purges for file in later):
                return False
        verdict = Verdict(Restarts([file.account for file in files]), key)
        return all(
            verdict.mask(file.account, points).all()
            for file, blocks in waiting.items()
            for points in blocks
        )

    def _settle(self, found: stored.Stored) -> list[Update]:
        if found.source != found.key:  # a further reduction has no points of its own
            return []
        updates = self._consumer.correct(found)
        if self._consumer.files_told(found.key):
            self._settled_on[found.key] = self._evidence(found.key, found.files)
        return updates

    def _evidence(self, key: Key, files: Sequence[EventFile]) -> _Evidence:
        supersessions = sum(len(file.account.supersessions) for file in files)
        return _Evidence(supersessions, len(self._writers[key]))

    def _forget_points_if_due(self) -> None:
        """Count a poll that settled nothing."""
        if self._polls_left == 1:
            self._run.forget_points()
            self._polls_to_hold *= 2
        self._polls_left = max(0, self._polls_left - 1)


def _load(key: Key, listing: Listing) -> stored.Stored:
    found = stored.load(key, "scalar", listing.candidates)
    if not found.parts:  # a renamed file no longer says what it holds
        found = stored.load(key, "scalar", lambda _: listing.files)
    return found
