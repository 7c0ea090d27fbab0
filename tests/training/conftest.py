import logging

import pytest

import aiotb


@pytest.fixture(params=[aiotb.Logger, aiotb.SyncLogger])
def opener(request):
    return request.param


@pytest.fixture
def anyio_backend(request):
    """Tests that are about event loops ask for more than this one."""
    return getattr(request, "param", "asyncio")


@pytest.fixture
def console(caplog):
    """A function that gives the lines which the training layer has logged at one level."""
    caplog.set_level(logging.INFO, "aiotb.training")
    return lambda level="INFO": [
        record.getMessage()
        for record in caplog.records
        if (record.name, record.levelname) == ("aiotb.training", level)
    ]
