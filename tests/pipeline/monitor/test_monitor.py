"""The monitor. Each test waits for what it expects to be logged, and asserts no timing."""

import asyncio
import gc
import os
import pickle
import subprocess
import threading
import time
from types import SimpleNamespace

import anyio
import pynvml
import pytest

import aiotb
from aiotb.pipeline.monitor import loops, stalls, watcher
from aiotb.pipeline.monitor.loops import LoopProbe
from aiotb.pipeline.monitor.system import System
from aiotb.queries import monitored
from aiotb.reading.opened import open_run
from tests.support.board import eventually
from tests.support.processes import own_threads

QUICK = aiotb.Monitor(interval=0.02, blocked_after=0.05)

PATIENT = aiotb.Monitor(interval=0.02, blocked_after=60, silent_after=5000)


@pytest.fixture
def skip_ahead(monkeypatch):
    """To the monitor, C code that holds the interpreter is a jump of the clock."""
    jumps = []
    for module in (loops, watcher):
        monkeypatch.setattr(module, "monotonic", lambda: time.monotonic() + sum(jumps))
    return jumps.append


def told(path, words):
    run = aiotb.read(path)
    texts = run.texts("system/stalls") if run.keys("text") else []
    return [each.value for each in texts if words in each.value]


@pytest.mark.anyio
async def test_it_names_what_blocks_the_loop_while_it_is_blocked(tmp_path):
    def decode_without_yielding(secret):
        eventually(lambda: bool(told(tmp_path, "decode_without_yielding")), seconds=30)

    async with aiotb.Logger(tmp_path, monitor=QUICK, flush_interval=0.01):
        decode_without_yielding("hunter" + str(2))
    run = aiotb.read(tmp_path)
    assert len(told(tmp_path, "decode_without_yielding")) == 1
    assert not told(tmp_path, "hunter2")
    assert run.scalars("system/loop_lag").values.max() >= 0.05
    assert run.scalars("system/rss_bytes").values.min() > 1e7


def test_it_sees_a_block_that_holds_the_interpreter_on_a_loop_that_came_later(tmp_path, skip_ahead):
    logger = aiotb.Logger(tmp_path, monitor=PATIENT, flush_interval=0.01)

    async def train():
        await logger.scalar("loss", 1, 0)
        while ("system/loop_lag", None) not in aiotb.read(tmp_path).keys():
            await asyncio.sleep(0.02)
        skip_ahead(1000)
        await logger.aclose()

    asyncio.run(train())
    assert aiotb.read(tmp_path).scalars("system/loop_lag").values.max() > 999


@pytest.mark.anyio
async def test_it_sees_a_block_that_begins_while_a_driver_is_slow(
    tmp_path, monkeypatch, skip_ahead
):
    asked, may_answer = threading.Event(), threading.Event()

    def sample(self):
        asked.set()
        may_answer.wait(30)
        return {}

    monkeypatch.setattr(System, "sample", sample)
    async with aiotb.Logger(tmp_path, monitor=PATIENT):
        await anyio.to_thread.run_sync(asked.wait, 30)
        skip_ahead(1000)
        may_answer.set()
    assert aiotb.read(tmp_path).scalars("system/loop_lag").values.max() > 999


@pytest.mark.anyio
async def test_each_silence_shows_the_stacks_of_threads_and_tasks_once(tmp_path):
    async def wait_for_a_lost_reply():
        await anyio.sleep_forever()

    async def rollout():
        await wait_for_a_lost_reply()

    async def until_told(times):
        with anyio.fail_after(30):
            while len(told(tmp_path, "wait_for_a_lost_reply")) < times:
                await anyio.sleep(0.02)

    monitor = aiotb.Monitor(interval=0.02, blocked_after=60, silent_after=0.1)
    async with anyio.create_task_group() as group:
        for _ in range(100):
            group.start_soon(rollout)
        await anyio.wait_all_tasks_blocked()
        async with aiotb.Logger(tmp_path, monitor=monitor, flush_interval=0.01) as logger:
            await until_told(1)
            await anyio.sleep(0.25)
            assert len(told(tmp_path, "logged nothing")) == 1
            await logger.scalar("loss", 1, 0)
            await until_told(2)
        group.cancel_scope.cancel()
    assert len(told(tmp_path, "and 99 more")) == len(told(tmp_path, "Thread MainThread")) == 2


@pytest.mark.anyio
async def test_a_stall_says_its_rank_its_step_and_at_last_its_whole_length(tmp_path, skip_ahead):
    def found():
        return monitored.stalls(open_run(tmp_path))

    options = {"rank": 1, "world_size": 2, "flush_interval": 0.01}
    async with aiotb.Logger(tmp_path, monitor=PATIENT, **options) as logger:
        await logger.scalar("loss", 1, 0)
        await logger.scalar("loss", 1, 57)
        skip_ahead(100)
        eventually(lambda: [stall.is_over for stall in found()], [False], 30)
        skip_ahead(900)
        with anyio.fail_after(30):
            while not found()[0].is_over:
                await anyio.sleep(0.02)
    (stall,) = found()
    assert (stall.kind, stall.rank, stall.step) == ("blocked", 1, 57)
    assert stall.seconds > 999
    assert "at_last_its_whole_length" in stall.stack
    assert len(told(tmp_path, "s on rank 1, after step 57.")) == 2
    assert not monitored.stalls(open_run(tmp_path).of_rank(0))


def test_the_stalls_of_older_runs_are_read_and_masked(tmp_path):
    text = (
        "The event loop has been blocked for 0.27 s (2 times so far).\n\n    login(password='abc')"
    )
    with aiotb.SyncLogger(tmp_path, rank=3) as logger:
        logger.text("system/stalls", text, 0)
    (stall,) = monitored.stalls(open_run(tmp_path))
    assert stall.title == "The event loop has been blocked for 0.27 s on rank 3 (2 times so far)."
    assert stall.stack == "login(password=***)"


@pytest.mark.parametrize("layout", ["key", "run"])
def test_its_steps_count_on_and_no_rewind_supersedes_them(tmp_path, layout):
    counts = []
    for options in ({}, {}, {"rewind_to": -1}):
        with aiotb.SyncLogger(tmp_path, monitor=QUICK, layout=layout, **options) as logger:
            logger.scalar("loss", 1, 0)
        series = aiotb.read(tmp_path).scalars("system/rss_bytes")
        assert series.steps.tolist() == list(range(len(series)))
        counts.append(len(series))
    assert counts[0] < counts[1] < counts[2]
    assert ("system/loop_lag", None) not in aiotb.read(tmp_path).keys()


@pytest.mark.slow
def test_a_storm_of_stalls_is_bounded_in_bytes():
    texts, loop = [], SimpleNamespace(thread=threading.get_ident())
    storm = stalls.Blocks(0, lambda: 7, texts.append)
    for seconds in [0.5] * 1000 + [60]:
        storm.begin(loop, 0.3)
        storm.end(seconds)
    assert len(texts) == 8 + 6 + 1
    assert texts[-1].startswith("The event loop was blocked for 60.00 s on rank 0, after step 7 (")
    for number in range(300):
        eval(compile("\n" * number + "storm.begin(loop, 0.3)", "job.py", "eval"))
        storm.end(0.5)
    assert 2**17 < sum(map(len, texts)) < 2**18 + 2**12
    stalls.Silences(0, lambda: None, texts.append).begin(None, 600)
    assert "MainThread" in texts[-1]


def test_a_loop_that_stands_still_is_not_blocked():
    async def probe():
        return LoopProbe.of_running_loop()

    with asyncio.Runner() as runner:
        loop = runner.run(probe())
        loop.ping(time.monotonic() - 5)
        assert (loop.blocked_for(), loop.take_worst_lag()) == (0, None)


def test_it_never_raises_and_ends_with_a_logger_that_is_dropped(tmp_path, monkeypatch, caplog):
    before = own_threads()
    monkeypatch.setattr(System, "sample", lambda self: 1 / 0)
    logger = aiotb.Logger(tmp_path, monitor=QUICK)
    pickle.loads(pickle.dumps(logger)).sync.close()
    eventually(lambda: "met an error" in caplog.text, seconds=30)
    logger.scalar_nowait("loss", 1, 0)
    del logger
    gc.collect()
    eventually(lambda: own_threads() <= before, seconds=30)
    assert caplog.text.count("met an error") == 1
    assert aiotb.read(tmp_path).keys() == [("loss", None)]


def test_gpus_through_nvmls_calls_and_errors(monkeypatch):
    def power(gpu):
        if gpu == 1:
            raise pynvml.NVMLError(pynvml.NVML_ERROR_NOT_SUPPORTED)
        return 250_000

    def handle(index):
        if index == 2:
            raise pynvml.NVMLError(pynvml.NVML_ERROR_GPU_IS_LOST)
        return index

    calls = {
        "nvmlInit": lambda: None,
        "nvmlShutdown": lambda: None,
        "nvmlDeviceGetCount": lambda: 3,
        "nvmlDeviceGetHandleByIndex": handle,
        "nvmlDeviceGetUtilizationRates": lambda gpu: pynvml.c_nvmlUtilization_t(gpu=90, memory=5),
        "nvmlDeviceGetMemoryInfo": lambda gpu, version: pynvml.c_nvmlMemory_v2_t(used=2**35),
        "nvmlDeviceGetPowerUsage": power,
        "nvmlDeviceGetTemperature": lambda gpu, sensor: 61,
    }
    for name, call in calls.items():
        monkeypatch.setattr(pynvml, name, call)
    sample = {name: value for name, value in System().sample().items() if "gpu" in name}
    common = {"utilization_percent": 90, "memory_bytes": 2**35, "temperature_celsius": 61}
    expected = {f"system/gpu{n}/{name}": value for n in (0, 1) for name, value in common.items()}
    assert sample == expected | {"system/gpu0/power_watts": 250}


def test_without_a_driver_there_are_no_gpu_keys(monkeypatch):
    def fail():
        raise pynvml.NVMLError(pynvml.NVML_ERROR_DRIVER_NOT_LOADED)

    monkeypatch.setattr(pynvml, "nvmlInit", fail)
    names = sorted(name for name in System().sample() if "cgroup" not in name)
    assert names == ["system/cpu_percent", "system/rss_bytes"]


def test_an_attempt_has_its_command_and_commit_and_not_the_environment(tmp_path, monkeypatch):
    def git(*arguments):
        who = "-c", "user.name=Test", "-c", "user.email=test@example.com"
        return subprocess.check_output(["git", *who, *arguments], text=True).strip()

    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", os.devnull)
    monkeypatch.setenv("SOME_SETTING", "from-the-environment")
    monkeypatch.setattr("sys.orig_argv", ["python", "train.py", "--token", "hunter2"])
    git("init", "-q")
    (tmp_path / "train.py").write_text("1")
    git("add", "train.py")
    git("commit", "-qm", "Train")
    for source in ("1", "22"):
        (tmp_path / "train.py").write_text(source)
        with aiotb.SyncLogger("run", monitor=True, flush_interval=0.01):
            eventually(lambda: aiotb.read("run").attempts[-1].commit, git("rev-parse", "HEAD"), 30)
    first, second = aiotb.read("run").attempts
    assert (first.command, first.clean, second.clean) == (
        "python train.py --token '***'",
        True,
        False,
    )
    stored = b"".join(path.read_bytes() for path in tmp_path.glob("run/**/*.*") if path.is_file())
    assert b"train.py" in stored
    assert b"hunter2" not in stored
    assert b"from-the-environment" not in stored


def test_bad_settings_are_refused(tmp_path):
    with pytest.raises(ValueError, match="interval must be more than 0"):
        aiotb.Monitor(interval=0)
    with pytest.raises(TypeError, match=r"aiotb\.Monitor"):
        aiotb.SyncLogger(tmp_path, monitor=10)
