import pytest

from aiotb.queries.grouping import Profile
from aiotb.queries.searching import names_found, suggestions, terms_of


@pytest.mark.parametrize(
    ("typed", "words", "conditions"),
    [
        ("grpo lr >= 1e-4  status=failed", ["grpo"], ["lr>=1e-4", "status=failed"]),
        ("lr=0.1, seed=1 and kl<2", [], ["lr=0.1", "seed=1", "kl<2"]),
        ('loss (valid)<2 "top 1">0.5', [], ["loss (valid)<2", "top 1>0.5"]),
        ('betas=[0.9, 0.95] label="my best"', [], ["betas=[0.9, 0.95]", 'label="my best"']),
        ('"lr=0.1,seed=2" lr<', ["lr=0.1,seed=2"], []),
    ],
)
def test_a_filter_is_read_as_people_type_it(typed, words, conditions):
    assert terms_of(typed) == (words, conditions)


def test_or_is_refused_and_not_taken_for_part_of_a_name():
    with pytest.raises(ValueError, match="no 'or'"):
        terms_of("lr=0.1 or lr=0.2")


@pytest.mark.parametrize(
    ("typed", "found"),
    [
        ("loss", ["loss"]),
        ("*loss*", ["loss", "val_loss", "actor/loss"]),
        ("LOS", ["loss", "val_loss", "actor/loss"]),
        ("actor", ["actor/loss", "actor/kl"]),
        ("actor/kl, loss", ["loss", "actor/kl"]),
        ("top [1] acc", ["top [1] acc"]),
        ("nothing", []),
    ],
)
def test_a_search_of_charts_takes_exact_names_globs_and_parts(typed, found):
    assert (
        names_found(["loss", "val_loss", "actor/loss", "actor/kl", "top [1] acc"], typed) == found
    )


def test_a_filter_is_offered_columns_and_then_their_values():
    profiles = [
        Profile(str(lr), "finished", {"lr": lr, "optim/clr": 1}, labels=("my best",))
        for lr in (0.1, 0.01)
    ]

    def offered(typed):
        return [each.filter for each in suggestions(typed, profiles, ["loss (val)"])]

    assert offered("seed1 lr") == ["seed1 lr=", "seed1 optim/clr="]
    assert offered("los") == ['"loss (val)"=']
    assert offered("lr<") == ["lr<0.01 ", "lr<0.1 "]
    assert offered("label=") == ['label="my best" ']
    assert offered("status=fa") == ["status=failed "]
    assert offered("status=failed") == offered("gone=") == []
