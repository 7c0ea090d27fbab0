"""The board with its token, behind a real reverse proxy, and on a run in a bucket."""

import contextlib
import shutil
import socket
import subprocess
from urllib.parse import urlsplit

from playwright.sync_api import expect

import aiotb
from tests.support.aiotb_board import LocalBoard, board_thread
from tests.support.board import eventually
from tests.support.buckets import Bucket
from tests.support.large_sweep import BEST
from tests.support.tab import Tab

NGINX = """
daemon off; master_process off; pid nginx.pid; events {{}}
http {{
    access_log off;
    client_body_temp_path body; proxy_temp_path proxy;
    fastcgi_temp_path fastcgi; scgi_temp_path scgi; uwsgi_temp_path uwsgi;
    server {{
        listen 127.0.0.1:{port};
        location {prefix} {{ proxy_pass {target}; proxy_set_header Host hub.example; }}
    }}
}}
"""


@contextlib.contextmanager
def nginx(folder, prefix, target):
    """It passes on a name of its own, as a hub does. Yields the address of the prefix."""
    program = shutil.which("nginx") or shutil.which("nginx", path="/usr/sbin")
    assert program, "install nginx"
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    (folder / "nginx.conf").write_text(NGINX.format(port=port, prefix=prefix, target=target))

    def is_listening():
        assert proxy.poll() is None
        with socket.socket() as client:
            return client.connect_ex(("127.0.0.1", port)) == 0

    with subprocess.Popen([program, "-p", folder, "-c", "nginx.conf", "-e", "stderr"]) as proxy:
        try:
            eventually(is_listening)
            yield f"http://127.0.0.1:{port}{prefix}"
        finally:
            proxy.kill()


def test_the_token_is_asked_for_once_and_leaves_the_address(browser, small):
    bare, token = small.split("?token=")
    with contextlib.closing(browser.new_context()) as context:
        page = context.new_page()
        assert page.goto(bare).status == 401
        page.get_by_label("Token").fill(token)
        page.get_by_role("button", name="Open").click()
        expect(page.get_by_role("tab", name="aiotb")).to_be_visible()
        assert token not in page.url
        expect(Tab(context.new_page(), bare, filter="seed1").names).to_have_count(4)


def test_it_works_behind_a_proxy_that_strips_a_prefix(page, large, tmp_path):
    board = urlsplit(large)
    with nginx(tmp_path, "/user/me/proxy/", f"http://{board.netloc}/") as address:
        tab = Tab(page, f"{address}?{board.query}", only=[BEST], run=BEST)
        tab.chart("reward").drawn(1)
        assert page.url.startswith(f"{address}#aiotb&")
        tab.button("Samples").click()
        expect(tab.locator(".samples img").first).to_have_js_property("naturalWidth", 64)
        tab.leave()


def test_it_works_behind_a_proxy_that_passes_a_prefix_on(page, small, tmp_path):
    board = urlsplit(small)
    with nginx(tmp_path, board.path, f"http://{board.netloc}") as address:
        tab = Tab(page, f"{address}?{board.query}")
        tab.chart("reward").drawn(12)
        assert page.url.startswith(f"{address}#aiotb")
        tab.leave()


def test_a_live_run_in_a_bucket_shows(page):
    bucket = Bucket()
    with aiotb.SyncLogger(f"{bucket.url}/a", hparams={"lr": 0.1}) as logger:
        logger.scalar("loss", 2.0, 0)
        logger.table("samples", [{"text": "from the bucket"}], 0)
        logger.flush()
        board = LocalBoard(bucket.url)
        with board_thread(board) as address:
            tab = Tab(page, address)
            tab.chart("loss").drawn(1)
            logger.scalar("loss", 1.0, 1)
            logger.flush()
            board.refresh()
            eventually(lambda: tab.chart("loss").traces()[0]["y"], [2, 1])
            tab.names.click()
            expect(tab.get_by_role("region", name="Verdict")).to_contain_text(f"{bucket.url}/a")
            tab.button("Samples").click()
            expect(tab.locator(".samples td")).to_have_text("from the bucket")
            tab.leave()
