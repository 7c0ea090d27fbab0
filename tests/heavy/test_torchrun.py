"""A real `torchrun` job of two ranks on loopback, with batches of 2 and 6."""

import os
import socket
import subprocess
import sys

import numpy as np
import pytest

import aiotb
from aiotb.integrations.torch_distributed import GlooGather
from tests.heavy import torchrun_job
from tests.support.runs import curve, shown


@pytest.fixture(scope="module")
def job(tmp_path_factory):
    root = tmp_path_factory.mktemp("job")
    # torchrun's own store would listen on every interface, so the ranks meet in a file.
    command = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2"]
    command += ["--rdzv-backend=c10d", f"--rdzv-endpoint={root / 'rendezvous'}"]
    command += ["--rdzv-conf=store_type=file", "--local-addr=127.0.0.1"]
    loopback = next(name for _, name in socket.if_nameindex() if name.startswith("lo"))
    environment = {"GLOO_SOCKET_IFNAME": loopback, "TORCH_DISABLE_SHARE_RDZV_TCP_STORE": "1"}
    subprocess.run(
        [*command, torchrun_job.__file__, root],
        env=os.environ | environment,
        check=True,
        timeout=280,
    )
    return root


@pytest.fixture(scope="module")
def single(tmp_path_factory):
    """What one process logs of the same samples."""
    path = tmp_path_factory.mktemp("single")
    torchrun_job.report(path, rank=None)
    points = curve(path, "loss", "train")
    assert [step for step, _ in points] == [2, 4, 6, 7]
    return points


def test_each_ranks_files_merge_on_reading(job, single):
    assert aiotb.read(job / "files").scalars("loss", "train").ranks == (0, 1)
    np.testing.assert_allclose(curve(job / "files", "loss", "train"), single, rtol=1e-12)
    assert not np.allclose(curve(job / "files", "loss", "train", rank=0), single)


def test_the_reporter_reduces_to_one_curve(job, single):
    assert list(shown(job / "reduced")) == [("loss/train", "loss")]
    np.testing.assert_allclose(curve(job / "reduced", "loss", "train"), single, rtol=1e-12)


def test_the_opennmt_preset_reduces_to_one_curve(job, single):
    (run,) = (job / "opennmt").iterdir()
    np.testing.assert_allclose(curve(run, "xent", "progress"), single, rtol=1e-12)


def test_the_job_goes_on_when_a_rank_skips_a_report(job, single):
    points = curve(job / "skipped", "loss", "train")
    assert points[1] == curve(job / "files", "loss", "train", rank=0)[1]
    np.testing.assert_allclose([points[0], points[3]], [single[0], single[3]], rtol=1e-12)
    # At step 6 the ranks are together again, and rank 1 brings the 6 samples of its step 3.
    counts = aiotb.read(job / "skipped").scalars("loss", "train").counts
    assert counts.tolist() == [16, 4, 22, 8]


def test_a_rank_that_has_left_is_not_waited_for(job, single):
    assert curve(job / "alone", "loss", "train") == single


def test_each_gather_that_fell_back_warned_once(job):
    skipped, left = (job / "warnings-0.txt").read_text().splitlines()
    assert "step 4: a rank skipped it" in skipped
    assert "step 2: rank 1 has left" in left
    assert (job / "warnings-1.txt").read_text() == ""


def test_a_gather_needs_a_process_group():
    with pytest.raises(RuntimeError, match="init_process_group"):
        GlooGather()
