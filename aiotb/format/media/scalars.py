"""A number with the labels that TensorBoard shows on its chart."""

from aiotb.format.draft import Draft
from aiotb.format.schema import Event, Message, Summary

_SCALAR = 1  # a data class; without it, the default loader ignores the labels


def labelled_scalar(number: float, display_name: str, description: str) -> Draft:
    """TensorBoard takes a tag's labels from its first point."""
    if not (isinstance(display_name, str) and isinstance(description, str)):
        raise TypeError("display_name and summary_description must be strings")
    metadata = {
        "plugin_data": {"plugin_name": "scalars"},
        "display_name": display_name,
        "summary_description": description,
        "data_class": _SCALAR,
    }
    value = Summary.Value(simple_value=number, metadata=metadata)

    def encode(tag: str) -> Message:
        value.tag = tag
        return Event(summary={"value": [value]}, exact_value=number)

    return Draft(value.ByteSize(), encode)
