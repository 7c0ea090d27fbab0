"""Ray Tune's TensorBoard logger, written by aiotb."""

import re
from pathlib import Path
from typing import Any

import numpy as np
from ray.tune.experiment import Trial
from ray.tune.logger import TBXLoggerCallback
from ray.tune.utils import flatten_dict

from aiotb.integrations.adapting import close_as_failed, log_trial
from aiotb.integrations.summary_writer import SummaryWriter
from aiotb.messages import warn

__all__ = ["TensorBoardCallback"]

_LEFT_OUT = {"config", "pid", "timestamp", "time_total_s", "training_iteration"}
_NUMBERS = (int, float, np.integer, np.floating)
_UNUSUAL = re.compile(r"[^\w./-]")  # the stock logger's tensorboardX replaces these in tags


class TensorBoardCallback(TBXLoggerCallback):
    """Writes the stock logger's tags and steps. Pass it in `RunConfig(callbacks=...)`.

    It extends the stock class only so that Tune does not add that one beside it.
    """

    def __init__(self) -> None:
        self._writers: dict[Trial, SummaryWriter] = {}
        self._have_numbers: set[Trial] = set()

    def log_trial_start(self, trial: Trial) -> None:
        """Open the trial's file. A trial that was paused keeps the one that it has."""
        if trial not in self._writers:
            trial.init_local_path()  # type: ignore[no-untyped-call, unused-ignore]
            self._writers[trial] = SummaryWriter(trial.local_path)

    def log_trial_result(self, iteration: int, trial: Trial, result: dict[str, Any]) -> None:
        """Log numbers other than NaN as scalars, and arrays as pictures or histograms."""
        self.log_trial_start(trial)
        writer = self._writers[trial]
        step = result.get("timesteps_total") or result["training_iteration"]
        wanted = {name: value for name, value in result.items() if name not in _LEFT_OUT}
        for name, value in flatten_dict(wanted).items():
            tag = _UNUSUAL.sub("_", f"ray/tune/{name}")
            if isinstance(value, _NUMBERS) and value == value:  # NaN differs from itself
                writer.add_scalar(tag, value, step)
                self._have_numbers.add(trial)
            elif isinstance(value, list | np.ndarray):
                _log_array(writer, tag, value, step)
        # The file is in Tune's local staging folder, which is copied to storage without notice.
        writer.flush()

    def log_trial_end(self, trial: Trial, failed: bool = False) -> None:
        """Log the searched hyperparameters, and close the file. A failure becomes the status."""
        writer = self._writers.pop(trial, None)
        if writer is None:
            return
        if trial in self._have_numbers and trial.evaluated_params:
            log_trial(writer, trial.evaluated_params)
        self._have_numbers.discard(trial)
        if failed:
            close_as_failed(writer, _failure_of(trial))
        else:
            writer.close()

    def on_experiment_end(self, trials: list[Trial], **info: Any) -> None:
        """Close the files of trials that never ended."""
        while self._writers:
            _, writer = self._writers.popitem()
            writer.close()


def _failure_of(trial: Trial) -> Exception:
    """Tune does not pass a trial's exception on, but has just written its text to a local file."""
    report = Path(trial.error_file).read_text(errors="replace") if trial.error_file else ""
    return RuntimeError(f"trial {trial} failed\n{report}")


def _log_array(writer: SummaryWriter, tag: str, array: Any, step: int) -> None:
    """What cannot be drawn only warns: Tune gives the same result to all of its loggers."""
    try:
        match getattr(array, "ndim", 1):
            case 3:
                writer.add_image(tag, array, step)
            case 4:
                writer.add_images(tag, array, step)
            case 5:
                writer.add_video(tag, array, step, fps=20)
            case _ if np.size(array):
                writer.add_histogram(tag, np.asarray(array), step)
    except (TypeError, ValueError, ImportError) as error:
        warn(f"aiotb leaves out {tag!r}: {error}", RuntimeWarning)
