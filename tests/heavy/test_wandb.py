"""One program, on the real wandb in offline mode and on the stand-in."""

import io
import json
import struct
from pathlib import Path

import numpy as np
import PIL.Image
import pytest

import aiotb
from aiotb.integrations import wandb
from tests.support.apart import QUIET_WANDB, installed_apart
from tests.support.board import LOADERS, eventually, tensorboard
from tests.support.loopback import run_on_loopback

PROGRAM = (Path(__file__).with_name("unedited") / "wandb_calls.py").read_text()

# Appended to the program, where wandb's own message classes are at hand.
SAVE_HISTORY = """
from tests.heavy.test_wandb import save_history
save_history()
"""


def save_history():
    from wandb.proto.wandb_internal_pb2 import Record

    (file,) = Path("wandb").glob("offline-run-*/*.wandb")
    records = map(Record.FromString, log_records(file.read_bytes()))
    rows = [
        {".".join(item.nested_key) or item.key: json.loads(item.value_json) for item in row.item}
        for row in (record.history for record in records if record.HasField("history"))
    ]
    Path("history.json").write_text(json.dumps(rows))


def log_records(data):
    """wandb's file is a LevelDB log after 7 bytes: pieces of records, in blocks of 32 KiB."""
    at, record = 7, b""
    while at + 7 <= len(data):
        if -at % 32768 in range(1, 7):
            at += -at % 32768
        _checksum, size, kind = struct.unpack_from("<IHB", data, at)
        record += data[at + 7 : at + 7 + size]
        at += 7 + size
        if kind in (1, 4):  # a whole record, or its last piece
            yield record
            record = b""


@pytest.fixture(scope="module")
def real(tmp_path_factory):
    directory = tmp_path_factory.mktemp("real")
    path = f"{installed_apart('wandb')}:{Path(__file__).parents[2]}"
    run_on_loopback(directory, PROGRAM + SAVE_HISTORY, env=QUIET_WANDB | {"PYTHONPATH": path})
    return directory


@pytest.fixture(scope="module")
def ours(tmp_path_factory):
    """The real package is importable here too, and must not be the one that is found."""
    directory = tmp_path_factory.mktemp("ours")
    (directory / "calls.py").write_text(PROGRAM)
    path = f"{installed_apart('wandb')}:{Path(__file__).parents[2]}"
    start = "import aiotb.cli; aiotb.cli.main(['run', '--wandb', 'calls.py'])"
    run_on_loopback(directory, start, env=QUIET_WANDB | {"PYTHONPATH": path})
    assert not (directory / "wandb").exists()
    return directory


@pytest.fixture
def run(ours):
    return aiotb.read(ours / "runs/lm/first")


def history(real, key):
    rows = json.loads((real / "history.json").read_text())
    found = [row for row in rows if key in row]
    assert found
    return found


def stored_file(real, key):
    (row,) = history(real, f"{key}.path")
    (file,) = real.glob(f"wandb/offline-run-*/files/{row[f'{key}.path']}")
    return row["_step"], file


def test_the_program_sees_the_same(real, ours):
    theirs, own = (json.loads((each / "seen.json").read_text()) for each in (real, ours))
    assert own["summary"].pop("a") == pytest.approx(theirs["summary"].pop("a"))
    assert own == theirs


def test_the_config_is_the_runs_hparams(real, run):
    assert run.hparams == json.loads((real / "seen.json").read_text())["config"][0]


@pytest.mark.parametrize(
    "key",
    [
        *("a", "b", "eval/c", "tokens", "time", "nested.deeper.one"),
        *("flag", "tensor", "array", "left_open"),
    ],
)
def test_numbers_have_the_same_steps_and_values(real, run, key):
    series = run.scalars(key)
    points = list(zip(series.steps.tolist(), series.values.tolist(), strict=True))
    assert points == [(row["_step"], row[key]) for row in history(real, key)]


def test_a_step_metric_gives_the_same_axis(real, run):
    assert run.scalars("eval/c").x.tolist() == [row["tokens"] for row in history(real, "eval/c")]


def test_a_key_named_time_is_the_same_axis(real, run):
    assert run.scalars("synced").x.tolist() == [row["time"] for row in history(real, "synced")]


def test_values_for_an_earlier_step_are_kept_where_wandb_drops_them(real, run):
    assert '"late"' not in (real / "history.json").read_text()
    assert len(run.scalars("late")) > 10


def test_a_text_is_the_same(real, run):
    expected = [(row["_step"], row["word"]) for row in history(real, "word")]
    assert [(each.step, each.value) for each in run.texts("word")] == expected


def test_a_histogram_is_the_same(real, run):
    (row,) = history(real, "spread.values")
    (record,) = run.histograms("spread")
    assert (record.step, record.value.counts.tolist()) == (row["_step"], row["spread.values"])
    assert record.value.edges.tolist() == row["spread.bins"]


def test_a_table_is_the_same(real, run):
    step, file = stored_file(real, "samples")
    table = json.loads(file.read_text())
    rows = [dict(zip(table["columns"], row, strict=True)) for row in table["data"]]
    assert [(each.step, each.value) for each in run.tables("samples")] == [(step, rows)]


@pytest.mark.parametrize("key", ["hwc", "grey", "chw"])
def test_an_image_has_the_same_pixels(real, run, key):
    step, file = stored_file(real, key)
    (record,) = run.images(key)
    assert record.step == step
    np.testing.assert_array_equal(PIL.Image.open(io.BytesIO(record.value[0])), PIL.Image.open(file))


@pytest.mark.parametrize("loader", LOADERS)
def test_stock_tensorboard_shows_each_image_of_a_list(tmp_path, loader):
    with wandb.init(dir=tmp_path) as run:
        run.log({"pair": [wandb.Image(np.zeros((2, 2)))] * 2}, step=7)
    with tensorboard(run.dir, loader) as board:

        def steps_of_the_second():
            images = board.get("plugin/images/images", run=".", tag="pair", sample=1)
            return [image["step"] for image in images or ()]

        eventually(steps_of_the_second, [7])
