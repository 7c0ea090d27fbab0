"""Where a run goes, its steps, its end and its resuming. tests/heavy compares with real wandb."""

import json
import math
import os
import pickle
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from multiprocessing.reduction import ForkingPickler
from pathlib import Path

import pytest

import aiotb
from aiotb.integrations import wandb
from tests.support.processes import run_python
from tests.support.runs import curve


def folder_of(**options):
    with wandb.init(**options) as run:
        return Path(run.dir).relative_to(Path.cwd()).as_posix()


def test_a_run_never_takes_the_folder_of_another():
    assert folder_of(id="a") == "runs/uncategorized/a"
    named = [folder_of(dir="out", project="lm", name="first", id=each) for each in "abc"]
    assert named == ["out/lm/first", "out/lm/first-b", "out/lm/first-c"]
    os.mkdir("out/lm/d")
    assert folder_of(dir="out", project="lm", id="d") == "out/lm/d-2"


@pytest.mark.parametrize("name", ["../../up", "/etc/run", "Qwen/Qwen3-8B", "..", "x" * 500])
def test_a_name_stays_one_folder(name):
    assert Path(folder_of(project="lm", name=name)).parent == Path("runs/lm")


def test_arguments_beat_settings_which_beat_the_environment(monkeypatch):
    for name in ("PROJECT", "NAME", "DIR", "RUN_ID"):
        monkeypatch.setenv(f"WANDB_{name}", "env")
    monkeypatch.setenv("WANDB_TAGS", "a,b")
    settings = wandb.Settings(project="set", run_name="set", start_method="thread")
    run = wandb.init(name="arg", settings=settings)
    assert (run.dir, run.id, run.tags) == (os.path.abspath("env/set/arg"), "env", ("a", "b"))
    run.tags += ("c",)
    assert json.loads(Path(run.dir, "wandb.json").read_text())["tags"] == ["a", "b", "c"]


def test_setup_gives_later_runs_their_defaults(monkeypatch):
    monkeypatch.setattr(wandb.defaults, "__dict__", {})
    wandb.setup(wandb.Settings(project="lm", run_name="set up"))
    assert folder_of(name="given") == "runs/lm/given"


def test_a_disabled_run_writes_nothing(monkeypatch):
    monkeypatch.setenv("WANDB_MODE", "disabled")
    with wandb.init(config={"lr": 0.1}) as run:
        wandb.config.batch = 8
        wandb.log({"loss": 1.0, "note": "text"})
        assert (run.disabled, run.config.lr, run.summary["loss"]) == (True, 0.1, 1.0)
    assert os.listdir() == []


def test_the_rules_of_steps():
    with wandb.init() as run:
        wandb.log({"a": 0})
        wandb.log({"a": -1}, commit=False)
        wandb.log({"a": 1})
        wandb.log({"a": -1}, step=5)
        wandb.log({"a": 2}, step=5, commit=True)
        wandb.log({"a": 3}, step=9)
    assert curve(run.dir, "a") == [(0, 0), (1, 1), (5, 2), (9, 3)]


def test_values_for_an_earlier_step_are_kept_there():
    with wandb.init() as run:
        run.define_metric("accuracy", step_metric="tokens")
        for step in (3, 9):
            run.log({"loss": step, "tokens": 100 * step}, step=step, commit=True)
        run.log({"accuracy": 0.5, "loss": 4}, step=4)
        assert (run.step, run.summary["loss"], run.summary["accuracy"]) == (10, 9, 0.5)
    assert curve(run.dir, "loss") == [(3, 3), (4, 4), (9, 9)]
    assert aiotb.read(run.dir).scalars("accuracy").x.tolist() == [300]


def test_tags_notes_and_groups_are_labels_that_a_resume_does_not_bring_back():
    options = {"id": "a", "resume": "allow", "tags": ["cv", "old"], "notes": "first try"}
    with wandb.init(group="folds", job_type="train", **options) as run:
        assert (aiotb.read(run.dir).labels, aiotb.read(run.dir).note) == (
            ("cv", "old"),
            "first try",
        )
    aiotb.label(run.dir, remove=["old"], note="diverges")
    with wandb.init(**options) as run:
        run.tags = [*run.tags[1:], "new", 7, " "]
    assert (aiotb.read(run.dir).labels, aiotb.read(run.dir).note) == (("7", "new"), "diverges")
    assert len(aiotb.read_runs("runs").where(group="folds", job_type="train")) == 1


def test_an_alert_is_stored_at_once_and_not_again_for_a_while():
    with wandb.init() as run:
        for _ in range(2):
            wandb.alert("Loss\nspike", "at 5", level=wandb.AlertLevel.WARN)
            run.alert("Slow", "again", wait_duration=0)
        said = [each.value for each in aiotb.read(run.dir).texts("system/alerts")]
        with pytest.raises(ValueError, match="LOUD"):
            run.alert("title", "text", "LOUD")
    assert said == ["WARN: Loss spike\n\nat 5", "INFO: Slow\n\nagain", "INFO: Slow\n\nagain"]


def test_a_run_that_says_it_is_preempted_was_interrupted():
    run = wandb.init()
    wandb.mark_preempting()
    wandb.finish(exit_code=1)
    assert aiotb.read(run.dir).status == "interrupted"


@pytest.mark.slow
def test_sigterm_loses_neither_the_open_step_nor_the_config_nor_the_console(tmp_path):
    source = """
        import os, signal, time
        from aiotb.integrations import wandb

        run = wandb.init(name="a", config={"data": {}})
        run.define_metric("loss", step_metric="tokens")
        run.log({"loss": 1, "tokens": 50, "note": "text"}, step=3)
        run.config.data["rows"] = 7
        print("about to be preempted")
        os.kill(os.getpid(), signal.SIGTERM)
        time.sleep(60)
    """
    run_python(tmp_path, source, status=-signal.SIGTERM)
    run = aiotb.read("runs/uncategorized/a")
    assert (run.scalars("loss").x.tolist(), run.texts("note")[0].step) == ([50], 3)
    assert (run.hparams, run.status) == ({"data": {"rows": 7}}, "killed")
    assert len(run.scalars("system/rss_bytes"))
    logs = [sys.executable, "-m", "aiotb", "logs", run.path]
    assert "about to be preempted" in subprocess.check_output(logs, text=True)


def test_threads_each_get_a_step_of_their_own():
    with wandb.init() as run, ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda number: run.log({"a": number}), range(400)))
    steps, values = zip(*curve(run.dir, "a"), strict=True)
    assert list(steps) == sorted(values) == list(range(400))


def test_each_rank_has_a_run_of_its_own(monkeypatch):
    monkeypatch.setenv("RANK", "1")
    monkeypatch.setenv("WORLD_SIZE", "2")
    with wandb.init(config={"seed": 1}) as run:
        run.log({"a": 1})
    assert aiotb.read(run.dir).hparams == {"seed": 1}
    assert aiotb.read(run.dir).scalars("a").ranks == (0,)


def test_reinit():
    first = wandb.init()
    assert wandb.init() is first
    beside = wandb.init(reinit="create_new")
    assert wandb.run is first
    last = wandb.init(reinit=True)
    assert wandb.run is last
    assert [aiotb.read(each.dir).status for each in (first, beside)] == ["finished"] * 2


def test_how_a_run_ends():
    failed = wandb.init()
    wandb.finish(exit_code=1)
    with pytest.raises(ZeroDivisionError), wandb.init() as raised:
        raised.log({"a": 1 / 0})
    assert aiotb.read(failed.dir).status == aiotb.read(raised.dir).status == "failed"
    assert "ZeroDivisionError" in aiotb.read(raised.dir).error
    with pytest.raises(wandb.UsageError, match="has finished"):
        failed.log({"a": 1})
    with pytest.raises(wandb.Error, match=r"call wandb\.init"):
        wandb.log({"a": 1})


def test_the_open_step_is_written_when_a_process_ends_without_finish(tmp_path):
    source = """
        import multiprocessing
        from aiotb.integrations import wandb

        def train(name):
            wandb.init(name=name).log({"a": 1}, step=3)

        train("parent")
        child = multiprocessing.get_context("fork").Process(target=train, args=["child"])
        child.start()
        child.join()
        raise RuntimeError("diverged")
    """
    run_python(tmp_path, source, status=1)
    runs = [aiotb.read(f"runs/uncategorized/{name}") for name in ("parent", "child")]
    assert [curve(run.path, "a") for run in runs] == [[(3, 1)], [(3, 1)]]
    assert [run.status for run in runs] == ["failed", "finished"]


def test_a_pickled_run_goes_on_from_the_stored_steps(tmp_path):
    source = """
        import multiprocessing
        from aiotb.integrations import wandb

        def train(attach_id, value):
            wandb._attach(attach_id)
            wandb.log({"a": value})

        if __name__ == "__main__":
            run = wandb.init(id="abc")
            for value in (1, 2):
                context = multiprocessing.get_context("spawn")
                child = context.Process(target=train, args=[run._attach_id, value])
                child.start()
                child.join()
                assert child.exitcode == 0
    """
    run_python(tmp_path, source)
    assert curve("runs/uncategorized/abc", "a") == [(0, 1), (1, 2)]


def first_attempt():
    with wandb.init(name="first", id="abc", config={"lr": 0.1}) as run:
        for loss in (3, 1, 2):
            run.log({"loss": loss})
        run.log({"note": "the last step has no number"})
        run.summary["best"] = 1
    return run.dir


@pytest.mark.parametrize("resume", ["allow", "must", "auto", True])
def test_resuming_by_id(resume):
    folder = first_attempt()
    with wandb.init(id="abc", resume=resume, config={"epochs": 2}) as run:
        assert (run.dir, run.name, run.resumed, run.step) == (folder, "first", True, 4)
        assert dict(run.summary) == {"loss": 2, "best": 1}
        run.define_metric("loss", summary="min")
        run.log({"loss": 5})
        assert run.summary["loss"] == {"min": 1}
    assert curve(folder, "loss") == [(0, 3), (1, 1), (2, 2), (4, 5)]
    assert aiotb.read(folder).hparams == {"lr": 0.1, "epochs": 2}


def test_resuming_goes_on_after_a_step_that_has_only_a_sound():
    with wandb.init(id="abc") as run:
        run.log({"speech": wandb.Audio([0.0] * 10, 8000)}, step=7)
    with wandb.init(id="abc", resume="must") as run:
        assert run.step == 8


def test_a_summary_counts_the_values_from_before_its_definition():
    with wandb.init() as run:
        run.log({"loss": 1, "score": 9})
        run.define_metric("loss", summary="min,first")
        run.log({"loss": 5, "score": 2})
        run.define_metric("sco*", summary="max")
        assert dict(run.summary) == {"loss": {"min": 1, "first": 1}, "score": {"max": 9}}
    assert curve(run.dir, "summary/score.max") == [(1, 9)]


def test_a_summary_passes_over_nan_and_over_what_is_left_out():
    with wandb.init() as run:
        run.define_metric("loss", summary="min,max")
        run.log({"loss": math.nan})
        assert all(map(math.isnan, run.summary["loss"].values()))
        for value in (3, 10**400, math.nan, 2):
            run.log({"loss": value})
        assert run.summary["loss"] == {"min": 2, "max": 3}


def test_resuming_from_a_step():
    folder = first_attempt()
    with wandb.init(resume_from="abc?_step=1") as run:
        assert (run.step, run.summary["loss"]) == (2, 1)
        run.log({"loss": 5})
    assert curve(folder, "loss") == [(0, 3), (1, 1), (2, 5)]


def test_what_does_not_resume():
    folder = first_attempt()
    for options in ({"resume": "allow"}, {"id": "new", "resume": "allow"}):
        with wandb.init(name="first", **options) as run:
            assert (run.dir != folder, run.resumed, run.step) == (True, False, 0)
    with wandb.init(id="abc") as run:
        assert (run.dir, run.resumed, run.step, dict(run.config)) == (folder, False, 0, {})
    with pytest.raises(wandb.UsageError, match="has the id 'abc'"):
        wandb.init(id="abc", resume="never")
    with pytest.raises(wandb.UsageError, match=r"no run in .* has the id 'other'"):
        wandb.init(id="other", resume="must")
    with pytest.raises(wandb.UsageError, match="resume must be one of"):
        wandb.init(resume="yes")


def test_a_shared_run_takes_the_keys_of_several_writers():
    settings = wandb.Settings(mode="shared")
    with wandb.init(id="abc", config={"lr": 0.1}, settings=settings) as primary:
        with wandb.init(id="abc", reinit="create_new", settings=settings) as worker:
            worker.log({"reward": 1})
        primary.log({"loss": 2})
        assert aiotb.read(primary.dir).status == "running"
    assert curve(primary.dir, "reward") + curve(primary.dir, "loss") == [(0, 1), (0, 2)]


def test_aiotb_run_passes_the_stand_in_off_as_wandb():
    Path("job.py").write_text(
        "import importlib.metadata, importlib.util, pickle\n"
        "assert importlib.util.find_spec('wandb')\n"
        "from wandb.sdk.lib.runid import generate_id\n"
        "import wandb, wandb.errors\n"
        "assert importlib.metadata.version('wandb') == wandb.__version__\n"
        "assert isinstance(wandb.init(id=generate_id(), name='job'), wandb.sdk.wandb_run.Run)\n"
        "wandb.log({'a': 1})\n"
    )
    command = [sys.executable, "-m", "aiotb", "run", "--wandb", "sh", "-c", '"$0" job.py']
    subprocess.run([*command, sys.executable], check=True)
    assert curve("runs/uncategorized/job", "a") == [(0, 1)]


def test_a_config_keeps_its_secrets_in_another_process_but_not_in_a_file():
    with wandb.init(config={"api_key": "made-up"}) as run:
        assert b"made-up" not in pickle.dumps(run.config)
        sent = pickle.loads(ForkingPickler.dumps(run.config))
    assert (sent.api_key, b"made-up" in pickle.dumps(sent)) == ("made-up", False)


def test_tables_and_texts_are_at_the_trainers_own_steps_across_a_resume():
    for launch in (range(1, 6), range(4, 8)):
        with wandb.init(id="a", resume="allow") as run:
            run.define_metric("*", step_metric="train/global_step")
            for step in launch:
                run.log({"profiling/seconds": 0.1})
                run.log({"train/reward": 1, "train/global_step": step, "note": str(launch.start)})
                run.log({"completions": wandb.Table(["step"], [[step]])})
    stored = aiotb.read(run.dir)
    tables = [(each.step, each.value) for each in stored.tables("completions")]
    assert tables == [(step, [{"step": step}]) for step in range(1, 8)]
    assert [(each.step, each.value) for each in stored.texts("note")] == [*enumerate("1114444", 1)]
    assert len(aiotb.read(run.dir, raw=True).tables("completions")) == 9
