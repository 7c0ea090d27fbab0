"""Burn's `MetricLogger`, in files or in memory, and its learner summary."""

import re
from collections.abc import Callable, Hashable, Iterable, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from aiotb.format import lines
from aiotb.format.escapes import printable
from aiotb.format.points import Key
from aiotb.loggers.calls import Done
from aiotb.messages import training_log as log
from aiotb.pipeline.shared.batch import Line
from aiotb.reading.series import Series
from aiotb.reading.text_logs import TextLog, TextLogs, spelled
from aiotb.settings import inputs
from aiotb.settings.inputs import naming_the_key
from aiotb.storage import Location, Store, store_at
from aiotb.training.base import Opener, Preset
from aiotb.training.summary import Summary, summarize

if TYPE_CHECKING:
    from aiotb.queries.runs import Run

__all__ = ["MetricLogger", "learner_summary"]

_SPLITS = ("train", "valid", "test")


class MetricLogger(Preset[Done]):
    """Writes `<path>/<split>[/<tag>]/epoch-<n>/<name>.log`; `path` may be a `MemoryRun`.

    With `evaluation`, there are no epochs, and untagged entries go to `<path>/<name>.log`. The
    questions flush first and read afresh. Over a `Logger`, await them; cancelling changes nothing.

    Unlike in Burn, opening a run again adds to its files, and tagged sets can be read back. The
    entry `(value, "final")` writes a `final` line, and a text is one line of its metric's file.
    """

    def __init__(
        self, opener: Opener[Done], path: Location, *, evaluation: bool = False, **options: Any
    ) -> None:
        super().__init__(opener, path, output="text", **options)
        self._store = store_at(path, options.get("storage_options"))
        self._evaluation = evaluation
        self._names: dict[Hashable, str] = {}
        self._epoch: int | None = None

    def register(
        self,
        metric: Hashable,
        name: str,
        *,
        description: str | None = None,
        unit: str | None = None,
        higher_is_better: bool | None = None,
    ) -> None:
        """Define the metric that entries call by this id. It needs no `await`.

        Unless you say, higher is better for any name that does not speak of a loss or an error.
        """
        self.logger.define(
            name, description=description, unit=unit, higher_is_better=higher_is_better
        )
        self._names[metric] = name

    def log(
        self, entries: Mapping[Hashable, Any], epoch: int, split: str, tag: str | None = None
    ) -> Done:
        """Log an update, by id: each a number, a `(mean, count)`, a `(value, "final")` or a text.

        A final value that ends an epoch's file replaces its mean. Bad input logs nothing;
        cancelled, it logs with the next call.
        """
        place = self._place(split, tag)
        epoch = inputs.integer(epoch, "epoch", lowest=1)
        checked = [self._checked(metric, entry) for metric, entry in entries.items()]
        post, logger = self._outbox.post, self.logger
        if not self._evaluation:
            if self._epoch not in (None, epoch):
                post(logger.flush)
            post(logger.epoch, epoch, split=place)
            self._epoch = epoch
        for name, value, count in checked:
            if isinstance(value, str):
                post(logger.scalar, name, Line(value), 0, split=place)
            elif count:
                post(logger.scalar, name, value, 0, split=place, count=count)
        return self._outbox.send()

    def end_epoch(self) -> Done:
        """Wait until the epoch is in its files. Cancelling it ends only the wait."""
        return self.flush()

    def read_numeric(self, name: str, epoch: int, split: str, tag: str | None = None) -> Any:
        """An epoch's `(value, count)` entries; none for an unknown name or epoch."""

        def entries(series: Series) -> list[tuple[float, int]]:
            chosen = (series.epochs == epoch) | self._evaluation
            values, counts = series.values[chosen].tolist(), series.counts[chosen].tolist()
            return list(zip(values, counts, strict=True))

        return self._ask_of(name, self._place(split, tag), entries, [], raw=True)

    def epoch_mean(self, name: str, epoch: int, split: str, tag: str | None = None) -> Any:
        """An epoch's count-weighted mean, or None."""

        def mean(series: Series) -> float | None:
            if self._evaluation:
                series = replace(series, epochs=np.full(len(series), epoch))
            means = series.by_epoch()
            found = means.values[means.epochs == epoch]
            return float(found[0]) if len(found) else None

        return self._ask_of(name, self._place(split, tag), mean, None)

    def best_epoch(self, name: str, split: str = "valid", tag: str | None = None) -> Any:
        """The earliest epoch with the best mean, up to the first without data; or None."""
        place = self._place(split, tag)
        return self._ask_of(name, place, lambda series: _best_epoch(series, len(series)), None)

    def keep_best(
        self,
        name: str,
        epoch: int,
        save: Callable[[int], object],
        delete: Callable[[int], object],
        split: str = "valid",
    ) -> Any:
        """If this epoch is the best so far, `save` it, `delete` the previous best, and give True.

        Over a `Logger` both run on a worker thread, and once begun they outlast a cancellation.
        """

        def keep(series: Series) -> bool:
            if _best_epoch(series, epoch) != epoch:
                return False
            save(epoch)
            previous = _best_epoch(series, epoch - 1)
            if previous is not None:
                delete(previous)
            return True

        return self._ask_of(name, self._place(split, None), keep, False)

    def epochs(self) -> Any:
        """The highest epoch that has a file, tagged ones included; 0 if there is none."""
        if self._evaluation:
            log.warning("A logger in evaluation mode has no epochs.")
        return self._outbox.ask(lambda _: 0 if self._evaluation else _highest_epoch(self._store))

    def split_exists(self, split: str) -> Any:
        """Whether anything is stored below `<path>/<split>`."""
        return self._outbox.ask(lambda _: split in _splits_of(self._store))

    def _place(self, split: str, tag: str | None) -> str | None:
        """The split under which aiotb stores Burn's split and tag, such as "test/my-set"."""
        if split not in _SPLITS:
            raise ValueError(f"the split must be one of {_SPLITS}, not {split!r}")
        words = inputs.name(tag, "tag").strip() if tag else ""
        if words:
            folder = re.sub("[ /]", "-", words).lower()
            return f"{split}/{folder}"
        return None if self._evaluation else split

    def _checked(self, metric: Hashable, entry: Any) -> tuple[str, float | str, int]:
        """An entry's name, value and count. A final value becomes the text of its line."""
        if metric not in self._names:
            raise KeyError(f"no metric has the id {metric!r}: register it first")
        name = self._names[metric]
        if isinstance(entry, str):
            return name, printable(entry), 1
        value, count = entry if isinstance(entry, tuple) and len(entry) == 2 else (entry, 1)
        with naming_the_key(name):
            value = inputs.real(value)
            if isinstance(count, str) and count == "final":
                line = lines.encode(np.array([value]), np.array([1])).decode()
                return name, f"{line.strip()},final", 1
            return name, value, inputs.integer(count, "count", lowest=0)

    def _ask_of(
        self,
        name: str,
        place: str | None,
        question: Callable[[Series], object],
        otherwise: object,
        raw: bool = False,
    ) -> Any:
        """Ask `question` of a key's series. If the run lacks the key, answer `otherwise`."""

        def answer(run: "Run") -> object:
            try:
                series = run.scalars(name, place)
            except KeyError:
                return otherwise
            definition = self.logger.definition(name) or series.definition
            return question(replace(series, definition=definition))

        return self._outbox.ask(answer, raw=raw)


def learner_summary(
    path: Location, names: Iterable[str] | None = None, model: str | None = None
) -> Summary:
    """The epoch means of these metrics in "train" and "valid". Print it for the table."""
    from aiotb.queries.runs import read  # it brings protobuf with it

    run, store = read(path), store_at(path)
    if not _splits_of(store) & {"train", "valid"}:
        raise FileNotFoundError(f"{run.path} has neither a train nor a valid directory")
    if not isinstance(names, str | None):  # a metric of texts has no mean, which is no damage
        numeric = {spelled(key).name for key in run.keys()}
        names = [name for name in names if spelled(Key(name)).name in numeric]
    means = summarize(run, names).means
    fitted = {key: series for key, series in means.items() if key.split in ("train", "valid")}
    return Summary(fitted, _highest_epoch(store), model)


def _best_epoch(series: Series, last: int) -> int | None:
    """The best of the epochs from 1 to `last`. As in Burn, the first missing epoch ends them."""
    means = series.by_epoch()
    unbroken = (means.epochs == np.arange(1, len(means) + 1)) & (means.epochs <= last)
    best = replace(means, values=np.where(unbroken, means.values, np.nan)).best()
    return None if best is None else best.epoch


def _highest_epoch(store: Store) -> int:
    return max([0, *(file.epoch for file in _text_logs(store))])


def _splits_of(store: Store) -> set[str]:
    return {(file.key.split or "").partition("/")[0] for file in _text_logs(store)}


def _text_logs(store: Store) -> Iterable[TextLog]:
    try:
        return TextLogs(store, store.walk()).files
    except FileNotFoundError:  # nothing has been written yet
        return []
