"""One id in several processes, launches and folders."""

import os
import signal
from pathlib import Path

import pytest

import aiotb
from aiotb.integrations import wandb
from aiotb.integrations.wandb import folders
from tests.support.processes import run_python
from tests.support.runs import curve


def placed(folder, key):
    series = aiotb.read(folder).scalars(key)
    return list(zip(series.x.tolist(), series.values.tolist(), strict=True))


@pytest.mark.slow
@pytest.mark.parametrize("options", [{}, {"resume": "allow"}, {"mode": "shared"}])
def test_processes_that_open_one_id_at_once_make_one_run(tmp_path, options):
    source = f"""
        import multiprocessing
        from aiotb.integrations import wandb

        def work(number, gate):
            gate.wait()
            with wandb.init(name="a", id="a1", **{options}) as run:
                run.define_metric("*", step_metric="step")
                gate.wait()
                for step in range(3):
                    run.log({{"step": 100 * number + step}})
                    run.log({{f"score{{number}}": step}})

        context = multiprocessing.get_context("fork")
        gate = context.Barrier(4)
        workers = [context.Process(target=work, args=(number, gate)) for number in range(4)]
        for action in ("start", "join"):
            for worker in workers:
                getattr(worker, action)()
    """
    run_python(tmp_path, source)
    (run,) = aiotb.read_runs("runs").values()
    assert (run.status, len(run.attempts)) == ("finished", 1)
    for number in range(4):
        expected = [(100 * number + step, step) for step in range(3)]
        assert placed(run.path, f"score{number}") == expected


@pytest.mark.slow
def test_a_process_that_joins_and_is_killed_does_not_decide_the_status(tmp_path):
    source = """
        import os, signal
        from aiotb.integrations import wandb

        run = wandb.init(id="a1", name="other", mode="offline", resume="allow", config={"gpus": 8})
        run.log({"reward": 1})
        run.alert("to flush", "")
        os.kill(os.getpid(), signal.SIGKILL)
    """
    with wandb.init(id="a1", name="a", config={"lr": 0.1}) as run:
        run_python(tmp_path, source, status=-signal.SIGKILL)
        run.config.update({"lr": 0.2}, allow_val_change=True)
    (stored,) = aiotb.read_runs("runs").values()
    assert (stored.status, curve(run.dir, "reward")) == ("finished", [(0, 1)])
    assert stored.hparams == {"lr": 0.2, "gpus": 8}


def test_a_helper_that_comes_first_leaves_the_run_to_the_primary():
    helper = wandb.init(id="a1", settings=wandb.Settings(mode="shared", x_primary=False))
    helper.log({"reward": 1})
    with wandb.init(id="a1", reinit="create_new", mode="shared") as primary:
        primary.log({"loss": 2})
    helper.finish(exit_code=1)
    assert (primary.dir, aiotb.read(primary.dir).status) == (helper.dir, "finished")
    assert [len(curve(primary.dir, key)) for key in ("reward", "loss")] == [1, 1]


def test_a_process_that_died_at_its_turn_holds_nobody_up_for_ever(monkeypatch):
    monkeypatch.setattr(folders, "_LONGEST_TURN", 0.05)
    with monkeypatch.context() as dying:
        dying.setattr(Path, "rmdir", lambda _: None)
        wandb.init(id="a1").finish()
    assert wandb.init(id="a1", resume="must").resumed
    assert os.listdir("runs/uncategorized") == ["a1"]


def test_an_id_is_found_when_each_launch_has_another_dir():
    for step, folder in enumerate(["outputs/mon/1", "outputs/tue/1", None]):
        with wandb.init(dir=folder, id="a1", resume="must" if step else "allow") as run:
            run.log({"loss": step})
    assert curve("outputs/mon/1/uncategorized/a1", "loss") == [(0, 0), (1, 1), (2, 2)]
    assert len(aiotb.read_runs(".")) == 1


def test_an_id_whose_run_was_deleted_begins_anew():
    wandb.init(dir="first", id="a1").finish()
    os.rename("first", "elsewhere")
    run = wandb.init(dir="second", id="a1", resume="allow")
    assert (run.resumed, run.dir) == (False, os.path.abspath("second/uncategorized/a1"))


def test_a_trainer_that_resumes_along_its_own_step_draws_one_curve():
    for steps in (range(1, 6), range(4, 7)):
        with wandb.init(id="a1", resume="allow") as run:
            run.define_metric("*", step_metric="global_step")
            for step in steps:
                run.log({"seconds": 0.1})
                run.log({"reward": steps.start, "global_step": step})
    assert placed(run.dir, "reward") == [(1, 1), (2, 1), (3, 1), (4, 4), (5, 4), (6, 4)]
    aiotb.rewrite(run.dir, "copy")
    assert placed("copy", "reward") == placed(run.dir, "reward")


def test_a_trainer_that_resumes_with_earlier_steps_draws_one_curve():
    for steps in (range(1, 6), range(4, 8)):
        with wandb.init(id="a1", resume="allow") as run:
            for step in steps:
                run.log({"reward": steps.start}, step=step)
    assert curve(run.dir, "reward") == [(step, 1 if step < 4 else 4) for step in range(1, 8)]


def test_a_fork_is_a_copy_up_to_that_step_even_of_a_live_run():
    with wandb.init(id="a1", config={"lr": 0.1, "seed": 1}, tags=["first"]) as source:
        for step in range(4):
            source.log({"loss": step, "clip": wandb.Table(["a"], [[wandb.Image([[step]])]])})
        source.alert("to flush", "")
        options = {"config": {"lr": 0.2}, "tags": ["fork"], "reinit": "create_new"}
        with wandb.init(fork_from="a1?_step=1", **options) as fork:
            assert (fork.step, fork.id != "a1", fork.resumed) == (2, True, False)
            fork.log({"loss": 9})
    assert curve(fork.dir, "loss") == [(0, 0), (1, 1), (2, 9)]
    assert len(curve(source.dir, "loss")) == 4
    stored = aiotb.read(fork.dir)
    assert (stored.hparams, stored.status) == ({"lr": 0.2, "seed": 1}, "finished")
    assert stored.labels == ("fork",)
    assert Path(fork.dir, stored.tables("clip")[-1].value[0]["a"]).exists()
    assert len(aiotb.read_runs("runs")) == 2
    with pytest.raises(wandb.UsageError, match="cannot fork"):
        wandb.init(fork_from="absent?_step=1")
    with pytest.raises(wandb.UsageError, match="only one of"):
        wandb.init(fork_from="a1?_step=1", resume="allow")
