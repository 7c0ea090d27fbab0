"""Runs that are looked at again and again, by `watch`, `check --follow` and the board."""

import math
import time
from collections.abc import Iterable

from aiotb.reading.cache import CACHE_BYTES, Cache
from aiotb.reading.finding import Place, find_runs
from aiotb.reading.membership import runs_in
from aiotb.reading.opened import OpenRun, with_replaced
from aiotb.reading.tool_folders import Found
from aiotb.storage import StorageOptions
from aiotb.storage.threads import overlapped

_QUICK = 0.05  # seconds of work; a listing that takes less is made at every look
_REST_PER_WORK = 10  # times the processor's time, so that listing takes a tenth of one core
_REST_PER_WAIT = 2  # times the time on the clock, so that shared storage has its rest too
_IDLE_REST_PER_WORK = 50  # the same as the first, once nothing has changed for that long
_LONGEST_IDLE_REST = 8  # seconds
_LONGEST_PAUSE = 600  # seconds; a run that has not changed for longer is taken to have ended


class LiveRuns:
    """The runs at some places, which need not exist yet. One thread at a time may look.

    A run is the same object for as long as its files are unchanged, and so keeps what it has
    `remembered`. Once it has changed, only its new bytes are read. All runs share one cache.
    """

    def __init__(
        self,
        places: Iterable[Place],
        cache_bytes: int = CACHE_BYTES,
        storage_options: StorageOptions | None = None,
    ) -> None:
        self.cache = Cache(cache_bytes, is_live=True)
        self._places, self._storage_options = list(places), storage_options
        self._runs: dict[str, OpenRun] = {}
        self._numbers: dict[str, int] = {}  # of the places such as `runs/a@1`, by name
        self._changed_at: dict[str, float] = {}  # by path
        self._made = time.monotonic()
        self._whole, self._active = _Pace(), _Pace()

    def look(self) -> dict[str, OpenRun]:
        """The runs by name, as they are now.

        Where listing is costly, it rests between times, however often this is called. While the
        listing of all the places rests, the runs that are going on are listed by themselves.
        """
        if self._whole.is_due():
            with self._whole:
                options = self._storage_options
                found = find_runs(self._places, missing_ok=True, storage_options=options)
                self._take(found)
                self._numbers = {name: run.number for name, run in found.items() if run.number}
            last_change = max(self._changed_at.values(), default=-math.inf)
            self._whole.prolong(idle=time.monotonic() - max(last_change, self._made))
        elif self._active.is_due():
            with self._active:
                self._take(self._with_active_runs_listed())
        runs = dict(self._runs)
        for name, number in self._numbers.items():
            if (earlier := runs.pop(name).replaced.get(number)) is not None:
                runs[name] = earlier
        return with_replaced(runs)

    def _with_active_runs_listed(self) -> dict[str, Found]:
        found = {name: Found(run.store, run.sizes) for name, run in self._runs.items()}
        unseen = [run for run in self._runs.values() if run.path not in self._changed_at]
        for run, is_running in zip(unseen, overlapped(_is_running, unseen), strict=True):
            self._changed_at[run.path] = time.monotonic() if is_running else -math.inf
        lately = time.monotonic() - _LONGEST_PAUSE
        paths = {path for path, at in self._changed_at.items() if at > lately}
        active = [name for name, run in self._runs.items() if run.path in paths]
        listed = overlapped(_listed_again, [found[name] for name in active])
        return found | dict(zip(active, listed, strict=True))

    def _take(self, found: dict[str, Found]) -> None:
        """Runs are matched by their paths, since a new run may rename the others."""
        earlier = {run.path: run for run in self._runs.values()}
        runs = {}
        for name, (store, sizes, _) in found.items():
            last = earlier.pop(store.location, None)
            if last is not None and last.sizes == sizes:
                runs[name] = last
                continue
            runs[name] = OpenRun(store, sizes, cache=self.cache)
            if self._runs:
                self._changed_at[store.location] = time.monotonic()
            if last is not None:
                self._forget_replaced(last, sizes)
        for gone in earlier.values():
            self._forget_replaced(gone, {})
            self._changed_at.pop(gone.path, None)
        self._runs = runs

    def _forget_replaced(self, run: OpenRun, sizes: dict[str, int]) -> None:
        """Forget the files that were deleted, or replaced by shorter ones."""
        for path, size in run.sizes.items():
            if sizes.get(path, -1) < size:
                self.cache.forget(run.store.describe(path))


def _is_running(run: OpenRun) -> bool:
    try:
        return run.status == "running"
    except OSError:  # whoever reads the run is told of it
        return False


def _listed_again(run: Found) -> Found:
    """One run by itself. If it has lost a file, only a listing of all the places can say why."""
    try:
        again = runs_in(run.store, run.store.walk()).get("", run)
    except FileNotFoundError:
        return run
    return again if again.sizes.keys() >= run.sizes.keys() else run


class _Pace:
    """Times the work in its `with` block, and says when that has had its rest."""

    def __init__(self) -> None:
        self._due = self._idle_rest = 0.0

    def is_due(self) -> bool:
        return time.monotonic() >= self._due

    def prolong(self, idle: float) -> None:
        """Rest longer after the work that was just done, if nothing has changed for a while."""
        self._due = max(self._due, time.monotonic() + min(idle, self._idle_rest))

    def __enter__(self) -> None:
        self._began = time.monotonic(), time.process_time()

    def __exit__(self, *_: object) -> None:
        now = time.monotonic()
        wait = now - self._began[0]
        work = min(wait, time.process_time() - self._began[1])  # other threads count in it
        is_quick = work < _QUICK and wait < 10 * _QUICK
        self._due = now if is_quick else now + max(_REST_PER_WORK * work, _REST_PER_WAIT * wait)
        self._idle_rest = 0 if is_quick else min(_IDLE_REST_PER_WORK * work, _LONGEST_IDLE_REST)
