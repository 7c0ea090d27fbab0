"""A model's structure, for the graph dashboard.

A graph is a list of `Node`s, which belong to no framework. A torch module is traced for them, and
they get the names that torch gives them. Those of an ONNX model are each named after the first
value that they make. OpenVINO's are the layers of its XML file.
"""

import os
import re
import sys
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple
from xml.etree import ElementTree

import numpy as np

from aiotb.format.draft import Draft
from aiotb.format.media.tensors import DTYPE_CODES, shape_of
from aiotb.format.schema import Event, message_class
from aiotb.pickles import public

_GraphDef = message_class("GraphDef")
_Attribute = message_class("GraphDef.Attribute")
_PRODUCER_VERSION = 22
_ROOT = "__module"  # the tracer's name for the outermost module


@public
class Node(NamedTuple):
    """One operation, input or parameter of a graph."""

    name: str
    """Unique in the graph. Each `/` opens a scope, which TensorBoard draws as a box."""
    op: str
    inputs: Sequence[str] = ()
    """The names of the nodes that it reads; `name:1` is the second output of one."""
    dtype: Any = None
    """The type of its output: a name such as `"float32"`, or a NumPy or torch type."""
    shape: Sequence[int | None] | None = None
    """The shape of its output, with None for a size that varies."""
    attributes: Mapping[str, object] | None = None
    """Anything else to show, as text, when the node is selected."""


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
        return _torch_nodes(torch, model, inputs, strict=strict)
    if onnx and isinstance(model, onnx.ModelProto):
        return _onnx_nodes(onnx, model)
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


def _torch_nodes(torch: Any, model: Any, inputs: Any, *, strict: bool) -> list[Node]:
    """Runs `model` once on `inputs`, unless it is compiled already, and leaves it as it was."""
    if isinstance(model, torch.jit.ScriptModule | torch.jit.ScriptFunction):
        return list(_walk(model, model.inlined_graph))
    if inputs is None:
        raise TypeError("tracing a torch module needs example inputs")
    with _evaluating(model), torch.random.fork_rng(devices=[]):
        traced = torch.jit.trace(model, inputs, strict=strict, check_trace=False)
    torch._C._jit_pass_inline(traced.graph)  # `inlined_graph` would number the values afresh
    return list(_walk(traced, traced.graph))


@contextmanager
def _evaluating(model: Any) -> Iterator[None]:
    """Sets the flags one by one: `train()` would thaw frozen parts, and users override it."""
    modes = [(module, module.training) for module in model.modules()]
    try:
        for module, _ in modes:
            module.training = False
        yield
    finally:
        for module, training in modes:
            module.training = training


def _walk(compiled: Any, graph: Any) -> Iterator[Node]:
    root = getattr(compiled, "original_name", "Module")
    titles = _module_titles(compiled)
    names: dict[str, str] = {}  # of the values drawn so far; handles to modules are not drawn

    def node(name: str, op: str, value: Any, sources: Any, attributes: Any = None) -> Node:
        inputs = [names[each.debugName()] for each in sources if each.debugName() in names]
        if not value.isCompleteTensor():
            return Node(name, op, inputs, attributes=attributes)
        return Node(name, op, inputs, value.type().dtype(), value.type().sizes(), attributes)

    for value in graph.inputs():
        if value.uses() and not _is_module(value):
            names[value.debugName()] = name = f"input/{value.debugName()}"
            yield node(name, "IO Node", value, ())
    for operation in graph.nodes():
        scopes = [titles.get(path, path.rpartition(".")[2]) for path in _module_paths(operation)]
        for value in operation.outputs():
            if not _is_module(value):
                names[value.debugName()] = name = "/".join([root, *scopes, value.debugName()])
                yield node(
                    name, operation.kind(), value, operation.inputs(), _torch_settings(operation)
                )
    for number, value in enumerate(graph.outputs(), 1):
        yield node(f"output/output.{number}", "IO Node", value, [value])


def _is_module(value: Any) -> bool:
    return bool(value.type().kind() == "ClassType")


def _module_titles(compiled: Any) -> dict[str, str]:
    """From dotted paths to titles such as `Linear[head]`. A compiled function has none."""
    modules = compiled.named_modules(prefix=_ROOT) if hasattr(compiled, "named_modules") else ()
    return {path: f"{each.original_name}[{path.rpartition('.')[2]}]" for path, each in modules}


def _module_paths(operation: Any) -> list[str]:
    """The dotted paths of what encloses an operation, outermost first."""
    if operation.kind() != "prim::GetAttr":
        return [path for path in operation.scopeName().split("/") if path]
    # The tracer gives a parameter no scope, so follow the chain of owners that leads to it.
    owner = operation.input().node()
    paths = _module_paths(owner) if owner.kind() == "prim::GetAttr" else []
    return [*paths, f"{paths[-1] if paths else _ROOT}.{operation.s('name')}"]


def _torch_settings(operation: Any) -> dict[str, object]:
    """An attribute is read by the method that is named after its kind."""
    names = operation.attributeNames()
    return {name: getattr(operation, operation.kindOf(name))(name) for name in names}


def _onnx_nodes(onnx: Any, model: Any) -> list[Node]:
    """Inputs, weights and operations, with the types and shapes that the model states."""
    graph = model.graph
    described = {info.name: info for info in [*graph.input, *graph.value_info, *graph.output]}

    def dtype(code: int) -> Any:
        if code == onnx.TensorProto.STRING:
            return "string"
        return onnx.helper.tensor_dtype_to_np_dtype(code) if code else None

    def output_of(name: str) -> dict[str, Any]:
        if name not in described:
            return {}
        stated = described[name].type.tensor_type
        shape = [dim.dim_value if dim.HasField("dim_value") else None for dim in stated.shape.dim]
        return {
            "dtype": dtype(stated.elem_type),
            "shape": shape if stated.HasField("shape") else None,
        }

    nodes = {info.name: Node(info.name, "Variable", **output_of(info.name)) for info in graph.input}
    for weight in graph.initializer:  # older models list these among the inputs too
        nodes[weight.name] = Node(weight.name, "Const", (), dtype(weight.data_type), weight.dims)
    sources = {name: name for name in nodes}
    for operation in graph.node:
        made = [value for value in operation.output if value]  # an unused output has no name
        name = made[0] if made else operation.name
        inputs = [sources[value] for value in operation.input if value in sources]
        settings = {each.name: _onnx_setting(onnx, each) for each in operation.attribute}
        nodes[name] = Node(name, operation.op_type, inputs, **output_of(name), attributes=settings)
        sources |= {value: f"{name}:{at}" if at else name for at, value in enumerate(made)}
    return list(nodes.values())


def _onnx_setting(onnx: Any, attribute: Any) -> str:
    """The value as text, in which a tensor or a subgraph is only named."""
    return str(onnx.helper.printable_attribute(attribute)).partition(" = ")[2]


def openvino_nodes(path: str | os.PathLike[str]) -> list[Node]:
    """One node for each layer. The weights, which are in another file, are not read."""
    try:
        model = ElementTree.parse(path)
        layers = {layer.attrib["id"]: layer for layer in model.iterfind("layers/layer")}
        names = {id_: layer.attrib["name"].lstrip("/") for id_, layer in layers.items()}
        sources = defaultdict(list)
        for edge in model.iterfind("edges/edge"):
            sources[edge.attrib["to-layer"]].append(names[edge.attrib["from-layer"]])
    except (ElementTree.ParseError, KeyError) as error:
        raise ValueError(f"{path} is not an OpenVINO model: {error!r}") from error
    if not layers:
        raise ValueError(f"{path} is not an OpenVINO model: it has no layers")
    return [
        Node(names[id_], layer.get("type", "op"), sources[id_]) for id_, layer in layers.items()
    ]
