"""A model's structure, for the graph dashboard."""

import re
import sys
from collections import Counter
from collections.abc import Iterable
from typing import Any

import numpy as np

from aiotb.format.draft import Draft
from aiotb.format.media.nodes import Node
from aiotb.format.media.onnx_nodes import onnx_nodes
from aiotb.format.media.tensors import DTYPE_CODES, shape_of
from aiotb.format.media.torch_nodes import torch_nodes
from aiotb.format.schema import Event, message_class

_GraphDef = message_class("GraphDef")
_Attribute = message_class("GraphDef.Attribute")
_PRODUCER_VERSION = 22


def graph(model: Any, inputs: Any = None) -> Draft:
    """The graph of a torch module traced on `inputs`, of an ONNX model, or of plain `Node`s."""
    versions = {"producer": _PRODUCER_VERSION}
    nodes = [_fields(node) for node in nodes_of(model, inputs)]
    serialized = _GraphDef(node=nodes, versions=versions).SerializeToString()
    return Draft(len(serialized), lambda _tag: Event(graph_def=serialized))


def nodes_of(model: Any, inputs: Any = None, *, strict: bool = True) -> list[Node]:
    """The nodes of anything that `graph` takes. `strict` goes to `torch.jit.trace`."""
    torch, onnx = sys.modules.get("torch"), sys.modules.get("onnx")
    if torch and isinstance(model, torch.nn.Module | torch.jit.ScriptFunction):
        return torch_nodes(torch, model, inputs, strict=strict)
    if onnx and isinstance(model, onnx.ModelProto):
        return onnx_nodes(onnx, model)
    nodes = list(model) if isinstance(model, Iterable) else [model]
    for node in nodes:
        if not isinstance(node, Node):
            raise TypeError(
                "a graph is a torch module, an ONNX model or an iterable of Node; "
                f"found {type(node).__name__}"
            )
    _check_edges(nodes)
    return nodes


def _check_edges(nodes: list[Node]) -> None:
    """TensorBoard would merge namesakes and drop unknown inputs without a word."""
    if not nodes:
        raise ValueError("a graph needs at least one node")
    names = Counter(node.name for node in nodes)
    for node in nodes:
        if not isinstance(node.name, str) or not node.name:
            raise TypeError(f"a node's name must be a non-empty str, not {node.name!r}")
        if names[node.name] > 1:
            raise ValueError(f"{names[node.name]} nodes are named {node.name!r}")
        if isinstance(node.inputs, str):
            raise TypeError(f"the inputs of {node.name!r} must be a sequence of names, not a str")
        for source in node.inputs:
            if source not in names and re.sub(r":\d+$", "", source) not in names:
                raise ValueError(f"node {node.name!r} reads {source!r}, which is not in the graph")


def _fields(node: Node) -> dict[str, Any]:
    attributes: dict[str, Any] = {
        name: {"s": str(value).encode(errors="backslashreplace")}
        for name, value in (node.attributes or {}).items()
    }
    if node.dtype is not None:
        name = _dtype_name(node.dtype)
        known = name in DTYPE_CODES
        attributes["dtype"] = {"type": DTYPE_CODES[name]} if known else {"s": name.encode()}
    if node.shape is not None:
        shape = shape_of(-1 if size is None else size for size in node.shape)
        attributes["shape"] = {"shape": shape}
        attributes["_output_shapes"] = {"list": {"shape": [shape]}}  # labels the edges
    inputs = [_rooted(source) for source in node.inputs]
    messages = {name: _Attribute(**fields) for name, fields in attributes.items()}
    return {"name": _rooted(node.name), "op": node.op, "input": inputs, "attr": messages}


def _rooted(name: str) -> str:
    """TensorBoard draws nothing if a name starts with a slash, as ONNX exporters' names do."""
    return f"model{name}" if name.startswith("/") else name


def _dtype_name(dtype: Any) -> str:
    return np.dtype(dtype).name if isinstance(dtype, type) else str(dtype).removeprefix("torch.")
