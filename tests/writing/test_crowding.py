"""The warning that a folder of runs is too large for stock TensorBoard."""

import os
import threading

import aiotb


def make(path, keys, prefix="k", **options):
    with aiotb.SyncLogger(path, **options) as logger:
        logger.scalars({f"{prefix}{key}": 1.0 for key in range(keys)}, 0)


def warnings_in(caplog):
    return [record for record in caplog.records if "aiotb board" in record.getMessage()]


def test_the_run_that_passes_500_directories_warns_and_no_later_one(tmp_path, caplog):
    for run in range(5):
        make(tmp_path / str(run), 100)
    assert not warnings_in(caplog)
    for run in (5, 6):
        make(tmp_path / str(run), 100)
    (warning,) = warnings_in(caplog)
    assert f"{tmp_path} holds 6 or more runs of 100 directories" in warning.getMessage()
    assert 'layout="split"' in warning.getMessage()
    assert warning.thread != threading.get_ident()


def test_other_folders_do_not_count_and_are_not_walked(tmp_path, caplog, monkeypatch):
    for project in range(10):
        make(tmp_path / f"flat{project}", 100, layout="split")
        (tmp_path / f"project{project}/src/deep").mkdir(parents=True)
    listed, scandir = [], os.scandir
    monkeypatch.setattr(os, "scandir", lambda path: listed.append(str(path)) or scandir(path))
    make(tmp_path / "run", 100)
    assert not warnings_in(caplog)
    assert str(tmp_path) in listed
    assert not [path for path in listed if "src" in path]
