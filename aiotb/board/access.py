"""Who is answered: whoever has the board's token or, if it has none, whoever is on this machine.

A browser brings the token once in the address, and from then on in a cookie. No address here is
absolute, and the cookie has the default path, so both work behind a proxy that strips a prefix.
"""

import hmac
import ipaddress
from collections.abc import Collection
from urllib.parse import quote, urlencode, urlsplit

from werkzeug import Request, Response

from aiotb.board.web import plain_error, response

_ADVICE = (
    "This board needs its token. Open the address that `aiotb board` printed, which ends in "
    "?token=..., or send the header 'Authorization: Bearer <token>'."
)
_FORM = """<!DOCTYPE html>
<html lang="en"><title>aiotb board</title><meta name="color-scheme" content="light dark">
<link rel="icon" href="data:,">
<body style="font: 15px/1.5 system-ui; max-width: 34em; margin: 18vh auto">
<h2>This board needs its token</h2>
<p>Open the address that <code>aiotb board</code> printed, or paste what follows
<code>?token=</code> in it. The token changes at each start, unless <code>AIOTB_BOARD_TOKEN</code>
sets it.</p>
<form><input name="token" type="password" aria-label="Token" size="40" autofocus>
<button>Open</button></form>"""


def check_token(request: Request, token: str) -> Response | None:
    """None if the request may pass. Otherwise a refusal, or a redirect that sets the cookie."""

    def is_token(given: str | None) -> bool:
        return hmac.compare_digest((given or "").strip().encode(), token.encode())

    # A browser shares cookies between ports, and two boards must not replace each other's.
    cookie = f"aiotb-board-{_port(request)}"
    in_address = request.args.getlist("token")
    scheme, _, credential = request.headers.get("Authorization", "").partition(" ")
    in_header = [credential] if scheme.lower() == "bearer" else []
    if not any(map(is_token, [*in_address, *in_header, *request.cookies.getlist(cookie)])):
        if "text/html" in request.headers.get("Accept", ""):
            refusal = response(_FORM.encode(), "text/html", 401)
        else:
            refusal = plain_error(401, _ADVICE)
        refusal.headers["WWW-Authenticate"] = "Bearer"
        return refusal
    if not in_address or request.method != "GET":
        return None

    others = urlencode([pair for pair in request.args.items(multi=True) if pair[0] != "token"])
    redirect = response(b"", "text/plain", 303)
    redirect.location = f"./{quote(request.path.rpartition('/')[2])}{others and '?'}{others}"
    is_secure = request.headers.get("X-Forwarded-Proto") == "https"
    redirect.set_cookie(cookie, token, path=None, secure=is_secure, httponly=True, samesite="Lax")
    return redirect


def check_host(request: Request, allowed: Collection[str]) -> Response | None:
    """Any web page can point a name of its own at 127.0.0.1. The Host header gives that away."""
    header = request.headers.get("Host", "localhost")
    try:
        name = urlsplit(f"//{header}").hostname or ""
    except ValueError:
        name = ""
    if "@" not in header and (name in map(str.lower, allowed) or is_loopback(name)):
        return None
    advice = "open the board as localhost or, if that is your proxy, name it with --allow-host"
    return plain_error(403, f"{header!r} is not this machine: {advice}")


def is_loopback(name: str) -> bool:
    try:
        return ipaddress.ip_address(name).is_loopback
    except ValueError:
        return name == "localhost"


def _port(request: Request) -> str:
    """The port as the browser sees it, which behind a tunnel is not the board's own."""
    port = request.headers.get("Host", "").rpartition(":")[2]
    return port if port.isascii() and port.isdigit() else "default"
