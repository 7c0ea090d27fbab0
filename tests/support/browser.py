"""A real Chromium, driven by Playwright, that can reach nothing but loopback."""

import contextlib
import os
import shutil
from urllib.parse import urlsplit

from playwright.sync_api import sync_playwright

LAPTOP = {"width": 1440, "height": 900}

_FLAGS = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-quic",
    "--disable-sync",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    "--no-first-run",
    "--no-proxy-server",
    "--enable-unsafe-swiftshader",  # WebGL with no GPU, for the projector and for meshes
]


@contextlib.contextmanager
def chromium():
    """The browser that $CHROMIUM names, or else `chromium` on the PATH."""
    program = shutil.which(os.environ.get("CHROMIUM", "chromium"))
    assert program, "install Chromium, or name it in $CHROMIUM"
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program, args=_FLAGS)
        with contextlib.closing(browser):
            yield browser


@contextlib.contextmanager
def watched_page(browser, **options):
    """A page with a profile of its own. `options` are those of Playwright's `new_context`.

    Leaving fails the test if the page had a fault.
    """
    with contextlib.closing(browser.new_context(**{"viewport": LAPTOP, **options})) as context:
        faults = faults_of(context)
        yield context.new_page()
    assert not faults, "\n".join(faults)


def faults_of(context):
    """A list that gains each error of its pages, and each request for any host but loopback."""
    faults = []

    def check_request(request):
        address = urlsplit(request.url)
        if address.scheme not in ("blob", "data", "file") and address.hostname != "127.0.0.1":
            faults.append(f"a request for {request.url}")

    def check_message(message):
        if message.type == "error":
            faults.append(f"{message.text} at {message.location['url']}")

    context.on("request", check_request)
    context.on("console", check_message)
    context.on("weberror", lambda event: faults.append(event.error.stack or str(event.error)))
    return faults
