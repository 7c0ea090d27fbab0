import math
import warnings
from pathlib import Path

import numpy as np
import pytest
from tensorboard.compat.proto.event_pb2 import Event

import aiotb
from tests.support import foreign
from tests.support.board import tensorboard
from tests.support.buckets import Bucket
from tests.support.runs import curve, event_files, events, line, log, shown


def everything(path):
    run, found = aiotb.read(path), {}
    for key in run.keys():
        for rank in (None, *run.scalars(*key).ranks):
            series = run.scalars(*key, rank=rank)
            columns = series.steps, series.values, series.wall_times, series.counts, series.epochs
            found[key, rank] = [column.tobytes() for column in columns], series.definition
    for kind, read in {"text": run.texts, "image": run.images, "histogram": run.histograms}.items():
        found |= {(key, kind): repr(read(*key)) for key in run.keys(kind)}
    return found, run.hparams, run.definitions


def contents(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def graphs(run):
    return sorted(e.graph_def for path in event_files(run) for e in events(path) if e.graph_def)


def make_full(path):
    hparams = {"model": {"sizes": (1, 2)}, "data": Path("here"), "seed": None}
    for rank, start in ((0, 0), (1, 0), (0, 3)):
        with aiotb.SyncLogger(path, rank=rank, world_size=2, hparams=hparams) as logger:
            logger.define("reward", reduce=["mean", "max"], unit="points")
            logger.define("unused", higher_is_better=False)
            logger.scalars({"Loss": math.nan, "big": 1e39}, 2**40 + start)
            for step in range(start, 5):
                logger.epoch(step // 2)
                logger.scalar("loss", step + 10 * start, step, split="val", count=rank + 1)
                log(logger, "reward", [(step, 1), (step, 3 + rank)])
            logger.text("notes", f"from {start}", start)
            logger.histogram("weights", np.arange(9), start, split="val")
            logger.image("sample", np.zeros((3, 2, 2)), start)
            logger.flush()
            logger.scalar("loss", 99, -1 - start, split="val")


@pytest.mark.parametrize("layout", ["key", "split", "run"])
def test_the_copy_reads_as_the_source_does_which_is_untouched(cli, layout):
    make_full("source")
    before = contents("source")
    out = cli("rewrite", "source", "copy", "--layout", layout).out
    assert "Left out 6 that a restart superseded" in out
    assert everything("copy") == everything("source")
    assert contents("source") == before
    assert aiotb.read("copy").superseded == 0
    assert "late" not in cli("check", "copy").out


def test_a_copy_goes_to_a_bucket_and_back_in_many_writes(cli, monkeypatch):
    monkeypatch.setattr("aiotb.rewriting.copy._MOST_UNWRITTEN", 100)
    make_full("source")
    cli("rewrite", "source", url := f"{Bucket().url}/copy")
    cli("rewrite", url, "back")
    assert everything("back") == everything(url) == everything("source")
    assert "not empty" in cli("rewrite", "source", url, status=2).err
    assert "overlaps" in cli("rewrite", url, f"{url}/below", status=2).err


def test_tensorboard_shows_late_points_reductions_and_one_curve(cli, tmp_path):
    make_full("source")
    cli("rewrite", "source", "copy", "--layout=split")
    with tensorboard(tmp_path / "copy") as board:
        board.expect("val", "loss", [(-4, 99), (-1, 99), (0, 0), (1, 1), (2, 2), (3, 33), (4, 34)])
        board.expect(".", "reward", [(step, 2) for step in range(5)])
        board.expect("rank-1", "reward/max", [(step, 4) for step in range(5)])


def test_real_logs_read_the_same_after_a_rewrite(cli, field_files):
    for name, run in aiotb.read_runs(field_files).items():
        cli("rewrite", run.path, name)
        with warnings.catch_warnings(action="ignore"):
            if name == "burn":  # its logs have no times, and the copy must
                assert curve(name, "Loss", "train") == curve(run.path, "Loss", "train")
            else:
                assert everything(name) == everything(run.path), name
    for name in ("tf1-estimator", "tf1-keras"):
        assert graphs(name) == graphs(field_files / name) != []


def test_text_logs_become_event_files_rank_by_rank(cli):
    for rank in range(2):
        with aiotb.SyncLogger("source", rank=rank, world_size=2, output="text") as logger:
            log(logger, "loss", line(0, 3, rank), split="train")
    assert list(aiotb.read_runs("source")) == ["source"]
    cli("rewrite", "source", "copy", "--to-step=1")
    assert shown("copy") == {
        ("train", "loss"): line(0, 2, 0),
        ("rank-1/train", "loss"): line(0, 2, 1),
    }


def test_merging_interleaves_by_step(cli):
    one = foreign.write("source", [foreign.scalar("x", step, step) for step in (1, 3)])
    two = foreign.write("source", [foreign.scalar("x", 2, 2)], opened=200)
    cli("rewrite", one, two, "of-files")
    cli("rewrite", "source", "of-folder", "--merge")
    assert shown("of-files") == shown("of-folder") == {(".", "x"): [(1, 1), (2, 2), (3, 3)]}
    assert "Left out 1 that" in cli("rewrite", "source", "restarted").out
    assert curve("restarted", "x") == [(1, 1), (2, 2)]


def test_keys_are_renamed_and_dropped_and_steps_trimmed(cli):
    with aiotb.SyncLogger("source") as logger:
        logger.define("env/reward", reduce=["mean", "min", "max"])
        for name in ("env/reward", "envy", "debug/a", "debug/b/c", "los"):
            log(logger, name, line(0, 5))
    edits = ["--rename=env=game", "--rename=los=loss", "--drop=debug", "--drop=env/reward/min"]
    cli("rewrite", "source", "copy", *edits, "--from-step=1", "--to-step=3")
    names = ["envy", "game/reward", "game/reward/max", "loss"]
    assert shown("copy") == {(name, name): line(1, 4) for name in names}
    assert aiotb.read("copy").keys() == [(name, None) for name in names]


def test_what_is_not_understood_is_kept_and_damage_is_not(cli):
    unknown = Event(wall_time=5, step=3).SerializeToString() + b"\xfa\xf0\x04\x03new"
    mixed = foreign.scalar("x", 1, 1)
    mixed.summary.value.add(tag="odd", node_name="node")
    curves = [Event(step=s, summary={"value": [{"tag": "pr", "tensor": {}}]}) for s in (0, 2)]
    curves[0].summary.value[0].metadata.plugin_data.plugin_name = "unheard of"
    kept = [Event(graph_def=b"graph"), Event(log_message={"message": "hi"}), unknown]
    about = {"plugin_data": {"plugin_name": "hparams", "content": b"\xff"}}
    unreadable = Event(summary={"value": [{"tag": "_hparams_/experiment", "metadata": about}]})
    path = foreign.write("source/eval", [*kept, b"\xff", unreadable, mixed, *curves])
    path.write_bytes(path.read_bytes() + b"garbage" * 9)
    assert "damaged" in cli("rewrite", "source", "copy", "--from-step=1").err
    cli("check", "copy")
    (copied,) = [list(events(each)) for each in event_files("copy/eval")]
    assert all((Event.FromString(e) if isinstance(e, bytes) else e) in copied for e in kept)
    values = {value.tag: value for event in copied for value in event.summary.value}
    assert values["odd"].node_name == "node"
    assert values["pr"].metadata.plugin_data.plugin_name == "unheard of"
    assert shown("copy") == {("eval", "x"): [(1, 1)]}


def test_embeddings_are_copied(cli):
    with aiotb.SummaryWriter("source") as writer:
        writer.add_embedding(np.eye(2), metadata=["a", "b"])
    cli("rewrite", "source", "copy")
    source, copy = (
        {
            path.parts[1:]: data
            for path, data in contents(run).items()
            if "tfevents" not in path.name and path.suffix != ".journal"
        }
        for run in ("source", "copy")
    )
    assert len(source) == 3
    assert copy == source


def test_a_nested_run_is_left_out_by_name(cli):
    for path, name in {"outer/source": "x", "outer/source/inner": "y"}.items():
        with aiotb.SyncLogger(path) as logger:
            logger.scalar(name, 1, 0)
    assert "inner is left out" in cli("rewrite", "outer/source", "copy").err
    assert aiotb.read("copy").keys() == [("x", None)]
    assert cli("rewrite", "outer/source/inner", "other").err == ""


def test_a_reduction_that_changed_between_attempts_is_told_and_no_point_is_lost(cli):
    with aiotb.SyncLogger("source") as logger:
        log(logger, "x", [(0, 1), (0, 3)])
    with aiotb.SyncLogger("source") as logger:
        logger.define("x", reduce="sum")
        log(logger, "x", [(1, 5), (1, 7)])
    assert "'x' was not always logged with the same reduce=" in cli("rewrite", "source", "copy").err
    assert curve("copy", "x") == [(0, 4), (1, 12)]
    assert curve("copy", "x", raw=True) == curve("source", "x", raw=True)


def test_a_copy_can_be_resumed(cli):
    foreign.write("source", [foreign.scalar("x", step, value) for step, value in line(0, 5)])
    cli("rewrite", "source", "copy", "--layout=key")
    with aiotb.SyncLogger("copy") as logger:
        logger.scalar("x", 9, 2)
    assert curve("copy", "x") == [*line(0, 2), (2, 9)]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["source"], "overlaps"),
        (["source/new"], "overlaps"),
        (["link/new"], "overlaps"),
        (["."], "overlaps"),
        (["full"], "not empty"),
        (["new", "--rename=los=x"], "did you mean 'loss'"),
        (["new", "--rename=loss"], "OLD=NEW"),
        (["new", "--rename=l*=x"], "is a glob"),
        (["new", "--rename=note=loss"], "same place"),
        (["new", "--layout=run"], "same place"),
        (["new", "--from-step=2", "--to-step=1"], "is after"),
    ],
)
def test_a_refusal_writes_nothing(cli, tmp_path, arguments, message):
    with aiotb.SyncLogger("source") as logger:
        logger.scalar("loss", 1, 0, split="val")
        logger.scalar("val/loss", 1, 0)
        logger.text("note", "text", 0, split="val")
    Path("link").symlink_to("source")
    Path("full").mkdir()
    Path("full/thesis.txt").write_text("mine")
    before = sorted(tmp_path.rglob("*"))
    assert message in cli("rewrite", "source", *arguments, status=2).err
    assert sorted(tmp_path.rglob("*")) == before


def test_a_folder_of_runs_is_rewritten_run_by_run(cli):
    make_full("runs/ours")
    for seed in range(2):
        foreign.write(f"runs/theirs/{seed}", [foreign.scalar("x", 1, seed)])
    assert "of 3 runs" in cli("rewrite", "runs", "tidy", "--rename=x=y").out
    assert list(aiotb.read_runs("tidy")) == ["ours", "theirs/0", "theirs/1"]
    assert everything("tidy/ours") == everything("runs/ours")
    assert [curve(f"tidy/theirs/{seed}", "y") for seed in range(2)] == [[(1, 0)], [(1, 1)]]


def test_the_library_takes_what_the_command_takes(tmp_path):
    sources = [tmp_path / "a", tmp_path / "b"]
    for start, source in enumerate(sources):
        with aiotb.SyncLogger(source) as logger:
            log(logger, "x", [(start, 1), (start + 2, 2)])
            log(logger, "debug", line(0, 2))
    done = aiotb.rewrite(sources, tmp_path / "both", rename={"x": "y"}, drop="debug", to_step=2)
    assert (done.runs, done.points, done.superseded) == (1, 3, 0)
    assert shown(tmp_path / "both") == {("y", "y"): [(0, 1), (1, 1), (2, 2)]}
    with pytest.raises(ValueError, match="from_step=2 is after to_step=1"):
        aiotb.rewrite(sources[0], tmp_path / "new", from_step=2, to_step=1)


def test_a_store_of_mlflows_keeps_its_names_its_statuses_and_its_labels(tmp_path):
    for run_id, name, status in ("a" * 32, "wide", 3), ("b" * 32, "deep", 4):
        files = {
            "meta.yaml": f"run_id: {run_id}\nrun_name: {name}\nstatus: {status}\n",
            "metrics/loss": "1700000000000 0.5 0\n1700000009000 0.25 1\n",
            "params/lr": "0.1",
            "tags/mlflow.runName": name,
        }
        for path, text in files.items():
            (file := tmp_path / "mlruns/1" / run_id / path).parent.mkdir(
                parents=True, exist_ok=True
            )
            file.write_text(text)
    aiotb.label(tmp_path / "mlruns/1" / ("a" * 32), add="best")
    aiotb.rewrite(tmp_path / "mlruns/1", tmp_path / "copy")

    def described(folder):
        return {
            name: (run.status, run.labels, run.hparams, run.scalars("loss", x="time").x.tolist())
            for name, run in aiotb.read_runs(folder).items()
        }

    assert described(tmp_path / "copy") == described(tmp_path / "mlruns/1")
    assert described(tmp_path / "copy") == {
        "deep": ("failed", (), {"lr": 0.1}, [0, 9]),
        "wide": ("finished", ("best",), {"lr": 0.1}, [0, 9]),
    }
