"""A folder that is used twice: no result is credited to hparams that did not produce it."""

import contextlib
import itertools
import pickle
import shutil

import pytest

import aiotb
from aiotb.format.points import Key
from aiotb.integrations import wandb
from aiotb.reading.following import Poller
from aiotb.reading.live import LiveRuns
from aiotb.reading.opened import open_runs
from aiotb.storage import store_at
from aiotb.storage.local import LocalStore

GOOD, WILD = {"lr": 0.001}, {"lr": 10}


def launch(path, hparams=None, *, fails=False, kind="key", **options):
    """Each of `options` that is a range is a key's steps. A point's value is the launch's `lr`."""
    keys = {name: options.pop(name) for name in list(options) if isinstance(options[name], range)}
    value = (hparams or {}).get("lr", 0)
    calls = sorted((step, name) for name, steps in keys.items() for step in steps)
    with contextlib.suppress(MemoryError):
        if kind == "torch":
            with aiotb.SummaryWriter(str(path)) as writer:
                if hparams:
                    writer.add_hparams(hparams, {}, run_name=".")
                for step, name in calls:
                    writer.add_scalar(name, value, step)
                if fails:
                    raise MemoryError
            return
        with aiotb.SyncLogger(path, hparams=hparams, layout=kind, **options) as logger:
            for step, name in calls:
                logger.scalar(name, value, step)
            if fails:
                raise MemoryError


def lengths(run):
    return {key.name: len(run.scalars(*key)) for key in run.keys()}


def listed(folder):
    return {name: (run.hparams, lengths(run)) for name, run in aiotb.read_runs(folder).items()}


@pytest.fixture
def exp(tmp_path):
    launch(tmp_path / "exp", GOOD, loss=range(100), accuracy=range(9, 100, 10))
    return tmp_path / "exp"


WHOLE = GOOD, {"accuracy": 10, "loss": 100}
TRIAL = WILD, {"accuracy": 0, "loss": 5}


@pytest.mark.filterwarnings("ignore:.*restarts")
@pytest.mark.parametrize("in_bucket", [False, True])
@pytest.mark.parametrize(
    ("first", "second"),
    [*itertools.product(["key", "run", "torch"], repeat=2), ("split", "split")],
)
def test_a_launch_that_starts_over_takes_no_credit(tmp_path, in_bucket, first, second):
    folder = f"memory://experiments/{tmp_path.name}" if in_bucket else str(tmp_path)
    launch(f"{folder}/exp", GOOD, kind=first, loss=range(100), accuracy=range(9, 100, 10))
    launch(f"{folder}/exp", WILD, kind=second, loss=range(5))

    assert listed(folder) == {"exp": TRIAL, "exp@1": WHOLE}
    raw = aiotb.read(f"{folder}/exp", raw=True)
    assert lengths(raw) == {"accuracy": 10, "loss": 105}
    assert [attempt.hparams for attempt in raw.attempts] == [GOOD, WILD]


def test_an_earlier_experiment_opens_by_its_name(exp, cli):
    launch(exp, WILD, loss=range(5), fails=True)
    run = aiotb.read(f"{exp}@1")
    assert (run.path, run.status, len(run.attempts)) == (f"{exp}@1", "finished", 1)
    assert (run.hparams, lengths(run)) == WHOLE
    assert listed(f"{exp}@1") == {"exp@1": WHOLE}
    assert listed([f"{exp}@1", exp]) == listed(exp) == {"exp": TRIAL, "exp@1": WHOLE}
    assert "accuracy" in cli("show", f"{exp}@1").out
    with pytest.raises(FileNotFoundError, match=r"exp@2; did you mean .*exp@1"):
        aiotb.read(f"{exp}@2")


def test_a_real_folder_may_have_such_a_name(exp):
    launch(f"{exp}@1", WILD, reward=range(3))
    assert listed(exp.parent) == {"exp": WHOLE, "exp@1": (WILD, {"reward": 3})}


def test_the_number_counts_launches_and_not_ranks(tmp_path):
    for hparams, steps, fails in [
        (GOOD, range(60), True),
        (GOOD, range(50, 100), False),
        ({"lr": 9}, range(0), True),
        ({"lr": 2}, range(30), True),  # it never finishes, so it is not listed
        ({"lr": 3}, range(20), False),
        (WILD, range(5), False),
    ]:
        for rank in (1, 0):
            launch(tmp_path / "exp", hparams, fails=fails, loss=steps, rank=rank, world_size=2)
    assert listed(tmp_path) == {
        "exp": (WILD, {"loss": 5}),
        "exp@2": (GOOD, {"loss": 100}),
        "exp@5": ({"lr": 3}, {"loss": 20}),
    }


@pytest.mark.parametrize(
    ("hparams", "keys"),
    [
        (GOOD, {"loss": range(5)}),
        (None, {"loss": range(5)}),
        (WILD, {"loss": range(5, 100)}),
        (WILD, {"loss": range(80, 120), "accuracy": range(1)}),
        (WILD, {"accuracy": range(3), "bleu": range(500)}),
    ],
    ids=["the same hparams", "none", "a twentieth in", "a checkpoint", "minor and new keys"],
)
def test_any_other_launch_goes_on_with_the_run(exp, hparams, keys):
    launch(exp, hparams, **keys)
    ((name, run),) = aiotb.read_runs(exp.parent).items()
    assert (name, run.hparams) == ("exp", hparams or GOOD)
    assert all(lengths(run).values())


def test_a_masked_value_equals_any_value(tmp_path):
    for token, keys in (None, {"accuracy": range(2)}), ("hf_" + "x" * 34, {}):
        launch(tmp_path, {"hub_token": token}, loss=range(10), **keys)
    assert [lengths(run) for run in aiotb.read_runs(tmp_path).values()] == [
        {"accuracy": 2, "loss": 10}
    ]


def test_a_counter_that_begins_again_does_not_start_over_while_another_key_goes_on(exp):
    with aiotb.SyncLogger(exp, hparams=WILD) as logger:
        for batch in range(150):
            logger.scalar("loss", 1, batch)
            if batch % 10 == 9:
                logger.scalar("accuracy", 1, 100 + batch)
    assert listed(exp.parent) == {"exp": (WILD, {"accuracy": 25, "loss": 150})}


def test_an_evaluation_that_comes_later_than_before_is_no_going_on(exp):
    launch(exp, WILD, loss=range(200), accuracy=range(199, 200))
    assert listed(exp.parent) == {"exp": (WILD, {"accuracy": 1, "loss": 200}), "exp@1": WHOLE}


def test_the_hparams_that_count_are_those_that_made_the_longest_key(exp):
    launch(exp, WILD, seconds_to_load=range(1), fails=True)
    launch(exp, WILD, loss=range(5))
    assert listed(exp.parent)["exp@1"] == WHOLE


def test_every_kind_of_record_is_set_aside_but_the_monitors(tmp_path):
    with aiotb.SyncLogger(tmp_path, hparams=GOOD) as logger:
        logger.series("loss", [1] * 10, range(10))
        logger.series("system/rss_bytes", [1] * 50, range(50))
        logger.text("sample", "old", 3)
    with aiotb.SyncLogger(tmp_path, mode="append") as logger:
        logger.scalar("bleu", 1, 9)
    with aiotb.SyncLogger(tmp_path, hparams=WILD) as logger:
        logger.scalar("loss", 2, 0)
        logger.scalar("system/rss_bytes", 2, 50)
    with aiotb.SyncLogger(tmp_path, mode="append") as logger:
        logger.scalar("bleu", 2, 0)
    run, earlier = aiotb.read(tmp_path), aiotb.read(f"{tmp_path}@1")
    assert lengths(run) == {"bleu": 1, "loss": 1, "system/rss_bytes": 51}
    assert (run.texts("sample"), run.scalars("bleu").values.tolist()) == ([], [2])
    assert (len(earlier.texts("sample")), earlier.scalars("bleu").values.tolist()) == (1, [1])


def test_a_launch_has_no_credit_before_its_first_point(exp):
    with aiotb.SyncLogger(exp, hparams=WILD) as logger:
        logger.text("config", "lr: 10", 0)
        assert logger.read().hparams == GOOD
    launch(exp, {"lr": 9}, fails=True)
    launch(exp, GOOD, loss=range(100, 101))
    launch(exp, {"lr": 8}, fails=True)
    assert (aiotb.read(exp).hparams, aiotb.read(exp).status) == (GOOD, "failed")


def test_a_first_launch_that_fails_at_once_still_shows_its_hparams(tmp_path):
    for hparams in GOOD, WILD:
        launch(tmp_path, hparams, fails=True)
        assert aiotb.read(tmp_path).hparams == hparams


def test_a_rewind_to_before_the_start_brings_the_experiment_back(tmp_path):
    with aiotb.SyncLogger(tmp_path / "exp", hparams=GOOD) as logger:
        logger.series("loss", [1] * 100, range(100))
        logger.series("accuracy", [1] * 10, range(10))
        position = logger.checkpoint()
    launch(tmp_path / "exp", WILD, loss=range(5))
    launch(tmp_path / "exp", GOOD, loss=range(100, 110), rewind_to=position)
    assert listed(tmp_path) == {"exp": (GOOD, {"accuracy": 10, "loss": 110})}


def test_an_experiment_that_left_no_journal_is_not_hidden(exp):
    shutil.rmtree(exp / ".attempts")
    launch(exp, WILD, loss=range(5))
    assert listed(exp.parent) == {"exp": TRIAL, "exp@1": WHOLE}
    shutil.rmtree(exp / ".attempts")
    assert listed(exp.parent) == {"exp": TRIAL, "exp@1": WHOLE}


def test_labels_stay_with_the_experiment_that_they_were_about(exp):
    aiotb.label(exp, add="best", note="0.93")
    launch(exp, WILD, loss=range(5))
    aiotb.label(exp, add="trial")
    aiotb.label(f"{exp}@1", add="baseline")
    said = {name: (run.labels, run.note) for name, run in aiotb.read_runs(exp).items()}
    assert said == {"exp": (("trial",), None), "exp@1": (("baseline", "best"), "0.93")}


def test_those_who_watch_see_it_start_over(exp):
    live, pinned, poller = LiveRuns([exp]), LiveRuns([f"{exp}@1"]), Poller(store_at(exp))
    assert (list(live.look()), list(pinned.look())) == (["exp"], [])
    list(poller.poll())
    launch(exp, WILD, loss=range(5))
    restarts = {each.key: each.restart for news in poller.poll() for each in news}
    assert restarts == {Key("loss"): 0, Key("accuracy"): 9}
    assert list(LiveRuns([exp]).look()) == ["exp", "exp@1"]
    assert list(LiveRuns([f"{exp}@1"]).look()) == ["exp@1"]


def test_telling_that_a_run_was_only_resumed_reads_one_directory(exp, monkeypatch):
    launch(exp, GOOD, loss=range(80, 120), accuracy=range(89, 120, 10))
    opened, read = set(), LocalStore.read
    monkeypatch.setattr(LocalStore, "read", lambda *a: opened.add(a[1]) or read(*a))
    aiotb.read_runs(exp.parent)
    assert not [path for path in opened if "tfevents" in path]
    launch(exp, WILD, loss=range(110, 130), accuracy=range(119, 130, 10))
    opened.clear()
    aiotb.read_runs(exp.parent)
    assert {path.split("/")[1] for path in opened} == {".attempts", "loss"}


def test_a_rewrite_keeps_the_experiments_apart(exp, tmp_path_factory):
    aiotb.label(exp, add="best")
    launch(exp, WILD, loss=range(5))
    copies = tmp_path_factory.mktemp("copies")
    aiotb.rewrite(exp.parent, copies / "all")
    aiotb.rewrite(f"{exp}@1", copies / "old")
    with pytest.warns(UserWarning, match="exp@1 is left out"):
        assert aiotb.rewrite(exp, copies / "new").superseded == 110
    trial = WILD, {"loss": 5}
    assert listed(copies) == {"all/exp": trial, "all/exp@1": WHOLE, "new": trial, "old": WHOLE}
    assert [run.labels for run in aiotb.read_runs(copies).values()] == [(), ("best",)] * 2

    launch(copies / "old", WILD, loss=range(5))
    assert listed(copies / "old") == {"old": TRIAL, "old@1": WHOLE}


def test_a_command_that_is_given_the_run_itself_keeps_to_that_run(exp, cli):
    launch(exp, WILD, loss=range(5), fails=True)
    shown = cli("show", exp)
    assert "MemoryError" in shown.out
    assert "has replaced exp@1" in shown.err
    assert "exp@1" not in cli("export", exp).out
    assert "exp@1" in cli("show", exp.parent).out
    assert "exp@1" in cli("compare", exp).out


def test_wandbs_tags_go_with_their_launch_and_its_group_with_the_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for tag, config, steps in ("good", GOOD, 100), ("wild", WILD, 5):
        with wandb.init(id="a", name="a", resume="allow", group="g", tags=[tag]) as run:
            run.config.update(config, allow_val_change=True)
            for step in range(steps):
                run.log({"loss": 1}, step=step)
    said = {run.hparams["lr"]: run.labelling for run in open_runs("runs").values()}
    assert said == {10: (("wild",), None, "g", None), 0.001: (("good",), None, "g", None)}


def test_runs_that_have_been_read_can_be_pickled(exp):
    aiotb.label(exp, add="best")
    launch(exp, WILD, loss=range(5))
    aiotb.label(exp, add="trial")
    runs = pickle.loads(pickle.dumps(aiotb.read_runs(exp.parent)))
    assert {name: (run.path, run.labels, lengths(run)) for name, run in runs.items()} == {
        "exp": (str(exp), ("trial",), TRIAL[1]),
        "exp@1": (f"{exp}@1", ("best",), WHOLE[1]),
    }
