import pytest

import aiotb
from aiotb.training.presets.cntk import Handle, ProgressWriter
from tests.support.fronts import done, entered
from tests.support.runs import curve, event_files, events, shown

pytestmark = pytest.mark.anyio

# Samples, and the loss summed since the last summary.
EPOCHS = [(10, 20), (30, 50), (10, 55), (0, 55), (10, 60), (20, 120)], [(10, 10), (10, 40)]


async def train(writer):
    for epoch in EPOCHS:
        for samples, loss in epoch:
            await done(writer.update(samples, loss))
        if epoch is EPOCHS[0]:
            await done(writer.summarize())


async def evaluate(writer):
    for samples, metric in (10, 1), (30, 12):
        await done(writer.update(samples, metric=metric, stream="test"))
    await done(writer.summarize("test"))


@pytest.mark.parametrize(
    ("first", "points"),
    [(1, [(1, 2), (2, 1), (4, 0.5), (6, 1), (7, 3)]), (0, [(2, 1.25), (4, 0.5), (7, 2)])],
)
async def test_worked_example_c1(opener, tmp_path, first, points):
    async with entered(ProgressWriter(opener, tmp_path, frequency=2, first=first)) as writer:
        await train(writer)
    assert shown(tmp_path) == {
        (".", "minibatch/avg_loss"): points,
        (".", "summary/avg_loss"): [(1, 1.5)],
    }


async def test_worked_example_c2(opener, tmp_path, console):
    async with entered(ProgressWriter(opener, tmp_path / "trained", frequency=2)) as writer:
        await train(writer)
        await evaluate(writer)
    assert curve(tmp_path / "trained", "minibatch/test_avg_metric") == [(7, 0.3)]
    assert ["not written" in line for line in console()] == [True]
    async with entered(ProgressWriter(opener, tmp_path / "untrained")) as writer:
        await evaluate(writer)
        await evaluate(writer)
    assert aiotb.read(tmp_path / "untrained").keys() == [("summary/test_avg_metric", None)]
    assert curve(tmp_path / "untrained", "summary/test_avg_metric") == [(1, 0.3), (2, 0.3)]


async def test_worked_example_c3(opener, tmp_path):
    handle = Handle(opener, tmp_path / "used")
    await done(handle.write_value("x", 1.5, 3))
    await done(handle.flush())
    assert shown(tmp_path / "used") == {(".", "x"): [(3, 1.5)]}
    await done(handle.close())
    with pytest.raises(aiotb.ClosedError):
        await done(handle.write_value("x", 1, 4))
    unused = Handle(opener, tmp_path / "unused", graph=[aiotb.Node("x", "Input")])
    await done(unused.flush())
    await done(unused.close())
    assert not event_files(tmp_path / "unused")


async def test_the_graph_comes_once_between_the_version_and_the_first_value(opener, tmp_path):
    graph = [aiotb.Node("x", "Input"), aiotb.Node("block/w", "Const", dtype="float32", shape=[2])]
    async with entered(ProgressWriter(opener, tmp_path, graph=graph)) as writer:
        for step in 1, 2:
            await done(writer.write_value("x", 0.1, step))
    kinds = [event.WhichOneof("what") for event in events(*event_files(tmp_path))]
    assert [*filter(None, kinds)] == ["file_version", "graph_def", "summary", "summary"]
    assert curve(tmp_path, "x")[0] == (1, 0.10000000149011612)


@pytest.mark.parametrize(("frequency", "steps"), [(0, [1, 3, 7]), (5, [1, 2, 5, 10])])
def test_sums_are_fetched_only_when_a_write_is_due(tmp_path, frequency, steps):
    fetched = []
    with ProgressWriter(aiotb.SyncLogger, tmp_path, frequency=frequency, first=2) as writer:
        for step in range(1, 11):
            writer.update(2, 6 * step, lambda step=step: fetched.append(step) or step)
    assert fetched == steps
    assert curve(tmp_path, "minibatch/avg_loss") == [(step, 3) for step in steps]
    assert curve(tmp_path, "minibatch/avg_metric") == [(step, 0.5) for step in steps]


def test_streams_have_their_own_schedules_and_an_empty_summary_logs_nothing(tmp_path):
    seen = []

    class Watched(ProgressWriter):
        def on_write(self, stream, start, end):
            super().on_write(stream, start, end)
            seen.append((stream, start[:2], end[:2]))

    with Watched(aiotb.SyncLogger, tmp_path, sync=(2, 0)) as writer:
        for _ in range(4):
            writer.update(5, stream="sync")
        for stream in "sync", "training", "test":
            writer.summarize(stream)
        with pytest.raises(ValueError, match="must be one of"):
            writer.summarize("valid")
    assert seen == [("sync", (0, 0), (10, 2)), ("sync", (10, 2), (20, 4))]
    assert not event_files(tmp_path)
