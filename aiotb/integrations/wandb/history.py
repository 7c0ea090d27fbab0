"""A run's rows, written by wandb's rules for steps.

One step is open at a time, and its row gathers values; a key that is given again keeps the later
one. Committing writes the row and opens a later step. Nothing can be added to a step after that.

The caller holds a lock around every call.
"""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import asdict
from time import time
from typing import Any, get_args

from aiotb.format.points import Kind
from aiotb.integrations.wandb.metrics import Metric, Metrics, Statistics, higher_is_better
from aiotb.integrations.wandb.service import warn_once
from aiotb.integrations.wandb.values import Record, Row, leave_out, row_of
from aiotb.loggers.blocking import SyncLogger
from aiotb.loggers.calls import put_entry, session_of
from aiotb.messages import log
from aiotb.pipeline.caller.packing import instruction
from aiotb.reading.opened import OpenRun, open_run
from aiotb.settings import inputs

_SUMMARY_PREFIX = "summary/"
_BUILT_IN_AXES = ("_step", "_runtime", "_timestamp")


class History:
    def __init__(self, logger: SyncLogger) -> None:
        self.step = 0  # the open one
        self.summary: dict[str, Any] = {}
        self._logger = logger
        self._row: Row = {}
        self._row_time = 0.0
        self._metrics = Metrics()
        self._kinds: dict[str, str] = {}  # of each stored name
        self._summarized: dict[str, Metric] = {}  # the keys whose summary is not their last value
        self._statistics: dict[str, Statistics] = defaultdict(Statistics)
        self._has_refused_a_step = False

    def log(self, row: Row, step: int | None, commit: bool | None) -> None:
        if step is not None and step < self.step:
            self._refuse(step)
            return
        if step is not None and step > self.step:
            self._commit(next_step=step)
        self._row.update(row)
        self._row_time = time()
        if commit or (commit is None and step is None):
            self._commit(next_step=self.step + 1)

    def define(self, metric: Metric, overwrite: bool) -> Metric:
        """Enter a definition, and apply it to the keys that have been logged already."""
        metric = self._metrics.define(metric, overwrite)
        if metric.name.endswith("*"):
            prefix = metric.name.removesuffix("*")
            for name in self._kinds:
                if name.startswith(prefix):
                    self._apply_definition(name)
        elif metric.name in self._kinds:
            self._apply_definition(metric.name)
        return metric

    def store_summary(self, values: Mapping[str, Any]) -> None:
        """Write values of the summary as `summary/<key>`, at the latest step that has any."""
        row = {_SUMMARY_PREFIX + name: value for name, value in row_of(values).items()}
        self._write(row, self.step if self._row else max(self.step - 1, 0), time())

    def finish(self) -> None:
        """Write the open row, and the summaries that `define_metric` asked for."""
        if self._row:
            self._commit(next_step=self.step + 1)
        asked_for = {name: self.summary.get(name) for name in self._summarized}
        self._summarized.clear()  # the program's own exit handler may call this again
        # A computed summary is a dict. Any other value was set by the program, and stored then.
        self.store_summary({name: each for name, each in asked_for.items() if type(each) is dict})

    def continue_stored_run(self) -> None:
        """Take up the steps and the summary where the stored run left them."""
        self._logger.flush()
        stored = open_run(session_of(self._logger).store, missing_ok=True)
        given = {}  # what the program put in the summary wins over a key's last value
        for name, split in stored.keys():
            series = stored.scalars(name, split)
            if not len(series.steps):
                continue
            if name.startswith(_SUMMARY_PREFIX):
                given[name.removeprefix(_SUMMARY_PREFIX)] = float(series.values[-1])
                continue
            self.step = max(self.step, int(series.steps[-1]) + 1)
            self.summary[name] = float(series.values[-1])
            self._statistics[name] = Statistics.of(series.values)
        self.summary.update(given)
        self.step = max(self.step, _step_after_records(stored))

    def forget_open_row(self) -> None:
        """In another process, leave that row to the one that opened it."""
        self._row = {}

    def _refuse(self, step: int) -> None:
        if not self._has_refused_a_step:
            self._has_refused_a_step = True
            log.warning(
                "wandb.log was given step %d when %s was at step %d. As in wandb, such calls are "
                "ignored; define_metric(step_metric=) gives a key an axis of its own.",
                *(step, self._logger.path, self.step),
            )

    def _commit(self, next_step: int) -> None:
        row, step = self._row, self.step
        self._row, self.step = {}, next_step
        written = self._write(row, step, self._row_time)
        self._summarize(written)

    def _write(self, row: Row, step: int, wall_time: float) -> Row:
        """Log a row, and return it less the values that had to be left out."""
        numbers, written = {}, dict(row)
        for name, value in row.items():
            try:
                if isinstance(value, Record):
                    self._write_record(self._stored_name(name, value.kind), value, step, wall_time)
                else:
                    numbers[self._stored_name(name, "scalar")] = float(value)
            except (ValueError, OverflowError) as error:
                leave_out(name, error)
                del written[name]
        if numbers:
            self._logger.scalars(numbers, step, wall_time=wall_time)
        return written

    def _write_record(self, name: str, record: Record, step: int, wall_time: float) -> None:
        for file in record.files:
            put_entry(self._logger, instruction(file))
        packer = session_of(self._logger).packer
        entry = packer.record(name, record.kind, lambda: record.draft, step, None, wall_time)
        put_entry(self._logger, entry)

    def _stored_name(self, name: str, kind: str) -> str:
        """A key of wandb's may change its kind, and a tag may not: later kinds get a suffix."""
        if name not in self._kinds:
            self._kinds[inputs.name(name)] = kind
            self._apply_definition(name)
        if self._kinds[name] == kind:
            return name
        other = f"{name}/{kind}"
        warn_once(f"{name!r} began as a {self._kinds[name]}, so its {kind}s go to {other!r}.")
        return self._stored_name(other, kind)

    def _apply_definition(self, name: str) -> None:
        metric = self._metrics.of(name)
        if metric is None or self._kinds[name] != "scalar" or name.startswith(_SUMMARY_PREFIX):
            return
        axis = None if metric.step_metric in (name, *_BUILT_IN_AXES) else metric.step_metric
        self._logger.define(name, x=axis, higher_is_better=higher_is_better(metric))
        if set(metric.summary) - {"copy"}:
            self._summarized[name] = metric
        else:
            self._summarized.pop(name, None)
        if name in self._summarized and name in self._statistics:
            self._compute_summary(name)

    def _summarize(self, row: Row) -> None:
        """Every number counts in its key's statistics, which a later definition may ask for."""
        for name, value in row.items():
            if isinstance(value, Record):
                self.summary[name] = value.source
                continue
            self._statistics[name].add(float(value))
            if name in self._summarized:
                self._compute_summary(name)
            else:
                self.summary[name] = value

    def _compute_summary(self, name: str) -> None:
        metric = self._summarized[name]
        if "none" in metric.summary:
            self.summary.pop(name, None)
        else:
            self.summary[name] = self._statistics[name].asked_by(metric)

    def as_plain_data(self) -> dict[str, Any]:
        """What a pickle holds. The open row and the summary's media stay with their process."""
        return {
            "step": self.step,
            "summary": {
                name: value
                for name, value in self.summary.items()
                if not type(value).__module__.startswith("aiotb.")
            },
            "metrics": [asdict(metric) for metric in self._metrics],
            "kinds": self._kinds,
            "summarized": {name: asdict(metric) for name, metric in self._summarized.items()},
        }

    def take_up(self, data: dict[str, Any]) -> None:
        """Go on from what `as_plain_data` gave."""
        self.step = data["step"]
        self.summary.update(data["summary"])
        self._kinds.update(data["kinds"])
        self._summarized = {name: Metric(**fields) for name, fields in data["summarized"].items()}
        for fields in data["metrics"]:
            self._metrics.define(Metric(**fields), overwrite=True)


def _step_after_records(stored: OpenRun) -> int:
    """The step after the last one that has any record but a number. No record is decoded."""
    step = 0
    for kind in get_args(Kind):
        if kind == "scalar":
            continue
        for key in stored.keys(kind):
            found = None if key.name.startswith(_SUMMARY_PREFIX) else stored.find(key, kind)
            for _, points in found.parts if found else ():
                step = max(step, int(points.steps.max()) + 1)
    return step
