"""Runs behind fsspec URLs, on file systems that need no server."""

import logging
import pickle
import sys
import traceback
import uuid

import fsspec
import numpy as np
import pytest
from fsspec.implementations.local import LocalFileSystem
from fsspec.implementations.memory import MemoryFileSystem

import aiotb
from aiotb.storage import objects, store_at, urls
from tests.support.board import eventually
from tests.support.buckets import Bucket
from tests.support.processes import run_python
from tests.support.runs import curve, event_files, line, log, shown


@pytest.fixture
def bucket():
    return Bucket()


@pytest.fixture(params=["counted", "memory", "directories"])
def url(request, bucket, tmp_path):
    """An asynchronous file system, a blocking one, and one with real directories."""

    class Directories(LocalFileSystem):
        protocol = "directories"

        @classmethod
        def _strip_protocol(cls, path):
            return path.removeprefix("directories://")

    fsspec.register_implementation("directories", Directories, clobber=True)
    top = {"counted": bucket.name, "memory": uuid.uuid4().hex, "directories": tmp_path}
    return f"{request.param}://{top[request.param]}/runs/one"


def write_in_segments(url, names, points, **options):
    with aiotb.SyncLogger(url, **options) as logger:
        for step, value in points:
            logger.scalars(dict.fromkeys(names, value), step)
            logger.flush()


@pytest.mark.parametrize("layout", ["key", "split", "run"])
def test_every_layout_reads_back_and_resumes(url, layout):
    with aiotb.SyncLogger(url, layout=layout, hparams={"lr": 0.1}) as logger:
        for start in (0, 5, 10):
            log(logger, "loss", line(start, start + 5), split="train")
            logger.text("note", f"at {start}", start)
            logger.flush()
    with aiotb.SyncLogger(url, layout=layout) as logger:
        log(logger, "loss", line(8, 12, 100), split="train")

    run = aiotb.read(url)
    assert curve(url, "loss", "train") == line(0, 8) + line(8, 12, 100)
    assert [text.value for text in run.texts("note")] == ["at 0", "at 5", "at 10"]
    assert (run.hparams, run.superseded, run.path) == ({"lr": 0.1}, 7, url)


@pytest.mark.parametrize("layout", ["key", "split", "run"])
def test_rewinding_goes_back_to_the_checkpoint(url, layout):
    with aiotb.SyncLogger(url, layout=layout) as logger:
        log(logger, "loss", line(0, 5))
        log(logger, "once", line(0, 2))
        position = logger.checkpoint()
        log(logger, "loss", line(5, 9))
        log(logger, "once", line(2, 4))
    with aiotb.SyncLogger(url, layout=layout, rewind_to=position) as logger:
        log(logger, "loss", line(5, 7, 100))

    assert curve(url, "loss") == line(0, 5) + line(5, 7, 100)
    assert curve(url, "once") == line(0, 2)


def test_a_listing_is_never_stale(url):
    with aiotb.SyncLogger(url) as logger:
        assert logger.read().keys() == []
        for step, value in line(0, 3):
            logger.scalar("loss", value, step)
            assert logger.read().scalars("loss").steps.tolist() == list(range(step + 1))
            assert curve(url, "loss") == line(0, step + 1)


@pytest.mark.anyio
async def test_the_async_logger_takes_a_url(bucket):
    async with aiotb.Logger(bucket.url) as logger:
        await logger.scalar("loss", 0.5, 0)
        await logger.flush()
        assert len(bucket.segments()) == 1
    assert curve(bucket.url, "loss") == line(0, 1)


def test_a_file_url_is_a_local_path(tmp_path):
    write_in_segments(f"file://{tmp_path}/run", ["loss"], line(0, 3))
    assert len(event_files(tmp_path / "run")) == 1
    assert curve(f"file://{tmp_path}/run", "loss") == line(0, 3)


def test_one_segment_can_be_read_and_a_missing_run_is_named(url):
    write_in_segments(url, ["loss"], line(0, 2))
    assert curve(f"{url}/{max(store_at(url).walk())}", "loss") == line(1, 2)
    with pytest.raises(FileNotFoundError, match=r"there is nothing at .*/runs/on$"):
        aiotb.read(url[:-1])


def test_segments_are_event_files_in_the_order_of_their_names(bucket, tmp_path):
    write_in_segments(bucket.url, ["loss"], line(0, 30))
    for name, data in bucket.objects.items():
        (tmp_path / name.rpartition("/")[2]).write_bytes(data)
    assert shown(tmp_path) == {(".", "loss"): line(0, 30)}


@pytest.mark.parametrize(
    ("front", "call"), [("SyncLogger", "scalar"), ("SummaryWriter", "add_scalar")]
)
def test_bytes_are_linear_over_a_thousand_flushes(bucket, front, call):
    uploaded = []
    with getattr(aiotb, front)(bucket.url) as writer:
        for step, value in line(0, 1000):
            getattr(writer, call)("loss", value, step)
            writer.flush()
            uploaded.append(bucket.uploaded)

    assert uploaded[999] < 2.02 * uploaded[499] < 2.02 * 500 * 300
    assert bucket.uploaded - sum(map(len, bucket.objects.values())) < 300  # the journal's beginning
    assert bucket.requests.total() < 1010
    assert curve(bucket.url, "loss") == line(0, 1000)


def test_without_flushes_segments_roll_by_size_and_by_time(bucket):
    with aiotb.SyncLogger(f"{bucket.url}/size", capacity=1000) as logger:
        log(logger, "loss", line(0, 5000))
        logger.flush()
        assert 5 <= len(bucket.segments()) <= 11
        logger.flush()
        idle = bucket.requests.total()
    assert bucket.requests.total() <= idle + 2  # the index and the journal's ending

    with aiotb.SyncLogger(f"{bucket.url}/time", flush_interval=0.01) as logger:
        logger.scalar("loss", 0.5, 0)
        eventually(lambda: logger.stats().written, 1)
        assert curve(f"{bucket.url}/time", "loss") == line(0, 1)


def test_an_upload_that_lands_but_reports_failure_gives_no_duplicate(bucket):
    with aiotb.SyncLogger(bucket.url) as logger:
        log(logger, "loss", line(0, 3))
        bucket.lost_replies = 10**6
        with pytest.raises(aiotb.WriteError, match="unwritten points: 3"):
            logger.flush()
        [landed] = map(bucket.objects.get, bucket.segments())
        log(logger, "loss", line(3, 6))
        bucket.lost_replies = 0
        logger.flush()

    assert bucket.objects[bucket.segments()[0]].startswith(landed)
    assert curve(bucket.url, "loss", raw=True) == line(0, 6)


def test_an_outage_is_found_without_trying_every_directory(bucket):
    row = {f"key{number}": 0.5 for number in range(90)}
    with aiotb.SyncLogger(bucket.url) as logger:
        bucket.failure = ConnectionRefusedError("nobody is there")
        logger.scalars(row, 0)
        with pytest.raises(aiotb.WriteError, match=r"cannot be reached.*points: 90, kept"):
            logger.flush()
        assert bucket.requests.total() < 90
        bucket.failure = None

    assert [curve(bucket.url, name) for name in row] == [line(0, 1)] * 90


@pytest.mark.parametrize(
    ("place", "interval"), [("datasets/me/logs", 300), ("buckets/me/logs", 30)]
)
def test_a_repository_on_the_hub_is_written_seldom(monkeypatch, caplog, place, interval):
    monkeypatch.setitem(sys.modules["fsspec.registry"]._registry, "hf", MemoryFileSystem)
    with aiotb.SyncLogger(f"hf://{place}") as logger:
        logger.scalar("loss", 0.5, 0)
    assert logger._session.options.flush_interval == interval
    assert ("is a commit" in caplog.text) == (interval == 300)
    assert curve(f"hf://{place}", "loss") == line(0, 1)


def test_any_failure_is_a_write_error(bucket):
    bucket.failure = KeyError("a library's own")
    with pytest.raises(aiotb.WriteError, match="a library's own"), aiotb.SyncLogger(bucket.url):
        pass


def test_a_missing_bucket_fails_on_entry():
    logger = aiotb.SyncLogger("counted://absent/run")
    with pytest.raises(aiotb.WriteError, match="the bucket 'absent' does not exist"), logger:
        pass


def test_credentials_appear_in_no_message(bucket, caplog):
    url = f"counted://alice:hunter2/swordfish@{bucket.name}/run"
    write_in_segments(url, ["loss"], line(0, 1))
    assert curve(url, "loss") == line(0, 1)

    bucket.failure = RuntimeError("no such host as 'alice:hunter2'")
    with caplog.at_level(logging.INFO), pytest.raises(aiotb.WriteError) as failed:
        aiotb.SyncLogger(url).__enter__()
    with pytest.raises(ValueError, match="text output") as refused:
        aiotb.SyncLogger(url, output="text")
    said = caplog.text + str(refused.value) + "".join(traceback.format_exception(failed.value))
    assert f"counted://***@{bucket.name}/run" in said
    assert "hunter2" not in said
    assert "swordfish" not in said


@pytest.mark.parametrize(
    ("url", "spoken"),
    [
        ("sftp://me:p@ss@host:22/run", "sftp://***@host:22/run"),
        ("https://token@host/run?sig=abc&x=1", "https://***@host/run?***"),
        ("simplecache::s3://key:a/b@bucket/run", "simplecache::s3://***@bucket/run"),
        ("s3://bucket/top@1:2", None),
        ("http://host:8080/top@1", None),
        ("abfs://container@account.example/run", None),
    ],
)
def test_only_credentials_are_hidden(url, spoken):
    assert urls.redacted(url) == (spoken or url)


def test_a_pickled_logger_adds_to_the_run(bucket):
    with aiotb.SyncLogger(bucket.url) as logger:
        log(logger, "loss", line(0, 2))
        with pickle.loads(pickle.dumps(logger)) as copy:
            log(copy, "loss", line(2, 4))
    assert curve(bucket.url, "loss") == line(0, 4)


def test_making_a_store_makes_no_request(bucket):
    assert pickle.loads(pickle.dumps(store_at(bucket.url))).location == bucket.url
    assert not bucket.requests


@pytest.mark.parametrize("package", ["fsspec", "s3fs"])
def test_a_missing_package_is_named(tmp_path, package):
    source = f"sys.modules[{package!r}] = None; aiotb.SyncLogger('s3://bucket/run')"
    last_line = run_python(tmp_path, source, status=1).stderr.splitlines()[-1]
    assert last_line.startswith("ImportError")
    assert package in last_line


def test_an_unknown_protocol_is_named():
    with pytest.raises(ValueError, match="knows no protocol 's4'"):
        aiotb.SyncLogger("s4://bucket/run")


def test_small_segments_are_fetched_together_and_once(bucket):
    write_in_segments(bucket.url, ["loss", "lr"], line(0, 100))
    bucket.requests.clear()
    bucket.most_at_once = 0

    run = aiotb.read(bucket.url)
    assert run.scalars("loss").steps.tolist() == list(range(100))
    assert bucket.requests == {"list": 1, "get": 100}
    assert bucket.most_at_once > 16
    assert [len(run.scalars(*key).steps) for key in run.keys()] == [100, 100]
    assert bucket.requests == {"list": 1, "get": 200}


def test_a_run_larger_than_what_is_held_reads_whole(bucket, monkeypatch):
    monkeypatch.setattr(objects, "_MOST_HELD", 4000)
    write_in_segments(bucket.url, ["loss", "lr"], line(0, 60))
    with aiotb.SyncLogger(bucket.url) as logger:
        logger.series("long", np.arange(50_000) + 0.5, np.arange(50_000))
    bucket.requests.clear()

    assert len(aiotb.read(bucket.url).keys()) == 3
    assert bucket.requests["get"] < 2 * len(bucket.segments())
    assert curve(bucket.url, "lr") == line(0, 60)
    assert curve(bucket.url, "long") == line(0, 50_000)


def test_rank_zero_does_not_list_the_other_ranks(bucket):
    write_in_segments(bucket.url, ["loss"], line(0, 2, 3), rank=1, world_size=2)
    crowd = {f"{bucket.name}/rank-1/side/{number}": b"" for number in range(20_000)}
    bucket.objects |= crowd
    bucket.requests.clear()
    write_in_segments(bucket.url, ["loss"], line(0, 2, 1), rank=0, world_size=2)

    assert bucket.requests["list"] < 6
    assert curve(bucket.url, "loss") == line(0, 2, 2)


def test_the_drain_at_exit_comes_before_the_finalizers_that_close_connections(tmp_path):
    source = """
        import weakref
        logger = aiotb.SyncLogger("memory://bucket/run")
        weakref.finalize(aiotb, lambda: print(logger.stats().written))
        logger.scalar("loss", 0.5, 0)
    """
    assert run_python(tmp_path, source).stdout == "1\n"
