"""Runs that are looked at again and again, their cache, and storage that is slow."""

import gc
import os
import shutil
import threading
import time
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import aiotb
from aiotb.reading import live
from aiotb.reading.live import LiveRuns
from aiotb.reading.opened import open_run
from aiotb.storage.local import LocalStore
from aiotb.storage.threads import overlapped
from tests.support.buckets import Bucket


@pytest.fixture(autouse=True)
def every_listing_is_quick(monkeypatch):
    monkeypatch.setattr(live, "_QUICK", 1e9)


@pytest.fixture
def bytes_read(monkeypatch):
    sizes, read = [], LocalStore.read
    monkeypatch.setattr(LocalStore, "read", lambda *a: sizes.append(len(d := read(*a))) or d)
    return sizes


def write(path, first, last, **options):
    with aiotb.SyncLogger(path, **options) as logger:
        logger.series("loss", np.arange(first, last), np.arange(first, last))


def test_a_run_is_the_same_object_and_remembers_until_it_changes(tmp_path):
    sweep = LiveRuns([tmp_path / "runs"])
    assert sweep.look() == {}
    write(tmp_path / "runs/a", 0, 3)
    run = sweep.look()["a"]
    assert [run.remembered("q", lambda: 1), run.remembered("q", lambda: 2)] == [1, 1]
    assert run.of_rank(1).remembered("q", lambda: 3) == 3
    write(tmp_path / "runs/b", 0, 3)
    assert sweep.look()["a"] is run
    write(tmp_path / "runs/a", 3, 4)
    assert sweep.look()["a"].remembered("q", lambda: 2) == 2
    assert len(sweep.look()["a"].scalars("loss")) == 4
    shutil.rmtree(tmp_path / "runs")
    assert (sweep.look(), sweep.cache.held) == ({}, 0)


def test_rounds_of_a_sweep_that_outgrows_the_cache_read_little_again(tmp_path, bytes_read):
    for run in range(12):
        write(tmp_path / str(run), 0, 5000)
    sweep, totals = LiveRuns([tmp_path], cache_bytes=2_150_000), []
    for _ in range(5):
        bytes_read.clear()
        for run in sweep.look().values():
            assert run.scalars("loss").values.tolist() == list(range(5000))
            assert sweep.cache.held <= sweep.cache.bound
        totals.append(sum(bytes_read))
    assert 0 < max(totals[1:]) < 0.3 * totals[0]


def test_threads_that_evict_each_others_points_all_get_whole_curves(tmp_path):
    for run in range(6):
        write(tmp_path / str(run), 0, 2000 + run, layout="run")
    runs = LiveRuns([tmp_path], cache_bytes=100_000).look()
    with ThreadPoolExecutor(6) as pool:
        lengths = pool.map(lambda n: len(runs[str(n % 6)].scalars("loss")), range(120))
        assert list(lengths) == [2000 + n % 6 for n in range(120)]


def test_a_costly_listing_rests_while_the_runs_that_change_are_followed(tmp_path, monkeypatch):
    def look():
        listed.clear()
        return {name: len(run.scalars("loss")) for name, run in sweep.look().items()}

    def slow_walk(store, directory="", *tests):
        listed.append(directory)
        now[0] += 0.001 if directory else 10
        return walk(store, directory, *tests)

    class Time:
        monotonic = staticmethod(lambda: now[0])
        process_time = staticmethod(lambda: 0)

    now, listed, walk = [0.0], [], LocalStore.walk
    for name in "ab":
        write(tmp_path / name, 0, 1)
    monkeypatch.setattr(live, "_QUICK", 0.05)
    monkeypatch.setattr(live, "time", Time)
    monkeypatch.setattr(LocalStore, "walk", slow_walk)
    sweep = LiveRuns([tmp_path])
    assert look() == {"a": 1, "b": 1}
    write(tmp_path / "a", 1, 2)
    assert (look(), listed) == ({"a": 1, "b": 1}, [])
    now[0] += 60
    assert (look(), listed) == ({"a": 2, "b": 1}, [""])
    write(tmp_path / "a", 2, 3)
    assert (look(), listed) == ({"a": 3, "b": 1}, ["a"])


@pytest.mark.slow
def test_a_long_resumed_curve_is_read_in_little_more_than_its_own_memory(tmp_path):
    write(tmp_path, 0, 2_000_000)
    write(tmp_path, 1_999_000, 2_000_000)
    gc.collect()
    tracemalloc.start()
    try:
        loss = open_run(tmp_path).scalars("loss")
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 70 * len(loss)
    assert (loss.values == np.arange(2_000_000)).all()
    public = aiotb.read(tmp_path).scalars("loss")
    public.counts[0] = public.epochs[0] = 7
    assert (public.counts[1], public.epochs[1]) == (1, -1)


def test_a_buckets_keys_cost_one_request_for_each_directory():
    bucket, names = Bucket(), ["loss", "grad/norm", "rate"]
    with aiotb.SyncLogger(f"{bucket.url}/run") as logger:
        logger.histogram("weights", [1, 2], 0)
        for step in range(20):
            logger.scalars(dict.fromkeys(names, 1), step)
            logger.flush()
    bucket.requests.clear()
    run = aiotb.read(f"{bucket.url}/run")
    assert run.keys() == list(map(aiotb.Key, sorted(names)))
    assert run.keys("histogram") == [aiotb.Key("weights")]
    assert bucket.requests["get"] == 4


def test_a_last_object_with_only_an_index_costs_one_request_more():
    bucket = Bucket()
    with aiotb.SyncLogger(f"{bucket.url}/run") as logger:
        for first in range(0, 1000, 50):
            logger.series("loss", np.ones(50), np.arange(first, first + 50))
            logger.flush()
    bucket.requests.clear()
    assert aiotb.read(f"{bucket.url}/run").keys() == [aiotb.Key("loss")]
    assert bucket.requests["get"] <= 2


def test_two_keys_that_share_a_buckets_directory_are_both_found():
    bucket = Bucket()
    with aiotb.SyncLogger(f"{bucket.url}/run") as logger:
        logger.text("loss/train", "once", 0)
        for step in range(3):
            logger.flush()
            logger.scalar("loss", 1, step, split="train")
    run = aiotb.read(f"{bucket.url}/run")
    assert (run.keys(), run.keys("text")) == ([("loss", "train")], [("loss/train", None)])


def test_calls_that_wait_are_made_side_by_side_and_answer_in_order():
    together = threading.Barrier(8)

    def call(number):
        time.sleep(0.02)
        if number >= 12:
            together.wait(60)
        return number

    assert list(overlapped(call, range(20))) == list(range(20))
    with pytest.raises(ZeroDivisionError):
        list(overlapped(lambda number: time.sleep(0.002) or 1 / number, range(-9, 9)))


def test_a_slow_file_system_is_listed_as_a_fast_one_is(tmp_path, monkeypatch):
    def slow_scandir(path):
        threads.add(threading.current_thread())
        time.sleep(0.01)
        return scandir(path)

    with aiotb.SyncLogger(tmp_path / "a") as logger:
        logger.scalars({f"group{key % 8}/k{key}": 1 for key in range(30)}, 0)
    (tmp_path / "latest").symlink_to("a")
    store, threads, scandir = LocalStore(str(tmp_path)), set(), os.scandir
    expected = store.walk()
    monkeypatch.setattr(os, "scandir", slow_scandir)
    assert store.walk() == expected
    assert len(threads) > 1


def test_a_sweep_that_does_not_change_is_listed_less_often(tmp_path, monkeypatch):
    def costly_walk(store, directory="", *tests):
        listed.append(now[0])
        now[0] += 0.1
        return walk(store, directory, *tests)

    class Time:
        monotonic = process_time = staticmethod(lambda: now[0])

    now, listed, walk = [0.0], [], LocalStore.walk
    write(tmp_path / "a", 0, 1)
    monkeypatch.setattr(live, "_QUICK", 0.05)
    monkeypatch.setattr(live, "time", Time)
    monkeypatch.setattr(LocalStore, "walk", costly_walk)
    sweep = LiveRuns([tmp_path])
    while now[0] < 60:
        sweep.look()
        now[0] += 0.25
    rests = np.diff(listed)
    assert rests[0] < 1.5
    assert 5 < rests[-1] < 5.5
