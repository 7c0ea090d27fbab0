import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from tensorboard import data_compat
from tensorboard.util.tensor_util import make_ndarray

from aiotb.format import media


@pytest.fixture
def histogram_of(stored_value):
    return lambda values, **options: media.decode_histogram(
        stored_value(media.histogram(values, **options))
    )


def test_a_value_counts_under_the_first_edge_at_or_above_it(histogram_of):
    found = histogram_of([-1, 0, 1, 1, 2])
    filled = found.counts > 0
    assert found.edges[1:][filled] == pytest.approx([-0.917246, 0, 1.008971, 2.162819], abs=1e-6)
    assert found.counts[filled].tolist() == [1, 1, 2, 1]
    assert (found.min, found.max, found.count, found.sum, found.sum_squares) == (-1, 2, 5, 3, 7)


def test_tensorboard_does_not_stretch_a_bucket_over_a_gap(stored_value):
    value = data_compat.migrate_value(stored_value(media.histogram([-1, 0, 1, 1, 2])))
    rows = make_ndarray(value.tensor)
    assert rows[rows[:, 2] == 2][0, :2] == pytest.approx([0.917246, 1.008971], abs=1e-6)
    assert (rows[:, 0] <= rows[:, 1]).all()


@given(
    st.lists(st.floats(allow_nan=False, allow_infinity=False), min_size=1),
    st.none() | st.integers(1, 40),
)
def test_each_bucket_holds_exactly_the_values_between_its_edges(values, max_bins):
    stored = media.histogram(values, max_bins=max_bins).encode("tag").summary.value[0].histo
    at_or_below = [sum(value <= limit for value in values) for limit in stored.bucket_limit]
    assert np.cumsum(stored.bucket).tolist() == at_or_below
    assert at_or_below[-1] == stored.num == len(values)
    assert len(stored.bucket) <= (max_bins or math.inf)


def test_values_past_the_standard_edges_get_buckets_of_their_own(histogram_of):
    found = histogram_of([-1e30, 1.0, 1e25, 1e300])
    assert found.counts.tolist() == [1, 0, 1, 0, 2]
    assert found.edges[[0, 1, -2, -1]] == pytest.approx([-1e30, -9.92e19, 9.92e19, 1e300], 1e-3)


def test_nan_and_infinities_are_left_out_with_a_warning(histogram_of):
    with pytest.warns(RuntimeWarning, match="left out"):
        found = histogram_of([math.nan, 1.0, math.inf, -math.inf])
    assert (found.counts.tolist(), found.min, found.max, found.sum) == ([1], 1, 1, 1)


def test_nothing_but_nan_is_an_empty_histogram(histogram_of):
    with pytest.warns(RuntimeWarning, match="left out"):
        found = histogram_of([math.nan], bins="auto")
    assert (found.count, found.counts.size, found.edges.size) == (0, 0, 1)


@pytest.mark.parametrize("bins", [3, "sturges", [0, 2, 4, 9]])
def test_other_bins_are_numpy_s(histogram_of, bins):
    counts, edges = np.histogram(np.arange(10), bins)
    found = histogram_of(np.arange(10), bins=bins)
    assert (found.counts.tolist(), found.edges.tolist()) == (counts.tolist(), edges.tolist())


@pytest.mark.parametrize("values", [[1e20, 1e20], [-1.7e308, 1.7e308]])
def test_a_range_that_cannot_be_divided_is_one_bucket(histogram_of, values):
    found = histogram_of(values, bins=10)
    assert found.counts.sum() == 2
    assert (found.min, found.max) == tuple(values)
