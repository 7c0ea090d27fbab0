"""Sound, as the 16-bit WAV files that the audio dashboard plays."""

import io
import wave
from typing import Any

import numpy as np

from aiotb.format.draft import Draft
from aiotb.format.media.arrays import take
from aiotb.format.media.tensors import event_of
from aiotb.format.points import Array
from aiotb.format.schema import Message, Summary

_HIGHEST_RATE = 10**9  # a WAV header holds the bytes per second in 32 bits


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
