"""The board's web server, and what it turns away."""

import socket
from collections.abc import Collection, Iterable, Sequence
from functools import partial
from wsgiref.types import StartResponse, WSGIApplication, WSGIEnvironment

from werkzeug import Request
from werkzeug.serving import BaseWSGIServer, WSGIRequestHandler, make_server

from aiotb.board import access, projector, stock, tab
from aiotb.board.leaving import while_wanted
from aiotb.board.provider import Provider
from aiotb.board.report import button
from aiotb.board.sweep import Sweep
from aiotb.board.texts import texts
from aiotb.board.web import plain_error, route
from aiotb.reading.cache import CACHE_BYTES

_METHODS = ("GET", "HEAD", "POST")  # a POST carries a long query, and changes nothing


def application(sweep: Sweep, path_prefix: str = "") -> WSGIApplication:
    tabs = tab.tab_for(sweep, button.answer), projector.tab_for(sweep)
    app = stock.wsgi_application(Provider(sweep), *tabs, route(partial(texts, sweep)), path_prefix)

    def serve(environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
        """Several of TensorBoard's routes parse their parameters without a check."""
        is_ours = f"/plugin/{tabs[0].name}/" in environ["PATH_INFO"]
        try:
            return app(environ, start_response)
        except (KeyError, TypeError, ValueError) as error:
            if is_ours:
                raise
            cause = f"a parameter is missing or wrong: {error}"
            return plain_error(400, cause)(environ, start_response)

    return while_wanted(serve)


def plugin(paths: Sequence[str]) -> WSGIApplication:
    """Our tab alone, for a stock TensorBoard that passes on whatever is asked of it."""
    sweep = Sweep(paths, CACHE_BYTES)
    sweep.refresh()
    routes = tab.tab_for(sweep, button.answer).routes

    def serve(environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
        app = routes.get(f"/{environ['PATH_INFO'].rpartition('/')[2]}")
        return (app or plain_error(404, "the aiotb tab has no such route"))(environ, start_response)

    return while_wanted(serve)


def server_on(
    listener: socket.socket, app: WSGIApplication, token: str | None, hosts: Collection[str]
) -> BaseWSGIServer:
    """A server with a thread for each request.

    The token keeps strangers out under any name, so a proxy may pass on its own. The name is
    checked only if `hosts` are given, or if there is no token and the server is on loopback.
    """
    address, port = listener.getsockname()[:2]
    checks_host = bool(hosts) or (token is None and access.is_loopback(address))

    def guarded(environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
        request = Request(environ, populate_request=False, shallow=True)
        instead = access.check_host(request, hosts) if checks_host else None
        if instead is None and token is not None:
            instead = access.check_token(request, token)
        if instead is None and request.method not in _METHODS:
            instead = plain_error(405, "the board only reads")
        return (app if instead is None else instead)(environ, start_response)

    return make_server(
        address, port, guarded, threaded=True, request_handler=_Quiet, fd=listener.fileno()
    )


class _Quiet(WSGIRequestHandler):
    def log_request(self, code: int | str = "-", size: int | str = "-") -> None:
        pass
