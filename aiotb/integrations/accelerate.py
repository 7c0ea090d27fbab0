"""A tracker for accelerate."""

import os
import time
from collections.abc import Mapping
from functools import cached_property
from typing import Any

import yaml
from accelerate import tracking

from aiotb.integrations.adapting import log_number_or_text, masked_state
from aiotb.integrations.summary_writer import SummaryWriter
from aiotb.settings import configs
from aiotb.storage import store_at

__all__ = ["TensorBoardTracker"]


class TensorBoardTracker(tracking.TensorBoardTracker):
    """Replaces `log_with="tensorboard"`: pass `log_with=TensorBoardTracker(run_name, logging_dir)`.

    Further keywords go to `SummaryWriter`. It keeps the stock tracker's name, so
    `get_tracker("tensorboard")` and `log_kwargs` find it.
    """

    def __init__(self, run_name: str, logging_dir: str | os.PathLike[str], **kwargs: Any) -> None:
        # In place of the stock constructor, which until accelerate 1.8 opens a stock writer.
        self.run_name, self.logging_dir_param, self.init_kwargs = run_name, logging_dir, kwargs
        self.logging_dir = os.path.join(logging_dir, run_name)

    def __getstate__(self) -> dict[str, Any]:
        return masked_state(vars(self), "logging_dir", "logging_dir_param", "init_kwargs")

    @cached_property
    def writer(self) -> SummaryWriter:
        """Opened on first use, since every rank makes a tracker and only the main one logs."""
        return SummaryWriter(self.logging_dir, **self.init_kwargs)

    @tracking.on_main_process
    def start(self) -> None:
        """Open `<logging_dir>/<run_name>`. Before accelerate 1.8, the first value does that."""
        self.writer.flush()

    @tracking.on_main_process
    def store_init_configuration(self, values: Mapping[str, Any]) -> None:
        """Log hyperparameters to a sub-run named by the time, which also gets `hparams.yml`."""
        sub_run = str(time.time())
        self.writer.add_hparams(values, {}, run_name=sub_run)
        store = store_at(self.logging_dir, self.init_kwargs.get("storage_options"))
        store.put(f"{sub_run}/hparams.yml", yaml.dump(configs.storable(values)).encode())

    @tracking.on_main_process
    def log(self, values: Mapping[str, Any], step: int | None = None, **kwargs: Any) -> None:
        """Log numbers and texts. The numbers of a nested mapping share one chart."""
        for tag, value in values.items():
            if isinstance(value, Mapping):
                self.writer.add_scalars(tag, value, step, **kwargs)
            else:
                log_number_or_text(self.writer, tag, value, step, **kwargs)
