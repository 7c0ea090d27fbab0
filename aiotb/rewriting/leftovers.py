"""What belongs to no key that `read` knows: graphs, the HParams tab's records, and the unknown."""

from collections.abc import Iterator
from functools import partial
from pathlib import PureWindowsPath

from google.protobuf import text_format

from aiotb.format import events
from aiotb.format.framing import Scanner
from aiotb.format.points import Role
from aiotb.format.scalar_decoder import UNRECOGNISED, ScalarDecoder
from aiotb.format.schema import Event, Message, message_class
from aiotb.reading.event_file import EventFile
from aiotb.storage.store import Store

_PROJECTOR = "projector_config.pbtxt"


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


def projector_files(store: Store) -> Iterator[tuple[str, bytes]]:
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
