import csv
import io
import json
import math

import numpy as np
import pandas
import pytest

import aiotb
from tests.support.runs import line, log

READERS = {
    "csv": lambda path: pandas.read_csv(path, dtype={"value": str}),
    "jsonl": lambda path: pandas.DataFrame(map(json.loads, path.read_text().splitlines())),
    "parquet": pandas.read_parquet,
}


@pytest.mark.parametrize("kind", READERS)
def test_every_point_is_exact(cli, tmp_path, monkeypatch, kind):
    monkeypatch.setattr("aiotb.queries.export._CELLS_AT_ONCE", 40_000)
    values = np.random.default_rng(0).normal(size=15_000)
    values[:5] = math.nan, math.inf, -math.inf, 1e39, 5e-324
    steps = np.arange(15_000) + 2**62
    with aiotb.SyncLogger("run") as logger:
        logger.epoch(2)
        logger.series('a,"b" 100%', values, steps, split="val", count=3, wall_time=0.1)
        logger.scalar("other", 1, 0)
    assert cli("export", "run", "-k", "a*", "-o", f"out.{kind}") == (0, "", "")
    table = READERS[kind](tmp_path / f"out.{kind}")
    np.testing.assert_array_equal(table.pop("value").map(float), values)
    np.testing.assert_array_equal(table.pop("step"), steps)
    np.testing.assert_allclose(table.pop("x"), steps)
    assert table.drop_duplicates().to_numpy().tolist() == [
        ["run", 'a,"b" 100%', "val", 0, 0.1, 3, 2, "step"]
    ]


def test_no_formula_reaches_a_csv(cli):
    names = ["\t=1", " =1", "+1", "-1", "=cmd()", "@a"]
    with aiotb.SyncLogger("=run") as logger:
        logger.scalars(dict.fromkeys(names, -1), -2, split="=s")
    table = list(csv.reader(io.StringIO(cli("export", "=run").out)))[1:]
    assert [row[:6] for row in table] == [
        ["'=run", f"'{n}", "'=s", "0", "-2", "-1.0"] for n in names
    ]


def test_raw_has_each_rank_and_what_a_restart_superseded(cli):
    for rank, value in ((0, 9), (1, 3), (0, 1)):
        with aiotb.SyncLogger("run", rank=rank, world_size=2) as logger:
            logger.define("x", reduce=["mean", "max"])
            logger.scalar("x", value, 0)

    def exported(*options):
        out = cli("export", "run", "--format=jsonl", *options).out
        return [
            (row["name"], row["rank"], row["value"]) for row in map(json.loads, out.splitlines())
        ]

    assert exported() == [("x", None, 2), ("x/max", None, 3)]
    assert exported("--raw") == [("x", 0, 9), ("x", 0, 1), ("x", 1, 3)]


def test_json_lines_go_through_a_url_and_back_into_a_run(cli):
    with aiotb.SyncLogger("run") as logger:
        logger.scalar("step", -math.inf, 2**63 - 1)
        log(logger, "loss", line(0, 3), split="val", count=2)
    cli("export", "run", "-o", "memory://exports/run.jsonl")
    assert cli("ingest", "copy", "memory://exports/run.jsonl").err == ""
    pandas.testing.assert_frame_equal(aiotb.read("copy").to_pandas(), aiotb.read("run").to_pandas())


@pytest.mark.parametrize(
    ("path", "options", "is_mixed"),
    [("runs", [], True), ("runs/a", ["--raw"], True), ("runs/a", [], False)],
)
def test_ingest_tells_when_it_mixes_exported_runs_or_ranks(cli, path, options, is_mixed):
    for step, (run, rank) in enumerate([("a", 0), ("a", 1), ("b", 0)]):
        with aiotb.SyncLogger(f"runs/{run}", rank=rank, world_size=2) as logger:
            logger.scalars({"x": 1, f"only {rank}": 1}, step)
    cli("export", path, *options, "-o", "points.jsonl")
    assert cli("ingest", "copy", "points.jsonl").err.count("mixed into one curve") == is_mixed


@pytest.fixture
def along_tokens(cli):
    with aiotb.SyncLogger("runs/a") as logger:
        logger.define("accuracy", x="tokens")
        logger.series("tokens", [100, 250], [0, 10])
        logger.series("accuracy", [0.5, math.nan], [5, 10], split="val")
        logger.series("run", [1, 2], [0, 0])
    with aiotb.SyncLogger("runs/b") as logger:
        logger.scalar("accuracy", 0.25, 3, split="val")


def test_the_axis_is_a_column(cli, along_tokens):
    def places(*options):
        rows = csv.DictReader(io.StringIO(cli("export", "runs", "-k", "accuracy", *options).out))
        return [(row["x_name"], row["x"]) for row in rows]

    assert places() == [("tokens", "100.0"), ("tokens", "250.0"), ("step", "3")]
    assert places("--x", "tokens")[-1] == ("tokens", "")
    assert "did you mean 'tokens'" in cli("export", "runs", "--x", "token", status=2).err


def test_a_wide_export_tells_nan_from_no_point(cli, along_tokens, monkeypatch):
    monkeypatch.setattr("aiotb.queries.export._CELLS_AT_ONCE", 8)
    assert cli("export", "runs", "--wide").out.splitlines() == [
        "run,step,accuracy (val),key/run,tokens",
        "a,0,,1.0,100.0",
        "a,0,,2.0,",
        "a,5,0.5,,",
        "a,10,nan,,250.0",
        "b,3,0.25,,",
    ]
    cli("export", "runs", "--wide", "-k", "accuracy", "-o", "wide.parquet")
    table = pandas.read_parquet("wide.parquet")
    assert list(table) == ["run", "step", "tokens", "accuracy (val)"]
    np.testing.assert_equal(table["tokens"].to_numpy(), [100, 250, math.nan])


def test_a_trace_of_one_rank_has_no_other(cli):
    for rank in range(2):
        with aiotb.SyncLogger("ranks", rank=rank, world_size=2) as logger, logger.timer("a", 0):
            pass
    events = json.loads(cli("export", "ranks", "--trace", "--rank=1").out)["traceEvents"]
    assert [e["args"]["name"] for e in events if e["name"] == "process_name"] == ["ranks, rank 1"]
