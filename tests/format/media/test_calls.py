"""What every encoder promises at the call."""

import subprocess
import sys

import numpy as np
import pytest

from aiotb.format import media
from aiotb.format.media import Node
from aiotb.format.media.images import image_with_boxes
from aiotb.format.media.meshes import mesh
from aiotb.format.media.tensors import tensor

ENCODERS = {
    "histogram": media.histogram,
    "image": lambda array: media.image(array, dataformats="HWC"),
    "boxes": lambda array: image_with_boxes(array, array.reshape(-1, 4), dataformats="HWC"),
    "video": lambda array: media.video(array, dataformats="THW"),
    "audio": lambda array: media.audio(array.ravel()),
    "pr_curve": lambda array: media.pr_curve(array, array, weights=array),
    "mesh": mesh,
    "tensor": tensor,
}
each_encoder = pytest.mark.parametrize("encoder", ENCODERS.values(), ids=ENCODERS)


@each_encoder
def test_data_is_taken_at_the_call_and_counted(stored, encoder):
    array = np.random.default_rng(0).random((4, 4, 3), np.float32)
    expected = stored(encoder(array.copy())).summary
    draft = encoder(array)
    array[:] = 0
    assert stored(draft).summary == expected
    assert draft.size >= array.nbytes


@each_encoder
def test_an_array_of_text_is_refused(encoder):
    with pytest.raises(TypeError, match="must hold"):
        encoder(np.full((4, 4, 3), "a"))


@pytest.mark.parametrize(
    ("call", "error", "cause"),
    [
        (lambda: media.histogram([]), ValueError, "at least one value"),
        (lambda: media.histogram([[1], [2, 3]]), ValueError, "cannot be read as an array"),
        (lambda: media.histogram([1j]), TypeError, "real numbers"),
        (lambda: media.histogram([1], bins="best"), ValueError, "best"),
        (lambda: media.histogram([1], bins=0), ValueError, "bins must be at least 1"),
        (lambda: media.histogram([1], bins=[2, 1]), ValueError, "increase"),
        (lambda: media.histogram([1], max_bins=2.5), TypeError, "max_bins"),
        (lambda: media.text(b"bytes"), TypeError, "must be a str"),
        (lambda: media.image(np.ones((8, 8, 3))), ValueError, "8 channels"),
        (lambda: media.image(np.ones((8, 8))), ValueError, r"\(8, 8\) does not fit"),
        (lambda: media.image(np.ones((3, 0, 8))), ValueError, "does not fit"),
        (lambda: media.image(np.ones((3, 3, 3)), dataformats="HHW"), ValueError, "each axis"),
        (lambda: media.figure("plot"), TypeError, "matplotlib Figure"),
        (lambda: media.video(np.ones((1, 2, 3, 4, 4)), fps=0), ValueError, "fps"),
        (lambda: media.video(np.ones((1, 1, 1, 1, 70000))), ValueError, "65535 pixels"),
        (lambda: media.audio(np.ones((3, 9))), ValueError, r"not \(3, 9\)"),
        (lambda: media.audio([]), ValueError, "must have shape"),
        (lambda: media.audio([0], sample_rate=0), ValueError, "sample_rate"),
        (lambda: media.pr_curve([0, 1], [0.5]), ValueError, "differ in shape"),
        (lambda: media.pr_curve([0, 1], [0, 1], weights=[1, 2, 3]), ValueError, "weights"),
        (lambda: media.pr_curve([0], [0], num_thresholds=1), ValueError, "num_thresholds"),
        (lambda: media.graph(object()), TypeError, "found object"),
        (lambda: media.graph([]), ValueError, "at least one node"),
        (lambda: media.graph([Node("a", "X")] * 2), ValueError, "2 nodes are named 'a'"),
        (lambda: media.graph([Node("a", "X", ["b"])]), ValueError, "reads 'b'"),
        (lambda: media.graph([Node("a", "X", "a")]), TypeError, "sequence of names"),
        (lambda: mesh(np.ones((4, 3))), ValueError, r"\(B, N, 3\)"),
        (lambda: image_with_boxes(np.ones((3, 4, 4)), [1, 2]), ValueError, r"\(N, 4\)"),
    ],
)
def test_bad_input_raises_at_the_call_and_names_the_cause(call, error, cause):
    with pytest.raises(error, match=cause):
        call()


@pytest.mark.parametrize(
    ("module", "call", "extra"),
    [
        ("PIL.Image", lambda: media.image(np.ones((3, 2, 2))), "pillow"),
        ("PIL.Image", lambda: media.video(np.ones((1, 1, 3, 2, 2))), "pillow"),
        ("matplotlib.figure", lambda: media.figure(None), "matplotlib"),
    ],
)
def test_a_missing_extra_is_named(monkeypatch, module, call, extra):
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(ImportError, match=rf"aiotb\[{extra}\]"):
        call()


NOTHING_IS_IMPORTED = """
import sys
import numpy as np
import aiotb
from aiotb.format import media
from aiotb.format.media.images import image_with_boxes
from aiotb.format.media.embeddings import embedding

print(*{"PIL", "matplotlib", "torch", "tensorboard", "onnx"} & sys.modules.keys(), end="")
cube = np.linspace(0, 1, 3 * 20 * 20).reshape(3, 20, 20)
drafts = [
    media.histogram(cube),
    media.histogram(cube, bins="auto"),
    media.image(cube),
    media.video(np.stack([cube, 1 - cube])[None]),
    media.audio(cube.ravel()),
    media.pr_curve(cube > 0.5, cube),
    image_with_boxes(cube, [[1, 1, 15, 15]], labels="a", rescale=2),
]
files = embedding("é", "folder", cube[0], thumbnails=np.ones((20, 3, 2, 2)))
before = set(sys.modules)
for draft in drafts:
    draft.encode("tag")
for file in files:
    file.render(file.render(None))
print(*sys.modules.keys() - before, end="")
"""


def test_importing_aiotb_loads_no_extra_and_encoding_imports_nothing():
    assert subprocess.check_output([sys.executable, "-c", NOTHING_IS_IMPORTED], text=True) == ""
