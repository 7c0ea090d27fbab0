"""Pictures with bounding boxes drawn on them."""

import math
import warnings
from typing import Any

import numpy as np

from aiotb.format.draft import Draft
from aiotb.format.escapes import encodable
from aiotb.format.media.arrays import take
from aiotb.format.media.extras import pillow, require
from aiotb.format.media.images import png_draft
from aiotb.format.media.pixels import take_pixels

_FARTHEST = 2**20  # beyond any picture, and within the integers that Pillow draws with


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
                _draw(pen, np.clip(box, -_FARTHEST, _FARTHEST).tolist(), caption, font)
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


def _draw(pen: Any, box: list[float], caption: str, font: Any) -> None:
    x0, y0, x1, y1 = box
    pen.line([x0, y0, x0, y1, x1, y1, x1, y0, x0, y0], "red", width=2)
    if caption:
        ink = font.getbbox(caption)
        width, height = ink[2] - ink[0], ink[3] - ink[1]
        padding = math.ceil(height / 20)
        text_top = y1 - height - padding
        pen.rectangle([x0, text_top - padding, x0 + width, y1], "red")
        pen.text((x0 + padding, text_top), caption, "black", font)
