"""The thread that logs the monitor's samples, and the stalls that the watcher hands to it.

It is not the writer's thread, so a slow driver never delays a write. It puts its entries straight
into the channel, and never waits for room there.

All of its keys share one step, which counts the samples. A stall brings a sample of its own, so no
two stalls share a step, and TensorBoard shows them all.
"""

import threading
from collections import deque
from collections.abc import Callable
from functools import partial
from time import monotonic, thread_time

import numpy as np

from aiotb.format.media import text
from aiotb.format.points import SLOT, STALLS, Key, is_monitored
from aiotb.pipeline.caller.packing import Packer
from aiotb.pipeline.monitor.system import System
from aiotb.pipeline.shared.batch import Entry
from aiotb.pipeline.shared.link import Link
from aiotb.pipeline.shared.lockless import Alarm
from aiotb.reading.contents import Contents
from aiotb.reading.event_file import EventFile
from aiotb.reading.listing import Listing, event_files, root_of
from aiotb.settings.ranks import Launch
from aiotb.storage import Store
from aiotb.storage.threads import RealLock

# Whatever the monitor logs at a step, it logs one of these too.
_KEYS = [Key(f"system/{name}") for name in ("rss_bytes", "loop_lag", "stalls")]
_FIRST_WINDOW = 1 << 14  # bytes
_REST_PER_WORK = 10  # adding up the pages of many large workers can take seconds


class Sampler:
    def __init__(self, link: Link, packer: Packer, take_lag: Callable[[], float | None]) -> None:
        self._link, self._packer, self._take_lag = link, packer, take_lag
        self._alarm = Alarm()
        self._stalls: deque[str] = deque()
        self._is_stopping = False
        self._step = self._own_points = 0
        self._counting = RealLock()  # held from putting an entry until it has been counted
        self._last_step_taken: int | None = None

    # On the writer's thread

    def note_last_step(self, slots: bytearray | memoryview) -> None:
        self._last_step_taken = self._last_step_in(slots)

    def _last_step_in(self, slots: bytearray | memoryview) -> int | None:
        claims = self._link.setup.keys.claims
        for slot in np.frombuffer(slots, SLOT)[::-1]:
            claim = claims.get(int(slot["route"]))
            if claim and claim.key.name and not is_monitored(claim.key):
                return int(slot["step"])
        return self._last_step_taken

    # On the watcher's thread

    def tell(self, stall: str) -> None:
        self._stalls.append(stall)
        self._alarm.ring()

    def stop(self) -> None:
        """Have the thread log the stalls that it still holds, take a last sample, and end."""
        self._is_stopping = True
        self._alarm.ring()

    def last_step(self) -> int | None:
        """The step of the latest point that the program has logged."""
        return self._last_step_in(self._link.channel.slots[:])

    def points_of_the_program(self) -> int:
        """How many points have been logged, other than by the monitor."""
        with self._counting:
            logged = self._link.channel.accepted() + self._link.counters.refused.total()
            return logged - self._own_points

    # On the sampler's thread

    def run(
        self, interval: float, world: Launch, safely: Callable[[Callable[[], None]], None]
    ) -> None:
        self._system = System(world.rank, world.world_size)
        try:
            safely(self._count_on)
            sample_due = monotonic() + min(interval, 1)
            while not self._is_stopping:
                self._alarm.wait(max(0, min(sample_due - monotonic(), threading.TIMEOUT_MAX)))
                safely(self._log_stalls)
                if monotonic() >= sample_due:
                    began, worked = monotonic(), thread_time()
                    safely(self._sample)
                    sample_due = began + max(interval, _REST_PER_WORK * (thread_time() - worked))
            safely(self._log_stalls)
            self._sample(force=True)
        finally:
            self._system.close()

    def _count_on(self) -> None:
        setup = self._link.setup
        self._step = _first_step(setup.store, setup.options.rank)

    def _log_stalls(self) -> None:
        """A stall goes in even when the channel is full, since its allowance bounds it."""
        while self._stalls:
            draft = partial(text, self._stalls.popleft())
            entry = self._packer.record(STALLS.name, "text", draft, self._step, None, None)
            self._put(entry, force=True)
            self._sample()

    def _sample(self, force: bool = False) -> None:
        step, self._step = self._step, self._step + 1
        lag = self._take_lag()
        figures = self._system.sample() | ({} if lag is None else {"system/loop_lag": lag})
        if figures:
            self._put(self._packer.nested(figures, step, None, 1, None), force)

    def _put(self, entry: Entry, force: bool) -> None:
        channel = self._link.channel
        with self._counting:
            if channel.put(entry) if force else channel.try_put(entry):
                self._own_points += entry.points


def _first_step(store: Store, rank: int) -> int:
    """One more than the last that this rank's earlier monitors logged, read from files' ends."""
    try:
        listing = Listing(file for file in event_files(store, store.walk()) if not root_of(file))
    except FileNotFoundError:
        return 0
    last_steps: dict[EventFile, int] = {}
    for key in _KEYS:
        for file in reversed(listing.candidates(key)):
            if file.hinted_rank == rank and file not in last_steps:
                last_steps[file] = _last_step(file)
            if last_steps.get(file, -1) >= 0:
                break
    return 1 + max(last_steps.values(), default=-1)


def _last_step(file: EventFile) -> int:
    """-1 if the file holds nothing of the monitor's."""
    window = _FIRST_WINDOW
    while True:
        contents = Contents(file.store, file.path, max(0, file.size - window))
        blocks = contents.scan(file.size, lambda label: is_monitored(Key(label[0])))
        steps = [int(points.steps.max()) for block in blocks for points in block.values()]
        if steps or window >= file.size:
            return max(steps, default=-1)
        window *= 16
