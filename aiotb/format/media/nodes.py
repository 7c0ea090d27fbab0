"""A model's graph in terms that belong to no framework."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from aiotb.pickles import public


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
