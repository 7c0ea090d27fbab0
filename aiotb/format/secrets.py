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
_PASSWORD = r"(?:pass(?:word|wd|phrase|code)s?|\bpwd)"
_WHICH_ONE = rf"(?: (?:value|prod|dev|staging|read|write|{_OWNER}))?$"  # as in `HF_TOKEN_WRITE`
_SECRET = (
    rf"(?:{_PASSWORD}|\b(?:(?:api|access|auth|secret|private) ?(?:key|token)s"
    rf"|{_OWNER} ?(?:key|token))){_WHICH_ONE}"
    r"|\b(?:secrets?|credentials?|auth|authorization|cookies?|jwt|webhook(?: url)?"
    rf"|{_OWNER} ?(?:pass|pat)|access key id|storage options key)$"
)
_COLLECTION_OF_SECRETS = r"\b(?:secrets|credentials|passwords|cookies|api keys)$"
# OpenRLHF's key is `use_wandb`.
_MAYBE_SECRET = r"\b(?:keys?|tokens?|pass|sig|signature|wandb|(?:api key|password|secret) \w+)$"
_NO_SECRET = (
    r"\b(?:(?:[be]o[a-z]|pad|unk|sep|cls|mask|start|end|stop|special|per|class|pool|blank|think"
    r"|image|img|video|audio|placeholder|instance|response|lang|prefix|suffix|num|max) token"
    r"|(?:cache|experiment|run|public|hash|commit|prng|rng) key)$"
)

# Values
_PLACEHOLDER = (
    r"(?i:|none|null|true|false|0|1|\?\?\?|\*+|<\|?[a-z_]+\|?>|\$\{[^,]*\}"
    r"|[~.]*/[\w./-]*\.(?:json|pem|ya?ml|txt))"  # the file that holds a secret is none
)
_RANDOM_LOOKING = (
    r"(?!(?:[A-Z]?[a-z]{3,12}(?![a-z])|[A-Z]?\d{1,4}(?!\d)k?|[_./-])++\Z)"  # "MulticlassF1Score"
    r"(?=[\w.+/=%:-]*\Z)(?=.*\d).*(?:[^\W_]{16}|[0-9a-f]{4}-[0-9a-f]{12})"
)
_UNLIKE_A_WORD = r"(?a)(?![A-Za-z]{1,15}\Z)[\w.+/=~:-]{8,}\Z"
_SPECIAL_TOKEN = r"<.*>|\[.*\]|\W+|cls|[be]os|first|last|mean|char|word|bpe"
_WAY_TO_LOG_IN = r"anon|cloud|cache|browser|google_default|[^{]*\.json"  # gcsfs's `token`
_QUANTITY = r"\d{1,12}(?:\.\d+)?(?:e-?\d+)?[A-Za-z]{0,2}"

# Forms within a text. Each match is masked, apart from its first group.
_FORMS = (
    r"(://)(?:[^\s/:@\[]*+:(?!\d{1,5}[/?#,;])(?:(?!://)[^\s@'\"])++"
    r"|[\w.+-]++@[\w.-]++:[^\s/@'\"]++)"  # the user is a mail address
    r"(?:@[^\s/@,'\"]*+)*(?=@(?!sha256:))",
    r"(\bcurl (?:[^\s]{1,200} ){0,8}?(?:-u|--user) ['\"]?[^\s:]{1,200}:)[^\s'\"]+",
    r"(https?://)[\w-]{20,256}(?=@)",  # a token in place of the user
    r"(?i)([?&](?:[a-z-]{1,20}-)?sig(?:nature)?=)[^\s&'\"]+",
    r"(hooks\.slack\.com/\w+/|discord(?:app)?\.com/api/webhooks/|/bot/v2/hook/)[\w/-]+",
    r"(api\.telegram\.org/bot)[\w:-]+",
    r"(\b[Bb]earer )(?![a-z]{1,15}(?![\w+/=~-]))[\w.+/=~-]+",
    r"(\bwandb login (?:--relogin )?)[\w-]{40,}",
    r"(-----BEGIN [A-Z ]{0,20}PRIVATE KEY-----)(?:[\w\s+/=\\:,]|-(?!-))+",
    r"()(?:(?<![\w-])|(?<=\\[nrt]|\dm|:-)|(?<=%\w\w))"  # also after an escape or a colour
    r"(?:(?:hf|api_org|gh[pousr]|gsk|r8)_[^\W_]{20}|(?:sk|xai)-[^\W_]{20}"
    r"|(?:github_pat_|wandb_v1_|glpat-|nvapi-|sk-(?:proj|ant|or|svcacct)-|xox[abprs]-)[\w-]{20}"
    r"|A[KS]IA[A-Z0-9]{16}|AIza[\w-]{35}|eyJ[\w-]{8,999}\.eyJ[\w-]{8,}+\.)[\w-]*",
)
# `name=value`, `"name": "value"`, `env["NAME"] = "value"`, `--name value`, and a row of a printed
# table, such as Megatron's `name ...... value`. A bare value is judged by its beginning.
_BARE = r"""[^\s&,;"'(){}\[\]]"""
_SETTING = (
    r"(?i)(?<![\w.-])(?P<name>(?:api )?[\w.-]{0,80}?"
    r"(?:keys?|tokens?|pass\w{0,6}|pwd|secrets?|credentials?|auth|authorization|cookie|sig"
    r"|signature|wandb|webhook(?:_url)?)(?:_[a-z0-9]{1,12}| provided)?)"
    r"""(?P<link>(?:\\?["']\]?)?[ \t]{0,40}(?:=(?!=)|:|│| \.{3,}+ )[ \t]{0,40}|["'], | )"""
    r"""(?=(?P<value>\\".*?\\"|b?"(?:[^"\\\n]|\\.)*+"|b?'(?:[^'\\\n]|\\.)*+'|\[["'][^\[\]\n]*+\]"""
    rf"|(?P<bare>(?:(?:basic|bearer|token) )?{_BARE}{{1,200}}+(?![(\[]))))"
)
# A password may hold "&", "," or ";", which end it only where another setting follows.
_REST_OF_A_BARE_VALUE = rf"{_BARE}*+(?:[&,;](?:(?![=:]){_BARE})++(?![=:]))*+"
# Whatever those match holds one of these. Most texts do not, and are spared the slow patterns.
_MAY_HOLD_A_SECRET = r"://|key|token|pass|pwd|secret|credential|auth|cookie|sig|wandb|hook|bearer|eyj|curl|\b[\w-]{20}"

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
        if value.keys() == {"name", "value"}:  # as Kubernetes lists variables
            name = f"{name}/{value['name']}"
            return {
                key: _masked(item, name if key == "value" else "") for key, item in value.items()
            }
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
    if type(value) is int and _ends_in(name, f"{_PASSWORD}$"):  # YAML makes a number of 123456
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
    if _ends_in(name, r"\bpwd$") and re.match(r"/|[A-Z]:\\", text):  # the working directory
        return False
    if _ends_in(name, _SECRET):
        return not re.fullmatch(_PLACEHOLDER, text)
    if not _ends_in(name, _MAYBE_SECRET) or _ends_in(name, _NO_SECRET):
        return False
    if re.search(r"(?i)(?:^|[/.])-*token$", name):  # alone, it is what one logs in with
        return not re.fullmatch(f"{_PLACEHOLDER}|{_SPECIAL_TOKEN}|{_WAY_TO_LOG_IN}", text)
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
        if setting.start() >= done and _sets_a_secret(setting):
            pieces += [text[done : setting.end()], MASK]
            done = setting.end("value")
            if setting["bare"] and (rest := re.compile(_REST_OF_A_BARE_VALUE).match(text, done)):
                done = rest.end()
    return "".join(pieces) + text[done:]


def _sets_a_secret(setting: re.Match[str]) -> bool:
    """Whether this part of a text gives a secret. Prose and source code have the same shapes."""
    name, link, value = setting.group("name", "link", "value")
    name, text = name.removesuffix(" provided"), value.strip("\\\"'")
    if link.strip("\"',") == " ":
        return name.startswith("-") and not text.startswith("-") and _is_secret(name, text)
    if setting["bare"]:
        if f".{text}".lower().endswith((f".{name}".lower(), ".str", ".bool")):
            return False  # `password=self.password`, or `password: str`
        if re.fullmatch(_QUANTITY, text) and not _ends_in(name, _SECRET):
            return False  # "s/token: 0.0012"
        before = setting.string[max(0, setting.start() - 5) : setting.start()]
        is_prose = " " in name or re.search(r"(?i)\b(?:the|an?|your) $", before)
        if is_prose and ":" in link and re.fullmatch(r"[A-Za-z]{1,15}\.?", text):
            return False  # "Guess the password: you have 3 tries"
    if name.lower() in ("token", "tokens") and ":" in link and link[0] not in "\\\"'":
        return bool(re.match(_UNLIKE_A_WORD, text)) and _is_secret(name, text)  # "bad token: the"
    return _is_secret(name, text)


@cache
def _remember_the_environment() -> None:
    remember(dict(os.environ))
