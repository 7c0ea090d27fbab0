"""The embedding projector's page, over our own routes.

TensorBoard's routes expect one local folder with a directory for each run, and its older versions
serve any file that an index names. These read through the run's store, and only within the run.
"""

import io
from functools import partial
from posixpath import join
from typing import Any, NamedTuple

import numpy as np
from google.protobuf import json_format, text_format
from werkzeug import Response

from aiotb.board import stock
from aiotb.board.snapshot import Snapshot
from aiotb.board.sweep import Sweep, answers, survey
from aiotb.board.web import BadQueryError, Query, file_within, response, route, static_file
from aiotb.format.points import Array
from aiotb.format.schema import Message, message_class
from aiotb.storage import Store

_INDEX = "projector_config.pbtxt"
_PAGE = "index.js", "projector_binary.html", "projector_binary.js"
_SURVEY_SECONDS = 0.5
_MOST_ROWS = 2**31


class _Folder(NamedTuple):
    """A directory of a run that has an index of embeddings."""

    store: Store
    directory: str

    def embeddings(self) -> list[Message]:
        config = message_class("ProjectorConfig")()
        try:
            text_format.Parse(self.read(_INDEX), config, allow_unknown_field=True)
        except (text_format.ParseError, UnicodeDecodeError) as error:
            raise BadQueryError(f"{_INDEX} cannot be understood: {error}") from error
        return list(config.embeddings)

    def read(self, path: str) -> bytes:
        try:
            return file_within(self.store, path, self.directory)
        except OSError as error:
            raise BadQueryError(f"{path!r} cannot be read: {error.strerror}") from error

    def vectors(self, entry: Message) -> Array:
        data = self.read(entry.tensor_path)
        try:
            if b"\0" in data or not data.isascii():
                return np.frombuffer(data, "<f4").reshape(entry.tensor_shape)
            return np.loadtxt(io.BytesIO(data), "<f4", delimiter="\t", ndmin=2)
        except ValueError as error:
            raise BadQueryError(f"{entry.tensor_path!r} holds no vectors: {error}") from error


def tab_for(sweep: Sweep) -> stock.Tab:
    routes = {f"/{name}": static_file(stock.PROJECTOR_PAGE / name) for name in _PAGE}
    answerers = {
        "/runs": _runs,
        "/info": _info,
        "/tensor": _tensor,
        "/metadata": _metadata,
        "/bookmarks": _bookmarks,
        "/sprite_image": _sprite,
    }
    routes |= {path: route(partial(answer, sweep)) for path, answer in answerers.items()}
    return stock.Tab("projector", routes, partial(_has_embeddings, sweep))


def _folders(snapshot: Snapshot) -> dict[str, _Folder]:
    """By the name under which each is shown. An index lies at a run's top or in a split."""
    store = snapshot.run.store
    if "" in snapshot.run.sizes:  # the run is a single file
        return {}
    return {
        join(snapshot.name, directory).rstrip("/"): _Folder(store, directory)
        for directory in dict.fromkeys(["", *filter(None, snapshot.splits)])
        if directory in ("", *snapshot.directories) and _INDEX in store.names(directory)
    }


def _has_embeddings(sweep: Sweep) -> bool:
    with sweep.reading() as snapshots:
        names, _ = survey(snapshots.values(), lambda each: set(_folders(each)), _SURVEY_SECONDS)
    return bool(names)


def _runs(sweep: Sweep, query: Query) -> list[str]:
    with sweep.reading() as snapshots:
        return [name for _, own in answers(snapshots.values(), _folders) for name in own]


def _folder(sweep: Sweep, query: Query) -> _Folder:
    name = query.required("run", str)
    with sweep.reading() as snapshots:
        above = (each for each in snapshots.values() if f"{name}/".startswith(f"{each.name}/"))
        for _, folders in answers(above, _folders):
            if name in folders:
                return folders[name]
    raise BadQueryError(f"there is no run {name!r} with embeddings")


def _entry(sweep: Sweep, query: Query) -> tuple[_Folder, Message]:
    folder, name = _folder(sweep, query), query.required("name", str)
    for entry in folder.embeddings():
        if name == (entry.tensor_name or entry.tensor_path):
            return folder, entry
    raise BadQueryError(f"there is no embedding {name!r}")


def _info(sweep: Sweep, query: Query) -> dict[str, Any]:
    folder, embeddings = _folder(sweep, query), []
    for entry in folder.embeddings():
        try:
            shape = list(entry.tensor_shape) or _shape_of(folder.read(entry.tensor_path))
        except BadQueryError:
            continue  # it is in a TensorFlow checkpoint, is gone, or lies outside the run
        known = {"tensorName": entry.tensor_name or entry.tensor_path, "tensorShape": shape}
        embeddings.append(json_format.MessageToDict(entry) | known)
    return {"embeddings": embeddings}


def _shape_of(table: bytes) -> list[int]:
    table = table.strip()
    return [table.count(b"\n") + 1, table.partition(b"\n")[0].count(b"\t") + 1]


def _tensor(sweep: Sweep, query: Query) -> Response:
    folder, entry = _entry(sweep, query)
    rows = query.between("num_rows", 1, _MOST_ROWS, _MOST_ROWS)
    return response(folder.vectors(entry)[:rows].tobytes(), "application/octet-stream")


def _metadata(sweep: Sweep, query: Query) -> Response:
    folder, entry = _entry(sweep, query)
    rows = query.between("num_rows", 1, _MOST_ROWS, _MOST_ROWS)
    lines = folder.read(entry.metadata_path).splitlines(keepends=True)
    has_header = bool(lines) and b"\t" in lines[0]
    return response(b"".join(lines[: rows + has_header]), "text/plain")


def _bookmarks(sweep: Sweep, query: Query) -> Response:
    folder, entry = _entry(sweep, query)
    return response(folder.read(entry.bookmarks_path), "application/json")


def _sprite(sweep: Sweep, query: Query) -> Response:
    folder, entry = _entry(sweep, query)
    return response(folder.read(entry.sprite.image_path), "image/png")  # browsers see through it
