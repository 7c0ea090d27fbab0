"""The charts of aiotb's own tab, used as a person would use them."""

import csv
import math
import re

import pytest
from PIL import Image
from playwright.sync_api import expect

import aiotb
from tests.support import sweeps
from tests.support.aiotb_board import LocalBoard, board_thread
from tests.support.board import eventually
from tests.support.large_sweep import BEST, SECOND, STEPS
from tests.support.tab import Tab


def test_zooming_fetches_the_exact_points_by_mouse_and_by_keyboard(page, small, small_folder):
    tab = Tab(page, small, filter="lr0.0001-seed1", keys="grad")
    logged = aiotb.read(small_folder / "lr0.0001-seed1").scalars("grad_norm").values
    chart = tab.chart("grad_norm")
    (whole,) = chart.drawn(1)
    assert len(whole["x"]) < sweeps.STEPS / 2
    assert logged[sweeps.SPIKE_STEP] in whole["y"]

    x, y = chart.point_at(1200)
    expect(tab.get_by_role("tooltip")).to_contain_text("lr0.0001-seed1")
    page.mouse.down()
    page.mouse.move(x + 40, y, steps=4)
    page.mouse.up()
    expect(tab.get_by_text("thinned")).to_be_hidden()
    eventually(lambda: chart.traces()[0]["x"][0] > 1000)
    (near,) = chart.traces()
    assert near["y"] == logged[near["x"][0] : near["x"][-1] + 1].tolist()
    page.mouse.dblclick(x, y)
    eventually(lambda: chart.traces()[0]["x"] == whole["x"])

    chart.plot.press("+")
    expect(tab.button("X axis")).to_contain_text(re.compile("750.*2,249"))
    chart.plot.press("0")
    tab.box("Smoothing").press("End")
    eventually(lambda: max(chart.traces()[0]["y"][200:]) < 2)
    tab.menu("X axis").get_by_role("combobox").select_option("response_length")
    eventually(lambda: max(chart.traces()[0]["x"]) < 1000)


def test_a_band_is_that_of_spread_and_tells_and_shows_its_seeds(page, small, small_folder):
    tab = Tab(page, small, over=["seed"], keys="reward", filter="lr>=1e-4")
    chart = tab.chart("reward")
    tab.menu("X axis")
    tab.enter("To", "100")
    tab.enter("From", "200")  # the ends may come in either order
    spread = aiotb.read_runs(small_folder).where(lr=1e-4).spread("reward")
    eventually(lambda: [each["y"] for each in chart.traces()][:1], [spread.mean[99:202].tolist()])
    band = chart.traces("band")[-1]
    assert band["y"][:103] == pytest.approx((spread.mean + spread.std)[99:202])
    expect(chart.card).to_contain_text("3 seeds")

    tab.button("Reset zoom").click()
    expect(chart.card).to_contain_text(re.compile("2.3 seeds"))
    chart.menu().get_by_label("Show the seeds").check()
    eventually(lambda: len(chart.traces("seed")), 6)
    page.keyboard.press("Escape")
    chart.point_at(2800)
    expect(tab.get_by_role("tooltip")).to_contain_text(re.compile("lr=0.0003.*of 2 seeds"))


def test_charts_are_searched_pinned_ordered_and_folded(page, large):
    tab = Tab(page, large, only=[BEST])
    titles = tab.locator("figure h3")
    tab.box("Search charts").fill("actor/stat_1")
    expect(titles).to_have_text(["actor/stat_1"])
    tab.box("Search charts").fill("loss c*/stat_2?")
    expect(titles).to_have_text(["loss", *(f"critic/stat_{n}" for n in range(20, 29))])
    for name in ("critic/stat_20", "loss"):
        tab.chart(name).menu().get_by_role("button", name="Pin").click()
    tab.box("Search charts").fill("")
    pinned = tab.get_by_role("region", name="Pinned").locator("h3")
    expect(pinned).to_have_text(["critic/stat_20", "loss"])
    tab.chart("loss").menu().get_by_role("button", name="Earlier").click()
    tab.button("actor").click()

    page.reload()
    expect(pinned).to_have_text(["loss", "critic/stat_20"])
    expect(tab.button("actor")).to_have_attribute("aria-expanded", "false")
    expect(titles.filter(has_text="actor/")).to_have_count(0)

    critic, scroller = tab.get_by_role("region", name="critic"), tab.locator(".charts")
    more = critic.get_by_role("button", name="Show more charts")
    more.scroll_into_view_if_needed()
    top = scroller.evaluate("scroller => scroller.scrollTop")
    more.click()
    expect(critic.get_by_role("figure")).to_have_count(28)
    assert scroller.evaluate("scroller => scroller.scrollTop") == top > 0


def test_each_chart_has_its_own_scale_range_and_keys_and_a_reload_keeps_them(page, large):
    tab = Tab(page, large, only=[BEST, SECOND], keys="loss reward")
    loss, reward = tab.chart("loss"), tab.chart("reward")
    loss.drawn(2)
    assert loss.axis("y")["range"][1] > 40
    loss.menu().get_by_label("Leave outliers out").check()
    eventually(lambda: loss.axis("y")["range"][1] < 4)
    expect(loss.card).to_contain_text("above range")
    tab.enter("Lowest y", "0.5")
    tab.enter("Highest y", "2")
    eventually(lambda: loss.axis("y")["range"], [0.5, 2])

    reward.menu().get_by_label("Log scale").check()
    expect(reward.card).to_contain_text("≤ 0, hidden")
    eventually(lambda: len(reward.traces("signs")), 2)
    signs = reward.traces("signs")[0]
    assert (signs["x"][0], signs["marker"]["symbol"][0]) == (0, "triangle-down")
    reward.menu().get_by_text("More keys").click()
    reward.menu().get_by_label("lr", exact=True).check()

    page.reload()
    both = tab.chart("reward, lr")
    assert len({curve["line"]["dash"] for curve in both.drawn(4)}) == 2
    loss.drawn(2)
    assert (both.axis("y")["type"], loss.axis("y")["type"]) == ("log", "linear")
    assert loss.axis("y")["range"] == [0.5, 2]


def test_a_saved_chart_can_be_understood_alone(page, large, large_folder):
    tab = Tab(
        page, large, filter="lr=0.001 kl_coef=0.05", over=["seed"], keys="loss", smoothing=0.6
    )
    chart = tab.chart("loss")
    chart.drawn(2)
    chart.menu()
    svg = tab.saved(tab.button("SVG")).read_text()
    texts = [
        ">loss<",
        ">step<",
        "dropout=None (3 seeds)",
        "lr=0.001 kl_coef=0.05",
        "smoothed by 0.6",
    ]
    assert [text for text in texts if text not in svg] == []
    with Image.open(tab.saved(tab.button("PNG"))) as picture:
        assert (picture.width, picture.convert("RGBA").getpixel((0, 0))) == (2200, (255,) * 4)
    with tab.saved(tab.button("CSV")).open() as file:
        rows = list(csv.DictReader(file))
    assert len(rows) == 6 * STEPS
    logged = aiotb.read(large_folder / BEST).scalars("loss").values.tolist()
    assert [float(row["value"]) for row in rows if row["run"] == BEST] == logged


def test_values_are_told_exactly(page, tmp_path):
    last, values = 2_088_697_863, [1.0] * 5000
    values[3333] = math.nan
    with aiotb.SyncLogger(tmp_path / "a") as logger:
        logger.series("loss", values, range(5000))
        logger.series("far", [0.1, 0.123456789, 1_234_567_890_123], [last - 2, last - 1, last])
        logger.series("constant", [3e-4] * 100, range(100))
        logger.series("never", [math.inf] * 3, range(3))
    with board_thread(LocalBoard(tmp_path)) as address:
        tab = Tab(page, address)
        for name, x, told in [
            ("loss", 3340, ["NaN", "3,333"]),
            ("far", last - 1, ["0.123456789", "2,088,697,862"]),
            ("far", last - 0.1, ["1,234,567,890,123", "2,088,697,863"]),
            ("constant", 50, ["3e-4", "50"]),
            ("never", 1, ["Infinity", "1"]),
        ]:
            tab.chart(name).drawn(1)
            tab.chart(name).point_at(x)
            expect(tab.get_by_role("tooltip").locator(".closest td")).to_have_text(told)
        assert tab.chart("constant").axis("y")["range"] == pytest.approx([2.7e-4, 3.3e-4])
        ticks = [*filter(None, tab.chart("far").plot.locator(".xtick").all_text_contents())]
        assert len(set(ticks)) == len(ticks) > 1
        tab.leave()


def test_it_follows_the_theme_and_ignores_a_spoilt_address(page, small):
    spoilt = {"last": -1, "group": 7, "page": "x", "only": "{", "charts": {"reward": {"low": "a"}}}
    tab = Tab(page, small, **spoilt, pins=["constructor"], colours="....x", more={"runs": 0})
    chart = tab.chart("reward")
    assert len({curve["line"]["color"] for curve in chart.drawn(12)}) == 12
    light = chart.axis("y")["gridcolor"]
    page.locator("app-header-dark-mode-toggle button").click()
    page.get_by_role("menuitem", name="Dark").click()
    expect(tab.locator("html")).to_have_css("color-scheme", "dark")
    eventually(lambda: chart.axis("y")["gridcolor"] != light)
