"""BigDL's `TrainSummary` and `ValidationSummary`."""

import os
from collections.abc import Callable, Generator, Mapping
from functools import partial
from time import monotonic
from typing import TYPE_CHECKING, Any, ClassVar, Self

from aiotb.loggers.calls import Done
from aiotb.storage.naming import sub_run
from aiotb.training.base import Opener, Preset, below
from aiotb.training.triggers import Alarm, Position, Trigger
from aiotb.training.windows import count_of, merged, numbers_of, ratio, window_of

if TYPE_CHECKING:
    from aiotb.queries.runs import Run

__all__ = ["TrainSummary", "ValidationSummary"]

_TAGS = ("Loss", "Throughput", "LearningRate", "Parameters")


class _Summary(Preset[Done]):
    _FOLDER: ClassVar[str]

    def __init__(
        self, opener: Opener[Done], log_dir: str | os.PathLike[str], app_name: str, **options: Any
    ) -> None:
        path = below(below(log_dir, sub_run(app_name)), self._FOLDER)
        super().__init__(opener, path, layout="run", **options)

    def add_scalar(self, tag: str, value: Any, step: int) -> Self:
        """Log a number, whatever the triggers say. Over a `Logger`, await the end of the chain."""
        self._outbox.adopt(self.logger.scalars({tag: value}, step))
        return self

    def add_histogram(self, tag: str, values: Any, step: int) -> Self:
        """Log a distribution, as `add_scalar` logs a number."""
        self._outbox.adopt(self.logger.histogram(tag, values, step))
        return self

    def __await__(self) -> Generator[Any, None, None]:
        """Log a chain of adds. Cancelled, it may leave out the one that it was at."""
        if self._outbox.is_async:
            yield from self._outbox.send_and_return(None).__await__()

    def read_scalar(self, tag: str) -> Any:
        """Every stored `(step, value, wall time)` of a tag, by step. Cancelling changes nothing."""
        return self._outbox.ask(partial(_triples, tag), raw=True)


class TrainSummary(_Summary[Done]):
    """Writes `<log_dir>/<app_name>/train`. At first, "Loss" and "Throughput" fire at every step.

    Unlike in BigDL, "every n" means steps n, 2n and 3n, several tags can share a trigger, and
    `read_scalar` waits until what was logged is stored.
    """

    _FOLDER = "train"

    def __init__(
        self,
        opener: Opener[Done],
        log_dir: str | os.PathLike[str],
        app_name: str,
        *,
        clock: Callable[[], float] = monotonic,
        **options: Any,
    ) -> None:
        super().__init__(opener, log_dir, app_name, **options)
        self.position = Position()
        """The loop's state, for the triggers that validate, save and end training too."""
        self._clock, self._step_began = clock, clock()
        self._alarms = {tag: Alarm(1, clock) for tag in ("Loss", "Throughput")}

    def set_trigger(self, tag: str, every: int | Trigger) -> Self:
        """Replace the trigger of "Loss", "Throughput", "LearningRate" or "Parameters"."""
        if tag not in _TAGS:
            raise ValueError(f"only {', '.join(_TAGS)} have triggers, not {tag!r}")
        self._alarms[tag] = Alarm(every, self._clock)
        return self

    def get_trigger(self, tag: str) -> Trigger | None:
        """A tag's trigger, if it has one."""
        return self._alarms[tag].trigger if tag in self._alarms else None

    def update(
        self,
        loss: Any,
        records: int,
        *,
        ends_epoch: bool = False,
        learning_rate: Any = None,
        parameters: Callable[[], Any] | None = None,
    ) -> Done:
        """Count an iteration over `records`, and log each tag whose trigger fires.

        `parameters` is called only then. It returns a torch module, or arrays by module and part.
        Cancelled, the iteration is counted, and may go unlogged.
        """
        position, now = self.position, self._clock()
        given = {"Loss": loss, "Throughput": ratio(count_of(records), now - self._step_began)}
        if learning_rate is not None:
            given["LearningRate"] = learning_rate
        values = numbers_of(given)
        position.advance()
        position.loss, position.ends_epoch = values["Loss"], ends_epoch
        self._step_began = now
        due = [tag for tag, alarm in self._alarms.items() if alarm.rings(position)]
        scalars = {tag: values[tag] for tag in due if tag in values}
        if scalars:
            self._outbox.adopt(self.logger.scalars(scalars, position.step))
        if parameters is not None and "Parameters" in due:
            self._outbox.adopt(self.logger.histograms(_by_part(parameters()), position.step))
        return self._outbox.send()


class ValidationSummary(_Summary[Done]):
    """Writes `<log_dir>/<app_name>/validation`."""

    _FOLDER = "validation"

    def update(self, position: Position, *results: Mapping[str, Any]) -> Done:
        """Merge the `Window`s of batches or workers, and log each method at the training step.

        The first method's result becomes the position's score. Cancelled, it may log nothing.
        """
        means = dict(merged(map(window_of, results)))
        position.score = next(iter(means.values()), position.score)
        self._outbox.adopt(self.logger.scalars(means, position.step))
        return self._outbox.send()


def _triples(tag: str, run: "Run") -> list[tuple[int, float, float]]:
    triples: list[tuple[int, float, float]] = []
    for series in (run.scalars(*key) for key in run.keys() if key.name == tag):
        columns = series.steps.tolist(), series.values.tolist(), series.wall_times.tolist()
        triples += zip(*columns, strict=True)
    return sorted(triples, key=lambda triple: triple[0])


def _by_part(model: Any) -> Any:
    """A torch module's arrays under BigDL's names."""
    if not hasattr(model, "named_modules"):
        return model
    arrays = {}
    for name, module in model.named_modules():
        arrays[name or type(module).__name__] = _parts_of(module)
    return arrays


def _parts_of(module: Any) -> dict[str, Any]:
    """The arrays of one module, without those of its children."""
    # Pruning and spectral norm leave the bias first.
    own = sorted(module.named_parameters(recurse=False), key=lambda pair: pair[0] == "bias")
    tensors = [tensor for _, tensor in own]
    names = [("weight", "gradWeight"), ("bias", "gradBias")]
    if len(tensors) > len(names):
        names = [(f"weight{i}", f"gradient{i}") for i in range(len(tensors))]
    parts = {
        "runningMean": getattr(module, "running_mean", None),
        "runningVar": getattr(module, "running_var", None),
    }
    for tensor, (weight, gradient) in zip(tensors, names, strict=False):
        parts |= {weight: tensor, gradient: tensor.grad}
    return {part: array for part, array in parts.items() if array is not None and array.numel()}
