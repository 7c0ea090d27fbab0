"""The parser of event files: one pass over one file, which can go on when the file has grown."""

import math
from collections import defaultdict
from collections.abc import Iterator
from functools import lru_cache, partial
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from google.protobuf.message import DecodeError

from aiotb.attempts.notes import Supersession
from aiotb.errors import Error
from aiotb.format import events, hparams
from aiotb.format.framing import OVERHEAD, Block, Scanner
from aiotb.format.points import (
    NO_EPOCH,
    Array,
    Definition,
    Key,
    Points,
    is_ascending,
    run_slices,
)
from aiotb.format.scalar_decoder import UNRECOGNISED, ScalarDecoder
from aiotb.format.schema import FORMAT_VERSION, Event, Message
from aiotb.reading.cache import Keep, Label
from aiotb.storage import Store

_Row: TypeAlias = tuple[int, float, float, int, int, int]  # one point, in the order of `Points`


class Declared(NamedTuple):
    key: Key
    source: Key  # whose points it shows: the key itself, unless it is a further reduction


class Index(NamedTuple):
    """The note of that name in `schema.proto`, and where in its file it lies."""

    highest: dict[str, int]
    definitions: dict[str, Definition]
    newest: str
    guest_bytes: int
    offset: int
    end: int


class Contents:
    """What a file holds. Points are handed out as they are found; all else is gathered here."""

    def __init__(self, store: Store, path: str, offset: int = 0) -> None:
        self.header: Message = None
        self.opened: float | None = None  # when the file's attempt began
        self.labels: dict[Label, None] = {}  # in order of appearance
        self.declared: dict[str, Declared] = {}
        self.definitions: dict[str, Definition] = {}
        self.supersessions: list[Supersession] = []
        self.purges: list[tuple[int, int]] = []  # the offset and step of each START
        self.index: Index | None = None  # the last
        self.hparams: dict[str, Any] | None = None
        self.graph: int | None = None  # the offset of the last model graph
        self._name = store.describe(path)
        self._scanner = Scanner(partial(store.read, path), offset)
        self._decoder = ScalarDecoder()
        self._scalar_labels: list[Label] = []  # one for each of the decoder's tags
        self._shown: set[str] = set()
        self._plugins: dict[str, str] = {}
        self._epoch_marks: dict[str | None, list[tuple[int, int]]] = defaultdict(list)
        self.damage = self._scanner.damage

    @property
    def scanned(self) -> int:
        """The offset at which the next record is expected."""
        return self._scanner.offset

    def scan(self, size: int, keep: Keep) -> Iterator[dict[Label, Points]]:
        """The points of each further block, up to `size`, under the labels that `keep` wants."""
        for block in self._scanner.blocks(size):
            tags, points = self._decoder.decode(block)
            if self.opened is None and tags[0] != UNRECOGNISED:
                self.opened = float(points.wall_times[0])
            rows = self._parse(block, (tags == UNRECOGNISED).nonzero()[0], keep)
            found = self._by_label(tags, points, keep)
            for label, listed in rows.items():
                found[label] = _with_rows(found.get(label), listed)
            yield found

    def shown_tags(self) -> set[str]:
        """Those of which TensorBoard has been given a value."""
        return self._shown | self._decoder.shown_tags

    def epochs(self, split: str | None, offsets: Array) -> Array:
        marks = sorted(mark for scope in {None, split} for mark in self._epoch_marks[scope])
        if not marks:
            return np.broadcast_to(NO_EPOCH, len(offsets))
        starts, epochs = np.array([(-1, NO_EPOCH), *marks]).T
        return np.asarray(epochs[starts.searchsorted(offsets) - 1])

    def _by_label(self, tags: Array, points: Points, keep: Keep) -> dict[Label, Points]:
        """Only the tags that this block has cost any work, however many the file has."""
        labels = self._scalar_labels
        for tag in self._decoder.tags[len(labels) :]:
            labels.append((tag, "scalar"))
            self.labels[labels[-1]] = None
        is_kept = np.zeros(len(labels) + 1, bool)  # the last is for UNRECOGNISED
        is_kept[tags] = True
        is_kept[UNRECOGNISED] = False
        present = is_kept.nonzero()[0]
        is_kept[present] = [keep(labels[tag]) for tag in present.tolist()]
        chosen = is_kept[tags].nonzero()[0]
        if not len(chosen):
            return {}
        if len(labels) == 1:  # as in most files of the key layout
            return {labels[0]: points if len(chosen) == points.size else points.take(chosen)}
        tags = tags[chosen].astype(np.min_scalar_type(len(labels)))  # narrow keys sort by radix
        if not is_ascending(tags):
            order = tags.argsort(kind="stable")
            tags, chosen = tags[order], chosen[order]
        if len(chosen) < points.size or not is_ascending(chosen):
            points = points.take(chosen)
        return {labels[tags[run.start]]: points.take(run) for run in run_slices(tags)}

    def _parse(self, block: Block, records: Array, keep: Keep) -> dict[Label, list[_Row]]:
        rows = defaultdict(list)
        places = (column[records].tolist() for column in (block.starts, block.ends))
        for offset, start, end in zip(
            block.record_offsets()[records].tolist(), *places, strict=True
        ):
            try:
                event = Event.FromString(block.data[start:end])
                self.opened = event.wall_time if self.opened is None else self.opened
                if event.note.HasField("declaration"):  # most notes are, and they hold no more
                    tag, declared = _declaration(event.note.declaration.SerializeToString())
                    self.declared[tag] = declared
                    continue
                self._take_note(event, offset)
                for label, row in self._points_of(event, offset):
                    self.labels[label] = None
                    if event.HasField("summary"):
                        self._shown.add(label[0])
                    if keep(label):
                        rows[label].append(row)
            except (DecodeError, ValueError, TypeError, RecursionError):
                self.damage[offset] = "a record is not an event"
        return rows

    def _points_of(self, event: Message, offset: int) -> Iterator[tuple[Label, _Row]]:
        count = event.count if event.HasField("count") else 1
        for value in events.values_of(event):
            if value.HasField("obsolete_old_style_histogram"):
                continue  # a tombstone says nothing of its tag
            about = value.metadata.plugin_data
            plugin = self._plugins.setdefault(value.tag, about.plugin_name)
            if plugin == "hparams" and self.hparams is None:
                self.hparams = hparams.from_plugin(about.content) or None
            kind = events.kind_of(value, plugin)
            number = events.number_of(value) if kind == "scalar" else math.nan
            if kind is not None and number is not None:
                number = event.exact_value if event.HasField("exact_value") else number
                row = event.step, number, event.wall_time, count, event.role & 0xFF, offset
                yield (value.tag, kind), row

    def _take_note(self, event: Message, offset: int) -> None:
        if event.session_log.status == events.START:
            self.purges.append((offset, event.step))
        if event.WhichOneof("what") == "graph_def":
            self.graph = offset
        note = event.note
        match note.WhichOneof("what"):
            case "header":
                if note.header.format_version > FORMAT_VERSION:
                    raise Error(
                        f"{self._name} is in format {note.header.format_version}, and this aiotb "
                        f"reads up to format {FORMAT_VERSION}: upgrade aiotb"
                    )
                self.header, self.opened = note.header, note.header.opened
            case "definition":
                self.definitions[note.definition.name] = events.definition_of(note.definition)
            case "epoch":
                split = events.optional(note.epoch, "split")
                self._epoch_marks[split].append((offset, note.epoch.epoch))
            case "supersession":
                self.supersessions.append(Supersession.parsed(note.supersession, offset))
            case "index" if note.index.HasField("newest"):  # format 1's says too little
                self.index = _index_of(note.index, offset, offset + event.ByteSize() + OVERHEAD)
            case "hparams":
                self.hparams = hparams.from_note(note.hparams)


@lru_cache(maxsize=1 << 12)  # the runs of a sweep have the same keys
def _declaration(encoded: bytes) -> tuple[str, Declared]:
    note = type(Event().note.declaration).FromString(encoded)
    key = events.key_of(note)
    return note.tag, Declared(key, Key(note.reduces or key.name, key.split))


def _with_rows(decoded: Points | None, rows: list[_Row]) -> Points:
    """The points that the decoder found and those that protobuf did, in the file's order."""
    columns = zip(zip(*rows, strict=True), Points.blank(), strict=True)
    parsed = Points(*(np.array(column, like.dtype) for column, like in columns))
    if decoded is None:
        return parsed
    both = Points.joined([decoded, parsed])
    return both.take(both.offsets.argsort(kind="stable"))


def _index_of(note: Message, offset: int, end: int) -> Index:
    definitions = {each.name: events.definition_of(each) for each in note.definitions}
    return Index(dict(note.highest_steps), definitions, note.newest, note.guest_bytes, offset, end)
