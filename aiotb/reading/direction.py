"""Whether a metric is better when it is higher or when it is lower.

A definition decides if there is one. Otherwise the last part of the name that holds a known word
does, so that `losses/explained_variance` is better high and `Loss/train` is better low. Within that
part, a rate is judged by what it counts, and a negation turns the direction round.
"""

import re
from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple

from aiotb.format.points import Definition

# Each pattern is matched against a part's words, in lower case and separated by single spaces.
_LOSSES = r"(?!gloss|lossless|lossy)[a-z]*loss[a-z]*|nll|xent|[a-z]*cross ?entropy"
LOSS_GLOBS = "*[Ll][Oo][Ss][Ss]*", "*[Nn][Ll][Ll]*", "*[Xx][Ee][Nn][Tt]*", "*[Cc]ross*[Ee]ntropy*"
"""They match the name of every loss, and serve to pass over the files of most other keys."""
# These win over the other words of their part: `error_top1` and `loss_reward` are better low.
_ERRORS = rf"{_LOSSES}|err(or)?s?|n?r?mse|mae|ppl|perplexity|[wc]er|fid"
_LOWER = (
    # Regression and probability
    r"b?ce|ctc|kld?|approxkl|jsd|divergence|deviance|hinge|huber|log ?cosh|poisson|l [12](?! norm)"
    r"|r?msle|[sw]?mape|mase|medae|rmsd|residuals?|pinball|crps|ranked probability|[em]ce|brier"
    r"|false (positive|negative|alarm)s?|f[pnd]r|fall ?out|misclassifi[a-z]+|mistakes?|hamming"
    # Vision, speech and language
    r"|kid|[sm]i?fid|fvd|fad|lpips|dists|niqe|brisque|epe|[af]de|(pa ?)?mpjpe|(abs|sq) ?rel|silog"
    r"|hd 95|chamfer|hausdorff|wasserstein|mmd|distance|distortion|disparity|[ted]er|mcd|wil"
    r"|info lost|edit rate|bp[bcd]|bits|toxic(ity)?|hallucinations?|harmful(ness)?|repetitions?"
    r"|learned perceptual [a-z ]+|davies bouldin"
    # Control
    r"|regret|costs?|violations?|fail(ure)?s?|collisions?|crash(es)?|deaths?|exploitability"
    r"|forgetting|gap|drop(?! path| rate| prob)"
    # What a step takes
    r"|time|timers?|timing|elapsed|(run|wall)time|latency|duration|lag|delay|ttft|tpot|rtf"
    r"|sec(ond)?s?|ms|minutes|hours|s(?= per|$)|memory|mem|rss|vram"
)
_SPEEDS = r"throughput|goodput|[fqstw]ps|[mh]fu|t?flops|speed(up)?|util(i[sz]ation)?"
_HIGHER = (
    # Classification, regression and retrieval
    r"acc|accuracy|accuracies|top ?[15]|precision|recall|sensitivity|specificity|f ?1|f ?beta"
    r"|fscore|f measure|auc|auroc|auprc|true (positive|negative)s?|t[pn]r|[pn]pv|mcc|kappa|r ?2"
    r"|explained ?var(iance)?|corr(elation|coef)?|pearsonr?|spearmanr?|kendall|similarity|elbo"
    r"|likelihood|log ?lik|mutual info|[an]mi|silhouette|ndcg|mrr|hits?"
    # Vision, speech and language
    r"|m?ap|[mgc]?io ?u|intersection over union|jaccard|dice|pq|pck|mota|hota|psnr|(ms)?ssim|vmaf"
    r"|(si)?s[nd]ri?|signal (to )?(noise|distortion) ratio|pesq|e?stoi|(dns)?mos|intelligibility"
    r"|(sacre)?bleu|rouge[a-z]*|meteor|cider|chrf|comet|(bert|clip)score|em|exact match|pass"
    # Control
    r"|rewards?|rew|returns?|success(es)?|solved|wins?|winrate|elo|fitness|profit|sharpe"
    r"|survival( time)?|time (alive|survived|to failure)|distance (travell?ed|covered)|uptime"
    # What a second gives
    rf"|{_SPEEDS}"
)
_LOSS_WORD = re.compile(rf"\b({_LOSSES})\b(?! (scale|weight|coef))")
_ERROR_WORD = re.compile(rf"\b({_ERRORS})\b(?! (scale|weight|coef))")
_KNOWN_WORD = re.compile(rf"\b(?:(?P<higher>{_HIGHER})|{_LOWER})\b")
_VAGUE_PRAISE = re.compile(r"\b(scores?|quality)\b")  # `fid_score` is still better low
_SKILL_SCORE = re.compile(r"\bd 2 .* score\b")  # the share of an error that a model explains
_NEGATION = re.compile(r"\b(?<!false )(?<!true )(neg|negative|negated|minus|non(?= $))\b")

_TIME_UNIT = r"(s|secs?|seconds?|minute|h|hr|hour|day)"
_OVER_TIME = re.compile(rf"/{_TIME_UNIT}(?![a-z]|_[a-z]{{4}})", re.IGNORECASE)
_PER_TIME = re.compile(rf"((gpu|device|wall) )?({_TIME_UNIT}|min|ms)\b")
_COUNTED = r"(tok|img|it|(token|tok|sample|example|image|img|frame|step|iter|word|update)s)"
_PER_LEFT_OUT = re.compile(rf"\b{_COUNTED} (?=(s|sec|second)\b)")  # as in `tokens_sec`
_WORD = re.compile(r"[a-z]+|[0-9]+")
_CAMEL_HUMP = re.compile(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])")
_TIMER = re.compile(r"(time|timers?|timings?(_m?s)?)/", re.IGNORECASE)
_SPEED = re.compile(rf"\b(per|{_SPEEDS})\b")
_STATISTIC = re.compile(r"[/_](std|stddev|stdev)$|/(count|sum)$")
_ASSUMED = "which is only assumed"


class Direction(NamedTuple):
    higher_is_better: bool
    reason: str
    """Where it comes from, in words that can follow "higher is better, "."""

    def __str__(self) -> str:
        return f"{'higher' if self.higher_is_better else 'lower'} is better, {self.reason}"

    @property
    def arrow(self) -> str:
        return ("↑" if self.higher_is_better else "↓") + "?" * self.is_assumed

    @property
    def is_assumed(self) -> bool:
        return self.reason == _ASSUMED


def direction(
    name: str, definitions: Iterable[Definition | None], asked: bool | None = None
) -> Direction:
    """The direction that was asked for, else the first that is defined, else that of the name.

    A deviation, a count or a sum has no direction of its own, so its source's is only assumed.
    """
    if asked is not None:
        return Direction(asked, "as asked")
    for definition in definitions:
        if definition and definition.higher_is_better is not None:
            is_known = definition.name == name or not is_statistic(name)
            return Direction(definition.higher_is_better, "as defined" if is_known else _ASSUMED)
    guess = guessed(name)
    is_known = guess is not None and not is_statistic(name)
    return Direction(guess is not False, "by its name" if is_known else _ASSUMED)


def higher_is_better_for(name: str, definition: Definition | None) -> bool:
    return direction(name, [definition]).higher_is_better


def guessed(name: str) -> bool | None:
    """Whether the name says that higher is better. None if it holds no known word."""
    words, is_higher = _deciding_part(name)
    if is_higher and _TIMER.match(name):  # `time/reward` is how long the reward takes
        return _SPEED.search(_PER_LEFT_OUT.sub(r"\1 per ", words)) is not None
    return is_higher


def is_statistic(name: str) -> bool:
    """Whether the name is that of another key's deviation, count or sum, as `reward/std` is."""
    return _STATISTIC.search(name) is not None


def is_loss(name: str) -> bool:
    """Whether the name is that of a loss, as `Loss/train` is and `losses/approx_kl` is not."""
    return _LOSS_WORD.search(_deciding_part(name)[0]) is not None


def words_of(text: str) -> str:
    """The words of `valMSE_top1` are "val mse top 1"."""
    return _plain_words(_CAMEL_HUMP.sub(" ", text))


def _plain_words(text: str) -> str:
    return " ".join(_WORD.findall(text.lower()))


@lru_cache(maxsize=4096)
def _deciding_part(name: str) -> tuple[str, bool | None]:
    """The words of the last part that has a direction, and whether that is upward."""
    for part in reversed(_OVER_TIME.sub(r" per \1", name).split("/")):
        # `valMSE` is two words and `mIoU` is one, so a part is tried in both spellings.
        for words in (words_of(part), _plain_words(part)):
            is_higher = _judged(words)
            if is_higher is not None:
                return words, is_higher
    return "", None


def _judged(words: str) -> bool | None:
    """A ratio goes the way of its first half. An unknown thing in a unit of time is a speed."""
    counted, per, unit = _PER_LEFT_OUT.sub(r"\1 per ", words).partition(" per ")
    if per and _PER_TIME.match(unit):
        return _by_known_words(counted) is not False
    is_higher = _by_known_words(counted) if per else None
    return _by_known_words(words) if is_higher is None else is_higher


def _by_known_words(words: str) -> bool | None:
    if _SKILL_SCORE.search(words):
        return True
    known = list(_KNOWN_WORD.finditer(words))
    error = _ERROR_WORD.search(words)
    if error:
        # `neg_log_loss` is a loss negated, and `neg_elbo_loss` is a loss that negates a score.
        has_score = any(each["higher"] and each.start() < error.start() for each in known)
        return not has_score and _is_negated(words[: error.start()])
    if known:
        return (known[-1]["higher"] is not None) != _is_negated(words[: known[-1].start()])
    return True if _VAGUE_PRAISE.search(words) else None


def _is_negated(words_before: str) -> bool:
    return _NEGATION.search(words_before) is not None
