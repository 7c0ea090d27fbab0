"""Every example and snippet runs. Those that need a framework do so in tests/heavy."""

import re
import shlex
import subprocess
import sys

import pytest

import aiotb
from tests.support import reference
from tests.support.aiotb_board import board_command
from tests.support.manual import (
    PAGES,
    ROOT,
    anchors,
    blocks,
    commands,
    imports,
    links,
    run,
    run_blocks,
)

OUTCOMES = {
    "cancelled.py": r"cancelled after (\d+) points, and \1 are on disk",
    "classic_loop.py": r"50 steps, down to a loss of 0.000\d+; 30 set aside",
    "trio_rollouts.py": r"20 steps of 100 rollouts",
}
WITH_TESTS_OF_THEIR_OWN = "cartpole.py", "digits.py", "sweep.py"


@pytest.mark.slow
@pytest.mark.parametrize(
    "example",
    [
        path
        for path in sorted(ROOT.glob("examples/*.py"))
        if not imports(path.read_text()) and path.name not in WITH_TESTS_OF_THEIR_OWN
    ],
    ids=lambda path: path.name,
)
def test_an_example_runs(tmp_path, example):
    assert re.search(OUTCOMES.get(example.name, ""), run(tmp_path, example))
    assert all(found.keys() for found in aiotb.read_runs(tmp_path).values())


def light_blocks(page):
    return [source for source in blocks(page) if not imports(source)]


@pytest.mark.slow
@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if light_blocks(page) or commands(page)],
    ids=lambda path: path.name,
)
def test_a_pages_snippets_run(tmp_path, page):
    """A page with commands alone looks at the sweep that the page on comparing makes."""
    run_blocks(tmp_path, light_blocks(page) or blocks(ROOT / "docs/comparing-runs.md")[:1])
    for command in commands(page):
        if command[1] == "board":  # it serves until it is ended
            with board_command(*command[2:], cwd=tmp_path):
                continue
        run(tmp_path, "-m", *command)


@pytest.mark.slow
def test_the_readme_shows_what_its_commands_print(tmp_path):
    """Figures vary from run to run, and with them the winner's margin. So does the host."""

    def shape(text):
        return re.sub(r"-?[\d.]+", "0", re.sub(r", on \S+|within noise|better", "", text)).split()

    said = run(tmp_path, ROOT / "examples/sweep.py", "made")
    assert re.search(r"(?s)killed at step 27.*--baseline lr=0.03\nlr .*?\n0\.3 .*aiotb board", said)
    next((tmp_path / "made").iterdir()).rename(tmp_path / "sweep")
    crash = [sys.executable, ROOT / "examples/cartpole.py", "crashed", "--crash-at=20"]
    assert subprocess.run(crash, cwd=tmp_path, capture_output=True).returncode == 1
    sessions = [block.partition("\n") for block in blocks(ROOT / "README.md", "console")]
    assert len(sessions) == 3
    for command, _, shown in sessions:
        printed = run(tmp_path, "-m", *shlex.split(command)[1:])
        assert shape(printed)[: len(shape(shown))] == shape(shown)


@pytest.mark.parametrize(
    "page", [*PAGES, *sorted(reference.FOLDER.glob("*.md"))], ids=lambda path: path.name
)
def test_a_pages_links_lead_somewhere(page):
    for target, anchor in links(page):
        assert target.exists()
        assert not anchor or anchor in anchors(target), f"{target.name} has no #{anchor}"


def test_the_reference_says_what_the_source_does():
    committed = {page.name: page.read_text() for page in reference.FOLDER.glob("*.md")}
    assert committed == reference.pages(), "run `make reference`"
