"""What the scalar dashboards take beyond the fast encoder's points.

That is a number with labels or as a tensor, and charts that draw several scalars together.
"""

from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

from aiotb.format.draft import Draft
from aiotb.format.escapes import encodable
from aiotb.format.media.tensors import DTYPE_CODES, event_of, plugin_value, string
from aiotb.format.schema import Event, Message, Summary, message_class

_SCALAR = 1  # a data class; without it, the default loader ignores the labels
ChartLayout: TypeAlias = Mapping[str, Mapping[str, Sequence[Any]]]

_Layout = message_class("Layout")
_TAG = "custom_scalars__config__"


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


def chart_layout(layout: ChartLayout) -> Draft:
    """`{category: {title: [kind, tags]}}`. A "Margin" chart's tags are value, lower and upper."""
    categories = [
        {"title": category, "chart": [_chart(title, *chart[:2]) for title, chart in charts.items()]}
        for category, charts in layout.items()
    ]
    content = _Layout(category=categories).SerializeToString()
    event = event_of(plugin_value(_TAG, "custom_scalars", string(content)))
    return Draft(len(content), lambda _tag: event)


def _chart(title: str, kind: str, tags: Sequence[str]) -> dict[str, Any]:
    if isinstance(tags, str):
        raise TypeError(f"chart {title!r} needs a list of tags, not the str {tags!r}")
    if kind != "Margin":
        return {"title": title, "multiline": {"tag": tags}}
    if len(tags) != 3:
        raise ValueError(f"margin chart {title!r} needs 3 tags: value, lower, upper; not {tags!r}")
    value, lower, upper = tags
    return {
        "title": title,
        "margin": {"series": [{"value": value, "lower": lower, "upper": upper}]},
    }
