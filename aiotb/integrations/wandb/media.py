"""wandb's classes for what is no number. Media copy their data at once, as wandb's do."""

import io
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from aiotb.format.media.arrays import take
from aiotb.format.media.extras import pillow, require
from aiotb.format.media.images import take_pixels, tile
from aiotb.format.points import Array
from aiotb.integrations.wandb.service import warn_once

if TYPE_CHECKING:
    import pandas

_DEFAULT_COLUMNS = ("Input", "Output", "Expected")
_GRID_COLUMNS = 8
_PNG_MODES = ("1", "L", "LA", "P", "RGB", "RGBA")


class WBValue:
    """The base of these classes. Ray checks for it."""


class Image(WBValue):
    """A picture: a file, a Pillow image, a matplotlib figure, an HWC array or a CHW torch tensor.

    Values run from 0 to 255, except floats that all lie between 0 and 1, or between -1 and 1.
    """

    def __init__(
        self,
        data_or_path: Any,
        mode: str | None = None,
        caption: str | None = None,
        *,
        boxes: Any = None,
        masks: Any = None,
        normalize: bool = True,
        **_ignored: Any,
    ) -> None:
        self.caption = caption
        self.image: Any = _picture(data_or_path, normalize)
        if mode is not None:
            self.image = self.image.convert(mode)
        if self.image.mode not in _PNG_MODES:
            self.image = self.image.convert("RGB")
        if boxes or masks:
            warn_once("aiotb stores a wandb.Image without its boxes and masks.")


class Histogram(WBValue):
    """A distribution, from values or from what `numpy.histogram` returned."""

    def __init__(self, sequence: Any = None, np_histogram: Any = None, num_bins: int = 64) -> None:
        if np_histogram is None:
            np_histogram = np.histogram(take(sequence, "a histogram's values"), num_bins)
        counts, edges = np_histogram
        self.histogram: list[float] = take(counts, "a histogram's counts").tolist()
        self.bins: list[float] = take(edges, "a histogram's edges").tolist()
        if len(self.bins) != len(self.histogram) + 1:
            raise ValueError(
                f"a histogram of {len(self.histogram)} counts needs one edge more than that, "
                f"not {len(self.bins)}"
            )


class Video(WBValue):
    """A clip: a file, or frames from 0 to 255 with the axes TCHW or, for several clips, NTCHW."""

    def __init__(
        self,
        data_or_path: Any,
        caption: str | None = None,
        fps: float | None = None,
        format: str | None = None,
        **_ignored: Any,
    ) -> None:
        self.caption, self.fps = caption, fps or 4
        self.data: Array | bytes
        if _is_file(data_or_path):
            self.data, self.format = _read(data_or_path, format or "gif")
        else:
            frames = _levels(take(data_or_path, "a video"), normalize=True)
            if frames.ndim not in (4, 5):
                raise ValueError(f"a video has the axes TCHW or NTCHW, not shape {frames.shape}")
            self.data, self.format = frames, "gif"


class Audio(WBValue):
    """A sound: a file, or samples from -1 to 1 with their `sample_rate`."""

    def __init__(
        self, data_or_path: Any, sample_rate: int | None = None, caption: str | None = None
    ) -> None:
        self.caption, self.sample_rate = caption, sample_rate
        self.data: Array | bytes
        if _is_file(data_or_path):
            self.data, self.format = _read(data_or_path, "wav")
        elif sample_rate is None:
            raise ValueError("wandb.Audio needs the sample_rate of its samples")
        else:
            self.data, self.format = take(data_or_path, "audio"), "wav"


class Html(WBValue):
    """HTML, as a string, an open file or the path of an .html file. It is stored as a text."""

    def __init__(self, data: Any, inject: bool = True, data_is_not_path: bool = False) -> None:
        is_path = not data_is_not_path and str(data).endswith(".html") and os.path.isfile(data)
        if is_path:
            data = Path(data).read_text(encoding="utf-8")
        self.html: str = data.read() if hasattr(data, "read") else data


def _is_file(source: object) -> bool:
    return isinstance(source, str | os.PathLike | io.BytesIO)


def _read(source: Any, default_format: str) -> tuple[bytes, str]:
    """The content of a file, and its format."""
    if isinstance(source, io.BytesIO):
        return source.getvalue(), default_format
    return Path(source).read_bytes(), Path(source).suffix[1:].lower() or default_format


def _picture(source: Any, normalize: bool) -> Any:
    """A Pillow image that the program does not hold."""
    if isinstance(source, Image):
        return source.image
    if isinstance(source, pillow().Image):
        return source.copy()
    figure = figure_of(source)
    if figure is not None:
        source = io.BytesIO()
        figure.savefig(source, format="png")
    if _is_file(source):
        with pillow().open(source) as opened:
            return opened.copy()
    pixels = take(source, "an image")
    axes = "NCHW" if hasattr(source, "permute") else "NHWC"  # only torch puts the channels first
    if pixels.ndim == 3 and axes == "NHWC" and pixels.shape[0] == 1 and pixels.shape[-1] > 4:
        pixels = pixels[0]
    axes = "HW" if pixels.ndim == 2 else axes[-pixels.ndim :]
    batch = take_pixels(_levels(pixels, normalize), "an image", axes, "NHWC")
    grid = tile(batch, min(len(batch), _GRID_COLUMNS))
    return pillow().fromarray(grid[..., 0] if grid.shape[-1] == 1 else grid)


def figure_of(source: Any) -> Any:
    """The figure behind pyplot, a figure or something drawn on one; None for anything else."""
    if getattr(source, "__name__", None) == "matplotlib.pyplot":
        return source.gcf()
    if hasattr(source, "savefig"):
        return source
    figure = getattr(source, "figure", None)
    return figure if hasattr(figure, "savefig") else None


def _levels(values: Array, normalize: bool) -> Array:
    """Floats are scaled as wandb did for years. Its latest versions show them nearly black."""
    if normalize and values.size and values.dtype.kind in "fb":
        values = np.nan_to_num(values.astype(np.float32))
        if values.min() >= 0 and values.max() <= 1:
            values = values * 255
        elif values.min() >= -1 and values.max() <= 1:
            values = (values + 1) * 127.5
    return values.astype(np.float32).clip(0, 255).astype(np.uint8)


class Table(WBValue):
    """Rows under named columns. Each `log` stores it as it is then.

    With `log_mode="INCREMENTAL"`, each `log` stores only the rows that were added since the last.
    """

    def __init__(
        self,
        columns: Sequence[Any] | None = None,
        data: Any = None,
        rows: Any = None,
        dataframe: Any = None,
        *,
        log_mode: str | None = "IMMUTABLE",
        **_ignored: Any,
    ) -> None:
        source: Any = next((each for each in (dataframe, data, rows) if each is not None), ())
        if is_dataframe(source):
            columns, source = source.columns, source.itertuples(index=False, name=None)
        self.columns: list[Any] = list(_DEFAULT_COLUMNS if columns is None else columns)
        self.data: list[list[Any]] = []
        self.log_mode = log_mode
        self._rows_logged = 0
        for row in source:
            self.add_data(*row)

    def add_data(self, *data: Any) -> None:
        """Add a row."""
        if len(data) != len(self.columns):
            raise ValueError(f"a row of {len(data)} cells does not fit the columns {self.columns}")
        self.data.append(list(data))

    def add_column(self, name: str, data: Any, optional: bool = False) -> None:
        """Add a column, with a cell for each row."""
        if not self.columns:
            self.data = [[] for _ in data]
        if name in self.columns:
            raise ValueError(f"the table has a column {name!r} already")
        if len(data) != len(self.data):
            raise ValueError(f"the table has {len(self.data)} rows, but {name!r} has {len(data)}")
        self.columns.append(name)
        for row, cell in zip(self.data, data, strict=True):
            row.append(cell)

    def add_computed_columns(self, fn: Callable[[int, dict[Any, Any]], Mapping[str, Any]]) -> None:
        """Add the columns that `fn` gives for each row's number and cells."""
        computed = [
            fn(number, dict(zip(self.columns, row, strict=True))) for number, row in self.iterrows()
        ]
        for name in computed[0] if computed else ():
            self.add_column(name, [cells[name] for cells in computed])

    def get_column(self, name: Any, convert_to: str | None = None) -> Any:
        """A column as a list or, with `convert_to="numpy"`, as an array."""
        position = self.columns.index(name)
        cells = [row[position] for row in self.data]
        return np.array(cells) if convert_to == "numpy" else cells

    def get_dataframe(self) -> "pandas.DataFrame":
        """The table as a DataFrame."""
        frame: pandas.DataFrame = require("pandas", extra="pandas", by="get_dataframe").DataFrame(
            self.data, columns=self.columns
        )
        return frame

    def iterrows(self) -> Iterator[tuple[int, list[Any]]]:
        """Each row, with its number."""
        return enumerate(self.data)


def is_dataframe(value: object) -> bool:
    return hasattr(type(value), "itertuples")


def take_rows(table: Table) -> list[list[Any]]:
    """The rows that logging the table stores now."""
    start = table._rows_logged if table.log_mode == "INCREMENTAL" else 0
    table._rows_logged = len(table.data)
    return table.data[start:]
