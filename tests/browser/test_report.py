"""A report, opened as a file with no network."""

import shutil

import numpy as np
import pytest
from playwright.sync_api import expect

import aiotb
from aiotb.cli import main
from tests.support.board import eventually
from tests.support.browser import watched_page
from tests.support.large_sweep import BEST, SECOND, THIRD
from tests.support.sweeps import SPIKE_STEP
from tests.support.tab import Chart, Tab


@pytest.fixture
def offline(browser):
    with watched_page(browser, offline=True) as page:
        yield page


def opened(page, tmp_path, *arguments):
    assert main(["report", *map(str, arguments), f"--output={tmp_path}/sent.html"]) == 0
    page.goto((tmp_path / "sent.html").as_uri())
    page.page = page  # a `Chart` takes it for a tab
    return page


def test_its_charts_zoom_and_tell_their_values(offline, small_folder, tmp_path):
    page = opened(offline, tmp_path, small_folder, "-kreward", "-kloss")
    expect(page.locator("#leaderboard tbody tr")).to_have_count(12)
    loss, reward = Chart(page, "loss"), Chart(page, "reward")
    loss.drawn(24)  # two splits
    loss.point_at(SPIKE_STEP)
    expect(page.get_by_role("tooltip")).to_contain_text("seed")

    whole = loss.axis("y")["range"]
    loss.point_at(2000)
    page.mouse.down()
    loss.point_at(2300)
    page.mouse.up()
    eventually(lambda: 1950 < reward.axis("x").get("range", [0])[0] < 2050)
    assert loss.axis("y")["range"][1] < whole[1]
    loss.plot.press("0")
    eventually(lambda: loss.axis("y")["range"], whole)

    page.get_by_role("group", name="Legend").get_by_role("checkbox").nth(1).uncheck()
    loss.drawn(22)
    loss.card.get_by_role("button", name="log").click()
    eventually(lambda: loss.axis("y")["type"], "log")
    with page.expect_download() as download:
        loss.card.get_by_role("button", name="PNG").click()
    assert download.value.path().read_bytes().startswith(b"\x89PNG")
    page.emulate_media(color_scheme="dark")
    expect(page.locator("html")).to_have_class("dark")


def test_users_text_stays_text(offline, tmp_path):
    text = '</script><img src=x onerror="alert(1)"><!--'
    for seed in range(2):
        run = tmp_path / "runs" / f"<i>{seed}"
        hparams = {text: f"{text}{seed}"}
        with pytest.raises(ValueError), aiotb.SyncLogger(run, hparams=hparams) as logger:  # noqa: PT011, PT012
            logger.scalar(text, seed, 0)
            raise ValueError(text)
        aiotb.label(run, add=["<b>"], note=text)
    page = opened(offline, tmp_path, tmp_path / "runs")
    Chart(page, text).drawn(2)
    expect(page.locator("blockquote")).to_have_text([text, text])
    expect(page.locator("#what-went-wrong")).to_contain_text(f"ValueError: {text}")
    expect(page.locator("img, b, i:not([class])")).to_have_count(0)


def test_the_boards_button_saves_the_view(page, offline, large, tmp_path):
    tab = Tab(page, large, only=[BEST, SECOND], pins=["loss"], charts={"loss": {"log": True}})
    tab.chart("loss").drawn(2)
    file = shutil.copy(tab.saved(tab.button("Report")), tmp_path / "saved.html")
    assert THIRD not in file.read_text()
    offline.goto(file.as_uri())
    Chart(offline, "loss").drawn(2)
    assert Chart(offline, "loss").axis("y")["type"] == "log"
    expect(offline.get_by_role("figure")).to_have_count(1)
    expect(offline.locator("#notes")).to_contain_text("The one for the paper.")


def test_a_hundred_runs_of_twenty_long_curves_fit_in_ten_megabytes(offline, tmp_path):
    steps = np.arange(2000) * 1_000_003
    for run in range(100):
        with aiotb.SyncLogger(tmp_path / f"runs/{run}", layout="run") as logger:
            for key, values in enumerate(np.random.default_rng(run).normal(size=(20, len(steps)))):
                logger.series(f"key{key}", values, steps)
    page = opened(offline, tmp_path, tmp_path / "runs")
    shutil.rmtree(tmp_path / "runs")
    assert (tmp_path / "sent.html").stat().st_size < 10**7
    Chart(page, "key19").drawn(12)
    page.get_by_label("12 of 100 drawn").check()
    Chart(page, "key19").drawn(100)
