"""Logging what the workers of Ray Train V2 report."""

import asyncio
import contextlib
import os
from collections import defaultdict
from typing import Any

import ray.train
from ray.tune.utils import flatten_dict

from aiotb.integrations.adapting import close_as_failed
from aiotb.integrations.summary_writer.targets import torch_step
from aiotb.loggers.awaited import Logger
from aiotb.loggers.blocking import SyncLogger
from aiotb.settings import inputs
from aiotb.settings.options import Options
from aiotb.storage import is_url, store_at
from aiotb.storage.naming import Layout

__all__ = ["TensorBoardCallback"]

if not hasattr(ray.train, "UserCallback"):
    raise ImportError(
        "this callback is for Ray Train V2, and V1 is in use: set RAY_TRAIN_V2_ENABLED=1 before "
        "Ray is imported, or give V1 the callback of aiotb.integrations.ray.tune"
    )


class TensorBoardCallback(ray.train.UserCallback):
    """Logs each reported number, averaged over the workers. Pass it in `RunConfig(callbacks=...)`.

    The step is the number that the workers report as `step_key`, less any fraction, or else the
    count of reports so far. Only a reported step carries over into a restored run.
    """

    def __init__(
        self, path: str | os.PathLike[str], *, step_key: str = "step", layout: Layout = "key"
    ) -> None:
        store = store_at(path)  # now: the controller has another working directory
        self._path = path if is_url(path) else store.location
        self._layout = Options(layout).checked(0).layout
        self._step_key = step_key
        self._reports = 0
        self._logger: SyncLogger | None = None

    def after_report(
        self, run_context: Any, metrics: list[dict[str, Any]], checkpoint: Any
    ) -> None:
        """Hand the means to the writer. This runs on the controller's loop, so it does no I/O."""
        self._reports += 1
        numbers = _numbers_by_name(metrics)
        steps = numbers.pop(self._step_key, [self._reports])  # one for each worker
        step = torch_step(steps[0])
        logger = self._logger or self._open()
        for name, values in numbers.items():
            logger.scalar(name, sum(values) / len(values), step, count=len(values))

    def after_exception(self, run_context: Any, worker_exceptions: dict[int, Exception]) -> None:
        """End the attempt as failed, so that workers who go back to a checkpoint resume the run."""
        logger, self._logger = self._logger, None
        if logger is not None:
            unknown = RuntimeError("a worker of Ray Train failed")
            close_as_failed(logger, next(iter(worker_exceptions.values()), unknown))

    def _open(self) -> SyncLogger:
        self._logger = Logger(self._path, layout=self._layout, rank=0).sync
        # Train has no hook for the end. Its hooks run in one task, which ends before `fit` does.
        controller = asyncio.current_task()
        assert controller is not None
        controller.add_done_callback(lambda _: self._close())
        return self._logger

    def _close(self) -> None:
        logger, self._logger = self._logger, None
        if logger is not None:
            logger.close()


def _numbers_by_name(reports: list[dict[str, Any]]) -> dict[str, list[float]]:
    numbers = defaultdict(list)
    for report in reports:
        for name, value in flatten_dict(report).items():
            with contextlib.suppress(TypeError, ValueError):  # such as the path of a checkpoint
                number = inputs.real(value)
                numbers[str(name)].append(number)
    return numbers
