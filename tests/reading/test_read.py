"""`read` on our own runs, on damaged ones and on other producers'."""

import argparse
import dataclasses
import json
import math
import tracemalloc
import warnings
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from tensorboardX import SummaryWriter as TheirWriter

import aiotb
from aiotb.format import events, framing
from aiotb.format.schema import Event
from aiotb.reading import event_file
from aiotb.storage.local import LocalStore
from aiotb.storage.memory import MemoryRun
from tests.support.runs import curve, event_files, line, log


@pytest.fixture
def reads(monkeypatch):
    """The path and size of each read from disk."""
    done, read = [], LocalStore.read

    def recorded(store, path, *span):
        done.append((path, len(data := read(store, path, *span))))
        return data

    monkeypatch.setattr(LocalStore, "read", recorded)
    return done


def test_an_unknown_key_suggests_near_ones(tmp_path):
    with aiotb.SyncLogger(tmp_path) as logger:
        logger.scalars({"loss": 1, "accuracy": 1}, 0, split="train")
    for wrong in [("los", "train"), ("loss", "val")]:
        with pytest.raises(KeyError, match=r"did you mean 'loss' \(split 'train'\)\?"):
            aiotb.read(tmp_path).scalars(*wrong)


def test_a_missing_run_and_a_folder_of_runs_are_told_apart(tmp_path):
    with pytest.raises(FileNotFoundError, match="nowhere"):
        aiotb.read(tmp_path / "nowhere")
    for name in ("one", "two"):
        with aiotb.SyncLogger(tmp_path / name) as logger:
            logger.scalar("x", 0, 0)
    with pytest.raises(ValueError, match=r"2 runs \(one, two\).*aiotb.read_runs"):
        aiotb.read(tmp_path)


def test_one_key_touches_only_its_files(tmp_path, reads):
    with aiotb.SyncLogger(tmp_path, hparams={"lr": 1}) as logger:
        for split in ("train", "valid", None):
            logger.scalars({"loss": 1, "accuracy": 1}, 0, split=split)
    assert curve(tmp_path, "loss", "valid") == [(0, 1)]
    assert {Path(path).parent.as_posix() for path, _ in reads} == {"loss/valid"}


def test_memory_follows_what_is_asked_and_walking_the_keys_takes_few_passes(
    tmp_path, monkeypatch, reads
):
    monkeypatch.setattr(event_file, "_SMALL_FILE", 0)
    monkeypatch.setattr(framing, "BLOCK_SIZE", 1 << 16)
    with aiotb.SyncLogger(tmp_path, layout="run") as logger:
        for key in range(100):
            logger.series(f"key{key}", np.full(2000, key), np.arange(2000))
    size, run = event_files(tmp_path)[0].stat().st_size, aiotb.read(tmp_path)
    tracemalloc.start()
    assert len(run.scalars("key7")) == 2000
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < size / 8
    assert [set(run.scalars(f"key{key}").values) for key in range(100)] == [{k} for k in range(100)]
    assert sum(size for _, size in reads) < 8 * size


def test_changing_a_series_changes_no_later_one(tmp_path):
    with aiotb.SyncLogger(tmp_path, layout="run") as logger:
        logger.scalars({"a": 1, "b": 1}, 0)
    run = aiotb.read(tmp_path)
    run.scalars("a").values[:] = 9
    assert run.scalars("a").values.tolist() == [1]


def test_hparams_come_back_typed_and_the_latest_win(tmp_path):
    @dataclasses.dataclass
    class Optimiser:
        lr: float = 1e-3
        betas: tuple = (0.9, 0.99)

    given = argparse.Namespace(
        optimiser=Optimiser(),
        data={"root": Path("a/b"), "map": {"path": 1, 2: None}, "empty": {}},
        layers=[64, np.int64(32)],
        huge=2**70,
        clip=math.inf,
        device=range(2),
    )
    aiotb.SyncLogger(tmp_path, hparams={"old": 1}).close()
    aiotb.SyncLogger(tmp_path, hparams=given).close()
    assert repr(aiotb.read(tmp_path).hparams) == repr(
        vars(given)
        | {
            "optimiser": {"lr": 1e-3, "betas": (0.9, 0.99)},
            "layers": [64, 32],
            "device": "range(0, 2)",
        }
    )


def test_other_kinds_of_record_come_back(tmp_path):
    with aiotb.SyncLogger(tmp_path) as logger:
        logger.histograms({"layer": {"weight": np.array([-1, 0, 1, 1, 2])}}, 3)
        logger.text("note", "héllo", 4, split="valid")
        logger.image("sample", np.zeros((3, 4, 4)), 5, wall_time=9)
    run = aiotb.read(tmp_path)
    assert (run.keys(), run.keys("histogram")) == ([], [("layer/weight", None)])
    ((step, _, histogram),) = run.histograms("layer/weight")
    assert (step, histogram.count, histogram.sum, histogram.sum_squares) == (3, 5, 3, 7)
    assert run.texts("note", "valid")[0].value == "héllo"
    ((step, wall_time, (png,)),) = run.images("sample")
    assert (step, wall_time, png[:4]) == (5, 9, b"\x89PNG")


def test_damage_is_named_by_file_and_offset_and_the_rest_is_read(tmp_path):
    with aiotb.SyncLogger(tmp_path) as logger:
        log(logger, "x", line(0, 10), split="train")
    (file,) = event_files(tmp_path)
    data = bytearray(file.read_bytes())
    start = data.rindex(np.float64(4.5).tobytes()) + 12  # the end of step 4, so the start of step 5
    data[start + 20] ^= 1
    data[20] ^= 1  # the header,
    data[data.index(b"train")] ^= 1  # and the declaration of the key
    file.write_bytes(data)
    with pytest.warns(aiotb.DamageWarning) as warned:
        assert aiotb.read(tmp_path).keys() == [("x", "train")]
    assert f"{file} is damaged at offset {start}: bad checksum" in [str(w.message) for w in warned]
    assert warned[0].filename == __file__
    with pytest.warns(aiotb.DamageWarning) as warned:
        assert curve(tmp_path, "x", "train") == line(0, 5) + line(6, 10)
    assert warned[0].filename.endswith("runs.py")


@pytest.mark.parametrize(
    ("content", "verdict"),
    [
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:00\n", "is a Git LFS pointer"),
        (b"step,loss\n1,0.5\n2,0.25\n", "is not an event file"),
        (b"oops\n", "is not an event file"),
        (framing.frame(b"\xff\xff not protobuf"), "is not an event file"),
    ],
)
def test_a_file_that_is_no_event_file_is_named_as_such(tmp_path, content, verdict):
    (file := tmp_path / "events.out.tfevents.1").write_bytes(content)
    for path in (file, tmp_path):
        with pytest.warns(aiotb.DamageWarning, match=f"{file.name} {verdict}"):
            assert aiotb.read(path).keys() == []


def test_a_newer_format_is_refused(tmp_path):
    header = Event(note={"header": {"format_version": 99}})
    (tmp_path / "events.out.tfevents.1").write_bytes(events.record(header))
    with pytest.raises(aiotb.Error, match=r"format 99.*upgrade"):
        aiotb.read(tmp_path).keys()


def sample_file():
    with aiotb.SyncLogger(run := MemoryRun(), layout="run", hparams={"a": [1]}) as logger:
        logger.define("r", reduce=("mean", "max"), description="d")
        logger.epoch(1)
        log(logger, "x", line(0, 40))
        log(logger, "r", line(0, 3), count=2)
        logger.text("note", "words", 0)
        logger.histogram("h", [1, 2], 0)
    return next(file for file in run.store._files.items() if "tfevents" in file[0])


NAME, SAMPLE = sample_file()
edits = st.lists(
    st.tuples(st.integers(0, 10**6), st.integers(0, 40), st.binary(max_size=12)), max_size=4
)


def edited(data, edits):
    data = bytearray(data)
    for at, cut, junk in edits:
        at %= len(data) + 1
        data[at : at + cut] = junk
    return bytes(data)


def read_everything(data):
    (run := MemoryRun()).store.put(NAME, data)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)
        run = aiotb.read(run)
        assert isinstance(run.hparams | run.definitions, dict)
        return {key: run.scalars(*key) for key in run.keys()}


@given(edits)
def test_damaged_bytes_never_give_a_wrong_value(edits):
    if series := read_everything(edited(SAMPLE, edits)).get(("x", None)):
        assert (series.values == series.steps + 0.5).all()


@given(st.lists(st.tuples(st.integers(0, 60), edits), min_size=1, max_size=6))
def test_nonsense_under_good_checksums_does_not_crash_the_reader(changes):
    (block,) = framing.Scanner(lambda start, stop: SAMPLE[start:stop]).blocks(len(SAMPLE))
    payloads = [
        bytes(SAMPLE[start:end]) for start, end in zip(block.starts, block.ends, strict=True)
    ]
    for victim, its_edits in changes:
        victim = victim % len(payloads) if victim % 2 else victim % 12
        payloads[victim] = edited(payloads[victim], its_edits)
    try:
        found = read_everything(b"".join(map(framing.frame, payloads)))
    except aiotb.Error as error:
        assert "upgrade aiotb" in str(error)  # noqa: PT017
    else:
        assert sum(map(len, found.values())) >= 34


@pytest.mark.parametrize("writer", [TheirWriter, aiotb.SummaryWriter])
def test_a_restart_that_no_file_states_is_resolved_with_a_warning(tmp_path, writer):
    for suffix, points in (("a", line(0, 15)), ("b", line(10, 12, 0.25))):
        with writer(str(tmp_path / "train"), filename_suffix=suffix) as opened:
            for step, value in points:
                opened.add_scalar("loss", value, step)
    with pytest.warns(UserWarning, match="supersedes 5 earlier points"):
        assert curve(tmp_path, "loss", "train") == line(0, 10) + line(10, 12, 0.25)
    assert len(curve(tmp_path, "loss", "train", raw=True)) == 17


def foreign_file(path, *listed):
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(b"".join(events.record(Event(**fields)) for fields in listed))


def point(step, time):
    return {
        "step": step,
        "wall_time": time,
        "summary": {"value": [{"tag": "x", "simple_value": step}]},
    }


def test_other_producers_files_that_grew_side_by_side_are_merged(tmp_path):
    foreign_file(tmp_path / "tfevents.1", point(1, 10), point(3, 30))
    foreign_file(tmp_path / "tfevents.2", {"wall_time": 11}, point(2, 20))
    assert curve(tmp_path, "x") == [(1, 1), (2, 2), (3, 3)]


def test_a_purge_marker_reaches_back_in_its_own_directory_only(tmp_path):
    start = {"step": 2, "wall_time": 50, "session_log": {"status": events.START}}
    foreign_file(tmp_path / "eval" / "tfevents.0", point(1, 1), point(3, 3))
    foreign_file(tmp_path / "tfevents.1", point(1, 1), point(3, 3), start, point(4, 51))
    with pytest.warns(UserWarning, match="supersedes 1 earlier"):
        assert curve(tmp_path, "x") == [(1, 1), (4, 4)]
    assert curve(tmp_path, "x", "eval") == [(1, 1), (3, 3)]


def test_real_files_of_other_producers_read_as_tensorboard_reads_them(field_files):
    manifests = [path for path in field_files.glob("*/expected.json") if path.parent.name != "burn"]
    assert manifests
    for manifest in manifests:
        run, found = aiotb.read(manifest.parent, raw=True), {}
        for name, split in run.keys():
            series = run.scalars(name, split)
            found.setdefault(split or ".", {})[name] = {
                "count": len(series),
                "first": [series.steps[0], series.values[0]],
                "last": [series.steps[-1], series.values[-1]],
                "sum": math.fsum(series.values[np.isfinite(series.values)]),
            }
        expected = {split: tags for split, tags in json.loads(manifest.read_text()).items() if tags}
        np.testing.assert_equal(found, expected, err_msg=manifest.parent.name)
        for kind, read in (
            ("histogram", run.histograms),
            ("text", run.texts),
            ("image", run.images),
        ):
            assert all(read(*key) for key in run.keys(kind))


def test_real_hparams_of_another_producer_are_read(field_files):
    assert aiotb.read(field_files / "ray-tune").hparams["lr"] == 0.0001
