"""The common loop: average, report on a schedule, validate, stop early.

A report has two halves. At the call, the reporter closes the windows that are due and copies its
position. Later, when the outbox has gathered the other ranks' windows, a `_conclude` method merges
and publishes them. Training may have moved on by then, so that half uses only the copies.
"""

import logging
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from time import monotonic, time
from typing import Any

from aiotb.format.escapes import printable
from aiotb.loggers.calls import Calls, Done
from aiotb.messages import training_log as log
from aiotb.settings import inputs
from aiotb.training.base import ReporterBase
from aiotb.training.gather import Gather
from aiotb.training.outbox import Outbox
from aiotb.training.stopping import EarlyStopping, Referee
from aiotb.training.triggers import Alarm, Position, Trigger, depends_on_steps_alone
from aiotb.training.windows import (
    NotInWindow,
    Window,
    add_numbers,
    count_of,
    merged,
    move_name,
    numbers_of,
    window_of,
)


class _Group:
    """The names that one trigger reports, and what has come in for them since it last did."""

    def __init__(self, alarm: Alarm, window: Window) -> None:
        self.alarm, self.window = alarm, window
        self.deferred: dict[str, Callable[[], Any]] = {}


class Reporter(ReporterBase[Done]):
    """Averages what a loop gives it, and reports to a logger and to `logging` when it is due.

    `every` is a trigger or a number of steps. `derive` names functions of each reported `Window`;
    one that asks for a name that the window lacks is left out. `start` resumes from a saved
    `position`. With `gather`, windows are merged across ranks and only rank 0 writes them.

    Over a `Logger`, await its calls. A cancelled call has still taken its values, and its report
    goes out with the next one. Closing reports the last partial window and leaves the logger open.
    """

    def __init__(
        self,
        logger: Calls[Done, Any],
        *,
        every: int | Trigger = 50,
        stop: EarlyStopping | None = None,
        derive: Mapping[str, Callable[[Window], float]] | None = None,
        split: str | None = "train",
        start: Position | None = None,
        gather: Gather | None = None,
        clock: Callable[[], float] = monotonic,
    ) -> None:
        super().__init__(logger, gather)
        if not isinstance(stop, EarlyStopping | None):
            raise TypeError(f"stop must be an EarlyStopping, not {stop!r}")
        self._publisher = _Publisher(self._outbox, derive or {}, self._rank)
        self._referee = None if stop is None else Referee(stop)
        self._split, self._clock = _checked_split(split), clock
        self._position = _copied(start, "start") if start is not None else Position()
        self._common = _Group(self._alarm(every), Window(clock=clock))
        self._own: dict[str, _Group] = {}  # of the names that have a trigger of their own

    @property
    def position(self) -> Position:
        """A copy of where the loop is, for a trigger, for `validate(at=)` or for a checkpoint."""
        return replace(self._position)

    @property
    def should_stop(self) -> bool:
        """Whether `stop` has run out of patience. Once true, it stays true."""
        return self._referee is not None and self._referee.has_stopped

    def set_trigger(self, name: str, every: int | Trigger) -> None:
        """Report this name on a schedule of its own, which takes over what has come in for it."""
        name = inputs.name(name)
        alarm = self._alarm(every)
        common = self._common
        group = self._own.setdefault(name, _Group(alarm, Window(clock=self._clock)))
        group.alarm = alarm
        move_name(common.window, name, group.window)
        if name in common.deferred:
            group.deferred[name] = common.deferred.pop(name)

    def get_trigger(self, name: str) -> Trigger:
        """The trigger that reports this name."""
        return self._own.get(name, self._common).alarm.trigger

    def update(
        self,
        values: Mapping[str, Any],
        count: int = 1,
        *,
        summed: bool = False,
        step: int | None = None,
    ) -> Done:
        """Count one training step, with means over `count` items or, if `summed`, sums.

        A callable value is not averaged: it is called only when its name is reported. `step`
        replaces the reporter's own count. Bad input raises, and then nothing is counted. If a
        callable or a derived value fails, the rest is reported before that is raised.
        """
        deferred: dict[str, Callable[[], Any]] = {}
        numbers, count = numbers_of(values, deferred), count_of(count)
        position, common = self._position, self._common
        if step is None:
            position.advance()
        else:
            position.advance(inputs.integer(step))
            if self._outbox.gather:  # a rank that skipped a report must not make it up alone
                position.stride = min(position.stride, 1)
        if count and "loss" in numbers:
            position.loss = numbers["loss"] / count if summed else numbers["loss"]
        due = []
        for name, group in self._own.items():
            if name in numbers:
                add_numbers(group.window, {name: numbers.pop(name)}, count, summed)
            elif name in deferred:
                group.deferred[name] = deferred.pop(name)
            if group.alarm.rings(position):
                due.append(group)
        add_numbers(common.window, numbers, count, summed)
        if deferred:
            common.deferred.update(deferred)
        if common.alarm.rings(position):
            due.append(common)
        if not due:
            return self._outbox.idle()
        self._post_reports(due, "update")
        return self._outbox.send()

    def end_epoch(self) -> Done:
        """Report the rest of the epoch, since no window spans two. An update begins the next."""
        self._position.ends_epoch = True
        self._post_partial_windows("epoch")
        return self._outbox.send()

    def validate(
        self,
        values: Mapping[str, Any],
        count: int = 1,
        *,
        split: str | None = "valid",
        at: Position | None = None,
    ) -> Done:
        """Report one evaluation, as means over `count` items or as a `Window`, and tell `stop`.

        `at` is the `position` of the model that was evaluated, if training has moved on since.
        An evaluation before the first step is in epoch 0.
        """
        window, split = window_of(values, count), _checked_split(split)
        at = _copied(self._position if at is None else at, "at")
        if not (at.step or at.batch):  # or it would be averaged into the first epoch's result
            at.epoch = 0
        use = partial(self._conclude_validation, split, at, time())
        self._outbox.post_gathered(at.step, f"validation of {split!r}", window, use)
        return self._outbox.send()

    def _alarm(self, every: int | Trigger) -> Alarm:
        alarm = Alarm(every, self._clock)
        if self._outbox.gather and not depends_on_steps_alone(alarm.trigger):
            raise ValueError(
                "with gather=, all ranks must report together, so a trigger may count steps and "
                "epochs but not read a clock or a value"
            )
        return alarm

    def _post_remainder(self) -> None:
        self._post_partial_windows("last")
        self._outbox.post(self._warn_of_the_unused)

    def _post_partial_windows(self, occasion: str) -> None:
        """Report every window. A callable with a trigger of its own is called only if it is due."""
        for group in self._own.values():
            if not group.alarm.rings(self._position):
                group.deferred.clear()
        self._post_reports([*self._own.values(), self._common], occasion)

    def _post_reports(self, groups: list[_Group], occasion: str) -> None:
        """Close these groups' windows. Empty ones are offered too: another rank's may not be.

        `occasion` goes into the offer's label, so that ranks pair only reports of the same kind.
        """
        windows = []
        for group in groups:
            deferred, group.deferred = group.deferred, {}
            for name, compute in deferred.items():
                with self._outbox.putting_off_failure():
                    group.window.add({name: compute()})
            windows.append(merged([group.window]))
            group.window = Window(clock=self._clock)
        at = replace(self._position)
        use = partial(self._conclude_training, at, time())
        self._outbox.post_gathered(at.step, f"{occasion} of {self._split!r}", windows, use)

    def _conclude_training(
        self, at: Position, wall_time: float, ranks: Sequence[list[Window]], _: bool
    ) -> None:
        # Each group is merged apart, since its throughput is over a time of its own.
        windows = [merged(group) for group in zip(*ranks, strict=False)]
        self._publisher.publish(self.logger, windows, self._split, at, wall_time)

    def _conclude_validation(
        self,
        split: str | None,
        at: Position,
        wall_time: float,
        ranks: Sequence[Window],
        is_shared: bool,
    ) -> None:
        """`is_shared` is false if the gather failed, so that only this rank's window is here."""
        values = self._publisher.publish(self.logger, [merged(ranks)], split, at, wall_time)
        if is_shared:
            self._position.score = next(iter(values.values()), self._position.score)
        if self._referee is not None:
            self._referee.take_validation(self.logger, values if is_shared else None, split, at)

    def _warn_of_the_unused(self) -> None:
        self._publisher.warn_of_the_underived()
        if self._referee is not None:
            self._referee.warn_if_never_asked(self._split)


def _copied(position: Position, what: str) -> Position:
    if not isinstance(position, Position):
        raise TypeError(f"{what} must be a Position, such as reporter.position, not {position!r}")
    return replace(position)


def _checked_split(split: str | None) -> str | None:
    return None if split is None else inputs.name(split, "split")


class _Publisher:
    """What becomes of a window that is due: derived values, logged points, and a line for a person.

    Every rank derives the values, since early stopping needs them, but not every rank writes.
    """

    def __init__(
        self, outbox: Outbox[Any], derive: Mapping[str, Callable[[Window], float]], rank: int
    ) -> None:
        self._outbox = outbox
        self._derive = {inputs.name(name): function for name, function in derive.items()}
        self._never_derived = set(self._derive)
        self._has_published = False
        self._writes = outbox.gather is None or rank == 0
        self._prints = rank == 0

    def publish(
        self, logger: Any, windows: list[Window], split: str | None, at: Position, wall_time: float
    ) -> dict[str, float]:
        """Post the windows' means and derived values for the logger, and return them."""
        values: dict[str, float] = {}
        counts: dict[str, int] = {}
        for window in windows:
            if window:
                values |= window
                counts |= {name: window.count(name) for name in window}
                values |= self._derived_from(window)
        if values and self._writes:
            self._outbox.post(logger.epoch, at.epoch, split=split)
            for name, value in values.items():
                options = {"split": split, "count": counts.get(name, 1), "wall_time": wall_time}
                self._outbox.post(logger.scalar, name, value, at.step, **options)
        if values and self._prints and log.isEnabledFor(logging.INFO):
            shown = "  ".join(f"{name} {value:.4g}" for name, value in values.items())
            line = f"epoch {at.epoch}  step {at.step}  {split or 'run'}  {shown}"
            log.info("%s", printable(line))
        return values

    def warn_of_the_underived(self) -> None:
        """A function that no window could serve probably asks for a misspelt name."""
        if self._has_published and self._never_derived:
            names = sorted(self._never_derived)
            log.warning("%s could never be derived from a reported window.", names)
            self._never_derived.clear()

    def _derived_from(self, window: Window) -> dict[str, float]:
        self._has_published = True
        derived: dict[str, float] = {}
        for name, derive in self._derive.items():
            with self._outbox.putting_off_failure(), suppress(NotInWindow):
                derived |= numbers_of({name: derive(window)})
                self._never_derived.discard(name)
        return derived
