"""`read`, and the run that it returns."""

import difflib
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Generic, Literal, NamedTuple, TypeVar, get_args

from aiotb.attempts.status import Attempt, Status, attempts_of, outcome_of_run
from aiotb.format import media
from aiotb.format.points import Definition, Key, Kind
from aiotb.format.schema import Message
from aiotb.queries import plotting
from aiotb.queries.patterns import interest, keys_matching, listed
from aiotb.reading import stored
from aiotb.reading.event_file import EventFile
from aiotb.reading.listing import root_of
from aiotb.reading.run_files import RunFiles, report_damage
from aiotb.reading.series import OVERVIEW, OWN_AXES, Series, along, overview
from aiotb.render import html
from aiotb.render.wording import label
from aiotb.storage import Location, StorageOptions, Store, store_at

if TYPE_CHECKING:
    import pandas
    from matplotlib.figure import Figure

T = TypeVar("T")

_MOST_KEYS_SHOWN = 40  # in a notebook


class Record(NamedTuple, Generic[T]):
    """A histogram, a text or some images, and when they were logged."""

    step: int
    wall_time: float
    value: T


def read(
    path: Location, *, raw: bool = False, storage_options: StorageOptions | None = None
) -> "Run":
    """Open a run: a directory, a URL, one event file, or a run in memory.

    The run is listed now and read later, as far as it had been written now. With `raw`, series
    hold every stored point in file order: superseded ones too, with nothing reduced or merged.
    `storage_options` go to the fsspec file system behind a URL, as in pandas.
    """
    store = store_at(path, storage_options)
    return Run(store, store.walk(), raw)


class Run:
    """A stored run, as `read` returns it. Each call reports the damage that it meets."""

    def __init__(self, store: Store, sizes: dict[str, int], raw: bool = False) -> None:
        self.path = store.location
        self._files = RunFiles(store, sizes, raw)

    def __repr__(self) -> str:
        return f"<Run {self.path!r}>"

    def _repr_html_(self) -> str:
        keys, rows = self.keys(), []
        for key in sorted(keys, key=lambda key: interest(key.name))[:_MOST_KEYS_SHOWN]:
            series = self._series(key, None)
            trend = html.curve(series.steps, series.values, width=160, height=24)
            rows.append([label(key), *overview(series), trend])
        caption = f"{self.path}: {self.status}"
        if len(keys) > len(rows):
            caption += f"; {len(rows)} of its {len(keys):,} keys"
        return html.table(caption, ["key", *OVERVIEW, "trend"], rows)

    def keys(
        self, kind: Literal["scalar", "histogram", "text", "table", "image"] = "scalar"
    ) -> list[Key]:
        """The keys that hold this kind of record, sorted, even if all of it is superseded."""
        if kind not in get_args(Kind):
            raise ValueError(f"kind must be one of {get_args(Kind)[:-1]}, not {kind!r}")
        report_damage(self._files.listing.files)
        return self._files.keys(kind)

    def scalars(
        self, name: str, split: str | None = None, *, rank: int | None = None, x: str | None = None
    ) -> Series:
        """A key's curve. Ranks are merged per step, unless `rank` picks one.

        `x` chooses the axis that `Series.x` holds: "step", "time" or the name of another key. The
        default is the axis that the key was defined with, or else the step.
        """
        series = self._series(Key(name, split), rank)
        x_name = x or (series.definition and series.definition.x) or "step"
        if x_name in OWN_AXES:
            return along(series, x_name)
        axis = _axis_key(x_name, split, keys_matching(self._files, [x_name]))
        if axis is None and x is not None:
            raise self._unknown(Key(x_name, split), "scalar", None)
        return along(series, x_name, axis and self._series(axis, None))

    def histograms(
        self, name: str, split: str | None = None, *, rank: int | None = None
    ) -> list[Record[media.Histogram]]:
        """A key's histograms, by step."""
        return self._records(Key(name, split), "histogram", rank, media.decode_histogram)

    def texts(
        self, name: str, split: str | None = None, *, rank: int | None = None
    ) -> list[Record[str]]:
        """A key's texts, by step."""
        return self._records(Key(name, split), "text", rank, media.decode_text)

    def tables(
        self, name: str, split: str | None = None, *, rank: int | None = None
    ) -> list[Record[list[dict[str, Any]]]]:
        """A key's tables, by step, each as the list of its rows."""
        return self._records(Key(name, split), "table", rank, media.decode_table)

    def images(
        self, name: str, split: str | None = None, *, rank: int | None = None
    ) -> list[Record[list[bytes]]]:
        """A key's images, by step, each as the bytes of a PNG, JPEG or GIF file."""
        return self._records(Key(name, split), "image", rank, media.decode_images)

    @property
    def definitions(self) -> dict[str, Definition]:
        """What `define` last said about each name."""
        files = self._files.listing.files
        report_damage(files)
        return {name: found for file in files for name, found in file.contents.definitions.items()}

    @property
    def hparams(self) -> dict[str, Any]:
        """The latest attempt's hyperparameters, as they were given; empty if there are none."""
        if self._files.metric_file:
            return self._files.metric_file.hparams
        files = list(filter(_may_hold_hparams, self._files.listing.files))
        report_damage(files)
        for file in reversed(files):
            if file.contents.hparams:
                return file.contents.hparams
        # An independent job under `srun` is taken for one rank of many, so its run has no rank 0.
        of_others = [each.hparams for each in self.attempts if each.rank and each.hparams]
        return of_others[-1] if of_others else {}

    @property
    def status(self) -> Status:
        """How the latest attempt stands now; with several ranks, how the worst of them does.

        It is "running", "finished", "failed" (an exception), "interrupted" (Ctrl-C, a cancellation
        or a handled SIGTERM), "killed" (gone without a word) or "unknown" (not recorded).
        """
        return outcome_of_run(self._files.journals).status

    @property
    def error(self) -> str | None:
        """The type, message and traceback of the exception that ended the latest attempt."""
        return outcome_of_run(self._files.journals).error

    @property
    def attempts(self) -> list[Attempt]:
        """Each opening of the run by each rank, oldest first. Copies and appenders are left out."""
        return attempts_of(self._files.journals, self._files.hparams_of)

    @property
    def superseded(self) -> int:
        """How many stored scalars restarts have set aside, in the whole run."""
        loaded = (stored.load(key, "scalar", self._files.listing.candidates) for key in self.keys())
        return sum(found.surviving().superseded for found in loaded if found.key == found.source)

    def to_pandas(self, *, wide: bool = False) -> "pandas.DataFrame":
        """Every scalar: one row a point or, if `wide`, one row a step and one column a key."""
        from aiotb.queries.frames import to_frame

        keys = self.keys()
        return to_frame([self.scalars(*key) for key in keys], wide=wide)

    def plot(
        self,
        keys: str | Sequence[str] | None = None,
        *,
        split: str | None = None,
        x: str | None = None,
        smooth: float = 0.0,
        log: bool = False,
    ) -> "Figure":
        """A matplotlib figure with a chart of each name that `keys` selects, up to 24.

        `keys` are names, groups or globs, and `x` is as for `scalars`. `smooth` is the weight of a
        moving average, from 0 to below 1, and `log` makes the value axis logarithmic.
        """
        from aiotb.render.figures import figure

        source = plotting.Source("", self._files, self.scalars)
        charts = plotting.charts([source], listed(keys), split=split, x=x)
        return figure(charts, smooth=smooth, log=log)

    def _series(self, key: Key, rank: int | None) -> Series:
        large = self._files.reduced_block_by_block(key, rank)
        if large is not None:
            return large
        found = self._files.find(key, "scalar", rank)
        if found is not None:
            return found.series(raw=self._files.raw)
        series = self._files.series_in_text(key, rank, raw=self._files.raw)
        if series is not None:
            return replace(series, definition=self.definitions.get(key.name))
        raise self._unknown(key, "scalar", rank)

    def _records(
        self, key: Key, kind: Kind, rank: int | None, decode: Callable[[Message], T]
    ) -> list[Record[T]]:
        found = self._files.find(key, kind, rank)
        if found is None:
            raise self._unknown(key, kind, rank)
        return [
            Record(step, at, decode(value)) for step, at, value in found.values(raw=self._files.raw)
        ]

    def _unknown(self, key: Key, kind: Kind, rank: int | None) -> KeyError:
        keys = self._files.keys(kind)
        names = difflib.get_close_matches(str(key.name), {known.name for known in keys}, cutoff=0.5)
        near = [known for name in names for known in keys if known.name == name and known != key]
        message = f"no {kind} {key}{'' if rank is None else f' on rank {rank}'} in {self.path}"
        if near:
            return KeyError(f"{message}; did you mean {' or '.join(map(str, near[:6]))}?")
        return KeyError(f"{message}; keys() lists the {len(keys)} that it has")


def _may_hold_hparams(file: EventFile) -> bool:
    """A logger keeps the run's hparams in rank 0's file at the top. Others keep theirs anywhere."""
    if file.home is None:
        return True
    return file.hinted_rank == 0 and root_of(file) == file.directory


def _axis_key(name: str, split: str | None, keys: Sequence[Key]) -> Key | None:
    """The key that serves as the axis: of the curve's split, else of none, else of another."""
    named = [key for key in keys if key.name == name]
    return min(named, key=lambda key: (key.split != split, key.split is not None), default=None)


def files_of(run: Run) -> RunFiles:
    """What lies behind a run, for the parts of aiotb that need more than its public calls."""
    return run._files
