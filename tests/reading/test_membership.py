"""Folders as people really have them: which files are which run, and what else lies about."""

import json
import shutil
from pathlib import Path

import pytest
import tensorboardX
from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.plugins.hparams import summary_v2 as hp

import aiotb
from aiotb.storage.local import LocalStore
from tests.support import foreign
from tests.support.runs import curve, event_files, line, log

pytestmark = pytest.mark.filterwarnings("error::aiotb.DamageWarning")


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def theirs(*folders):
    return [foreign.write(folder, [foreign.scalar("x", 0, 1)]) for folder in folders]


def ours(folder):
    with aiotb.SyncLogger(folder) as logger:
        log(logger, "x", line(0, 3))


def save(path, text):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(text)


def splits(where):
    return {name: [key.split for key in run.keys()] for name, run in aiotb.read_runs(where).items()}


def test_numbered_trainings_are_runs_and_no_splits():
    theirs("detect/train", "detect/train2", "detect/train10")
    assert splits("detect") == {"train": [None], "train2": [None], "train10": [None]}
    theirs("alone/train")
    save("alone/train/results.csv", "epoch,y\n1,2\n")
    assert splits("alone") == {"train": [None]}


def test_the_trials_below_a_schema_are_runs_and_a_rewrite_keeps_the_schema():
    schema = hp.hparams_config_pb([hp.HParam("units")], [hp.Metric("x")])
    top = foreign.write("sweep", [Event(summary=schema)])
    for units in (8, 16):
        trial = Event(summary=hp.hparams_pb({"units": units}))
        foreign.write(f"sweep/{units}", [trial])
        theirs(f"sweep/{units}/train", f"sweep/{units}/validation")
    aiotb.rewrite("sweep", "copy")
    for folder in ("sweep", "copy"):
        assert splits(folder) == {"8": ["train", "validation"], "16": ["train", "validation"]}
        assert [run.hparams["units"] for run in aiotb.read_runs(folder).values()] == [8, 16]
    assert Path("copy", top.name).read_bytes() == top.read_bytes()


@pytest.mark.parametrize(
    ("writer", "naming"), [(aiotb.SummaryWriter, "run_name"), (tensorboardX.SummaryWriter, "name")]
)
def test_a_writer_keeps_its_sub_runs_but_not_its_several_trials(writer, naming):
    with writer("one") as one, writer("many") as many:
        one.add_scalars("a/loss", {"big": 1, "small": 2}, 0)
        one.add_hparams({"lr": 1}, {"score": 1})
        for rate in (1, 2):
            many.add_hparams({"lr": rate}, {"score": rate}, **{naming: f"lr_{rate}"})
    (run,) = aiotb.read_runs("one").values()
    assert (len(run.keys()), run.hparams) == (3, {"lr": 1})
    trials = aiotb.read_runs("many")
    assert {name: run.hparams["lr"] for name, run in trials.items()} == {"lr_1": 1, "lr_2": 2}


def test_a_stray_event_file_swallows_no_run():
    theirs("runs/seed_1", "runs/seed_2/train", "runs/seed_2/val")
    ours("runs/ours")
    inner = {"ours": [None], "seed_1": [None], "seed_2": ["train", "val"]}
    foreign.write("runs", [])
    assert splits("runs") == inner
    foreign.write("runs", [foreign.scalar("x", 0, 1)], opened=200)
    assert splits("runs") == {"runs": [None]} | {f"runs/{name}": inner[name] for name in inner}


def test_finding_runs_opens_a_file_only_to_settle_a_doubt(monkeypatch):
    theirs(*(f"runs/seed_{seed}" for seed in range(20)))
    for seed in range(20):
        save(f"runs/seed_{seed}/progress.csv", "step,y\n1,2\n")
        save(f"runs/seed_{seed}/train.log", "0.5\n")
    opened, read = set(), LocalStore.read
    monkeypatch.setattr(
        LocalStore, "read", lambda self, path, *span: opened.add(path) or read(self, path, *span)
    )
    assert (len(aiotb.read_runs("runs")), opened) == (20, set())
    foreign.write("runs", [])
    assert (len(aiotb.read_runs("runs")), len(opened)) == (20, 2)


def test_console_logs_and_checkpoints_are_no_keys_and_no_runs():
    ours("runs/a")
    save("runs/a/stdout.log", "0.9\n0.8\n")
    save("runs/a/train.log", "0.9\n0.8\nTraceback (most recent call last):\n")
    save("runs/sweep.log", "1\n2\n")
    for folder in ("checkpoint-1", "best", "last"):
        save(f"runs/a/{folder}/trainer_state.json", json.dumps({"log_history": [{"step": 1}]}))
    assert splits("runs") == {"a": [None]}


def test_links_that_loop_or_repeat_change_nothing():
    (file,) = theirs("runs/b")
    links = {"latest": "b", "b/up": "..", "b/self": "self", "b/gone": "x", "b/tfevents": file.name}
    for link, target in links.items():
        Path("runs", link).symlink_to(target)
    assert splits("runs") == splits("runs/*") == {"b": [None]}
    assert splits(["runs/latest", "runs/b"]) == {"b": [None]}
    assert curve("runs/latest", "x", raw=True) == [(0, 1)]


@pytest.mark.parametrize(
    "name",
    [".{}.Ab3xYz", "._{}", "{}.1a2b3c4d.partial", "{}.6f8Ab2cD", "{}_.gstmp", ".~tmp~/{}"],
)
def test_the_files_of_a_copy_in_progress_are_passed_over(name):
    ours("runs/ours")
    theirs("runs/theirs")
    for file in event_files("runs"):
        draft = file.parent / name.format(file.name)
        draft.parent.mkdir(exist_ok=True)
        shutil.copy(file, draft)
    assert splits("runs") == {"ours": [None], "theirs": [None]}
    assert curve("runs/ours", "x", raw=True) == line(0, 3)
    assert curve("runs/theirs", "x", raw=True) == [(0, 1)]
