"""compare, and what show, watch and check say of a sweep and of a run's status."""

import contextlib
import json
import math
import os
import subprocess
import sys
import time

import pytest

import aiotb
from tests.support import foreign
from tests.support.runs import log


def make(path, hparams=None, split=None, error=None, **curves):
    with contextlib.suppress(MemoryError), aiotb.SyncLogger(path, hparams=hparams) as logger:
        for name, values in curves.items():
            log(logger, name, enumerate(values), split=split)
        if error:
            raise MemoryError(error)


def strict(text):
    return json.loads(text, parse_constant=pytest.fail)


@pytest.fixture
def sweep(cli):
    for lr, finals in {0.001: (50, 51, 52), 0.1: (80, 82, math.nan)}.items():
        for seed, final in enumerate(finals):
            hparams = {"lr": lr, "seed": seed, "amp": seed == 0, "model": "7b"}
            error = "out of memory" if math.isnan(final) else None
            make(f"runs/{lr}-{seed}", hparams, error=error, reward=[0, final, final])


def test_the_leaderboard(cli, sweep):
    assert cli("compare", "runs", "--last=2").out.splitlines() == [
        "run      status    step  lr     seed  amp    reward ↑",
        "0.1-1    finished     2  0.1    1     False        82",
        "0.1-0    finished     2  0.1    0     True         80",
        "0.001-2  finished     2  0.001  2     False        52",
        "0.001-1  finished     2  0.001  1     False        51",
        "0.001-0  finished     2  0.001  0     True         50",
        "0.1-2    failed       2  0.1    2     False       nan  diverged",
        "Ranked by reward, mean of the last 2 points: higher is better, by its name.",
    ]


def test_the_leaderboard_of_groups(cli, sweep):
    assert cli("compare", "runs", "--group-by=lr", "--lower-is-better").out.splitlines() == [
        "lr     runs  status                step        reward ↓",
        "0.001     3  finished                 2          51 ± 1",
        "0.1       3  2 finished, 1 failed     2  81 ± 1.4 (n=2)  1 diverged",
        "Ranked by reward, last point: lower is better, as asked.",
        "Left out of the means: 1 diverged (0.1-2).",
        "A group pools runs that differ in amp: see --over.",
    ]
    best = strict(cli("compare", "runs", "--group-by=lr", "--json").out)[0]
    assert (best["hparams"], best["metrics"]) == ({"lr": 0.1}, {"reward": 81})
    assert (best["count"], best["runs"]) == ({"reward": 2}, ["0.1-0", "0.1-1", "0.1-2"])


@pytest.mark.parametrize(
    ("conditions", "names"),
    [
        (["lr=1e-3", "seed>=1"], ["0.001-2", "0.001-1"]),
        (["amp = true", "model=7b"], ["0.1-0", "0.001-0"]),
        (["status!=finished"], ["0.1-2"]),
    ],
)
def test_where(cli, sweep, conditions, names):
    rows = strict(cli("compare", "runs", "--json", *(f"--where={c}" for c in conditions)).out)
    assert [row["name"] for row in rows] == names


@pytest.mark.parametrize(
    ("option", "message"),
    [
        ("--where=lr", "such as lr=0.1"),
        ("--where=lrr=1", "no run has the hparam 'lrr'; did you mean 'lr'?"),
        ("--where=lr=7", "none of the 1 runs has lr=7"),
        ("--where=lr<low", "needs a number"),
        ("--group-by=rate", "no run has the hparam 'rate'"),
        ("--key=los", "did you mean 'loss'?"),
        ("--sort=loss", "'loss' has the splits 'train', 'val': choose one with --split"),
        ("--split=test", "has the split 'test'"),
        ("--last=0", "--last"),
    ],
)
def test_a_bad_question_names_its_cause(cli, option, message):
    for split in ("train", "val"):
        make("run", {"lr": 1}, split, loss=[1])
    assert message in cli("compare", "run", option, status=2).err


def test_a_large_sweep_fits_the_screen(cli):
    for run in range(30):
        hparams = {f"a_long_setting_{n}": run for n in range(15)}
        with aiotb.SyncLogger(f"runs/version_{run}", hparams=hparams, layout="run") as logger:
            logger.scalars({f"diagnostics/part_{n}": run for n in range(30)}, 5)
            logger.scalar("val_loss", math.nan if run == 3 else 1, 7)
    lines = cli("compare", "runs").out.splitlines()
    assert len(lines) < 24
    assert max(map(len, lines)) <= 80
    names = [line.split()[0] for line in lines if line.startswith("version")]
    assert names[:4] + names[-1:] == [f"version_{n}" for n in (0, 1, 2, 4, 3)]
    assert "… 15 more: --all shows them" in lines
    assert cli("compare", "runs", "--all").out.count("version_") == 30

    lines = cli("show", "runs").out.splitlines()
    assert len(lines) < 50
    assert max(map(len, lines)) <= 80
    assert ["val_loss", "30", "nan", "1", "1", "↓", "version_0"] in map(str.split, lines)


def test_show_and_watch_tell_the_status(cli, sweep):
    assert "0.1-2: MemoryError: out of memory" in cli("show", "runs").out
    for command in ("show", "watch"):
        assert "0.1-2: failed, MemoryError: out of memory" in cli(command, "runs/0.1-2").out
    assert "6 runs: 5 finished, 1 failed" in cli("watch", "runs").out
    (run,) = strict(cli("show", "runs/0.1-2", "--json").out)
    assert (run["status"], run["step"], run["hparams"]["model"]) == ("failed", 2, "7b")
    assert {"name": "reward", "last": "NaN", "best": 0}.items() <= run["keys"][0].items()


def test_a_restart_is_told_once(cli):
    for attempt in range(2):
        events = [foreign.scalar(f"k{key}", 9, 1, wall_time=attempt + 1) for key in range(9)]
        foreign.write("run", events, opened=attempt + 1)
    shown = cli("show", "run")
    assert (shown.out.count("restart"), shown.err) == (1, "")
    assert cli("check", "run").out.count("restart") == 1
    (warning,) = cli("compare", "run").err.splitlines()
    assert "export --raw" in warning


def test_health(cli, sweep):
    assert cli("check", "runs").out.count("no damage") == 6
    out = cli("check", "runs", "--health", status=1).out
    assert out.count("NOT healthy") == 1
    assert "  failed with MemoryError: out of memory\n  the last value is NaN in reward" in out
    assert [run["ok"] for run in strict(cli("check", "runs/0.001-0", "--json").out)] == [True]
    report = aiotb.check("runs", health=True)
    assert [name for name, run in report.runs.items() if not run.ok] == ["0.1-2"]
    assert not report


def test_only_what_the_program_logged_decides_its_health(cli):
    with aiotb.SyncLogger("run") as logger:
        logger.define("spread", reduce=("std",))
        logger.define("reward", reduce=("mean", "std"))
        logger.scalars({"spread": 1, "reward": 1, "system/loop_lag": math.nan}, 0)
        log(logger, "recovered", [(0, math.nan), (1, 1)])
    cli("check", "run", "--health")
    with aiotb.SyncLogger("group") as logger:
        logger.define("reward/*", reduce=("mean", "std"))
        logger.scalars({"reward/math": 1, "reward/code": math.nan}, 0)
    assert aiotb.check("group", health=True).runs["group"].problems == [
        "the last value is NaN in reward/code"
    ]


def test_a_silent_run_is_stale_only_while_it_runs(cli, monkeypatch):
    later = time.time() + 700
    with aiotb.SyncLogger("run") as logger:
        logger.scalar("loss", 1, 0)
        logger.scalar("system/loop_lag", 1, 0, wall_time=later)
        logger.flush()
        monkeypatch.setattr("aiotb.queries.health.time", lambda: later)
        assert "has logged nothing for 11m" in cli("check", "run", "--stale=600", status=1).out
        cli("check", "run", "--health")
        logger.text("note", "alive", 0, wall_time=later - 1)
        logger.flush()
        cli("check", "run", "--stale=600")
    cli("check", "run", "--stale=0")


@pytest.mark.skipif(sys.platform == "win32", reason="needs a pseudo-terminal")
def test_progress_goes_to_a_terminal_and_stays_out_of_the_answer(cli):
    make("run", loss=[1])
    screen, its_end = os.openpty()
    command = [sys.executable, "-m", "aiotb", "compare", "run", "--json"]
    env, seen = os.environ | {"TERM": "xterm"}, b""
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=its_end, env=env) as process:
        os.close(its_end)
        with contextlib.suppress(OSError), open(screen, "rb", buffering=0) as terminal:
            while chunk := terminal.read(1 << 16):
                seen += chunk
        assert strict(process.stdout.read())[0]["metrics"] == {"loss": 1}
    assert b"Finding runs" in seen
    assert b"Reading" in seen


def test_groups_stay_apart_within_80_columns(cli):
    for size in ("8B", "70B"):
        for rate in (1e-4, 3e-4):
            for seed in range(3):
                hparams = {"model": f"meta-llama/Llama-3.1-{size}-Instruct", "seed": seed}
                hparams |= {
                    "optimizer": {"learning_rate": rate},
                    "output_dir": f"{size}{rate}{seed}",
                }
                last = math.nan if (size, rate, seed) == ("70B", 3e-4, 1) else 1
                curves = {"eval/accuracy": [len(size) / 7 + rate + seed / 97], "loss": [last]}
                make(f"runs/{'grpo_gsm8k_' * 5}{size}_{rate}_{seed}", hparams, **curves)
    baseline = "--baseline=model=meta-llama/Llama-3.1-8B-Instruct,learning_rate=1e-4"
    for options in ([], ["--over=seed"], ["--over=seed", baseline]):
        lines = cli("compare", "runs", *options).out.splitlines()
        assert max(map(len, lines)) <= 80
        assert any("70B" in line and "0.0003" in line for line in lines)
    assert lines[1].split()[:2] == ["1", "3"]
    assert ["baseline"] in [line.split()[-1:] for line in lines]
    assert sum("better" in line for line in lines[:5]) == 2


def test_none_is_not_missing_and_an_unknown_direction_is_told(cli):
    make("runs/a", {"decay": None}, drift=[2], wobble=[1])
    make("runs/b", {"tag": ""}, drift=[1], wobble=[1])
    aiotb.label("runs/a", add="good", note="first\ntry")
    assert cli("compare", "runs").out.splitlines() == [
        "run  status    step  decay  tag  labels  note       drift ↑?  wobble ↑?",
        "a    finished     0  None   -    good    first try         2          1",
        'b    finished     0  -      ""                             1          1',
        "Ranked by drift, last point: higher is better, which is only assumed.",
        "↑? means that higher is only assumed to be better.",
    ]


def test_notes_and_rows_tell_long_names_apart_and_labels_form_groups(cli):
    names = [f"long/one-beginning-that-every-run-shares-{n}-and-its-long-ending" for n in (3, 9)]
    for name, steps in zip(names, (3, 9), strict=True):
        with aiotb.SyncLogger(name) as logger:
            logger.series("loss", range(steps), range(steps))
    assert "did not get there: …3-and-its-long-ending." in cli("compare", "long", "--at=8").out
    assert "\n  …3-and-its-long-ending " in cli("show", "long").out
    aiotb.label(names[0], add="good")
    groups = json.loads(cli("compare", "long", "--group-by=label", "--json").out)
    assert [group["name"] for group in groups] == ["label=good", "no label"]
