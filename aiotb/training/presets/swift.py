"""Swift for TensorFlow's `tensorBoardStatisticsLogger`."""

import math
import os
from collections.abc import Mapping
from time import time
from typing import Any

from aiotb.loggers.calls import Done
from aiotb.settings import inputs
from aiotb.training.base import Opener, Preset, below
from aiotb.training.windows import Window, count_of, numbers_of

__all__ = ["StatisticsLogger"]

_CONFUSION = ("tp", "tn", "fp", "fn")


class StatisticsLogger(Preset[Done]):
    """A loop callback that writes running values to `<root>/<stamp>/<statistic>/<phase>/`.

    `batch_<statistic>` has each training batch, unless `epochs_only`, and `epoch_<statistic>` has
    each phase's end; both count from 0. A job that resumes at a later epoch or batch goes on
    from `epoch * batches + batch`. With `perplexity`, that is derived from the running loss.
    `display_names` is by tag, such as "epoch_loss".

    Unlike the original, it takes each batch's own values and keeps the running ones, and a phase
    that is cut short still gets its point. A tag's description goes in `logger.define`.
    """

    def __init__(
        self,
        opener: Opener[Done],
        root: str | os.PathLike[str] = "run/tensorboard/stats",
        *,
        epochs_only: bool = False,
        perplexity: bool = False,
        display_names: Mapping[str, str] | None = None,
        **options: Any,
    ) -> None:
        self._display_names = {
            tag: inputs.name(shown, "display name") for tag, shown in (display_names or {}).items()
        }
        super().__init__(opener, below(root, f"{time():.6f}"), layout="split", **options)
        self._epochs_only, self._perplexity = epochs_only, perplexity
        self._unfinished: dict[str, tuple[int, Window]] = {}  # by phase, with the epoch
        self._step: int | None = None

    def __call__(
        self,
        event: str,
        *,
        epoch: int | None = None,
        batch: int | None = None,
        batches: int | None = None,
        statistics: Mapping[str, Any] | None = None,
        count: int = 1,
        training: bool = True,
    ) -> Done:
        """Act on a "batch_end" that has all four of the next arguments, and on nothing else.

        `statistics` are the batch's own means over `count` samples; "loss" is averaged unweighted.
        The counts "tp", "tn", "fp" and "fn" give "mcc". Cancelled, it logs with the next call.
        """
        if event != "batch_end" or None in (epoch, batch, batches) or statistics is None:
            return self._outbox.idle()
        epoch, batch = inputs.integer(epoch, "epoch"), inputs.integer(batch, "batch")
        batches = inputs.integer(batches, "number of batches")
        means, count = numbers_of(statistics), count_of(count)
        phase = "train" if training else "validation"
        if phase in self._unfinished:
            unfinished_epoch, _ = self._unfinished[phase]
            if batch == 0 or unfinished_epoch != epoch:
                self._finish(phase)  # it was cut short
        _, window = self._unfinished.setdefault(phase, (epoch, Window()))
        unweighted = {name: means.pop(name) for name in ("loss", *_CONFUSION) if name in means}
        window.add(unweighted)
        window.add(means, count)
        if training and not self._epochs_only:
            self._step = epoch * batches + batch if self._step is None else self._step + 1
            self._post("batch", phase, window, self._step)
        if batch + 1 >= batches:
            self._finish(phase)
        return self._outbox.send()

    def _post_remainder(self) -> None:
        for phase in list(self._unfinished):
            self._finish(phase)

    def _finish(self, phase: str) -> None:
        epoch, window = self._unfinished.pop(phase)
        self._post("epoch", phase, window, epoch)

    def _post(self, axis: str, phase: str, window: Window, step: int) -> None:
        values = dict(window)
        if self._perplexity and "loss" in window:
            values["perplexity"] = window.perplexity("loss")
        if all(name in window for name in _CONFUSION):
            values = {name: mean for name, mean in values.items() if name not in _CONFUSION}
            values["mcc"] = _matthews_correlation(*map(window.total, _CONFUSION))
        now = time()
        for name, value in values.items():
            tag, split = f"{axis}_{name}", f"{name}/{phase}"
            if tag in self._display_names:
                self._post_with_display_name(tag, value, step, split, now)
            else:
                self._outbox.post(self.logger.scalar, tag, value, step, split=split, wall_time=now)

    def _post_with_display_name(
        self, tag: str, value: float, step: int, split: str, wall_time: float
    ) -> None:
        """No public call takes a display name, so the point goes as a draft."""
        # These bring protobuf with them, which nothing else in the presets needs for logging.
        from aiotb.format.events import description_of
        from aiotb.format.media.scalars import scalar

        definition = self.logger.definition(tag)
        about = description_of(definition) if definition else ""
        draft = scalar(value, display_name=self._display_names[tag], description=about)
        self._outbox.post(self.logger.scalar, tag, draft, step, split=split, wall_time=wall_time)


def _matthews_correlation(tp: float, tn: float, fp: float, fn: float) -> float:
    spread = math.sqrt((tp + fp) * (tp + fn) * (tn + fp) * (tn + fn))
    return (tp * tn - fp * fn) / spread if spread else 0.0
