import pytest

from aiotb.board import provider, sweep
from aiotb.board.tab import asking


@pytest.fixture(autouse=True)
def _in_an_empty_folder_with_no_hurry(tmp_path, monkeypatch):
    """Surveys are never cut short, and the runs are listed again only when a test says so."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(provider, "_SURVEY_SECONDS", 1e6)
    monkeypatch.setattr(asking, "_SURVEY_SECONDS", 1e6)
    monkeypatch.setattr(sweep, "_SHORTEST_REST", 1e6)


@pytest.fixture
def reads(monkeypatch):
    """The path and size of each piece of an event file that is read from the disk."""
    from aiotb.storage.local import LocalStore

    seen, read = [], LocalStore.read

    def counted(store, path, *span):
        data = read(store, path, *span)
        if "tfevents" in path:
            seen.append((path, len(data)))
        return data

    monkeypatch.setattr(LocalStore, "read", counted)
    return seen
