import math

import pytest

import aiotb
from aiotb.training import EarlyStopping, MemoryRun, summarize


def run_of(values, name="loss", epochs=True):
    with aiotb.SyncLogger(MemoryRun()) as logger:
        for epoch, value in enumerate(values, 1):
            if epochs:
                logger.epoch(epoch)
            logger.scalar(name, value, 10 * epoch, split="valid")
        return logger.read()


def test_a_live_run_is_judged_by_its_means_as_they_now_stand(tmp_path):
    stop = EarlyStopping("loss", patience=1)
    with aiotb.SyncLogger(tmp_path) as logger:
        for epoch, loss in (1, 1), (2, 2):
            logger.epoch(epoch)
            logger.scalar("loss", loss, epoch, split="valid")
        assert stop.check(logger.read())
        assert (stop.best, stop.improved, stop.remaining) == ((1, 1, 1), False, 0)
        logger.scalar("loss", 0, 3, split="valid", count=3)
        assert not stop.check(logger.read())
        assert (stop.best, stop.improved, stop.remaining) == ((3, 0.5, 2), True, 1)


@pytest.mark.parametrize("epochs", [True, False])
def test_the_direction_comes_from_the_name_unless_it_is_given(epochs):
    run = run_of([1, 2, 3], "accuracy", epochs)
    assert not EarlyStopping("accuracy", patience=2).check(run)
    assert EarlyStopping("accuracy", patience=2, higher_is_better=False).check(run)


def test_nan_never_improves():
    stop = EarlyStopping("loss", patience=2)
    assert stop.check(run_of([math.nan] * 2))
    assert (stop.best, stop.improved) == (None, False)
    assert not stop.check(run_of([math.nan, 5, math.nan]))
    assert stop.best.epoch == 2


def test_a_missing_metric_warns_and_goes_on(console):
    assert not EarlyStopping("lost", patience=1).check(run_of([1, 2, 3]))
    assert not EarlyStopping("loss", patience=1).check(run_of([1, 2, 3]), epoch=4)
    first, second = console("WARNING")
    assert "'lost'" in first
    assert "epoch 4" in second


def test_the_table_breaks_ties_ranks_nan_highest_and_escapes_names():
    assert str(summarize(run_of([3, 0.004, 3, 0.004]))).splitlines() == [
        "Total epochs: 4",
        "",
        "| Split | Metric | Min.      | Epoch | Max.  | Epoch |",
        "| ----- | ------ | --------- | ----- | ----- | ----- |",
        "| valid | loss   | 4.000e-03 | 2     | 3.000 | 3     |",
    ]
    table = str(summarize(run_of([math.nan, -2], "a\x1b")))
    assert table.endswith(r"| valid | a\x1b  | -2.000 | 2     | nan  | 1     |")


def test_a_summary_leaves_out_what_has_no_epochs():
    assert summarize(run_of([1], epochs=False)).epochs == 0
    assert list(summarize(run_of([1]), ["absent", "loss"]).means) == [("loss", "valid")]
    with pytest.raises(TypeError, match="a list of names"):
        summarize(run_of([1]), "loss")
