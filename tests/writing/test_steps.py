"""Late steps, repeated steps, reductions and epochs."""

import copy

import pytest

import aiotb
from tests.support.runs import curve, line, log, shown


def test_a_batch_is_put_in_order(tmp_path):
    with aiotb.SyncLogger(tmp_path, flush_interval=3600) as logger:
        for step, value in reversed(line(-5, 5)):
            logger.scalars({"a": value, "b": value}, step)
    assert list(shown(tmp_path).values()) == [line(-5, 5)] * 2
    assert logger.stats().late == 0


def test_instructions_inside_a_batch_make_no_point_late(tmp_path):
    with aiotb.SyncLogger(tmp_path, flush_interval=3600) as logger:
        logger.scalar("x", 1.5, 1)
        logger.define("other", unit="m")
        logger.scalar("x", 0.5, 0)
    assert shown(tmp_path) == {("x", "x"): line(0, 2)}


def test_late_points_are_hidden_counted_and_read_in_their_place(tmp_path, caplog):
    with aiotb.SyncLogger(tmp_path) as logger:
        for step in (5, 3, 4, 6):
            logger.scalar("x", step + 0.5, step)
            logger.text("note", f"at {step}", step)
            logger.flush()
    assert shown(tmp_path) == {("x", "x"): line(5, 7)}
    run = aiotb.read(tmp_path)
    assert (curve(tmp_path, "x"), run.scalars("x").late) == (line(3, 7), 2)
    assert [text.value for text in run.texts("note")] == ["at 3", "at 4", "at 5", "at 6"]
    assert [step for step, _ in curve(tmp_path, "x", raw=True)] == [5, 3, 4, 6]
    assert (logger.stats().late, logger.stats().written, len(caplog.messages)) == (4, 8, 1)


@pytest.mark.parametrize("flushing", [False, True])
def test_a_repeated_step_is_kept_and_one_warning_names_define(tmp_path, caplog, flushing):
    with aiotb.SyncLogger(tmp_path) as logger:
        for value in (3, 1, 2):
            logger.scalar("x", value, 7)
            if flushing:
                logger.flush()
    assert curve(tmp_path, "x") == shown(tmp_path)["x", "x"] == [(7, 3), (7, 1), (7, 2)]
    assert (logger.stats().late, ["define" in m for m in caplog.messages]) == (0, [True])


@pytest.mark.parametrize("layout", ["key", "split", "run"])
def test_reductions_give_one_point_a_step_and_a_flush_does_not_split_it(tmp_path, caplog, layout):
    with aiotb.SyncLogger(tmp_path, layout=layout) as logger:
        logger.define("reward", reduce=("mean", "min", "max", "sum", "count"))
        for rollout in range(100):
            logger.scalar("reward", rollout == 50, 7)
            if rollout % 30 == 0:
                assert logger.read().scalars("reward").counts.tolist() == [rollout + 1]
        logger.scalar("reward", 1, 8, count=1)
        logger.scalar("reward", 3, 8, count=3)
    expected = {
        "reward": [(7, 0.01), (8, 2.5)],
        "reward/count": [(7, 100), (8, 4)],
        "reward/max": [(7, 1), (8, 3)],
        "reward/min": [(7, 0), (8, 1)],
        "reward/sum": [(7, 1), (8, 10)],
    }
    assert {key.name: curve(tmp_path, *key) for key in aiotb.read(tmp_path).keys()} == expected
    for (_, tag), points in shown(tmp_path).items():
        assert points == [(step, pytest.approx(value)) for step, value in expected.pop(tag)]
    assert (expected, caplog.messages, logger.stats().written) == ({}, [], 102)
    assert len(curve(tmp_path, "reward", raw=True)) == 102


def test_lag_keeps_steps_open_and_stragglers_are_late(tmp_path):
    with aiotb.SyncLogger(tmp_path) as logger:
        logger.define("x", reduce="sum", lag=2)
        for step in (0, 1, 2, 0):
            logger.scalar("x", 1, step)
            logger.flush()
        assert shown(tmp_path) == {}
        for step in (3, 0, 1):
            logger.scalar("x", 1, step)
            logger.flush()
        assert shown(tmp_path) == {("x", "x"): [(0, 2), (0, 3)]}  # drawn, and then corrected
    assert shown(tmp_path) == {("x", "x"): [(0, 2), (0, 3), (1, 2), (2, 1), (3, 1)]}
    assert (curve(tmp_path, "x"), logger.stats().late) == ([(0, 3), (1, 2), (2, 1), (3, 1)], 1)


def test_definitions_come_back_whenever_they_were_made(tmp_path):
    with aiotb.SyncLogger(tmp_path) as logger:
        logger.define(
            "before", reduce=["max"], lag=1, unit="s", description="d", higher_is_better=False
        )
        logger.scalars({"before": 1, "after": 1}, 0)
        logger.flush()
        logger.define("after", higher_is_better=True)
        logger.define("never", unit="%")
        assert logger.read().definitions == aiotb.read(tmp_path).definitions
    assert aiotb.read(tmp_path).definitions == {
        "before": aiotb.Definition("before", ("max",), 1, "s", "d", False),
        "after": aiotb.Definition("after", higher_is_better=True),
        "never": aiotb.Definition("never", unit="%"),
    }


def test_a_definition_that_cannot_hold_is_refused(tmp_path):
    with aiotb.SyncLogger(tmp_path) as logger:
        logger.scalars({"plain": 1, "other/max": 1}, 0)
        for _ in range(2):
            logger.define("reward", reduce=("mean", "max"))
            logger.scalar("reward", 1, 0)
        for call, reason in [
            (lambda: logger.define("x", reduce="median"), "cannot define 'x': reduce takes"),
            (lambda: logger.define("x", reduce=("max", "max")), "each once"),
            (lambda: logger.define("x", lag=-1), "lag"),
            (lambda: logger.define("plain", reduce="mean"), "already logged"),
            (lambda: logger.define("reward"), "already logged"),
            (lambda: logger.define("other", reduce=("min", "max")), "'other/max' is already"),
            (lambda: logger.scalar("reward/max", 1, 0), "a reduction of 'reward'"),
        ]:
            with pytest.raises(ValueError, match=reason):
                call()


@pytest.mark.parametrize("layout", ["key", "run"])
def test_epochs_may_differ_by_split(tmp_path, layout):
    def both(step):
        for split in ("train", "valid"):
            logger.scalar("loss", 0, step, split=split)

    with aiotb.SyncLogger(tmp_path, layout=layout) as logger:
        both(0)
        logger.epoch(1)
        both(1)
        logger.epoch(2, split="train")
        both(2)
        logger.flush()
        logger.epoch(1)
        both(3)
    run = aiotb.read(tmp_path)
    assert run.scalars("loss", "train").epochs.tolist() == [-1, 1, 2, 1]
    assert run.scalars("loss", "valid").epochs.tolist() == [-1, 1, 1, 1]


def test_a_copy_merges_with_its_attempt(tmp_path):
    with aiotb.SyncLogger(tmp_path) as logger, copy.deepcopy(logger) as other:
        log(logger, "x", [(1, 1), (3, 3)])
        logger.flush()
        other.scalar("x", 2, 2)
    assert curve(tmp_path, "x") == [(1, 1), (2, 2), (3, 3)]
