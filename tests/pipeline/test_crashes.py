"""Real processes that crash in native code, or that leave by `sys.exit`."""

import os
import signal
import subprocess
import sys
import textwrap

import numpy as np
import pytest

import aiotb
from tests.support.processes import run_python, script
from tests.support.runs import curve, line

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="crashes are recorded on POSIX")

PRELUDE = """
import ctypes, faulthandler, resource, threading
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))

def opened(front="SyncLogger", path="run", **options):
    logger = getattr(aiotb, front)(path, **options)
    (getattr(logger, "add_scalar", None) or logger.scalar)("x", 0.5, 0)
    logger.flush()
    return logger

def fused_loss():
    ctypes.string_at(0)
"""


def run(folder, source, status):
    quiet = {"PYTHONWARNINGS": "ignore:This process"}
    return run_python(folder, PRELUDE + textwrap.dedent(source), status=status, env=quiet)


@pytest.mark.parametrize("front", ["SyncLogger", "SummaryWriter"])
@pytest.mark.parametrize(("crash", "name"), [("fused_loss", "SIGSEGV"), ("os.abort", "SIGABRT")])
def test_a_crash_leaves_its_signal_and_stack_and_no_damage(tmp_path, front, crash, name):
    source = f"def step():\n    {crash}()\nlogger = opened('{front}')\nstep()"
    assert run(tmp_path, source, -getattr(signal, name)).stderr == ""
    aiotb.rewrite(tmp_path / "run", tmp_path / "copy")
    for folder in (tmp_path / "run", tmp_path / "copy"):
        (attempt,) = aiotb.read(folder).attempts
        assert (attempt.status, attempt.signal, attempt.ended) == ("killed", name, None)
        assert attempt.error.index("in <module>") < attempt.error.index("in step")
        findings = aiotb.check(folder).runs[folder.name]
        assert (findings.damage, findings.notes, curve(folder, "x")) == ([], [], line(0, 1))
    assert front != "SummaryWriter" or len(os.listdir(tmp_path / "run")) == 1


def test_a_run_goes_on_after_a_crash(tmp_path):
    run(tmp_path, "logger = opened('SummaryWriter'); fused_loss()", -signal.SIGSEGV)
    with aiotb.SummaryWriter(tmp_path / "run") as writer:
        writer.add_scalar("x", 1.5, 1)
    run_ = aiotb.read(tmp_path / "run")
    assert [each.signal for each in run_.attempts] == ["SIGSEGV", None]
    assert (run_.status, curve(tmp_path / "run", "x")) == ("finished", line(0, 2))


def test_every_logger_of_the_process_tells_of_the_crash(tmp_path):
    source = """
        first = opened(path="closed")
        loggers = [opened(path="a"), opened("SummaryWriter", "b"), opened(path="deep/c")]
        first.close()
        fused_loss()
    """
    run(tmp_path, source, -signal.SIGSEGV)
    signals = {name: each.attempts[0].signal for name, each in aiotb.read_runs(tmp_path).items()}
    assert signals == {"a": "SIGSEGV", "b": "SIGSEGV", "closed": None, "deep/c": "SIGSEGV"}
    assert "fused_loss" in aiotb.read(tmp_path / "deep/c").error
    (tmp_path / "b").rename(tmp_path / "deep/b")
    assert aiotb.read(tmp_path / "deep/b").status == "killed"


def test_a_record_that_lands_amid_the_report_hides_nothing(tmp_path):
    from aiotb.format import events

    run(tmp_path, "logger = opened('SummaryWriter'); fused_loss()", -signal.SIGSEGV)
    (file,) = (tmp_path / "run").iterdir()
    before, *after = file.read_bytes().partition(b"Segmentation fault")
    file.write_bytes(before + events.note(0, heartbeat=True) + b"".join(after))
    assert aiotb.read(tmp_path / "run").attempts[0].signal == "SIGSEGV"
    assert aiotb.check(tmp_path / "run").ok


def test_a_report_that_the_program_logged_as_text_is_no_crash(tmp_path):
    source = """
        writer = opened("SummaryWriter")
        writer.add_text("stderr", "Fatal Python error: Segmentation fault\\n\\n", 0)
        writer.flush()
        signal.raise_signal(signal.SIGKILL)
    """
    run(tmp_path, source, -signal.SIGKILL)
    assert aiotb.read(tmp_path / "run").attempts[0].signal is None


@pytest.mark.parametrize(
    "source",
    [
        "faulthandler.enable(); logger = opened()",
        "logger = opened(); faulthandler.enable()",
        "logger = opened(); faulthandler.is_enabled() or faulthandler.enable()",
        "logger = opened(); faulthandler.enable(); opened(path='other').close()",
    ],
)
def test_the_programs_own_faulthandler_is_left_alone(tmp_path, source):
    assert "in fused_loss" in run(tmp_path, f"{source}; fused_loss()", -signal.SIGSEGV).stderr
    (attempt,) = aiotb.read(tmp_path / "run").attempts
    assert (attempt.status, attempt.signal) == ("killed", None)


def test_a_crash_after_closing_or_in_a_child_is_not_the_runs(tmp_path):
    source = """
        with opened("SummaryWriter"):
            if not os.fork():
                fused_loss()
            os.wait()
        fused_loss()
    """
    assert run(tmp_path, source, -signal.SIGSEGV).stderr == ""
    (file,) = (tmp_path / "run").iterdir()
    assert (aiotb.read(file.parent).status, b"Fatal" in file.read_bytes()) == ("finished", False)


AS_HYDRA = """
    def train():
        logger = opened()
        raise MemoryError("batch of 64")

    def main():
        try:
            train()
        except Exception:
            sys.exit(1)
"""


@pytest.mark.parametrize(
    ("source", "status", "expected", "last_line"),
    [
        (AS_HYDRA + "    main()", 1, "failed", "MemoryError: batch of 64"),
        (
            AS_HYDRA + "    try: main()\n    finally: print()",
            1,
            "failed",
            "MemoryError: batch of 64",
        ),
        (
            "with opened():\n    try: 1 / 0\n    except Exception: sys.exit(1)",
            1,
            "failed",
            "by zero",
        ),
        ("logger = opened(); sys.exit('no data')", 1, "failed", "SystemExit: no data"),
        ("logger = opened(); exit(2)", 2, "failed", "SystemExit: 2"),
        ("logger = opened(); sys.exit(0)", 0, "finished", None),
        ("logger = opened()\ntry: sys.exit(1)\nexcept SystemExit: pass", 0, "finished", None),
        (
            "logger = opened()\ntry: sys.exit(1)\nexcept SystemExit: raise SystemExit",
            0,
            "finished",
            None,
        ),
        (
            "logger = opened(); threading.Thread(target=lambda: sys.exit(1)).start()",
            0,
            "finished",
            None,
        ),
    ],
)
def test_an_exit_that_ends_the_program_decides(tmp_path, source, status, expected, last_line):
    done = run(tmp_path, source, status)
    stored = aiotb.read(tmp_path / "run")
    assert stored.status == expected
    assert stored.error.endswith(f"{last_line}\n") if last_line else stored.error is None
    assert done.stderr == ("no data\n" if "no data" in source else "")


def test_an_exit_that_is_caught_behaves_as_ever(tmp_path):
    with aiotb.SyncLogger(tmp_path), pytest.raises(SystemExit) as caught:
        sys.exit(3)
    assert (caught.value.code, aiotb.read(tmp_path).status) == (3, "finished")


def test_an_exit_takes_any_object(tmp_path):
    losses = np.arange(3)
    with pytest.raises(SystemExit) as caught, aiotb.SyncLogger(tmp_path):
        sys.exit(losses)
    assert (caught.value.code is losses, aiotb.read(tmp_path).status) == (True, "failed")


def test_an_exit_that_was_caught_does_not_fail_a_module(tmp_path):
    source = "logger = opened()\ntry: sys.exit(1)\nexcept SystemExit: pass\nraise SystemExit"
    module = os.path.basename(script(tmp_path, PRELUDE + source)).removesuffix(".py")
    subprocess.run([sys.executable, "-m", module], cwd=tmp_path, check=True, timeout=60)
    assert aiotb.read(tmp_path / "run").status == "finished"


def test_a_forked_child_that_fails_leaves_its_run_failed(tmp_path):
    source = """
        import multiprocessing

        def work(name):
            global logger
            logger = opened(path=name)
            try:
                1 / (name == "returns")
            except ZeroDivisionError:
                if name == "raises":
                    raise
                sys.exit(3)

        for name in ("returns", "raises", "exits"):
            child = multiprocessing.get_context("fork").Process(target=work, args=[name])
            child.start()
            child.join()
    """
    run(tmp_path, source, 0)
    statuses = {name: each.status for name, each in aiotb.read_runs(tmp_path).items()}
    assert statuses == {"returns": "finished", "raises": "failed", "exits": "failed"}
    assert "ZeroDivisionError" in aiotb.read(tmp_path / "exits").error
