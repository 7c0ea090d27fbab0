"""Handles and the actor behind them."""

import asyncio
import inspect
import os
import pickle
import signal
import threading
from types import SimpleNamespace

import anyio
import numpy as np
import psutil
import pytest
import ray

import aiotb
from aiotb.attempts.spans import timelines
from aiotb.integrations.ray import RayLogger, SyncRayLogger
from aiotb.reading.opened import open_run
from aiotb.training.presets.burn import MetricLogger
from tests.support.board import eventually
from tests.support.runs import curve, line, log, shown


def host_of(logger):
    return logger._session._host.actor


def process_of(logger):
    return psutil.Process(ray.get(host_of(logger).__ray_call__.remote(lambda _: os.getpid())))


def test_four_workers_lose_none_of_100_000_points_each(tmp_path):
    @ray.remote
    def work(logger, number):
        for step in range(100_000):
            logger.scalar(f"worker{number}", step + 0.5, step)
        logger.flush()
        return logger.stats(), len(aiotb.read(logger.path).scalars(f"worker{number}").steps)

    with SyncRayLogger(tmp_path, capacity=10_000) as logger:
        results = ray.get([work.remote(logger, number) for number in range(4)])

    assert results == [(aiotb.Stats(accepted=100_000, written=100_000), 100_000)] * 4
    for number in range(4):
        assert curve(tmp_path, f"worker{number}", raw=True) == line(0, 100_000)


def test_async_actors_share_one_reduced_curve(tmp_path):
    @ray.remote
    class Worker:
        async def work(self, logger, value, count):
            async with logger:
                for step in range(10):
                    await logger.scalar("reward", value, step, count=count)

    async def main():
        async with RayLogger(tmp_path) as logger:
            logger.define("reward", reduce=("mean", "max"), lag=100)
            workers = [Worker.remote(), Worker.remote()]
            await asyncio.gather(
                *(w.work.remote(logger, 1 + 2 * n, 1 + 2 * n) for n, w in enumerate(workers))
            )

    asyncio.run(main())
    assert shown(tmp_path) == {
        ("reward", "reward"): [(step, 2.5) for step in range(10)],
        ("reward/max", "reward/max"): [(step, 3.0) for step in range(10)],
    }


def test_a_handle_stores_what_a_logger_stores(tmp_path):
    import torch

    async def fill(logger):
        async with logger:
            logger.epoch(1)
            await logger.scalars({"lr": 16777217, "grad": {"norm": torch.tensor(2.0)}}, 0, count=3)
            await logger.text("note", "hello", 0, split="train")
            logger.epoch(2)
            await logger.series("lr", [1e39, 2], [1, 2])
            await logger.histogram("weights", np.arange(9), 0)
            await logger.image("picture", np.zeros((3, 2, 2)), 0)
            await logger.graph([aiotb.Node("input", "Input")])
            logger.define("lr", unit="1/step")
            with pytest.raises(ValueError, match="cannot log 'lr': the step must be an integer"):
                await logger.scalar("lr", 1, 2.7)
            assert len((await logger.read()).keys()) == 2

    def contents(front):
        logger = front(tmp_path / front.__name__, hparams={"seed": 1}, defer_tensors=True)
        anyio.run(fill, logger, backend="trio")
        run = aiotb.read(logger.path)
        series = run.scalars("lr"), run.scalars("grad/norm")
        return (
            (logger.stats(), run.hparams, run.definitions, shown(logger.path)),
            [(each.values.tolist(), each.counts.tolist(), each.epochs.tolist()) for each in series],
            (run.texts("note", "train")[0].value, run.images("picture")[0].value),
            run.keys("histogram"),
        )

    assert contents(RayLogger) == contents(aiotb.Logger)
    assert inspect.signature(SyncRayLogger) == inspect.signature(aiotb.SyncLogger)


def test_an_idle_batch_is_sent(tmp_path):
    with SyncRayLogger(tmp_path) as logger:
        logger.scalar("loss", 0.5, 0)
        eventually(lambda: shown(tmp_path), {("loss", "loss"): line(0, 1)})


@pytest.mark.parametrize("fails", [False, True])
def test_a_task_that_never_flushes_loses_nothing(tmp_path, fails):
    @ray.remote(max_retries=0)
    def work(logger):
        link = logger._session.writer.link  # so that no timer sends the batch
        link.setup = link.setup._replace(options=link.setup.options._replace(flush_interval=1e6))
        log(logger, "loss", line(0, 100))
        if fails:
            raise RuntimeError("diverged")

    with SyncRayLogger(tmp_path) as logger:
        ray.wait([work.remote(logger)])
    assert curve(tmp_path, "loss") == line(0, 100)


def test_a_handle_that_outlives_its_task_is_waited_for(tmp_path, monkeypatch):
    async def grace(seconds):  # lasts as long as the worker needs, however busy the machine is
        graces.append(seconds)
        eventually(lambda: shown(tmp_path), {("loss", "loss"): line(0, 100)})

    graces = []
    monkeypatch.setattr("aiotb.integrations.ray.asyncio", SimpleNamespace(sleep=grace))
    with SyncRayLogger(tmp_path, close_timeout=120) as logger:

        @ray.remote
        def work():  # the worker keeps the function, and the handle with it
            log(logger, "loss", line(0, 100))

        ray.get(work.remote())
    assert graces == [1]
    assert curve(tmp_path, "loss") == line(0, 100)


def test_the_run_ends_when_the_last_handle_is_dropped(tmp_path):
    logger = SyncRayLogger(tmp_path)
    host = process_of(logger)
    logger.define("loss", reduce="mean")
    log(logger, "loss", line(0, 3))
    del logger
    assert curve(tmp_path, "loss") == line(0, 3)
    eventually(host.is_running, False)
    assert shown(tmp_path) == {("loss", "loss"): line(0, 3)}


def test_a_slow_disk_holds_the_worker_back(tmp_path):
    def stall(host):
        host.stalled, host.disk = threading.Event(), threading.Event()
        host._session.store.names = lambda _: host.stalled.set() or (host.disk.wait() and [])

    with SyncRayLogger(tmp_path, capacity=100, flush_interval=0) as logger:
        ray.get(host_of(logger).__ray_call__.remote(stall))
        worker = threading.Thread(target=log, args=(logger, "loss", line(0, 5000)))
        worker.start()
        # In this order, each wait is for good: the disk, the actor's channel, the worker's.
        waits = lambda host: host.stalled.is_set() and host._writer.channel.has_queue  # noqa: E731
        eventually(lambda: ray.get(host_of(logger).__ray_call__.remote(waits)))
        eventually(lambda: logger._session.writer.channel.has_queue)
        with pytest.raises(aiotb.FullError):
            logger.scalar_nowait("other", 0.5, 0)
        assert logger.stats().accepted <= 400  # a batch in each writer, and one in each channel

        ray.get(host_of(logger).__ray_call__.remote(lambda host: host.disk.set()))
        worker.join()
    assert curve(tmp_path, "loss", raw=True) == line(0, 5000)


def test_a_failing_disk_is_reported_and_loses_nothing(tmp_path):
    with SyncRayLogger(tmp_path, capacity=10) as logger:
        (tmp_path / "loss").symlink_to("loss")  # a loop, which no path leads through
        points = iter(line(0, 1000))
        with pytest.raises(aiotb.WriteError, match=r"symbolic links.* kept for when"):
            log(logger, "loss", points)
        accepted = logger.stats().accepted
        (tmp_path / "loss").unlink()
        logger.flush()
    assert curve(tmp_path, "loss", raw=True) == line(0, accepted)


def test_a_run_that_cannot_be_written_fails_on_entry(tmp_path):
    (tmp_path / "file").touch()
    logger = SyncRayLogger(tmp_path / "file" / "run")
    with pytest.raises(aiotb.WriteError, match="Not a directory"), logger:
        pass


def test_a_killed_actor_is_an_error_for_every_call(tmp_path):
    logger = SyncRayLogger(tmp_path)
    log(logger, "loss", line(0, 5))
    logger.flush()
    process_of(logger).send_signal(signal.SIGKILL)
    logger.series("loss", [0, 0, 0], [5, 6, 7])

    for call in (logger.flush, lambda: logger.scalar("loss", 0, 9), logger.close):
        with pytest.raises(aiotb.WriteError, match=r"actor .* has died.*; unwritten points: 3$"):
            call()
    assert logger.stats() == aiotb.Stats(accepted=8, written=5, dropped=3)
    assert curve(tmp_path, "loss") == line(0, 5)


def test_a_worker_that_waits_for_room_is_woken_by_the_actors_death(tmp_path):
    @ray.remote
    def work(logger):
        try:
            for step in range(10**9):
                logger.scalar("loss", 0.5, step)
        except aiotb.WriteError as error:
            return str(error)

    logger = SyncRayLogger(tmp_path, capacity=10)
    outcome = work.remote(logger)
    eventually(lambda: (tmp_path / "loss").exists())
    ray.kill(host_of(logger))
    assert "has died" in ray.get(outcome)
    with pytest.raises(aiotb.WriteError, match="has died"):
        logger.close()


def test_a_key_that_clashes_with_another_workers_is_refused_alone(tmp_path):
    with SyncRayLogger(tmp_path) as logger:
        copy = pickle.loads(pickle.dumps(logger))
        logger.text("note", "hello", 0)
        logger.flush()
        copy.scalars({"note": 1, "loss": 0.5}, 0)
        with pytest.raises(aiotb.WriteError, match=r"cannot log 'note'.* unwritten points: 1"):
            copy.close()
    assert curve(tmp_path, "loss") == line(0, 1)


def test_a_copy_cannot_log_once_the_original_is_closed(tmp_path):
    with SyncRayLogger(tmp_path) as logger:
        host, copy = process_of(logger), pickle.loads(pickle.dumps(logger))
    eventually(host.is_running, False)
    copy.scalar("loss", 0.5, 0)
    with pytest.raises(aiotb.WriteError, match="the original logger was closed"):
        copy.close()


def test_a_workers_checkpoint_rewinds_the_run(tmp_path):
    @ray.remote
    def work(logger):
        log(logger, "loss", line(0, 5))
        position = logger.checkpoint()
        log(logger, "loss", line(5, 9))
        return position

    with SyncRayLogger(tmp_path) as logger:
        position = ray.get(work.remote(logger))
    SyncRayLogger(tmp_path, rewind_to=position).close()
    assert curve(tmp_path, "loss") == line(0, 5)


def test_timers_tables_groups_the_monitor_and_the_status_reach_the_actor(tmp_path):
    @ray.remote
    def work(logger):
        with logger.timer("rollout", 0):
            logger.series("reward/math", [1, 3, 5], [0, 0, 0])
        logger.table("samples", [{"text": "a|b"}], 0)
        logger.close()

    def train():
        with SyncRayLogger(tmp_path, monitor=True) as logger:
            logger.define("reward/*", reduce=("mean", "std"))
            ray.get(work.remote(logger))
            raise MemoryError("in the driver")

    with pytest.raises(MemoryError):
        train()
    run = aiotb.read(tmp_path)
    assert (run.status, "in the driver" in run.error) == ("failed", True)
    assert "pytest" in run.attempts[0].command
    assert curve(tmp_path, "reward/math/std") == [(0, 2)]
    assert run.tables("samples")[0].value == [{"text": "a|b"}]
    assert run.scalars("time/rollout").counts.tolist() == [1]
    assert len(run.scalars("system/rss_bytes")) >= 1
    opened = open_run(tmp_path)
    [timeline] = timelines(opened.store, opened.sizes)
    assert (len(timeline.lane_names), len(timeline.spans)) == (1, 1)


def test_a_timer_is_reduced_as_in_earlier_attempts_until_it_is_defined_anew(tmp_path):
    for step, (front, reduce) in enumerate(
        [(aiotb.SyncLogger, "count"), (SyncRayLogger, None), (SyncRayLogger, "max")]
    ):
        with front(tmp_path) as logger:
            if reduce:
                logger.define("time/a", reduce=reduce)
            for _ in range(2):
                with logger.timer("a", step):
                    pass
        assert aiotb.read(tmp_path).definitions["time/a"].reduce == (reduce or "count",)
    assert curve(tmp_path, "time/a")[:2] == [(0, 2), (1, 2)]


def test_a_copys_timer_follows_a_group_that_only_the_actor_was_told_of(tmp_path):
    with SyncRayLogger(tmp_path) as logger, pickle.loads(pickle.dumps(logger)) as copy:
        logger.define("time/*", reduce="count")
        logger.flush()
        for _ in range(2):
            with copy.timer("a", 0):
                pass
    assert curve(tmp_path, "time/a") == [(0, 2)]


def test_the_texts_and_final_values_of_burns_preset_reach_the_actor(tmp_path):
    with MetricLogger(SyncRayLogger, tmp_path) as metrics:
        metrics.register(0, "Loss")
        for entry in (2.0, "warming up", (1.5, "final")):
            metrics.log({0: entry}, 1, "train")
    stored = (tmp_path / "train" / "epoch-1" / "Loss.log").read_text()
    assert stored.splitlines() == ["2", "warming up", "1.5,final"]
    assert metrics.logger.stats() == aiotb.Stats(accepted=3, written=3)
