"""Packages that must not be importable in the other tests, since frameworks would pick them up."""

import hashlib
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).parents[2]

# By default wandb reports errors and usage, and its monitor asks a cloud's metadata service.
QUIET_WANDB = {
    "WANDB_MODE": "offline",
    "WANDB_ERROR_REPORTING": "false",
    "WANDB__DISABLE_STATS": "true",
    "WANDB__DISABLE_META": "true",
    "WANDB__DISABLE_MACHINE_INFO": "true",
    "WANDB_DISABLE_GIT": "true",
    "WANDB_CONSOLE": "off",
}
# By default MLflow reports usage, and it no longer writes `mlruns/` unless it is allowed to.
QUIET_MLFLOW = {
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "DO_NOT_TRACK": "true",
    "MLFLOW_ALLOW_FILE_STORE": "true",
}


def installed_apart(name):
    """A folder for PYTHONPATH that holds the packages of `.ci/<name>.txt`. It is made once."""
    requirements = ROOT / ".ci" / f"{name}.txt"
    digest = hashlib.sha256(requirements.read_bytes()).hexdigest()[:8]
    folder = Path(sys.prefix, "apart", f"{name}-{digest}")
    if not folder.exists():
        folder.parent.mkdir(exist_ok=True)
        unfinished = tempfile.mkdtemp(dir=folder.parent)
        install = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--no-compile"]
        subprocess.run([*install, "--target", unfinished, "-r", requirements], check=True)
        Path(unfinished).rename(folder)
    return folder
