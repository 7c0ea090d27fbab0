"""Where keys go."""

import re
import shutil
from pathlib import PureWindowsPath

import pytest

import aiotb
from tests.support.runs import curve, event_files, shown

AWKWARD = [
    *[
        "..",
        "../../out",
        "/etc/x",
        "a//b",
        "a/b",
        "a/b/",
        ".",
        ".hidden",
        "a\\b",
        "C:x",
        "x.",
        "x ",
    ],
    *["CON", "nul.txt", "a\0b", "a\nb", "%2E", "what?", "rank-1", "Rank-2/x", "my.tfevents"],
    *["Loss", "loss", "LOSS", "é", "e\u0301", "损失" * 200, "x" * 4096, "x" * 4095, "d/" * 2000],
]


@pytest.mark.parametrize(
    ("layout", "places"),
    [
        ("key", [("grad/norm", "grad/norm"), ("loss/train", "loss"), ("loss/valid", "loss")]),
        ("split", [(".", "grad/norm"), ("train", "loss"), ("valid", "loss")]),
        ("run", [(".", "grad/norm"), (".", "train/loss"), (".", "valid/loss")]),
    ],
)
def test_each_layout_has_its_directories_and_tags(tmp_path, layout, places):
    keys = [("grad/norm", None), ("loss", "train"), ("loss", "valid")]
    with aiotb.SyncLogger(tmp_path, layout=layout) as logger:
        for value, (name, split) in enumerate(keys):
            logger.scalar(name, value, 7, split=split)
    assert shown(tmp_path) == {place: [(7, value)] for value, place in enumerate(places)}
    assert len(event_files(tmp_path)) == len({directory for directory, _ in places})
    assert aiotb.read(tmp_path).keys() == keys


@pytest.mark.parametrize("as_split", [False, True])
def test_awkward_names_stay_inside_the_run_and_are_valid_everywhere(tmp_path, as_split):
    run = tmp_path / "a" / "b" / "run"
    keys = [("x", text) if as_split else (text, None) for text in AWKWARD]
    for attempt in range(2):
        with aiotb.SyncLogger(run, layout="split" if as_split else "key") as logger:
            for value, (name, split) in enumerate(keys[:: 1 - 2 * attempt]):
                logger.scalar(name, value, attempt, split=split)
    directories = {file.parent.relative_to(run) for file in event_files(tmp_path)}
    assert len({str(directory).casefold() for directory in directories}) == len(keys)
    for directory in directories:
        assert len(str(directory)) < 180
        assert not re.fullmatch(r"rank-\d+", directory.parts[0].lower())
        for part in directory.parts:
            assert not re.search(r'[\x00-\x1f<>:"\\|?*]|[. ]$|tfevents', part)
            assert PureWindowsPath(part).stem.upper() not in ("CON", "NUL")
    for value, key in enumerate(keys):
        assert curve(run, *key) == [(0, value), (1, len(keys) - 1 - value)]


def test_two_keys_cannot_have_one_directory_and_tag(tmp_path):
    with aiotb.SyncLogger(tmp_path, layout="run") as logger:
        logger.scalar("loss", 1, 0, split="train")
        for _ in range(2):
            with pytest.raises(ValueError, match=r"'train/loss'.*'loss' \(split 'train'\)"):
                logger.scalar("train/loss", 2, 0)
        with pytest.raises(ValueError, match="scalar 'loss'"):
            logger.text("loss", "words", 0, split="train")
    assert shown(tmp_path) == {(".", "train/loss"): [(0, 1)]}


def test_a_refused_row_claims_no_name(tmp_path):
    with aiotb.SyncLogger(tmp_path) as logger:
        with pytest.raises(ValueError, match="name"):
            logger.scalars({"notes": 1, "reward": 1, "x" * 5000: 2}, 0)
        logger.text("notes", "words", 0)
        logger.define("reward", reduce="max")
    assert aiotb.read(tmp_path).keys("text") == [("notes", None)]


def test_two_keys_may_share_a_directory(tmp_path):
    with aiotb.SyncLogger(tmp_path) as logger:
        logger.scalar("a/b", 1, 0)
        logger.scalar("a", 2, 0, split="b")
    assert len(event_files(tmp_path)) == 1
    assert (curve(tmp_path, "a/b"), curve(tmp_path, "a", "b")) == ([(0, 1)], [(0, 2)])


def test_a_moved_run_reads_the_same(tmp_path):
    with aiotb.SyncLogger(tmp_path / "run") as logger:
        logger.scalar("loss", 1, 0, split="train")
    moved = shutil.move(tmp_path / "run", tmp_path / "moved")
    (moved / "loss").rename(moved / "renamed")
    (file,) = event_files(moved)
    for path in (moved, file.parent, file, shutil.copy(file, tmp_path / "plain-name")):
        assert curve(path, "loss", "train") == [(0, 1)]


def test_many_directories_bring_one_warning(tmp_path, caplog):
    with aiotb.SyncLogger(tmp_path) as logger:
        logger.scalars({f"key{n}": n for n in range(100)}, 0)
        logger.flush()
        assert not caplog.messages
        logger.scalars({f"key{n}": n for n in range(250)}, 1)
    assert ['layout="split"' in message for message in caplog.messages] == [True]


@pytest.mark.parametrize("existing", ["events.out.tfevents.9000000000.host", "zz.tfevents.1"])
def test_a_new_file_sorts_after_all_others_whatever_the_clock(tmp_path, existing):
    (tmp_path / existing).touch()
    for step in range(12):
        with aiotb.SyncLogger(tmp_path, layout="run") as logger:
            logger.scalar("x", step, step)
    assert event_files(tmp_path)[0].name == existing
    assert shown(tmp_path) == {(".", "x"): [(step, step) for step in range(12)]}


def test_a_logger_that_logs_nothing_leaves_only_its_journal(tmp_path):
    aiotb.SyncLogger(tmp_path / "run").close()
    assert [path.name for path in (tmp_path / "run").iterdir()] == [".attempts"]


def test_the_run_does_not_follow_the_working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with aiotb.SyncLogger("run") as logger:
        monkeypatch.chdir(tmp_path.parent)
        logger.scalar("x", 1, 0)
    assert curve(tmp_path / "run", "x") == [(0, 1)]
