"""CNTK's `ProgressWriter`, and the bare handle of its TensorBoard writer."""

from collections.abc import Mapping
from time import monotonic, time
from typing import Any, Literal, NamedTuple, TypeAlias, get_args

import numpy as np

from aiotb.loggers.calls import Done
from aiotb.messages import training_log as log
from aiotb.settings import inputs
from aiotb.settings.inputs import naming_the_key
from aiotb.storage import Location
from aiotb.training.base import Opener, Preset
from aiotb.training.triggers import Position, every_steps, first_steps, geometric
from aiotb.training.windows import count_of

__all__ = ["Handle", "ProgressWriter", "Totals"]

_StreamName: TypeAlias = Literal["training", "test", "sync"]


class Handle(Preset[Done]):
    """Open, write, flush and close. The file appears with the first value, after any `graph`.

    `graph` and `inputs` are as for `Logger.graph`.
    """

    def __init__(
        self,
        opener: Opener[Done],
        path: Location,
        *,
        graph: Any = None,
        inputs: Any = None,
        **options: Any,
    ) -> None:
        super().__init__(opener, path, layout="run", **options)
        self._graph = None if graph is None else (graph, inputs)

    def write_value(self, name: str, value: Any, step: int) -> Done:
        """Log a float32. Cancelled, it is logged with the next call."""
        with naming_the_key(name), np.errstate(over="ignore"):
            value = np.float32(inputs.real(value))
        self._post({name: value}, step)
        return self._outbox.send()

    def _post(self, values: Mapping[str, Any], step: int) -> None:
        step, wall_time = inputs.integer(step), time()
        if values and self._graph:
            self._outbox.post(self.logger.graph, *self._graph)
            self._outbox.post(self.logger.flush)
            self._graph = None
        self._outbox.post(self.logger.scalars, values, step, wall_time=wall_time)


class Totals(NamedTuple):
    """What a stream has seen since its last summary. A sum that was not given is None."""

    samples: int = 0
    updates: int = 0
    loss: float | None = None
    metric: float | None = None


class _Stream:
    """The schedule and the totals of training, testing or syncing. A summary restarts both."""

    def __init__(self, frequency: int, first: int) -> None:
        if frequency:
            at_first = first_steps(first, per_epoch=True)
            self.is_due = every_steps(frequency, per_epoch=True) | at_first
        else:
            self.is_due = geometric(per_epoch=True)
        self.position = Position()  # its batch counts from the last summary
        self.summaries = 0
        self.restart()

    def restart(self) -> None:
        self.position.batch = self.samples = 0
        self.began = monotonic()
        self.sums: list[Any] = [None, None]  # loss and metric: each a number, a callable or None
        self.written = Totals()  # as they were at the last write

    def fetch(self) -> Totals:
        loss, metric = (_checked(each()) if callable(each) else each for each in self.sums)
        return Totals(self.samples, self.position.batch, loss, metric)


class ProgressWriter(Handle[Done]):
    """Writes sample-weighted `minibatch/` and `summary/` averages to one directory.

    Training writes at every `frequency` updates and at the `first` few after each summary, or with
    a frequency of 0 at 1, 3, 7 and so on. `test` and `sync` are such pairs for the other streams.

    Unlike in CNTK, a missing metric or an empty summary logs nothing. If a sum is costly to fetch,
    pass a function that returns it.
    """

    def __init__(
        self,
        opener: Opener[Done],
        path: Location,
        *,
        frequency: int = 1,
        first: int = 1,
        test: tuple[int, int] = (1, 1),
        sync: tuple[int, int] = (1, 1),
        **options: Any,
    ) -> None:
        streams = _Stream(frequency, first), _Stream(*test), _Stream(*sync)
        self._streams = dict(zip(get_args(_StreamName), streams, strict=True))
        self._has_noted_test_updates = False
        super().__init__(opener, path, **options)

    def update(
        self, samples: int, loss: Any = None, metric: Any = None, stream: _StreamName = "training"
    ) -> Done:
        """Count a minibatch of `samples`, with the loss and metric summed since the last summary.

        A callable sum is fetched only when a write is due. Cancelled, it writes with the next call.
        """
        state = self._stream(stream)
        sums = [each if callable(each) else _checked(each) for each in (loss, metric)]
        samples = count_of(samples)
        if samples:
            state.position.advance()
            state.samples += samples
            state.sums = sums
            if state.is_due(state.position):
                start = state.written
                state.written = state.fetch()
                self.on_write(stream, start, state.written)
        return self._outbox.send()

    def summarize(self, stream: _StreamName = "training") -> Done:
        """Write a summary and restart the schedule. Cancelled, it writes with the next call."""
        state = self._stream(stream)
        totals = state.fetch()
        milliseconds = 1000 * (monotonic() - state.began)
        state.summaries += 1
        state.restart()
        self.on_summary(stream, totals, state.summaries, milliseconds)
        return self._outbox.send()

    def on_write(self, stream: _StreamName, start: Totals, end: Totals) -> None:
        """A hook: a write is due for the updates between these totals."""
        if stream == "training":
            self._post(_averages("minibatch/avg", start, end), self._training_updates)
        elif stream == "test" and not self._has_noted_test_updates:
            self._has_noted_test_updates = True
            log.info("Single test minibatches are not written; summarize('test') writes them all.")

    def on_summary(
        self, stream: _StreamName, totals: Totals, number: int, milliseconds: float
    ) -> None:
        """A hook: the stream's summary of this number, from 1, is due."""
        if stream == "training":
            self._post(_averages("summary/avg", Totals(), totals), number)
        elif stream == "test":
            prefix = "minibatch/test_avg" if self._training_updates else "summary/test_avg"
            averages = _averages(prefix, Totals(), totals._replace(loss=None))
            self._post(averages, self._training_updates or number)

    @property
    def _training_updates(self) -> int:
        return self._streams["training"].position.step

    def _stream(self, name: str) -> _Stream:
        if name not in self._streams:
            raise ValueError(f"the stream must be one of {list(self._streams)}, not {name!r}")
        return self._streams[name]


def _averages(prefix: str, start: Totals, end: Totals) -> dict[str, float]:
    """The loss and the metric for each sample between these totals, where they were given."""
    ranges = {"loss": (start.loss, end.loss), "metric": (start.metric, end.metric)}
    return {
        f"{prefix}_{name}": (after - (before or 0)) / (end.samples - start.samples)
        for name, (before, after) in ranges.items()
        if after is not None
    }


def _checked(total: Any) -> float | None:
    return None if total is None else inputs.real(total, "sum")
