"""A cluster's usual night, with the real torchrun, Hydra, Lightning and `DataLoader`.

For each mishap, `aiotb show` alone must name the cause and the rank.
"""

import contextlib
import os
import re
import socket
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

import aiotb
from tests.support.board import eventually
from tests.support.processes import BUCKET_ON_DISK, run_python, script
from tests.support.runs import curve, line

PRELUDE = """
import asyncio, ctypes, pathlib, resource, subprocess, time
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
rank = int(os.environ["RANK"])

def meet(name):
    pathlib.Path(f"{name}.{rank}").touch()
    while not all(os.path.exists(f"{name}.{other}") for other in range(3)):
        time.sleep(0.02)

def train(logger, steps=5):
    for step in range(steps):
        logger.scalar("loss", 1.0, step)
    logger.flush()
    meet("trained")

def wait_for_others():
    time.sleep(600)
"""


@contextlib.contextmanager
def torchrun(source, *options):
    """Three ranks. torchrun's own store would listen on every interface, so they meet in a file."""
    command = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=3", *options]
    command += ["--rdzv-backend=c10d", f"--rdzv-endpoint={Path.cwd() / 'rendezvous'}"]
    command += ["--rdzv-conf=store_type=file", "--local-addr=127.0.0.1"]
    command += [script(Path.cwd(), PRELUDE + textwrap.dedent(source))]
    loopback = next(name for _, name in socket.if_nameindex() if name.startswith("lo"))
    environment = {"GLOO_SOCKET_IFNAME": loopback, "TORCH_DISABLE_SHARE_RDZV_TCP_STORE": "1"}
    with subprocess.Popen(command, env=os.environ | environment) as launcher:
        try:
            yield launcher
            launcher.wait(200)
        finally:
            launcher.terminate()


def verdict(cli, run="run"):
    """The lines before the first that is not indented."""
    return re.match(r".*(\n  .*)*", cli("show", run).out)[0]


def test_an_exception_under_hydra(cli):
    source = """
        import hydra

        @hydra.main(version_base=None)
        def main(config):
            logger = aiotb.SyncLogger("run")
            train(logger)
            if rank == 1:
                raise MemoryError("CUDA out of memory")
            wait_for_others()

        main()
    """
    with torchrun(source):
        pass
    said = verdict(cli)
    assert said.startswith("run: failed, rank 1 raised MemoryError: CUDA out of memory, in main (")
    assert "(step 4, " in said
    assert "2 other ranks died of SIGTERM." in said
    cli("check", "run", "--health", status=1)


def test_sigterm_to_one_rank(cli):
    source = """
        def load_batch():
            os.kill(os.getpid(), signal.SIGTERM); time.sleep(600)

        logger = aiotb.SyncLogger("run", flush_interval=3600)
        train(logger)
        logger.scalar("loss", 1.0, 5)
        meet("logged")
        load_batch() if rank == 2 else wait_for_others()
    """
    with torchrun(source):
        pass
    assert "killed, all 3 ranks died of SIGTERM, first rank 2 in load_batch (" in verdict(cli)
    assert [len(curve("run", "loss", rank=rank)) for rank in range(3)] == [6, 6, 6]


def test_a_segfault_and_the_ranks_that_lose_their_connection(cli):
    source = """
        import torch, torch.distributed as dist

        def fused_loss():
            ctypes.string_at(0)

        dist.init_process_group("gloo", f"file://{os.getcwd()}/group", rank=rank, world_size=3)
        with aiotb.SyncLogger("run") as logger:
            train(logger)
            if rank == 1:
                fused_loss()
            dist.all_reduce(torch.ones(1))
    """
    with torchrun(source, "--monitor-interval=3"):
        pass
    said = verdict(cli)
    assert re.match(r"run: \w+, rank 1 died of SIGSEGV in fused_loss \(", said)
    assert re.search("lost a connection|died of SIGTERM", said)
    assert " failed" not in said.splitlines()[1]
    cli("check", "run")


def test_a_rank_whose_workers_run_out_of_memory(cli):
    source = """
        work = "held = b'x' * (400 << 20); print(flush=True); import sys; sys.stdin.read()"
        if rank == 1:
            worker = subprocess.Popen([sys.executable, "-c", work], stdin=-1, stdout=-1)
            worker.stdout.readline()
        with aiotb.SyncLogger("run", monitor=aiotb.Monitor(interval=0.1)) as logger:
            train(logger)
            while rank == 1:
                if ("system/rss_bytes", None) in aiotb.read("run").keys():
                    if 1 in aiotb.read("run").scalars("system/rss_bytes").ranks:
                        os.kill(os.getpid(), signal.SIGKILL)
            wait_for_others()
    """
    with torchrun(source):
        pass
    said = verdict(cli)
    assert said.startswith("run: killed, rank 1 was killed, with no signal recorded, on ")
    assert int(re.search(r"last memory figure, with its workers, was (\d+) MiB", said)[1]) > 400


def test_a_slow_rank_a_blocked_loop_an_overflow_and_a_hang(cli):
    source = """
        with aiotb.SyncLogger("slow") as logger:
            for step in range(3):
                with logger.timer("forward", step):
                    time.sleep(0.5 if rank == 2 else 0.05)

        with aiotb.SyncLogger("overflow") as logger:
            logger.scalar("loss", float("inf") if rank == 1 else 1.0, 0)
        with aiotb.SyncLogger("side") as logger:
            logger.scalars({"loss": 1.0, "code_bonus": float("nan")}, 0)

        def tokenize():
            time.sleep(3)

        async def serve():
            async with aiotb.Logger("blocked", monitor=aiotb.Monitor(blocked_after=1.5)) as logger:
                await logger.scalar("loss", 1.0, 7)
                await asyncio.sleep(0.5)
                if rank == 1:
                    tokenize()
                await asyncio.sleep(1)

        asyncio.run(serve())

        def stuck_in_collective():
            time.sleep(600)

        with aiotb.SyncLogger("hang", monitor=aiotb.Monitor(silent_after=2)) as logger:
            meet("opened")
            for step in range(6000):
                logger.scalar("loss", 1.0, step)
                time.sleep(0.1)
                if (rank, step) == (1, 3):
                    stuck_in_collective()
    """
    with torchrun(source) as launcher:
        eventually(lambda: all(Path(f"opened.{rank}").exists() for rank in range(3)), True, 200)
        eventually(lambda: "Nothing came from rank 1" in verdict(cli, "hang"), True, 100)
        eventually(lambda: "in stuck_in_collective" in cli("show", "hang").out, True, 100)
        assert "rank 1" in cli("check", "hang", "--stale=2", status=1).out
        launcher.terminate()
    assert re.match("hang: killed, .* SIGTERM.* rank 1 in stuck_in_coll", verdict(cli, "hang"))
    assert "In time/forward, rank 2 is the slowest" in verdict(cli, "slow")
    blocked = r"was blocked for (\S+) s on rank 1, after step 7\. It was in tokenize"
    assert float(re.search(blocked, cli("show", "blocked").out)[1]) > 2.5
    assert re.search(r"infinite in loss, first on rank 1", verdict(cli, "overflow"))
    cli("check", "overflow", "--health", status=1)
    cli("check", "side", "--health")


def test_lightning_stops_in_its_own_orderly_way(tmp_path):
    source = """
        import lightning, torch
        from aiotb.integrations.lightning import TensorBoardLogger

        class Model(lightning.LightningModule):
            def __init__(self):
                super().__init__()
                self.layer = torch.nn.Linear(1, 1)

            def training_step(self, batch):
                self.log("x", self.global_step + 0.5)
                if self.global_step == 4:
                    signal.raise_signal(signal.SIGTERM)
                return self.layer(batch).sum()

            def configure_optimizers(self):
                return torch.optim.SGD(self.parameters(), 0.1)

        class Goodbye(lightning.Callback):
            def on_exception(self, trainer, model, exception):
                print(type(exception).__name__)

        opened_before = aiotb.SyncLogger("before")
        quiet = {"enable_progress_bar": False, "enable_model_summary": False}
        lightning.Trainer(
            logger=TensorBoardLogger(".", "", "run"), callbacks=[Goodbye()], log_every_n_steps=1,
            max_epochs=1, accelerator="cpu", **quiet
        ).fit(Model(), torch.utils.data.DataLoader(torch.ones(1000, 1)))
        print("went on")
    """
    assert run_python(tmp_path, source).stdout == "SIGTERMException\n"
    assert curve(tmp_path / "run", "x") == line(0, 5)
    for name in ("run", "before"):
        attempt = aiotb.read(tmp_path / name).attempts[-1]
        assert (attempt.status, attempt.signal) == ("interrupted", "SIGTERM")


@pytest.mark.parametrize("handler", ["signal.SIG_DFL", "print"])
def test_a_data_loaders_workers_lose_nothing_in_a_bucket_and_end_quietly(tmp_path, handler):
    source = f"""
    import torch

    class Data(torch.utils.data.Dataset):
        def __len__(self):
            return 32

        def __getitem__(self, index):
            logger.scalar("x", index + 0.5, index)
            return index

    signal.signal(signal.SIGTERM, {handler})
    logger = aiotb.SyncLogger(url, flush_interval=3600)
    loader = torch.utils.data.DataLoader(
        Data(), 4, num_workers=2, persistent_workers=True, multiprocessing_context="fork"
    )
    assert len(list(loader)) == 8
    """
    done = run_python(tmp_path, BUCKET_ON_DISK + source)
    assert (done.stdout, "Error" in done.stderr) == ("", False)
    assert sorted(curve(tmp_path / "run", "x", raw=True)) == line(0, 32)
