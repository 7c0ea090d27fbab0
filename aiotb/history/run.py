"""`read`, and the run that it returns."""

import difflib
import itertools
import sys
import traceback
import warnings
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Generic, Literal, NamedTuple, TypeVar, get_args

from aiotb.errors import DamageWarning
from aiotb.format import media
from aiotb.format.points import Definition, Key, Kind
from aiotb.format.schema import Message
from aiotb.history import stored
from aiotb.history.event_file import EventFile
from aiotb.history.listing import Listing, event_files, root_of
from aiotb.history.series import Series
from aiotb.history.text_logs import TextLogs, spelled
from aiotb.storage import Location, Store, store_at

if TYPE_CHECKING:
    import pandas

T = TypeVar("T")

_MOST_REPORTS = 10  # for one file in one call


class Record(NamedTuple, Generic[T]):
    """A histogram, a text or some images, and when they were logged."""

    step: int
    wall_time: float
    value: T


def read(path: Location, *, raw: bool = False) -> "Run":
    """Open a run: a directory, a URL, one event file, or a run in memory.

    The run is listed now and read later, as far as it had been written now. With `raw`, series
    hold every stored point in file order: superseded ones too, with nothing reduced or merged.
    """
    store = store_at(path)
    return Run(store, store.walk(), raw)


class Run:
    """A stored run, as `read` returns it. Each call reports the damage that it meets."""

    def __init__(self, store: Store, sizes: dict[str, int], raw: bool = False) -> None:
        self.path = store.location
        self._raw = raw
        files = event_files(store, sizes)
        self._listing = Listing(_of_one_run(files, store))
        self._text_logs = TextLogs(store, sorted(sizes.keys() - {file.path for file in files}))

    def __repr__(self) -> str:
        return f"<Run {self.path!r}>"

    def keys(self, kind: Literal["scalar", "histogram", "text", "image"] = "scalar") -> list[Key]:
        """The keys that hold this kind of record, sorted."""
        if kind not in get_args(Kind):
            raise ValueError(f"kind must be 'scalar', 'histogram', 'text' or 'image', not {kind!r}")
        _report(self._listing.files)
        return self._keys(kind)

    def scalars(self, name: str, split: str | None = None, *, rank: int | None = None) -> Series:
        """A key's curve. Ranks are merged per step, unless `rank` picks one."""
        key = Key(name, split)
        found = self._find(key, "scalar", rank)
        if found is not None:
            return found.series(raw=self._raw)
        if (series := self._text_logs.series(key, rank, raw=self._raw)) is not None:
            return replace(series, definition=self.definitions.get(name))
        raise self._unknown(key, "scalar", rank)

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

    def images(
        self, name: str, split: str | None = None, *, rank: int | None = None
    ) -> list[Record[list[bytes]]]:
        """A key's images, by step, each as the bytes of a PNG, JPEG or GIF file."""
        return self._records(Key(name, split), "image", rank, media.decode_images)

    @property
    def definitions(self) -> dict[str, Definition]:
        """What `define` last said about each name."""
        _report(files := self._listing.files)
        return {name: found for file in files for name, found in file.contents.definitions.items()}

    @property
    def hparams(self) -> dict[str, Any]:
        """The latest attempt's hyperparameters, as they were given; empty if there are none."""
        files = [file for file in self._listing.files if not (file.home and file.hinted_rank)]
        # A native logger keeps them at the top of the run, where a key's own file never is.
        files = [file for file in files if file.home is None or root_of(file) == file.directory]
        _report(files)
        return next((f.contents.hparams for f in reversed(files) if f.contents.hparams), None) or {}

    @property
    def superseded(self) -> int:
        """How many stored scalars restarts have set aside, in the whole run."""
        loaded = (stored.load(key, "scalar", self._listing.candidates) for key in self.keys())
        return sum(found.surviving().superseded for found in loaded if found.key == found.source)

    def to_pandas(self, *, wide: bool = False) -> "pandas.DataFrame":
        """Every scalar: one row a point or, if `wide`, one row a step and one column a key."""
        from aiotb.history.frames import to_frame

        keys = self.keys()
        return to_frame([self.scalars(*key) for key in keys], wide=wide)

    def _keys(self, kind: Kind) -> list[Key]:
        keys = {key for file in self._listing.files for key, held in file.labels if held == kind}
        if kind == "scalar" and (in_text := self._text_logs.keys()):
            keys |= set(in_text) - set(map(spelled, keys))
        return sorted(keys, key=lambda key: (key.name, key.split or ""))

    def _find(self, key: Key, kind: Kind, rank: int | None) -> stored.Stored | None:
        found = stored.load(key, kind, lambda key: _of_rank(self._listing.candidates(key), rank))
        if not (found.parts or any((key, kind) in file.labels for file in found.files)):
            # A renamed file no longer says what it holds, so the whole run is the last resort.
            found = stored.load(key, kind, lambda _: _of_rank(self._listing.files, rank))
        _report(found.files)
        if rank is not None:
            found = found._replace(parts=[part for part in found.parts if part.file.rank == rank])
        held = (file for file in found.files if rank in (None, file.rank))
        if not found.parts and not any((key, kind) in file.labels for file in held):
            return None
        if not self._raw:
            found = found.surviving()
            for message in found.inferred:
                _warn(message, UserWarning)
        return found

    def _records(
        self, key: Key, kind: Kind, rank: int | None, decode: Callable[[Message], T]
    ) -> list[Record[T]]:
        if (found := self._find(key, kind, rank)) is None:
            raise self._unknown(key, kind, rank)
        return [Record(step, at, decode(value)) for step, at, value in found.values(raw=self._raw)]

    def _unknown(self, key: Key, kind: Kind, rank: int | None) -> KeyError:
        keys = self._keys(kind)
        names = difflib.get_close_matches(str(key.name), {known.name for known in keys}, cutoff=0.5)
        near = [known for name in names for known in keys if known.name == name and known != key]
        message = f"no {kind} {key}{'' if rank is None else f' on rank {rank}'} in {self.path}"
        if near:
            return KeyError(f"{message}; did you mean {' or '.join(map(str, near[:6]))}?")
        return KeyError(f"{message}; keys() lists the {len(keys)} that it has")


def _of_one_run(files: list[EventFile], store: Store) -> list[EventFile]:
    roots = [root_of(file) for file in files]
    runs = sorted({root for root in roots if root is not None})
    if "" in runs:  # other runs may be nested in this one
        return [file for file, root in zip(files, roots, strict=True) if not root]
    if runs:  # other producers' files beside it are runs too
        outside = (file for file in files if not f"{file.directory}/".startswith(f"{runs[0]}/"))
        runs = sorted({*runs, *(file.directory or "." for file in outside if file.home is None)})
    if len(runs) > 1:
        raise ValueError(
            f"{store.location} holds {len(runs)} runs ({', '.join(runs[:3])}"
            f"{', ...' * (len(runs) > 3)}): read one of them, or all with aiotb.read_runs"
        )
    return files


def _of_rank(files: Sequence[EventFile], rank: int | None) -> Sequence[EventFile]:
    """Rank 0's files have a say too: they supersede ranks that are gone."""
    return files if rank is None else [file for file in files if file.hinted_rank in (0, rank)]


def _report(files: Iterable[EventFile]) -> None:
    for file in files:
        reports = file.damage_reports()
        if len(reports) > _MOST_REPORTS:
            del reports[_MOST_REPORTS:]
            reports[-1] += ", and in more places that `aiotb check` lists"
        for report in reports:
            _warn(report, DamageWarning)


def _warn(message: str, category: type[Warning]) -> None:
    """Attributed to the first caller outside aiotb."""
    modules = (
        frame.f_globals.get("__name__", "") for frame, _ in traceback.walk_stack(sys._getframe())
    )
    inside = itertools.takewhile(lambda module: module.startswith("aiotb."), modules)
    warnings.warn(message, category, stacklevel=1 + len(list(inside)))
