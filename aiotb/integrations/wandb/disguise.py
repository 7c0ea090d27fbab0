"""What it takes for the stand-in to pass as the package `wandb`: its inner modules and its version.

Programs import from deep inside wandb, often for a type or for a feature that they never use. So
every inner module exists. What the stand-in does not have is a placeholder there.
"""

import functools
import importlib.metadata
import json
import os
import sys
from pathlib import Path
from types import ModuleType
from typing import Any

from aiotb.integrations.wandb import errors, media, syncing
from aiotb.integrations.wandb.configs import Config
from aiotb.integrations.wandb.folders import generate_id
from aiotb.integrations.wandb.media import Table
from aiotb.integrations.wandb.runs import AlertLevel, Run
from aiotb.integrations.wandb.service import Artifact, Unavailable, placeholder
from aiotb.integrations.wandb.settings import Settings

VERSION = "0.32.0"  # the wandb that this was compared with; programs check it for features


def _the_table(table: Table, *_arguments: Any, **_options: Any) -> Table:
    """Only wandb's web app draws its charts, so a chart of a table is just the table."""
    return table


def _command() -> None:
    """The command `wandb`. Launch scripts log in and choose a mode with it, and need do neither."""
    if not {"login", "online", "offline", "--version"} & set(sys.argv[1:2]):
        sys.exit("under aiotb, the command `wandb` only takes login, online and offline")


def _set_variable(name: str, value: str) -> None:
    os.environ[name] = value


_CLASSES = (
    *(AlertLevel, Artifact, Config, Run, Settings, Table),
    *(media.Audio, media.Histogram, media.Html, media.Image, media.Video, media.WBValue),
    *(errors.AuthenticationError, errors.CommError, errors.ConfigError),
    *(errors.Error, errors.UsageError),
)
# wandb offers each of these under several paths, which change between its versions.
_IN_EVERY_PART = {each.__name__: each for each in (*_CLASSES, generate_id)}
_SYNCING = {"patch": syncing.patch, "unpatch": syncing.unpatch}
_IN_ONE_PART: dict[str, dict[str, Any]] = {
    "wandb.cli.cli": {"cli": _command},
    "wandb.env": {
        "set_entity": functools.partial(_set_variable, "WANDB_ENTITY"),
        "set_project": functools.partial(_set_variable, "WANDB_PROJECT"),
    },
    "wandb.plot": dict.fromkeys(("bar", "histogram", "line", "scatter"), _the_table),
    "wandb.tensorboard": _SYNCING,
    "wandb.integration.tensorboard": _SYNCING,
    "wandb.util": {"json_dumps_safer": functools.partial(json.dumps, default=str)},
}


class _Part(ModuleType):
    """An inner module of wandb. A name in it may be used as a module or as a function."""

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        if name in _IN_EVERY_PART:
            return _IN_EVERY_PART[name]
        if self.__name__ == "wandb.env" and name.isupper():
            return f"WANDB_{name}"
        path = f"{self.__name__}.{name}"
        return placeholder(path) if name[0].isupper() else part(path)

    def __call__(self, *arguments: Any, **options: Any) -> Any:
        return Unavailable(self.__name__.removeprefix("wandb."))(*arguments, **options)


@functools.cache
def part(name: str) -> ModuleType:
    """The inner module of this full name."""
    module = _Part(name)
    vars(module).update(_IN_ONE_PART.get(name, {}), __path__=[])
    return module


def load(blank: ModuleType) -> None:
    """Put the stand-in, or one of its parts, in the place of a module that is being imported."""
    name, stand_in = blank.__name__, __name__.rpartition(".")[0]
    if name == "wandb":
        sys.modules[name] = sys.modules[stand_in]
    elif name.startswith(stand_in):
        sys.modules[name] = getattr(part("wandb"), name.rpartition(".")[2])
    else:
        sys.modules[name] = part(name)
        part(name).__spec__ = blank.__spec__


class Distribution(importlib.metadata.Distribution):
    """What `importlib.metadata` finds for "wandb"."""

    def read_text(self, filename: str) -> str | None:
        if filename != "METADATA":
            return None
        return f"Metadata-Version: 2.1\nName: wandb\nVersion: {VERSION}\n"

    def locate_file(self, path: str | os.PathLike[str]) -> Path:
        return Path(__file__).parent / path
