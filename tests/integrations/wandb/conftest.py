import os

import pytest

from aiotb.integrations import wandb
from aiotb.integrations.wandb import service


@pytest.fixture(autouse=True)
def _fresh_start(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in [name for name in os.environ if name.startswith("WANDB_")]:
        monkeypatch.delenv(name)
    service.warn_once.cache_clear()
    yield
    wandb.finish()
