"""The import hooks behind `aiotb.patch()` and `aiotb run`, and how other processes get them.

The whole patch travels in PYTHONPATH, since that is the one variable that every launcher forwards.
It names the folder `startup/`, whose `sitecustomize` calls `install`. Each option, such as "wandb",
is one more entry, `startup/<option>`, which need not exist.

Every patched Python loads this file as it starts, by its path. It must then import nothing from
aiotb: that would load NumPy before the program has set OMP_NUM_THREADS, and the process may belong
to an environment that has no aiotb. aiotb is imported when a peer is.
"""

import os
import sys
from collections.abc import Collection, Iterator, Sequence
from importlib import import_module
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType
from typing import Any

# Each module that defines a stock `SummaryWriter`, and the module of the class that replaces it.
STAND_INS = {
    "torch.utils.tensorboard.writer": "aiotb.integrations.summary_writer",
    "tensorboardX.writer": "aiotb.integrations.tensorboardx",
}
_WANDB = "aiotb.integrations.wandb"
_WANDBS_PACKAGES = "wandb", "wandb_gql", "wandb_workspaces"
_MODULES_OF_OLD_PICKLES = "summaries", "tables"  # below the stand-in; `old_pickles.py` has them
_RAY_JOBS, _RAY_SUBMISSIONS = "ray.job_config", "ray.dashboard.modules.job.sdk"
_DEEPSPEED = "deepspeed.launcher.runner"

_STARTUP = os.path.join(os.path.dirname(os.path.abspath(__file__)), "startup")
_STARTUP_IN_ANY_INSTALL = os.path.join("aiotb", "integrations", "patching", "startup")

# A child that loses PYTHONPATH gets the real wandb. WANDB_MODE cannot keep that offline, because
# `init(mode="online")` overrules it. So wandb is given this text for a setting that must be an
# integer. It raises before it connects to anything, and its error quotes the text.
#
# accelerate saves the environment in `.deepspeed_env`, where it would outlast the launch. It leaves
# out a value that holds a space or a "<", so both this text and the made-up key have one.
_STOP_THE_REAL_WANDB = {
    "WANDB_SUMMARY_WARNINGS": "aiotb's patch was lost here: keep PYTHONPATH",
    "WANDB_ERROR_REPORTING": "false",
}
_MADE_UP_KEY = "<aiotb>"


def options() -> set[str]:
    """The options of this process's patch."""
    entries = [*sys.path, *os.getenv("PYTHONPATH", "").split(os.pathsep)]
    places = (os.path.split(entry) for entry in entries if isinstance(entry, str))
    return {name for folder, name in places if folder.endswith(_STARTUP_IN_ANY_INSTALL)}


def variables(chosen: Collection[str], python_path: str | None) -> dict[str, str]:
    """The environment variables that patch a new Python, which would have had this PYTHONPATH."""
    ours = [_STARTUP, *(os.path.join(_STARTUP, option) for option in sorted(chosen))]
    theirs = python_path.split(os.pathsep) if python_path else []
    entries = os.pathsep.join(dict.fromkeys([*ours, *theirs]))
    return {"PYTHONPATH": entries, **(_STOP_THE_REAL_WANDB if "wandb" in chosen else {})}


def install(more_options: Collection[str] = ()) -> None:
    """Act on the imports that are still to come, here and in the processes that this one starts."""
    chosen = options().union(more_options)
    os.environ.update(variables(chosen, os.getenv("PYTHONPATH")))
    _add_finder(_PeerFinder())
    if "wandb" in chosen:
        _add_finder(_WandbFinder())
        if not os.getenv("WANDB_API_KEY"):  # without one, some trainers skip wandb or stop
            os.environ["WANDB_API_KEY"] = _MADE_UP_KEY
    if "monitor" in chosen:
        os.environ["AIOTB_RUN_MONITOR"] = "with the console"  # the spaces are for accelerate too
    for name in sys.modules.keys() & {_RAY_JOBS, _RAY_SUBMISSIONS}:
        _AFTER_IMPORT[name](sys.modules[name])


def stand_in_for(module_name: str) -> type:
    """aiotb's class for a module of `STAND_INS`."""
    stand_in: type = import_module(STAND_INS[module_name]).SummaryWriter
    return stand_in


def _add_finder(finder: Any) -> None:
    """This file may be loaded twice, by its path and by its name, so classes go by their names."""
    if not any(type(each).__name__ == type(finder).__name__ for each in sys.meta_path):
        sys.meta_path.insert(0, finder)


def _replace_writer(module: ModuleType) -> None:
    try:
        vars(module)["SummaryWriter"] = stand_in_for(module.__name__)
    except ImportError as error:
        stays = f"{sys.executable} keeps the SummaryWriter of {module.__name__}"
        print(f"aiotb: warning: {stays}: {error}", file=sys.stderr)


def _reach_rays_workers(module: ModuleType) -> None:
    """Add the patch to each job's `runtime_env`.

    The workers of a cluster that was running already inherit nothing else from the driver. Ray
    calls this method after it has merged the program's `runtime_env` with a submitted job's.
    """
    stock = module.JobConfig.set_runtime_env
    if stock.__module__ != _RAY_JOBS:
        return  # it has been replaced already

    def set_runtime_env(job: Any, runtime_env: Any, *arguments: Any, **keywords: Any) -> None:
        stock(job, _with_the_patch(runtime_env), *arguments, **keywords)

    module.JobConfig.set_runtime_env = set_runtime_env


def _reach_submitted_jobs(module: ModuleType) -> None:
    """`ray job submit` has the cluster start the driver, which inherits nothing from here."""
    stock = module.JobSubmissionClient.submit_job
    if stock.__module__ != _RAY_SUBMISSIONS:
        return  # it has been replaced already

    def submit_job(client: Any, *, runtime_env: Any = None, **keywords: Any) -> Any:
        return stock(client, runtime_env=_with_the_patch(runtime_env), **keywords)

    module.JobSubmissionClient.submit_job = submit_job


def _with_the_patch(runtime_env: Any) -> dict[str, Any]:
    runtime_env = dict(runtime_env or {})
    theirs = runtime_env.get("env_vars") or {}
    python_path = theirs.get("PYTHONPATH", "${PYTHONPATH}")  # each worker expands this
    return {**runtime_env, "env_vars": theirs | variables(options(), python_path)}


def _reach_deepspeeds_nodes(module: ModuleType) -> None:
    """On a node that has aiotb at another path, PYTHONPATH leads nowhere, so wandb must stop.

    DeepSpeed forwards only the variables that it lists, and not all of its versions quote them.
    """
    stock = module.main

    def main(*arguments: Any, **keywords: Any) -> Any:
        if "wandb" in options():  # no sooner, or accelerate would save a text without spaces
            module.EXPORT_ENVS.extend(_STOP_THE_REAL_WANDB)
            os.environ["WANDB_SUMMARY_WARNINGS"] = "install-aiotb-at-the-same-path-on-every-node"
        return stock(*arguments, **keywords)

    vars(module)["main"] = main


_AFTER_IMPORT = {
    **dict.fromkeys(STAND_INS, _replace_writer),
    _RAY_JOBS: _reach_rays_workers,
    _RAY_SUBMISSIONS: _reach_submitted_jobs,
    _DEEPSPEED: _reach_deepspeeds_nodes,
}


class _PeerFinder:
    """Finds the modules of `_AFTER_IMPORT` where the other finders would."""

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name not in _AFTER_IMPORT:
            return None
        for finder in sys.meta_path[sys.meta_path.index(self) + 1 :]:
            spec = finder.find_spec(name, path, target) if hasattr(finder, "find_spec") else None
            if spec is not None:
                spec.loader = _PeerLoader(spec.loader)  # type: ignore[assignment]
                return spec
        return None


class _PeerLoader:
    """Loads a peer's module with its own loader, and then changes it."""

    def __init__(self, loader: Any) -> None:
        self._loader = loader

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: ModuleType) -> None:
        self._loader.exec_module(module)
        _AFTER_IMPORT[module.__name__](module)


class _WandbFinder:
    """Finds and loads `wandb` and all its parts, whether or not it is installed.

    Where aiotb is missing the import fails, and nothing is uploaded.
    """

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        # `from wandb import x` asks for an x that the stand-in lacks under the stand-in's own name.
        package, _, last = name.rpartition(".")
        is_below = package == _WANDB and last not in _MODULES_OF_OLD_PICKLES
        is_lacking = is_below and not PathFinder.find_spec(name, path)
        if not is_lacking and name.partition(".")[0] not in _WANDBS_PACKAGES:
            return None
        return ModuleSpec(name, self, is_package=name != "wandb.__main__")  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        _wandb_disguise().load(module)

    def get_code(self, name: str) -> Any:
        """What `python -m wandb` runs."""
        return compile("from wandb.cli.cli import cli; cli()", name, "exec")

    def find_distributions(self, context: Any) -> Iterator[object]:
        """Lightning and accelerate ask `importlib.metadata` whether wandb is installed."""
        if context.name == "wandb":
            yield _wandb_disguise().Distribution()


def _wandb_disguise() -> ModuleType:
    return import_module(f"{_WANDB}.disguise")
