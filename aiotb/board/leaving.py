"""Work for a request ends once its page has closed, or has asked for something else."""

import selectors
import socket
import time
from collections.abc import Iterable
from contextvars import ContextVar
from wsgiref.types import StartResponse, WSGIApplication, WSGIEnvironment

from aiotb.board.web import plain_error

_INTERVAL = 0.1  # seconds between looks at a connection, each of which lets go of the interpreter


class _Left(BaseException):
    """It is no `Exception`, since nobody on the way up should take it for a fault of a run."""


class _Client:
    def __init__(self, connection: socket.socket) -> None:
        self._connection, self._due = connection, 0.0

    def has_left(self) -> bool:
        if time.monotonic() < self._due:
            return False
        self._due = time.monotonic() + _INTERVAL
        with selectors.DefaultSelector() as selector:
            selector.register(self._connection, selectors.EVENT_READ)
            try:
                return bool(selector.select(0)) and not self._connection.recv(1, socket.MSG_PEEK)
            except ConnectionError:
                return True


_client: ContextVar[_Client | None] = ContextVar("client", default=None)


def stop_if_unwanted() -> None:
    """Call this between pieces of long work."""
    client = _client.get()
    if client is not None and client.has_left():
        raise _Left


def while_wanted(app: WSGIApplication) -> WSGIApplication:
    """The application, with `stop_if_unwanted` in force."""

    def serve(environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
        connection = environ.get("werkzeug.socket")
        before = _client.set(connection and _Client(connection))
        try:
            return app(environ, start_response)
        except _Left:
            return plain_error(499, "the request was given up")(environ, start_response)
        finally:
            _client.reset(before)

    return serve
