"""Working in aiotb's own tab while its runs go on, and going back."""

import contextlib
import re
from xml.etree import ElementTree

from playwright.sync_api import expect

import aiotb
from tests.support.aiotb_board import LocalBoard, board_thread
from tests.support.board import eventually
from tests.support.tab import Tab

MARKUP = '<img src="x" onerror="console.error(1)"><b>bold</b>'


def test_new_points_disturb_nothing(page, tmp_path):
    def log(step):
        """The two runs change places at each step."""
        for number, logger in enumerate((first, second)):
            logger.scalar("reward", step + (step + number) % 2, step)
            logger.table("samples", [{"text": f"answer{step}"}], step)
            logger.flush()

    def expect_table_at(step):
        expect(tab.runs.locator("td.metric")).to_have_text([str(step + 1), str(step)])

    first, second = aiotb.SyncLogger(tmp_path / "first"), aiotb.SyncLogger(tmp_path / "second")
    with first, second, board_thread(LocalBoard(tmp_path)) as address:
        first.text("system/stalls", "Blocked\n\nearly stack", 0)
        log(0)
        tab = Tab(page, address)
        tab.menu("X axis")
        tab.box("From").press_sequentially("1e")
        log(1)
        expect_table_at(1)
        expect(tab.box("From")).to_have_value("1e")
        expect(tab.box("From")).to_be_focused()
        tab.box("From").fill("")

        tab.button("first").hover()
        page.mouse.down()
        log(2)
        page.wait_for_timeout(4000)  # by which time the rows would have changed places
        page.mouse.up()
        expect(tab.box("Run")).to_have_value("first")

        tab.locator(".stall summary").click()
        stack = tab.get_by_text("early stack")
        stack.select_text()
        first.text("system/stalls", "Blocked\n\nlate stack", 1)
        log(3)
        expect(tab.locator(".stall")).to_have_count(2)
        expect(stack).to_be_visible()
        assert stack.evaluate("() => String(getSelection())").strip().endswith("early stack")

        tab.button("Samples").click()
        log(4)
        cell = tab.locator(".samples .text")
        expect(cell).to_have_text("answer4")
        box = cell.bounding_box()
        page.mouse.move(box["x"], box["y"] + 8)
        page.mouse.down()
        page.mouse.move(box["x"] + 200, box["y"] + 8, steps=3)
        page.mouse.up()
        log(5)
        expect(tab.get_by_role("slider", name="Step")).to_have_attribute("max", "5")
        assert cell.evaluate("() => String(getSelection())").strip() == "answer4"
        tab.leave()


def test_back_undoes_one_choice_at_a_time(page, small):
    tab = Tab(page, small)
    expect(tab.names).to_have_count(12)
    tab.box("Filter runs").press_sequentially("seed1")
    expect(tab.names).to_have_count(4)
    tab.get_by_label("Log scale").check()
    tab.button("Samples").click()
    tab.box("Search rows").press_sequentially("think")
    expect(page).to_have_url(re.compile("search=think"))

    page.go_back()
    expect(tab.box("Search rows")).to_have_value("")
    page.go_back()
    expect(tab.get_by_label("Log scale")).to_be_checked()
    page.go_back()
    expect(tab.get_by_label("Log scale")).not_to_be_checked()
    tab.box("Filter runs").focus()
    page.go_back()
    expect(tab.box("Filter runs")).to_have_value("")
    expect(tab.names).to_have_count(12)
    page.go_forward()
    expect(tab.box("Filter runs")).to_have_value("seed1")

    page.get_by_role("tab", name="scalars").click()
    page.get_by_role("tab", name="aiotb").click()
    expect(page).to_have_url(re.compile("#aiotb&.*aiotb.filter=seed1"))
    expect(tab.names).to_have_count(4)


def test_an_empty_board_says_what_to_do_and_shows_what_comes_as_text(page, tmp_path):
    name = MARKUP.replace("</b>", "")
    with board_thread(LocalBoard(tmp_path)) as address:
        tab = Tab(page, address)
        expect(tab.get_by_text("No runs yet")).to_be_visible()
        logger = aiotb.SyncLogger(tmp_path / name, hparams={MARKUP: MARKUP})
        with contextlib.suppress(ValueError), logger:
            logger.define(MARKUP, unit=MARKUP)
            logger.series(MARKUP, [1.0, 2.0], [0, 1], split=MARKUP)
            logger.table(MARKUP, [{MARKUP: MARKUP}], 0)
            logger.flush()
            expect(tab.locator(".name .status")).to_have_text("running")
            chart = tab.chart(MARKUP)
            chart.drawn(1)
            logger.scalar(MARKUP, 3.0, 2, split=MARKUP)
            eventually(lambda: chart.traces()[0]["y"], [1, 2, 3])
            raise ValueError(MARKUP)
        chart.point_at(1)
        expect(tab.get_by_role("tooltip")).to_contain_text(name)
        chart.menu()
        assert MARKUP in ElementTree.parse(tab.saved(tab.button("SVG"))).getroot().itertext()
        tab.names.click()
        expect(tab.locator(".error")).to_contain_text(f"ValueError: {MARKUP}")
        tab.button("Samples").click()
        expect(tab.locator(".samples td")).to_have_text(MARKUP)
        expect(tab.locator("img, b:not(.arrow)")).to_have_count(0)
        tab.leave()
