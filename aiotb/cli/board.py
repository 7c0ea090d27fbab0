"""`aiotb board`."""

import contextlib
import errno
import os
import secrets
import socket
from concurrent.futures import ThreadPoolExecutor
from importlib.util import find_spec
from typing import Annotated
from urllib.parse import quote

import typer

from aiotb.cli import flags, terminal

_EXTRA = ("tensorboard", "plotly", "werkzeug")


def board(
    paths: flags.Paths,
    host: Annotated[str, typer.Option(metavar="ADDRESS", help="Where to listen.")] = "127.0.0.1",
    port: Annotated[
        int, typer.Option(min=0, max=65535, metavar="NUMBER", help="The port; 0 takes a free one.")
    ] = 6006,
    path_prefix: Annotated[
        str, typer.Option(metavar="/PATH", help="Serve below this path, for a proxy.")
    ] = "",
    no_token: Annotated[
        bool, typer.Option("--no-token", help="Ask for no token, behind a proxy with a login.")
    ] = False,
    allow_host: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="With --no-token, the proxy's name. May be repeated."),
    ] = None,
    cache: Annotated[
        int, typer.Option(min=1, metavar="MIB", help="The memory for points that have been read.")
    ] = 512,
) -> None:
    """Show runs in the browser, until Ctrl-C.

    The address that it prints holds a random token, or else that of AIOTB_BOARD_TOKEN.
    """
    require_extra("board")
    prefix = f"/{path_prefix.strip('/')}".rstrip("/")
    token = None if no_token else _token()
    with _listener(host, port) as listener:  # first, so that a port in use is told at once
        from aiotb.board.server import application, server_on
        from aiotb.board.sweep import Sweep

        sweep = Sweep(paths, cache << 20)
        with ThreadPoolExecutor(1) as pool:  # TensorBoard compresses its page meanwhile
            app = pool.submit(application, sweep, prefix)
            sweep.refresh()
        server = server_on(listener, app.result(), token, allow_host or ())
        if not sweep.snapshots:
            terminal.say(f"there is no run at {sweep.location} yet; the board will wait for one")
        name = f"[{host}]" if ":" in host else host
        address = f"http://{name}:{listener.getsockname()[1]}{prefix}/"
        if token is not None:
            address += f"?token={quote(token, safe='')}"
        terminal.console().print(f"aiotb board at {address} (Ctrl-C ends it)", soft_wrap=True)
        with contextlib.suppress(KeyboardInterrupt):
            server.serve_forever()


def require_extra(command: str) -> None:
    missing = [package for package in _EXTRA if find_spec(package) is None]
    if not missing and find_spec("imghdr") is None:  # Python 3.13 has dropped it
        from tensorboard.version import VERSION

        missing = ["standard-imghdr"] if VERSION.startswith(("2.18.", "2.19.")) else []
    if missing:
        advice = f"pip install {' '.join(missing)}"
        raise ImportError(f"{command} needs the extra aiotb[board]: {advice}")


def _token() -> str:
    given = os.environ.get("AIOTB_BOARD_TOKEN", "").strip()
    if not (given.isascii() and given.isprintable()):
        raise ValueError("AIOTB_BOARD_TOKEN must be printable ASCII, since it travels in a header")
    return given or secrets.token_hex(16)


def _listener(host: str, port: int) -> socket.socket:
    if not host:  # as from an unset variable; the system would take it for every address
        raise ValueError("--host is empty: give an address, such as 127.0.0.1")
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        return socket.create_server((host, port), family=family, backlog=128)
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            advice = "choose another with --port, or any free one with --port 0"
            raise OSError(f"port {port} is in use: {advice}") from error
        raise OSError(f"cannot listen on {host}: {error.strerror}") from error
