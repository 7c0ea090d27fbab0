"""show, watch, plot and check."""

import contextlib
import math
import os
import re
import signal
import subprocess
import sys
import time
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest

import aiotb
from aiotb.render.thinning import extremes, sparkline
from tests.support import foreign
from tests.support.buckets import Bucket
from tests.support.runs import event_files, line, log

HOSTILE = "[bold]:smile:\x1b[2J\n$\\oops$"


def make(path, name="loss", curve=((0, 3), (1, 1), (2, 2)), split=None, **options):
    with aiotb.SyncLogger(path, **options) as logger:
        log(logger, name, curve, split=split, wall_time=time.time() - 7300)


def rows(text):
    return [row.split() for row in text.splitlines()]


def test_show_gives_last_best_count_age_and_trend(cli):
    make("run", split="val")
    result = cli("show", "run")
    assert result.out.startswith("run: finished (step 2, 2h ago)\n")
    assert rows(result.out)[2:] == [["loss", "(val)", "2", "1", "↓", "1", "3", "2h", "▇▁▄"]]
    assert result.err == ""


def test_show_compares_runs_and_their_differing_hparams(cli):
    for name, lr in {"a": 0.1, "b": 0.2}.items():
        make(f"runs/{name}", curve=[(0, lr)], hparams={"lr": lr, "same": 1})
    table = rows(cli("show", "runs/*").out)
    assert table[:3] == [
        ["run", "status", "step", "age", "lr"],
        ["a", "finished", "0", "2h", "0.1"],
        ["b", "finished", "0", "2h", "0.2"],
    ]
    assert [row[:2] for row in table[-3:]] == [["loss"], ["a", "0.1"], ["b", "0.2"]]


def test_show_keeps_a_long_name_whole_and_its_figures_in_line(cli):
    name = "connector_metrics/ViewRequirementAgentConnector_calls"
    for each in (name, "損失"):
        make("run", each)
    assert cli("show", "run").out.splitlines()[1:] == [
        "key   last  best  at step  count  age  trend",
        name,
        "         2  3 ↑?        0      3   2h  ▇▁▄",
        "損失     2  3 ↑?        0      3   2h  ▇▁▄",
    ]


def test_many_hparams_run_down_the_screen(cli):
    for name in "ab":
        make(f"runs/{name}", hparams=dict.fromkeys("xyz", name * 2))
    assert rows(cli("show", "runs").out)[4:8] == [
        ["run", "a", "b"],
        *([h, "aa", "bb"] for h in "xyz"),
    ]


def test_show_says_when_it_merged_ranks_and_left_points_out(cli):
    for rank in range(2):
        make("run", curve=line(0, 5), rank=rank, world_size=2)
    make("run", curve=line(3, 4), rank=0, world_size=2)
    out = cli("show", "run").out
    assert "Merged 2 ranks per step in loss." in out
    assert "A restart superseded 2 points of loss" in out


@pytest.mark.parametrize("command", ["show", "watch", "check", "compare"])
def test_names_stay_text(cli, command, monkeypatch):
    monkeypatch.setenv("COLUMNS", "200")
    for name in ("[red]\x07", "b"):
        make(f"runs/{name}", HOSTILE, [(0, math.nan), (1, 1)], hparams={"[b]\x1b": name})
    out = cli(command, "runs").out
    assert r"[bold]:smile:\x1b[2J\n$\oops$" in out
    assert r"[red]\x07" in out
    assert out.replace("\n", "").isprintable()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["show", "nowhere"], "there is no run at nowhere"),
        (["show", "run", "-k", "los"], "no key matches 'los'; did you mean 'loss'?"),
        (["show"], "Missing argument"),
        (["shw"], "No such command"),
        (["plot", "run", "-o", "a.gif"], "must end in .png or .svg"),
        (["plot", "run", "--smooth", "1"], "below 1"),
        (["export", "run", "-o", "no/a.csv"], "no/a.csv: No such file or directory"),
        (["export", "run", "-o", "a.txt"], "give --format"),
        (["show", "unheard://of"], "no protocol 'unheard'"),
    ],
)
def test_an_error_is_one_line(cli, arguments, message):
    make("run")
    (said,) = cli(*arguments, status=2).err.splitlines()
    assert message in said


def test_thinning_keeps_spikes_in_both_directions():
    values = np.linspace(0, 1, 15_000)
    values[[1234, 9876, 12000]] = 1.9, -1, math.nan
    kept = extremes(np.arange(15_000), values, 40)
    assert len(kept) <= 160
    assert {0, 1234, 9876, 14_999} <= set(kept.tolist())
    assert sparkline(values, 10) == "▇▃▄▄▄▄▁▅!▅"


@pytest.mark.parametrize(
    "curve",
    [
        [(0, 1)],
        [(0, math.nan)],
        [(-(2**63), -1.7e308), (2**63 - 1, 1.7e308)],
        [(5, 0), (5, 5e-324)],
        [(0, 1e-199), (1, 1e199), (2, 1e308)],
    ],
)
def test_extreme_curves_are_drawn(cli, curve):
    make("run", curve=curve)
    for command in ("show", "watch", "compare"):
        result = cli(command, "run")
        assert "loss" in result.out
        assert result.err == ""
    for options in ([], ["--log", "--band", "--smooth=0.5"]):
        assert cli("plot", "run", *options).err == ""


def test_watch_shows_where_a_curve_is_not_finite_and_tells_close_values_apart(cli):
    make("run", curve=[(0, 1.00001), (10, 1.00003), (50, math.nan), (100, math.inf)])
    out = cli("watch", "run").out
    assert re.search(r"^1.00003┤.*! +!│", out, re.MULTILINE)
    assert "1.00001┤" in out
    assert ["0", "50", "100"] in rows(out)


def test_a_narrow_chart_names_its_last_step(cli):
    for name in "abc":
        make("run", name, [(0, -1.2345e-7), (123456789, -2.2345e-7)])
    assert ["0", "123456789"] in rows(cli("watch", "run").out)


def test_watch_fits_the_screen_and_shows_the_spike_and_the_age(cli):
    with aiotb.SyncLogger("run") as logger:
        values = np.where(np.arange(15_000) == 7777, 123, 0)
        for name in "abcde":
            logger.series(name, values, range(15_000), wall_time=time.time() - 7300)
    out = cli("watch", "run").out
    assert len(out.splitlines()) < 24
    assert max(map(len, out.splitlines())) <= 80
    assert out.count("123┤") == out.count("0 at 14999, 2h ago") == 4
    assert "No room for 1 more name" in out


@pytest.mark.skipif(sys.platform == "win32", reason="needs a pseudo-terminal")
def test_watch_follows_a_new_run_and_its_restart_until_interrupted(tmp_path):
    screen, its_end = os.openpty()
    command = [sys.executable, "-m", "aiotb", "watch", tmp_path / "run", "--interval=0.05"]
    env = os.environ | {"TERM": "xterm", "COLUMNS": "80", "LINES": "24"}
    watcher = subprocess.Popen(command, stdout=its_end, stderr=its_end, env=env)
    os.close(its_end)

    def until(text):
        seen = b""
        while text not in seen:
            seen += os.read(screen, 1 << 16)

    try:
        until(b"No run yet")
        make(tmp_path / "run", curve=line(0, 50))
        until(b"49.5 at 49")
        make(tmp_path / "run", curve=[(20, 7)])
        until(b"7 at 20")
        (tmp_path / "run" / f"{'long' * 20}.tfevents").write_text("version https://git-lfs" * 3)
        until(b"run `git lfs pull`")
        watcher.send_signal(signal.SIGINT)
        until(b"\x1b[?1049l")  # the screen is given back
        with contextlib.suppress(OSError):
            while os.read(screen, 1 << 16):
                pass
        assert watcher.wait() == 0
    finally:
        watcher.kill()
        os.close(screen)


def test_plot_overlays_splits_with_a_band_and_names_as_text(cli):
    import matplotlib

    for seed in range(2):
        for split in ("_train", "val"):
            make(f"runs/{seed}", HOSTILE, line(1, 9 - seed, seed), split)
    with matplotlib.rc_context({"svg.fonttype": "none"}):
        result = cli("plot", "runs", "--band", "--smooth=0.5", "--log", "-o", "a.svg")
    picture = ElementTree.parse("a.svg").getroot()
    texts = {text.strip() for text in picture.itertext()}
    assert {"_train", "val", r"[bold]:smile:\x1b[2J\n$\oops$"} <= texts
    assert not any("mathdefault" in text for text in texts)
    assert sum("PolyCollection" in each.get("id", "") for each in picture.iter()) == 2
    assert result.err == ""


@pytest.fixture
def drawn(monkeypatch):
    """The lines of each chart that `plot` saves."""
    from matplotlib.figure import Figure

    charts = []
    monkeypatch.setattr(
        Figure, "savefig", lambda figure, *_, **__: charts.extend(a.lines for a in figure.axes)
    )
    return charts


def test_plot_marks_on_its_edges_what_the_axis_cannot_hold(cli, drawn):
    make("run", curve=enumerate([1, math.nan, 2, 0, -math.inf, 1e308]))
    cli("plot", "run", "--log")
    ((marks, curve),) = drawn
    assert marks.get_xydata().tolist() == [[1, 1], [3, 0], [4, 0], [5, 1]]
    assert curve.get_xydata().tolist() == [[0, 1], [2, 2]]


def test_plot_gives_each_run_a_colour_and_each_split_a_dash(cli, drawn):
    for seed in range(6):
        for split in ("train", "val"):
            make(f"runs/{seed}", split=split)
    cli("plot", "runs")
    assert [(each.get_color(), each.get_linestyle()) for each in drawn[0]] == [
        (f"C{seed}", dash) for dash in ("-", "--") for seed in range(6)
    ]


def test_plot_reads_and_writes_urls(cli):
    import fsspec

    make(run := f"{Bucket().url}/run")
    cli("plot", run, "-o", "memory://plots/a.png")
    assert fsspec.filesystem("memory").cat("plots/a.png").startswith(b"\x89PNG")


def test_check_tells_of_late_steps_nan_and_a_torn_tail_without_failing(cli):
    with aiotb.SyncLogger("runs/ours") as logger:
        log(logger, "loss", [(5, math.nan), (6, math.nan), (7, math.inf)])
        logger.flush()
        logger.scalar("loss", 1, 2)
    path = foreign.write("runs/theirs", [foreign.scalar("x", step, 0) for step in (4, 3, 5)])
    path.write_bytes(path.read_bytes()[:-3])
    out = cli("check", "runs").out
    assert "loss: 1 late point, at step 2" in out
    assert "loss: 2 NaN values, the first at step 5" in out
    assert "loss: 1 infinite value, at step 7" in out
    assert "x: 1 late point, at step 3" in out
    assert f"{path.name} ends in an unfinished record" in out


def test_check_lists_all_damage_by_file_and_offset_and_fails(cli):
    path, offsets = foreign.write("run", []), []
    for step in range(15):
        offsets.append(path.stat().st_size)
        foreign.write("run", [foreign.scalar("x", step, 1), foreign.scalar("x", step, 2)])
    data = bytearray(path.read_bytes())
    for offset in offsets:
        data[offset + 14] ^= 1
    path.write_bytes(data)
    Path("run/b.tfevents").write_text("version https://git-lfs.github.com/spec/v1\n")
    result = cli("check", "run", status=1)
    for offset in offsets:
        assert f"{event_files('run')[1].name} is damaged at offset {offset}: bad" in result.out
    assert "b.tfevents is a Git LFS pointer" in result.out
    assert result.err == ""
