"""What `aiotb show` says of one run besides its keys."""

import json

import pytest

import aiotb


def train(logger):
    logger.scalar("loss", 1, 7)
    raise ValueError("bad shape")


def test_it_opens_with_what_ended_the_run_and_where(cli):
    with pytest.raises(ValueError, match="shape"), aiotb.SyncLogger("run", monitor=True) as logger:
        train(logger)
    first, second, *_ = cli("show", "run").out.splitlines()
    assert first.startswith("run: failed, ValueError: bad shape, in train (test_show.py:12), on ")
    assert "(step 7, " in first
    assert second.startswith("command: ")
    assert 'raise ValueError("bad shape")' in cli("show", "run", "--all").out


def test_hparams_labels_the_note_and_tables(cli):
    with aiotb.SyncLogger("runs/a", hparams={"lr": 0.1, "db": {"password": "made-up"}}) as logger:
        logger.table("samples", [{"a": 1}], 0)
    aiotb.SyncLogger("runs/b", hparams={f"h{n}": n for n in range(100)}).close()
    aiotb.label("runs/a", add=["good"], note="the \x1b[2J baseline")
    assert cli("show", "runs/a").out.splitlines()[1:5] == [
        "labels: good",
        r"note: the \x1b[2J baseline",
        "hparams: lr=0.1, db/password=***",
        "tables: samples",
    ]
    assert "and 76 more (use --all)" in cli("show", "runs/b").out
    assert "h99=99" in cli("show", "runs/b", "--all").out
    assert "good" in cli("show", "runs").out
    (run,) = json.loads(cli("show", "runs/a", "--json").out)
    assert (run["labels"], run["tables"]) == (["good"], [{"name": "samples", "split": None}])
    assert run["attempts"][0].keys() == vars(aiotb.read("runs/a").attempts[0]).keys()


def test_a_whole_name_means_that_key_alone(cli):
    with aiotb.SyncLogger("run") as logger:
        logger.scalars({"reward": 1, "reward/math": 2, "grad/norm": 3}, 0)
    for pattern, names in {"reward": ["reward"], "grad": ["grad/norm"]}.items():
        (run,) = json.loads(cli("show", "run", "--key", pattern, "--json").out)
        assert [key["name"] for key in run["keys"]] == names


def test_places_are_on_the_keys_axis(cli):
    for name in "ab":
        with aiotb.SyncLogger(f"runs/{name}") as logger:
            logger.define("loss", x="tokens")
            for step, loss in enumerate([3, 1, 2]):
                logger.scalars({"loss": loss, "tokens": 512 * (step + 1)}, step)
    first, heading, loss, tokens = cli("show", "runs/a").out.splitlines()
    assert first.startswith("a: finished (step 2, tokens 1536, ")
    assert (" at " in heading, "tokens 1024" in loss, "step 2" in tokens) == (True, True, True)
    _, heading, loss = cli("show", "runs/a", "--key", "loss").out.splitlines()
    assert ("at tokens" in heading, loss.split()[4]) == (True, "1024")
    heading, row, *_ = cli("show", "runs").out.splitlines()
    assert (heading.split()[2], row.split()[2]) == ("tokens", "1536")


def test_one_rank(cli):
    for rank in range(2):
        with aiotb.SyncLogger("run", rank=rank, world_size=2) as logger:
            logger.scalar("loss", rank, rank)
    (run,) = json.loads(cli("show", "run", "--rank=1", "--json").out)
    assert (run["keys"][0]["last"], [each["rank"] for each in run["attempts"]]) == (1, [1])
    assert "rank 2" in cli("show", "run", "--rank=2", status=2).err


def test_a_table_goes_by_the_title_that_show_gives_it(cli):
    with aiotb.SyncLogger("run") as logger:
        for split in ("train", "eval"):
            logger.table("samples", [{"answer": f"in-{split}"}], 0, split=split)
    assert "samples (eval)" in cli("show", "run").out
    for command in ("show", "export"):
        printed = cli(command, "run", "--key", "samples (eval)").out
        assert ("in-eval" in printed, "in-train" in printed) == (True, False)
