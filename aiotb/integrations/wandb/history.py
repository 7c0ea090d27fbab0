"""All that a run stores through its session: its rows, by wandb's rules for steps, and its config.

One step is open at a time, and its row gathers values; a key that is given again keeps the later
one. Committing writes the row and opens a later step. Values for an earlier step, which wandb
drops, are written at once.

A row is one call to the core, which therefore pairs each value with the axis in its row.

The caller holds a lock around every call.
"""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import asdict
from time import time
from typing import Any, get_args

from aiotb.format import hparams
from aiotb.format.draft import Draft
from aiotb.format.points import Kind, is_monitored
from aiotb.integrations.wandb.metrics import Metric, Metrics, Statistics, higher_is_better
from aiotb.integrations.wandb.service import warn_once
from aiotb.integrations.wandb.values import Record, Row, leave_out, row_of
from aiotb.pipeline.caller.packing import instruction
from aiotb.pipeline.caller.session import Session
from aiotb.pipeline.caller.waiting import block
from aiotb.pipeline.shared.batch import Entry, JournalNote
from aiotb.reading.opened import OpenRun, open_run
from aiotb.settings import inputs
from aiotb.storage.threads import on_own_thread

_SUMMARY_PREFIX = "summary/"
_BUILT_IN_AXES = {"_step": None, "_runtime": "time", "_timestamp": "time"}
_SYNCED_AXIS = "global_step"  # what wandb calls the step of a `SummaryWriter`'s point


class History:
    def __init__(self, session: Session) -> None:
        self.session = session
        self.step = 0  # the open one
        self.summary: dict[str, Any] = {}
        self._row: Row = {}
        self._row_time = 0.0
        self._metrics = Metrics()
        self._kinds: dict[str, str] = {}  # of each stored name
        self._axes: dict[str, str] = {}  # of each key whose rows get its axis's latest value
        self._latest: Row = {}  # of each key, in this process
        self._last_steps: dict[str, int] = {}  # of each key
        self._synced: set[str] = set()
        self._summarized: dict[str, Metric] = {}  # the keys whose summary is not their last value
        self._statistics: dict[str, Statistics] = defaultdict(Statistics)

    def log(self, row: Row, step: int | None, commit: bool | None) -> None:
        if step is not None and step < self.step:
            self._summarize(self.write(row, step, time()), step)
            return
        if step is not None and step > self.step:
            self._commit(next_step=step)
        for name in self._row.keys() & row.keys():
            if isinstance(earlier := self._row[name], Record) and earlier.is_increment:
                self.write({name: earlier}, self.step, self._row_time)
        self._row.update(row)
        self._row_time = time()
        if commit or (commit is None and step is None):
            self._commit(next_step=self.step + 1)

    def log_synced(self, row: Row, step: int, wall_time: float) -> None:
        """Log a `SummaryWriter`'s values at their own step. The open step stays as it is."""
        self._synced.update(row)
        self._summarize(self.write(row, step, wall_time), step)

    def define(self, metric: Metric, overwrite: bool) -> Metric:
        """Enter a definition, and apply it to the keys that have been logged already."""
        metric = self._metrics.define(metric, overwrite)
        prefix = metric.name.removesuffix("*")
        if prefix == metric.name:
            covered = self._kinds.keys() & {metric.name, metric.step_metric}
        else:
            covered = {n for n in self._kinds if n.startswith(prefix) or n == metric.step_metric}
        for name in covered:
            self._apply_definition(name)
        return metric

    def store_summary(self, values: Mapping[str, Any]) -> None:
        """Write values of the summary as `summary/<key>`, at the latest step that has any."""
        row = {_SUMMARY_PREFIX + name: value for name, value in row_of(values).items()}
        self.write(row, self.step if self._row else max(self.step - 1, 0), time())

    def store_hparams(self, values: dict[str, Any]) -> None:
        """Replace the hparams of the run, and those of this attempt in its journal."""
        now = time()
        event = hparams.restatement(now, values)
        draft = Draft(event.ByteSize(), lambda _tag: event)
        self._put(self.session.packer.untagged("hparams", lambda: draft))
        self._put(instruction(JournalNote("hparams", hparams.typed_record(now, values))))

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
        block(self.session.flush())
        stored = open_run(self.session.store, missing_ok=True)
        given = {}  # what the program put in the summary wins over a key's last value
        for name, split in (key for key in stored.keys() if not is_monitored(key)):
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

    def write(self, row: Row, step: int, wall_time: float) -> Row:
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
            self._put(self.session.packer.nested(numbers, step, None, 1, wall_time))
        return written

    def _commit(self, next_step: int) -> None:
        row, step = self._row, self.step
        self._row, self.step = {}, next_step
        written = self.write(row, step, self._row_time)
        self._latest.update(each for each in written.items() if not isinstance(each[1], Record))
        # As in wandb, a row that lacks a key's axis gets the value that this process logged last.
        lacking = {self._axes.get(name) for name in written} - written.keys()
        axes = {name: self._latest[name] for name in self._latest.keys() & lacking}
        self.write(axes, step, self._row_time)
        self._summarize(written, step)

    def _write_record(self, name: str, record: Record, step: int, wall_time: float) -> None:
        for file in record.files:
            self._put(instruction(file))
        packer = self.session.packer
        self._put(packer.record(name, record.kind, lambda: record.draft, step, None, wall_time))

    def _put(self, entry: Entry) -> None:
        """When SIGTERM closes the session, its writer hands itself the open row."""
        if on_own_thread():
            self.session.writer.link.channel.put(entry)
        else:
            self.session.put_blocking(entry)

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
        if metric is None or self._kinds[name] != "scalar":
            return
        if name.startswith(_SUMMARY_PREFIX):  # it is on the axis of "*", and has no summary itself
            metric = Metric(name, metric.step_metric)
        axis = metric.step_metric
        self._axes.pop(name, None)
        if axis is None or (name in self._synced and axis == _SYNCED_AXIS):
            axis = None
        elif axis in _BUILT_IN_AXES:
            axis = _BUILT_IN_AXES[axis]
        elif metric.step_sync:
            self._axes[name] = axis
        about = {"unit": None, "description": None, "higher_is_better": higher_is_better(metric)}
        for definition in self.session.keys.define(name, None, 0, x=axis, **about):
            self._put(instruction(definition))
        if set(metric.summary) - {"copy"}:
            self._summarized[name] = metric
        else:
            self._summarized.pop(name, None)
        if name in self._summarized and name in self._statistics:
            self._compute_summary(name)

    def _summarize(self, row: Row, step: int) -> None:
        """Every number counts in its key's statistics, which a later definition may ask for."""
        for name, value in row.items():
            is_last = step >= self._last_steps.get(name, step)
            if is_last:
                self._last_steps[name] = step
            if not isinstance(value, Record):
                self._statistics[name].add(float(value), is_last)
            if name in self._summarized and not isinstance(value, Record):
                self._compute_summary(name)
            elif is_last:
                self.summary[name] = value.source if isinstance(value, Record) else value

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
            "axes": self._axes,
            "summarized": {name: asdict(metric) for name, metric in self._summarized.items()},
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Only old pickles have a state."""
        History.__init__(self, vars(state["_logger"])["_session"])
        for metric in state.pop("_metrics"):
            self._metrics.define(metric, overwrite=True)
        vars(self).update({name: state[name] for name in state.keys() & vars(self).keys()})

    def take_up(self, data: dict[str, Any]) -> None:
        """Go on from what `as_plain_data` gave."""
        self.step = data["step"]
        self.summary.update(data["summary"])
        self._kinds.update(data["kinds"])
        self._axes.update(data["axes"])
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
            is_a_row = not (key.name.startswith(_SUMMARY_PREFIX) or is_monitored(key))
            found = stored.find(key, kind) if is_a_row else None
            for _, points in found.parts if found else ():
                step = max(step, int(points.steps.max()) + 1)
    return step
