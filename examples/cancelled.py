"""A run that is cancelled in mid-flight keeps every point whose call had returned."""

import asyncio
import contextlib
import itertools

import aiotb

RUN = "runs/cancelled"


async def train(logger):
    async with logger:
        for step in itertools.count():
            await logger.scalar("loss", 1 / (step + 1), step)


async def main():
    logger = aiotb.Logger(RUN)
    await logger.flush()
    with contextlib.suppress(TimeoutError):
        await asyncio.wait_for(train(logger), timeout=0.2)
    return logger.stats().accepted


accepted = asyncio.run(main())
stored = len(aiotb.read(RUN).scalars("loss"))
print(f"cancelled after {accepted} points, and {stored} are on disk")
assert stored == accepted
