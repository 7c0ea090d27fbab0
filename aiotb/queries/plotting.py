"""Which curves go into which chart, for `Run.plot`, `Runs.plot` and `aiotb plot`."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from aiotb.format.points import Key
from aiotb.messages import warn
from aiotb.queries import grouping
from aiotb.queries.bands import Bins, band, curve_of, on_one_axis
from aiotb.queries.patterns import insist_on_keys, interest
from aiotb.reading.opened import OpenRun
from aiotb.reading.series import OWN_AXES, Series, axis_of, quantity_of
from aiotb.render.charts import Chart, Line
from aiotb.render.thinning import left_out
from aiotb.render.wording import natural, settings, some

_MOST_CHARTS, _MOST_MARKS = 24, 50
_LONGEST_LABEL = 40  # characters


class Source(NamedTuple):
    """One run. Runs that share a label are drawn as one band."""

    label: str
    run: OpenRun


def charts_of_runs(
    runs: Mapping[str, OpenRun],
    patterns: Sequence[str] | None,
    *,
    split: str | None,
    x: str | None,
    group_by: Sequence[str],
    band: bool,
    bins: Bins,
) -> list[Chart]:
    """As `charts`, with a line for each run, or a band for each group or for all the runs."""
    hparams = {name: run.hparams for name, run in runs.items()}
    as_bands = bool(group_by or band)
    if as_bands:
        labels = {
            name: settings(dict(zip(group_by, values, strict=True)))
            for values, names in grouping.groups(hparams, group_by).items()
            for name in names
        }
    else:
        labels = _labels(grouping.differing(hparams))
    sources = [Source(label, runs[name]) for name, label in labels.items()]
    return charts(sources, patterns, split=split, x=x, as_bands=as_bands, bins=bins)


def _labels(differing: Mapping[str, Mapping[str, Any]]) -> dict[str, str]:
    """What the legend calls each run: its differing hparams if they are brief and tell it apart."""
    texts = {name: settings(hparams) for name, hparams in differing.items()}
    are_brief = all(0 < len(text) <= _LONGEST_LABEL for text in texts.values())
    if are_brief and len(set(texts.values())) == len(texts):
        return texts
    return {name: name if len(texts) > 1 else "" for name in texts}


def charts(
    sources: Iterable[Source],
    patterns: Sequence[str] | None,
    *,
    split: str | None = None,
    x: str | None = None,
    as_bands: bool = False,
    bins: Bins = "auto",
) -> list[Chart]:
    """A chart for each name that matches, with a line or a band for each label and split."""
    keys = [(source, source.run.keys("scalar", patterns)) for source in sources]
    found = {key for _, own in keys for key in own}
    insist_on_keys(patterns, found, (source.run for source, _ in keys))
    if x is not None and x not in OWN_AXES:
        keys = _with_axis(keys, x)
    made = []
    for name in _names(found, patterns, split, x):
        # A name that lacks the chosen split is drawn in all of its splits.
        has_split = split is not None and Key(name, split) in found
        curves = [
            (source.label, source.run.scalars(*key, x=x))
            for source, own in keys
            for key in own
            if key.name == name and (key.split == split or not has_split)
        ]
        if curves:
            made.append(_chart(curves, as_bands, bins))
    if not made:
        raise ValueError("there are no scalars to plot")
    return made


def _with_axis(keys: list[tuple[Source, list[Key]]], x: str) -> list[tuple[Source, list[Key]]]:
    """The runs that have logged the key `x`. A warning tells of the others."""
    kept, axes, lacking = [], [], []
    for source, own in keys:
        its_axes = source.run.keys("scalar", [x])
        axes += its_axes
        if its_axes:
            kept.append((source, own))
        else:
            lacking.append(source.run.path)
    insist_on_keys([x], axes, (source.run for source, _ in keys))
    if lacking:
        warn(f"not drawn, for lack of the axis {x!r}: {some(lacking)}", UserWarning)
    return kept


def _names(
    found: set[Key], patterns: Sequence[str] | None, split: str | None, x: str | None
) -> list[str]:
    if split is not None and split not in {key.split for key in found}:
        raise ValueError(f"none of these keys has the split {split!r}")
    names = sorted({key.name for key in found if patterns or key.name != x}, key=interest)
    if len(names) > _MOST_CHARTS:
        warn(f"drawing {_MOST_CHARTS} of {len(names)} names: choose among the keys", UserWarning)
    return sorted(names[:_MOST_CHARTS], key=natural)


def _chart(curves: list[tuple[str, Series]], as_bands: bool, bins: Bins) -> Chart:
    everything = on_one_axis([series for _, series in curves])
    if everything[0].x_name == "time" and _lack_times(everything):
        raise ValueError(f"the points of {everything[0].key} have no times to plot them by")
    together: dict[tuple[str, str | None], list[Series]] = defaultdict(list)
    for (label, _), series in zip(curves, everything, strict=True):
        together[label, series.key.split].append(series)
    lines = []
    for (label, split), members in sorted(together.items(), key=lambda pair: pair[0][1] or ""):
        if as_bands:
            places, mean, std, _ = band(map(curve_of, members), bins)
            nans = [each.x[left_out(each.x, each.values, _MOST_MARKS)] for each in members]
            lines.append(Line(label, split, places, mean, std, np.concatenate(nans)))
        else:
            lines += [Line(label, split, series.x, series.values) for series in members]
    quantities = [quantity_of(series) for series in everything]
    quantity = next((each for each in quantities if each.unit), quantities[0])
    return Chart(axis_of(everything[0]), quantity, lines)


def _lack_times(curves: Sequence[Series]) -> bool:
    """Whether the curves have points, and none of those has a time."""
    return any(map(len, curves)) and all(np.isnan(series.x).all() for series in curves)
