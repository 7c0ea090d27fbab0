"""An untidy sweep: 150 runs with long names, 60 hparams, 120 keys, four ranks and long tables."""

import contextlib
import io
import itertools
import json
import math

import numpy as np
from PIL import Image

import aiotb

RATES = 0.1, 0.01, 0.001, 0.0001, 1e-05
DROPOUTS = None, 0.1
COEFFICIENTS = 0.01, 0.02, 0.05, 0.1, 0.2
STEPS = 60
LONG_ID = 1_234_567_890_123
UNBROKEN = "x" * 8000
PROMPTS = [f"What is {number} squared?" for number in range(400)]


def name_of(lr, dropout, kl, seed):
    return f"qwen2.5-7b-instruct-grpo-math-ablation-lr{lr}-drop{dropout}-kl{kl}-seed{seed}-final"


BEST, SECOND, THIRD = (name_of(0.001, 0.1, 0.05, seed) for seed in (2, 1, 0))
DIVERGED = [name_of(0.1, None, 0.01, seed) for seed in (0, 1)]
RANKED, DAMAGED = name_of(0.01, None, 0.01, 0), name_of(0.01, None, 0.01, 1)

_GROUPS = "actor", "critic", "rollout", "perf"
_SIDE_KEYS = [f"{group}/stat_{number}" for group in _GROUPS for number in range(29)]


def write_large_sweep(folder):
    for lr, dropout, kl, seed in itertools.product(RATES, DROPOUTS, COEFFICIENTS, range(3)):
        name = name_of(lr, dropout, kl, seed)
        hparams = {"lr": lr, "dropout": dropout, "kl_coef": kl, "seed": seed}
        hparams |= {"output_dir": f"/mnt/shared/projects/reasoning/checkpoints/{name}"}
        hparams |= {"trainer": {f"option_{number}": number for number in range(55)}}
        quality = 0.9 - abs(math.log10(lr) + 3) / 8 - abs(kl - 0.05) - 0.05 * (dropout is None)
        world = 4 if name == RANKED else 1
        for rank in range(world):
            options = {"hparams": hparams, "rank": rank, "world_size": world, "layout": "split"}
            logger = aiotb.SyncLogger(folder / name, **options)
            with contextlib.suppress(MemoryError), logger:
                _train(logger, name, lr, quality + seed / 500)
                if world > 1:
                    _as_rank(logger, rank)
    aiotb.label(folder / BEST, add=["keeper"], note="The one for the paper.")
    _write_picture(folder / BEST)
    largest = max((folder / DAMAGED).rglob("*tfevents*"), key=lambda file: file.stat().st_size)
    data = bytearray(largest.read_bytes())
    data[len(data) * 3 // 4] ^= 0xFF
    largest.write_bytes(data)


def _train(logger, name, lr, quality):
    steps = np.arange(STEPS)
    rng = np.random.default_rng(list(name.encode()))
    learnt = 1 - np.exp(-steps / 12)
    reward = (quality + 0.2) * learnt - 0.2 + rng.normal(0, 0.03, STEPS) * (steps < STEPS - 1)
    loss = 2.5 - 2 * quality * learnt + rng.normal(0, 0.03, STEPS)
    loss[20] += 40 * (name == BEST)
    if name in DIVERGED:
        loss[40:] = math.nan
    logger.series("reward", reward, steps)
    logger.series("loss", loss, steps)
    logger.series("lr", lr * (1 - steps / STEPS), steps)
    logger.series("clip", [3e-4] * STEPS, steps)
    for step in (0, STEPS // 2, STEPS - 1):
        logger.scalars(dict(zip(_SIDE_KEYS, rng.random(len(_SIDE_KEYS)), strict=True)), step)
        if name in (BEST, SECOND):
            logger.table("completions", _completions(name, step), step)


def _as_rank(logger, rank):
    logger.define("time/*", reduce="mean", unit="s")
    for step in range(STEPS):
        logger.scalars({"time/rollout": 100.0, "time/update": 149.0}, step)
        logger.scalar("time/load", 9.0 if rank == 2 else 1.0, step)
        logger.scalar("system/rss_bytes", 2**30 * (1 + rank + step / 100), step)
    if rank == 2:
        raise MemoryError("tried to allocate 2.00 GiB")


def _completions(name, step):
    rows = []
    for number, prompt in enumerate(PROMPTS):
        thought = f"Run {name[-11:]} thinks at step {step} about {number} times {number}. "
        rows.append(
            {
                "id": LONG_ID + number,
                "prompt": prompt,
                "completion": UNBROKEN if number == 1 else thought * 60 + f"So {number**2}.",
                "reward": -math.inf if number == 2 else (number % 10 - 1) / 8,
            }
        )
    if name == SECOND:
        return rows[::-1]
    rows[0]["figure"] = json.dumps(["media/square.png"] * 2)
    return rows


def _write_picture(run):
    file = io.BytesIO()
    Image.radial_gradient("L").resize((64, 48)).save(file, "PNG")
    (run / "media").mkdir()
    (run / "media/square.png").write_bytes(file.getvalue())
