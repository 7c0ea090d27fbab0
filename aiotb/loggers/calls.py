"""The calls that `Logger` and `SyncLogger` have in common.

Each takes its input at once and hands an operation to `_perform`, which is all that differs: on
`SyncLogger` it blocks, and on `Logger` it is a coroutine.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from time import time
from types import ModuleType
from typing import Any, Generic, TypeVar

from aiotb.format.draft import Draft
from aiotb.format.points import Definition, Reduction
from aiotb.pipeline.caller.session import Session
from aiotb.pipeline.caller.timers import Timer, new_timer
from aiotb.pipeline.caller.waiting import Operation
from aiotb.pipeline.launch import open_session
from aiotb.pipeline.monitor import start_monitor
from aiotb.pipeline.shared.batch import Entry
from aiotb.pipeline.shared.link import Stats
from aiotb.settings import inputs
from aiotb.settings.options import (
    DEFAULT_CAPACITY,
    DEFAULT_INTERVAL,
    Checkpoint,
    Mode,
    Monitor,
    OnError,
    OnFull,
    Options,
    OutputFormat,
    monitor_from,
)
from aiotb.storage import Location, StorageOptions, Store, store_at
from aiotb.storage.naming import Layout

Done = TypeVar("Done")  # what a call that may wait returns
Noted = TypeVar("Noted")  # what a call that never waits returns


class Calls(ABC, Generic[Done, Noted]):
    _may_block: bool
    _open_session: Callable[[Store, Options], Session] = staticmethod(open_session)

    def __init__(
        self,
        path: Location,
        *,
        layout: Layout = "key",
        capacity: int = DEFAULT_CAPACITY,
        flush_interval: float = DEFAULT_INTERVAL,
        close_timeout: float = 30,
        on_full: OnFull = "wait",
        on_error: OnError = "raise",
        flush_on_sigterm: bool = True,
        mode: Mode = "resume",
        rewind_to: Checkpoint | int | None = None,
        hparams: Any = None,
        rank: int | None = None,
        world_size: int | None = None,
        rank_zero_only: bool = False,
        output: OutputFormat = "events",
        defer_tensors: bool = False,
        monitor: bool | Monitor = False,
        storage_options: StorageOptions | None = None,
    ) -> None:
        """Open the run at `path`: a directory, an fsspec URL or a run in memory.

        If the run exists, `mode` says what to do. `docs/logging.md` describes each option.
        """
        settings = monitor_from(monitor)
        options = Options(
            layout=layout,
            capacity=capacity,
            flush_interval=flush_interval,
            close_timeout=close_timeout,
            on_full=on_full,
            on_error=on_error,
            flush_on_sigterm=flush_on_sigterm,
            mode=mode,
            rewind_to=rewind_to,
            hparams=hparams,
            output=output,
            defer_tensors=defer_tensors,
        )
        store = store_at(path, storage_options)
        self._session = self._open_session(store, options.ranked(rank, world_size, rank_zero_only))
        self._opened(start_monitor(self._session, settings))

    @abstractmethod
    def _opened(self, watch_running_loop: Callable[[], None] | None) -> None:
        """Finish construction. With a monitor, the argument shows it the caller's event loop."""

    @abstractmethod
    def _perform(self, operation: Operation[None]) -> Done: ...

    @abstractmethod
    def _put(self, entry: Entry) -> Done: ...

    @abstractmethod
    def _put_made_aside(self, make: Callable[[], Entry]) -> Done:
        """Put an entry that is costly to make, keeping that work off any event loop."""

    @abstractmethod
    def _noted(self) -> Noted: ...

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.path!r}>"

    @property
    def path(self) -> str:
        """The run, as an absolute path or a URL."""
        return self._session.store.location

    @property
    def rank(self) -> int:
        """This process's rank, as given or as its launcher set it; 0 outside a distributed job."""
        return self._session.options.rank

    def stats(self) -> Stats:
        """A snapshot of the counters. It works after closing too."""
        return self._session.writer.link.stats()

    def scalar_nowait(
        self,
        name: str,
        value: Any,
        step: Any,
        *,
        split: str | None = None,
        count: int = 1,
        wall_time: float | None = None,
    ) -> None:
        """Log one number from any thread without waiting; `FullError` if there is no room."""
        session = self._session
        if wall_time is None and session.try_scalar(name, value, step, split, count, time()):
            return
        entry = session.packer.scalars([name], [value], step, split, count, wall_time)
        session.put_nowait(name, entry)

    def scalars(
        self,
        values: Mapping[str, Any],
        step: Any,
        *,
        split: str | None = None,
        count: int = 1,
        wall_time: float | None = None,
    ) -> Done:
        """Log several numbers at one step. Nested mappings give names such as "grad/norm".

        All are accepted or, if the call raises or is cancelled, none.
        """
        return self._put(self._session.packer.nested(values, step, split, count, wall_time))

    def series(
        self,
        name: str,
        values: Any,
        steps: Any,
        *,
        split: str | None = None,
        count: Any = 1,
        wall_time: Any = None,
    ) -> Done:
        """Log whole arrays of one key. `count` and `wall_time` may be arrays too.

        Bad input leaves nothing. Arrays longer than the capacity enter in parts, lowest steps
        first, so a call that is cancelled or meets a failure keeps the parts that have entered.
        """
        options = self._session.options
        most = options.capacity if options.on_full == "wait" else 2**63
        parts = self._session.packer.series(name, values, steps, split, count, wall_time, most)
        return self._perform(self._session.put(parts))

    def timer(self, name: str, step: Any, *, split: str | None = None) -> Timer:
        """Time a `with` block, and log its seconds as "time/<name>": by default, a mean per step.

        Each span is also kept with its task or thread, for `aiotb export --trace`. Leaving the
        block never raises. On `Logger`, only `async with` can wait for room in the channel.
        """
        return new_timer(self._session, name, step, split, self._may_block)

    def define(
        self,
        name: str,
        *,
        reduce: Reduction | Sequence[Reduction] | None = None,
        lag: int = 0,
        unit: str | None = None,
        description: str | None = None,
        higher_is_better: bool | None = None,
        x: str | None = None,
    ) -> Noted:
        """Say what a name means, in every split. It takes effect at once and needs no `await`.

        With `reduce`, all values logged at one step become one point for each reduction, weighted
        by `count`. The first keeps the name, and the others are "<name>/max" and so on.
        TensorBoard gets a step once one more than `lag` higher arrives, or at closing.

        A name that ends in "/*" stands for all the names below it. An exact name wins, and then the
        longest prefix. `x` names another key, such as "tokens", as the axis of this one's curves.
        """
        about = {"unit": unit, "description": description, "higher_is_better": higher_is_better}
        self._session.define(name, reduce=reduce, lag=lag, x=x, **about)
        return self._noted()

    def definition(self, name: str) -> Definition | None:
        """What `define` has said of a name, or of the narrowest group that covers it."""
        return self._session.keys.definition_for(name)

    def epoch(self, number: int, *, split: str | None = None) -> Noted:
        """Say that what is logged from now on belongs to this epoch: in one split, or in all.

        It takes effect at once and needs no `await`.
        """
        self._session.mark_epoch(number, split)
        return self._noted()

    def histogram(
        self,
        name: str,
        values: Any,
        step: Any,
        *,
        split: str | None = None,
        wall_time: float | None = None,
        bins: Any = "tensorflow",
    ) -> Done:
        """Log the distribution of an array."""
        draft = partial(_media().histogram, values, bins=bins)
        return self._record(name, "histogram", draft, step, split, wall_time)

    def histograms(
        self,
        arrays: Any,
        step: Any,
        *,
        split: str | None = None,
        wall_time: float | None = None,
        gradients: bool = True,
    ) -> Done:
        """Log a histogram of each array in a nested mapping, or each parameter of a torch module.

        A module's "fc.weight" is named "fc/weight", and its gradient "fc/weight/grad". All are
        accepted or, if the call raises or is cancelled, none.
        """
        if hasattr(arrays, "named_parameters"):
            arrays = _parameters_of(arrays, gradients)
        if not isinstance(arrays, Mapping):
            raise TypeError(
                f"histograms takes a mapping or a torch module, not {type(arrays).__name__}"
            )
        record = self._session.packer.record
        each = [
            record(name, "histogram", partial(_media().histogram, values), step, split, wall_time)
            for name, values in inputs.flattened(arrays)
        ]
        return self._put(Entry.joined(each))

    def table(
        self,
        name: str,
        rows: Any,
        step: Any,
        *,
        split: str | None = None,
        wall_time: float | None = None,
    ) -> Done:
        """Log a list of mappings, a mapping of columns or a DataFrame.

        A cell is a text, a number, a boolean, a Pillow image or None. Texts are shown as written,
        not as Markdown.
        """
        return self._record(name, "table", partial(_media().table, rows), step, split, wall_time)

    def text(
        self,
        name: str,
        text: str,
        step: Any,
        *,
        split: str | None = None,
        wall_time: float | None = None,
    ) -> Done:
        """Log a text, which TensorBoard shows as Markdown."""
        return self._record(name, "text", partial(_media().text, text), step, split, wall_time)

    def image(
        self,
        name: str,
        image: Any,
        step: Any,
        *,
        split: str | None = None,
        wall_time: float | None = None,
        dataformats: str = "CHW",
    ) -> Done:
        """Log an image or a batch: uint8, or floats from 0 to 1."""
        draft = partial(_media().image, image, dataformats=dataformats)
        return self._record(name, "image", draft, step, split, wall_time)

    def figure(
        self,
        name: str,
        figure: Any,
        step: Any,
        *,
        split: str | None = None,
        wall_time: float | None = None,
        close: bool = True,
    ) -> Done:
        """Log a matplotlib figure, which is drawn at the call."""
        draft = partial(_media().figure, figure, close=close)
        return self._record(name, "image", draft, step, split, wall_time)

    def video(
        self,
        name: str,
        frames: Any,
        step: Any,
        *,
        split: str | None = None,
        wall_time: float | None = None,
        fps: float = 4,
        dataformats: str = "NTCHW",
    ) -> Done:
        """Log frames as an animated GIF."""
        draft = partial(_media().video, frames, fps=fps, dataformats=dataformats)
        return self._record(name, "image", draft, step, split, wall_time)

    def audio(
        self,
        name: str,
        samples: Any,
        step: Any,
        *,
        split: str | None = None,
        wall_time: float | None = None,
        sample_rate: int = 44100,
    ) -> Done:
        """Log a sound, with samples from -1 to 1."""
        draft = partial(_media().audio, samples, sample_rate=sample_rate)
        return self._record(name, "audio", draft, step, split, wall_time)

    def pr_curve(
        self,
        name: str,
        labels: Any,
        predictions: Any,
        step: Any,
        *,
        split: str | None = None,
        wall_time: float | None = None,
        num_thresholds: int = 127,
        weights: Any = None,
    ) -> Done:
        """Log a precision-recall curve of probabilities."""
        options = {"num_thresholds": num_thresholds, "weights": weights}
        draft = partial(_media().pr_curve, labels, predictions, **options)
        return self._record(name, "precision-recall curve", draft, step, split, wall_time)

    def graph(self, model: Any, inputs: Any = None) -> Done:
        """Log a graph: a torch module with sample `inputs`, an ONNX model, or `Node`s.

        `Logger` traces a module on a worker thread, so leave the module alone until the call
        returns.
        """
        draft = partial(_media().graph, model, inputs)
        return self._put_made_aside(partial(self._session.packer.untagged, "graph", draft))

    def _record(
        self,
        name: str,
        kind: str,
        draft: Callable[[], Draft],
        step: Any,
        split: Any,
        wall_time: Any,
    ) -> Done:
        return self._put(self._session.packer.record(name, kind, draft, step, split, wall_time))


def _parameters_of(module: Any, gradients: bool) -> dict[str, Any]:
    arrays = {}
    for dotted, parameter in module.named_parameters():
        if parameter.numel():
            arrays[name := dotted.replace(".", "/")] = parameter
            if gradients and parameter.grad is not None:
                arrays[f"{name}/grad"] = parameter.grad
    return arrays


def _media() -> ModuleType:
    """Loaded on demand: most programs log scalars alone."""
    from aiotb.format import media

    return media
