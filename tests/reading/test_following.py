import asyncio
import itertools
import threading
import tracemalloc
import warnings

import anyio
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from tensorboard.compat.proto.event_pb2 import Event

import aiotb
from aiotb.reading.following import Poller
from aiotb.storage import store_at
from aiotb.storage.local import LocalStore
from tests.support import foreign
from tests.support.buckets import Bucket
from tests.support.runs import line, log


def follow(path):
    return aiotb.follow(path, interval=0.002)


def points(update):
    return list(zip(update.steps.tolist(), update.values.tolist(), strict=True))


def attempt(path, curve, name="loss", **options):
    with aiotb.SyncLogger(path, **options) as logger:
        log(logger, name, curve)


async def obeyed(path):
    """The curves of one who obeys restarts, up to the key "end". They must be those of `read`."""
    curves = {}
    async for update in follow(path):
        if update.key.name == "end":
            break
        curve = curves.setdefault((*update.key, update.rank), [])
        if update.restart is not None:
            curve[:] = [point for point in curve if point[0] < update.restart]
        curve += points(update)
    for (name, split, rank), curve in curves.items():
        assert curve == points(aiotb.read(path).scalars(name, split, rank=rank))
    return curves


class Observed(LocalStore):
    """Counts what is read, and can hold a reader up."""

    def __init__(self, path):
        super().__init__(str(path))
        self.bytes_read = 0
        self.listed, self.reading, self.gate = (threading.Event() for _ in range(3))
        self.gate.set()

    def walk(self, *arguments):
        try:
            return super().walk(*arguments)
        finally:
            self.listed.set()

    def read(self, *arguments):
        self.reading.set()
        assert self.gate.wait(60)
        self.bytes_read += len(data := super().read(*arguments))
        return data


@pytest.mark.anyio
async def test_a_run_that_does_not_exist_yet_gives_new_points_keys_and_files(tmp_path):
    store, seen = Observed(tmp_path / "run"), []
    updates = follow(store)

    async def first():
        async for update in updates:
            seen.append(update)
            break

    async with anyio.create_task_group() as tasks:
        tasks.start_soon(first)
        await anyio.to_thread.run_sync(store.listed.wait)
        logger = aiotb.Logger(tmp_path / "run")
        await logger.scalar("loss", 1, 0)
    async with logger:
        await logger.epoch(2)
        await logger.scalar("loss", 2, 1, count=5)
        seen.append(await anext(updates))
        await logger.scalar("accuracy", 3, 1, split="val")
        seen.append(await anext(updates))
    assert [(each.key, each.new_key, points(each)) for each in seen] == [
        (("loss", None), True, [(0, 1)]),
        (("loss", None), False, [(1, 2)]),
        (("accuracy", "val"), True, [(1, 3)]),
    ]
    assert (seen[1].counts.tolist(), seen[1].epochs.tolist()) == ([5], [2])
    assert seen[0].file == seen[1].file != seen[2].file


@pytest.mark.anyio
async def test_only_new_bytes_are_read_and_a_torn_record_waits(tmp_path):
    path = foreign.write(tmp_path, [foreign.scalar("x", step, step) for step in range(100)])
    whole, store = path.read_bytes(), Observed(tmp_path)
    path.write_bytes(whole[:-5])
    updates = follow(store)
    assert len(await anext(updates)) == 99
    with path.open("ab") as file:
        file.write(whole[-5:])
    assert points(await anext(updates)) == [(99, 99)]
    assert store.bytes_read < len(whole) + 50


@pytest.mark.anyio
async def test_a_wait_for_stuck_storage_can_be_cancelled_and_loses_nothing(tmp_path):
    attempt(tmp_path, line(0, 3))
    store = Observed(tmp_path)
    store.gate.clear()
    updates = follow(store)
    async with anyio.create_task_group() as tasks:
        tasks.start_soon(updates.__anext__)
        await anyio.to_thread.run_sync(store.reading.wait)  # so the loop is not blocked
        tasks.cancel_scope.cancel()
    store.gate.set()
    assert points(await anext(updates)) == line(0, 3)
    attempt(tmp_path, line(3, 4))
    assert points(await anext(updates)) == line(3, 4)


def test_a_native_cancellation_loses_nothing(tmp_path):
    attempt(tmp_path, line(0, 3))
    store = Observed(tmp_path)
    store.gate.clear()

    async def main():
        updates = follow(store)
        waiting = asyncio.ensure_future(anext(updates))
        await asyncio.to_thread(store.reading.wait)
        waiting.cancel()
        await asyncio.wait([waiting])
        store.gate.set()
        return waiting.cancelled(), points(await anext(updates))

    assert asyncio.run(main()) == (True, line(0, 3))


@pytest.mark.anyio
async def test_a_reduced_key_gives_each_ranks_contributions(tmp_path):
    for rank in range(2):
        with aiotb.SyncLogger(tmp_path, rank=rank, world_size=2) as logger:
            logger.define("reward", reduce=["mean", "max"])
            log(logger, "reward", [(0, rank), (0, 5)])
    attempt(tmp_path, [(0, 0)], name="end")
    updates = follow(tmp_path)
    seen = [await anext(updates) for _ in range(3)]
    assert [(each.key.name, each.rank, points(each)) for each in seen] == [
        ("reward", 0, [(0, 0), (0, 5)]),
        ("reward", 1, [(0, 1), (0, 5)]),
        ("end", 0, [(0, 0)]),
    ]
    assert seen[0].definition.reduce == ("mean", "max")


@pytest.mark.anyio
@pytest.mark.parametrize("layout", ["key", "run"])
async def test_obeying_restarts_gives_the_curves_that_read_gives(tmp_path, layout):
    with aiotb.SyncLogger(tmp_path, layout=layout) as logger:
        log(logger, "idle", line(0, 2))
        position = logger.checkpoint()
        log(logger, "idle", line(2, 5))
    attempt(tmp_path, line(0, 6), layout=layout, rewind_to=position)
    attempt(tmp_path, line(3, 5, 100), layout=layout)
    attempt(tmp_path, [(0, 0)], name="end", layout=layout)
    assert await obeyed(tmp_path) == {
        ("idle", None, 0): line(0, 2),
        ("loss", None, 0): line(0, 3) + line(3, 5, 100),
    }


@pytest.mark.anyio
@pytest.mark.parametrize("rewinds", [False, True])
async def test_a_rank_that_is_gone_restarts_with_rank_zero(tmp_path, rewinds):
    for rank in (1, 0):
        with aiotb.SyncLogger(tmp_path, rank=rank, world_size=2) as logger:
            log(logger, "loss", line(0, 3))
            position = logger.checkpoint()
            log(logger, "loss", line(3, 6))
    attempt(tmp_path, [(3, 9)], world_size=1, rewind_to=position if rewinds else None)
    attempt(tmp_path, [(0, 0)], name="end")
    assert await obeyed(tmp_path) == {
        ("loss", None, 0): [*line(0, 3), (3, 9)],
        ("loss", None, 1): line(0, 3),
    }


@pytest.mark.anyio
@pytest.mark.filterwarnings("ignore:.*restarts")
@pytest.mark.parametrize("reopened", [1, 200])
async def test_a_purge_restarts_the_keys_of_its_directory(tmp_path, reopened):
    before = [foreign.scalar(tag, *point) for tag in ("x", "idle") for point in line(0, 6)]
    foreign.write(tmp_path, before)
    foreign.write(tmp_path / "val", before[:6])
    purge = Event(step=2, session_log={"status": "START"})
    foreign.write(tmp_path, [purge, foreign.scalar("x", 4, 9)], opened=reopened)
    foreign.write(tmp_path, [foreign.scalar("end", 0, 0)], opened=300)
    assert await obeyed(tmp_path) == {
        ("x", None, 0): [*line(0, 2), (4, 9)],
        ("idle", None, 0): line(0, 2),
        ("x", "val", 0): line(0, 6),
    }


@pytest.mark.anyio
async def test_another_producers_restart_is_inferred_and_damage_is_told_once(tmp_path):
    path = foreign.write(tmp_path, [foreign.scalar("x", step, 0) for step in range(5)])
    updates = follow(tmp_path)
    assert (await anext(updates)).restart is None
    foreign.write(tmp_path, [b"\xff"])
    foreign.write(tmp_path, [foreign.scalar("x", 3, 1)], opened=200)
    with pytest.warns(aiotb.DamageWarning, match=path.name):
        assert (await anext(updates)).restart == 3
    foreign.write(tmp_path, [foreign.scalar("y", 0, 0)])
    foreign.write(tmp_path, [foreign.scalar("x", 3, 2)], opened=200)
    with warnings.catch_warnings(action="error"):
        assert [(await anext(updates)).restart for _ in range(2)] == [None, None]


def polled(poller):
    return list(itertools.chain.from_iterable(poller.poll()))


@pytest.mark.parametrize("layout", ["key", "run"])
def test_points_are_not_held_until_a_restart_and_a_rewind_still_brings_them_back(tmp_path, layout):
    size, poller = 20_000, Poller(store_at(tmp_path))
    with aiotb.SyncLogger(tmp_path, layout=layout) as logger:
        log(logger, "loss", line(0, 6))
        position = logger.checkpoint()
        assert [points(each) for each in polled(poller)] == [line(0, 6)]
        tracemalloc.start()
        try:
            for first in range(6, 10 * size, size):
                logger.series("loss", np.zeros(size), np.arange(first, first + size))
                logger.flush()
                assert sum(map(len, polled(poller))) == size
            snapshot = tracemalloc.take_snapshot()
        finally:
            tracemalloc.stop()
    readers = [tracemalloc.Filter(True, files) for files in ("*/aiotb/reading/*", "*/points.py")]
    assert sum(trace.size for trace in snapshot.filter_traces(readers).traces) < 8 * size
    attempt(tmp_path, [(3, 9)], layout=layout)
    assert [(each.restart, points(each)) for each in polled(poller)] == [(3, [(3, 9)])]
    aiotb.SyncLogger(tmp_path, layout=layout, rewind_to=position).close()
    assert [(each.restart, points(each)) for each in polled(poller)] == [(3, line(3, 6))]


def test_a_run_that_keeps_restarting_is_not_read_again_each_time(tmp_path):
    with aiotb.SyncLogger(tmp_path) as logger:
        logger.series("loss", np.zeros(20_000), np.arange(20_000))
    store = Observed(tmp_path)
    poller = Poller(store)
    polled(poller)
    size = store.bytes_read
    for step in range(19_999, 19_979, -1):
        attempt(tmp_path, [(step, 1)])
        assert [each.restart for each in polled(poller)] == [step]
        assert polled(poller) == polled(poller) == []
    assert store.bytes_read < 5 * size


@pytest.mark.filterwarnings("ignore")
@settings(max_examples=60, deadline=None)
@given(
    st.lists(
        st.tuples(
            st.integers(0, 2),
            st.sampled_from(["x", "x", "x", "y", "purge"]),
            st.integers(0, 6),
            st.integers(0, 2),
        ),
        max_size=20,
    )
)
def test_other_producers_that_write_side_by_side_are_followed_as_they_are_read(
    tmp_path_factory, calls
):
    path, curves = tmp_path_factory.mktemp("run"), {}
    poller = Poller(store_at(path))
    for value, (writer, tag, step, polls) in enumerate(calls):
        purge = Event(step=step, session_log={"status": "START"})
        event = purge if tag == "purge" else foreign.scalar(tag, step, value)
        foreign.write(path, [event], opened=100 * (writer + 1))
        for _ in range(polls):
            for update in polled(poller):
                curve = curves.setdefault(update.key, [])
                if update.restart is not None:
                    curve[:] = [point for point in curve if point[0] < update.restart]
                curve += points(update)
            run = aiotb.read(path)
            for key in run.keys():
                assert sorted(curves.get(key, [])) == sorted(points(run.scalars(*key)))


@pytest.mark.anyio
async def test_a_bucket_is_followed_through_an_outage():
    bucket = Bucket()
    updates = follow(f"{bucket.url}/run")
    with aiotb.SyncLogger(f"{bucket.url}/run") as logger:
        logger.scalar("loss", 1, 0, split="val")
        logger.flush()
        assert points(await anext(updates)) == [(0, 1)]
        logger.scalar("loss", 2, 1, split="val")
    bucket.failure = ConnectionError("down")
    with pytest.raises(OSError, match="down"):
        await anext(updates)
    bucket.failure = None
    update = await anext(updates)
    assert (update.key, update.restart, points(update)) == (("loss", "val"), None, [(1, 2)])


@pytest.mark.parametrize("interval", [0, -1, float("nan")])
def test_a_bad_interval_is_refused_at_the_call(tmp_path, interval):
    with pytest.raises(ValueError, match="interval"):
        aiotb.follow(tmp_path, interval=interval)
