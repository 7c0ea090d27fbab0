"""Lightning's Trainer and Fabric, with the stock loggers and ours side by side."""

import errno
import inspect
import pickle
from argparse import Namespace
from pathlib import Path

import fsspec
import lightning
import pytest
import pytorch_lightning
import torch
from lightning.fabric import loggers as fabric_loggers
from lightning.fabric.utilities import rank_zero_only
from lightning.pytorch import loggers as trainer_loggers
from lightning.pytorch.callbacks import LambdaCallback

import aiotb
from aiotb.integrations import pytorch_lightning as standalone
from aiotb.integrations.lightning import FabricTensorBoardLogger, TensorBoardLogger
from aiotb.storage import local
from tests.support.adapters import Disk, crash_without_tensorboard, dashboard, files_in, steps
from tests.support.runs import curve, event_files, events

RUN = "lightning_logs/version_0"


class Model(lightning.LightningModule):
    def __init__(self, rate=0.1, sizes=(2, 1), optimizer=None):
        super().__init__()
        self.save_hyperparameters()
        self.layer = torch.nn.Linear(*sizes)
        self.example_input_array = torch.ones(1, 2)

    def forward(self, rows):
        return self.layer(rows)

    def training_step(self, batch):
        loss = self(batch).square().mean()
        self.log("loss", loss)
        self.log("train/size", batch.norm(), on_epoch=True)
        return loss

    def validation_step(self, batch):
        self.log("val_loss", self(batch).square().mean())

    def test_step(self, batch):
        self.log("test_loss", self(batch).square().mean())

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), self.hparams.rate)


def batches():
    return torch.utils.data.DataLoader(torch.linspace(0, 1, 16).reshape(8, 2), batch_size=2)


def trainer_with(logger, **options):
    quiet = {"enable_progress_bar": False, "enable_model_summary": False}
    options = {"max_epochs": 2, "enable_checkpointing": False, "accelerator": "cpu"} | options
    return lightning.Trainer(logger=logger, log_every_n_steps=1, **quiet, **options)


def before_steps(actions):
    """A callback that calls `actions[step]` before that step."""

    def act(trainer, *_):
        actions.get(trainer.global_step, lambda: None)()

    return LambdaCallback(on_train_batch_start=act)


def diverge():
    raise RuntimeError("diverged")


def train_with_fabric(*loggers):
    fabric = lightning.Fabric(accelerator="cpu", loggers=list(loggers))
    layer = torch.nn.Linear(2, 1)
    model, optimizer = fabric.setup(layer, torch.optim.SGD(layer.parameters(), 0.1))
    for step, batch in enumerate(batches()):
        optimizer.zero_grad()
        fabric.backward(loss := model(batch).square().mean())
        optimizer.step()
        fabric.log_dict({"loss": loss, "norms": {"batch": batch.norm(), "one": 1}}, step)
    fabric.log("no step", 1.5)


@pytest.mark.parametrize(
    ("ours", "stock"),
    [
        (TensorBoardLogger, trainer_loggers.TensorBoardLogger),
        (FabricTensorBoardLogger, fabric_loggers.TensorBoardLogger),
    ],
)
def test_the_arguments_are_the_stock_ones(ours, stock):
    def arguments(logger_class):
        parameters = inspect.signature(logger_class).parameters.values()
        return [(each.name, each.default, each.kind) for each in parameters]

    assert arguments(ours) == arguments(stock)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"name": "", "version": "first", "prefix": "net", "sub_dir": Path("board")},
        {"name": "named", "version": 3, "default_hp_metric": False, "filename_suffix": ".x"},
    ],
)
def test_the_trainer_logs_what_the_stock_logger_does(tmp_path, options):
    ours, stock = tmp_path / "ours", tmp_path / "stock"
    trainer = trainer_with(
        [TensorBoardLogger(ours, **options), trainer_loggers.TensorBoardLogger(stock, **options)]
    )
    model = Model(optimizer={"name": "sgd", "decay": None})
    trainer.fit(model, batches(), batches())
    trainer.test(model, batches(), verbose=False)  # logs after `finalize`

    assert sum("loss" in tag for _, tag in dashboard(stock)) == 3
    assert dashboard(ours) == dashboard(stock)
    assert files_in(ours) == files_in(stock)
    (our_yaml,), (stock_yaml,) = ours.rglob("hparams.yaml"), stock.rglob("hparams.yaml")
    assert our_yaml.read_text() == stock_yaml.read_text()


def test_versions_count_up_and_hold_the_checkpoints(tmp_path):
    for version in ("version_0", "version_1"):
        trainer = trainer_with(TensorBoardLogger(tmp_path), enable_checkpointing=True)
        trainer.fit(Model(), batches())
        directory = tmp_path / "lightning_logs" / version
        assert Path(trainer.log_dir) == directory
        assert Path(trainer.checkpoint_callback.best_model_path).parents[1] == directory


@pytest.mark.parametrize("kind", [TensorBoardLogger, standalone.TensorBoardLogger])
def test_the_trainer_of_pytorch_lightning_takes_it(tmp_path, kind):
    class Old(pytorch_lightning.LightningModule):
        def training_step(self, batch):
            self.log("loss", 0.5)

        def configure_optimizers(self):
            return None

    options = {"max_epochs": 1, "log_every_n_steps": 1, "accelerator": "cpu"}
    trainer = pytorch_lightning.Trainer(logger=kind(tmp_path), **options)
    trainer.fit(Old(), batches())

    assert Path(trainer.log_dir) == (tmp_path if kind is TensorBoardLogger else tmp_path / RUN)
    assert steps(dashboard(tmp_path)[RUN, "loss"]) == [0, 1, 2, 3]
    assert {f"{RUN}/hparams.yaml", f"{RUN}/checkpoints"} < files_in(tmp_path)


def test_the_trainer_needs_no_tensorboard_even_for_the_graph(tmp_path, monkeypatch):
    for module in (fabric_loggers.tensorboard, trainer_loggers.tensorboard):
        monkeypatch.setattr(module, "_TENSORBOARD_AVAILABLE", False)
    monkeypatch.setattr(fabric_loggers.tensorboard, "_TENSORBOARDX_AVAILABLE", False)
    with pytest.raises(ModuleNotFoundError):
        trainer_loggers.TensorBoardLogger(tmp_path)

    trainer_with(TensorBoardLogger(tmp_path, log_graph=True)).fit(Model(), batches())

    (file,) = event_files(tmp_path)
    assert any(b"Linear" in event.graph_def for event in events(file))


def test_hyperparameters_of_any_type_reach_the_table(tmp_path):
    logger = TensorBoardLogger(tmp_path)
    given = Namespace(rate=torch.tensor(0.5), weights=torch.tensor([1, 2]), net={"deep": True})
    logger.log_hyperparams(given, {"best": 2.0}, step=3)
    logger.finalize("failed")

    found = dashboard(tmp_path)
    table = {"rate": 0.5, "weights": "tensor([1, 2])", "net/deep": True}
    assert found[RUN, "_hparams_/session_start_info"] == [(3, table)]
    assert found[RUN, "best"] == [(3, 2.0)]


def test_a_value_that_is_no_number_is_refused_by_name(tmp_path):
    with pytest.raises(ValueError, match=r"'grid'.*one number"):
        TensorBoardLogger(tmp_path).log_metrics({"grid": torch.ones(2)}, 0)


def test_it_logs_to_a_url(tmp_path):
    url = f"memory://{tmp_path.name}"
    for _ in range(2):
        trainer_with(TensorBoardLogger(url)).fit(Model(), batches())

    second = f"{url}/lightning_logs/version_1"
    assert steps(curve(second, "loss")) == list(range(8))
    assert b"rate: 0.1" in fsspec.filesystem("memory").cat(f"{second}/hparams.yaml")


def test_no_step_waits_for_the_disk(tmp_path, monkeypatch):
    disk, yaml = Disk(monkeypatch), tmp_path / RUN / "hparams.yaml"
    callback = before_steps({0: disk.hold, 1: yaml.unlink, 7: disk.release})
    trainer_with(TensorBoardLogger(tmp_path), callbacks=callback).fit(Model(), batches(), batches())

    disk.assert_nobody_waited()
    assert not yaml.exists()  # the stock logger looks for it at every step, and writes it again
    assert steps(dashboard(tmp_path)[RUN, "loss"]) == list(range(8))


def test_all_is_written_by_the_time_fit_raises(tmp_path):
    trainer = trainer_with(TensorBoardLogger(tmp_path), callbacks=before_steps({6: diverge}))
    with pytest.raises(RuntimeError, match="diverged"):
        trainer.fit(Model(), batches())

    assert steps(dashboard(tmp_path)[RUN, "loss"]) == list(range(6))


def test_a_full_disk_does_not_replace_the_error_that_ended_training(tmp_path, monkeypatch):
    def refuse(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    def fill_disk():
        monkeypatch.setattr(local._LocalFile, "append", refuse)

    callback = before_steps({2: fill_disk, 4: diverge})
    with pytest.raises(RuntimeError, match="diverged") as raised:
        trainer_with(TensorBoardLogger(tmp_path), callbacks=callback).fit(Model(), batches())

    assert "No space left" in raised.value.__notes__[0]


@pytest.mark.parametrize("logger_class", [TensorBoardLogger, FabricTensorBoardLogger])
def test_a_pickled_logger_holds_no_secret(logger_class):
    url = "memory://me:made-up-1@logs"
    logger = logger_class(url, storage_options={"key": "made-up-2", "secret": "made-up-3"})
    assert logger.version == 0
    logger.hparams = {"lr": 0.1, "api_key": "made-up-4"}
    pickled = pickle.dumps(logger)
    assert b"made-up" not in pickled
    copy = pickle.loads(pickled)
    assert (copy.log_dir, copy.hparams) == (logger.log_dir, logger.hparams)


@pytest.mark.parametrize("logger_class", [TensorBoardLogger, FabricTensorBoardLogger])
def test_a_pickled_logger_goes_on_in_the_same_version(tmp_path, logger_class):
    logger = logger_class(tmp_path)
    logger.log_metrics({"loss": 1.0}, 0)
    copy = pickle.loads(pickle.dumps(logger))
    logger.finalize("success")
    copy.log_metrics({"loss": 2.0}, 1)
    copy.finalize("success")

    assert isinstance(copy.experiment, aiotb.SummaryWriter)
    assert dashboard(tmp_path) == {(RUN, "loss"): [(0, 1.0), (1, 2.0)]}


def test_other_ranks_write_nothing(tmp_path, monkeypatch):
    monkeypatch.setattr(rank_zero_only, "rank", 1)
    logger = TensorBoardLogger(tmp_path)
    logger.experiment.add_scalar("direct", 1.0, 0)
    logger.log_hyperparams({"rate": 0.1})
    logger.log_metrics({"loss": 1.0}, 0)
    logger.save()
    logger.finalize("success")

    assert not list(tmp_path.iterdir())


def test_fabric_logs_what_the_stock_logger_does(tmp_path):
    ours, stock = tmp_path / "ours", tmp_path / "stock"
    loggers = FabricTensorBoardLogger(ours), fabric_loggers.TensorBoardLogger(stock)
    train_with_fabric(*loggers)
    for logger in loggers:
        logger.log_hyperparams({"rate": 0.1})
        logger.finalize("success")

    assert steps(dashboard(stock)[f"{RUN}/norms_batch", "norms"]) == [0, 1, 2, 3]
    assert dashboard(ours) == dashboard(stock)
    assert files_in(ours) == files_in(stock)


def fabric_diverges(directory):
    train_with_fabric(FabricTensorBoardLogger(directory))
    diverge()


def test_fabric_loses_nothing_though_it_never_finalizes(tmp_path):
    crash_without_tensorboard(fabric_diverges, tmp_path)

    found = dashboard(tmp_path)
    assert steps(found[RUN, "loss"]) == [0, 1, 2, 3]
    assert found[RUN, "no step"] == [(0, 1.5)]


def test_the_experiment_passes_the_guard_for_torchs_class(tmp_path):
    from torch.utils.tensorboard import SummaryWriter

    with TensorBoardLogger(tmp_path).experiment as experiment:
        assert isinstance(experiment, SummaryWriter)
        assert isinstance(experiment, aiotb.SummaryWriter)


def test_a_failure_that_lightning_reports_becomes_the_status(tmp_path):
    def diverge(*_):
        raise RuntimeError("diverged")

    callbacks = [LambdaCallback(on_train_epoch_end=diverge)]
    with pytest.raises(RuntimeError, match="diverged"):
        trainer_with(TensorBoardLogger(tmp_path), callbacks=callbacks).fit(Model(), batches())
    run = aiotb.read(tmp_path / RUN)
    assert run.status == "failed"
    assert "diverged" in str(run.error)


def test_hparams_yaml_holds_no_secret_and_the_program_keeps_its_own(tmp_path):
    logger = TensorBoardLogger(tmp_path)
    logger.log_hyperparams({"sizes": (2, 1), "hub": {"token": "made-up", "name": "a"}})
    logger.save()
    logger.finalize("success")
    saved = lightning.pytorch.core.saving.load_hparams_from_yaml(tmp_path / RUN / "hparams.yaml")
    assert (list(saved["sizes"]), saved["hub"]) == ([2, 1], {"token": "***", "name": "a"})
    assert logger.hparams["hub"]["token"] == "made-up"
    assert not any(b"made-up" in path.read_bytes() for path in (tmp_path / RUN).iterdir())
