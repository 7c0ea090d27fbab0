"""Where a writer's records go: into its session or, if the program has put a file writer of its
own in place of ours, to that one.

A record is given as `take`, a function that checks and copies the caller's data. The target calls
it, so that an error names the tag.
"""

import math
from collections.abc import Callable, Mapping
from functools import partial
from importlib import import_module
from typing import Any, NamedTuple, Protocol, TypeAlias

from aiotb.format.draft import Draft
from aiotb.format.media.scalars import scalar
from aiotb.format.media.tensors import adopt
from aiotb.format.schema import Event, Message, Summary
from aiotb.format.secrets import masked
from aiotb.format.sharded import whole
from aiotb.pickles import is_for_another_process, restore
from aiotb.pipeline.caller.session import Session
from aiotb.pipeline.caller.waiting import block
from aiotb.pipeline.shared.batch import Entry
from aiotb.settings import inputs

Take: TypeAlias = Callable[[], Draft]


class Moment(NamedTuple):
    """Where and when a record was logged."""

    sub_run: str | None
    step: int
    walltime: float | None


class Mirror(Protocol):
    """Gets a copy of what a writer logs. wandb's stand-in has one for `sync_tensorboard`."""

    filename_suffix: str

    def scalar(self, tag: str, value: Any, at: Moment) -> None: ...
    def record(self, tag: str, kind: str, draft: Draft, at: Moment) -> None: ...
    def event(self, event: Message, at: Moment) -> None: ...
    def hparams(self, hparams: Mapping[str, Any]) -> None: ...
    def flush(self) -> None: ...


class Mirrors:
    of_folder: Callable[[str], Mirror | None] | None = None
    """Gives each new writer its mirror, for as long as it is set."""


class SessionTarget(NamedTuple):
    """The log directory of a session, or one of its sub-runs."""

    session: Session
    sub_run: str | None = None
    mirror: Mirror | None = None

    def scalar_entry(self, tag: str, value: Any, step: Any, walltime: float | None) -> Entry:
        packer = self.session.packer
        return packer.scalars([tag], [value], torch_step(step), self.sub_run, 1, walltime)

    def untagged_entry(self, kind: str, take: Take, step: Any, walltime: float | None) -> Entry:
        return self.session.packer.untagged(kind, take, torch_step(step), self.sub_run, walltime)

    def log_scalar(self, tag: str, value: Any, step: Any, walltime: float | None) -> None:
        self.session.put_blocking(self.scalar_entry(tag, value, step, walltime))
        self.mirror_scalar(tag, value, step, walltime)

    def mirror_scalar(self, tag: str, value: Any, step: Any, walltime: float | None) -> None:
        if self.mirror:
            self.mirror.scalar(tag, value, self.moment(step, walltime))

    def log_record(
        self, tag: str, kind: str, take: Take, step: Any, walltime: float | None
    ) -> None:
        entry = self.session.packer.record(
            tag, kind, take, torch_step(step), self.sub_run, walltime
        )
        self.session.put_blocking(entry)
        if self.mirror:  # another thread encodes its draft, so it gets one of its own
            self.mirror.record(tag, kind, take(), self.moment(step, walltime))

    def log_untagged(self, kind: str, take: Take, step: Any, walltime: float | None) -> None:
        """Log a record that has no tag, or brings its own. Errors name its `kind`."""
        self.session.put_blocking(self.untagged_entry(kind, take, step, walltime))

    def moment(self, step: Any, walltime: float | None) -> Moment:
        return Moment(self.sub_run, inputs.integer(torch_step(step)), walltime)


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


class FileWriter:
    """The `file_writer` of a `SummaryWriter`, through which frameworks pass records of their own.

    It takes the messages of tensorboard, tensorboardX or TensorFlow, or their serialized bytes.
    """

    def __init__(self, target: SessionTarget, directory: str) -> None:
        self.target, self._directory = target, directory

    def __reduce__(self) -> tuple[Any, ...]:
        session, sub_run, mirror = self.target
        directory = self._directory if is_for_another_process() else masked(self._directory)
        return restore, ("file writer", session, sub_run, directory, mirror)

    @property
    def event_writer(self) -> "FileWriter":
        """This same object. In torch it is a lower layer, with methods of the same names."""
        return self

    def add_summary(
        self, summary: Any, global_step: Any = None, walltime: float | None = None
    ) -> None:
        """Write a `Summary`."""
        self._write(Event(summary=adopt(summary, Summary)), global_step, walltime)

    def add_event(self, event: Any, step: Any = None, walltime: float | None = None) -> None:
        """Write an `Event`, at its own step and time unless others are given."""
        own = adopt(event, Event)
        if walltime is None and own.wall_time:
            walltime = own.wall_time
        self._write(own, own.step if step is None else step, walltime)

    def add_graph(self, graph_profile: Any, walltime: float | None = None) -> None:
        """Write the `GraphDef` of a pair of it and a profile. The profile is left out."""
        self.add_onnx_graph(graph_profile[0], walltime)

    def add_onnx_graph(self, graph: Any, walltime: float | None = None) -> None:
        """Write a `GraphDef`."""
        self._write(Event(graph_def=graph.SerializeToString()), None, walltime)

    def get_logdir(self) -> str:
        """The directory that the records go to."""
        return self._directory

    def flush(self) -> None:
        """Flush the `SummaryWriter`."""
        block(self.target.session.flush())

    def close(self) -> None:
        """Close the `SummaryWriter`. The file writer of a sub-run only flushes it."""
        if self.target.sub_run is None:
            self.target.session.close()
        else:
            self.flush()

    def reopen(self) -> None:
        """Do nothing, since the next record reopens a closed writer."""

    def _write(self, event: Message, step: Any, walltime: float | None) -> None:
        if self.target.mirror:  # first, since the writer's thread will change the event
            self.target.mirror.event(event, self.target.moment(step, walltime))
        draft = Draft(event.ByteSize(), lambda _tag: event)
        self.target.log_untagged("event", lambda: draft, step, walltime)


def restored_file_writer(
    session: Session, sub_run: str | None, directory: str, mirror: Mirror | None
) -> FileWriter:
    return FileWriter(SessionTarget(session, sub_run, mirror), directory)
