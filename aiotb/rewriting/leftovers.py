"""What a copy takes over besides the points of keys.

That is the run's attempts, labels and timers' spans, the embedding projector's files, and the
records that belong to no key that `read` knows: graphs, the HParams tab's records, and the unknown.
"""

import contextlib
import os
from collections.abc import Container, Iterator, Mapping
from functools import partial
from itertools import pairwise
from pathlib import PureWindowsPath
from time import time
from typing import Any

from google.protobuf import text_format

from aiotb.attempts import journals
from aiotb.attempts import status as attempts
from aiotb.attempts.journals import Journal
from aiotb.attempts.labels import LONGEST_NOTE, Change, Changes
from aiotb.attempts.spans import Spans, Timeline, lane_record, timelines
from aiotb.format import events, hparams
from aiotb.format.framing import Scanner
from aiotb.format.monitored import CONSOLE_PATH
from aiotb.format.points import Role
from aiotb.format.scalar_decoder import UNRECOGNISED, ScalarDecoder
from aiotb.format.schema import Event, Message, message_class
from aiotb.format.secrets import masked
from aiotb.reading.event_file import EventFile
from aiotb.reading.opened import OpenRun
from aiotb.rewriting.copy import Copy
from aiotb.rewriting.edits import Edits
from aiotb.storage.store import Store

_PROJECTOR = "projector_config.pbtxt"


def copy_journals(runs: Mapping[OpenRun, Container[str]], copy: Copy, edits: Edits) -> None:
    """Every journal gets a file of its own in the copy, a `SummaryWriter`'s too.

    With each run come the paths that are left out. The copy's event files count as the work of the
    last attempt that had their hparams.
    """
    destination, first = copy.store, next(iter(runs))
    owners = {each: run for run in runs for row in run.journals for each in row}
    every = journals.interleaved(row for run in runs for row in run.journals)
    given = {j: owners[j].hparams_of(j) for j in every if j.path not in runs[owners[j]]}
    credited = first.hparams
    maker = next((each for each in reversed(given) if given[each] == credited), None)
    for number, journal in enumerate(given, 1):
        attempt = copy.attempt if journal is maker else os.urandom(8).hex()
        name = journals.name_of(number, attempt, journal.rank, journal.world_size)
        destination.put(journals.path_of(name), _notes_of(journal, given[journal]))
    if not given:
        _journal_another_tools_run(first, copy)
    for run in runs:
        for timeline in timelines(run.store, run.sizes):
            destination.put(timeline.path, b"".join(_edited(timeline, edits)))
        for path in filter(CONSOLE_PATH.fullmatch, run.sizes):
            destination.put(path, run.store.read(path))


def _journal_another_tools_run(run: OpenRun, copy: Copy) -> None:
    """wandb and MLflow say how a run ended, and when it was resumed. Journals say that here."""
    if run.status == "unknown" and not run.restart_times:
        return
    began = min(copy.began, *run.restart_times, time())
    times = [began, *run.restart_times, max(began, copy.ended, *run.restart_times)]
    for number, (started, ended) in enumerate(pairwise(times), 1):
        is_last = number == len(times) - 1
        status = run.status if is_last and run.status != "running" else "unknown"
        name = journals.name_of(number, copy.attempt if is_last else os.urandom(8).hex(), 0, 1)
        notes = (
            events.note(started, beginning={"host": "an unknown host", "world_size": 1}),
            hparams.typed_record(started, run.hparams),
            events.note(ended, ending={"status": status}),
        )
        copy.store.put(journals.path_of(name), b"".join(notes))


def copy_labels(runs: list[OpenRun], destination: Store) -> None:
    """Runs that are merged give all of their labels and notes, and the first its group."""
    labels = sorted({label for run in runs for label in run.labels})
    note = "\n".join(dict.fromkeys(run.note for run in runs if run.note))
    change = Change(labels, (), note[:LONGEST_NOTE], runs[0].group, runs[0].job_type)
    if any(change):
        Changes(destination).add(change)


def _notes_of(journal: Journal, given: dict[str, Any]) -> bytes:
    """The copy will never hear how a running attempt ends, and must not take it for killed."""
    is_running = journal.has_begun and attempts.is_running(journal)
    ending = journal.ending()
    crash = None if is_running or ending is not None else journal.crash()
    if ending is not None:
        last = events.record(ending)
    elif crash:  # its report may lie in another run's journal
        killed = {"status": "killed", "signal": crash[0], "error": masked(crash[1])}
        last = events.note(journal.last_heartbeat(), ending=killed)
    elif is_running:
        last = events.note(journal.last_heartbeat(), ending={"status": "unknown"})
    else:
        last = events.note(journal.last_heartbeat(), heartbeat=True)
    if not journal.has_own_file or (given and journal.last_note("hparams") is None):
        # A `SummaryWriter` keeps its hparams in its event files, and the copy's are not its own.
        hparams_note = hparams.typed_record(journal.beginning.wall_time, given) if given else b""
        return events.record(journal.beginning) + hparams_note + last
    notes = journal.store.read(journal.path)
    return notes + last if crash or (is_running and ending is None) else notes


def _edited(timeline: Timeline, edits: Edits) -> Iterator[bytes]:
    for number, name in timeline.lane_names.items():
        yield lane_record(number, name)
    for key, *columns in timeline.spans:
        new_name = edits.name(key.name)
        if new_name is not None:
            spans = Spans(key._replace(name=new_name), *columns)
            kept = edits.keeps(spans.steps)
            yield Spans(spans.key, *(column[kept] for column in columns)).record()


def records(file: EventFile) -> Iterator[Message]:
    """A file's events, less all that the copy takes by key or states afresh."""
    scanner, decoder = Scanner(partial(file.store.read, file.path)), ScalarDecoder()
    plugins: dict[str, str] = {}
    for block in scanner.blocks(file.size):
        unrecognised = decoder.decode(block)[0] == UNRECOGNISED
        places = block.record_offsets(), block.starts, block.ends
        for offset, start, end in zip(*(each[unrecognised] for each in places), strict=True):
            if offset in file.contents.damage:  # intact, but no event; it was reported
                continue
            event = Event.FromString(block.data[start:end])
            if not _is_bookkeeping(event):
                _strip(event, plugins)
                bare = Event(wall_time=event.wall_time, step=event.step)
                if event.ByteSize() > bare.ByteSize():
                    yield event


def side_files(store: Store) -> Iterator[tuple[str, bytes]]:
    """The files of a run that hold no records, each with its content."""
    yield from _projector_files(store)
    yield from _files_of_wandb(store)


def _projector_files(store: Store) -> Iterator[tuple[str, bytes]]:
    """The embedding projector's index, and the files within the run that it names."""
    config = message_class("ProjectorConfig")()
    try:
        yield _PROJECTOR, (index := store.read(_PROJECTOR))
        text_format.Parse(index, config, allow_unknown_field=True)
    except (FileNotFoundError, NotADirectoryError, text_format.ParseError, UnicodeDecodeError):
        return
    for entry in config.embeddings:
        paths = entry.tensor_path, entry.metadata_path, entry.bookmarks_path
        for path in filter(_stays_inside, (*paths, entry.sprite.image_path)):
            try:
                yield path, store.read(path)
            except FileNotFoundError:
                continue


def _files_of_wandb(store: Store) -> Iterator[tuple[str, bytes]]:
    """What the stand-in for wandb stores: the run's id, and the media that its records name."""
    try:
        yield "wandb.json", store.read("wandb.json")
    except (FileNotFoundError, NotADirectoryError):
        return
    for name in store.names("media"):
        with contextlib.suppress(IsADirectoryError):
            yield f"media/{name}", store.read(f"media/{name}")


def _stays_inside(path: str) -> bool:
    parsed = PureWindowsPath(path)  # which knows both separators, and drives
    return bool(parsed.parts) and not parsed.anchor and ".." not in parsed.parts


def _is_bookkeeping(event: Message) -> bool:
    return bool(
        event.HasField("file_version")
        or event.note.WhichOneof("what")
        or event.session_log.status == events.START
        or event.role == Role.DISPLAY
    )


def _strip(event: Message, plugins: dict[str, str]) -> None:
    for field in filter(event.HasField, ("summary", "hidden_summary")):
        values = getattr(event, field).value
        taken = [at for at, value in enumerate(values) if _is_taken(value, plugins)]
        for at in reversed(taken):
            del values[at]
        if not getattr(event, field).ByteSize():
            event.ClearField(field)
    if not events.values_of(event):
        for field in ("exact_value", "count", "role"):
            event.ClearField(field)


def _is_taken(value: Message, plugins: dict[str, str]) -> bool:
    plugin = plugins.setdefault(value.tag, value.metadata.plugin_data.plugin_name)
    kind = events.kind_of(value, plugin)
    return kind is not None and (kind != "scalar" or events.number_of(value) is not None)
