"""Still pictures, for the image dashboard."""

from collections.abc import Callable
from typing import Any

from aiotb.format.draft import Draft
from aiotb.format.media.extras import pillow
from aiotb.format.media.pixels import picture_event, take_pixels, tile, to_levels
from aiotb.format.media.tensors import decode_strings
from aiotb.format.points import Array
from aiotb.format.schema import Message

_GRID_COLUMNS = 8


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
