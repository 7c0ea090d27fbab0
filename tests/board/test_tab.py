"""What aiotb's own tab is told. tests/browser has what it makes of that."""

import base64
import contextlib
import csv
import io
import math
import shutil
import time
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pytest
from PIL import Image

import aiotb
from aiotb.board.sweep import survey
from aiotb.integrations import wandb
from aiotb.queries import samples
from aiotb.render.lines import smoothed
from tests.support.aiotb_board import LocalBoard

REWARD = ["reward", None]


@pytest.fixture
def seeds():
    """Two rates of three seeds. The seeds of the higher rate log at different steps."""
    for lr in (0.1, 0.2):
        for seed in range(3):
            hparams = {"lr": lr, "seed": seed, "model": "small", "hub_token": "hunter2"}
            with aiotb.SyncLogger(f"runs/{lr}-{seed}", hparams=hparams) as logger:
                steps = np.arange(0, 300, 3) + seed * (lr > 0.1)
                logger.series("reward", np.random.default_rng(seed).random(100) * lr, steps)
    return LocalBoard("runs")


def line(*runs, **more):
    return {"name": "+".join(runs), "runs": runs, **more}


def only_curve(board, run, name, **query):
    (curve,) = board.ask("chart", names=[name], lines=[line(run)], **query)["curves"]
    return curve


def column(answer, id):
    """Each row's cell in one column, by the row's name."""
    position = [each["id"] for each in answer["columns"]].index(id) - 1
    return {row["name"]: row["cells"][position] for row in answer["rows"]}


def rewards(answer):
    cells = column(answer, "key/reward").items()
    return [(name, float(cell["title"].split()[0])) for name, cell in cells if cell["text"] != "-"]


@pytest.mark.parametrize(
    ("query", "asked"),
    [
        ({"last": 20}, {"last": 20}),
        ({"best": True}, {"best": True}),
        ({"at": "100"}, {"at": 100}),
        ({"over": ["seed"], "at": "common"}, {"over": "seed", "at": "common"}),
        ({"group": ["lr"], "last": 20}, {"group_by": "lr", "last": 20}),
    ],
)
def test_the_table_has_the_order_and_the_numbers_of_summary(seeds, query, asked):
    expected = aiotb.read_runs("runs").summary(**asked)["reward"]
    assert [value for _, value in rewards(seeds.ask("runs", **query))] == list(expected)


def test_the_full_table_has_what_differs_and_sorts_by_any_column(seeds):
    answer = seeds.ask("runs", wide=True)
    titles = [each["title"] for each in answer["columns"]]
    assert titles == ["run", "status", "step", "age", "reward", "lr", "seed"]
    assert answer["columns"][4]["arrow"] == "↑"

    worst_first = seeds.ask("runs", sort="key/reward", descending=False)
    assert worst_first["listed"] == answer["listed"][::-1]
    assert worst_first["columns"][1]["arrow"] == "↑"
    by_seed = seeds.ask("runs", sort="hparam/seed", descending=True)
    assert [cell["text"] for cell in column(by_seed, "hparam/seed").values()] == [*"221100"]
    assert seeds.ask("runs", sort="age")["listed"][0] == "0.2-2"
    assert seeds.ask("runs", sort="name")["listed"] == sorted(answer["listed"])
    assert seeds.ask("runs", sort="hparam/gone")["listed"] == answer["listed"]


def test_a_sort_holds_when_its_key_is_no_longer_among_the_first():
    for run in range(2):
        with aiotb.SyncLogger(f"runs/{run}") as logger:
            logger.scalars({"val_acc": run, "val_reward": run, "test_acc": run, "loss": run}, 0)
            logger.scalar("loss", -run, 0, split="train")
    board = LocalBoard("runs")
    assert board.ask("runs", sort="key/loss")["listed"] == ["0", "1"]
    assert board.ask("runs", sort="key/loss (train)")["listed"] == ["1", "0"]


def test_an_unticked_seed_leaves_its_groups_mean_but_not_its_list(seeds):
    answer = seeds.ask("runs", over=["seed"], hide=["0.2-0", "0.1-0", "0.1-1", "0.1-2"])
    last = [aiotb.read(f"runs/0.2-{seed}").scalars("reward").values[-1] for seed in (1, 2)]
    assert rewards(answer) == [("lr=0.2", pytest.approx(np.mean(last)))]
    assert [len(row["members"]) for row in answer["rows"]] == [3, 3]
    assert answer["lines"] == [{"name": "lr=0.2", "label": "lr=0.2", "runs": ["0.2-1", "0.2-2"]}]
    assert seeds.ask("runs", over=["seed"], only=[])["lines"] == []


def test_a_question_with_no_answer_gets_the_message_of_compare(seeds):
    for query, message in [
        ({"filter": "sed=1"}, "did you mean 'seed'"),
        ({"at": "soon"}, "a place is a number"),
        ({"at": "1e9"}, "no run reached"),
        ({"over": ["gone"]}, "no run has the hparam 'gone'"),
    ]:
        answer = seeds.ask("runs", **query)
        assert message in answer["refusal"]
        assert (answer["rows"], answer["total"], answer["hparams"]) == ([], 6, ["lr", "seed"])
    answer = seeds.ask("runs", over=["seed"], baseline="lr=7")
    assert ("matches no group" in answer["refusal"], len(answer["rows"])) == (True, 2)
    answer = seeds.ask("runs", metrics=[["gone", None]])
    assert (answer["notes"][0], len(answer["rows"])) == ("No listed run has gone.", 6)


def test_every_group_that_is_offered_can_be_the_baseline():
    for run in range(4):
        with aiotb.SyncLogger(f"runs/{run}", hparams={"dropout": 0.1} if run < 2 else {}) as logger:
            logger.scalar("reward", run, 0)
    board = LocalBoard("runs")
    assert board.ask("runs", group=["dropout"])["baselines"] == ["dropout=0.1", "no dropout"]
    answer = board.ask("runs", group=["dropout"], baseline="no dropout", wide=True)
    assert column(answer, "versus/reward")["dropout=0.1"]["text"] == "-2"


def test_runs_side_by_side_show_only_what_differs_among_them(seeds):
    answer = seeds.ask("differences", only=["0.1-0", "0.1-2"], sort="name")
    assert [run["name"] for run in answer["runs"]] == ["0.1-0", "0.1-2"]
    (seed,) = answer["sections"][1]["rows"]
    assert (seed["title"], [cell["text"] for cell in seed["cells"]]) == ("seed", ["0", "2"])
    assert answer["shared"] == 3
    assert seeds.ask("differences", only=[])["runs"] == []


def test_a_band_has_the_numbers_of_spread(seeds):
    groups = aiotb.read_runs("runs").group_by("lr").values()
    lines = [line(*runs) for runs in groups]
    curves = seeds.ask("chart", names=["reward"], lines=lines, seeds=True)["curves"]
    for curve, runs in zip(curves, groups, strict=True):
        spread = runs.spread("reward", bins="auto")
        assert (curve["x"], curve["y"]) == (spread.steps.tolist(), spread.mean.tolist())
        assert np.array_equal(np.array(curve["deviations"], float), spread.std, equal_nan=True)
        assert (max(curve["counts"]), [seed["line"] for seed in curve["seeds"]]) == (3, list(runs))


def test_zooming_gives_the_exact_points_and_the_same_smoothing():
    values = np.random.default_rng(0).random(50_000)
    values[[20_000, 40_000]] = 40, math.nan
    with aiotb.SyncLogger("runs/a") as logger:
        logger.series("loss", values, range(len(values)))
    board = LocalBoard("runs")
    whole = only_curve(board, "a", "loss", columns=100)
    assert whole["isThinned"]
    assert len(whole["x"]) <= 600
    assert [whole["y"][whole["x"].index(x)] for x in (20_000, 40_000)] == [40, "NaN"]
    assert whole["marks"] == [{"kind": "gap", "run": "a", "x": 40_000, "value": "NaN"}]

    near = only_curve(board, "a", "loss", smoothing=0.9, **{"from": 30_000, "to": 30_100.5})
    assert not near["isThinned"]
    assert near["x"] == list(range(29_999, 30_102))  # the line goes on to the edges
    assert near["raw"] == values[29_999:30_102].tolist()
    assert near["y"] == pytest.approx(smoothed(values, 0.9)[29_999:30_102], rel=1e-12)
    assert only_curve(board, "a", "loss", **{"from": 60_000})["x"] == []


def test_any_key_can_be_the_axis_and_further_keys_share_the_first_ones():
    with aiotb.SyncLogger("runs/a") as logger:
        logger.define("loss", x="tokens", unit="nats")
        for step in range(3):
            logger.scalars({"loss": 1.0, "kl": 2.0, "tokens": 100 * step}, step)
    with aiotb.SyncLogger("runs/b") as logger:
        logger.scalar("loss", 1.0, 0)
    board = LocalBoard("runs")
    answer = board.ask("chart", names=["loss"], lines=[line("a")], axis="step", to=1)
    assert (answer["axis"], answer["unit"], answer["arrow"]) == ("tokens", "nats", "↓")
    assert [curve["x"] for curve in answer["curves"]] == [[0, 100, 200]]
    assert only_curve(board, "a", "loss", x="step")["x"] == [0, 1, 2]

    answer = board.ask("chart", names=["loss", "kl"], lines=[line("a")])
    assert [(curve["key"][0], curve["x"][-1]) for curve in answer["curves"]] == [
        ("loss", 200),
        ("kl", 200),
    ]
    answer = board.ask("chart", names=["loss"], lines=[line("a"), line("b")], x="tokens")
    assert answer["notes"] == ["1 run without tokens"]


def test_a_chart_is_saved_with_every_point_of_its_runs(seeds):
    query = {"names": ["reward"], "lines": [line("0.1-0", "0.2-1")], "columns": 1}
    text = seeds.client.post("/data/plugin/aiotb/chart.csv", json=query).text
    saved = [float(row["value"]) for row in csv.DictReader(io.StringIO(text))]
    logged = [aiotb.read(f"runs/{run}").scalars("reward").values for run in ("0.1-0", "0.2-1")]
    assert saved == np.concatenate(logged).tolist()


def test_a_run_tells_of_its_attempts_stalls_and_timers():
    hparams = {"n": 2, "api_key": "hunter2"}
    with contextlib.suppress(MemoryError), aiotb.SyncLogger("runs/a", hparams=hparams) as logger:
        logger.series("loss", [1.0] * 5, range(5))
        raise MemoryError("too large")
    with aiotb.SyncLogger("runs/a", hparams=hparams | {"n": 1}) as logger:
        for step in range(3, 8):
            if step == 6:
                logger.text("system/stalls", "Blocked\n\nstack", 0)
            with logger.timer("update", step):
                logger.scalars({"loss": 2.0, "time/fps": 1000}, step)
    board = LocalBoard("runs")

    marks = only_curve(board, "a", "loss")["marks"]
    assert [(mark["kind"], mark["x"]) for mark in marks] == [("restart", 3), ("stall", 6)]
    run = board.ask("run", run="a")
    first, second = run["launches"]
    assert (first["status"], second["changes"]) == ("failed", ["n: 2 → 1"])
    assert "MemoryError: too large" in first["attempts"][0]["error"]
    assert dict(run["hparams"]) == {"n": "1", "api_key": "***"}
    assert [stall["stack"] for stall in run["stalls"]] == ["Blocked\n\nstack"]
    seconds = aiotb.read("runs/a").scalars("time/update").values
    for step, expected in ((None, seconds.mean()), (4, seconds[1]), (99, None)):
        (timer,) = board.ask("timers", run="a", step=step)["timers"]
        assert (timer["name"], timer["seconds"]) == ("update", expected)


def test_a_rank_is_chosen_in_the_table_the_charts_and_the_samples():
    for rank in range(2):
        with aiotb.SyncLogger("runs/a", rank=rank, world_size=2) as logger:
            logger.scalar("reward", 1.0 + 2 * rank, 0)
            logger.table("samples", [{"text": f"of rank {rank}"}], 0)
    board = LocalBoard("runs")
    assert board.ask("keys")["ranks"] == [0, 1]
    for rank, reward, rows in ((None, 2, 2), (1, 3, 1)):
        assert rewards(board.ask("runs", rank=rank)) == [("a", reward)]
        (curve,) = board.ask("chart", names=["reward"], lines=[line("a", rank=rank)])["curves"]
        assert curve["y"] == [reward]
        assert board.ask("samples", runs=["a"], key=["samples", None], rank=rank)["total"] == rows
    answer = board.ask("runs", rank=5)
    assert (rewards(answer), "of all ranks" in answer["notes"][0]) == ([("a", 2)], True)
    assert board.ask("run", run="a", rank=5) == {"problem": "a has no rank 5"}


def test_samples_come_one_step_at_a_time():
    with aiotb.SyncLogger("runs/a") as logger:
        logger.table("samples", [{"text": "a" * 900, "score": math.nan}, {"id": 2**70}], 10)
        logger.table("samples", [{"text": "b"}], 20)
    board, key = LocalBoard("runs"), ["samples", None]
    assert board.ask("keys")["tables"] == [key]
    assert board.ask("samples", runs=["a"], key=key)["shown"] == [20]
    answer = board.ask("samples", runs=["a"], key=key, step=15)
    assert (answer["steps"], answer["shown"]) == ([10, 20], [10])
    texts = [[cell["text"] for cell in row["cells"]] for row in answer["rows"]]
    assert texts == [["a" * 500, "nan", ""], ["", "", str(2**70)]]
    whole = board.ask("sample", key=key, place=answer["rows"][0]["places"][0])
    assert whole["cells"][0]["text"] == "a" * 900
    assert board.ask("samples", runs=["a"], key=["other", None]) == {
        "problem": "a has no table other"
    }


def test_the_images_in_a_table_of_wandbs_are_served():
    with wandb.init(dir=".") as run:
        images = [wandb.Image(np.full((4, 4, 3), level, np.uint8)) for level in (0, 255)]
        run.log({"samples": wandb.Table(["prompt", "images"], [["p", images]])})
    board = LocalBoard(".")
    query = {"runs": board.ask("runs")["listed"], "key": ["samples", None]}
    ((_, cell),) = (row["cells"] for row in board.ask("samples", **query)["rows"])
    files = {board.client.get(f"/data/plugin/aiotb/{each}").data for each in cell["pictures"]}
    assert [file[1:4] for file in files] == [b"PNG"] * 2


def test_only_images_in_a_runs_media_are_served(seeds):
    media = Path("runs/0.1-0/media")
    media.mkdir()
    for path in (media / "in.png", media / "notes.txt", Path("out.png")):
        path.write_bytes(b"content")
    (media / "link.png").symlink_to(Path("out.png").resolve())
    paths = ["in.png", "gone.png", "notes.txt", "link.png", "../../../out.png"]
    got = [seeds.response("plugin/aiotb/picture", run="0.1-0", path=f"media/{p}") for p in paths]
    assert [each.status_code for each in got] == [200, 404, 400, 400, 400]
    assert (got[0].mimetype, got[0].data) == ("image/png", b"content")


def test_a_run_that_vanishes_leaves_the_others_in_the_table_and_the_charts(seeds):
    shutil.rmtree("runs/0.1-0")
    with pytest.warns(UserWarning, match=r"0\.1-0 could not be read"):
        answer = seeds.ask("runs")
    assert (len(answer["rows"]), answer["unreadable"]) == (5, ["0.1-0"])
    seeds.refresh()
    (curve,) = seeds.ask("chart", names=["reward"], lines=[line("0.1-0", "0.1-1", "0.1-2")])[
        "curves"
    ]
    assert set(curve["counts"]) == {2}
    assert seeds.ask("run", run="0.1-0") == {"problem": "there is no run '0.1-0'"}


def test_a_survey_that_runs_out_of_time_has_asked_the_unusual_runs_first(seeds, monkeypatch):
    with aiotb.SyncLogger("runs/z") as logger:
        logger.text("note", "the only one", 0)
    seeds.refresh()
    asked = []
    monkeypatch.setattr(time, "monotonic", lambda: len(asked))
    found = survey(seeds.sweep.snapshots.values(), lambda run: asked.append(run) or {run.name}, 1)
    assert found == ({"0.1-0", "z"}, False)


def test_a_bad_query_gets_a_400_that_names_the_cause(seeds):
    chart = {"names": ["reward"], "lines": [line("0.1-0")]}
    for route, query, cause in [
        ("chart", {}, "names is missing"),
        ("chart", chart | {"lines": ["0.1-0"]}, "a line must have a name and runs"),
        ("chart", chart | {"lines": [line()] * 201}, "lines may hold 200"),
        ("chart", chart | {"smoothing": 1}, "smoothing must be from 0.0 to"),
        ("chart", chart | {"columns": "wide"}, "columns must be a whole number"),
        ("chart", chart | {"from": 10**400}, "from must be a number"),
        ("runs", {"last": 0}, "last must be from 1 to"),
        ("runs", {"best": 1}, "best must be true or false"),
        ("runs", {"metrics": ["reward"]}, "must be [name, split]"),
        ("runs", [], "must be a JSON object"),
        ("samples", {"runs": ["0.1-0"]}, "key is missing"),
        ("sample", {"key": REWARD, "place": []}, "must be [run, step, position]"),
    ]:
        response = seeds.client.post(f"/data/plugin/aiotb/{route}", json=query)
        assert (response.status_code, response.mimetype) == (400, "text/plain")
        assert cause in response.text
    assert "not JSON" in seeds.client.post("/data/plugin/aiotb/runs", data="{").text
    assert "last must be a whole" in seeds.response("plugin/aiotb/runs", last="many").text


def test_following_a_prompt_reads_only_the_tables_that_are_new(monkeypatch):
    def log(step):
        for rank, logger in enumerate(loggers):
            rows = [{"prompt": prompt, "answer": f"{prompt}{step}{rank}"} for prompt in "pq"]
            logger.table("samples", rows, step)
            logger.flush()

    def follow():
        answer = board.ask("samples", runs=["a"], key=["samples", None], follow=["a", 0, 1])
        return [(row["places"][0][1:], row["cells"][2]["text"]) for row in answer["rows"]]

    loggers = [aiotb.SyncLogger("runs/a", rank=rank, world_size=2) for rank in range(2)]
    with loggers[0], loggers[1]:
        for step in range(9):
            log(step)
        board = LocalBoard("runs")
        follow()
        log(9)
    board = LocalBoard("runs")
    decode = Mock(wraps=samples.decode_table)
    monkeypatch.setattr(samples, "decode_table", decode)
    assert follow() == [([s, 1 + 2 * r], f"q{s}{r}") for s in range(10) for r in range(2)]
    assert decode.call_count == 4  # the followed row's step and the new one, on each rank


def test_an_image_in_a_logged_table_is_shown_and_is_not_searched():
    image = Image.new("P", (5, 3))
    image.putpalette([255, 0, 0])
    with aiotb.SyncLogger("runs/a") as logger:
        logger.table("samples", [{"label": "red", "image": image}], 0)
        image.putpalette([0, 0, 0])
    board, query = LocalBoard("runs"), {"runs": ["a"], "key": ["samples", None]}
    (url,) = board.ask("samples", **query)["rows"][0]["cells"][1]["pictures"]
    shown = Image.open(io.BytesIO(base64.b64decode(url.partition(",")[2])))
    assert (shown.size, shown.getpixel((4, 2))) == ((5, 3), (255, 0, 0))
    assert board.ask("samples", **query, search="png")["found"] == 0


def test_runs_side_by_side_share_an_id_only_if_they_agree_in_it():
    for name, first in {"a": 0, "b": 0, "c": 5}.items():
        with aiotb.SyncLogger(f"runs/{name}") as logger:
            logger.table("samples", [{"id": first, "prompt": "p", "reward": 1}], 0)
    board = LocalBoard("runs")
    for other, shared in {"b": ["prompt", "id"], "c": ["prompt"]}.items():
        columns = board.ask("samples", runs=["a", other], key=["samples", None])["columns"]
        assert [each["name"] for each in columns if each["side"] is None] == shared


def test_a_note_advises_a_control_and_not_a_flag():
    for batch, steps in (8, 10), (16, 100):
        with aiotb.SyncLogger(f"runs/{batch}", hparams={"lr": 1, "batch": batch}) as logger:
            logger.series("reward", np.ones(steps), range(steps))
    board = LocalBoard("runs")
    notes = " ".join(board.ask("runs")["notes"] + board.ask("runs", group=["lr"])["notes"])
    assert ("under Rank by" in notes, "under Group" in notes, "--" in notes) == (True, True, False)
