import os
import signal
from pathlib import Path
from typing import NamedTuple

import anyio.lowlevel
import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")

# A job that a shell starts in the background ignores Ctrl-C, and so would the tests' processes.
signal.signal(signal.SIGINT, signal.default_int_handler)

# Load anyio's backend now. pytest rewrites it as it loads, and doing that on a writer's thread
# while the test's thread imports too breaks the parser of some Pythons.
anyio.run(anyio.lowlevel.checkpoint)

for variable in (
    "RANK",
    "OMPI_COMM_WORLD_RANK",
    "PMI_RANK",
    "SLURM_PROCID",
    "NODE_RANK",
    "LOCAL_RANK",
):
    os.environ.pop(variable, None)


@pytest.fixture(params=["asyncio", "uvloop", "trio"])
def anyio_backend(request):
    return ("asyncio", {"use_uvloop": True}) if request.param == "uvloop" else request.param


@pytest.fixture
def field_files():
    """Real logs of other producers. They are not ours to ship, so they may be absent."""
    folder = Path(__file__).parents[2] / "shared" / "event-files"
    if not folder.is_dir():
        pytest.skip("no collection of other producers' event files beside the checkout")
    return folder


@pytest.fixture
def disk(monkeypatch):
    from tests.support.disks import Disk

    disk = Disk(monkeypatch)
    yield disk
    disk.resume()


class Result(NamedTuple):
    status: int
    out: str
    err: str


@pytest.fixture
def cli(tmp_path, monkeypatch, capsys):
    """Runs the command in this process, in an empty folder, and checks its exit status."""
    from aiotb.cli import main

    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("COLUMNS", "80")
    monkeypatch.setenv("LINES", "24")
    monkeypatch.delenv("FORCE_COLOR", raising=False)

    def run(*arguments, status=0):
        capsys.readouterr()
        result = Result(main([*map(str, arguments)]), *capsys.readouterr())
        assert result.status == status, result
        if status == 2:
            assert result.err.splitlines()[-1].startswith("aiotb: error: ")
        return result

    return run
