"""Reopening a run, and rewinding it, as `read` sees them."""

import copy
import json
import shutil

import numpy as np
import pytest

import aiotb
from aiotb.storage.local import LocalStore
from tests.support.runs import curve, event_files, events, line, log, shown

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


@layouts
def test_text_is_read_on_both_sides_of_a_rewind(tmp_path, layout):
    with aiotb.SyncLogger(tmp_path, layout=layout) as logger:
        logger.text("note", "before", 0)
        position = logger.checkpoint()
        logger.text("note", "abandoned", 1)
    with aiotb.SyncLogger(tmp_path, layout=layout, rewind_to=position) as logger:
        logger.text("note", "after", 1)
    assert [text.value for text in aiotb.read(tmp_path).texts("note")] == ["before", "after"]


@pytest.mark.parametrize("lag", [0, 2])
def test_a_step_that_was_open_at_the_checkpoint_goes_on(tmp_path, caplog, lag):
    def attempt(contributions, **options):
        with aiotb.SyncLogger(tmp_path, **options) as logger:
            logger.define("x", reduce=("sum", "count"), lag=lag)
            log(logger, "x", [(7, 1)] * contributions)
            return logger.checkpoint()

    position = attempt(60)
    attempt(5, rewind_to=position)
    attempt(40, rewind_to=position)
    assert curve(tmp_path, "x") == curve(tmp_path, "x/count") == [(7, 100)]
    assert [points[-1] for points in shown(tmp_path).values()] == [(7, 100)] * 2
    assert "Resuming" not in caplog.text


def test_a_reduction_that_a_kill_kept_from_tensorboard_is_shown_by_the_rewind(tmp_path):
    with aiotb.SyncLogger(tmp_path / "live", layout="split") as logger:
        logger.define("x", reduce="mean")
        log(logger, "x", [(7, 1), (7, 2)])
        position = logger.checkpoint()
        killed = shutil.copytree(tmp_path / "live", tmp_path / "killed")
    assert shown(killed) == {}
    aiotb.SyncLogger(killed, layout="split", rewind_to=position).close()
    values = [v for file in event_files(killed) for e in events(file) for v in e.summary.value]
    assert [value.simple_value for value in values] == [1.5]  # and no tombstone before it


def test_superseding_contributions_that_were_never_shown_is_said_too(tmp_path, caplog):
    with aiotb.SyncLogger(tmp_path / "live") as logger:
        logger.define("x", reduce="sum")
        log(logger, "x", [(7, 1)])
        logger.flush()
        killed = shutil.copytree(tmp_path / "live", tmp_path / "killed")
    with aiotb.SyncLogger(killed) as logger:
        log(logger, "x", [(7, 2)])
    assert (curve(killed, "x"), "from step 7 to 7" in caplog.text) == ([(7, 2)], True)


def test_a_reduced_key_restarts_at_its_lowest_step_within_the_lag(tmp_path):
    for value, steps in ((10, range(6)), (1, [4, 3])):
        with aiotb.SyncLogger(tmp_path) as logger:
            logger.define("x", reduce="sum", lag=2)
            for step in steps:
                logger.scalar("x", value, step)
                logger.flush()
    assert curve(tmp_path, "x") == [(0, 10), (1, 10), (2, 10), (3, 1), (4, 1)]


def test_a_later_definition_does_not_change_earlier_points(tmp_path):
    for step, reduce in enumerate([("sum", "max"), None, "min"]):
        with aiotb.SyncLogger(tmp_path) as logger:
            logger.define("x", reduce=reduce)
            log(logger, "x", [(step, 4), (step, 5)][: 1 + bool(reduce)], count=2)
    assert (curve(tmp_path, "x"), curve(tmp_path, "x/max")) == ([(0, 18), (1, 4), (2, 4)], [(0, 5)])


def test_a_rewind_that_was_cut_off_is_made_good_by_the_next(tmp_path):
    with aiotb.SyncLogger(tmp_path, layout="run") as logger:
        log(logger, "loss", line(0, 100))
        position = logger.checkpoint()
        log(logger, "per_epoch", line(0, 1))
    for _ in range(2):
        aiotb.SyncLogger(tmp_path, layout="run", rewind_to=position).close()
        whole = (newest := event_files(tmp_path)[-1]).read_bytes()
        assert sum(bool(event.summary.value) for event in events(newest)) == 1 + 100
        newest.write_bytes(whole[: len(whole) // 2])


def test_a_copys_keys_count_as_sharing_the_directory(tmp_path, caplog):
    with aiotb.SyncLogger(tmp_path, layout="run") as logger:
        with copy.deepcopy(logger) as other:
            log(other, "eval", line(0, 3000))
        log(logger, "loss", line(0, 3000))
    with aiotb.SyncLogger(tmp_path, layout="run") as logger:
        logger.scalar("loss", 0, 5)
        logger.flush()
        logger.scalar("eval", 0, 2000)
    assert not any(event.HasField("session_log") for event in events(event_files(tmp_path)[-1]))
    assert "'eval' from step 2000 to 2999" in caplog.text


def test_a_tag_of_torchs_goes_on_as_a_name_and_a_split(tmp_path):
    with aiotb.SummaryWriter(tmp_path) as writer:
        for step, value in line(0, 6):
            writer.add_scalar("train/loss", value, step)
    with aiotb.SyncLogger(tmp_path, layout="run") as logger:
        logger.scalar("loss", 0, 3, split="train")
    assert curve(tmp_path, "train/loss") == line(0, 3)


def test_a_damaged_checkpoint_is_named(tmp_path):
    with aiotb.SyncLogger(tmp_path) as logger:
        logger.scalar("x", 0, 0)
        position = logger.checkpoint()
    (file,) = tmp_path.glob(".checkpoints/*")
    file.write_bytes(b"")
    with pytest.raises(ValueError, match=f"{file.name} is damaged"):
        aiotb.SyncLogger(tmp_path, rewind_to=position, on_error="warn")


@layouts
@pytest.mark.parametrize("flush", [False, True])
@pytest.mark.parametrize("first", [2, 4])
def test_after_a_rewind_the_last_step_that_was_kept_is_replaced_too(tmp_path, layout, flush, first):
    with aiotb.SyncLogger(tmp_path, layout=layout) as logger:
        log(logger, "x", line(0, 8))
    with aiotb.SyncLogger(tmp_path, layout=layout, rewind_to=4) as logger:
        for point in line(first, 7, 100):
            log(logger, "x", [point])
            if flush:
                logger.flush()
    assert curve(tmp_path, "x") == line(0, first) + line(first, 7, 100)


def test_the_catalog_of_an_earlier_release_is_passed_over(tmp_path):
    with aiotb.SyncLogger(tmp_path) as logger:
        log(logger, "x", line(0, 6))
    (tmp_path / "x" / ".catalog").write_bytes(b"events.out.tfevents.9/\0deadbeef")
    with aiotb.SyncLogger(tmp_path) as logger:
        log(logger, "x", line(3, 4))
    assert curve(tmp_path, "x") == line(0, 4)


def write_as(kind, path, points):
    if kind == "torch":
        with aiotb.SummaryWriter(path) as writer:
            for step, value in points:
                writer.add_scalar("accuracy", value, step)
    else:
        with aiotb.SyncLogger(path, layout=kind) as logger:
            log(logger, "accuracy", points)


@pytest.mark.parametrize("layout", ["key", "split", "run"])
@pytest.mark.parametrize("other", ["torch", "key", "split", "run"])
def test_a_rewind_leaves_just_what_other_writers_and_layouts_had_stored(tmp_path, other, layout):
    write_as(other, tmp_path, line(0, 10))
    with aiotb.SyncLogger(tmp_path, layout=layout) as logger:
        position = logger.checkpoint()
        log(logger, "accuracy", line(8, 12, 100))
    write_as(other, tmp_path, line(5, 7, 200))
    aiotb.SyncLogger(tmp_path, layout=layout, rewind_to=position).close()
    assert curve(tmp_path, "accuracy") == line(0, 10)
