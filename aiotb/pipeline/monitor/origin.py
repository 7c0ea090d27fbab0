"""What was run: the command with its secrets masked, and the state of its git tree."""

import re
import subprocess
import sys
from typing import Any

from aiotb.format.escapes import encodable
from aiotb.format.secrets import masked

_GIT_TIMEOUT = 30  # seconds


def command() -> list[str]:
    return [encodable(argument) for argument in masked(sys.orig_argv)]


def git_state() -> dict[str, Any]:
    """The fields `commit` and `clean`; none if the working directory is in no git repository."""
    command = ["git", "--no-optional-locks", "status", "--porcelain=v2", "--branch", "-uno"]
    try:
        done = subprocess.run(
            command,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=_GIT_TIMEOUT,
        )
    except (OSError, subprocess.TimeoutExpired):
        return {}
    commit = re.search(rb"^# branch\.oid ([0-9a-f]+)$", done.stdout, re.MULTILINE)
    if commit is None:
        return {}
    is_clean = all(line.startswith(b"#") for line in done.stdout.splitlines())
    return {"commit": commit[1].decode(), "clean": is_clean}
