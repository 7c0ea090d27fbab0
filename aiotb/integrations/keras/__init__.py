"""A callback for Keras 3, on any backend."""

import atexit
import os
import re
import warnings
from collections.abc import Mapping
from functools import partial
from time import perf_counter
from typing import Any, Literal

import keras

from aiotb.integrations.adapting import log_number_or_text
from aiotb.integrations.keras.in_order import InOrder
from aiotb.integrations.keras.models import learning_rates, log_architecture, log_weights
from aiotb.integrations.summary_writer import SummaryWriter
from aiotb.settings import inputs

__all__ = ["TensorBoard"]

Logs = Mapping[str, Any]


class TensorBoard(keras.callbacks.Callback):
    """Replaces `keras.callbacks.TensorBoard`, and takes the same arguments.

    It needs no TensorFlow, and leaves Keras's asynchronous dispatch of callbacks on. It has no
    profiler and saves no embeddings: asking for either only warns.
    """

    def __init__(
        self,
        log_dir: str | os.PathLike[str] = "logs",
        histogram_freq: int = 0,
        write_graph: bool = True,
        write_images: bool = False,
        write_steps_per_second: bool = False,
        update_freq: Literal["epoch", "batch"] | int = "epoch",
        profile_batch: Any = 0,
        embeddings_freq: int = 0,
        embeddings_metadata: Any = None,
    ) -> None:
        super().__init__()
        if re.search("[1-9]", str(profile_batch or 0)):  # 0, "0" and (0, 0) all mean none
            _warn("ignores profile_batch: use the backend's own profiler")
        if embeddings_freq:
            _warn("ignores embeddings_freq: call aiotb.SummaryWriter.add_embedding")
        self.log_dir, self.update_freq = os.fspath(log_dir), _checked_frequency(update_freq)
        self.histogram_freq = inputs.integer(histogram_freq or 0, "histogram_freq", lowest=0)
        self.write_graph, self.write_images = write_graph, write_images
        self.write_steps_per_second = write_steps_per_second
        # A batch can be timed only if its end is reported before the next one begins.
        self.async_safe = update_freq == "epoch" or not write_steps_per_second
        self._writers: dict[str, SummaryWriter] = {}
        self._batches: InOrder | None = None
        self._fitting = False
        self._step = 0  # calls of the training function, each of `steps_per_execution` batches
        self._begun: dict[int, int] = {}  # by its number in the epoch: the step of a call under way

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_writers": {}, "_batches": None}

    def set_model(self, model: Any) -> None:
        """Begin a `fit`, `evaluate` or `predict`, and log the model for the Graphs tab."""
        super().set_model(model)
        self._close()  # what a `fit` that raised has left open
        if self.write_graph and type(self.model).__name__ in ("Functional", "Sequential"):
            log_architecture(self._writer("train"), self.model)

    def on_train_begin(self, logs: Logs | None = None) -> None:
        """Count batches from 1."""
        self._fitting, self._step = True, 0
        self._batches_per_step = self.model.steps_per_execution
        writer = self._writer("train")
        if self.update_freq != "epoch":
            self._batches = InOrder(partial(_log_all, writer, "batch_{}"), self.update_freq)
            atexit.register(self._batches.stop_waiting)  # if `fit` raises, no hook follows

    def on_epoch_begin(self, epoch: int, logs: Logs | None = None) -> None:
        """Start timing the epoch."""
        if self.write_steps_per_second:
            self._epoch_start = self._iterations(), perf_counter()

    def on_train_batch_begin(self, batch: int, logs: Logs | None = None) -> None:
        """Count the step. Keras always calls this in order, on the training thread."""
        self._step += 1
        if self._batches is not None:
            self._begun[batch // self._batches_per_step] = self._step
            self._step_start = perf_counter()

    def on_train_batch_end(self, batch: int, logs: Logs | None = None) -> None:
        """Log "batch_<metric>". Keras may call this from several threads, in any order."""
        if self._batches is None:
            return
        values = dict(logs or {})
        if self.write_steps_per_second:
            values["steps_per_second"] = 1 / (perf_counter() - self._step_start)
        step = self._begun.pop(batch // self._batches_per_step, self._step)
        self._batches.put(values, step)

    def on_epoch_end(self, epoch: int, logs: Logs | None = None) -> None:
        """Log "epoch_<metric>" for training and validation, and the weights if they are due."""
        if self._batches is not None:  # on TensorFlow, the step that finds no more data never ends
            self._batches.stop_waiting(self._step)
        if logs:
            self._log_epoch(logs, epoch)
        if self.histogram_freq and epoch % self.histogram_freq == 0:
            log_weights(self._writer("train"), self.model, epoch, self.write_images)

    def on_test_end(self, logs: Logs | None = None) -> None:
        """Log "evaluation_<metric>_vs_iterations"."""
        if logs and hasattr(self.model.optimizer, "iterations"):
            tags = "evaluation_{}_vs_iterations"
            _log_all(self._writer("validation"), tags, logs, self._iterations())
        if not self._fitting:
            self._close()

    def on_predict_end(self, logs: Logs | None = None) -> None:
        """Write what is left."""
        if not self._fitting:
            self._close()

    def on_train_end(self, logs: Logs | None = None) -> None:
        """Write what is left."""
        self._close()

    def _log_epoch(self, logs: Logs, epoch: int) -> None:
        train = {name: value for name, value in logs.items() if not name.startswith("val_")}
        validation = {name.removeprefix("val_"): logs[name] for name in logs if name not in train}
        train |= learning_rates(self.model.optimizer)
        if self.write_steps_per_second:
            iterations, began = self._epoch_start
            train["steps_per_second"] = (self._iterations() - iterations) / (perf_counter() - began)
        _log_all(self._writer("train"), "epoch_{}", train, epoch)
        if validation:
            _log_all(self._writer("validation"), "epoch_{}", validation, epoch)

    def _iterations(self) -> int:
        return int(keras.ops.convert_to_numpy(self.model.optimizer.iterations))

    def _writer(self, split: str) -> SummaryWriter:
        if split not in self._writers:
            self._writers[split] = SummaryWriter(os.path.join(self.log_dir, split))
        return self._writers[split]

    def _close(self) -> None:
        self._fitting = False
        if self._batches is not None:
            atexit.unregister(self._batches.stop_waiting)
            self._batches.stop_waiting()
            self._batches = None
        while self._writers:
            _, writer = self._writers.popitem()
            writer.close()


def _checked_frequency(update_freq: object) -> Literal["epoch"] | int:
    match update_freq:
        case "epoch":
            return "epoch"
        case "batch":
            return 1
        case str():
            raise ValueError(f'update_freq is "epoch", "batch" or a number, not {update_freq!r}')
    return inputs.integer(update_freq, "update_freq", lowest=1)


def _warn(what: str) -> None:
    warnings.warn(f"aiotb {what}", RuntimeWarning, stacklevel=3)


def _log_all(writer: SummaryWriter, tags: str, values: Logs, step: int) -> None:
    for name, value in values.items():
        log_number_or_text(writer, tags.format(name), value, step)
