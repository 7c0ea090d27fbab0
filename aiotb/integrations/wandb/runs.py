"""`wandb.Run`: a history, a config and a summary over one `SyncLogger`.

Any thread may use a run. So may another process, to which it was forked or pickled: at its first
call there the run *settles in*, which gives it a lock of its own and the next free step.
"""

import atexit
import multiprocessing.util
import os
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from types import TracebackType
from typing import Any, Self

from aiotb.integrations.wandb.configs import Config, Summary, store_as_hparams
from aiotb.integrations.wandb.errors import UsageError
from aiotb.integrations.wandb.folders import Label, Place
from aiotb.integrations.wandb.history import History
from aiotb.integrations.wandb.metrics import Metric
from aiotb.integrations.wandb.service import RUN_CALLS, Unavailable
from aiotb.integrations.wandb.settings import Settings
from aiotb.integrations.wandb.values import row_of
from aiotb.loggers.blocking import SyncLogger, blocking_view
from aiotb.pickles import restore
from aiotb.pipeline.launch import open_session
from aiotb.reading.opened import open_run
from aiotb.settings import inputs
from aiotb.settings.options import Options

_EDITABLE = ("name", "notes", "tags")  # what a program may assign to, of the label's fields


class Run:
    """One run, as `init` returns it.

    It has wandb's attributes: `id`, `name`, `project`, `entity`, `group`, `job_type`, `notes`,
    `tags`, `start_time`, `dir`, `resumed`, `config` and `summary`.
    """

    url = project_url = sweep_id = sweep_url = None
    offline = True

    def __init__(
        self,
        place: Place,
        settings: Settings,
        config: dict[str, Any],
        allow_val_change: bool,
        on_finish: Callable[["Run"], None],
    ) -> None:
        if place.is_resumed:
            config = _stored_config(place) | config
        logger = _open_logger(place, settings.mode, config)
        self._assemble(place, settings, logger, config, allow_val_change, on_finish)
        self._settle_in(has_history=place.is_resumed)
        if place.rewind_to is not None:
            self._history.step = place.rewind_to + 1

    def _assemble(
        self,
        place: Place,
        settings: Settings,
        logger: SyncLogger,
        config: dict[str, Any],
        allow_val_change: bool,
        on_finish: Callable[["Run"], None],
    ) -> None:
        self.dir = str(place.folder)
        self.resumed = place.is_resumed
        self.disabled: bool = settings.mode == "disabled"
        self.settings = settings
        self._place, self._logger, self._on_finish = place, logger, on_finish
        self._is_finished = self._is_config_unstored = False
        self._pid: int | None = None  # of the process in which the run has settled
        self._history = History(logger)
        self.config = Config(config, self._note_config_change, allow_val_change)
        self.summary = Summary(self._history.summary, self._store_summary)

    def __repr__(self) -> str:
        return f"<wandb run {self.id} in {self.dir!r}>"

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        self._finish(error)

    def __getattr__(self, name: str) -> Any:
        if name in RUN_CALLS:
            return Unavailable(name)
        if name.startswith("_") or not hasattr(self._place.label, name):
            raise AttributeError(f"aiotb's wandb.Run has no attribute {name!r}")
        value = getattr(self._place.label, name)
        return self.id if name == "name" and value is None else value

    def __setattr__(self, name: str, value: Any) -> None:
        if name not in _EDITABLE:
            super().__setattr__(name, value)
            return
        setattr(self._place.label, name, value)
        if not self.disabled:
            self._place.label.save(self._place.folder)

    @property
    def step(self) -> int:
        """The step that the next `log` adds to."""
        return self._history.step

    @property
    def path(self) -> str:
        """The run as wandb names it: "entity/project/id"."""
        return "/".join(filter(None, (self.entity, self.project, self.id)))

    def log(
        self, data: Mapping[str, Any], step: int | None = None, commit: bool | None = None
    ) -> None:
        """Add values to the open step, or to a later `step`. An earlier `step` is ignored.

        `commit` ends the step. That is the default, unless `step` is given.
        """
        if not isinstance(data, Mapping):
            raise TypeError(f"wandb.log takes a mapping, not {type(data).__name__}")
        for key in data:
            if not isinstance(key, str):
                raise TypeError(f"the keys given to wandb.log must be strings, unlike {key!r}")
        row = row_of(data)
        step = None if step is None else inputs.integer(step)
        with self._in_use():
            self._store_config()
            self._history.log(row, step, commit)

    def define_metric(
        self,
        name: str,
        step_metric: str | Metric | None = None,
        step_sync: bool | None = None,
        hidden: bool | None = None,
        summary: str | None = None,
        overwrite: bool | None = None,
        *,
        goal: str | None = None,
    ) -> Metric:
        """Give a key, or with a final "*" all that begin so, an x axis and a kind of summary."""
        axis = step_metric.name if isinstance(step_metric, Metric) else step_metric
        summaries = tuple(summary.lower().split(",")) if summary else ()
        with self._in_use():
            return self._history.define(Metric(name, axis, summaries, goal), bool(overwrite))

    def finish(self, exit_code: int | None = None, quiet: bool | None = None) -> None:
        """Write what is left and end the run: as failed, if `exit_code` is not 0."""
        self._finish(SystemExit(exit_code) if exit_code else None)

    def get_url(self) -> None:
        """None, as for any offline run."""

    def _label(self, *_arguments: Any, **_options: Any) -> None:
        """Private in wandb, where it reports usage. The Trainer calls it."""

    @property
    def _attach_id(self) -> Self:
        """Lightning pickles this for a spawned process, which gives it to `wandb._attach`."""
        return self

    def _finish(self, error: BaseException | None) -> None:
        if self._is_finished:
            return
        with self._in_use():
            self._write_the_rest()
            self._is_finished = True
        self._on_finish(self)
        self._logger.__exit__(None if error is None else type(error), error, None)

    def _note_config_change(self) -> None:
        """Programs set one key at a time, so the whole config is stored only by the next `log`."""
        self._is_config_unstored = True

    def _store_config(self) -> None:
        if self._is_config_unstored:
            self._is_config_unstored = False
            store_as_hparams(self.config, self._logger)

    def _store_summary(self, values: Mapping[str, Any]) -> None:
        with self._in_use():
            self._history.store_summary(values)

    @contextmanager
    def _in_use(self) -> Iterator[None]:
        """Hold the run's lock, after settling in if this process is new. The run must be open."""
        if self._pid != os.getpid():
            self._history.forget_open_row()
            self._settle_in(has_history=not self.disabled)
        with self._lock:
            if self._is_finished:
                raise UsageError(f"the run {self.id} has finished: call wandb.init for a new one")
            yield

    def _settle_in(self, has_history: bool) -> None:
        self._lock = threading.RLock()
        self._pid = os.getpid()
        if has_history:
            self._history.continue_stored_run()
        # The logger closes itself at exit, with the right status, but knows of no open row.
        # multiprocessing's children skip `atexit`, and run their finalizers instead.
        atexit.register(self._write_the_rest)
        self._finalizer = multiprocessing.util.Finalize(None, self._write_the_rest, exitpriority=0)

    def _write_the_rest(self) -> None:
        """This runs once in each process that uses the run: at `finish`, or else at exit."""
        if self._pid == os.getpid():
            atexit.unregister(self._write_the_rest)
            self._finalizer.cancel()
            with self._lock:
                self._store_config()
                self._history.finish()

    def __reduce__(self) -> tuple[Any, ...]:
        data = {
            "folder": self.dir,
            "label": asdict(self._place.label),
            "is_resumed": self.resumed,
            "is_finished": self._is_finished,
            "settings": vars(self.settings),
            "logger": self._logger,
            "config": self.config.as_dict(),
            "allow_val_change": vars(self.config)["_allows_changes"],
            "is_config_unstored": self._is_config_unstored,
            "history": self._history.as_plain_data(),
        }
        return restore, ("wandb run", data)


def restored_run(data: dict[str, Any], on_finish: Callable[[Run], None]) -> Run:
    """The run of a pickle. It settles in at its first call."""
    run = Run.__new__(Run)
    place = Place(Path(data["folder"]), Label(**data["label"]), data["is_resumed"])
    run._assemble(
        place,
        Settings(**data["settings"]),
        data["logger"],
        data["config"],
        data["allow_val_change"],
        on_finish,
    )
    run._history.take_up(data["history"])
    run._is_finished, run._is_config_unstored = data["is_finished"], data["is_config_unstored"]
    return run


def _stored_config(place: Place) -> dict[str, Any]:
    try:
        return open_run(place.folder).hparams
    except FileNotFoundError:  # it ended before it wrote anything
        return {}


def _open_logger(place: Place, mode: str | None, config: dict[str, Any]) -> SyncLogger:
    """Programs written for wandb do not expect `log` to raise, nor their ranks to be merged."""
    if mode == "disabled":
        return blocking_view(open_session(place.folder, Options(silent=True)))
    return SyncLogger(
        place.folder,
        layout="split",
        mode="append" if mode == "shared" and place.is_resumed else "resume",
        rewind_to=place.rewind_to,
        hparams=config or None,
        on_error="warn",
        rank=0,
        world_size=1,
    )
