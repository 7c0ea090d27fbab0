"""`wandb.Run`: a history, a config and a summary over one session.

Any thread may use a run. So may another process, to which it was forked or pickled: at its first
call there the run *settles in*, which gives it a lock of its own and the next free step.
"""

import atexit
import contextlib
import enum
import math
import multiprocessing.util
import os
import sys
import threading
from collections.abc import Callable, Iterator, Mapping
from dataclasses import asdict
from datetime import timedelta
from pathlib import Path
from time import monotonic, time
from types import TracebackType
from typing import Any, Self

from aiotb.format.points import ALERTS
from aiotb.format.secrets import masked
from aiotb.integrations.wandb.configs import Config, Edits, Summary, as_hparams
from aiotb.integrations.wandb.errors import UsageError
from aiotb.integrations.wandb.folders import Description, Place, placing
from aiotb.integrations.wandb.history import History
from aiotb.integrations.wandb.metrics import Metric
from aiotb.integrations.wandb.service import RUN_CALLS, Unavailable
from aiotb.integrations.wandb.settings import Settings
from aiotb.integrations.wandb.values import Row, row_of
from aiotb.pickles import restore
from aiotb.pipeline.caller.session import Session
from aiotb.pipeline.caller.waiting import block
from aiotb.pipeline.launch import open_session
from aiotb.pipeline.monitor import start_monitor
from aiotb.reading.opened import open_run
from aiotb.settings import inputs
from aiotb.settings.options import Monitor, Options

_EDITABLE = ("name", "notes", "tags")  # what a program may assign to, of the description's fields
# Programs use these too, although some are private in wandb or have left it.
_OTHER_NAMES = {
    "_settings": "settings",
    "_step": "step",
    "config_static": "config",
    "sync_dir": "dir",
    "join": "finish",
    "get_project_url": "get_url",
    "get_sweep_url": "get_url",
}
_LONGEST_WAIT_FOR_A_CALL = 1  # seconds, when SIGTERM comes in the middle of one

active: list["Run"] = []  # the runs that this process began and has not finished, oldest first
if sys.platform != "win32":
    os.register_at_fork(after_in_child=active.clear)  # there, `init` begins a run of its own


class AlertLevel(enum.Enum):
    """How grave an alert is."""

    INFO = "INFO"
    WARN = "WARN"
    ERROR = "ERROR"


class Run:
    """One run, as `init` returns it.

    It has wandb's attributes: `id`, `name`, `project`, `entity`, `group`, `job_type`, `notes`,
    `tags`, `start_time`, `dir`, `resumed`, `config` and `summary`.
    """

    url = project_url = sweep_id = sweep_url = None
    offline = True
    _note_config_change = None  # old pickles ask for this

    def __init__(
        self,
        place: Place,
        settings: Settings,
        history: History,
        config: Config,
        on_finish: Callable[["Run"], None],
    ) -> None:
        self.dir = str(place.folder)
        self.resumed = place.is_resumed and settings.fork_from is None
        self.disabled: bool = settings.mode == "disabled"
        self.settings, self.config = settings, config
        self.summary = Summary(history.summary, self._store_summary)
        self._place, self._history, self._on_finish = place, history, on_finish
        self._edits = Edits(config)
        self._is_finished = False
        self.starting_step = history.step
        self._pid: int | None = None  # of the process in which the run has settled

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
        if name in _OTHER_NAMES:
            return getattr(self, _OTHER_NAMES[name])
        if name in RUN_CALLS:
            return Unavailable(name)
        if name.startswith("_") or not hasattr(self._place.description, name):
            raise AttributeError(f"aiotb's wandb.Run has no attribute {name!r}")
        value = getattr(self._place.description, name)
        return self.id if name == "name" and value is None else value

    def __setattr__(self, name: str, value: Any) -> None:
        if name not in _EDITABLE:
            super().__setattr__(name, value)
            return
        setattr(self._place.description, name, tuple(value or ()) if name == "tags" else value)
        if not self.disabled:
            self._place.description.save(self._place.folder)

    @property
    def step(self) -> int:
        """The step that the next `log` adds to."""
        return self._history.step

    @property
    def path(self) -> str:
        """The run as wandb names it: "entity/project/id"."""
        return "/".join(filter(None, (self.entity, self.project, self.id)))

    def log(
        self,
        data: Mapping[str, Any],
        step: int | None = None,
        commit: bool | None = None,
        sync: object = None,
    ) -> None:
        """Add values to the open step, or to `step`. Unlike wandb, this keeps an earlier one too.

        `commit` ends the step. That is the default, unless `step` is given. `sync` is ignored.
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
        metric = Metric(name, axis, summaries, goal, step_sync is not False)
        with self._in_use():
            return self._history.define(metric, bool(overwrite))

    def alert(
        self,
        title: str,
        text: str,
        level: str | AlertLevel | None = None,
        wait_duration: float | timedelta | None = None,
    ) -> None:
        """Store a problem for `aiotb check --follow` to tell.

        The same title is passed over for `wait_duration`, by default a minute.
        """
        level = AlertLevel(level or AlertLevel.INFO)
        wait = (
            wait_duration.total_seconds() if isinstance(wait_duration, timedelta) else wait_duration
        )
        with self._in_use():
            if monotonic() - self._alerted.get(title, -math.inf) < (60 if wait is None else wait):
                return
            self._alerted[title] = monotonic()
            said = masked(f"{level.value}: {' '.join(str(title).split())}\n\n{text}")
            self._history.write(row_of({ALERTS.name: said}), self._history.step, time())
        flush(self)

    def mark_preempting(self) -> None:
        """Say that the job is being preempted. However it ends from now on, it was interrupted."""
        with self._in_use():
            self._history.session.mark_interrupted()

    def finish(self, exit_code: int | None = None, quiet: bool | None = None) -> None:
        """Write what is left and end the run: as failed, if `exit_code` is not 0."""
        self._finish(SystemExit(exit_code) if exit_code else None)

    def get_url(self) -> None:
        """None, as for any offline run."""

    def project_name(self) -> str:
        """The project, as older versions of wandb give it."""
        return str(self.project)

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
        self._history.session.close(leaving_with=error)

    def _store_config(self) -> None:
        """Programs set one key at a time, so the whole config is stored only by the next `log`."""
        if (hparams := self._edits.new_hparams()) is not None:
            self._history.store_hparams(hparams)

    def _store_summary(self, values: Mapping[str, Any]) -> None:
        with self._in_use():
            self._history.store_summary(values)

    @contextlib.contextmanager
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
        self._alerted: dict[str, float] = {}  # when, by title
        if has_history:
            self._history.continue_stored_run()
        # The session closes itself at exit, with the right status, but knows of no open row.
        # multiprocessing's children skip `atexit`, and run their finalizers instead.
        # SIGTERM skips both, and only the writer is left to ask.
        atexit.register(self._write_the_rest)
        self._finalizer = multiprocessing.util.Finalize(None, self._write_the_rest, exitpriority=0)
        self._history.session.writer.link.before_last_batch.append(self._write_unless_busy)

    def _write_the_rest(self) -> None:
        """This runs once in each process that uses the run: at `finish`, or else at exit."""
        if self._pid == os.getpid():
            atexit.unregister(self._write_the_rest)
            self._finalizer.cancel()
            with self._lock:
                self._store_config()
                self._history.finish()

    def _write_unless_busy(self) -> None:
        """This runs on the writer's thread, which must not wait long for a caller."""
        if not self._is_finished and self._lock.acquire(timeout=_LONGEST_WAIT_FOR_A_CALL):
            try:
                self._write_the_rest()
            finally:
                self._lock.release()

    def __reduce__(self) -> tuple[Any, ...]:
        data = {
            "folder": self.dir,
            "description": asdict(self._place.description),
            "is_resumed": self.resumed,
            "is_finished": self._is_finished,
            "settings": masked(vars(self.settings)),
            "session": self._history.session,
            "config": self.config,
            "history": self._history.as_plain_data(),
        }
        return restore, ("wandb run", data)

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Only old pickles have a state. Their config may not be filled yet."""
        vars(self).update(state, _edits=Edits(state["config"], is_stored=False))


def opened_run(settings: Settings, config: Config, on_finish: Callable[[Run], None]) -> Run:
    """Begin, resume or join the run that the settings name."""
    with placing(settings) as place:
        if place.is_resumed:
            config.setdefaults(open_run(place.folder, missing_ok=True).hparams)
        # Opening stores no hparams of an appender's, and would warn that a fork has other ones.
        hparams, stores_later = as_hparams(config), place.joins or settings.fork_from
        session = _open_session(place, settings, {} if stores_later else hparams)
    run = Run(place, settings, History(session), config, on_finish)
    run._settle_in(has_history=place.is_resumed)
    if stores_later and hparams:
        run._history.store_hparams(hparams)
    if place.last_kept is not None:
        run._history.step = place.last_kept + 1
    run.starting_step = run.step
    return run


def restored_run(data: dict[str, Any], on_finish: Callable[[Run], None]) -> Run:
    """The run of a pickle. It settles in at its first call."""
    place = Place(Path(data["folder"]), Description(**data["description"]), data["is_resumed"])
    history = History(data["session"])
    history.take_up(data["history"])
    run = Run(place, Settings(**data["settings"]), history, data["config"], on_finish)
    run._is_finished = data["is_finished"]
    return run


def log_synced(run: Run, row: Row, step: int, wall_time: float) -> None:
    """Log what a `SummaryWriter` was given. The writer may outlive the run."""
    with contextlib.suppress(UsageError), run._in_use():
        run._store_config()
        run._history.log_synced(row, step, wall_time)


def flush(run: Run) -> None:
    if not run._is_finished:
        block(run._history.session.flush())


def _open_session(place: Place, settings: Settings, hparams: dict[str, Any]) -> Session:
    """Programs written for wandb do not expect `log` to raise, nor their ranks to be merged."""
    options = Options(
        layout="split",
        mode="append" if place.joins else "resume",
        rewind_to=None if settings.fork_from else place.last_kept,
        hparams=hparams or None,
        on_error="warn",
        world_size=1,
        silent=settings.mode == "disabled",
    )
    session = open_session(place.folder, options)
    block(session.wait_until_open())
    wants_console = settings.console != "off"
    if not place.joins and (wants_console or not settings.x_disable_stats):
        start_monitor(session, Monitor(console=wants_console))
    return session
