"""Hugging Face's Trainer, with the stock callback and ours side by side."""

import os

os.environ.update(HF_HUB_OFFLINE="1", HF_HUB_DISABLE_TELEMETRY="1")  # read when the hub is imported

import pickle

import pytest
import transformers
from transformers.integrations import TensorBoardCallback as StockCallback

import aiotb
from aiotb.integrations.transformers import TensorBoardCallback
from tests.support.adapters import Disk, crash_without_tensorboard, dashboard, steps
from tests.support.runs import curve

ROWS = [{"input_ids": [row, row + 1, 2], "labels": row % 2} for row in range(8)]
ALL_STEPS = [1, 2, 3, 4]


class BeforeSteps(transformers.TrainerCallback):
    """Calls `actions[n]` when `n` steps are done and another begins."""

    def __init__(self, actions):
        self.actions = actions

    def on_step_begin(self, args, state, control, **kwargs):
        self.actions.get(state.global_step, lambda: None)()


@pytest.fixture(autouse=True)
def no_logging_dir(monkeypatch):
    monkeypatch.delenv("TENSORBOARD_LOGGING_DIR", raising=False)


def trainer_with(directory, *callbacks):
    config = transformers.BertConfig(
        vocab_size=10,
        hidden_size=4,
        num_hidden_layers=1,
        num_attention_heads=1,
        intermediate_size=4,
    )
    args = transformers.TrainingArguments(
        str(directory),
        num_train_epochs=1,
        per_device_train_batch_size=2,
        logging_steps=1,
        eval_strategy="steps",
        eval_steps=2,
        save_strategy="no",
        report_to="none",
        use_cpu=True,
        disable_tqdm=True,
    )
    model = transformers.BertForSequenceClassification(config)
    return transformers.Trainer(
        model, args, train_dataset=ROWS, eval_dataset=ROWS, callbacks=list(callbacks)
    )


def only_run(directory):
    """The run's points by tag."""
    found = dashboard(directory)
    assert len({run for run, _ in found}) == 1
    return {tag: points for (_, tag), points in found.items()}


def test_it_logs_what_the_stock_callback_does(tmp_path, monkeypatch):
    monkeypatch.setenv("TENSORBOARD_LOGGING_DIR", str(tmp_path / "stock"))
    stock = StockCallback()
    monkeypatch.setenv("TENSORBOARD_LOGGING_DIR", str(tmp_path / "ours"))
    trainer = trainer_with(tmp_path, stock, TensorBoardCallback())
    trainer.train()
    with pytest.warns(RuntimeWarning, match="'train/table': its list"):
        trainer.log({"note": "done", "table": [1, 2]})
    trainer.evaluate(metric_key_prefix="test")

    expected = dashboard(tmp_path / "stock")
    assert steps(expected[".", "train/loss"]) == ALL_STEPS
    assert {"eval/loss", "test/loss", "model_config/text_summary"} < {tag for _, tag in expected}
    assert dashboard(tmp_path / "ours") == expected


def test_the_default_directory_is_the_stock_one(tmp_path):
    ours, stock = TensorBoardCallback(), StockCallback()
    trainer_with(tmp_path / "ours", ours).train()
    trainer_with(tmp_path / "stock", stock).train()

    def undated(callback, output_dir):
        relative = os.path.relpath(callback.logging_dir, output_dir)
        return os.path.dirname(relative), relative.split("_", 2)[2]

    assert undated(ours, tmp_path / "ours") == undated(stock, tmp_path / "stock")
    assert steps(only_run(ours.logging_dir)["train/loss"]) == ALL_STEPS


def test_evaluations_before_and_after_training_join_its_run(tmp_path):
    trainer = trainer_with(tmp_path, TensorBoardCallback())
    trainer.evaluate()
    trainer.train()
    trainer.evaluate()

    assert steps(only_run(tmp_path)["eval/loss"]) == [0, 2, 4, 4]


def test_each_trial_of_a_search_has_its_own_directory(tmp_path):
    callback, args = TensorBoardCallback(), trainer_with(tmp_path).args
    control = transformers.TrainerControl()
    for loss, name in enumerate(["first", "second"]):
        state = transformers.TrainerState(is_hyper_param_search=True, trial_name=name)
        callback.on_train_begin(args, state, control)
        callback.on_log(args, state, control, logs={"loss": loss})
    callback.on_train_end(args, state, control)

    found = dashboard(tmp_path).items()
    losses = {os.path.basename(run): points for (run, tag), points in found if tag == "train/loss"}
    assert losses == {"first": [(0, 0.0)], "second": [(0, 1.0)]}


def test_other_ranks_write_nothing(tmp_path):
    callback, args = TensorBoardCallback(), trainer_with(tmp_path).args
    context = args, transformers.TrainerState(is_world_process_zero=False), None
    callback.on_train_begin(*context)
    callback.on_log(*context, logs={"loss": 1.0})
    callback.on_evaluate(*context)
    callback.on_train_end(*context)

    assert not list(tmp_path.iterdir())


def test_it_takes_a_writer_and_so_a_url(tmp_path):
    url = f"memory://{tmp_path.name}"
    trainer_with(tmp_path, TensorBoardCallback(aiotb.SummaryWriter(url))).train()

    assert steps(curve(url, "train/loss")) == ALL_STEPS


def test_no_step_waits_for_the_disk(tmp_path, monkeypatch):
    disk = Disk(monkeypatch)
    stall = BeforeSteps({0: disk.hold, 3: disk.release})
    trainer_with(tmp_path, TensorBoardCallback(), stall).train()

    disk.assert_nobody_waited()
    assert steps(only_run(tmp_path)["train/loss"]) == ALL_STEPS


def test_a_pickled_callback_goes_on_in_the_same_run(tmp_path):
    callback = pickle.loads(pickle.dumps(TensorBoardCallback()))
    trainer_with(tmp_path, callback).evaluate()
    trainer_with(tmp_path / "elsewhere", pickle.loads(pickle.dumps(callback))).train()

    assert steps(only_run(tmp_path)["eval/loss"]) == [0, 2, 4]


def training_diverges(directory):
    def diverge():
        raise RuntimeError("diverged")

    trainer_with(directory, TensorBoardCallback(), BeforeSteps({3: diverge})).train()


def test_nothing_is_lost_when_training_raises(tmp_path):
    crash_without_tensorboard(training_diverges, tmp_path)

    assert steps(only_run(tmp_path)["train/loss"]) == [1, 2, 3]


def test_a_subclass_of_the_stock_callback_can_extend_ours(tmp_path):
    class WithPictures(TensorBoardCallback):
        def on_log(self, args, state, control, logs=None, **kwargs):
            if self.tb_writer is None:
                self._init_summary_writer(args)
            self.tb_writer.add_image("sample", [[[1]]], state.global_step)
            super().on_log(args, state, control, logs, **kwargs)

    trainer = trainer_with(tmp_path, callback := WithPictures())
    trainer.log({"loss": 0.25})
    callback.tb_writer.close()
    assert trainer.pop_callback(StockCallback) is callback
    assert {tag for _, tag in dashboard(tmp_path)} >= {"sample", "train/loss"}


def test_its_texts_hold_no_secret(tmp_path):
    trainer = trainer_with(tmp_path, callback := TensorBoardCallback())
    trainer.args.run_name = "https://me:made-up@host/run"
    trainer.model.config.api_key = "made-up"
    trainer.train()
    run = aiotb.read(callback.logging_dir)
    assert '"run_name": "https://***@host/run"' in run.texts("args/text_summary")[0].value
    assert '"api_key": "***"' in run.texts("model_config/text_summary")[0].value
