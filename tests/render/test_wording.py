import random

import pytest

from aiotb.render.wording import apart


@pytest.mark.parametrize(
    ("texts", "short"),
    [
        (["a", "b"], ["a", "b"]),
        (["/scratch/me/models/llama-8b", "/scratch/me/models/llama-70b"], ["…8b", "…70b"]),
        (
            [f"grpo_gsm8k_{size}_cosine_warmup_100_seed{n}" for n, size in enumerate(["8b", "1b"])],
            ["…8b…seed0", "…1b…seed1"],
        ),
        (["x" * 30 + "1" + "y" * 30, "x" * 30 + "2" + "y" * 30], None),
    ],
)
def test_long_texts_show_the_part_that_differs(texts, short):
    shown = apart(texts, 20)
    assert max(map(len, shown)) <= 20
    assert len(set(shown)) == len(texts)
    assert shown == (short or shown)


def test_no_two_texts_come_to_look_the_same():
    generator = random.Random(0)
    for _ in range(300):
        texts = ["".join(generator.choices("aab_/…", k=generator.randrange(14))) for _ in range(6)]
        assert len(set(apart(texts, 7))) == len(set(texts))
