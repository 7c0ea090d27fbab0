"""`Tensor` messages, and the summaries that carry one to a plugin, such as a text.

It also takes over the messages that other libraries have built.
"""

from collections.abc import Iterable
from typing import Any

import numpy as np

from aiotb.format.draft import Draft
from aiotb.format.framing import MAX_RECORD_SIZE
from aiotb.format.media.arrays import take
from aiotb.format.points import Array
from aiotb.format.schema import NOT_A_MESSAGE, Event, Message, Summary

DTYPE_CODES = {
    "float32": 1,
    "float64": 2,
    "int32": 3,
    "uint8": 4,
    "int16": 5,
    "int8": 6,
    "string": 7,
    "complex64": 8,
    "int64": 9,
    "bool": 10,
    "bfloat16": 14,
    "uint16": 17,
    "complex128": 18,
    "float16": 19,
    "uint32": 22,
    "uint64": 23,
}
_LARGEST_TENSOR = MAX_RECORD_SIZE - 2**20  # less room for the rest of the record


def tensor(values: Any) -> Draft:
    """An array of any shape, stored as it is. No dashboard draws it."""
    array = take(values, "a tensor", allow_complex=True)
    if array.dtype.name not in DTYPE_CODES:
        raise TypeError(f"an event file has no type for a tensor of {array.dtype}")
    if array.nbytes > _LARGEST_TENSOR:
        raise ValueError(f"a tensor of {array.nbytes} bytes exceeds a record's limit of 1 GiB")
    return Draft(array.nbytes, lambda tag: event_of(plugin_value(tag, "tensor", numbers(array))))


def event_of(*values: Message) -> Message:
    """The `Event` whose summary holds these values."""
    return Event(summary={"value": values})


def plugin_value(
    tag: str, plugin: str, payload: dict[str, Any] | None, content: Message = None
) -> Message:
    """A `Summary.Value` for `plugin`, with `payload` as its tensor and `content` as metadata."""
    serialized = b"" if content is None else content.SerializeToString()
    metadata = {"plugin_data": {"plugin_name": plugin, "content": serialized}}
    return Summary.Value(tag=tag, tensor=payload, metadata=metadata)


def shape_of(sizes: Iterable[int]) -> dict[str, Any]:
    """The fields of a `TensorShape`."""
    return {"dim": [{"size": size} for size in sizes]}


def numbers(array: Array) -> dict[str, Any]:
    """The fields of a numeric `Tensor`."""
    return {
        "dtype": DTYPE_CODES[array.dtype.name],
        "tensor_shape": shape_of(array.shape),
        "tensor_content": array.astype(array.dtype.newbyteorder("<"), copy=False).tobytes(),
    }


def string(content: bytes, shape: Iterable[int] = ()) -> dict[str, Any]:
    """The fields of a `Tensor` of one string."""
    return {
        "dtype": DTYPE_CODES["string"],
        "tensor_shape": shape_of(shape),
        "string_val": [content],
    }


def decode_floats(message: Message) -> Array:
    """The values of a float32 or float64 `Tensor`, flat, in either of their two encodings."""
    if message.dtype == DTYPE_CODES["float32"]:
        dtype, listed = "<f4", message.float_val
    elif message.dtype == DTYPE_CODES["float64"]:
        dtype, listed = "<f8", message.double_val
    else:
        raise ValueError(f"expected a tensor of floats, found type {message.dtype}")
    packed = message.tensor_content
    return np.array(np.frombuffer(packed, dtype) if packed else listed, np.float64)


def decode_strings(value: Message, kind: str) -> list[bytes]:
    """The strings of a value's tensor, flat. `kind` names what the caller expects them to be."""
    if value.tensor.dtype != DTYPE_CODES["string"]:
        raise ValueError(f"the record tagged {value.tag!r} holds no {kind}")
    return list(value.tensor.string_val)


def adopt(message: Any, own_class: Any) -> Message:
    """A copy in `own_class` of a message or of its bytes, with the fields that we do not know.

    Messages do not mix across pools, so another library's cross as bytes.
    """
    kind = own_class.DESCRIPTOR.name
    if hasattr(message, "SerializeToString") and message.DESCRIPTOR.name == kind:
        message = message.SerializeToString()
    if not isinstance(message, bytes):
        raise TypeError(f"expected a {kind} message or its bytes, not {type(message).__name__}")
    try:
        return own_class.FromString(message)
    except NOT_A_MESSAGE as error:  # written out, it would stop TensorBoard from reading on
        raise ValueError(f"these bytes are not a serialized {kind}") from error


def text(text: str) -> Draft:
    """A piece of Markdown."""
    if not isinstance(text, str):
        raise TypeError(f"text must be a str, not {type(text).__name__}")
    content = text.encode(errors="backslashreplace")
    return Draft(
        len(content), lambda tag: event_of(plugin_value(tag, "text", string(content, [1])))
    )


def decode_text(value: Message) -> str:
    """The text of a `Summary.Value`. A list becomes lines, and a table tab-separated lines."""
    cells = [cell.decode(errors="replace") for cell in decode_strings(value, "text")]
    dims = value.tensor.tensor_shape.dim
    width = max(dims[-1].size, 1) if len(dims) > 1 else 1
    return "\n".join("\t".join(cells[at : at + width]) for at in range(0, len(cells), width))
