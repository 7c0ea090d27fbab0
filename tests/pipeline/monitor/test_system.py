"""The monitor's figures, from real children, cgroups' files and NVML's documented calls."""

import os
import subprocess
import sys

import pynvml
import pytest

import aiotb
from aiotb.pipeline.monitor.system import System, cgroup_memory


@pytest.fixture
def four_gpus(monkeypatch):
    def memory(gpu, version=None):
        return pynvml.c_nvmlMemory_v2_t(used=1000 if version else 1500)

    calls = {
        "nvmlInit": lambda: None,
        "nvmlShutdown": lambda: None,
        "nvmlDeviceGetCount": lambda: 4,
        "nvmlDeviceGetHandleByIndex": lambda index: index,
        "nvmlDeviceGetIndex": lambda gpu: gpu,
        "nvmlDeviceGetUUID": lambda gpu: f"GPU-{gpu}abc-def",
        "nvmlDeviceGetHandleByUUID": lambda uuid: "a slice of 2",
        "nvmlDeviceGetDeviceHandleFromMigDeviceHandle": lambda part: 2,
        "nvmlDeviceGetUtilizationRates": lambda gpu: pynvml.c_nvmlUtilization_t(gpu=90),
        "nvmlDeviceGetMemoryInfo": memory,
        "nvmlDeviceGetTemperatureV": lambda gpu, sensor: 61,
    }
    for name, call in calls.items():
        monkeypatch.setattr(pynvml, name, call, raising=False)
    monkeypatch.delattr(pynvml, "nvmlDeviceGetTemperature", raising=False)
    for name in ("CUDA_VISIBLE_DEVICES", "LOCAL_RANK", "LOCAL_WORLD_SIZE"):
        monkeypatch.delenv(name, raising=False)


def gpus_in(sample):
    return [name.removesuffix("/memory_bytes") for name in sample if "/memory_bytes" in name]


@pytest.mark.parametrize(
    ("visible", "expected"),
    [("3, 1", [3, 1]), ("", []), ("0,-1,2", [0]), ("1,9", [1]), ("GPU-3a", [3]), ("MIG-a", [2])],
)
def test_only_the_visible_gpus_are_logged(four_gpus, monkeypatch, visible, expected):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    assert gpus_in(System().sample()) == [f"system/gpu{index}" for index in expected]


def test_with_a_rank_for_each_gpu_a_rank_logs_its_own(four_gpus, monkeypatch):
    monkeypatch.setenv("LOCAL_RANK", "1")
    monkeypatch.setenv("LOCAL_WORLD_SIZE", "4")
    assert gpus_in(System(rank=5, world_size=8).sample()) == ["system/rank5/gpu1"]
    assert len(gpus_in(System().sample())) == 4  # the only rank that logs


def test_the_newer_calls_are_used_and_a_removed_one_costs_nothing_else(four_gpus, monkeypatch):
    sample = System().sample()
    assert sample["system/gpu0/memory_bytes"] == 1000
    assert sample["system/gpu0/temperature_celsius"] == 61
    monkeypatch.delattr(pynvml, "nvmlDeviceGetTemperatureV")
    monkeypatch.delattr(pynvml, "nvmlMemory_v2")
    sample = System().sample()
    assert sample["system/gpu0/memory_bytes"] == 1500
    assert "system/rss_bytes" in sample


def test_ranks_merge_by_the_maximum_and_each_has_one_directory(tmp_path, monkeypatch, four_gpus):
    real = System.sample
    for rank in (0, 1):
        figures = {"system/rss_bytes": 100 + 200 * rank}
        monkeypatch.setattr(System, "sample", lambda self, own=figures: real(self) | own)
        aiotb.SyncLogger(tmp_path, rank=rank, world_size=2, monitor=True).close()
    run = aiotb.read(tmp_path)
    assert run.scalars("system/rss_bytes").values[0] == 300
    assert run.scalars("system/gpu0/memory_bytes").ranks == (0,)
    assert run.scalars("system/rank1/gpu0/memory_bytes").ranks == (1,)
    folders = {
        path.parent.relative_to(tmp_path).as_posix() for path in tmp_path.rglob("*tfevents*")
    }
    assert folders - {".", "rank-1"} == {"system", "rank-1/system"}


FORKS = """
import os, sys
held = b"x" * (100 << 20)
children = [os.fork() or (sys.stdin.read(), os._exit(0)) for _ in range(4)]
sum(range(10**7))
print(flush=True)
for child in children:
    os.waitpid(child, 0)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux splits shared pages")
def test_descendants_count_and_their_shared_pages_count_once():
    system = System()
    before = system.sample()["system/rss_bytes"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", FORKS], **pipes) as worker:
        worker.stdout.readline()
        sample = system.sample()
    assert 100 << 20 < sample["system/rss_bytes"] < before + (200 << 20)
    assert sample["system/cpu_percent"] > 0


def lay_out(root, files):
    for path, content in files.items():
        os.makedirs((root / path).parent, exist_ok=True)
        (root / path).write_text(f"{content}\n")


def test_the_limit_of_a_slurm_job_is_some_levels_up(tmp_path):
    files = {"proc/self/cgroup": "0::/slurm/job/task"}
    for level, limit in {"slurm": 9000, "slurm/job": 1000, "slurm/job/task": "max"}.items():
        files[f"sys/fs/cgroup/{level}/memory.max"] = limit
        files[f"sys/fs/cgroup/{level}/memory.current"] = 900
        files[f"sys/fs/cgroup/{level}/memory.stat"] = "anon 5\ninactive_file 200\nactive_file 100"
    lay_out(tmp_path, files)
    assert cgroup_memory(tmp_path) == {
        "system/cgroup_bytes": 600,
        "system/cgroup_limit_bytes": 1000,
    }


@pytest.mark.parametrize("limit", [1000, 2**63 - 4096])
def test_a_container_of_version_1_sees_its_own_level_at_the_top(tmp_path, limit):
    files = {
        "proc/self/cgroup": "5:cpu:/a\n4:memory:/docker/a\n0::/",
        "sys/fs/cgroup/memory/memory.limit_in_bytes": limit,
        "sys/fs/cgroup/memory/memory.usage_in_bytes": 900,
        "sys/fs/cgroup/memory/memory.stat": "active_file 1\ntotal_active_file 100",
    }
    lay_out(tmp_path, files)
    assert list(cgroup_memory(tmp_path).values()) == ([800, 1000] if limit == 1000 else [])
