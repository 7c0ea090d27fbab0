"""The files of spans that timers have kept. They are a record of time, so no restart hides any."""

import re
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
from google.protobuf.message import DecodeError

from aiotb.format import events
from aiotb.format.framing import Scanner
from aiotb.format.points import Array, Key
from aiotb.format.schema import Event, Message
from aiotb.storage import Store

_PATH = re.compile(r"\.spans/\w+\.r(\d{1,9})\.\w+\.journal", re.ASCII)
_COLUMNS = {"lanes": "<i8", "steps": "<i8", "ends": "<f8", "seconds": "<f8"}


class Spans(NamedTuple):
    """Some spans of one key, as columns of one length."""

    key: Key
    lanes: Array
    steps: Array
    ends: Array
    seconds: Array

    def record(self) -> bytes:
        columns = {
            name: getattr(self, name).astype(dtype).tobytes() for name, dtype in _COLUMNS.items()
        }
        return events.note(0, spans=self.key._asdict() | columns)


class Timeline(NamedTuple):
    """What one file of spans holds. A lane may have been named in another file."""

    path: str
    rank: int
    lane_names: dict[int, str]
    spans: list[Spans]


def lane_record(number: int, name: str) -> bytes:
    return events.note(0, lane={"number": number, "name": name})


def timelines(store: Store, sizes: dict[str, int]) -> Iterator[Timeline]:
    """Those among the files of a run's listing."""
    for path in sorted(sizes):
        match = _PATH.fullmatch(path)
        if match:
            timeline = Timeline(path, int(match[1]), {}, [])
            for block in Scanner(partial(store.read, path)).blocks(sizes[path]):
                for start, end in zip(block.starts.tolist(), block.ends.tolist(), strict=True):
                    _take(block.data[start:end], timeline)
            yield timeline


def _take(payload: bytes, timeline: Timeline) -> None:
    try:
        note: Message = Event.FromString(payload).note
        columns = [np.frombuffer(getattr(note.spans, n), dtype) for n, dtype in _COLUMNS.items()]
    except (DecodeError, ValueError):
        return
    if note.HasField("lane"):
        timeline.lane_names[note.lane.number] = note.lane.name
    elif note.HasField("spans") and len(set(map(len, columns))) == 1:
        timeline.spans.append(Spans(events.key_of(note.spans), *columns))
