"""Each of TensorBoard's own tabs draws something from `aiotb board`."""

import runpy
from pathlib import Path

import numpy as np
import pytest
from playwright.sync_api import expect

import aiotb
from tests.support.aiotb_board import board_command
from tests.support.tab import Tab

EXAMPLE = Path(__file__).parents[2] / "examples" / "every_record.py"
SMALL = {"width": 900, "height": 500}  # without a GPU, each pixel of a 3D view costs time

# What is there only once a tab has received its data.
SIGNS = {
    "timeseries": "scalar-card line-chart",
    "scalars": "tf-scalar-card vz-line-chart2 path.line, tf-scalar-card vz-line-chart2 .line path",
    "custom_scalars": "tf-custom-scalar-margin-chart-card vz-line-chart2 .content path",
    "images": "tf-image-loader #main-image-container img",
    "audio": "tf-audio-loader audio[src*=individualAudio]",
    "graphs": "tf-graph-scene g.node[data-name=dense]",
    "distributions": "tf-distribution-loader vz-distribution-chart .content path",
    "histograms": "tf-histogram-loader vz-histogram-timeseries .histogram path",
    "text": "tf-text-loader strong",
    "pr_curves": "tf-pr-curve-card vz-line-chart2 .content path",
    "hparams": "tf-hparams-table-view :text('seed1')",
}


@pytest.fixture(scope="module")
def address(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sweep")
    example = runpy.run_path(str(EXAMPLE))
    with aiotb.SummaryWriter(folder / "every_record") as writer:
        for part in ("log_training", "log_media", "log_geometry"):
            example[part](writer)
    for seed in range(2):
        with aiotb.SyncLogger(folder / f"seed{seed}", hparams={"seed": seed}) as logger:
            logger.series("loss", [1.0, 0.5 + seed], [0, 29], split="valid")
    (folder / "lightning").mkdir()
    (folder / "lightning" / "metrics.csv").write_text("step,loss\n0,0.9\n29,0.1\n")
    with board_command(folder) as address:
        yield address


def test_each_tab_draws(page, address):
    page.set_viewport_size({"width": 2400, "height": 900})  # so that every tab's title fits
    page.goto(address)
    expect(page.get_by_role("tab", name="aiotb")).to_have_attribute("aria-selected", "true")
    for tab, sign in SIGNS.items():
        page.locator(f".plugin-name[data-plugin-id={tab}]").click()
        expect(page.locator(sign).first, tab).to_be_attached()


def test_the_mesh_tab_receives_a_mesh(page, address):
    page.set_viewport_size(SMALL)
    with page.expect_response("**/plugin/mesh/data?*content_type=VERTEX*") as vertices:
        page.goto(f"{address}#mesh")
    assert len(vertices.value.body()) == 4 * 3 * 4
    expect(page.locator("tf-mesh-loader canvas").first).to_be_attached()


def test_the_projector_loads_an_embedding(page, address):
    page.set_viewport_size(SMALL)
    page.goto(f"{address}#projector")
    projector = page.frame_locator("iframe[src*=projector]").frame_locator("iframe")
    expect(projector.locator(".numDataPoints")).to_have_text("150")


def test_a_tab_appears_with_its_first_record_and_shows_each_rank(page, tmp_path):
    loggers = [aiotb.SyncLogger(tmp_path / "a", rank=rank, world_size=4) for rank in range(4)]
    loggers[0].scalar("loss", 1.0, 0)
    loggers[0].flush()
    with board_command(tmp_path) as address:
        Tab(page, address).chart("loss").drawn(1)
        images = page.get_by_role("tab", name="images")
        expect(images).to_have_count(0)
        for rank, logger in enumerate(loggers):
            logger.image("view", np.full((3, 8, 8), 60 * rank, np.uint8), 0)
            logger.histogram("weights", np.arange(100) + 100 * rank, 0)
            logger.close()
        images.click()
        expect(page.locator(SIGNS["images"])).to_have_count(4)
        page.get_by_role("tab", name="histograms").click()
        expect(page.locator(SIGNS["histograms"].removesuffix(" path"))).to_have_count(1)
        page.close()


def test_the_text_tab_shows_tables_of_long_completions(page, tmp_path):
    with aiotb.SyncLogger(tmp_path / "a") as logger:
        for step in range(60):
            texts = ["x" * 8000, *[f"At step {step}, I *think* that [1] <b>.\n" * 80] * 63]
            logger.table("completions", {"id": range(64), "completion": texts}, step)
    with board_command(tmp_path) as address:
        page.goto(f"{address}#text")
        tables = page.locator("tf-text-loader table")
        expect(tables).to_have_count(60)
        expect(tables.first).to_contain_text("At step 59, I *think* that [1] <b>.")
        assert tables.first.bounding_box()["width"] < page.viewport_size["width"]
        page.close()
