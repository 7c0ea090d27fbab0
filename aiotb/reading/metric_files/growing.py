"""Following a metric file. Tools rewrite theirs as they go, so each change is read whole."""

from collections.abc import Iterator
from typing import NamedTuple

from aiotb.format.points import Key
from aiotb.reading.metric_files.metric_file import MetricFile
from aiotb.reading.series import Series, part_of


class Change(NamedTuple):
    series: Series
    """The points to add."""
    is_new: bool
    restart: int | None
    """If set, the points that were told before are void from this step on."""


class GrowingMetrics:
    def __init__(self) -> None:
        self._seen: tuple[str, int] | None = None  # the path and size of the last file read
        self._told: dict[Key, Series] = {}

    def changes(self, file: MetricFile, size: int) -> list[Change]:
        """What the file says that has not been told yet. A row counts once its line has ended."""
        if self._seen == (file.path, size):
            return []
        curves = file.finished_curves()
        self._seen = file.path, size
        return [change for series in curves for change in self._change(series)]

    def _change(self, series: Series) -> Iterator[Change]:
        told = self._told.get(series.key)
        self._told[series.key] = series
        if told is None:
            yield Change(series, True, None)
        elif not _begins_with(series, told):
            yield Change(series, False, int(told.steps.min()))
        elif len(series) > len(told):
            yield Change(part_of(series, slice(len(told), None)), False, None)


def _begins_with(series: Series, start: Series) -> bool:
    """Bytes are compared, so that NaN equals itself."""
    pairs = (series.steps, start.steps), (series.values, start.values)
    return all(whole[: len(start)].tobytes() == part.tobytes() for whole, part in pairs)
