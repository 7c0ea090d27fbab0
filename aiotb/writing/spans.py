"""Keeping the timeline of a logger's timers, on the writer's thread.

A timer must cost little more than a scalar, so a span travels as one ordinary slot: its value is
the seconds, and its wall time is when it ended. Its count would always be 1, so that field carries
the number of its lane instead, negated. No other slot has a negative count. The lane's name has
come before, as an instruction.

The spans are copied to a file under `.spans/`, and their slots go on as plain scalars.
"""

import os

import numpy as np

from aiotb.attempts import journals
from aiotb.attempts.spans import Spans, lane_record
from aiotb.format.points import run_slices
from aiotb.pipeline.shared.batch import Batch, Lane
from aiotb.pipeline.shared.setup import Setup
from aiotb.storage.store import Appender
from aiotb.writing.outputs import AppendOutput, Pending


class SpanFile(AppendOutput):
    """It is made when the first span comes."""

    def __init__(self, setup: Setup, pending: Pending) -> None:
        super().__init__(setup.store, pending)
        self._setup = setup
        self._has_lanes = False

    def take_spans(self, batch: Batch) -> Batch:
        """Return the batch with a count of 1 in each span's slot."""
        for attachment in batch.attachments.values():
            if isinstance(attachment, Lane):
                self.add(lane_record(*attachment))
                self._has_lanes = True
        if not (self._has_lanes and (is_span := batch.slots["count"] < 0).any()):
            return batch
        spans = batch.slots.compress(is_span)
        spans = spans.take(spans["route"].argsort(kind="stable"))
        for run in run_slices(spans["route"]):
            own = spans[run]
            key = self._setup.keys.claims[int(own["route"][0])].key
            columns = -own["count"], own["step"], own["wall_time"], own["value"]
            self.add(Spans(key, *columns).record())
        slots = batch.slots.copy()
        np.putmask(slots["count"], is_span, 1)
        return batch._replace(slots=slots)

    def _next_file(self) -> tuple[str, Appender, bytes]:
        name = f"{self._setup.attempt}.r{self._setup.options.rank}.{os.urandom(4).hex()}"
        path = f"{journals.SPANS_FOLDER}/{name}.journal"
        return path, self.store.appender(path, exclusive=True), b""
