"""`aiotb run`, with real processes. tensorboardX is the peer here; torch is in tests/heavy."""

import json
import os
import signal
import subprocess
import sys
import textwrap
import venv
from pathlib import Path

import pytest

from tests.support.runs import curve

pytestmark = pytest.mark.slow

RUN = [sys.executable, "-m", "aiotb", "run"]
EXACT = [(0, 0.1)]  # the stock writers keep a float32, which is not 0.1

LOG = """
import tensorboardX

def log(folder):
    with tensorboardX.SummaryWriter(folder) as writer:
        writer.add_scalar("loss", 0.1, 0)
"""


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write(name, source, before=""):
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_text(before + textwrap.dedent(source))
    return name


def run(*arguments, status=0, **options):
    done = subprocess.run([*RUN, *arguments], capture_output=True, text=True, **options)
    assert done.returncode == status, done.stderr
    return done


def test_a_script_and_its_children_are_patched():
    source = """
        import multiprocessing, subprocess, sys
        if __name__ == "__main__":
            log(sys.argv[1])
            if sys.argv[1] == "parent":
                subprocess.run(f"{sys.executable} {__file__} shell", shell=True, check=True)
                child = multiprocessing.get_context("spawn").Process(target=log, args=["spawned"])
                child.start()
                child.join()
    """
    run(write("train.py", source, LOG), "parent")
    assert [curve(name, "loss") for name in ("parent", "shell", "spawned")] == [EXACT] * 3


@pytest.mark.parametrize("program", [["job.py"], ["-m", "job"], [sys.executable, "-u", "job.py"]])
def test_a_program_sees_what_it_would_without_aiotb(program):
    source = """
        import json, sys
        loaded = [name for name in ("aiotb", "numpy") if name in sys.modules]
        print(json.dumps([sys.argv[1:], __name__, sys.path[0], sys.stdin.read(), loaded]))
        print("to stderr", file=sys.stderr)
        sys.exit(7)
    """
    write("job.py", source)
    arguments = ["--help", "--wandb", "-m", "--", "two words", "", "-x=*"]
    done = run(*program, *arguments, input="typed", status=7)
    assert json.loads(done.stdout) == [arguments, "__main__", os.getcwd(), "typed", []]
    assert done.stderr == "to stderr\n"


def test_signals_reach_the_program_and_its_death_is_the_commands():
    source = """
        import signal, time
        signal.signal(signal.SIGUSR1, lambda *_: print("handled", flush=True))
        print("ready", flush=True)
        while True:
            time.sleep(0.01)
    """
    command = [*RUN, write("job.py", source)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            assert process.stdout.readline() == "ready\n"
            process.send_signal(signal.SIGUSR1)
            assert process.stdout.readline() == "handled\n"
        finally:
            process.terminate()
    assert process.returncode == -signal.SIGTERM


def test_a_command_does_not_inherit_pythons_deafness_to_a_closed_pipe():
    run("sh", "-c", "kill -PIPE $$", status=-signal.SIGPIPE)


def test_the_users_sitecustomize_runs_once_even_when_aiotb_run_is_nested(monkeypatch):
    write("site/sitecustomize.py", "import sys; sys.visits = getattr(sys, 'visits', 0) + 1")
    monkeypatch.setenv("PYTHONPATH", os.path.abspath("site"), prepend=os.pathsep)
    source = """
        import aiotb, sitecustomize, sys
        aiotb.patch()
        log("run")
        print(sys.visits, sitecustomize.__file__)
    """
    done = run(*RUN, write("job.py", source, LOG))
    assert done.stdout.split() == ["1", os.path.abspath("site/sitecustomize.py")]
    assert curve("run", "loss") == EXACT


def test_a_python_without_aiotb_keeps_its_writer_and_says_so(monkeypatch):
    venv.create("bare")
    write("tensorboardX/__init__.py", "from .writer import SummaryWriter")
    write("tensorboardX/writer.py", "class SummaryWriter: ...")
    write("job.py", "import tensorboardX; print(tensorboardX.SummaryWriter.__module__)")
    done = run("sh", "-c", 'PYTHONPATH="${PYTHONPATH%%:*}" bare/bin/python job.py')
    assert done.stdout == "tensorboardX.writer\n"
    assert "keeps the SummaryWriter of tensorboardX.writer: No module named 'aiotb'" in done.stderr


def test_a_command_is_found_beside_python_when_the_environment_is_not_activated():
    done = run("pytest", "--version", env=os.environ | {"PATH": "/nowhere"})
    assert done.stdout == f"pytest {pytest.__version__}\n"


def test_a_command_that_cannot_start_gets_the_shells_status():
    assert "cannot run no-such-command: No such file" in run("no-such-command", status=127).stderr
    write("train.sh", "true")
    assert "cannot run ./train.sh: Permission denied" in run("./train.sh", status=126).stderr


def test_wandb_is_reached_through_a_launcher_that_forwards_only_pythonpath():
    """DeepSpeed's does that, and puts a folder of its own in front."""
    write("wandb.py", "raise SystemExit('the real wandb was imported')")
    write("job.py", "import wandb; wandb.init(name='job').log({'loss': 0.1})")
    launcher = 'env -i PYTHONPATH="$PWD:$PYTHONPATH" "$0" job.py'
    run("--wandb", "sh", "-c", launcher, sys.executable)
    assert curve("runs/uncategorized/job", "loss") == EXACT


@pytest.mark.parametrize(("own_key", "seen"), [("", "<aiotb>"), ("own", "own")])
def test_a_program_finds_a_key_and_its_own_mode(own_key, seen):
    write("job.py", "import os; print(os.environ['WANDB_API_KEY'], os.environ['WANDB_MODE'])")
    environment = os.environ | {"WANDB_MODE": "online", "WANDB_API_KEY": own_key}
    assert run("--wandb", "job.py", env=environment).stdout.split() == [seen, "online"]


def test_a_launch_script_may_log_in_but_not_upload():
    script = '"$0" -m wandb login some-key && echo logged in && "$0" -m wandb sync'
    done = run("--wandb", "sh", "-c", script, sys.executable, status=1)
    assert done.stdout == "logged in\n"
    assert "only takes login" in done.stderr


def test_no_import_from_inside_wandb_stops_a_program():
    source = """
        import os, wandb.env, wandb.errors.term, wandb_workspaces.reports.v2
        from wandb import Api, CommError, InternalApi, trigger
        from wandb.integration.sb3 import WandbCallback
        from wandb.sdk.data_types.image import Image
        from wandb.sdk.lib import RunDisabled
        from wandb.sdk.mailbox.mailbox_handle import ServerResponseError
        from wandb.util import get_module
        from wandb_gql import gql

        class Callback(WandbCallback): ...

        wandb.env.set_project("chosen")
        try:
            run = wandb.init()
        except (CommError, ServerResponseError):
            raise
        assert (run.project, os.environ[wandb.env.PROJECT]) == ("chosen", "chosen")
        assert Image is wandb.Image and not isinstance(run, RunDisabled)
        Callback(verbose=2).on_step(), get_module("x"), gql("query")
    """
    said = run("--wandb", write("job.py", source)).stderr
    assert "wandb.integration.sb3.WandbCallback does nothing under aiotb" in said
