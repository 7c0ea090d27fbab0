"""Credentials and settings that are passed beside a URL, and URLs that arrive as path objects."""

import multiprocessing.reduction
import os
import pickle
import traceback
import uuid
from pathlib import Path

import anyio
import fsspec
import pytest
from fsspec.implementations.memory import MemoryFileSystem

import aiotb
from aiotb.storage import objects
from tests.support.runs import curve

OPTIONS = {"login": {"token": "open-sesame"}}


class Locked(MemoryFileSystem):
    protocol = "locked"

    def __init__(self, login=None, **options):
        if login != OPTIONS["login"]:
            raise PermissionError(f"{login} is not valid")
        super().__init__(**options)

    @classmethod
    def _strip_protocol(cls, path):
        return super()._strip_protocol(str(path).removeprefix("locked://"))


fsspec.register_implementation("locked", Locked, clobber=True)


@pytest.fixture
def top():
    return f"locked://{uuid.uuid4().hex}"


def test_every_writer_and_reader_takes_them(top):
    async def log_and_follow():
        async with aiotb.Logger(f"{top}/async", storage_options=OPTIONS) as logger:
            await logger.scalar("loss", 1.0, 0)
        return await anext(aiotb.follow(f"{top}/async", storage_options=OPTIONS))

    assert anyio.run(log_and_follow).values.tolist() == [1.0]
    logger = aiotb.SyncLogger(f"{top}/sync", storage_options=OPTIONS)
    with logger, pickle.loads(pickle.dumps(logger)) as copy:
        copy.scalar("loss", 2.0, 0)
    with aiotb.SummaryWriter(f"{top}/writer", storage_options=OPTIONS) as writer:
        writer.add_scalar("loss", 3.0, 0)

    assert aiotb.read(f"{top}/sync", storage_options=OPTIONS).scalars("loss").values == [2.0]
    for place in (top, f"{top}/*"):
        assert list(aiotb.read_runs(place, storage_options=OPTIONS)) == ["async", "sync", "writer"]
    stored = Locked(**OPTIONS).cat(top, recursive=True, on_error="omit")
    assert stored
    assert not any(b"sesame" in data for data in stored.values())


def test_a_link_of_a_chain_gets_the_options_under_its_name(top, tmp_path):
    with aiotb.SyncLogger(f"{top}/run", storage_options={"locked": OPTIONS}) as logger:
        logger.scalar("loss", 1.0, 0)
    options = {"locked": OPTIONS, "cache_storage": str(tmp_path / "cache")}
    run = aiotb.read(f"simplecache::{top}/run", storage_options=options)
    assert run.scalars("loss").values == [1.0]
    assert (tmp_path / "cache").exists()


def test_they_are_never_printed(top, caplog):
    wrong = {"login": {"token": "hunter" + "2"}}
    with pytest.raises(PermissionError, match="check the credentials") as reading:
        aiotb.read(top, storage_options=wrong)
    with pytest.raises(aiotb.WriteError) as writing, aiotb.SyncLogger(top, storage_options=wrong):
        pass
    told = traceback.format_exception(reading.value) + traceback.format_exception(writing.value)
    assert "hunter2" not in "".join(told) + caplog.text


def test_they_are_refused_where_they_would_do_nothing(tmp_path):
    with pytest.raises(ValueError, match="for an fsspec URL") as refusal:
        aiotb.SyncLogger(tmp_path, storage_options=OPTIONS)
    assert "sesame" not in str(refusal.value)
    with pytest.raises(TypeError, match="must be a mapping, not str"):
        aiotb.read("memory://bucket", storage_options="token")


@pytest.mark.filterwarnings("ignore:UPath 'locked'")
def test_a_upath_keeps_its_own(top, tmp_path):
    upath = pytest.importorskip("upath")
    for place in (upath.UPath(top, **OPTIONS), upath.UPath(tmp_path)):
        with aiotb.SummaryWriter(place / "run") as writer:
            writer.add_scalar("loss", 1.0, 0)
        assert curve(place / "run", "loss") == [(0, 1.0)]
        assert list(aiotb.read_runs(place)) == list(aiotb.read_runs([place / "r*"])) == ["run"]


@pytest.mark.parametrize("collapse", [Path, os.path.normpath])
def test_a_url_that_went_through_pathlib_still_means_the_bucket(collapse, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    url = f"memory://{uuid.uuid4().hex}/run"
    with aiotb.SyncLogger(collapse(url)) as logger:
        logger.scalar("loss", 1.0, 0)
    assert logger.path == url
    assert curve(url, "loss") == [(0, 1.0)]
    assert list(aiotb.read_runs(collapse(url))) == ["run"]
    assert os.listdir() == []


@pytest.mark.parametrize("front", [aiotb.SyncLogger, aiotb.SummaryWriter])
def test_only_a_pickle_for_another_process_holds_them(top, front, caplog):
    url = top.replace("://", "://me:sesame@")
    with front(url, storage_options=OPTIONS | {"token": "anon"}) as logger:
        saved, sent = pickle.dumps(logger), multiprocessing.reduction.ForkingPickler.dumps(logger)
    assert (b"sesame" in saved, b"anon" in saved) == (False, True)
    objects._credentials.clear()  # as in another process
    with pickle.loads(sent) as copy:
        (copy.scalar if front is aiotb.SyncLogger else copy.add_scalar)("loss", 2.0, 0)
    assert aiotb.read(url, storage_options=OPTIONS).scalars("loss").values == [2.0]
    assert not caplog.messages
    pickle.loads(saved).close()
    assert "saved without its credentials" in caplog.text
