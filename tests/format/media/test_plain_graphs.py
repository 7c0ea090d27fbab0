import numpy as np
from tensorboard.compat.proto import graph_pb2, types_pb2

from aiotb.format import media
from aiotb.format.media import Node


def test_plain_nodes_keep_their_edges_types_and_shapes(stored):
    nodes = [
        Node("x", "Input", dtype="float32", shape=[None, 4]),
        Node("dense/w", "Const", dtype=np.float64, shape=(4, 2)),
        Node("dense/times", "Times", ["x", "dense/w:0"], attributes={"rank": 1}),
    ]
    x, w, times = graph_pb2.GraphDef.FromString(stored(media.graph(iter(nodes))).graph_def).node
    assert (times.name, times.op, times.input) == ("dense/times", "Times", ["x", "dense/w:0"])
    assert {name: value.s for name, value in times.attr.items()} == {"rank": b"1"}
    assert (x.attr["dtype"].type, w.attr["dtype"].type) == (types_pb2.DT_FLOAT, types_pb2.DT_DOUBLE)
    assert [dim.size for dim in x.attr["shape"].shape.dim] == [-1, 4]
    assert list(x.attr["_output_shapes"].list.shape) == [x.attr["shape"].shape]


def test_no_name_starts_with_a_slash(stored):
    nodes = [Node("/fc/Gemm", "Gemm"), Node("out", "Relu", ["/fc/Gemm"])]
    gemm, out = graph_pb2.GraphDef.FromString(stored(media.graph(nodes)).graph_def).node
    assert [gemm.name] == out.input == ["model/fc/Gemm"]
