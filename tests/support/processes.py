"""Real Python processes."""

import os
import subprocess
import sys
import textwrap
import threading
from pathlib import Path

# The start of a program that is indented by four spaces. It makes `url`, for the folder `run`.
BUCKET_ON_DISK = """
    from fsspec import register_implementation
    from fsspec.implementations.local import LocalFileSystem

    class OnDisk(LocalFileSystem):  # a bucket that outlives the process
        protocol, local_file = "bucket", False

        def __init__(self, **options):
            super().__init__(auto_mkdir=True)

        @classmethod
        def _strip_protocol(cls, path):
            return "/" + str(path).removeprefix("bucket://").strip("/")

    register_implementation("bucket", OnDisk)
    url = f"bucket://{os.getcwd()[1:]}/run"
"""


def script(directory, source):
    path = Path(directory, "program.py")
    path.write_text("import aiotb, os, signal, sys\n" + textwrap.dedent(source))
    return path


def run_python(directory, source, *args, status=0, env=None):
    """Run `source` in `directory`, with aiotb, os, signal and sys imported."""
    done = subprocess.run(
        [sys.executable, script(directory, source), *map(str, args)],
        cwd=directory,
        env=os.environ | (env or {}),
        capture_output=True,
        text=True,
        timeout=120,
    )
    assert done.returncode == status, done.stderr
    return done


def own_threads():
    """aiotb's threads in this process. Trio and the test runner start others when they please."""
    return {thread for thread in threading.enumerate() if thread.name.startswith("aiotb")}
