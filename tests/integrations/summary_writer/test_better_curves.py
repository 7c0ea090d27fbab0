"""Where `SummaryWriter` protects a curve that torch's class would spoil."""

import socket

import pytest
import tensorboardX
from tensorboard.summary.writer import event_file_writer

import aiotb
from tests.support.board import eventually, tensorboard
from tests.support.runs import curve, event_files, line


@pytest.mark.parametrize("flushing", [False, True])
def test_a_step_that_goes_back_warns_once_with_its_tag(tmp_path, caplog, flushing):
    with aiotb.SummaryWriter(tmp_path) as writer:
        for count, step in enumerate((100, 200, 0, 300, 1)):
            writer.add_scalar("perplexity", 1.0, step)
            writer.add_scalar("steady", 1.0, count // 2)
            if flushing:
                writer.flush()
    (message,) = caplog.messages
    assert "'perplexity' went back from step 200 to 0" in message
    assert len(curve(tmp_path, "perplexity", raw=True)) == 5


def test_a_step_is_compared_with_earlier_batches(tmp_path, caplog):
    with aiotb.SummaryWriter(tmp_path) as writer:
        for step in (5, 4):
            writer.add_histogram("weights", [1], step)
            writer.flush()
    assert "'weights' went back from step 5 to 4" in caplog.text


@pytest.mark.filterwarnings("ignore:.*supersedes")
@pytest.mark.parametrize("first_writer", [aiotb.SummaryWriter, tensorboardX.SummaryWriter])
def test_purge_step_reaches_sub_runs_and_spares_other_runs(tmp_path, first_writer):
    with first_writer(str(tmp_path)) as writer, first_writer(str(tmp_path / "other")) as other:
        for step, value in line(0, 6):
            writer.add_scalars("loss", {"train": value}, step)
            other.add_scalar("loss", value, step)
    (split,) = {key.split for key in aiotb.read(tmp_path).keys()} - {"other"}
    aiotb.SummaryWriter(tmp_path, purge_step=3).close()
    assert curve(tmp_path / split, "loss") == line(0, 3)
    assert curve(tmp_path / "other", "loss") == line(0, 6)


@pytest.mark.filterwarnings("ignore:.*supersedes")
def test_purge_step_reaches_the_metrics_of_a_trial(tmp_path):
    with aiotb.SummaryWriter(tmp_path) as writer:
        for step in (1, 5):
            writer.add_hparams({"lr": 1}, {"score": step}, run_name="trial", global_step=step)
    aiotb.SummaryWriter(tmp_path, purge_step=3).close()
    assert curve(tmp_path / "trial", "score") == [(1, 1)]


def test_files_name_their_host_and_sort_in_the_order_of_writing(tmp_path, monkeypatch):
    hosts = ["node9.example", "node9.example", "1node", "node2"]
    for host in hosts:
        monkeypatch.setattr(socket, "gethostname", lambda host=host: host)
        aiotb.SummaryWriter(tmp_path).close()
    for host, file in zip(hosts, event_files(tmp_path), strict=True):
        assert file.name.split(".", 4)[4].startswith(host + ".")


def test_one_tag_for_two_kinds_of_record_warns_once(tmp_path, caplog):
    with aiotb.SummaryWriter(tmp_path) as writer:
        for step in range(2):
            writer.add_histogram("weights", [1, 2], step)
            writer.add_image("weights", [[[0]]], step)
            writer.add_scalar("loss", 1, step)
            writer.add_scalar("loss", 1, step, display_name="Loss")
            writer.add_scalars("weights", {"norm": 1}, step)  # in a directory of its own
            writer.add_mesh("loss", [[[0, 0, 0]]], global_step=step)  # stored as "loss_VERTEX"
    (message,) = caplog.messages
    assert "'weights' is used for two kinds of record, histogram and image" in message


def test_trials_with_different_hparams_each_get_their_column(tmp_path):
    for name in ("depth", "width"):
        with aiotb.SummaryWriter(tmp_path / name) as writer:
            writer.add_hparams({name: 1}, {f"{name}_score": 1})
    with tensorboard(tmp_path) as board:

        def columns():
            table = board.get("plugin/hparams/experiment", request='{"experimentName": ""}') or {}
            hparams = [each["name"] for each in table.get("hparamInfos", ())]
            return sorted(hparams + [each["name"]["tag"] for each in table.get("metricInfos", ())])

        eventually(columns, ["depth", "depth_score", "width", "width_score"])


def test_a_hook_like_wandbs_is_told_of_every_directory(tmp_path, monkeypatch):
    stock, told = event_file_writer.EventFileWriter, []

    class Hooked(stock):
        def __init__(self, logdir):
            told.append(logdir)
            super().__init__(logdir)

    monkeypatch.setattr(event_file_writer, "orig_EventFileWriter", stock, raising=False)
    monkeypatch.setattr(event_file_writer, "EventFileWriter", Hooked)
    with aiotb.SummaryWriter(tmp_path) as writer:
        for step in range(2):
            writer.add_scalars("loss", {"train": 1}, step)
    assert told == [str(file.parent) for file in event_files(tmp_path)]
    assert len(told) == 2
