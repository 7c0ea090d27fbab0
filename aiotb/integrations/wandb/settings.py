"""The settings of a run: from `init`'s arguments, its `settings=`, `setup` or the environment."""

import os
from collections.abc import Mapping
from typing import Any

from aiotb.integrations.wandb.errors import UsageError

# The settings that matter without a service, and the variable that gives each its default.
_VARIABLES = {
    "config_paths": "WANDB_CONFIG_PATHS",
    "console": "WANDB_CONSOLE",
    "entity": "WANDB_ENTITY",
    "fork_from": "WANDB_FORK_FROM",
    "mode": "WANDB_MODE",
    "project": "WANDB_PROJECT",
    "reinit": "WANDB_REINIT",
    "resume": "WANDB_RESUME",
    "resume_from": "WANDB_RESUME_FROM",
    "root_dir": "WANDB_DIR",
    "run_group": "WANDB_RUN_GROUP",
    "run_id": "WANDB_RUN_ID",
    "run_job_type": "WANDB_JOB_TYPE",
    "run_name": "WANDB_NAME",
    "run_notes": "WANDB_NOTES",
    "run_tags": "WANDB_TAGS",
}
_CHOICES = {
    "mode": ("online", "offline", "disabled", "shared", "dryrun", "run"),
    "reinit": (True, False, "default", "return_previous", "finish_previous", "create_new"),
    "resume": (True, False, "allow", "must", "never", "auto"),
}


class Settings:
    """Takes any of wandb's settings as keywords. One that was not given reads as None."""

    def __init__(self, **settings: Any) -> None:
        vars(self).update(settings)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        return None

    def update_from_dict(self, settings: Mapping[str, Any]) -> None:
        """Set each of these that is not None."""
        vars(self).update({name: value for name, value in settings.items() if value is not None})


defaults = Settings()
"""What `wandb.setup` was given."""


def resolved(settings: Settings | Mapping[str, Any] | None, **arguments: Any) -> Settings:
    """The settings that hold for a new run. `arguments` are `init`'s, under the settings' names."""
    values: dict[str, Any] = {name: os.getenv(each) or None for name, each in _VARIABLES.items()}
    given = vars(settings) if isinstance(settings, Settings) else settings or {}
    for source in (vars(defaults), given, arguments):
        values.update({name: value for name, value in source.items() if value is not None})
    for name, choices in _CHOICES.items():
        if values[name] not in (None, *choices):
            raise UsageError(f"{name} must be one of {choices}, not {values[name]!r}")
    for name in ("config_paths", "run_tags"):
        if isinstance(values[name], str):
            values[name] = values[name].split(",")
    if sum(bool(values[name]) for name in ("fork_from", "resume", "resume_from")) > 1:
        raise UsageError("give only one of fork_from, resume and resume_from")
    return Settings(**values)
