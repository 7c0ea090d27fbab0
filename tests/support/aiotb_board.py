"""`aiotb board`: as an application in this process, and as the command that users run."""

import contextlib
import os
import re
import socket
import subprocess
import sys
import threading

from werkzeug.test import Client

from aiotb.board.server import application, server_on
from aiotb.board.sweep import Sweep


class LocalBoard:
    """The board's routes, with no socket. It lists the runs again when `refresh` is called."""

    def __init__(self, *paths, cache_bytes=1 << 29):
        self.sweep = Sweep([str(path) for path in paths], cache_bytes)
        self.refresh = self.sweep.refresh
        self.refresh()
        self.client = Client(application(self.sweep))

    def response(self, route, **query):
        return self.client.get(f"/data/{route}", query_string=query)

    def get(self, route, **query):
        response = self.response(route, **query)
        assert response.status_code == 200, response.text
        return response.json if response.is_json else response.data

    def post(self, route, query):
        response = self.client.post(f"/data/{route}", json=query)
        assert response.status_code == 200, response.text
        return response.json

    def ask(self, route, **query):
        """The answer of a route of aiotb's own tab."""
        return self.post(f"plugin/aiotb/{route}", query)

    def curve(self, run, tag):
        points = self.get("plugin/scalars/scalars", run=run, tag=tag)
        return [(step, value) for _, step, value in points]

    def tabs(self):
        return [name for name, tab in self.get("plugins_listing").items() if tab["enabled"]]


@contextlib.contextmanager
def board_thread(board):
    """Serve a `LocalBoard` on loopback, which spares the start of a process. Yields the address."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        server = server_on(listener, board.client.application, None, ())
        threading.Thread(target=server.serve_forever, args=[0.02]).start()
        try:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}/"
        finally:
            server.shutdown()


@contextlib.contextmanager
def board_command(*arguments, cwd=None, env=None):
    """Run `aiotb board` on a free port of loopback. Yields the address, with its token."""
    command = [sys.executable, "-m", "aiotb", "board", *map(str, arguments), "--port=0"]
    isolated = os.environ | {"NO_GCE_CHECK": "true", "AWS_EC2_METADATA_DISABLED": "true"}
    options = {"cwd": cwd, "env": isolated | (env or {}), "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, **options) as process:
        try:
            said = process.stdout.readline()
            address = re.search(r"http://127\.0\.0\.1:\d+/\S*", said)
            assert address, said
            yield address[0]
        finally:
            process.kill()
