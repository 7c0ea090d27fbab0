"""Samples of this process's CPU and memory, and of the machine's GPUs."""

import contextlib
from collections.abc import Callable
from importlib import import_module
from typing import Any

from aiotb.messages import log
from aiotb.pipeline.process import lifecycle

# By the last part of its key: how to read each figure, given the NVML module and a device.
_GPU_FIGURES: dict[str, Callable[[Any, Any], float]] = {
    "utilization_percent": lambda nvml, gpu: nvml.nvmlDeviceGetUtilizationRates(gpu).gpu,
    "memory_bytes": lambda nvml, gpu: nvml.nvmlDeviceGetMemoryInfo(gpu).used,
    "power_watts": lambda nvml, gpu: nvml.nvmlDeviceGetPowerUsage(gpu) / 1000,
    "temperature_celsius": lambda nvml, gpu: nvml.nvmlDeviceGetTemperature(
        gpu, nvml.NVML_TEMPERATURE_GPU
    ),
}


class System:
    """Whatever cannot be measured is left out of a sample."""

    def __init__(self) -> None:
        psutil, self._nvml = _optional("psutil"), _optional("pynvml")
        self._process = psutil and psutil.Process()
        if self._process:
            self._process.cpu_percent()  # each call measures since the one before
        else:
            log.warning(
                "Monitoring CPU, memory and GPUs needs the extra aiotb[monitor]: "
                "pip install psutil nvidia-ml-py"
            )
        try:
            if self._nvml:
                self._nvml.nvmlInit()
        except self._nvml.NVMLError:  # there is no driver
            self._nvml = None

    def sample(self) -> dict[str, float]:
        figures = self._sample_gpus() if self._nvml else {}
        if self._process:
            figures["system/cpu_percent"] = self._process.cpu_percent()
            figures["system/rss_bytes"] = self._process.memory_info().rss
        return figures

    def close(self) -> None:
        if self._nvml:
            with contextlib.suppress(self._nvml.NVMLError):
                self._nvml.nvmlShutdown()  # NVML counts its users, so the program's use goes on

    def _sample_gpus(self) -> dict[str, float]:
        """A GPU may not support a figure, be closed to us, or have fallen off the bus."""
        nvml, figures, count = self._nvml, {}, 0
        with contextlib.suppress(nvml.NVMLError):
            count = nvml.nvmlDeviceGetCount()
        for index in range(count):
            for name, read in _GPU_FIGURES.items():
                with contextlib.suppress(nvml.NVMLError):
                    gpu = nvml.nvmlDeviceGetHandleByIndex(index)
                    figures[f"system/gpu{index}/{name}"] = read(nvml, gpu)
        return figures


def _optional(module: str) -> Any:
    with lifecycle.importing, contextlib.suppress(ImportError):
        return import_module(module)
    return None
