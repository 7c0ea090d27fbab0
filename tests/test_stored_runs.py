"""A run that was stored in each format keeps opening, whole. Never regenerate a fixture."""

import json
import math
import shutil
from pathlib import Path

import pytest

import aiotb
from tests.support.runs import curve

FIXTURES = Path(__file__).parent / "fixtures"
since_format_2 = pytest.mark.parametrize("release", ["format-2", "format-3"])


@pytest.mark.parametrize("layout", ["key", "split", "run"])
def test_format_1(layout):
    path = FIXTURES / "format-1" / layout
    run = aiotb.read(path)
    assert run.keys() == [
        ("exact", None),
        ("loss", "train"),
        ("ranked", None),
        ("reward", None),
        ("reward/max", None),
    ]
    loss = run.scalars("loss", "train")
    assert (loss.steps.tolist(), loss.values.tolist()) == (
        [0, 1, 2, 3, 4],
        [0.1, 1.1, 2.1, 3.2, 4.3],
    )
    assert (loss.epochs.tolist(), loss.late, loss.superseded) == ([1, 1, 1, 2, 2], 1, 3)
    assert curve(path, "exact") == [(-(2**63), 16777217), (0, -math.inf), (2**63 - 1, 1e300)]
    assert run.scalars("exact").wall_times.tolist() == [1.5, 2.5, 3.5]
    assert (curve(path, "reward"), curve(path, "reward/max")) == ([(7, 2.5)], [(7, 3)])
    assert (curve(path, "ranked"), curve(path, "ranked", rank=1)) == ([(0, 2.5)], [(0, 3)])
    defined = aiotb.Definition("reward", ("mean", "max"), 1, "points", "Return", True)
    assert run.definitions == {"reward": defined}
    assert run.hparams == {"data": {"root": Path("digits"), "size": (8, 8)}, "seeds": [1, None]}
    assert [text.value for text in run.texts("note")] == ["héllo"]
    assert [histogram.value.count for histogram in run.histograms("weights")] == [3]


@pytest.mark.parametrize("layout", ["key", "split", "run"])
def test_a_position_of_format_1_still_rewinds(tmp_path, layout):
    path = shutil.copytree(FIXTURES / "format-1" / layout, tmp_path / "run")
    position = json.loads((path / "position.json").read_text())
    aiotb.SyncLogger(path, layout=layout, world_size=2, rewind_to=position).close()
    assert curve(path, "loss", "train") == [(0, 0.1), (1, 1.1), (2, 2.1)]


def test_resuming_a_run_of_format_1_warns_of_other_hparams(tmp_path, caplog):
    path = shutil.copytree(FIXTURES / "format-1" / "key", tmp_path / "run")
    hparams = aiotb.read(path).hparams | {"lr": 0.1}
    aiotb.SyncLogger(path, world_size=2, hparams=hparams).close()
    assert "with other hparams: lr was not set and is 0.1. " in caplog.text


def test_summary_writer_and_text_output_of_format_1():
    assert curve(FIXTURES / "format-1" / "summary-writer", "loss") == [(1, 0.1), (2, 0.2)]
    series = aiotb.read(FIXTURES / "format-1" / "text").scalars("Top 1", "train")
    assert series.by_epoch().values.tolist() == [0.875]


@since_format_2
@pytest.mark.parametrize("layout", ["key", "split", "run"])
def test_later_formats(release, layout):
    path = FIXTURES / release / layout
    run = aiotb.read(path)
    loss = [(0, 0.5), (1, 10), (2, 2.5), (3, 3.5), (4, 40), (5, 50)]
    assert curve(path, "loss", "train") == loss
    assert run.scalars("loss", "train").epochs.tolist() == [1, 2, 1, 1, 2, 2]
    assert len(curve(path, "loss", "train", raw=True)) == 18
    assert curve(path, "reward/math") == [(0, 2), (1, 5), (2, 7)]
    assert curve(path, "reward/math/std")[0] == (0, math.sqrt(2))
    assert run.definitions["reward/math"].x == "tokens"
    assert curve(path, "accuracy", "eval") == [(4, 0.5)]
    assert [table.value for table in run.tables("samples")] == [[{"prompt": "1+1", "score": 1}]]
    assert (run.hparams, run.status) == ({"lr": 0.1}, "finished")
    assert [attempt.rank for attempt in run.attempts] == [1, 0, 0, 0, 0, 0]


@since_format_2
@pytest.mark.parametrize("layout", ["key", "split", "run"])
def test_a_position_of_a_later_format_still_rewinds(tmp_path, release, layout):
    path = shutil.copytree(FIXTURES / release / layout, tmp_path / "run")
    position = json.loads((path / "position.json").read_text())
    aiotb.SyncLogger(path, layout=layout, rewind_to=position).close()
    assert curve(path, "loss", "train") == [(0, 0.5), (1, 10), (2, 2.5), (3, 3.5), (4, 40)]
    assert curve(path, "accuracy", "eval") == [(4, 0.5)]


@since_format_2
def test_summary_writer_of_a_later_format(release):
    with pytest.warns(UserWarning, match="restarts 'loss'"):
        found = curve(FIXTURES / release / "summary-writer", "loss")
    assert found == [(0, 1), (1, 1), (2, 2), (3, 3)]


def test_what_format_3_adds():
    runs = aiotb.read_runs(FIXTURES / "format-3" / "reused")
    latest, earlier = runs["reused"], runs["reused@2"]
    assert (latest.hparams, latest.labels) == ({"lr": 10, "password": "***"}, ())
    assert curve(latest.path, "loss") == [(0, 100), (1, 101)]
    assert curve(latest.path, "system/rss_bytes") == [(0, 1024)]
    assert (earlier.labels, earlier.note) == (("baseline",), "no warm-up")
    assert curve(earlier.path, "loss") == [(0, 0.5), (1, 1.5), (2, 12), (3, 13), (4, 14)]
    assert [table.value for table in earlier.tables("samples")] == [[{"prompt": "héllo"}]]
