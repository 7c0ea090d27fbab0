"""What the encoders take from torch, JAX and ONNX, and what they leave untouched."""

import jax.numpy as jnp
import onnx
import pytest
import torch
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from tensorboard.compat.proto import types_pb2
from tensorboard.util.tensor_util import make_ndarray

import aiotb
from aiotb.format import media
from aiotb.format.media.tensors import tensor

VALUES = [0.0, 1.5, -4.0]
ARRAYS = {
    "bfloat16": lambda: torch.tensor(VALUES, dtype=torch.bfloat16),
    "float8": lambda: torch.tensor(VALUES).to(torch.float8_e4m3fn),
    "requires_grad": lambda: torch.tensor(VALUES, requires_grad=True) * 1,
    "list of tensors": lambda: list(torch.tensor(VALUES, dtype=torch.bfloat16, requires_grad=True)),
    "sparse": lambda: torch.tensor(VALUES).to_sparse(),
    "conjugate view": lambda: torch.tensor(VALUES, dtype=torch.complex64).conj(),
    "jax": lambda: jnp.array(VALUES),
    "jax bfloat16": lambda: jnp.array(VALUES, jnp.bfloat16),
    "jax float8": lambda: jnp.array(VALUES, jnp.float8_e5m2),
}


@pytest.fixture
def read_back(tmp_path):
    def store(draft):
        with aiotb.SummaryWriter(tmp_path) as writer:
            writer.file_writer.add_event(draft.encode("tag"))
        return EventAccumulator(str(tmp_path)).Reload()

    return store


@pytest.mark.parametrize("make", ARRAYS.values(), ids=ARRAYS)
def test_any_library_s_array_is_taken_exactly(read_back, make):
    (event,) = read_back(tensor(make())).Tensors("tag")
    assert make_ndarray(event.tensor_proto).tolist() == VALUES


def test_a_tensor_is_copied_at_the_call(read_back):
    weights = torch.tensor(VALUES)
    draft = media.histogram(weights)
    weights.zero_()
    assert read_back(draft).Histograms("tag")[0].histogram_value.sum == sum(VALUES)


def test_a_meta_tensor_is_refused():
    with pytest.raises(ValueError, match="meta device"):
        media.histogram(torch.empty(3, device="meta"))


class Noisy(torch.nn.Module):
    def forward(self, features):
        return features + torch.randn_like(features)


@pytest.fixture
def partly_frozen():
    model = torch.nn.Sequential(torch.nn.BatchNorm1d(3), torch.nn.BatchNorm1d(3), Noisy())
    model[1].eval()
    return model


def test_tracing_leaves_modes_statistics_and_random_numbers_alone(partly_frozen):
    state = {name: value.clone() for name, value in partly_frozen.state_dict().items()}
    seed = torch.get_rng_state()
    media.graph(partly_frozen, torch.arange(6.0).reshape(2, 3))
    assert [module.training for module in partly_frozen.modules()] == [True, True, False, True]
    torch.testing.assert_close(partly_frozen.state_dict(), state, rtol=0, atol=0)
    assert torch.equal(torch.get_rng_state(), seed)


def test_a_failed_trace_restores_the_modes(partly_frozen):
    with pytest.raises(RuntimeError):
        media.graph(partly_frozen, torch.ones(2, 5))
    assert [module.training for module in partly_frozen.modules()] == [True, True, False, True]


def test_only_a_compiled_module_needs_no_inputs(read_back):
    model = torch.nn.Sequential(torch.nn.Linear(2, 2))
    with pytest.raises(TypeError, match="example inputs"):
        media.graph(model)
    nodes = read_back(media.graph(torch.jit.script(model))).Graph().node
    assert "aten::linear" in {node.op for node in nodes}


def test_an_onnx_model_keeps_second_outputs_types_and_attributes(read_back):
    model = onnx.parser.parse_model("""
        <ir_version: 8, opset_import: ["": 17]>
        net (double[N, 4] x) => (double[N, 2] y) {
            left, right = Split<axis = 1>(x)
            y = Mul(left, right)
        }""")
    x, split, y = read_back(media.graph(model)).Graph().node
    assert (y.input, split.attr["axis"].s) == (["left", "left:1"], b"1")
    assert x.attr["dtype"].type == types_pb2.DT_DOUBLE
    assert [dim.size for dim in x.attr["shape"].shape.dim] == [-1, 4]
