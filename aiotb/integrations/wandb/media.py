"""wandb's classes for what is no number. Each copies its data when it is made, as wandb's do."""

import io
import os
from pathlib import Path
from typing import Any

import numpy as np

from aiotb.format.media.arrays import take
from aiotb.format.media.extras import pillow
from aiotb.format.media.pixels import take_pixels, tile
from aiotb.format.points import Array
from aiotb.integrations.wandb.service import warn_once

_GRID_COLUMNS = 8
_PNG_MODES = ("1", "L", "LA", "P", "RGB", "RGBA")


class WBValue:
    """The base of these classes, and of `Table`. Ray checks for it."""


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
