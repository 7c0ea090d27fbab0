import math

import pytest

import aiotb
from aiotb.training import EarlyStopping, MemoryRun
from aiotb.training.presets.burn import MetricLogger, learner_summary
from tests.support.fronts import done, entered
from tests.support.processes import run_python

pytestmark = pytest.mark.anyio

U2 = [0.75, 0.4, 2, 0.4]


def logged(path, means):
    with MetricLogger(aiotb.SyncLogger, path) as metrics:
        metrics.register(0, "Loss")
        for epoch, mean in enumerate(means, 1):
            metrics.log({} if mean is None else {0: mean}, epoch, "valid")
    return metrics


async def test_worked_example_u1(opener, tmp_path):
    async with entered(MetricLogger(opener, tmp_path)) as metrics:
        metrics.register("top", "Top 1", unit="%")
        for entry in 2, (0.5, 3):
            await done(metrics.log({"top": entry}, 1, "train"))
        await done(metrics.end_epoch())
        assert (tmp_path / "train/epoch-1/Top_1.log").read_text() == "2\n0.5,3\n"
        assert await done(metrics.read_numeric("Top 1", 1, "train")) == [(2, 1), (0.5, 3)]
        assert await done(metrics.epoch_mean("Top 1", 1, "train")) == 0.875
    assert aiotb.read(tmp_path).definitions["Top 1"].unit == "%"
    async with entered(MetricLogger(opener, tmp_path, evaluation=True)) as metrics:
        metrics.register("top", "Top 1")
        for value, tag in enumerate([" My Set ", "Other", None]):
            await done(metrics.log({"top": value}, 1, "test", tag))
        assert await done(metrics.read_numeric("Top 1", 1, "test", "Other")) == [(1, 1)]
        assert await done(metrics.epoch_mean("Top 1", 1, "test")) == 2
    for value, directory in enumerate(["test/my-set", "test/other", "."]):
        assert (tmp_path / directory / "Top_1.log").read_text() == f"{value}\n"


async def test_worked_example_u2(opener, tmp_path):
    kept = set()
    async with entered(MetricLogger(opener, tmp_path)) as metrics:
        metrics.register(0, "Regret", higher_is_better=False)
        for epoch, mean in enumerate(U2, 1):
            await done(metrics.log({0: mean}, epoch, "valid"))
            saved = await done(metrics.keep_best("Regret", epoch, kept.add, kept.remove))
            assert (saved, kept) == (epoch <= 2, {min(epoch, 2)})
        assert await done(metrics.best_epoch("Regret")) == 2
    assert str(learner_summary(tmp_path, ["Regret", "Absent"], model="MLP")).splitlines() == [
        "Model:",
        "MLP",
        "Total epochs: 4",
        "",
        "| Split | Metric | Min.  | Epoch | Max.  | Epoch |",
        "| ----- | ------ | ----- | ----- | ----- | ----- |",
        "| valid | Regret | 0.400 | 2     | 2.000 | 3     |",
    ]


@pytest.mark.parametrize(
    ("means", "warmup", "last"), [(U2, 0, 4), ([1] * 6, 0, 3), ([1] * 6, 3, 4)]
)
def test_worked_example_u3(tmp_path, means, warmup, last):
    logged(tmp_path, means)
    stop = EarlyStopping("Loss", patience=2, warmup=warmup)
    verdicts = [stop.check(aiotb.read(tmp_path), epoch) for epoch in range(1, last + 1)]
    assert verdicts == [False] * (last - 1) + [True]


@pytest.mark.parametrize(
    ("means", "best"), [([3, 2, None, 1], 2), ([None, 1], None), ([math.nan] * 2, None), ([], None)]
)
def test_the_best_epoch_is_sought_up_to_the_first_gap(means, best):
    assert logged(MemoryRun(), means).best_epoch("Loss") == best


@pytest.mark.parametrize("in_memory", [False, True])
def test_files_and_memory_answer_alike(tmp_path, in_memory):
    with MetricLogger(aiotb.SyncLogger, MemoryRun() if in_memory else tmp_path) as metrics:
        assert (metrics.epochs(), metrics.split_exists("train")) == (0, False)
        for metric in "Loss", "Late", "Status":
            metrics.register(metric, metric)
        metrics.log({"Loss": 1, "Status": "warming up"}, 1, "train")
        assert metrics.epoch_mean("Loss", 1, "train") == 1
        metrics.log({"Loss": 3}, 1, "train")
        assert metrics.epoch_mean("Loss", 1, "train") == 2
        metrics.log({"Late": 5}, 3, "valid", "Hard")
        assert [metrics.read_numeric("Late", n, "valid", "hard") for n in (1, 3)] == [[], [(5, 1)]]
        assert metrics.read_numeric("Unknown", 1, "train") == []
        assert metrics.epoch_mean("Loss", 2, "train") is None
        assert metrics.epochs() == 3
        assert [*map(metrics.split_exists, ("train", "valid", "test"))] == [True, True, False]
        assert ("Status", "train") not in metrics.logger.read().keys()


def test_the_learner_summary_leaves_out_a_metric_of_texts(tmp_path):
    with MetricLogger(aiotb.SyncLogger, tmp_path) as metrics:
        metrics.register(0, "Top 1")
        metrics.register(1, "Status")
        metrics.log({0: 1, 1: "hot"}, 1, "train")
    assert list(learner_summary(tmp_path, ["Status", "Top 1"]).means) == [("Top 1", "train")]


@pytest.mark.parametrize("rank", [0, 2])
async def test_texts_are_lines_of_their_metrics_files(opener, tmp_path, rank):
    many = [f"batch {number}" for number in range(50)]
    folder = tmp_path / ("rank-2" if rank else "") / "train"
    async with entered(MetricLogger(opener, tmp_path, rank=rank)) as metrics:
        metrics.register(0, "GPU state")
        for text in many:
            await done(metrics.log({0: text}, 1, "train"))
        await done(metrics.log({0: "too\nhot"}, 2, "train"))
        assert (folder / "epoch-1/GPU_state.log").read_text().splitlines() == many
        assert await done(metrics.epochs()) == 2
        await done(metrics.log({0: "70 °C"}, 2, "train"))
    assert (folder / "epoch-2/GPU_state.log").read_bytes().decode() == "too\\nhot\n70 °C\n"


def test_texts_keep_their_place_among_numbers_though_the_program_never_closes(tmp_path):
    source = """
        from aiotb.training.presets.burn import MetricLogger
        metrics = MetricLogger(aiotb.SyncLogger, "run", flush_interval=3600)
        metrics.register(0, "Mixed")
        for entry in (1, 2, "a", "b", (3, 4), (5, "final"), 6):
            metrics.log({0: entry}, 1, "train")
        print(metrics.logger.stats().accepted)
    """
    assert run_python(tmp_path, source).stdout == "7\n"
    assert (tmp_path / "run/train/epoch-1/Mixed.log").read_text() == "1\n2\na\nb\n3,4\n5,final\n6\n"


@pytest.mark.parametrize("in_memory", [False, True])
async def test_a_final_value_replaces_the_mean_while_it_is_last(opener, tmp_path, in_memory):
    async with entered(MetricLogger(opener, MemoryRun() if in_memory else tmp_path)) as metrics:
        metrics.register(0, "AUROC")
        for epoch, entries in enumerate([[(0.5, 2), (0.85, "final")], [(1, "final"), 0]], 1):
            for entry in entries:
                await done(metrics.log({0: entry}, epoch, "valid"))
        means = [await done(metrics.epoch_mean("AUROC", epoch, "valid")) for epoch in (1, 2)]
    assert means == [0.85, 0.5]
    if not in_memory:
        files = [(tmp_path / f"valid/epoch-{epoch}/AUROC.log").read_text() for epoch in (1, 2)]
        assert files == ["0.5,2\n0.85,final\n", "1,final\n0\n"]


def test_bad_entries_are_named_and_log_nothing_of_their_update(tmp_path):
    with MetricLogger(aiotb.SyncLogger, tmp_path) as metrics:
        metrics.register(0, "Loss")
        with pytest.raises(KeyError, match="id 1: register it"):
            metrics.log({0: 1, 1: 1}, 1, "train")
        with pytest.raises(ValueError, match=r"'Loss'.*count"):
            metrics.log({0: (1, -1)}, 1, "train")
        with pytest.raises(ValueError, match="not 'dev'"):
            metrics.log({0: 1}, 1, "dev")
        assert metrics.epochs() == 0


def test_an_evaluation_has_no_epochs_and_no_learner_summary(tmp_path, console):
    with MetricLogger(aiotb.SyncLogger, tmp_path, evaluation=True) as metrics:
        metrics.register(0, "Loss")
        metrics.log({0: 1}, 1, "test", "set")
        assert (metrics.epochs(), len(console("WARNING"))) == (0, 1)
    with pytest.raises(FileNotFoundError, match="neither a train nor a valid"):
        learner_summary(tmp_path)
    with pytest.raises(FileNotFoundError, match="absent"):
        learner_summary(tmp_path / "absent")
