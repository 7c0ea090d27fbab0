"""Ray, on a real local cluster. Plain `pytest` is safe: Ray only ever runs on loopback alone.

The tests that share a cluster are in `ray_cluster/`, which runs in a namespace as one test here.
"""

import re
import sys
import textwrap
from pathlib import Path

import pytest

import aiotb
from tests.support.loopback import on_loopback, run_on_loopback
from tests.support.runs import curve, event_files, line, shown

ROOT = Path(__file__).parents[2]
PAGE = (ROOT / "docs" / "ranks-and-ray.md").read_text()

START = """
import aiotb, ray
from aiotb.integrations.ray import SyncRayLogger
ray.init(num_cpus=2, include_dashboard=False, object_store_memory=100 << 20)
"""


def run_with_ray(directory, source):
    return run_on_loopback(directory, START + textwrap.dedent(source))


def test_the_namespace_has_only_loopback(tmp_path):
    said = run_on_loopback(tmp_path, "import os; os.system('ip -brief address show up')")
    assert [row.split()[0] for row in said.splitlines()] == ["lo"]


@pytest.mark.timeout(1800)  # for a whole file, each of whose tests has the usual limit
@pytest.mark.parametrize("part", ["handles", "callbacks"])
def test_on_a_cluster(tmp_path, part):
    tests = Path(__file__).with_name("ray_cluster") / f"{part}.py"
    options = ["-q", "-p", "no:cacheprovider", f"--basetemp={tmp_path / 'tests'}"]
    command, env = [sys.executable, "-m", "pytest", tests, *options], {"PYTHONPATH": str(ROOT)}
    with (
        (tmp_path / "output").open("w") as output,
        on_loopback(command, tmp_path, env, stdout=output, stderr=output) as process,
    ):
        status = process.wait()
    said = (tmp_path / "output").read_text()
    assert status == 0, said
    assert re.search(r"^\d+ passed(, \d+ warnings?)? in ", said, re.MULTILINE), said


def test_exit_without_closing_ends_the_run(tmp_path):
    source = """
        logger = SyncRayLogger("run", flush_interval=1000)
        logger.define("loss", reduce="mean")
        for step in range(50):
            logger.scalar("loss", step + 0.5, step)
    """
    said = run_with_ray(tmp_path, source)
    assert shown(tmp_path / "run") == {("loss", "loss"): line(0, 50)}
    assert "unwritten" not in said


def test_sigterm_ends_an_actor_and_loses_none_of_its_points(tmp_path):
    source = """
        import os, signal, time

        @ray.remote
        class Trainer:
            def train(self, path):
                self.logger = aiotb.SyncLogger(path, flush_interval=3600)
                self.logger.series("x", [step + 0.5 for step in range(50)], range(50))
                return os.getpid()

        trainer = Trainer.remote()
        os.kill(ray.get(trainer.train.remote(os.path.abspath("run"))), signal.SIGTERM)
        while aiotb.read("run").status == "running":
            time.sleep(0.1)
    """
    run_with_ray(tmp_path, source)
    assert curve(tmp_path / "run", "x") == line(0, 50)
    assert aiotb.read(tmp_path / "run").status in ("interrupted", "killed")


def test_shutting_ray_down_first_is_an_error_and_starts_no_cluster(tmp_path):
    source = """
        logger = SyncRayLogger("run")
        logger.scalar("loss", 0.5, 0)
        logger.flush()
        ray.shutdown()
        logger.scalar("loss", 1.5, 1)
        for call in (logger.close, lambda: SyncRayLogger("other")):
            try:
                call()
            except aiotb.Error as error:
                print(type(error).__name__, error)
        assert not ray.is_initialized()
    """
    said = run_with_ray(tmp_path, source)
    assert re.search(r"WriteError .*Ray was shut down.*; unwritten points: 1", said)
    assert "call ray.init() first" in said
    assert curve(tmp_path / "run", "loss") == line(0, 1)


@pytest.mark.parametrize(
    "block",
    [
        pytest.param(block, id=f"block{number}")
        for number, block in enumerate(re.findall(r"```python\n(.*?)```", PAGE, re.DOTALL))
        if "import ray" in block
    ],
)
def test_the_examples_of_the_docs_write_a_run(tmp_path, block):
    run_on_loopback(tmp_path, block)
    assert event_files(tmp_path)
