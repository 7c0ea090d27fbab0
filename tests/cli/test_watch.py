"""`aiotb watch`: its pictures, and what each look reads."""

import importlib
import sys

import pytest

import aiotb
from aiotb.storage.local import LocalStore
from tests.support.runs import log

watch = importlib.import_module("aiotb.cli.watch")  # in the package, the command has its name


def make(path, hparams=None, **curves):
    with aiotb.SyncLogger(path, hparams=hparams) as logger:
        for name, values in curves.items():
            log(logger, name, enumerate(values))


@pytest.fixture
def live(cli, monkeypatch):
    """Watches as in a terminal. A generator acts between looks, and is sent each new picture."""

    class Screen(watch.Live):
        shown = None

        def update(self, picture, refresh):
            Screen.shown = picture.plain

    def run(script, *arguments):
        def between_looks(_):
            shown, Screen.shown = Screen.shown, None
            try:
                script.send(shown)
            except StopIteration:
                raise KeyboardInterrupt from None

        next(script)
        with monkeypatch.context() as patch:
            patch.setattr(watch, "Live", Screen)
            patch.setattr(watch, "sleep", between_looks)
            patch.setattr(watch, "_REST_PER_WORK", 1e9)
            patch.setattr("aiotb.reading.live._QUICK", 1e9)
            patch.setattr(sys.stdout, "isatty", lambda: True)
            cli("watch", *arguments)

    return run


@pytest.mark.parametrize(("names", "width", "height"), [(1, 200, 60), (5, 160, 50), (9, 80, 24)])
def test_watch_fills_the_terminal(cli, monkeypatch, names, width, height):
    monkeypatch.setenv("COLUMNS", str(width))
    monkeypatch.setenv("LINES", str(height))
    make("run", **{f"k{n}": [1, 2] for n in range(names)})
    lines = cli("watch", "run").out.splitlines()
    assert len(lines) == height - 1
    assert width - 3 <= max(len(line.rstrip()) for line in lines) <= width


def test_watch_draws_a_line_from_corner_to_corner(cli, monkeypatch):
    monkeypatch.setenv("COLUMNS", "11")
    monkeypatch.setenv("LINES", "11")
    make("run", x=[0, 4])
    assert cli("watch", "run").out.splitlines()[1:7] == [
        "   ┌──────┐",
        "  4┤    ⢀⠎│",
        "   │   ⡰⠁ │",
        "1.5┤ ⢀⠎   │",
        "  0┤⡰⠁    │",
        "   └┬────┬┘",
    ]


def test_an_idle_run_is_read_once_and_a_growing_one_bit_by_bit(live, monkeypatch):
    def script():
        with aiotb.SyncLogger("run") as logger:
            logger.series("loss", range(50_000), range(50_000))
            logger.scalar("other", 0, 0)
            logger.flush()
            assert "at 49999" in (yield)
            reads.clear()
            assert (yield) is None
            assert not any("loss" in path for path, *_ in reads)
            for step in (50_000, 50_001):
                logger.scalar("loss", -1, step)
                logger.flush()
                assert f"-1 at {step}" in (yield)
            assert not any("other" in path for path, *_ in reads)
            assert min(start for path, start, _ in reads if "loss" in path) > 1_000_000
        assert "run: finished" in (yield)
        with aiotb.SyncLogger("run") as logger:
            logger.scalar("loss", 3, 50_002)
        assert "3 at 50002" in (yield)

    reads, read = [], LocalStore.read
    monkeypatch.setattr(LocalStore, "read", lambda *a: reads.append(a[1:]) or read(*a))
    live(script(), "run", "--key=loss")


def test_a_column_that_no_run_has_yet_is_told_and_waited_for(live, cli):
    def script():
        make("runs/a", {"seed": 0}, loss=[1])
        assert "no run has the hparam 'lr'" in (yield)
        make("runs/b", {"lr": 1}, loss=[2])
        assert "None of the 2 runs meets --where" in (yield)
        make("runs/c", {"lr": 2}, loss=[3])
        assert "c: finished" in (yield)

    live(script(), "runs", "--where=lr>1")
    assert "b: finished" in cli("watch", "runs", "--where=lr=1").out
    assert "did you mean 'lr'" in cli("watch", "runs", "--where=lrr=1", status=2).err


def test_a_whole_name_means_that_name_alone_along_its_own_axis(cli):
    with aiotb.SyncLogger("run") as logger:
        logger.define("reward", reduce=("mean", "max"), x="tokens")
        logger.scalars({"reward": 7, "tokens": 512}, 1)
    out = cli("watch", "run", "--key=reward").out
    assert "7 at 512" in out
    assert "reward/max" not in out


def test_the_deviation_of_a_single_value_is_not_drawn_as_nan(cli):
    with aiotb.SyncLogger("run") as logger:
        logger.define("reward", reduce=("mean", "std"))
        logger.series("reward", [1, 3, 1, 5, 2], [0, 0, 1, 1, 2])
    assert "nan" not in cli("watch", "run", "--key", "reward/std").out.lower()
    assert "nan" not in aiotb.read("run")._repr_html_().lower()
