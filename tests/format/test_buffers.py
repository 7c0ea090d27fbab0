import numpy as np
import pytest

from aiotb.format import buffers

LARGE = 1 << 20


@pytest.fixture(autouse=True)
def keeping():
    buffers.keep(True)
    yield
    buffers.keep(False)


def test_memory_is_lent_again_once_its_array_is_gone():
    buffers.empty(LARGE, np.uint8)[:] = 7
    assert (buffers.empty(LARGE // 2, np.uint8) == 7).all()


@pytest.mark.parametrize(
    "view_of",
    [
        lambda array: array,
        lambda array: array[10:][5:].view(np.int8),
        lambda array: array.data[10:],
        lambda array: np.frombuffer(array.data, np.uint8),
    ],
)
def test_what_is_still_in_use_is_never_overwritten(view_of):
    array = buffers.empty(LARGE, np.uint8)
    array[:] = 1
    view = view_of(array)
    del array
    buffers.empty(LARGE, np.uint8)[:] = 2
    assert set(bytes(view)) == {1}
