"""A number in one of the forms that the fast encoder lacks: with labels, or as a tensor."""

from typing import Any

from aiotb.format.draft import Draft
from aiotb.format.escapes import encodable
from aiotb.format.media.tensors import DTYPE_CODES
from aiotb.format.schema import Event, Message, Summary

_SCALAR = 1  # a data class; without it, the default loader ignores the labels


def scalar(
    number: float, *, display_name: str = "", description: str = "", as_tensor: bool = False
) -> Draft:
    """TensorBoard takes a tag's labels from its first point.

    The tensor is a float32, since the default loader shows no other. The exact number goes with it.
    """
    if not (isinstance(display_name, str) and isinstance(description, str)):
        raise TypeError("display_name and summary_description must be strings")
    fields: dict[str, Any] = {"simple_value": number}
    if as_tensor:
        fields = {"tensor": {"dtype": DTYPE_CODES["float32"], "float_val": [number]}}
        fields["metadata"] = {"plugin_data": {"plugin_name": "scalars"}}
    if display_name or description:
        fields["metadata"] = {
            "plugin_data": {"plugin_name": "scalars"},
            "display_name": encodable(display_name),
            "summary_description": encodable(description),
            "data_class": _SCALAR,
        }
    value = Summary.Value(**fields)

    def encode(tag: str) -> Message:
        value.tag = tag
        return Event(summary={"value": [value]}, exact_value=number)

    return Draft(value.ByteSize(), encode)
