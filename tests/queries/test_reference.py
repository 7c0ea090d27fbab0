"""Random untidy sweeps, ranked by aiotb and by a plain reference in pandas and SciPy.

The reference keeps a run as a DataFrame of its points, and knows nothing of aiotb's code.
"""

import math

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import aiotb
from tests.support.untidy import KEYS, QUESTIONS, command, random_sweep

ORDER = {None: 0, "one seed": 0, "short": 1, "diverged": 2, "empty": 3}


@pytest.fixture(
    scope="module", params=[0, 1, *(pytest.param(n, marks=pytest.mark.slow) for n in range(2, 6))]
)
def sweep(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("sweep")
    with random_sweep(folder, request.param) as runs:
        yield str(folder), runs


def has_diverged(points):
    return len(points) > 0 and not np.isfinite(points[KEYS].iloc[-1]).all()


def standing(run, place=None, axis="step", best=False, last=1):
    """A run's mark, its values and its step."""
    points = run.points
    if points.empty:
        return "empty", None, None
    x = points.index if axis == "step" else points[axis]
    is_short = place is not None and x.max() < place
    points = points if place is None else points[x <= place]
    scores = points.reward.replace(math.inf, math.nan).rolling(last).mean()
    if best and scores.notna().any():
        points = points.loc[: scores.idxmax()]
    values = points[KEYS].tail(last).mean(skipna=False)
    is_bad = has_diverged(points) or not np.isfinite(values.reward)
    return "diverged" if is_bad else "short" if is_short else None, values, points.index[-1]


def settled(runs, question):
    """The question's place, as a number on an axis."""
    at, options = question.get("at"), {k: v for k, v in question.items() if k != "at"}
    if isinstance(at, dict):
        return options | {"axis": "tokens", "place": at["tokens"]}
    if at == "common":
        sound = [r for r in runs.values() if r.status != "failed" and not has_diverged(r.points)]
        at = min(run.points.index[-1] for run in sound if len(run.points))
    return options | {"place": at}


def seeds_that_count(seeds, options):
    """The values of a group's seeds that count, as a DataFrame."""
    sound = [run for run in seeds if standing(run, **options)[0] is None]
    if options["place"] is None and sound:
        finished = [run.points.index[-1] for run in sound if run.status == "finished"]
        goal = max(finished or [run.points.index[-1] for run in sound])
        there = [run for run in sound if run.status == "finished" or run.points.index[-1] >= goal]
        if all(run.status == "running" for run in there):
            there = [run for run in sound if run.status == "running"]
            options = options | {"place": min(run.points.index[-1] for run in there)}
        sound = [run for run in there if standing(run, **options)[0] is None]
    return pd.DataFrame([standing(run, **options)[1] for run in sound], columns=KEYS)


@pytest.mark.parametrize("question", QUESTIONS, ids=str)
def test_runs_are_ranked_as_the_reference_ranks_them(sweep, question, capsys):
    folder, runs = sweep
    expected = {name: standing(run, **settled(runs, question)) for name, run in runs.items()}

    def position(name):
        mark, values, _ = expected[name]
        is_ranked = values is not None and np.isfinite(values.reward)
        return ORDER[mark], -values.reward if is_ranked else math.inf

    rows = command(capsys, folder, question)
    table = aiotb.read_runs(folder).summary(KEYS, **question)
    assert [row["name"] for row in rows] == list(table.index) == sorted(runs, key=position)
    for row in rows:
        mark, values, step = expected[row["name"]]
        assert (row["mark"], row["step"], row["status"]) == (mark, step, runs[row["name"]].status)
        if values is not None:
            np.testing.assert_allclose([float(row["metrics"][key]) for key in KEYS], values)
            np.testing.assert_allclose(table.loc[row["name"], KEYS].astype(float), values)


@pytest.mark.parametrize("question", QUESTIONS, ids=str)
def test_groups_have_the_references_means_and_intervals(sweep, question, capsys):
    folder, runs = sweep
    options = settled(runs, question)
    groups = {
        run.lr: [each for each in runs.values() if each.lr == run.lr] for run in runs.values()
    }
    counted = {lr: seeds_that_count(seeds, options) for lr, seeds in groups.items()}
    has_interval = any(len(seeds) > 1 for lr, seeds in counted.items() if lr != 0.1)
    question = question | {"over": "seed"} | ({"baseline": "lr=0.1"} if has_interval else {})

    rows = command(capsys, folder, question)
    table = aiotb.read_runs(folder).summary(KEYS, **question)
    assert [row["name"] for row in rows] == list(table.index)
    means = {lr: seeds.reward.mean() for lr, seeds in counted.items() if len(seeds)}
    ranked = rows[: len(means)]
    assert [row["hparams"]["lr"] for row in ranked] == sorted(means, key=means.get, reverse=True)
    assert all(ORDER[row["mark"]] for row in rows[len(means) :])
    for row, key in ((row, key) for row in ranked for key in KEYS):
        seeds = counted[row["hparams"]["lr"]][key]
        assert row["mark"] == ("one seed" if len(seeds) == 1 else None)
        assert row["count"][key] == len(seeds) == len(row["runs"]) - len(row["left_out"])
        assert row["metrics"][key] == table.loc[row["name"], key] == pytest.approx(seeds.mean())
        assert row["std"][key] == (pytest.approx(seeds.std()) if len(seeds) > 1 else None)
        if has_interval and row["hparams"]["lr"] != 0.1 and len(seeds) > 1:
            baseline = counted[0.1][key]
            low, high = stats.ttest_ind(seeds, baseline, equal_var=False).confidence_interval()
            expected = {"difference": seeds.mean() - baseline.mean(), "low": low, "high": high}
            assert row["versus_baseline"][key] == pytest.approx(expected)
            assert table.loc[row["name"], f"{key} low"] == pytest.approx(low)
