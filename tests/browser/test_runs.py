"""The table of runs in aiotb's own tab, the ticked runs side by side, and one run's details."""

import re
import shutil
import subprocess
import sys

import pytest
from playwright.sync_api import expect

import aiotb
from tests.support import sweeps
from tests.support.aiotb_board import LocalBoard, board_thread
from tests.support.board import eventually
from tests.support.large_sweep import BEST, DAMAGED, DIVERGED, RANKED, SECOND, THIRD
from tests.support.tab import Tab

pytestmark = pytest.mark.filterwarnings("ignore::aiotb.DamageWarning")


def colours(chart):
    return {curve["name"]: curve["line"]["color"] for curve in chart.traces()}


def test_the_first_screen_is_calm_and_a_row_picks_out_its_curve(page, large):
    tab = Tab(page, large)
    tab.chart("reward").drawn(24)
    outside_lists = "main :is(.top, .controls), aside :is(.panel-title, .controls, .panel-foot)"
    assert tab.locator(outside_lists).locator("button, input, select, summary").count() <= 15
    expect(tab.chart("reward").card.get_by_role("button")).to_have_count(1)
    tab.row(BEST).hover()
    expect(tab.chart("reward").plot.locator("[data-faded]")).to_have_count(23)


def test_the_filter_gives_the_runs_of_where_or_its_message(page, large, large_folder):
    tab, runs = Tab(page, large), aiotb.read_runs(large_folder)
    for conditions in (["lr=0.1"], ["dropout=None", "lr < 1e-4"], ["label=keeper"]):
        tab.box("Filter runs").fill(" ".join(conditions))
        tab.expect_listed(runs.where(*conditions).summary(["reward"]).index)
    tab.box("Filter runs").fill("dropuot=None")
    expect(tab.locator("aside").get_by_role("alert")).to_contain_text("did you mean 'dropout'")
    expect(tab.names).to_have_count(0)

    tab.box("Filter runs").fill("kl_")
    expect(tab.get_by_role("listbox").get_by_role("option")).to_have_text(["kl_coef"])
    tab.box("Filter runs").press("ArrowDown")
    tab.box("Filter runs").press("Enter")
    tab.get_by_role("option", name="0.2", exact=True).click()
    expect(tab.box("Filter runs")).to_have_value("kl_coef=0.2 ")
    expect(tab.names).to_have_count(30)

    tab.box("Select the listed runs").uncheck()
    expect(tab.get_by_text("No run is ticked")).to_be_visible()
    tab.box("Filter runs").fill("kl_coef>=0.1")
    expect(tab.names).to_have_count(60)
    expect(tab.runs.locator("tbody :checked")).to_have_count(30)
    expect(tab.box("Select the listed runs")).to_have_js_property("indeterminate", True)


def test_groups_rank_as_in_compare_and_an_unticked_seed_leaves_the_mean(page, large, large_folder):
    tab = Tab(page, large, filter="lr>=0.001 kl_coef<=0.05", keys="reward")
    runs = aiotb.read_runs(large_folder).where("lr>=0.001", "kl_coef<=0.05")
    tab.menu("Group").get_by_label("seed", exact=True).check()
    best, troubled = "lr=0.001, dropout=0.1, kl_coef=0.05", "lr=0.1, dropout=None, kl_coef=0.01"
    expect(tab.row(troubled)).to_contain_text(re.compile(r"one seed.*2 diverged.*\(n=1\)"))
    values = tab.runs.locator(".group .metric > span")

    def expect_summary(**options):
        means = runs.summary(["reward"], over="seed", **options)["reward"]
        expect(values).to_have_text([f"{mean:.4g}" for mean in means])

    expect_summary()
    tab.box("Baseline").select_option(best)
    expect(tab.row(best)).to_contain_text("baseline")
    expect(tab.runs.locator(".group").nth(1)).to_contain_text("worse")
    tab.menu("Rank by").get_by_label("At its best point").check()
    expect_summary(best=True)
    tab.enter("At", "30")
    expect_summary(at=30)
    tab.enter("At", "")
    page.keyboard.press("Escape")

    tab.button(best).click()
    tab.box(f"Select {BEST}").uncheck()
    left = sum(runs[name].scalars("reward").values[-1] for name in (SECOND, THIRD)) / 2
    expect(tab.row(best)).to_contain_text(f"{left:.4g}")
    eventually(lambda: tab.chart("reward").traces()[0]["y"][-1], pytest.approx(left))


def test_the_full_table_shows_what_differs_and_keeps_the_name_in_view(page, large):
    page.set_viewport_size({"width": 1000, "height": 720})
    tab = Tab(page, large)
    tab.button("Full table").click()
    headings = tab.runs.get_by_role("columnheader")
    expect(headings).to_contain_text(["run", "status", "reward↑", "loss↓", "lr", "output_dir"])
    expect(headings.filter(has_text="option")).to_have_count(0)  # all runs have the same
    for cells in (tab.names, tab.runs.locator("td.hparam[title^='/mnt']")):
        assert len(set(cells.all_inner_texts())) == 100
        assert cells.evaluate_all("all => all.every(each => each.scrollWidth <= each.clientWidth)")
    expect(tab.row(DAMAGED)).to_contain_text("damaged")

    tab.runs.get_by_role("button", name=re.compile("^reward")).click()
    expect(tab.row(BEST)).to_have_count(0)
    expect(headings.filter(has_text="reward")).to_have_text("reward↑")
    tab.button("List more runs").click()
    expect(tab.names.last).to_have_attribute("title", DIVERGED[0])

    status, grip = headings.filter(has_text="status"), tab.get_by_label("Resize status")
    grip.hover()
    page.mouse.down()
    page.mouse.move(status.bounding_box()["x"] + 200, grip.bounding_box()["y"], steps=3)
    page.mouse.up()
    expect(page).to_have_url(re.compile("status%22%3A200"))
    page.reload()
    expect(status).to_have_css("width", "200px")
    left = tab.names.first.bounding_box()["x"]
    assert tab.locator("aside .scroller").evaluate("s => (s.scrollLeft = 9999, s.scrollLeft)") > 100
    assert tab.names.first.bounding_box()["x"] == left


def test_the_ticked_runs_stand_side_by_side_with_what_differs(page, large):
    tab = Tab(page, large, only=[BEST, RANKED])
    tab.button("Side by side").click()
    table = tab.get_by_role("table", name="Side by side")
    hparams = table.locator("tbody").last.locator("[scope=row]")
    expect(hparams).to_have_text(["lr", "dropout", "kl_coef", "seed", "output_dir"])
    expect(table.get_by_role("row", name="dropout").get_by_role("cell")).to_have_text(
        ["0.1", "None"]
    )
    tab.box(f"Select {RANKED}").uncheck()
    tab.box(f"Select {SECOND}").check()
    expect(hparams).to_have_text(["seed", "output_dir"])


def test_a_view_stays_the_same_when_it_is_reloaded_and_when_the_sweep_grows(page, tmp_path):
    for width in range(5):
        with aiotb.SyncLogger(tmp_path / f"run{width}", hparams={"width": width}) as logger:
            logger.scalars({"reward": width, "loss": width, "kl": -width}, 0)
    with board_thread(LocalBoard(tmp_path)) as address:
        tab = Tab(page, address, filter="kl<=0 run", sort="key/kl", descending=True)
        chart = tab.chart("reward")
        chart.drawn(5)
        tab.box("Select run0").uncheck()
        chart.drawn(4)
        before = colours(chart)
        for run in range(5, 1000):
            shutil.copytree(tmp_path / f"run{run % 5}", tmp_path / f"copy{run}")
        for _ in range(2):
            expect(tab.locator(".panel-title .count")).to_have_text("5 of 1,000")
            expect(tab.names).to_have_text([f"run{width}" for width in range(5)])
            chart.drawn(4)
            assert colours(chart) == before
            page.reload()

        tab.box("Filter runs").fill("")
        expect(tab.get_by_text("The charts draw the first 24 of 999")).to_be_visible()
        tab.menu("Group").get_by_label("One group for each").check()
        tab.menu("Group").get_by_label("width").check()
        expect(tab.names).to_have_text([f"width={width}" for width in range(5)])
        assert chart.drawn(5)[3]["y"] == [3]
        tab.leave()


def test_a_run_has_its_verdict_and_each_ranks_timers_and_system_charts(page, large):
    tab = Tab(page, large, page="run", run=RANKED)
    verdict = tab.get_by_role("region", name="Verdict")
    expect(verdict).to_contain_text("rank 2 raised MemoryError: tried to allocate")
    expect(tab.locator(".timer")).to_have_text(["update149 s", "rollout100 s", "load3 s"])
    expect(tab.locator(".slow")).to_have_text("rank 2slowest 9 s")
    memory = tab.chart("system/rss_bytes")
    assert [curve["y"][0] / 2**30 for curve in memory.drawn(4)] == [1, 2, 3, 4]
    tab.box("Rank").select_option("2")
    expect(tab.locator(".timer").last).to_have_text("load9 s")
    assert memory.drawn(1)[0]["y"][0] == 3 * 2**30

    tab.box("Rank").select_option("")
    tab.box("Run").select_option(DAMAGED)
    expect(verdict).to_contain_text("is damaged at offset")
    tab.box("Run").select_option(BEST)
    expect(verdict).to_contain_text(re.compile("keeper.*The one for the paper"))


def test_a_restarted_run_tells_its_story(page, small):
    tab = Tab(page, small, filter=sweeps.RESTARTED)
    chart = tab.chart("reward")
    chart.drawn(1)
    (marks,) = chart.traces("signs")
    assert (marks["x"][0], marks["marker"]["symbol"][0]) == (sweeps.RESTART_STEP, "triangle-right")
    assert "diamond" in marks["marker"]["symbol"]

    tab.names.press("Enter")
    expect(tab.get_by_role("article", name="Attempt 1")).to_contain_text("MemoryError: tried to")
    expect(tab.get_by_role("article", name="Attempt 2")).to_contain_text("batch: 64 → 32")
    expect(tab.locator(".stall", has_text="_decode_without_yielding").first).to_be_visible()
    expect(tab.locator(".timer th")).to_have_text(["rollout", "update", "reward", "sync weights"])
    page.go_back()
    expect(chart.plot).to_be_visible()


def test_the_console_is_searched(page, tmp_path):
    program = """import sys, aiotb
with aiotb.SyncLogger(sys.argv[1], monitor=aiotb.Monitor(console=True)) as logger:
    logger.scalar("loss", 1, 0)
    for step in range(350):
        print(f"step {step}: lr=0.1", "NCCL WARN" * (step == 7))
"""
    subprocess.run([sys.executable, "-c", program, tmp_path / "a"], check=True, capture_output=True)
    with board_thread(LocalBoard(tmp_path)) as address:
        tab = Tab(page, address, page="run")
        lines = tab.get_by_role("log").locator("[title]")
        expect(lines.last).to_contain_text("step 349")
        expect(lines.last).to_be_in_viewport()
        tab.button("Show earlier lines").click()
        expect(lines).to_have_count(350)
        tab.box("Search the console").fill("nccl lr=0.1")
        expect(lines).to_have_text(["step 7: lr=0.1 NCCL WARN"])
        tab.leave()
