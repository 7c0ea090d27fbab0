"""Interpreters whose threads or clocks are unusual."""

import sys

import pytest

import aiotb
from tests.support.processes import run_python
from tests.support.runs import curve, line

pytestmark = pytest.mark.slow


def test_the_writer_keeps_its_interval_on_a_clock_as_coarse_as_windows(tmp_path):
    source = """
        import time
        fine = time.monotonic
        time.monotonic = lambda: fine() * 64 // 1 / 64
        for name in list(sys.modules):  # aiotb must be imported after the clock has changed
            if name.startswith("aiotb"):
                del sys.modules[name]
        import aiotb
        with aiotb.SyncLogger("run", flush_interval=0.02) as logger:
            for step in range(20):
                logger.scalar("x", step + 0.5, step)
                while logger.stats().written <= step:
                    time.sleep(0.001)
    """
    run_python(tmp_path, source)
    assert curve(tmp_path / "run", "x") == line(0, 20)


@pytest.mark.parametrize("patched", ["before", "after"])
def test_under_gevent_each_logger_writes_while_the_program_computes(tmp_path, patched):
    pytest.importorskip("gevent")
    source = f"""
        from gevent import monkey
        if {patched == "before"}:
            for name in [name for name in sys.modules if name.startswith("aiotb")]:
                del sys.modules[name]
        monkey.patch_all()
        import aiotb, gevent

        def train(name):
            with aiotb.SyncLogger(name, capacity=8) as logger:
                logger.scalar("x", 0.5, 0)
                while not logger.stats().written:  # this never lets another greenlet run
                    pass
                for step in range(1, 100):
                    logger.scalar("x", step + 0.5, step)
                logger.flush()

        gevent.joinall([gevent.spawn(train, name) for name in "ab"], raise_error=True)
        unclosed = aiotb.SummaryWriter("c")
        unclosed.add_scalar("x", 0.5, 0)
    """
    assert run_python(tmp_path, source).stderr == ""
    assert [curve(tmp_path / name, "x") for name in "abc"] == [line(0, 100)] * 2 + [line(0, 1)]


@pytest.mark.parametrize("front", ["SyncLogger", "Logger", "SummaryWriter"])
def test_free_threaded_3_13_is_refused(tmp_path, monkeypatch, front):
    opened = getattr(aiotb, front)
    with monkeypatch.context() as patch:
        patch.setattr(sys, "version_info", (3, 13, 0))
        patch.setattr(sys, "_is_gil_enabled", lambda: False, raising=False)
        with pytest.raises(RuntimeError, match=r"free-threaded Python 3\.13.*Use 3\.14"):
            opened(tmp_path / "run")
    assert not (tmp_path / "run").exists()


def test_under_gevent_the_monitor_starts_and_keeps_the_console(tmp_path):
    pytest.importorskip("gevent")
    source = """
        from gevent import monkey
        monkey.patch_all()
        with aiotb.SyncLogger("run", monitor=aiotb.Monitor(console=True)):
            print("hello")
    """
    assert run_python(tmp_path, source).stderr == ""
    assert (
        run_python(tmp_path, "from aiotb.cli import main; main(['logs', 'run'])").stdout
        == "hello\n"
    )
