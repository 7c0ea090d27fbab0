"""Event files as another producer writes them, made with TensorBoard's own classes."""

from pathlib import Path

from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.summary.writer.record_writer import RecordWriter


def scalar(tag, step, value, wall_time=100.0):
    summary = {"value": [{"tag": tag, "simple_value": value}]}
    return Event(wall_time=wall_time, step=step, summary=summary)


def write(folder, records, opened=1):
    """Append events, or payloads, to the folder's file that was opened at that time."""
    path = Path(folder, f"events.out.tfevents.{opened:010}.host")
    path.parent.mkdir(parents=True, exist_ok=True)
    start = [] if path.exists() else [Event(wall_time=opened, file_version="brain.Event:2")]
    with path.open("ab") as file:
        for record in [*start, *records]:
            RecordWriter(file).write(
                record if isinstance(record, bytes) else record.SerializeToString()
            )
    return path
