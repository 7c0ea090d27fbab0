import io
import math

import matplotlib.pyplot as plt
import numpy as np
import pytest
from matplotlib.figure import Figure
from PIL import Image, ImageSequence

from aiotb.format import media
from aiotb.format.media.images import image_with_boxes

RED = [255, 0, 0]


@pytest.fixture
def picture(stored_value):
    def open_stored(draft):
        value = stored_value(draft)
        (file,) = media.decode_images(value)
        opened = Image.open(io.BytesIO(file))
        assert opened.size == (value.image.width, value.image.height)
        return opened

    return open_stored


@pytest.mark.parametrize("dataformats", ["HWC", "CHW", "wch"])
@pytest.mark.parametrize("channels", [2, 3, 4])
def test_bytes_come_back_exactly_in_any_axis_order(picture, dataformats, channels):
    pixels = np.random.default_rng(0).integers(0, 256, (5, 7, channels), np.uint8)
    given = np.einsum(f"HWC->{dataformats.upper()}", pixels)
    assert np.array_equal(picture(media.image(given, dataformats=dataformats)), pixels)


@pytest.mark.filterwarnings("error")
def test_floats_run_from_zero_to_one(picture):
    levels = [[-1, 0, 0.5, 1, 1e300, math.nan, math.inf]]
    found = np.array(picture(media.image(levels, dataformats="HW")))
    assert found[0, :, 0].tolist() == [0, 0, 127, 255, 255, 0, 255]


def test_a_batch_is_a_grid_of_eight_columns(picture):
    batch = np.arange(1, 11, dtype=np.uint8).reshape(10, 1, 1)
    found = np.array(picture(media.image(batch, dataformats="NHW")))
    assert found[..., 0].tolist() == [[1, 2, 3, 4, 5, 6, 7, 8], [9, 10, 0, 0, 0, 0, 0, 0]]


def test_boxes_are_framed_unless_they_are_nowhere(picture):
    boxes = [[4, 4, 20, 20, 0.9], [math.nan, 0, 9, 9, 0.1]]
    found = np.array(picture(image_with_boxes(np.zeros((3, 32, 32)), boxes)))
    assert [found[12, x].tolist() for x in (4, 12, 20)] == [RED, [0, 0, 0], RED]


def test_a_wrong_number_of_labels_warns_and_draws_none(picture):
    canvas, boxes = np.zeros((3, 32, 32)), [[2, 2, 30, 30]]
    with pytest.warns(UserWarning, match="2 labels for 1 boxes"):
        mislabelled = image_with_boxes(canvas, boxes, labels=["a", "b"])
    assert np.array_equal(picture(mislabelled), picture(image_with_boxes(canvas, boxes)))


def test_a_video_keeps_its_frames_and_its_pace(picture):
    frames = np.arange(0, 250, 50, dtype=np.uint8).reshape(5, 1, 1) * np.ones((4, 6), np.uint8)
    gif = picture(media.video(frames, fps=10, dataformats="THW"))
    found = [
        (frame.convert("L").getpixel((0, 0)), frame.info["duration"])
        for frame in ImageSequence.Iterator(gif)
    ]
    assert found == [(level, 100) for level in range(0, 250, 50)]
    assert (gif.size, gif.info["loop"]) == ((6, 4), 0)


def test_few_colours_are_exact_and_no_frame_takes_the_slow_median_cut(picture, monkeypatch):
    methods, quantize = [], Image.Image.quantize

    def spy(frame, method):
        methods.append(method)
        return quantize(frame, method=method)

    monkeypatch.setattr(Image.Image, "quantize", spy)
    many = np.random.default_rng(0).integers(0, 256, (32, 32, 3), np.uint8)
    few = np.tile(many[:16, :16], (2, 2, 1))
    gif = picture(media.video([few, many], dataformats="THWC"))
    exact, near = (np.array(frame.convert("RGB"), int) for frame in ImageSequence.Iterator(gif))
    assert methods == [Image.Quantize.FASTOCTREE]
    assert np.array_equal(exact, few)
    assert np.abs(near - many).mean() < 16


def test_a_figure_is_drawn_at_the_call_and_keeps_its_canvas(picture):
    figure = Figure(figsize=(2, 1), dpi=20, facecolor="red")
    canvas = figure.canvas
    draft = media.figure(figure)
    figure.set_facecolor("blue")
    assert np.array_equal(picture(draft), np.full((20, 40, 3), RED))
    assert figure.canvas is canvas


def test_figures_of_different_sizes_share_a_grid(picture):
    figures = [Figure(figsize=size, dpi=10) for size in [(1, 3), (2, 1)]]
    assert picture(media.figure(figures)).size == (40, 30)


@pytest.mark.parametrize("close", [True, False])
def test_pyplot_forgets_a_figure_when_asked(close):
    plt.switch_backend("agg")
    figure = plt.figure(figsize=(1, 1))
    media.figure(figure, close=close)
    assert plt.fignum_exists(figure.number) != close
    plt.close(figure)
