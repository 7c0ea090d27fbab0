"""Reopening a run, and rewinding it, as `read` sees them."""

import json

import numpy as np
import pytest

import aiotb
from aiotb.storage.local import LocalStore
from tests.support.runs import curve, event_files, line, log

layouts = pytest.mark.parametrize("layout", ["key", "split", "run"])


@layouts
@pytest.mark.parametrize("first_layout", ["key", "run"])
def test_a_first_new_step_supersedes_that_key_from_there(tmp_path, caplog, first_layout, layout):
    with aiotb.SyncLogger(tmp_path, layout=first_layout) as logger:
        for name in ("loss", "untouched", "continued"):
            log(logger, name, line(0, 150), split="train")
    with aiotb.SyncLogger(tmp_path, layout=layout) as logger:
        log(logger, "loss", line(100, 120, 0.25), split="train")
        log(logger, "continued", line(150, 160), split="train")
    assert curve(tmp_path, "loss", "train") == line(0, 100) + line(100, 120, 0.25)
    assert curve(tmp_path, "untouched", "train") == line(0, 150)
    assert curve(tmp_path, "continued", "train") == line(0, 160)
    assert curve(tmp_path, "loss", "train", raw=True) == line(0, 150) + line(100, 120, 0.25)
    assert aiotb.read(tmp_path).superseded == 50
    (message,) = caplog.messages
    assert "points of 'loss' (split 'train') from step 100 to 149. " in message


def test_a_run_begun_by_another_producer_is_resumed(tmp_path):
    from tensorboardX import SummaryWriter

    with SummaryWriter(tmp_path) as writer:
        for step, value in line(0, 10):
            writer.add_scalar("loss", value, step)
    with aiotb.SyncLogger(tmp_path) as logger:
        log(logger, "loss", line(5, 7, 0.25))
    assert curve(tmp_path, "loss") == line(0, 5) + line(5, 7, 0.25)


def test_only_what_was_written_before_the_attempt_opened_is_superseded(tmp_path):
    with aiotb.SyncLogger(tmp_path) as first:
        log(first, "x", [(1, 1), (5, 5)])
        first.flush()
        with aiotb.SyncLogger(tmp_path) as second:
            first.scalar("x", 6, 6)
            first.flush()
            second.scalar("x", 2, 2)
    assert curve(tmp_path, "x") == [(1, 1), (2, 2), (6, 6)]


def test_a_torn_file_is_left_as_it_is(tmp_path):
    with aiotb.SyncLogger(tmp_path) as logger:
        log(logger, "x", line(0, 10))
    (file,) = event_files(tmp_path)
    file.write_bytes(torn := file.read_bytes()[:-7])
    with aiotb.SyncLogger(tmp_path) as logger:
        log(logger, "x", line(9, 12))
    assert (curve(tmp_path, "x"), file.read_bytes()) == (line(0, 12), torn)


def test_a_run_nested_in_this_one_is_left_alone(tmp_path):
    for path, points in ((tmp_path / "inner", line(0, 5)), (tmp_path, line(2, 3, 0.25))):
        with aiotb.SyncLogger(path) as logger:
            log(logger, "x", points)
    assert (curve(tmp_path / "inner", "x"), curve(tmp_path, "x")) == (line(0, 5), line(2, 3, 0.25))


@layouts
@pytest.mark.parametrize("closed", [True, False])
def test_reopening_reads_only_tails(tmp_path, monkeypatch, caplog, layout, closed):
    with aiotb.SyncLogger(tmp_path, layout=layout) as first:
        first.scalar("rare", 0, 7)
        first.series("x", np.zeros(300_000), np.arange(300_000))
        first.flush()
        log(first, "x", line(300_000, 300_010))
        first.close() if closed else first.flush()
        sizes, read = [], LocalStore.read
        monkeypatch.setattr(LocalStore, "read", lambda *a: (sizes.append(len(d := read(*a))), d)[1])
        with aiotb.SyncLogger(tmp_path, layout=layout) as logger:
            logger.scalars({"rare": 0, "x": 0}, 5)
    assert 0 < sum(sizes) < 200_000
    assert "'rare' from step 5 to 7, 'x' from step 5 to 300009" in caplog.text


@layouts
def test_rewinding_takes_every_key_back_even_those_never_logged_again(tmp_path, caplog, layout):
    with aiotb.SyncLogger(tmp_path, layout=layout) as logger:
        logger.define("reward", reduce=("mean", "count"))
        log(logger, "loss", line(0, 100))
        log(logger, "accuracy", line(0, 3), split="valid")
        log(logger, "reward", [(6, 1), (7, 2)])
        logger.text("note", "kept", 99)
        position = json.loads(json.dumps(logger.checkpoint()))
        log(logger, "loss", [(50, -1), (99, -1), *line(100, 150)])
        log(logger, "accuracy", line(3, 5), split="valid")
        log(logger, "reward", [(7, 4), (8, 5)])
        log(logger, "newer", line(0, 5))
        logger.text("note", "gone", 120)
    with aiotb.SyncLogger(tmp_path, layout=layout, rewind_to=position) as logger:
        log(logger, "loss", line(100, 110, 0.25))
    assert curve(tmp_path, "loss") == line(0, 100) + line(100, 110, 0.25)
    assert curve(tmp_path, "accuracy", "valid") == line(0, 3)
    assert curve(tmp_path, "reward") == [(6, 1), (7, 2)]
    assert curve(tmp_path, "reward/count") == [(6, 1), (7, 1)]
    assert curve(tmp_path, "newer") == []
    assert [text.value for text in aiotb.read(tmp_path).texts("note")] == ["kept"]
    assert len(curve(tmp_path, "loss", raw=True)) == 162
    assert "Rewinding" in caplog.text


def test_a_position_stays_small(tmp_path):
    with aiotb.SyncLogger(tmp_path, layout="run") as logger:
        logger.scalars({f"key{n}": 0 for n in range(2000)}, 0)
        assert len(json.dumps(logger.checkpoint())) < 100


def test_another_runs_position_is_refused_unless_there_is_nothing_to_rewind(tmp_path):
    with aiotb.SyncLogger(tmp_path / "one") as logger:
        position = logger.checkpoint()
    with aiotb.SyncLogger(tmp_path / "two", rewind_to=position) as logger:
        log(logger, "x", line(0, 3))
    with pytest.raises(ValueError, match="not a checkpoint of this run"):
        aiotb.SyncLogger(tmp_path / "two", rewind_to=position).__enter__()
    assert curve(tmp_path / "two", "x") == line(0, 3)
