"""Masking passwords, keys and tokens, before they are stored or shown.

A text is a secret by its form, such as a password in a URL, or by the name that it stands under.
Masking too much loses data, and in machine learning most keys and tokens are no secrets:
`sort_key`, `eos_token`. Under such a name the word before it decides, or else how the text looks.

Any thread may call these functions. Their time is linear in the text, and masking twice changes
nothing more. The patterns are left for `re` to compile at first use, which keeps the import quick.
"""

import os
import re
from collections import deque
from collections.abc import Mapping
from functools import cache, lru_cache
from typing import Any, TypeVar, cast

MASK = "***"

_Value = TypeVar("_Value")

# Names. These patterns match the end of a name's words, joined by spaces: "wandb api key".
_OWNER = (
    r"(?:api|access|auth|secret|private|session|security|refresh|bearer|oauth|sas|account|license"
    r"|signing|encryption|subscription|master|admin|client|app|bot|service|db|smtp|proxy|hub|hf"
    r"|hugging ?face|wandb|comet|neptune|mlflow|swanlab|clearml|kaggle|open ?ai|anthropic|gemini"
    r"|aws|azure|git ?hub|git ?lab|gh|slack|telegram|discord)"
)
_PASSWORD = r"(?:pass(?:word|wd|phrase)s?|\w pwd)$"
_SECRET = (
    rf"{_PASSWORD}|\b(?:secrets?|credentials?|auth|authorization|cookies?|webhook(?: url)?"
    rf"|{_OWNER} ?(?:keys?|tokens?|pass)|access key id)$"
)
_COLLECTION_OF_SECRETS = r"\b(?:secrets|credentials|passwords|cookies|api keys)$"
_MAYBE_SECRET = r"\b(?:key|token|sig|signature|wandb)$"  # OpenRLHF's key is `use_wandb`
_NO_SECRET = (
    r"\b(?:(?:[be]o[a-z]|pad|unk|sep|cls|mask|start|end|stop|special|per) token"
    r"|(?:cache|experiment|run|public|hash|commit|prng|rng) key)$"
)

# Values
_PLACEHOLDER = r"(?i)|none|null|true|false|\?\?\?|\*+|<[a-z_]+>|\$\{[^,]*\}"
_RANDOM_LOOKING = r"(?=[\w.+/=%:-]*\Z)(?=.*\d).*(?:[^\W_]{16}|[0-9a-f]{4}-[0-9a-f]{12})"
_UNLIKE_A_WORD = r"(?a)(?![A-Za-z]{1,15}\Z)[\w.+/=~:-]{8,}\Z"
_SPECIAL_TOKEN = r"<.*>|\[.*\]|\W+"

# Forms within a text. Each match is masked, apart from its first group.
_FORMS = (
    r"(://)[^\s/:@\[]{0,256}:(?!\d{1,5}[/?#,])[^\s@'\"]{1,256}(?:@[^\s/@,'\"]{0,256})*(?=@)",
    r"(https?://)[\w-]{20,256}(?=@)",  # a token in place of the user
    r"(?i)([?&](?:[a-z-]{1,20}-)?sig(?:nature)?=)[^\s&'\"]+",
    r"(hooks\.slack\.com/\w+/|discord(?:app)?\.com/api/webhooks/|/bot/v2/hook/)[\w/-]+",
    r"(\b[Bb]earer )(?![a-z]{1,15}(?![\w+/=~-]))[\w.+/=~-]+",
    r"(\bwandb login (?:--relogin )?)[\w-]{40,}",
    r"(-----BEGIN [A-Z ]{0,20}PRIVATE KEY-----)(?:[\w\s+/=\\:,]|-(?!-))+",
    r"()(?<![\w-])(?:(?:hf|api_org|gh[pousr]|gsk|r8)_[^\W_]{20}|(?:sk|xai)-[^\W_]{20}"
    r"|(?:github_pat_|wandb_v1_|glpat-|nvapi-|sk-(?:proj|ant|or|svcacct)-|xox[abprs]-)[\w-]{20}"
    r"|A[KS]IA[A-Z0-9]{16}|AIza[\w-]{35}|eyJ[\w-]{8,}\.eyJ[\w-]{8,}\.)[\w-]*",
)
# `name=value`, `"name": "value"`, `env["NAME"] = "value"` and `--name value`, within a text
_SETTING = (
    r"(?i)(?<![\w.-])(?P<name>[\w.-]{0,80}?"
    r"(?:keys?|tokens?|pass\w{0,6}|pwd|secrets?|credentials?|auth|authorization|cookie|sig"
    r"|signature|wandb|webhook(?:_url)?))"
    r"""(?P<link>(?:\\?["']\]?)?[ \t]{0,40}(?:=(?!=)|:)[ \t]{0,40}|["'], | )"""
    r"""(?=(?P<value>\\".{0,4096}?\\"|"(?:[^"\\\n]|\\.){0,4096}"|'(?:[^'\\\n]|\\.){0,4096}'"""
    r"""|(?:(?:basic|bearer|token) )?[^\s&,;"'(){}\[\]]{1,1024}+(?![(\[])))"""
)
# Whatever those match holds one of these. Most texts do not, and are spared the slow patterns.
_MAY_HOLD_A_SECRET = (
    r"://|key|token|pass|pwd|secret|credential|auth|cookie|sig|wandb|hook|bearer|eyj|\b[\w-]{20}"
)

_known: deque[str] = deque(maxlen=100)  # the secrets that this process is known to hold


def masked(value: _Value, name: str = "") -> _Value:
    """A text, a command, or a config of plain data, with `***` in place of each secret.

    `name` is what the value stands under, if anything. Nested and flat names are judged alike.
    """
    return cast(_Value, _masked(value, name))


def remember(config: Mapping[Any, Any], name: str = "") -> None:
    """Have `masked` know this config's secrets wherever they turn up, as in "key X is invalid"."""
    for key, value in config.items():
        if isinstance(value, Mapping):
            remember(value, f"{name}/{key}")
        elif isinstance(value, str) and _is_secret(f"{name}/{key}", value):
            # A word or a path would also turn up where it is no secret.
            is_distinct = re.fullmatch(r"(?=.*\d)(?=.*[A-Za-z])[^\s/~]\S{7,}", value)
            if is_distinct and value not in _known:
                _known.append(value)


def _masked(value: Any, name: str) -> Any:
    if isinstance(value, str):
        return MASK if _is_secret(name, value) else _masked_within(value)
    if isinstance(value, Mapping):
        holds_secrets = _ends_in(name, _COLLECTION_OF_SECRETS)
        return {
            _masked(key, ""): _masked(item, name if holds_secrets else f"{name}/{key}")
            for key, item in value.items()
        }
    if isinstance(value, list | tuple):  # it may be a command, where an option names what follows
        items = [
            _masked_argument(item, before, name)
            for before, item in zip([None, *value], value, strict=False)
        ]
        return items if isinstance(value, list) else tuple(items)
    if type(value) is int and _ends_in(name, _PASSWORD):  # YAML makes a number of 123456
        return MASK
    return value


def _masked_argument(item: Any, before: Any, name: str) -> Any:
    if not isinstance(item, str):
        return _masked(item, name)
    if isinstance(before, str) and re.fullmatch(r"-[\w.-]+|\w+\.[\w.]+", before):
        name = name if item.startswith("--") else f"{name}/{before}"
    setting = re.fullmatch(r"(?s)([\w.+-]+)=(.+)", item)
    if setting and _is_secret(setting[1], setting[2]):  # here its value may hold any character
        item = f"{setting[1]}={MASK}"
    return _masked(item, name)


def _is_secret(name: str, text: str) -> bool:
    if _ends_in(name, _SECRET):
        return not re.fullmatch(_PLACEHOLDER, text)
    if not _ends_in(name, _MAYBE_SECRET) or _ends_in(name, _NO_SECRET):
        return False
    if re.search(r"(?i)(?:^|[/.])-*token$", name):  # alone, it is what one logs in with
        return not re.fullmatch(f"{_PLACEHOLDER}|{_SPECIAL_TOKEN}", text)
    return bool(re.match(_UNLIKE_A_WORD if _ends_in(name, "token$") else _RANDOM_LOOKING, text))


def _ends_in(name: str, pattern: str) -> bool:
    return _words_match(name[-80:], pattern)


@lru_cache(maxsize=8192)
def _words_match(name: str, pattern: str) -> bool:
    words = re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", name)
    return re.search(pattern, " ".join(words[-3:]).lower()) is not None


def _masked_within(text: str) -> str:
    _remember_the_environment()
    for secret in tuple(_known):
        text = text.replace(secret, MASK)
    if not re.search(_MAY_HOLD_A_SECRET, text.lower()):
        return text
    for form in _FORMS:
        text = re.sub(form, rf"\1{MASK}", text)
    pieces, done = [], 0
    for setting in re.finditer(_SETTING, text):
        if setting.start() >= done and _sets_a_secret(*setting.group("name", "link", "value")):
            pieces += [text[done : setting.end()], MASK]
            done = setting.end("value")
    return "".join(pieces) + text[done:]


def _sets_a_secret(name: str, link: str, value: str) -> bool:
    """Whether this part of a text gives a secret. Prose and source code have the same shapes."""
    text = value.strip("\\\"'")
    is_quoted, is_option = text != value, name.startswith("-") and not text.startswith("-")
    if "=" not in link and ":" not in link:
        return is_option and _is_secret(name, text)
    if not is_quoted and re.fullmatch(rf"(?i)(?:\w+\.)*{re.escape(name)}|str", text):
        return False  # `password=self.password`, or `password: str`
    if name.lower() in ("token", "tokens") and ":" in link and link[0] not in "\\\"'":
        return bool(re.match(_UNLIKE_A_WORD, text)) and _is_secret(name, text)  # "bad token: the"
    return _is_secret(name, text)


@cache
def _remember_the_environment() -> None:
    remember(dict(os.environ))
