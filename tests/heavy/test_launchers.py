"""Launchers that lose or keep the environment of `aiotb run --wandb`, with the real wandb at hand.

Each program runs in a network namespace that has only loopback.
"""

import json
import os
import shlex
import sys
from pathlib import Path

import pytest

import aiotb
from tests.support.apart import installed_apart
from tests.support.loopback import run_on_loopback
from tests.support.runs import curve

PYTHON = shlex.quote(sys.executable)
RUN = f"{PYTHON} -m aiotb run --wandb"
RAY = f"{PYTHON} -m ray.scripts.scripts"
MAKE_RAYS_TOKEN = f"{RAY} get-auth-token --generate >/dev/null"
SHELL = "import subprocess, sys; sys.exit(subprocess.call(sys.argv[1], shell=True))"


def shell(directory, script):
    path = [installed_apart("wandb"), *filter(None, [os.getenv("PYTHONPATH")])]
    environment = {"PYTHONPATH": os.pathsep.join(map(str, path)), "WANDB_ERROR_REPORTING": "false"}
    return run_on_loopback(directory, SHELL, script, env=environment)


def test_the_real_wandb_refuses_to_start_where_the_patch_was_lost(tmp_path):
    (tmp_path / "job.py").write_text("import wandb; wandb.init(mode='online')")
    lost = f"env PYTHONPATH={installed_apart('wandb')} {PYTHON} job.py"
    said = shell(tmp_path, f"! {RUN} {lost}")
    assert "aiotb's patch was lost here: keep PYTHONPATH" in said
    assert not (tmp_path / "wandb").exists()


def test_the_real_wandb_refuses_to_start_on_a_deepspeed_node_that_lacks_the_patch(tmp_path):
    """This launcher chooses variables as DeepSpeed's does, and the node has aiotb elsewhere."""
    (tmp_path / "deepspeed/launcher").mkdir(parents=True)
    (tmp_path / "deepspeed/launcher/runner.py").write_text(
        "import os, sys\n"
        "EXPORT_ENVS = ['MLFLOW', 'PYTHON']\n"
        "def main():\n"
        "  sent = [f'{k}={v}' for k, v in os.environ.items() if k.startswith(tuple(EXPORT_ENVS))]\n"
        "  exports = ' '.join(sent).replace('/aiotb/integrations', '/elsewhere')\n"
        "  sys.exit(os.system(f'env -i {exports} {sys.executable} job.py') != 0)\n"
    )
    (tmp_path / "launch.py").write_text("from deepspeed.launcher.runner import main; main()")
    (tmp_path / "job.py").write_text("import wandb; wandb.init(mode='offline')")
    assert "install-aiotb-at-the-same-path" in shell(tmp_path, f"! {RUN} launch.py")
    assert not (tmp_path / "wandb").exists()


def test_wandbs_own_command_logs_in_to_nothing(tmp_path):
    shell(tmp_path, f"{RUN} {PYTHON} {installed_apart('wandb')}/bin/wandb login some-key")
    assert os.listdir(tmp_path) == ["program.py"]


def test_accelerate_saves_nothing_that_would_stop_a_later_launch(tmp_path):
    """It writes these lines to `.deepspeed_env`. Each later launch has a PYTHONPATH of its own."""
    (tmp_path / "job.py").write_text(
        "import os, pathlib\n"
        "from accelerate.utils import convert_dict_to_env_variables as lines\n"
        "pathlib.Path('saved').write_text(''.join(lines(os.environ)))\n"
    )
    shell(tmp_path, f"{RUN} job.py")
    saved = (tmp_path / "saved").read_text().splitlines()
    assert [line for line in saved if line.startswith("WANDB")] == ["WANDB_ERROR_REPORTING=false"]


def test_a_job_that_is_submitted_to_ray_carries_the_patch(tmp_path):
    """Ray's own command talks to a stand-in for the dashboard, which then starts the job."""
    (tmp_path / "job.py").write_text("import wandb; wandb.init(name='job').log({'loss': 1})")
    dashboard = Path(__file__).with_name("unedited") / "ray_dashboard.py"
    serving = f"RAY_ADDRESS=http://127.0.0.1:8265 {PYTHON} {dashboard}"
    theirs = json.dumps({"env_vars": {"PYTHONPATH": str(installed_apart("wandb"))}})
    submit = f"{RAY} job submit --no-wait --runtime-env-json '{theirs}' -- {PYTHON} job.py"
    shell(tmp_path, f"{MAKE_RAYS_TOKEN} && {serving} {RUN} {submit}")
    assert curve(tmp_path / "runs/uncategorized/job", "loss") == [(0, 1)]


@pytest.fixture(scope="module")
def on_a_cluster(tmp_path_factory):
    directory = tmp_path_factory.mktemp("cluster")
    sizes = f"--num-cpus 2 --object-store-memory {100 << 20} --include-dashboard false"
    start = f"{MAKE_RAYS_TOKEN} && {RAY} start --head --port 6400 {sizes}"
    job = f"{RUN} {Path(__file__).with_name('unedited') / 'ray_cluster.py'} 127.0.0.1:6400"
    hooked = '{"worker_process_setup_hook": "aiotb.patch", "env_vars": {"PYTHONPATH": "src"}}'
    shell(directory, f"{start} && {job} plain '{{}}' && {job} hooked '{hooked}'")
    return directory


@pytest.mark.parametrize("job", ["plain", "hooked"])
def test_a_ray_cluster_that_was_running_already(on_a_cluster, job):
    folder = on_a_cluster / job
    assert curve(folder / "writer", "loss") == curve(folder / "p/a", "loss") == [(0, 0.1)]


def test_ray_tunes_callback_for_wandb(on_a_cluster):
    (run,) = aiotb.read_runs(on_a_cluster / "tune").values()
    assert (curve(run.path, "score"), run.hparams["rate"]) == ([(1, 0), (2, 2)], 2)
