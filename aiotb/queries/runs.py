"""`read` and `read_runs`, and the `Run` and `Runs` that they return.

These are the public faces of `OpenRun` and of the questions in this folder. They hold the
documentation and check the arguments. The rest of aiotb uses what lies behind them directly.
"""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, TypeVar, get_args

from aiotb.attempts.status import Attempt, Status
from aiotb.format import media
from aiotb.format.points import Definition, Key, Kind
from aiotb.pickles import public, restore
from aiotb.queries import bands, conditions, grouping, plotting
from aiotb.queries.bands import Bins, Spread
from aiotb.queries.charts import View
from aiotb.queries.frames import leaderboard_frame, points_frame
from aiotb.queries.keys import SeveralSplitsError, listed
from aiotb.queries.leaderboard import At, Question, leaderboard
from aiotb.queries.notebook import run_as_html, runs_as_html
from aiotb.reading.finding import Place
from aiotb.reading.opened import OpenRun, Record, open_run, open_runs
from aiotb.reading.series import Series, writable
from aiotb.storage import Location, StorageOptions, Store

if TYPE_CHECKING:
    import pandas
    from matplotlib.figure import Figure

T = TypeVar("T")


class _BestFields(NamedTuple):
    name: str
    step: int
    value: float


@public
class Best(_BestFields):
    """The name of the best run, and the point that made it so."""

    higher_is_better: bool = True
    """Which way was taken. It is no part of the tuple, which programs unpack as three."""

    def __repr__(self) -> str:
        fields = f"name={self.name!r}, step={self.step}, value={self.value}"
        return f"Best({fields}, higher_is_better={self.higher_is_better})"


def read(
    path: Location, *, raw: bool = False, storage_options: StorageOptions | None = None
) -> "Run":
    """Open a run: a directory, a URL, one event file, or a run in memory.

    The run is listed now and read later, as far as it had been written now. With `raw`, series
    hold every stored point in file order: superseded ones too, with nothing reduced or merged.
    `storage_options` go to the fsspec file system behind a URL, as in pandas.
    """
    return Run(open_run(path, raw=raw, storage_options=storage_options))


def read_runs(
    where: Place | Iterable[Place],
    *,
    raw: bool = False,
    storage_options: StorageOptions | None = None,
) -> "Runs":
    """Open every run in a folder, at a URL, that matches a glob, or in several of these.

    Each place is listed once, now, and `FileNotFoundError` names one that holds no run. `raw` and
    `storage_options` are as for `read`.
    """
    runs = open_runs(where, raw=raw, storage_options=storage_options)
    return Runs({name: Run(opened) for name, opened in runs.items()})


@public
class Run:
    """A stored run, as `read` returns it. Each call reports the damage that it meets."""

    def __init__(self, opened: OpenRun) -> None:
        self.path = opened.path
        self._opened = opened

    def __repr__(self) -> str:
        return f"<Run {self.path!r}>"

    def __reduce__(self) -> tuple[Any, ...]:
        """A pickle holds the run's listing, and nothing that has been read."""
        opened = self._opened
        return restore, ("run", opened.store, opened.sizes, opened.raw, opened.path, opened.era)

    def _repr_html_(self) -> str:
        return run_as_html(self._opened)

    def keys(
        self, kind: Literal["scalar", "histogram", "text", "table", "image"] = "scalar"
    ) -> list[Key]:
        """The keys that hold this kind of record, sorted, even if all of it is superseded."""
        if kind not in get_args(Kind):
            raise ValueError(f"kind must be one of {get_args(Kind)[:-1]}, not {kind!r}")
        return self._opened.keys(kind)

    def scalars(
        self, name: str, split: str | None = None, *, rank: int | None = None, x: str | None = None
    ) -> Series:
        """A key's curve. Ranks are merged per step, unless `rank` picks one.

        Here and in the other calls, a name without a split means its only split.
        `x` chooses the axis that `Series.x` holds: "step", "time" or the name of another key. The
        default is the axis that the key was defined with, or else the step.
        """
        run = self._opened.of_rank(rank)
        series = self._in_only_split(Key(name, split), "scalar", lambda key: run.scalars(*key, x=x))
        return writable(series)

    def histograms(
        self, name: str, split: str | None = None, *, rank: int | None = None
    ) -> list[Record[media.Histogram]]:
        """A key's histograms, by step."""
        return self._records(name, split, rank, "histogram")

    def texts(
        self, name: str, split: str | None = None, *, rank: int | None = None
    ) -> list[Record[str]]:
        """A key's texts, by step."""
        return self._records(name, split, rank, "text")

    def tables(
        self, name: str, split: str | None = None, *, rank: int | None = None
    ) -> list[Record[list[dict[str, Any]]]]:
        """A key's tables, by step, each as the list of its rows."""
        return self._records(name, split, rank, "table")

    def images(
        self, name: str, split: str | None = None, *, rank: int | None = None
    ) -> list[Record[list[bytes]]]:
        """A key's images, by step, each as the bytes of a PNG, JPEG or GIF file."""
        return self._records(name, split, rank, "image")

    @property
    def definitions(self) -> dict[str, Definition]:
        """What `define` last said about each name."""
        return self._opened.definitions

    @property
    def labels(self) -> tuple[str, ...]:
        """What `aiotb.label` has added, and the tags of a wandb run, sorted."""
        return self._opened.labels

    @property
    def note(self) -> str | None:
        """What `aiotb.label` has noted, or the notes of a wandb run."""
        return self._opened.note

    @property
    def hparams(self) -> dict[str, Any]:
        """The latest attempt's hyperparameters, as they were given; empty if there are none."""
        return self._opened.hparams

    @property
    def status(self) -> Status:
        """How the latest attempt stands now; with several ranks, how the worst of them does.

        It is "running", "finished", "failed" (an exception), "interrupted" (Ctrl-C, a cancellation
        or a handled SIGTERM), "killed" (it died of a signal) or "unknown" (not recorded).
        """
        return self._opened.status

    @property
    def error(self) -> str | None:
        """The traceback that ended the latest attempt, or its stack at a fatal signal.

        With several ranks, it is that of the rank that went wrong first, which it names.
        """
        return self._opened.error

    @property
    def attempts(self) -> list[Attempt]:
        """Each opening of the run by each rank, oldest first. Copies and appenders are left out."""
        return self._opened.attempts

    @property
    def superseded(self) -> int:
        """How many stored scalars restarts have set aside, in the whole run."""
        return self._opened.superseded

    def to_pandas(self, *, wide: bool = False) -> "pandas.DataFrame":
        """Every scalar: one row a point or, if `wide`, one row a step and one column a key."""
        frame = points_frame({"": self._opened}, wide=wide)
        return frame.droplevel("run") if wide else frame.drop(columns="run")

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

        groups = {"": {self.path: self._opened}}
        return figure(plotting.charts(groups, listed(keys), View(x, split, smooth)), log=log)

    def _records(self, name: str, split: str | None, rank: int | None, kind: Kind) -> list[Any]:
        run = self._opened.of_rank(rank)
        return self._in_only_split(Key(name, split), kind, lambda key: run.records(key, kind))

    def _in_only_split(self, key: Key, kind: Kind, get: Callable[[Key], T]) -> T:
        """What the key holds. A name without a split means its only split."""
        try:
            return get(key)
        except KeyError:
            named = [each for each in self._opened.keys(kind, [key.name]) if each.name == key.name]
            if key.split is not None or len(named) != 1:
                raise
        return get(named[0])


def restored_run(
    store: Store, sizes: dict[str, int], raw: bool, path: str, era: tuple[float, float] | None
) -> Run:
    opened = OpenRun(store, sizes, raw)
    opened.path, opened.era = path, era
    return Run(opened)


@public
class Runs(Mapping[str, Run]):
    """Runs by name. Any mapping of names to runs makes one, such as a selection from another."""

    def __init__(self, runs: Mapping[str, Run]) -> None:
        self._runs = dict(runs)
        self._opened = {name: run._opened for name, run in self._runs.items()}

    def __reduce__(self) -> tuple[Any, ...]:
        return Runs, (self._runs,)

    def __getitem__(self, name: str) -> Run:
        return self._runs[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._runs)

    def __len__(self) -> int:
        return len(self._runs)

    def __repr__(self) -> str:
        return f"<Runs {list(self)!r}>"

    def _repr_html_(self) -> str:
        return runs_as_html(self._opened)

    def summary(
        self,
        keys: str | Sequence[str] | None = None,
        *,
        last: int = 1,
        best: bool = False,
        at: At | None = None,
        over: str | Sequence[str] = (),
        baseline: str | Sequence[str] = (),
        sort: str | None = None,
        split: str | None = None,
        group_by: str | Sequence[str] = (),
        higher_is_better: bool | None = None,
    ) -> "pandas.DataFrame":
        """A row for each run, best first: the table of `aiotb compare`, indexed by name.

        Its columns are the status, the step, the hparams that differ, and the mean of each key's
        `last` points. `keys` are names, groups or globs. Rows are ranked by `sort` or else by the
        first key. Short, diverged and empty runs come last, and the column `mark` then names them.
        `attrs["ranked_by"]` says which way is better, and `attrs["notes"]` what was done.

        `best` takes the ranked key's best point, and the other keys at that step. `at` takes the
        values at or before a place: 500 on the ranked key's axis, `{"tokens": 2e9}`, or "common".

        With `over="seed"` or `group_by`, there is a row for each group, and each key also has
        "<key> std" and "<key> count". With a `baseline` such as "lr=0.1", it also has "<key>
        difference" and Welch's 95% interval, "<key> low" and "<key> high", which need SciPy.
        """
        question = Question(
            keys=listed(keys),
            last=last,
            best=best,
            at=at,
            over=listed(over),
            group_by=listed(group_by),
            baseline=listed(baseline),
            sort=sort,
            split=split,
            higher_is_better=higher_is_better,
        )
        try:
            return leaderboard_frame(leaderboard(self._opened, question))
        except SeveralSplitsError as error:
            raise ValueError(f"{error}: choose one with split=") from None

    def plot(
        self,
        keys: str | Sequence[str] | None = None,
        *,
        split: str | None = None,
        x: str | None = None,
        over: str | Sequence[str] = (),
        group_by: str | Sequence[str] = (),
        band: bool = False,
        bins: Bins = "auto",
        smooth: float = 0.0,
        log: bool = False,
    ) -> "Figure":
        """As `Run.plot`, with a curve for each run. The legend names the hparams that differ.

        With `over` or `group_by`, each group is drawn as its mean within one standard deviation;
        with `band`, all the runs are. `bins` is as for `spread`.
        """
        from aiotb.render.figures import figure

        groups = plotting.lines_of(self._opened, listed(over), listed(group_by), band)
        view = View(x, split, smooth, bins=bins)
        return figure(plotting.charts(groups, listed(keys), view), log=log)

    def where(
        self,
        predicate: str | Callable[[Run], object] | None = None,
        /,
        *more: str | Callable[[Run], object],
        **hparams: Any,
    ) -> "Runs":
        """The runs that meet every condition, such as "lr<0.01", and satisfy every function.

        `seed=1` is short for "seed=1". A nested hparam is "optimizer/lr=0.1", `optimizer={"lr":
        0.1}` or, if no other ends so, `lr=0.1`. `KeyError` names a column that no run has.
        """
        tests = more if predicate is None else (predicate, *more)
        texts = [test for test in tests if isinstance(test, str)]
        equalities = [conditions.equal(*pair) for pair in grouping.flat(hparams).items()]
        chosen = conditions.meeting(self._opened, [*texts, *equalities])
        functions = [test for test in tests if not isinstance(test, str)]
        return Runs({name: self[name] for name in chosen if all(f(self[name]) for f in functions)})

    def group_by(self, *hparams: str) -> dict[tuple[Any, ...], "Runs"]:
        """The runs under each tuple of these hparams' values, in the order of those values.

        A run that lacks one has None for it, and a list is given as a tuple. `KeyError` names an
        hparam that no run has.
        """
        profiles = grouping.profiles_of(self._opened)
        known = grouping.hparam_names(profiles.values())
        members: dict[tuple[Any, ...], list[str]] = {}
        columns = [grouping.groupable(name, known) for name in hparams if profiles]
        for group in grouping.grouped(profiles.values(), group_by=hparams)[0]:
            values = (group.hparams.get(column.removeprefix("hparams/")) for column in columns)
            members.setdefault(tuple(map(grouping.hashable, values)), []).extend(group.runs)
        return {values: Runs({name: self[name] for name in own}) for values, own in members.items()}

    def scalars(
        self, name: str, split: str | None = None, *, x: str | None = None
    ) -> dict[str, Series]:
        """A key's curve in each run that has it. `KeyError` if none does.

        Here and in the other calls of `Runs`, a name without a split means its only split.
        """
        split = self._only_split(name) if split is None else split
        curves, misses = {}, []
        for run_name, run in self.items():
            try:
                curves[run_name] = writable(run._opened.scalars(name, split, x=x))
            except KeyError as error:
                misses.append(error.args[0])
        if not curves:
            raise KeyError(": ".join([f"none of the {len(self)} runs has {name!r}", *misses[:1]]))
        return curves

    def best(
        self,
        name: str,
        split: str | None = None,
        *,
        higher_is_better: bool | None = None,
        last: int = False,
    ) -> Best | None:
        """The run with the best point or, if `last`, the best last point; the first among equals.

        `last=5` takes the mean of the last five points, as in `summary`.
        It is the first row of `summary`, so a run that has diverged by then wins only if all have.
        NaN never wins, and the result is None if there is nothing else.
        """
        key = Key(name, self._only_split(name) if split is None else split)
        question = Question([key], last=last or 1, best=not last, higher_is_better=higher_is_better)
        try:
            board = leaderboard(self._opened, question)
        except ValueError as error:
            raise KeyError(f"none of the {len(self)} runs has {name!r}: {error}") from None
        for row in board.rows:
            (value,) = row.metrics.values()
            if row.step is not None and value is not None and not math.isnan(value):
                best = Best(row.name, row.step, value)
                best.higher_is_better = board.columns[0].direction.higher_is_better
                return best
        return None

    def spread(
        self, name: str, split: str | None = None, *, bins: Bins = None, x: str | None = None
    ) -> Spread:
        """A key's mean, deviation and n across the runs, in which each run counts once.

        Without `bins`, a run counts at the steps that it logged. For seeds that log at different
        steps, `bins="auto"` also reads each run at the others' steps, between its own points. That
        is the default where the axis `x` is not the step. `bins=40` divides the axis into 40 equal
        parts, and averages each run in each.
        """
        curves = bands.on_one_axis(list(self.scalars(name, split, x=x).values()))
        if bins is None and curves[0].x_name != "step":
            bins = "auto"
        return bands.band(((each.x, each.values, each.counts) for each in curves), bins)

    def differing_hparams(self) -> dict[str, dict[str, Any]]:
        """For each run, the hparams that not all runs share. Nested names read "model/depth"."""
        return grouping.differing({n: grouping.hparams_of(run) for n, run in self._opened.items()})

    def to_pandas(self, *, wide: bool = False) -> "pandas.DataFrame":
        """As `Run.to_pandas`, with the run as the first column or, if `wide`, index level."""
        return points_frame(self._opened, wide=wide)

    def _only_split(self, name: str) -> str | None:
        found = {key for run in self._opened.values() for key in run.keys("scalar", [name])}
        keys = [key for key in found if key.name == name]
        if not keys or (name, None) in keys:
            return None
        if len(keys) > 1:
            raise KeyError(f"{SeveralSplitsError(keys)}: name one of them")
        return keys[0].split
