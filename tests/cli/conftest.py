from typing import NamedTuple

import pytest

from aiotb.cli import main


class Result(NamedTuple):
    status: int
    out: str
    err: str


@pytest.fixture
def cli(tmp_path, monkeypatch, capsys):
    """Runs the command in this process, in an empty folder, and checks its exit status."""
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
