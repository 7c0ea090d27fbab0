"""Bands across seeds, held to a plain reference in pandas."""

import math

import numpy as np
import pandas
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import aiotb
from aiotb.queries.bands import band
from aiotb.render.lines import smoothed

STEPS = st.lists(st.integers(0, 60), min_size=1, max_size=12, unique=True).map(sorted)


@pytest.mark.parametrize("bins", [None, "auto", 1, 7, 200])
@settings(max_examples=30)
@given(seeds=st.lists(STEPS, min_size=1, max_size=4), stride=st.sampled_from([1, 100_000]))
def test_seeds_on_one_line_give_that_line(seeds, stride, bins):
    spread = band([(np.array(own) * stride, np.array(own) * 3.0 - 5) for own in seeds], bins)
    held = spread.n > 0
    np.testing.assert_allclose(spread.mean[held], spread.steps[held] / stride * 3 - 5, atol=1e-9)
    np.testing.assert_allclose(spread.std[spread.n > 1], 0, atol=1e-9)


@settings(max_examples=25)
@given(seeds=st.lists(st.tuples(STEPS, st.sampled_from("ldr")), min_size=1, max_size=4))
def test_a_band_is_the_mean_of_the_interpolated_seeds(tmp_path_factory, seeds):
    """A seed is live, has diverged, or was resumed over points that no longer count."""
    folder, columns, still_open = tmp_path_factory.mktemp("sweep"), {}, []
    for seed, (steps, fate) in enumerate(seeds):
        values = np.random.default_rng(seed).normal(size=len(steps))
        columns[seed] = pandas.Series(values, steps)
        if fate == "r":
            with aiotb.SyncLogger(folder / str(seed)) as logger:
                logger.series("reward", np.full(99, 1e6), np.arange(99) + steps[0])
        still_open.append(logger := aiotb.SyncLogger(folder / str(seed)))
        logger.series("reward", values, steps)
        if fate == "d":
            logger.scalar("reward", math.nan, steps[-1] + 2)
            columns[seed][steps[-1] + 2] = math.nan
        logger.flush()
    spread = aiotb.read_runs(folder).spread("reward", bins="auto")
    for logger in still_open:
        logger.close()
    table = pandas.DataFrame(columns).sort_index().interpolate("index", limit_area="inside")
    table = table.loc[spread.steps[0] : spread.steps[-1]]  # the next test is about the ends
    assert spread.steps.tolist() == table.index.tolist()
    assert spread.n.tolist() == table.count(axis=1).tolist()
    np.testing.assert_allclose(spread.mean, table.mean(axis=1), atol=1e-12)
    np.testing.assert_allclose(spread.std, table.std(axis=1), atol=1e-12)


def test_a_band_spans_its_longest_seed_but_for_ragged_ends():
    seeds = [[100, 200, 300, 400], [103, 203, 303, 403], [101, 201, 250]]
    spread = band([(np.array(own), np.zeros(len(own))) for own in seeds], "auto")
    assert spread.steps.tolist() == [103, 200, 201, 203, 250, 300, 303, 400]
    assert spread.n.tolist() == [3, 3, 3, 3, 3, 2, 2, 2]


def test_equal_values_have_no_deviation():
    spread = band([(np.arange(seed, 30, 3), np.full(10, 0.1)) for seed in range(3)], "auto")
    assert (set(spread.mean), set(spread.std[spread.n > 1])) == ({0.1}, {0})


def test_an_infinity_leaves_the_band_as_nan_does():
    spread = band([(np.arange(2), np.array([1, value])) for value in (2, 4, math.inf)])
    assert (spread.mean.tolist(), spread.n.tolist()) == ([1, 3], [3, 2])


def test_many_seeds_with_places_of_their_own_give_no_more_places_than_the_longest():
    curves = [(np.arange(5000) * 50 + seed, np.ones(5000)) for seed in range(50)]
    spread = band(curves, "auto")
    assert (len(spread.steps), spread.steps[0], spread.steps[-1]) == (5000, 49, 249_950)


@pytest.mark.parametrize("weight", [0.6, 0.99, 0.99999])
def test_smoothing_leaves_a_constant_as_it_is(weight):
    assert set(smoothed(np.full(5000, 3e-4), weight)) == {3e-4}
