"""An opened run: its files as of one listing, and what they hold.

Every part of aiotb that reads a run opens it here. The public `Run` is a thin face over `OpenRun`.
That puts together what other modules decide: `finding.py` which files are the run's, `stored.py`
which points are a key's, `experiments.py` which launches count, and `attempts/` how they ended.

Any thread may ask. An `OpenRun` never lists again, so only its status can change by itself.
"""

import contextlib
import copy
import difflib
import math
import os
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import replace
from functools import cache
from itertools import chain
from time import time
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np

from aiotb.attempts.clock import Clock, clock_of, last_write, restart_times
from aiotb.attempts.journals import Journal, is_own_file, journals_by_folder
from aiotb.attempts.labels import Change, Changes, Labelling, applied
from aiotb.attempts.status import Attempt, Status, attempts_of, outcome_of_run
from aiotb.format import media
from aiotb.format.points import Array, Definition, Key, Kind
from aiotb.format.schema import Message
from aiotb.pickles import public
from aiotb.reading.axes import placed_along, resumed_along
from aiotb.reading.cache import Cache
from aiotb.reading.event_file import EventFile, report_damage
from aiotb.reading.experiments import Experiments
from aiotb.reading.finding import Place, find_run, find_runs, suffix_of
from aiotb.reading.launches import Launch, clashes_among, launches_of
from aiotb.reading.listing import (
    Listing,
    event_files,
    matches_any,
    naming_the_keys,
    of_one_run,
)
from aiotb.reading.metric_files.metric_file import MetricFile, metric_file_of
from aiotb.reading.series import OWN_AXES, Series, along
from aiotb.reading.source import Damage, Source
from aiotb.reading.stored import Scope, Stored
from aiotb.reading.text_logs import TextLogs, spelled
from aiotb.reading.tool_folders import Found, source_of
from aiotb.storage import Location, StorageOptions, Store, is_upath, naming, store_at
from aiotb.storage.threads import cached_property, overlapped

T = TypeVar("T")

_TRAINERS_STEPS = "train/global_step", "trainer/global_step"  # the Trainer's, and Lightning's

_DECODERS: dict[Kind, Callable[[Message], Any]] = {
    "histogram": media.decode_histogram,
    "text": media.decode_text,
    "table": media.decode_table,
    "image": media.decode_images,
}
_MOST_REMEMBERED = 4096  # answers of one run


@public
class Record(NamedTuple, Generic[T]):
    """A histogram, a text or some images, and when they were logged."""

    step: int
    wall_time: float
    value: T


def open_run(
    place: Location | Store,
    *,
    raw: bool = False,
    missing_ok: bool = False,
    storage_options: StorageOptions | None = None,
) -> "OpenRun":
    """List one run now. With `missing_ok`, a place where nothing is stored is an empty run."""
    store = store_at(place, storage_options)
    try:
        found = find_run(store)
    except FileNotFoundError:
        if not missing_ok:
            raise
        found = Found(store, {})
    return _opened(found, raw)


def open_runs(
    where: Place | Iterable[Place],
    *,
    raw: bool = False,
    storage_options: StorageOptions | None = None,
) -> dict[str, "OpenRun"]:
    """The runs at or below one place or several, by name."""
    is_one = isinstance(where, str | os.PathLike) or is_upath(where)
    places: Any = [where] if is_one else where
    found = find_runs(places, storage_options=storage_options)
    return with_replaced({name: _opened(each, raw) for name, each in found.items()})


def _opened(found: Found, raw: bool) -> "OpenRun":
    run = OpenRun(found.store, found.sizes, raw)
    return run if found.number is None else run.numbered(found.number)


def with_replaced(runs: dict[str, "OpenRun"]) -> dict[str, "OpenRun"]:
    """The runs and, after each, the finished experiments that it has replaced, as `<run>@<n>`."""
    reused = [run for run in runs.values() if run.may_be_reused]
    replaced = dict(zip(reused, overlapped(lambda run: run.replaced, reused), strict=True))
    listed = {}
    for name, run in runs.items():
        listed[name] = run
        for number, earlier in replaced.get(run, {}).items():
            listed.setdefault(name + suffix_of(number), earlier)  # a real folder has the name first
    return listed


class OpenRun:
    """A run's event files and journals, and the logs of other tools, which are its `sources`.

    Of what a run has only once, such as its status, the first source speaks for the others.

    Each call warns of the damage that it meets. If the run is `raw`, its series and records hold
    every stored point in file order: superseded ones too, with nothing reduced or merged.
    """

    def __init__(
        self, store: Store, sizes: dict[str, int], raw: bool = False, cache: Cache | None = None
    ) -> None:
        """Without a `cache`, the run has one of its own, which is freed along with it."""
        self.store, self.sizes, self.raw = store, sizes, raw
        self.path = store.location
        self.rank: int | None = None  # set in the views that `of_rank` makes
        of_a_tool = source_of(store, sizes, cache)
        files = [] if of_a_tool else event_files(store, sizes, cache)
        self.listing = Listing(of_one_run(files, store))
        self.sources = [of_a_tool] if of_a_tool else _sources(store, sizes, files)
        self._cache = cache
        self._status: Status = "unknown"
        self._remembered: dict[Hashable, Any] = {}
        self.era: tuple[float, float] | None = None  # set for an experiment that was replaced

    def remembered(self, question: Hashable, work_out: Callable[[], T]) -> T:
        """An answer that depends on the run's files alone, worked out once for each rank's view.

        It is for small answers only, since the cache does not count them.
        """
        question = question, self.rank, self.raw
        if question in self._remembered:
            answer: T = self._remembered[question]
            return answer
        if len(self._remembered) >= _MOST_REMEMBERED:
            self._remembered.clear()
        self._remembered[question] = answer = work_out()
        return answer

    def release(self) -> None:
        """Free the points that are held. They are read again if they are asked for."""
        for file in self.listing.files:
            file.unload()
        for source in self.sources:
            source.release()

    def of_rank(self, rank: int | None) -> "OpenRun":
        """A view whose keys, series and records are one rank's or, for None, those of all ranks."""
        if rank == self.rank:
            return self
        view = copy.copy(self)
        view.rank, view.experiments = rank, self.experiments
        return view

    @cached_property
    def journals(self) -> list[list[Journal]]:
        is_other_file = "" in self.sizes and not self.listing.files
        return [] if is_other_file else journals_by_folder(self.store, self.sizes)

    @cached_property
    def may_be_reused(self) -> bool:
        """Whether the names of its files allow that the run was launched more than once."""
        files = self.listing.files
        journals = [path for path in self.sizes if is_own_file(path)]
        if len(journals) == 1:
            mark = naming.mark_of(Journal(self.store, journals[0], 0).attempt)
            return not all(mark in file.name for file in files)
        return bool(journals) or len({file.directory for file in files}) < len(files)

    @cached_property
    def launches(self) -> list[Launch]:
        """Oldest first. It is empty unless the run `may_be_reused`, and aiotb has written to it."""
        files = self.listing.files
        if self.may_be_reused and (self.journals or any(file.home for file in files)):
            return launches_of(files, self.journals, self.sizes)
        return []

    @cached_property
    def experiments(self) -> Experiments:
        return Experiments(self.launches)

    @cached_property
    def replaced(self) -> dict[int, "OpenRun"]:
        """The experiments that had finished when another started over here, by their numbers."""
        runs, since = {}, -math.inf
        of_launches = {path for launch in self.launches for path in launch.paths}
        for number, paths, until in self.experiments.replaced:
            others = of_launches - paths
            sizes = {path: size for path, size in self.sizes.items() if path not in others}
            runs[number] = run = OpenRun(self.store, sizes, self.raw, self._cache)
            run.path, run.era = self.path + suffix_of(number), (since, until)
            since = until
        return runs

    def numbered(self, number: int) -> "OpenRun":
        if number not in self.replaced:
            names = " or ".join(run.path for run in self.replaced.values()) or self.path
            raise FileNotFoundError(
                f"there is no run at {self.path}@{number}; did you mean {names}?"
            )
        return self.replaced[number]

    @property
    def clashes(self) -> list[str]:
        """A sentence for each two jobs that had the run open at once, and logged the same key."""
        return clashes_among(self.launches)

    @property
    def status(self) -> Status:
        if not self.journals:
            return self.sources[0].status
        if self._status != "finished":  # any other may change while the listing stands
            self._status = outcome_of_run(self.journals).status
        return self._status

    @property
    def error(self) -> str | None:
        return outcome_of_run(self.journals).error

    @property
    def attempts(self) -> list[Attempt]:
        return attempts_of(self.journals, self.hparams_of)

    @cached_property
    def restart_times(self) -> list[float]:
        return restart_times(self._begun) or self.sources[0].restart_times

    @property
    def _begun(self) -> list[Journal]:
        """The journals of the latest experiment."""
        journals = (journal for folder in self.journals for journal in folder)
        set_aside = self.experiments.set_aside
        return [each for each in journals if each.path not in set_aside and each.has_begun]

    @property
    def hparams(self) -> dict[str, Any]:
        """The hparams that made the points, or an empty dict.

        They are the latest attempt's, unless that one has no point and has not finished. The
        processes that joined a run of wandb's stand-in add the names that those lack.
        """
        for source in self.sources:
            if source.hparams:
                return source.hparams
        given, added = self.experiments.credited_hparams(self.listing.files)
        if given:
            return given | {name: each for name, each in added.items() if name not in given}
        # An independent job under `srun` is taken for one rank of many, so its run has no rank 0.
        of_others = [each.hparams for each in self.attempts if each.rank and each.hparams]
        return of_others[-1] if of_others else added

    def hparams_of(self, journal: Journal) -> dict[str, Any]:
        """The hparams of one attempt, or an empty dict."""
        given = journal.hparams
        return self._verbatim_hparams.get(journal.attempt, {}) if given is None else given

    @cached_property
    def _verbatim_hparams(self) -> dict[str, dict[str, Any]]:
        """The hparams of each `SummaryWriter`, by attempt. They are in its event files alone."""
        by_attempt = {}
        for file in self.listing.files:
            with contextlib.suppress(FileNotFoundError):  # deleted since it was listed
                if file.home is None and file.contents.hparams:
                    by_attempt[file.notes.attempt] = file.contents.hparams
        return by_attempt

    @cached_property
    def labelling(self) -> Labelling:
        is_file = "" in self.sizes  # its labels lie beside it, where the listing did not look
        changes = Changes(self.store, is_file=is_file).read(None if is_file else self.sizes)
        if changes:  # labels and notes stay with their experiment, and the rest is the folder's
            since, until = self._its_era()
            of_folder = [Change(group=each.group, job_type=each.job_type) for each in changes]
            changes = [*of_folder, *(change for change in changes if since <= change.time < until)]
        return applied(changes, to=self.sources[0].labelling)

    @property
    def labels(self) -> tuple[str, ...]:
        return self.labelling.labels

    @property
    def note(self) -> str | None:
        return self.labelling.note

    @property
    def group(self) -> str | None:
        return self.labelling.group

    @property
    def job_type(self) -> str | None:
        return self.labelling.job_type

    def change_labels(self, change: Change) -> None:
        since, until = self._its_era()
        made = max(since, min(time(), math.nextafter(until, -math.inf)))
        Changes(self.store, is_file="" in self.sizes).add(change._replace(time=made))
        self.labelling = applied([change], to=self.labelling)

    def _its_era(self) -> tuple[float, float]:
        """The times between which this was the latest of the folder's listed experiments."""
        ends = [each.until for each in self.experiments.replaced]
        return self.era or (max(ends, default=-math.inf), math.inf)

    @property
    def definitions(self) -> dict[str, Definition]:
        """What `define` last said about each name."""
        files = naming_the_keys(self.listing.files, with_first=True)  # groups are defined once
        report_damage(files)
        said = [self.sources[0].definitions, *(file.contents.definitions for file in files)]
        return {name: found for each in said for name, found in each.items()}

    @property
    def damage(self) -> list[Damage]:
        """Each place that cannot be read. This reads all of the run's files."""
        for source in self.sources:
            for key in source.keys():
                source.series(key, raw=True)
        logs: list[EventFile | Source] = [*self.listing.files, *self.sources]
        return [each for log in logs for each in log.damage]

    @property
    def superseded(self) -> int:
        """How many stored scalars restarts have set aside, in the whole run."""
        loaded = (self.of_rank(None).stored(key, "scalar") for key in self.keys())
        in_events = (found.surviving() for found in loaded if found.key == found.source)
        in_sources = (each.series(key, raw=False) for each in self.sources for key in each.keys())
        return sum(found.superseded for found in chain(in_events, in_sources) if found is not None)

    def keys(self, kind: Kind = "scalar", patterns: Sequence[str] | None = None) -> list[Key]:
        """The keys of one kind, sorted. With patterns, only the keys that match one are given.

        A pattern is a name, a group or a glob. Files that can hold no match are not opened.
        """
        files = naming_the_keys(self.listing.matching(patterns))
        report_damage(files)
        keys = self.keys_in(files, kind)
        report_damage(self.sources)
        sought = tuple(patterns or ())
        return [key for key in keys if matches_any(key.name, sought)] if sought else keys

    def keys_in(self, files: Sequence[EventFile], kind: Kind) -> list[Key]:
        """The keys of these event files, and those that are in no event file."""
        files = [file for file in files if self.rank is None or file.rank == self.rank]
        keys = {key for file in files for key, held in file.labels if held == kind}
        in_sources = {key for each in self.sources if kind == "scalar" for key in each.keys()}
        if in_sources:  # a key that is logged both ways is listed once, as its events spell it
            keys |= in_sources - set(map(spelled, keys))
        return sorted(keys, key=lambda key: (key.name, key.split or ""))

    def scalars(self, name: str, split: str | None = None, *, x: str | None = None) -> Series:
        """A key's curve, with ranks merged per step. `KeyError` suggests other keys.

        `x` is "step", "time" or the name of another key. The default is the axis that the key was
        defined with, or else the step.
        """
        series = self._series(Key(name, split))
        defined = series.definition and series.definition.x
        if defined and (axis := self._axis(defined, split)) is not None:
            series = resumed_along(series, axis, () if self.raw else self.restart_times)
            if x in (None, defined):  # even a key that is named "step" or "time"
                return series
        x_name = x or defined or "step"
        if x_name in OWN_AXES:
            return along(series, x_name, self._clock_for(series) if x_name == "time" else None)
        axis = self._axis(x_name, split)
        if axis is None and x is not None:
            raise self.of_rank(None)._unknown(Key(x_name, split), "scalar")
        return along(series, x_name, axis)

    def _axis(self, name: str, split: str | None) -> Series | None:
        """The key that serves as an axis: of the curve's split, else of none, else of another."""
        whole = self.of_rank(None)  # the axis may be logged by another rank
        named = [key for key in whole.keys("scalar", [name]) if key.name == name]
        key = min(named, key=lambda key: (key.split != split, key.split is not None), default=None)
        return key and whole._series(key)

    def records(self, key: Key, kind: Kind) -> list[Record[Any]]:
        """A key's histograms, texts, tables or images, decoded, by step."""
        found, decode = self.find_placed(key, kind), _DECODERS[kind]
        if found is None:
            raise self._unknown(key, kind)
        return [Record(step, at, decode(value)) for step, at, value in found.values(raw=self.raw)]

    def find_placed(self, key: Key, kind: Kind) -> Stored | None:
        """As `find`, but where steps count calls to `wandb.log`, at the trainer's own steps."""
        found, whole = self.find(key, kind), self.of_rank(None)
        if not (found and found.parts) or self.raw or key.name.startswith("system/"):
            return found
        for axis in map(whole._series, whole.keys("scalar", _TRAINERS_STEPS)):
            if axis.definition and axis.definition.x == axis.key.name:
                return placed_along(found, axis, self.restart_times)
        return found

    def series_in_text(self, key: Key, *, raw: bool) -> Series | None:
        """A curve that no event file holds, from the first source that has it."""
        found = (source.series(key, self.rank, raw=raw) for source in self.sources)
        return next((series for series in found if series is not None), None)

    def stored(self, key: Key, kind: Kind) -> Stored:
        """All that the key's own files hold of it, superseded or not. It gives no warning."""
        return self._scope.stored(key, kind)

    def find(self, key: Key, kind: Kind) -> Stored | None:
        """The key's surviving points or, if the run is raw, all. None if it was never logged."""
        return self._scope.find(key, kind, raw=self.raw)

    @property
    def _scope(self) -> Scope:
        return Scope(self.listing, self.rank, self.experiments.set_aside)

    def _clock_for(self, series: Series) -> Clock:
        """A run counts from its first point if it has no attempts, or brought older times along."""
        if self._clock is not None and self._clock.covers(series.wall_times):
            return self._clock
        return Clock([self._first_point])

    @cached_property
    def _clock(self) -> Clock | None:
        @cache
        def last_writes() -> Array:
            return np.array([last_write(self.store, f.path, f.size) for f in self.listing.files])

        return clock_of(self._begun, last_writes)

    @cached_property
    def _first_point(self) -> float:
        whole = copy.copy(self)
        whole.rank, whole.raw = None, True
        times = (whole._series(key).wall_times for key in whole.keys())
        first = min((np.fmin.reduce(own, initial=math.inf) for own in times), default=math.inf)
        return float(first) if first < math.inf else 0.0

    def _series(self, key: Key) -> Series:
        large = None if self.raw else self._scope.reduced_block_by_block(key)
        if large is not None:
            return large
        found = self.find(key, "scalar")
        if found is not None:
            return found.series(raw=self.raw)
        series = self.series_in_text(key, raw=self.raw)
        if series is not None:
            report_damage(self.sources)
            return replace(series, definition=series.definition or self.definitions.get(key.name))
        raise self._unknown(key, "scalar")

    def _unknown(self, key: Key, kind: Kind) -> KeyError:
        keys, rank = self.of_rank(None).keys_in(self.listing.files, kind), self.rank
        names = difflib.get_close_matches(str(key.name), {known.name for known in keys}, cutoff=0.5)
        near = [known for name in names for known in keys if known.name == name and known != key]
        message = f"no {kind} {key}{'' if rank is None else f' on rank {rank}'} in {self.path}"
        if near:
            return KeyError(f"{message}; did you mean {' or '.join(map(str, near[:6]))}?")
        return KeyError(f"{message}; keys() lists the {len(keys)} that it has")


def _sources(store: Store, sizes: dict[str, int], files: list[EventFile]) -> list[Source]:
    """Text logs may lie beside event files. A metric file counts only if there is no other log."""
    others = sorted(sizes.keys() - {file.path for file in files})
    text_logs = TextLogs(store, others, beside_events=bool(files))
    has_journals = any(path.endswith(".journal") for path in others)
    is_text_log = "" in sizes and text_logs.files and MetricFile(store, "").is_console
    has_other_logs = files or has_journals or is_text_log or text_logs.has_epochs()
    metric_file = None if has_other_logs else metric_file_of(store, sizes)
    return [text_logs] if metric_file is None else [metric_file, text_logs]
