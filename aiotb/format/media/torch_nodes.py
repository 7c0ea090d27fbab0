"""The nodes of a torch module, found by tracing it, under the names that torch gives them."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from aiotb.format.media.nodes import Node

_ROOT = "__module"  # the tracer's name for the outermost module


def torch_nodes(torch: Any, model: Any, inputs: Any, *, strict: bool) -> list[Node]:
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
                yield node(name, operation.kind(), value, operation.inputs(), _settings(operation))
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


def _settings(operation: Any) -> dict[str, object]:
    """An attribute is read by the method that is named after its kind."""
    names = operation.attributeNames()
    return {name: getattr(operation, operation.kindOf(name))(name) for name in names}
