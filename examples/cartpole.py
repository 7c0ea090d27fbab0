"""An async RL trainer: actors play CartPole while a learner improves their policy by REINFORCE.

    python examples/cartpole.py [run folder] [--lr 0.1] [--seed 0]

Run it again with the same folder, and it goes on from its last checkpoint. Under torchrun, each
rank trains a policy of its own, and the run's curves are their mean.
"""

import argparse
import asyncio
import os
import pickle
import signal
from dataclasses import dataclass, field
from pathlib import Path

import gymnasium
import numpy as np

import aiotb

ACTORS = 8
EPISODES_PER_UPDATE = 8
UPDATES_PER_CHECKPOINT = 10
LONGEST_EPISODE = 200
DISCOUNT = 0.98
RANK, RANKS = int(os.environ.get("RANK", 0)), int(os.environ.get("WORLD_SIZE", 1))


@dataclass
class Model:
    """All that a checkpoint holds. `step` counts the updates, and is the step of every curve."""

    weights: np.ndarray = field(default_factory=lambda: np.zeros(4))
    step: int = 0
    frames: int = 0


@dataclass
class Episode:
    observations: list[np.ndarray] = field(default_factory=list)
    pushes: list[int] = field(default_factory=list)  # 1 for right, 0 for left
    ending: str = "time was up"

    @property
    def reward(self) -> int:
        return len(self.pushes)  # CartPole pays 1 for each frame


def chance_of_right(weights: np.ndarray, observations: np.ndarray) -> np.ndarray:
    return 1 / (1 + np.exp(-observations @ weights))


async def play(env: gymnasium.Env, weights: np.ndarray, random: np.random.Generator) -> Episode:
    episode = Episode()
    observation, _ = env.reset(seed=int(random.integers(2**31)))
    for _ in range(LONGEST_EPISODE):
        push = int(random.random() < chance_of_right(weights, observation))
        episode.observations.append(observation)
        episode.pushes.append(push)
        observation, _, has_failed, _, _ = env.step(push)
        if has_failed:
            episode.ending = "left the track" if abs(observation[0]) > 2.4 else "the pole fell"
            break
        await asyncio.sleep(0)  # here a real actor would await its simulator or inference server
    return episode


async def act(
    logger: aiotb.Logger, model: Model, episodes: asyncio.Queue, random: np.random.Generator
) -> None:
    env = gymnasium.make("CartPole-v1").unwrapped
    while True:
        # The learner goes on during an episode, and the reward belongs to the step that played it.
        step, weights = model.step, model.weights
        with logger.timer("rollout", step):
            episode = await play(env, weights, random)
        await logger.scalar("reward", episode.reward, step, split="train")
        await episodes.put(episode)


async def evaluate(logger: aiotb.Logger, step: int, weights: np.ndarray, seed: int) -> None:
    """Play a fixed set of episodes. This ends several updates after `step`."""
    env, random = gymnasium.make("CartPole-v1").unwrapped, np.random.default_rng(seed)
    with logger.timer("evaluation", step):
        played = [await play(env, weights, random) for _ in range(8)]
    rewards = [episode.reward for episode in played]
    await logger.series("reward", rewards, [step] * len(played), split="eval")
    rows = [{"reward": episode.reward, "ending": episode.ending} for episode in played]
    await logger.table("episodes", rows, step, split="eval")


def policy_gradient(weights: np.ndarray, batch: list[Episode]) -> np.ndarray:
    observations = np.concatenate([episode.observations for episode in batch])
    pushes = np.concatenate([episode.pushes for episode in batch])
    frames_left = np.concatenate([np.arange(episode.reward, 0, -1) for episode in batch])
    returns = 1 - DISCOUNT**frames_left
    advantages = (returns - returns.mean()) / (returns.std() + 1e-8)
    surprises = pushes - chance_of_right(weights, observations)
    return (advantages * surprises) @ observations / len(pushes)


async def update(logger: aiotb.Logger, model: Model, episodes: asyncio.Queue, lr: float) -> None:
    step = model.step + 1
    with logger.timer("waiting", step):
        batch = [await episodes.get() for _ in range(EPISODES_PER_UPDATE)]
    with logger.timer("update", step):
        gradient = policy_gradient(model.weights, batch)
        norm = np.linalg.norm(gradient)
        model.weights = model.weights + lr * gradient / (norm + 1e-8)
    model.step = step
    model.frames += sum(episode.reward for episode in batch)
    await logger.scalars({"frames": model.frames, "gradient_norm": norm}, step)


async def save(logger: aiotb.Logger, model: Model, path: Path) -> None:
    await logger.flush()  # the curves must reach at least as far as the checkpoint
    draft = path.with_suffix(".draft")
    draft.write_bytes(pickle.dumps(vars(model)))
    draft.replace(path)


def is_evaluated(run: aiotb.Run, step: int) -> bool:
    """A preempted attempt may have saved a checkpoint and not finished evaluating it."""
    return ("reward", "eval") in run.keys() and step in run.scalars("reward", "eval").steps


async def train(options: argparse.Namespace) -> None:
    checkpoint = options.run / f"model{RANK}.pickle"
    model = Model(**pickle.loads(checkpoint.read_bytes())) if checkpoint.exists() else Model()
    logger = aiotb.Logger(
        options.run,
        hparams={"lr": options.lr, "seed": options.seed},
        rewind_to=model.step or None,  # forget what a preempted attempt logged after its checkpoint
        monitor=aiotb.Monitor(interval=1, silent_after=10),
    )
    async with logger, asyncio.TaskGroup() as tasks:
        logger.define("reward", reduce=("mean", "std"), x="frames", higher_is_better=True)
        if not model.step:
            await logger.scalar("frames", 0, 0)
        episodes = asyncio.Queue(EPISODES_PER_UPDATE)
        randoms = np.random.default_rng([options.seed, RANK, model.step]).spawn(ACTORS)
        actors = [tasks.create_task(act(logger, model, episodes, each)) for each in randoms]
        if model.step and not is_evaluated(await logger.read(), model.step):
            tasks.create_task(evaluate(logger, model.step, model.weights, options.seed))
        while model.step < options.updates:
            await update(logger, model, episodes, options.lr)
            if model.step % UPDATES_PER_CHECKPOINT == 0 or model.step == options.updates:
                await save(logger, model, checkpoint)
                tasks.create_task(evaluate(logger, model.step, model.weights, options.seed))
            if model.step == options.preempt_at:
                os.kill(os.getpid(), signal.SIGTERM)  # as a scheduler would
                await asyncio.sleep(60)
            if model.step == options.crash_at and RANK == RANKS - 1:
                raise MemoryError("no room for the next batch")
            if model.step == options.hang_at and RANK == RANKS - 1:
                await wait_for_a_reply_that_was_lost()
        for actor in actors:
            actor.cancel()

    if RANK == 0 and model.step:
        rewards = aiotb.read(options.run).scalars("reward", "eval")
        print(f"{options.run}: a reward of {rewards.values[-1]:.0f} after {model.step} updates")


async def wait_for_a_reply_that_was_lost() -> None:
    await asyncio.Event().wait()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Train a CartPole policy, and log it with aiotb.")
    parser.add_argument("run", nargs="?", type=Path, default="runs/cartpole")
    parser.add_argument("--lr", type=float, default=0.3, help="the length of each update")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--updates", type=int, default=100)
    parser.add_argument("--preempt-at", type=int, metavar="STEP", help="get SIGTERM at this step")
    parser.add_argument("--crash-at", type=int, metavar="STEP", help="the last rank fails there")
    parser.add_argument("--hang-at", type=int, metavar="STEP", help="the last rank hangs there")
    asyncio.run(train(parser.parse_args()))
