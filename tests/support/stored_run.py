"""Writes the fixture of the current format: `python -m tests.support.stored_run FOLDER`.

A fixture is made once, when its format is new, and is never made again.
"""

import contextlib
import json
import os
import pickle
import re
import shutil
import socket
import struct
import sys
import tempfile
from pathlib import Path

import aiotb
from aiotb.attempts import processes
from tests.support.runs import line, log


def write(path, layout):
    def opened(**options):
        return aiotb.SyncLogger(path, layout=layout, **options)

    for rank in (1, 0):
        with opened(rank=rank, world_size=2, hparams={"lr": 0.1}) as logger:
            logger.define("reward/*", reduce=("mean", "std"), x="tokens")
            logger.epoch(1)
            log(logger, "loss", line(0, 6, rank), split="train")
            log(logger, "reward/math", [(0, 1), (0, 3), (1, 5)][: 3 - 3 * rank])
    with opened(world_size=1, hparams={"lr": 0.1}) as logger:
        logger.epoch(2)
        log(logger, "loss", [(4, 40), (1, 10)], split="train")
        log(logger, "reward/math", [(2, 6), (2, 8)])
        logger.table("samples", [{"prompt": "1+1", "score": 1}], 4)
        with opened(mode="append") as appender:
            appender.scalar("accuracy", 0.5, 4, split="eval")
        position = logger.checkpoint()
        log(logger, "loss", [(5, -1)], split="train")
    with opened() as logger:
        log(logger, "loss", [(0, -1)], split="train")
    with opened(rewind_to=position) as logger:
        log(logger, "loss", [(5, 50), (6, -1)], split="train")
    opened(rewind_to=5).close()
    (path / "position.json").write_text(json.dumps(position))


def write_as_torch_does(path):
    for value, steps in ((1, range(4)), (2, range(2, 5))):
        writer = aiotb.SummaryWriter(path)
        for step in steps:
            writer.add_scalar("loss", value, step)
        writer.close()
    writer.add_scalar("loss", 3, 3)
    writer.close()


def write_what_format_3_adds(path):
    """A copy with no journals on fewer ranks, the monitor's directory, labels and a new start."""
    for rank in (0, 1):
        with aiotb.SyncLogger(path, rank=rank, world_size=2, hparams={"lr": 0.1}) as logger:
            log(logger, "loss", line(0, 4, rank))
    shutil.rmtree(path / ".attempts")
    with aiotb.SyncLogger(path, world_size=1, hparams={"lr": 0.1}) as logger:
        log(logger, "loss", line(2, 5, 10))
        logger.scalar("system/rss_bytes", 1024, 0)
        logger.table("samples", [{"prompt": "héllo"}], 4)
    aiotb.label(path, add=["baseline", "wrong"], note="no warm-up")
    aiotb.label(path, remove="wrong")
    with aiotb.SyncLogger(path, world_size=1, hparams={"lr": 10, "password": "made-up"}) as logger:
        log(logger, "loss", line(0, 2, 100))


def saved_again(earlier, folder):
    """The objects of an earlier fixture's pickle, as this release pickles them.

    Their paths are made relative. A pickled run names its files, so that run joins the fixture.
    """
    data = earlier.read_bytes()
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        with aiotb.SyncLogger("made/a") as logger:
            logger.scalar("loss", 0.5, 1)
        shutil.copytree("made", folder / "made")
        data = pickle.dumps(pickle.loads(data), protocol=2)  # it has no frames, which state sizes
        here = os.fsencode(os.getcwd() + os.sep)

    def shortened(text):
        return b"X" + struct.pack("<I", struct.unpack("<I", text[1])[0] - len(here))

    return re.sub(b"(?s)X(....)" + re.escape(here), shortened, data)


if __name__ == "__main__":
    # The fixture must say nothing of the machine that made it.
    processes.host_name = socket.gethostname = lambda: "trainer"
    processes.own_identity = lambda: processes.Identity("", 1, "")
    folder = Path(sys.argv[1]).absolute()
    for layout in ("key", "split", "run"):
        write(folder / layout, layout)
    write_as_torch_does(folder / "summary-writer")
    write_what_format_3_adds(folder / "reused")
    saved = saved_again(folder.parent / "format-2" / "saved.pickle", folder)
    (folder / "saved.pickle").write_bytes(saved)
