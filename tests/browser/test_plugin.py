"""The aiotb tab in stock TensorBoard, which finds it by the installed entry point."""

from playwright.sync_api import expect

import aiotb
from tests.support.board import eventually, tensorboard
from tests.support.tab import Tab


def test_it_shows_a_sweep_that_leaves_tensorboards_page_blank(page, tmp_path):
    for run in range(6):
        with aiotb.SyncLogger(tmp_path / f"run{run}") as logger:
            logger.scalars({"reward": run} | {f"side/{n}": n for n in range(85)}, 0)
    with tensorboard(tmp_path) as stock:
        eventually(lambda: len(stock.get("runs") or ()) > 500)
        page.goto(stock.url)
        page.get_by_role("tab", name="aiotb").click()
        expect(page.frame_locator("iframe[src*=aiotb]").get_by_text("run5")).to_be_visible()
        tab = Tab(page, f"{stock.url}/")
        tab.chart("reward").drawn(6)
        with aiotb.SyncLogger(tmp_path / "late") as logger:
            logger.scalar("reward", 9, 0)
        tab.chart("reward").drawn(7)
        page.close()


def test_it_works_with_named_folders_and_a_url_below_a_prefix(page, tmp_path):
    for folder in ("one", "t:wo", "three", "other"):
        with aiotb.SyncLogger(tmp_path / folder / "a") as logger:
            logger.scalar("loss", 1.0, 0)
    spec = f"first:{tmp_path}/one,{tmp_path}/t:wo"
    places = {spec: ["one/a", "t:wo/a"], f"file://{tmp_path}/three": ["a"]}
    for spec, runs in places.items():
        flags = [f"--logdir_spec={spec}", "--path_prefix=/below/this"]
        with tensorboard("", "python", flags=flags) as stock:
            # TensorBoard's own page asks the top of the host for its fonts.
            page.route(f"{stock.url}/font-*/**", lambda route: route.fulfill(status=204))
            tab = Tab(page, f"{stock.url}/below/this/")
            tab.expect_listed(runs)
            tab.chart("loss").drawn(len(runs))
            page.goto("about:blank")


def test_a_broken_aiotb_is_not_imported_until_the_tab_is_opened(page, tmp_path):
    with aiotb.SyncLogger(tmp_path / "runs/a") as logger:
        logger.scalar("loss", 1.0, 0)
    tried = tmp_path / "tried"
    broken = f"open({str(tried)!r}, 'w').close(); raise RuntimeError('no <b>checksums</b>')"
    (tmp_path / "crc32c.py").write_text(broken)
    with tensorboard(tmp_path / "runs", env={"PYTHONPATH": str(tmp_path)}) as stock:
        stock.expect("a/loss", "loss", [(0, 1.0)])
        assert stock.get("plugins_listing")["aiotb"]["enabled"]
        assert not tried.exists()
        expect(Tab(page, f"{stock.url}/").locator("body")).to_contain_text("no <b>checksums</b>")
        page.close()
