"""Stopping when a metric no longer improves.

`EarlyStopping` holds the best round so far. Rounds reach it in two ways: `check` reads them from a
run, and a `Referee` makes them of a reporter's validations. Both go through `_judge_round`.
"""

import math
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from aiotb.format.points import Definition, Key
from aiotb.messages import training_log as log
from aiotb.reading.direction import higher_is_better_for
from aiotb.reading.series import Point
from aiotb.settings import inputs
from aiotb.training.triggers import Position

if TYPE_CHECKING:
    from aiotb.queries.runs import Run


class EarlyStopping:
    """Says to stop after `patience` rounds with no strict improvement, and not within `warmup`.

    For a `Reporter` a round is one validation, and for `check` it is one epoch. The direction is
    `higher_is_better`, or else as the name was defined, or else as the name suggests.
    """

    def __init__(
        self,
        name: str,
        split: str | None = "valid",
        *,
        patience: int,
        warmup: int = 0,
        higher_is_better: bool | None = None,
    ) -> None:
        self._key = Key(inputs.name(name), None if split is None else inputs.name(split, "split"))
        self._patience = inputs.integer(patience, "patience", lowest=1)
        self._warmup = inputs.integer(warmup, "warmup", lowest=0)
        if higher_is_better not in (None, True, False):
            raise TypeError(f"higher_is_better must be True or False, not {higher_is_better!r}")
        self._higher_is_better = higher_is_better
        self._best: Point | None = None
        self._round = self._best_round = 0
        self._improved = False

    @property
    def best(self) -> Point | None:
        """The step, value and epoch of the best round so far. NaN never is."""
        return self._best

    @property
    def improved(self) -> bool:
        """Whether the latest round is the best: the time to save a checkpoint.

        It is false after a round that was passed over.
        """
        return self._improved

    @property
    def remaining(self) -> int:
        """How much of the patience is left."""
        return max(0, self._patience - (self._round - self._best_round))

    @property
    def should_stop(self) -> bool:
        """Whether the patience has run out, after the warm-up."""
        return self._round > self._warmup and not self.remaining

    def check(self, run: "Run", epoch: int | None = None) -> bool:
        """Judge a run afresh by its epoch means, up to `epoch`, and say whether to stop there.

        In a run with no epochs, each point is a round. A missing metric warns and gives False.
        """
        self._best, self._improved = None, False
        self._round = self._best_round = 0
        try:
            series = run.scalars(*self._key)
        except KeyError:
            _pass_over_round(self, run.path)
            return False
        means = series.by_epoch()
        has_epochs = len(means) > 0
        rounds = means if has_epochs else series
        columns = rounds.steps.tolist(), rounds.values.tolist(), rounds.epochs.tolist()
        for point in map(Point, *columns):
            number = point.epoch if has_epochs else self._round + 1
            if epoch is None or number <= epoch:
                _judge_round(self, point, series.definition, number)
        if epoch is not None and self._round != epoch:
            _pass_over_round(self, f"epoch {epoch} of {run.path}")
            return False
        return self.should_stop


class Referee:
    """Makes a reporter's validations into rounds, and warns if none has the watched split."""

    def __init__(self, stop: EarlyStopping) -> None:
        self.has_stopped = stop.should_stop
        self._stop, self._key = stop, stop._key
        self._other_splits: set[str | None] = set()  # those that were validated instead
        self._may_warn = True  # until there has been a round, or a warning

    def take_validation(
        self, logger: Any, values: Mapping[str, float] | None, split: str | None, at: Position
    ) -> None:
        """`values` is None if the ranks could not merge theirs."""
        if split != self._key.split:
            if split in self._other_splits:  # it has come round again, and ours has not come
                self._warn()
            self._other_splits.add(split)
            return
        self._may_warn = False
        name = self._key.name
        if values is None:  # ranks that stopped on local values would stop apart, and hang
            _pass_over_round(self._stop)
        elif name not in values:
            _pass_over_round(self._stop, f"the validation at step {at.step}")
        else:
            point = Point(at.step, values[name], at.epoch)
            _judge_round(self._stop, point, logger.definition(name))
            self.has_stopped |= self._stop.should_stop

    def warn_if_never_asked(self, training_split: str | None) -> None:
        """At closing. A job that ended before any validation has made no mistake."""
        if self._other_splits or self._key.split == training_split:
            self._warn()

    def _warn(self) -> None:
        if self._may_warn:
            self._may_warn = False
            log.warning(
                "Early stopping waits for %s, but validate has not been called with that split.",
                self._key,
            )


def _judge_round(
    stop: EarlyStopping, point: Point, definition: Definition | None, number: int | None = None
) -> None:
    """Compare a round with the best so far. Without a `number`, it is the next round."""
    higher = stop._higher_is_better
    if higher is None:
        higher = higher_is_better_for(stop._key.name, definition)
    stop._round = stop._round + 1 if number is None else number
    stop._improved = _beats(point, stop._best, higher)
    if stop._improved:
        stop._best, stop._best_round = point, stop._round


def _beats(point: Point, best: Point | None, higher_is_better: bool) -> bool:
    if math.isnan(point.value):
        return False
    if best is None:
        return True
    return point.value > best.value if higher_is_better else point.value < best.value


def _pass_over_round(stop: EarlyStopping, lacking: str | None = None) -> None:
    """Leave a round unjudged. `lacking` names the place that lacks the metric, for a warning."""
    stop._improved = False
    if lacking:
        log.warning("Early stopping finds no %s in %s, so training goes on.", stop._key, lacking)
