"""A model's output may be cut in the middle of a surrogate pair, which UTF-8 cannot hold."""

from contextlib import suppress

import numpy as np

import aiotb

CUT, STORED = "cut off \ud83d", "cut off \\ud83d"


def test_a_text_a_table_hparams_and_an_error_keep_it(tmp_path):
    with suppress(OSError), aiotb.SyncLogger(tmp_path, hparams={CUT: [CUT]}) as logger:
        logger.text("completion", CUT, 0)
        logger.table("samples", [{"completion": CUT}], 0)
        logger.flush()
        raise OSError(CUT)
    run = aiotb.read(tmp_path)
    assert run.texts("completion")[0].value == STORED
    assert run.tables("samples")[0].value[0]["completion"].startswith("cut off ")
    assert run.hparams == {STORED: [CUT]}
    assert STORED in run.error


def test_a_summary_writers_texts_keep_it(tmp_path):
    with aiotb.SummaryWriter(tmp_path) as writer:
        writer.add_text("completion", CUT, 0)
        writer.add_embedding(np.eye(2), metadata=[CUT, "whole"])
        writer.add_hparams({"prompt": CUT}, {"reward": 1}, run_name="trial")
        writer.add_image_with_boxes("seen", np.zeros((3, 9, 9)), [[1, 1, 5, 5]], 0, labels=[CUT])
    assert next(tmp_path.rglob("metadata.tsv")).read_text() == f"{STORED}\nwhole\n"
    assert aiotb.check(tmp_path).ok
