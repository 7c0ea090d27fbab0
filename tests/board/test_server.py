"""The command, over real sockets on loopback."""

import http.client
import json
import re
import socket
import sys
from pathlib import Path
from urllib.parse import urlsplit

import pytest

import aiotb
from aiotb.cli import main
from tests.support.aiotb_board import board_command
from tests.support.board import eventually


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    folder = tmp_path_factory.mktemp("served") / "runs"
    flags = "--path-prefix=team/a/", "--no-token", "--allow-host=Proxy.example"
    with board_command(folder, *flags) as address:
        yield folder, urlsplit(address)


@pytest.fixture(scope="module")
def guarded(tmp_path_factory):
    """A board with the default settings. An empty variable must not mean an empty token."""
    with board_command(tmp_path_factory.mktemp("runs"), env={"AIOTB_BOARD_TOKEN": ""}) as address:
        yield urlsplit(address)


def fetch(address, route, method="GET", **headers):
    return exchange(address, route, method, **headers)[:2]


def exchange(address, route, method="GET", **headers):
    connection = http.client.HTTPConnection(address.hostname, address.port, timeout=60)
    try:
        connection.request(method, address.path + route, headers=headers)
        response = connection.getresponse()
        return response.status, response.read(), response.headers
    finally:
        connection.close()


@pytest.mark.parametrize("route", ["", "data/runs", "data/plugin/aiotb/index.js", "?token=", "no"])
def test_a_request_without_the_token_is_told_what_to_do(guarded, route):
    wrong = {"Authorization": "Bearer wrong", "Cookie": f"aiotb-board-{guarded.port}=wrong"}
    for headers in ({}, wrong, {"Accept": "text/html"}):
        status, body = fetch(guarded, route, **headers)
        assert status == 401
        assert b"?token=" in body


def test_the_token_moves_from_the_address_into_a_cookie(guarded):
    assert re.fullmatch("token=[0-9a-f]{32}", guarded.query)
    status, _, headers = exchange(guarded, f"?darkMode=true&{guarded.query}")
    assert (status, headers["Location"]) == (303, "./?darkMode=true")
    cookie, *attributes = headers["Set-Cookie"].split("; ")
    assert sorted(attributes) == ["HttpOnly", "SameSite=Lax"]
    assert fetch(guarded, "data/runs", Cookie=cookie) == (200, b"[]")
    assert fetch(guarded, "?token=of-the-last-start", Cookie=cookie)[0] == 303
    tunnel = exchange(guarded, f"?{guarded.query}", Host="localhost:7")[2]["Set-Cookie"]
    assert tunnel.partition("=")[0] != cookie.partition("=")[0]


def test_with_the_token_a_proxy_may_pass_on_its_own_name(guarded):
    bearer = guarded.query.replace("token=", "Bearer ")
    assert fetch(guarded, "data/runs", Authorization=bearer, Host="hub.example") == (200, b"[]")
    assert fetch(guarded, "data/runs", Host="hub.example")[0] == 401


@pytest.mark.slow
def test_the_environment_sets_the_token():
    with board_command("runs", env={"AIOTB_BOARD_TOKEN": "a+b; c/d=\n"}) as printed:
        address = urlsplit(printed)
        assert fetch(address, "data/runs", Authorization="bearer a+b; c/d=")[0] == 200
        cookie = exchange(address, f"?{address.query}")[2]["Set-Cookie"].partition("; ")[0]
        assert fetch(address, "data/runs", Cookie=cookie)[0] == 200


def test_a_token_that_no_header_can_carry_is_refused(capsys, monkeypatch):
    monkeypatch.setenv("AIOTB_BOARD_TOKEN", "schlüssel")
    assert main(["board", "runs", "--port=0"]) == 2
    assert "AIOTB_BOARD_TOKEN must be printable ASCII" in capsys.readouterr().err


def test_it_waits_for_runs_below_a_prefix_and_only_reads(served):
    folder, address = served
    assert address.path == "/team/a/"
    assert fetch(address, "data/runs") == (200, b"[]")
    assert not folder.exists()
    with aiotb.SyncLogger(folder / "a") as logger:
        logger.scalar("loss", 1.0, 0)
    before = {path: path.stat().st_mtime_ns for path in folder.rglob("*")}
    eventually(lambda: json.loads(fetch(address, "data/runs")[1]), ["a"])
    assert fetch(address, "data/plugin/aiotb/runs")[0] == 200
    assert fetch(address, "data/runs", "DELETE") == (405, b"the board only reads")
    assert {path: path.stat().st_mtime_ns for path in folder.rglob("*")} == before


@pytest.mark.parametrize("host", ["localhost:1234", "127.0.0.1", "[::1]:80", "proxy.EXAMPLE:443"])
def test_a_tunnel_or_a_named_proxy_is_answered(served, host):
    assert fetch(served[1], "", Host=host)[0] == 200


@pytest.mark.parametrize("host", ["example.com", "localhost.example.com", "a@localhost", "[", ""])
def test_a_foreign_host_is_refused(served, host):
    status, body = fetch(served[1], "data/runs", Host=host)
    assert status == 403
    assert b"--allow-host" in body


def test_the_page_has_its_own_files_and_no_others(served):
    assert b"plotly.js" in fetch(served[1], "data/plugin/aiotb/plotly.js")[1][:100]
    assert fetch(served[1], "data/plugin/aiotb/index.js")[0] == 200
    for route in ("../table.py", "%2e%2e/table.py", "../../../../pyproject.toml"):
        assert fetch(served[1], f"data/plugin/aiotb/{route}")[0] == 404


def test_the_fonts_are_asked_for_below_the_prefix(served):
    fonts = re.findall(r"url\(([^)]*\.woff2)\)", fetch(served[1], "")[1].decode())
    assert fonts
    assert not [font for font in fonts if font.startswith("/")]
    assert fetch(served[1], fonts[0])[0] == 200


def test_a_bad_query_of_a_stock_tab_gets_a_400(served):
    status, body = fetch(served[1], "data/plugin/images/images?run=a&tag=b&sample=first")
    assert status == 400
    assert b"'first'" in body


def test_an_empty_host_does_not_mean_every_address(capsys):
    assert main(["board", "runs", "--host=", "--port=0"]) == 2
    assert "--host is empty" in capsys.readouterr().err


def test_a_port_in_use_is_one_line(capsys):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        assert main(["board", "runs", f"--port={port}"]) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert f"port {port} is in use" in line


def test_a_missing_extra_is_one_line(capsys, monkeypatch):
    monkeypatch.setitem(sys.modules, "plotly", None)
    assert main(["board", "runs"]) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert line.endswith("board needs the extra aiotb[board]: pip install plotly")
    assert not Path("runs").exists()
