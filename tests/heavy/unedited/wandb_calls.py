"""Calls wandb in many ways, and saves what it saw as `seen.json`. It knows nothing of aiotb."""

import argparse
import json
import random
from pathlib import Path

import numpy as np
import torch
import wandb
from wandb.sdk.lib.config_util import ConfigError

seen = {}


def note_refusal(what, call):
    try:
        call()
    except Exception as error:
        kinds = (ConfigError, wandb.errors.UsageError, wandb.Error, TypeError, ValueError)
        seen[what] = next(kind.__name__ for kind in kinds if isinstance(error, kind))
    else:
        seen[what] = "accepted"


def use_the_config():
    config = wandb.config
    config.update(argparse.Namespace(batch=8, betas=(0.9, 0.99)))
    config.depth = np.int64(3)
    config["--dashed"] = {"nested": True}
    config.setdefaults({"lr": 5, "seed": 1})
    note_refusal("the same value", lambda: config.update({"batch": 8}))
    note_refusal("a list for a tuple", lambda: config.update({"betas": [0.9, 0.99]}))
    config.out = Path("out")
    note_refusal("another value", lambda: config.update({"batch": 9}))
    note_refusal("another value by assignment", lambda: setattr(config, "batch", 9))
    config.update({"batch": 16}, allow_val_change=True)
    seen["config"] = [dict(config), config.lr, config.get("absent", 0), "seed" in config]


def log_in_every_order(run):
    choose = random.Random(0).choice
    seen["steps"] = []
    step = 0
    for call in range(300):
        step = max(step + choose([-2, 0, 0, 0, 1, 3]), 0)
        values = {choose(["a", "b", "eval/c"]): call / 10, "tokens": 100 * call}
        given = choose([None, step, step])
        if given is not None and given < run.step:
            values = {"late": call}
        run.log(values, step=given, commit=choose([None, None, True, False]))
        step = run.step
        seen["steps"].append(step)


def log_every_kind():
    wandb.log({"nested": {"deeper": {"one": 1}}, "flag": True, "word": "text", "none": None})
    wandb.log({"tensor": torch.tensor(0.5, requires_grad=True), "array": np.array([2.5])})
    wandb.log({})
    wandb.log({"spread": wandb.Histogram(np.arange(100.0) ** 2, num_bins=5)})
    table = wandb.Table(columns=["prompt", "reward"], data=[["a|b", 0.5]])
    table.add_data("two\nlines", 1.0)
    table.add_column("kept", [True, False])
    wandb.log({"samples": table})
    pixels = np.arange(48, dtype=np.uint8).reshape(4, 4, 3) * 5
    wandb.log({"hwc": wandb.Image(pixels), "grey": wandb.Image(pixels[..., 0])})
    wandb.log({"chw": wandb.Image(torch.from_numpy(pixels).permute(2, 0, 1))})
    note_refusal("a short row", lambda: table.add_data("alone"))


note_refusal("log before init", lambda: wandb.log({"a": 1}))
note_refusal("config before init", lambda: wandb.config.lr)
Path("config-defaults.yaml").write_text("lr: {value: 9}\nepochs: {desc: How many, value: 3}\n")
given = {"lr": 0.1, "secret": "x"}
run = wandb.init(project="lm", name="first", id="abc", config=given, config_exclude_keys=["secret"])
seen["run"] = [run.id, run.name, run.project, run.resumed, run.step, wandb.run is run]
seen["a second init"] = wandb.init(project="other") is run
use_the_config()
wandb.define_metric("eval/*", step_metric=wandb.define_metric("tokens"), summary="min,max")
wandb.define_metric("a", summary="mean")
wandb.define_metric("b", summary="none")
note_refusal("a star within", lambda: wandb.define_metric("a*b"))
note_refusal("an unknown summary", lambda: wandb.define_metric("a", summary="median"))
note_refusal("a list", lambda: wandb.log([1]))
note_refusal("a number as key", lambda: wandb.log({1: 1}))
log_in_every_order(run)
for place, key in enumerate(["synced", "unsynced"]):
    wandb.define_metric(key, step_metric="time", step_sync=key == "synced")
    wandb.log({"time": 50 + place})
    wandb.log({key: 1})
note_refusal("an unknown level", lambda: run.alert("title", "text", level="LOUD"))
log_every_kind()
run.summary["best"] = 7
run.summary.update({"tokens": -1})
summary = {key: run.summary.get(key) for key in ("a", "b", "eval/c", "tokens", "best", "word")}
seen["summary"] = summary
wandb.log({"left_open": 1}, step=5000)
wandb.finish()
seen["run after finish"] = wandb.run
note_refusal("log after finish", lambda: run.log({"a": 1}))
Path("seen.json").write_text(json.dumps(seen))
