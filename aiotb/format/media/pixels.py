"""From arrays in any axis order to 8-bit pictures."""

import io
from typing import Any

import numpy as np

from aiotb.format.media.arrays import take
from aiotb.format.media.tensors import event_of
from aiotb.format.points import Array
from aiotb.format.schema import Message, Summary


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
