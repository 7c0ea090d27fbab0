"""One rank of the job that `test_torchrun.py` starts."""

import asyncio
import logging
import os
import sys
from functools import partial
from pathlib import Path
from unittest import mock

import torch
import torch.distributed as dist

import aiotb
from aiotb.integrations.torch_distributed import GlooGather
from aiotb.training import Reporter
from aiotb.training.presets.opennmt import ReportManager, Statistics

STEPS, EVERY = 7, 2


def batches(rank=None):
    """The losses of each step's 8 samples, or a rank's share: 2 for one, and 6 for the other."""
    losses = torch.rand(STEPS, 8, dtype=torch.float64, generator=torch.Generator().manual_seed(0))
    return enumerate(losses if rank is None else losses.split([2, 6], dim=1)[rank], 1)


def train_in_step():
    """As DDP does: no rank gets ahead, and the default group is in use throughout."""
    gradient = torch.tensor([100.0])
    dist.all_reduce(gradient)
    assert gradient.item() == 200


def report(path, rank, gather=None, skip=None):
    """Rank 1 leaves out the step `skip`. Only there does rank 0 wait briefly, since in vain."""
    with aiotb.SyncLogger(path) as logger, Reporter(logger, every=EVERY, gather=gather) as reporter:
        for step, losses in batches(rank):
            if rank is not None:
                train_in_step()
            update = partial(reporter.update, {"loss": losses.mean()}, len(losses), step=step)
            if step != skip:
                update()
            elif rank == 0:
                with mock.patch.object(gather, "_timeout", 0.1):
                    update()


async def report_awaiting(path, rank, gather):
    async with (
        aiotb.Logger(path) as logger,
        Reporter(logger, every=EVERY, gather=gather) as reporter,
    ):
        for _, losses in batches(rank):
            reporting = asyncio.create_task(reporter.update({"loss": losses.mean()}, len(losses)))
            train_in_step()  # while the gather's thread is at work
            await reporting


def report_as_opennmt(path, rank, gather):
    with ReportManager(aiotb.SyncLogger, path, report_every=EVERY, gather=gather) as manager:
        manager.start()
        stats = Statistics()
        for step, losses in batches(rank):
            stats.update(Statistics(losses.sum(), len(losses)))
            stats = manager.report_training(step, STEPS, 0.1, None, stats)


def main(root):
    rank = int(os.environ["RANK"])
    dist.init_process_group("gloo", (root / "store").as_uri(), rank=rank, world_size=2)
    logging.basicConfig(filename=root / f"warnings-{rank}.txt", format="%(message)s")
    report(root / "files", rank)
    with GlooGather(timeout=60) as gather:
        asyncio.run(report_awaiting(root / "reduced", rank, gather))
        report_as_opennmt(root / "opennmt", rank, gather)
    with GlooGather(timeout=60) as gather:
        report(root / "skipped", rank, gather, skip=4)
    with GlooGather(timeout=60) as gather:
        if rank == 0:
            report(root / "alone", None, gather)
    train_in_step()
    dist.destroy_process_group()


if __name__ == "__main__":
    main(Path(sys.argv[1]))
