"""When stock TensorBoard gets the aiotb tab. The browser's tests open it there."""

import sys
from types import SimpleNamespace

from aiotb_tensorboard import Loader


def loaded(logdir):
    return Loader().load(SimpleNamespace(logdir=logdir, flags=SimpleNamespace(logdir_spec="")))


def test_there_is_no_tab_without_a_folder_or_without_the_extra(monkeypatch):
    assert loaded("runs").is_active()
    assert loaded("") is None
    monkeypatch.setitem(sys.modules, "plotly", None)
    assert loaded("runs") is None
