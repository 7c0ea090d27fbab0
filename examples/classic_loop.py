"""An ordinary loop that saves a checkpoint, "crashes", and goes back to it."""

import json

import aiotb

RUN = "runs/classic"


def train(logger, weight, steps):
    """Gradient descent on (weight - 3) ** 2."""
    for step in steps:
        logger.scalars({"loss": (weight - 3) ** 2, "weight": weight}, step)
        weight -= 0.05 * 2 * (weight - 3)
    return weight


with aiotb.SyncLogger(RUN, hparams={"learning_rate": 0.05}) as logger:
    weight = train(logger, 0.0, range(30))
    saved = json.dumps({"weight": weight, "step": 30, "log": logger.checkpoint()})
    train(logger, weight + 10, range(30, 60))  # goes wrong, and is abandoned

state = json.loads(saved)
with aiotb.SyncLogger(RUN, rewind_to=state["log"]) as logger:
    train(logger, state["weight"], range(state["step"], 50))

loss = aiotb.read(RUN).scalars("loss")
print(f"{len(loss)} steps, down to a loss of {loss.values[-1]:.5f}; {loss.superseded} set aside")
