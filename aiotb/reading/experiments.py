"""Telling apart the experiments in a folder that was used more than once.

No result may be credited to hparams that did not produce it. A launch *starts over*, and so begins
another *experiment*, if all of this holds:

- Its hparams differ from those that made the points. A launch that gives none changes nothing.
- It logs the run's longest key again, from within the first twentieth of that key's steps.
- It goes on with no earlier key.

No file states this: it is worked out from what was logged, so it holds for every format. Points are
read only where two launches differ in their hparams. The monitor's keys have no say.
"""

import contextlib
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from aiotb.attempts.restarts import Restarts
from aiotb.format import hparams
from aiotb.format.points import Key, Points, Role, is_monitored
from aiotb.reading.contents import Contents
from aiotb.reading.event_file import EventFile, report_damage
from aiotb.reading.launches import Launch, may_hold_hparams
from aiotb.reading.listing import home_of
from aiotb.storage import naming
from aiotb.storage.threads import cached_property

_BEGINNING = 1 / 20  # of a key's steps
_LARGE = 1 << 20  # bytes
_MAY_HAVE_FINISHED = "finished", "unknown"  # without a journal, a result must not be hidden


class Replaced(NamedTuple):
    """An experiment that had finished when another started over in its folder."""

    number: int  # of the run's launches up to it
    paths: set[str]  # of its event files and journals
    until: float  # when the next one began


class Experiments:
    """Those of one run. `launches` may be left empty if there was only one."""

    def __init__(self, launches: Sequence[Launch]) -> None:
        self._launches = launches
        self._starts = _starts_among(launches)
        earlier = launches[: self._starts[-1].launch if self._starts else 0]
        self.set_aside = _paths_of(earlier)
        """The paths of the event files and journals that are older than the latest experiment."""

    @cached_property
    def replaced(self) -> list[Replaced]:
        found, first = [], 0
        for start in self._starts:
            last = self._finishing_launch(start)
            if last is not None:
                between = self._launches[last + 1 : start.launch]
                appended = {f.path for each in between for f in {*each.files} - {*each.own_files}}
                paths = _paths_of(self._launches[first : last + 1]) | appended
                found.append(Replaced(last + 1, paths, self._launches[start.launch].started))
            first = start.launch
        return found

    def credited_hparams(self, files: Sequence[EventFile]) -> tuple[dict[str, Any], dict[str, Any]]:
        """The hparams that made the latest experiment's points, and those that appenders added."""
        given: dict[str, Any] = {}
        added: dict[str, Any] = {}
        for file in filter(may_hold_hparams, reversed(files)):
            if naming.is_by_appender(file.name):
                if file.path not in self.set_aside:
                    report_damage([file])
                    added = (file.contents.hparams or {}) | added
            elif not given:
                report_damage([file])
                if file.contents.hparams and not self._earns_no_credit(file):
                    given = file.contents.hparams
        return given, added

    def _earns_no_credit(self, file: EventFile) -> bool:
        """Whether a file's launch has neither a point nor finished, while an earlier has points."""
        for index, launch in reversed(list(enumerate(self._launches))):
            if index and file in launch.files:
                if launch.status in _MAY_HAVE_FINISHED or _has_points(launch):
                    return False
                return any(map(_has_points, self._launches[:index]))
        return False

    def _finishing_launch(self, start: "_Start") -> int | None:
        """The launch with which the experiment before `start` had finished, if it had.

        After its last real work, a launch that failed takes nothing from it. Neither does one that
        had the new experiment's hparams, or other hparams and no points.
        """
        new = self._launches[start.launch].hparams
        for index in reversed(range(start.last_maker, start.launch)):
            launch = self._launches[index]
            is_stray = _differ(start.hparams, launch.hparams) and not (
                _has_points(launch) and _differ(launch.hparams, new)
            )
            if not is_stray and launch.status in _MAY_HAVE_FINISHED:
                return index
        return None


class _Start(NamedTuple):
    """A launch that starts over, by its index, and what it finds."""

    launch: int
    last_maker: int  # the last launch that had logged the longest key
    hparams: dict[str, Any]  # that had made the points


class _Steps(NamedTuple):
    """The steps at which one key was logged, by one launch or by a row of them."""

    lowest: int
    highest: int
    size: float  # how many steps; after a cut it is an estimate
    first: int  # the step of the earliest call
    began: float  # and its wall time
    launch: int = 0  # the last that logged it

    @property
    def stride(self) -> float:
        return (self.highest - self.lowest + 1) / self.size

    def is_near_beginning(self, step: int) -> bool:
        return step - self.lowest < (self.highest - self.lowest + 1) * _BEGINNING

    def beside(self, other: "_Steps") -> "_Steps":
        """With those of another file of the same launch, which may be another rank's."""
        lowest, highest = min(self.lowest, other.lowest), max(self.highest, other.highest)
        is_apart = self.highest < other.lowest or other.highest < self.lowest
        size = self.size + other.size if is_apart else max(self.size, other.size)
        earlier = min(self, other, key=lambda steps: steps.began)
        return earlier._replace(lowest=lowest, highest=highest, size=size)

    def then(self, later: "_Steps") -> "_Steps":
        """With those of a later launch, which supersede these from their first on."""
        kept = min(self.size, max(0, later.first - self.lowest) / self.stride)
        return later._replace(lowest=min(self.lowest, later.lowest), size=kept + later.size)


_steps_known: WeakKeyDictionary[Contents, tuple[object, dict[Key, _Steps]]] = WeakKeyDictionary()
"""What each file held when it was last asked about, so that a live run is not read at each look."""


def _starts_among(launches: Sequence[Launch]) -> list[_Start]:
    if len(launches) < 2 or not any(each.is_aiotbs for each in launches[1:]):
        return []
    wrote = [launch.hparams for launch in launches if launch.own_files]
    given = [*wrote[:1], *filter(None, wrote[1:])]
    if not any(_differ(before, now) for before, now in pairwise(given)):
        return []
    files = [file for launch in launches for file in launch.own_files]
    # Most such runs were only resumed, with the name of a checkpoint among their hparams. One
    # directory is enough to show that.
    sample = _Progress(launches, _heaviest_directory(files))
    if sample.all_go_on():
        return []
    return list(_Progress(launches, files).starts())


class _Progress:
    """How far each launch took each key, as far as some of the run's files tell."""

    def __init__(self, launches: Sequence[Launch], files: Iterable[EventFile]) -> None:
        self._launches = launches
        self._files = dict.fromkeys(
            sorted(filter(_may_hold_scalars, files), key=lambda file: file.name)
        )
        self._restarts = Restarts([file.notes for file in self._files])

    def starts(self) -> Iterator[_Start]:
        earlier: dict[Key, _Steps] = {}
        in_force: list[dict[str, Any]] = []  # for each launch, the last hparams that earned credit
        for index, launch in enumerate(self._launches):
            logged = self._logged_by(index)
            if earlier and launch.is_aiotbs and (key := self._begun_again(launch, logged, earlier)):
                maker = earlier[key].launch
                if _differ(in_force[maker], launch.hparams):
                    yield _Start(index, maker, in_force[maker])
                    earlier = {}
            in_force.append((logged and launch.hparams) or (in_force[-1] if index else {}))
            _extend(earlier, logged)

    def all_go_on(self) -> bool:
        """Whether each launch with points takes up the longest key where it had got to."""
        earlier: dict[Key, _Steps] = {}
        for index, launch in enumerate(self._launches):
            logged = self._logged_by(index)
            if index and launch.hparams and (logged or _has_points(launch)):
                key = max(earlier, key=lambda key: earlier[key].size, default=None)
                if key not in logged or earlier[key].is_near_beginning(logged[key].first):
                    return False
            _extend(earlier, logged)
        return True

    def _begun_again(
        self, launch: Launch, logged: dict[Key, _Steps], earlier: dict[Key, _Steps]
    ) -> Key | None:
        """The longest key, if the launch logs it from its beginning and goes on with no other."""
        again = [key for key in logged if key in earlier]
        later = [key for key in again if not earlier[key].is_near_beginning(logged[key].first)]
        most = max(steps.size for steps in earlier.values())
        longest = [key for key in again if earlier[key].size >= most - 0.5 and key not in later]
        if not longest:
            return None
        lead = earlier[longest[0]]
        for key in later:
            # An evaluation every 50 steps begins at step 50. It goes on only if the launch had not
            # itself come that far.
            is_occasional = earlier[key].size < lead.size / 2
            gap = (earlier[key].highest - lead.lowest + 1) / earlier[key].size
            if not (is_occasional and earlier[key].highest + gap >= lead.highest):
                return None
            if not self._had_reached(launch, longest[0], logged[key], lead.stride):
                return None
        return longest[0]

    def _had_reached(self, launch: Launch, key: Key, other: _Steps, stride: float) -> bool:
        """Whether a key was within a stride of another's first step when that one was logged."""
        own = (self._points(file, key) for file in launch.own_files if file in self._files)
        return any(
            (points.steps[points.wall_times <= other.began] >= other.first - stride).any()
            for points in own
        )

    def _logged_by(self, index: int) -> dict[Key, _Steps]:
        found: dict[Key, _Steps] = {}
        for file in filter(self._files.__contains__, self._launches[index].own_files):
            for key, steps in self._steps_in(file, index == len(self._launches) - 1).items():
                found[key] = found[key].beside(steps) if key in found else steps
        return {key: steps._replace(launch=index) for key, steps in found.items()}

    def _steps_in(self, file: EventFile, is_of_last_launch: bool) -> dict[Key, _Steps]:
        """Only first steps matter in the last launch, and those stay as a file grows."""
        keys, void = _keys_in(file), self._restarts.void.get(file.name)
        state = keys, void, None if is_of_last_launch else file.size
        known = _steps_known.get(file.contents)
        if known is None or known[0] != state:
            by_key = ((key, self._points(file, key)) for key in keys)
            known = state, {key: _steps_of(points) for key, points in by_key if points.size}
            _steps_known[file.contents] = known
            file.unload()  # a whole sweep may be opened, and most of its keys never asked for
        return known[1]

    def _points(self, file: EventFile, key: Key) -> Points:
        """Those that the program logged, and that no rewind to a position has taken back."""
        points = file.points(key, "scalar") or Points.blank()
        stands = self._restarts.not_void(file.name, points.offsets)
        return points.take(stands & (points.roles != Role.DISPLAY))


def _steps_of(points: Points) -> _Steps:
    distinct = np.unique(points.steps)
    first, began = int(points.steps[0]), float(points.wall_times[0])
    return _Steps(int(distinct[0]), int(distinct[-1]), len(distinct), first, began)


def _extend(earlier: dict[Key, _Steps], logged: dict[Key, _Steps]) -> None:
    for key, steps in logged.items():
        earlier[key] = earlier[key].then(steps) if key in earlier else steps


def _paths_of(launches: Sequence[Launch]) -> set[str]:
    return {path for launch in launches for path in launch.paths}


def _differ(before: dict[str, Any], now: dict[str, Any]) -> bool:
    return bool(now and hparams.changes(before, now))


def _heaviest_directory(files: Sequence[EventFile]) -> list[EventFile]:
    """The files of the directory with the most bytes, among those that hold a program's scalars."""
    by_home = defaultdict(list)
    for file in files:
        by_home[home_of(file)].append(file)
    heaviest_first = sorted(by_home.values(), key=lambda own: -sum(file.size for file in own))
    return next((own for own in heaviest_first if any(map(_keys_in, own))), [])


def _has_points(launch: Launch) -> bool:
    return any(map(_keys_in, sorted(launch.own_files, key=lambda file: file.size)))


def _keys_in(file: EventFile) -> list[Key]:
    labels = file.labels if _may_hold_scalars(file) else ()
    return [key for key, kind in labels if kind == "scalar" and not is_monitored(key)]


def _may_hold_scalars(file: EventFile) -> bool:
    """A large file of one key, which may be of images, is judged by its head."""
    with contextlib.suppress(FileNotFoundError):  # deleted since it was listed
        if file.size > _LARGE and file.is_unread and file.home and file.home.layout == "key":
            head = EventFile(file.store, file.path, _LARGE // 16).contents
            return any(kind == "scalar" for _, kind in head.labels)
        return file.contents is not None
    return False
