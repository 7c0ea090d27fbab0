"""Torch modules in the training layer."""

import subprocess
import sys
from pathlib import Path

import pytest
import torch

import aiotb
from aiotb.training.presets.bigdl import TrainSummary
from tests.support.board import LOADERS, eventually, tensorboard

EXAMPLE = Path(__file__).parents[2] / "examples" / "torch_model.py"


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    root = tmp_path_factory.mktemp("runs")
    subprocess.run([sys.executable, EXAMPLE, root], check=True)
    return next(root.iterdir())


@pytest.mark.parametrize("loader", LOADERS)
def test_tensorboard_shows_the_examples_histograms_and_graph(run, loader):
    with tensorboard(run, loader) as board:

        def steps(name):
            found = board.get("plugin/histograms/histograms", run=name, tag=name) or []
            return [step for _, step, _ in found]

        for name in "features/weight", "features/bias/grad", "head/weight/grad", "head/bias":
            eventually(lambda name=name: steps(name), [20, 40, 60, 80, 100])
        eventually(lambda: (board.get("plugin/graphs/info") or {}).get(".", {}).get("run_graph"))
        with board._opener.open(f"{board.url}/data/plugin/graphs/graph?run=.") as response:
            graph = response.read().decode()
    assert "Conv2d[features]" in graph
    assert "Linear[head]" in graph


def test_bigdl_names_a_modules_parts(tmp_path):
    model = torch.nn.ModuleDict({"norm": torch.nn.BatchNorm1d(2), "cell": torch.nn.GRUCell(2, 2)})
    loss = model["cell"](model["norm"](torch.rand(3, 2))).sum()
    loss.backward()
    with TrainSummary(aiotb.SyncLogger, tmp_path, "app") as train:
        train.set_trigger("Parameters", 1).update(loss, 3, parameters=lambda: model)
    parts = "weight", "bias", "gradWeight", "gradBias", "runningMean", "runningVar"
    assert {key.name for key in aiotb.read(train.logger.path).keys("histogram")} == {
        *(f"norm/{part}" for part in parts),
        *(f"cell/{part}{index}" for part in ("weight", "gradient") for index in range(4)),
    }
