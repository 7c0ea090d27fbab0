"""TensorBoard's scalar tabs show what `read` returns."""

import math
import shutil
from pathlib import Path

import numpy as np
import pytest
import tensorboardX

import aiotb
from tests.support.aiotb_board import LocalBoard

LAYOUTS = ("key", "split", "run")


def as_read(run, name, split=None):
    series = aiotb.read(run).scalars(name, split)
    return list(zip(series.steps.tolist(), series.values.tolist(), strict=True))


def write_wide_run(path, keys=40, steps=1000):
    with aiotb.SyncLogger(path, layout="split") as logger:
        for key in range(keys):
            logger.series(f"k{key}", np.arange(steps) + key / 100, range(steps))


@pytest.mark.parametrize("layout", LAYOUTS)
def test_there_is_one_run_for_each_run_and_split(layout):
    for run in ("seed2", "seed10"):
        with aiotb.SyncLogger(f"runs/{run}", layout=layout, hparams={"run": run}) as logger:
            logger.define("loss", unit="nats")
            logger.scalars({"loss": 1.0, "grad/norm": 2.0}, 0)
            logger.scalar("loss", 3.0, 0, split="valid/easy")
    board = LocalBoard("runs")
    assert board.get("runs") == ["seed2", "seed2/valid/easy", "seed10", "seed10/valid/easy"]
    assert board.curve("seed2/valid/easy", "loss") == [(0, 3.0)]
    tags = board.get("plugin/scalars/tags")
    assert (set(tags["seed2"]), set(tags["seed2/valid/easy"])) == ({"loss", "grad/norm"}, {"loss"})
    assert "nats" in tags["seed2"]["loss"]["description"]
    assert board.response("plugin/scalars/scalars", run="seed2", tag="gone").status_code == 404


def test_a_split_is_told_from_a_name_that_has_the_same_directory():
    with aiotb.SyncLogger("runs/a") as logger:
        logger.scalar("loss/train", 1.0, 0)
    with aiotb.SyncLogger("runs/b") as logger:
        logger.scalar("loss", 2.0, 0, split="train")
    assert LocalBoard("runs").get("runs") == ["a", "b/train"]


@pytest.mark.parametrize("layout", LAYOUTS)
def test_ranks_restarts_late_points_and_reductions_are_as_read(layout):
    for first in (0, 2):
        for rank in (0, 1):
            with aiotb.SyncLogger("runs/a", layout=layout, rank=rank, world_size=2) as logger:
                logger.define("reward", reduce=("mean", "max"))
                for step in (first, first + 2, first + 3, first + 1):
                    logger.scalars({"loss": 0.1 * first + rank, "reward": step + rank}, step)
                    logger.flush()
    board = LocalBoard("runs")
    assert board.get("runs") == ["a"]
    assert board.curve("a", "reward/max") == [(step, step + 1) for step in range(6)]
    for name in ("loss", "reward"):
        assert board.curve("a", name) == as_read("runs/a", name)
    request = {"requests": '[{"plugin": "scalars", "tag": "loss"}]'}
    (series,) = board.client.post("/data/plugin/timeseries/timeSeries", data=request).json
    points = [(point["step"], point["value"]) for point in series["runToSeries"]["a"]]
    assert points == as_read("runs/a", "loss")


def test_thinning_keeps_the_extremes_the_ends_and_nan():
    values = np.random.default_rng(0).random(100_000)
    values[[12_345, 54_321, 77_777]] = 40, -40, math.nan
    with aiotb.SyncLogger("runs/a") as logger:
        logger.series("loss", values, range(len(values)))
    shown = dict(LocalBoard("runs").curve("a", "loss"))
    assert (shown[12_345], shown[54_321], shown[77_777]) == (40, -40, "NaN")
    assert (shown[0], shown[99_999]) == (values[0], values[-1])
    assert len(shown) <= 1500


def test_other_producers_metric_files_and_urls_show(tmp_path):
    with tensorboardX.SummaryWriter("theirs/x/train") as writer:
        writer.add_scalar("loss", 0.5, 3)
    Path("theirs/csv").mkdir()
    Path("theirs/csv/metrics.csv").write_text("step,loss\n1,0.25\n2,0.125\n")
    board = LocalBoard("theirs")
    assert board.get("runs") == ["csv", "x/train"]
    assert board.curve("x/train", "loss") == [(3, 0.5)]
    assert board.curve("csv", "loss") == [(1, 0.25), (2, 0.125)]

    with aiotb.SyncLogger(f"memory://{tmp_path.name}/a") as logger:
        logger.scalar("loss", 1.5, 0)
    assert LocalBoard(f"memory://{tmp_path.name}").curve("a", "loss") == [(0, 1.5)]


@pytest.mark.parametrize("layout", LAYOUTS)
def test_new_points_keys_and_runs_appear_and_only_new_bytes_are_read(layout, reads):
    with aiotb.SyncLogger("runs/a", layout=layout) as logger:
        logger.series("loss", np.ones(900), range(900))
        logger.flush()
        board = LocalBoard("runs")
        assert len(board.curve("a", "loss")) == 900
        logger.scalars({"loss": 2.0, "rate": 3.0}, 900)
    with aiotb.SummaryWriter("runs/b") as writer:
        writer.add_scalar("loss", 4.0, 0)
    reads.clear()
    board.refresh()
    assert board.curve("a", "loss") == as_read_without_counting(reads, "runs/a", "loss")
    assert (board.curve("a", "rate"), board.curve("b", "loss")) == ([(900, 3)], [(0, 4)])
    assert 0 < sum(size for _, size in reads) < 3000


def as_read_without_counting(reads, *where):
    count = len(reads)
    curve = as_read(*where)
    del reads[count:]
    return curve


def test_a_restart_while_the_board_is_open_replaces_what_it_showed():
    with aiotb.SyncLogger("runs/a") as logger:
        logger.series("loss", [9.0] * 4, range(4))
    board = LocalBoard("runs")
    assert len(board.curve("a", "loss")) == 4
    with aiotb.SyncLogger("runs/a") as logger:
        logger.scalar("loss", 5.0, 2)
    board.refresh()
    assert board.curve("a", "loss") == [(0, 9), (1, 9), (2, 5)]


def test_one_chart_opens_only_its_own_files(reads):
    with aiotb.SyncLogger("runs/a") as logger:
        logger.scalars({f"k{key}": 1.0 for key in range(10)}, 0)
    reads.clear()
    board = LocalBoard("runs")
    board.get("runs")
    board.curve("a", "k7")
    assert {Path(path).parent.name for path, _ in reads} == {"k7"}


def test_listing_the_runs_reads_only_the_heads_of_files(reads):
    with aiotb.SyncLogger("runs/a") as logger:
        logger.series("grad/norm", np.ones(1000), range(1000), split="valid")
    reads.clear()
    assert LocalBoard("runs").get("runs") == ["a/valid"]
    assert sum(size for _, size in reads) <= 2048


def test_the_cache_keeps_its_bound_and_every_curve_stays_right():
    write_wide_run("runs/0")
    for run in range(1, 6):
        shutil.copytree("runs/0", f"runs/{run}")
    bound = 2 << 20  # a fifth of all the points
    board = LocalBoard("runs", cache_bytes=bound)
    for key in (7, 0, 39, 7):
        expected = as_read("runs/0", f"k{key}")
        for run in range(6):
            assert board.curve(str(run), f"k{key}") == expected
            assert 0 < board.sweep.cache.held <= bound
    shutil.rmtree("runs")
    board.refresh()
    assert board.sweep.cache.held == 0


def test_walking_the_keys_of_a_file_takes_few_passes(reads):
    write_wide_run("runs/a", keys=60, steps=500)
    (file,) = Path("runs/a").glob("*tfevents*")
    board = LocalBoard("runs", cache_bytes=4 << 20)  # too small to keep the file unasked
    reads.clear()
    for key in range(60):
        assert board.curve("a", f"k{key}")[0] == (0, key / 100)
    assert 2 <= sum(size for _, size in reads) / file.stat().st_size <= 5


def test_a_damaged_or_vanishing_run_leaves_the_others_showing():
    for run in ("sound", "damaged", "vanishing", "shrinking"):
        with aiotb.SyncLogger(f"runs/{run}", layout="split") as logger:
            logger.series("loss", np.ones(100), range(100))
    (damaged,), (shrinking,) = (
        Path("runs", run).glob("*tfev*") for run in ("damaged", "shrinking")
    )
    data = damaged.read_bytes()
    damaged.write_bytes(data[:2000] + b"\xff" * 100 + data[2100:])
    board = LocalBoard("runs")
    assert len(board.curve("shrinking", "loss")) == 100
    shutil.rmtree("runs/vanishing")
    with pytest.warns(UserWarning, match="vanishing could not be read|is damaged"):
        assert set(board.get("plugin/scalars/tags")) == {"sound", "damaged", "shrinking"}

    shrinking.write_bytes(shrinking.read_bytes()[:2000])
    board.refresh()
    assert board.get("runs") == ["damaged", "shrinking", "sound"]
    assert board.curve("shrinking", "loss") == as_read("runs/shrinking", "loss")
    with pytest.warns(aiotb.DamageWarning):
        assert 90 < len(board.curve("damaged", "loss")) < 100


def test_large_files_are_read_ahead_once_and_reduced_from_the_cache(reads, monkeypatch):
    monkeypatch.setattr("aiotb.board.sweep._WORTH_A_THREAD", 0)
    monkeypatch.setattr("aiotb.reading.event_file._SMALL_FILE", 0)
    for run in "ab":
        with aiotb.SyncLogger(f"runs/{run}", layout="split") as logger:
            logger.define("reward", reduce="mean")
            logger.series("reward", np.arange(100), np.arange(100) // 10)
    expected = as_read("runs/b", "reward")
    board = LocalBoard("runs")
    reads.clear()
    assert [board.curve(run, "reward") for run in "abab"] == [expected] * 4
    assert len(reads) == 2


@pytest.mark.parametrize("period", [None, 50, 100])
def test_a_rare_success_keeps_its_rate_even_if_it_comes_at_even_intervals(period):
    steps = np.arange(99_901)
    lucky = np.random.default_rng(1).random(len(steps)) < 0.02
    success = steps % period < period // 50 if period else lucky
    with aiotb.SyncLogger("runs/a") as logger:
        logger.series("success", success.astype(float), steps)
    shown = [value for _, value in LocalBoard("runs").curve("a", "success")]
    assert np.mean(shown) == pytest.approx(0.02, abs=0.012)
