import io
import math

import pytest

import aiotb
from aiotb.format.points import Key
from aiotb.queries.samples import (
    Column,
    Sample,
    Table,
    across_steps,
    pictures_in,
    prompt_column,
    side_by_side,
)
from aiotb.reading.opened import open_run
from aiotb.render import sheets


def samples(*rows, run="a"):
    return [Sample(run, 0, position, row) for position, row in enumerate(rows)]


def cells(found):
    return [[column.cell(match) for column in found.columns] for match in found.matches]


def table(path, by_step):
    with aiotb.SyncLogger(path) as logger:
        for step, rows in by_step.items():
            logger.table("samples", rows, step)
    return Table(path.name, open_run(path), Key("samples"))


def test_infinities_sort_as_numbers_and_what_has_no_value_comes_last_either_way():
    scores = [None, 1.0, "timeout", -math.inf, math.nan, 10**30, math.inf]
    found = side_by_side([samples(*({"score": each} for each in scores))], None)
    for descending, numbers in ((False, [3, 1, 5, 6]), (True, [6, 5, 1, 3])):
        matches = found.ordered_by(Column("score", 0), descending).matches
        assert [sample.position for (sample,) in matches] == [*numbers, 2, 0, 4]


@pytest.mark.parametrize(
    ("typed", "positions"),
    [
        ("", [0, 1, 2]),
        ("reward<0", [1]),
        ("reward >= 0 SO", [0]),
        ("x=5", [0, 1]),
        ("<think>", [2]),
        ('"so x"', [0]),
        ("reward<", [0, 1, 2]),
    ],
)
def test_a_search_takes_words_phrases_and_conditions(typed, positions):
    rows = [("So x=5", 1), ("x=5, so", -math.inf), ("<think>", 0)]
    found = side_by_side([samples(*({"text": a, "reward": b} for a, b in rows))], None).found(typed)
    assert [sample.position for (sample,) in found.matches] == positions


def test_a_mistyped_column_is_no_word_to_search_for():
    with pytest.raises(KeyError, match="did you mean 'reward'"):
        side_by_side([samples({"reward": 1})], None).found("rewrd<0")


def test_two_runs_are_matched_by_prompt_whatever_their_order_and_none_is_lost():
    first = samples(*({"id": "x", "question": q, "answer": a} for q, a in ["p1", "p2", "q3"]))
    second = samples(*({"question": q, "answer": a} for q, a in ["r4", "p5"]), run="b")
    assert (prompt_column(first), prompt_column(first, "id")) == ("question", "id")
    both = side_by_side([first, second], "question")
    assert cells(both) == [
        ["p", "x", "1", "5"],
        ["p", "x", "2", None],
        ["q", "x", "3", None],
        ["r", None, None, "4"],
    ]
    assert cells(both.found("answer=5")) == [["p", "x", "1", "5"]]

    file = io.BytesIO()
    sheets.writer("csv")(file, both.found("answer=5").sheet(["a", "b"]))
    assert file.getvalue() == b"question,id (a),answer (a),answer (b)\np,x,1,5\n"


def test_one_prompt_is_followed_across_the_steps_of_two_runs(tmp_path):
    def rows(answer):
        return [{"prompt": "other", "answer": "-"}, {"prompt": "p", "answer": answer}]

    first = table(tmp_path / "a", {1: rows("a1"), 3: rows("a3")})
    second = table(tmp_path / "b", {2: rows("b2")})
    assert [first.step_at(wanted) for wanted in (0, 2, 3, None)] == [1, 1, 3, 3]
    assert cells(across_steps([first, second], "prompt", "p")) == [
        [1, "p", "a1", None],
        [2, "p", None, "b2"],
        [3, "p", "a3", None],
    ]


def test_only_a_cell_that_is_all_images_counts_as_images():
    inline = "data:image/png;base64,AAAA"
    assert pictures_in(inline) == [inline]
    assert pictures_in('["media/a.png", "media/b.gif"]') == ["media/a.png", "media/b.gif"]
    others = ["cat.png", "media/../a.png", "http://host/a.png", '["media/a.png", 1]', '["media/', 3]
    assert not any(map(pictures_in, others))
