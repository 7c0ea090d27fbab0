import math

import numpy as np
import pytest
from tensorboard.util.tensor_util import make_ndarray

from aiotb.format import media


@pytest.fixture
def curve(stored_value):
    return lambda *args, **options: make_ndarray(
        stored_value(media.pr_curve(*args, num_thresholds=3, **options)).tensor
    )


def test_a_curve_counts_what_passes_each_threshold(curve):
    found = curve([True, True, False, False], [1.0, 0.2, 0.5, 0.1], weights=[1, 3, 2, 2])
    counts = [[4, 1, 1], [4, 2, 0], [0, 2, 4], [0, 3, 3]]
    np.testing.assert_allclose(found, [*counts, [1 / 2, 1 / 3, 1], [1, 1 / 4, 1 / 4]], 1e-6)


def test_without_positives_precision_and_recall_are_zero(curve):
    assert not curve([0, 0], [0.1, 0.2])[4:].any()


def test_what_is_no_probability_is_left_out_with_a_warning(curve):
    with pytest.warns(RuntimeWarning, match="outside 0 to 1"):
        found = curve([1, 1, 1, 1], [0.7, math.nan, -3.0, 9.0])
    assert found[0].tolist() == [1, 1, 0]
