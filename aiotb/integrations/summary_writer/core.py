"""What every `SummaryWriter` is built on: its life, its file writers and its sub-runs.

Subclasses of the stock writers rely on how their methods call each other, so ours do the same.
Leaving a `with` block calls `close`, and each record goes to what `_get_file_writer` returns.
"""

import os
import socket
import sys
import time
from collections.abc import Mapping, Sequence
from datetime import datetime
from functools import cache
from pathlib import PurePath
from types import SimpleNamespace, TracebackType
from typing import Any, Self

from aiotb.format.media.trials import trial
from aiotb.format.secrets import masked
from aiotb.integrations.summary_writer.targets import (
    FileWriter,
    ForeignTarget,
    Mirror,
    Mirrors,
    SessionTarget,
    Take,
)
from aiotb.pickles import is_for_another_process, restore
from aiotb.pipeline.caller.session import Session
from aiotb.pipeline.caller.waiting import Wait, block
from aiotb.pipeline.launch import open_session
from aiotb.pipeline.monitor import start_monitor
from aiotb.pipeline.shared.batch import Entry
from aiotb.settings import configs, inputs
from aiotb.settings.options import DEFAULT_INTERVAL, OnError, Options, monitor_from
from aiotb.storage import StorageOptions, store_at


class StandIn:
    """A base for classes that stand in for the `SummaryWriter` of `_stock_module`.

    Programs check `isinstance(writer, SummaryWriter)` before they log a picture. Our writers cannot
    extend the stock classes, which need not be installed. But when an object's type fails the
    check, `isinstance` asks its `__class__` too, and by then the program has imported that class.
    """

    _stock_module: str

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        own: type = type(self)
        if "_stock_module" not in vars(own):  # a user's subclass may rely on `self.__class__`
            return own
        stock = getattr(sys.modules.get(self._stock_module), "SummaryWriter", None)
        if not isinstance(stock, type) or issubclass(stock, StandIn) or issubclass(own, stock):
            return own
        return _extending_both(own, stock)  # type: ignore[arg-type, unused-ignore]

    def __reduce__(self) -> tuple[Any, ...]:
        """By default, pickle refuses an object whose `__class__` is not its type."""
        return restore, (type(self),), self.__getstate__()


@cache
def _extending_both(own: type, stock: type) -> type:
    return type(own.__name__, (own, stock), {"__module__": own.__module__})


# Takes the session's place in `add_scalar` while records must go to another file writer. Were it of
# a class of ours, Python 3.11 would look `_fast_path` up the slow way at every call.
_NO_FAST_PATH = SimpleNamespace(try_scalar=lambda *_: False)


class WriterCore(StandIn):
    """Opens, flushes and closes as the stock classes do."""

    all_writers: dict[str, Any]
    """The file writers of the log directory and of the sub-runs of `add_scalars`, by path."""
    _event_module: str
    """Where the stock library defines `Event`."""
    _leaving_with: BaseException | None = None
    _mirror: Mirror | None = None
    _fast_path: Session | SimpleNamespace = _NO_FAST_PATH

    def __init__(
        self,
        log_dir: str | os.PathLike[str] | None = None,
        comment: str = "",
        purge_step: int | None = None,
        max_queue: int = 10,
        flush_secs: float = 120,
        filename_suffix: str = "",
        *,
        flush_on_sigterm: bool = True,
        logdir: str | os.PathLike[str] | None = None,
        write_to_disk: bool = True,
        storage_options: StorageOptions | None = None,
        on_error: OnError = "raise",
    ) -> None:
        """Open `log_dir`, by default `runs/<date>_<host><comment>`.

        `purge_step` hides what the directory and its sub-runs hold from that step on, in both of
        TensorBoard's loaders. Another writer's run in a folder below is left alone. `max_queue`
        is ignored, and `flush_secs` can only shorten the interval. `logdir` and `write_to_disk`
        are tensorboardX's: without the latter, calls are checked and nothing is stored.
        `storage_options` go to the fsspec file system behind a URL. With `on_error="warn"`,
        failing storage never raises, even now, and the writer keeps trying.
        """
        self.log_dir = self.logdir = log_dir or logdir or dated_directory(comment)
        self.purge_step, self.max_queue, self.flush_secs = purge_step, max_queue, flush_secs
        self.filename_suffix = filename_suffix
        if "/" in filename_suffix or os.sep in filename_suffix or "\0" in filename_suffix:
            raise ValueError(
                f"filename_suffix cannot be part of a file's name: {filename_suffix!r}"
            )
        store = store_at(self.log_dir, storage_options)
        if Mirrors.of_folder and write_to_disk:
            self._mirror = Mirrors.of_folder(store.location)
        if self._mirror:
            filename_suffix += self._mirror.filename_suffix
        options = Options(
            layout="split",
            flush_interval=flush_secs if flush_secs < store.flush_interval else DEFAULT_INTERVAL,
            on_error=on_error,
            flush_on_sigterm=flush_on_sigterm,
            silent=not write_to_disk,
            verbatim=True,
            filename_suffix=filename_suffix,
            purge_step=None if purge_step is None else inputs.integer(purge_step, "purge_step"),
        )
        self._session = open_session(store, options)
        block(self._session.open_or_raise())
        start_monitor(self._session, monitor_from(False))  # only `aiotb run --monitor` gives it one
        self._make_file_writer()
        self._announce(None)

    def __getstate__(self) -> dict[str, Any]:
        state = {name: each for name, each in vars(self).items() if each is not _NO_FAST_PATH}
        if not is_for_another_process():  # a URL may hold a password
            state |= masked(
                {n: state[n] for n in ("log_dir", "logdir", "all_writers") if n in state}
            )
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        if "_session" in state and "_own_file_writer" not in state:  # as in the oldest pickles
            self._make_file_writer()

    def _make_file_writer(self) -> None:
        self._own_file_writer = FileWriter(self._own_target(None), str(self.log_dir))
        self._file_writer: Any = self._own_file_writer
        self.all_writers = {str(self.log_dir): self._own_file_writer}
        self._fast_path = self._session
        is_overridden = type(self)._get_file_writer is not WriterCore._get_file_writer
        if is_overridden or self._mirror:
            self._fast_path = _NO_FAST_PATH

    def __enter__(self) -> Self:
        self._session.expect_close()
        return self

    def __exit__(
        self,
        exc_type: type[BaseException] | None,
        exc_val: BaseException | None,
        exc_tb: TracebackType | None,
    ) -> None:
        self._leaving_with = exc_val
        try:
            self.close()
        finally:
            self._leaving_with = None

    @property
    def file_writer(self) -> FileWriter:
        """Takes summaries and events that were built elsewhere.

        Assign another, such as torch's, and it gets the log directory's records from then on. They
        are then encoded at the call. Using this one after `close` reopens the writer.
        """
        return self._file_writer or self._own_file_writer

    @file_writer.setter
    def file_writer(self, file_writer: Any) -> None:
        self._file_writer = file_writer
        self._fast_path = _NO_FAST_PATH

    def get_logdir(self) -> Any:
        """The directory, as it was given."""
        return self.log_dir

    def flush(self) -> None:
        """Wait until all that was logged is in storage."""
        self._session.flush_blocking()
        if self._mirror:
            self._mirror.flush()
        for file_writer in self._adopted_file_writers():
            file_writer.flush()

    def close(self) -> None:
        """Write what is left. Logging after this opens a new file."""
        for file_writer in self._adopted_file_writers():
            file_writer.flush()
            file_writer.close()
        if self._mirror:
            self._mirror.flush()
        self._session.close(self._leaving_with)

    def _get_file_writer(self) -> Any:
        """Private in the stock classes, yet frameworks call it and subclasses override it."""
        return self.file_writer

    def _adopted_file_writers(self) -> list[Any]:
        """The file writers that the program assigned to `file_writer` or put in `all_writers`."""
        listed = (self.all_writers or {}).values()
        adopted = [each for each in listed if type(each) is not FileWriter]
        if self._file_writer not in (self._own_file_writer, None, *adopted):
            adopted.append(self._file_writer)
        return adopted

    def _target(self) -> SessionTarget | ForeignTarget:
        file_writer = self._get_file_writer()
        if type(file_writer) is FileWriter:
            return file_writer.target
        return ForeignTarget(file_writer, self._event_module)

    def _own_target(self, sub_run: str | None) -> SessionTarget:
        return SessionTarget(self._session, sub_run, self._mirror)

    def _record(self, tag: str, kind: str, take: Take, step: Any, walltime: float | None) -> None:
        self._target().log_record(tag, kind, take, step, walltime)

    def _record_untagged(self, kind: str, take: Take) -> None:
        self._target().log_untagged(kind, take, None, None)

    def _log_in_sub_runs(
        self, tag: str, values: Mapping[str, Any], step: Any, walltime: float | None
    ) -> None:
        """Log each of `values` as `tag` in the sub-run that its key names: all of them, or none."""
        targets = [self._own_target(sub_run) for sub_run in values]
        entries = [
            target.scalar_entry(tag, value, step, walltime)
            for target, value in zip(targets, values.values(), strict=True)
        ]
        self._session.put_blocking(Entry.joined(entries))
        if self.all_writers is None:  # a subclass's `close` may do as the stock one does
            self.all_writers = {str(self.log_dir): self.file_writer}
        for target, value in zip(targets, values.values(), strict=True):
            target.mirror_scalar(tag, value, step, walltime)
            directory = self._directory_of(target.sub_run)
            if directory not in self.all_writers:
                self.all_writers[directory] = FileWriter(target, directory)
                self._announce(target.sub_run)

    def _log_trial(
        self,
        hparams: Any,
        metrics: Mapping[str, Any],
        domains: Mapping[str, Sequence[Any]],
        name: str | os.PathLike[str] | None,
        step: Any,
    ) -> None:
        hparams = configs.as_mappings(hparams)
        if not all(isinstance(each, Mapping) for each in (hparams, metrics, domains)):
            raise TypeError("hparam_dict, metric_dict and hparam_domain_discrete must be mappings")
        target = SessionTarget(self._session, self._sub_run(name or str(time.time())))
        takes = trial(hparams, metrics, domains)
        entries = [target.untagged_entry("hparams", take, step, None) for take in takes]
        entries += [target.scalar_entry(tag, value, step, None) for tag, value in metrics.items()]
        self._session.put_blocking(Entry.joined(entries))
        self._announce(target.sub_run)
        if self._mirror:
            self._mirror.hparams(hparams)
        for tag, value in metrics.items():
            self._own_target(None).mirror_scalar(tag, value, step, None)

    def _directory_of(self, sub_run: str | None) -> str:
        top = self._own_file_writer.get_logdir()
        return top if sub_run is None else f"{top}/{sub_run}"

    def _announce(self, sub_run: str | None) -> None:
        if not self._session.options.silent:
            _announce_to_wandb(self._directory_of(sub_run))

    def _sub_run(self, name: str | os.PathLike[str]) -> str | None:
        """The sub-run that a trial's name leads to, or None for the log directory itself.

        torch joins the name to the log directory. One that would leave it is escaped later.
        """
        name = inputs.name(os.fspath(name), "run name")
        top = PurePath(self._session.store.location)
        place = PurePath(os.path.normpath(top / name))
        if not place.is_relative_to(top):
            return name
        return "/".join(place.relative_to(top).parts) or None


def begin_flush(writer: WriterCore) -> Wait:
    """Ask for a flush, and leave it to the caller how long to wait for it."""
    return writer._session.writer.begin_flush()


def dated_directory(comment: str = "") -> str:
    """Where the stock writers log if they are given no directory."""
    return os.path.join("runs", f"{datetime.now():%b%d_%H-%M-%S}_{socket.gethostname()}{comment}")


def _announce_to_wandb(directory: str) -> None:
    """Tell the real wandb's `sync_tensorboard` of a directory, if it is syncing.

    wandb learns of directories by putting a subclass in place of tensorboard's `EventFileWriter`.
    Its constructor reports the directory, with the options that the user gave wandb, and then calls
    the stock one. We run that constructor over a base that opens nothing.
    """
    module = sys.modules.get("tensorboard.summary.writer.event_file_writer")
    stock = getattr(module, "orig_EventFileWriter", None)  # wandb keeps the stock class there
    if module and stock and module.EventFileWriter is not stock:
        _announcer(module.EventFileWriter, stock)(directory)


@cache
def _announcer(hooked: type, stock: type) -> type:
    idle = type("Idle", (stock,), {"__init__": lambda *_: None})
    return type("Announcer", (hooked, idle), {})
