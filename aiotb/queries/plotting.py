"""Which charts a figure or a report has, and what their lines are called."""

from collections.abc import Mapping, Sequence
from typing import Any

from aiotb.messages import warn
from aiotb.queries import grouping
from aiotb.queries.charts import Groups, View, chart
from aiotb.queries.keys import insist_on_axis, interest, keys_by_run
from aiotb.reading.opened import OpenRun
from aiotb.render.lines import Chart
from aiotb.render.wording import natural, settings, some

_MOST_CHARTS = 24
_LONGEST_LABEL = 40  # characters


def lines_of(
    runs: Mapping[str, OpenRun], over: Sequence[str], group_by: Sequence[str], band: bool
) -> Groups:
    """A line for each run, or a band for each group or for all the runs."""
    if over or group_by:
        profiles = grouping.profiles_of(runs).values()
        groups, _ = grouping.grouped(profiles, over=over, group_by=group_by)
        return {group.name: {name: runs[name] for name in group.runs} for group in groups}
    if band:
        return {"": dict(runs)}
    hparams = {name: grouping.hparams_of(run) for name, run in runs.items()}
    return {
        label: {name: runs[name]} for name, label in _labels(grouping.differing(hparams)).items()
    }


def _labels(differing: Mapping[str, Mapping[str, Any]]) -> dict[str, str]:
    """What the legend calls each run: its differing hparams if they are brief and tell it apart."""
    texts = {name: settings(hparams) for name, hparams in differing.items()}
    are_brief = all(0 < len(text) <= _LONGEST_LABEL for text in texts.values())
    if are_brief and len(set(texts.values())) == len(texts):
        return texts
    return {name: name if len(texts) > 1 else "" for name in texts}


def charts(groups: Groups, patterns: Sequence[str] | None, view: View) -> list[Chart]:
    """A chart for each name that matches. A warning tells of the runs that lack the axis."""
    runs = {name: run for members in groups.values() for name, run in members.items()}
    names = names_in(runs, patterns, view)
    if len(names) > _MOST_CHARTS:
        warn(f"drawing {_MOST_CHARTS} of {len(names)} names: choose among the keys", UserWarning)
    made = [chart(groups, name, view) for name in sorted(names[:_MOST_CHARTS], key=natural)]
    if lacking := list(dict.fromkeys(name for each in made for name in each.without_axis)):
        warn(f"not drawn, for lack of the axis {view.x!r}: {some(lacking)}", UserWarning)
    if not any(each.lines for each in made):
        raise ValueError("there are no scalars to plot")
    if view.x == "time" and not any(len(line.x) for each in made for line in each.lines):
        raise ValueError(f"the points of {made[0].y.name!r} have no times to plot them by")
    return [each for each in made if each.lines]


def names_in(runs: Mapping[str, OpenRun], patterns: Sequence[str] | None, view: View) -> list[str]:
    """The names to draw, those of most interest first. `ValueError` tells of a slip in the view."""
    found = {key for own in keys_by_run(runs, patterns).values() for key in own}
    insist_on_axis(runs.values(), view.x)
    if view.split is not None and view.split not in {key.split for key in found}:
        raise ValueError(f"none of these keys has the split {view.split!r}")
    in_order = (key.name for key in sorted(found, key=interest))
    return [name for name in dict.fromkeys(in_order) if patterns or name != view.x]
