import pytest

from aiotb import training
from aiotb.training import (
    Position,
    Trigger,
    every_epoch,
    every_steps,
    first_steps,
    geometric,
    max_epoch,
    max_score,
    max_step,
    min_loss,
)


def firing(trigger, steps=12, per_epoch=4):
    position, fired = Position(), []
    for _ in range(steps):
        position.advance()
        position.ends_epoch = position.batch == per_epoch
        fired += [position.step] * trigger(position)
    return fired


@pytest.mark.parametrize(
    ("trigger", "steps"),
    [
        (every_steps(3), [3, 6, 9, 12]),
        (every_steps(3, per_epoch=True), [3, 7, 11]),
        (first_steps(2), [1, 2]),
        (first_steps(1, per_epoch=True), [1, 5, 9]),
        (first_steps(0), []),
        (geometric(), [1, 3, 7]),
        (geometric(per_epoch=True), [1, 3, 5, 7, 9, 11]),
        (every_epoch(), [4, 8, 12]),
        (every_epoch(2), [8]),
        (max_epoch(2), [8, 9, 10, 11, 12]),
        (max_step(10), [10, 11, 12]),
        (every_steps(5) | first_steps(2), [1, 2, 5, 10]),
        (every_steps(3) & every_epoch(), [12]),
    ],
)
def test_a_trigger_fires_at_its_steps_and_not_before_the_first(trigger, steps):
    assert firing(trigger) == steps
    assert not trigger(Position())


def test_every_epoch_sees_a_first_epoch_of_one_step_however_often_it_is_asked():
    shared = every_epoch()
    assert firing(shared & shared, steps=3, per_epoch=1) == [1, 2, 3]


def test_value_triggers_are_strict():
    assert [max_score(0.9)(Position(score=score)) for score in (0.9, 0.91)] == [False, True]
    assert [min_loss(0.1)(Position(loss=loss)) for loss in (0.1, 0.09)] == [False, True]
    assert not min_loss(0.1)(Position())


def test_combinations_short_circuit_from_the_left():
    explosive = Trigger(lambda position: 1 / 0)
    assert (max_step(1) | explosive)(Position(step=1))
    assert not (max_step(2) & explosive)(Position(step=1))


def test_the_keywords_and_and_or_are_refused():
    with pytest.raises(TypeError, match="with & and"):
        _ = every_steps(2) or every_epoch()


@pytest.mark.parametrize("name", ["every_steps", "every_epoch", "every_seconds", "max_step"])
def test_an_interval_must_be_a_positive_number(name):
    with pytest.raises(ValueError, match="the number of"):
        getattr(training, name)(0)
    with pytest.raises(TypeError, match="the number of"):
        getattr(training, name)("5")
