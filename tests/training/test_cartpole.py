"""The async RL example, through a night's failures."""

import signal
import subprocess
import sys

import pytest

import aiotb
from tests.support.manual import ROOT

TRAINER = [sys.executable, ROOT / "examples" / "cartpole.py"]

pytestmark = pytest.mark.slow


def test_a_preempted_trainer_learns_and_leaves_one_curve(tmp_path):
    command = [*TRAINER, tmp_path, "--updates=60"]
    assert subprocess.run([*command, "--preempt-at=27"]).returncode == -signal.SIGTERM
    assert aiotb.read(tmp_path).status == "killed"
    assert aiotb.read(tmp_path).scalars("frames").steps[-1] == 27

    subprocess.run(command, check=True)
    run = aiotb.read(tmp_path)
    assert [attempt.status for attempt in run.attempts] == ["killed", "finished"]
    assert run.scalars("frames").steps.tolist() == list(range(61))
    rewards = run.scalars("reward", "train")
    assert rewards.values[-10:].mean() > 3 * rewards.values[0]
    assert rewards.x[-1] > 10_000
    assert 20 in run.scalars("reward", "eval").steps  # it was under way at the kill
    assert len(run.tables("episodes", "eval")[-1].value) == 8
    assert run.scalars("time/rollout").values.min() > 0


def test_a_short_run_is_evaluated_at_its_end(tmp_path):
    said = subprocess.check_output([*TRAINER, tmp_path, "--updates=2"], text=True)
    assert said.endswith("after 2 updates\n")
    assert aiotb.read(tmp_path).scalars("reward", "eval").steps.tolist() == [2]
