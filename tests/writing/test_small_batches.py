"""A batch of a few points takes a short way, and nobody may be able to tell."""

import math
import random

import pytest

import aiotb
from aiotb.format import framing
from aiotb.format.schema import Event
from aiotb.writing import recording

ODD_VALUES = (math.nan, math.inf, 1e300, 0.0)


def batches(seed):
    """Mostly rising steps, among which some repeat or go back."""
    chance, step = random.Random(seed), 0
    for _ in range(60):
        batch = []
        for _ in range(chance.randint(1, 4)):
            step += chance.choice([1] * 12 + [0, -3])
            value = chance.choice(ODD_VALUES) if chance.random() < 0.05 else chance.random()
            batch.append((chance.choice(["a", "b", "mean"]), value, max(0, step)))
        yield batch


def with_a_logger(path, seed):
    for mode in ("resume", "append", "resume"):
        with aiotb.SyncLogger(path, layout="run", mode=mode, flush_interval=3600) as logger:
            logger.define("mean", reduce="mean")
            for number, batch in enumerate(batches(seed)):
                logger.epoch(number // 25)
                for name, value, step in batch:
                    logger.scalar(name, value, step, wall_time=1)
                logger.flush()
        yield logger.stats()


def with_a_summary_writer(path, seed):
    with aiotb.SummaryWriter(path) as writer:
        for batch in batches(seed):
            for name, value, step in batch:
                writer.add_scalar(name, value, step, walltime=1)
            writer.flush()
    yield


def points_by_tag(path):
    """Each point's bytes, with the epoch that was last marked before it."""
    found, epoch = {}, None
    for file in sorted(path.glob("*tfevents*")):
        data = file.read_bytes()
        for block in framing.Scanner(lambda a, b, data=data: data[a:b]).blocks(len(data)):
            for start, end in zip(block.starts, block.ends, strict=True):
                event = Event.FromString(payload := block.data[start:end])
                if event.note.HasField("epoch"):
                    epoch = event.note.epoch.epoch
                for value in (*event.summary.value, *event.hidden_summary.value):
                    found.setdefault(value.tag, []).append((epoch, payload))
    return found


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("log", [with_a_logger, with_a_summary_writer])
def test_both_ways_store_count_and_warn_alike(tmp_path, monkeypatch, caplog, log, seed):
    outcomes = []
    for way in ("short", "long"):
        caplog.clear()
        stats = list(log(tmp_path / way, seed))
        warnings = sorted(each.replace(str(tmp_path / way), "") for each in caplog.messages)
        outcomes.append((points_by_tag(tmp_path / way), stats, warnings))
        monkeypatch.setattr(recording, "_FEW_POINTS", -1)
    assert outcomes[0][0].keys() == {"a", "b", "mean"}
    assert outcomes[0] == outcomes[1]
