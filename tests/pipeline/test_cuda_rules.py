"""`defer_tensors` against a stand-in for torch that holds its users to CUDA's documented rules.

- Work is queued on the calling thread's current stream, and streams do not wait for each other.
- A stream may read what another has written only after waiting for a later event of that stream.
- While any stream is captured, waiting for the whole device is an error.
"""

import contextlib
import sys
import threading
from types import SimpleNamespace

import pytest

import aiotb
from tests.support.runs import curve


class Stream:
    def __init__(self, device=None, priority=0):
        self.queued, self.waited_for, self.is_captured = 0, {}, False

    def record_event(self):
        return self, self.queued

    def wait_event(self, event):
        stream, position = event
        self.waited_for[stream] = max(position, self.waited_for.get(stream, 0))


class Cuda(threading.local):
    Stream = Stream
    current = Stream()  # the default one, until a thread chooses another

    def current_stream(self, device=None):
        return self.current

    def is_current_stream_capturing(self):
        return self.current.is_captured

    def synchronize(self, device=None):
        raise RuntimeError("operation not permitted when stream is capturing")

    @contextlib.contextmanager
    def stream(self, stream):
        before, self.current = self.current, stream
        yield
        self.current = before


cuda = Cuda()


class Device:
    type = "cuda"


class Tensor:
    layout, dtype, device, is_cuda, is_quantized = "strided", "float32", Device(), True, False

    def __init__(self, content):
        cuda.current.queued += 1
        self._content, self._written = content, cuda.current.record_event()

    def tolist(self):
        stream, position = self._written
        if stream is not cuda.current and cuda.current.waited_for.get(stream, 0) < position:
            raise RuntimeError("read before it was written")
        return self._content

    def clone(self):
        return Tensor(self.tolist())

    def reshape(self, shape=None):
        return self

    detach = reshape

    def numel(self):
        return 1

    def is_complex(self):
        return False


@pytest.fixture
def logger(tmp_path, monkeypatch):
    torch = SimpleNamespace(
        Tensor=Tensor,
        strided="strided",
        cuda=cuda,
        stack=lambda tensors: Tensor([each.tolist() for each in tensors]),
        _C=SimpleNamespace(_functorch=SimpleNamespace(is_functorch_wrapped_tensor=lambda _: False)),
    )
    monkeypatch.setitem(sys.modules, "torch", torch)
    with aiotb.SyncLogger(tmp_path, defer_tensors=True, flush_interval=3600) as logger:
        yield logger


def test_the_writer_waits_for_each_callers_stream_and_never_for_the_device(logger):
    for step, stream in enumerate([cuda.current, Stream(), Stream(), cuda.current]):
        with cuda.stream(stream):
            logger.scalar("loss", Tensor(step / 2), step)
    logger.flush()
    assert curve(logger.path, "loss") == [(0, 0), (1, 0.5), (2, 1), (3, 1.5)]


def test_a_tensor_that_is_being_captured_is_refused_at_the_call(logger):
    with cuda.stream(Stream()):
        cuda.current.is_captured = True
        with pytest.raises(ValueError, match="CUDA graph is captured"):
            logger.scalar("loss", Tensor(1.0), 0)
