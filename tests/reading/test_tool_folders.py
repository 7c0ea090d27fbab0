"""wandb's and MLflow's folders, made by hand: older forms, damage, and what lies around them."""

import json
import struct
import time
import zlib

import pytest

import aiotb
from aiotb.reading.following import Poller
from aiotb.reading.live import LiveRuns
from aiotb.storage import store_at
from aiotb.storage.local import LocalStore
from tests.support import foreign
from tests.support.buckets import Bucket


def varint(number):
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def field(number, *parts):
    if parts and isinstance(parts[0], int):
        return varint(number << 3) + varint(parts[0])
    data = b"".join(part.encode() if isinstance(part, str) else part for part in parts)
    return varint(number << 3 | 2) + varint(len(data)) + data


def items(values):
    return [field(1, field(1, key), field(16, json.dumps(each))) for key, each in values.items()]


def start(name="", at=1000, config=None, more=b""):
    about = field(1, "id"), field(8, name), field(13, "elsewhere"), field(17, field(1, int(at)))
    return field(17, *about, field(4, *items(config or {})), more)


def row(step, at=1000, **values):
    return field(2, *items({"_step": step, "_timestamp": at, "_runtime": 1} | values))


def end(code=0):
    return field(18, field(1, code))


def log_of(*records):
    data = bytearray(b":W&B\xe1\xbe\x00")
    for record in records:
        is_first = True
        while record:
            if (room := 32768 - len(data) % 32768) < 7:
                data += bytes(room)
                continue
            piece, record = record[: room - 7], record[room - 7 :]
            kind = (2 if is_first else 3) if record else (1 if is_first else 4)
            data += struct.pack("<IHB", zlib.crc32(bytes([kind]) + piece), len(piece), kind) + piece
            is_first = False
    return bytes(data)


def launch(folder, *records, number=0, id_="abc"):
    path = folder / "wandb" / f"run-20240101_00000{number}-{id_}" / f"run-{id_}.wandb"
    path.parent.mkdir(parents=True)
    path.write_bytes(log_of(*records))
    return path


def mlflow_run(folder, lines, status=3):
    run = folder / "mlruns" / "0" / ("ab" * 16)
    (run / "metrics").mkdir(parents=True)
    (run / "meta.yaml").write_text(f"lifecycle_stage: active\nstart_time: 1000\nstatus: {status}\n")
    (run / "metrics" / "loss").write_bytes(lines)
    return run


def points(series):
    return list(zip(series.steps.tolist(), series.values.tolist(), strict=True))


def test_older_versions_store_a_dict_as_one_item(tmp_path):
    image = {"_type": "image-file", "width": 8}
    launch(tmp_path, start(), row(3, a={"b": {"c": 2}, "picture": image}, gone="NaN", word="Not"))
    run = aiotb.read(tmp_path)
    assert run.keys() == [aiotb.Key("a.b.c"), aiotb.Key("gone")]
    assert points(run.scalars("a.b.c")) == [(3, 2)]


@pytest.mark.parametrize(
    ("ending", "age", "status"),
    [
        ([end()], 0, "finished"),
        ([end(1)], 0, "failed"),
        ([end(255)], 0, "interrupted"),
        ([field(23), end(1)], 0, "interrupted"),
        ([], 60, "running"),
        ([], 86400, "killed"),
    ],
)
def test_the_status_of_a_run_on_another_machine(tmp_path, ending, age, status):
    launch(tmp_path, start(), row(0, at=time.time() - age, loss=1), *ending)
    assert aiotb.read(tmp_path).status == status


@pytest.mark.parametrize("place", [0, 4, 6, 20])  # the checksum, the size, the kind and the data
@pytest.mark.parametrize("victim", [5, 1990])
def test_damage_costs_its_own_record(tmp_path, place, victim):
    rows = [row(step, loss=step) for step in range(2000)]
    path = launch(tmp_path, start(), *rows, end())
    data = bytearray(path.read_bytes())
    offset = data.index(rows[victim]) - 7
    data[offset + place] ^= 0x55
    path.write_bytes(data)
    with pytest.warns(aiotb.DamageWarning, match=f"run-abc.wandb is damaged at offset {offset}:"):
        loss = aiotb.read(tmp_path).scalars("loss")
    assert loss.steps.tolist() == [step for step in range(2000) if step != victim]
    assert not aiotb.check(tmp_path).ok


def test_a_growing_file_is_read_on_from_any_cut(tmp_path, monkeypatch):
    rows = [row(step, loss=step, text="x" * (70_000 if step == 9 else 1)) for step in range(900)]
    path = launch(tmp_path, start("a"), *rows)
    whole, sweep, poller = path.read_bytes(), LiveRuns([tmp_path]), Poller(store_at(path.parent))
    sizes, read = [], LocalStore.read
    monkeypatch.setattr(LocalStore, "read", lambda *a: sizes.append(len(d := read(*a))) or d)
    told = []
    for cut in (0, 3, 7, 500, 32768, 32770, 50_000, 65536, 80_001, len(whole) - 1, len(whole)):
        path.write_bytes(whole[:cut])
        sizes.clear()
        (run,) = sweep.look().values()
        steps = run.scalars("loss").steps.tolist() if run.keys() else []
        assert steps == list(range(len(steps)))
        told += [step for news in poller.poll() for update in news for step in update.steps]
        assert told == steps
    assert len(steps) == 900
    assert sum(sizes) < 500


def test_an_id_that_is_used_again_without_resuming_is_another_run(tmp_path):
    for number in range(2):
        fresh = start("a", 1000 + number, {"lr": number}, more=field(25, "segment"))
        launch(tmp_path, fresh, row(0, loss=number), number=number)
    runs = aiotb.read_runs(tmp_path).values()
    assert [(run.hparams, points(run.scalars("loss"))) for run in runs] == [
        ({"lr": number}, [(0, number)]) for number in range(2)
    ]


def test_a_launch_that_resumes_from_another_folder_joins_its_run(tmp_path):
    launch(tmp_path / "monday", start("a"), row(0, loss=5))
    launch(tmp_path / "tuesday", start(at=2000, more=field(18, 1)), row(1, loss=4), number=1)
    launch(tmp_path / "wednesday", start("b", at=3000), row(0, loss=3), number=2)
    assert {name: len(run.scalars("loss")) for name, run in aiotb.read_runs(tmp_path).items()} == {
        "monday/wandb/a": 2,
        "wednesday/wandb/b": 1,
    }


def test_a_run_that_aiotb_holds_under_the_same_id_counts_once(tmp_path):
    for id_ in ("abc", "other"):
        launch(tmp_path, start(id_), row(0, loss=1), id_=id_)
        with aiotb.SummaryWriter(tmp_path / f"tb-{id_}", filename_suffix=f".wandb-{id_}") as writer:
            writer.add_scalar("loss", 1, 0)
    with aiotb.SyncLogger(tmp_path / "ours") as logger:
        logger.scalar("loss", 1, 0)
    (tmp_path / "ours/wandb.json").write_text('{"id": "abc"}')
    assert list(aiotb.read_runs(tmp_path)) == ["ours", "tb-other", "wandb/other"]


def test_what_lies_in_or_around_a_tools_folder_is_kept_apart(tmp_path):
    path = launch(tmp_path, start("../../up"), row(0, loss=1))
    foreign.write(path.parent / "files", [foreign.scalar("saved", 0, 0)])
    foreign.write(tmp_path, [foreign.scalar("outer", 0, 0)])
    runs = aiotb.read_runs(tmp_path)
    assert [[key.name for key in run.keys()] for run in runs.values()] == [["outer"], ["loss"]]
    assert not any(".." in name.split("/") for name in runs)
    assert aiotb.read(tmp_path).keys() == [aiotb.Key("outer")]
    assert aiotb.read(path.parent).keys() == [aiotb.Key("loss")]


def test_a_label_is_added_to_the_tools_own(tmp_path):
    launch(tmp_path, start(more=field(10, "old") + field(10, "kept")), row(0, loss=1))
    aiotb.label(tmp_path, add="new", remove="old")
    assert aiotb.read(tmp_path).labels == ("kept", "new")


def test_both_are_read_in_a_bucket(tmp_path):
    launch(tmp_path, start("a"), row(0, loss=5))
    launch(tmp_path, start(at=2000), row(1, loss=4), number=1)
    mlflow_run(tmp_path, b"1000 5 0\n1000 4 1\n")
    bucket = Bucket()
    for path in filter(lambda path: path.is_file(), tmp_path.rglob("*")):
        bucket.objects[f"{bucket.name}/all/{path.relative_to(tmp_path)}"] = path.read_bytes()
    runs = aiotb.read_runs(f"{bucket.url}/all").values()
    assert [points(run.scalars("loss")) for run in runs] == [[(0, 5), (1, 4)]] * 2


def test_mlflows_lines_of_every_version_and_a_bad_one(tmp_path):
    mlflow_run(tmp_path, b"1000 5\r\n2000 4 1 mnist 9f3a\n\n3000 oops 2\n4000 3 3\n5000 2 4")
    with pytest.warns(aiotb.DamageWarning, match="loss, line 4"):
        loss = aiotb.read(tmp_path).scalars("loss")
    assert (points(loss), loss.wall_times.tolist()) == ([(0, 5), (1, 4), (3, 3)], [1, 2, 4])


@pytest.mark.parametrize(("age", "status"), [(60, "running"), (86400, "unknown")])
def test_mlflow_never_learns_that_a_run_was_killed(tmp_path, age, status):
    mlflow_run(tmp_path, b"%d 5 0\n" % (1000 * (time.time() - age)), status=1)
    assert aiotb.read(tmp_path).status == status


def test_a_run_has_the_name_that_it_was_given_last(tmp_path):
    rows = [row(step, loss=1) for step in range(1000)]
    records = start("early"), *rows, start("late", config={"long": "x" * 40_000}), end()
    path = launch(tmp_path, *records)
    whole = path.read_bytes()
    for size, name in ((100, "early"), (len(whole) - 100, "early"), (len(whole), "late")):
        path.write_bytes(whole[:size])
        assert list(aiotb.read_runs(tmp_path / "wandb")) == [name]
