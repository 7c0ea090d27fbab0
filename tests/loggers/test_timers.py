import json
import threading
from collections import Counter

import anyio
import pytest

import aiotb
from aiotb.cli import main
from aiotb.pipeline.caller import timers
from tests.support.buckets import Bucket
from tests.support.runs import curve, shown


@pytest.fixture
def trace(tmp_path):
    def events_of(run):
        assert main(["export", str(run), "--trace", "-o", str(tmp_path / "trace.json")]) == 0
        return json.loads((tmp_path / "trace.json").read_text())["traceEvents"]

    return events_of


def spans_by_lane(events):
    names = {each["tid"]: each["args"]["name"] for each in events if each["name"] == "thread_name"}
    return Counter((names[each["tid"]], each["name"]) for each in events if each["ph"] == "X")


def test_a_step_gets_the_mean_unless_defined_otherwise(tmp_path, monkeypatch, trace):
    monkeypatch.setattr(timers, "perf_counter", iter([0, 1, 0, 3, 0, 1, 0, 3]).__next__)
    with aiotb.SyncLogger(tmp_path) as logger:
        logger.define("time/io/*", reduce="sum")
        for name in ("step", "step", "io/read", "io/read"):
            with logger.timer(name, 7, split="train"):
                pass
    assert curve(tmp_path, "time/step", "train") == shown(tmp_path)["time/step/train", "time/step"]
    assert curve(tmp_path, "time/step", "train") == [(7, 2)]
    assert curve(tmp_path, "time/io/read", "train") == [(7, 4)]
    assert logger.stats() == aiotb.Stats(accepted=4, written=4)
    spans = [(each["dur"], each["args"]) for each in trace(tmp_path) if each["name"] == "step"]
    spans.sort(key=lambda span: span[0])
    assert spans == [(seconds * 10**6, {"step": 7, "split": "train"}) for seconds in (1, 3)]


@pytest.mark.anyio
async def test_tasks_and_threads_have_lanes_however_their_timers_are_left(tmp_path, trace):
    async def rollout():
        with anyio.CancelScope() as scope, logger.timer("outer", 0):
            with pytest.raises(KeyError), logger.timer("inner", 0):
                raise KeyError
            async with logger.timer("inner", 0):
                scope.cancel()
                await anyio.sleep_forever()

    def load():
        for _ in range(500):
            with logger.sync.timer("load", 0):
                pass

    async with aiotb.Logger(tmp_path) as logger, anyio.create_task_group() as group:
        threads = [threading.Thread(target=load, name=f"loader {n}") for n in range(3)]
        for number, thread in enumerate(threads):
            thread.start()
            group.start_soon(rollout, name=f"rollout {number}")
        for thread in threads:
            thread.join()
    expected = {("loader", "load"): 500, ("rollout", "inner"): 2, ("rollout", "outer"): 1}
    assert spans_by_lane(trace(tmp_path)) == {
        (f"{lane} {n}", name): count for (lane, name), count in expected.items() for n in range(3)
    }


@pytest.mark.anyio
async def test_a_full_channel_drops_for_with_and_holds_back_async_with(tmp_path, disk, caplog):
    async def timed():
        async with logger.timer("waits", 0):
            pass

    async with aiotb.Logger(tmp_path, capacity=2) as logger:
        disk.stall(logger)
        for _ in range(5):
            with logger.timer("drops", 0):
                pass
        async with anyio.create_task_group() as group:
            group.start_soon(timed)
            await anyio.wait_all_tasks_blocked()
            assert logger.stats().accepted == 1 + 2
            disk.resume()
    assert (logger.stats().written, logger.stats().dropped) == (4, 3)
    assert caplog.text.count("span for") == 1


def test_bad_input_raises_at_the_call_and_leaving_never_raises(tmp_path):
    logger = aiotb.SyncLogger(tmp_path)
    with pytest.raises(ValueError, match="cannot time 'x': the step must be an integer"):
        logger.timer("x", 2**63)
    with pytest.raises(TypeError, match="name must be a string"):
        logger.timer([], 0)
    with logger.timer("x", 0):
        logger.close()
    assert logger.stats().dropped == 1


def test_spans_in_a_bucket_survive_a_rewrite_with_its_edits(tmp_path, trace):
    with aiotb.SyncLogger(url := Bucket().url) as logger:
        for step in range(4):
            with logger.timer("a", step), logger.timer("b", step):
                logger.flush()
    aiotb.rewrite(url, tmp_path / "new", rename={"time/a": "time/c"}, drop="time/b", to_step=2)
    assert spans_by_lane(trace(tmp_path / "new")) == {("MainThread", "c"): 3}


def test_stalls_are_marked_in_the_trace(tmp_path, trace):
    with aiotb.SyncLogger(tmp_path, rank=1) as logger:
        logger.text("system/stalls", "in decode", 0, wall_time=12.5)
    [mark] = [each for each in trace(tmp_path) if each["ph"] == "i"]
    assert (mark["ts"], mark["args"]) == (12_500_000, {"stacks": "in decode"})


def test_a_timer_that_never_ran_defines_nothing(tmp_path):
    with aiotb.SyncLogger(tmp_path) as logger:
        logger.timer("step", 0)
        logger.scalar("loss", 1, 0)
    assert aiotb.read(tmp_path).definitions == {}


def test_the_spans_of_a_thread_nest_though_two_clocks_measure_them(tmp_path, monkeypatch, trace):
    with aiotb.SyncLogger(tmp_path) as logger:
        for name, start, end in [
            ("inner", 10, 11),
            ("outer", 10.001, 12),
            ("next", 11.999, 13),
            ("astride", 12.5, 14),
        ]:
            monkeypatch.setattr(timers, "perf_counter", iter([start, end]).__next__)
            monkeypatch.setattr(timers, "time", lambda end=end: end)
            with logger.timer(name, 0):
                pass
    spans = [each for each in trace(tmp_path) if each["ph"] == "X"]
    assert [
        (e["name"], e["tid"] - spans[0]["tid"], e["ts"] / 1e6, e["dur"] / 1e6) for e in spans
    ] == [
        ("outer", 0, 10, 2),
        ("inner", 0, 10, 1),
        ("next", 0, 12, 1),
        ("astride", 1, 12.5, 1.5),
    ]
