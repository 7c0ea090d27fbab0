import io
import math
import wave

import numpy as np
import pytest

from aiotb.format import media


@pytest.fixture
def played(stored_value):
    def play(samples):
        audio = stored_value(media.audio(samples, sample_rate=8000)).audio
        with wave.open(io.BytesIO(audio.encoded_audio_string)) as wav:
            assert wav.getframerate() == audio.sample_rate == 8000
            frames = np.frombuffer(wav.readframes(wav.getnframes()), np.int16)
        return frames.reshape(audio.length_frames, audio.num_channels).tolist()

    return play


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_floats_are_clipped_to_full_scale(played, dtype):
    samples = np.array([[0, 0.5, 1, 7, -math.inf, math.nan]], dtype)
    assert played(samples) == [[0], [16383], [32767], [32767], [-32767], [0]]


def test_int16_is_kept_and_stereo_may_lie_either_way(played):
    frames = [[1, -1], [300, -300], [32767, -32768]]
    stereo = np.array(frames, np.int16)
    assert played(stereo) == played(stereo.T) == frames
