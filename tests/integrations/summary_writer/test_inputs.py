"""What trainers pass: configs of every kind, class numbers, and arrays that torch accepts."""

import dataclasses
import math
from decimal import Decimal
from types import SimpleNamespace

import numpy as np
import pytest

import aiotb
from tests.support.adapters import dashboard
from tests.support.runs import curve, event_files, events


@dataclasses.dataclass
class Unfinished:
    optimizer: object
    steps: int = dataclasses.field(init=False)


class Plain:
    optimizer = SimpleNamespace(lr=0.5)
    _cache = None

    def describe(self):
        return "no setting"


class Wrapper:
    def to_dict(self):
        return {"lr": 0.5}


@pytest.mark.parametrize("config", [Unfinished({"lr": 0.5}), Plain(), {"optimizer": Wrapper()}])
def test_a_config_gives_its_settings_to_a_logger_and_to_a_trial(tmp_path, config):
    aiotb.SyncLogger(tmp_path / "native", hparams=config).close()
    assert aiotb.read(tmp_path / "native").hparams == {"optimizer": {"lr": 0.5}}
    with aiotb.SummaryWriter(tmp_path / "trial") as writer:
        writer.add_hparams(config, {}, run_name=".")
    assert aiotb.read(tmp_path / "trial").hparams == {"optimizer/lr": 0.5}


def test_class_numbers_name_the_keys_below_a_name(tmp_path):
    with aiotb.SyncLogger(tmp_path) as logger:
        logger.scalars({"accuracy": {0: 0.5, np.int64(1): 0.75}}, 0)
        with pytest.raises(TypeError, match="below 'accuracy'"):
            logger.scalars({"accuracy": {0.5: 1}}, 0)
    assert [curve(tmp_path, f"accuracy/{n}") for n in (0, 1)] == [[(0, 0.5)], [(0, 0.75)]]


def test_a_histogram_takes_infinite_edges_and_boxed_numbers(tmp_path):
    with aiotb.SummaryWriter(tmp_path) as writer:
        values = np.array([-5, 0.5, Decimal(7), np.float32(9)], object)
        writer.add_histogram("h", values, bins=[-math.inf, 0, 1, math.inf])
        with pytest.raises(TypeError, match="must hold real numbers"):
            writer.add_histogram("h", np.array([1, None], object))
    (value,) = (each for event in events(*event_files(tmp_path)) for each in event.summary.value)
    assert list(value.histo.bucket_limit) == [-math.inf, 0, 1, math.inf]
    assert list(value.histo.bucket) == [0, 1, 1, 2]
    assert dashboard(tmp_path)[".", "h"] == [(0, ("histogram", 4))]


def test_a_mesh_takes_colours_with_an_alpha(tmp_path):
    with aiotb.SummaryWriter(tmp_path) as writer:
        writer.add_mesh("m", np.zeros((1, 2, 3)), colors=[[[1, 2, 3, 255], [4, 5, 6, 255]]])
    values = {each.tag: each for e in events(*event_files(tmp_path)) for each in e.summary.value}
    colours = np.frombuffer(values["m_COLOR"].tensor.tensor_content, "<f4")
    assert colours.tolist() == [1, 2, 3, 4, 5, 6]
