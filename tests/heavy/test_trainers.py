"""Whole trainers that log to wandb, unedited under `aiotb run --wandb`, with only loopback."""

import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

import aiotb
from tests.support.apart import installed_apart
from tests.support.loopback import on_loopback

PROGRAMS = Path(__file__).with_name("unedited")
AIOTB = [sys.executable, "-m", "aiotb"]


def train(directory, program, *arguments, status=0, **environment):
    environment |= {"HF_HUB_OFFLINE": "1", "HF_HUB_DISABLE_TELEMETRY": "1"}
    command = [*AIOTB, "run", "--wandb", PROGRAMS / program, *arguments]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    with on_loopback(command, directory, environment, **pipes) as process:
        said, _ = process.communicate(timeout=280)
    assert process.returncode == status, said


def answer(directory, command):
    said = subprocess.check_output([*AIOTB, *command.split(), "--json"], cwd=directory)
    return json.loads(said)


@pytest.fixture(scope="module")
def grpo(tmp_path_factory):
    directory = tmp_path_factory.mktemp("grpo")
    path = [installed_apart("trl"), *filter(None, [os.getenv("PYTHONPATH")])]
    resuming = {"WANDB_RUN_ID": "a1", "WANDB_RESUME": "allow"}
    for status in (-signal.SIGKILL, 0):
        python_path = os.pathsep.join(map(str, path))
        train(directory, "grpo.py", status=status, PYTHONPATH=python_path, **resuming)
    return directory


def test_grpo_is_one_run_with_one_curve(grpo):
    (run,) = aiotb.read_runs(grpo / "runs").values()
    assert [attempt.status for attempt in run.attempts] == ["killed", "finished"]
    reward = run.scalars("train/reward")
    assert reward.x.tolist() == [1, 2, 3, 4, 5, 6, 7, 8]
    assert (reward.values.tolist(), reward.superseded) == ([1, 2, 3, 4, 5, 8, 7, 6], 2)


def test_grpo_keeps_its_completions_and_its_config_but_not_its_token(grpo):
    run = aiotb.read(grpo / "runs/huggingface/grpo")
    rows = [row for table in run.tables("completions") for row in table.value]
    assert {row["step"] for row in rows} == set(range(1, 9))
    steps = [table.step for table in run.tables("completions")]
    assert steps == [*range(1, 9), 8]  # TRL logs the last table again with its summary
    assert {row["prompt"] for row in rows} == {"one plus one is"}
    assert [row["reward"] for row in rows if row["step"] == 6] == [9, 7]
    assert (run.hparams["num_generations"], run.hparams["n_embd"]) == (2, 8)
    files = filter(Path.is_file, (grpo / "runs").rglob("*"))
    assert not any(b"a1B2a1B2" in file.read_bytes() for file in files)


def test_compare_and_show_name_grpos_own_steps(grpo):
    (row,) = answer(grpo, "compare runs --key train/reward --over seed --best")
    assert (row["step"], row["metrics"]["train/reward"]) == (6, 8)
    (shown,) = answer(grpo, "show runs/huggingface/grpo")
    (reward,) = (each for each in shown["keys"] if each["name"] == "train/reward")
    assert (shown["step"], reward["step"], reward["best_step"]) == (8, 8, 6)


def test_a_sweep_in_the_manner_of_cleanrl(tmp_path):
    for rate in (0.01, 0.1):
        for seed in (1, 2, 3):
            train(tmp_path, "cleanrl_style.py", "--track", "--seed", seed, "--learning-rate", rate)
    runs = aiotb.read_runs(tmp_path / "runs")
    assert [run.status for run in runs.values()] == ["finished"] * 6
    rows = answer(tmp_path, "compare runs --key charts/episodic_return --over seed --best")
    found = [(row["hparams"]["learning_rate"], row["step"]) for row in rows]
    assert found == [(0.01, 600), (0.1, 1000)]
    assert [row["metrics"]["charts/episodic_return"] for row in rows] == [92, 72]
