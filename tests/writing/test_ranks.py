"""Several ranks in one run."""

import sys
from types import SimpleNamespace

import pytest

import aiotb
from tests.support.runs import curve, event_files, line, log, shown

TORCHRUN = ("RANK", "WORLD_SIZE")
MPI = ("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE")
MPICH = ("PMI_RANK", "PMI_SIZE")
LIGHTNING = ("LOCAL_RANK", "WORLD_SIZE")
SLURM = ("SLURM_PROCID", "SLURM_NTASKS")


def launched(monkeypatch, variables, rank, world_size):
    for variable, value in zip(variables, (rank, world_size), strict=True):
        monkeypatch.setenv(variable, str(value))


@pytest.mark.parametrize("launcher", [TORCHRUN, MPI, MPICH, LIGHTNING, SLURM])
def test_ranks_write_apart_and_are_merged_by_weight(tmp_path, monkeypatch, launcher):
    for rank, (value, count) in [(1, (3, 3)), (0, (1, 1))]:
        launched(monkeypatch, launcher, rank, 2)
        with aiotb.SyncLogger(tmp_path) as logger:
            logger.define("peak", reduce=("max", "sum"))
            logger.scalars({"loss": value, "peak": value}, 0, count=count)
    assert {directory for directory, tag in shown(tmp_path) if tag == "loss"} == {
        "loss",
        "rank-1/loss",
    }
    merged = aiotb.read(tmp_path).scalars("loss")
    assert (merged.values.tolist(), merged.counts.tolist(), merged.ranks) == ([2.5], [4], (0, 1))
    assert (curve(tmp_path, "peak"), curve(tmp_path, "peak/sum")) == ([(0, 3)], [(0, 10)])
    assert curve(tmp_path, "loss", rank=0) == [(0, 1)]
    assert curve(tmp_path, "loss", rank=1) == curve(tmp_path / "rank-1", "loss") == [(0, 3)]
    with pytest.raises(KeyError, match="on rank 2"):
        curve(tmp_path, "loss", rank=2)


def test_lightnings_processes_on_two_nodes_do_not_supersede_each_other(tmp_path, monkeypatch):
    launched(monkeypatch, SLURM, 0, 1)  # the batch script's own
    for node, local in [(1, 1), (0, 1), (1, 0), (0, 0)]:
        launched(monkeypatch, LIGHTNING, local, 4)
        monkeypatch.setenv("NODE_RANK", str(node))
        with aiotb.SyncLogger(tmp_path) as logger:
            logger.scalar("loss", 2 * node + local, 0)
    merged = aiotb.read(tmp_path).scalars("loss")
    assert (merged.values.tolist(), merged.ranks) == ([1.5], (0, 1, 1000, 1001))


def test_slurm_outranks_a_local_rank_that_a_script_copied_from_it(tmp_path, monkeypatch):
    launched(monkeypatch, SLURM, 5, 8)
    launched(monkeypatch, LIGHTNING, 1, 8)
    with aiotb.SyncLogger(tmp_path) as logger:
        assert logger.rank == 5


@pytest.mark.parametrize(("is_running", "rank"), [(True, 2), (False, 0)])
def test_a_tpu_runtime_is_asked_only_once_it_runs(tmp_path, monkeypatch, is_running, rank):
    native = SimpleNamespace(_xla_runtime_is_initialized=lambda: is_running)
    runtime = SimpleNamespace(process_index=lambda: 2, process_count=lambda: 4)
    monkeypatch.setitem(sys.modules, "torch_xla", SimpleNamespace(_XLAC=native))
    monkeypatch.setitem(sys.modules, "torch_xla.runtime", runtime)
    with aiotb.SyncLogger(tmp_path) as logger:
        assert logger.rank == rank


def test_an_independent_job_under_srun_keeps_its_hparams(tmp_path, monkeypatch):
    launched(monkeypatch, SLURM, 1, 2)
    aiotb.SyncLogger(tmp_path, hparams={"seed": 1}).close()
    assert aiotb.read(tmp_path).hparams == {"seed": 1}


def test_torchrun_outranks_slurm_and_an_argument_outranks_both(tmp_path, monkeypatch):
    launched(monkeypatch, SLURM, 0, 1)
    launched(monkeypatch, TORCHRUN, 3, 4)
    with aiotb.SyncLogger(tmp_path) as found, aiotb.SyncLogger(tmp_path, rank=1) as told:
        assert (found.rank, told.rank) == (3, 1)
    monkeypatch.setenv("RANK", "three")
    with pytest.raises(ValueError, match="RANK='three'"):
        aiotb.SyncLogger(tmp_path)


@pytest.mark.parametrize(("launcher", "warnings"), [(TORCHRUN, 0), (SLURM, 1)])
def test_a_silenced_rank_writes_nothing_but_still_checks_its_input(
    tmp_path, monkeypatch, caplog, launcher, warnings
):
    launched(monkeypatch, launcher, 1, 2)
    with aiotb.SyncLogger(tmp_path / "run", rank_zero_only=True) as logger:
        log(logger, "x", line(0, 3))
        with pytest.raises(TypeError):
            logger.scalar("x", "text", 3)
        assert (logger.checkpoint()["rank"], logger.read().keys()) == (1, [])
    assert (list(tmp_path.iterdir()), len(caplog.messages)) == ([], warnings)


def test_summary_writer_ignores_ranks(tmp_path, monkeypatch):
    launched(monkeypatch, TORCHRUN, 1, 2)
    aiotb.SummaryWriter(tmp_path).close()
    assert [file.parent for file in event_files(tmp_path)] == [tmp_path]


@pytest.mark.parametrize("layout", ["key", "run"])
def test_a_job_resumed_on_fewer_ranks_does_not_average_in_those_that_are_gone(tmp_path, layout):
    def attempt(world_size, steps):
        for rank in reversed(range(world_size)):
            with aiotb.SyncLogger(
                tmp_path, layout=layout, rank=rank, world_size=world_size
            ) as logger:
                log(logger, "x", [(step, rank) for step in steps])

    attempt(4, range(4))
    attempt(2, [2])
    assert curve(tmp_path, "x") == [(0, 1.5), (1, 1.5), (2, 0.5)]
    assert curve(tmp_path, "x", rank=3) == [(0, 3), (1, 3)]
    attempt(3, [3])
    assert curve(tmp_path, "x") == [(0, 1.5), (1, 1.5), (2, 0.5), (3, 1)]


@pytest.mark.parametrize("taken_by", [0, 1])
def test_a_position_is_valid_on_any_rank_and_in_a_smaller_world(tmp_path, taken_by):
    loggers = [aiotb.SyncLogger(tmp_path, rank=rank, world_size=3) for rank in range(3)]
    for logger in loggers:
        log(logger, "x", [(step, logger.rank) for step in range(3 + (logger.rank != taken_by))])
        log(logger, f"only{logger.rank}", line(0, 2))
    position = loggers[taken_by].checkpoint()
    for logger in loggers:
        log(logger, "x", [(5, -1)])
        log(logger, f"only{logger.rank}", line(2, 4))
        logger.close()
    for rank in (1, 0):
        aiotb.SyncLogger(tmp_path, rank=rank, world_size=2, rewind_to=position).close()
    assert curve(tmp_path, "x") == [(0, 1), (1, 1), (2, 1)]
    assert [curve(tmp_path, f"only{rank}") for rank in range(3)] == [line(0, 2)] * 3


def test_every_rank_returns_to_an_abandoned_branch(tmp_path):
    def attempt(value, steps, **options):
        loggers = [aiotb.SyncLogger(tmp_path, rank=n, world_size=2, **options) for n in range(2)]
        positions = []
        for step in steps:
            for logger in loggers:
                logger.scalar("x", value, step)
            positions.append(loggers[0].checkpoint())
        for logger in loggers:
            logger.close()
        return positions

    positions = attempt(1, range(4))
    attempt(9, range(1, 4), rewind_to=positions[0])
    attempt(0, [], rewind_to=positions[2])
    assert curve(tmp_path, "x") == curve(tmp_path, "x", rank=1) == [(0, 1), (1, 1), (2, 1)]


def test_every_rank_refuses_another_runs_position(tmp_path):
    with aiotb.SyncLogger(tmp_path / "other") as logger:
        position = logger.checkpoint()
    for rank in range(2):
        with aiotb.SyncLogger(tmp_path / "run", rank=rank) as logger:
            log(logger, "x", line(0, 3))
    with pytest.raises(ValueError, match="not a checkpoint of this run"):
        aiotb.SyncLogger(tmp_path / "run", rank=1, rewind_to=position)


def test_gone_ranks_are_superseded_for_a_key_that_rank_zero_does_not_log(tmp_path):
    for world_size, steps in ((4, range(3)), (2, [1])):
        for rank in range(1, world_size):
            with aiotb.SyncLogger(tmp_path, rank=rank, world_size=world_size) as logger:
                log(logger, "x", [(step, rank) for step in steps])
    assert curve(tmp_path, "x") == [(0, 2), (1, 1)]
