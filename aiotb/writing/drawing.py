"""Writing a stored curve again, for TensorBoard's eyes only. `read` passes over these records."""

import numpy as np

from aiotb.format import events
from aiotb.format.points import HIGHEST_STEP, SLOT, Role
from aiotb.format.scalar_encoder import ScalarEncoder
from aiotb.format.schema import Event
from aiotb.reading.stored import Stored
from aiotb.writing.directories import Directory


def draw(
    directory: Directory,
    curve: Stored,
    tag: str,
    encoder: ScalarEncoder,
    first: int,
    last: int = HIGHEST_STEP,
) -> None:
    """Add the curve's points from step `first` to step `last`, in order."""
    if curve.kind == "scalar":
        data = _scalars(curve, tag, encoder, first, last)
    else:
        data = b"".join(
            events.placed(Event(summary={"value": [value]}), step, wall_time, Role.DISPLAY)
            for step, wall_time, value in curve.values(start=first)
            if step <= last
        )
    if data:
        directory.declare(curve.key, tag, curve.source.name, stands=directory.store.appendable)
        directory.add(data)


def _scalars(
    curve: Stored, tag: str, encoder: ScalarEncoder, first: int, last: int
) -> bytes | memoryview:
    series = curve.series()
    wanted = slice(series.steps.searchsorted(first), series.steps.searchsorted(last, "right"))
    slots = np.ones(len(series.steps[wanted]), SLOT)
    if not len(slots):
        return b""
    slots["step"], slots["value"] = series.steps[wanted], series.values[wanted]
    slots["wall_time"] = series.wall_times[wanted]
    return encoder.encode(np.full(len(slots), encoder.template(tag, Role.DISPLAY)), slots)[0]
