"""Clips, as the animated GIFs that the image dashboard plays."""

import math
from typing import Any

import numpy as np

from aiotb.format.draft import Draft
from aiotb.format.media.extras import pillow
from aiotb.format.media.images import picture_event, take_pixels, tile, to_levels
from aiotb.format.points import Array
from aiotb.format.schema import Message

_LONGEST_SIDE = 2**16 - 1
_SHORTEST_FRAME_MS = 20  # browsers slow anything shorter down to 100 ms
_LOWEST_FPS = 0.01


def video(frames: Any, *, fps: float = 4, dataformats: str = "NTCHW") -> Draft:
    """A clip, or with an axis N a grid of them. `uint8` runs to 255, any other type to 1."""
    clips = take_pixels(frames, "a video", dataformats, "NTHWC")
    if not _LOWEST_FPS <= fps < math.inf:
        raise ValueError(f"fps must be a number from {_LOWEST_FPS} up, not {fps!r}")
    frame_ms = max(_SHORTEST_FRAME_MS, 10 * round(100 / float(fps)))  # a GIF counts hundredths
    rows, columns = _grid(len(clips))
    if max(rows * clips.shape[2], columns * clips.shape[3]) > _LONGEST_SIDE:
        raise ValueError(f"a video cannot be more than {_LONGEST_SIDE} pixels wide or high")
    image = pillow()

    def encode(tag: str) -> Message:
        first, *rest = (
            _with_palette(image, grid) for grid in tile(to_levels(clips), columns, rows)
        )
        return picture_event(
            tag, first, "GIF", save_all=True, append_images=rest, duration=frame_ms, loop=0
        )

    return Draft(clips.nbytes, encode)


def _with_palette(image: Any, frame: Array) -> Any:
    """Exact up to 256 colours. With Pillow's default way, a short clip would outlast closing."""
    picture = image.fromarray(frame).convert("RGB")
    if (counted := picture.getcolors(256)) is None:
        return picture.quantize(method=image.Quantize.FASTOCTREE)
    palette = np.array(sorted(colour for _, colour in counted), np.uint8)
    indexes = np.searchsorted(_packed(palette), _packed(np.asarray(picture)))
    indexed = image.fromarray(indexes.astype(np.uint8))
    indexed.putpalette(palette.tobytes())
    return indexed


def _packed(colours: Array) -> Array:
    red, green, blue = (colours[..., channel].astype(np.int32) for channel in range(3))
    return red << 16 | green << 8 | blue


def _grid(count: int) -> tuple[int, int]:
    """Rows and columns, both powers of two, as torch arranges clips."""
    rows = 1 << int(math.log2(count) / 2)
    return rows, (1 << math.ceil(math.log2(count))) // rows
