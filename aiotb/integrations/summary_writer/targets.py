"""Where a writer's records go: into its session or, if the program has put a file writer of its
own in place of ours, to that one.

A record is given as `take`, a function that checks and copies the caller's data. The target calls
it, so that an error names the tag.
"""

import math
from collections.abc import Callable
from functools import partial
from importlib import import_module
from typing import Any, NamedTuple, TypeAlias

from aiotb.format.draft import Draft
from aiotb.format.media.scalars import scalar
from aiotb.format.sharded import whole
from aiotb.pipeline.caller.session import Session
from aiotb.pipeline.shared.entries import Entry
from aiotb.settings import inputs

Take: TypeAlias = Callable[[], Draft]


class SessionTarget(NamedTuple):
    """The log directory of a session, or one of its sub-runs."""

    session: Session
    sub_run: str | None = None

    def scalar_entry(self, tag: str, value: Any, step: Any, walltime: float | None) -> Entry:
        packer = self.session.packer
        return packer.scalars([tag], [value], torch_step(step), self.sub_run, 1, walltime)

    def untagged_entry(self, kind: str, take: Take, step: Any, walltime: float | None) -> Entry:
        return self.session.packer.untagged(kind, take, torch_step(step), self.sub_run, walltime)

    def log_scalar(self, tag: str, value: Any, step: Any, walltime: float | None) -> None:
        self.session.put_blocking(self.scalar_entry(tag, value, step, walltime))

    def log_record(
        self, tag: str, kind: str, take: Take, step: Any, walltime: float | None
    ) -> None:
        entry = self.session.packer.record(
            tag, kind, take, torch_step(step), self.sub_run, walltime
        )
        self.session.put_blocking(entry)

    def log_untagged(self, kind: str, take: Take, step: Any, walltime: float | None) -> None:
        """Log a record that has no tag, or brings its own. Errors name its `kind`."""
        self.session.put_blocking(self.untagged_entry(kind, take, step, walltime))


class ForeignTarget(NamedTuple):
    """Another library's file writer. It is given that library's messages, encoded at the call."""

    file_writer: Any
    event_module: str
    """The module that defines the library's `Event`."""

    def log_scalar(self, tag: str, value: Any, step: Any, walltime: float | None) -> None:
        self.log_record(tag, "scalar", partial(take_scalar, value), step, walltime)

    def log_record(
        self, tag: str, kind: str, take: Take, step: Any, walltime: float | None
    ) -> None:
        with inputs.naming_the_key(tag or kind):
            serialized = take().encode(tag).SerializeToString()
        event = import_module(self.event_module).Event.FromString(serialized)
        if event.HasField("summary"):
            self.file_writer.add_summary(event.summary, step, walltime)
        else:
            self.file_writer.add_event(event, step, walltime)

    def log_untagged(self, kind: str, take: Take, step: Any, walltime: float | None) -> None:
        self.log_record("", kind, take, step, walltime)


def take_scalar(value: Any, **form: Any) -> Draft:
    """The `take` of a number whose record has more to it than a slot can hold."""
    return scalar(inputs.real(value), **form)


def torch_step(step: Any) -> Any:
    """As torch reads a step: None is 0, and a fraction, such as of an epoch, is cut off."""
    if step is None:
        return 0
    if isinstance(step, int):
        return step
    if hasattr(step, "item") and math.prod(step.shape) == 1:
        step = whole(step).item()
    return int(step) if isinstance(step, float) and math.isfinite(step) else step
