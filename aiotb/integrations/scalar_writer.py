"""The core of `SummaryWriter`: its life and its scalars."""

import os
import socket
from collections.abc import Callable, Mapping
from datetime import datetime
from types import TracebackType
from typing import Any, Self

from aiotb.format.draft import Draft
from aiotb.pipeline import inputs, rows
from aiotb.pipeline.options import Options
from aiotb.pipeline.rows import Row, SideFile
from aiotb.pipeline.session import Session
from aiotb.pipeline.signals import block
from aiotb.storage import store_at


class ScalarWriter:
    def __init__(
        self,
        log_dir: str | os.PathLike[str] | None = None,
        comment: str = "",
        purge_step: int | None = None,
        max_queue: int = 10,
        flush_secs: float = 120,
        filename_suffix: str = "",
        *,
        flush_on_sigterm: bool = False,
        logdir: str | os.PathLike[str] | None = None,
    ) -> None:
        """Open `log_dir`, by default `runs/<date>_<host><comment>`.

        `purge_step` hides what the directory holds from that step on. `max_queue` is ignored,
        and `flush_secs` can only shorten the interval. `logdir` is tensorboardX's spelling.
        """
        dated = f"{datetime.now():%b%d_%H-%M-%S}_{socket.gethostname()}{comment}"
        self.log_dir = log_dir or logdir or os.path.join("runs", dated)
        self.purge_step, self.max_queue, self.flush_secs = purge_step, max_queue, flush_secs
        self.filename_suffix = filename_suffix
        if "/" in filename_suffix or os.sep in filename_suffix or "\0" in filename_suffix:
            raise ValueError(
                f"filename_suffix cannot be part of a file's name: {filename_suffix!r}"
            )
        options = Options(
            layout="split",
            flush_interval=min(flush_secs, store_at(self.log_dir).flush_interval),
            flush_on_sigterm=flush_on_sigterm,
            verbatim=True,
            filename_suffix=filename_suffix,
            purge_step=None if purge_step is None else inputs.integer(purge_step, "purge_step"),
        )
        self._session = Session(self.log_dir, options)
        block(self._session.enter())

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self,
        exc_type: type[BaseException] | None,
        exc_val: BaseException | None,
        exc_tb: TracebackType | None,
    ) -> None:
        self._session.close(leaving_with=exc_val)

    def get_logdir(self) -> Any:
        """The directory, as it was given."""
        return self.log_dir

    def add_scalar(
        self,
        tag: str,
        scalar_value: Any,
        global_step: Any = None,
        walltime: float | None = None,
        new_style: bool = False,
        double_precision: bool = False,
    ) -> None:
        """Log one number. It is always stored exactly, in a form that both loaders show."""
        session = self._session
        if not session.offer_scalar(tag, scalar_value, global_step, None, 1, walltime):
            step = 0 if global_step is None else global_step
            self._put(session.rows.scalars([tag], [scalar_value], step, None, 1, walltime))

    def add_scalars(
        self,
        main_tag: str,
        tag_scalar_dict: Mapping[str, Any],
        global_step: Any = None,
        walltime: float | None = None,
    ) -> None:
        """Log each number as `main_tag` in a sub-run of its own, so that they share a chart."""
        step, prefix = 0 if global_step is None else global_step, main_tag.replace("/", "_")
        each = [
            self._session.rows.scalars([main_tag], [value], step, f"{prefix}_{name}", 1, walltime)
            for name, value in tag_scalar_dict.items()
        ]
        self._put(Row.joined(each))

    def flush(self) -> None:
        """Wait until all that was logged is in storage."""
        block(self._session.flush())

    def close(self) -> None:
        """Write what is left. Logging after this opens a new file."""
        self._session.close()

    def _record(
        self,
        tag: str | None,
        draft: Draft,
        global_step: Any,
        walltime: float | None,
        directory: str = "",
    ) -> None:
        """Log a record of any other kind. `directory` names a sub-run."""
        step, split, made = (
            0 if global_step is None else global_step,
            directory or None,
            lambda: draft,
        )
        if tag is None:
            self._put(self._session.rows.untagged("event", made, step, split, walltime))
        else:
            self._put(self._session.rows.record(tag, "record", made, step, split, walltime))

    def _file(self, path: str, size: int, render: Callable[[bytes | None], bytes]) -> None:
        """Write a file below the directory. `render` is given its present content, if any."""
        self._put(rows.instruction(SideFile(path, size, render)))

    def _put(self, row: Row) -> None:
        if not self._session.offer(row):
            block(self._session.put([row]))
