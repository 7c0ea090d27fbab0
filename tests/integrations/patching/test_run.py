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


@pytest.mark.parametrize(("before", "after"), [("online", "offline"), ("disabled", "disabled")])
def test_a_real_wandb_that_escapes_the_patch_stays_offline(before, after):
    environment = os.environ | {"WANDB_MODE": before}
    assert run("--wandb", "printenv", "WANDB_MODE", env=environment).stdout == f"{after}\n"
