"""Python, the command and the board give one answer to one question, on random untidy sweeps."""

import random

import numpy as np
import pytest

import aiotb
from tests.support.aiotb_board import LocalBoard
from tests.support.untidy import KEYS, QUESTIONS, command, random_sweep

CONDITIONS = ["lr<0.35", "seed!=2", "status!=failed", "batch<=16", "reward>-1", "step>=50"]
GROUPINGS = [
    {},
    {},
    {"over": "seed"},
    {"group_by": "batch"},
    {"over": "seed", "baseline": "lr=0.1"},
]


def of_the_board(board, where, question):
    """The rows' names, and the values that their cells hold in full."""
    at, over, group_by = (question.get(name) for name in ("at", "over", "group_by"))
    query = question | {
        "at": f"tokens={at['tokens']}" if isinstance(at, dict) else str(at or ""),
        "over": [over] if over else [],
        "group": [group_by] if group_by else [],
    }
    answer = board.ask(
        "runs", wide=True, filter=where, metrics=[[key, None] for key in KEYS], **query
    )
    ids = [column["id"] for column in answer["columns"]][1:]
    cells = [[row["cells"][ids.index(f"key/{key}")] for key in KEYS] for row in answer["rows"]]
    values = [[np.nan if c["text"] == "-" else c["title"].split()[0] for c in own] for own in cells]
    return answer, np.array(values, float)


@pytest.mark.parametrize("seed", [0, *(pytest.param(n, marks=pytest.mark.slow) for n in (1, 2, 3))])
def test_one_answer(tmp_path, capsys, seed):
    pick, folder, answered = random.Random(seed).choice, str(tmp_path / "runs"), 0
    with random_sweep(tmp_path / "runs", seed):
        board, runs = LocalBoard(folder), aiotb.read_runs(folder)
        for question in QUESTIONS:
            where, asked = pick(CONDITIONS), question | pick(GROUPINGS)
            answer, values = of_the_board(board, where, asked)
            if answer["refusal"]:
                with pytest.raises(ValueError, match=r"\w") as refusal:
                    runs.where(where).summary(KEYS, **asked)
                assert str(refusal.value)[1:] in answer["refusal"]
                continue
            table = runs.where(where).summary(KEYS, **asked)
            rows = command(capsys, folder, asked | {"where": where})
            names = [row["name"] for row in rows]
            assert names == list(table.index) == [row["name"] for row in answer["rows"]]
            printed = np.array([[row["metrics"][key] for key in KEYS] for row in rows], float)
            np.testing.assert_equal(printed, table[KEYS].to_numpy())
            np.testing.assert_equal(printed, values)
            marks = [row["mark"] or "" for row in rows]
            assert marks == list(table.get("mark", marks))
            assert all(m in str(row["marks"]) for m, row in zip(marks, answer["rows"], strict=True))
            answered += 1
    assert answered > len(QUESTIONS) / 2
