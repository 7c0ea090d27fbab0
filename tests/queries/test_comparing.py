"""Leaderboards, groups, bands, directions and notebook views, as Python calls."""

import math
import re
from xml.etree import ElementTree

import numpy as np
import pytest

import aiotb
from aiotb.queries.bands import band
from aiotb.reading.direction import guessed
from aiotb.render.lines import smoothed
from aiotb.render.thinning import thinned
from aiotb.storage.local import LocalStore
from tests.support import foreign
from tests.support.runs import log


def make(path, hparams=None, split=None, **curves):
    with aiotb.SyncLogger(path, hparams=hparams) as logger:
        for name, values in curves.items():
            log(logger, name, enumerate(values), split=split)


@pytest.fixture
def runs(tmp_path):
    """The lower rate has the best single point, and the higher one ends better."""
    for lr, first, final in ((0.01, 999, 50), (0.1, 0, 80)):
        for seed in range(2):
            hparams = {"optimizer": {"lr": lr}, "seed": seed, "sizes": [8, 8]}
            rewards = [first, final + seed - 1, final + seed + 1]
            make(tmp_path / f"{lr}-{seed}", hparams, reward=rewards, tokens=[0, 10, 20])
    return aiotb.read_runs(tmp_path)


def test_a_summary_has_the_best_run_first(runs):
    table = runs.summary("reward", last=2)
    assert table.columns.tolist() == ["status", "step", "optimizer/lr", "seed", "reward"]
    assert table.reset_index().to_numpy().tolist()[0] == ["0.1-1", "finished", 2, 0.1, 1, 81]
    assert table.reward.tolist() == [81, 80, 51, 50]
    assert table.attrs["ranked_by"] == "reward: higher is better, by its name"
    assert runs.summary(last=9).index[0] == "0.01-1"
    assert runs.summary(higher_is_better=False).index[0] == "0.01-0"
    assert runs.where(seed=7).summary().empty


def test_a_summary_of_groups(runs):
    table = runs.summary("reward", group_by="optimizer/lr")
    assert table.index.tolist() == ["optimizer/lr=0.1", "optimizer/lr=0.01"]
    assert table.iloc[0, -3:].tolist() == [81.5, pytest.approx(math.sqrt(0.5)), 2]


def test_diverged_and_empty_runs_come_last_and_ties_sort_naturally(tmp_path):
    curves = {"a": [], "b": [0, math.nan], "c": [0, -math.inf], "v10": [2], "v2": [2], "w": [1]}
    for name, losses in curves.items():
        make(tmp_path / name, {"lr": 1}, loss=losses)
    table = aiotb.read_runs(tmp_path).summary()
    assert table.index.tolist() == ["w", "v2", "v10", "b", "c", "a"]
    assert table.mark.tolist() == ["", "", "", "diverged", "diverged", "empty"]


def test_a_good_score_does_not_hide_a_loss_of_nan(tmp_path):
    make(tmp_path / "blown", loss=[1, math.nan], acc=[0.9])
    make(tmp_path / "sound", loss=[1, 1], acc=[0.5], acc_max=[1], explained_variance=[math.nan])
    table = aiotb.read_runs(tmp_path).summary()
    assert table.attrs["ranked_by"].startswith("acc:")
    assert table.mark.to_dict() == {"sound": "", "blown": "diverged"}
    assert table.index[0] == "sound"


def test_an_hparam_makes_way_for_a_column_of_its_name(tmp_path):
    for lr in (1, 2):
        make(tmp_path / str(lr), {"lr": lr, "step": lr}, lr=[lr / 10])
    row = aiotb.read_runs(tmp_path).summary().loc["2"]
    assert row[["step", "hparams/lr", "hparams/step", "lr"]].tolist() == [0, 2, 2, 0.2]


def test_a_bare_name_means_its_only_split(tmp_path):
    for name, (train, val) in {"a": (1, 4), "b": (2, 3)}.items():
        make(tmp_path / name, split="train", loss=[train])
        make(tmp_path / name, split="val", loss=[val], acc=[val])
    runs = aiotb.read_runs(tmp_path)
    assert runs.summary().columns.tolist()[2:] == ["acc", "loss (train)", "loss (val)"]
    assert runs.summary("loss", split="val").loss.to_dict() == {"b": 3, "a": 4}
    assert (runs.best("acc").name, runs.spread("acc").mean.tolist()) == ("a", [3.5])
    with pytest.raises(ValueError, match="'train', 'val': choose one with split="):
        runs.summary(sort="loss")
    with pytest.raises(KeyError, match="has the splits 'train', 'val'"):
        runs.spread("loss")


@pytest.mark.parametrize("name", ["k1", "a/b", "odd:name", "long" * 50, "reward/max"])
def test_a_summary_opens_no_file_of_another_key(tmp_path, monkeypatch, name):
    for run in "xy":
        with aiotb.SyncLogger(tmp_path / run) as logger:
            logger.define("reward", reduce=("mean", "max"))
            logger.scalars({"other": 0, "k10/other": 0, "a/other": 0}, 0)
            if run == "x":
                logger.scalar(name.removesuffix("/max"), 3, 0, split="val")
    opened, read = [], LocalStore.read
    monkeypatch.setattr(LocalStore, "read", lambda *a: opened.append(a[1]) or read(*a))
    assert aiotb.read_runs(tmp_path).summary(name)[name].fillna(-1).tolist() == [3, -1]
    assert opened
    assert [path for path in opened if "other" in path] == []


def test_where_takes_hparams_and_a_predicate(runs):
    assert list(runs.where(optimizer={"lr": 0.1}, seed=1)) == ["0.1-1"]
    assert list(runs.where(**{"optimizer/lr": 0.01}, sizes=(8, 8))) == ["0.01-0", "0.01-1"]
    assert list(runs.where(lambda run: run.scalars("reward").values[0], seed=0)) == ["0.01-0"]


def test_groups_are_sorted_and_take_any_value(tmp_path):
    for name, value in enumerate([10, math.nan, 9, [1, 2], "b", math.nan]):
        make(tmp_path / str(name), {"v": value})
    make(tmp_path / "lacking", loss=[1])
    runs = aiotb.read_runs(tmp_path)
    groups = runs.group_by("v")
    assert list(groups) == [(9,), (10,), ((1, 2),), ("b",), (math.nan,), (None,)]
    assert list(groups[math.nan,]) == ["1", "5"]
    with pytest.raises(KeyError, match="no run has the hparam 'vv'; did you mean 'v'"):
        runs.group_by("vv")


def test_bins_end_the_zigzag_of_seeds_that_log_at_different_steps(tmp_path):
    random = np.random.default_rng(0)
    for seed in range(3):
        steps = np.r_[0, random.integers(1, 9999, 10 + 90 * seed), 9999]
        with aiotb.SyncLogger(tmp_path / str(seed)) as logger:
            logger.series("return", np.full(len(steps), 100 * seed), np.sort(steps))
    centres, mean, std, n = aiotb.read_runs(tmp_path).spread("return", bins=50)
    assert (len(centres), set(mean), set(std), set(n)) == (50, {100}, {100}, {3})


def test_a_run_is_not_carried_past_its_ends_or_across_nan():
    steady = np.arange(11), np.zeros(11)
    short = np.array([2, 5]), np.array([2.0, 2])
    diverged = np.array([0, 3, 10]), np.array([4, 4, math.nan])
    spread = band([steady, short, diverged], bins=5)
    assert spread.steps.tolist() == [1, 3, 5, 7, 9]
    assert spread.n.tolist() == [2, 3, 2, 1, 1]
    assert spread.mean.tolist() == [2, 2, 1, 0, 0]
    with pytest.raises(ValueError, match="bins must be"):
        band([steady], bins=0)


def test_a_band_along_another_key(tmp_path):
    for batch in (1, 2):
        tokens = np.arange(0, 9, batch)
        make(tmp_path / str(batch), tokens=tokens, reward=tokens + batch)
    places, mean, _, n = aiotb.read_runs(tmp_path).spread("reward", x="tokens", bins=1)
    assert (places.tolist(), mean.tolist(), n.tolist()) == ([4], [5.5], [2])
    assert set(aiotb.read_runs(tmp_path).spread("reward", x="tokens").n) == {2}


LOWER = """loss Loss/train valloss kl train/approx_kl bpb val_bpb latency cross_entropy CrossEntropy
valMSE step_time top1_error reward_loss loss_reward losses/value_loss time/rollout perplexity WER
seconds_per_step eval_runtime val/box_loss"""
HIGHER = """losses/explained_variance Loss/accuracy rollout/ep_rew_mean time/fps metrics/mAP50-95(B)
mIoU val_F1 pass@1 tokens/s eval_samples_per_second charts/episodic_return valAcc errors/r2"""


def test_the_last_part_with_a_known_word_says_which_way_is_better():
    assert [name for name in LOWER.split() if guessed(name) is not False] == []
    assert [name for name in HIGHER.split() if guessed(name) is not True] == []
    unknown = "lr", "total_timesteps", "power", "weekly", "terror", "grad_norm", "epoch"
    assert [name for name in unknown if guessed(name) is not None] == []


def test_any_runs_definition_overrules_the_name(tmp_path):
    make(tmp_path / "a", kl=[1])
    with aiotb.SyncLogger(tmp_path / "b") as logger:
        logger.define("kl", higher_is_better=True)
        logger.scalar("kl", 2, 0)
    runs = aiotb.read_runs(tmp_path)
    assert runs.best("kl").name == runs.summary().index[0] == "b"
    assert repr(runs.best("kl")) == "Best(name='b', step=0, value=2.0, higher_is_better=True)"
    assert runs.best("kl", higher_is_better=False).higher_is_better is False
    assert runs["a"].scalars("kl").higher_is_better is False


def test_thinning_keeps_ends_extremes_and_nan_on_any_axis():
    values = np.random.default_rng(0).random(10_000)
    values[[0, 17, 5000, 7000]] = math.nan, 9, -9, math.inf
    for x in (np.arange(10_000), np.cos(np.arange(10_000)), np.zeros(10_000)):
        kept = thinned(x, values, 20).tolist()
        assert {0, 17, 5000, 7000, 9999} <= set(kept)
        assert len(kept) <= 120


@pytest.mark.parametrize("weight", [0.1, 0.6, 0.999])
def test_smoothing_is_tensorboards(weight):
    values, last, expected = np.random.default_rng(0).normal(size=3000), 0, []
    for count, value in enumerate(values, 1):
        last = weight * last + (1 - weight) * value
        expected.append(last / (1 - weight**count))
    np.testing.assert_allclose(smoothed(values, weight), expected, atol=1e-12)


def test_notebook_views_are_well_formed_and_keep_names_as_text(tmp_path):
    name = "<script>x</script>&"
    make(tmp_path / "a", {"<b>": "<i>"}, **{name: [1, math.nan, 3]})
    foreign.write(tmp_path / "b", [foreign.scalar("x", 0, 1)])
    runs = aiotb.read_runs(tmp_path)
    for shown in (runs, runs["a"], runs["a"].scalars(name)):
        page = ElementTree.fromstring(shown._repr_html_())
        assert name in "".join(page.itertext())
        assert not {"script", "b", "i"} & {element.tag for element in page.iter()}
    assert re.search("<polyline.*<path", runs["a"]._repr_html_())
    assert "0 runs" in runs.where(name="nothing")._repr_html_()


def test_an_axis_holds_another_keys_latest_value(tmp_path):
    with aiotb.SyncLogger(tmp_path) as logger:
        logger.define("eval/*", x="tokens")
        logger.define("early", x="never_logged")
        logger.series("tokens", [100, 250, 900], [5, 10, 20], split="train")
        logger.series("eval/acc", [1, 2, 3], [0, 10, 25], wall_time=[50.0, 52.0, 59.0])
        logger.scalar("early", 1, 7)
    run = aiotb.read(tmp_path)
    series = run.scalars("eval/acc")
    assert series.x_name == "tokens"
    np.testing.assert_equal(series.x, [math.nan, 250, 900])
    assert run.scalars("eval/acc", x="step").x.tolist() == [0, 10, 25]
    assert run.scalars("eval/acc", x="time").x.tolist() == [0, 2, 9]
    assert aiotb.read_runs(tmp_path).spread("eval/acc").steps.tolist() == [250, 900]
    assert aiotb.read_runs(tmp_path).spread("early").steps.tolist() == [7]
    with pytest.raises(KeyError, match=r"no scalar 'token'.*did you mean 'tokens'"):
        run.scalars("eval/acc", x="token")


def test_a_key_whose_points_were_all_rewound_is_listed_but_ranks_nothing(tmp_path):
    for name, loss in (("a", 2), ("b", 1)):
        with aiotb.SyncLogger(tmp_path / name) as logger:
            logger.scalar("loss", loss, 0)
            logger.scalar("accuracy", 0.5, 1)
        aiotb.SyncLogger(tmp_path / name, rewind_to=0).close()
    runs = aiotb.read_runs(tmp_path)
    assert runs["a"].keys() == [("accuracy", None), ("loss", None)]
    accuracy = runs["a"].scalars("accuracy")
    assert (len(accuracy), accuracy.superseded) == (0, 1)
    table = runs.summary()
    assert list(table.index) == ["b", "a"]
    assert list(table.columns) == ["status", "step", "loss", "accuracy"]
    assert "empty" not in runs._repr_html_()
