"""Tables of long completions in aiotb's own tab."""

import json
import re

from playwright.sync_api import expect

from tests.support.large_sweep import BEST, LONG_ID, PROMPTS, SECOND, THIRD, UNBROKEN
from tests.support.tab import Tab


def column(tab, position):
    return tab.locator(f".samples td:nth-child({position})")


def test_a_table_wraps_sorts_and_is_searched_stepped_through_and_saved(page, large):
    tab = Tab(page, large, page="samples", run=BEST)
    ids, prompts, completions, rewards = (column(tab, position) for position in range(1, 5))
    expect(prompts).to_have_text(PROMPTS[:50])
    expect(ids.first).to_have_text(str(LONG_ID))
    assert tab.locator("main .scroller").evaluate("each => each.scrollWidth == each.clientWidth")
    expect(tab.locator(".samples img").last).to_have_js_property("naturalWidth", 64)

    completions.nth(1).click()
    expect(tab.get_by_role("dialog").locator("dd").nth(2)).to_have_text(UNBROKEN)
    assert tab.locator("dialog dl").evaluate("each => each.scrollWidth == each.clientWidth")
    page.keyboard.press("Escape")
    expect(tab.get_by_role("dialog")).to_have_count(0)

    tab.locator(".samples").get_by_role("button", name="reward").click()
    expect(rewards.first).to_have_text("-inf")
    tab.locator(".samples").get_by_role("button", name="reward").click()
    expect(rewards.first).to_have_text("1.0")
    tab.box("Search rows").press_sequentially("reward<0")
    expect(tab.get_by_text("41 of 400 rows")).to_be_visible()
    expect(rewards.last).to_have_text("-inf")
    tab.box("Search rows").fill('reward<0 "SO 152100."')  # which the table has cut off
    expect(prompts).to_have_text([PROMPTS[390]])

    tab.enter("Go to step", "45")
    expect(completions).to_contain_text(["at step 30"])
    tab.get_by_role("slider", name="Step").press("Home")
    expect(completions).to_contain_text(["at step 0"])
    expect(tab.box("Go to step")).to_have_value("0")
    tab.menu("Download")
    row = json.loads(tab.saved(tab.button("JSON Lines")).read_text())
    assert (row["id"], row["completion"][-10:]) == (LONG_ID + 390, "So 152100.")
    tab.box("Search rows").fill("rewrd<0")
    expect(tab.get_by_text("did you mean 'reward'")).to_be_visible()


def test_two_runs_answers_to_one_prompt_stand_side_by_side_at_every_step(page, large):
    tab = Tab(page, large, page="samples", run=BEST)
    tab.box("Beside").select_option(SECOND)  # whose rows are in the opposite order
    row = tab.locator(".samples tbody tr").nth(7)
    both = r"^What is 7 squared.*seed2-final thinks at step 59 about 7 .*seed1-final.* about 7 "
    expect(row).to_contain_text(re.compile(both))

    row.get_by_role("cell").first.press("Enter")
    tab.button("Follow this prompt across steps").click()
    expect(column(tab, 1)).to_have_text(["0", "30", "59"])
    page.reload()
    answers = [f"seed1-final thinks at step {step} about 7 " for step in (0, 30, 59)]
    expect(tab.locator(".samples tbody tr")).to_contain_text(answers)
    tab.button("Back to one step").click()
    expect(tab.get_by_text("400 rows")).to_be_visible()


def test_one_runs_data_never_shows_under_anothers_name(page, large):
    tab = Tab(page, large, page="run", run="deleted")
    for name in ("Run details", "Samples"):
        tab.button(name).click()
        expect(tab.get_by_role("main", name=name)).to_contain_text("there is no run 'deleted'")
    tab.box("Run").select_option(BEST)
    expect(tab.locator(".samples")).to_contain_text("seed2-final thinks")

    held = []
    page.route("**/aiotb/samples", lambda route: held.append(route))
    with page.expect_request("**/aiotb/samples"):
        tab.box("Run").select_option(SECOND)
    expect(tab.get_by_text("Reading…")).to_be_visible()
    expect(tab.locator(".samples")).to_have_count(0)
    held[0].continue_()
    page.unroute("**/aiotb/samples")
    expect(tab.locator(".samples")).to_contain_text("seed1-final thinks")
    tab.box("Run").select_option(THIRD)
    expect(tab.get_by_text("has no table completions")).to_be_visible()
