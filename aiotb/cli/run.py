"""`aiotb run`.

The command replaces itself with the program, which therefore has its process id, its streams and
its signals, and whose exit status is the one that the shell sees. All that stays behind is in the
environment, which children inherit: `integrations/patching/hooks.py` says how.
"""

import os
import shutil
import signal
import subprocess
import sys
from typing import Annotated

import typer

from aiotb.cli import terminal
from aiotb.integrations.patching import hooks

# All that follows the program's name is the program's, even `--help`.
RUN_SETTINGS = {"allow_interspersed_args": False}

_CANNOT_START, _NOT_FOUND = 126, 127  # as a shell reports them


def run(
    program: Annotated[
        list[str],
        typer.Argument(
            metavar="PROGRAM [ARGS]...", help="A script.py or a command, and its arguments."
        ),
    ],
    module: Annotated[bool, typer.Option("-m", help="PROGRAM is a Python module.")] = False,
    wandb: Annotated[
        bool, typer.Option("--wandb", help="Make `import wandb` give aiotb's local stand-in.")
    ] = False,
    monitor: Annotated[
        bool,
        typer.Option(
            "--monitor", help="Also record CPU, memory, GPUs, stalls and what is printed."
        ),
    ] = False,
) -> int:
    """Run an unedited program, with aiotb as its SummaryWriter."""
    if module:
        command = [sys.executable, "-m", *program]
    elif program[0].lower().endswith((".py", ".pyz")):
        command = [sys.executable, *program]
    else:
        command = program
    options = [name for name, is_on in (("wandb", wandb), ("monitor", monitor)) if is_on]
    patch = hooks.variables(options, os.getenv("PYTHONPATH"))
    try:
        return _become(command, os.environ | patch)
    except OSError as error:
        terminal.say(f"error: cannot run {command[0]}: {error.strerror}")
        return _NOT_FOUND if isinstance(error, FileNotFoundError) else _CANNOT_START


def _become(command: list[str], environment: dict[str, str]) -> int:
    """Returns only on Windows, where a process cannot be replaced."""
    # Where the environment is not activated, its torchrun is found beside its Python.
    folders = os.pathsep.join([*os.get_exec_path(), os.path.dirname(sys.executable)])
    executable = shutil.which(command[0], path=folders) or command[0]
    if os.name == "posix":
        for number in (signal.SIGPIPE, signal.SIGXFSZ):
            signal.signal(number, signal.SIG_DFL)  # Python ignores these, and the program would too
        os.execvpe(executable, command, environment)
    signal.signal(signal.SIGINT, lambda *_: None)  # the console sends it to the program too
    return subprocess.call([executable, *command[1:]], env=environment)
