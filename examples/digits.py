"""Trains a small network on scikit-learn's digits, while a second task validates it.

python examples/digits.py [root folder]
"""

import asyncio
import copy
import logging
import shlex
import sys

import numpy as np
from sklearn.datasets import load_digits
from sklearn.metrics import log_loss
from sklearn.model_selection import train_test_split
from sklearn.neural_network import MLPClassifier

import aiotb
from aiotb.training import EarlyStopping, Reporter, run_directory, summarize

MOST_EPOCHS, BATCHES = 100, 20
DIGITS = np.arange(10)

images, labels = load_digits(return_X_y=True)
train_x, valid_x, train_y, valid_y = train_test_split(images / 16, labels, random_state=0)


def measure(model: MLPClassifier, x: np.ndarray, y: np.ndarray) -> dict[str, float]:
    odds = model.predict_proba(x)
    return {"loss": log_loss(y, odds, labels=DIGITS), "accuracy": np.mean(odds.argmax(1) == y)}


async def train(reporter: Reporter, snapshots: asyncio.Queue) -> None:
    model = MLPClassifier([64], learning_rate_init=0.01, random_state=0)
    shuffler = np.random.default_rng(0)
    for _ in range(MOST_EPOCHS):
        for batch in np.array_split(shuffler.permutation(len(train_x)), BATCHES):
            x, y = train_x[batch], train_y[batch]
            model.partial_fit(x, y, classes=DIGITS)
            await reporter.update({"loss": model.loss_, "accuracy": model.score(x, y)}, len(x))
        await reporter.end_epoch()
        await snapshots.join()  # validation may be one epoch behind, and no more
        if reporter.should_stop:
            break
        await snapshots.put((copy.deepcopy(model), reporter.position))
    await snapshots.put(None)


async def validate(reporter: Reporter, snapshots: asyncio.Queue) -> None:
    while snapshot := await snapshots.get():
        model, position = snapshot
        results = await asyncio.to_thread(measure, model, valid_x, valid_y)
        await reporter.validate(results, len(valid_x), at=position)
        snapshots.task_done()


async def main(root: str) -> None:
    stop, snapshots = EarlyStopping("loss", patience=3), asyncio.Queue()
    async with (
        aiotb.Logger(run_directory(root)) as logger,
        Reporter(logger, every=10, stop=stop) as reporter,
        asyncio.TaskGroup() as tasks,
    ):
        tasks.create_task(train(reporter, snapshots))
        tasks.create_task(validate(reporter, snapshots))

    if reporter.should_stop:
        print(f"\nStopped early, after {reporter.position.epoch} of {MOST_EPOCHS} epochs.")
    run = aiotb.read(logger.path)
    best = run.scalars("loss", "valid").by_epoch().best()
    print(summarize(run))
    print(f"\nBest epoch: {best.epoch}, with a validation loss of {best.value:.4f}")
    print(f"See the curves: tensorboard --logdir {shlex.quote(logger.path)}")


if __name__ == "__main__":
    logging.basicConfig(level=logging.INFO, format="%(message)s", stream=sys.stdout)
    asyncio.run(main(sys.argv[1] if len(sys.argv) > 1 else "runs"))
