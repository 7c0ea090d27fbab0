"""Where a training loop is, and when something is due.

No trigger keeps state, so any number of tags can share one.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NoReturn

from aiotb.settings import inputs


@dataclass(slots=True)
class Position:
    """All that a trigger may look at, as it stands just after a step."""

    step: int = 0
    """How many steps are done."""
    epoch: int = 1
    """The epoch that the latest step was in, from 1."""
    batch: int = 0
    """How many steps of that epoch are done."""
    ends_epoch: bool = False
    """Whether the latest step was the last of its epoch."""
    loss: float = math.inf
    """The latest training loss."""
    score: float = 0.0
    """The first value of the latest validation."""
    stride: int = 1
    """How far the latest step moved `step` on. It differs from 1 only with the caller's steps."""
    waited: float | None = None
    """While a tag is being decided on, the seconds since it was last due."""

    def advance(self, step: int | None = None) -> None:
        """Count one more step, or go to this one. If the epoch has ended, the next begins."""
        if step is None:
            self.step, self.stride = self.step + 1, 1
        else:
            # A repeated step has a stride of 0, so no trigger fires twice. Going back counts as 1.
            goes_on = step > self.step or (step == self.step and self.batch > 0)
            self.stride = step - self.step if goes_on else 1
            self.step = step
        if self.ends_epoch:
            self.epoch += 1
            self.batch, self.ends_epoch = 0, False
        self.batch += 1


class Trigger:
    """A test of a `Position`. Combine triggers with `&` and `|`, which short-circuit.

    `by_step` promises that the test reads only the step, epoch and batch, so that all ranks agree.
    """

    def __init__(self, test: Callable[[Position], bool], *, by_step: bool = False) -> None:
        if not callable(test):
            raise TypeError(f"a Trigger takes a function of a Position, not {test!r}")
        self._test, self._by_step = test, by_step

    def __call__(self, position: Position) -> bool:
        """Whether it fires there."""
        return self._test(position)

    def __and__(self, other: "Trigger") -> "Trigger":
        if not isinstance(other, Trigger):
            return NotImplemented
        left, right = self._test, other._test
        return Trigger(lambda at: left(at) and right(at), by_step=self._by_step and other._by_step)

    def __or__(self, other: "Trigger") -> "Trigger":
        if not isinstance(other, Trigger):
            return NotImplemented
        left, right = self._test, other._test
        return Trigger(lambda at: left(at) or right(at), by_step=self._by_step and other._by_step)

    def __bool__(self) -> NoReturn:
        raise TypeError("call a trigger with a position to test it; combine triggers with & and |")


def every_steps(n: int, *, per_epoch: bool = False) -> Trigger:
    """Fires at steps n, 2n, 3n and so on, or at the step that jumps past one.

    With `per_epoch`, the count starts again in each epoch.
    """
    n = _positive(n)

    def test(done: int, stride: int) -> bool:
        return done % n < stride and (done > 0 or n == 1)  # a caller may count from 0

    return _counting(test, per_epoch)


def first_steps(n: int, *, per_epoch: bool = False) -> Trigger:
    """Fires at steps 1 to n: of the run or, with `per_epoch`, of each epoch."""
    n = inputs.integer(n, "number of steps", lowest=0)
    return _counting(lambda done, stride: 0 < done <= n and stride > 0, per_epoch)


def geometric(*, per_epoch: bool = False) -> Trigger:
    """Fires at steps 1, 3, 7, 15 and so on: of the run or, with `per_epoch`, of each epoch."""

    def test(done: int, stride: int) -> bool:
        # At 1, 3, 7 and so on, done + 1 gains a binary digit.
        return done > 0 and (done + 1).bit_length() > max(1, done + 1 - stride).bit_length()

    return _counting(test, per_epoch)


def every_epoch(n: int = 1) -> Trigger:
    """Fires at the end of epochs n, 2n, 3n and so on."""
    n = _positive(n, "epochs")
    return Trigger(lambda at: at.ends_epoch and at.epoch % n == 0, by_step=True)


def every_seconds(seconds: float) -> Trigger:
    """Fires once this long has passed since the tag was last due."""
    seconds = inputs.real(seconds, "number of seconds")
    if not seconds > 0:
        raise ValueError(f"the number of seconds must be above 0, not {seconds}")

    def test(at: Position) -> bool:
        if at.waited is None:
            raise ValueError(
                "every_seconds times a tag, so give it to every= or set_trigger; "
                "to time anything else, read a clock"
            )
        return at.waited >= seconds

    return Trigger(test)


def max_epoch(n: int) -> Trigger:
    """Fires once n epochs are done, and from then on."""
    n = _positive(n, "epochs")
    return Trigger(lambda at: at.epoch + at.ends_epoch > n, by_step=True)


def max_step(n: int) -> Trigger:
    """Fires once n steps are done, and from then on."""
    n = _positive(n)
    return Trigger(lambda at: at.step >= n, by_step=True)


def max_score(score: float) -> Trigger:
    """Fires while the latest score is above this one."""
    score = inputs.real(score, "score")
    return Trigger(lambda at: at.score > score)


def min_loss(loss: float) -> Trigger:
    """Fires while the latest loss is below this one."""
    loss = inputs.real(loss, "loss")
    return Trigger(lambda at: at.loss < loss)


class Alarm:
    """One tag's use of a trigger. It remembers when the tag was last due."""

    def __init__(self, when: int | Trigger, clock: Callable[[], float]) -> None:
        if callable(when) and not isinstance(when, Trigger):
            raise TypeError(
                f"{when!r} is no Trigger: call it if it makes one, or wrap it in Trigger"
            )
        self.trigger = when if isinstance(when, Trigger) else every_steps(when)
        self._test, self._clock = self.trigger._test, clock
        self._rang_at = clock()

    def rings(self, position: Position) -> bool:
        """Whether the tag is due. If so, its wait begins again."""
        now = self._clock()
        position.waited = now - self._rang_at
        is_due = self._test(position)
        position.waited = None
        if is_due:
            self._rang_at = now
        return is_due


def depends_on_steps_alone(trigger: Trigger) -> bool:
    return trigger._by_step


def _positive(n: int, what: str = "steps") -> int:
    return inputs.integer(n, f"number of {what}", lowest=1)


def _counting(test: Callable[[int, int], bool], per_epoch: bool) -> Trigger:
    """A test of how many steps are done, and of how far the latest went. None fires before any."""
    if per_epoch:
        return Trigger(lambda at: at.batch > 0 and test(at.batch, 1), by_step=True)

    def test_of_the_run(at: Position) -> bool:
        has_begun = at.step > 0 or at.batch > 0
        return has_begun and test(at.step, at.stride)

    return Trigger(test_of_the_run, by_step=True)
