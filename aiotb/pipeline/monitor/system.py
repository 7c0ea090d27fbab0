"""Samples of the CPU and the memory of this process and its children, and of its GPUs."""

import contextlib
import os
import re
from collections.abc import Callable, Iterator
from importlib import import_module
from pathlib import Path
from time import monotonic
from typing import Any

from aiotb.messages import log
from aiotb.pipeline.process import lifecycle

# By the last part of its key: the ways to read each figure, given the NVML module and a device.
# The first that works counts. Older drivers and bindings lack the newer calls, and the reverse.
_GPU_FIGURES: dict[str, list[Callable[[Any, Any], float]]] = {
    "utilization_percent": [lambda nvml, gpu: nvml.nvmlDeviceGetUtilizationRates(gpu).gpu],
    "memory_bytes": [
        lambda nvml, gpu: nvml.nvmlDeviceGetMemoryInfo(gpu, version=nvml.nvmlMemory_v2).used,
        lambda nvml, gpu: nvml.nvmlDeviceGetMemoryInfo(gpu).used,  # with the driver's reserve
    ],
    "power_watts": [lambda nvml, gpu: nvml.nvmlDeviceGetPowerUsage(gpu) / 1000],
    "temperature_celsius": [
        lambda nvml, gpu: nvml.nvmlDeviceGetTemperatureV(gpu, nvml.NVML_TEMPERATURE_GPU),
        lambda nvml, gpu: nvml.nvmlDeviceGetTemperature(gpu, nvml.NVML_TEMPERATURE_GPU),
    ],
}

# For cgroups of version 1 and 2: the line that names ours, where they are mounted, the files with
# the limit and the use, and what the names of the page cache's figures begin with.
_CGROUPS = (
    (r"\d+:(?:\w+,)*memory(?:,\w+)*:/(.*)", "memory", "limit_in_bytes", "usage_in_bytes", "total_"),
    (r"0::/(.*)", "", "max", "current", ""),
)
_NO_LIMIT = 1 << 60  # version 1 has a huge number where version 2 has "max"
_SHORTEST_CPU_PERIOD = 0.05  # seconds; the system counts a process's time in hundredths


class System:
    """Whatever cannot be measured is left out of a sample."""

    def __init__(self, rank: int = 0, world_size: int = 1) -> None:
        psutil = _optional("psutil")
        self._processes = psutil and _Processes(psutil)
        if not psutil:
            log.warning(
                "Monitoring CPU, memory and GPUs needs the extra aiotb[monitor]: "
                "pip install psutil nvidia-ml-py"
            )
        # Each host numbers its GPUs from 0, so a number alone names a GPU only within a rank.
        self._gpu_prefix = f"system/rank{rank}/gpu" if rank else "system/gpu"
        self._has_other_ranks = world_size > 1
        self._nvml = _optional("pynvml")
        try:
            if self._nvml:
                self._nvml.nvmlInit()
        except self._nvml.NVMLError:  # there is no driver
            self._nvml = None

    def sample(self) -> dict[str, float]:
        figures = dict(self._sample_gpus()) if self._nvml else {}
        if self._processes:
            figures |= self._processes.sample() | cgroup_memory(Path("/"))
        return figures

    def close(self) -> None:
        if self._nvml:
            with contextlib.suppress(self._nvml.NVMLError):
                self._nvml.nvmlShutdown()  # NVML counts its users, so the program's use goes on

    def _sample_gpus(self) -> Iterator[tuple[str, float]]:
        """A GPU may not support a figure, be closed to us, or have fallen off the bus."""
        for index in self._own_gpus():
            for name, ways in _GPU_FIGURES.items():
                for read in ways:
                    with contextlib.suppress(self._nvml.NVMLError, AttributeError, TypeError):
                        gpu = self._nvml.nvmlDeviceGetHandleByIndex(index)
                        yield f"{self._gpu_prefix}{index}/{name}", read(self._nvml, gpu)
                        break

    def _own_gpus(self) -> list[int]:
        """The visible GPUs or, where a launcher has started one rank for each, this rank's."""
        visible: list[int] = []
        with contextlib.suppress(self._nvml.NVMLError, ValueError):
            count = self._nvml.nvmlDeviceGetCount()
            names = os.environ.get("CUDA_VISIBLE_DEVICES", ",".join(map(str, range(count))))
            for name in names.split(","):  # as in CUDA, the first that names no GPU ends the list
                visible.append(self._index_of(name.strip(), count))
        local_rank, local_ranks = map(os.environ.get, ("LOCAL_RANK", "LOCAL_WORLD_SIZE"))
        if self._has_other_ranks and local_ranks == str(len(visible)):
            return [gpu for at, gpu in enumerate(visible) if str(at) == local_rank] or visible
        return visible

    def _index_of(self, name: str, count: int) -> int:
        """NVML's number for what CUDA names by a number, by the start of a UUID, or as a slice."""
        nvml = self._nvml
        if name.startswith("MIG-"):
            part = nvml.nvmlDeviceGetHandleByUUID(name)
            return int(
                nvml.nvmlDeviceGetIndex(nvml.nvmlDeviceGetDeviceHandleFromMigDeviceHandle(part))
            )
        if name.startswith("GPU-"):
            for index in range(count):
                with contextlib.suppress(nvml.NVMLError):
                    if nvml.nvmlDeviceGetUUID(nvml.nvmlDeviceGetHandleByIndex(index)).startswith(
                        name
                    ):
                        return index
        return range(count).index(int(name))


class _Processes:
    """This process and all below it, such as a `DataLoader`'s workers."""

    def __init__(self, psutil: Any) -> None:
        self._own, self._gone_or_closed = psutil.Process(), psutil.Error
        self._cpu_seconds = self._total(self._own.children(recursive=True), _cpu_seconds)
        self._sampled_at, self._cores = monotonic(), 0.0

    def sample(self) -> dict[str, float]:
        children = self._own.children(recursive=True)
        seconds, now = self._total(children, _cpu_seconds), monotonic()
        if now - self._sampled_at >= _SHORTEST_CPU_PERIOD:
            self._cores = max(0, seconds - self._cpu_seconds) / (now - self._sampled_at)
            self._cpu_seconds, self._sampled_at = seconds, now
        memory = self._own.memory_info().rss
        if children:  # the kernel walks through every page for this
            memory = max(memory, self._total(children, self._share_of_memory))
        return {"system/cpu_percent": 100 * self._cores, "system/rss_bytes": memory}

    def _total(self, children: list[Any], measure: Callable[[Any], float]) -> float:
        total = 0.0
        for process in (self._own, *children):
            with contextlib.suppress(self._gone_or_closed):
                total += measure(process)
        return total

    def _share_of_memory(self, process: Any) -> float:
        """Linux splits a shared page among its users. Elsewhere it counts only for the parent."""
        memory = process.memory_full_info()
        return float(getattr(memory, "pss", memory.rss if process is self._own else memory.uss))


def _cpu_seconds(process: Any) -> float:
    """With those of its children that have ended."""
    times = process.cpu_times()
    return float(times.user + times.system + times.children_user + times.children_system)


def cgroup_memory(root: Path) -> dict[str, float]:
    """The use and the limit of the cgroup that is nearest to having this process killed."""
    found = list(_limited_cgroups(root))
    if not found:
        return {}
    used, limit = min(found, key=lambda each: each[1] - each[0])
    return {"system/cgroup_bytes": used, "system/cgroup_limit_bytes": limit}


def _limited_cgroups(root: Path) -> Iterator[tuple[int, int]]:
    """SLURM sets the limit some levels up, and a container sees only its own level, at the top."""
    try:
        memberships = (root / "proc/self/cgroup").read_text(errors="replace")
    except OSError:
        return
    for line, mount, limit_file, use_file, prefix in _CGROUPS:
        for own in map(Path, re.findall(f"(?m)^{line}$", memberships)):
            for level in (own, *own.parents):
                folder = root / "sys/fs/cgroup" / mount / level
                with contextlib.suppress(OSError, ValueError):
                    limit = int((folder / f"memory.{limit_file}").read_text())
                    if limit < _NO_LIMIT:
                        used = int((folder / f"memory.{use_file}").read_text())
                        yield max(0, used - _page_cache(folder, prefix)), limit


def _page_cache(cgroup: Path, prefix: str) -> int:
    """The kernel frees this before it kills anything."""
    figures = (cgroup / "memory.stat").read_text()
    return sum(map(int, re.findall(rf"(?m)^{prefix}(?:in)?active_file (\d+)$", figures)))


def _optional(module: str) -> Any:
    with lifecycle.importing, contextlib.suppress(ImportError):
        return import_module(module)
    return None
