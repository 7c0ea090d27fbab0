"""When something is due. No trigger keeps state, so any number of tags can share one."""

from collections.abc import Callable
from operator import attrgetter
from typing import NoReturn

from aiotb.pipeline import inputs
from aiotb.training.position import Position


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
    """At steps n, 2n, 3n and so on. With `per_epoch`, the count starts again in each epoch."""
    n, done = _positive(n), _counter(per_epoch)
    return Trigger(lambda at: done(at) % n == 0 and done(at) > 0, by_step=True)


def first_steps(n: int, *, per_epoch: bool = False) -> Trigger:
    """At steps 1 to n: of the run or, with `per_epoch`, of each epoch."""
    n, done = inputs.integer(n, "number of steps", lowest=0), _counter(per_epoch)
    return Trigger(lambda at: 0 < done(at) <= n, by_step=True)


def geometric(*, per_epoch: bool = False) -> Trigger:
    """At steps 1, 3, 7, 15 and so on: of the run or, with `per_epoch`, of each epoch."""
    done = _counter(per_epoch)
    return Trigger(lambda at: done(at) > 0 and (done(at) + 1).bit_count() == 1, by_step=True)


def every_epoch(n: int = 1) -> Trigger:
    """At the end of epochs n, 2n, 3n and so on."""
    n = _positive(n, "epochs")
    return Trigger(lambda at: at.ends_epoch and at.epoch % n == 0, by_step=True)


def every_seconds(seconds: float) -> Trigger:
    """Once this long has passed since the tag was last due."""
    if not (seconds := inputs.real(seconds, "number of seconds")) > 0:
        raise ValueError(f"the number of seconds must be above 0, not {seconds}")
    return Trigger(lambda at: at.waited >= seconds)


def max_epoch(n: int) -> Trigger:
    """Once n epochs are done, and from then on."""
    n = _positive(n, "epochs")
    return Trigger(lambda at: at.epoch + at.ends_epoch > n, by_step=True)


def max_step(n: int) -> Trigger:
    """Once n steps are done, and from then on."""
    n = _positive(n)
    return Trigger(lambda at: at.step >= n, by_step=True)


def max_score(score: float) -> Trigger:
    """While the latest score is above this one."""
    score = inputs.real(score, "score")
    return Trigger(lambda at: at.score > score)


def min_loss(loss: float) -> Trigger:
    """While the latest loss is below this one."""
    loss = inputs.real(loss, "loss")
    return Trigger(lambda at: at.loss < loss)


def as_trigger(when: int | Trigger) -> Trigger:
    """A number stands for `every_steps` of it."""
    if callable(when) and not isinstance(when, Trigger):
        raise TypeError(f"{when!r} is no Trigger: call it if it makes one, or wrap it in Trigger")
    return when if isinstance(when, Trigger) else every_steps(when)


class Alarm:
    """One tag's use of a trigger. It remembers when the tag was last due."""

    def __init__(self, when: int | Trigger, clock: Callable[[], float]) -> None:
        self.trigger = as_trigger(when)
        self._test, self._clock, self._rang = self.trigger._test, clock, clock()

    def rings(self, position: Position) -> bool:
        now = self._clock()
        position.waited = now - self._rang
        if not self._test(position):
            return False
        self._rang = now
        return True


def _positive(n: int, what: str = "steps") -> int:
    return inputs.integer(n, f"number of {what}", lowest=1)


def _counter(per_epoch: bool) -> Callable[[Position], int]:
    return attrgetter("batch" if per_epoch else "step")
