"""Logs from the workers of a Ray cluster that is running already. It knows nothing of aiotb."""

import json
import os
import sys

import ray
from ray import tune
from ray.air.integrations.wandb import WandbLoggerCallback


@ray.remote
def log(folder):
    import wandb
    from tensorboardX import SummaryWriter

    with SummaryWriter(f"{folder}/writer") as writer:
        writer.add_scalar("loss", 0.1, 0)
    with wandb.init(dir=folder, project="p", name="a", mode="online") as run:
        run.log({"loss": 0.1})


def trial(config):
    for step in range(2):
        tune.report({"score": config["rate"] * step})


address, folder, runtime_env = sys.argv[1:]
ray.init(address, runtime_env=json.loads(runtime_env))
ray.get(log.remote(os.path.abspath(folder)))
if folder == "plain":
    callback = WandbLoggerCallback("tuned", dir=os.path.abspath("tune"))
    config = tune.RunConfig(storage_path=os.path.abspath("results"), callbacks=[callback])
    tune.Tuner(trial, param_space={"rate": 2}, run_config=config).fit()
