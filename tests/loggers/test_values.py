"""What was logged is what is read, and bad input leaves nothing."""

import enum
import math
from decimal import Decimal
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import aiotb
from aiotb.storage.memory import MemoryRun
from tests.support.runs import curve, line, shown

names = st.text(min_size=1, max_size=30)
any_step = st.integers(-(2**63), 2**63 - 1)


@pytest.fixture
def logger(tmp_path):
    with aiotb.SyncLogger(tmp_path) as logger:
        logger.scalar("known", 0.5, 0)  # from now on, this key takes the shortcut
        yield logger


@given(
    st.sampled_from(["key", "split", "run"]),
    names,
    st.none() | names,
    st.dictionaries(any_step, st.tuples(st.floats(), st.integers(1, 2**63 - 1)), min_size=1),
)
def test_any_point_comes_back_to_the_bit(layout, name, split, points):
    with aiotb.SyncLogger(run := MemoryRun(), layout=layout) as logger:
        for step, (value, count) in points.items():
            logger.scalar(name, value, step, split=split, count=count)
    assert aiotb.read(run).keys() == [(name, split)]
    series, steps = aiotb.read(run).scalars(name, split), sorted(points)
    assert series.steps.tolist() == steps
    assert series.values.tobytes() == np.array([points[step][0] for step in steps]).tobytes()
    assert series.counts.tolist() == [points[step][1] for step in steps]


def test_what_float32_cannot_hold_is_charted_and_read_exactly(tmp_path):
    with aiotb.SyncLogger(tmp_path) as logger:
        logger.series("x", [16777217, 1e39], [0, 1])
    assert curve(tmp_path, "x") == [(0, 16777217), (1, 1e39)]
    assert shown(tmp_path) == {("x", "x"): [(0, 16777216), (1, math.inf)]}


@pytest.mark.parametrize(
    "value",
    [
        2,
        np.float16(2),
        np.uint64(2),
        np.longdouble(2),
        np.array(2.0),
        np.array([[2]]),
        Fraction(2),
        Decimal(2),
    ],
    ids=repr,
)
def test_any_real_number_is_a_value_and_a_step(logger, value):
    logger.scalar("known", value, value)
    logger.scalars({"row": value}, value, count=value)
    logger.series("array", [value], [value])
    for name in ("known", "row", "array"):
        series = logger.read().scalars(name)
        assert (series.steps[-1], series.values[-1]) == (2, 2.0)


@pytest.mark.parametrize(
    ("wrong", "error"),
    [
        *[
            ({"value": v}, TypeError)
            for v in ("1.5", np.str_("1"), b"1", None, [1.0], 1j, {"a": "b"})
        ],
        *[
            ({"value": v}, TypeError)
            for v in (np.complex64(1), np.timedelta64(1, "ns"), np.array("1"))
        ],
        *[({"value": v}, ValueError) for v in (np.zeros(2), np.zeros(0), 10**400)],
        *[({"step": s}, ValueError) for s in (2.7, math.nan, math.inf, 2**63, -(2**63) - 1)],
        *[({"step": s}, TypeError) for s in (None, "1")],
        *[({"count": c}, ValueError) for c in (0, -1, 1.5, 2**63)],
        *[({"wall_time": t}, ValueError) for t in (math.nan, math.inf)],
        *[({"split": s}, ValueError) for s in ("", "\ud800")],
        ({"split": 3}, TypeError),
        ({"split": []}, TypeError),
    ],
    ids=lambda given: repr(given)[:40],
)
def test_bad_input_names_the_key_and_leaves_nothing(logger, wrong, error):
    arguments = {"value": 1.0, "step": 1} | wrong
    value, step = arguments.pop("value"), arguments.pop("step")
    for call in (
        lambda: logger.scalar("known", value, step, **arguments),
        lambda: logger.scalar_nowait("known", value, step, **arguments),
        lambda: logger.scalars({"known": value, "other": 1.0}, step, **arguments),
        lambda: logger.series("known", [1.0, value], [1, step], **arguments),
    ):
        with pytest.raises(error, match="cannot log 'known"):
            call()
    logger.scalar("known", 1.5, 1)
    assert logger.read().keys() == [("known", None)]
    assert curve(logger.path, "known") == line(0, 2)


@pytest.mark.parametrize(
    "name", ["", "\udcff", "x" * 4097, None, 3, ["a"]], ids=lambda n: repr(n)[:9]
)
def test_a_bad_name_is_refused(logger, name):
    with pytest.raises((TypeError, ValueError), match="name"):
        logger.scalar(name, 1, 1)
    assert logger.stats().accepted == 1


def test_a_bad_value_late_in_a_row_is_the_one_named(logger):
    with pytest.raises(TypeError, match="'grad/norm'"):
        logger.scalars({"known": 1.0, "grad": {"max": 2.0, "norm": None}}, 1)
    assert logger.stats().accepted == 1


def test_a_wide_row_is_as_exact_and_as_strict_as_a_narrow_one(logger):
    row = {f"key{n}": [0.1, np.float32(0.5), 2**60, True][n % 4] for n in range(80)}
    for step in (2**62 + 1, 2**62 + 2):
        logger.scalars(row, step, count=3)
    with pytest.raises(ValueError, match=r"'key7'.*too large"):
        logger.scalars(row | {"key7": 10**400}, 0)
    run = logger.read()
    for name, value in row.items():
        series = run.scalars(name)
        assert (series.steps[1], series.values[1], series.counts[1]) == (2**62 + 2, value, 3)


def test_nested_mappings_are_flattened_up_to_a_limit(logger):
    logger.scalars({"lr": 0.1, "grad": {"norm": 2, "by_layer": {"first": 3}}, "none": {}}, 1e6)
    assert curve(logger.read().path, "grad/by_layer/first") == [(1_000_000, 3)]
    circular = {}
    circular["again"] = circular
    with pytest.raises(ValueError, match="32 deep"):
        logger.scalars(circular, 0)


def test_an_enum_member_is_its_text(logger):
    class Name(str, enum.Enum):  # noqa: UP042
        LOSS = "loss"

    logger.scalar(Name.LOSS, 1, 0, split=Name.LOSS)
    assert ("loss", "loss") in logger.read().keys()


def test_values_are_taken_at_the_call(logger):
    one, many, steps = np.array(1.0), np.ones(2), np.arange(2)
    logger.scalar("one", one, 0)
    logger.series("many", many, steps)
    one += 1
    many += 1
    steps += 1
    logger.flush()
    assert (curve(logger.path, "one"), curve(logger.path, "many")) == ([(0, 1)], [(0, 1), (1, 1)])


def test_a_masked_value_is_nan(logger):
    logger.scalar("masked", np.ma.masked, 0)
    logger.series("masked", np.ma.array([1, 2], mask=[True, False]), [1, 2])
    np.testing.assert_equal(logger.read().scalars("masked").values, [np.nan, np.nan, 2])


def test_a_series_takes_arrays_of_counts_and_times(logger):
    logger.series("x", [1, 2], [2**62 + 1, 5.0], count=[3, 4], wall_time=np.array([10.0, 20.0]))
    logger.series("x", [], [])
    series = logger.read().scalars("x")
    assert series.steps.tolist() == [5, 2**62 + 1]
    assert (series.counts.tolist(), series.wall_times.tolist()) == ([4, 3], [20, 10])


@pytest.mark.parametrize(
    ("values", "steps", "reason"),
    [
        ([1, 2], [1], "2 values, but 1 steps"),
        (np.ones((2, 2)), [1, 2], "one-dimensional"),
        ([1, 2], np.array([1, 2.5]), "not 2.5"),
        ([1], np.array([2**63], np.uint64), "2\\*\\*63 - 1"),
        (np.array([1j]), [1], "real numbers"),
    ],
)
def test_a_bad_series_says_why(logger, values, steps, reason):
    with pytest.raises((TypeError, ValueError), match=reason):
        logger.series("x", values, steps)


def test_a_shuffled_series_longer_than_the_capacity_has_no_late_point(tmp_path):
    steps = np.random.default_rng(0).permutation(1000)
    with aiotb.SyncLogger(tmp_path, capacity=16) as logger:
        logger.series("x", steps + 0.5, steps)
    assert shown(tmp_path) == {("x", "x"): line(0, 1000)}


def test_nan_is_kept_and_mentioned_once(logger, caplog):
    for step in range(1, 1001):
        logger.scalar("known", math.nan, step)
        if step % 300 == 0:
            logger.flush()
    series = logger.read().scalars("known")
    assert (np.isnan(series.values).sum(), series.best().step) == (1000, 0)
    assert [message[:24] for message in caplog.messages] == ["'known' at step 1 is NaN"]


@pytest.mark.parametrize(
    "options",
    [
        {"layout": "keys"},
        {"capacity": 0},
        {"flush_interval": -1},
        {"close_timeout": math.nan},
        {"on_full": "block"},
        {"on_error": "ignore"},
        {"rewind_to": {"id": "../x", "rank": 0, "time": 0}},
        {"rewind_to": {"id": None, "rank": 0, "time": 0}},
        {"rewind_to": {"id": "a", "rank": -1, "time": 0}},
        {"rewind_to": {"id": "a", "rank": 0, "time": -1}},
        {"rewind_to": {"id": "a", "rank": 0, "time": math.nan}},
        {"hparams": 3},
        {"rank": 2, "world_size": 2},
    ],
    ids=str,
)
def test_a_bad_option_is_named_before_anything_is_made(tmp_path, options):
    with pytest.raises((TypeError, ValueError), match=next(iter(options))):
        aiotb.SyncLogger(tmp_path / "run", **options)
    assert not (tmp_path / "run").exists()
