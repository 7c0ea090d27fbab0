"""Standard streams that nobody reads, that are full, or that are closed."""

import os
import subprocess
import sys

import numpy as np
import pytest

import aiotb

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs /dev/full and a shell")

COMMANDS = [
    "--help",
    "show run",
    "watch run",
    "check run",
    "export run",
    "export run --key short",
    "export run --format parquet",
    "rewrite run copy",
]


@pytest.fixture
def shell(tmp_path):
    """Buffered, as a user has it: what is left in a buffer fails again at exit."""
    with aiotb.SyncLogger(tmp_path / "run") as logger:
        logger.series("long", np.zeros(5000), range(5000))
        logger.scalar("short", 1, 0)

    def run(arguments, stdout=subprocess.DEVNULL):
        command = ["sh", "-c", f'exec "$0" -m aiotb {arguments}', sys.executable]
        env = os.environ | {"PYTHONUNBUFFERED": ""}
        done = subprocess.run(command, cwd=tmp_path, env=env, stdout=stdout, stderr=subprocess.PIPE)
        return done.returncode, done.stderr.decode()

    return run


@pytest.mark.parametrize("command", COMMANDS)
def test_a_reader_that_left_causes_no_noise_and_is_not_taken_for_damage(shell, command):
    reading, writing = os.pipe()
    os.close(reading)
    with open(writing, "wb") as unread:
        assert shell(command, unread) == (141, "")


@pytest.mark.parametrize("command", ["show run", "export run"])
def test_a_full_disk_is_one_line(shell, command):
    status, said = shell(f"{command} >/dev/full")
    assert (status, said) == (2, "aiotb: error: [Errno 28] No space left on device\n")


@pytest.mark.parametrize(
    ("command", "status"),
    [("export run >&- 2>&-", 0), ("check run 2>&-", 0), ("show nowhere 2>/dev/full", 2)],
)
def test_the_status_holds_without_a_stream_to_speak_on(shell, command, status):
    assert shell(command) == (status, "")
