import csv
import html
import io
import json
import re

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from tensorboard.plugin_util import markdown_to_safe_html

import aiotb
from aiotb.cli import main
from aiotb.format import media

ROWS = [
    {"prompt": "3*4*5?", "completion": "3*4*5\n= 60.<|im_end|>", "reward": 1.0, "step": 2**70},
    {"prompt": "=1+1", "completion": "\x1b[2J\ud800", "reward": None, "kept": True},
]


@pytest.fixture
def run(tmp_path):
    with aiotb.SyncLogger(tmp_path / "run") as logger:
        logger.scalar("loss", 1, 0)
        logger.table("samples", [{"prompt": "older"}], 1)
        logger.table("samples", ROWS, 5)
    return tmp_path / "run"


def test_rows_come_back_exactly_and_a_rewrite_keeps_them(run, tmp_path):
    aiotb.rewrite(run, tmp_path / "copy", layout="run")
    for path in (run, tmp_path / "copy"):
        assert aiotb.read(path).keys("table") == [("samples", None)]
        latest = aiotb.read(path).tables("samples")[-1]
        assert (latest.step, repr(latest.value)) == (5, repr(ROWS))


@pytest.mark.parametrize("shape", [dict, pd.DataFrame])
def test_columns_and_frames_are_taken_at_the_call(tmp_path, shape):
    columns = {"n": np.array([1, 2]), "ok": np.array([True, False]), "text": ["a", "b"]}
    with aiotb.SyncLogger(tmp_path) as logger:
        logger.table("t", shape(columns), 0)
        columns["n"][0] = 9
    expected = [{"n": 1, "ok": True, "text": "a"}, {"n": 2, "ok": False, "text": "b"}]
    assert repr(aiotb.read(tmp_path).tables("t")[0].value) == repr(expected)


@pytest.mark.parametrize(
    ("rows", "kind", "words"),
    [
        ([{"ids": [1, 2]}], TypeError, "column 'ids' holds a list"),
        ([{"raw": b""}], TypeError, "column 'raw' holds a bytes"),
        ({"at": np.array([1], "M8[ns]")}, TypeError, "column 'at' holds a datetime64"),
        ({"a": "text"}, TypeError, "column 'a' must be a list"),
        ({"a": [1], "b": []}, ValueError, "differ in length"),
        ([[1, 2]], TypeError, "each row must be a mapping"),
        ([{str(n): 0} for n in range(1001)], ValueError, "1,000,000 cells"),
    ],
)
def test_bad_tables_are_refused(tmp_path, rows, kind, words):
    with aiotb.SyncLogger(tmp_path) as logger, pytest.raises(kind, match=words):
        logger.table("t", rows, 0)
    assert logger.stats().accepted == 0


@given(st.lists(st.sampled_from([*"\\`*_{}[]()<>#+-.!|&=~:;1aé \n", "<b>", "&lt;", "```"])))
def test_tensorboards_markdown_leaves_a_cell_as_written(pieces):
    text = "".join(pieces).rstrip(" ")
    [value] = media.table([{"cell": text}]).encode("t").summary.value
    page = markdown_to_safe_html(value.tensor.string_val[1])
    seen = html.unescape(re.sub("</?p>", "", page).replace("<br>", "\n"))
    assert seen.replace("\xa0", " ") == text


@pytest.mark.parametrize(
    "rows",
    [
        [{"n": n, "text": "- x.y(z) <b>\n" * 80} for n in range(1000)],
        [{"text": "回答 ответ 😀" * 100_000}],
        [{"n": n, "half": n / 2} for n in range(40_000)],
        [{f"column {n}": "x" * 30 for n in range(20_000)}],
    ],
    ids=["code", "one cell", "numbers", "wide"],
)
def test_a_large_table_is_stored_whole_in_under_twice_its_size(tmp_path, rows):
    with aiotb.SyncLogger(tmp_path) as logger:
        logger.table("t", rows, 0)
    assert aiotb.read(tmp_path).tables("t")[0].value == rows
    [file] = tmp_path.rglob("*tfevents*")
    assert file.stat().st_size < 2 * len(json.dumps(rows, ensure_ascii=False).encode())


def test_tensorboard_gets_the_beginning_of_a_large_table_and_is_told_so():
    rows = [{"n": n, "text": "x" * 5000} for n in range(1000)]
    [value] = media.table(rows).encode("t").summary.value
    _, first, *others, note = np.reshape(
        [text.decode() for text in value.tensor.string_val], (-1, 2)
    )
    assert first.tolist() == ["0", "x" * 2000 + "…"]
    assert len(others) > 50
    assert "1,000 rows" in note[0]


def test_show_prints_the_latest_table_harmlessly(run, capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "120")
    assert main(["show", str(run), "--key", "samples"]) == 0
    out = capsys.readouterr().out
    assert "= 60.<|im_end|>" in out
    assert r"\x1b[2J" in out
    assert "older" not in out


def test_export_writes_tables_in_each_format(run, tmp_path, capsys):
    assert main(["export", str(run), "--key", "samples"]) == 0
    rows = list(csv.DictReader(io.StringIO(capsys.readouterr().out)))
    assert [row["prompt"] for row in rows] == ["older", "3*4*5?", "'=1+1"]
    assert rows[1]["completion"] == ROWS[0]["completion"]
    assert (rows[1]["step"], rows[1]["cell/step"]) == ("5", str(2**70))
    for name in ("t.jsonl", "t.parquet"):
        assert main(["export", str(run), "--tables", "-o", str(tmp_path / name)]) == 0
    assert json.loads((tmp_path / "t.jsonl").read_text().splitlines()[2])["kept"] is True
    assert pd.read_parquet(tmp_path / "t.parquet")["reward"][1] == 1
    assert main(["export", str(run)]) == 0
    assert "--tables" in capsys.readouterr().err
