"""What aiotb's own tab is told. tests/browser has what it makes of that."""

import contextlib
import math
import shutil
import time

import numpy as np
import pytest

import aiotb
from aiotb.board.sweep import survey
from aiotb.queries.leaderboard import Question, leaderboard
from aiotb.reading.opened import open_runs
from aiotb.render.lines import smoothed
from tests.support.aiotb_board import LocalBoard

REWARD = ["reward", None]


@pytest.fixture
def seeds():
    """Two rates of three seeds. The seeds of the higher rate log at different steps."""
    for lr in (0.1, 0.2):
        for seed in range(3):
            hparams = {"lr": lr, "seed": seed, "model": "small"}
            with aiotb.SyncLogger(f"runs/{lr}-{seed}", hparams=hparams) as logger:
                steps = np.arange(0, 300, 3) + seed * (lr > 0.1)
                logger.series("reward", np.random.default_rng(seed).random(100) * lr, steps)
    return LocalBoard("runs")


def only_curve(board, run, name, **query):
    (curve,) = board.ask("chart", name=name, lines=[[run]], **query)["curves"]
    return curve


def test_the_table_has_the_numbers_of_compare(seeds):
    runs = aiotb.read_runs("runs")
    answer = seeds.ask("runs", last=20)
    assert answer["keys"] == [REWARD]
    assert answer["metrics"][0]["higherIsBetter"]
    opened = open_runs(run.path for run in runs.values())
    shown = {
        r["name"]: (r["status"], r["step"], r["hparams"], r["metrics"]) for r in answer["rows"]
    }
    assert shown == {
        row.name: ("finished", row.step, row.hparams, [row.metrics["reward"]])
        for row in leaderboard(opened, Question(last=20)).rows
    }
    assert all(row["age"] >= 0 for row in answer["rows"])

    groups = seeds.ask("groups", runs=list(runs), by=["lr"], metrics=[REWARD], last=20)
    assert {each["name"]: (each["metrics"], each["deviations"]) for each in groups} == {
        row.name: ([row.metrics["reward"]], [row.std["reward"]])
        for row in leaderboard(opened, Question(last=20, group_by=["lr"])).rows
    }


def test_a_band_has_the_numbers_of_spread(seeds):
    groups = aiotb.read_runs("runs").group_by("lr").values()
    curves = seeds.ask("chart", name="reward", lines=[list(runs) for runs in groups])["curves"]
    for curve, runs in zip(curves, groups, strict=True):
        spread = runs.spread("reward", bins="auto")
        assert (curve["x"], curve["y"]) == (spread.steps.tolist(), spread.mean.tolist())
        assert np.array_equal(np.array(curve["deviation"], float), spread.std, equal_nan=True)


def test_zooming_gives_the_exact_points_and_the_same_smoothing():
    values = np.random.default_rng(0).random(50_000)
    values[[20_000, 40_000]] = 40, math.nan
    with aiotb.SyncLogger("runs/a") as logger:
        logger.series("loss", values, range(len(values)))
    board = LocalBoard("runs")
    whole = only_curve(board, "a", "loss", columns=100)
    assert whole["isThinned"]
    assert len(whole["x"]) <= 600
    assert (whole["y"][whole["x"].index(20_000)], whole["notFinite"]) == (40, [40_000])

    near = only_curve(board, "a", "loss", smoothing=0.9, **{"from": 30_000, "to": 30_100.5})
    assert not near["isThinned"]
    assert near["x"] == list(range(29_999, 30_102))  # the line goes on to the edges
    assert near["raw"] == values[29_999:30_102].tolist()
    assert near["y"] == pytest.approx(smoothed(values, 0.9)[29_999:30_102], rel=1e-12)
    assert only_curve(board, "a", "loss", **{"from": 60_000})["x"] == []


def test_any_key_can_be_the_axis():
    with aiotb.SyncLogger("runs/a") as logger:
        logger.define("loss", x="tokens", unit="nats")
        for step in range(3):
            logger.scalars({"loss": 1.0, "tokens": 100 * step}, step, wall_time=50 + 2 * step)
    with aiotb.SyncLogger("runs/b") as logger:
        logger.scalar("loss", 1.0, 0)
    board = LocalBoard("runs")
    answer = board.ask("chart", name="loss", lines=[["a"], ["b"]], axis="step", to=1)
    assert (answer["axis"], answer["unit"]) == ("tokens", "nats")
    assert [curve["x"] for curve in answer["curves"]] == [[0, 100, 200]]
    assert only_curve(board, "a", "loss", x="step")["x"] == [0, 1, 2]
    assert only_curve(board, "a", "loss", x="time")["x"] == [0, 2, 4]


def test_a_run_tells_of_its_attempts_stalls_and_timers():
    with contextlib.suppress(MemoryError), aiotb.SyncLogger("runs/a", hparams={"n": 2}) as logger:
        logger.series("loss", [1.0] * 5, range(5))
        raise MemoryError("too large")
    with aiotb.SyncLogger("runs/a", hparams={"n": 1}) as logger:
        for step in range(3, 8):
            if step == 6:
                logger.text("system/stalls", "Blocked\n\nstack", 0)
            with logger.timer("update", step):
                logger.scalars({"loss": 2.0, "time/fps": 1000}, step)
    board = LocalBoard("runs")

    marks = only_curve(board, "a", "loss")["marks"]
    assert [(mark["kind"], mark["x"]) for mark in marks] == [("restart", 3), ("stall", 6)]
    run = board.ask("run", run="a")
    first, second = run["attempts"]
    assert (first["status"], first["hparams"], second["hparams"]) == ("failed", {"n": 2}, {"n": 1})
    assert "MemoryError: too large" in first["error"]
    assert [stall["text"] for stall in run["stalls"]] == ["Blocked\n\nstack"]
    seconds = aiotb.read("runs/a").scalars("time/update").values
    for step, expected in ((None, seconds.mean()), (4, seconds[1]), (99, None)):
        timers = board.ask("timers", run="a", step=step)["timers"]
        assert timers == [{"key": ["time/update", None], "seconds": expected}]


def test_samples_come_one_step_at_a_time():
    with aiotb.SyncLogger("runs/a") as logger:
        logger.table("samples", [{"text": "a", "score": math.nan}, {"id": 2**70}], 10)
        logger.table("samples", [{"text": "b"}], 20)
    board, key = LocalBoard("runs"), ["samples", None]
    assert board.ask("runs")["tables"] == [key]
    assert board.ask("samples", run="a", key=key)["rows"] == [["b"]]
    assert board.ask("samples", run="a", key=key, step=15) == {
        "steps": [10, 20],
        "step": 10,
        "columns": ["text", "score", "id"],
        "rows": [["a", "NaN", None], [None, None, str(2**70)]],
    }
    assert board.ask("samples", run="a", key=["other", None])["step"] is None


def test_a_run_that_vanishes_leaves_the_others_in_the_table_and_the_charts(seeds):
    shutil.rmtree("runs/0.1-0")
    with pytest.warns(UserWarning, match=r"0\.1-0 could not be read"):
        answer = seeds.ask("runs")
    assert (len(answer["rows"]), answer["unreadable"]) == (5, ["0.1-0"])
    seeds.refresh()
    (curve,) = seeds.ask("chart", name="reward", lines=[["0.1-0", "0.1-1", "0.1-2"]])["curves"]
    assert curve["runs"] == 2


def test_a_survey_that_runs_out_of_time_has_asked_the_unusual_runs_first(seeds, monkeypatch):
    with aiotb.SyncLogger("runs/z") as logger:
        logger.text("note", "the only one", 0)
    seeds.refresh()
    asked = []
    monkeypatch.setattr(time, "monotonic", lambda: len(asked))
    found = survey(seeds.sweep.snapshots.values(), lambda run: asked.append(run) or {run.name}, 1)
    assert found == ({"0.1-0", "z"}, False)


def test_a_bad_query_gets_a_400_that_names_the_cause(seeds):
    chart = {"name": "reward", "lines": [["0.1-0"]]}
    for route, query, cause in [
        ("chart", {}, "name is missing"),
        ("chart", chart | {"lines": ["0.1-0"]}, "each of lines must be a list of texts"),
        ("chart", chart | {"lines": [[]] * 201}, "lines may hold 200"),
        ("chart", chart | {"smoothing": 1}, "smoothing must be from 0.0 to"),
        ("chart", chart | {"columns": "wide"}, "columns must be a whole number"),
        ("chart", chart | {"from": 10**400}, "from must be a number"),
        ("chart", chart | {"from": 2, "to": 1}, "from must not be above to"),
        ("runs", {"last": 0}, "last must be from 1 to"),
        ("runs", {"metrics": ["reward"]}, "must be [name, split]"),
        ("runs", [], "must be a JSON object"),
        ("groups", {"runs": []}, "by must name"),
        ("run", {"run": "../other"}, "there is no run '../other'"),
        ("samples", {"run": "0.1-0"}, "key is missing"),
    ]:
        response = seeds.client.post(f"/data/plugin/aiotb/{route}", json=query)
        assert (response.status_code, response.mimetype) == (400, "text/plain")
        assert cause in response.text
    assert "not JSON" in seeds.client.post("/data/plugin/aiotb/runs", data="{").text
    assert "last must be a whole" in seeds.response("plugin/aiotb/runs", last="many").text
