"""What the board's own routes share: reading a query, and answering it."""

import json
import math
import os
from collections.abc import Callable
from importlib.resources.abc import Traversable
from pathlib import Path, PurePath, PureWindowsPath
from posixpath import join
from typing import Any, TypeVar
from wsgiref.types import WSGIApplication

from werkzeug import Request, Response

from aiotb.render import wording
from aiotb.storage import Store, is_url

T = TypeVar("T")

_LONGEST_QUERY = 1 << 24  # bytes; the names of 10,000 runs take a twentieth of it
_EXACT_IN_JAVASCRIPT = 2**53
_TYPES = {".css": "text/css", ".html": "text/html", ".js": "text/javascript"}
_POLICY = (
    "default-src 'self'; script-src 'self' 'unsafe-eval'; style-src 'self' 'unsafe-inline';"
    "img-src 'self' blob: data:; font-src 'self' data:"
)
_NOUNS = {
    bool: "true or false",
    int: "a whole number",
    float: "a number",
    str: "a text",
    list: "a list",
    dict: "an object",
}


class BadQueryError(Exception):
    """Its message names the cause, and is sent with the status 400."""


class Query:
    """The parameters of a request: a JSON object if it is a POST, and otherwise its address's."""

    def __init__(self, request: Request) -> None:
        self._is_text = request.method != "POST"
        self._values: Any = request.args
        if not self._is_text:
            request.max_content_length = _LONGEST_QUERY
            try:
                self._values = json.loads(request.get_data())
            except (ValueError, RecursionError) as error:
                raise BadQueryError(f"the query is not JSON: {error}") from error
            if not isinstance(self._values, dict):
                raise BadQueryError("the query must be a JSON object")

    def required(self, name: str, kind: type[T]) -> T:
        value = self.optional(name, kind)
        if value is None:
            raise BadQueryError(f"{name} is missing")
        return value

    def optional(self, name: str, kind: type[T]) -> T | None:
        given = value = self._values.get(name)
        if given is None:
            return None
        try:
            if self._is_text and kind is not str:
                value = json.loads(given)
            if kind is float and type(value) is int:
                value = float(value)
        except (ValueError, OverflowError, RecursionError):
            value = None
        if type(value) is not kind or (isinstance(value, float) and not math.isfinite(value)):
            raise BadQueryError(f"{name} must be {_NOUNS[kind]}, not {given!r:.80}")
        return value

    def between(self, name: str, lowest: T, highest: T, default: T) -> T:
        value: Any = self.optional(name, type(default))
        if value is not None and not lowest <= value <= highest:
            raise BadQueryError(f"{name} must be from {lowest} to {highest}, not {value!r:.80}")
        return default if value is None else value

    def texts(self, name: str) -> list[str]:
        return texts_in(self.optional(name, list) or [], name)


def texts_in(values: object, name: str) -> list[str]:
    if not isinstance(values, list) or not all(isinstance(each, str) for each in values):
        raise BadQueryError(f"{name} must be a list of texts, not {values!r:.80}")
    return values


def route(answer: Callable[[Query], object]) -> WSGIApplication:
    """Serves what `answer` returns, as JSON unless it is a `Response`."""

    @Request.application
    def serve(request: Request) -> Response:
        try:
            result = answer(Query(request))
        except BadQueryError as error:
            return plain_error(400, str(error))
        if isinstance(result, Response):
            return result
        return response(json.dumps(result, allow_nan=False).encode(), "application/json")

    return serve


def static_file(file: Traversable, *, cached: bool = False) -> WSGIApplication:
    """Serves a file of an installed package. If it is `cached`, browsers keep it for a day."""

    @Request.application
    def serve(request: Request) -> Response:
        answer = response(file.read_bytes(), _TYPES[PurePath(file.name).suffix])
        if cached:
            answer.headers["Cache-Control"] = "private, max-age=86400"
        return answer

    return serve


def file_within(store: Store, path: str, directory: str = "") -> bytes:
    """A file of a run that the run's own data names. Neither the name nor a link may lead out."""
    parsed = PureWindowsPath(path)  # which knows both separators, and drives
    is_outside = bool(parsed.anchor) or ".." in parsed.parts
    if not (is_outside or is_url(store.location)):
        target = os.path.realpath(store.describe(join(directory, path)))
        is_outside = not Path(target).is_relative_to(os.path.realpath(store.location))
    if is_outside:
        raise BadQueryError(f"{path!r} lies outside the run")
    return store.read(join(directory, path))


def plain_error(status: int, message: str) -> Response:
    return response(message.encode(errors="replace"), "text/plain", status)


def response(body: bytes, mimetype: str, status: int = 200) -> Response:
    headers = {
        "Cache-Control": "no-cache",
        "Content-Security-Policy": _POLICY,
        "X-Content-Type-Options": "nosniff",
    }
    return Response(body, status, headers, mimetype)


def for_json(value: object) -> Any:
    """The value, with whatever JavaScript could not hold exactly turned into text."""
    return wording.for_json(value, _EXACT_IN_JAVASCRIPT)
