"""The cause of each failure, from a terminal alone."""

import json

import pytest

import aiotb


def test_show_tells_why_an_earlier_attempt_ended(cli):
    with pytest.raises(MemoryError), aiotb.SyncLogger("run"):
        raise MemoryError("the batch is too large")
    with aiotb.SyncLogger("run") as logger:
        logger.scalar("loss", 1, 0)
    first, second, *_ = cli("show", "run").out.splitlines()
    assert "run: finished" in first
    assert second.endswith("failed, MemoryError: the batch is too large")


def test_show_and_check_lead_to_the_stack_of_a_stall(cli):
    with aiotb.SyncLogger("run") as logger:
        logger.scalar("loss", 1, 0)
        logger.text("system/stalls", "an older stall", 1)
        logger.text("system/stalls", "in wait_for_reply\n\x1b[2J", 2)
        logger.flush()
        assert "system/stalls" in cli("check", "run", "--stale", 0, status=1).out
    assert "--key system/stalls" in cli("show", "run").out
    latest = cli("show", "run", "--key", "system/stalls").out
    assert "in wait_for_reply\n\\x1b[2J" in latest
    assert "older" not in latest
    assert "older" in cli("show", "run", "--key", "system/stalls", "--all").out
    (answer,) = json.loads(cli("show", "run", "--key", "system", "--json").out)
    assert [text["text"] for text in answer["texts"]] == ["in wait_for_reply\n\x1b[2J"]


def test_the_deviation_of_a_single_value_is_not_taken_for_divergence(cli):
    with aiotb.SyncLogger("runs/a") as logger:
        logger.define("loss", reduce=("mean", "std"))
        logger.series("loss", [1, 3, 5, 2], [0, 0, 0, 1])
    (row,) = json.loads(cli("compare", "runs", "--json").out)
    assert row["metrics"] == {"loss": 2, "loss/std": 2}
    assert "diverged" not in cli("compare", "runs").out


def test_the_version(cli):
    assert cli("--version").out == f"aiotb {aiotb.__version__}\n"
