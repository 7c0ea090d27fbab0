"""Storage that refuses reads while a resumed logger looks at what earlier attempts wrote."""

import contextlib
import errno
import itertools
import shutil

import pytest

import aiotb
from aiotb.storage.local import LocalStore
from aiotb.writing.recording import Recording
from tests.support.runs import curve, line, log


class FailingReads:
    """Once `begin` is called, the reads with the given numbers fail. The first has the number 0."""

    def __init__(self, monkeypatch):
        self._failing, self._numbers, self.failures = (), itertools.count(), 0
        for name in ("names", "outline", "read", "size", "walk"):
            monkeypatch.setattr(LocalStore, name, self._on_cue(getattr(LocalStore, name)))

    def begin(self, failing):
        self._failing, self._numbers, self.failures = failing, itertools.count(), 0

    def end(self):
        self._failing = ()

    def _on_cue(self, read):
        def read_or_fail(*args, **options):
            if next(self._numbers) in self._failing:
                self.failures += 1
                raise OSError(errno.EIO, "I/O error")
            return read(*args, **options)

        return read_or_fail


@pytest.fixture
def reads(monkeypatch):
    return FailingReads(monkeypatch)


def write_attempts(run, count):
    for step in range(count):
        with aiotb.SyncLogger(run) as logger:
            log(logger, "x", line(step, step + 1))


def resume_while_reads_fail(run, layout, reads, failing):
    with aiotb.SyncLogger(run, layout=layout) as logger:
        reads.begin(failing)
        log(logger, "x", line(2, 4, offset=9))
        log(logger, "new", line(0, 2))
        with contextlib.suppress(aiotb.WriteError):  # naming a new file takes a listing too
            logger.flush()
        reads.end()
        log(logger, "x", line(1, 2, offset=8))
    assert (logger.stats().written, logger.stats().dropped) == (5, 0)
    assert curve(run, "x") == line(0, 1) + line(1, 2, offset=8) + line(2, 4, offset=9)
    assert curve(run, "new") == line(0, 2)


@pytest.mark.parametrize("layout", ["key", "split"])
@pytest.mark.parametrize("failures_in_a_row", [1, 1000])
def test_whichever_read_fails_no_point_is_lost_and_the_curve_is_right(
    tmp_path, reads, layout, failures_in_a_row
):
    write_attempts(tmp_path / "past", 5)
    for first in itertools.count():
        run = shutil.copytree(tmp_path / "past", tmp_path / str(first))
        resume_while_reads_fail(run, layout, reads, range(first, first + failures_in_a_row))
        if not reads.failures:
            break
        with aiotb.SyncLogger(run, layout=layout) as logger:
            log(logger, "x", line(0, 1, offset=7))
        assert curve(run, "x") == line(0, 1, offset=7)
    assert first > 1


def test_a_cut_reaches_the_files_of_many_attempts_that_cannot_be_read(tmp_path, reads):
    write_attempts(tmp_path, 34)
    resume_while_reads_fail(tmp_path, "key", reads, range(1000))
    assert reads.failures


def test_a_batch_that_the_sink_fails_to_take_is_reported_as_lost(tmp_path, monkeypatch):
    logger, add = aiotb.SyncLogger(tmp_path), Recording.add

    def fail_once(recording, batch):
        if not len(batch.slots):
            return add(recording, batch)
        monkeypatch.undo()
        raise OSError(errno.EIO, "I/O error")

    monkeypatch.setattr(Recording, "add", fail_once)
    logger.scalar("x", 0.5, 0)
    with pytest.raises(aiotb.WriteError, match="I/O error; unwritten points: 1"):
        logger.close()
