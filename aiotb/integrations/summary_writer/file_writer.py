"""The `file_writer` of a `SummaryWriter`, through which frameworks pass records of their own."""

from typing import Any

from aiotb.format.draft import Draft
from aiotb.format.media.foreign import adopt
from aiotb.format.schema import Event, Message, Summary
from aiotb.integrations.summary_writer.targets import SessionTarget
from aiotb.pickles import restore
from aiotb.pipeline.caller.session import Session
from aiotb.pipeline.caller.waiting import block


class FileWriter:
    """Takes the messages of tensorboard, tensorboardX or TensorFlow, or their serialized bytes."""

    def __init__(self, target: SessionTarget, directory: str) -> None:
        self.target, self._directory = target, directory

    def __reduce__(self) -> tuple[Any, ...]:
        return restore, ("file writer", *self.target, self._directory)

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
        draft = Draft(event.ByteSize(), lambda _tag: event)
        self.target.log_untagged("event", lambda: draft, step, walltime)


def restored_file_writer(session: Session, sub_run: str | None, directory: str) -> FileWriter:
    return FileWriter(SessionTarget(session, sub_run), directory)
