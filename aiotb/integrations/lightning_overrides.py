"""What aiotb changes in Lightning's `TensorBoardLogger`s, as classes to put in front of them.

The packages `lightning` and `pytorch_lightning` hold the same code as distinct classes, and either
may be installed alone. So this module imports neither, and each adapter names its own.

The stock classes go on choosing versions and directories. The Trainer needs them as bases too: it
gives `trainer.log_dir` the version's directory only for loggers of its own types.
"""

import os
import sys
from argparse import Namespace
from collections.abc import Mapping
from functools import cached_property
from importlib import import_module
from pathlib import Path
from typing import Any

from lightning_utilities.core.rank_zero import rank_zero_only

from aiotb.integrations.adapting import close_as_failed, log_trial, masked_state
from aiotb.integrations.summary_writer import SummaryWriter
from aiotb.settings import configs


class FabricOverrides:
    """Goes in front of Fabric's logger, which the Trainer's extends."""

    _fabric_package: str

    def __init__(
        self,
        root_dir: str | Path,
        name: str | None = "lightning_logs",
        version: int | str | None = None,
        default_hp_metric: bool = True,
        prefix: str = "",
        sub_dir: str | Path | None = None,
        **kwargs: Any,
    ) -> None:
        # In place of the stock constructor, which refuses to run without tensorboard.
        self._root_dir, self._name, self._version = os.fspath(root_dir), name or "", version
        self._sub_dir = sub_dir if sub_dir is None else os.fspath(sub_dir)
        self._default_hp_metric, self._prefix, self._kwargs = default_hp_metric, prefix, kwargs
        self._experiment: Any = None

    def __getstate__(self: Any) -> dict[str, Any]:
        state = masked_state(super().__getstate__(), "_root_dir", "_kwargs", "hparams")  # type: ignore[arg-type]
        state.pop("_fs", None)  # it holds the URL's credentials too
        return state

    @cached_property
    def _fs(self) -> Any:
        return self._fabric("utilities.cloud_io").get_filesystem(self._root_dir)

    @property
    def experiment(self: Any) -> Any:
        """The `aiotb.SummaryWriter`, opened on first use. Other ranks get one that does nothing."""
        if rank_zero_only.rank > 0:  # type: ignore[attr-defined]
            return self._fabric("loggers.logger")._DummyExperiment()
        if self._experiment is None:
            self._experiment = SummaryWriter(self.log_dir, **self._kwargs)
        return self._experiment

    @rank_zero_only
    def log_metrics(self: Any, metrics: Mapping[str, Any], step: int | None = None) -> None:
        """Log numbers. Those of a nested dict share one chart."""
        writer = self.experiment
        prefix = self._prefix + self.LOGGER_JOIN_CHAR if self._prefix else ""
        for name, value in metrics.items():
            log = writer.add_scalars if isinstance(value, dict) else writer.add_scalar
            log(prefix + name, value, step)

    @rank_zero_only
    def log_hyperparams(
        self: Any, params: dict[str, Any] | Namespace, metrics: Any = None, step: int | None = None
    ) -> None:
        """Fill the HParams tab. It needs a metric, so by default "hp_metric" is logged as -1."""
        if metrics is None:
            metrics = -1 if self._default_hp_metric else {}
        named = metrics if isinstance(metrics, dict) else {"hp_metric": metrics}
        if not named:
            return
        flatten = self._fabric("utilities.logger")._flatten_dict
        flat = flatten(configs.as_mappings(params) or {})
        self.log_metrics(named, step)
        log_trial(self.experiment, self._sanitize_params(flat), step)

    @rank_zero_only
    def finalize(self, status: str) -> None:
        """Write what is left, and record a failure as the run's status. Logging may go on."""
        if self._experiment is None:
            return
        if status == "failed":
            error = sys.exception() or RuntimeError("Lightning reported that the run failed")
            close_as_failed(self._experiment, error)
        else:
            self._experiment.close()

    def _fabric(self, module: str) -> Any:
        return import_module(f"{self._fabric_package}.{module}")


class TrainerOverrides:
    """Goes in front of the Trainer's logger."""

    hparams: Any

    def __init__(
        self,
        save_dir: str | Path,
        name: str | None = "lightning_logs",
        version: int | str | None = None,
        log_graph: bool = False,
        default_hp_metric: bool = True,
        prefix: str = "",
        sub_dir: str | Path | None = None,
        **kwargs: Any,
    ) -> None:
        kwargs.update(default_hp_metric=default_hp_metric, prefix=prefix, sub_dir=sub_dir)
        super().__init__(save_dir, name, version, **kwargs)  # type: ignore[call-arg]
        self._log_graph: Any = log_graph  # the stock constructor turns it off without tensorboard
        self._saved = False

    def save(self) -> None:
        """Write `hparams.yaml`, once. The Trainer calls this at set-up, then after every log."""
        if self._saved:
            return
        given = self.hparams
        try:
            self.hparams = configs.without_secrets(given)
            super().save()  # type: ignore[misc]
        finally:
            self.hparams = given
        self._saved = True
