"""What a program pickled with an earlier release, as part of a checkpoint, still loads.

Each release made its own `saved.pickle`. If a test here fails after a class has moved or changed,
`aiotb/old_pickles.py` needs a line.
"""

import asyncio
import pickle
import pickletools
import re
import shutil
from pathlib import Path

import pytest

import aiotb
from aiotb import training
from aiotb.integrations import tensorboardx, wandb
from tests.support.processes import run_python
from tests.support.runs import curve

FIXTURES = Path(__file__).parent / "fixtures"
since_format_2 = pytest.mark.parametrize("release", ["format-2", "format-3"])


@pytest.fixture(params=["format-1", "format-2", "format-3"])
def release(request):
    return request.param


@pytest.fixture(params=["as it was saved", "saved again"])
def saved(request, release, tmp_path, monkeypatch):
    """Its loggers write to "run", in the working directory."""
    monkeypatch.chdir(tmp_path)
    shutil.copytree(FIXTURES / "format-3" / "made", "made")  # the run that was pickled
    loaded = pickle.loads((FIXTURES / release / "saved.pickle").read_bytes())
    if request.param == "saved again":
        return pickle.loads(pickle.dumps(loaded))
    return loaded


def names_in(value):
    """The classes and functions of aiotb that a value's pickle names."""
    operations = pickletools.genops(pickle.dumps(value, protocol=2))
    names = {name.replace(" ", ".") for code, name, _ in operations if code.name == "GLOBAL"}
    return {name for name in names if name.startswith("aiotb")}


def test_results_keep_their_values(saved):
    assert saved["stats"] == aiotb.Stats(accepted=1, written=1)
    assert (saved["series"].x.tolist(), saved["series"].values.tolist()) == ([1], [0.5])
    assert saved["series"].best() == saved["point"] == aiotb.Point(1, 0.5, 2)
    assert saved["key"] == aiotb.Key("loss", "train")
    assert saved["text"] == aiotb.Record(1, 1.0, "hello")
    assert type(saved["histogram"].value) is aiotb.Histogram
    assert saved["node"] == aiotb.Node("a", "op")
    assert type(saved["error"]) is aiotb.ClosedError


def test_the_objects_of_training_keep_working(saved):
    assert saved["window"].total("loss") == 2
    assert saved["position"] == training.Position()
    assert saved["stopping"].check(aiotb.read("made/a")) is False
    assert "loss" in str(saved["training_summary"])


def test_runs_can_be_read(saved):
    assert type(saved["run"]) is type(saved["runs"]["a"]) is aiotb.Run
    assert saved["run"].scalars("loss").values.tolist() == [0.5]
    assert saved["runs"].best("loss") == ("a", 1, 0.5)


@since_format_2
def test_later_results_keep_their_values(saved):
    assert saved["definition"] == aiotb.Definition("score", unit="points", x="loss")
    assert saved["definition"].x == "loss"
    assert saved["on_axis"].x.tolist() == [0.5]
    assert saved["monitor"] == aiotb.Monitor(interval=5)
    assert (*saved["best"], saved["best"].higher_is_better) == ("a", 1, 0.5, False)
    assert saved["spread"].mean.tolist() == [0.5]
    assert (saved["attempt"].status, saved["attempt"].hparams) == ("finished", {"lr": 0.1})
    assert (saved["update"].values.tolist(), saved["update"].rank) == ([0.5], 0)
    assert saved["report"].ok
    for name in ("attempt", "best", "monitor", "report", "rewritten", "spread", "update"):
        assert type(saved[name]).__name__ in repr(saved[name])


def test_a_logger_keeps_its_options_its_definitions_and_its_epoch(saved):
    with saved["sync"] as logger:
        logger.series("reward", [1, 3], [0, 0], split="train")
    series = aiotb.read("run").scalars("reward", "train")
    assert (series.values.tolist(), series.epochs.tolist()) == ([3], [2])
    assert list(Path("run/train").glob("*tfevents*"))


def test_an_async_logger_logs_and_shares_its_run_with_its_view(saved):
    async def log():
        async with saved["async"] as logger:
            await logger.scalar("loss", 0.5, 2)

    asyncio.run(log())
    assert curve("run", "loss") == [(2, 0.5)]
    assert saved["view"].stats().written == 1


def test_a_summary_writer_logs_in_the_order_of_its_calls(saved):
    with saved["summary_writer"] as writer:
        writer.add_scalar("loss", 0.5, 2)
        writer.add_scalars("both", {"one": 1}, 2)
    writer.add_scalar("loss", 0.25, 1)
    writer.close()
    assert aiotb.read("run", raw=True).scalars("loss").steps.tolist() == [2, 1]
    assert curve("run", "both", "both_one") == [(2, 1)]
    assert all(path.name.endswith(".x") for path in Path("run").glob("*tfevents*"))


@since_format_2
def test_the_stand_in_for_tensorboardx_logs(saved):
    with saved["tensorboardx"] as writer:
        writer.add_scalar("my loss", 0.5, 2)
    assert curve("run", "my_loss") == [(2, 0.5)]
    assert saved["file_writer"] is saved["summary_writer"].file_writer


@since_format_2
def test_the_stand_in_for_wandb_goes_on(saved):
    with saved["wandb"] as run:
        run.log({"acc": 0.75})
        run.config.update({"depth": 3})
    assert (run.id, run.name, run.summary["acc"]) == ("abc", "first", {"max": 0.75})
    assert dict(saved["wandb_config"]) == {"lr": 0.1, "depth": 3}
    assert curve(run.dir, "acc") == [(2, 0.75)]


def test_a_logger_of_a_bucket_logs(saved, tmp_path):
    with saved["bucket"] as logger:
        logger.scalar(tmp_path.name, 0.5, 2)
    assert curve("memory://pickled/run", tmp_path.name) == [(2, 0.5)]


def test_a_closed_logger_stays_closed(saved):
    with pytest.raises(aiotb.ClosedError):
        saved["closed"].scalar("loss", 0.5, 2)


def test_new_pickles_name_only_public_classes_and_one_function(saved):
    public = r"aiotb(\.training|\.integrations\.tensorboardx)?\.[A-Z]\w+"
    others = {name for name in names_in(saved) if not re.fullmatch(public, name)}
    assert others == {"aiotb.pickles.restore"}


def test_a_pickled_logger_holds_no_hparams(tmp_path):
    with aiotb.SyncLogger(tmp_path, hparams={"note": "sesame"}) as logger:
        assert b"sesame" not in pickle.dumps(logger)


def test_a_subclass_keeps_its_class_and_its_attributes(tmp_path):
    with Counting(tmp_path) as writer:
        writer.calls = 3
        with pickle.loads(pickle.dumps(writer)) as copy:
            assert (type(copy), copy.calls) == (Counting, 3)


class Counting(tensorboardx.SummaryWriter):
    def _get_file_writer(self):
        return super()._get_file_writer()


def test_a_run_of_wandb_leaves_its_media_behind(tmp_path):
    with wandb.init(dir=tmp_path) as run:
        run.log({"page": wandb.Html("<p>"), "loss": 1})
        assert names_in(run.summary) == {"aiotb.pickles.restore"}


def test_public_classes_say_that_they_are_from_aiotb():
    classes = [each for name in aiotb.__all__ if isinstance(each := getattr(aiotb, name), type)]
    assert [each for each in classes if each.__module__ != "aiotb"] == []


def test_old_modules_exist_only_once_they_are_asked_for(tmp_path):
    source = """
        import importlib.util
        ours = [module for name, module in sys.modules.items() if name.startswith("aiotb")]
        assert all(module.__file__ for module in ours)
        assert importlib.util.find_spec("aiotb.no_such_module") is None
    """
    run_python(tmp_path, source)
