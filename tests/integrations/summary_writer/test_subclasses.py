"""What subclasses of the stock writers, and code that reaches into them, rely on."""

import copy
import pickle

import numpy as np
import pytest
import tensorboardX
from matplotlib.figure import Figure
from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.compat.proto.graph_pb2 import GraphDef

import aiotb
from aiotb.integrations import tensorboardx
from tests.support.runs import curve, event_files, events, shown

both_classes = pytest.mark.parametrize("base", [aiotb.SummaryWriter, tensorboardx.SummaryWriter])


@both_classes
def test_overrides_run_where_the_stock_class_runs_them(tmp_path, base):
    seen = []

    class Writer(base):
        def add_image(self, tag, picture, *arguments, dataformats):
            seen.append((dataformats, picture.shape))
            super().add_image(f"mine/{tag}", picture, *arguments, dataformats=dataformats)

        def close(self):
            seen.append("close")
            super().close()

    with Writer(tmp_path) as writer:
        writer.add_figure("one", Figure((2, 1), 10), 0)
        writer.add_figure("two", [Figure((2, 1), 10)] * 2, 0)
        assert writer.__class__ is Writer
    assert seen == [("CHW", (3, 10, 20)), ("NCHW", (2, 3, 10, 20)), "close"]
    assert len(aiotb.read(tmp_path).images("mine/one")) == 1


@both_classes
def test_an_override_of_get_file_writer_is_asked_for_every_record(tmp_path, base):
    class Redirected(base):
        def _get_file_writer(self):
            return other.file_writer if is_redirecting else super()._get_file_writer()

    with base(tmp_path / "other") as other, Redirected(tmp_path / "own") as writer:
        for step in range(4):
            is_redirecting = step >= 2
            writer.add_scalar("x", 0.5, step)
    assert curve(tmp_path / "own", "x") == [(0, 0.5), (1, 0.5)]
    assert curve(tmp_path / "other", "x") == [(2, 0.5), (3, 0.5)]


def test_an_assigned_file_writer_gets_the_records_and_is_closed(tmp_path):
    with tensorboardx.SummaryWriter(tmp_path / "own") as writer:
        writer.add_scalar("x", 0.5, 0)
        writer.file_writer = tensorboardX.FileWriter(tmp_path / "theirs")
        writer.add_scalar("x", 1.5, 1)
        writer.add_histogram("h", [1, 2], 1)
        writer.add_graph([aiotb.Node("a", "Input")])
    assert shown(tmp_path) == {("own", "x"): [(0, 0.5)], ("theirs", "x"): [(1, 1.5)]}
    assert len(aiotb.read(tmp_path / "theirs").histograms("h")) == 1
    assert any(event.graph_def for event in events(*event_files(tmp_path / "theirs")))


@both_classes
def test_a_writer_whose_attributes_were_cleared_logs_on(tmp_path, base):
    with base(tmp_path) as writer:
        writer.close()
        writer.file_writer = writer.all_writers = None
        writer.flush()
        writer.add_scalar("x", 0.5, 0)
        writer.add_scalars("y", {"a": 1.5}, 0)
    assert sorted(shown(tmp_path).values()) == [[(0, 0.5)], [(0, 1.5)]]


def test_each_sub_run_has_a_file_writer(tmp_path):
    with aiotb.SummaryWriter(tmp_path) as writer:
        writer.add_scalars("loss", {"train": 1.0}, 0)
        assert list(writer.all_writers) == [str(tmp_path), f"{tmp_path}/loss_train"]
        for directory, file_writer in writer.all_writers.items():
            assert file_writer.event_writer.get_logdir() == directory
            summary = {"value": [{"tag": "x", "simple_value": 2}]}
            file_writer.event_writer.add_event(Event(step=3, wall_time=9, summary=summary))
        writer.file_writer.add_graph((GraphDef(node=[{"name": "a"}]), None))
    for directory in (tmp_path, tmp_path / "loss_train"):
        (file,) = directory.glob("*tfevents*")
        assert (3, 9) in [(event.step, event.wall_time) for event in events(file)]
    assert any(event.graph_def for event in events(*tmp_path.glob("*tfevents*")))


def test_the_guard_for_the_stock_class_holds_for_its_stand_in_alone(tmp_path):
    with tensorboardx.SummaryWriter(tmp_path) as ours, aiotb.SummaryWriter(tmp_path) as torch_s:
        assert not isinstance(torch_s, tensorboardX.SummaryWriter)
        for writer in (ours, copy.copy(ours), pickle.loads(pickle.dumps(ours))):
            assert isinstance(writer, tensorboardX.SummaryWriter)
            assert type(writer) is tensorboardx.SummaryWriter


def test_default_bins_can_be_replaced(tmp_path):
    with aiotb.SummaryWriter(tmp_path) as writer:
        writer.default_bins = [0, 1, 2]
        writer.add_histogram("h", [0.5, 1.5, 1.6])
    (stored,) = aiotb.read(tmp_path).histograms("h")
    assert stored.value.counts.tolist() == [0, 1, 2]


def test_a_new_style_scalar_is_a_tensor_and_is_read_exactly(tmp_path):
    with aiotb.SummaryWriter(tmp_path) as writer:
        writer.add_scalar("x", 0.1, 0, new_style=True, double_precision=True)
    (value,) = (each for event in events(*event_files(tmp_path)) for each in event.summary.value)
    assert list(value.tensor.float_val) == [np.float32(0.1)]
    assert curve(tmp_path, "x") == [(0, 0.1)]


@both_classes
def test_storage_may_be_down_at_opening(tmp_path, base):
    (mount := tmp_path / "mount").touch()
    with pytest.raises(aiotb.WriteError):
        base(mount / "run")
    with base(mount / "run", on_error="warn") as writer:
        writer.add_scalar("loss", 1.0, 0)
        writer.flush()
        mount.unlink()
    assert curve(mount / "run", "loss") == [(0, 1)]
