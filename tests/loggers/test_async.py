"""The async front: waiting for room, cancellation, and leaving the block."""

import asyncio
import gc
import pickle
import threading

import anyio
import pytest
import trio.testing

import aiotb
from tests.support.board import eventually
from tests.support.processes import own_threads
from tests.support.runs import curve, event_files, line, shown

NEVER = 3600


async def until_queued(logger, waiters):
    while len(logger._session.writer.channel._queue) < waiters:
        await anyio.lowlevel.checkpoint()


@pytest.mark.anyio
async def test_many_tasks_share_a_small_channel(tmp_path):
    async def produce(name):
        for step, value in line(0, 100):
            await logger.scalar(name, value, step)

    async with aiotb.Logger(tmp_path, capacity=8) as logger, anyio.create_task_group() as tasks:
        for number in range(20):
            tasks.start_soon(produce, f"task{number}")
    assert list(shown(tmp_path).values()) == [line(0, 100)] * 20
    assert logger.stats() == aiotb.Stats(accepted=2000, written=2000)


@pytest.mark.anyio
async def test_every_call_reaches_the_same_run(tmp_path):
    logger = aiotb.Logger(tmp_path, flush_interval=NEVER)
    logger.define("x", unit="m")
    await logger.define("y", unit="s")
    await logger.scalar("x", 0.5, 0)
    await logger.scalars({"x": 1.5}, 1)
    await logger.series("x", [2.5, 3.5], [2, 3])
    logger.scalar_nowait("x", 4.5, 4)
    logger.sync.scalar("x", 5.5, 5)
    await logger.graph([aiotb.Node("input", "Placeholder")])
    assert len((await logger.read()).scalars("x")) == 6
    await logger.aclose()
    await logger.aclose()
    assert curve(tmp_path, "x") == line(0, 6)
    assert {name: d.unit for name, d in aiotb.read(tmp_path).definitions.items()} == {
        "x": "m",
        "y": "s",
    }
    with pytest.raises(aiotb.ClosedError, match=tmp_path.name):
        await logger.scalar("x", 0, 6)


@pytest.mark.anyio
async def test_waiters_enter_in_their_order_and_a_large_row_is_not_starved(tmp_path, disk):
    entered = []

    async def wait(name, size):
        await logger.scalars({f"{name}{n}": 0 for n in range(size)}, 0)
        entered.append(name)

    async with aiotb.Logger(tmp_path, capacity=4) as logger, anyio.create_task_group() as tasks:
        disk.stall(logger)
        await wait("a", 3)
        for queued, (name, size) in enumerate([("large", 9), ("b", 1), ("c", 4)], 1):
            tasks.start_soon(wait, name, size)
            await until_queued(logger, queued)
        with pytest.raises(aiotb.FullError, match="'known'"):
            logger.scalar_nowait("known", 0, 0)
        assert entered == ["a"]
        disk.resume()
    assert entered == ["a", "large", "b", "c"]


@pytest.mark.anyio
async def test_a_call_cancelled_while_it_waits_leaves_nothing(tmp_path, disk):
    async with aiotb.Logger(tmp_path, capacity=1) as logger:
        disk.stall(logger)
        await logger.scalar("x", 0.5, 0)
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(logger.scalar, "x", -1, 1)
            tasks.start_soon(logger.scalars, {"x": -1, "y": -1}, 1)
            await until_queued(logger, 2)
            tasks.cancel_scope.cancel()
        disk.resume()
        await logger.scalar("x", 1.5, 1)
    assert shown(tmp_path) == {("first", "first"): [(0, 0)], ("x", "x"): line(0, 2)}


def test_a_call_cancelled_after_it_was_given_room_leaves_nothing(tmp_path, disk):
    async def main():
        async with aiotb.Logger(tmp_path, capacity=1) as logger:
            disk.stall(logger)
            await logger.scalar("x", 0.5, 0)
            waiter = asyncio.create_task(logger.scalar("x", -1, 1))
            await until_queued(logger, 1)
            disk.resume()
            logger.sync.flush()
            waiter.cancel()
            await asyncio.wait([waiter])

    asyncio.run(main())
    assert curve(tmp_path, "x") == line(0, 1)


@pytest.mark.anyio
async def test_a_blocking_call_does_not_wait_for_a_waiter_on_the_loop_that_it_blocks(
    tmp_path, disk
):
    async with aiotb.Logger(tmp_path, capacity=1) as logger, anyio.create_task_group() as tasks:
        disk.stall(logger)
        await logger.scalar("a", 0, 0)
        for name in "bc":
            tasks.start_soon(logger.scalar, name, 0, 0)
        await until_queued(logger, 2)
        disk.resume()
        logger.sync.scalar("d", 0, 0)
    assert logger.stats().written == 5


@pytest.mark.anyio
async def test_closing_wakes_a_waiter_with_closed_error(tmp_path, disk):
    async def wait():
        with pytest.raises(aiotb.ClosedError):
            await logger.scalar("x", -1, 1)
        disk.resume()

    async with anyio.create_task_group() as tasks, aiotb.Logger(tmp_path, capacity=1) as logger:
        disk.stall(logger)
        await logger.scalar("x", 0.5, 0)
        tasks.start_soon(wait)
        await until_queued(logger, 1)
    assert curve(tmp_path, "x") == line(0, 1)


@pytest.mark.anyio
async def test_a_cancelled_scope_drains(tmp_path):
    with anyio.CancelScope() as scope:
        async with aiotb.Logger(tmp_path, flush_interval=NEVER) as logger:
            await logger.scalar("x", 0.5, 0)
            scope.cancel()
            await anyio.sleep_forever()
    assert scope.cancelled_caught
    assert curve(tmp_path, "x") == line(0, 1)


@pytest.mark.anyio
async def test_the_callers_exception_comes_out_as_it_was_even_in_a_cancelled_scope(tmp_path, disk):
    mine = ValueError("mine")

    async def train():
        with anyio.CancelScope() as scope:
            async with aiotb.Logger(tmp_path, flush_interval=NEVER) as logger:
                await logger.scalar("x", 0.5, 0)
                disk.room = 0
                scope.cancel()
                raise mine

    with pytest.raises(ValueError, match="mine") as raised:
        await train()
    assert raised.value is mine
    assert "No space left on device; unwritten points: 1" in mine.__notes__[0]


def test_cancelling_again_and_again_does_not_cut_the_drain_short(tmp_path, disk):
    async def train(logging):
        async with aiotb.Logger(tmp_path) as logger:
            disk.stall(logger)
            await logger.scalar("x", 0.5, 0)
            logging.set()
            await asyncio.Event().wait()

    async def main():
        task = asyncio.create_task(train(logging := asyncio.Event()))
        await logging.wait()
        for _ in range(50):
            task.cancel()
            await asyncio.sleep(0)
        assert not task.done()
        disk.resume()
        await asyncio.wait([task])
        assert task.cancelled()

    asyncio.run(main())
    assert curve(tmp_path, "x") == line(0, 1)


def test_a_coroutine_that_is_thrown_away_drains_without_a_loop(tmp_path):
    async def train():
        async with aiotb.Logger(tmp_path, flush_interval=NEVER) as logger:
            await logger.scalar("x", 0.5, 0)
            logged.set()
            await asyncio.Event().wait()

    loop, logged = asyncio.new_event_loop(), asyncio.Event()
    task = loop.create_task(train())
    loop.run_until_complete(logged.wait())
    loop.close()
    del task
    gc.collect()
    assert curve(tmp_path, "x") == line(0, 1)


def test_one_logger_serves_successive_loops_and_its_pickled_copy(tmp_path):
    async def log(logger, start):
        for step, value in line(start, start + 50):
            await logger.scalar("x", value, step)
        await logger.flush()

    logger = aiotb.Logger(tmp_path, capacity=4)
    for number, backend in enumerate(["asyncio", "trio", "asyncio"]):
        anyio.run(log, logger, 50 * number, backend=backend)
    copy = pickle.loads(pickle.dumps(logger))
    anyio.run(log, copy, 150)
    anyio.run(copy.aclose)
    anyio.run(logger.aclose, backend="trio")
    assert curve(tmp_path, "x") == line(0, 200)


def test_on_trio_every_call_is_a_checkpoint(tmp_path):
    async def main():
        async with aiotb.Logger(tmp_path) as logger:
            for step in range(3):
                with trio.testing.assert_checkpoints():
                    await logger.scalar("x", 0, step)
                with trio.testing.assert_checkpoints():
                    await logger.scalars({"y": 0}, step)
            with trio.CancelScope() as scope:
                scope.cancel()
                await logger.scalar("x", 0, 3)
        assert logger.stats().accepted == 6

    trio.run(main)


@pytest.mark.anyio
async def test_a_task_that_only_logs_lets_others_run(tmp_path):
    async def stop():
        tasks.cancel_scope.cancel()

    step = 0
    async with aiotb.Logger(tmp_path, on_full="drop") as logger, anyio.create_task_group() as tasks:
        await logger.scalar("x", 0, -1)
        tasks.start_soon(stop)
        while True:
            await logger.scalar("x", 0, step)
            step += 1
    assert logger.stats().accepted + logger.stats().dropped == step + 1


@pytest.mark.anyio
async def test_points_are_written_while_the_callers_loop_is_blocked(tmp_path, disk):
    async with aiotb.Logger(tmp_path, flush_interval=0.01) as logger:
        for step in range(3):
            await logger.scalar("x", step + 0.5, step)
            eventually(lambda: logger.stats().written, step + 1)
        assert len(event_files(tmp_path)) == 1
    assert threading.current_thread().name not in disk.writes


@pytest.mark.anyio
async def test_a_directory_that_cannot_be_written_fails_on_entry(tmp_path):
    (tmp_path / "file").touch()
    threads = own_threads()
    with pytest.raises(aiotb.WriteError, match=r"file/run.*Not a directory"):
        async with aiotb.Logger(tmp_path / "file" / "run"):
            pytest.fail("entered")
    assert own_threads() <= threads
