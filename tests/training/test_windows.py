import math
import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from aiotb.training import Window
from tests.support.fronts import Clock

batches = st.lists(st.tuples(st.integers(-1000, 1000), st.integers(1, 64)), min_size=1)


@given(batches, batches)
def test_means_and_sums_merge_to_the_mean_of_all_items(means, sums):
    one, other = Window(), Window()
    for mean, count in means:
        one.add({"x": mean}, count)
    for mean, count in sums:
        other.add({"x": mean * count}, count, summed=True)
    one.merge(other)
    values, counts = zip(*means, *sums, strict=True)
    assert one["x"] == np.average(values, weights=counts)
    assert one.count("x") == sum(counts)


def test_derived_values_come_from_the_merged_sums():
    clock = Clock()
    one, other = Window(clock=clock), Window(clock=clock)
    one.add({"loss": 2}, 100)
    other.add({"loss": 1}, 300)
    assert math.isnan(one.throughput("loss"))
    clock.now = 2
    one.merge(other)
    assert (one.total("loss"), one.throughput("loss")) == (500, 200)
    assert one.perplexity("loss") == math.exp(1.25)
    one.add({"diverged": 1e9})
    assert one.perplexity("diverged") == math.exp(100)


def test_sums_are_float64_and_nested_names_are_joined():
    window = Window()
    for value in (2**24, 1):
        window.add({"grad": {"norm": np.float32(value)}, "n": np.array([value])})
    assert dict(window) == {"grad/norm": 2**23 + 0.5, "n": 2**23 + 0.5}


def test_a_pickled_window_keeps_its_sums_and_its_time():
    now = [0]
    window = Window(clock=lambda: now[0])
    window.add({"x": 3}, 2)
    now[0] = 4
    copy = pickle.loads(pickle.dumps(window))
    assert (copy["x"], copy.count("x"), copy.seconds) == (3, 2, 4)


@pytest.mark.parametrize(
    ("values", "count", "kind", "cause"),
    [
        ({"a": 1, "b": "2"}, 1, TypeError, "'b'.*real number"),
        ({"a": 1, "b": np.zeros(2)}, 1, ValueError, "'b'.*shape"),
        ({"a": 1, "": 2}, 1, ValueError, "not empty"),
        ({"a": 1}, -1, ValueError, "count"),
        ({"a": 1}, 0.5, ValueError, "count"),
        (0.5, 1, TypeError, "mapping"),
    ],
)
def test_bad_input_names_the_cause_and_adds_nothing(values, count, kind, cause):
    window = Window()
    with pytest.raises(kind, match=cause):
        window.add(values, count)
    window.add({"a": math.nan}, 0)
    assert not window
