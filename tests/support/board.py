"""Stock TensorBoard, on loopback, queried through its HTTP API."""

import contextlib
import json
import os
import re
import signal
import subprocess
import sys
import tempfile
import time
import urllib.parse
import urllib.request
from pathlib import Path

LOADERS = ("rust", "python")


def eventually(probe, expected=True, seconds=90):
    """Assert that `probe()` comes to equal `expected`. For peers that announce nothing."""
    deadline = time.monotonic() + seconds
    while (found := probe()) != expected and time.monotonic() < deadline:
        time.sleep(0.05)
    assert found == expected, f"{found!r} != {expected!r}"


class Board:
    def __init__(self, url):
        self.url = url
        self._opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def get(self, route, **query):
        """The JSON at /data/<route>, or None while there is none."""
        address = f"{self.url}/data/{route}?{urllib.parse.urlencode(query)}"
        try:
            with self._opener.open(address, timeout=30) as response:
                return json.load(response)
        except OSError:
            return None

    def curve(self, run, tag):
        points = self.get("plugin/scalars/scalars", run=run, tag=tag)
        return points and [(step, value) for _, step, value in points]

    def expect(self, run, tag, curve):
        eventually(lambda: self.curve(run, tag) or [], curve)


@contextlib.contextmanager
def tensorboard(logdir, loader="rust", env=None, flags=()):
    command = [sys.executable, "-u", "-m", "tensorboard.main", f"--logdir={logdir}", *flags]
    command += ["--host=127.0.0.1", "--port=0", "--reload_interval=1"]
    command += [f"--load_fast={'true' if loader == 'rust' else 'false'}"]
    isolated = {"NO_GCE_CHECK": "true", "AWS_EC2_METADATA_DISABLED": "true"}
    with tempfile.NamedTemporaryFile() as output:
        server = subprocess.Popen(
            command,
            stdout=output,
            stderr=output,
            start_new_session=True,
            env=os.environ | isolated | (env or {}),
        )

        def address():
            said = Path(output.name).read_text()
            assert server.poll() is None, said
            return re.search(r"TensorBoard \S+ at (http://127\.0\.0\.1:\d+)", said)

        try:
            eventually(lambda: address() is not None)
            yield Board(address()[1])
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(server.pid, signal.SIGKILL)
            server.wait()
