"""Carrying what a run says about itself into its copy: its attempts, and its timers' spans."""

import os
from collections.abc import Iterator
from typing import Any

from aiotb.attempts import journals
from aiotb.attempts import status as attempts
from aiotb.attempts.journals import Journal
from aiotb.format import events, hparams
from aiotb.reading.opened import OpenRun
from aiotb.reading.spans import Spans, Timeline, lane_record, timelines
from aiotb.rewriting.edits import Edits
from aiotb.storage import Store


def copy_journals(runs: list[OpenRun], destination: Store, edits: Edits) -> None:
    """Every journal gets a file of its own in the copy, a `SummaryWriter`'s too."""
    rows = [row for run in runs for row in run.journals]
    owners = {journal: run for run in runs for row in run.journals for journal in row}
    for number, journal in enumerate(journals.interleaved(rows), 1):
        name = journals.name_of(number, os.urandom(8).hex(), journal.rank, journal.world_size)
        given = owners[journal].hparams_of(journal)
        destination.put(journals.path_of(name), _notes_of(journal, given))
    for run in runs:
        for timeline in timelines(run):
            destination.put(timeline.path, b"".join(_edited(timeline, edits)))


def _notes_of(journal: Journal, given: dict[str, Any]) -> bytes:
    """The copy will never hear how a running attempt ends, and must not take it for killed."""
    is_running = journal.has_begun and attempts.is_running(journal)
    ending = journal.ending()
    if ending is not None:
        last = events.record(ending)
    elif is_running:
        last = events.note(journal.last_heartbeat(), ending={"status": "unknown"})
    else:
        last = events.note(journal.last_heartbeat(), heartbeat=True)
    if not journal.has_own_file or (given and journal.last_note("hparams") is None):
        # A `SummaryWriter` keeps its hparams in its event files, and the copy's are not its own.
        hparams_note = hparams.typed_record(journal.beginning.wall_time, given) if given else b""
        return events.record(journal.beginning) + hparams_note + last
    notes = journal.store.read(journal.path)
    return notes + last if is_running and ending is None else notes


def _edited(timeline: Timeline, edits: Edits) -> Iterator[bytes]:
    for number, name in timeline.lane_names.items():
        yield lane_record(number, name)
    for key, *columns in timeline.spans:
        new_name = edits.name(key.name)
        if new_name is not None:
            spans = Spans(key._replace(name=new_name), *columns)
            kept = edits.keeps(spans.steps)
            yield Spans(spans.key, *(column[kept] for column in columns)).record()
