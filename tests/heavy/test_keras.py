"""Keras, with the stock callback and ours side by side. Needs JAX and TensorFlow, but not torch."""

import os

os.environ.setdefault("KERAS_BACKEND", "jax")  # read when Keras is imported

import inspect
import pickle
import threading

import keras
import numpy as np
import pytest

from aiotb.integrations.keras import TensorBoard
from tests.support.adapters import (
    Disk,
    call_in_new_process,
    crash_without_tensorboard,
    dashboard,
    files_in,
    steps,
)
from tests.support.runs import curve

ROWS = np.linspace(0, 1, 32, dtype=np.float32).reshape(8, 4, 1)
TARGETS = ROWS.sum(axis=1)
ALL_STEPS = list(range(1, 9))


class OnBatchEnd(keras.callbacks.Callback):
    """Calls `actions[batch]`, without turning asynchronous dispatch off."""

    async_safe = True

    def __init__(self, actions):
        super().__init__()
        self.actions, self.threads = actions, set()

    def on_train_batch_end(self, batch, logs=None):
        self.threads.add(threading.current_thread())
        self.actions.get(batch, lambda: None)()


def tiny_model(optimizer="sgd", **options):
    keras.utils.set_random_seed(0)
    layers = [keras.layers.Conv1D(2, 3, name="conv"), keras.layers.Flatten()]
    model = keras.Sequential([keras.Input((4, 1)), *layers, keras.layers.Dense(1)])
    model.compile(optimizer, "mse", metrics=["mae"], **options)
    return model


def fit(model, *callbacks, epochs=2, **options):
    options = {"batch_size": 2, "shuffle": False, "verbose": 0} | options
    model.fit(ROWS, TARGETS, epochs=epochs, callbacks=list(callbacks), **options)


def side_by_side(directory, **options):
    stock = keras.callbacks.TensorBoard(directory / "stock", **options)
    return [TensorBoard(directory / "ours", **options), stock]


def assert_same(directory):
    ours, stock = dashboard(directory / "ours"), dashboard(directory / "stock")
    assert ours.keys() == stock.keys()
    for key in stock:
        if key[1].endswith("steps_per_second"):
            assert steps(ours[key]) == steps(stock[key])
        else:
            assert ours[key] == stock[key], key
    assert files_in(directory / "ours") == files_in(directory / "stock")
    return ours


def test_the_arguments_are_the_stock_ones():
    def arguments(callback_class):
        parameters = inspect.signature(callback_class).parameters.values()
        return [(each.name, each.default) for each in parameters]

    assert arguments(TensorBoard) == arguments(keras.callbacks.TensorBoard)


@pytest.mark.parametrize(
    ("options", "compiled", "tag", "expected_steps"),
    [
        ({}, {}, "epoch_learning_rate", [0, 1]),
        ({"update_freq": "batch", "write_graph": False}, {}, "batch_mae", ALL_STEPS),
        ({"update_freq": 4, "write_steps_per_second": True}, {}, "batch_loss", [4, 8]),
        ({"update_freq": 1}, {"steps_per_execution": 3}, "batch_loss", [1, 2, 3, 4]),
        ({"histogram_freq": 2, "write_images": True}, {}, "sequential/conv/kernel/image", [0]),
    ],
)
def test_it_logs_what_the_stock_callback_does(tmp_path, options, compiled, tag, expected_steps):
    keras.utils.clear_session()  # so that the model's name has no number
    model, callbacks = tiny_model(**compiled), side_by_side(tmp_path, **options)
    fit(model, *callbacks, validation_data=(ROWS, TARGETS))
    model.evaluate(ROWS, TARGETS, batch_size=2, callbacks=callbacks, verbose=0)

    found = assert_same(tmp_path)
    assert steps(found["train", tag]) == expected_steps
    assert steps(found["validation", "evaluation_loss_vs_iterations"]) == [4, 8, 8]


def test_a_second_fit_and_a_scaled_loss_are_logged_as_the_stock_callback_does(tmp_path):
    model = tiny_model(keras.optimizers.LossScaleOptimizer(keras.optimizers.SGD(0.25)))
    callbacks = side_by_side(tmp_path, update_freq=2)
    fit(model, *callbacks, epochs=1)
    fit(model, *callbacks, initial_epoch=1)

    assert assert_same(tmp_path)["train", "epoch_learning_rate"] == [(0, 0.25), (1, 0.25)]


def test_epochs_are_logged_whatever_update_freq_is(tmp_path):
    """With TensorFlow, the stock callback skips an epoch that ends between two updates."""
    fit(tiny_model(), TensorBoard(tmp_path, update_freq=3))

    found = dashboard(tmp_path)
    assert steps(found["train", "batch_loss"]) == [3, 6]
    assert steps(found["train", "epoch_loss"]) == [0, 1]


def fit_a_stream_of_unknown_length(directory):
    import tensorflow

    stream = tensorflow.data.Dataset.from_tensor_slices((ROWS, TARGETS)).batch(2)
    callbacks = side_by_side(directory, update_freq=1, histogram_freq=1)
    tiny_model().fit(stream.filter(lambda *_: True), epochs=3, callbacks=callbacks, verbose=0)


def test_on_tensorflow_it_logs_what_the_stock_callback_does(tmp_path):
    backend = {"KERAS_BACKEND": "tensorflow"}
    call_in_new_process(fit_a_stream_of_unknown_length, tmp_path, env=backend)

    assert len(assert_same(tmp_path)["train", "batch_loss"]) == 12


def test_batches_that_are_dispatched_out_of_order_are_written_in_order(tmp_path):
    overtaken = threading.Event()
    before = OnBatchEnd({0: lambda: overtaken.wait(60)})
    after = OnBatchEnd({2: overtaken.set})
    fit(tiny_model(), before, TensorBoard(tmp_path / "ours", update_freq=1), after)
    fit(tiny_model(), keras.callbacks.TensorBoard(tmp_path / "stock", update_freq=1))

    assert threading.main_thread() not in before.threads
    key = "train", "batch_loss"
    assert dashboard(tmp_path / "ours")[key] == dashboard(tmp_path / "stock")[key]


def test_no_batch_reads_the_model_which_would_sync_its_state(tmp_path, monkeypatch):
    reads = []
    spy = property(lambda callback: reads.append(callback) or callback._model)
    monkeypatch.setattr(TensorBoard, "model", spy)

    def reads_with(batch_size):
        reads.clear()
        fit(tiny_model(), TensorBoard(tmp_path, update_freq=1), batch_size=batch_size)
        return len(reads)

    assert reads_with(batch_size=1) == reads_with(batch_size=8) > 0


def test_no_batch_waits_for_the_disk(tmp_path, monkeypatch):
    disk = Disk(monkeypatch)
    stall = keras.callbacks.LambdaCallback(
        on_epoch_begin=lambda *_: disk.hold(), on_epoch_end=lambda *_: disk.release()
    )
    fit(model := tiny_model(), epochs=1)  # compiling could outlast the held disk's patience
    fit(model, TensorBoard(tmp_path, update_freq=1, histogram_freq=1), stall)

    disk.assert_nobody_waited()
    assert steps(dashboard(tmp_path)["train", "batch_loss"]) == ALL_STEPS


def test_it_logs_to_a_url(tmp_path):
    url = f"memory://{tmp_path.name}"
    fit(tiny_model(), TensorBoard(url), validation_data=(ROWS, TARGETS))

    assert steps(curve(f"{url}/validation", "epoch_loss")) == [0, 1]


def test_it_can_be_pickled_in_the_middle_of_a_fit(tmp_path):
    callback, pickled = TensorBoard(tmp_path, update_freq=1), []
    keep = keras.callbacks.LambdaCallback(
        on_epoch_end=lambda *_: pickled.append(pickle.dumps(callback))
    )
    fit(tiny_model(), callback, keep, epochs=1)
    fit(tiny_model(), pickle.loads(pickled[0]), initial_epoch=1)

    assert steps(dashboard(tmp_path)["train", "epoch_loss"]) == [0, 1]


def another_callback_diverges(directory):
    """Its error keeps batch 1 from ours, while the batches after that are trained and logged."""
    last_logged = threading.Event()

    def diverge():
        last_logged.wait(60)
        raise RuntimeError("diverged")

    ours = TensorBoard(directory, update_freq=1)
    fit(tiny_model(), OnBatchEnd({1: diverge}), ours, OnBatchEnd({3: last_logged.set}))


def test_nothing_is_lost_when_fit_raises(tmp_path):
    crash_without_tensorboard(another_callback_diverges, tmp_path)

    assert steps(dashboard(tmp_path)["train", "batch_loss"]) == [1, 3, 4]


@pytest.mark.parametrize("has_epochs", [False, True])
def test_a_loop_of_ones_own_may_number_its_batches_as_it_likes(tmp_path, has_epochs):
    callbacks = keras.callbacks.CallbackList(
        side_by_side(tmp_path, update_freq=1), model=tiny_model()
    )
    callbacks.on_train_begin()
    for epoch, batches in enumerate([(1, 2), (3, 4)]):
        if has_epochs:
            callbacks.on_epoch_begin(epoch)
        for batch in batches:
            callbacks.on_train_batch_begin(batch)
            callbacks.on_train_batch_end(batch, {"loss": 0.5})
    callbacks.on_train_end()

    assert steps(assert_same(tmp_path)["train", "batch_loss"]) == [1, 2, 3, 4]


@pytest.mark.parametrize(
    "option", [{"profile_batch": 2}, {"profile_batch": "10,20"}, {"embeddings_freq": 1}]
)
def test_what_it_cannot_do_warns_by_name_and_the_rest_is_logged(tmp_path, option):
    with pytest.warns(RuntimeWarning, match=next(iter(option))):
        callback = TensorBoard(tmp_path, **option)
    fit(tiny_model(), callback, epochs=1)

    assert steps(dashboard(tmp_path)["train", "epoch_loss"]) == [0]


@pytest.mark.parametrize("off", [0, "0", "0,0", (0, 0), False, None])
def test_an_option_that_is_off_does_not_warn(recwarn, off):
    TensorBoard(profile_batch=off, histogram_freq=None)

    assert not recwarn


@pytest.mark.parametrize("update_freq", ["step", 0])
def test_a_wrong_frequency_is_refused_by_name(update_freq):
    with pytest.raises(ValueError, match="update_freq"):
        TensorBoard(update_freq=update_freq)
