"""Runs in a bucket of a real S3-protocol server, on loopback."""

import csv
import logging
import os
import socket
import subprocess
import sys
import uuid
from collections import Counter

import anyio
import boto3
import numpy as np
import pytest
from moto import settings
from moto.server import ThreadedMotoServer

import aiotb
from tests.support.board import tensorboard
from tests.support.processes import run_python
from tests.support.runs import curve, line, log


class Server:
    """Its buckets outlive a stop, as a store's outlive an outage."""

    def __init__(self):
        # Bound but not listening: in an outage it refuses connections, and nobody takes the port.
        self._reservation = socket.socket()
        self._reservation.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        self._reservation.bind(("127.0.0.1", 0))
        self.port = self._reservation.getsockname()[1]
        self.refusal = lambda request: None
        """Given a WSGI request, returns the status and the S3 error code to answer with, if any."""
        self.start()

    def start(self):
        self._moto = ThreadedMotoServer("127.0.0.1", self.port, verbose=False)
        self._moto.start()
        self._serve = self._moto._server.app
        self._moto._server.app = self._serve_or_refuse

    def _serve_or_refuse(self, request, start_response):
        refusal = self.refusal(request)
        if refusal is None:
            return self._serve(request, start_response)
        status, code = refusal
        start_response(status, [("Content-Type", "application/xml")])
        if request["REQUEST_METHOD"] == "HEAD":
            return []
        return [f"<Error><Code>{code}</Code><Message>{code}</Message></Error>".encode()]

    def stop(self):
        self._moto.stop()

    def close(self):
        self.stop()
        self._reservation.close()


@pytest.fixture(scope="module")
def server():
    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    with pytest.MonkeyPatch.context() as patch:
        for name in list(os.environ):
            if name.upper().startswith(("AWS_", "FSSPEC_")) or name.upper().endswith("_PROXY"):
                patch.delenv(name)
        for name in ("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE", "BOTO_CONFIG"):
            patch.setenv(name, os.devnull)
        patch.setenv("FSSPEC_CONFIG_DIR", os.devnull)
        patch.setattr("fsspec.config.conf", {})
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        patch.setenv("AWS_ACCESS_KEY_ID", "dummy")
        patch.setenv("AWS_SECRET_ACCESS_KEY", "dummy")
        patch.setenv("AWS_DEFAULT_REGION", "us-east-1")
        server = Server()
        for name in ("AWS_ENDPOINT_URL", "S3_ENDPOINT"):  # TensorBoard reads the second
            patch.setenv(name, f"http://127.0.0.1:{server.port}")
        yield server
        server.close()


@pytest.fixture(scope="module")
def client(server):
    return boto3.Session().client("s3")


@pytest.fixture
def url(client):
    client.create_bucket(Bucket=(bucket := uuid.uuid4().hex))
    return f"s3://{bucket}/runs/one"


def test_an_outage_and_a_resume_lose_nothing(server, url):
    with aiotb.SyncLogger(url) as logger:
        log(logger, "loss", line(0, 10), split="train")
        logger.flush()
        assert curve(url, "loss", "train") == line(0, 10)

        server.stop()
        try:
            log(logger, "loss", line(10, 20), split="train")
            log(logger, "new", line(0, 5))
            with pytest.raises(aiotb.WriteError, match=r"cannot be reached.*points: 15, kept"):
                logger.flush()
            with pytest.raises(ConnectionError):
                aiotb.read(url)
            log(logger, "loss", line(20, 30), split="train")
        finally:
            server.start()
        position = logger.checkpoint()
        log(logger, "new", line(5, 9))
    assert (logger.stats().written, logger.stats().dropped) == (39, 0)
    assert curve(url, "loss", "train", raw=True) == line(0, 30)

    with aiotb.SyncLogger(url, rewind_to=position) as logger:
        log(logger, "loss", line(25, 35, 100), split="train")
    assert curve(url, "loss", "train") == line(0, 25) + line(25, 35, 100)
    assert curve(url, "new") == line(0, 5)


def test_a_flush_is_one_request_for_each_directory(url, caplog):
    with aiotb.SummaryWriter(url) as writer, caplog.at_level(logging.DEBUG, "s3fs"):
        writer.add_scalar("loss", 0.5, 0)
        writer.flush()
        caplog.clear()
        for step, value in line(1, 21):
            writer.add_scalar("loss", value, step)
            writer.flush()
        calls = [said.split()[1] for said in caplog.messages if said.startswith("CALL:")]
    assert calls == ["put_object"] * 20
    assert curve(url, "loss") == line(0, 21)


def test_a_write_tries_twice_and_leaves_the_rest_to_the_writer(server, url, caplog):
    store = aiotb.storage.store_at(url)
    server.stop()
    try:
        with caplog.at_level(logging.DEBUG, "botocore"), pytest.raises(ConnectionError):
            store.put("file", b"")
    finally:
        server.start()
    assert sum("Sending http request" in said for said in caplog.messages) == 2


def test_reads_and_checkpoints_wait_out_throttling(server, url, monkeypatch):
    tries = Counter()

    def slow_down(request):
        asked = request["REQUEST_METHOD"], request["RAW_URI"]
        tries[asked] += 1
        return None if tries[asked] % 4 == 0 else ("503 Service Unavailable", "SlowDown")

    monkeypatch.setattr("aiotb.storage.store._PAUSES", [0] * 7)
    quick = {"config_kwargs": {"retries": {"total_max_attempts": 1}}}  # spares botocore's pauses
    with aiotb.SyncLogger(url, storage_options=quick) as logger:
        log(logger, "loss", line(0, 5))
        logger.flush()
        monkeypatch.setattr(server, "refusal", slow_down)
        position = logger.checkpoint()
        log(logger, "loss", line(5, 9))
    aiotb.SyncLogger(url, rewind_to=position, storage_options=quick).close()
    assert curve(url, "loss", storage_options=quick) == line(0, 5)
    assert {method for method, _ in tries} >= {"GET", "PUT"}

    monkeypatch.setattr(server, "refusal", lambda _: ("503 Service Unavailable", "SlowDown"))
    with pytest.raises(ConnectionError, match="stays overloaded"):
        aiotb.read(url, storage_options=quick)


def test_the_right_to_put_objects_is_enough_for_logging(server, url, monkeypatch, caplog):
    def put_only(request):
        return None if request["REQUEST_METHOD"] == "PUT" else ("403 Forbidden", "AccessDenied")

    with monkeypatch.context() as patch:
        patch.setattr(server, "refusal", put_only)
        with aiotb.SyncLogger(url, hparams={"lr": 0.1}) as logger:
            log(logger, "loss", line(0, 5))
            position = logger.checkpoint()
            with pytest.raises(PermissionError):
                logger.read()
            log(logger, "loss", line(5, 9))
        assert sum("can be written but not listed" in said for said in caplog.messages) == 1
        for options in ({"rewind_to": 3}, {"mode": "new"}):
            with pytest.raises(ValueError, match="need the right to list"):
                aiotb.SyncLogger(url, **options)
        with aiotb.SummaryWriter(f"{url}-projector") as writer:
            for step in range(2):
                writer.add_embedding(np.eye(2), global_step=step)
    assert (curve(url, "loss"), aiotb.read(url).hparams) == (line(0, 9), {"lr": 0.1})
    aiotb.SyncLogger(url, rewind_to=position).close()
    assert curve(url, "loss") == line(0, 5)
    listed = aiotb.storage.store_at(f"{url}-projector").read("projector_config.pbtxt")
    assert listed.count(b"tensor_name") == 2


def test_awkward_names_survive_the_trip(url):
    names = ["a b+c", "50%/[x]*", "é?versionId=1", "../up", "a::b"]
    with aiotb.SyncLogger(url) as logger:
        logger.scalars(dict.fromkeys(names, 0.5), 0)
    assert [curve(url, name) for name in names] == [line(0, 1)] * len(names)


def test_a_missing_bucket_fails_on_entry_and_is_not_made(client):
    before = client.list_buckets()["Buckets"]
    with pytest.raises(aiotb.WriteError, match="the bucket 'absent' does not exist"):
        aiotb.SummaryWriter("s3://absent/run")
    with pytest.raises(FileNotFoundError, match="bucket does not exist"):
        aiotb.read("s3://absent/run")
    assert client.list_buckets()["Buckets"] == before


def test_bad_credentials_fail_on_entry(url, monkeypatch):
    monkeypatch.setattr(settings, "INITIAL_NO_AUTH_ACTION_COUNT", 0)  # the server now checks them
    with pytest.raises(aiotb.WriteError, match="check the credentials"), aiotb.SyncLogger(url):
        pass


def test_missing_credentials_fail_on_entry_and_can_then_be_given(url, monkeypatch):
    with monkeypatch.context() as patch:
        patch.delenv("AWS_ACCESS_KEY_ID")
        patch.delenv("AWS_SECRET_ACCESS_KEY")
        with pytest.raises(aiotb.WriteError, match="check the credentials"), aiotb.SyncLogger(url):
            pass
    with aiotb.SyncLogger(url) as logger:
        log(logger, "loss", line(0, 1))
    assert curve(url, "loss") == line(0, 1)


def test_a_secret_in_the_url_is_not_repeated(server, tmp_path):
    url = "s3://id:hunter2/swordfish@bucket/run"
    said = run_python(tmp_path, "aiotb.SummaryWriter(sys.argv[1])", url, status=1).stderr
    assert "cannot write to s3://***@bucket/run" in said
    assert "hunter2" not in said
    assert "swordfish" not in said


LOG = """
def log(logger, start):
    for step in range(start, start + 50):
        logger.scalar_nowait("loss", step + 0.5, step)
        logger.scalar_nowait("lr", step + 0.5, step)
"""

EXITS = {
    "open": "logger = aiotb.SyncLogger(URL); log(logger, 0); log(logger, 50)",
    "still opening": "logger = aiotb.Logger(URL); log(logger, 0); log(logger, 50)",
    "in an exit handler": """
import atexit
logger = aiotb.SyncLogger(URL)
log(logger, 0)
atexit.register(log, logger, 50)
""",
    "forked": """
import multiprocessing
logger = aiotb.SyncLogger(URL)
log(logger, 0)
child = multiprocessing.get_context("fork").Process(target=log, args=(logger, 50))
child.start()
child.join()
""",
}


@pytest.mark.parametrize("ending", EXITS)
def test_the_tail_arrives_without_closing(server, url, tmp_path, ending):
    by_name = {"AWS_ENDPOINT_URL": f"http://localhost:{server.port}"}  # which needs a look-up
    done = run_python(tmp_path, f"URL = {url!r}\n{LOG}\n{EXITS[ending]}", env=by_name)
    assert done.stderr == ""
    assert curve(url, "loss") == curve(url, "lr") == line(0, 100)


def test_a_tail_that_cannot_arrive_is_reported(server, url):
    opened = f"kept = aiotb.SyncLogger({url!r}); print()"
    source = f"import aiotb\n{LOG}\n{opened}; input(); log(kept, 0)"  # once the server is gone
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    with subprocess.Popen([sys.executable, "-uc", source], text=True, **pipes) as program:
        program.stdout.readline()
        server.stop()
        try:
            _, said = program.communicate("\n", timeout=120)
        finally:
            server.start()
    assert "unwritten points: 100" in said
    assert "Traceback" not in said


def test_stock_tensorboard_serves_the_run_live_and_after_a_resume(url):
    with tensorboard(url, "python") as board:
        with aiotb.SyncLogger(url) as logger:
            for stop in (5, 10):
                log(logger, "loss", line(stop - 5, stop), split="train")
                logger.flush()
                board.expect("loss/train", "loss", line(0, stop))
        with aiotb.SyncLogger(url) as logger:
            log(logger, "loss", line(7, 12, 100), split="train")
        board.expect("loss/train", "loss", line(0, 7) + line(7, 12, 100))


def test_following_gives_each_point_once_across_an_outage(server, url):
    async def main():
        updates = aiotb.follow(url, interval=0.01)
        async with aiotb.Logger(url) as logger:
            await logger.series("loss", [0.5, 1.5], [0, 1])
            await logger.flush()
            assert (await anext(updates)).steps.tolist() == [0, 1]

            await logger.scalar("loss", 2.5, 2)
            server.stop()
            try:
                with pytest.raises(ConnectionError):
                    await anext(updates)
            finally:
                server.start()
        assert (await anext(updates)).steps.tolist() == [2]

    anyio.run(main)


def test_the_command_takes_urls(url):
    def command(*arguments, given=None):
        program = [sys.executable, "-m", "aiotb", *arguments]
        done = subprocess.run(program, input=given, capture_output=True, text=True, timeout=120)
        assert done.returncode == 0, done.stderr
        return done.stdout

    command("ingest", url, given='{"step": 0, "loss": 0.5}\n{"step": 1, "loss": 1.5}\n')
    command("rewrite", url, f"{url}-copy")
    assert curve(url, "loss") == curve(f"{url}-copy", "loss") == line(0, 2)
    assert "loss" in command("show", url)
    exported = csv.DictReader(command("export", url).splitlines())
    assert [(int(row["step"]), float(row["value"])) for row in exported] == line(0, 2)
