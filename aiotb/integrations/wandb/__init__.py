"""The logging part of wandb's API, over a local run. Nothing is sent anywhere.

Use it as `from aiotb.integrations import wandb`, or leave `import wandb` as it is and start the
program with `aiotb run --wandb`. This file keeps the current run, to which its functions go.
"""

import os
import sys
from collections.abc import Mapping, Sequence
from types import SimpleNamespace
from typing import Any

from aiotb.integrations.wandb import disguise, service, syncing
from aiotb.integrations.wandb import errors as errors
from aiotb.integrations.wandb.configs import Config as Config
from aiotb.integrations.wandb.configs import first_config
from aiotb.integrations.wandb.errors import CommError as CommError
from aiotb.integrations.wandb.errors import Error, UsageError
from aiotb.integrations.wandb.media import Audio, Histogram, Html, Image, Table, Video
from aiotb.integrations.wandb.metrics import Metric
from aiotb.integrations.wandb.runs import AlertLevel, Run, active, opened_run, restored_run
from aiotb.integrations.wandb.service import Artifact
from aiotb.integrations.wandb.settings import Settings, defaults, resolved

__all__ = [
    "AlertLevel",
    "Artifact",
    "Audio",
    "Error",
    "Histogram",
    "Html",
    "Image",
    "Run",
    "Settings",
    "Table",
    "UsageError",
    "Video",
    "alert",
    "config",
    "define_metric",
    "finish",
    "init",
    "log",
    "login",
    "mark_preempting",
    "run",
    "summary",
]
__version__ = disguise.VERSION

_PARTS = {
    *("apis", "data_types", "env", "integration", "plot", "sdk", "util", "wandb_run"),
    *("cli", "docker", "jupyter", "profiler", "proto", "tensorboard", "wandb_sdk"),
    *("catboost", "gym", "keras", "lightgbm", "sklearn", "tensorflow", "xgboost"),
}


class _BeforeInit:
    """Stands for the config and the summary while there is no current run."""

    def _refuse(self, *_arguments: object) -> Any:
        raise Error("call wandb.init before using wandb.config or wandb.summary")

    __getitem__ = __setitem__ = __setattr__ = _refuse

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        self._refuse()


run: Run | None = None
"""The current run."""
config: Any = _BeforeInit()
"""The current run's config."""
summary: Any = _BeforeInit()
"""The current run's summary."""


def init(
    entity: str | None = None,
    project: str | None = None,
    dir: str | os.PathLike[str] | None = None,
    id: str | None = None,
    name: str | None = None,
    notes: str | None = None,
    tags: Sequence[str] | None = None,
    config: Any = None,
    *,
    config_exclude_keys: Sequence[str] | None = None,
    config_include_keys: Sequence[str] | None = None,
    allow_val_change: bool | None = None,
    group: str | None = None,
    job_type: str | None = None,
    mode: str | None = None,
    reinit: bool | str | None = None,
    resume: bool | str | None = None,
    resume_from: str | None = None,
    fork_from: str | None = None,
    sync_tensorboard: bool | None = None,
    settings: Settings | Mapping[str, Any] | None = None,
    **others: Any,
) -> Run:
    """Begin a run in `<dir or "runs">/<project>/<name>`, or open the one that has this `id`.

    While a run is active this returns that one, unless `reinit` says otherwise. With
    `sync_tensorboard`, each `SummaryWriter` that is made from now on logs to the run too. wandb's
    other arguments are about its service, and are ignored.
    """
    chosen = resolved(
        settings,
        entity=entity,
        project=project,
        root_dir=dir,
        run_id=id,
        run_name=name,
        run_notes=notes,
        run_tags=tags,
        run_group=group,
        run_job_type=job_type,
        mode=mode,
        reinit=reinit,
        resume=resume,
        resume_from=resume_from,
        fork_from=fork_from,
        sync_tensorboard=sync_tensorboard or others.get("tensorboard"),
    )
    in_notebook = "ipykernel" in sys.modules  # where wandb lets a cell be run again
    reinit = in_notebook if chosen.reinit in (None, "default") else chosen.reinit
    if reinit in (True, "finish_previous"):
        for each in active.copy():
            each.finish()
    elif active and reinit != "create_new":
        if chosen.resume == "must":
            raise UsageError(f"cannot resume a run while {active[-1].id} is active: finish it")
        return active[-1]
    if others.get("monitor_gym"):
        service.warn_once("wandb.init ignores monitor_gym under aiotb: no videos are collected.")
    first = first_config(
        None if isinstance(config, _BeforeInit) else config,
        chosen.config_paths or (),
        allow_val_change or in_notebook,
        config_include_keys,
        config_exclude_keys,
    )
    new = opened_run(chosen, first, _forget)
    active.append(new)
    if reinit != "create_new":
        _make_current(new)
    syncing.choose_run()
    return new


def log(
    data: Mapping[str, Any],
    step: int | None = None,
    commit: bool | None = None,
    sync: object = None,
) -> None:
    """`Run.log` of the current run."""
    _current("log").log(data, step, commit)


def define_metric(name: str, *arguments: Any, **options: Any) -> Metric:
    """`Run.define_metric` of the current run."""
    return _current("define_metric").define_metric(name, *arguments, **options)


def alert(title: str, text: str, *arguments: Any, **options: Any) -> None:
    """`Run.alert` of the current run."""
    _current("alert").alert(title, text, *arguments, **options)


def mark_preempting() -> None:
    """`Run.mark_preempting` of the current run."""
    _current("mark_preempting").mark_preempting()


def finish(exit_code: int | None = None, quiet: bool | None = None) -> None:
    """Finish the current run, if there is one."""
    if run is not None:
        run.finish(exit_code)


join = finish  # its older name


def setup(settings: Settings | None = None) -> SimpleNamespace:
    """Give the runs that this process begins from now on these settings by default."""
    defaults.update_from_dict(vars(settings or Settings()))
    return SimpleNamespace(settings=defaults)


def login(*_arguments: Any, **_options: Any) -> bool:
    """Succeed at once. The key is neither used nor kept."""
    return True


def _current(call: str) -> Run:
    if run is None:
        raise Error(f"call wandb.init before wandb.{call}")
    return run


def _make_current(new: Run | None) -> None:
    global run, config, summary
    run = new
    config = _BeforeInit() if new is None else new.config
    summary = _BeforeInit() if new is None else new.summary


def _forget(finished: Run) -> None:
    if finished in active:
        active.remove(finished)
        syncing.choose_run()
    if finished is run:
        _make_current(None)


def _restored_run(data: dict[str, Any]) -> Run:
    """What `aiotb.pickles` calls."""
    return restored_run(data, _forget)


def _attach(attach_id: Run) -> Run:
    """Private in wandb. Lightning calls it in a spawned process, with `Run._attach_id`."""
    _make_current(attach_id)
    return attach_id


def __getattr__(name: str) -> Any:
    if name in _PARTS:
        return disguise.part(f"wandb.{name}")
    return service.module_attribute(name)
