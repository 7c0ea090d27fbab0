import pytest
from playwright.sync_api import expect

from tests.support import large_sweep, sweeps
from tests.support.aiotb_board import board_command
from tests.support.browser import chromium, watched_page

expect.set_options(timeout=60_000)


@pytest.fixture(scope="session")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture
def page(browser):
    with watched_page(browser) as page:
        page.set_default_timeout(60_000)
        yield page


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
