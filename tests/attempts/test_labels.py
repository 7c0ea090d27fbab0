"""Labels and notes: what people say about a run, beside what it logged."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

import aiotb
from aiotb.attempts.labels import Change, Changes
from aiotb.cli import main
from aiotb.reading.opened import open_run
from aiotb.storage import store_at
from tests.support.runs import curve, line, log


def write(path, **options):
    with aiotb.SyncLogger(path, **options) as logger:
        log(logger, "loss", line(0, 3))
    return path


def said_of(path):
    run = aiotb.read(path)
    return run.labels, run.note


@pytest.fixture(params=["disk", "bucket"])
def place(request, tmp_path):
    return str(tmp_path) if request.param == "disk" else f"memory://labels/{tmp_path.name}"


def test_labels_and_a_note_come_and_go_and_nothing_else_changes(place):
    run = write(f"{place}/a", hparams={"lr": 1})
    assert said_of(run) == ((), None)
    aiotb.label(run, add=["wrong", " baseline ", "10"], note="no warm-up")
    aiotb.label(run, remove="wrong")
    assert said_of(run) == (("10", "baseline"), "no warm-up")
    aiotb.label(run, note="", add="wrong")
    assert said_of(run) == (("10", "baseline", "wrong"), None)
    (found,) = aiotb.read_runs(place).values()
    assert (found.status, found.hparams, len(found.attempts)) == ("finished", {"lr": 1}, 1)
    assert found.labels == ("10", "baseline", "wrong")
    assert curve(run, "loss") == line(0, 3)


def test_a_live_run_takes_a_label_and_keeps_it_through_a_resume(tmp_path):
    with aiotb.SyncLogger(tmp_path) as logger:
        logger.flush()
        aiotb.label(tmp_path, add="live")
        assert aiotb.read(tmp_path).status == "running"
    assert said_of(write(tmp_path)) == (("live",), None)


def test_people_who_label_at_once_lose_nothing(place):
    run, labels = write(f"{place}/a"), [f"{number:02}" for number in range(24)]
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda each: aiotb.label(run, add=each), labels))
    assert aiotb.read(run).labels == tuple(labels)


def test_two_notes_of_which_neither_saw_the_other_are_both_kept(tmp_path):
    write(tmp_path)
    for name, note in ("0000000a", "mine"), ("0000000b", "yours"):
        (tmp_path / f".000001.{name}.label").write_text(json.dumps({"note": note}))
    assert aiotb.read(tmp_path).note == "mine\nyours"
    aiotb.label(tmp_path, note="ours")
    assert aiotb.read(tmp_path).note == "ours"


def test_a_folder_stands_for_its_runs_and_a_run_for_itself_alone(tmp_path):
    for name in "a", "a/inner", "b":
        write(tmp_path / name)
    aiotb.label(tmp_path, add="all")
    aiotb.label(tmp_path / "a", add="outer")
    labels = {name: run.labels for name, run in aiotb.read_runs(tmp_path).items()}
    assert labels == {"a": ("all", "outer"), "a/inner": ("all",), "b": ("all",)}


def test_each_metric_file_of_a_folder_has_labels_of_its_own(place):
    for name in "a.csv", "b.csv", "run/metrics.csv":
        store_at(place).put(name, b"step,loss\n0,1\n1,0.5\n")
    aiotb.label(f"{place}/a.csv", add="first")
    assert [aiotb.read(f"{place}/{name}.csv").labels for name in "ab"] == [("first",), ()]
    aiotb.label(f"{place}/run/metrics.csv", add="file")
    aiotb.label(f"{place}/run", add="folder")
    assert said_of(f"{place}/run") == said_of(f"{place}/run/metrics.csv")
    assert said_of(f"{place}/run") == (("file", "folder"), None)


def test_a_group_and_a_job_type_are_kept_beside_the_labels(tmp_path):
    Changes(store_at(write(tmp_path))).add(Change(["cv"], group="g", job_type="eval"))
    aiotb.label(tmp_path, note="n")
    assert open_run(tmp_path).labelling == (("cv",), "n", "g", "eval")


@pytest.mark.parametrize(
    ("arguments", "error", "cause"),
    [
        ({"add": 3}, TypeError, "a label must be a str, not int"),
        ({"add": " "}, ValueError, "cannot be empty"),
        ({"add": "a", "remove": "a"}, ValueError, "both added and removed"),
        ({"note": "x" * 100_001}, ValueError, "100,000 characters"),
    ],
)
def test_an_unfit_change_is_refused(tmp_path, arguments, error, cause):
    with pytest.raises(error, match=cause):
        aiotb.label(write(tmp_path), **arguments)
    assert not list(tmp_path.glob("*.label"))


def test_a_mistyped_place_labels_no_run_and_makes_no_folder(tmp_path):
    with pytest.raises(FileNotFoundError, match="no run at"):
        aiotb.label([write(tmp_path / "a"), tmp_path / "b"], add="x")
    assert said_of(tmp_path / "a") == ((), None)
    assert not (tmp_path / "b").exists()


@pytest.mark.parametrize("content", [b"", b"[1]", b'{"add": [1]}', b'{"add": "x"}', b"\xff"])
def test_a_damaged_change_costs_only_itself(tmp_path, content):
    aiotb.label(write(tmp_path), add="kept")
    (tmp_path / ".000002.0000000a.label").write_bytes(content)
    with pytest.warns(aiotb.DamageWarning, match="passed over"):
        assert aiotb.read(tmp_path).labels == ("kept",)


def test_the_command_prints_a_label_as_text(tmp_path, capsys):
    label, note = "[red]\x1b[2J", "\ud83d <b>"
    assert main(["label", str(write(tmp_path)), "--add", label, "--note", note]) == 0
    printed = capsys.readouterr().out
    assert "[red]" in printed
    assert "\x1b" not in printed
    assert said_of(tmp_path) == ((label,), note)


def test_a_rewrite_keeps_what_was_said_of_each_source(tmp_path):
    Changes(store_at(write(tmp_path / "a"))).add(Change(["x"], note="one", group="g"))
    (tmp_path / "b.csv").write_text("step,reward\n0,1\n")
    aiotb.label(tmp_path / "b.csv", add="y", note="two")
    aiotb.rewrite(tmp_path / "b.csv", tmp_path / "alone")
    aiotb.rewrite([tmp_path / "a", tmp_path / "b.csv"], tmp_path / "merged")
    assert said_of(tmp_path / "alone") == (("y",), "two")
    assert open_run(tmp_path / "merged").labelling == (("x", "y"), "one\ntwo", "g", None)
