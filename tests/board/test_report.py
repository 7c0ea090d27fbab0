"""What a report holds, and what it must not. The browser's tests look at it."""

import base64
import gzip
import html
import json
import math
import re
from pathlib import Path

import numpy as np
import pytest
import tensorboardX

import aiotb
from aiotb.board import report
from aiotb.cli import main
from tests.support.aiotb_board import LocalBoard


class Page:
    def __init__(self, text):
        self.text = text
        self.drawn = json.loads(re.search(r'id="drawn">(.*?)</script>', text)[1])
        self.charts = {
            chart["title"]: json.loads(gzip.decompress(base64.b64decode(chart["packed"])))
            for chart in self.drawn["charts"]
        }
        self.everything = text + json.dumps(self.charts)

    def words(self, section):
        found = re.search(f'<section id="{section}">(.*?)</section>', self.text, re.DOTALL)[1]
        return " ".join(html.unescape(re.sub("<.*?>", " ", found)).split())

    def curves(self, title):
        return {curve["line"]: curve["y"] for curve in self.charts[title]["curves"]}


def written(*arguments):
    assert main(["report", "runs", *arguments]) == 0
    return Page(Path("report.html").read_text())


@pytest.fixture
def sweep():
    for lr in (0.1, 0.2):
        for seed in range(3):
            hparams = {"lr": lr, "seed": seed, "dataset": "unreleased-set"}
            with aiotb.SyncLogger(f"runs/lr{lr}-s{seed}", hparams=hparams) as logger:
                logger.series("reward", [0, 9, 10 * lr + seed / 8], range(3))
                logger.series("internal", [1, 2, 3], range(3))


def test_it_ranks_as_compare_does_and_draws_the_same_groups(sweep, capsys):
    flags = ["--key=reward", "--over=seed", "--baseline=lr=0.1"]
    page = written(*flags)
    main(["compare", "runs", *flags])
    leaderboard = page.words("leaderboard")
    assert "lr=0.2 2.125 ± 0.12 +1 [0.72, 1.28] better" in leaderboard
    assert capsys.readouterr().out.splitlines()[-1] in leaderboard
    assert page.curves("reward") == {"lr=0.2": [0, 9, 2.125], "lr=0.1": [0, 9, 1.125]}
    assert "lr0.2-s2 2.25 finished 2 0.2 2" in page.words("each-run")


def test_it_takes_the_flags_of_plot(sweep):
    page = written("-kreward", "--band", "--smooth=0.5", "--x-range=2:", "--y-range=:5", "--log")
    assert page.curves("reward") == {"6 runs": pytest.approx([6, (4.5 + 1.625) / 1.75])}
    assert page.drawn["charts"][0]["choices"] == {"log": True, "high": 5}
    assert page.drawn["range"] == [2, None]


def test_it_holds_nothing_that_was_not_selected(sweep, tmp_path):
    aiotb.label("runs/lr0.2-s0", note="for nobody's eyes")
    page = written("--key=reward", "--where=lr=0.1")
    for unwanted in ("lr0.2", "nobody", "unreleased-set", str(tmp_path), '"internal"', ">internal"):
        assert unwanted not in page.everything


def test_the_boards_report_is_of_the_ticked_runs_and_its_charts(sweep):
    aiotb.label("runs/lr0.2-s0", note="for nobody's eyes")
    query = {"names": ["reward"], "metrics": [["reward", None]], "hide": ["lr0.2-s0"]}
    query |= {"charts": {"reward": {"seeds": True}, "internal": {"low": 1}}}
    board = LocalBoard("runs")
    for grouping, last in (({}, 2.25), ({"over": ["seed"]}, 2.1875)):
        page = Page(board.client.post("/data/plugin/aiotb/report", json=query | grouping).text)
        assert next(iter(page.curves("reward").values()))[-1] == last
        for unwanted in ("lr0.2-s0", "nobody", '"internal"'):
            assert unwanted not in page.everything
    assert board.ask("report", **query, only=[]) == {"problem": "no run is ticked"}


def test_it_holds_no_secret_of_another_tools_runs():
    for seed in range(2):
        secret = f"hunter{seed}hunter"
        with tensorboardX.SummaryWriter(f"runs/seed={seed},api_key={secret}") as writer:
            hparams = {"password": secret, "url": f"https://me:{secret}@host/{seed}"}
            writer.add_hparams(hparams, {"loss": math.nan}, name=".")
    aiotb.label(f"runs/seed=1,api_key={secret}", add=[f"token={secret}"], note=f"secret={secret}")
    page = written()
    assert "https://***@host/1" in page.words("leaderboard")
    assert len(page.curves("loss")) == 2
    assert not re.search(r"hunter\d", page.everything)


def test_it_tells_why_runs_failed_and_what_was_noted(sweep):
    with pytest.raises(MemoryError), aiotb.SyncLogger("runs/big") as logger:  # noqa: PT012
        logger.scalar("reward", 0, 7)
        raise MemoryError("tried to allocate 2 GiB")
    with aiotb.SyncLogger("runs/wild") as logger:
        logger.scalar("reward", math.nan, 0)
    aiotb.label("runs/lr0.2-s2", add=["keeper"], note="The one for the paper.")
    page = written()
    assert "big failed MemoryError: tried to allocate 2 GiB" in page.words("what-went-wrong")
    assert "wild diverged It has diverged" in page.words("what-went-wrong")
    assert page.words("notes") == "Notes lr0.2-s2 keeper The one for the paper."


def test_long_curves_share_the_room_and_keep_their_spikes(monkeypatch):
    monkeypatch.setattr(report, "_MOST_BYTES", 0)
    monkeypatch.setattr(report, "_LEAST_ROOM", 40_000)
    for run in range(5):
        with aiotb.SyncLogger(f"runs/{run}") as logger:
            for name in ("a", "b"):
                values = np.random.default_rng(run).random(20_000)
                values[777] = 40
                logger.series(name, values, range(len(values)))
    page = written("--smooth=0.9")
    assert 20_000 < sum(len(chart["packed"]) for chart in page.drawn["charts"]) <= 40_000
    assert all(max(curve["raw"]) == 40 for curve in page.charts["a"]["curves"])


def test_many_keys_are_cut_short_unless_all_are_asked_for():
    with aiotb.SyncLogger("runs/a") as logger:
        logger.scalars({f"key{number}": 1 for number in range(59)} | {"reward": 1}, 0)
    page = written()
    assert (next(iter(page.charts)), len(page.charts)) == ("reward", 48)
    assert "The first 48 of 60 keys" in page.words("charts")
    assert len(written("--all").charts) == 60


def test_a_run_with_no_curve_still_has_its_row():
    aiotb.SyncLogger("runs/idle").close()
    page = written()
    assert "idle empty finished" in page.words("leaderboard")
    assert "no curve to draw" in page.words("charts")


@pytest.mark.parametrize(
    ("flag", "cause"),
    [("-oa.pdf", "must end in .html"), ("-krewrd", "'reward'"), ("--bins=3", "is for bands")],
)
def test_a_slip_is_told_and_nothing_is_written(sweep, capsys, flag, cause):
    assert main(["report", "runs", flag]) == 2
    assert cause in capsys.readouterr().err
    assert [path.name for path in Path().iterdir()] == ["runs"]
