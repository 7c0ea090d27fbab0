"""From what a program gives to `log` to the numbers and records of a row.

All is checked and copied here, at the call, although a row is written only when its step ends.
wandb takes nearly any value, so one that cannot be stored is left out with a warning.
"""

import json
from collections.abc import Iterator, Mapping, Sequence
from hashlib import blake2b
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from aiotb.format import media
from aiotb.format.draft import Draft, SideFile
from aiotb.format.media.histograms import counted_histogram
from aiotb.format.media.images import gallery, saved
from aiotb.integrations.wandb.media import (
    Audio,
    Histogram,
    Html,
    Image,
    Table,
    Video,
    figure_of,
    is_dataframe,
    take_rows,
)
from aiotb.integrations.wandb.service import Unavailable, warn_once
from aiotb.settings import inputs
from aiotb.settings.configs import snapshot
from aiotb.storage import naming


class Record(NamedTuple):
    """What is stored for a value that is no number."""

    kind: str
    draft: Draft
    source: Any
    """The value as the summary shows it."""
    files: tuple[SideFile, ...] = ()
    """What TensorBoard cannot show, such as an MP4 file. The record names it by its path."""
    is_increment: bool = False
    """Whether it adds to its key's earlier records, so that no later one may replace it."""


Row: TypeAlias = dict[str, float | Record]


def row_of(data: Mapping[str, Any]) -> Row:
    """Nested keys are joined by dots, as in wandb. None is left out."""
    if inputs.PLAIN_NUMBERS.issuperset(map(type, data.values())):
        return dict(data)
    row: Row = {}
    for name, value in _flattened(data):
        if value is None or isinstance(value, Unavailable):
            continue
        try:
            row[name] = _taken(value)
        except (TypeError, ValueError, RecursionError) as error:
            leave_out(name, error)
            continue
        captions = _captions(value)
        if captions:
            row[f"{name}/caption"] = _text("\n\n".join(captions))
    return row


_names_left_out: set[str] = set()


def leave_out(name: str, reason: Exception) -> None:
    """Warn once for each name, whatever the reason says about each of its values."""
    if name not in _names_left_out:
        _names_left_out.add(name)
        warn_once(f"aiotb leaves {name!r:.200} out of the wandb run: {reason}")


def _flattened(data: Mapping[Any, Any], above: tuple[str, ...] = ()) -> Iterator[tuple[str, Any]]:
    if len(above) >= inputs.DEEPEST_NESTING:
        raise ValueError(f"{above[0]!r} is nested more than {inputs.DEEPEST_NESTING} deep")
    for key, value in data.items():
        path = (*above, str(key))
        if isinstance(value, Mapping):
            yield from _flattened(value, path)
        else:
            yield ".".join(path), value


def _taken(value: Any) -> float | Record:
    match value:
        case str():
            return _text(value)
        case Html():
            return _text(value.html)
        case Table():
            return _table(value)
        case Histogram():
            return Record("histogram", _counted(value), value)
        case Image():
            return Record("image", gallery([value.image]), value)
        case Video() | Audio():
            return _clip(value)
        case list() | tuple():
            return _list(value)
    if is_dataframe(value):
        return _table(Table(dataframe=value))
    if figure_of(value) is not None or hasattr(value, "getbands"):  # or a Pillow image
        return _taken(Image(value))
    if np.prod(getattr(value, "shape", ())) != 1:
        return Record("histogram", media.histogram(value), None)
    return value if type(value) in inputs.PLAIN_NUMBERS else inputs.real(value)


def _text(text: str, files: Sequence[SideFile] = ()) -> Record:
    return Record("text", media.text(text), text, tuple(files))


def _list(items: Sequence[Any]) -> Record:
    if items and all(isinstance(item, Image) for item in items):
        return Record("image", gallery([item.image for item in items]), items)
    if len(items) == 1 and isinstance(items[0], Video | Audio):
        return _clip(items[0])
    files: list[SideFile] = []
    text = _cell(_without_media(list(items), files))
    return _text(text, files)._replace(source=items)


def _counted(histogram: Histogram) -> Draft:
    """wandb keeps only the buckets, so the sums take each value to be in its bucket's middle."""
    edges, counts = np.array(histogram.bins, float), np.array(histogram.histogram, float)
    middles = (edges[:-1] + edges[1:]) / 2
    statistics = edges[0], edges[-1], counts.sum(), middles @ counts, np.square(middles) @ counts
    return counted_histogram(statistics, edges[1:], counts)


def _clip(clip: Video | Audio) -> Record:
    if isinstance(clip.data, bytes):
        if clip.format == "gif":
            return Record("image", gallery([clip.data]), clip)
        file = _side_file(clip.data, clip.format)
        return _text(file.path, [file])
    if isinstance(clip, Audio):
        return Record("audio", media.audio(clip.data, sample_rate=clip.sample_rate or 0), clip)
    axes = "NTCHW"[-clip.data.ndim :]
    return Record("image", media.video(clip.data, fps=clip.fps, dataformats=axes), clip)


def _table(table: Table) -> Record:
    files: list[SideFile] = []
    rows, is_increment = take_rows(table), table.log_mode == "INCREMENTAL"
    columns = {
        str(name): [_cell(_without_media(row[position], files)) for row in rows]
        for position, name in enumerate(table.columns)
    }
    return Record("table", media.table(columns), table, tuple(files), is_increment)


def _cell(value: Any) -> Any:
    """A number, a text or None. A list or a mapping becomes JSON, and all else its text."""
    (plain,) = snapshot([value])
    if isinstance(plain, list | tuple | dict):
        return json.dumps(plain, default=str, ensure_ascii=False)
    return str(plain) if isinstance(plain, Path) else plain


def _without_media(value: Any, files: list[SideFile]) -> Any:
    """A cell of a table or an item of a list. Media join `files`, and their path stands in."""
    match value:
        case list() | tuple():
            return [_without_media(item, files) for item in value]
        case dict():
            return {key: _without_media(item, files) for key, item in value.items()}
        case _ if hasattr(value, "getbands"):  # a Pillow image
            return _without_media(Image(value), files)
        case Html():
            return value.html
        case Histogram():
            return {"values": value.histogram, "bins": value.bins}
        case Image():
            file = _side_file(saved(value.image, "PNG"), "png")
        case Video(data=bytes(content)) | Audio(data=bytes(content)):
            file = _side_file(content, value.format)
        case Video():
            encoded = _clip(value).draft.encode("").summary.value[0]
            file = _side_file(encoded.image.encoded_image_string, "gif")
        case Audio():
            encoded = _clip(value).draft.encode("").summary.value[0]
            file = _side_file(encoded.audio.encoded_audio_string, "wav")
        case _:
            return value
    files.append(file)
    return file.path


def _side_file(content: bytes, extension: str) -> SideFile:
    name = naming.portable_part(f"{blake2b(content, digest_size=10).hexdigest()}.{extension}")
    return SideFile(f"media/{name}", len(content), lambda _previous: content)


def _captions(value: Any) -> list[str]:
    items = value if isinstance(value, list | tuple) else [value]
    captioned = (item for item in items if isinstance(item, Image | Video | Audio))
    return [str(item.caption) for item in captioned if item.caption is not None]
