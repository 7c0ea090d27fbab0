"""OpenNMT-py's `Statistics` and `ReportMgr`."""

import os
from collections.abc import Callable, Mapping, Sequence
from copy import copy
from functools import partial
from time import monotonic, time
from typing import Any, NamedTuple, Self

from aiotb.format.escapes import printable
from aiotb.loggers.calls import Done
from aiotb.messages import training_log as log
from aiotb.settings import inputs
from aiotb.storage.memory import MemoryRun
from aiotb.training.base import Opener, Preset, run_directory
from aiotb.training.gather import Gather
from aiotb.training.windows import Window, count_of, numbers_of, perplexity_of, ratio

__all__ = ["ReportManager", "Statistics"]


class Statistics:
    """Sums over the target words of some batches. With no words, the means are NaN.

    If each batch gives its `sentences`, the console line has their number and the mean batch sizes.
    """

    def __init__(
        self,
        loss: Any = 0,
        words: int = 0,
        correct: int = 0,
        source_words: int = 0,
        extras: Mapping[str, Any] | None = None,
        *,
        sentences: int = 0,
        clock: Callable[[], float] = monotonic,
    ) -> None:
        self.loss = inputs.real(loss, "loss")
        self.words, self.correct, self.source_words = map(count_of, (words, correct, source_words))
        self.sentences = count_of(sentences)
        self.batches = 1 if self.sentences else 0
        self.extras = numbers_of(extras or {})
        self._clock, self._began = clock, clock()

    def update(self, other: "Statistics", *, source_words: bool = False) -> None:
        """Add another's sums, its source words only if asked, and take its extras."""
        self.loss += other.loss
        self.words += other.words
        self.correct += other.correct
        self.sentences += other.sentences
        self.batches += other.batches
        if source_words:
            self.source_words += other.source_words
        self.extras = dict(other.extras)

    @property
    def accuracy(self) -> float:
        """In percent."""
        return 100 * ratio(self.correct, self.words)

    @property
    def xent(self) -> float:
        """The loss for each word."""
        return ratio(self.loss, self.words)

    @property
    def ppl(self) -> float:
        """The perplexity."""
        return perplexity_of(self.xent)

    @property
    def elapsed(self) -> float:
        """Seconds since it was made."""
        return self._clock() - self._began

    def _stopped(self) -> Self:
        """A copy whose time stands still, and that can be pickled."""
        stopped = copy(self)
        stopped._clock = partial(float, self._clock())  # a lambda could not be pickled
        stopped.extras = dict(self.extras)
        return stopped


class _Progress(NamedTuple):
    """The arguments of a `report_training`, kept for closing if that step was not reported."""

    step: int
    num_steps: int
    lr: float
    patience: int | None
    stats: Statistics


class ReportManager(Preset[Done]):
    """Prints progress, and writes `progress/`, `train/` and `valid/` to `<log_dir>/<stamp>`.

    Only rank 0 does either, and with no `log_dir` nothing is written. `resume` is an earlier
    `logger.path`, reused if it is in the same `log_dir`. `start_time` is in Unix time. Closing
    reports the last partial window.

    Unlike in OpenNMT, the stamps sort by age, and `gather` replaces `multigpu` and merges the extra
    statistics too.
    """

    def __init__(
        self,
        opener: Opener[Done],
        log_dir: str | os.PathLike[str] | None = "runs/onmt",
        *,
        report_every: int = 50,
        start_time: float | None = None,
        resume: str | os.PathLike[str] | None = None,
        gather: Gather | None = None,
        clock: Callable[[], float] = monotonic,
        **options: Any,
    ) -> None:
        self._every = inputs.integer(report_every, "report_every", lowest=1)
        self._start_time: float | None = None  # on `clock`
        if start_time is not None and start_time >= 0:
            self._start_time = clock() - (time() - start_time)
        self._clock, self._writes = clock, log_dir is not None
        self._unreported: _Progress | None = None
        if isinstance(gather, Gather):
            options.setdefault("rank", gather.rank)
        path = MemoryRun() if log_dir is None else _directory(log_dir, resume)
        super().__init__(opener, path, gather, layout="run", rank_zero_only=True, **options)

    def start(self) -> None:
        """Start the clock of the console line. It needs no `await`."""
        self._start_time = self._clock()

    def report_training(
        self, step: int, num_steps: int, lr: Any, patience: int | None, stats: Statistics
    ) -> Any:
        """If `report_every` divides the step, report and give new `Statistics`; else give `stats`.

        Cancelled at such a step, it reports with the next call, so go on with new `Statistics`.
        """
        if self._start_time is None:
            raise ValueError("call start(), or pass start_time=, before report_training")
        step, num_steps = inputs.integer(step), inputs.integer(num_steps, "number of steps")
        lr = inputs.real(lr, "lr")
        self._unreported = _Progress(step, num_steps, lr, patience, stats._stopped())
        if step % self._every:
            return self._outbox.send_and_return(stats)
        self._post_remainder()
        return self._outbox.send_and_return(Statistics(clock=self._clock))

    def report_step(
        self,
        lr: Any,
        patience: int | None,
        step: int,
        train_stats: Statistics | None = None,
        valid_stats: Statistics | None = None,
    ) -> Done:
        """Report these now, as they are. Cancelled, they are written with the next call."""
        if self._rank == 0:
            self.on_step(inputs.real(lr, "lr"), patience, step, train_stats, valid_stats)
        return self._outbox.send()

    def on_training(
        self, step: int, num_steps: int, lr: float, patience: int | None, stats: Statistics
    ) -> None:
        """A hook: print and write a progress report."""
        seconds = stats.elapsed + 1e-5
        total = f"/{num_steps:5d}" if num_steps > 0 else ""
        line = (
            f"Step {step:2d}{total}; acc: {stats.accuracy:6.2f}; ppl: {stats.ppl:5.2f}; "
            f"xent: {stats.xent:4.2f}; lr: {lr:7.5f}; {_sizes(stats)}"
            f"{stats.source_words / seconds:3.0f}/{stats.words / seconds:3.0f} tok/s; "
            f"{self._clock() - (self._start_time or 0):6.0f} sec;"
        )
        extras = "".join(f" {name}: {round(value, 2)}" for name, value in stats.extras.items())
        log.info("%s", printable(line + extras))
        self._post("progress", step, lr, patience, stats)

    def on_step(
        self,
        lr: float,
        patience: int | None,
        step: int,
        train_stats: Statistics | None,
        valid_stats: Statistics | None,
    ) -> None:
        """A hook: print and write what `report_step` was given."""
        phases = ("Train", "train", train_stats), ("Validation", "valid", valid_stats)
        for title, split, stats in phases:
            if stats is not None and stats.words:
                log.info("%s perplexity: %g", title, stats.ppl)
                log.info("%s accuracy: %g", title, stats.accuracy)
                self._post(split, step, lr, patience, stats)

    def _post_remainder(self) -> None:
        if self._unreported is None:
            return
        step, num_steps, lr, patience, own = self._unreported
        self._unreported = None

        def report(ranks: Sequence[Statistics], _: bool) -> None:
            if self._rank != 0:
                return
            whole = _summed(own, ranks)
            if whole.words:
                self.on_training(step, num_steps, lr, patience, whole)

        self._outbox.post_gathered(step, "progress", own, report)

    def _post(
        self, split: str, step: int, lr: float, patience: int | None, stats: Statistics
    ) -> None:
        values = {"xent": stats.xent, "ppl": stats.ppl}
        values |= {name: round(value, 4) for name, value in stats.extras.items()}
        values |= {
            "accuracy": stats.accuracy,
            "tgtper": ratio(stats.words, stats.elapsed),
            "lr": lr,
        }
        if patience is not None:
            values["patience"] = patience
        if self._writes:
            self._outbox.post(self.logger.scalars, values, step, split=split, wall_time=time())


def _sizes(stats: Statistics) -> str:
    batches = stats.batches
    if not batches:
        return ""
    return (
        f"sents: {stats.sentences:7d}; bsz: {stats.source_words / batches:4.0f}/"
        f"{stats.words / batches:4.0f}/{stats.sentences / batches:2.0f}; "
    )


def _summed(own: Statistics, ranks: Sequence[Statistics]) -> Statistics:
    """The sum of all ranks, over this rank's time. Each extra is a mean weighted by words."""
    if len(ranks) == 1:
        return own
    whole, extras = Statistics(), Window()
    for stats in ranks:
        whole.update(stats, source_words=True)
        extras.add(stats.extras, stats.words)
    whole.extras = dict(extras)
    whole._clock, whole._began = own._clock, own._began
    return whole


def _directory(log_dir: str | os.PathLike[str], resume: str | os.PathLike[str] | None) -> str:
    if resume and os.path.dirname(os.path.abspath(resume)) == os.path.abspath(log_dir):
        return os.fspath(resume)
    return run_directory(log_dir)
