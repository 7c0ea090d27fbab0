"""`sync_tensorboard`: what the program's `SummaryWriter`s log goes into the current run as well.

Each writer still writes its own files, where the program and TensorBoard expect them. Their names
end in the run's id, and by that the reader knows not to list their folder as a second run.
"""

import functools
import os
from collections.abc import Callable, Mapping
from pathlib import PurePath
from time import time
from typing import Any

from aiotb.format import events
from aiotb.format.draft import Draft
from aiotb.format.schema import Event, Message
from aiotb.integrations import patching
from aiotb.integrations.summary_writer.targets import Mirrors, Moment
from aiotb.integrations.wandb.runs import Run, active, flush, log_synced
from aiotb.integrations.wandb.values import Record
from aiotb.pickles import restore
from aiotb.settings import inputs
from aiotb.storage import naming


class _Syncing:
    """The writers of one run. With several folders, each one's name goes in front of its tags."""

    def __init__(self, run: Run) -> None:
        self.run = run
        self._folders: set[str] = set()

    def __call__(self, folder: str) -> "RunMirror | None":
        folder = os.path.abspath(folder)  # of a URL too, since only its last names count
        if PurePath(folder).is_relative_to(self.run.dir):
            return None  # its files are the run's already
        self._folders.add(folder)
        return RunMirror(self.run, lambda: self._prefix_of(folder))

    def _prefix_of(self, folder: str) -> str:
        if _root and PurePath(folder).is_relative_to(_root):
            depth = len(PurePath(_root).parts)
        else:
            depth = len(PurePath(os.path.commonpath(self._folders)).parts)
        return "".join(f"{name}/" for name in PurePath(folder).parts[depth:])


_root: str | None = None  # what `patch` was given, until `unpatch`


def patch(*_arguments: Any, root_logdir: str = "", **_options: Any) -> None:
    """`wandb.tensorboard.patch`: sync from now on, with tags named by their folder below a root."""
    global _root
    _root = root_logdir and os.path.abspath(root_logdir)
    choose_run()


def unpatch() -> None:
    global _root
    _root = None
    choose_run()


def choose_run() -> None:
    """New writers log to the latest run that syncs."""
    runs = [run for run in active if run.settings.sync_tensorboard or _root is not None]
    if not runs or runs[-1].disabled:
        Mirrors.of_folder = None
    elif getattr(Mirrors.of_folder, "run", None) is not runs[-1]:
        Mirrors.of_folder = _Syncing(runs[-1])
        patching.patch()


class RunMirror:
    """One writer's `Mirror`. Its prefix is settled by its first point, when its peers exist too."""

    def __init__(self, run: Run, prefix: str | Callable[[], str]) -> None:
        self._run, self._prefix = run, prefix
        self.filename_suffix = f".wandb-{naming.portable_part(run.id)}"

    def __reduce__(self) -> tuple[Any, ...]:
        return restore, ("wandb mirror", self._run, self._name("", None))

    def scalar(self, tag: str, value: Any, at: Moment) -> None:
        self._log(tag, inputs.real(value), at)

    def record(self, tag: str, kind: str, draft: Draft, at: Moment) -> None:
        if kind == "scalar":
            self.event(draft.encode(tag), at)
        else:
            self._log(tag, Record(kind, draft, None), at)

    def event(self, event: Message, at: Moment) -> None:
        for value in event.summary.value:
            kind = events.kind_of(value, value.metadata.plugin_data.plugin_name)
            if kind == "scalar" and (number := events.number_of(value)) is not None:
                self._log(value.tag, number, at)
            elif kind not in (None, "scalar"):
                copy = Event(summary={"value": [value]})
                draft = Draft(copy.ByteSize(), functools.partial(_retagged, copy))
                self._log(value.tag, Record(str(kind), draft, None), at)

    def hparams(self, hparams: Mapping[str, Any]) -> None:
        self._run.config.setdefaults(hparams)

    def flush(self) -> None:
        flush(self._run)

    def _log(self, tag: str, value: float | Record, at: Moment) -> None:
        wall_time = time() if at.walltime is None else at.walltime
        log_synced(self._run, {self._name(tag, at.sub_run): value}, at.step, wall_time)

    def _name(self, tag: str, sub_run: str | None) -> str:
        if not isinstance(self._prefix, str):
            self._prefix = self._prefix()
        return f"{self._prefix}{sub_run}/{tag}" if sub_run else f"{self._prefix}{tag}"


def _retagged(event: Message, tag: str) -> Message:
    event.summary.value[0].tag = tag
    return event
