"""The config, the summary, definitions, and each kind of value."""

import argparse
import copy
import dataclasses
import io
import json
import math
import pickle
from pathlib import Path

import numpy as np
import pandas
import PIL.Image
import pytest
from matplotlib.figure import Figure

import aiotb
from aiotb.integrations import wandb
from tests.support.runs import curve, event_files, events


def logged(*rows):
    with wandb.init() as run:
        for row in rows:
            run.log(row)
    return aiotb.read(run.dir)


def pixels(file):
    return np.asarray(PIL.Image.open(io.BytesIO(file))).tolist()


def test_changes_to_the_config_reach_the_hparams():
    with wandb.init(config=argparse.Namespace(lr=0.1, clip=math.nan)) as run:
        wandb.config.update({"lr": 0.1, "clip": math.nan, "model": {"depth": 2}})
        wandb.config.batch = 8
        with pytest.raises(wandb.errors.ConfigError, match=r"'lr' is 0\.1 already"):
            wandb.config["lr"] = 0.2
        wandb.config.update({"clip": 1}, allow_val_change=True)
    stored = aiotb.read(run.dir)
    expected = {"lr": 0.1, "clip": 1, "model": {"depth": 2}, "batch": 8}
    assert stored.hparams == stored.attempts[-1].hparams == expected


def test_a_config_from_a_class_or_a_yaml_file():
    pytest.importorskip("yaml")

    class Defaults:
        lr = 0.1

    Path("config.yaml").write_text("wandb_version: 1\nbatch: {desc: Size, value: 8}\nseed: 1\n")
    wandb.init(config=Defaults).config.update("config.yaml")
    assert dict(wandb.config) == {"lr": 0.1, "batch": 8, "seed": 1}


def test_the_config_is_json_and_an_address_is_no_change(caplog):
    def given():
        return {"betas": (0.9, 0.99), "out": Path("out"), "env": {"make": object()}}

    kept = given()  # so that the next object has another address
    for config in (kept, given()):
        with wandb.init(id="a", resume="allow", config=config) as run:
            run.config.update(given() | {"betas": [0.9, 0.99]})
            run.log({"loss": 1})
    expected = {"betas": [0.9, 0.99], "out": "out", "env": {"make": "<object object>"}}
    assert (aiotb.read(run.dir).hparams, dict(run.config)) == (expected, expected)
    assert not caplog.messages


def test_the_file_of_defaults_gives_way_to_the_program():
    pytest.importorskip("yaml")
    Path("config-defaults.yaml").write_text("epochs: {value: 3}\nlr: {value: 1}\n")
    assert dict(wandb.init(config={"lr": 0.1}).config) == {"lr": 0.1, "epochs": 3}


def test_an_edit_inside_a_nested_value_is_stored_once():
    with wandb.init(config={"data": {"sizes": [1]}}) as run:
        run.config.data["sizes"].append(np.arange(2))
        for _ in range(50):
            run.log({"loss": 1})
    assert aiotb.read(run.dir).hparams == {"data": {"sizes": [1, [0, 1]]}}
    assert Path(event_files(run.dir)[0]).read_bytes().count(b"session_start_info") == 2


def test_the_program_alone_sees_its_secrets():
    @dataclasses.dataclass
    class Login:
        phrase: str = dataclasses.field(default="open-sesame", repr=False)

    given = {"wandb_key": "open-sesame", "login": Login()}
    settings = wandb.Settings(api_key="open-sesame")
    for _ in range(2):
        with wandb.init(id="a", resume="allow", settings=settings) as run:
            run.config.setdefaults({"wandb_key": "open-sesame"})
            assert run.config.wandb_key == "open-sesame"
            run.config.update(given)
            run.log({"loss": 1})
            assert (
                run.config.wandb_key == copy.deepcopy(run.config).login["phrase"] == "open-sesame"
            )
            assert b"sesame" not in pickle.dumps(run)
            with pytest.raises(wandb.errors.ConfigError) as refusal:
                run.config.lr, run.config.lr = 1, 2
            assert "'lr' is 1 already" in str(refusal.value)
    assert aiotb.read(run.dir).hparams == {"wandb_key": "***", "login": {"phrase": "***"}, "lr": 1}
    assert not any(b"sesame" in file.read_bytes() for file in Path().rglob("*") if file.is_file())


def test_definitions_hold_for_keys_logged_before_and_after():
    with wandb.init() as run:
        run.log({"val_loss": 3, "epoch": 1, "tokens": 10})
        run.define_metric("*", step_metric="tokens")
        run.define_metric("val_*", step_metric="epoch", summary="min")
        run.log({"val_loss": 2, "loss": 5, "epoch": 2, "tokens": 20})
        run.log({"val_loss": 4, "loss": 6})
    stored = aiotb.read(run.dir)
    assert stored.scalars("val_loss").x.tolist() == [1, 2, 2]
    assert stored.scalars("loss").x.tolist() == [20, 20]
    assert stored.definitions["val_loss"].higher_is_better is False
    assert curve(run.dir, "summary/val_loss.min") == [(2, 2)]


def test_the_summary_has_last_values_and_stores_what_is_set():
    with wandb.init() as run:
        run.log({"loss": 2})
        run.log({"loss": 1})
        wandb.summary["best"] = 0.5
        run.summary.verdict = "good"
        assert dict(run.summary) == {"loss": 1, "best": 0.5, "verdict": "good"}
    assert curve(run.dir, "summary/best") == [(1, 0.5)]
    assert aiotb.read(run.dir).texts("summary/verdict")[0].value == "good"


def test_values_are_copied_at_the_call():
    array, table = np.array([1.0]), wandb.Table(["a"], [[[1]]])
    with wandb.init() as run:
        run.log({"number": array, "table": table}, commit=False)
        array[0] = 2
        table.data[0][0].append(2)
    assert curve(run.dir, "number") == [(0, 1)]
    assert aiotb.read(run.dir).tables("table")[0].value == [{"a": "[1]"}]


def test_a_value_that_cannot_be_stored_costs_only_itself(caplog):
    run = logged(*({"odd": object(), "": 1, "huge": 10**400, "loss": step} for step in range(2)))
    assert curve(run.path, "loss") == [(0, 0), (1, 1)]
    assert sorted(message.split()[2] for message in caplog.messages) == ["''", "'huge'", "'odd'"]


def test_a_key_that_changes_its_kind_loses_nothing(caplog):
    run = logged({"score": 1}, {"score": "n/a"}, {"score": "n/a"}, {"score": 2})
    assert curve(run.path, "score") == [(0, 1), (3, 2)]
    assert [each.step for each in run.texts("score/text")] == [1, 2]
    assert len(caplog.messages) == 1


def test_arrays_are_histograms_and_lists_are_texts():
    run = logged({"weights": np.arange(50), "ids": [1, "a"], "page": wandb.Html("<b>x</b>")})
    assert run.histograms("weights")[0].value.count == 50
    assert (run.texts("ids")[0].value, run.texts("page")[0].value) == ('[1, "a"]', "<b>x</b>")


def test_a_counted_histogram():
    run = logged({"a": wandb.Histogram(np_histogram=([1, 3], [0, 2, 4]))})
    histogram = run.histograms("a")[0].value
    assert (histogram.counts.tolist(), histogram.edges.tolist()) == ([1, 3], [0, 2, 4])
    with pytest.raises(ValueError, match="one edge more"):
        wandb.Histogram(np_histogram=([1, 3], [0, 2]))


@pytest.mark.parametrize(
    ("values", "levels"),
    [([0, 1], [0, 1]), ([0.0, 1.0], [0, 255]), ([-1.0, 1.0], [0, 255]), ([7.0, 300.0], [7, 255])],
)
def test_the_range_of_an_image(values, levels):
    run = logged({"a": wandb.Image(np.array([values]))})
    assert pixels(run.images("a")[0].value[0]) == [levels]


def test_images_from_every_source_with_their_captions():
    red = PIL.Image.new("RGB", (1, 1), "red")
    red.save("red.png")
    images = [wandb.Image(red, caption="one"), wandb.Image("red.png", caption="two")]
    run = logged({"pair": images, "figure": Figure((1, 1), dpi=10).add_subplot()})
    assert [pixels(file) for file in run.images("pair")[0].value] == [[[[255, 0, 0]]]] * 2
    assert run.texts("pair/caption")[0].value == "one\n\ntwo"
    assert len(pixels(run.images("figure")[0].value[0])) == 10


def test_videos_and_sounds():
    frames = np.arange(3, dtype=np.uint8).repeat(48).reshape(3, 3, 4, 4) * 100
    Path("episode.mp4").write_bytes(b"an MP4 file")
    run = logged(
        {"frames": wandb.Video(frames, fps=10), "file": wandb.Video("episode.mp4")},
        {"sound": wandb.Audio(np.zeros(8), sample_rate=8000)},
    )
    gif = PIL.Image.open(io.BytesIO(run.images("frames")[0].value[0]))
    assert (gif.n_frames, gif.size, gif.info["duration"]) == (3, (4, 4), 100)
    assert Path(run.path, run.texts("file")[0].value).read_bytes() == b"an MP4 file"
    values = [value for event in events(event_files(run.path)[0]) for value in event.summary.value]
    assert [value.audio.length_frames for value in values if value.tag == "sound"] == [8]


def test_tables():
    frame = pandas.DataFrame({"n": [1, 2], "word": ["a", "b"]})
    table = wandb.Table(dataframe=frame)
    table.add_computed_columns(lambda number, row: {"twice": 2 * row["n"]})
    assert table.get_dataframe()["twice"].tolist() == table.get_column("twice") == [2, 4]
    pictures = wandb.Table([0], [[wandb.Image(np.full((1, 1), 9))]])
    run = logged({"frame": frame, "chart": wandb.plot.line(table, "n", "twice"), "cells": pictures})
    assert run.tables("frame")[0].value == [{"n": 1, "word": "a"}, {"n": 2, "word": "b"}]
    assert run.tables("chart")[0].value[1] == {"n": 2, "word": "b", "twice": 4}
    assert pixels(Path(run.path, run.tables("cells")[0].value[0]["0"]).read_bytes()) == [[9]]


def test_a_cell_with_a_list_of_images_names_their_files():
    images = [wandb.Image(np.full((1, 1), 9)), PIL.Image.new("L", (1, 1), 7)]
    run = logged({"completions": wandb.Table(dataframe=pandas.DataFrame({"images": [images]}))})
    paths = json.loads(run.tables("completions")[0].value[0]["images"])
    assert [pixels(Path(run.path, path).read_bytes()) for path in paths] == [[[9]], [[7]]]


@pytest.mark.parametrize("step", [None, 5])
def test_an_incremental_table_stores_each_row_once(step):
    table = wandb.Table(["n"], log_mode="INCREMENTAL")
    with wandb.init() as run:
        for number in range(2):
            table.add_data(number)
            run.log({"table": table}, step=step)
    assert [each.value for each in aiotb.read(run.dir).tables("table")] == [[{"n": 0}], [{"n": 1}]]


def test_what_needs_the_service_warns_once_and_does_nothing(caplog):
    assert wandb.login(key="secret")
    with wandb.init() as run:
        for _ in range(2):
            wandb.watch(object(), log="all")
            run.watch(object())
            wandb.save("*.pt")
            wandb.agent(wandb.sweep({}), function=pytest.fail)
            artifact = wandb.Artifact("model", type="model")
            with artifact.new_file("weights") as file:
                file.write("1")
            run.log_artifact(artifact).wait()
            run.log({"cloud": wandb.Object3D(np.zeros((1, 3))), "loss": 1})
    features = ["watch", "save", "sweep", "agent", "Artifact", "log_artifact", "Object3D"]
    assert [message.split()[0] for message in caplog.messages] == [f"wandb.{f}" for f in features]
    assert [key.name for key in aiotb.read(run.dir).keys() if "/" not in key.name] == ["loss"]
