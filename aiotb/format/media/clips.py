"""Videos and sounds, as the animated GIFs and 16-bit WAV files that the dashboards play."""

import io
import math
import wave
from typing import Any

import numpy as np

from aiotb.format.draft import Draft
from aiotb.format.media.arrays import take
from aiotb.format.media.extras import pillow
from aiotb.format.media.images import picture_event, take_pixels, tile, to_levels
from aiotb.format.media.tensors import event_of
from aiotb.format.points import Array
from aiotb.format.schema import Message, Summary

_LONGEST_SIDE = 2**16 - 1
_SHORTEST_FRAME_MS = 20  # browsers slow anything shorter down to 100 ms
_LOWEST_FPS = 0.01
_HIGHEST_RATE = 10**9  # a WAV header holds the bytes per second in 32 bits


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


def audio(samples: Any, *, sample_rate: float = 44100) -> Draft:
    """Mono samples, or stereo with an axis of two. `int16` is kept; others are clipped to ±1."""
    frames = _take_frames(samples)
    if not 1 <= sample_rate <= _HIGHEST_RATE:
        raise ValueError(f"sample_rate must be from 1 to {_HIGHEST_RATE} Hz, not {sample_rate!r}")
    rate = float(sample_rate)

    def encode(tag: str) -> Message:
        fields = {
            "sample_rate": rate,
            "length_frames": frames.shape[0],
            "num_channels": frames.shape[1],
            "encoded_audio_string": _wav(frames, rate),
            "content_type": "audio/wav",
        }
        return event_of(Summary.Value(tag=tag, audio=fields))

    return Draft(frames.nbytes, encode)


def _take_frames(samples: Any) -> Array:
    """A copy with one row for each instant and one column for each channel."""
    array = take(samples, "audio")
    frames = array.squeeze()
    if frames.size and frames.ndim < 2:
        return frames.reshape(-1, 1)
    if frames.size and frames.ndim == 2 and 2 in frames.shape:
        return frames if frames.shape[1] == 2 else frames.T
    raise ValueError(f"audio must have shape (L,), (L, 2) or (2, L), not {array.shape}")


def _wav(frames: Array, rate: float) -> bytes:
    if frames.dtype != np.int16:
        unit = frames.astype(np.promote_types(frames.dtype, np.float32)).clip(-1, 1)
        frames = (np.nan_to_num(unit, copy=False) * (2**15 - 1)).astype(np.int16)
    file = io.BytesIO()
    with wave.open(file, "wb") as wav:
        wav.setparams((frames.shape[1], frames.itemsize, round(rate), len(frames), "NONE", ""))
        wav.writeframes(frames.tobytes())
    return file.getvalue()
