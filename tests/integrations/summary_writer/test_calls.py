"""`SummaryWriter` where neither torch nor its class is at hand."""

import io
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from tensorboard.compat.proto.summary_pb2 import Summary

import aiotb
from tests.support.board import LOADERS, tensorboard
from tests.support.runs import curve


@pytest.mark.parametrize(
    ("method", "args", "error", "cause"),
    [
        ("add_image", ("cat", np.ones((8, 8, 3))), ValueError, "'cat': .* 8 channels"),
        ("add_text", ("note", 3), TypeError, "'note/text_summary': text must be a str"),
        ("add_histogram", ("h", [1], float("nan")), ValueError, "'h': the step"),
        ("add_histogram_raw", ("h", 0, 1, 1, 1, 1, [1, 2], [1]), ValueError, "equally long"),
        ("add_pr_curve_raw", ("p", *[[1]] * 5, [1, 2]), ValueError, "equally long"),
        ("add_custom_scalars_marginchart", (["a", "b"],), ValueError, "3 tags"),
        ("add_custom_scalars_multilinechart", ("loss",), TypeError, "list of tags"),
        ("add_hparams", ({"lr": 1}, {}, {"lr": ["high"]}), TypeError, "domain of 'lr'"),
        ("add_hparams", ({"lr": 1}, {}, {"rate": [1]}), TypeError, "unknown hyperparameters"),
        ("add_hparams", ({"lr": 1}, {"good": 1, "bad": "x"}), TypeError, "'bad'"),
        ("add_hparams", ({"lr": 1}, None), TypeError, "mappings"),
    ],
)
def test_a_refused_call_names_the_cause_and_leaves_nothing(tmp_path, method, args, error, cause):
    with aiotb.SummaryWriter(tmp_path) as writer:
        with pytest.raises(error, match=cause):
            getattr(writer, method)(*args)
        writer.add_scalar("after", 1, 0)
    assert len(list(tmp_path.iterdir())) == 1
    assert aiotb.read(tmp_path).keys() == [aiotb.Key("after")]


def test_a_summary_may_be_bytes_but_not_just_any(tmp_path):
    summary = Summary(value=[{"tag": "x", "simple_value": 1.5}])
    with aiotb.SummaryWriter(tmp_path) as writer:
        with pytest.raises(ValueError, match="not a serialized Summary"):
            writer.file_writer.add_summary(b"\xff\xff")
        with pytest.raises(TypeError, match="expected a Summary message"):
            writer.file_writer.add_summary(summary.value[0])
        writer.file_writer.add_summary(summary.SerializeToString(), 3, 10.0)
        writer.file_writer.flush()
        (point,) = EventAccumulator(str(tmp_path)).Reload().Scalars("x")
    assert (point.step, point.value, point.wall_time) == (3, 1.5, 10)


def test_a_run_name_stays_below_the_log_directory(tmp_path):
    with aiotb.SummaryWriter(tmp_path / "run") as writer:
        writer.add_hparams({"lr": 1}, {"loss": 2}, run_name="../out")
    files = list(tmp_path.rglob("*tfevents*"))
    assert [file.is_relative_to(tmp_path / "run") for file in files] == [True, True]


def test_a_hyperparameter_of_any_type_reaches_the_table(tmp_path):
    given = {"sizes": [1], "data": Path("x"), "net": {"depth": np.int64(3)}, "shape": np.ones(2)}
    with aiotb.SummaryWriter(tmp_path) as writer:
        writer.add_hparams(given, {}, {"sizes": [[1], [1, 2]]}, run_name=".")
    table = {"sizes": "[1]", "data": "x", "net/depth": 3, "shape": "[1. 1.]"}
    assert aiotb.read(tmp_path).hparams == table


@pytest.mark.parametrize("loader", LOADERS)
def test_tensorboard_shows_a_scalars_labels(tmp_path, loader):
    with aiotb.SummaryWriter(tmp_path) as writer:
        writer.add_scalar("x", 0.5, 0, display_name="Loss", summary_description="*In nats*")
        writer.add_scalar("x", 1.5, 1)
        writer.add_scalar("x", 2**24 + 1, 2, display_name="Loss")
    assert curve(tmp_path, "x") == [(0, 0.5), (1, 1.5), (2, 2**24 + 1)]
    with tensorboard(tmp_path, loader) as board:
        board.expect(".", "x", [(0, 0.5), (1, 1.5), (2, 2**24)])
        labels = board.get("plugin/scalars/tags")["."]["x"]
    assert labels == {"displayName": "Loss", "description": "<p><em>In nats</em></p>"}


def test_without_write_to_disk_nothing_is_made(tmp_path):
    writer = aiotb.SummaryWriter(tmp_path / "run", purge_step=1, write_to_disk=False)
    for _ in range(2):  # the second time, after closing
        writer.add_scalar("x", 1, 0)
        writer.add_hparams({"lr": 1}, {"loss": 2})
        writer.add_embedding(np.eye(2))
        writer.flush()
        writer.close()
    assert not list(tmp_path.iterdir())


def test_a_subclass_may_keep_a_logdir_of_its_own(tmp_path):
    with aiotb.SummaryWriter(tmp_path) as writer:
        assert writer.logdir == tmp_path
        writer.logdir = "mine"
        assert writer.get_logdir() == tmp_path


def test_a_box_far_outside_the_picture_is_drawn_where_it_crosses(tmp_path):
    with aiotb.SummaryWriter(tmp_path) as writer:
        writer.add_image_with_boxes("b", np.zeros((3, 9, 9)), [[-1e30, 4, 1e30, 1e30]], labels="a")
    (stored,) = aiotb.read(tmp_path).images("b")
    red = np.array(Image.open(io.BytesIO(*stored.value)))[..., 0]
    assert red[4].all()
    assert not red[[0, 8]].any()


def test_an_unpickled_writer_logs_other_records_too(tmp_path):
    with aiotb.SummaryWriter(tmp_path) as writer, pickle.loads(pickle.dumps(writer)) as copy:
        copy.add_histogram("h", [1, 2], 5)
    (event,) = EventAccumulator(str(tmp_path)).Reload().Histograms("h")
    assert (event.step, event.histogram_value.sum) == (5, 3)


NEVER_CLOSED = """
import sys
sys.modules.update(torch=None, tensorboard=None)
import numpy as np
import aiotb

writer = aiotb.SummaryWriter(sys.argv[1])
writer.add_image("picture", np.ones((3, 4, 4)))
writer.add_video("clip", np.eye(4).reshape(1, 4, 1, 2, 2))
writer.add_embedding(np.eye(2), label_img=np.ones((2, 3, 4, 4)))
"""


def test_records_are_encoded_at_exit_without_torch_or_tensorboard(tmp_path):
    subprocess.run([sys.executable, "-c", NEVER_CLOSED, tmp_path], check=True)
    assert EventAccumulator(str(tmp_path)).Reload().Tags()["images"] == ["picture", "clip"]
    assert "00000/default/sprite.png" in (tmp_path / "projector_config.pbtxt").read_text()


def test_a_label_that_is_no_text_is_refused_and_leaves_nothing(tmp_path):
    with aiotb.SummaryWriter(tmp_path) as writer, pytest.raises(TypeError, match="'x': display_n"):
        writer.add_scalar("x", 1, 0, display_name=3)
    assert aiotb.read(tmp_path).keys() == []
