"""Real processes that end, fork and take signals. Nothing here needs more than aiotb itself."""

import signal
import subprocess
import sys
import textwrap

import pytest

import aiotb
from tests.support.processes import run_python
from tests.support.runs import curve, event_files, line

PRELUDE = """
def log(logger, start, stop, name="x"):
    for step in range(start, stop):
        call = getattr(logger, "add_scalar", None) or logger.scalar_nowait
        call(name, step + 0.5, step)
"""


def program(source):
    return PRELUDE + textwrap.dedent(source)


@pytest.mark.parametrize(
    ("front", "ending", "status"),
    [
        ("SyncLogger", "pass", 0),
        ("Logger", "pass", 0),
        ("SummaryWriter", "pass", 0),
        ("SyncLogger", "1 / 0", 1),
        ("SyncLogger", "sys.exit(3)", 3),
        ("SyncLogger", "del logger", 0),
        ("SyncLogger", "raise KeyboardInterrupt", -signal.SIGINT),
        ("SyncLogger", "logger.flush(); signal.raise_signal(signal.SIGKILL)", -signal.SIGKILL),
    ],
)
def test_however_a_program_ends_without_closing_all_is_kept(tmp_path, front, ending, status):
    interval = "flush_secs" if front == "SummaryWriter" else "flush_interval"
    source = f"logger = aiotb.{front}('run', {interval}=3600)\nlog(logger, 0, 50)\n{ending}"
    done = run_python(tmp_path, program(source), status=status)
    assert curve(tmp_path / "run", "x") == line(0, 50)
    assert "aiotb" not in done.stderr.replace(str(tmp_path), "")


def test_exit_handlers_and_late_threads_may_log(tmp_path):
    source = """
        import atexit, threading
        from aiotb.pipeline.process import lifecycle
        atexit.unregister(lifecycle.drain)

        @atexit.register
        def after_the_last_drain():  # as if it were registered before aiotb was imported
            try:
                log(logger, 20, 30)
                print(30)
            except aiotb.ClosedError:  # some versions of Python start no thread at exit
                print(20)

        atexit.register(lifecycle.drain)
        atexit.register(lambda: log(logger, 10, 20))
        logger = aiotb.SyncLogger("run", flush_interval=3600)
        main = threading.main_thread()
        threading.Thread(target=lambda: (main.join(), log(logger, 0, 10))).start()
    """
    accepted = int(run_python(tmp_path, program(source)).stdout)
    assert curve(tmp_path / "run", "x") == line(0, accepted)


@pytest.mark.parametrize("when", ["del trainer; gc.collect()", "pass"])
def test_a_finalizer_may_log_and_close(tmp_path, when):
    source = f"""
        import gc

        class Trainer:
            def __init__(self):
                self.logger, self.cycle = aiotb.SyncLogger("run", flush_interval=3600), self

            def __del__(self, write=os.write, closed=aiotb.ClosedError):
                try:
                    self.logger.scalar("x", 50.5, 50)
                    write(1, b"51")
                except closed:
                    write(1, b"50")
                self.logger.close()

        trainer = Trainer.__new__(Trainer)
        trainer.__init__()
        log(trainer.logger, 0, 50)
        {when}
    """
    done = run_python(tmp_path, program(source))
    assert (int(done.stdout), done.stderr) == (50 if when == "pass" else 51, "")
    assert curve(tmp_path / "run", "x") == line(0, int(done.stdout))


def test_a_finalizer_waits_for_no_lock_of_a_thread_that_the_exit_has_stopped(tmp_path):
    source = """
        import atexit, os, threading

        go, holding = threading.Event(), threading.Event()
        atexit.register(lambda: (go.set(), holding.wait()))  # it runs after aiotb's own hooks

        import aiotb
        from aiotb.pipeline.process import sigterm

        # With globals of its own, the thread does not keep the trainer alive.
        hold = eval("lambda: (go.wait(), lock.acquire(), holding.set(), never.wait())", dict(
            go=go, lock=sigterm._lock, holding=holding, never=threading.Event()
        ))
        threading.Thread(target=hold, daemon=True).start()

        class Trainer:
            def __del__(self, write=os.write, closed=aiotb.ClosedError):
                try:
                    self.logger.scalar("x", 1, 1)
                except closed:
                    write(1, b"refused")

        trainer = Trainer()
        trainer.logger = aiotb.SyncLogger("run")
    """
    command = [sys.executable, "-c", textwrap.dedent(source)]
    assert subprocess.check_output(command, cwd=tmp_path, timeout=120) == b"refused"


@pytest.mark.parametrize(
    ("earlier", "status", "said"),
    [
        ("signal.SIG_DFL", -signal.SIGTERM, ""),
        ("lambda *_: os._exit(7)", 7, ""),
        ("lambda *_: print('handled')", 0, "handled\nalive True\n"),
        ("signal.SIG_IGN", 0, "alive True\n"),
    ],
)
def test_sigterm_flushes_and_then_does_what_it_did_before(tmp_path, earlier, status, said):
    source = f"""
        signal.signal(signal.SIGTERM, earlier := {earlier})
        with aiotb.SyncLogger("run", flush_interval=3600, flush_on_sigterm=True) as logger:
            log(logger, 0, 50)
            signal.raise_signal(signal.SIGTERM)
            log(logger, 0, 1, "afterwards")
        print("alive", signal.getsignal(signal.SIGTERM) is earlier)
    """
    assert run_python(tmp_path, program(source), status=status).stdout == said
    assert curve(tmp_path / "run", "x") == line(0, 50)


def test_a_signal_handler_may_log_in_the_middle_of_any_call(tmp_path):
    source = """
        import itertools
        logger, ticks = aiotb.SyncLogger("run", capacity=8), itertools.count()

        def on_alarm(*_):
            if (tick := next(ticks)) < 200:
                logger.scalar("handler", tick + 0.5, tick)
                signal.setitimer(signal.ITIMER_REAL, 0.0003)
            else:
                logger.close()

        signal.signal(signal.SIGALRM, on_alarm)
        signal.setitimer(signal.ITIMER_REAL, 0.001)
        try:
            for step in itertools.count():
                logger.scalar("x", step + 0.5, step)
        except aiotb.ClosedError:
            print(step)
    """
    accepted = int(run_python(tmp_path, program(source)).stdout)
    assert curve(tmp_path / "run", "handler") == line(0, 200)
    assert curve(tmp_path / "run", "x") == line(0, accepted)


@pytest.mark.parametrize("front", ["SyncLogger", "Logger"])
def test_a_forked_child_writes_its_own_points_and_not_its_parents(tmp_path, front):
    source = f"""
        logger = aiotb.{front}("run", capacity=40, flush_interval=3600)
        logger = getattr(logger, "sync", logger)
        log(logger, 0, 10)
        for start in (100, 300):
            if not (child := os.fork()):
                for step in range(start, start + 200):
                    logger.scalar("x", step + 0.5, step)
                sys.exit()
            assert os.waitpid(child, 0)[1] == 0
        log(logger, 10, 20)
    """
    done = run_python(tmp_path, program(source), env={"PYTHONWARNINGS": "ignore:This process"})
    assert (curve(tmp_path / "run", "x"), done.stderr) == (line(0, 20) + line(100, 500), "")


@pytest.mark.parametrize("method", ["fork", "spawn", "forkserver"])
def test_multiprocessing_children_keep_their_points(tmp_path, method):
    source = f"""
        import multiprocessing
        imported = aiotb.SyncLogger("imported-" + __name__, flush_interval=3600)

        def work(passed):
            log(passed, 0, 50)
            log(imported, 0, 50)
            log(aiotb.SummaryWriter("own"), 0, 50)

        if __name__ == "__main__":
            logger = aiotb.SyncLogger("passed", flush_interval=3600)
            logger.define("x", unit="m")
            logger.epoch(2)
            log(logger, 50, 60)
            logger.flush()
            child = multiprocessing.get_context("{method}").Process(target=work, args=[logger])
            child.start()
            child.join()
            sys.exit(child.exitcode)
    """
    done = run_python(tmp_path, program(source), env={"PYTHONWARNINGS": "ignore:This process"})
    assert done.stderr == ""
    imported = "imported-__main__" if method == "fork" else "imported-__mp_main__"
    assert curve(tmp_path / imported, "x") == curve(tmp_path / "own", "x") == line(0, 50)
    assert curve(tmp_path / "passed", "x") == line(0, 60)
    assert set(aiotb.read(tmp_path / "passed").scalars("x").epochs) == {2}


def test_thousands_of_keys_under_a_low_descriptor_limit(tmp_path):
    source = """
        import resource, threading
        resource.setrlimit(resource.RLIMIT_NOFILE, (64, 64))
        with aiotb.SyncLogger("run") as logger:
            for step in range(2):
                logger.scalars({f"key{n}": step + 0.5 for n in range(2000)}, step)
                logger.flush()
            assert len(os.listdir("/dev/fd")) < 32 and threading.active_count() < 20
    """
    run_python(tmp_path, program(source))
    run = aiotb.read(tmp_path / "run")
    assert [run.scalars(f"key{n}").values.tolist() for n in range(2000)] == [[0.5, 1.5]] * 2000


def test_processes_that_open_one_new_run_at_once_get_files_of_their_own(tmp_path):
    source = """
        import multiprocessing, time
        time.time = lambda: 1.7e9

        def work(barrier, name):
            barrier.wait()
            log(aiotb.SyncLogger("new/run", layout="run"), 0, 20, name)

        context = multiprocessing.get_context("fork")
        barrier = context.Barrier(8)
        for name in "abcdefgh":
            context.Process(target=work, args=(barrier, name)).start()
    """
    run_python(tmp_path, program(source))
    assert len(event_files(tmp_path)) == 8
    assert [curve(tmp_path / "new/run", name) for name in "abcdefgh"] == [line(0, 20)] * 8


def test_names_need_no_unicode_locale(tmp_path):
    source = """
        for start in (0, 5):
            with aiotb.SyncLogger("run") as logger:
                log(logger, start, 10, "pr\\xe9cision")
    """
    plain = {"LC_ALL": "C", "PYTHONCOERCECLOCALE": "0", "PYTHONUTF8": "0"}
    run_python(tmp_path, program(source), env=plain)
    assert [file.parent.name for file in event_files(tmp_path)] == ["précision"] * 2
    assert curve(tmp_path / "run", "précision") == line(0, 10)


def test_importing_and_logging_load_no_framework_and_no_command(tmp_path):
    source = """
        def loaded(*names):
            return [name for name in names if name in sys.modules]

        assert not loaded("google.protobuf", "crc32c", "asyncio", "concurrent.futures")
        with aiotb.SummaryWriter("run") as writer:
            log(writer, 0, 1)
        aiotb.read("run").scalars("x")
        print(loaded("torch", "jax", "tensorboard", "trio", "typer", "rich", "PIL", "pandas"))
    """
    assert run_python(tmp_path, program(source)).stdout == "[]\n"


def test_an_exception_from_a_signal_handler_is_never_swallowed(tmp_path):
    source = """
        def on_alarm(*_):
            global has_rung
            has_rung = True
            raise TimeoutError

        # This loop must not stand in the `try` below. Python 3.13 compiles the jump back to a
        # loop's start as if it were outside the block, and a signal can land on that jump.
        def log_until_the_alarm():
            signal.setitimer(signal.ITIMER_REAL, 0.0005)
            while not has_rung:
                log(logger, 0, 100)

        signal.signal(signal.SIGALRM, on_alarm)
        logger = aiotb.SyncLogger("run", capacity=10**7, flush_interval=3600)
        log(logger, 0, 1)
        for _ in range(50):
            has_rung = False
            try:
                log_until_the_alarm()
            except TimeoutError:
                print("raised")
    """
    assert run_python(tmp_path, program(source)).stdout == "raised\n" * 50


def test_an_interrupt_in_the_keras_callback_does_not_hang_the_exit(tmp_path):
    source = """
        from types import SimpleNamespace

        sys.modules["keras"] = SimpleNamespace(callbacks=SimpleNamespace(Callback=object))
        from aiotb.integrations.keras import _InOrder as InOrder

        def interrupt(steps):
            signal.setitimer(signal.ITIMER_REAL, 0.0005)
            while True:
                steps.put({}, 1)

        signal.signal(signal.SIGALRM, signal.default_int_handler)
        for _ in range(50):
            steps = InOrder(lambda values, step: None, every=1)
            for step in range(2, 5000):
                steps.put({}, step)
            try:
                interrupt(steps)
            except KeyboardInterrupt:
                steps.stop_waiting()
                print("ended")
    """
    assert run_python(tmp_path, program(source)).stdout == "ended\n" * 50


def test_a_handler_chained_between_two_loggers_runs_once(tmp_path):
    source = """
        first = aiotb.SyncLogger("first", flush_on_sigterm=True)
        def chain(number, _):
            print("chained", flush=True)
            signal.signal(number, earlier)
            signal.raise_signal(number)

        earlier = signal.signal(signal.SIGTERM, chain)
        first.close()
        log(aiotb.SyncLogger("run", flush_on_sigterm=True, flush_interval=3600), 0, 5)
        signal.raise_signal(signal.SIGTERM)
    """
    assert run_python(tmp_path, program(source), status=-signal.SIGTERM).stdout == "chained\n"
    assert curve(tmp_path / "run", "x") == line(0, 5)


def test_a_child_that_is_terminated_as_it_starts_does_end(tmp_path):
    source = """
        logger = aiotb.SyncLogger("run", flush_on_sigterm=True)
        for _ in range(10):
            if not (child := os.fork()):
                signal.alarm(30)
                signal.pause()
            os.kill(child, signal.SIGTERM)
            print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
    """
    assert run_python(tmp_path, program(source)).stdout == f"{-signal.SIGTERM}\n" * 10
