import math
import re
import time
from pathlib import Path

import pytest

import aiotb
from aiotb.training.presets.opennmt import ReportManager, Statistics
from tests.support.fronts import Clock, done, entered
from tests.support.runs import curve, event_files, shown


@pytest.mark.anyio
async def test_worked_example_o1(opener, tmp_path, console):
    clock = Clock()
    async with entered(ReportManager(opener, tmp_path, clock=clock)) as manager:
        manager.start()
        clock.now = 8
        stats = Statistics(200, 100, 40, 120, clock=clock)
        clock.now = 10
        assert await done(manager.report_training(49, 1000, 0.001, None, stats)) is stats
        assert (await done(manager.report_training(50, 1000, 0.001, None, stats))).words == 0
    expected = {"xent": 2, "ppl": 7.389056, "accuracy": 40, "tgtper": 50, "lr": 0.001}
    assert list(shown(*tmp_path.iterdir()).items()) == [
        ((".", f"progress/{name}"), [(50, pytest.approx(x))]) for name, x in expected.items()
    ]
    assert console() == [
        "Step 50/ 1000; acc:  40.00; ppl:  7.39; xent: 2.00; lr: 0.00100; "
        " 60/ 50 tok/s;     10 sec;"
    ]


def test_report_step_writes_what_it_is_given_with_extras_and_patience(tmp_path, console):
    with ReportManager(aiotb.SyncLogger, tmp_path) as manager:
        valid = Statistics(100, 100, 50, extras={"bleu": 1.23456})
        manager.report_step(0.5, 3, 7, Statistics(200, 100, 40), valid)
    assert console() == [
        "Train perplexity: 7.38906",
        "Train accuracy: 40",
        "Validation perplexity: 2.71828",
        "Validation accuracy: 50",
    ]
    run = manager.logger.path
    names = "xent", "ppl", "bleu", "accuracy", "tgtper", "lr", "patience"
    assert [tag for _, tag in shown(run) if "valid" in tag] == [f"valid/{name}" for name in names]
    assert curve(run, "bleu", "valid") == [(7, 1.2346)]
    assert curve(run, "patience", "train") == [(7, 3)]


def test_an_empty_window_logs_nothing_and_the_last_partial_one_is_reported(tmp_path, console):
    with ReportManager(aiotb.SyncLogger, tmp_path, report_every=2, start_time=-1) as manager:
        with pytest.raises(ValueError, match=r"call start\(\)"):
            manager.report_training(1, 0, 1, None, Statistics())
        manager.start()
        stats = manager.report_training(2, 0, 1, None, Statistics())
        stats.update(Statistics(6, 3, extras={"bleu": 1.236}))
        manager.report_training(3, 0, 1, None, stats)
    assert curve(manager.logger.path, "xent", "progress") == [(3, 2)]
    (line,) = console()
    assert line.startswith("Step  3; acc:")
    assert line.endswith("sec; bleu: 1.24")


def test_sentences_add_their_number_and_the_mean_batch_sizes_to_the_line(console):
    with ReportManager(aiotb.SyncLogger, None, start_time=0) as manager:
        stats = Statistics()
        for words, sentences in (100, 4), (300, 10):
            stats.update(Statistics(1, words, 0, 2 * words, sentences=sentences), source_words=True)
        manager.report_training(50, 1e5, 1, None, stats)
    (line,) = console()
    assert line.startswith("Step 50/100000; ")
    assert "lr: 1.00000; sents:      14; bsz:  400/ 200/ 7; " in line


def test_the_start_time_is_in_unix_time(console):
    with ReportManager(aiotb.SyncLogger, None, start_time=time.time() - 1.5e6) as manager:
        manager.report_training(50, 0, 1, None, Statistics(1, 1))
    assert re.search(r"; 1\d{6} sec;", *console())


def test_the_last_window_ends_at_its_step_and_not_at_closing(tmp_path):
    clock = Clock()
    with ReportManager(aiotb.SyncLogger, tmp_path, start_time=0, clock=clock) as manager:
        stats = Statistics(1, 100, clock=clock)
        clock.now = 2
        manager.report_training(1, 0, 1, None, stats)
        clock.now = 1000
    assert curve(manager.logger.path, "tgtper", "progress") == [(1, 50)]


def test_statistics_merge_and_share_nothing():
    stats, batch = Statistics(extras={"old": 1}), Statistics(1e6, 2, 1, 5, {"new": 2})
    assert math.isnan(stats.xent)
    stats.update(batch)
    stats.update(batch, source_words=True)
    assert (stats.words, stats.correct, stats.source_words, stats.ppl) == (4, 2, 5, math.exp(100))
    assert stats.extras.pop("new") == batch.extras["new"]
    assert stats.extras == Statistics().extras == {}


@pytest.mark.parametrize(("rank", "enabled"), [(-1, True), (1, True), (0, False)])
def test_only_rank_zero_writes_and_every_rank_resets(tmp_path, console, rank, enabled):
    log_dir = tmp_path if enabled else None
    with ReportManager(aiotb.SyncLogger, log_dir, start_time=0, rank=rank) as manager:
        assert manager.report_training(50, 0, 1, None, Statistics(1, 1)).words == 0
    assert len(event_files(tmp_path)) == (rank == -1)
    assert len(console()) == (rank <= 0)


def test_a_resumed_run_keeps_its_directory_only_in_the_same_log_dir(tmp_path):
    def directory(log_dir, resume=None):
        with ReportManager(aiotb.SyncLogger, tmp_path / log_dir, resume=resume) as manager:
            return manager.logger.path

    first = directory("a")
    assert directory("a", first) == first < directory("a")
    assert directory("a", f"{first}/") == directory("a", Path(first)) == first
    assert Path(directory("b", first)).parent == tmp_path / "b"
