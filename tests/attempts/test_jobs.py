"""Two live jobs in one folder, and the numbering of jobs."""

import contextlib
import shutil
import subprocess
import sys

import pytest

import aiotb
from aiotb.attempts import jobs, journals, processes
from aiotb.format import events
from aiotb.reading.opened import open_run
from aiotb.storage import store_at
from tests.support.processes import script
from tests.support.runs import curve, line, log

FRONTS = {"SyncLogger": "scalar", "SummaryWriter": "add_scalar"}
WARNING = "is open in another live job"


@contextlib.contextmanager
def live_job(folder, front="SyncLogger"):
    source = f"""
        with aiotb.{front}("run") as logger:
            logger.{FRONTS[front]}("loss", 1.0, 0)
            logger.flush()
            print(flush=True)
            sys.stdin.read()
    """
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, script(folder, source)], cwd=folder, **pipes) as job:
        job.stdout.readline()
        yield job


def short_job(run, name="loss", front="SyncLogger", **options):
    with getattr(aiotb, front)(run, **options) as logger:
        getattr(logger, FRONTS[front])(name, 2.0, 1)


@pytest.mark.parametrize(
    ("first", "second"),
    [("SyncLogger", "SyncLogger"), ("SummaryWriter", "SyncLogger"), ("SummaryWriter",) * 2],
)
def test_a_run_runs_while_either_job_does_and_the_second_warns(tmp_path, caplog, first, second):
    run = tmp_path / "run"
    with live_job(tmp_path, first) as job:
        short_job(run, front=second)
        assert f"{WARNING} too, as the same rank: process {job.pid}" in caplog.text
        assert aiotb.read(run).status == "running"
        (clash,) = open_run(run).clashes
        assert f"both logged 'loss': process {job.pid} on " in clash
    assert aiotb.read(run).status == "finished"
    assert open_run(run).clashes == [clash]


def test_other_keys_other_ranks_and_appenders_do_not_clash(tmp_path, caplog):
    run = tmp_path / "run"
    with live_job(tmp_path):
        short_job(run, mode="append")
        short_job(run, rank=1, world_size=2)
        assert WARNING not in caplog.text
        short_job(run, "accuracy")
        assert WARNING in caplog.text
        assert open_run(run).clashes == []


def test_a_job_that_has_died_and_loggers_of_one_process_are_no_rivals(tmp_path, caplog):
    run = tmp_path / "run"
    with live_job(tmp_path) as job:
        job.kill()
    with aiotb.SyncLogger(run) as forgotten:
        forgotten.scalar("loss", 1.0, 0)
        short_job(run)
        assert (aiotb.read(run).status, open_run(run).clashes) == ("finished", [])
    assert WARNING not in caplog.text


def test_a_job_on_another_machine_is_a_rival_only_once_it_shows_that_it_lives(tmp_path, caplog):
    """A job that was preempted there a moment ago has left just the same journal."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(processes, "_machine", lambda: "elsewhere")
        with aiotb.SyncLogger(tmp_path / "live") as logger:
            logger.scalar("loss", 1.0, 0)
            logger.flush()
            run = shutil.copytree(tmp_path / "live", tmp_path / "run")
    (journal,) = (run / journals.FOLDER).iterdir()
    short_job(run)
    started = aiotb.read(run).attempts[-1].started
    assert (aiotb.read(run).status, open_run(run).clashes) == ("finished", [])
    assert WARNING not in caplog.text

    with journal.open("ab") as file:
        file.write(events.note(started + 3 * journals.HEARTBEAT_INTERVAL, heartbeat=True))
    assert (aiotb.read(run).status, len(open_run(run).clashes)) == ("running", 1)
    assert jobs.Jobs(store_at(run)).rival("", 0, started).path.endswith(journal.name)


def test_ranks_that_are_gone_stay_gone_through_copies_without_hidden_files(tmp_path):
    for start, world_size in (0, 4), (0, 4), (2, 3), (4, 2), (6, 4), (8, 1):
        for rank in reversed(range(world_size)):
            with aiotb.SyncLogger(tmp_path, rank=rank, world_size=world_size) as logger:
                log(logger, "loss", line(start, 10, offset=world_size))
        if start:
            shutil.rmtree(tmp_path / journals.FOLDER)
    offsets = [value - step for step, value in curve(tmp_path, "loss")]
    assert offsets == [4, 4, 3, 3, 2, 2, 4, 4, 1, 1]


@pytest.mark.parametrize(("given", "status"), [(None, "finished"), ({"lr": 10}, "failed")])
def test_of_two_jobs_the_last_to_end_decides_unless_their_hparams_differ(tmp_path, given, status):
    run = tmp_path / "run"
    with (
        live_job(tmp_path),
        contextlib.suppress(ZeroDivisionError),
        aiotb.SyncLogger(run, hparams=given) as logger,
    ):
        logger.scalar("loss", 2.0, 0)
        raise ZeroDivisionError
    assert aiotb.read(run).status == status
