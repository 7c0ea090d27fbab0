"""Whether a metric is better when it is higher or when it is lower.

A definition decides if there is one. Otherwise the last part of the name that holds a known word
does, so that `losses/explained_variance` is better high and `Loss/train` is better low.
"""

import re
from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple

from aiotb.format.points import Definition

# Each pattern is matched against a part's words, in lower case and separated by single spaces.
# These win over any other word of their part: `reward_loss` and `loss_reward` are both losses.
_LOSSES = r"[a-z]*loss[a-z]*|err(or)?s?|r?mse|mae|nll|xent|ppl|perplexity|[wc]er|fid"
_LOWER = (
    r"cross ?entropy|[a-z]*crossentropy|b?ce|kld?|approxkl|divergence|bp[bcd]|bits per [a-z]+"
    r"|r?msle|s?mape|mase|crps|ece|brier|[te]er|fpr|fnr|kid|fvd|lpips|epe|[af]de|chamfer|wasserstein"
    r"|distance|regret|costs?|violations?|failures?"
    r"|time|runtime|latency|duration|lag|delay|ttft|tpot|sec(ond)?s?|ms|memory|mem|rss"
)
_HIGHER = (
    r"acc|accuracy|top ?[15]|precision|recall|f ?1|fscore|auc|auroc|auprc|m?ap|m?iou|dice|mcc|kappa"
    r"|r ?2|explained ?var(iance)?|corr(elation)?|pearsonr?|spearmanr?|psnr|ssim|snr|sdr|elbo"
    r"|likelihood|(sacre)?bleu|rouge[a-z]*|meteor|cider|chrf|em|exact match|ndcg|mrr|hits?|pass"
    r"|rewards?|rew|returns?|success(es)?|wins?|winrate|elo|fitness"
    r"|throughput|[fst]ps|mfu|t?flops|speed|per s(ec(ond)?)?"
)
_LOSS_WORD = re.compile(rf"\b({_LOSSES})\b")
_KNOWN_WORD = re.compile(rf"\b(?:(?P<higher>{_HIGHER})|{_LOWER})\b")
_WORD = re.compile(r"[a-z]+|[0-9]+")
_CAMEL_HUMP = re.compile(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])")


class Direction(NamedTuple):
    higher_is_better: bool
    reason: str
    """Where it comes from, in words that can follow "higher is better, "."""

    def __str__(self) -> str:
        return f"{'higher' if self.higher_is_better else 'lower'} is better, {self.reason}"

    @property
    def arrow(self) -> str:
        return "↑" if self.higher_is_better else "↓"


def direction(
    name: str, definitions: Iterable[Definition | None], asked: bool | None = None
) -> Direction:
    """The direction that was asked for, else the first that is defined, else that of the name."""
    if asked is not None:
        return Direction(asked, "as asked")
    for definition in definitions:
        if definition and definition.higher_is_better is not None:
            return Direction(definition.higher_is_better, "as defined")
    guess = guessed(name)
    return Direction(True, "by default") if guess is None else Direction(guess, "by its name")


def higher_is_better_for(name: str, definition: Definition | None) -> bool:
    return direction(name, [definition]).higher_is_better


@lru_cache(maxsize=4096)
def guessed(name: str) -> bool | None:
    """Whether the name says that higher is better. None if it holds no known word."""
    if name.endswith("/s"):  # a rate, such as tokens/s
        return True
    for part in reversed(name.split("/")):
        # `valMSE` is two words and `mIoU` is one, so a part is tried in both spellings.
        spellings = [_words(part), _words(_CAMEL_HUMP.sub(" ", part))]
        if any(map(_LOSS_WORD.search, spellings)):
            return False
        for words in reversed(spellings):
            known = list(_KNOWN_WORD.finditer(words))
            if known:
                return known[-1]["higher"] is not None
    return None


def _words(part: str) -> str:
    return " ".join(_WORD.findall(part.lower()))
