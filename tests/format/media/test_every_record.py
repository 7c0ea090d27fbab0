"""Stock TensorBoard, in both loaders, serves each tab of the example's run."""

import subprocess
import sys
from pathlib import Path

import pytest

import aiotb
from tests.support.board import LOADERS, eventually, tensorboard

pytestmark = pytest.mark.slow

EXAMPLE = Path(__file__).parents[3] / "examples" / "every_record.py"
ALL_TRIALS = '{"allowedStatuses": ["STATUS_SUCCESS"], "sliceSize": 10}'
TAGS = {
    "scalars": {"loss", "low", "high"},
    "histograms": {"weights"},
    "distributions": {"weights"},
    "images": {f"pictures/{name}" for name in ("one", "batch", "boxes", "figure", "video")},
    "audio": {"tone"},
    "text": {"notes/text_summary"},
    "pr_curves": {"detector"},
    "mesh": {"tetrahedron"},
}


@pytest.mark.parametrize("loader", LOADERS)
def test_every_tab_has_its_data(tmp_path, loader):
    subprocess.run([sys.executable, EXAMPLE, tmp_path], check=True)
    with tensorboard(tmp_path, loader) as board:

        def get(route, **query):
            return board.get(f"plugin/{route}", run=".", **query) or {}

        def tags():
            return {plugin: set(get(f"{plugin}/tags").get(".", ())) for plugin in TAGS}

        eventually(tags, TAGS)
        eventually(lambda: get("graphs/info").get(".", {}).get("run_graph"))
        eventually(lambda: len(get("histograms/histograms", tag="weights")), 30)
        eventually(lambda: len(get("pr_curves/pr_curves", tag="detector").get(".", ())) > 1)
        eventually(
            lambda: len(get("hparams/session_groups", request=ALL_TRIALS).get("sessionGroups", ())),
            3,
        )
        eventually(
            lambda: get("projector/info").get("embeddings", [{}])[0].get("tensorShape"), [150, 8]
        )
        assert get("custom_scalars/layout")["category"][0]["title"] == "Loss"
        assert len(get("mesh/meshes", tag="tetrahedron")) == 3


@pytest.mark.parametrize("loader", LOADERS)
def test_purge_step_works_on_a_first_resume(tmp_path, loader):
    for purge_step, steps in ((None, range(6)), (3, [3])):
        with aiotb.SummaryWriter(tmp_path, purge_step=purge_step) as writer:
            for step in steps:
                writer.add_scalar("continued", purge_step or 0, step)
                if purge_step is None:
                    writer.add_scalars("both", {"a": 0}, step)
                    writer.add_scalar("abandoned", 0, step)
    with tensorboard(tmp_path, loader) as board:
        board.expect(".", "continued", [(0, 0), (1, 0), (2, 0), (3, 3)])
        board.expect(".", "abandoned", [(0, 0), (1, 0), (2, 0)])
        board.expect("both_a", "both", [(0, 0), (1, 0), (2, 0)])
