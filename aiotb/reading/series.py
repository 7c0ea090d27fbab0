"""A curve, and the questions that one curve can answer."""

from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar, get_args

import numpy as np
from numpy.typing import NDArray

from aiotb.format.points import NO_EPOCH, Array, Definition, Key, Reduction, reduced_names
from aiotb.format.totals import Totals
from aiotb.pickles import public
from aiotb.reading.direction import direction, higher_is_better_for
from aiotb.render import html
from aiotb.render.lines import Chart, Quantity, line_of, smoothed
from aiotb.render.wording import label, number

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from aiotb.attempts.clock import Clock

S = TypeVar("S", bound="Series")

ARRAYS = "steps", "values", "wall_times", "counts", "epochs"  # of a series, in order
OWN_AXES = "step", "time"  # every point has these; any other axis is the name of a key
OVERVIEW = "last", "at step", "best", "at step", "count"  # the headings for `overview`


@public
class Point(NamedTuple):
    """One point of a series."""

    step: int
    value: float
    epoch: int


@public
@dataclass(frozen=True, eq=False)
class Series:
    """A key's scalars as NumPy arrays of one length, ordered by step unless the run is raw."""

    key: Key
    steps: NDArray[np.int64]
    values: NDArray[np.float64]
    wall_times: NDArray[np.float64]
    counts: NDArray[np.int64]
    """The weight of each value in a mean."""
    epochs: NDArray[np.int64]
    """The epoch that each point was logged in; -1 before any was marked."""
    definition: Definition | None = None
    ranks: tuple[int, ...] = (0,)
    """The ranks that it comes from. If there are several, they were merged per step."""
    late: int = 0
    """How many of its points TensorBoard does not show, since they came too late."""
    superseded: int = 0
    """How many stored points a restart has set aside."""
    x_name: str = "step"
    """What `x` holds: "step", "time" or the name of another key."""
    _axis: "Series | Clock | None" = field(default=None, repr=False)  # None if it was not logged

    def __len__(self) -> int:
        return len(self.steps)

    def _repr_html_(self) -> str:
        picture = html.curve(self.steps, self.values, width=360, height=100)
        return html.table(label(self.key), [*OVERVIEW, "trend"], [[*overview(self), picture]])

    @property
    def x(self) -> NDArray[Any]:
        """Each point's place on the axis that `x_name` names.

        For "time", that is the seconds for which the run had been running. For a key, it is the
        value that was logged in the same call, or else that key's latest value at or before the
        point's step, and NaN before its first.
        """
        if isinstance(self._axis, Series):
            return _paired(self, self._axis)
        if self._axis is not None:
            return self._axis.running_times(self.wall_times)
        return self.steps if self.x_name == "step" else np.full(len(self), np.nan)

    @property
    def higher_is_better(self) -> bool:
        """As defined, or else as the last known word of the name suggests, or else true."""
        return higher_is_better_for(self.key.name, self.definition)

    def best(self, higher_is_better: bool | None = None) -> Point | None:
        """The best point, the earliest among equals. NaN never is; None if there is no other.

        Where the steps only count calls to `wandb.log`, its step is the trainer's own.
        """
        if np.isnan(self.values).all():
            return None
        higher = self.higher_is_better if higher_is_better is None else higher_is_better
        extreme = (np.nanmax if higher else np.nanmin)(self.values)
        at = (self.values == extreme).argmax()
        return Point(step_at(self, int(at)), float(self.values[at]), int(self.epochs[at]))

    def by_epoch(self) -> "Series":
        """One point for each epoch: its count-weighted mean, at its last step."""
        marked = self.epochs != NO_EPOCH
        columns = self.epochs, self.values, self.counts, self.wall_times
        totals = Totals.of(*(column[marked] for column in columns))
        last_steps = highest_by_group(self.steps[marked], self.epochs[marked], totals.steps)
        return _summarised(self, totals, "mean", steps=last_steps, epochs=totals.steps)

    def plot(self, *, smooth: float = 0.0, log: bool = False) -> "Figure":
        """The curve along `x`, as a matplotlib figure. The options are those of `Run.plot`."""
        from aiotb.render.figures import figure

        values = smoothed(self.values, smooth)
        line = line_of("", self.key.split, self.x, self.steps, self.values, values)
        return figure([Chart(axis_of(self), quantity_of(self), [line])], log=log)


def along(series: Series, x_name: str, axis: "Series | Clock | None" = None) -> Series:
    """The series with this axis. `axis` is the run's clock for "time", and a key's own series."""
    return replace(series, x_name=x_name, _axis=axis)


def places_of(series: Series) -> Array:
    """Where a table says that each point is: on the key that is its axis, or else at its step."""
    return series.x if isinstance(series._axis, Series) else series.steps


def counts_calls(series: Series) -> bool:
    """Whether its stored steps only count calls, as under wandb, and its axis has the real ones.

    Such an axis is defined as its own axis.
    """
    axis = series._axis
    return isinstance(axis, Series) and bool(axis.definition and axis.definition.x == axis.key.name)


def step_at(series: Series, position: int) -> int:
    """The step of one point, as the program itself would name it."""
    if counts_calls(series):
        place = float(part_of(series, np.array([position])).x[0])
        if place.is_integer() and abs(place) < 2**63:
            return int(place)
    return int(series.steps[position])


def _paired(series: Series, axis: Series) -> Array:
    """The axis's value for each point. The points of one call share a step and a wall time."""
    order = axis.steps.argsort(kind="stable")
    steps, values, times = axis.steps[order], axis.values[order], axis.wall_times[order]
    reached = steps.searchsorted(series.steps, side="right")
    places = np.concatenate([[np.nan], values]).take(reached)
    if (steps[1:] == steps[:-1]).any():  # several calls or processes have logged at one step
        # Complex numbers sort by step and then by time. Two processes may share either.
        calls, wanted = steps + 1j * times, series.steps + 1j * series.wall_times
        by_call = calls.argsort(kind="stable")
        call = by_call[calls[by_call].searchsorted(wanted, side="right") - 1]
        is_same_call = (times[call] == series.wall_times) & (steps[call] == series.steps)
        places[is_same_call] = values[call[is_same_call]]
    return places


def writable(series: S) -> S:
    """The series with arrays that a program may change. The reader's own may be read-only."""
    arrays = {name: getattr(series, name) for name in ARRAYS}
    copies: Any = {name: each.copy() for name, each in arrays.items() if not each.flags.writeable}
    return replace(series, **copies) if copies else series


def part_of(series: Series, which: slice | Array) -> Series:
    """The series with just those points."""
    return replace(series, **{name: getattr(series, name)[which] for name in ARRAYS})


def measured(series: Series) -> Series:
    """The series less the deviations of single values. Those are NaN, but nothing went wrong."""
    reductions = reduced_names(series.definition) if series.definition else {}
    is_deviation = reductions.get(series.key.name) == "std"
    return part_of(series, series.counts > 1) if is_deviation else series


def quantity_of(series: Series) -> Quantity:
    return Quantity(series.key.name, series.definition.unit if series.definition else None)


def axis_of(series: Series) -> Quantity:
    if isinstance(series._axis, Series):
        return quantity_of(series._axis)
    return Quantity(series.x_name, "s" if series.x_name == "time" else None)


def overview(series: Series) -> list[str]:
    """The series in a few figures, under the headings of `OVERVIEW`."""
    last_cells = best_cells = ["-", "-"]
    places = places_of(series)
    if len(series):
        last_cells = [number(series.values[-1]), _place(places[-1])]
    best = series.best()
    if best is not None:
        arrow = direction(series.key.name, [series.definition]).arrow
        at = places[(series.values == best.value).argmax()]
        best_cells = [f"{number(best.value)} {arrow}", _place(at)]
    return [*last_cells, *best_cells, f"{len(series):,}"]


def _place(x: float) -> str:
    """A whole number, such as a step, has all its digits. NaN is no place."""
    if np.isnan(x):
        return "-"
    return str(int(x)) if np.isfinite(x) and x == int(x) else number(x)


def is_further_reduction(series: Series) -> bool:
    """Whether it is such as "reward/max", which is computed from another key's points."""
    return series.definition is not None and series.definition.name != series.key.name


def source_name(name: str) -> str | None:
    """For "reward/max" this is "reward". It is None unless the name ends like a reduction."""
    source, _, last = name.rpartition("/")
    return source if source and last in get_args(Reduction) else None


def by_step(series: Series, reduction: Reduction) -> Series:
    """The series with one point for each step: the reduction of that step's values."""
    totals = Totals.of(series.steps, series.values, series.counts, series.wall_times)
    epochs = highest_by_group(series.epochs, series.steps, totals.steps)
    return _summarised(series, totals, reduction, steps=totals.steps, epochs=epochs)


def _summarised(
    series: Series, totals: Totals, reduction: Reduction, steps: Array, epochs: Array
) -> Series:
    values, times, counts = totals.reduced(reduction), totals.wall_times, totals.counts
    return replace(
        series, steps=steps, values=values, wall_times=times, counts=counts, epochs=epochs
    )


def highest_by_group(column: Array, groups: Array, distinct_groups: Array) -> Array:
    """The column's highest integer in each of the distinct groups, which are ascending."""
    highest = np.full(len(distinct_groups), np.iinfo(np.int64).min)
    np.maximum.at(highest, distinct_groups.searchsorted(groups), column)
    return highest
