"""The nodes of an ONNX model, each named after the first value that it makes."""

from typing import Any

from aiotb.format.media.nodes import Node


def onnx_nodes(onnx: Any, model: Any) -> list[Node]:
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
        settings = {each.name: _setting(onnx, each) for each in operation.attribute}
        nodes[name] = Node(name, operation.op_type, inputs, **output_of(name), attributes=settings)
        sources |= {value: f"{name}:{at}" if at else name for at, value in enumerate(made)}
    return list(nodes.values())


def _setting(onnx: Any, attribute: Any) -> str:
    """The value as text, in which a tensor or a subgraph is only named."""
    return str(onnx.helper.printable_attribute(attribute)).partition(" = ")[2]
