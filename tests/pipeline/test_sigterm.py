"""SIGTERM, sent to real processes that have every kind of handler, or none."""

import contextlib
import os
import shutil
import signal
import subprocess
import sys
import textwrap

import pytest

import aiotb
from tests.support.board import eventually
from tests.support.processes import BUCKET_ON_DISK, run_python, script
from tests.support.runs import curve, line

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="Windows has no such signal")

KILLED = -signal.SIGTERM
PRELUDE = """
import asyncio, ctypes, faulthandler, threading, time
libc = ctypes.CDLL(None)
libc.signal.restype, libc.signal.argtypes = ctypes.c_void_p, [ctypes.c_int, ctypes.c_void_p]
EXIT_IN_C = ctypes.cast(libc._exit, ctypes.c_void_p)  # exits with 15

def logged(front="SyncLogger", path="run", **options):
    interval = "flush_secs" if front == "SummaryWriter" else "flush_interval"
    logger = getattr(aiotb, front)(path, **{interval: 3600}, **options)
    call = getattr(logger, "add_scalar", None) or logger.scalar_nowait
    for step in range(50):
        call("x", step + 0.5, step)
    return logger

def on_a_thread(work):
    results = []
    thread = threading.Thread(target=lambda: results.append(work()))
    thread.start()
    thread.join()
    return results[0]

def ready():
    print("ready", flush=True)

def wait_in_c():
    lock = ctypes.create_string_buffer(64)
    libc.pthread_mutex_lock(lock)
    ready()
    libc.pthread_mutex_lock(lock)

def sleep():
    ready()
    for _ in range(6000):  # a handler that is due just before a sleep runs only after it
        time.sleep(0.01)
"""


@contextlib.contextmanager
def started(folder, source, launcher=()):
    """The program, once it has said that it is ready."""
    command = [*launcher, sys.executable, script(folder, PRELUDE + textwrap.dedent(source))]
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen(command, cwd=folder, text=True, **pipes) as process:
        try:
            assert process.stdout.readline() == "ready\n", process.stderr.read()
            yield process
        finally:
            process.kill()


def terminated(folder, source):
    """The exit status, and what the program printed from the signal on."""
    with started(folder, source) as process:
        process.terminate()
        status = process.wait(60)
        return status, process.stdout.read() + process.stderr.read()


def run(folder, source, status=0):
    quiet = {"PYTHONWARNINGS": "ignore:This process"}
    return run_python(folder, PRELUDE + textwrap.dedent(source), status=status, env=quiet)


def ending(folder):
    (attempt,) = aiotb.read(folder / "run").attempts
    return attempt.status, attempt.signal


def has_all_points(folder):
    return curve(folder / "run", "x") == line(0, 50)


@pytest.mark.parametrize(
    "source",
    [
        "logger = logged(); sleep()",
        "logger = logged('SummaryWriter'); wait_in_c()",
        "logger = on_a_thread(logged); wait_in_c()",
        "async def main():\n    logger = logged('Logger'); sleep()\nasyncio.run(main())",
        "import trio\nasync def main():\n    logger = logged('Logger'); sleep()\ntrio.run(main)",
    ],
    ids=["asleep", "in C", "made on a thread", "asyncio", "trio"],
)
def test_with_no_handler_all_is_written_and_the_process_dies_by_the_signal(tmp_path, source):
    assert terminated(tmp_path, source) == (KILLED, "")
    assert has_all_points(tmp_path)
    (attempt,) = aiotb.read(tmp_path / "run").attempts
    assert (attempt.status, attempt.signal) == ("killed", "SIGTERM")
    assert attempt.ended >= attempt.started
    assert ("in wait_in_c" if "wait_in_c" in source else "in sleep") in attempt.error
    assert aiotb.check(tmp_path / "run").ok


def test_every_call_that_returned_is_written_while_a_thread_logs_on(tmp_path):
    source = """
        def train():
            logger = aiotb.SyncLogger("run", flush_interval=3600)
            count = os.open("count", os.O_WRONLY | os.O_CREAT)
            for step in range(10**9):
                logger.scalar("x", step + 0.5, step)
                os.pwrite(count, b"%12d" % (step + 1), 0)
                if step == 100:
                    ready()

        on_a_thread(train)
    """
    assert terminated(tmp_path, source) == (KILLED, "")
    points = curve(tmp_path / "run", "x")
    assert points == line(0, len(points))
    assert len(points) >= int((tmp_path / "count").read_text())
    assert "in train" in aiotb.read(tmp_path / "run").error


@pytest.mark.slow
def test_a_signal_that_lands_on_a_thread_of_c_code_is_not_lost(tmp_path):
    source = """
        logger, thread = logged(), ctypes.c_void_p()
        libc.pthread_create(ctypes.byref(thread), None, libc.sleep, ctypes.c_void_p(600))
        libc.pthread_kill(thread, signal.SIGTERM)
        time.sleep(60)
    """
    run(tmp_path, source, KILLED)
    assert has_all_points(tmp_path)


@pytest.mark.parametrize("then", ["pass", "logger.close(); os._exit(0)", "logged(); os._exit(0)"])
def test_a_program_that_runs_on_for_a_moment_still_dies_by_the_signal(tmp_path, then):
    run(tmp_path, f"logger = logged(); getattr(libc, 'raise')(15); {then}", KILLED)
    assert has_all_points(tmp_path)


@pytest.mark.parametrize("call", ["os.kill(os.getpid(), 15)", "signal.raise_signal(15)"])
def test_a_program_that_signals_itself_gets_no_further(tmp_path, call):
    source = f"import pickle; logger = logged(); pickle.dumps(os.kill); {call}; os._exit(0)"
    run(tmp_path, source, KILLED)
    assert has_all_points(tmp_path)


def test_under_gevent(tmp_path):
    pytest.importorskip("gevent")
    patch = "from gevent import monkey; monkey.patch_all()"
    assert (
        terminated(tmp_path, f"{patch}; logger = logged(close_timeout=100); sleep()")[0] == KILLED
    )
    assert has_all_points(tmp_path)


def test_a_second_signal_does_not_cut_the_writing_short(tmp_path):
    with started(tmp_path, "logger = logged(); sleep()") as process:
        while process.poll() is None:
            process.terminate()
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(0.001)
    assert (process.returncode, has_all_points(tmp_path)) == (KILLED, True)


@pytest.mark.slow
def test_storage_that_hangs_delays_the_death_by_one_timeout(tmp_path):
    source = """
        from aiotb.writing.outputs import AppendOutput
        loggers = [logged(path=f"run{n}", close_timeout=1) for n in range(100)]
        AppendOutput.write = lambda _: time.sleep(3600)
        sleep()
    """
    assert terminated(tmp_path, source)[0] == KILLED  # which waits for less than 100 timeouts


def test_the_option_leaves_the_signal_alone(tmp_path):
    source = """
        logger = logged(flush_on_sigterm=False)
        assert not libc.signal(signal.SIGTERM, None)
        sleep()
    """
    assert terminated(tmp_path, source) == (KILLED, "")
    assert ending(tmp_path) == ("killed", None)


def test_importing_and_closing_leave_the_process_as_it_was(tmp_path):
    source = """
        def state():
            handlers = [libc.signal(number, None) for number in (signal.SIGTERM, signal.SIGSEGV)]
            threads = [thread.name for thread in threading.enumerate()]
            return handlers, threads, faulthandler.is_enabled(), sys.exit, faulthandler.register

        before, descriptors = state(), len(os.listdir("/dev/fd"))
        assert before[:3] == ([None, None], ["MainThread"], False)
        with logged():
            assert signal.getsignal(signal.SIGTERM) is signal.SIG_DFL
        assert (state(), len(os.listdir("/dev/fd"))) == (before, descriptors)
    """
    run(tmp_path, source)


@pytest.mark.parametrize("make", ["logged()", "on_a_thread(logged)"])
def test_an_earlier_handler_runs_once_all_is_written(tmp_path, make):
    source = f"""
        signal.signal(signal.SIGTERM, handler := lambda *_: os._exit(7))
        logger = {make}
        assert signal.getsignal(signal.SIGTERM) is handler
        sleep()
    """
    assert terminated(tmp_path, source) == (7, "")
    assert has_all_points(tmp_path)


def test_all_is_written_while_the_handler_waits_for_c_code(tmp_path):

    with started(tmp_path, "signal.signal(15, print); logger = logged(); wait_in_c()") as process:
        process.terminate()
        eventually(lambda: len(aiotb.read(tmp_path / "run").keys()), 1, 60)
        eventually(lambda: has_all_points(tmp_path), True, 60)


@pytest.mark.slow
def test_storage_that_hangs_does_not_hold_the_handler_back(tmp_path):
    source = """
        from aiotb.writing.outputs import AppendOutput
        signal.signal(signal.SIGTERM, lambda *_: os._exit(7))
        logger = logged(close_timeout=3600)
        AppendOutput.write = lambda _: time.sleep(3600)
        sleep()
    """
    assert terminated(tmp_path, source)[0] == 7


HANDLERS = {
    "python": """
        stops = []
        {before}
        signal.signal(signal.SIGTERM, lambda *_: stops.append(print("handled")))
        {after}
        ready()
        while not stops:
            time.sleep(0.01)
    """,
    "asyncio": """
        async def main():
            global logger
            stop = asyncio.Event()
            {before}
            asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, stop.set)
            {after}
            ready()
            await stop.wait()
            print("handled")

        asyncio.run(main())
    """,
    "trio": """
        import trio

        async def main():
            global logger
            {before}
            with trio.open_signal_receiver(signal.SIGTERM) as signals:
                {after}
                ready()
                await anext(signals)
            print("handled")

        trio.run(main)
    """,
}


@pytest.mark.parametrize("kind", HANDLERS)
@pytest.mark.parametrize("opened", ["before", "after"])
def test_a_program_that_handles_the_signal_and_leaves_was_interrupted(tmp_path, kind, opened):
    places = {"before": "", "after": ""} | {opened: "logger = logged()"}
    assert terminated(tmp_path, HANDLERS[kind].format(**places)) == (0, "handled\n")
    assert (ending(tmp_path), has_all_points(tmp_path)) == (("interrupted", "SIGTERM"), True)


def test_a_logger_that_opens_after_the_signal_is_not_interrupted(tmp_path):
    source = """
        signal.signal(signal.SIGTERM, lambda *_: None)
        first = logged(path="first")
        signal.raise_signal(signal.SIGTERM)
        logged().close()
    """
    run(tmp_path, source)
    assert (aiotb.read(tmp_path / "first").status, ending(tmp_path)[0]) == (
        "interrupted",
        "finished",
    )


@pytest.mark.parametrize(
    ("source", "status"),
    [
        ("libc.signal(15, EXIT_IN_C); logger = logged()", 15),
        ("libc.signal(15, EXIT_IN_C); logged().close()", 15),
        ("logger = logged(); libc.signal(15, EXIT_IN_C)", 15),
        (
            "logger = logged(); libc.signal(15, EXIT_IN_C); logger.close(); logged(path='b')",
            15,
        ),
        ("logger = logged(); signal.signal(15, lambda *_: sys.exit(7)); logger.close()", 7),
        (
            "logger = logged(); h = libc.signal(15, EXIT_IN_C); logger.close(); libc.signal(15, h)",
            KILLED,
        ),
    ],
)
def test_the_programs_handler_is_never_displaced(tmp_path, source, status):
    assert terminated(tmp_path, f"{source}; sleep()") == (status, "")


@pytest.mark.parametrize(
    "there_and_back",
    [
        "signal.signal(15, signal.signal(15, print))",
        "libc.signal(15, libc.signal(15, EXIT_IN_C))",
        "faulthandler.register(15); faulthandler.unregister(15)",
    ],
)
def test_a_handler_that_is_set_and_taken_back_leaves_the_points_safe(tmp_path, there_and_back):
    source = f"logger = logged(); {there_and_back}; logged(path='other').close(); sleep()"
    assert terminated(tmp_path, source) == (KILLED, "")
    assert (ending(tmp_path), has_all_points(tmp_path)) == (("killed", "SIGTERM"), True)


@pytest.mark.parametrize(
    "source",
    [
        "faulthandler.register(15, chain=True); logger = logged()",
        "logger = logged(); faulthandler.register(15, chain=True)",
        "logger = logged(); faulthandler.register(15, chain=True); logger.close()",
    ],
)
def test_the_programs_own_faulthandler_keeps_its_slot(tmp_path, source):
    status, said = terminated(tmp_path, f"{source}; wait_in_c()")
    assert (status, "in wait_in_c" in said) == (KILLED, True)


def test_a_forked_childs_signal_is_its_own(tmp_path):
    source = """
        logger = logged()
        for logs in (False, True):
            reading, writing = os.pipe()
            if not (child := os.fork()):
                if logs:
                    logger.scalar("child", 0.5, 0)
                os.write(writing, b".")
                time.sleep(60)
            os.read(reading, 1)
            os.kill(child, signal.SIGTERM)
            print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
    """
    assert run(tmp_path, source).stdout == f"{KILLED}\n" * 2
    assert (ending(tmp_path), has_all_points(tmp_path)) == (("finished", None), True)
    assert curve(tmp_path / "run", "child") == line(0, 1)


def test_process_1_of_a_container_writes_and_goes_on(tmp_path):

    unshare = "unshare", "--user", "--map-root-user", "--pid", "--fork", "--kill-child"
    if not shutil.which("unshare") or subprocess.run([*unshare, "true"]).returncode:
        pytest.skip("this system lets no process make a PID namespace")
    source = """
        assert os.getpid() == 1
        logger = logged()
        signal.raise_signal(signal.SIGTERM)
        ready()
        input()
        logger.scalar("afterwards", 0.5, 0)
    """
    with started(tmp_path, source, unshare) as process:
        eventually(lambda: len(aiotb.read(tmp_path / "run").keys()), 1, 60)
        assert process.communicate("\n", timeout=60) == ("", "")
    assert (process.returncode, ending(tmp_path)) == (0, ("finished", None))
    assert has_all_points(tmp_path)


def test_a_bucket_gets_its_last_points(tmp_path):
    pytest.importorskip("fsspec")
    assert terminated(tmp_path, BUCKET_ON_DISK + "    logger = logged(path=url); sleep()") == (
        KILLED,
        "",
    )
    assert (ending(tmp_path), has_all_points(tmp_path)) == (("killed", "SIGTERM"), True)


def test_a_pools_workers_batch_for_a_bucket_and_lose_nothing(tmp_path):
    pytest.importorskip("fsspec")
    source = """
    import multiprocessing

    def work(step):
        logger.scalar("x", step + 0.5, step)
        return logger.stats().written

    logger = aiotb.SyncLogger(url, flush_interval=3600)
    with multiprocessing.get_context("fork").Pool(2) as pool:
        print(max(pool.map(work, range(50))))
    """
    done = run(tmp_path, BUCKET_ON_DISK + source)
    assert (done.stdout, done.stderr) == ("0\n", "")
    assert sorted(curve(tmp_path / "run", "x", raw=True)) == line(0, 50)


def test_a_with_block_in_a_worker_that_is_terminated_loses_nothing(tmp_path):
    source = """
        import multiprocessing

        def work():
            with aiotb.SyncLogger("run", flush_interval=3600) as logger:
                logger.series("x", [step + 0.5 for step in range(50)], range(50))
                theirs.send(None)
                time.sleep(60)

        ours, theirs = multiprocessing.Pipe()
        worker = multiprocessing.get_context("fork").Process(target=work, daemon=True)
        worker.start()
        ours.recv()
        worker.terminate()
        worker.join()
        print(worker.exitcode)
    """
    assert run(tmp_path, source).stdout == f"{KILLED}\n"
    assert has_all_points(tmp_path)


def test_a_program_that_is_started_meanwhile_has_the_default_action(tmp_path):
    source = """
        import subprocess
        with logged():
            print(subprocess.run(["sh", "-c", "kill $$; echo alive"]).returncode)
    """
    assert run(tmp_path, source).stdout == f"{KILLED}\n"
    assert os.listdir(tmp_path / "run")


def test_what_is_wrapped_can_be_kept_in_a_class_or_a_pickle(tmp_path):
    import pickle

    with aiotb.SyncLogger(tmp_path):

        class Supervisor:
            kill = os.kill

        Supervisor().kill(os.getpid(), 0)
    assert pickle.loads(pickle.dumps(Supervisor.kill)) is os.kill


def test_the_program_sees_its_own_handler_after_a_close_on_another_thread(tmp_path):
    source = """
        signal.signal(signal.SIGTERM, print)
        on_a_thread(logged().close)
        print(signal.getsignal(signal.SIGTERM) is print)
    """
    assert run(tmp_path, source).stdout == "True\n"


def test_the_stack_ends_in_the_program(tmp_path):
    source = PRELUDE + "logger = logged(); os.kill(os.getpid(), signal.SIGTERM)"
    run_python(tmp_path, source, status=KILLED)
    assert aiotb.read(tmp_path / "run").error.count("  File ") == 1
