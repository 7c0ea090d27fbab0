"""Still pictures, for the image dashboard: arrays in any axis order, figures and bounding boxes."""

import io
import math
import sys
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from aiotb.format.draft import Draft
from aiotb.format.escapes import encodable
from aiotb.format.media.arrays import take
from aiotb.format.media.extras import pillow, require
from aiotb.format.media.tensors import DTYPE_CODES, decode_strings, event_of, plugin_value, shape_of
from aiotb.format.points import Array
from aiotb.format.schema import Message, Summary

_GRID_COLUMNS = 8
_FARTHEST = 2**20  # beyond any picture, and within the integers that Pillow draws with


def image(image: Any, *, dataformats: str = "CHW") -> Draft:
    """A picture, or with an axis N a grid of them. `uint8` runs to 255, any other type to 1."""
    return png_draft(take_pixels(image, "an image", dataformats, "NHWC"))


def png_draft(batch: Array, retouch: Callable[[Any], Any] = lambda picture: picture) -> Draft:
    """One PNG of an N x H x W x C batch. `retouch` gets the Pillow image and returns the final."""
    from_array = pillow().fromarray

    def encode(tag: str) -> Message:
        grid = tile(to_levels(batch), min(len(batch), _GRID_COLUMNS))
        return picture_event(tag, retouch(from_array(grid)), "PNG")

    return Draft(batch.nbytes, encode)


def decode_images(value: Message) -> list[bytes]:
    """The image files in a `Summary.Value`, in the classic form or in TensorFlow 2's."""
    if value.HasField("image"):
        return [value.image.encoded_image_string]
    return decode_strings(value, "images")[2:]  # width and height come first


def figure(figure: Any, *, close: bool = True) -> Draft:
    """A figure, or a list of them in a grid. `close` lets pyplot forget them."""
    return png_draft(drawn(figure, close=close))


def drawn(figure: Any, *, close: bool) -> Array:
    """The pixels of a figure or of a list of them, as N x H x W x 3.

    Figures are drawn at the call, since they can change and are not safe across threads.
    """
    figure_class = require("matplotlib.figure", extra="matplotlib").Figure
    figures = list(figure) if isinstance(figure, list | tuple) else [figure]
    if not figures or not all(isinstance(each, figure_class) for each in figures):
        raise TypeError(f"expected a matplotlib Figure or a list of them, not {figure!r}")
    pictures = _on_equal_sheets([_pixels_of(each) for each in figures])
    if close and (pyplot := sys.modules.get("matplotlib.pyplot")):
        for each in figures:
            pyplot.close(each)
    return pictures


def _pixels_of(figure: Any) -> Array:
    agg = require("matplotlib.backends.backend_agg", extra="matplotlib")
    own_canvas = figure.canvas
    try:
        canvas = agg.FigureCanvasAgg(figure)
        canvas.draw()
        return np.asarray(canvas.buffer_rgba())[..., :3]
    finally:
        figure.set_canvas(own_canvas)  # a new canvas takes the figure away from its window


def _on_equal_sheets(pictures: list[Array]) -> Array:
    largest = np.max([picture.shape for picture in pictures], axis=0)
    sheets = np.full((len(pictures), *largest), 255, np.uint8)
    for sheet, picture in zip(sheets, pictures, strict=True):
        sheet[: picture.shape[0], : picture.shape[1]] = picture
    return sheets


def gallery(pictures: Sequence[Any]) -> Draft:
    """Pillow images that nobody will change, or the bytes of image files, in TensorFlow 2's form.

    The dashboard shows them side by side. That form begins with a width and a height, which
    TensorBoard does not use.
    """

    def encode(tag: str) -> Message:
        files = [each if isinstance(each, bytes) else saved(each, "PNG") for each in pictures]
        strings = [b"0", b"0", *files]
        payload = {
            "dtype": DTYPE_CODES["string"],
            "tensor_shape": shape_of([len(strings)]),
            "string_val": strings,
        }
        return event_of(plugin_value(tag, "images", payload))

    return Draft(sum(map(_size, pictures)), encode)


def _size(picture: Any) -> int:
    if isinstance(picture, bytes):
        return len(picture)
    return int(picture.width * picture.height * len(picture.getbands()))


def image_with_boxes(
    image: Any, boxes: Any, *, labels: Any = None, rescale: float = 1, dataformats: str = "CHW"
) -> Draft:
    """A picture with a red frame for each row of `boxes`: left, top, right, bottom, in pixels."""
    batch = take_pixels(image, "an image", dataformats, "NHWC")
    corners = _take_corners(boxes)
    captions = _take_captions(labels, len(corners))
    scale = float(rescale)
    if not 0 < scale < math.inf:
        raise ValueError(f"rescale must be a positive number, not {rescale!r}")
    lanczos = pillow().Resampling.LANCZOS
    new_pen = require("PIL.ImageDraw", extra="pillow").Draw
    font = require("PIL.ImageFont", extra="pillow").load_default()

    def retouch(picture: Any) -> Any:
        pen = new_pen(picture)
        for box, caption in zip(corners, captions, strict=True):
            if all(map(math.isfinite, box)):  # a diverged model's box is nowhere
                _draw_box(pen, np.clip(box, -_FARTHEST, _FARTHEST).tolist(), caption, font)
        return picture.resize([max(1, int(side * scale)) for side in picture.size], lanczos)

    return png_draft(batch, retouch)


def _take_corners(boxes: Any) -> list[list[float]]:
    array = take(boxes, "boxes").astype(np.float64)
    if not array.size:
        return []
    if array.ndim != 2 or array.shape[1] < 4:
        raise ValueError(f"boxes must have shape (N, 4), not {array.shape}")
    corners: list[list[float]] = array[:, :4].tolist()  # detectors append scores and classes
    return corners


def _take_captions(labels: Any, count: int) -> list[str]:
    if labels is not None:
        given = [labels] if isinstance(labels, str) else labels
        captions = [encodable(str(label)) for label in given]
        if len(captions) == count:
            return captions
        warnings.warn(f"{len(captions)} labels for {count} boxes: none is drawn", stacklevel=4)
    return [""] * count


def _draw_box(pen: Any, box: list[float], caption: str, font: Any) -> None:
    x0, y0, x1, y1 = box
    pen.line([x0, y0, x0, y1, x1, y1, x1, y0, x0, y0], "red", width=2)
    if caption:
        ink = font.getbbox(caption)
        width, height = ink[2] - ink[0], ink[3] - ink[1]
        padding = math.ceil(height / 20)
        text_top = y1 - height - padding
        pen.rectangle([x0, text_top - padding, x0 + width, y1], "red")
        pen.text((x0 + padding, text_top), caption, "black", font)


def take_pixels(values: Any, what: str, dataformats: str, order: str) -> Array:
    """Copies `values`, whose axes `dataformats` names, and puts the axes in `order`.

    The batch axis N and the channel axis C may be absent, and then get length 1.
    """
    array = take(values, what)
    axes = str(dataformats).upper()
    absent = "".join(axis for axis in "NC" if axis not in axes)
    if sorted(axes + absent) != sorted(order):
        raise ValueError(
            f"dataformats of {what} must name each axis of {order} once, in any order "
            f"(N and C are optional), not {dataformats!r}"
        )
    if array.ndim != len(axes) or not array.size:
        raise ValueError(f"{what} of shape {array.shape} does not fit dataformats={dataformats!r}")
    arranged = array.reshape(array.shape + (1,) * len(absent))
    arranged = arranged.transpose([(axes + absent).index(axis) for axis in order])
    channels: int = arranged.shape[order.index("C")]
    if channels > 4:
        raise ValueError(
            f"{what} of shape {array.shape} has {channels} channels by "
            f"dataformats={dataformats!r}; at most 4 are possible"
        )
    return arranged


def to_levels(array: Array) -> Array:
    """8-bit levels, with grey spread to RGB. `uint8` is kept; any other type runs from 0 to 1."""
    if array.dtype != np.uint8:
        unit = np.nan_to_num(array.clip(0, 1).astype(np.float32), copy=False)
        array = (unit * 255).astype(np.uint8)
    return array.repeat(3, axis=-1) if array.shape[-1] == 1 else array


def tile(batch: Array, columns: int, rows: int | None = None) -> Array:
    """Lays N x ... x H x W x C out in a grid, row by row. Spare cells are black."""
    count, *between, height, width, channels = batch.shape
    rows = rows or -(-count // columns)
    grid = np.zeros((*between, rows * height, columns * width, channels), batch.dtype)
    for index, cell in enumerate(batch):
        top, left = index // columns * height, index % columns * width
        grid[..., top : top + height, left : left + width, :] = cell
    return grid


def saved(picture: Any, codec: str, **options: Any) -> bytes:
    """A Pillow image as the bytes of a file."""
    file = io.BytesIO()
    picture.save(file, codec, **options)
    return file.getvalue()


def picture_event(tag: str, picture: Any, codec: str, **options: Any) -> Message:
    """The `Event` that shows a Pillow image."""
    fields = {
        "height": picture.height,
        "width": picture.width,
        "colorspace": len(picture.getbands()),
        "encoded_image_string": saved(picture, codec, **options),
    }
    return event_of(Summary.Value(tag=tag, image=fields))
