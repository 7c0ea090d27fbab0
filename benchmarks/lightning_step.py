"""Seconds per training step of a small Lightning model that logs eight scalars at every step.

"none" has no logger. "null" has one that does nothing, and so shows what Lightning itself spends
on gathering metrics for any logger. Times cover the whole of `fit`, which closes the logger.
"""

import gc
import logging
import statistics
import tempfile
import time
import warnings
from collections.abc import Callable

import lightning
import torch
from lightning.pytorch import loggers

from aiotb.integrations.lightning import TensorBoardLogger

SCALARS = 8
STEPS = 150
ROUNDS = 30
HOOKS = ("log_metrics", "log_hyperparams", "save", "finalize")


class NullLogger(loggers.Logger):
    name, version = "null", 0

    def log_metrics(self, metrics: object, step: object = None) -> None:
        pass

    def log_hyperparams(self, params: object, *args: object, **kwargs: object) -> None:
        pass


LOGGERS: dict[str, Callable[[str], loggers.Logger | bool]] = {
    "none": lambda directory: False,
    "null": lambda directory: NullLogger(),
    "stock": loggers.TensorBoardLogger,
    "aiotb": TensorBoardLogger,
}


class Model(lightning.LightningModule):
    def __init__(self) -> None:
        super().__init__()
        self.layers = torch.nn.Sequential(
            torch.nn.Linear(32, 64), torch.nn.ReLU(), torch.nn.Linear(64, SCALARS)
        )

    def training_step(self, batch: torch.Tensor) -> torch.Tensor:
        losses = self.layers(batch).square().mean(dim=0)
        self.log_dict({f"loss/{head}": loss for head, loss in enumerate(losses.detach())})
        return losses.mean()

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return torch.optim.SGD(self.parameters(), lr=0.01)


class Stopwatch:
    """Adds up the time inside the functions that it wraps, which may call one another."""

    def __init__(self) -> None:
        self.seconds, self._depth = 0.0, 0

    def wrap(self, function: Callable[..., object]) -> Callable[..., object]:
        def timed(*args: object, **kwargs: object) -> object:
            self._depth, began = self._depth + 1, time.perf_counter()
            result = function(*args, **kwargs)
            self._depth -= 1
            self.seconds += 0 if self._depth else time.perf_counter() - began
            return result

        return timed


def seconds_per_step(kind: str, steps: int) -> tuple[float, float]:
    """In all, and in the logger's hooks and threads."""
    model, batches, hooks = Model(), torch.randn(steps, 16, 32), Stopwatch()
    with tempfile.TemporaryDirectory() as directory:
        if logger := LOGGERS[kind](directory):
            for hook in HOOKS:
                setattr(logger, hook, hooks.wrap(getattr(logger, hook)))
        trainer = lightning.Trainer(
            logger=logger,
            log_every_n_steps=1,
            max_epochs=1,
            accelerator="cpu",
            default_root_dir=directory,
            enable_checkpointing=False,
            enable_model_summary=False,
            enable_progress_bar=False,
        )
        gc.collect()
        began, elsewhere = time.perf_counter(), time.process_time() - time.thread_time()
        trainer.fit(model, batches)
        elsewhere = time.process_time() - time.thread_time() - elsewhere
        return (time.perf_counter() - began) / steps, (hooks.seconds + elsewhere) / steps


def measure() -> dict[str, tuple[float, float]]:
    """Both figures of a step, under the keys "none", "null", "stock" and "aiotb".

    Each round runs all four, beginning with a different one. A logger's total is that of "none"
    plus its median excess over "none" within a round, which cancels the machine's slow drifts.
    """
    logging.getLogger("lightning.pytorch").setLevel(logging.ERROR)
    kinds, rounds = list(LOGGERS), []
    threads = torch.get_num_threads()
    torch.set_num_threads(1)  # more would only spin, and compete with the loggers' threads
    try:
        with warnings.catch_warnings(action="ignore"):
            for kind in kinds:
                seconds_per_step(kind, steps=10)  # imports and caches
            for _ in range(ROUNDS):
                rounds.append({kind: seconds_per_step(kind, STEPS) for kind in kinds})
                kinds.append(kinds.pop(0))
    finally:
        torch.set_num_threads(threads)
    base = statistics.median(each["none"][0] for each in rounds)
    return {
        kind: (
            base + statistics.median(each[kind][0] - each["none"][0] for each in rounds),
            statistics.median(each[kind][1] for each in rounds),
        )
        for kind in LOGGERS
    }
