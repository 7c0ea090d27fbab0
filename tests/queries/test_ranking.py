"""Which key ranks, where runs are compared, which seeds count, and what the table says of it."""

import contextlib
import itertools
import math
import sys

import numpy as np
import pytest

import aiotb
from aiotb.format.points import Key
from aiotb.queries.keys import default_key, interest
from aiotb.queries.leaderboard import Question, leaderboard
from aiotb.queries.readings import diverged_keys
from aiotb.reading.opened import open_run, open_runs
from tests.support import foreign


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def make(name, hparams=None, fails=False, x=None, **curves):
    """A curve is a list of values from step 1 on, or a dict by step."""
    with (
        contextlib.suppress(MemoryError),
        aiotb.SyncLogger(f"runs/{name}", hparams=hparams) as logger,
    ):
        if x:
            logger.define("reward", x=x)
        for key, values in curves.items():
            points = values if isinstance(values, dict) else dict(enumerate(values, 1))
            logger.series(key, list(points.values()), list(points))
        if fails:
            raise MemoryError


def summary(*keys, **question):
    return aiotb.read_runs("runs").summary(keys, **question)


def notes(*keys, **question):
    return " ".join(summary(*keys, **question).attrs["notes"])


@pytest.mark.parametrize(
    "names",
    [
        "val_accuracy val_loss accuracy loss learning_rate",
        "val_loss accuracy loss",
        "eval/loss train/mean_token_accuracy train/loss eval/runtime",
        "eval/loss train/loss eval/samples_per_second",
        "eval/mean_reward rollout/ep_rew_mean train/loss eval/mean_ep_length",
        "rollout/ep_rew_mean train/loss train/explained_variance time/fps",
        "charts/episodic_return losses/value_loss charts/SPS",
        "val/acc test/acc val/loss train/acc",
        "val_custom train_acc",
        "reward loss interval reward/std",
        "valF1 valLoss loss",
    ],
)
def test_held_out_scores_come_first_and_then_held_out_losses(names):
    assert sorted(set(names.split()), key=interest) == names.split()


def test_a_held_out_split_ranks_the_runs():
    for name, (train, val) in {"overfit": (1, 4), "sound": (2, 3)}.items():
        with aiotb.SyncLogger(f"runs/{name}") as logger:
            logger.scalars({"loss": train, "accuracy": 1 / train}, 0, split="train")
            logger.scalar("loss", val, 0, split="valid")
    make("unevaluated", loss=[0])
    assert default_key(open_runs("runs")) == Key("loss", "valid")
    for keys in ((), ("loss",), ("loss (valid)",)):
        assert list(summary(*keys).index) == ["sound", "overfit", "unevaluated"]
    assert "Ranked by loss (valid)" in aiotb.read_runs("runs")._repr_html_()
    assert summary(sort="loss (train)").index[0] == "overfit"


def test_a_loss_outside_the_table_tells_of_divergence_and_a_side_metric_does_not():
    make("blown", reward=[1, 9, 5], **{"train/NLL": [1, 1, math.inf]})
    make("recovered", reward=[1, 2, 3], loss=[math.nan, 1, 1], entropy=[1, 1, math.nan])
    assert summary("reward").mark.to_dict() == {"recovered": "", "blown": "diverged"}
    assert diverged_keys(open_run("runs/blown"), Key("reward")) == [Key("train/NLL")]
    assert diverged_keys(open_run("runs/recovered"), Key("reward")) == []
    assert aiotb.read_runs("runs").best("reward", last=True).name == "recovered"
    for question in ({"best": True}, {"at": 2}):
        assert summary("reward", **question).index[0] == "blown"


def test_a_whole_name_means_that_name_alone_in_every_run():
    make("a", reward=[1], **{"reward/std": [5]})
    make("b", **{"reward/std": [9]})
    table = summary("reward")
    assert (list(table.columns[2:]), table.mark["b"]) == (["reward", "mark"], "empty")


def test_places_are_on_the_ranked_keys_axis():
    for name, batch in (("small", 100), ("large", 200)):
        tokens = [batch * step for step in range(1, 11)]
        make(name, x="tokens", tokens=tokens, reward=[n / batch**1.2 for n in tokens])
    assert summary("reward").tokens.to_dict() == {"small": 1000, "large": 2000}
    assert "unequal budgets (tokens 1000 to 2000)" in notes("reward")
    for at in (1000, "1e3", "tokens=1000", {"tokens": 1e3}, "common"):
        assert summary("reward", at=at).step.to_dict() == {"small": 10, "large": 5}
        assert "up to tokens=1000" in notes("reward", at=at)
        assert "unequal" not in notes("reward", at=at)
    assert summary("reward", at={"step": 3}).step.tolist() == [3, 3]
    assert set(summary("reward", at={"time": "common"}).columns) >= {"time", "reward"}


def test_where_the_stored_steps_count_calls_the_axis_has_the_real_ones():
    with aiotb.SyncLogger("runs/a") as logger:
        for name in ("reward", "kl", "global_step"):
            logger.define(name, x="global_step")
        calls = itertools.count()
        for step, reward in enumerate([1, 9, 2], 1):
            logger.scalars({"reward": reward, "global_step": step}, next(calls))
            logger.scalars({"kl": step / 10, "global_step": step}, next(calls))
    for question in ({"best": True}, {"at": 2}, {"at": {"step": 2}}):
        row = summary("reward", "kl", **question).loc["a"]
        assert row[["step", "reward", "kl"]].tolist() == [2, 9, 0.2]
    runs = aiotb.read_runs("runs")
    assert (runs.best("reward").step, list(runs.where("step=3"))) == (2, ["a"])


def test_an_early_spike_does_not_hide_the_best_stretch():
    make("a", loss=[1e30, 5, 5, 1, 2, 3, math.nan])
    assert summary(best=True, last=2).loc["a", ["step", "loss"]].tolist() == [5, 1.5]


def test_a_run_gets_to_a_place_between_its_evaluations():
    make("trained_on", reward={100: 1, 200: 2}, loss={250: 1})
    make("stopped", reward={100: 5, 200: 6}, loss={200: 1})
    make("counts_batches", reward={100: 7, 200: 8}, loss={90_000: 1})
    make("starts_late", reward={300: 9})
    assert summary("reward", at=240).mark.to_dict() == {
        "trained_on": "",
        "counts_batches": "short",
        "stopped": "short",
        "starts_late": "empty",
    }


def test_seeds_that_log_at_steps_of_their_own_have_one_budget():
    for seed in range(3):
        make(seed, {"seed": seed}, reward=dict.fromkeys(range(seed, 100, 3), 1))
    assert "unequal" not in notes()


def test_another_tools_seed_is_short_only_if_it_lacks_a_point():
    for name, last in {"a": 100, "b": 98, "dead": 50}.items():
        events = [foreign.scalar("reward", step, last) for step in range(last % 5, last + 1, 5)]
        foreign.write(f"runs/{name}", events)
    (row,) = summary(group_by="status").to_dict("records")
    assert (row["reward"], row["reward count"]) == (99, 2)


def test_over_passes_over_the_texts_of_each_run_and_tells_none_from_missing():
    settings = [{"decay": None}, {}, {"decay": 0.1}, {"decay": True}, {"decay": 1}]
    for at, setting in enumerate(settings):
        for seed in range(2):
            if seed and setting.get("decay") == 0.1:
                setting = {"decay": float(np.float32(0.1))}
            hparams = setting | {"data": {"seed": seed}, "out": f"{at}-{seed}", "model": "7b"}
            make(f"{at}-{seed}", hparams, reward=[-at])
    table = summary(over="seed")
    names = ["decay=None", "no decay", "decay=0.1", "decay=True", "decay=1"]
    assert (list(table.index), set(table["reward count"])) == (names, {2})
    assert table.decay.iloc[0] is None
    assert math.isnan(table.decay.iloc[1])
    assert "Not grouped by out" in notes(over="seed")
    assert "pools" not in notes(group_by="decay")
    assert "pools runs that differ in decay" in notes(group_by="model")
    assert len(summary(over=["seed", "decay"])) == 1


@pytest.fixture
def groups():
    rewards = {1: [1, 2, 3], 2: [11, 12, 13], 3: [2, 3, 4], 4: [-9, -9, -9], 5: [7]}
    for lr, values in rewards.items():
        for seed, value in enumerate(values):
            make(f"{lr}-{seed}", {"lr": lr, "warm": lr > 1, "seed": seed}, reward={10: value})
    make("5-1", {"lr": 5, "warm": True, "seed": 1}, fails=True, reward={1: 99})


def test_a_difference_is_judged_in_words(groups):
    table = summary(over="seed", baseline="lr=1, warm=false")
    assert table.verdict.tolist() == ["better", "one seed", "within noise", "baseline", "worse"]
    assert table["reward difference"].fillna(0).tolist() == [10, 5, 1, 0, -11]
    assert "Left out of the means: 1 short (5-1)." in table.attrs["notes"]
    turned = summary(over="seed", baseline=["lr=4"], higher_is_better=False)
    assert turned.verdict.tolist()[:2] == ["baseline", "worse"]


@pytest.mark.parametrize(
    ("question", "message"),
    [
        ({"baseline": "lr=1"}, "form groups with --over"),
        ({"over": "seed", "baseline": "lr=9"}, "lr=9 matches no group"),
        ({"over": "seed", "baseline": "warm=true"}, "matches 4 groups, which differ in lr"),
        ({"over": "seed", "baseline": "lr=5"}, "lr=5 has only one seed"),
        ({"over": "seed", "group_by": "lr"}, "give one of them"),
        ({"over": "sed"}, "did you mean 'seed'"),
        ({"at": 11}, "no run reached step=11: the furthest got to 10"),
        ({"at": 0}, "no run had logged reward by step=0"),
        ({"at": {"tokens": 1}}, "no run has reward along the axis 'tokens'"),
        *(({"at": at}, "a place is a number") for at in ("soon", math.nan, True, {}, "tokens=")),
    ],
)
def test_a_bad_question_names_its_cause(groups, question, message):
    with pytest.raises((ValueError, KeyError), match=message):
        summary(**question)


def test_a_baseline_names_the_extra_that_it_needs(groups, monkeypatch):
    monkeypatch.setitem(sys.modules, "scipy.special", None)
    with pytest.raises(ImportError, match=r"aiotb\[scipy\]"):
        summary(over="seed", baseline="lr=1")


def test_tables_mask_what_another_tool_stored(tmp_path):
    for name in "ab":
        (tmp_path / "runs" / name).mkdir(parents=True)
        (tmp_path / "runs" / name / "metrics.csv").write_text("step,loss\n1,0.5\n")
        (tmp_path / "runs" / name / "hparams.yaml").write_text(f"db: x://u:hunter2{name}@{name}/")
    runs = aiotb.read_runs("runs")
    shown = runs.summary().to_string() + runs.summary(group_by="db").to_string()
    assert "***" in shown
    assert "hunter2" not in shown + runs._repr_html_()


def test_best_averages_the_last_points_as_summary_does():
    make("steady", reward=[5, 5, 5])
    make("lucky", reward=[0, 0, 6])
    runs = aiotb.read_runs("runs")
    assert [runs.best("reward", last=last).name for last in (True, 3)] == ["lucky", "steady"]


def test_a_run_that_died_beyond_the_finished_ones_had_a_larger_budget():
    make("finished", reward=[1, 2, 3])
    make("died", fails=True, reward=range(9))
    notes = leaderboard(open_runs("runs"), Question()).notes
    assert "The runs had unequal budgets (step 3 to 9): see --at common." in notes
