"""The same calls on tensorboardX's `SummaryWriter` and on its stand-in."""

import inspect
import json

import numpy as np
import pytest
import tensorboardX
from matplotlib.figure import Figure
from tensorboard.compat.proto.graph_pb2 import GraphDef

from aiotb.integrations.tensorboardx import SummaryWriter
from tests.support.adapters import dashboard
from tests.support.runs import event_files, events

METHODS = [name for name in vars(tensorboardX.SummaryWriter) if not name.startswith("_")]


def in_order(function):
    parameters = inspect.signature(function).parameters.values()
    return [each.name for each in parameters if each.kind is each.POSITIONAL_OR_KEYWORD]


@pytest.mark.parametrize("method", ["__init__", *METHODS])
def test_a_method_has_the_same_parameters(method):
    theirs = getattr(tensorboardX.SummaryWriter, method)
    assert in_order(getattr(SummaryWriter, method)) == in_order(theirs)


def test_tags_sub_runs_and_exported_scalars_are_the_same(tmp_path, monkeypatch):
    picture, tag = np.zeros((4, 6, 3)), "/val acc@1 (é)"
    for name, kind in (("theirs", tensorboardX.SummaryWriter), ("ours", SummaryWriter)):
        (tmp_path / name).mkdir()
        monkeypatch.chdir(tmp_path / name)
        with kind("run") as writer:
            writer.add_scalar(tag, 0.5, 1)
            writer.add_scalar("labelled x", 0.5, 1, None, "Name", "About")
            writer.add_scalars("data/a loss", {"train": 1.5, "val set": np.float32(2)}, 2, 10.0)
            writer.add_hparams({"lr": 0.5}, {"top 1": 1}, "trial", 0)
            writer.add_histogram("h" + tag, np.arange(5), 3)
            writer.add_image("i" + tag, picture, 4, None, "HWC")
            writer.add_images("n" + tag, np.stack([picture, picture]), 4, None, "NHWC")
            writer.add_image_with_boxes("b" + tag, picture, np.ones((1, 4)), 5, None, "HWC", ["a"])
            writer.add_figure("f" + tag, Figure((1, 1), 10), 6)
            writer.add_text("t" + tag, "words", 7)
            writer.add_pr_curve("p" + tag, np.array([0, 1]), np.array([0.1, 0.9]), 8)
            with writer.use_metadata(global_step=9, walltime=20.0):
                writer.add_scalar("implied", 1)
                writer.add_scalar("implied", 1, 10)
                writer.add_text("implied", "words")
            writer.add_scalar("after", 1)
            writer.export_scalars_to_json("all.json")
            assert writer.scalar_dict == {}
    assert ("run", "val_acc_1__é_") in dashboard(tmp_path / "theirs")
    assert dashboard(tmp_path / "ours") == dashboard(tmp_path / "theirs")
    ours, theirs = (json.loads(file.read_text()) for file in sorted(tmp_path.glob("*/all.json")))
    assert ours == theirs
    stored = events(*(tmp_path / "ours/run").glob("*tfevents*"))
    assert [event.wall_time for event in stored if event.step >= 9] == [20.0] * 3


def test_an_openvino_graph_has_every_layer_and_edge(tmp_path):
    layers = "".join(f'<layer id="{n}" name="layer{n}" type="ReLU"/>' for n in range(3))
    edges = "".join(f'<edge from-layer="{n}" to-layer="2"/>' for n in range(2))
    (model := tmp_path / "model.xml").write_text(
        f"<net><layers>{layers}</layers><edges>{edges}</edges></net>"
    )
    with SummaryWriter(tmp_path) as writer:
        writer.add_openvino_graph(model)
        model.write_text("<html/>")
        with pytest.raises(ValueError, match="not an OpenVINO model"):
            writer.add_openvino_graph(model)
    (graph,) = (each.graph_def for each in events(*event_files(tmp_path)) if each.graph_def)
    inputs = {node.name: list(node.input) for node in GraphDef.FromString(graph).node}
    assert inputs == {"layer0": [], "layer1": [], "layer2": ["layer0", "layer1"]}


def test_asking_for_comet_warns(tmp_path):
    with pytest.warns(RuntimeWarning, match="comet_config"):
        SummaryWriter(tmp_path, comet_config={"disabled": False}).close()
