import itertools

import pytest
from tensorboard.backend.event_processing.event_file_loader import LegacyEventFileLoader

import aiotb


@pytest.fixture
def stored(tmp_path):
    """Takes a draft through a real event file, and gives the event that TensorBoard reads."""
    directories = (tmp_path / f"draft-{number}" for number in itertools.count())

    def store(draft):
        directory = next(directories)
        with aiotb.SummaryWriter(directory) as writer:
            writer.file_writer.add_event(draft.encode("tag"))
        (file,) = directory.iterdir()
        events = LegacyEventFileLoader(str(file)).Load()
        (event,) = (each for each in events if each.WhichOneof("what") in ("summary", "graph_def"))
        return event

    return store


@pytest.fixture
def stored_value(stored):
    """Like `stored`, for the one `Summary.Value` of the event."""

    def store(draft):
        (value,) = stored(draft).summary.value
        return value

    return store
