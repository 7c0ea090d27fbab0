"""The parser of wandb's `run-<id>.wandb`, in which wandb keeps all that one launch has logged.

The file is a LevelDB log after a header of 7 bytes. It has blocks of 32 KiB, and a record that does
not fit in the rest of its block goes on in the next:

    u32 CRC-32 of the kind and the data | u16 size | u8 kind: whole, first, middle or last | data

Each record is a protobuf message. wandb's own package has no reader that works without its service,
so the few fields that matter are named here, with their numbers in `wandb_internal.proto`.
"""

import json
import re
import struct
from collections import defaultdict
from collections.abc import Iterator
from typing import Any
from zlib import crc32

import numpy as np
from google.protobuf import descriptor_pb2, message_factory

from aiotb.format.framing import BLOCK_SIZE
from aiotb.format.points import HIGHEST_STEP, LOWEST_STEP, Points
from aiotb.format.schema import NOT_A_MESSAGE, Message
from aiotb.reading.cache import GrowingFile, Keep, Label
from aiotb.reading.source import Damage
from aiotb.storage import Store

_MAGIC = b":W&B\xe1\xbe\x00"
_BLOCK = 1 << 15
_PIECE = struct.Struct("<IHB")
_WHOLE, _FIRST, _MIDDLE, _LAST = 1, 2, 3, 4
_KIND = re.compile(rb"[\x01-\x04]")
_OWN_KEYS = "_step", "_timestamp", "_runtime", "_wandb"

# Each field is "name number type", and a type that ends in "*" is repeated.
_MESSAGES = {
    "Record": "history 2 History, config 5 Config, stats 7 Stats, telemetry 11 Telemetry, "
    "metric 12 Metric, run 17 Run, exit 18 Exit, preempting 23 Empty",
    "History": "item 1 Item*, step 2 Step, relative_time_ms 3 int64",
    "Item": "key 1 string, nested_key 2 string*, boolean 4 bool, integer 5 sint64, "
    "number 6 double, value_json 16 string",
    "Step": "num 1 int64",
    "Config": "update 1 Setting*, remove 2 Setting*",
    "Setting": "key 1 string, nested_key 2 string*, value_json 16 string",
    "Stats": "timestamp 2 Time",
    "Time": "seconds 1 int64, nanos 2 int32",
    "Telemetry": "feature 3 Feature",
    "Feature": "set_step_log 61 bool",
    "Metric": "name 1 string, glob_name 2 string, step_metric 4 string, summary 7 Summary, "
    "goal 8 int32",
    "Summary": "min 1 bool, max 2 bool",
    "Run": "run_id 1 string, project 3 string, config 4 Config, run_group 6 string, "
    "job_type 7 string, display_name 8 string, notes 9 string, tags 10 string*, host 13 string, "
    "start_time 17 Time, resumed 18 bool, branch_point 23 Empty, resume 24 bool, "
    "segment_id 25 string",
    "Exit": "exit_code 1 int32, not_complete 3 bool",
    "Empty": "",
}


def _record_class() -> Any:
    field_type = descriptor_pb2.FieldDescriptorProto
    file = descriptor_pb2.FileDescriptorProto(name="wandb.proto", package="w", syntax="proto3")
    for name, fields in _MESSAGES.items():
        message = file.message_type.add(name=name)
        for field_name, number, kind in map(str.split, filter(None, fields.split(", "))):
            field = message.field.add(name=field_name, number=int(number))
            field.label = field.LABEL_REPEATED if kind.endswith("*") else field.LABEL_OPTIONAL
            if kind[0].isupper():
                field.type, field.type_name = field.TYPE_MESSAGE, f".w.{kind.rstrip('*')}"
            else:
                field.type = getattr(field_type, f"TYPE_{kind.rstrip('*').upper()}")
            if name == "Record" or (name == "Item" and kind in ("bool", "sint64", "double")):
                field.oneof_index = 0
        if name in ("Record", "Item"):
            message.oneof_decl.add(name="what")
    return message_factory.GetMessages([file])["w.Record"]


_Record = _record_class()


class WandbFile(GrowingFile["WandbContents"]):
    def parser(self) -> "WandbContents":
        return WandbContents(self.store, self.path)


class WandbContents:
    """What one launch logged. Points are handed out as they are found, and the rest is kept."""

    def __init__(self, store: Store, path: str, offset: int = 0) -> None:
        self.labels: dict[Label, None] = {}
        self.run: Message = _Record().run
        """The last record that describes the run: its name, tags and start."""
        self.config: dict[str, Any] = {}
        self.metrics: dict[str, Message] = {}
        """What `define_metric` has said, by the name or the glob."""
        self.exit: Message = None
        self.is_preempted = False
        self.gives_steps = False
        """Whether the program passes `step=`. If not, the steps only count its calls to `log`."""
        self.steps: tuple[int, int] | None = None  # of the first row and the last
        self.last_sign_of_life = 0.0
        self._store, self._path = store, path
        self._damage: dict[int, Damage] = {}
        self._offset = offset  # of the next piece
        self._unfinished: list[bytes] | None = None  # the pieces of a record so far

    @property
    def started(self) -> float:
        return started_at(self.run)

    @property
    def damage(self) -> list[Damage]:
        return list(self._damage.values())

    def scan(self, size: int, keep: Keep) -> Iterator[dict[Label, Points]]:
        while size - self._offset >= _PIECE.size:
            start = self._offset
            stop = min(size, start - start % _BLOCK + max(_BLOCK, BLOCK_SIZE))
            rows = _Rows()
            for offset, data in self._records(self._store.read(self._path, start, stop), size):
                try:
                    self._take(_Record.FromString(data), rows)
                except (*NOT_A_MESSAGE, ValueError, TypeError, OverflowError, RecursionError):
                    self._note_damage(offset, "a record cannot be read")
            self.labels |= dict.fromkeys((name, "scalar") for name in rows.columns)
            yield rows.points(keep)
            if stop == size or self._offset == start:
                return

    def _records(self, data: bytes, size: int) -> Iterator[tuple[int, bytes]]:
        """The whole records that end in these bytes, which reach to the end of a block or file."""
        base, at = self._offset, 0
        self._damage.pop(base, None)  # a bad tail may since have been filled in
        if base == 0:
            at = len(_MAGIC)
            if data[:at] != _MAGIC:
                self._note_damage(0, "it does not begin as wandb's files do")
        while True:
            room = -(base + at) % _BLOCK
            at += room if room < _PIECE.size else 0
            if len(data) - at < _PIECE.size:
                break
            end = _end_of_piece(data, at, base)
            if end is None:
                following = self._past_damage(data, at, base, is_tail=base + len(data) >= size)
                if following is None:
                    break
                at, self._unfinished = following, None
                continue
            kind, piece = data[at + _PIECE.size - 1], data[at + _PIECE.size : end]
            if kind == _WHOLE:
                yield base + at, piece
            elif kind == _FIRST:
                self._unfinished = [piece]
            elif self._unfinished is not None:  # otherwise its beginning was lost to damage
                self._unfinished.append(piece)
                if kind == _LAST:
                    yield base + at, b"".join(self._unfinished)
                    self._unfinished = None
            at = end
        self._offset = base + at

    def _past_damage(self, data: bytes, at: int, base: int, is_tail: bool) -> int | None:
        """Where to go on from a bad piece. None if it is the file's last, and may yet be mended."""
        starts = (
            match.start() - _PIECE.size + 1 for match in _KIND.finditer(data, at + _PIECE.size)
        )
        following = next((start for start in starts if _end_of_piece(data, start, base)), None)
        is_torn = at + _PIECE.size + _PIECE.unpack_from(data, at)[1] > len(data)
        is_last = following is None and is_tail
        if not (is_last and (is_torn or not any(data[at:]))):
            self._note_damage(base + at, "bad checksum")
        return None if is_last else following or len(data)

    def _note_damage(self, offset: int, reason: str) -> None:
        self._damage[offset] = Damage(self._store.describe(self._path), reason, offset)

    def _take(self, record: Message, rows: "_Rows") -> None:
        match record.WhichOneof("what"):
            case "history":
                self._take_row(record.history, rows)
            case "run":
                self.run = record.run
                self._configure(record.run.config)
                self._saw_life(self.started)
            case "config":
                self._configure(record.config)
            case "metric":
                name = record.metric.name or record.metric.glob_name
                self.metrics.setdefault(name, _Record().metric)
                self.metrics[name].MergeFrom(record.metric)
            case "stats":
                self._saw_life(record.stats.timestamp.seconds)
            case "telemetry":
                self.gives_steps |= record.telemetry.feature.set_step_log
            case "preempting":
                self.is_preempted = True
            case "exit":
                self.exit = record.exit

    def _take_row(self, history: Message, rows: "_Rows") -> None:
        numbers = _numbers_in(history)
        step, wall_time, *_ = (numbers.pop(name, None) for name in _OWN_KEYS)
        if history.HasField("step"):
            step = history.step.num
        elif step is None:  # processes that share a run leave its steps to the server
            step = self.steps[1] + 1 if self.steps else 0
        if not LOWEST_STEP <= step <= HIGHEST_STEP:
            raise ValueError(step)
        if wall_time is None:
            wall_time = self.started + history.relative_time_ms / 1000
        self.steps = self.steps[0] if self.steps else int(step), int(step)
        self._saw_life(wall_time)
        rows.add(int(step), wall_time, numbers)

    def _configure(self, config: Message) -> None:
        """The new config is another dict, since a caller may hold the one before."""
        for setting in config.update:
            self.config = _changed(self.config, _path_of(setting), json.loads(setting.value_json))
        for setting in config.remove:
            self.config = _changed(self.config, _path_of(setting), _REMOVED)
        self.config.pop("_wandb", None)

    def _saw_life(self, wall_time: float) -> None:
        self.last_sign_of_life = max(self.last_sign_of_life, wall_time)


class WandbDescriptions(WandbContents):
    """A quick pass for the records that describe the run. It leaves the rows unread."""

    at_first_row: Message = None

    @property
    def next_record(self) -> int:
        """The offset from which another pass can go on."""
        return self._offset - sum(_PIECE.size + len(piece) for piece in self._unfinished or ())

    def _take_row(self, history: Message, rows: "_Rows") -> None:
        self.at_first_row = self.at_first_row or self.run


def started_at(run: Message) -> float:
    return float(run.start_time.seconds + run.start_time.nanos / 1e9)


def _end_of_piece(data: bytes, at: int, base: int) -> int | None:
    """None unless an intact piece begins there. `base` is the offset of the data in its file."""
    checksum, size, kind = _PIECE.unpack_from(data, at)
    end = at + _PIECE.size + size
    fits = _WHOLE <= kind <= _LAST and (base + at) % _BLOCK + end - at <= _BLOCK
    return end if fits and crc32(data[at + _PIECE.size - 1 : end]) == checksum else None


class _Rows:
    """The rows of history in one block."""

    def __init__(self) -> None:
        self.columns: dict[str, list[float]] = defaultdict(list)  # a row's number, then its value
        self._steps: list[int] = []
        self._wall_times: list[float] = []

    def add(self, step: int, wall_time: float, numbers: dict[str, float]) -> None:
        row, columns = len(self._steps), self.columns
        self._steps.append(step)
        self._wall_times.append(wall_time)
        for name, number in numbers.items():
            columns[name] += row, number

    def points(self, keep: Keep) -> dict[Label, Points]:
        steps, wall_times = np.array(self._steps, np.int64), np.array(self._wall_times, np.float64)
        found: dict[Label, Points] = {}
        for name, pairs in self.columns.items():
            if keep((name, "scalar")):
                rows, values = np.array(pairs[::2], np.intp), np.array(pairs[1::2], np.float64)
                found[name, "scalar"] = Points.plain(steps[rows], values, wall_times[rows])
        return found


def _numbers_in(history: Message) -> dict[str, float]:
    """The numbers of a row. As in wandb, a nested one is named "a.b"."""
    numbers, media = {}, []
    for item in history.item:
        name, text = item.key or ".".join(item.nested_key), item.value_json
        try:
            numbers[name] = float(text)
        except ValueError:
            if name.endswith("._type"):
                media.append(name.removesuffix("_type"))
            elif kind := item.WhichOneof("what"):
                numbers[name] = float(getattr(item, kind))
            elif text.startswith(("{", "t", "f", '"N', '"I', '"-I')):
                numbers.update(_numbers_below(name, json.loads(text)))
    if media:  # an image's width is no curve
        return {name: each for name, each in numbers.items() if not name.startswith(tuple(media))}
    return numbers


def _numbers_below(name: str, value: object) -> Iterator[tuple[str, float]]:
    """Older versions store a dict as one item, and some store NaN as a text."""
    if isinstance(value, dict) and "_type" not in value and name not in _OWN_KEYS:
        for key, item in value.items():
            yield from _numbers_below(f"{name}.{key}", item)
    elif isinstance(value, int | float) or value in ("NaN", "Infinity", "-Infinity"):
        yield name, float(value)


_REMOVED = object()


def _path_of(setting: Message) -> list[str]:
    return list(setting.nested_key) or [setting.key]


def _changed(config: object, path: list[str], value: object) -> dict[str, Any]:
    changed = dict(config) if isinstance(config, dict) else {}
    name, *below = path
    if below:
        changed[name] = _changed(changed.get(name), below, value)
    elif value is _REMOVED:
        changed.pop(name, None)
    else:
        changed[name] = value
    return changed
