"""Seconds per training step of a small Lightning model that logs eight scalars at every step.

    python benchmarks/lightning_step.py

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
STEPS = 300
ROUNDS = 15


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


def seconds_per_step(kind: str, steps: int) -> float:
    model, batches = Model(), torch.randn(steps, 16, 32)
    with tempfile.TemporaryDirectory() as directory:
        trainer = lightning.Trainer(
            logger=LOGGERS[kind](directory),
            log_every_n_steps=1,
            max_epochs=1,
            accelerator="cpu",
            default_root_dir=directory,
            enable_checkpointing=False,
            enable_model_summary=False,
            enable_progress_bar=False,
        )
        gc.collect()
        began = time.perf_counter()
        trainer.fit(model, batches)
        return (time.perf_counter() - began) / steps


def measure() -> dict[str, float]:
    """Seconds per step, under the keys "none", "null", "stock" and "aiotb".

    Each round runs all four, beginning with a different one. A logger's figure is that of "none"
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
    base = statistics.median(each["none"] for each in rounds)
    return {
        kind: base + statistics.median(each[kind] - each["none"] for each in rounds)
        for kind in LOGGERS
    }


if __name__ == "__main__":
    seconds = measure()
    for kind, figure in seconds.items():
        print(f"{kind:6}{figure * 1e6:8.0f} µs a step")
    for floor in ("none", "null"):
        share = (seconds["aiotb"] - seconds[floor]) / (seconds["stock"] - seconds[floor])
        print(f"over {floor}, aiotb adds {share:.0%} of what the stock logger adds")
