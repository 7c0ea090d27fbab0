"""Real Python processes."""

import os
import subprocess
import sys
import textwrap
import threading
from pathlib import Path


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
