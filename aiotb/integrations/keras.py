"""A callback for Keras 3, on any backend."""

import atexit
import os
import re
import threading
from collections.abc import Callable, Mapping
from functools import partial
from time import perf_counter
from typing import Any, Literal

import keras
import numpy as np

from aiotb.format.media import tensors
from aiotb.format.points import Array
from aiotb.format.schema import Summary
from aiotb.integrations.adapting import log_number_or_text, masked_state
from aiotb.integrations.summary_writer import SummaryWriter
from aiotb.messages import warn
from aiotb.settings import inputs

__all__ = ["TensorBoard"]

Logs = Mapping[str, Any]

_BUCKETS = 30  # as in TensorFlow's histograms


class TensorBoard(keras.callbacks.Callback):
    """Replaces `keras.callbacks.TensorBoard`, and takes the same arguments.

    It needs no TensorFlow, and leaves Keras's asynchronous dispatch of callbacks on. It has no
    profiler and saves no embeddings: asking for either only warns.

    Unlike the stock one, it logs an epoch or an evaluation that ends between two multiples of
    `update_freq`, and `write_images` shows all the kernels of a convolution. Dispatch is
    synchronous only while `write_steps_per_second` times each batch.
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
        self._batches: _InOrder | None = None
        self._fitting = False
        self._step = 0  # calls of the training function, each of `steps_per_execution` batches
        self._begun: dict[int, int] = {}  # by its number in the epoch: the step of a call under way

    def __getstate__(self) -> dict[str, Any]:
        return masked_state(vars(self), "log_dir") | {"_writers": {}, "_batches": None}

    def set_model(self, model: Any) -> None:
        """Begin a `fit`, `evaluate` or `predict`, and log the model for the Graphs tab."""
        super().set_model(model)
        self._close()  # what a `fit` that raised has left open
        if self.write_graph and type(self.model).__name__ in ("Functional", "Sequential"):
            _log_architecture(self._writer("train"), self.model)

    def on_train_begin(self, logs: Logs | None = None) -> None:
        """Count batches from 1."""
        self._fitting, self._step = True, 0
        self._batches_per_step = self.model.steps_per_execution
        writer = self._writer("train")
        if self.update_freq != "epoch":
            self._batches = _InOrder(partial(_log_all, writer, "batch_{}"), self.update_freq)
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
            _log_weights(self._writer("train"), self.model, epoch, self.write_images)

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
        train |= _learning_rates(self.model.optimizer)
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
    warn(f"aiotb {what}", RuntimeWarning)


def _log_all(writer: SummaryWriter, tags: str, values: Logs, step: int) -> None:
    for name, value in values.items():
        log_number_or_text(writer, tags.format(name), value, step)


class _InOrder:
    """Passes values to `write` for the steps `every`, twice `every` and so on, from any thread.

    A thread pool runs Keras's hooks. TensorBoard's default loader erases every point at or after a
    step that it is given again, so a step that arrived behind its successor would erase that one.
    """

    def __init__(self, write: Callable[[Mapping[str, Any], int], None], every: int) -> None:
        self._write, self._every = write, every
        self._due = every
        self._early: dict[int, Mapping[str, Any]] = {}
        # On Python 3.13, a Ctrl-C that lands between two turns of a loop leaves the `with` block
        # around that loop without unlocking. The same thread then takes the lock again at exit.
        self._lock = threading.RLock()

    def put(self, values: Mapping[str, Any], step: int) -> None:
        """Write a step, once all before it are written. Steps between the multiples are ignored."""
        if step % self._every:
            return
        with self._lock:
            self._early[step] = dict(values)
            while self._due in self._early:
                self._write(self._early.pop(self._due), self._due)
                self._due += self._every

    def stop_waiting(self, last_step: int = 0) -> None:
        """Write all that is held. The missing steps up to `last_step` will never come."""
        with self._lock:
            for step in sorted(self._early):
                self._write(self._early.pop(step), step)
            self._due = (last_step // self._every + 1) * self._every


def _log_architecture(writer: SummaryWriter, model: Any) -> None:
    """Log the model for the Graphs tab. One that cannot describe itself only warns."""
    try:
        description = model.to_json().encode()
    except Exception as error:  # any layer's `get_config` may raise anything
        warn(f"aiotb leaves out the model's graph: {error}", RuntimeWarning)
        return
    value = tensors.plugin_value("keras", "graph_keras_model", tensors.string(description))
    value.metadata.plugin_data.content = b"1"  # the version of the plugin's format
    writer.file_writer.add_summary(Summary(value=[value]))


def _log_weights(writer: SummaryWriter, model: Any, epoch: int, with_images: bool) -> None:
    for weight in (weight for layer in model.layers for weight in layer.weights):
        name = weight.path.replace(":", "_")
        values = keras.ops.convert_to_numpy(weight)
        if values.size:
            writer.add_histogram(f"{name}/histogram", values, epoch, bins=_BUCKETS)
        pictures = _as_pictures(values) if with_images else None
        if pictures is not None:
            writer.add_images(f"{name}/image", pictures, epoch, dataformats="NHWC")


def _learning_rates(optimizer: Any) -> dict[str, Any]:
    optimizer = getattr(optimizer, "inner_optimizer", optimizer)  # below loss scaling
    if hasattr(optimizer, "optimizers"):
        by_name = {f"learning_rate_{each.name}": each for each in optimizer.optimizers}
    else:
        by_name = {"learning_rate": optimizer} if hasattr(optimizer, "learning_rate") else {}
    return {name: keras.ops.convert_to_numpy(each.learning_rate) for name, each in by_name.items()}


def _as_pictures(weight: Array) -> Array | None:
    """Grey pictures, N x H x W x 1, of a weight that has one to three axes longer than 1."""
    weight = weight.squeeze()
    if not (weight.size and 1 <= weight.ndim <= 3):
        return None
    if weight.ndim == 1:
        weight = weight[None, :, None]
    elif weight.ndim == 2:
        weight = (weight.T if weight.shape[0] > weight.shape[1] else weight)[None]
    elif keras.config.image_data_format() == "channels_last":
        weight = np.moveaxis(weight, -1, 0)
    pictures: Array = np.nan_to_num(weight.astype(np.float32)).clip(0, 1)[..., None]
    return pictures
