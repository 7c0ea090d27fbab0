"""Precision against recall, for the PR curve dashboard."""

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np

from aiotb.format.draft import Draft
from aiotb.format.media.arrays import take, whole_number
from aiotb.format.media.tensors import event_of, numbers, plugin_value
from aiotb.format.points import Array
from aiotb.format.schema import Message, message_class

_PluginData = message_class("PrCurvePluginData")


def pr_curve(
    labels: Any, predictions: Any, *, num_thresholds: int = 127, weights: Any = None
) -> Draft:
    """The curve of a binary classifier, at thresholds spread evenly from 0 to 1.

    `predictions` are probabilities; those outside that range are left out, with a warning.
    """
    truths, scores = take(labels, "labels"), take(predictions, "predictions")
    if truths.squeeze().shape != scores.squeeze().shape:
        raise ValueError(
            f"labels and predictions differ in shape: {truths.shape} and {scores.shape}"
        )
    shares = take(1.0 if weights is None else weights, "weights")
    try:
        spread = np.broadcast_to(shares, truths.shape)
    except ValueError:
        raise ValueError(
            f"weights of shape {shares.shape} do not fit labels of shape {truths.shape}"
        ) from None
    thresholds = whole_number(num_thresholds, "num_thresholds", least=2)
    if scores.size and not (scores.min() >= 0 and scores.max() <= 1):
        warnings.warn("predictions outside 0 to 1 are left out of a PR curve", RuntimeWarning, 2)

    def encode(tag: str) -> Message:
        with np.errstate(all="ignore"):
            rows = _rows(truths.ravel(), scores.ravel(), spread.ravel(), thresholds)
        return _event(tag, rows)

    return Draft(truths.nbytes + scores.nbytes + shares.nbytes, encode)


def counted_pr_curve(rows: Sequence[Any]) -> Draft:
    """A curve that the caller counted: TP, FP, TN, FN, precision and recall, by threshold."""
    taken = [take(row, "a PR curve's row") for row in rows]
    shapes = [row.shape for row in taken]
    if len(set(shapes)) != 1 or taken[0].ndim != 1 or not taken[0].size:
        raise ValueError(f"a PR curve's rows must be flat and equally long, not of shapes {shapes}")
    return Draft(sum(row.nbytes for row in taken), lambda tag: _event(tag, taken))


def _rows(truths: Array, scores: Array, weights: Array, thresholds: int) -> list[Array]:
    scores = scores.astype(np.promote_types(scores.dtype, np.float32))
    highest_passed = np.floor(scores * (thresholds - 1))
    counted = (highest_passed >= 0) & (highest_passed < thresholds)
    slots = highest_passed[counted].astype(np.intp)

    def passing(shares: Array) -> Array:
        at_each = np.bincount(slots, (shares * weights)[counted], minlength=thresholds)
        return at_each[::-1].cumsum()[::-1]

    positive = truths.astype(np.float64)
    hits, false_alarms = passing(positive), passing(1 - positive)
    precision = np.nan_to_num(hits / (hits + false_alarms))
    recall = np.nan_to_num(hits / hits[0])
    return [hits, false_alarms, false_alarms[0] - false_alarms, hits[0] - hits, precision, recall]


def _event(tag: str, rows: list[Array]) -> Message:
    table = np.array(rows, np.float32)
    content = _PluginData(num_thresholds=table.shape[1])
    return event_of(plugin_value(tag, "pr_curves", numbers(table), content))
