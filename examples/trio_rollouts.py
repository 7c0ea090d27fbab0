"""Many rollouts on trio log a reward at each step, and TensorBoard gets their mean and maximum."""

import random

import trio

import aiotb

RUN = "runs/rollouts"


async def rollout(logger, policy, step):
    await trio.sleep(random.random() / 100)  # the environment takes its time
    await logger.scalar("reward", random.gauss(policy, 1), step)


async def main():
    async with aiotb.Logger(RUN) as logger:
        logger.define("reward", reduce=("mean", "max"), description="The return of one episode")
        for step in range(20):
            async with trio.open_nursery() as nursery:
                for _ in range(100):
                    nursery.start_soon(rollout, logger, step / 10, step)


trio.run(main)
reward = aiotb.read(RUN).scalars("reward")
print(f"{len(reward)} steps of {reward.counts[0]} rollouts; last mean {reward.values[-1]:.2f}")
