"""Random sweeps with dead, diverged, resumed, empty and running seeds, and questions about them.

Each run logs a reward, a loss and its tokens at every tenth step. The first two seeds of lr=0.1
always finish, so that it can be a baseline.
"""

import contextlib
import json
import math
from typing import NamedTuple

import numpy as np
import pandas as pd

import aiotb
from aiotb.cli import main

KEYS = ["reward", "loss"]
QUESTIONS = [
    {},
    {"last": 3},
    {"best": True},
    {"best": True, "last": 2},
    {"at": 60},
    {"at": 45, "last": 2},
    {"at": "common"},
    {"at": {"tokens": 800}},
    {"at": {"tokens": 800}, "best": True},
]


class Run(NamedTuple):
    lr: float
    status: str
    points: pd.DataFrame


@contextlib.contextmanager
def random_sweep(folder, seed):
    """Gives the runs by name. Those that are running go on until the block ends."""
    random, runs = np.random.default_rng(seed), {}
    with contextlib.ExitStack() as running:
        for lr, batch in ((0.1, 8), (0.2, 16), (0.3, 8), (0.4, 32)):
            fates = ["finished"] * 4 + ["resumed", "failed", "diverged", "running", "empty"]
            fates = random.choice(fates, random.integers(2, 6))
            if lr == 0.1:
                fates[:2] = "finished", "resumed"
            elif lr == 0.4 and seed % 2:
                fates[:] = "running"
            for number, fate in enumerate(fates):
                name, hparams = f"lr{lr}-s{number}", {"lr": lr, "batch": batch, "seed": number}
                hparams["output_dir"] = name
                runs[name] = Run(lr, *_write(folder / name, hparams, fate, random, running))
        yield runs


def _write(path, hparams, fate, random, running):
    length = {"finished": 10, "resumed": 10, "empty": 0}.get(fate, random.integers(2, 11))
    steps = 10 * np.arange(1, length + 1)
    columns = {key: random.normal(10 * hparams["lr"], 1, length) for key in KEYS}
    points = pd.DataFrame(columns | {"tokens": steps * hparams["batch"]}, steps)
    if fate == "diverged":
        key, value = random.choice(KEYS), random.choice([math.nan, math.inf])
        points.loc[random.choice(steps) :, key] = value

    def log(logger, rows):
        for key in rows if len(rows) else ():
            logger.series(key, rows[key].to_numpy(), rows.index.to_numpy())

    if fate == "resumed":  # a first launch, whose last points the second replaces
        with contextlib.suppress(MemoryError), aiotb.SyncLogger(path, hparams=hparams) as logger:
            log(logger, pd.concat([points.loc[:40], points.loc[50:70] + 100]))
            raise MemoryError
    logger = aiotb.SyncLogger(path, hparams=hparams)
    if fate == "running":
        log(running.enter_context(logger), points)
        logger.flush()
        return "running", points
    with contextlib.suppress(MemoryError), logger:
        log(logger, points.loc[50:] if fate == "resumed" else points)
        if fate == "failed":
            raise MemoryError
    return "failed" if fate == "failed" else "finished", points


def command(capsys, folder, question):
    """The rows of `aiotb compare --json`, for the arguments of `Runs.summary`."""
    arguments = ["compare", folder, "--json", *(f"--key={key}" for key in KEYS)]
    for name, value in question.items():
        text = "{}={}".format(*next(iter(value.items()))) if isinstance(value, dict) else value
        flag = f"--{name.replace('_', '-')}"
        arguments.append(flag if value is True else f"{flag}={text}")
    assert main(arguments) == 0
    return json.loads(capsys.readouterr().out)
