"""`sync_tensorboard`. It patches the stock writers, so each program has a process of its own."""

import signal

import pytest

import aiotb
from tests.support.processes import run_python
from tests.support.runs import curve

pytestmark = pytest.mark.slow


def test_a_stock_writers_points_and_the_config_are_one_run(tmp_path):
    source = """
        import numpy as np
        from tensorboardX import SummaryWriter
        from aiotb.integrations import wandb

        wandb.init(project="rl", name="a", config={"lr": 0.1}, sync_tensorboard=True)
        wandb.define_metric("*", step_metric="global_step")
        with SummaryWriter("runs/a") as writer:
            for step in (100, 200):
                writer.add_scalar("return", step / 3, step)
            wandb.log({"own": 1})
            writer.add_scalar("labelled", 0.5, 7, display_name="A label")
            writer.add_scalars("loss", {"train": 2}, 7)
            writer.add_text("note", "hello", 7)
            writer.add_image("frame", np.zeros((3, 2, 2)), 7)
            writer.add_hparams({"depth": 3}, {"score": 4}, global_step=7)
        assert wandb.summary["return"] == 200 / 3
        wandb.finish()
        writer.add_scalar("return", 0, 300)
        SummaryWriter("later").add_scalar("return", 0, 300)
    """
    run_python(tmp_path, source)
    (run,) = aiotb.read_runs("runs").values()
    assert (run.hparams, run.status) == ({"lr": 0.1, "depth": 3}, "finished")
    assert run.scalars("return").x.tolist() == [100, 200]
    assert run.scalars("return").values.tolist() == [100 / 3, 200 / 3]
    keys = "own", "labelled", "loss/train/loss", "score"
    assert [curve(run.path, key) for key in keys] == [[(0, 1)], [(7, 0.5)], [(7, 2)], [(7, 4)]]
    assert (run.texts("note/text_summary")[0].value, run.images("frame")[0].step) == ("hello", 7)
    assert len(curve("runs/a", "return")) == 3  # the writer's own files are where they always were
    assert len(aiotb.read_runs(".")) == 2


@pytest.mark.parametrize(
    ("begin", "prefix"),
    [
        ("wandb.init(name='a', sync_tensorboard=True)", ""),
        ("wandb.tensorboard.patch(root_logdir='.'); wandb.init(name='a')", "logs/"),
    ],
)
def test_several_writers_keep_their_tags_apart_and_a_flush_reaches_the_run(tmp_path, begin, prefix):
    source = f"""
        import os, pickle, signal
        from aiotb.integrations import wandb

        {begin}
        train, valid = (aiotb.SummaryWriter(f"logs/{{name}}") for name in ("train", "valid"))
        valid = pickle.loads(pickle.dumps(valid))
        for value, writer in enumerate([train, valid]):
            writer.add_scalar("loss", value, 5)
            writer.flush()
        os.kill(os.getpid(), signal.SIGKILL)
    """
    run_python(tmp_path, source, status=-signal.SIGKILL)
    curves = [curve("runs/uncategorized/a", f"{prefix}{name}/loss") for name in ("train", "valid")]
    assert curves == [[(5, 0)], [(5, 1)]]
