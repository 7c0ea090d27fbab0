import pytest
from playwright.sync_api import expect

from tests.support import large_sweep, sweeps
from tests.support.aiotb_board import board_command
from tests.support.browser import LAPTOP, chromium, faults_of

expect.set_options(timeout=60_000)


@pytest.fixture(scope="session")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture(scope="session")
def profile(browser):
    """The tests share it and its page, since a first load of the board costs three later ones."""
    context = browser.new_context()
    context.set_default_timeout(60_000)
    return context, faults_of(context)


@pytest.fixture
def page(profile):
    """A blank page. The test fails if it has a fault."""
    context, faults = profile
    page = context.pages[0] if context.pages else context.new_page()
    page.set_viewport_size(LAPTOP)
    page.mouse.move(0, 0)
    faults.clear()
    yield page
    if not page.is_closed():
        page.unroute_all()
        if page.url.startswith("http"):
            page.evaluate("localStorage.clear()")
        page.goto("about:blank")
    context.clear_cookies()
    assert not faults, "\n".join(faults)


@pytest.fixture(scope="session")
def small_folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("small")
    sweeps.write_sweep(folder)
    return folder


@pytest.fixture(scope="session")
def small(small_folder):
    """The address of a board on twelve long runs."""
    with board_command(small_folder, "--path-prefix=/behind/a/proxy") as address:
        yield address


@pytest.fixture(scope="session")
def large_folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("large")
    large_sweep.write_large_sweep(folder)
    return folder


@pytest.fixture(scope="session")
def large(large_folder):
    """The address of a board on 150 untidy runs."""
    with board_command(large_folder) as address:
        yield address
