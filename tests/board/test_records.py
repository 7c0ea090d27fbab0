"""TensorBoard's other tabs, against stock TensorBoard on the same files where it can serve."""

import io
import os
import re
import runpy
import socket
from pathlib import Path

import numpy as np
import pytest
import tensorboardX
from PIL import Image

import aiotb
from aiotb.board.snapshot import Snapshot
from aiotb.reading.opened import open_run
from tests.support.aiotb_board import LocalBoard
from tests.support.board import eventually, tensorboard
from tests.support.buckets import Bucket

EXAMPLE = Path(__file__).parents[2] / "examples" / "every_record.py"
ANY_STATUS = ["STATUS_UNKNOWN", "STATUS_SUCCESS", "STATUS_FAILURE", "STATUS_RUNNING"]


@pytest.fixture(scope="module")
def every_record(tmp_path_factory):
    folder = tmp_path_factory.mktemp("every_record")
    example = runpy.run_path(str(EXAMPLE))
    with aiotb.SummaryWriter(folder / "a") as writer:
        for part in ("log_training", "log_media", "log_geometry"):
            example[part](writer)
    return folder


def test_each_tab_answers_as_stock_tensorboard_does(every_record):
    questions = {
        "histograms/histograms": {"run": "a", "tag": "weights"},
        "distributions/distributions": {"run": "a", "tag": "weights"},
        "pr_curves/pr_curves": {"run": "a", "tag": "detector"},
        "text/text": {"run": "a", "tag": "notes/text_summary"},
        "custom_scalars/layout": {},
        "mesh/tags": {},
    }
    board = LocalBoard(every_record)
    with tensorboard(every_record, "python") as stock:
        eventually(lambda: "a" in (stock.get("plugin/graphs/info") or ()))
        for route, query in questions.items():
            ours = board.get(f"plugin/{route}", **query)
            assert ours
            assert ours == stock.get(f"plugin/{route}", **query), route
        mesh = {"route": "plugin/mesh/meshes", "run": "a", "tag": "tetrahedron", "sample": 0}
        assert sorted(map(str, board.get(**mesh))) == sorted(map(str, stock.get(**mesh)))
    assert board.tabs()[0] == "aiotb"
    assert set(board.tabs()) == set(board.get("plugins_listing"))


def test_images_sounds_and_graphs_are_served(every_record):
    board = LocalBoard(every_record)
    (image,) = board.get("plugin/images/images", run="a", tag="pictures/one")
    picture = board.client.get(f"/data/plugin/images/individualImage?{image['query']}")
    assert [picture.data] == aiotb.read(every_record / "a").images("pictures/one")[0].value
    assert board.get("plugin/images/tags")["a"]["pictures/one"]["samples"] == 1
    (sound,) = board.get("plugin/audio/audio", run="a", tag="tone")
    audio = board.client.get(f"/data/plugin/audio/individualAudio?{sound['query']}")
    assert audio.data.startswith(b"RIFF")
    assert board.get("plugin/graphs/info")["a"]["run_graph"]
    assert b"dense/product" in board.get("plugin/graphs/graph", run="a")


@pytest.mark.parametrize("key", ["", "!", "W10", "WyJhIixudWxsLFsiLi4veCIsMF0sMF0"])
def test_a_made_up_key_of_a_record_is_refused(every_record, key):
    response = LocalBoard(every_record).response("plugin/images/individualImage", blob_key=key)
    assert response.status_code == 400


@pytest.mark.parametrize("layout", ["key", "split", "run"])
def test_records_follow_splits_and_restarts(layout):
    for steps, word in ((range(4), "first"), ([2], "second")):
        with aiotb.SyncLogger("runs/a", layout=layout) as logger:
            for step in steps:
                logger.text("note", word, step, split="valid")
                logger.histogram("weights", np.arange(10), step)
            logger.table("samples", [{"answer": "<b>"}], 0)
            logger.graph([aiotb.Node(word, "Input")])
    board = LocalBoard("runs")
    texts = board.get("plugin/text/text", run="a/valid", tag="note")
    assert [re.sub(r"<.*?>|\s", "", each["text"]) for each in texts] == ["first", "first", "second"]
    assert len(board.get("plugin/histograms/histograms", run="a", tag="weights")) == 3
    assert "&lt;b&gt;" in board.get("plugin/text/text", run="a", tag="samples")[0]["text"]
    assert b"second" in board.get("plugin/graphs/graph", run="a")
    assert board.tabs() == ["aiotb", "timeseries", "graphs", "distributions", "histograms", "text"]


def test_hparams_has_a_row_for_each_run():
    for run, hparams in enumerate([{"opt": {"lr": 0.1}}, {"opt": {"lr": 0.1}}, None]):
        with aiotb.SyncLogger(f"runs/{run}", hparams=hparams) as logger:
            logger.series("loss", [9.0, run + 0.5], [0, 1], split="valid")
    answer = LocalBoard("runs").post(
        "plugin/hparams/session_groups", {"allowedStatuses": ANY_STATUS, "sliceSize": 10}
    )
    rows = answer["sessionGroups"]
    assert [(row["name"], row["hparams"]) for row in rows] == [
        ("0", {"opt/lr": 0.1}),
        ("1", {"opt/lr": 0.1}),
        ("2", {}),
    ]
    assert [row["metricValues"][0]["value"] for row in rows] == [0.5, 1.5, 2.5]
    assert rows[0]["metricValues"][0]["name"] == {"group": "valid", "tag": "loss"}
    assert rows[0]["sessions"][0]["status"] == "STATUS_SUCCESS"


@pytest.mark.parametrize("scheme", ["", "memory://"])
def test_the_projector_has_vectors_labels_and_thumbnails(scheme, tmp_path):
    vectors = np.arange(6, dtype="f4").reshape(3, 2)
    with aiotb.SummaryWriter(f"{scheme}{tmp_path}/a") as writer:
        writer.add_embedding(vectors, ["x", "y", "z"], np.zeros((3, 3, 4, 4)), tag="words")
    board = LocalBoard(f"{scheme}{tmp_path}")
    assert board.get("plugin/projector/runs") == ["a"]
    (entry,) = board.get("plugin/projector/info", run="a")["embeddings"]
    assert entry["tensorShape"] == [3, 2]
    query = {"run": "a", "name": entry["tensorName"]}
    assert board.get("plugin/projector/tensor", num_rows=2, **query) == vectors[:2].tobytes()
    assert board.get("plugin/projector/metadata", **query) == b"x\ny\nz\n"
    assert board.get("plugin/projector/sprite_image", **query).startswith(b"\x89PNG")


def test_the_projector_serves_nothing_from_outside_the_run(tmp_path):
    Path("private.tsv").write_text("1\t2\n")
    with aiotb.SummaryWriter("runs/a") as writer:
        writer.add_scalar("loss", 1.0, 0)
    os.symlink(tmp_path / "private.tsv", "runs/a/link.tsv")
    paths = ["../../private.tsv", str(tmp_path / "private.tsv"), "link.tsv"]
    Path("runs/a/projector_config.pbtxt").write_text(
        "".join(
            f'embeddings {{ tensor_name: "{path}" tensor_path: "{path}" metadata_path: "{path}" }}'
            for path in paths
        )
    )
    board = LocalBoard("runs")
    assert board.get("plugin/projector/info", run="a") == {"embeddings": []}
    for path in paths:
        for route in ("tensor", "metadata"):
            response = board.response(f"plugin/projector/{route}", run="a", name=path)
            assert (response.status_code, response.text) == (400, f"{path!r} lies outside the run")


def four_ranks(log):
    for rank in (2, 0, 3, 1):
        with aiotb.SyncLogger("runs/a", rank=rank, world_size=4) as logger:
            log(logger, rank)
    return LocalBoard("runs")


def test_each_ranks_image_and_sound_is_shown():
    def log(logger, rank):
        for step in range(1 if rank == 3 else 2):
            logger.image("view", np.full((3, 2, 2), 60 * rank, np.uint8), step)
            logger.audio("voice", np.full(8, rank / 4), step, sample_rate=8000)

    board = four_ranks(log)
    assert board.get("plugin/images/tags")["a"]["view"]["samples"] == 4
    assert board.get("plugin/audio/tags")["a"]["voice"]["samples"] == 4
    for rank in range(4):
        images = board.get("plugin/images/images", run="a", tag="view", sample=rank)
        assert [each["step"] for each in images] == ([0] if rank == 3 else [0, 1])
        png = board.client.get(f"/data/plugin/images/individualImage?{images[0]['query']}").data
        assert np.asarray(Image.open(io.BytesIO(png))).max() == 60 * rank
    sounds = board.get("plugin/audio/audio", run="a", tag="voice", sample=3)
    files = [board.client.get(f"/data/plugin/audio/individualAudio?{s['query']}") for s in sounds]
    assert [file.data[:4] for file in files] == [b"RIFF", b""]


@pytest.mark.parametrize("bins", ["tensorflow", 30])
@pytest.mark.parametrize("deviation", [0, 1])
def test_the_ranks_histograms_are_merged(bins, deviation):
    values = np.random.default_rng(0).normal(np.arange(4), deviation, (2000, 4)).T
    board = four_ranks(lambda logger, rank: logger.histogram("w", values[rank], 7, bins=bins))
    ((_, step, buckets),) = board.get("plugin/histograms/histograms", run="a", tag="w")
    lefts, rights, counts = np.transpose(buckets)
    assert (step, counts.sum()) == (7, pytest.approx(8000))
    assert (lefts < rights).all()
    assert (lefts[1:] == rights[:-1]).all()
    for edge in (0.5, 1.5, 2.5):
        below = np.interp(edge, rights, counts.cumsum())
        assert below == pytest.approx((values < edge).sum(), abs=30)


def test_long_tables_and_texts_share_an_allowance_and_the_latest_get_most():
    rows = [{"id": row, "completion": "<b> *so* " * 200} for row in range(100)]
    with aiotb.SyncLogger("runs/a") as logger:
        for step in range(12):
            logger.table("samples", rows, step)
            logger.text("essay", "word " * 8000, step)
    board = LocalBoard("runs")
    tables = [each["text"] for each in board.get("plugin/text/text", run="a", tag="samples")]
    assert len(tables) == 12
    assert sum(map(len, tables)) < 600_000
    assert all("&lt;b&gt; *so* " in each and "of 100 rows" in each for each in tables)
    assert tables[-1].count("<tr>") > 30 > tables[0].count("<tr>")
    essays = [each["text"] for each in board.get("plugin/text/text", run="a", tag="essay")]
    assert essays[-1].count("word") == 8000
    assert "Shortened" in essays[0]


def test_nothing_is_read_for_a_page_that_has_closed(reads):
    with aiotb.SyncLogger("runs/a") as logger:
        logger.text("note", "hello", 0)
    board = LocalBoard("runs")
    ours, theirs = socket.socketpair()
    with ours:
        theirs.close()
        reads.clear()
        route, environ = "/data/plugin/text/text?run=a&tag=note", {"werkzeug.socket": ours}
        assert board.client.get(route, environ_base=environ).status_code == 499
    assert not reads


def test_another_tools_hparams_and_an_older_monitors_stacks_are_masked():
    with tensorboardX.SummaryWriter("runs/a") as writer:
        writer.add_hparams({"api_key": "hunter2", "lr": 0.1}, {"loss": 1}, name="b")
    with aiotb.SyncLogger("runs/c") as logger:
        for name in ("system/stalls", "prompt"):
            logger.text(name, "connect(password='hunter2')", 0)
    board = LocalBoard("runs")
    query = {"allowedStatuses": ANY_STATUS, "sliceSize": 10}
    rows = board.post("plugin/hparams/session_groups", query)["sessionGroups"]
    assert rows[0]["hparams"] == {"api_key": "***", "lr": 0.1}
    assert "hunter2" not in str(board.post("plugin/hparams/experiment", {}))
    assert "hunter2" not in str(board.get("plugin/text/text", run="c", tag="system/stalls")[0])
    assert "hunter2" in str(board.get("plugin/text/text", run="c", tag="prompt"))


def test_a_buckets_splits_and_graphs_cost_a_request_for_each_directory():
    bucket = Bucket()
    with aiotb.SyncLogger(f"{bucket.url}/run", hparams={"lr": 1}) as logger:
        logger.graph([aiotb.Node("x", "Input")])
        for step in range(20):
            logger.scalars({"loss": 1, "rate": 1}, step, split="train")
            logger.flush()
    bucket.requests.clear()
    snapshot = Snapshot("run", open_run(f"{bucket.url}/run"))
    assert (snapshot.splits, list(snapshot.graphs)) == (["train"], [None])
    assert bucket.requests["get"] <= 6
