import io
import math

import numpy as np
import pytest
from PIL import Image
from tensorboard import data_compat
from tensorboard.backend.event_processing.event_file_loader import RawEventFileLoader
from tensorboard.util.tensor_util import make_tensor_proto

from aiotb.format import media
from aiotb.format.schema import Event, Summary


def tensor_value(content, dtype=None):
    value = Summary.Value(tag="tag")
    value.tensor.ParseFromString(make_tensor_proto(content, dtype).SerializeToString())
    return value


def test_text_comes_back_whole(stored_value):
    assert media.decode_text(stored_value(media.text("# Ünï 🎲\n\tx\0"))) == "# Ünï 🎲\n\tx\0"


@pytest.mark.parametrize(
    ("content", "text"),
    [("a", "a"), (["a", "b"], "a\nb"), ([["a", "b"], ["c", "d"]], "a\tb\nc\td")],
)
def test_text_tensors_of_any_rank_are_read(content, text):
    assert media.decode_text(tensor_value(content)) == text


def test_images_in_tensor_form_are_read(stored_value):
    classic = stored_value(media.image(np.eye(3), dataformats="HW"))
    assert media.decode_images(data_compat.migrate_value(classic)) == media.decode_images(classic)
    assert media.decode_images(tensor_value([b"3", b"2", b"one", b"two"])) == [b"one", b"two"]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("form", [np.asarray, np.ndarray.tolist])
def test_histograms_in_tensor_form_are_read(dtype, form):
    rows = np.array([[0, 1, 5], [1, 3, 2]], dtype)
    found = media.decode_histogram(tensor_value(form(rows), dtype))
    assert (found.edges.tolist(), found.counts.tolist()) == ([0, 1, 3], [5, 2])
    assert (found.min, found.max, found.count) == (0, 3, 7)
    assert math.isnan(found.sum)


@pytest.mark.parametrize("decode", [media.decode_text, media.decode_images, media.decode_histogram])
def test_a_record_of_another_kind_is_named(decode):
    with pytest.raises(ValueError, match="'loss' holds no"):
        decode(Summary.Value(tag="loss", simple_value=1))


def test_other_producers_histograms_and_images_are_read(field_files):
    values = [
        value
        for file in field_files.rglob("*tfevents*")
        for record in RawEventFileLoader(str(file)).Load()
        for value in Event.FromString(record).summary.value
    ]
    histograms = [media.decode_histogram(value) for value in values if value.HasField("histo")]
    images = [value for value in values if value.HasField("image")]
    assert histograms
    assert images
    for found in histograms:
        assert len(found.edges) == len(found.counts) + 1
        assert (np.diff(found.edges) >= 0).all()
        assert found.edges[-1] < 1e300
        assert found.counts.sum() <= found.count
    for value in images:
        (file,) = media.decode_images(value)
        assert Image.open(io.BytesIO(file)).size == (value.image.width, value.image.height)
