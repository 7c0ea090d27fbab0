"""Markdown, for the text dashboard."""

from aiotb.format.draft import Draft
from aiotb.format.media.tensors import decode_strings, event_of, plugin_value, string
from aiotb.format.schema import Message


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
