import contextlib
import math
import os
import random
import shutil
import signal
import subprocess
import sys
from pathlib import Path
from subprocess import PIPE

import pytest

import aiotb
from aiotb.cli import pipes
from aiotb.reading.metric_files.text import LONGEST_LINE
from tests.support.board import eventually
from tests.support.runs import curve

GOOD = '{"step": 1, "é": 0.5}\n{"step": 2, "é": 1.5}\n'


def ingest(cli, data, *options, status=0):
    Path("in.jsonl").write_bytes(data if isinstance(data, bytes) else data.encode())
    return cli("ingest", "run", "in.jsonl", *options, status=status).err


@contextlib.contextmanager
def ingesting(run, stdin=PIPE):
    command = [sys.executable, "-m", "aiotb", "ingest", run]
    with subprocess.Popen(command, stdin=stdin, stderr=PIPE) as process:
        try:
            yield process
        finally:
            process.kill()


def logged(run, name):
    with contextlib.suppress(FileNotFoundError, KeyError):
        return len(curve(run, name))
    return 0


def test_numbers_nesting_and_reserved_fields(cli):
    err = ingest(
        cli,
        """{"step": 9223372036854775807, "a": {"b": {"c": 0.1}}, "ok": true, "gone": null}
        {"step": 9007199254740993.0, "x": 16777217, "split": "val", "count": 32, "wall_time": 5}
        {"step": 1e6, "n": NaN, "i": -Infinity, "c": -nan, "m": -nan(ind), "inf": inf, "s": "2e-3"}
        {"step": "3", "name": "lr", "value": 0.25}""",
        "--split=train",
    )
    run = aiotb.read("run")
    assert curve("run", "a/b/c", "train") == [(2**63 - 1, 0.1)]
    assert curve("run", "x", "val") == [(2**53 + 1, 16777217)]
    assert (run.scalars("x", "val").counts[0], run.scalars("x", "val").wall_times[0]) == (32, 5)
    assert all(math.isnan(run.scalars(name, "train").values[0]) for name in "ncm")
    finals = [run.scalars(name, "train").values[0] for name in ("i", "inf", "s", "ok", "lr")]
    assert finals == [-math.inf, math.inf, 0.002, 1, 0.25]
    assert len(run.keys()) == 10
    (warning,) = err.splitlines()
    assert "is NaN" in warning


def test_what_cannot_be_logged_as_written_is_said_once(cli):
    row = '{"it": %d, "x": 9007199254740993, "phase": "warm"}\n'
    rounded, left_out = ingest(cli, row % 1 + row % 2, "--step-key=it").splitlines()
    assert "line 1 on, 'x' has integers that a float64 must round" in rounded
    assert "line 1 on, 'phase' is left out" in left_out
    assert curve("run", "x") == [(1, 2**53), (2, 2**53)]


BAD_LINES = {
    "epoch 1 done": "not JSON",
    "[1]": "not an object",
    '{"x": 1}': "--step-key",
    '{"step": 2.7, "x": 1}': "must be an integer",
    '{"step": true, "x": 1}': "must be an integer",
    '{"step": 9223372036854775808, "x": 1}': "2**63 - 1",
    '{"step": 1e999999999, "x": 1}': "2**63 - 1",
    '{"step": 1, "x": 1e99999999999999999999}': "exponent",
    '{"step": 1, "x": 1e999}': "too large",
    '{"step": 1, "x": "1,5"}': "no number",
    '{"step": 1, "x": 1, "x": 2}': "twice",
    '{"step": 1, "a/b": 1, "a": {"b": 2}}': "twice",
    '{"step": 1, "x": 1, "": 2}': "not empty",
    '{"step": 1, "x": 1, "\\ud800": 2}': "UTF-8",
    '{"step": 1, "x": 1, "count": 0}': "count",
    '{"step": 1, "x": 1, "split": 5}': "split",
    '{"step": 1, "x": 1, "wall_time": "noon"}': "wall time",
    "[" * 100_000: "nested too deeply",
    '"\\' * (LONGEST_LINE // 2): "not JSON",
    " " * (3 * LONGEST_LINE): "limit of 1,048,576 characters",
}


def test_each_bad_line_is_named_and_leaves_nothing(cli):
    first, last = GOOD.splitlines()
    *complaints, summary = ingest(cli, "\n".join([first, *BAD_LINES, last]), status=1).splitlines()
    for number, (said, reason) in enumerate(zip(complaints, BAD_LINES.values(), strict=True), 2):
        assert said.startswith(f"aiotb: line {number}: ")
        assert reason in said
    assert summary == f"aiotb: logged 2 points, and skipped {len(BAD_LINES)} bad lines"
    assert aiotb.read("run").keys() == [("é", None)]


def test_a_line_at_the_limit_is_taken(cli):
    ingest(cli, "".join(f"{line.ljust(LONGEST_LINE)}\r\n" for line in GOOD.splitlines()))
    assert curve("run", "é") == [(1, 0.5), (2, 1.5)]


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("\ufeff" + GOOD.replace("\n", "\r\n\ufeff"), "utf-8"),
        (GOOD.replace("\n", "\r"), "utf-8"),
        ("\n\n" + GOOD.replace("\n", "  \n\t\n").rstrip(), "utf-8"),
        (GOOD, "utf-16"),
        (GOOD, "cp1252"),
    ],
)
def test_files_as_people_save_them(cli, text, encoding):
    if encoding != "utf-8":
        assert "--encoding" in ingest(cli, text.encode(encoding), status=1)
    assert ingest(cli, text.encode(encoding), "--encoding", encoding) == ""
    assert curve("run", "é") == [(1, 0.5), (2, 1.5)]


def test_an_indented_configuration_above_the_lines_costs_only_itself(cli):
    err = ingest(cli, '{\n  "lr": 0.1\n}\nstarting\n' + GOOD, status=1)
    assert ("line 1: it has no 'step'" in err, "line 4: it is not JSON" in err) == (True, True)
    assert curve("run", "é") == [(1, 0.5), (2, 1.5)]


def test_an_array_on_one_line_has_no_limit_of_length(cli):
    ingest(cli, f"[{(',' + ' ' * LONGEST_LINE).join(GOOD.splitlines())}]")
    assert curve("run", "é") == [(1, 0.5), (2, 1.5)]


def test_a_missing_file_or_encoding_makes_no_run(cli):
    assert "absent: No such file" in cli("ingest", "run", "absent", status=2).err
    assert "no text encoding" in ingest(cli, GOOD, "--encoding=morse", status=2)
    assert not Path("run").exists()


def test_fuzzed_lines_never_harm_their_neighbours(cli):
    chance = random.Random(5)
    seeds = [
        b'{"step": 12, "a": {"b": -1.5e3}, "split": "v", "count": 2, "wall_time": 7, "c": nan}',
        b'{"name": "n", "value": "NaN", "step": 3, "epoch": 1, "rank": null}',
    ]
    scraps = [bytes([byte]) for byte in b'{}[]",:\\-.e09\0\xff\x1b']
    scraps += [b"null", b"true", b"NaN", b"-inf", b"{}", b"[]", b'""', b"9" * 5000, b"\\ud800"]
    lines = []
    for step in range(2000):
        mutant = bytearray(chance.choice(seeds))
        for _ in range(chance.randint(1, 3)):
            at = chance.randrange(len(mutant))
            mutant[at : at + chance.randint(0, 4)] = chance.choice(scraps)
        lines += bytes(mutant), b'{"step": %d, "sentinel": 1}' % step
    err = ingest(cli, b"\n".join(lines), "--layout=run", status=1)
    assert curve("run", "sentinel") == [(step, 1) for step in range(2000)]
    assert all(said.startswith("aiotb: ") and said.isprintable() for said in err.splitlines())
    assert 1000 < err.count("aiotb: line ") < 2000


@pytest.mark.skipif(not shutil.which("cc"), reason="needs a C compiler")
def test_a_c_program_logs_live_through_a_pipe(tmp_path):
    program, run = tmp_path / "trainer", tmp_path / "run"
    subprocess.run(["cc", Path(__file__).with_name("trainer.c"), "-o", program], check=True)
    with (
        subprocess.Popen([program], stdin=PIPE, stdout=PIPE) as trainer,
        ingesting(run, trainer.stdout) as process,
    ):
        eventually(lambda: logged(run, "loss"), 50)
        trainer.stdin.close()
        assert process.stderr.read().startswith(b"aiotb: line 101: it is not JSON")
        assert process.wait() == 1
    assert curve(run, "loss") == [(step, 1 / (step + 1)) for step in range(100)]
    assert math.isnan(curve(run, "grad/norm")[70][1])


@pytest.mark.skipif(sys.platform == "win32", reason="needs signals")
def test_ctrl_c_keeps_what_is_in_the_pipe_and_ends_though_it_stays_open(tmp_path):
    with ingesting(tmp_path) as process:
        process.stdin.write(b"bad\n")
        process.stdin.flush()
        assert b"line 1" in process.stderr.readline()
        process.send_signal(signal.SIGSTOP)
        process.stdin.write(GOOD.encode())
        process.stdin.flush()
        process.send_signal(signal.SIGINT)
        process.send_signal(signal.SIGCONT)
        assert (process.stderr.read(), process.wait()) == (b"", 130)
    assert logged(tmp_path, "é") == 2


@pytest.mark.skipif(sys.platform == "win32", reason="needs signals")
def test_ctrl_c_keeps_what_is_in_the_pipe_though_the_grace_is_over(monkeypatch):
    monkeypatch.setattr(pipes, "_GRACE", 0)
    reading, writing = os.pipe()
    os.write(writing, GOOD.encode())
    with open(reading, "rb") as source, open(writing, "wb"):
        kept = []
        with contextlib.suppress(KeyboardInterrupt), pipes.patient(source) as patient:
            signal.raise_signal(signal.SIGINT)
            kept.extend(patient)
    assert b"".join(kept) == GOOD.encode()


@pytest.mark.skipif(sys.platform != "linux", reason="aims a signal at one thread")
@pytest.mark.parametrize(("name", "status"), [("SIGINT", 130), ("SIGTERM", -signal.SIGTERM)])
def test_a_signal_that_lands_on_another_thread_ends_a_wait_for_input(tmp_path, name, status):
    with ingesting(tmp_path) as process:
        process.stdin.write(GOOD.encode() + b'{"step": 3, "cut sho')
        process.stdin.flush()
        eventually(lambda: logged(tmp_path, "é"), 2)
        threads = {int(each) for each in os.listdir(f"/proc/{process.pid}/task")}
        os.kill(max(threads - {process.pid}), signal.Signals[name])
        assert (process.wait(60), process.stderr.read()) == (status, b"")


@pytest.mark.skipif(sys.platform == "win32", reason="needs signals")
def test_ctrl_c_ends_though_the_input_never_pauses(tmp_path):
    with (
        subprocess.Popen(["yes", '{"step": 1, "x": 1}'], stdout=PIPE) as endless,
        ingesting(tmp_path, endless.stdout) as process,
    ):
        eventually(lambda: logged(tmp_path, "x") > 0, True)
        process.send_signal(signal.SIGINT)
        assert process.wait(60) == 130


def test_on_a_pipe_a_return_to_a_logged_step_is_a_restart(tmp_path):
    with ingesting(tmp_path) as process:
        process.communicate(b"step,x\n1,1\n2,1\n3,1\n2,5\n")
    assert (process.returncode, curve(tmp_path, "x")) == (0, [(1, 1), (2, 5)])


def test_logging_goes_on_when_nobody_reads_the_complaints(tmp_path):
    with ingesting(tmp_path) as process:
        process.stderr.close()
        process.stdin.write(f"bad\n{GOOD}".encode())
        process.stdin.close()
        assert process.wait() == 1
    assert logged(tmp_path, "é") == 2
