"""Charts that draw several scalars together, for the custom scalars dashboard."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

from aiotb.format.draft import Draft
from aiotb.format.media.tensors import event_of, plugin_value, string
from aiotb.format.schema import message_class

ChartLayout: TypeAlias = Mapping[str, Mapping[str, Sequence[Any]]]

_Layout = message_class("Layout")
_TAG = "custom_scalars__config__"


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
