import pytest

import aiotb
from aiotb.training import Window, every_epoch, max_epoch, max_score, min_loss
from aiotb.training.presets.bigdl import TrainSummary, ValidationSummary
from tests.support.fronts import Clock, done, entered
from tests.support.runs import event_files, events, shown

pytestmark = pytest.mark.anyio


async def test_worked_example_b1(opener, tmp_path):
    async with entered(TrainSummary(opener, tmp_path, "app")) as summary:
        await done(summary.add_histogram("w", [-1, 0, 1, 1, 2], 1))
    stored = events(*event_files(tmp_path / "app" / "train"))
    (histogram,) = [value.histo for event in stored for value in event.summary.value]
    buckets = list(zip(histogram.bucket_limit, histogram.bucket, strict=True))
    limits, counts = zip(*(bucket for bucket in buckets if bucket[1]), strict=True)
    assert limits == pytest.approx([-0.917246, 0, 1.008971, 2.162819], abs=1e-6)
    assert counts == (1, 1, 2, 1)
    assert (histogram.num, histogram.sum, histogram.sum_squares) == (5, 3, 7)
    assert (pytest.approx(0.917246), 0) in buckets  # or the two 1s would be drawn from 0


async def test_worked_example_b2(opener, tmp_path):
    async with entered(ValidationSummary(opener, tmp_path, "app")) as summary:
        chain = summary.add_scalar("x", 0.25, 3).add_scalar("x", 0.5, 1).add_scalar("x", 0.75, 3)
        await chain
        assert summary.logger.stats().accepted == 3
        triples = await done(summary.read_scalar("x"))
        assert await done(summary.read_scalar("unknown")) == []
    assert [triple[:2] for triple in triples] == [(1, 0.5), (3, 0.25), (3, 0.75)]
    assert 1e9 < triples[1][2] <= triples[0][2] <= triples[2][2]
    with ValidationSummary(aiotb.SyncLogger, tmp_path, "app") as again:
        steps = [step for step, _, _ in again.add_scalar("x", 1, 2).read_scalar("x")]
    assert steps == [1, 2, 3, 3]


async def test_each_tag_follows_its_trigger_until_training_ends(opener, tmp_path):
    clock, collected, end = Clock(), [], max_epoch(2) | min_loss(0.1)

    def parameters():
        collected.append(train.position.step)
        return {"fc": {"weight": [1, 2], "gradWeight": [0, 1]}}

    async with entered(TrainSummary(opener, tmp_path, "app", clock=clock)) as train:
        assert train.get_trigger("LearningRate") is None
        shared = every_epoch()
        train.set_trigger("Loss", 2).set_trigger("LearningRate", shared)
        assert train.set_trigger("Parameters", shared).get_trigger("Parameters") is shared
        while not end(train.position):
            clock.now += 2
            extras = {"learning_rate": 0.5, "parameters": parameters}
            await done(train.update(1, 64, ends_epoch=train.position.batch == 2, **extras))
    assert shown(tmp_path) == {
        ("app/train", "Loss"): [(2, 1), (4, 1), (6, 1)],
        ("app/train", "Throughput"): [(step, 32) for step in range(1, 7)],
        ("app/train", "LearningRate"): [(3, 0.5), (6, 0.5)],
    }
    histograms = aiotb.read(train.logger.path).histograms("fc/gradWeight")
    assert [record.step for record in histograms] == collected == [3, 6]


def test_validation_merges_workers_and_sets_the_score(tmp_path):
    workers = Window(), Window()
    workers[0].add({"Top1Accuracy": 0, "Loss": 4}, 1)
    workers[1].add({"Top1Accuracy": 1, "Loss": 0}, 3)
    with (
        TrainSummary(aiotb.SyncLogger, tmp_path, "app") as train,
        ValidationSummary(aiotb.SyncLogger, tmp_path, "app") as validation,
    ):
        assert sorted(path.name for path in (tmp_path / "app").iterdir()) == ["train", "validation"]
        with pytest.raises(ValueError, match="not 'Accuracy'"):
            train.set_trigger("Accuracy", 1)
        train.update(1, 8, learning_rate=0.1)
        validation.update(train.position, *workers)
    assert max_score(0.7)(train.position)
    assert {tag for _, tag in shown(train.logger.path)} == {"Loss", "Throughput"}
    assert shown(validation.logger.path) == {
        (".", "Top1Accuracy"): [(1, 0.75)],
        (".", "Loss"): [(1, 1)],
    }


def test_a_bias_is_the_bias_wherever_its_module_lists_it(tmp_path):
    class Parameter(list):
        grad, numel = None, list.__len__

    class Pruned:
        def named_modules(self):
            return [("Linear", self)]

        def named_parameters(self, recurse):
            return [("bias", Parameter([0] * 3)), ("weight_orig", Parameter([0] * 6))]

    with TrainSummary(aiotb.SyncLogger, tmp_path, "app") as train:
        train.set_trigger("Parameters", 1).update(1, 8, parameters=Pruned)
    stored = [value for event in events(*event_files(tmp_path)) for value in event.summary.value]
    sizes = {value.tag: value.histo.num for value in stored if value.histo.num}
    assert sizes == {"Linear/weight": 6, "Linear/bias": 3}


def test_an_apps_name_cannot_leave_the_log_directory(tmp_path):
    with TrainSummary(aiotb.SyncLogger, tmp_path / "logs", "../app") as train:
        train.add_scalar("x", 1, 1)
    assert [path.name for path in tmp_path.iterdir()] == ["logs"]
