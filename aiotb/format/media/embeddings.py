"""Vectors with their labels and thumbnails, for the projector. It reads files, not events."""

import math
from collections.abc import Sequence
from typing import Any

from google.protobuf import text_format

from aiotb.format.draft import SideFile
from aiotb.format.media.arrays import take
from aiotb.format.media.extras import pillow
from aiotb.format.media.images import saved, take_pixels, tile, to_levels
from aiotb.format.points import Array
from aiotb.format.schema import Message, message_class

_Config = message_class("ProjectorConfig")

# Printing a whole vocabulary would hold up the writer for longer than closing waits.
_MOST_DEFERRED_VALUES = 2_000_000
_VISIBLE_SEPARATORS = str.maketrans({"\t": r"\t", "\n": r"\n", "\r": r"\r"})


def embedding(
    name: str,
    folder: str,
    vectors: Any,
    labels: Any = None,
    header: Sequence[str] | None = None,
    thumbnails: Any = None,
) -> list[SideFile]:
    """The files of one N x D embedding. The index comes last, so it never names a missing one."""
    matrix = take(vectors, "an embedding")
    if matrix.ndim != 2 or not matrix.size:
        raise ValueError(f"an embedding must have shape (N, D), not {matrix.shape}")
    entry = _Config.Embedding(tensor_name=name, tensor_path=f"{folder}/tensors.tsv")
    files = []
    if labels is not None:
        table = _labels_tsv(labels, header, len(matrix))
        entry.metadata_path = f"{folder}/metadata.tsv"
        files.append(SideFile(entry.metadata_path, len(table), lambda _: table))
    if thumbnails is not None:
        batch = take_pixels(thumbnails, "label_img", "NCHW", "NHWC")
        _check_count(len(batch), "thumbnails", len(matrix))
        entry.sprite.image_path = f"{folder}/sprite.png"
        entry.sprite.single_image_dim.extend([batch.shape[2], batch.shape[1]])
        files.append(_sprite(entry.sprite.image_path, batch))
    index = SideFile("projector_config.pbtxt", entry.ByteSize(), lambda old: _listed(entry, old))
    return [_vectors(entry.tensor_path, matrix), *files, index]


def _check_count(found: int, what: str, vectors: int) -> None:
    if found != vectors:
        raise ValueError(f"an embedding of {vectors} vectors was given {found} {what}")


def _vectors(path: str, matrix: Array) -> SideFile:
    if matrix.size <= _MOST_DEFERRED_VALUES:
        return SideFile(path, matrix.nbytes, lambda _: _vectors_tsv(matrix))
    table = _vectors_tsv(matrix)
    return SideFile(path, len(table), lambda _: table)


def _vectors_tsv(matrix: Array) -> bytes:
    rows = (row + 0 if row.dtype == bool else row for row in matrix)
    return b"".join("\t".join(map(str, row.tolist())).encode() + b"\n" for row in rows)


def _labels_tsv(labels: Any, header: Sequence[str] | None, count: int) -> bytes:
    labels = _plain(labels)
    _check_count(len(labels), "labels", count)
    if header is None or not len(header):
        rows = [[label] for label in labels]
    else:
        rows = [[*row] if isinstance(row, list | tuple) else [row] for row in map(_plain, labels)]
        if any(len(row) != len(header) for row in rows):
            raise ValueError(f"each row of metadata must have the {len(header)} columns {header!r}")
        if len(header) > 1:  # the projector takes a first line without a tab for a label
            rows.insert(0, list(header))
    return "".join("\t".join(map(_cell, row)) + "\n" for row in rows).encode(
        errors="backslashreplace"
    )


def _plain(value: Any) -> Any:
    """An array of any library as Python's lists and numbers."""
    return value.tolist() if hasattr(value, "tolist") else value


def _cell(label: Any) -> str:
    """A label must not split its row, nor be blank: the projector skips blank lines."""
    text = str(_plain(label)).translate(_VISIBLE_SEPARATORS)
    return text if text.strip() else repr(text)


def _sprite(path: str, batch: Array) -> SideFile:
    from_array = pillow().fromarray
    side = math.ceil(math.sqrt(len(batch)))
    return SideFile(
        path, batch.nbytes, lambda _: saved(from_array(tile(to_levels(batch), side, side)), "PNG")
    )


def _listed(entry: Message, previous: bytes | None) -> bytes:
    """The index with `entry` at its end, in place of any namesake."""
    config = _Config()
    try:
        text_format.Parse(previous or b"", config, allow_unknown_field=True)
    except (text_format.ParseError, UnicodeDecodeError):
        config.Clear()  # the projector could not read it either
    others = [each for each in config.embeddings if each.tensor_name != entry.tensor_name]
    config.ClearField("embeddings")
    config.embeddings.extend([*others, entry])
    return text_format.MessageToString(config, as_utf8=False).encode()
