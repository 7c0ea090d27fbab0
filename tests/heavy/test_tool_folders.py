"""Folders that the real wandb and the real MLflow have just written."""

import json
import math
import subprocess
import sys

import numpy as np
import pytest

import aiotb
from aiotb.cli import main
from aiotb.reading.live import LiveRuns
from tests.support.aiotb_board import LocalBoard
from tests.support.apart import QUIET_MLFLOW, QUIET_WANDB, installed_apart
from tests.support.loopback import on_loopback, run_on_loopback

WANDB = """
import math, time, wandb

run = wandb.init(
    project="lm", id="first", name="draft", tags=["base", "a100"], notes="no warm-up",
    group="small", job_type="train",
    config={"lr": 1e-5, "model": {"depth": 2}, "long": "x" * 70000},
)
run.name = "tidy"
run.define_metric("eval/*", step_metric="tokens")
run.define_metric("wobble", summary="min")
run.config.update({"lr": 0.1}, allow_val_change=True)
for step in range(600):
    run.log({"loss": 1 / (step + 3), "tokens": 100 * step}, step=step)
run.log({"eval/acc": 0.5, "wobble": math.nan, "grad": {"norm": -math.inf}, "done": True}, step=600)
run.log({"word": "text", "weights": wandb.Histogram([1, 2]), "sizes": [1, 2]}, step=601)
run.finish()

for launch, steps in enumerate([range(1, 7), range(5, 9)]):
    run = wandb.init(project="lm", id="counted", resume="allow", config={f"k{launch}": launch})
    run.define_metric("*", step_metric="global_step")
    for step in steps:
        run.log({"loss": 10 * launch + step, "global_step": step})
    run.finish(exit_code=1 - launch)
    time.sleep(1)  # a folder is named after its second

for launch, steps in enumerate([range(6), range(4, 8)]):
    run = wandb.init(project="lm", id="stepped", name="stepped", resume="allow")
    for step in steps:
        run.log({"loss": 10 * launch + step}, step=step)
    run.finish(exit_code=launch)
    time.sleep(1 - launch)
"""
LIVE_WANDB = """
import sys, wandb

run = wandb.init(id="live", name="live")
for step in range(3000):
    run.log({"loss": step / 2})
run.summary.get("loss")  # it waits until the service has taken all of that
print("logged", flush=True)
sys.stdin.read()
"""
MLFLOW = """
import contextlib, math, mlflow

mlflow.set_experiment("vision")
with mlflow.start_run(run_name="resnet", tags={"team": "eyes"}, description="no warm-up") as first:
    mlflow.log_params({"lr": 1e-5, "depth": 50, "amp": True, "sha": "1e5", "id": "007", "to": None})
    mlflow.log_params({"sizes": (1, 2), "optim/name": "adam"})
    for step in (0, 2, 1):
        mlflow.log_metrics({"train/loss": 1 / (step + 3), "val acc": step}, step=step)
    mlflow.log_metric("odd", math.nan)
    mlflow.log_text("step,loss\\n0,1\\n", "metrics.csv")
    with contextlib.suppress(KeyError), mlflow.start_run(run_name="child", nested=True):
        mlflow.log_metric("train/loss", 9)
        raise KeyError
with mlflow.start_run(first.info.run_id):
    mlflow.log_metric("train/loss", 0.1, step=3)
for _ in range(2):
    with mlflow.start_run(run_name="twin"):
        mlflow.log_metric("train/loss", 1)
with mlflow.start_run(run_name="gone") as gone:
    mlflow.log_metric("train/loss", 0)
mlflow.delete_run(gone.info.run_id)
mlflow.set_experiment("trashed")
with mlflow.start_run() as trashed:
    mlflow.log_metric("train/loss", 0)
mlflow.delete_experiment(trashed.info.experiment_id)
"""


def settings(name, quiet):
    return quiet | {"PYTHONPATH": str(installed_apart(name))}


@pytest.fixture(scope="module")
def wandb(tmp_path_factory):
    directory = tmp_path_factory.mktemp("real")
    run_on_loopback(directory, WANDB, env=settings("wandb", QUIET_WANDB))
    return directory / "wandb"


@pytest.fixture(scope="module")
def mlruns(tmp_path_factory):
    directory = tmp_path_factory.mktemp("real")
    where = {"MLFLOW_TRACKING_URI": (directory / "mlruns").as_uri()}
    run_on_loopback(directory, MLFLOW, env=settings("mlflow", QUIET_MLFLOW) | where)
    return directory / "mlruns"


def points(series):
    return list(zip(series.x.tolist(), series.values.tolist(), strict=True))


def test_a_wandb_run_has_what_was_logged(wandb):
    run = aiotb.read_runs(wandb)["tidy"]
    names = "done", "eval/acc", "grad.norm", "loss", "tokens", "wobble"
    assert run.keys() == list(map(aiotb.Key, names))
    loss = run.scalars("loss")
    assert points(loss) == [(step, 1 / (step + 3)) for step in range(600)]
    assert np.ptp(loss.wall_times) > 0
    assert abs(loss.wall_times[0] - wandb.stat().st_mtime) < 300
    assert points(run.scalars("eval/acc")) == [(59900, 0.5)]
    assert run.scalars("grad.norm").values.tolist() == [-math.inf]
    assert math.isnan(run.scalars("wobble").values[0])
    assert not run.scalars("wobble").higher_is_better
    assert run.hparams == {"lr": 0.1, "model": {"depth": 2}, "long": "x" * 70000}
    assert (run.status, run.labels, run.note) == ("finished", ("a100", "base"), "no warm-up")
    assert list(aiotb.read_runs(wandb).where("group=small", "job_type=train")) == ["tidy"]


def test_a_resumed_wandb_run_is_one_run_with_one_curve(wandb):
    runs = aiotb.read_runs(wandb)
    assert len(runs) == 3
    (counted,) = (run for name, run in runs.items() if name.endswith("-counted"))
    assert points(counted.scalars("loss")) == [(n, n + 10 * (n > 4)) for n in range(1, 9)]
    assert (counted.status, counted.hparams) == ("finished", {"k0": 0, "k1": 1})
    assert points(runs["stepped"].scalars("loss")) == [(n, n + 10 * (n > 3)) for n in range(8)]
    assert (runs["stepped"].status, runs["stepped"].superseded) == ("failed", 2)
    assert len(aiotb.read_runs(wandb, raw=True)["stepped"].scalars("loss")) == 10


def test_every_way_to_name_wandbs_runs_finds_each_once_and_whole(wandb):
    names = list(aiotb.read_runs(wandb))
    assert list(aiotb.read_runs(f"{wandb}/offline-run-*")) == names
    assert list(aiotb.read_runs(wandb.glob("*run*"))) == names
    assert list(aiotb.read_runs(wandb.parent)) == [f"wandb/{name}" for name in names]
    whole = points(aiotb.read_runs(wandb)["stepped"].scalars("loss"))
    for place in (wandb / "latest-run", *wandb.glob("*-stepped")):
        assert points(aiotb.read(place).scalars("loss")) == whole
    assert list(aiotb.read_runs(wandb / "latest-run")) == ["stepped"]
    assert len(aiotb.read(next(wandb.glob("*-first/*.wandb"))).scalars("loss")) == 600
    with pytest.raises(ValueError, match="holds 3 runs"):
        aiotb.read(wandb)


@pytest.mark.skipif(sys.platform != "linux", reason="needs a network namespace")
def test_a_live_wandb_run_is_running_until_it_is_killed(tmp_path):
    command, pipe = [sys.executable, "-c", LIVE_WANDB], subprocess.PIPE
    env = settings("wandb", QUIET_WANDB)
    sweep = LiveRuns([tmp_path])
    with on_loopback(command, tmp_path, env, stdin=pipe, stdout=pipe) as process:
        assert process.stdout.readline() == "logged\n"
        run = sweep.look()["wandb/live"]
        assert run.status == "running"
        assert len(run.scalars("loss")) > 1000
    run = aiotb.read(tmp_path / "wandb")
    values = run.scalars("loss").values
    assert (run.status, values.tolist()) == ("killed", [step / 2 for step in range(len(values))])


def test_mlflows_runs_have_what_was_logged(mlruns):
    runs = aiotb.read_runs(mlruns)
    assert [name[:12] for name in runs] == ["vision/child", "vision/resne", *["vision/twin-"] * 2]
    run = runs["vision/resnet"]
    assert run.keys() == list(map(aiotb.Key, ["odd", "train/loss", "val acc"]))
    assert points(run.scalars("train/loss")) == [(0, 1 / 3), (1, 1 / 4), (2, 1 / 5), (3, 0.1)]
    assert math.isnan(run.scalars("odd").values[0])
    assert run.hparams == {
        "lr": 1e-5,
        "depth": 50,
        "amp": True,
        "sha": "1e5",
        "id": "007",
        "to": None,
        "sizes": [1, 2],
        "optim/name": "adam",
    }
    assert (run.status, run.labels, run.note) == ("finished", ("team=eyes",), "no warm-up")
    assert list(runs.where("group=resnet", "status=failed")) == ["vision/child"]
    assert aiotb.read(run.path).hparams == run.hparams


def test_the_commands_and_the_board_work_on_both(wandb, mlruns, tmp_path, capsys):
    assert main(["compare", str(mlruns), "--key", "train/loss", "--json"]) == 0
    assert "vision/resnet" in json.dumps(json.loads(capsys.readouterr().out))
    for folder, name, key in (wandb, "tidy", "loss"), (mlruns, "vision/resnet", "train/loss"):
        assert main(["show", str(folder)]) == main(["check", str(folder)]) == 0
        original = aiotb.read_runs(folder)[name]
        assert LocalBoard(folder).curve(name, key) == points(original.scalars(key))
        aiotb.rewrite(folder, tmp_path / folder.name)
        copy = aiotb.read(tmp_path / folder.name / name)
        assert points(copy.scalars(key)) == points(original.scalars(key))
        for about in ("hparams", "status", "labels", "note"):
            assert getattr(copy, about) == getattr(original, about)
