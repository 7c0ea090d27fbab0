"""accelerate, with the stock tracker and ours side by side."""

import os

os.environ.update(HF_HUB_OFFLINE="1", HF_HUB_DISABLE_TELEMETRY="1")  # read when the hub is imported

import pickle
import re

import fsspec
import pytest
import torch
from accelerate import Accelerator

import aiotb
from aiotb.integrations.accelerate import TensorBoardTracker
from tests.support.adapters import Disk, crash_without_tensorboard, dashboard, steps
from tests.support.runs import curve

CONFIG = {"rate": 0.1, "optimizer": "sgd", "decay": None}
ALL_STEPS = [0, 1, 2, 3]


def started(*trackers, config=None, **options):
    accelerator = Accelerator(cpu=True, log_with=list(trackers), **options)
    accelerator.init_trackers("project", config)
    return accelerator


def train(accelerator):
    layer = torch.nn.Linear(2, 1)
    model, optimizer = accelerator.prepare(layer, torch.optim.SGD(layer.parameters(), 0.1))
    for step, batch in enumerate(torch.linspace(0, 1, 16).reshape(4, 2, 2)):
        optimizer.zero_grad()
        accelerator.backward(loss := model(batch).square().mean())
        optimizer.step()
        norms = {"batch": batch.norm(), "one": 1}
        accelerator.log({"loss": loss, "norms": norms, "note": f"step {step}"}, step)


def undated(directory):
    found = dashboard(directory).items()
    return {(re.sub(r"\d+\.\d+$", "<time>", run), tag): points for (run, tag), points in found}


def test_it_logs_what_the_stock_tracker_does(tmp_path):
    ours, stock = tmp_path / "ours", tmp_path / "stock"
    tracker = TensorBoardTracker("project", ours)
    accelerator = started("tensorboard", tracker, config=CONFIG, project_dir=stock)
    train(accelerator)
    accelerator.log({"no step": 2})
    for each in accelerator.trackers:
        each.log_images({"samples": torch.ones(2, 3, 4, 4)}, step=3)
    accelerator.end_training()

    expected = undated(stock)
    assert steps(expected["project/norms_batch", "norms"]) == ALL_STEPS
    assert ("project/<time>", "_hparams_/session_start_info") in expected
    assert undated(ours) == expected
    (our_yaml,), (stock_yaml,) = (each.glob("project/*/hparams.yml") for each in (ours, stock))
    assert our_yaml.read_text() == stock_yaml.read_text()


def test_code_written_for_the_stock_tracker_finds_it(tmp_path):
    accelerator = started(TensorBoardTracker("project", tmp_path, filename_suffix=".mine"))
    accelerator.log({"loss": 1.0}, 0, log_kwargs={"tensorboard": {"walltime": 12.5}})
    accelerator.get_tracker("tensorboard", unwrap=True).add_scalar("loss", 2.0, 1, walltime=13)
    accelerator.end_training()

    assert aiotb.read(tmp_path / "project").scalars("loss").wall_times.tolist() == [12.5, 13]
    assert list(tmp_path.glob("project/*.mine"))


def test_a_value_with_no_chart_is_left_out_with_a_warning(tmp_path):
    accelerator = started(TensorBoardTracker("project", tmp_path))
    with pytest.warns(RuntimeWarning, match="'grid': its Tensor"):
        accelerator.log({"grid": torch.ones(2), "loss": 1.0}, 0)
    accelerator.end_training()

    assert dashboard(tmp_path) == {("project", "loss"): [(0, 1.0)]}


def test_making_it_opens_nothing_since_every_rank_does_that(tmp_path):
    Accelerator(cpu=True, log_with=TensorBoardTracker("project", tmp_path))

    assert not list(tmp_path.iterdir())


def test_it_logs_to_a_url(tmp_path):
    url = f"memory://{tmp_path.name}"
    accelerator = started(TensorBoardTracker("project", url), config=CONFIG)
    train(accelerator)
    accelerator.end_training()

    assert steps(curve(f"{url}/project", "loss")) == ALL_STEPS
    assert fsspec.filesystem("memory").glob(f"{url}/project/*/hparams.yml")


def test_no_step_waits_for_the_disk(tmp_path, monkeypatch):
    disk, accelerator = Disk(monkeypatch), started(TensorBoardTracker("project", tmp_path))
    disk.hold()
    train(accelerator)
    disk.release()
    accelerator.end_training()

    disk.assert_nobody_waited()
    assert steps(dashboard(tmp_path)["project", "loss"]) == ALL_STEPS


def test_a_pickled_tracker_holds_no_secret():
    options = {"secret": "made-up-2"}
    tracker = TensorBoardTracker("project", "memory://me:made-up-1@logs", storage_options=options)
    pickled = pickle.dumps(tracker)
    assert b"made-up" not in pickled
    assert vars(pickle.loads(pickled)) == vars(tracker)


def test_a_pickled_tracker_goes_on_in_the_same_run(tmp_path):
    tracker = pickle.loads(pickle.dumps(TensorBoardTracker("project", tmp_path)))
    accelerator = started(tracker)
    train(accelerator)
    copy = pickle.loads(pickle.dumps(tracker))
    accelerator.end_training()
    copy.log({"loss": 0.0}, 4)
    copy.finish()

    assert steps(dashboard(tmp_path)["project", "loss"]) == [*ALL_STEPS, 4]


def training_diverges(directory):
    train(started(TensorBoardTracker("project", directory), config=CONFIG))
    raise RuntimeError("diverged")


def test_nothing_is_lost_when_training_raises(tmp_path):
    crash_without_tensorboard(training_diverges, tmp_path)

    assert steps(dashboard(tmp_path)["project", "loss"]) == ALL_STEPS
