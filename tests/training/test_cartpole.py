"""The async RL example, through a night's failures."""

import signal
import subprocess
import sys

import aiotb
from tests.support.manual import ROOT

TRAINER = [sys.executable, ROOT / "examples" / "cartpole.py"]


def test_a_preempted_trainer_learns_and_leaves_one_curve(tmp_path):
    command = [*TRAINER, tmp_path, "--updates=60"]
    assert subprocess.run([*command, "--preempt-at=27"]).returncode == -signal.SIGTERM
    assert aiotb.read(tmp_path).status == "killed"
    assert aiotb.read(tmp_path).scalars("frames").steps[-1] == 27

    subprocess.run(command, check=True)
    run = aiotb.read(tmp_path)
    assert [attempt.status for attempt in run.attempts] == ["killed", "finished"]
    assert run.scalars("frames").steps.tolist() == list(range(1, 61))
    rewards = run.scalars("reward", "train")
    assert rewards.values[-10:].mean() > 3 * rewards.values[0]
    assert rewards.x[-1] > 10_000
    assert 20 in run.scalars("reward", "eval").steps  # it was under way at the kill
    assert len(run.tables("episodes", "eval")[-1].value) == 8
    assert run.scalars("time/rollout").values.min() > 0
